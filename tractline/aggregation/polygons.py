"""Allocate tracts to polygons or buffers that may cut them, and may overlap each other."""

from collections.abc import Callable

import geopandas as gpd
import numpy as np
import shapely

from tractline.aggregation.allocation import Allocation, build_parts
from tractline.aggregation.area_sets import AreaSet
from tractline.aggregation.buffers import SIDE_COUNT, compute_buffer_overlaps
from tractline.aggregation.crosswalk import MIN_COVERAGE, SLIVER_SHARE
from tractline.aggregation.overlaps import compute_polygon_overlaps
from tractline.aggregation.population import PopulationData
from tractline.errors import TractlineError
from tractline.methods.projection import make_geometries_valid, project_geometries

#: The weight of area in a share by centers of population, so that no part of a tract is empty for certain.
_AREA_WEIGHT = 0.1
#: With shares by area, only a discrepancy this small is attributed to rounded coordinates.
_ROUNDING_SHARE = 1e-4

#: The index of the tract, the index of the area, and the overlap's area, for each pair that intersects.
type _Overlaps = tuple[np.ndarray, np.ndarray, np.ndarray]


def build_polygon_set(
    name: str,
    tracts: gpd.GeoDataFrame,
    shapes: gpd.GeoDataFrame,
    *,
    radius_km: float | None = None,
    load_population: Callable[[], PopulationData] | None = None,
) -> AreaSet:
    """Return the set of `shapes`, or of their buffers of `radius_km`. Both frames are indexed by identifier.

    A cut tract is divided by area if `load_population` is None, or if its data locate nobody in that tract.
    """
    if tracts.geometry.isna().all():
        raise TractlineError("the region has no geometry to overlay. Use lookup instead of file.")
    projected = project_geometries(tracts.geometry)
    cells, areas = projected.to_numpy(), shapes.geometry.to_crs(projected.crs)
    centers, radius = areas.to_numpy(), 1000 * (radius_km or 0)
    if radius:
        areas = areas.buffer(radius, SIDE_COUNT // 4)
    if radius and _has_types(centers, ["POINT"]) and _has_types(cells, ["POLYGON", "MULTIPOLYGON", "MISSING"]):
        polygons = areas.to_numpy()
        source, target, overlap_areas = _overlay_buffers(cells, polygons, centers, radius)
    else:
        polygons = make_geometries_valid(areas.to_numpy())
        source, target, overlap_areas = _overlay_polygons(cells, polygons)
    tract_areas, polygon_areas = shapely.area(cells)[source], shapely.area(polygons)
    area_share = np.divide(overlap_areas, tract_areas, out=np.ones(len(source)), where=tract_areas > 0)
    coverage = np.bincount(target, overlap_areas, len(polygons)) / polygon_areas
    if not tract_areas.any():
        coverage[:] = np.nan

    tolerance = SLIVER_SHARE if load_population else _ROUNDING_SHARE
    is_kept = (area_share > tolerance) | (overlap_areas > tolerance * polygon_areas[target])
    source, target, area_share = source[is_kept], target[is_kept], area_share[is_kept]
    if not len(source):
        raise TractlineError("none of its areas overlaps the region. Check its coordinates and crs.")
    is_disjoint = not radius_km and np.bincount(source, area_share).max() < 1 + 2 * SLIVER_SHARE
    is_cut = area_share < 1 - tolerance
    share, basis = np.where(is_cut, area_share, 1.0), np.where(is_cut, "area", "whole").astype(object)
    if load_population and is_cut.any():
        population, overlaps, cells = load_population(), polygons[target[is_cut]], cells.copy()
        divided = np.unique(source[is_cut])
        cells[divided] = make_geometries_valid(cells[divided])
        # Only blocks need the overlaps' geometry, because the points around a center are within its own tract.
        if population.blocks is not None:
            overlaps = shapely.intersection(cells[source[is_cut]], overlaps)
        located = population.compute_shares(gpd.GeoSeries(cells, tracts.index, projected.crs), source[is_cut], overlaps)
        if population.blocks is None:
            located += _AREA_WEIGHT * (share[is_cut] - located)
        indices = np.flatnonzero(is_cut)[~np.isnan(located)]
        share[indices], basis[indices] = located[~np.isnan(located)], "population"
    if is_disjoint:
        # Areas that tile a tract share all of its people, although their outlines differ a little from its own.
        totals = np.bincount(source, share)[source]
        is_tiled = (np.bincount(source, area_share)[source] >= MIN_COVERAGE) & (totals > 0)
        share[is_tiled] /= totals[is_tiled]

    land = np.bincount(target, area_share * np.nan_to_num(tracts["area_km2"].to_numpy())[source], len(polygons))
    geometry = areas.to_crs("EPSG:4326") if radius_km else shapes.geometry
    table = shapes.assign(geometry=geometry, area_km2=np.where(land > 0, land, np.nan), coverage=coverage.clip(max=1))
    parts = build_parts(source, target, share, basis)
    return AreaSet(name, table, Allocation(tracts.index, shapes.index, parts, coverage < MIN_COVERAGE))


def _has_types(geometries: np.ndarray, names: list[str]) -> bool:
    is_listed = np.isin(shapely.get_type_id(geometries), [shapely.GeometryType[name] for name in names])
    return bool((is_listed & ~shapely.is_empty(geometries)).all())


def _overlay_buffers(cells: np.ndarray, buffers: np.ndarray, centers: np.ndarray, radius: float) -> _Overlaps:
    target, source = shapely.STRtree(cells).query(buffers)
    points, bounds = shapely.get_coordinates(centers)[target], shapely.bounds(cells)[source]
    is_near = np.hypot(*(points - points.clip(bounds[:, :2], bounds[:, 2:])).T) < radius
    source, target, points = source[is_near], target[is_near], points[is_near]
    if not len(source):
        return source, target, np.zeros(0)
    distinct, inverse = np.unique(source, return_inverse=True)
    areas = compute_buffer_overlaps(cells[distinct], inverse, points, radius)
    # The terms of a tract outside the buffer cancel only up to rounding.
    is_overlap = areas > 1e-12 * radius**2
    return source[is_overlap], target[is_overlap], areas[is_overlap]


def _overlay_polygons(cells: np.ndarray, polygons: np.ndarray) -> _Overlaps:
    target, source = shapely.STRtree(cells).query(polygons)
    shapely.prepare(polygons)
    is_inside = shapely.contains_properly(polygons[target], cells[source])
    is_cut = ~is_inside
    is_cut[is_cut] = shapely.intersects(polygons[target[is_cut]], cells[source[is_cut]])
    source, target, is_cut = (array[is_inside | is_cut] for array in (source, target, is_cut))
    areas, cut_source, cut_target = shapely.area(cells)[source], source[is_cut], target[is_cut]
    distinct, inverse = np.unique(cut_source, return_inverse=True)
    overlaps = compute_polygon_overlaps(make_geometries_valid(cells[distinct]), polygons, inverse, cut_target)
    # The terms of a tract that only touches a polygon cancel only up to rounding.
    is_overlap = overlaps > 1e-9 * np.minimum(areas[is_cut], shapely.area(polygons)[cut_target])
    areas[is_cut] = np.where(is_overlap, overlaps, 0)
    return source, target, areas
