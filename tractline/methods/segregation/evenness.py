"""Segregation indices. `counts` is tracts by groups, and logarithms are natural.

Leading axes hold survey replicates, and the result has one value per replicate. With `segments` of sub-areas, it
also has a first axis of sub-areas.
"""

from typing import Any

import numpy as np

from tractline.census.margins import FloatArray
from tractline.methods.segregation.counts import compute_shares
from tractline.methods.segregation.segments import ALL_TRACTS, Segments

_TINY = np.finfo(float).tiny

#: A number, or an array with one for each replicate.
Value = Any


def compute_distributions(counts: FloatArray, segments: Segments = ALL_TRACTS) -> FloatArray:
    """Return each tract's share of a group's `counts` along the last axis; zeros where the group is absent."""
    totals = segments.sum(counts)
    return counts / segments.broadcast(np.where(totals > 0, totals, 1))


def compute_dissimilarity(a: FloatArray, b: FloatArray, segments: Segments = ALL_TRACTS) -> Value:
    """Return the share of either group that would have to move for an even distribution (Duncan and Duncan 1955).

    `a` and `b` are from `compute_distributions`.
    """
    return segments.sum(np.abs(a - b)) / 2


def compute_gini(a: FloatArray, b: FloatArray, segments: Segments = ALL_TRACTS) -> Value:
    """Return twice the area between the segregation curve and the diagonal (Duncan and Duncan 1955).

    `a` and `b` are from `compute_distributions`.
    """
    order = segments.argsort(a / (a + b + _TINY))
    a, b = a.take(order), b.take(order)
    return np.maximum(segments.sum(a * (2 * segments.cumsum(b) - b)) - 1, 0.0)


def compute_exposure(counts: FloatArray, segments: Segments = ALL_TRACTS) -> FloatArray:
    """Return the column group's share in the tract of the row group's average member. The diagonal is isolation."""
    return segments.sum_products(counts.mT, compute_shares(counts).mT) / mask_zeros(segments.sum(counts.mT))[..., None]


def compute_entropy(counts: FloatArray) -> FloatArray:
    """Return the Shannon entropy of the shares along the last axis; 0 where the total is 0."""
    shares = compute_shares(counts)
    return np.abs((shares * np.log(shares + _TINY)).sum(axis=-1))


def compute_overall_entropy(counts: FloatArray) -> Value:
    """Return the entropy of the groups' totals over all tracts."""
    return compute_entropy(counts.sum(axis=-2))


def compute_local_scores(counts: FloatArray) -> FloatArray:
    """Return the KL divergence of each tract's shares from the overall shares. Their population-weighted mean is M."""
    log_overall_shares = np.log(compute_shares(counts.sum(axis=0)) + _TINY)
    return (-compute_entropy(counts) - compute_shares(counts) @ log_overall_shares).clip(0)


def compute_mutual_information(counts: FloatArray, segments: Segments = ALL_TRACTS) -> Value:
    """Return M, the mutual information of tract and group (Theil and Finizza 1971)."""
    totals = segments.sum(counts.mT)
    nats = -segments.sum(np.einsum("...j,...j->...", counts, np.log(compute_shares(counts) + _TINY)))
    return np.maximum(compute_entropy(totals) - nats / np.maximum(totals.sum(axis=-1), _TINY), 0.0)


def compute_theil_h(counts: FloatArray) -> Value:
    """Return H: M divided by the overall entropy, from 0 for equal shares to 1 for complete segregation."""
    return divide_by_entropy(compute_mutual_information(counts), counts)


def divide_by_entropy(nats: Value, counts: FloatArray) -> Value:
    """Return `nats` divided by the overall entropy; NaN if only one group is present."""
    return nats / mask_zeros(compute_overall_entropy(counts))


def mask_zeros(divisor: Value) -> FloatArray:
    """Replace zeros with NaN."""
    return np.where(divisor > 0, divisor, np.nan)


def sum_by_label(counts: FloatArray, labels: np.ndarray) -> FloatArray:
    """Return the sum of the rows of `counts` for each label from 0."""
    return np.column_stack([np.bincount(labels, column) for column in counts.T])
