"""Region membership, on a small synthetic country served by the fake Census server."""

import io

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from tests.support.helpers import simulate_state
from tractline.census.cache import DownloadCache
from tractline.census.client import CensusClient
from tractline.census.downloads import Downloader
from tractline.census.geography import METRO_LIST, TRACT
from tractline.census.names import find_area, find_county
from tractline.census.network import RetryPolicy
from tractline.cleaning.region import RegionResolver
from tractline.config.project import get_census_settings, parse_config
from tractline.config.regions import Region
from tractline.errors import TractlineError

# Each county is one degree wide and holds two tracts, west and east, of two block groups each.
STABLE = {"11001": "District of Columbia", "24031": "Montgomery County", "51013": "Arlington County"}
STABLE |= {"51019": "Bedford County", "72127": "San Juan Municipio"}
COUNTIES = {
    2013: {**STABLE, "46113": "Shannon County", "09003": "Hartford County", "51515": "Bedford city"},
    2014: {**STABLE, "46113": "Shannon County", "09003": "Hartford County"},
    2022: {**STABLE, "46102": "Oglala Lakota County", "09110": "Capitol Planning Region"},
}
STATES = {"09": "Connecticut", "11": "District of Columbia", "24": "Maryland", "46": "South Dakota"}
STATES |= {"51": "Virginia", "72": "Puerto Rico"}
KINDS = {"County": "06", "Municipio": "13", "city": "25", "Region": "PL", "Columbia": "00"}


def build_box(west, east, south=0.0, north=1.0):
    return shapely.box(-90 + west, 38 + south, -90 + east, 38 + north)


def build_frame(rows, columns=("GEOID", "NAME")):
    return gpd.GeoDataFrame(rows, columns=[*columns, "geometry"], crs="EPSG:4269")


@pytest.fixture
def country(empty_service):
    service = empty_service
    for vintage, counties in COUNTIES.items():
        rows, separator, directory = [], "; " if vintage >= 2022 else ", ", f"GENZ{vintage}{'/shp' * (vintage > 2013)}"
        for x, (county, name) in enumerate(counties.items()):
            rows.append([county, f"{name}, {STATES[county[:2]]}", build_box(x, x + 1)])
            for half, (tract, number) in enumerate([("000100", "1"), ("000201", "2.01")]):
                where = separator.join([f"Census Tract {number}", name, STATES[county[:2]]])
                west = x + half / 2
                rows.append([county + tract, where, build_box(west, west + 0.5)])
                for group in (1, 2):
                    shape = build_box(west, west + 0.5, group / 2 - 0.5, group / 2)
                    rows.append([f"{county}{tract}{group}", f"Block Group {group}{separator}{where}", shape])
        shapes = build_frame(rows)
        table = shapes.set_index("GEOID")[["NAME"]].assign(B01003_001E=range(len(rows)), B01003_001M=-555555555)
        service.tables[vintage] = table.assign(B16001_001E=1, B16001_001M=1)
        for (state, length), part in shapes.groupby([shapes["GEOID"].str[:2], shapes["GEOID"].str.len()]):
            if length > 5:
                service.add_shapes(f"{directory}/cb_{vintage}_{state}_{'tract' if length == 11 else 'bg'}_500k", part)
        names = pd.Series(counties)
        boundaries = shapes[shapes["GEOID"].isin(counties)].assign(
            NAME=names.str.replace(" (County|Municipio|city|Planning Region)$", "", regex=True).to_numpy(),
            LSAD=names.str.split().str[-1].map(KINDS).to_numpy(),
        )
        service.add_shapes(f"{directory}/cb_{vintage}_us_county_500k", boundaries)
    service.add_summary_files(2022)
    urban = [
        ["92242", "Washington--Arlington, DC--VA--MD", build_box(0.6, 2.6)],
        ["92200", "Washington, PA", build_box(9, 10)],
    ]
    service.add_shapes("GENZ2020/shp/cb_2020_us_ua20_corrected_500k", build_frame(urban, ["GEOID20", "NAME20"]))
    geometries = [["2467675", "Rockville", build_box(1.1, 1.6)], ["2467700", "North Rockville", build_box(1.6, 2)]]
    service.add_shapes("GENZ2022/shp/cb_2022_24_place_500k", build_frame(geometries))
    metros = [
        ["47900", "Washington-Arlington-Alexandria, DC-VA-MD-WV", code[:2], code[2:]] for code in list(STABLE)[:3]
    ]
    metros += [["25540", "Hartford-West Hartford, CT", "09", "110"], ["31340", "Lynchburg, VA", "51", "019"]]
    header = ["CBSA Code", "CBSA Title", "FIPS State Code", "FIPS County Code"]
    workbook = io.BytesIO()
    pd.DataFrame(map(pd.Series, [["List 1."], ["July 2023"], header, *metros, [""], ["Note: a footer"]])).to_excel(
        workbook, index=False, header=False
    )
    service.files[f"/{METRO_LIST}"] = workbook.getvalue()
    return service


@pytest.fixture
def census(country, tmp_path):
    policy = RetryPolicy(attempts=2, initial_backoff_s=0.01)
    return CensusClient(Downloader(DownloadCache(tmp_path), retry_policy=policy, **get_census_settings(tmp_path)))


def fetch_rows(census, vintage, within=None, codes=("B01003_001",), **settings):
    region = Region(**settings, **({"within": "a.gpkg"} if within else {}))
    return census.fetch_estimates(
        region.level, RegionResolver(region, vintage, census).list_members(within), vintage, codes
    )


def list_tracts(*counties):
    return [county + tract for county in counties for tract in ("000100", "000201")]


CASES = [
    (2022, {"states": ["DC", "Maryland"]}, list_tracts("11001", "24031")),
    (2022, {"state": "PR"}, list_tracts("72127")),
    (2022, {"counties": ["Montgomery, MD", "51013"]}, list_tracts("24031", "51013")),
    (2022, {"states": ["MD", "VA"], "counties": ["montgomery county", "Arlington"]}, list_tracts("24031", "51013")),
    (2022, {"state": "VA", "counties": [13]}, list_tracts("51013")),
    (2022, {"state": "VA", "geography": "county"}, ["51013", "51019"]),
    (
        2022,
        {"state": "DC", "geography": "block groups"},
        [tract + group for tract in list_tracts("11001") for group in "12"],
    ),
    (2022, {"metro": 47900}, list_tracts("11001", "24031", "51013")),
    (2022, {"metro": "Alexandria", "state": "VA"}, list_tracts("51013")),
    (2022, {"urban_area": "Washington, DC"}, ["11001000201", *list_tracts("24031"), "51013000100"]),
    (2022, {"urban_area": "92242", "assign": "intersects"}, ["11001000201", *list_tracts("24031", "51013")]),
    (2022, {"place": "Rockville, MD"}, ["24031000100"]),
    (2022, {"place": "Rockville city", "state": "MD", "assign": "intersects"}, list_tracts("24031")),
    (2022, {"place": "2467700"}, ["24031000201"]),
    (2022, {"within": build_box(0.7, 1.3)}, ["11001000201", "24031000100"]),
    (2022, {"state": "SD", "counties": ["Shannon"]}, list_tracts("46102")),
    (2014, {"state": "SD", "counties": ["102"]}, list_tracts("46113")),
    (2022, {"state": "CT", "counties": ["Hartford"]}, list_tracts("09110")),
    (2014, {"state": "CT", "counties": ["Capitol"]}, list_tracts("09003")),
    (2014, {"metro": "Hartford"}, list_tracts("09003")),
    (2013, {"metro": "Lynchburg"}, list_tracts("51019", "51515")),
]


def test_each_kind_of_region_has_the_rows_that_lie_in_it_with_a_key_or_without(census, country):
    with_key = [fetch_rows(census, vintage, **settings) for vintage, settings, _ in CASES]
    assert [table.index.tolist() for table in with_key] == [expected for _, _, expected in CASES]
    census.downloads.api_key = None
    country.requests.clear()
    for table, (vintage, settings, _) in zip(with_key, CASES, strict=True):
        if vintage == 2022:
            pd.testing.assert_frame_equal(fetch_rows(census, vintage, **settings), table)
    assert [path.rpartition("/")[2] for path in country.requests] == ["acsdt5y2022-b01003.dat"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"urban_area": "Washington"}, '"Washington--Arlington, DC--VA--MD" (92242), "Washington, PA" (92200)'),
        ({"metro": "Washingtn"}, 'unknown metro area "Washingtn". Did you mean "Washington"?'),
        ({"metro": "12345"}, "no metro area has the code 12345"),
        ({"counties": ["Bedford city, VA"]}, 'Write "Bedford County"'),
        ({"counties": ["Hartford, CT"], "geography": "county"}, 'write some of "Capitol Planning Region"'),
        ({"states": ["MD", "DC"], "counties": ["Montgomery"]}, "none of the counties is in District of Columbia"),
        ({"within": build_box(0.01, 0.02)}, 'try assign = "intersects"'),
        ({"within": build_box(50, 51)}, "outside the United States"),
    ],
)
def test_a_region_that_cannot_be_found_suggests_a_fix(census, settings, message):
    with pytest.raises(TractlineError) as raised:
        fetch_rows(census, 2022, **settings)
    assert message in str(raised.value)


def test_puerto_rico_gets_the_equivalent_line_or_an_error(census, country):
    labels = {"DP02_0001": "Households", "DP02_0002": "Foreign born", "DP02_0003": "Different county"}
    labels |= {"DP02PR_0001": "Households", "DP02PR_0002": "Same municipio", "DP02PR_0003": "Foreign born"}
    country.add_labels(2022, "/profile", labels)
    values = {"DP02_0001": 1, "DP02_0002": 2, "B05001_006": 6, "B07003_010": 10}
    values |= {"DP02PR_0001": 721, "DP02PR_0002": 722, "DP02PR_0003": 723, "B05001PR_006": 726, "B07003PR_010": 7210}
    for code, value in values.items():
        country.tables[2022][[f"{code}E", f"{code}M"]] = value
    table = fetch_rows(census, 2022, codes=list(values)[:4], states=["DC", "PR"]).filter(regex=r"\dE")
    assert table.drop_duplicates().to_numpy().tolist() == [[1, 2, 6, 10], [721, 723, 726, 7210]]
    table = fetch_rows(census, 2022, codes=["DP02_0001", "DP02PR_0001", "DP02PR_0002"], state="PR")
    assert table.filter(regex=r"\dE").iloc[0].tolist() == [721, 721, 722]
    for code in ("DP02_0003", "DP02_0099", "B05001_002", "B05001_003"):
        with pytest.raises(TractlineError, match=f"no line of Puerto Rico's table .* as {code}"):
            fetch_rows(census, 2022, codes=[code], state="PR")


@pytest.mark.parametrize("has_key", [True, False])
@pytest.mark.parametrize("codes", [["B16001_001"], ["B01003_001", "B16001_001"]])
def test_a_tract_only_table_is_reported_and_evicts_no_other_download(census, country, has_key, codes):
    if not has_key:
        census.downloads.api_key = None
    fetch_rows(census, 2022, state="DC", geography="block group")
    with pytest.raises(TractlineError, match=r"B16001.* not published .*at the block group level"):
        fetch_rows(census, 2022, codes=codes, state="DC", geography="block group")
    country.requests.clear()
    fetch_rows(census, 2022, state="DC", geography="block group")
    if not has_key:
        fetch_rows(census, 2022, codes=codes, state="DC")
    assert not country.requests


def test_tracts_of_2009_follow_the_county_changes_since_2000(directory, country, census):
    tracts = {"08001008515": build_box(0, 1), "08001008520": build_box(1, 2), "08001008600": build_box(2, 3)}
    tracts |= {
        "08013013108": build_box(0, 1, 1, 2),
        "08013013200": build_box(1, 3, 1, 2),
        "51560070100": build_box(5, 6),
    }
    country.add_tracts_2000(build_frame(list(tracts.items()), ["GEOID"]))
    # The two files are generalized differently, so the county line misses the tract lines by about 30 m.
    broomfield = build_box(0.0003, 1.25) | build_box(0.0003, 1.0003, 1, 2)
    counties = build_frame([["08", "014", broomfield], ["51", "005", build_box(4, 7)]], ["STATE", "COUNTY"])
    country.add_shapes("GENZ2010/gz_2010_us_050_00_500k", counties)
    expected = {"08001008520": 0.75, "08001008600": 1, "08013013200": 2}
    expected |= {"08014008515": 1, "08014008520": 0.25, "08014013108": 1, "51005070100": 1}
    boundaries = census.fetch_boundaries(TRACT, ["08", "51"], 2009).set_index("geoid").geometry
    assert boundaries.map(shapely.area).to_dict() == pytest.approx(expected, abs=1e-4)
    # Two rows of water, which have no boundary.
    geoids = [*expected, "08001000000", "08013000000"]
    country.tables[2009] = pd.DataFrame({"NAME": "A tract", "B01003_001E": 9, "B01003_001M": 1}, geoids)
    directory.write('vintages = [2009]\ninclude = ["total_population"]\nregions.a.states = ["CO", "VA"]').run()
    assert directory.sql("SELECT geoid FROM tracts WHERE geometry NOTNULL ORDER BY 1")["geoid"].tolist() == list(
        expected
    )


def test_year_built_codes_are_decoded_in_catalog_variables_raw_codes_and_user_files(directory, country):
    table = country.tables[2014]
    years = np.where(table.index.str.endswith("000100"), 18, 0)
    table[["B25037_001E", "B25035_001E"]], table[["B25037_001M", "B25035_001M"]] = np.c_[years, years], -333333333
    country.tables[2019] = table
    country.files["/geo/tiger/GENZ2019/shp/cb_2019_11_tract_500k.zip"] = country.files[
        "/geo/tiger/GENZ2014/shp/cb_2014_11_tract_500k.zip"
    ]
    table.loc[list_tracts("11001"), ["B25037_001E", "B25035_001E"]].to_csv(
        directory.path / "a.csv", index_label="GEOID"
    )
    directory.write("""
        vintages = [2019]
        include = ["median_year_built"]
        variables.raw = "B25035_001"
        regions = { pulled.state = "DC", own.files = "a.csv" }
    """).run()
    years = directory.sql("SELECT median_year_built, raw FROM tracts ORDER BY region, geoid")
    assert years.to_numpy().tolist() == [[2014, 2014], [1939, 1939]] * 2
    assert directory.query_value("SELECT list(DISTINCT flag) FROM estimates").tolist() == ["censored"]


def test_a_summary_file_that_is_truncated_is_not_cached(census, country, tmp_path):
    census.downloads.api_key = None
    [path] = [path for path in country.files if path.endswith("b01003.dat")]
    country.files[path] = country.files[path][:-3]
    with pytest.raises(TractlineError, match="not a whole table"):
        fetch_rows(census, 2022, state="DC")
    assert not list((tmp_path / "cache").glob("*"))
    with pytest.raises(TractlineError, match="needs a key"):
        fetch_rows(census, 2022, codes=["DP02_0001"], state="DC")


def test_a_name_may_omit_city_but_an_exact_name_takes_precedence():
    names = {"1": "Boise City, ID", "2": "Union City, NJ", "3": "Union, NJ", "4": "North Rockville, MD"}
    assert [find_area("place", name, names) for name in ("Boise", "Union", "Union City")] == ["1", "3", "2"]
    with pytest.raises(TractlineError, match="unknown place"):
        find_area("place", "Rockville", names)


def test_the_nation_is_the_fifty_states_and_the_district():
    codes = Region(states="all").state_codes
    assert len(codes) == 51 and "11" in codes and "72" not in codes


def test_names_allow_for_accents_saints_and_kinds_but_not_for_ambiguity():
    names = {"35013": "Doña Ana County", "29189": "St. Louis County", "29510": "St. Louis city"}
    assert [find_county(name, names) for name in ["Dona Ana", "Saint Louis City", "St Louis County"]] == [
        "35013",
        "29510",
        "29189",
    ]
    with pytest.raises(TractlineError, match=r'"St. Louis County, MO" \(29189\), "St. Louis city, MO" \(29510\)'):
        find_county("St. Louis", names)
    geometries = {
        "1": "Winston-Salem, NC",
        "2": "Salem, NC",
        "3": "Nashville-Davidson metropolitan government (balance), TN",
    }
    assert [find_area("place", name, geometries) for name in ["Salem, NC", "Winston-Salem, NC", "Nashville, TN"]] == [
        "2",
        "1",
        "3",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('vintages = [2012]\ngeography = "block group"', "block groups begin with 2013"),
        ('geography = "block group"\n[variables]\na = "DP02_0068P"', "table DP02 is not published for block groups"),
        (
            'geography = "block group"\n[variables]\na = "pct_foreign_born"',
            'B05002_013 (needed for "pct_foreign_born")',
        ),
        ('vintages = [2010]\n[variables]\na = "B15003_022"', "table B15003 begins with 2012"),
        ('metro = "Dallas"\nplace = "Dallas"', "give either metro or place"),
        ('assign = "intersects"', "applies only to urban_area, place and within"),
    ],
)
def test_an_impossible_request_is_rejected_before_any_download(text, message):
    with pytest.raises(TractlineError) as raised:
        parse_config(f'vintages = [2019]\n[regions.a]\nstate = "TX"\n{text}')
    assert message in str(raised.value)


def test_regions_of_every_level_run_without_a_key(directory, country, monkeypatch):
    monkeypatch.delenv("CENSUS_API_KEY")
    gpd.GeoSeries([build_box(0.7, 1.3)], crs=4269).to_crs(5070).to_file(directory.path / "study area.gpkg")
    directory.write("""
        vintages = [2022]
        include = ["total_population", "county", "urban_area"]
        regions.mine = { within = "study area.gpkg", geography = "block group" }
        regions.metro = { metro = "Washington", geography = "county" }
    """).run()
    counts = directory.sql(
        "SELECT region, county, count(geometry), count(urban_area) FROM tracts GROUP BY ALL ORDER BY ALL"
    )
    assert counts.to_numpy().tolist() == [
        *(["metro", "11001", 1, 0], ["metro", "24031", 1, 1], ["metro", "51013", 1, 1]),
        *(["mine", "11001", 2, 2], ["mine", "24031", 2, 2]),
    ]
    assert directory.query_value("SELECT list(DISTINCT flag) FROM estimates").tolist() == ["controlled"]


def test_a_vintage_after_the_latest_known_one_runs(directory, service):
    service.tables[2031], boundaries = simulate_state(2015)
    service.add_boundaries(boundaries, 2031)
    directory.write('vintages = [2031]\ninclude = ["median_income"]\nregions.a.state = "DE"').run()
    nominal = directory.sql("SELECT median_income, median_income_moe FROM tracts")
    assert "no price index for 2031" in directory.edit("include", "dollars = 2024\ninclude").run_failing()
    directory.edit("include", "price_index.2031 = 925\ninclude").run()
    pd.testing.assert_frame_equal(directory.sql("SELECT median_income, median_income_moe FROM tracts"), nominal / 2)


def test_real_metro_areas_are_found_in_the_published_list(census, country, data):
    workbook = io.BytesIO()
    metro_list = pd.read_excel(data / "acs/boundaries/list1_2020.xls", header=None, dtype=str, engine="calamine")
    metro_list.to_excel(workbook, index=False, header=False)
    country.files[f"/{METRO_LIST}"] = workbook.getvalue()
    # Walker's eleven counties.
    dallas = "085 113 121 139 231 251 257 367 397 439 497"
    assert RegionResolver(Region(metro="Dallas-Fort Worth"), 2020, census).list_members() == [
        f"48{code}" for code in dallas.split()
    ]
    assert len(RegionResolver(Region(metro="Portland, ME"), 2020, census).list_members()) == 3
    for name, county in {"Boise": "16001", "Boise, ID": "16001", "Honolulu": "15003", "Salt Lake": "49035"}.items():
        assert county in RegionResolver(Region(metro=name), 2020, census).list_members()
    with pytest.raises(TractlineError, match=r"Portland-South Portland, ME.*Portland-Vancouver-Hillsboro, OR-WA"):
        RegionResolver(Region(metro="Portland"), 2020, census).list_members()
