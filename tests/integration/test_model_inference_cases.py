"""Cases on real tracts in which a plausible number would be wrong."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

from benchmarks import bench_calibration_regression as calibration
from tests.support.peers import get_statistics, get_terms
from tractline.errors import TractlineError
from tractline.methods import Survey, fit_model, spatial_weights

MANHATTAN = """
report = true
[regions.manhattan]
files = "manhattan.csv"
boundaries = "tracts.parquet"
vintages = [2014]
[variables]
value = "DP04_0088"
[models.default]
formula = "log(value) ~ degrees + rooms"
[models.local]
formula = "log(value) ~ degrees + rooms"
estimators = ["stepwise", "pcr", "gwr", "mgwr"]
pcr = { components = 1 }
"""


def read_metro(data, name):
    """Return both vintages of a metro's tracts that have a boundary, by GEOID."""
    rows = pd.read_parquet(data / "acs/metros/tracts_2015_2019.parquet", filters=[("region", "==", name)])
    boundaries = gpd.read_parquet(data / "acs/metros/boundaries_2019.parquet")[["GEOID", "geometry"]]
    return boundaries[~boundaries.is_empty].merge(rows).set_index("GEOID")


def test_top_coded_home_values_get_tobit_by_default_and_a_report(data, directory):
    source = data / "acs/new_york_city"
    panel = pd.read_parquet(source / "panel_2010_2020.parquet", filters=[("year", "==", 2014)])
    cells = panel[panel["GEOID"].str.startswith("36061")].set_index(["measure", "GEOID"]).sort_index()
    columns = {"DP04_0088E": cells.loc["median_home_value", "estimate_text"]}
    columns["DP04_0088M"] = cells.loc["median_home_value", "moe_text"]
    for name, measure in [("degrees", "pct_bachelors_or_higher"), ("rooms", "median_rooms")]:
        columns |= {name: cells.loc[measure, "estimate"], f"{name}_moe": cells.loc[measure, "moe"]}
    directory.write(MANHATTAN)
    pd.DataFrame(columns).to_csv(directory.path / "manhattan.csv")
    boundaries = gpd.read_parquet(source / "boundaries_2010.parquet")
    boundaries[boundaries["GEOID"].str.startswith("36061")].to_parquet(directory.path / "tracts.parquet")
    directory.run()
    slopes = directory.sql("FROM coefficients WHERE model = 'default' AND term != 'Intercept'")
    assert slopes["estimator"].tolist() == ["ols", "ols", "tobit", "tobit"]
    assert slopes["estimate"].tolist() == pytest.approx([0.0148, 0.047, 0.0212, 0.269], rel=0.01)
    assert directory.query_value("SELECT count(*) FROM coefficients WHERE model = 'local' AND estimator = 'tobit'") == 0
    assert directory.query_value("SELECT count(adjusted_std_error) = count(*) FROM local_coefficients")
    row = directory.sql("FROM coefficients WHERE model = 'default' AND estimator = 'ols' AND term = 'rooms'").iloc[0]
    assert row["corrected_low"] < row["estimate_corrected"] < row["corrected_high"]
    assert any("tobit" in page.read_text() for page in directory.path.rglob("*.html"))


def test_new_york_s_corrected_slope_of_income_has_an_interval(data):
    panel = pd.read_parquet(data / "acs/new_york_city/panel_2010_2020.parquet", filters=[("year", "==", 2020)])
    names = ["median_home_value", "median_household_income", "pct_bachelors_or_higher", "median_rooms"]
    values, margins = (panel.pivot(index="GEOID", columns="measure", values=key)[names] for key in ("estimate", "moe"))
    rows = values.dropna().index.intersection(margins.dropna().index)
    formula = "log({}) ~ log({}) + {} + {}".format(*names)
    model = fit_model(values.loc[rows], formula, survey=Survey.of(values.loc[rows], margins.loc[rows]))
    row = model.coefficients.iloc[1]
    assert row["corrected_low"] < row["estimate_corrected"] < row["corrected_high"]
    assert row["corrected_high"] - row["corrected_low"] > row["high"] - row["low"]


def test_new_york_s_component_regression_has_no_tests_of_the_original_terms(data):
    panel = pd.read_parquet(data / "acs/new_york_city/panel_2010_2020.parquet", filters=[("year", "==", 2019)])
    names = ["pct_bachelors_or_higher", "median_household_income", "median_gross_rent", "median_rooms", "median_age"]
    names.append("pct_foreign_born")
    frame = panel.pivot(index="GEOID", columns="measure", values="estimate")[names].dropna()
    frame["y"] = frame[names[0]] / frame[names[0]].std() + np.random.default_rng(0).normal(size=len(frame))
    model = fit_model(frame, f"y ~ {' + '.join(names)}", estimators=["ols", "pcr"])
    ols, pcr = (get_terms(model, name).loc[names[1:]] for name in ("ols", "pcr"))
    # The true coefficients are 0, and dropping components moves some of them by several standard errors.
    assert (pcr["estimate"].abs() > 4 * ols["std_error"]).any() and (ols["p_value"] > 0.01).all()
    assert pcr[["std_error", "p_value", "low", "high"]].isna().all(axis=None)
    assert model.tables["component_coefficients"]["p_value"].notna().all()


def test_austin_s_lagged_outcome_is_refused_as_a_term_and_estimated_by_lag(data):
    tracts = read_metro(data, "Austin").query("year == 2019").rename(columns={"B25077_001E": "value"})
    tracts = tracts.dropna(subset=["value", "B19113_001E"])
    tracts["pct_college"] = tracts.eval("100 * (edu_college_graduate + edu_advanced_college_degree) / edu_total")
    with pytest.raises(TractlineError, match=r'estimators = \["lag"\]'):
        fit_model(tracts, "log(value) ~ pct_college + lag(log(value))")
    model = fit_model(tracts, "log(value) ~ pct_college", estimators="lag")
    assert get_terms(model)["estimate"]["rho"] == pytest.approx(0.537, abs=5e-4)
    rows = tracts.loc[model.weights.ids]
    x = np.column_stack([model.weights.matrix @ np.log(rows["value"]), rows["pct_college"], np.ones(len(rows))])
    assert np.linalg.lstsq(x, np.log(rows["value"]))[0][0] == pytest.approx(0.645, abs=5e-4)


def test_regimes_from_the_outcome_do_not_predict_pure_noise(data):
    tracts, weights = calibration.load_region("Austin")
    noise = np.random.default_rng(0).normal(size=len(tracts))
    tracts = tracts.assign(y=0.97 * noise / noise.std())
    from_outcome, from_income = (
        fit_model(tracts, "y ~ pct_college", weights, regimes=f"quantiles({name}, 4)", folds=5)
        for name in ("y", "income")
    )
    assert get_statistics(from_outcome)["sigma"] == pytest.approx(0.4, abs=0.1)
    assert from_outcome.tables["model_comparison"][["cv_rmse", "spatial_cv_rmse"]].isna().all(axis=None)
    assert get_statistics(from_income)["cv_rmse"] == pytest.approx(0.97, abs=0.05)


def test_seattle_s_distance_band_is_not_measured_in_web_mercator(data):
    tracts = read_metro(data, "Seattle and Tacoma").query("year == 2019")
    assert spatial_weights(tracts, "distance", km=3).edges.nnz == 4826
    with pytest.raises(TractlineError, match="EPSG:3857"):
        spatial_weights(tracts, "distance", km=3, projection="EPSG:3857")


def test_a_denver_income_that_is_top_coded_in_both_vintages_has_no_change(data, directory):
    tracts = read_metro(data, "Denver").filter(like="080050056", axis=0)
    for year, rows in tracts.groupby("year"):
        rows[["B19113_001E", "B19113_001M", "geometry"]].reset_index().to_parquet(directory.path / f"{year}.parquet")
    directory.write("""
        include = ["B19113_001"]
        regions.denver = { files = "{vintage}.parquet", vintages = [2015, 2019] }
    """).run()
    change = directory.sql("FROM change WHERE variable = 'B19113_001'").set_index("geoid")
    assert change.loc["08005005636", ["difference", "significant"]].isna().all()
    assert change.at["08005005636", "untested_reason"] == "censored" and change["difference"].count() > 10


def test_mgwr_refuses_a_dummy_for_one_of_two_cities(data):
    tracts, weights = calibration.load_region("Madison|Little Rock")
    tracts = tracts.assign(is_madison=1.0 * (tracts["region"] == "Madison"))
    with pytest.raises(TractlineError, match=r"Intercept(,| and) is_madison are not identified"):
        fit_model(tracts, "log(value) ~ pct_college + log(income) + is_madison", weights, ["mgwr"])


def test_noise_does_not_explain_overdispersed_counts(data):
    tracts, weights = calibration.load_region("Wilmington")
    tracts = tracts.assign(noise=np.random.default_rng(0).normal(size=len(tracts)))
    options = {"gwr": {"family": "poisson", "exposure": "adults"}}
    model = fit_model(tracts, "graduates ~ log(value) + noise", weights, ["gwr"], options=options)
    shares = model.tables["local_terms"].set_index("term")["share_significant"]
    assert shares["noise"] == 0 and shares["log(value)"] > 0.9 and get_statistics(model)["dispersion"] > 20


def test_autocorrelated_errors_rarely_give_a_significant_local_slope(data):
    parameters = {"estimator": "gwr", "autocorrelation": 0.6}
    rows = calibration.measure_rates("gwr", "Austin", calibration.simulate_local, 40, **parameters)
    # A 5% test rejects in over 6 of 40 runs with a probability of 0.3%.
    assert max(sum(row.outcomes) for row in rows) <= 6
