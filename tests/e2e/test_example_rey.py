"""examples/rey gives every figure of the chapter."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind

from tests.support.published import (
    assert_differs,
    assert_reproduced,
    copy_example,
    get_fit_figures,
    query_pairs,
    read_published_figures,
)
from tests.support.verification import assert_verified

TYPES = ["pg_Condominium", "pg_House", "pg_Other", "pg_Townhouse"]


@pytest.fixture(scope="module")
def san_diego(data, tmp_path_factory):
    directory = copy_example(tmp_path_factory, "rey")
    (directory.path / "data/listings.parquet").symlink_to(data / "published/san_diego_airbnb/listings.parquet")
    directory.run()
    return directory


def test_san_diego_gives_all_of_rey_arribas_bel_and_wolf(san_diego, data):
    source, sql = data / "published/san_diego_airbnb", san_diego.sql
    listings = gpd.read_parquet(source / "listings.parquet")
    names = {"Intercept": "CONSTANT", "rho": "W_log_price"} | {f"W_{term}": f"w_{term}" for term in TYPES}
    names |= {f"neighborhood[{name}]": name for name in listings["neighborhood"]}
    ols, summary = get_fit_figures(san_diego, "base", names=names), sql("FROM summaries").iloc[0]
    # spreg does not count the variance in its criteria.
    ols |= {"aic": ols["aic"] - 2, "schwarz": ols["bic"] - np.log(ols["n"]), "koenker_bassett": ols["koenker"]}
    regimes = {
        name.replace("/", f"/{regime}/"): value
        for regime in "01"
        for name, value in get_fit_figures(san_diego, "coast", regime=regime, names=names).items()
    }
    chow = query_pairs(san_diego, "SELECT coalesce(term, 'joint'), statistic FROM model_tests WHERE test = 'chow'")
    regimes |= {f"chow/{names.get(term, term)}": value for term, value in chow.items()}
    regimes |= query_pairs(san_diego, "SELECT 'fitted/' || geoid, fitted FROM residuals WHERE model = 'coast'")
    change = pd.Series(
        query_pairs(san_diego, "SELECT geoid, change FROM scenarios WHERE estimator = 'slx' AND change != 0")
    )
    neighbors = sql("SELECT neighbor::INT AS id FROM neighbors WHERE weights = 'near' AND geoid = '2'")["id"]
    neighbors = sorted(neighbors, key=lambda row: listings.geometry[row].distance(listings.geometry[2]))
    figures = {
        "ols": ols | {"y_mean": summary["mean"], "y_sd": summary["sd"]},
        "ols_balboa": get_fit_figures(san_diego, "balboa", names=names),
        "fixed_effects": get_fit_figures(san_diego, "fixed", names=names),
        "regimes_coastal": regimes,
        "slx": get_fit_figures(san_diego, "base", "slx", names=names),
        "slx_scenario": {"change/row_2": change["2"], "change/each_neighbour": change[[*map(str, neighbors)]].mean()},
        "knn20": {f"neighbours_of_row_2/{rank}": row for rank, row in enumerate(neighbors)},
        "gm_error_het": get_fit_figures(san_diego, "base", "gm_error"),
        "gm_lag": get_fit_figures(san_diego, "base", "gm_lag", names=names),
        "residual_correlogram": {
            "peak_r": san_diego.query_value("SELECT max(correlation) FROM correlogram WHERE estimator = 'ols'")
        },
    }
    assert figures.keys() == read_published_figures(source).keys()
    assert_reproduced(source, figures)
    # The book lists the neighbors of the listing. Eight more have it as their neighbor, and change as much.
    assert set(change.index.astype(int)) == {2, *neighbors, 214, 1355, 1510, 1791, 3556, 4972, 5006, 5275}
    assert_differs(
        "Other listings that the scenario changes", len(read_published_figures(source)["knn20"]), len(change) - 1
    )


def test_san_diego_s_residuals_are_alike_nearby_and_higher_on_the_coast(san_diego):
    curve = san_diego.sql("FROM correlogram WHERE estimator = 'ols'").set_index("k")
    assert curve["correlation"][[1, 21, 46]].tolist() == pytest.approx([0.173, 0.336, 0.340], abs=5e-4)
    assert (curve["null_low"] < 0).all() and curve["null_high"].between(0, 0.05).all()
    coast = san_diego.sql("FROM residual_groups WHERE estimator = 'ols' AND level = '1'").iloc[0]
    rows = san_diego.sql("FROM residuals JOIN tracts USING (geoid) WHERE model = 'base' AND estimator = 'ols'")
    expected = ttest_ind(*(rows.loc[rows["coastal"] == side, "residual"] for side in (1, 0))).statistic
    assert coast["t"] == pytest.approx(expected) and coast["t"] > 0 and coast["permutation_p_value"] == 0.001


def test_the_peers_verify_the_results(san_diego):
    assert_verified(san_diego, "knn", "ols", "slx")
