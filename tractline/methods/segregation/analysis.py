"""One segregation analysis, from a frame of tracts to its tables."""

from collections.abc import Sequence
from functools import cache, partial

import geopandas as gpd
import numpy as np
import pandas as pd

from tractline.census.margins import FloatArray
from tractline.errors import TractlineError, format_count, format_examples, validate_choice
from tractline.methods.connectivity import connect_components
from tractline.methods.sample import Sample, as_list, is_among
from tractline.methods.segregation import DEFAULT_SIGMA, DEFAULT_SPAN, DIVERGENCES, indices, metric, spatial
from tractline.methods.segregation.counts import select_bracket_counts, select_group_counts
from tractline.methods.segregation.gradient import build_gradient_table
from tractline.methods.segregation.graph import EIGENVALUES, build_information_graph, compute_laplacian_spectrum
from tractline.methods.segregation.indices import (
    NO_AREA,
    Index,
    build_local_table,
    format_area_names,
)
from tractline.methods.segregation.rank_order import compute_rank_order_indices
from tractline.methods.segregation.result import Segregation
from tractline.methods.segregation.segments import AreaSegments
from tractline.methods.weights import Weights, prepare_geometries
from tractline.methods.weights_conversion import WeightsLike, resolve_weights


def measure_segregation(
    tracts: pd.DataFrame,
    groups: Sequence[str] = (),
    *,
    brackets: Sequence[str] = (),
    where: str | None = None,
    within: str | None = None,
    gradient: Sequence[str] = (),
    span: float = DEFAULT_SPAN,
    radii_km: Sequence[float] | float = (),
    divergences: Sequence[str] = (),
    bandwidth_km: float | None = None,
    smooth: bool = True,
    smoothing_km: float | None = None,
    spectrum: bool = False,
    sigma: float = DEFAULT_SIGMA,
    affinity: str = "edges",
    weights: WeightsLike = None,
    geometries: gpd.GeoSeries | None = None,
    margins: pd.DataFrame | None = None,
) -> Segregation:
    """Measure the segregation of groups across tracts.

    Parameters
    ----------
    tracts : DataFrame
        One row per tract, indexed by identifier.
    groups : sequence of str
        Two or more columns of counts. Optional with `brackets`.
    brackets : sequence of str, optional
        Three or more columns of counts in ordered brackets, as of income, for the rank-order index.
    where : str, optional
        A condition that rows must meet, such as "total_population >= 100".
    within : str, optional
        A column that defines sub-areas, each of which gets its own indices.
    gradient : sequence of str
        Columns of distances against which the tracts' entropy is smoothed.
    span : float
        The share of the tracts in each LOESS window of the gradient.
    radii_km : float or sequence of float
        The radii of spatial H.
    divergences : sequence of {"kl", "euclidean", "cumulative"}
        The divergences of the information metric.
    bandwidth_km : float, optional
        The Gaussian bandwidth of the metric's regression over neighbors. By default they have equal weights.
    smooth : bool
        Whether the metric's Hessian uses the counts of a tract together with its neighbors'.
    smoothing_km : float, optional
        The bandwidth of that smoothing; `bandwidth_km` by default.
    spectrum : bool
        Whether to compute the information graph and its spectrum.
    sigma : float
        The decay rate of the graph's affinity.
    affinity : {"edges", "paths"}
        Whether only neighbors have an affinity, or all pairs of tracts.
    weights : Weights, libpysal Graph or W, "queen" or "rook", optional
        The neighbors for the metric and the graph. By default `spatial_weights(tracts)`.
    geometries : GeoSeries, optional
        Projected geometries by identifier, to use instead of those of `tracts`.
    margins : DataFrame, optional
        The 90% margins of error of the counts, under the same column names, for confidence intervals.

    Returns
    -------
    Segregation
    """
    gradient, divergences = as_list(gradient), as_list(divergences)
    radii_km = [radii_km] if isinstance(radii_km, int | float) else radii_km
    sizes = dict(span=span, radii_km=min(radii_km, default=None), bandwidth_km=bandwidth_km, smoothing_km=smoothing_km)
    for key, size in sizes.items():
        if size is not None and not size > 0:
            raise TractlineError(f"{key} must be above 0, not {size}.")
    if span > 1:
        raise TractlineError(f"span must be at most 1, not {span}.")
    if len(brackets) and not len(groups):
        if len(gradient) or len(radii_km) or divergences or spectrum:
            raise TractlineError("gradient, radii_km, divergences and spectrum need groups.")
        result = Segregation(pd.DataFrame(), {})
        result.reasons = _add_rank_order(result, Sample(tracts), brackets, where, within, margins)
        return result
    sample = Sample(tracts)
    sample.filter_rows(where)
    counts = select_group_counts(sample, groups)
    if counts.empty:
        raise sample.build_too_few_rows_error("an index needs at least one")
    result = _measure_aspatial(sample, counts, within, margins)
    if len(brackets):
        reasons = _add_rank_order(result, Sample(tracts), brackets, where, within, margins)
        for geoid in result.reasons.keys() - reasons.keys():
            result.reasons[geoid] = f"left out of the measures of groups only: {result.reasons[geoid]}"
        for geoid in reasons.keys() - result.reasons.keys():
            result.reasons[geoid] = f"left out of the rank-order index only: {reasons[geoid]}"
    if len(gradient):
        result.gradient = pd.concat([_fit_gradient(result, sample, name, span) for name in gradient], ignore_index=True)
    if not (len(radii_km) or divergences or spectrum):
        return result

    if geometries is None and weights is None and isinstance(tracts, gpd.GeoDataFrame):
        geometries = prepare_geometries(tracts.geometry)
    # Spatial H needs only geometries, so weights are built on first use.
    source, projection = (tracts, None) if geometries is None else (geometries, geometries.crs.to_wkt())
    get_weights = cache(partial(resolve_weights, weights, source, projection))
    located = is_among(counts.index, get_weights().ids if geometries is None else geometries.index)
    result.exclude_rows(counts.index[~located], "the spatial measures", "it has no geometry")
    if located.sum() < 2:
        raise TractlineError("the spatial measures need two tracts or more that have both people and a geometry.")
    counts = counts[located]
    if len(radii_km):
        shapes = get_weights().geometries if geometries is None else geometries
        points = spatial.compute_centroids_km(shapes.loc[counts.index])
        result.add_indices(partial(_compute_spatial_rows, ",".join(counts), points, radii_km), counts)
    if divergences or spectrum:
        subset = get_weights().select_rows(counts.index)
        if subset is not get_weights():
            result.neighbors = subset.to_table()
        if divergences:
            _add_metric(result, counts, subset, divergences, bandwidth_km, smoothing_km or bandwidth_km, smooth)
        if spectrum:
            _add_spectrum(result, counts, subset, sigma, affinity)
    return result


def _compute_spatial_rows(groups: str, points: FloatArray, radii: Sequence[float], counts: FloatArray) -> list[Index]:
    values = spatial.compute_spatial_h(counts, points, radii)
    return [Index("theil_h", groups, value, None, radius) for radius, value in zip(radii, values, strict=True)]


def _measure_aspatial(
    sample: Sample, counts: pd.DataFrame, within: str | None, margins: pd.DataFrame | None
) -> Segregation:
    groups, areas = list(counts.columns), _select_areas(sample, within)
    result = Segregation(build_local_table(counts, areas), dict(sample.exclusions.values))
    _attach_margins(result, counts, margins)
    result.add_indices(partial(indices.compute_indices, groups=groups), counts)
    present = counts.columns[counts.any()]
    for group in counts.columns.difference(present, sort=False):
        result.notes.append(f"Nobody is in the group {group}, so the indices that need it are null.")
    if areas is not None:
        segments = AreaSegments(areas)
        result.add_indices(partial(indices.compute_indices_within, groups=groups, areas=segments), counts, areas)
        result.add_indices(partial(indices.compute_indices_between, groups=groups, areas=segments), counts)
        if missing_count := int((areas == NO_AREA).sum()):
            tracts = format_count(missing_count, "tract")
            result.notes.append(f'{within} is missing in {tracts}, which form the area "{NO_AREA}".')
        for group, totals in counts[present].groupby(areas).sum().items():
            if empty_areas := format_examples(totals.index[totals == 0]):
                result.notes.append(f"Nobody is {group} in {empty_areas}, so the indices that need it are null.")
    return result


def _select_areas(sample: Sample, within: str | None) -> pd.Series | None:
    if not within:
        return None
    validate_choice("variable", within, sample.frame.columns)
    return format_area_names(sample.frame[within][sample.kept])


def _attach_margins(result: Segregation, counts: pd.DataFrame, margins: pd.DataFrame | None) -> None:
    if margins is not None and (has_margins := margins.reindex_like(counts).notna().any()).any():
        result.margins = margins
        for name in counts.columns[~has_margins]:
            result.notes.append(f"{name} has no margins of error, so the indices that name it have no interval.")


def _add_rank_order(
    result: Segregation,
    sample: Sample,
    brackets: Sequence[str],
    where: str | None,
    within: str | None,
    margins: pd.DataFrame | None,
) -> dict[str, str]:
    """Add the rank-order index of the region and of each sub-area. Return the reason for each excluded row."""
    sample.filter_rows(where)
    counts = select_bracket_counts(sample, brackets)
    if counts.empty:
        raise sample.build_too_few_rows_error("the rank-order index needs at least one")
    _attach_margins(result, counts, margins)
    measure = partial(compute_rank_order_indices, brackets=list(counts))
    result.add_indices(measure, counts)
    if (areas := _select_areas(sample, within)) is not None:
        result.add_indices(partial(measure, areas=AreaSegments(areas)), counts, areas)
    return dict(sample.exclusions.values)


def _fit_gradient(result: Segregation, sample: Sample, name: str, span: float) -> pd.DataFrame:
    measured = Sample(sample.rows)
    measured.require([name])
    distance = measured.get_numeric_columns([name])[name].to_numpy()
    if len(np.unique(distance)) < 3:
        raise measured.build_too_few_rows_error(f"a gradient needs three different values of {name}")
    result.exclude_rows(measured.frame.index[~measured.kept], "the gradient", f"{name} is missing")
    return build_gradient_table(distance, result.local["entropy"].to_numpy()[measured.kept], span).assign(variable=name)


def _add_metric(
    result: Segregation,
    counts: pd.DataFrame,
    weights: Weights,
    divergences: Sequence[str],
    bandwidth_km: float | None,
    smoothing_km: float | None,
    smooth: bool,
) -> None:
    values, points, tables = counts.to_numpy(), spatial.compute_centroids_km(weights.geometries), []
    kernel = metric.compute_gaussian_weights(weights.edges, points, bandwidth_km)
    slopes = metric.estimate_slopes(values, points, kernel)
    if (degenerate := np.isnan(slopes).any(axis=(1, 2))).all():
        hint = "Use other weights, or a wider bandwidth_km."
        raise TractlineError(f"the information metric needs neighbors in two directions, and no tract has them. {hint}")
    result.exclude_rows(counts.index[degenerate], "the information metric", "it lacks neighbors in two directions")
    smoothing = metric.compute_smoothing_weights(weights.edges, points, smoothing_km) if smooth else None
    for divergence in divergences:
        validate_choice("divergence", divergence, DIVERGENCES)
        table = metric.build_metric_table(metric.compute_tensors(values, slopes, divergence, smoothing))
        result.rows += metric.compute_means(table, values.sum(axis=1), divergence, list(counts.columns))
        undefined = table["trace"].isna().to_numpy()
        cause = "it lacks a group that a neighbor has, which needs smoothing"
        result.exclude_rows(counts.index[undefined], f"the {divergence} metric", cause)
        tables.append(table.assign(geoid=counts.index, divergence=divergence)[~undefined])
    result.metric = pd.concat(tables, ignore_index=True)


def _add_spectrum(result: Segregation, counts: pd.DataFrame, weights: Weights, sigma: float, affinity: str) -> None:
    connected = connect_components(weights)
    graph = build_information_graph(counts.to_numpy(), connected.edges)
    result.graph = graph.to_table(counts.index)
    result.spectrum = compute_laplacian_spectrum(graph, EIGENVALUES, sigma, affinity).to_table()
    result.notes += connected.notes
    if connected.has_added_edges:
        result.neighbors = connected.to_table()
