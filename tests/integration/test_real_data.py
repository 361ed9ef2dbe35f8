"""Real ACS tables, through `tractline run`."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from tests.support.fake_census import FakeCensusServer
from tests.support.helpers import ProjectDirectory, as_libpysal
from tests.support.peers import assert_equals_spreg

#: Every region has the model. Three have both vintages and the other analyses; r06 has the fewest tracts.
METROS = """
vintages = [2015, 2019]
panel.regions = ["denver", "seattle", "r06"]
[regions.denver]
state = "CO"
counties = ["Adams", "Arapahoe", "Denver", "Jefferson"]
[regions.seattle]
state = "WA"
counties = ["King", "Pierce", "Snohomish", "Thurston"]
[variables]
hispanic = "B03001_003"
pct_black = "100 * black / B01001_001"
pct_asian = "100 * asian / B01001_001"
pct_hispanic = "100 * hispanic / B01001_001"
[segregation]
groups = ["white", "black", "asian", "hispanic"]
regions = ["denver", "seattle", "r06"]
[models.value]
formula = "log(B25077_001) ~ log(B19113_001) + pct_black + pct_asian + pct_hispanic"
estimators = ["ols", "lag", "error"]
[clusters.types]
variables = ["B19113_001", "pct_black", "pct_asian", "pct_hispanic"]
k = 5
regions = ["denver", "seattle", "r06"]
"""
NAMED_REGIONS = {"Denver": "denver", "Seattle and Tacoma": "seattle"}


@pytest.fixture(scope="module")
def source(data):
    """The tracts of 21 metro regions, by their names in the project. Most have one vintage, and these alternate."""
    table = pd.read_parquet(data / "acs/metros/tracts_2015_2019.parquet").set_index("GEOID")
    names = {label: f"r{number:02d}" for number, label in enumerate(sorted(set(table["region"])))}
    regions = table["region"].map(names | NAMED_REGIONS)
    vintages = table["region"].map({label: (2015, 2019)[index % 2] for index, label in enumerate(names)})
    return table.assign(region=regions)[(table["year"] == vintages) | regions.isin(["denver", "seattle", "r06"])]


@pytest.fixture(scope="module")
def metros(tmp_path_factory, data, source):
    """A project of all the regions in `source`, which is run once."""
    regions = "".join(
        f"[regions.{name}]\ncounties = {sorted(set(rows.index.str[:5]))}\nvintages = {rows['year'].unique().tolist()}\n"
        for name, rows in source.groupby("region")
        if name not in NAMED_REGIONS.values()
    )
    directory = ProjectDirectory(tmp_path_factory.mktemp("metros")).write(METROS + regions)
    boundaries = gpd.read_parquet(data / "acs/metros/boundaries_2019.parquet")
    with FakeCensusServer() as service, pytest.MonkeyPatch.context() as patch:
        for vintage, rows in source.groupby("year"):
            service.tables[vintage] = rows
            service.add_boundaries(boundaries, vintage)
        service.set_environment(patch)
        directory.run()
    return directory


def test_all_21_metro_regions_run(metros, source):
    actual = metros.sql("SELECT count(*), sum(hispanic) FROM tracts GROUP BY region, vintage ORDER BY region, vintage")
    expected = source.groupby(["region", "year"])["B03001_003E"].agg(["size", "sum"])
    assert actual.to_numpy().tolist() == expected.to_numpy().tolist()
    assert metros.query_value("SELECT count(*) FROM coefficients WHERE term IN ('rho', 'lambda')") == 2 * 24


def test_denver_and_seattle_equal_spreg_on_the_same_weights(metros, source):
    for region in NAMED_REGIONS.values():
        for vintage in (2015, 2019):
            where = f"WHERE region = '{region}' AND vintage = {vintage}"
            rows = source[(source["region"] == region) & (source["year"] == vintage)].sort_index()
            assert metros.sql(f"SELECT geoid FROM tracts {where}")["geoid"].tolist() == rows.index.tolist()
            white, black = (rows[code] / rows[code].sum() for code in ("B03002_003E", "B03002_004E"))
            if region == "denver":
                totals = metros.sql(f"SELECT count(geometry), sum(hispanic) FROM tracts {where}")
                assert totals.iloc[0].tolist() == [526, rows["B03001_003E"].sum()]
            index = metros.query_value(f"SELECT value FROM segregation {where} AND groups = 'white,black'")
            assert index == pytest.approx((white - black).clip(lower=0).sum())
            used = rows.dropna(subset=["B25077_001E", "B19113_001E"])
            shares = 100 * used[["B03002_004E", "B03002_006E", "B03001_003E"]].div(used["B01001_001E"], axis=0)
            assert_equals_spreg(
                metros.sql(f"FROM coefficients {where}"),
                metros.sql(f"FROM model_statistics {where}"),
                np.log(used["B25077_001E"]),
                np.c_[np.log(used["B19113_001E"]), shares],
                as_libpysal(metros.sql(f"FROM neighbors {where} AND analysis = 'value'"), used.index),
            )


def test_block_groups_of_manhattan_and_staten_island_are_published(directory, empty_service, data):
    """The identifiers and populations are real. The boundaries are Voronoi cells of the centers of population."""
    expected = {}
    for vintage, census_year in [(2019, 2010), (2022, 2020)]:
        centers = pd.read_parquet(data / f"acs/crosswalks/population_centres_block_group{census_year}.parquet")
        centers = centers.query("STATEFP == '36' and COUNTYFP in ['061', '085']")
        geoids = ("36" + centers["COUNTYFP"] + centers["TRACTCE"] + centers["BLKGRPCE"]).tolist()
        points = shapely.multipoints(centers[["LONGITUDE", "LATITUDE"]].to_numpy())
        cells = shapely.get_parts(shapely.voronoi_polygons(points, ordered=True))
        empty_service.add_boundaries(gpd.GeoDataFrame({"GEOID": geoids}, geometry=cells, crs=4269), vintage, "bg")
        table = pd.DataFrame({"NAME": geoids, "B01003_001E": centers["POPULATION"].tolist(), "B01003_001M": 12}, geoids)
        empty_service.tables[vintage] = table
        expected[vintage] = table["B01003_001E"].to_dict()
    directory.write("""
        vintages = [2019, 2022]
        include = ["total_population"]
        regions.manhattan = { counties = ["36061"], geography = "block group" }
        regions.staten_island = { counties = ["36085"], geography = "block group" }
    """).run()
    for vintage, populations in expected.items():
        rows = directory.sql(f"SELECT geoid, total_population FROM tracts WHERE vintage = {vintage}")
        assert dict(rows.to_numpy()) == populations
    counts = directory.sql("""
        SELECT count(*), count(*) - count(geometry) FROM tracts GROUP BY region, vintage ORDER BY region, vintage
    """)
    assert counts.to_numpy().tolist() == [[1170, 79], [1292, 84], [339, 30], [374, 31]]
