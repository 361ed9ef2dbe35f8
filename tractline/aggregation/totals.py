"""The sets `region` and `county`, with the Census Bureau's own rows for whole counties."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tractline.aggregation.allocation import group_tracts
from tractline.aggregation.area_sets import AreaSet, build_group_set, dissolve_areas
from tractline.aggregation.estimates import apportion_count
from tractline.aggregation.vintage import VintageData
from tractline.census.margins import Estimate
from tractline.config.areas import COUNTY_SET, REGION_SET

#: The Bureau's name of a tract or block group.
_TRACT_NAME_PATTERN = r"Census Tract [\d.]+[,;] (?P<county>[^,;]+)[,;] (?P<state>[^,;]+)$"


def build_total_sets(vintage: VintageData, region: str, *, geometry: bool = True) -> list[AreaSet]:
    """Return the set `region`, and the set `county` if the rows have GEOIDs."""
    tracts, ids = vintage.tracts, vintage.tracts.index.to_series()
    whole = build_group_set(REGION_SET, tracts, pd.Series(region, tracts.index))
    whole = replace(whole, areas=whole.areas.assign(name=region))
    if not vintage.has_geoids:
        return [dissolve_areas(whole, tracts["geometry"]) if geometry else whole]
    counties = build_group_set(COUNTY_SET, tracts, ids.str[:5])
    coverage = np.where(counties.areas.index.isin(vintage.whole_counties), 1.0, np.nan)
    names = _find_county_names(vintage).reindex(counties.areas.index)
    counties = replace(counties, areas=counties.areas.assign(name=names, coverage=coverage))
    if geometry:
        counties = dissolve_areas(counties, tracts["geometry"])
        of_counties = replace(
            whole, allocation=group_tracts(counties.areas.index, pd.Series(region, counties.areas.index))
        )
        whole = replace(whole, areas=dissolve_areas(of_counties, counties.areas["geometry"]).areas)
    return [whole, counties]


def _find_county_names(vintage: VintageData) -> pd.Series:
    """Return each county's name by FIPS code: that of the Bureau's row, or else the one in its tracts' names."""
    parts = vintage.tracts["name"].astype("str").str.extract(_TRACT_NAME_PATTERN).dropna()
    names = (parts["county"] + ", " + parts["state"]).groupby(parts.index.str[:5]).first()
    return vintage.county_rows["NAME"].combine_first(names) if "NAME" in vintage.county_rows else names


def load_published_estimates(vintage: VintageData, area_set: AreaSet) -> dict[str, Estimate]:
    """Return the Bureau's estimates for the areas of the set `region` or `county`; NaN where there is none.

    A region of several whole counties gets the sums of their counts.
    """
    if vintage.county_rows.empty:
        return {}
    counties = vintage.tracts.index.str[:5].unique().sort_values()
    labels = counties.to_series() if area_set.name == COUNTY_SET else pd.Series(REGION_SET, counties)
    shares = group_tracts(counties, labels).shares
    table = vintage.build_source_table(vintage.county_rows.reindex(counties))
    return {
        name: apportion_count(table.read_estimate(record.source_columns[0]), shares)
        for name, record in vintage.records.items()
        if record.origin == "pulled" and (record.kind == "count" or shares.shape[0] == shares.shape[1])
    }
