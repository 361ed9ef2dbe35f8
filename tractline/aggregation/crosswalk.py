"""Compute the share of each tract of one vintage that is allocated to each tract of another."""

from collections.abc import Callable

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike

from tractline.aggregation.allocation import Allocation
from tractline.aggregation.population import PopulationData
from tractline.census.margins import FloatArray
from tractline.errors import TractlineError, format_examples
from tractline.methods.projection import make_geometries_valid, project_geometries

#: A tract is unchanged if it keeps its identifier and each of its two geometries covers this share of the other.
MIN_COVERAGE = 0.95
#: An overlap under this share of both tracts is a digitizing artifact, not a boundary change.
SLIVER_SHARE = 0.01
#: A transfer of this share of a tract in the user's crosswalk is less than one person, and is ignored.
_NEGLIGIBLE_SHARE = 1e-4


def build_crosswalk(
    source: gpd.GeoSeries,
    target: gpd.GeoSeries,
    *,
    listed: pd.DataFrame | None = None,
    load_population: Callable[[], PopulationData] = PopulationData,
    same_extent: bool = False,
    same_census: bool = False,
) -> Allocation:
    """Return the allocation of the geometries `source` to `target`, each indexed by identifier.

    A changed tract is divided as `listed` (`source`, `target` and `weight`), or else by population, or else by area.
    Points, and rows with no geometry, are matched by identifier alone. Ground that only one vintage covers is outside
    the other's region, unless both have the `same_extent`, or they are of the `same_census` and the tract is intact.
    """
    projected = project_geometries(target)
    old, new = (make_geometries_valid(shapes.to_numpy()) for shapes in (source.to_crs(projected.crs), projected))
    matches = source.index.get_indexer(target.index)
    unchanged = np.where(_find_unchanged(old, new, matches), matches, -1)
    listed_parts, retained = _NO_PARTS, np.ones(len(old))
    if listed is not None:
        listed_parts = _read_listed_parts(listed, source.index, target.index)
    empty_parts, listed_parts = listed_parts.query("weight == 0"), listed_parts.query("weight > 0")
    unchanged = _drop_contradicted(unchanged, listed_parts)
    listed_parts = listed_parts[~listed_parts["source"].isin(unchanged)]

    changed = np.setdiff1d(np.arange(len(old)), np.r_[unchanged, listed_parts["source"]])
    overlaps = _intersect_tracts(old, new, changed, unchanged >= 0)
    overlaps = overlaps[~_find_county_crossings(overlaps, source.index, target.index)]
    is_partial = np.zeros(len(new), bool)
    if not same_extent:
        pairs = overlaps[~overlaps["source"].duplicated(keep=False) & ~overlaps["target"].duplicated(keep=False)]
        intact = pairs[(matches[pairs["target"]] == pairs["source"]) & same_census]
        retained = _measure_coverage(old, new, overlaps, "source", np.setdiff1d(changed, intact["source"]))
        changed_targets = np.setdiff1d(np.flatnonzero(unchanged < 0), intact["target"])
        is_partial = _measure_coverage(new, old, overlaps, "target", changed_targets) < MIN_COVERAGE
        retained[listed_parts["source"]] = _sum_by_source(listed_parts, listed_parts["weight"].to_numpy())
        retained[retained >= MIN_COVERAGE] = 1
    is_divided = overlaps["source"].duplicated(keep=False) | (retained[overlaps["source"]] < 1)
    if is_divided.any():
        tracts = gpd.GeoSeries(old, source.index, projected.crs)
        divided = _weigh_by_population(overlaps[is_divided], tracts, new, load_population(), retained)
        overlaps = pd.concat([overlaps[~is_divided], divided])
    parts = pd.concat([listed_parts, overlaps.drop(columns="shape")], ignore_index=True).query("weight > 0")

    # An unchanged tract receives a part of another only if that one has no other target.
    into_unchanged = unchanged[parts["target"]] >= 0
    parts = parts[~into_unchanged | (_sum_by_source(parts, ~into_unchanged) == 0)]
    identical = np.flatnonzero(unchanged >= 0)
    basis = np.where(np.isin(identical, parts["target"]), "area", "unchanged")
    parts = pd.concat([parts, _build_parts(unchanged[identical], identical, 1.0, basis)], ignore_index=True)
    # A target to which the user's crosswalk gives only weights of 0 has counts of 0.
    parts = pd.concat([parts, empty_parts[~empty_parts["target"].isin(parts["target"])]], ignore_index=True)
    parts["share"] = retained[parts["source"]] * _normalize_by_source(parts, parts.pop("weight").to_numpy())
    return Allocation(
        source.index, target.index, parts.sort_values(["target", "source"], ignore_index=True), is_partial
    )


def _weigh_by_population(
    parts: pd.DataFrame, tracts: gpd.GeoSeries, new: np.ndarray, population: PopulationData, retained: FloatArray
) -> pd.DataFrame:
    """Return `parts` weighted by population where it is known, and update the `retained` share of their sources.

    Without blocks, the weight is the mean of the share by centers of population and of the share by target-density
    weighting (Schroeder 2007).
    """
    source, target, area = (parts[name].to_numpy() for name in ("source", "target", "weight"))
    located = population.compute_shares(tracts, source, parts["shape"].to_numpy())
    is_on_edge = (retained[source] < 1) & ~np.isnan(located)
    retained[source[is_on_edge]] = _sum_by_source(parts, located)[is_on_edge].clip(max=1)
    estimates = [_normalize_by_source(parts, located)]
    if population.blocks is None and population.target_population is not None:
        # The added person keeps a link to a target that has since lost all of its people.
        density = (population.target_population[target] + 1) / shapely.area(new[target])
        estimates.append(_normalize_by_source(parts, area * density))
    weight = pd.DataFrame(np.transpose(estimates), parts.index).mean(axis=1)
    return parts.assign(weight=weight.fillna(parts["weight"]), basis=np.where(weight.isna(), "area", "population"))


def _measure_coverage(
    shapes: np.ndarray, others: np.ndarray, overlaps: pd.DataFrame, column: str, indices: np.ndarray
) -> FloatArray:
    """Return the share of each of `shapes` that `others` cover; 1 except at `indices`.

    `overlaps` has intersections that are already known, and `column` names its indices into `shapes`.
    """
    coverage, areas = np.ones(len(shapes)), shapely.area(shapes)
    known = np.bincount(overlaps[column], overlaps["weight"], len(shapes))
    indices = indices[known[indices] < MIN_COVERAGE * areas[indices]]
    first, second = shapely.STRtree(others).query(shapes[indices], "intersects")
    covered = shapely.area(shapely.intersection(shapes[indices[first]], others[second]))
    coverage[indices] = np.bincount(first, covered, len(indices)) / areas[indices]
    return coverage


def _normalize_by_source(parts: pd.DataFrame, values: FloatArray) -> FloatArray:
    """Return `values` as shares of their sum over each source; NaN where that is not positive."""
    totals = _sum_by_source(parts, values)
    return values / np.where(totals > 0, totals, np.nan)


def _build_parts(source: np.ndarray, target: np.ndarray, weight: ArrayLike, basis: ArrayLike) -> pd.DataFrame:
    return pd.DataFrame({"source": source, "target": target, "weight": weight, "basis": basis})


_NO_PARTS = _build_parts(np.zeros(0, int), np.zeros(0, int), np.zeros(0), "crosswalk")


def _sum_by_source(parts: pd.DataFrame, values: np.ndarray) -> FloatArray:
    """Return, for each part, the sum of `values` over all the parts of its source."""
    sources = parts["source"].to_numpy()
    return np.bincount(sources, values)[sources]


def _find_unchanged(old: np.ndarray, new: np.ndarray, matches: np.ndarray) -> np.ndarray:
    """Return whether each geometry of `new` is equivalent to the one of `old` at its index in `matches`."""
    matched, unchanged = old[matches], matches >= 0
    areas = np.array([shapely.area(matched), shapely.area(new)])
    redrawn = unchanged & (areas > 0).all(axis=0)
    # Vertices within this tolerance change at most about a sliver's area, so the slow intersection is skipped.
    tolerance = SLIVER_SHARE * areas[1, redrawn] / shapely.length(new[redrawn])
    redrawn[redrawn] = ~shapely.equals_exact(*shapely.normalize([matched[redrawn], new[redrawn]]), tolerance)
    overlap, min_overlap = np.zeros(len(new)), MIN_COVERAGE * areas.max(axis=0)
    is_candidate = redrawn & (areas.min(axis=0) >= min_overlap)
    overlap[is_candidate] = shapely.area(shapely.intersection(matched[is_candidate], new[is_candidate]))
    return unchanged & (~redrawn | (overlap >= min_overlap))


def _read_listed_parts(listed: pd.DataFrame, sources: pd.Index, targets: pd.Index) -> pd.DataFrame:
    """Return the rows of the user's crosswalk within the region, with weights as shares of all of a source's rows."""
    source, target = sources.get_indexer(listed["source"]), targets.get_indexer(listed["target"])
    weights = listed["weight"] / listed.groupby("source")["weight"].transform("sum")
    parts = _build_parts(source, target, weights.to_numpy(float), "crosswalk")
    parts = parts.query("source >= 0 and target >= 0 and weight >= 0")
    if parts.empty:
        message = f"no row of the crosswalk leads from a tract such as {sources[0]} to one such as {targets[0]}."
        example = format_examples(listed["source"][:1])
        raise TractlineError(f"{message} Its sources are like {example}. Check its columns.")
    return parts.groupby(["source", "target", "basis"], as_index=False)["weight"].sum()


def _drop_contradicted(unchanged: np.ndarray, listed_parts: pd.DataFrame) -> np.ndarray:
    """Return `unchanged`, with -1 for each tract whose inflow or outflow in `listed_parts` exceeds the tolerance."""
    transfers = listed_parts[unchanged[listed_parts["target"]] != listed_parts["source"].to_numpy()]
    outflow = transfers.groupby("source")["weight"].sum().reindex(unchanged, fill_value=0).to_numpy()
    inflow = np.bincount(transfers["target"], transfers["weight"], len(unchanged))
    return np.where(np.maximum(outflow, inflow) > _NEGLIGIBLE_SHARE, -1, unchanged)


def _intersect_tracts(old: np.ndarray, new: np.ndarray, changed: np.ndarray, is_unchanged: np.ndarray) -> pd.DataFrame:
    """Return the parts of the `changed` sources, with their `shape`, weighted by area."""
    frames = []
    # Unchanged targets are tried only for the sources that overlap no changed target.
    for candidates in (np.flatnonzero(~is_unchanged), np.flatnonzero(is_unchanged)):
        first, second = shapely.STRtree(new[candidates]).query(old[changed], "intersects")
        source, target = changed[first], candidates[second]
        shape = shapely.intersection(old[source], new[target])
        area = shapely.area(shape)
        is_significant = area > SLIVER_SHARE * np.minimum(shapely.area(old[source]), shapely.area(new[target]))
        frames.append(_build_parts(source, target, area, "area").assign(shape=shape)[is_significant & (area > 0)])
        changed = np.setdiff1d(changed, frames[-1]["source"])
    return pd.concat(frames, ignore_index=True)


def _find_county_crossings(parts: pd.DataFrame, sources: pd.Index, targets: pd.Index) -> np.ndarray:
    """Return whether each part is a minority across a county line, which is an artifact: tracts nest in counties."""
    old, new = sources[parts["source"]].astype("str"), targets[parts["target"]].astype("str")
    crosses = old.str.fullmatch(r"\d{11,12}") & (old.str[:5] != new.str[:5])
    weight = parts["weight"].to_numpy()
    return crosses & (_sum_by_source(parts, weight * crosses) < _sum_by_source(parts, weight) / 2)
