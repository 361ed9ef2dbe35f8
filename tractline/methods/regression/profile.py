"""Tests and intervals of a lag model's impacts, from the profile of its adjusted likelihood."""

from typing import NamedTuple

import numpy as np
from scipy import special

from tractline.census.margins import FloatArray


class Profile(NamedTuple):
    """The adjusted likelihood of a lag model on a grid of `rhos`, with the least-squares fit at each.

    `ratios` are the likelihood-ratio statistics, and `traces` are tr G. The coefficients at rho are `slopes[0]` minus
    rho times `slopes[1]`, and `inverse_gram` is the inverse of X'X.
    """

    rhos: FloatArray
    ratios: FloatArray
    traces: FloatArray
    rss: FloatArray
    slopes: FloatArray
    inverse_gram: FloatArray
    df: int

    def test_combination(self, selector: FloatArray, multipliers: FloatArray) -> tuple[float, float, float]:
        """Return the p-value and the 95% bounds of `multipliers` @ `selector` @ beta, by its likelihood ratio.

        `multipliers` has a row for each of `rhos`.
        """
        outcome, lag = self.slopes @ selector.T @ multipliers.T
        values = outcome - self.rhos * lag
        scales = self.rss * np.sum(multipliers @ (selector @ self.inverse_gram @ selector.T) * multipliers, axis=1)
        # Where the multipliers are 0, so is the combination, whatever the coefficients.
        ratio = np.min(self.ratios + (self.df + 1) * np.log1p(values**2 / np.where(scales > 0, scales, np.inf)))
        remainders = compute_critical_ratio(self.df) - self.ratios
        inside = remainders >= 0
        half_widths = np.sqrt(scales[inside] * np.expm1(remainders[inside] / (self.df + 1)))
        low, high = np.min(values[inside] - half_widths), np.max(values[inside] + half_widths)
        return compute_ratio_p_value(ratio, self.df), low, high


def compute_ratio_p_value(ratio: float, df: int) -> float:
    """Return the p-value of a likelihood `ratio`, which is (df + 1/2) log(1 + F / df) to second order."""
    return float(special.betainc(df / 2, 0.5, np.exp(-max(ratio, 0.0) / (df + 0.5))))


def compute_critical_ratio(df: int) -> float:
    """Return the likelihood ratio whose p-value is 0.05."""
    return (df + 0.5) * np.log1p(special.fdtri(1, df, 0.95) / df)
