"""One clustering, from a frame of tracts to its tables."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from tractline.census.margins import FloatArray
from tractline.errors import TractlineError, format_count, format_examples, validate_choice
from tractline.methods.clustering import CLUSTERING_METHODS, description
from tractline.methods.clustering.fit import ClusterScorer
from tractline.methods.clustering.options import find_inapplicable_options, list_cluster_counts, validate_components
from tractline.methods.clustering.problem import MinimumSizeConstraint, Problem
from tractline.methods.clustering.registry import CLUSTER_FUNCTIONS, STABILITY_FUNCTIONS
from tractline.methods.clustering.result import Clustering
from tractline.methods.components import principal_components
from tractline.methods.connectivity import connect_components
from tractline.methods.sample import Sample, as_list, is_among
from tractline.methods.segregation import DEFAULT_SIGMA
from tractline.methods.segregation.counts import get_group_counts, select_group_counts
from tractline.methods.survey.replicates import Survey
from tractline.methods.weights import Weights
from tractline.methods.weights_conversion import WeightsLike, resolve_weights


def cluster(
    tracts: pd.DataFrame,
    variables: Sequence[str],
    k: int | Sequence[int],
    method: str = "kmeans",
    *,
    where: str | None = None,
    standardize: bool = True,
    components: float | None = None,
    weights: WeightsLike = None,
    min_size: int | None = None,
    min_population: float | None = None,
    population: str | None = None,
    sigma: float | None = None,
    affinity: str | None = None,
    survey: Survey | None = None,
) -> Clustering:
    """Partition the rows of `tracts` into `k` clusters, numbered from 1 by decreasing size.

    Parameters
    ----------
    tracts : DataFrame
        One row per tract, indexed by identifier.
    variables : sequence of str
        The columns to compare; counts of groups for "spectral" and "information".
    k : int, or pair or range of int
        The number of clusters, or the lowest and the highest to try.
    method : {"kmeans", "ward", "skater", "constrained_ward", "spectral", "information"}
        The first two make typologies, and the others contiguous regions.
    where : str, optional
        A condition that rows must meet, such as "total_population >= 100".
    standardize : bool
        Whether to divide each variable by its sample standard deviation.
    components : int or float, optional
        Cluster the leading principal components: this many, or if below 1, those with this share of the variance.
    weights : Weights, libpysal Graph or W, "queen" or "rook", optional
        The contiguity of regions; each edge counts in both directions. By default `spatial_weights(tracts)`.
    min_size : int, optional
        The minimum number of tracts in a region.
    min_population : float, optional
        The minimum population of a region.
    population : str, optional
        The column that counts people. For `min_population`, by default "total_population" or the sum of the groups.
    sigma : float, optional
        For "spectral", the decay rate of the affinity; 20 by default.
    affinity : {"edges", "paths"}, optional
        For "spectral", whether only neighbors have an affinity (the default), or all pairs of tracts.
    survey : Survey, optional
        Margins of error, from which "kmeans" measures the stability of each tract's cluster.

    Returns
    -------
    Clustering
    """
    validate_choice("method", method, CLUSTERING_METHODS)
    options: dict[str, object] = dict(components=components, weights=weights, min_size=min_size, sigma=sigma)
    options |= dict(min_population=min_population, affinity=affinity, standardize=None if standardize else False)
    given = [key for key, value in options.items() if value is not None]
    if inapplicable := next(find_inapplicable_options(method, given), None):
        raise TractlineError(inapplicable[1])
    traits, ks, sample = CLUSTERING_METHODS[method], list_cluster_counts(k), Sample(tracts)
    sample.filter_rows(where)
    if traits.makes_regions:
        weights = resolve_weights(weights, tracts)
        sample.exclude(~is_among(sample.frame.index, weights.ids), "it has no geometry")
    if min_population and not (population or traits.takes_counts):
        population = "total_population"
    rows, people = _select_rows(sample, variables, population, traits.takes_counts)
    if len(rows) < ks[0]:
        raise sample.build_too_few_rows_error(f"k is {ks[0]}")

    values, notes = (rows.to_numpy(), []) if traits.takes_counts else _scale_variables(rows, standardize, components)
    scorer = ClusterScorer(values, traits.takes_counts)
    max_k = len(values) if traits.makes_regions else len(np.unique(values, axis=0)) if values.size else 1
    if max_k < ks[0]:
        raise TractlineError(f"only {max_k} rows differ from each other, and k is {ks[0]}. Lower k.")
    if scorer.total <= (1e-13 if traits.takes_counts else 0):
        raise TractlineError("the variables do not vary between tracts. Choose other variables.")
    graph = connect_components(weights.select_rows(rows.index)) if isinstance(weights, Weights) else None
    constraint = _build_constraint(len(rows), ks[0], min_size, people, min_population)
    edges = graph.edges if graph else sparse.csr_array((0, 0))
    problem = Problem(values, constraint, edges, DEFAULT_SIGMA if sigma is None else sigma, affinity or "edges")
    solutions = list(CLUSTER_FUNCTIONS[method](problem, [count for count in ks if count <= max_k]))
    if not solutions and graph:
        raise TractlineError(f"found no {ks[0]} contiguous regions that meet min_size and min_population. Lower them.")
    if not solutions:
        raise TractlineError(f"fewer than {ks[0]} rows differ by more than rounding. Lower k.")
    if missed := sorted(set(ks) - {solution.k for solution in solutions}):
        notes.append(f"There are too few distinct tracts, or too few for the floor, for k = {format_examples(missed)}.")
    notes += graph.notes if graph else []
    stability = None
    if survey and traits.stability:
        stability = partial(STABILITY_FUNCTIONS[method], survey, rows, values, standardize or components is not None)
    return Clustering(rows, people, graph, scorer, traits.criterion, solutions, sample.exclusions, notes, stability)


def _select_rows(
    sample: Sample, variables: Sequence[str], population: str | None, are_counts: bool
) -> tuple[pd.DataFrame, FloatArray | None]:
    """Return `variables` for the included rows, and each row's population if it is known."""
    variables = list(as_list(variables))
    sample.require([*variables, *filter(None, [population])])
    rows = select_group_counts(sample, variables) if are_counts else sample.get_numeric_columns(variables)
    if population:
        return rows, get_group_counts(sample, [population])[population].to_numpy()
    return rows, rows.to_numpy().sum(axis=1) if are_counts else None


def _scale_variables(rows: pd.DataFrame, standardize: bool, components: float | None) -> tuple[FloatArray, list[str]]:
    """Return the coordinates in which tracts are compared, and notes on them."""
    values = rows.to_numpy()
    varies = description.find_varying_columns(values)
    notes = [f"{name} is the same in every row, so it was dropped." for name in rows.columns[~varies]]
    values = values[:, varies]
    if components is None or not values.size:
        scale = values.std(axis=0, ddof=1) if standardize else 1
        return np.ascontiguousarray((values - values.mean(axis=0)) / scale), notes
    validate_components(components)
    pca = principal_components(rows.loc[:, varies])
    count = pca.count_for_share(components) if components < 1 else min(int(components), len(pca.variance))
    share = pca.variance["cumulative_share"].iloc[count - 1]
    notes.append(f"Used {format_count(count, 'component')} of {len(pca.variance)}, with {share:.0%} of the variance.")
    return np.ascontiguousarray(pca.scores.to_numpy()[:, :count]), notes


def _build_constraint(
    size: int, k: int, min_size: int | None, people: FloatArray | None, min_population: float | None
) -> MinimumSizeConstraint:
    amounts, minimums = np.zeros((size, 0)), np.zeros(0)
    limits = [("min_size", min_size, np.ones(size), "tracts"), ("min_population", min_population, people, "people")]
    for key, minimum, amount, noun in limits:
        if minimum and amount is not None:
            if k * minimum > amount.sum():
                need = f"{k} regions of {minimum:,.0f} {noun} need {k * minimum:,.0f}"
                raise TractlineError(f"{need}, and there are {amount.sum():,.0f}. Lower {key}, or k.")
            amounts, minimums = np.c_[amounts, amount], np.r_[minimums, minimum]
    return MinimumSizeConstraint(amounts, minimums)
