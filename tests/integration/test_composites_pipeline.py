"""Composite indices through the pipeline: CDC's published ranks, and what aggregation does with a rank."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from tests.support.helpers import ProjectDirectory

THEMES = {"svi": "S", "svi_socioeconomic": "1", "svi_household": "2", "svi_minority": "3", "svi_housing": "4"}
DELAWARE = 'regions.delaware.counties = ["Kent, DE", "New Castle, DE", "Sussex, DE"]\ncomposites.svi.recipe = "svi"\n'


def read_svi_table(data, name):
    table = pd.read_csv(data / "published/svi" / name, dtype={"GEOID": str, "FIPS": str}, na_values=-999)
    return table.set_index("GEOID" if "GEOID" in table else "FIPS")


def assert_ranks_match(directory, published, vintage):
    scores = directory.sql(f"FROM composite_scores WHERE vintage = {vintage}").set_index(["composite", "geoid"])
    for name, suffix in THEMES.items():
        expected = published[[f"SPL_THEME{suffix}", f"RPL_THEME{suffix}"]].dropna().sort_index()
        assert scores.loc[name].index.sort_values().tolist() == expected.index.tolist()
        np.testing.assert_allclose(scores.loc[name].loc[expected.index, ["score", "percentile"]], expected, atol=1e-9)


@pytest.fixture
def svi_service(empty_service, data):
    boundaries = gpd.read_file(data / "acs/boundaries/cb_2020_10_tract_500k.zip")
    empty_service.tables[2020] = read_svi_table(data, "acs_2020_delaware_tracts.csv")
    empty_service.add_boundaries(boundaries, 2020)
    return empty_service


def test_svi_matches_cdc_s_ranks_in_all_delaware_tracts(directory, svi_service, data):
    directory.write(f"report = true\nvintages = [2020]\n{DELAWARE}").run()
    assert_ranks_match(directory, read_svi_table(data, "cdc_svi_2020_delaware_tracts.csv"), 2020)
    rows = directory.sql(
        "SELECT s.*, t.svi FROM composite_scores s JOIN tracts t USING (geoid) WHERE composite = 'svi'"
    )
    assert len(rows) == 256 and rows["svi"].equals(rows["percentile"])
    assert rows["percentile"].between(rows["low"], rows["high"]).all()
    assert 0 < rows["reliably_top_quarter"].sum() < 64
    reasons = directory.sql("FROM exclusions WHERE asset = 'composites/svi'").set_index("geoid")["reason"]
    assert len(reasons) == 262 - 256 and reasons["10001980000"].endswith(" is missing")
    assert "Reliably in the top quarter" in (directory.path / "reports/delaware/2020.html").read_text()


def test_svi_of_each_vintage_matches_cdc_s_ranks_from_the_user_s_files(directory, data):
    for vintage in (2018, 2020, 2022):
        table = read_svi_table(data, f"acs_{vintage}_pennsylvania_counties.csv")
        table.assign(lon=np.arange(67) / 100 - 77, lat=41).to_csv(directory.path / f"{vintage}.csv")
    # The formulas of 2023 read two lines of DP05 from B03002 instead, so the data of 2022 must give the same ranks.
    table = pd.read_csv(directory.path / "2022.csv")
    table = table.rename(columns={"DP05_0001E": "B03002_001E", "DP05_0079E": "B03002_003E"}).drop(columns="DP05_0079PE")
    table.to_csv(directory.path / "2023.csv", index=False)
    directory.write("""
        vintages = [2018, 2020, 2022, 2023]
        panel = false
        survey_error = false
        regions.pennsylvania = { files = "{vintage}.csv", coordinates = ["lon", "lat"] }
        composites.svi.recipe = "svi"
    """).run()
    for vintage, year in {2020: 2020, 2022: 2022, 2023: 2022}.items():
        assert_ranks_match(directory, read_svi_table(data, f"cdc_svi_{year}_pennsylvania_counties.csv"), vintage)
    assert directory.query_value("SELECT count(low) FROM composite_scores") == 0
    assert "begins with 2020" in directory.query_value("SELECT note FROM notes WHERE asset = 'composites/svi'")


def test_svi_without_a_key_stops_before_any_request(directory, empty_service, monkeypatch):
    monkeypatch.delenv("CENSUS_API_KEY")
    message = directory.write(f"vintages = [2020]\n{DELAWARE}").run_failing()
    assert "need a Census API key or your own files" in message
    assert empty_service.requests == []


def test_a_line_of_svi_that_moves_in_a_later_vintage_is_an_error(directory, svi_service):
    svi_service.tables[2025] = svi_service.tables[2020]
    disability, veterans = "Percent!!DISABILITY STATUS!!With a disability", "Percent!!VETERAN STATUS!!Civilian veterans"
    svi_service.add_labels(2022, "/profile", {"DP02_0071P": veterans, "DP02_0072P": disability})
    svi_service.add_labels(2025, "/profile", {"DP02_0072P": veterans, "DP02_0073P": disability})
    message = directory.write(f"vintages = [2025]\n{DELAWARE}").run_failing()
    assert 'The line is now DP02_0073P. Define "svi_disability" for 2025 under [variables].' in message


@pytest.fixture(scope="module")
def redrawn(tmp_path_factory):
    """Eight tracts in a row. By 2020 the first two are merged, and the last is split."""
    directory = ProjectDirectory(tmp_path_factory.mktemp("redrawn"))
    for vintage, edges in {2010: range(9), 2020: [0, 2, 3, 4, 5, 6, 7, 7.5, 8]}.items():
        edges, rng = np.array(edges) / 100 - 75, np.random.default_rng(vintage)
        columns = {
            "id": [f"{vintage}-{index}" for index in range(8)],
            "total_population": 1000,
            "total_population_moe": 90,
        }
        columns |= {"poor": rng.permutation(8) * 40 + 20, "poor_moe": 20, "income": rng.uniform(30, 90, 8)}
        columns |= {"income_moe": 8, "cases": [None, 1, 2, 3, 4, 5, 6, 7]}
        boxes = shapely.box(edges[:-1], 39, edges[1:], 39.01)
        gpd.GeoDataFrame(columns, geometry=boxes, crs=4326).to_file(directory.path / f"{vintage}.geojson")
    directory.write("""
        vintages = [2010, 2020]
        regions.row = { files = "{vintage}.geojson", id = "id" }
        panel.counts = ["poor", "cases", "exposed"]
        composites.hardship = { variables = ["poverty", "-income"], method = "z_score" }
        models.cases = { formula = "poverty ~ hardship", estimators = "ols" }
        transitions.moves = { variables = ["hardship", "poverty"], k = 2 }
        [variables]
        poverty = "percent(poor, total_population)"
        ranked = "rank(poor)"
        filled_rank = "max(coalesce(hardship, 0), 0.5)"
        exposed = "coalesce(when(hardship > 0.75, total_population), 0)"
        filled_cases = "coalesce(cases, 0)"
    """).run()
    return directory


RELATIVE = "variable IN ('hardship', 'hardship_score', 'ranked', 'filled_rank')"


def test_a_rank_has_no_area_estimate_and_does_not_move_to_a_redrawn_tract(redrawn):
    assert redrawn.query_value(f"SELECT count(*) FROM area_estimates WHERE {RELATIVE}") == 0
    assert redrawn.query_value(f"SELECT count(*) FROM area_change WHERE {RELATIVE}") == 0
    panel = redrawn.sql(f"FROM panel WHERE vintage = 2010 AND {RELATIVE}")
    is_redrawn = panel["geoid"].isin(["2020-0", "2020-6", "2020-7"])
    assert is_redrawn.sum() == 12 and panel["estimate"].isna().equals(is_redrawn)
    unchanged = panel.set_index(["variable", "geoid"]).at[("hardship", "2020-1"), "estimate"]
    assert unchanged == redrawn.query_value("SELECT hardship FROM tracts WHERE geoid = '2010-2'")


def test_the_change_in_a_rank_is_not_tested(redrawn):
    change = redrawn.sql(f"FROM change WHERE {RELATIVE} OR variable = 'exposed'")
    assert len(change) == 40 and change[["moe", "p_value", "significant"]].isna().all(axis=None)
    assert redrawn.query_value("SELECT count(filled_rank_moe) + count(exposed_moe) FROM tracts") == 0
    assert redrawn.sql("FROM transitions")["noise_share"].isna().tolist() == [True] * 4


def test_coalesce_is_applied_to_tracts_before_they_are_summed(redrawn):
    totals = redrawn.sql("FROM area_estimates WHERE area_set = 'region' AND vintage = 2020").set_index("variable")
    assert totals.loc[["filled_cases", "exposed"], "estimate"].tolist() == [28, 2000]


def test_a_model_s_survey_error_includes_that_of_a_composite(redrawn):
    assert redrawn.query_value("SELECT min(survey_std_error) FROM coefficients WHERE term = 'hardship'") > 0


def test_a_composite_cannot_be_declared_a_count(redrawn, directory):
    message = directory.copy_from(redrawn).edit('"exposed"]', '"hardship"]').run_failing()
    assert '"hardship" is a rank or an index, which cannot be summed or averaged' in message
