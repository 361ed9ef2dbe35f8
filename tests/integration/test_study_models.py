"""Counts, weights, clustered errors and a panel model through `tractline run`, on the Bronx across a tract change."""

import re

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from bs4 import BeautifulSoup

import tractline
from tests.support.fake_census import FakeCensusServer
from tests.support.helpers import ProjectDirectory
from tractline.census.dollars import PRICE_INDEX
from tractline.methods import fit_model
from tractline.report.glossary import get_estimator_name

PROJECT = """
report = true
survey_error = false
vintages = [2010, 2020]
money = ["income"]
[regions.bronx]
files = ["acs.csv"]
boundaries = "tracts_{vintage}.parquet"
[variables]
owner_share = "percent(owners, homes)"
[panel]
counts = ["owners", "homes", "total_population"]
averages = ["income"]
[models.owners]
formula = "owners ~ log(income)"
estimators = ["poisson", "negative_binomial", "binomial"]
exposure = "homes"
poisson = { overdispersion = "quasi" }
binomial = { overdispersion = "quasi" }
[models.income]
formula = "income ~ owner_share"
row_weights = "homes"
standard_errors = "cluster"
cluster_by = "district"
[models.nearby]
formula = "income ~ owner_share"
estimators = ["slx"]
standard_errors = "conley"
cutoff_km = 1.5
[panel_models.income]
formula = "income ~ owner_share"
"""
NAMES = {"median_household_income": "income", "owner_occupied": "owners", "occupied_units": "homes"}


@pytest.fixture(scope="module")
def bronx(data, tmp_path_factory):
    directory, source = ProjectDirectory(tmp_path_factory.mktemp("bronx")), data / "acs/new_york_city"
    rows = pd.read_parquet(source / "panel_2010_2020.parquet").query("year in (2010, 2020)")
    rows = rows[rows["GEOID"].str.startswith("36005")].pivot(index=["year", "GEOID"], columns="measure")["estimate"]
    rows = rows[[*NAMES, "total_population"]].rename(columns=NAMES).reset_index()
    directory.rows = rows.assign(district="D" + rows["GEOID"].str[5:8])
    directory.rows.to_csv(directory.path / "acs.csv", index=False)
    for year in (2010, 2020):
        tracts = gpd.read_parquet(source / f"boundaries_{year}.parquet")
        tracts[tracts["GEOID"].str.startswith("36005")].to_parquet(directory.path / f"tracts_{year}.parquet")
    with FakeCensusServer() as server, pytest.MonkeyPatch.context() as monkeypatch:
        server.set_environment(monkeypatch)
        directory.write(PROJECT).run()
    return directory


def read_coefficients(directory, estimator):
    query = f"FROM coefficients WHERE estimator = '{estimator}' AND coalesce(vintage, 2020) = 2020 ORDER BY rowid"
    return directory.sql(query)


def test_stored_models_equal_statsmodels(bronx):
    rows = bronx.rows.query("year == 2020 and homes > 0").dropna()
    poisson = smf.glm("owners ~ np.log(income)", rows, family=sm.families.Poisson(), exposure=rows["homes"])
    binomial = smf.glm("owners + I(homes - owners) ~ np.log(income)", rows, family=sm.families.Binomial())
    alpha = bronx.query_value("SELECT value FROM model_statistics WHERE statistic = 'alpha' AND vintage = 2020")
    family = sm.families.NegativeBinomial(alpha=alpha)
    peers = {
        "poisson": poisson.fit(scale="X2"),
        "negative_binomial": smf.glm(poisson.formula, rows, family=family, exposure=rows["homes"]).fit(tol=1e-13),
        "binomial": binomial.fit(scale=binomial.fit().pearson_chi2 / (len(rows) - 2)),
        "ols": smf.wls(
            "income ~ owner_share", rows.eval("owner_share = 100 * owners / homes"), weights=rows["homes"]
        ).fit(cov_type="cluster", cov_kwds={"groups": pd.factorize(rows["district"])[0]}),
    }
    for estimator, peer in peers.items():
        actual = read_coefficients(bronx, estimator)[["estimate", "std_error"]]
        np.testing.assert_allclose(actual, np.column_stack([peer.params, peer.bse]), rtol=1e-6)
    assert read_coefficients(bronx, "ols")[["dollar_year", "dollar_power"]].to_numpy().tolist() == [[2020, 1]] * 2


def test_the_panel_model_equals_first_differences_of_constant_areas_in_constant_dollars(bronx):
    areas = bronx.sql("SELECT vintage AS year, geoid AS GEOID, area FROM area_tracts")
    rows = bronx.rows.merge(areas, how="left")
    rows["area"] = rows["area"].fillna(rows["GEOID"])
    rows["income"] *= PRICE_INDEX[2020] / rows["year"].map(PRICE_INDEX)
    rows = rows.assign(known=rows["total_population"] * rows["income"].notna())
    totals = rows.assign(total=rows["known"] * rows["income"]).groupby(["year", "area"]).sum(numeric_only=True)
    values = pd.DataFrame(
        {"income": totals["total"] / totals["known"], "share": 100 * totals["owners"] / totals["homes"]}
    )
    values["income"] = values["income"].where(totals["known"] >= totals["total_population"] / 2)
    changes = (values.loc[2020] - values.loc[2010]).dropna()
    peer, n = smf.ols("income ~ share", changes).fit(cov_type="HC0"), len(changes)
    actual = read_coefficients(bronx, "panel_ols")
    assert actual["vintage"].isna().all() and len(areas) > 20
    assert actual["dollar_year"].tolist() == [2020, 2020]
    np.testing.assert_allclose(actual["estimate"], peer.params)
    np.testing.assert_allclose(actual["std_error"], peer.bse * np.sqrt(n / (n - 1) * (2 * n - 1) / (2 * n - 3)))
    assert bronx.query_value("SELECT n FROM model_comparison WHERE estimator = 'panel_ols'") == 2 * n
    excluded = bronx.sql("SELECT vintage, geoid FROM exclusions WHERE asset = 'panel_models/income' ORDER BY ALL")
    assert (
        excluded.to_numpy().tolist() == rows[~rows["area"].isin(changes.index)][["year", "GEOID"]].to_numpy().tolist()
    )


def test_exports_have_the_panel_model_beside_the_model_of_the_same_name(bronx, tmp_path):
    assert bronx.invoke_command("export", str(tmp_path / "all.xlsx")).exit_code == 0
    bronx.invoke_command("export", str(tmp_path / "table.tex"), "--model", "income")
    table = (tmp_path / "table.tex").read_text()
    assert "clustered by district" in table and "clustered by area" in table
    assert f"{read_coefficients(bronx, 'panel_ols')['std_error'].iloc[-1]:.3g}" in table


def test_each_moran_scatterplot_has_the_slope_moran_i_although_variances_are_unequal(bronx):
    page = BeautifulSoup((bronx.path / "reports/bronx/2020.html").read_text(), "html.parser")
    rows = bronx.sql("SELECT estimator, moran_i FROM model_comparison WHERE vintage = 2020")
    assert len(rows) == 5
    for estimator, moran in rows.to_numpy():
        heading = page.find("h3", string=f"Residuals of {get_estimator_name(estimator)}")
        caption = heading.find_next("h4", string="Moran scatterplot").find_parent("figure").figcaption.text
        assert float(re.search(r"slope is (\S+)\.", caption)[1]) == pytest.approx(moran, abs=0.01)


def test_a_weighted_model_has_no_leave_one_out_figure(bronx):
    page = (bronx.path / "reports/bronx/2020.html").read_text()
    assert f"Residuals of {get_estimator_name('ols')}" in page
    assert page.count("by a fit without it") == 1  # That of the unweighted slx.


def test_stored_conley_errors_equal_those_of_fit_model(bronx):
    tracts = tractline.read("tracts", bronx.path, vintage=2020).set_index("geoid")
    model = fit_model(tracts, "income ~ owner_share", estimators="slx", standard_errors="conley", cutoff_km=1.5)
    columns = ["estimate", "std_error", "p_value", "low", "high"]
    np.testing.assert_allclose(read_coefficients(bronx, "slx")[columns], model.coefficients[columns], rtol=1e-3)


def test_explain_shows_the_keys_of_each_model(bronx):
    output = bronx.invoke_command("explain", "coefficients.low").output
    for line in ("exposure: homes", "row_weights: homes", "cluster_by: district", "over time, panel_models/income"):
        assert line in output


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('row_weights = "homes"', 'weights = "homes"', 'write row_weights = "homes"'),
        ('cluster_by = "district"', "", 'models.income: standard_errors = "cluster" needs cluster_by'),
        ('"poisson", "neg', '"ols", "neg', "models.owners.exposure: ols takes no exposure"),
        ("[panel]", "[panel]\nsurvey_years = 12", "2010 and 2020 share 2 of their 12 survey years"),
    ],
)
def test_a_mistake_names_the_key_to_write(bronx, tmp_path, monkeypatch, old, new, message):
    with FakeCensusServer() as server:
        server.set_environment(monkeypatch)
        directory = ProjectDirectory(tmp_path).copy_from(bronx).edit("report = true", "report = false")
        assert message in directory.edit(old, new).run_failing()
