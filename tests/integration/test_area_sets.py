"""Estimates for areas, through `tractline run`, against published figures and planted values."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

from tests.support.fake_census import Response
from tests.support.strips import NEW, OLD, build_strips
from tractline.census.dollars import PRICE_INDEX

#: The city's name of each count.
NEW_YORK_COUNTS = {"total_population": "Pop_1", "hispanic": "Hsp1", "housing_units": "HU1"}
NEW_YORK = """
vintages = {vintages}
[regions.nyc]
files = "acs.csv"
boundaries = "tracts_{{vintage}}.parquet"
[areas.nta]
lookup = "lookup.csv"
id = "nta"
counts = ["hispanic", "housing_units"]
"""


def write_new_york(directory, data, vintages, lookup_file):
    source = data / "acs/new_york_city"
    rows = pd.read_parquet(source / "panel_2010_2020.parquet", filters=[("year", "in", vintages)])
    cells = rows[rows["measure"].isin(list(NEW_YORK_COUNTS))].pivot(index=["year", "GEOID"], columns="measure")
    cells["estimate"].join(cells["moe"].add_suffix("_moe")).to_csv(directory.path / "acs.csv")
    for year in vintages:
        (directory.path / f"tracts_{year}.parquet").symlink_to(source / f"boundaries_{year // 10 * 10}.parquet")
    (directory.path / "lookup.csv").symlink_to(data / "published/nyc_neighborhoods" / lookup_file)


def join_published(directory, data, vintage, file_name):
    published = pd.read_parquet(data / "published/nyc_neighborhoods" / file_name).rename(columns={"nta": "area"})
    actual = directory.sql(f"FROM area_estimates WHERE area_set = 'nta' AND vintage = {vintage}")
    actual["variable"] = actual["variable"].map(NEW_YORK_COUNTS)
    return actual.merge(published, on=["area", "variable"], suffixes=("", "_published"))


def test_new_york_s_neighborhoods_of_2016_equal_the_official_counts_and_margins(directory, data):
    write_new_york(directory, data, [2016], "tract2010_to_nta2010.csv")
    directory.write(NEW_YORK.format(vintages=2016)).run()
    rows = join_published(directory, data, 2016, "published_nta2010_acs2016.parquet")
    assert len(rows) == 195 * 3 and rows["estimate"].equals(rows["estimate_published"].astype(float))
    errors = (rows["moe"] - rows["moe_published"]).abs().dropna()
    assert len(errors) > 570 and errors.max() <= 5 and (errors < 1).mean() > 0.9
    assert (
        directory.query_value("SELECT count(DISTINCT area) FROM geo.area_estimates WHERE geometry NOT NULL")
        == 195 + 5 + 1
    )


def test_new_york_s_counts_of_2019_on_the_neighborhoods_of_2020_equal_the_official_ones(directory, data):
    write_new_york(directory, data, [2019, 2020], "tract2020_to_nta2020_computed.csv")
    ratios = pd.read_csv(data / "acs/crosswalks/nyc_tract2010_to_tract2020_ratio.csv", dtype=str)
    ratios = ratios.assign(source="360" + ratios["boroct2010"], target="360" + ratios["boroct2020"])
    ratios.to_csv(directory.path / "ratios.csv", index=False)
    panel = '[panel]\ncrosswalk = { file = "ratios.csv", weight = "ratio" }'
    directory.write(NEW_YORK.format(vintages=[2019, 2020]) + panel).run()
    rows = join_published(directory, data, 2019, "published_nta2020_acs2019.parquet")
    errors = (rows["estimate"] - rows["estimate_published"]).abs()
    assert len(rows) == 262 * 3 and errors.max() <= 2, rows[errors > 2].iloc[:, 3:6].assign(error=errors)
    change = directory.sql("FROM area_change WHERE variable = 'total_population'").set_index("area_set")
    assert change.loc["nta", "significant"].isna().equals(change.loc["nta", "approximate"])
    assert change.loc["county", "significant"].notna().tolist() == [True] * 5


def test_st_louis_s_wards_by_area_equal_the_published_ones(directory, data):
    for name in ("tracts_acs2017.parquet", "wards_2010.parquet"):
        (directory.path / name).symlink_to(data / "published/st_louis_wards" / name)
    directory.write("""
        vintages = 2017
        [regions.st_louis]
        files = "tracts_acs2017.parquet"
        [areas.wards]
        file = "wards_2010.parquet"
        id = "WARD"
        weights = "area"
        counts = "TOTAL_E"
    """).run()
    actual = directory.sql("FROM area_estimates WHERE area_set = 'wards' AND variable = 'TOTAL_E' ORDER BY area::INT")
    expected = [7992, 12145, 7344, 8458, 8783, 14050, 15840, 12188, 14217, 11239]
    assert actual["estimate"][:10].tolist() == pytest.approx(expected, abs=1) and actual["approximate"].all()


def test_pulled_areas_get_county_rows_and_the_worked_median_of_new_york(directory, service):
    # The worked example has 5, 4, 5 and 6 households in four brackets, and its median is 120,000.
    households = {2: 5, 3: 4, 14: 1.25, 15: 1.25, 16: 2.5, 17: 6}
    for vintage, table in service.tables.items():
        lines = {f"B19001_{line:03d}{end}": 4 * households.get(line, 0) for line in range(2, 18) for end in "EM"}
        counties = pd.DataFrame({"NAME": ["Kent County", "New Castle County"]}, ["10001", "10003"])
        counties = counties.assign(B01003_001E=vintage, B01003_001M=-555555555, B19013_001E=51234, B19013_001M=321)
        service.tables[vintage] = pd.concat([table.assign(**lines), counties])
    text = 'vintages = [2015, 2020]\ninclude = ["median_income", "total_population"]\n[regions.de]\nstate = "DE"'
    directory.write(text).run()
    query = "SELECT area, variable, estimate, moe, method FROM area_estimates WHERE vintage = 2020"
    actual = directory.sql(query).set_index(["area", "variable"])
    assert actual.loc["10001", "median_income"].tolist() == [51234, 321, "published"]
    assert actual.loc["de", "total_population"].tolist() == [4040, 0, "published"]
    # Near the median, each percent of the households spans 4,000 dollars.
    household_count = 80 * directory.query_value("SELECT count(*) FROM tracts WHERE vintage = 2020")
    moe = 1.645 * 4000 * 1.5 * np.sqrt(93 / (7 * household_count) * 2500)
    assert actual.loc["de", "median_income"].tolist() == [pytest.approx(120_000), pytest.approx(moe), "interpolated"]
    change = directory.sql("FROM area_change WHERE area = 'de' AND variable = 'median_income'").iloc[0]
    assert change["from_estimate"] == pytest.approx(120_000 * PRICE_INDEX[2020] / PRICE_INDEX[2015])
    assert change["moe"] == pytest.approx(moe * np.hypot(1, PRICE_INDEX[2020] / PRICE_INDEX[2015]))

    service.fault = lambda target, reply: Response(503) if "B19001" in target or "for=county" in target else reply
    assert "is averaged, not interpolated" in directory.run("--vintage", "2020", "--refresh", "--force")
    query = (
        "SELECT DISTINCT method, approximate FROM area_estimates WHERE variable = 'median_income' AND vintage = 2020"
    )
    assert directory.sql(query).values.tolist() == [["averaged", True]]


TOWN = """
vintages = [2019, 2020]
[regions.town]
files = "town_{vintage}.parquet"
id = "tract"
"""


def write_shapes(path, geometries, id_name, **columns):
    table = {id_name: geometries.index, **columns}
    gpd.GeoDataFrame(table, geometry=geometries.to_numpy(), crs=geometries.crs).to_parquet(path)


def test_a_redrawn_town_is_tested_only_where_sums_are_exact(directory):
    # Half of the tract e leaves the region.
    old, new = (
        pd.concat([tracts, build_strips(**edge)]) for tracts, edge in [(OLD, {"e": (5, 7)}), (NEW, {"e1": (5, 6)})]
    )
    for year, tracts, people in [(2019, old, [100, 8320, 300, 100, 4000]), (2020, new, [100, 6858, 1425, 400, 2000])]:
        columns = {"total_population": people, "total_population_moe": 50, "mhhinc": 60_000, "score": 80}
        write_shapes(directory.path / f"town_{year}.parquet", tracts, "tract", **columns)
    write_shapes(directory.path / "zones.parquet", build_strips(west=(-1, 1.03), east=(3, 5), far=(50, 51)), "zone")
    section = '[areas.zones]\nfile = "zones.parquet"\nid = "zone"\naverages = "score"'
    assert (
        "kind is unknown: mhhinc. List each in panel.counts or panel.averages" in directory.write(TOWN + section).run()
    )

    change = directory.sql("FROM change").set_index(["variable", "geoid"]).sort_index()
    people = change.loc["total_population"]
    assert people["approximate"].to_dict() == {"a": False, "b1": True, "b2": True, "cd": False, "e1": True}
    assert people["significant"].isna().equals(people["approximate"])
    assert people["comparison_area"].dropna().to_dict() == {"b1": "b1", "b2": "b1", "cd": "cd", "e1": "e1"}
    assert people["from_estimate"][["b1", "e1"]].tolist() == pytest.approx([8320 * 6858 / 8283, 2000], rel=1e-3)
    assert change.loc["mhhinc", "untested_reason"].tolist() == ["no margin", *["unknown kind"] * 4]
    assert change.loc["score", "difference"].tolist() == pytest.approx([0] * 5)

    areas = directory.sql("FROM area_change WHERE variable = 'total_population'").set_index(["area_set", "area"])
    split = areas.loc["comparison", "b1"]
    assert (split["difference"], split["moe"], split["significant"]) == (-37, pytest.approx(50 * 0.6**0.5), False)
    assert areas["untested_reason"].dropna().to_dict() == {
        ("comparison", "e1"): "approximate",
        ("region", "town"): "boundary changed",
        ("zones", "west"): "approximate",
    }
    coverage = directory.sql("SELECT area, coverage FROM areas WHERE area_set = 'zones' AND vintage = 2020")
    assert dict(coverage.to_numpy()) == pytest.approx({"east": 1, "west": 1.03 / 2.03}, rel=1e-3)
    reason = directory.query_value("SELECT reason FROM exclusions WHERE geoid = 'far'")
    assert reason == "the area has no tract of the region"


def test_the_change_in_a_variable_of_dollar_brackets_is_null_with_its_reason(directory):
    for year, tracts, top_count in [(2015, OLD, 100), (2020, NEW, 400)]:
        counts = {f"B19001_{line:03d}E": 50 for line in range(2, 17)} | {"B19001_017E": top_count}
        counts["B19001_001E"] = sum(counts.values())
        # The report must also handle a variable that has no difference in any tract.
        score = 1.5 if year == 2020 else [np.nan, 1.5, 1.5, 1.5]
        margins = {f"{name[:-1]}M": 10 for name in counts}
        write_shapes(directory.path / f"town_{year}.parquet", tracts, "tract", score=score, **counts, **margins)
    output = directory.write("""
        vintages = [2015, 2020]
        report = true
        include = ["ice_income", "top_share", "B19001_017", "household_count"]
        regions.town = { files = "town_{vintage}.parquet", id = "tract" }
        variables = { top_share = "percent(B19001_017, B19001_001)", household_count = "B19001_001" }
    """).run()
    assert "The change in ice_income, top_share is null" in output.replace(" and ", ", ")
    assert "No label says" not in output
    for table in ("change", "area_change"):
        rows = directory.sql(f"FROM {table} WHERE variable != 'score'")
        nominal = rows[rows["variable"] != "household_count"]
        assert set(nominal["variable"]) == {"ice_income", "top_share", "B19001_017"}
        assert set(nominal["untested_reason"]) == {"nominal dollars"}
        assert nominal[["difference", "moe", "significant", "p_value", "q_value"]].isna().all(axis=None)
        assert nominal[["from_estimate", "estimate"]].notna().all(axis=None)
        assert rows["significant"].any() and rows["untested_reason"].isna().equals(rows["significant"].notna())
    assert "fixed dollar thresholds" in (directory.path / "reports/town/over-time.html").read_text()

    text = (directory.path / "tractline.toml").read_text()
    pooled = '[transitions.moves]\nvariables = ["top_share"]\nk = 2\n[panel_models.a]\nformula = "score ~ ice_income"\n'
    pooled += '[space_time.incomes]\ngroups = ["B19001_016", "B19001_017"]\n'
    message = directory.write(text + pooled).run_failing()
    for name in ("top_share", "ice_income", "B19001_016"):
        assert f"{name} is computed from dollar brackets" in message
    ranked = text.replace("variables = { ", 'variables = { top_rank = "rank(top_share)", ')
    directory.write(ranked + '[transitions.moves]\nvariables = ["top_rank", "household_count"]\nk = 2\n').run()


def test_a_condition_that_multiplies_a_count_is_evaluated_in_each_tract(directory):
    columns = {"total_population": [100, 200, 300, 400], "poor": [50, 10, 90, 0]}
    write_shapes(directory.path / "town.parquet", OLD, "tract", **columns)
    output = directory.write("""
        vintages = 2019
        include = ["exposed", "by_name", "others", "exposed_share", "inline_share", "poor_density"]
        regions.town = { files = "town.parquet", id = "tract" }
        areas.all = { file = "town.parquet", id = "tract", counts = "poor", radius_km = 20 }
        [variables]
        is_poor = "percent(poor, total_population) > 20"
        exposed = "(poor / total_population > 0.2) * total_population"
        by_name = "total_population * is_poor"
        others = "(1 - is_poor) * total_population"
        exposed_share = "percent(exposed, total_population)"
        inline_share = "100 * is_poor * total_population / total_population"
        poor_density = "is_poor / area_km2 * total_population"
    """).run()
    totals = dict(directory.sql("SELECT variable, estimate FROM area_estimates WHERE area_set = 'region'").to_numpy())
    # The town as a whole is 15% poor, and its first and third tracts are over 20%.
    expected = {"exposed": 400, "by_name": 400, "others": 600, "exposed_share": 40, "inline_share": 40}
    assert {name: totals[name] for name in expected} == pytest.approx(expected)
    assert pd.isna(totals["poor_density"]) and "kind is unknown: poor_density" in output


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ('[areas.county]\nlookup = "a.csv"\nid = "a"', "areas.county: a built-in set"),
        ('[areas.a]\nid = "a"', "give either file"),
        ('[areas.a]\nfile = "a.csv"\nid = "a"\ncoordinates = ["x", "y"]', "Add radius_km"),
        ('[areas.a]\nlookup = "a.csv"\nid = "a"\naverages = "x"\n[panel]\ncounts = "x"', "is in panel.counts too"),
    ],
)
def test_an_invalid_section_names_the_key(directory, section, message):
    result = directory.write(TOWN + section).invoke_command("run")
    assert result.exit_code and message in result.output
