"""Sandwich covariances, for errors that have unequal variances, or are dependent within clusters or a distance."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from tractline.census.margins import FloatArray
from tractline.errors import TractlineError, format_examples, validate_choice
from tractline.methods.projection import get_meter_length
from tractline.methods.regression import CONLEY_ERRORS, STANDARD_ERRORS
from tractline.methods.regression.design import Design
from tractline.methods.regression.jackknife import assign_blocks, compute_jackknife
from tractline.methods.weights import Weights

#: With fewer effective clusters, a 5% test rejects a true hypothesis noticeably more often.
MIN_EFFECTIVE_CLUSTERS = 20
#: Residuals sum to zero over the map, so a cutoff that joins a larger share of all pairs loses their covariance.
_MAX_PAIR_SHARE = 0.5
#: A term has no Conley standard error if its uncorrected variance is expected to be under this share of the true one.
_MIN_VARIANCE_EXPECTATION = 0.25
#: A term is a trend if its means in the jackknife's blocks explain over this share of its variation.
_MIN_TREND_SHARE = 0.5
_PAIRS_PER_CHUNK = 2_000_000


class LeastSquaresProblem(NamedTuple):
    """The factors Q and R of the predictors, and the residuals, both whitened with `row_weights`."""

    q: FloatArray
    r: FloatArray
    residuals: FloatArray
    row_weights: FloatArray


class Sandwich(NamedTuple):
    """The covariance of coefficients on orthonormal columns.

    `df` is that of their t tests, if the kind of covariance determines it. `untested` is the mask of the design's
    columns whose variance it does not estimate. `term_dfs` replace `df` in the test of each single column.
    """

    covariance: FloatArray
    df: float | None = None
    untested: np.ndarray | None = None
    statistics: tuple[tuple[str, float], ...] = ()
    notes: tuple[str, ...] = ()
    term_dfs: FloatArray | None = None


def estimate_sandwich(
    design: Design, weights: Weights | None, problem: LeastSquaresProblem, kind: str, cutoff_km: float | None
) -> Sandwich:
    """Return the covariance of `kind` for the coefficients on `problem.q`."""
    q, _, residuals, row_weights = problem
    if kind == "cluster":
        return _estimate_clustered(design, q * residuals[:, None])
    if kind in CONLEY_ERRORS:
        assert weights is not None and cutoff_km
        return _estimate_conley(design, problem, weights, cutoff_km, is_corrected=kind == "conley")
    return Sandwich(compute_sandwich_covariance(q, residuals, kind, design.compute_leverage(q, row_weights)))


def compute_sandwich_covariance(
    q: FloatArray, residuals: FloatArray, kind: str, leverage: FloatArray | None = None
) -> FloatArray:
    """Return the heteroskedasticity-robust covariance of coefficients on orthonormal `q` (MacKinnon and White 1985)."""
    validate_choice("standard errors", kind, STANDARD_ERRORS)
    unit_variances = 1 - (np.einsum("ij,ij->i", q, q) if leverage is None else leverage)
    n, df = len(q), unit_variances.sum()
    # A row that is fitted exactly, such as the only one of its category, gives no estimate of its variance.
    exact = unit_variances < 1e-9
    factor = {"hc0": 1.0, "hc1": n / df, "hc3": 1 / np.where(exact, 1, unit_variances) ** 2}[kind]
    variances = np.where(exact, residuals @ residuals / df, residuals**2 * factor)
    return (q.T * variances) @ q


def _estimate_clustered(design: Design, scores: FloatArray) -> Sandwich:
    """Return the cluster-robust covariance, times G / (G - 1) * (n - 1) / (n - k) as in Stata."""
    assert design.clusters is not None
    codes, n = pd.factorize(design.clusters)[0], len(scores)
    if (count := int(codes.max()) + 1) < 2:
        raise TractlineError("cluster_by has one value in the rows used, and needs two or more. Use smaller groups.")
    max_size = int(np.bincount(codes).max())
    untested = np.array(
        [_is_constant_outside_one_cluster(column, codes, max_size) for column in np.ascontiguousarray(design.x.T)]
    )
    # Fixed effects that are nested in the clusters count as one coefficient, as in Stata's xtreg and in fixest.
    if design.groups is None:
        effects = design.constants.sum()
        is_nested = effects > 1 and untested[design.constants].all()
    else:
        effects, group_clusters = design.group_count, np.empty(design.group_count, int)
        group_clusters[design.group_codes] = codes
        is_nested = np.array_equal(group_clusters[design.group_codes], codes)
    k = design.x.shape[1] + design.group_count - (effects - 1 if is_nested else 0)
    sums = sparse.csr_array((np.ones(n), (codes, np.arange(n)))) @ scores
    covariance = sums.T @ sums * count / (count - 1) * (n - 1) / (n - k)
    sizes, notes = np.bincount(codes, design.row_weights), []
    effective_count = float(sizes.sum() ** 2 / (sizes @ sizes))
    if effective_count < MIN_EFFECTIVE_CLUSTERS:
        notes.append(
            f"the {count:,} clusters count as {effective_count:.1f} of equal size. With under "
            f'{MIN_EFFECTIVE_CLUSTERS}, intervals are too narrow. Use smaller clusters, or standard_errors = "conley".'
        )
    if terms := format_examples(np.array(design.terms)[untested & ~design.constants].tolist()):
        notes.append(f"{terms} varies in only one cluster, so it has no standard error.")
    if untested.any():
        untested |= design.constants
    statistics = ("clusters", count), ("effective_clusters", effective_count)
    return Sandwich(covariance, count - 1, untested, statistics, tuple(notes))


def _is_constant_outside_one_cluster(column: FloatArray, codes: np.ndarray, max_size: int) -> bool:
    """Return whether `column` is constant outside one cluster, whose scores then sum to zero in its direction."""
    masks = (column != value for value in {0.0, column.min(), column.max()})
    return any(0 < np.count_nonzero(mask) <= max_size and np.ptp(codes[mask]) == 0 for mask in masks)


def _estimate_conley(
    design: Design, problem: LeastSquaresProblem, weights: Weights, cutoff_km: float, is_corrected: bool
) -> Sandwich:
    """Return the covariance of Conley (1999).

    If `is_corrected`, the kernel is flat to half of `cutoff_km`, and each term's variance is divided by
    its relative expectation under independent errors. A trend's variance is at least that of the block jackknife.
    Otherwise the kernel is Bartlett's, with no factor.
    """
    q, r, residuals, row_weights = problem
    n, scores, inverse = len(q), q * residuals[:, None], np.linalg.inv(r)
    # Each column is the part of a term that the other terms do not explain, with a norm of 1.
    partials = q @ (inverse / np.linalg.norm(inverse, axis=1)[:, None]).T
    covariance, squared_weight_sum = np.zeros_like(r), 0.0
    expectations, inverse_dfs = np.ones(len(r)), np.zeros(len(r))
    for chunk, pairs in _find_pairs(weights, cutoff_km):
        build_matrix = partial(_build_pair_matrix, pairs, (len(chunk), n))
        kernel = np.minimum(2 - 2 * pairs["v"], 1) if is_corrected else 1 - pairs["v"]
        covariance += scores[chunk].T @ (build_matrix(kernel) @ scores)
        squared_weight_sum += kernel @ kernel
        if is_corrected:
            hat = _compute_hat_entries(design, q, row_weights, chunk[pairs["i"]], pairs["j"])
            expectations -= np.sum(partials[chunk] * (build_matrix(kernel * hat) @ partials), axis=0)
            inverse_dfs += np.sum(partials[chunk] ** 2 * (build_matrix(kernel**2) @ partials**2), axis=0)
    # In two dimensions, neither kernel ensures that the covariance is positive semidefinite.
    values, vectors = np.linalg.eigh(covariance)
    covariance, max_df = (vectors * np.abs(values)) @ vectors.T, n - len(r) - design.group_count
    if not is_corrected:
        df = min(n**2 / squared_weight_sum, max_df)
        return Sandwich(covariance, df, statistics=(("conley_df", df),))
    untested, term_dfs = expectations < _MIN_VARIANCE_EXPECTATION, np.minimum(1 / inverse_dfs, max_df)
    factors, blocks = 1 / np.maximum(expectations, _MIN_VARIANCE_EXPECTATION), assign_blocks(weights.points)
    # A trend adds up the errors' small covariances beyond the cutoff, which cancel for other terms.
    shares = np.sum([partials[block].sum(axis=0) ** 2 / len(block) for block in blocks], axis=0)
    if (is_trend := shares > _MIN_TREND_SHARE).any():
        gradients = inverse[is_trend]
        jackknife = compute_jackknife(q, residuals, blocks, gradients, np.empty((n, 0)))
        variances = np.sum(gradients @ covariance * gradients, axis=1)
        factors[is_trend] = np.fmax(factors[is_trend], jackknife.variances / variances)
        term_dfs[is_trend] = np.fmin(term_dfs[is_trend], jackknife.df)
    scaling = r @ (inverse * np.sqrt(factors)[:, None])
    notes = []
    if terms := format_examples(np.array(design.terms)[untested].tolist()):
        notes.append(f"{terms} varies within too small an area for cutoff_km = {cutoff_km:g} to give a standard error.")
    is_tested_slope = ~untested & ~design.constants
    df = float((term_dfs[is_tested_slope] if is_tested_slope.any() else term_dfs).min())
    return Sandwich(scaling @ covariance @ scaling.T, df, untested, (("conley_df", df),), tuple(notes), term_dfs)


def _find_pairs(weights: Weights, cutoff_km: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield chunks of row indices, each with its pairs of centroids within `cutoff_km`.

    In a pair, `i` indexes the chunk, `j` indexes all rows, and `v` is the distance as a share of `cutoff_km`.
    """
    points = weights.points / (1000 * get_meter_length(weights.geometries.crs) * cutoff_km)
    tree = KDTree(points)
    if (pair_count := tree.count_neighbors(tree, 1)) == len(points):
        raise TractlineError(f"no two centroids lie within cutoff_km = {cutoff_km:g} of each other. Raise it.")
    if pair_count > _MAX_PAIR_SHARE * len(points) ** 2:
        raise TractlineError(f"cutoff_km = {cutoff_km:g} spans too much of the map to estimate a covariance. Lower it.")
    # The tree's order keeps each chunk compact.
    for chunk in np.array_split(tree.indices, 1 + pair_count // _PAIRS_PER_CHUNK):
        yield chunk, KDTree(points[chunk]).sparse_distance_matrix(tree, 1, output_type="ndarray")


def _build_pair_matrix(pairs: np.ndarray, shape: tuple[int, int], values: FloatArray) -> sparse.coo_array:
    return sparse.coo_array((values, (pairs["i"], pairs["j"])), shape)


def _compute_hat_entries(
    design: Design, q: FloatArray, row_weights: FloatArray, rows: np.ndarray, columns: np.ndarray
) -> FloatArray:
    """Return the hat matrix at each pair of `rows` and `columns`, including the absorbed fixed effects."""
    entries = np.zeros(len(rows))
    for vector in np.ascontiguousarray(q.T):
        entries += vector[rows] * vector[columns]
    if design.groups is not None:
        codes = design.group_codes
        vector = np.sqrt(row_weights / np.bincount(codes, row_weights)[codes])
        entries += vector[rows] * vector[columns] * (codes[rows] == codes[columns])
    return entries
