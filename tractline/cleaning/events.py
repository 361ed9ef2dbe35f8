"""Count event records in each row of a region. Only counts leave this module."""

from collections.abc import Collection

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from tractline.census.geoids import SUBCOUNTY_GEOID
from tractline.cleaning.boundaries import is_water
from tractline.errors import TractlineError, format_count, format_examples
from tractline.readers.events import EventRecords

#: The largest share of records whose GEOID may be one of another decade's tracts.
_MAX_REDRAWN_SHARE = 0.01


def count_events(
    records: EventRecords, ids: pd.Index, polygons: gpd.GeoSeries | None, whole_areas: Collection[str]
) -> tuple[pd.Series, list[str]]:
    """Return the count in each of `ids`, and notes that account for every record.

    `polygons` are indexed by identifier, and are required if `records` has points. `whole_areas` are the GEOIDs of the
    states and counties that the region is known to have in full.
    """
    located = [records.ids]
    if len(records.points):
        assert polygons is not None
        located.append(_find_containing_rows(records.points, polygons))
    geoids = pd.concat(located, ignore_index=True)
    counts = geoids.value_counts().reindex(ids, fill_value=0).astype("Int64")
    if not (total := int(counts.sum())):
        hint = (
            "that longitude comes first, and crs" if len(records.points) else "that id names the region's identifiers"
        )
        raise TractlineError(
            f"none of {format_count(len(geoids), 'located record')} is in the region. Check {hint}. If the file is "
            "for other regions, list those in regions."
        )
    unknown_count = _count_unknown_geoids(records.ids, counts, whole_areas)
    omitted = records.omitted | {"outside the region": len(geoids) - total - unknown_count}
    omitted["with a GEOID that this vintage does not have"] = unknown_count
    reasons = "; ".join(f"{count:,} {reason}" for reason, count in omitted.items() if count)
    notes = [f"Counted {total:,} of {format_count(total + sum(omitted.values()), 'record')}."]
    notes[0] += f" Not counted: {reasons}." if reasons else ""
    if ids.str.fullmatch(SUBCOUNTY_GEOID).all():
        county_counts = counts.groupby(ids.str[:5]).sum()
        if len(empty := county_counts.index[county_counts == 0]):
            notes.append(
                f"No record is in the county {format_examples(empty)}, so its counts are 0. Check the file's extent."
            )
    if polygons is not None and len(records.points):
        # Cartographic files omit the tracts of open water, whose 0 keeps the region's total defined.
        counts = counts.mask(~(ids.isin(polygons.index) | is_water(ids)))
    return counts, notes


def _find_containing_rows(points: np.ndarray, polygons: gpd.GeoSeries) -> pd.Series:
    """Return the identifier of the polygon that has each point, or null. On a shared edge, it is the lowest."""
    polygons = polygons.sort_index()
    if (shapely.get_dimensions(polygons.to_numpy()) < 2).any():
        raise TractlineError("the region's rows are points, which contain no records. Locate the records by id.")
    # Shapely prepares the geometries that it is given, not those in the tree, so the polygons are the query.
    polygon_indices, point_indices = shapely.STRtree(points).query(polygons.to_numpy(), "intersects")
    lowest = np.full(len(points), len(polygons))
    np.minimum.at(lowest, point_indices, polygon_indices)
    return pd.Series(polygons.index).reindex(lowest)


def _count_unknown_geoids(geoids: pd.Series, counts: pd.Series, whole_areas: Collection[str]) -> int:
    """Return the number of `geoids` that are in the region's territory but not among its rows.

    Raise if many are, because the tracts that were redrawn between two decades would wrongly get zeros.
    """
    if not counts.index.str.fullmatch(SUBCOUNTY_GEOID).all():
        return 0
    unmatched = geoids[~geoids.isin(counts.index) & geoids.str.fullmatch(rf"\d{{{len(counts.index[0])}}}")]
    # A tract such as 101 and its part 101.01 do not exist in the same decade.
    is_whole, bases = unmatched.str[9:11] == "00", counts.index.str[:9]
    has_whole = counts.index.str[9:11] == "00"
    is_redrawn = unmatched.str[:9].isin(bases[~has_whole]).where(is_whole, unmatched.str[:9].isin(bases[has_whole]))
    is_unknown = is_redrawn | unmatched.str[:5].isin(whole_areas) | unmatched.str[:2].isin(whole_areas)
    count = int(is_unknown.sum())
    if count > _MAX_REDRAWN_SHARE * (counts.sum() + count) and unmatched[is_unknown].str[:9].nunique() > 1:
        raise TractlineError(
            f"{format_count(count, 'record')} in the region's counties have GEOIDs that this vintage does not, as if "
            "they were of another decade's tracts. Vintages 2010 to 2019 use the tracts of 2010, and later ones those "
            "of 2020. Locate the records by coordinates, or change vintages."
        )
    return count
