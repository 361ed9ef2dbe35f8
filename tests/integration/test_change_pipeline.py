"""The panel and what reads it, through `tractline run`: New York City, and small maps."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

from tests.support.fake_census import FakeCensusServer
from tests.support.helpers import ProjectDirectory
from tests.support.strips import NEW, OLD
from tractline.census.dollars import PRICE_INDEX
from tractline.report.findings.segregation import list_index_change_findings
from tractline.report.results import Results
from tractline.report.rows import RowReader
from tractline.warehouse.connection import open_warehouse

NEW_YORK = """
vintages = [2010, 2019, 2020]
money = ["median_household_income"]
[regions.nyc]
files = ["acs.csv"]
boundaries = "tracts_{vintage}.parquet"
[variables]
owner_share = "percent(owner_occupied, occupied_units)"
[panel]
counts = ["owner_occupied", "occupied_units"]
averages = ["median_household_income", "pct_vacant"]
[segregation]
groups = ["white_non_hispanic", "black_non_hispanic", "asian_non_hispanic", "hispanic"]
"""
COUNTS = ["total_population", "white_non_hispanic", "black_non_hispanic", "asian_non_hispanic", "hispanic"]
COUNTS += ["owner_occupied", "occupied_units"]


@pytest.fixture(scope="module")
def new_york(data, tmp_path_factory):
    directory, source = ProjectDirectory(tmp_path_factory.mktemp("nyc")), data / "acs/new_york_city"
    rows = pd.read_parquet(source / "panel_2010_2020.parquet").query("year in (2010, 2019, 2020)")
    rows = rows[rows["measure"].isin([*COUNTS, "median_household_income", "pct_vacant"])]
    cells = rows.pivot(index=["year", "GEOID"], columns="measure")
    cells["estimate_text"].join(cells["moe_text"].add_suffix("_moe")).to_csv(directory.path / "acs.csv")
    for year, decade in [(2010, 2010), (2019, 2010), (2020, 2020)]:
        (directory.path / f"tracts_{year}.parquet").symlink_to(source / f"boundaries_{decade}.parquet")
    centers = pd.read_parquet(data / "acs/crosswalks/population_centres_block_group2010.parquet")
    with FakeCensusServer() as server, pytest.MonkeyPatch.context() as monkeypatch:
        server.set_environment(monkeypatch).add_population_centers(centers.query("STATEFP in ('34', '36')"), 2010)
        directory.output, directory.source = directory.write(NEW_YORK).run(), rows
    return directory


def test_new_york_s_borough_totals_are_conserved_across_the_tract_change(new_york):
    actual = new_york.sql("SELECT vintage, geoid[:5] AS borough, variable, sum(estimate) FROM panel GROUP BY ALL")
    actual, rows = (
        actual.set_index(["vintage", "borough", "variable"]).squeeze(),
        new_york.source.query("measure in @COUNTS"),
    )
    published = rows.groupby(["year", rows["GEOID"].str[:5], "measure"])["estimate"].sum()
    assert len(published) == 3 * 5 * len(COUNTS)
    np.testing.assert_allclose(actual[published.index], published, rtol=1e-12)
    sizes = new_york.sql(
        "SELECT count(*), count(DISTINCT geoid), max(tract_vintage) FROM panel GROUP BY vintage, variable"
    )
    assert sizes.to_numpy().tolist() == [[2327, 2327, 2020]] * 30
    assert new_york.sql("SELECT vintage, geoid FROM exclusions WHERE asset = 'panel'").values.tolist() == [
        [2010, "36085008900"]
    ]


def test_new_york_s_unchanged_tracts_pass_through_exactly(new_york):
    old, new = (
        gpd.read_parquet(new_york.path / f"tracts_{year}.parquet").set_index("GEOID").to_crs(2263).make_valid()
        for year in (2010, 2020)
    )
    old, new = old.align(new, join="inner")
    unchanged = old.index[old.intersection(new).area >= 0.95 * np.maximum(old.area, new.area)]
    actual = new_york.sql("FROM panel WHERE vintage = 2010 AND method = 'unchanged'").set_index(["variable", "geoid"])
    assert {*actual.loc["hispanic"].index} == {*unchanged, "36047990100", "36081990100"}
    published = new_york.source.query("year == 2010 and GEOID in @unchanged").set_index(["measure", "GEOID"])
    for name in ("hispanic", "pct_vacant"):
        np.testing.assert_array_equal(
            *(rows.loc[name].loc[unchanged, ["estimate", "moe"]] for rows in (actual, published))
        )
    income = published.loc["median_household_income", "estimate"].dropna()
    in_2020_dollars = actual.loc["median_household_income"].loc[income.index]
    np.testing.assert_allclose(in_2020_dollars["estimate"], income * PRICE_INDEX[2020] / PRICE_INDEX[2010])
    assert (in_2020_dollars["dollar_year"] == 2020).all()


def test_new_york_s_shares_are_recomputed_and_its_medians_flagged(new_york):
    changed = new_york.sql("FROM panel WHERE vintage = 2010 AND method != 'unchanged'")
    assert changed.groupby("variable")["method"].first().to_dict() == dict.fromkeys(COUNTS, "apportioned") | {
        "owner_share": "recomputed",
        "median_household_income": "averaged",
        "pct_vacant": "averaged",
    }
    divided = new_york.sql("SELECT geoid FROM crosswalk WHERE vintage = 2010 AND (share < 1 OR partial)")["geoid"]
    assert changed["approximate"].equals((changed["method"] == "averaged") | changed["geoid"].isin(divided))
    wide = changed.pivot(index="geoid", columns="variable", values="estimate")
    np.testing.assert_allclose(wide["owner_share"], 100 * wide["owner_occupied"] / wide["occupied_units"])


def test_new_york_s_default_shares_misplace_under_a_tenth_of_the_people_of_divided_tracts(new_york, data):
    ratios = pd.read_csv(data / "acs/crosswalks/nyc_tract2010_to_tract2020_ratio.csv", dtype=str)
    source, target, ratio = "360" + ratios["boroct2010"], "360" + ratios["boroct2020"], ratios["ratio"].astype(float)
    people = new_york.source.query("year == 2019 and measure == 'total_population'").set_index("GEOID")["estimate"]
    expected = (ratio * source.map(people)).groupby(target).sum()[target[ratio < 1].unique()]
    rows = new_york.sql("FROM panel WHERE vintage = 2019 AND variable = 'total_population'").set_index("geoid")
    error = (rows["estimate"][expected.index] - expected).abs().sum() / expected.sum()
    assert error < 0.1


def test_new_york_s_redrawn_tracts_are_compared_on_comparison_areas(new_york):
    period = "from_vintage = 2019 AND vintage = 2020"
    areas = new_york.sql(
        f"FROM area_change WHERE {period} AND area_set = 'comparison' AND variable = 'total_population'"
    )
    assert areas["significant"].count() > 0.95 * len(areas) and areas["significant"].mean() < 0.2
    redrawn = "SELECT geoid FROM crosswalk WHERE vintage = 2019 AND share < 1"
    tracts = new_york.sql(f"FROM change WHERE {period} AND variable = 'total_population' AND geoid IN ({redrawn})")
    assert len(tracts) > 250 and tracts["significant"].isna().all()
    structural = new_york.query_value(f"SELECT structural FROM segregation_change WHERE {period}")
    assert structural == pytest.approx(-0.0018, abs=3e-4)
    theil = new_york.sql(f"FROM index_change WHERE {period} AND measure = 'theil_h'").iloc[0]
    assert theil["low"] < theil["difference_corrected"] < theil["high"]


def test_new_york_s_finding_does_not_quote_the_rise_in_its_surveyed_index(new_york):
    query = "SELECT value FROM segregation WHERE measure = 'theil_h' AND vintage >= 2019 ORDER BY vintage"
    assert new_york.sql(query)["value"].round(3).tolist() == [0.358, 0.359]
    with open_warehouse(new_york.path / "warehouse.duckdb") as connection:
        labels = Results(connection, "nyc", 2020).labels

        connection.execute("CREATE TEMP VIEW index_change AS FROM warehouse.index_change WHERE from_vintage = 2019")
        findings = list_index_change_findings(RowReader(connection, "region = 'nyc'"), "segregation")
        [sentence] = [text for each in findings if "Theil" in (text := each.render_sentence(labels))]
    assert "Theil's H: -0.00" in sentence and "rose" not in sentence and "0.359" not in sentence


def test_new_york_s_change_follows_from_the_published_figures(new_york):
    rows = new_york.source.query("GEOID == '36005000200' and measure == 'hispanic'").set_index("year")
    actual = new_york.sql("FROM change WHERE geoid = '36005000200' AND variable = 'hispanic'")
    assert len(actual) == 3
    for row in actual.itertuples():
        pair = rows.loc[[row.from_vintage, row.vintage]]
        moe = np.hypot(*pair["moe"]) * (0.2**0.5 if row.from_vintage == 2019 else 1)
        assert (row.difference, row.moe) == pytest.approx((np.diff(pair["estimate"])[0], moe))
        assert row.significant == (abs(row.difference) > moe)
    censored = new_york.source.query("year == 2020 and estimate_text in ('250,000+', '2,500-')")["GEOID"]
    tests = new_york.sql("FROM change WHERE vintage = 2020 AND variable = 'median_household_income'")
    assert len(censored) and tests[["difference", "significant"]][tests["geoid"].isin(censored)].isna().all(axis=None)
    assert new_york.sql("SELECT geoid FROM panel WHERE censored AND vintage = 2020")["geoid"].tolist() == [*censored]
    parts = new_york.sql("FROM segregation_change WHERE from_vintage = 2010 AND vintage = 2020").iloc[0]
    m = new_york.query_value("SELECT value FROM segregation WHERE vintage = 2020 AND measure = 'mutual_information'")
    assert 0.95 * m < parts["m_to"] < m
    assert parts["group_marginal":].sum() == pytest.approx(parts["m_to"] - parts["m_from"])


SEGREGATION = '[segregation]\ngroups = ["white", "asian"]'
TOWN = """
vintages = [2015, 2019, 2020]
[regions.town]
files = ["town_{vintage}.parquet"]
id = "tract"
[variables]
density = "people / area_km2"
[panel]
counts = "people"
averages = "rent"
"""


@pytest.fixture
def town(directory):
    for year, geometries in [(2015, OLD), (2019, OLD), (2020, NEW)]:
        table = {"tract": geometries.index, "people": [100, 400, 300, year - 1915], "rent": [500, 600, 400, 800]}
        gpd.GeoDataFrame(table, geometry=geometries.to_numpy(), crs=geometries.crs).to_parquet(
            directory.path / f"town_{year}.parquet"
        )
    return directory.write(TOWN)


def test_the_panel_waits_for_two_vintages_and_follows_each_new_one(town):
    def list_vintage_pairs():
        return town.sql("SELECT DISTINCT from_vintage, vintage FROM change ORDER BY ALL").values.tolist()

    town.run("--vintage", "2015")
    assert town.query_value("SELECT count(*) FROM panel") == 0 and list_vintage_pairs() == []
    town.run("--vintage", "2019")
    assert list_vintage_pairs() == [[2015, 2019]] and town.query_value("SELECT max(tract_vintage) FROM panel") == 2019
    assert "Not adjusted for inflation: rent" in town.run()
    assert list_vintage_pairs() == [[2015, 2019], [2015, 2020], [2019, 2020]]
    merged = town.sql("FROM panel WHERE vintage = 2015 AND geoid = 'cd'").set_index("variable")["estimate"]
    assert merged.to_dict() == pytest.approx({"people": 400, "density": 200, "rent": 500}, rel=1e-3)
    town.write("panel = false\n" + TOWN.partition("[panel]")[0]).run()
    assert town.query_value("SELECT count(*) FROM panel") == 0 and list_vintage_pairs() == []


def test_the_user_s_crosswalk_and_blocks_divide_a_tract_and_an_edit_to_them_is_followed(town):
    def read_population():
        query = (
            "SELECT estimate FROM panel WHERE vintage = 2019 AND variable = 'people' AND geoid LIKE 'b%' ORDER BY geoid"
        )
        return town.sql(query)["estimate"].tolist()

    town.edit("2015, ", "").edit("[panel]", '[panel]\ncrosswalk = { file = "walk.csv", weight = "wt" }')
    (town.path / "walk.csv").write_text("source,target,share\nb,b1,0.9\nb,b2,0.1\n")
    assert 'walk.csv: it has no column "wt". Name the right one in weight.' in town.run_failing()
    for share in (0.9, 0.6):
        (town.path / "walk.csv").write_text(f"source,target,wt\nb,b1,{share}\nb,b2,{1 - share}\n")
        assert "1 tract by crosswalk" in town.run()
        assert read_population() == pytest.approx([400 * share, 400 * (1 - share)])
    NEW.centroid.to_crs(4326).get_coordinates().set_axis(["lon", "lat"], axis=1).assign(pop=[9, 3, 1, 9]).to_csv(
        town.path / "blocks.csv"
    )
    blocks = 'blocks = { file = "blocks.csv", count = "pop", coordinates = ["lon", "lat"] }'
    town.edit('crosswalk = { file = "walk.csv", weight = "wt" }', blocks).run()
    assert read_population() == pytest.approx([300, 100])


def test_pulled_vintages_are_compared_in_constant_dollars_and_share_one_typology(directory, service):
    directory.write("""
        vintages = [2015, 2020]
        [regions.delaware]
        state = "DE"
        [panel]
        vintage = 2015
        [transitions.types]
        variables = ["median_income", "pct_black"]
        where = 'county == "10001"'
        k = 3
    """).run()
    ratios = directory.sql("""
        SELECT vintage, variable, min(p.estimate / e.estimate), max(p.estimate / e.estimate)
        FROM panel p JOIN estimates e USING (vintage, geoid, variable) WHERE e.estimate > 0 GROUP BY ALL ORDER BY ALL
    """)
    expected = np.repeat([1, 1, PRICE_INDEX[2015] / PRICE_INDEX[2020], 1], 2)
    np.testing.assert_allclose(ratios.iloc[:, 2:].to_numpy().ravel(), expected)
    assert directory.sql("SELECT DISTINCT geoid[:5], vintage FROM panel_clusters ORDER BY 2").values.tolist() == [
        ["10001", 2015],
        ["10001", 2020],
    ]
    shares = directory.sql("SELECT sum(share) FROM transitions GROUP BY from_cluster").squeeze()
    assert shares.tolist() == pytest.approx([1] * 3)
    # The vintage that is not run again lacks the new variables, which must not stop the one that is.
    directory.write(directory.path.joinpath("tractline.toml").read_text().partition("[transitions")[0] + SEGREGATION)
    assert "The change in M of segregation is left out: 2015 was last run without" in directory.run("--vintage", "2020")
    assert directory.sql("SELECT DISTINCT vintage FROM panel WHERE variable = 'white'").values.tolist() == [[2020]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('panel = false\n{}[space_time.a]\ngroups = ["x", "y"]', "space_time.a: this reads the panel"),
        ('{}[panel]\nregions = "twon"', 'panel.regions: unknown region "twon". Did you mean "town"?'),
        ('{}[panel]\ncounts = "x"\naverages = "x"', 'panel.averages: "x" is in counts too'),
        ('{}[transitions.a]\nmodel = "m"\nk = 3', "local coefficients belong to one vintage"),
    ],
)
def test_an_invalid_project_file_names_the_key(directory, text, message):
    result = directory.write(text.format(TOWN.partition("[panel]")[0])).invoke_command("run")
    assert result.exit_code and message in result.output


def test_a_vintage_that_was_run_with_another_definition_is_not_compared(town):
    town.run()
    town.edit("people / area_km2", "1000 * people / area_km2").run("--vintage", "2020")
    assert town.sql("SELECT DISTINCT vintage FROM panel WHERE variable = 'density'").values.tolist() == [[2020]]
    assert town.sql("SELECT DISTINCT variable FROM change ORDER BY 1")["variable"].tolist() == ["people", "rent"]
