"""Estimates with their 90% margins of error, and the Bureau's rules for combining them.

The rules are those for derived estimates in the Bureau's ACS handbook. They ignore covariance.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tractline.census.codes import is_part_of

FloatArray = NDArray[np.float64]

#: A 90% margin of error is this many standard errors.
Z_90 = 1.645


@dataclass(frozen=True)
class Estimate:
    """One column of estimates. The margin is NaN where it is unknown, and 0 where the value is exact.

    Attributes:
        squared_moe: The squared margin, without the part that comes from estimates of zero.
        zero_moe: The largest margin among the zero estimates in a sum, which counts only once.
        censored: Whether the value is, or was computed from, the bound of an open-ended bracket.
        lines: The ACS lines that the value sums: empty for a constant, and None if it is not a sum.
        scale: The constant that the source counts were multiplied by, such as 100 in `100 * part`.
    """

    value: NDArray[Any]
    squared_moe: FloatArray
    zero_moe: FloatArray
    censored: NDArray[np.bool_]
    lines: frozenset[str] | None = None
    scale: FloatArray | float = 1.0

    @classmethod
    def from_values(
        cls,
        value: NDArray[Any],
        moe: FloatArray | float = np.nan,
        censored: NDArray[np.bool_] | bool = False,
        line: str | None = None,
    ) -> Self:
        """Return an estimate from published values. `line` is their ACS code, if they have one."""
        is_zero = (value == 0) & (line is not None)
        squared_moe, zero_moe = np.where(is_zero, 0.0, np.square(moe)), np.where(is_zero, moe, 0.0)
        lines = frozenset([line]) if line else None
        return cls(value, squared_moe, zero_moe, np.broadcast_to(censored, value.shape), lines)

    @classmethod
    def from_exact(cls, value: FloatArray) -> Self:
        """Return a quantity with no sampling error."""
        return replace(cls.from_values(value, 0.0), lines=frozenset())

    @property
    def moe(self) -> FloatArray:
        return np.where(self.missing, np.nan, np.sqrt(self.squared_moe + self.zero_moe**2))

    @property
    def missing(self) -> NDArray[np.bool_]:
        return pd.isna(self.value) if self.is_text else ~np.isfinite(self.value)

    @property
    def is_text(self) -> bool:
        return self.value.dtype == object

    def get_example_text(self) -> str:
        """Return a cell that shows why this column is text: a non-numeric one, if there is one."""
        cells = pd.Series(self.value).dropna()
        non_numeric = cells[pd.to_numeric(cells, errors="coerce").isna()]
        return str([*non_numeric[:1], *cells[:1], ""][0])

    def apply_transform(self, value: FloatArray, slope: FloatArray | float) -> Estimate:
        """Return `value`, a function of this estimate with derivative `slope`, with its margin by the delta method."""
        return Estimate.from_values(np.where(self.missing, np.nan, value), np.abs(slope) * self.moe, self.censored)


def add(x: Estimate, y: Estimate) -> Estimate:
    """Return `x + y`. Its margin is the root of the summed squares, counting only the largest among zero estimates."""
    lines = None if x.lines is None or y.lines is None else x.lines | y.lines
    squared_moe, zero_moe = x.squared_moe + y.squared_moe, np.maximum(x.zero_moe, y.zero_moe)
    return Estimate(
        x.value + y.value, squared_moe, zero_moe, x.censored | y.censored, lines, np.maximum(x.scale, y.scale)
    )


def subtract(x: Estimate, y: Estimate) -> Estimate:
    """Return `x - y`, which has the margin of the sum."""
    return add(x, replace(y, value=-y.value))


def multiply(x: Estimate, y: Estimate) -> Estimate:
    """Return `x * y`, with its margin by the product rule."""
    product = _combine_estimates(x.value * y.value, np.hypot(x.value * y.moe, y.value * x.moe), x, y, scales=True)
    term, constant = (y, x) if x.lines == frozenset() else (x, y)
    return replace(product, scale=term.scale * np.abs(constant.value)) if product.lines else product


def divide(x: Estimate, y: Estimate, *, proportion: bool = False) -> Estimate:
    """Return `x / y`, by the proportion rule if `x` is known to be part of `y`, and otherwise by the ratio rule."""
    quotient = np.where(y.missing, np.nan, x.value / y.value)
    radicand, max_moe = x.moe**2 + (quotient * y.moe) ** 2, np.full(len(quotient), np.inf)
    if proportion or (x.lines and y.lines and is_part_of(x.lines, y.lines)):
        proportion_radicand = x.moe**2 - (quotient * y.moe) ** 2
        # A radicand of 0, as for a share of 100%, would claim that there is no sampling error.
        radicand = np.where(proportion_radicand <= 1e-12 * radicand, radicand, proportion_radicand)
        # A proportion lies in [0, 1], so its margin is at most 1.
        max_moe = np.where(np.abs(quotient) <= x.scale / y.scale, x.scale / y.scale, np.inf)
    is_scaled = y.lines == frozenset()
    moe = np.minimum(np.sqrt(radicand) / np.abs(y.value), max_moe)
    result = _combine_estimates(quotient, moe, x, y, scales=is_scaled)
    return replace(result, scale=x.scale / np.abs(y.value)) if is_scaled else result


def compute_percent(part: Estimate, whole: Estimate) -> Estimate:
    """Return `part` as a percentage of the `whole` that includes it, by the proportion rule."""
    share = divide(part, whole, proportion=True)
    return share.apply_transform(100 * share.value, 100.0)


def compute_power(x: Estimate, y: Estimate) -> Estimate:
    """Return `x` to the power `y`, by the delta method."""
    value = np.where(x.missing | y.missing, np.nan, x.value**y.value)
    from_exponent = np.where(y.moe == 0, 0.0, value * np.log(np.abs(x.value)) * y.moe)
    return _combine_estimates(value, np.hypot(y.value * x.value ** (y.value - 1) * x.moe, from_exponent), x, y)


def select_estimate(value: FloatArray, x: Estimate, y: Estimate) -> Estimate:
    """Return `value`, which is `x` in some rows and `y` in the others, with the margin of whichever it is."""
    # An infinite operand, as from a division by zero, is missing, and must not select the other.
    value = np.where(x.missing | y.missing, np.nan, value)
    first = value == x.value
    return Estimate.from_values(value, np.where(first, x.moe, y.moe), np.where(first, x.censored, y.censored))


def _combine_estimates(
    value: FloatArray, moe: FloatArray, x: Estimate, y: Estimate, *, scales: bool = False
) -> Estimate:
    result = Estimate.from_values(value, moe, x.censored | y.censored)
    # A sum times a constant is still that sum, so that `100 * part / whole` is seen as a proportion.
    if scales and x.lines is not None and y.lines is not None and not (x.lines and y.lines):
        return replace(result, lines=x.lines | y.lines)
    return result
