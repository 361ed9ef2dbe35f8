"""The panel beside tobler across the 2020 tract change."""

import geopandas as gpd
import numpy as np
import pandas as pd

from benchmarks.harness import Row, get_data_directory, measure_cpu_seconds
from tractline.aggregation.crosswalk import build_crosswalk
from tractline.aggregation.estimates import VintageEstimates, aggregate_variables
from tractline.census.margins import Estimate


def run_benchmark():
    city, files = get_data_directory() / "acs/new_york_city", get_data_directory() / "acs/boundaries"
    yield benchmark_panel(
        "New York City", *(gpd.read_parquet(city / f"boundaries_{year}.parquet") for year in (2010, 2020))
    )
    states = gpd.read_parquet(files / "tracts_2020s_ca_tx_ny_fl_il_wa.parquet")
    yield benchmark_panel("six states, no tract changed", states, states)


def benchmark_panel(name, old, new):
    """Time the interpolation of ten counts and ten medians. Both sides start from longitude and latitude."""
    from tobler.area_weighted import area_interpolate

    old, new = (boundaries.set_index("GEOID")[["geometry"]] for boundaries in (old, new))
    table = pd.DataFrame(np.random.default_rng(0).uniform(0, 900, (len(old), 20)), old.index).add_prefix("v")
    names, source = list(table), old.join(table)

    def run_tractline():
        estimates = VintageEstimates(
            {name: Estimate.from_values(table[name].to_numpy(), 50.0) for name in names}, names[:10]
        )
        aggregate_variables(
            estimates, build_crosswalk(old.geometry, new.geometry), dict(zip(names, names, strict=True))
        )

    def run_tobler():
        area_interpolate(source.to_crs("EPSG:5070"), new.to_crs("EPSG:5070"), names[:10], names[10:])

    return Row(
        f"Panel with margins: {name}",
        len(new),
        measure_cpu_seconds(run_tractline),
        "tobler",
        measure_cpu_seconds(run_tobler),
        "2x",
    )
