"""Events, rates with nearly empty denominators, and smoothed rates, through `tractline run`."""

import gzip

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

from tests.support.helpers import simulate_state


def write_crashes(directory, rng):
    """Write a confidential record for each of some tracts and years, and return the counts by year and tract."""
    tracts = simulate_state(2020)[1].set_index("GEOID").geometry.representative_point()
    points = tracts.iloc[rng.integers(0, 60, 400)]
    records = pd.DataFrame({"driver": "Jane Confidential", "lon": points.x, "lat": points.y})
    records["date"] = rng.choice(["03/01/2015", "2020-12-31", "2018-01-01"], len(records))
    extra = pd.DataFrame({"driver": "Jane Confidential", "lon": [np.nan, 5.4321], "lat": 9.0, "date": "2020-01-01"})
    pd.concat([records, extra]).to_csv(directory.path / "crashes.csv", index=False)
    return records.groupby([records["date"].str.extract(r"(\d{4})")[0].astype(int), "GEOID"]).size()


def test_events_in_a_pulled_region_are_counts_by_vintage_and_leave_no_record(directory, service):
    expected = write_crashes(directory, np.random.default_rng(0))
    directory.write("""
        vintages = [2015, 2020]
        regions.r.state = "DE"
        events.crashes = { file = "crashes.csv", coordinates = ["lon", "lat"] }
        variables.crash_rate = "1000 * crashes / total_population"
    """)
    assert 'vintage_column = "date"' in directory.run_failing()
    output = directory.edit("coordinates", 'vintage_column = "date", coordinates').run()
    rows = directory.sql("SELECT vintage, geoid, crashes FROM tracts").set_index(["vintage", "geoid"])["crashes"]
    assert rows.notna().all() and rows[rows > 0].to_dict() == expected[[2015, 2020]].to_dict()
    assert "1 without a location; 1 outside the region" in output
    assert directory.query_value("SELECT DISTINCT kind FROM variables WHERE variable = 'crashes'") == "count"
    totals = "SELECT estimate FROM area_estimates WHERE area_set = 'region' AND variable = 'crashes' AND vintage = 2020"
    assert directory.query_value(totals) == expected[2020].sum()
    assert directory.query_value("SELECT count(*) FROM panel WHERE variable = 'crashes'") == len(rows)
    explanation = directory.invoke_command("explain", "tracts.crashes").output
    assert "source: crashes.csv" in explanation and 'column "crashes"' not in explanation
    assert '"coordinates": ["lon", "lat"], "vintage_column": "date"' in explanation
    description = directory.query_value("SELECT DISTINCT description FROM variables WHERE variable = 'crashes'")
    assert "[events.crashes]" in description and f"tracts.crashes: {description}" in explanation
    for path in filter(lambda path: path.is_file() and path.name != "crashes.csv", directory.path.rglob("*")):
        content = pd.read_parquet(path).to_csv().encode() if path.suffix == ".parquet" else path.read_bytes()
        assert b"Confidential" not in (gzip.decompress(content) if path.suffix == ".gz" else content), path
    assert "Confidential" not in output and "5.4321" not in output
    assert "stale" not in directory.invoke_command("status").output
    write_crashes(directory, np.random.default_rng(1))
    assert "stale" in directory.invoke_command("status").output


def test_events_join_the_files_of_a_pulled_region_and_its_catalog_ratios_have_denominators(directory, service):
    table = service.tables[2020]
    geoids = sorted(table.index)
    table.loc[geoids[5], ["B03002_001E", "B03002_003E"]] = 7, 7
    (directory.path / "a.csv").write_text(f"GEOID,clinics\n{geoids[0]},3\n24001000100,4\n")
    (directory.path / "visits.csv").write_text(f"GEOID\n{geoids[1]}\n{geoids[1]}\n")
    output = directory.write("""
        vintages = 2020
        survey_error = false
        regions.r = { state = "DE", files = "a.csv" }
        events.visits.file = "visits.csv"
        describe.share.variables = ["pct_white"]
        describe.density.variables = ["pop_density"]
    """).run()
    assert f"match 1 of the region's {len(geoids):,} rows" in output and "Left out 1 row of your files" in output
    totals = directory.sql("SELECT count(visits), sum(visits), count(clinics) FROM tracts").iloc[0].tolist()
    assert totals == [len(geoids), 2, 1]
    people = table["B03002_001E"]
    excluded = directory.sql("FROM exclusions WHERE reason LIKE 'the denominator %'")
    assert set(excluded["analysis"]) == {"share"} and geoids[5] in set(excluded["geoid"])
    assert set(excluded["geoid"]) == set(people.index[(people > 0) & (people < people.median() / 10)])


def test_central_park_does_not_erase_the_pattern_of_assaults(data, directory):
    tracts = gpd.read_parquet(data / "acs/new_york_city/boundaries_2010.parquet")[["GEOID", "geometry"]]
    people = pd.read_parquet(data / "acs/national/tracts_2019.parquet").set_index("GEOID")["B01001_001E"]
    tracts = tracts.assign(people=tracts["GEOID"].map(people).mask(tracts["GEOID"] == "36061014300", 5))
    tracts.to_parquet(directory.path / "tracts.parquet")
    source = data / "published/nyc_districts/assaults_2014.csv"
    directory.write(f"""
        vintages = 2014
        regions.nyc.files = "tracts.parquet"
        events.assaults = {{ file = "{source}", coordinates = ["longitude", "latitude"] }}
        variables.rate = "1000 * assaults / people"
        describe.named.variables = ["rate"]
        describe.inline.variables = ["1000 * assaults / people"]
        describe.all = {{ variables = ["rate"], min_denominator_share = 0 }}
    """).run()
    records = pd.read_csv(source)
    points = gpd.GeoDataFrame(geometry=gpd.points_from_xy(records["longitude"], records["latitude"]), crs="EPSG:4326")
    expected = points.sjoin(tracts.to_crs("EPSG:4326")).groupby(level=0)["GEOID"].min().value_counts()
    assert dict(directory.sql("SELECT geoid, assaults FROM tracts WHERE assaults > 0").to_numpy()) == expected.to_dict()
    moran = dict(directory.sql("SELECT analysis, moran_i FROM summaries").to_numpy())
    assert moran["all"] == pytest.approx(0, abs=0.02) and moran["named"] == moran["inline"] > 0.4, moran
    reason = directory.query_value("SELECT reason FROM exclusions WHERE analysis = 'named' AND geoid = '36061014300'")
    assert reason.startswith("the denominator of rate is under 10% of the region's median")


def test_the_empirical_bayes_prior_is_that_of_spdep_on_auckland(data, directory):
    areas = gpd.read_file(data / "published/rate_smoothing/auckland.gpkg")
    # The map is in arbitrary units, which empirical Bayes does not use.
    areas = areas.set_geometry(areas.scale(1000, 1000, origin=(0, 0)).translate(1.7e6, 5.9e6))
    areas.set_crs("EPSG:2193", allow_override=True).reset_index(names="area").to_parquet(directory.path / "a.parquet")
    directory.write("""
        vintages = 1981
        regions.auckland = { files = "a.parquet", id = "area" }
        models.deaths = { formula = "M77_85 ~ 1", estimators = "empirical_bayes", exposure = "9 * Und5_81" }
    """).run()
    statistics = dict(directory.sql("SELECT statistic, value FROM model_statistics").to_numpy())
    mean, variance = 0.002633436, 7.284173e-07
    assert [statistics["prior_mean"], statistics["prior_variance"]] == pytest.approx([mean, variance], rel=1e-6)
    rows = directory.sql("FROM smoothed_rates")
    expected = (rows["observed"] + mean**2 / variance) / (rows["exposure"] + mean / variance)
    assert len(rows) == 167 and rows["rate"].tolist() == pytest.approx(expected.tolist(), rel=1e-6)
