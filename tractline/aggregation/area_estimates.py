"""Build the rows of `area_estimates` for one set of areas in one vintage."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tractline.aggregation.area_sets import AreaSet
from tractline.aggregation.estimates import aggregate_variables
from tractline.aggregation.totals import load_published_estimates
from tractline.aggregation.vintage import VintageData
from tractline.census.margins import Z_90, Estimate
from tractline.config.areas import COUNTY_SET, REGION_SET


def compute_area_estimates(vintage: VintageData, area_set: AreaSet, target: VintageData | None = None) -> pd.DataFrame:
    """Return each variable's estimate in each area. Variables are named as in `target`, by default `vintage`."""
    built_in = {"area_km2": area_set.areas["area_km2"], "vintage": np.full(len(area_set.areas), vintage.year)}
    geographic = {name: Estimate.from_exact(np.asarray(values, float)) for name, values in built_in.items()}
    geographic = {name: geographic[name] for name, record in vintage.records.items() if record.origin == "built_in"}
    estimates = replace(vintage.estimates, geographic=geographic, load_distribution=vintage.load_distribution)
    if area_set.name in (REGION_SET, COUNTY_SET):
        estimates = replace(estimates, published=load_published_estimates(vintage, area_set))
    names = vintage.get_output_names(target or vintage)
    # A rank compares tracts, so an area has none.
    names = {name: column for name, column in names.items() if name not in estimates.relative}
    rows = aggregate_variables(estimates, area_set.allocation, names).rename(columns={"geoid": "area"})
    magnitude = rows["estimate"].abs()
    return rows.assign(
        vintage=vintage.year,
        area_set=area_set.name,
        cv=rows["moe"] / Z_90 / magnitude.where(magnitude > 0),
        method=rows["method"].mask((rows["method"] == "apportioned") & ~rows["approximate"], "summed"),
        dollar_year=vintage.get_dollar_years(rows["variable"], names),
    )
