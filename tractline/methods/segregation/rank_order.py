"""The rank-order information theory index over ordered brackets (Reardon and Bischoff 2011)."""

from collections.abc import Iterator, Sequence

import numpy as np

from tractline.census.margins import FloatArray
from tractline.methods.segregation.evenness import Value, compute_entropy, mask_zeros
from tractline.methods.segregation.indices import AreaIndices, Index
from tractline.methods.segregation.segments import ALL_TRACTS, AreaSegments, Segments

#: The integrals from 0 to 1 of 2 E(p) p^m for m = 0 to 4, where E is the entropy of the shares p and 1 - p in nats.
_MOMENTS = np.array([1, 1 / 2, 11 / 36, 5 / 24, 137 / 900])
_TINY = np.finfo(float).tiny


def compute_rank_order_indices(
    counts: FloatArray, brackets: Sequence[str], areas: AreaSegments | None = None
) -> Iterator[Index | AreaIndices]:
    """Yield the index of all the tracts, or else that of each of `areas`, with ranks taken within the area."""
    if areas is None:
        yield Index("rank_order_h", ",".join(brackets), compute_rank_order_h(counts))
    else:
        values = compute_rank_order_h(areas.sort_tracts(counts), areas)
        yield AreaIndices(areas.names, [Index("rank_order_h", ",".join(brackets), values)])


def compute_rank_order_h(counts: FloatArray, segments: Segments = ALL_TRACTS) -> Value:
    """Return the entropy-weighted mean of H(p) over all ranks p; NaN if fewer than two brackets have a count.

    `counts` is tracts by brackets in order, with any leading axes. H(p) is Theil's H between those below and above the
    rank p. It is known at the thresholds between brackets, and a polynomial is fitted to those with weights E(p)^2.
    """
    totals = segments.sum(counts.mT)
    below = totals.cumsum(axis=-1)
    ranks = below[..., :-1] / mask_zeros(below[..., -1:])
    entropy = compute_entropy(np.stack([ranks, 1 - ranks], axis=-1))
    # An empty bracket repeats the threshold before it.
    is_used = (totals[..., :-1] > 0) & (ranks < 1)
    profile = np.where(is_used, 1 - _compute_mean_entropies(counts, segments) / mask_zeros(entropy), 0)
    # The fit keeps a residual degree of freedom, because an interpolating polynomial is erratic beyond the thresholds.
    threshold_count, powers = is_used.sum(axis=-1), np.arange(len(_MOMENTS))
    has_power = powers <= np.maximum(threshold_count - 2, 0)[..., None, None]
    root_weights = np.where(is_used, entropy, 0)[..., None]
    design = root_weights * np.nan_to_num(ranks)[..., None] ** powers * has_power
    coefficients = (np.linalg.pinv(design) @ (root_weights * profile[..., None]))[..., 0]
    return np.where(threshold_count > 0, (coefficients @ _MOMENTS).clip(0, 1), np.nan)[()]


def _compute_mean_entropies(counts: FloatArray, segments: Segments) -> FloatArray:
    """Return the population-weighted mean entropy of the tracts' shares below and above each threshold."""

    def sum_x_log_x(values: FloatArray) -> Value:
        return segments.sum(values * np.log(np.abs(values) + _TINY))

    population, below, sums = counts.sum(axis=-1), np.zeros(counts.shape[:-1]), []
    for bracket in np.moveaxis(counts, -1, 0)[:-1]:
        below += bracket
        sums.append(sum_x_log_x(below) + sum_x_log_x(population - below))
    return np.moveaxis((sum_x_log_x(population) - np.array(sums)) / mask_zeros(segments.sum(population)), 0, -1)
