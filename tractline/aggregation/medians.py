"""Medians of summed brackets, by linear interpolation, with margins by the Census Bureau's design-factor method."""

from dataclasses import dataclass

import numpy as np

from tractline.census.margins import Z_90, Estimate, FloatArray

#: The ratio of unsampled to sampled units in the five-year ACS, as New York City's planning department sets it.
_UNSAMPLED_RATIO = 93 / 7


@dataclass(frozen=True)
class Distribution:
    """`counts` has one row per tract and one column per bracket. The last of `lower_bounds` starts an open bracket."""

    counts: FloatArray
    lower_bounds: FloatArray
    design_factor: float


def interpolate_median(distribution: Distribution) -> Estimate:
    """Return each row's median. One in the open bracket is censored at its bound, and has no margin."""
    totals = distribution.counts.sum(axis=1)
    totals = np.where(totals > 0, totals, np.nan)
    share_error = distribution.design_factor * np.sqrt(_UNSAMPLED_RATIO / totals * 0.25)
    median, low, high = (
        _interpolate_quantile(distribution, totals * share) for share in (0.5, 0.5 - share_error, 0.5 + share_error)
    )
    top = distribution.lower_bounds[-1]
    is_censored = distribution.counts[:, -1] > totals / 2
    has_margin = (share_error < 0.5) & (high < top)
    return Estimate.from_values(median, np.where(has_margin, Z_90 * (high - low) / 2, np.nan), is_censored)


def _interpolate_quantile(distribution: Distribution, ranks: FloatArray) -> FloatArray:
    """Return the value below which each row has `ranks` of its units."""
    counts, bounds = distribution.counts, distribution.lower_bounds
    cumulative, rows = counts.cumsum(axis=1), np.arange(len(counts))
    bracket = (cumulative < ranks[:, None]).sum(axis=1).clip(max=len(bounds) - 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        fraction = 1 - (cumulative[rows, bracket] - ranks) / counts[rows, bracket]
        return bounds[bracket] + fraction * np.diff(bounds, append=bounds[-1])[bracket]
