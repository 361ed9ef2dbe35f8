"""GWR and MGWR compared with mgwr and pygwmodel, on California's tracts, with one thread each."""

import contextlib
import io
import warnings

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from benchmarks import peers
from benchmarks.harness import Row, get_data_directory, measure_cpu_seconds
from tractline.methods import fit_model, spatial_weights

PREDICTORS = [
    *("med_rooms_per_home", "med_household_income", "pct_bachelors_degree", "pct_foreign_born", "pct_white"),
    *("median_age", "pct_built_before_1940", "pct_renting", "total_pop"),
]


def load_california(n):
    """Return the `n` tracts nearest to the center of Los Angeles, standardized."""
    table = pd.read_csv(
        get_data_directory() / "acs/california_profile/census_tracts_data_ca.csv", dtype={"GEOID10": str}
    )
    table = (
        table.set_index("GEOID10").assign(y=lambda rows: np.log(rows["med_home_value"]))[["y", *PREDICTORS]].dropna()
    )
    boundaries = gpd.read_parquet(get_data_directory() / "published/california_urban/tracts_2010.parquet").set_index(
        "GEOID"
    )
    points = boundaries.to_crs(3310).centroid.reindex(table.index).dropna()
    points = points[points.distance(shapely.Point(162_000, -439_000)).nsmallest(n).index]
    table = table.loc[points.index]
    return gpd.GeoDataFrame((table - table.mean()) / table.std(), geometry=points).sort_index()


def time_tractline(tracts, predictors, estimator, **options):
    weights = spatial_weights(tracts, "knn", 8, projection="EPSG:3310")
    formula = f"y ~ {' + '.join(predictors)}"
    return measure_cpu_seconds(lambda: fit_model(tracts, formula, weights, [estimator], options={estimator: options}))


def time_mgwr(tracts, predictors, **options):
    inputs = tracts.get_coordinates().to_numpy(), tracts[["y"]].to_numpy(), tracts[predictors].to_numpy()
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
        return measure_cpu_seconds(lambda: peers.search_and_fit(inputs, **options))


def time_pygwmodel(tracts, predictors):
    from pygwmodel import BandwidthWeight, CRSDistance, GWRBasic

    def search_and_fit():
        weight = BandwidthWeight(len(tracts) // 2, adaptive=True, kernel=BandwidthWeight.Kernel.Bisquare)
        model = GWRBasic(tracts, "y", predictors, weight, CRSDistance())
        return model.fit(optimize_bw=GWRBasic.BandwidthSelectionCriterionType.AIC)

    return measure_cpu_seconds(search_and_fit)


def compare_with_pygwmodel(tracts):
    seconds = time_tractline(tracts, PREDICTORS, "gwr", tests=False)
    return Row(
        "GWR, bisquare, search and fit", len(tracts), seconds, "pygwmodel", time_pygwmodel(tracts, PREDICTORS), "10x"
    )


def run_benchmark():
    metro, state = load_california(1559), load_california(8000)
    for estimator in ("gwr", "mgwr"):  # Numba compiles on the first call.
        time_tractline(metro.head(100), PREDICTORS[:2], estimator)
    for tracts, goal in [(metro, "30x"), (state, "200x")]:
        peer = time_mgwr(tracts, PREDICTORS)
        yield Row(
            "GWR, bisquare, search and fit",
            len(tracts),
            time_tractline(tracts, PREDICTORS, "gwr", tests=False),
            "mgwr",
            peer,
            goal,
        )
        yield Row(
            "The same, with the five tests that mgwr lacks",
            len(tracts),
            time_tractline(tracts, PREDICTORS, "gwr"),
            "mgwr",
            peer,
        )
    yield compare_with_pygwmodel(metro)
    seconds = time_tractline(metro, PREDICTORS, "gwr", kernel="gaussian", adaptive=False, tests=False)
    yield Row(
        "GWR, fixed Gaussian",
        len(metro),
        seconds,
        "mgwr",
        time_mgwr(metro, PREDICTORS, kernel="gaussian", fixed=True),
        "25x",
    )
    yield Row(
        "MGWR, 4 columns",
        len(metro),
        time_tractline(metro, PREDICTORS[:3], "mgwr"),
        "mgwr",
        time_mgwr(metro, PREDICTORS[:3], multi=True),
        "100x",
    )
