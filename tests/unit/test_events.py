"""Reading and counting the records of `[events.<name>]`."""

import geopandas as gpd
import pandas as pd
import pytest
import shapely

from tractline.cleaning.events import count_events
from tractline.config.events import EventSettings
from tractline.config.project import parse_config
from tractline.config.regions import Region
from tractline.errors import TractlineError
from tractline.readers.events import read_events

IDS = pd.Index(["06001000100", "06001000201", "06001000202", "06001000300"], name="geoid")
POLYGONS = gpd.GeoSeries([shapely.box(x, 37, x + 1, 38) for x in range(-123, -119)], IDS, "EPSG:4326")
POINTS = {"coordinates": ["lon", "lat"]}


@pytest.fixture
def count_file(tmp_path):
    def count(text=None, file="a.csv", whole_areas=(), polygons=POLYGONS, **keys):
        if text is not None:
            (tmp_path / file).write_text(text)
        records = read_events(tmp_path, EventSettings(file=file, **keys), 2019, IDS, Region(state="CA"))
        counts, notes = count_events(records, IDS, polygons, whole_areas)
        return counts.tolist(), " ".join(notes)

    return count


def test_each_point_counts_once_and_the_note_accounts_for_the_rest(count_file):
    text = "id,lon,lat\n1,-122.5,37.5\n2,-122,37.5\n3,-119.5,37.1\n4,,\n5,0,0\n6,REDACTED,x\n7,-80,30\n8,-999,-999\n"
    note = "Counted 3 of 8 records. Not counted: 3 without a location; 2 outside the region."
    assert count_file(text, **POINTS) == ([2, 0, 0, 1], note)


def test_a_tract_without_a_polygon_has_no_count(count_file):
    assert count_file("lon,lat\n-122.5,37.5\n", polygons=POLYGONS[:3], **POINTS)[0] == [1, 0, 0, pd.NA]


@pytest.mark.parametrize(
    "text", ["lon;lat\n-121,500;37,500\n-121,25;37,5\n", "lon,lat\n(121.500),37.500\n-121.25,37.5\n"]
)
def test_a_mark_in_degrees_is_decimal(count_file, text):
    assert count_file(text, **POINTS)[0] == [0, 2, 0, 0]


@pytest.mark.parametrize("decimal", ".,")
def test_a_projected_coordinate_near_the_origin_has_the_decimal_mark_of_its_column(tmp_path, decimal):
    (tmp_path / "a.csv").write_text("x;y\n512.345;1100000.5\n-1512.345;1100000.5\n".replace(".", decimal))
    settings = EventSettings(file="a.csv", coordinates=["x", "y"], crs="EPSG:5070")
    points = read_events(tmp_path, settings, 2019, IDS, Region(state="TX")).points
    assert gpd.GeoSeries(points, crs=4326).to_crs(5070).x.tolist() == pytest.approx([512.345, -1512.345], abs=0.01)


def test_projected_coordinates_and_geometry_give_the_same_counts(count_file, tmp_path):
    points = gpd.GeoSeries.from_xy([-122.5, -120.5, -120.4], [37.5] * 3, crs="EPSG:4326").to_crs("EPSG:32610")
    gpd.GeoDataFrame(geometry=points).to_file(tmp_path / "a.gpkg")
    text = "x,y\n" + "".join(f'"{point.x:,.0f}","{point.y:,.0f}"\n' for point in points)
    assert count_file(text, coordinates=["x", "y"], crs="EPSG:32610")[0] == count_file(file="a.gpkg")[0] == [1, 0, 2, 0]


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("case,GEOID\n1,6001000100\n2,6001000100\n3,6001000300\n4,\n5,36001000100\n", {}),
        ("case,block\n1,60010001001005\n2,060010001002000\n3,60010003001001\n4,\n5,360010001001000\n", {"id": "block"}),
        ("case,bg\n1,060010001001\n2,060010001002\n3,060010003001\n4,\n5,360010001001\n", {"id": "bg"}),
        ("case,tract\n1,1.00\n2,1\n3,3\n4,\n5,77.01\n", {"id": "tract"}),
    ],
)
def test_identifiers_of_tracts_and_of_their_parts_are_counted(count_file, text, keys):
    note = "Counted 3 of 5 records. Not counted: 1 without a location; 1 outside the region."
    assert count_file(text, **keys) == ([2, 0, 0, 1], note)


@pytest.mark.parametrize(("geography", "expected"), [("county", "10001"), ("zcta", "10001000100")])
def test_a_tract_counts_in_its_county_but_not_in_a_zcta_of_the_same_digits(tmp_path, geography, expected):
    (tmp_path / "a.csv").write_text("GEOID\n10001000100\n")
    region = Region(state="DE", geography=geography)
    assert read_events(tmp_path, EventSettings(file="a.csv"), 2019, pd.Index(["10001"]), region).ids.tolist() == [
        expected
    ]


def test_the_vintage_selects_years_or_dates(count_file):
    dates = ["2019-01-05T10:00:00.2011", "12/31/2019 1830", "20190704", "2018-06-01", "2017", ""]
    text = "GEOID,date,kind\n" + "".join(f"06001000100,{date},{index % 2}\n" for index, date in enumerate(dates))
    note = "Counted 3 of 6 records. Not counted: 1 without a year; 2 not of 2019."
    assert count_file(text, vintage_column="date") == ([3, 0, 0, 0], note)
    assert count_file(text, vintage_column="date", period_years=2)[0][0] == 4
    assert count_file(text, vintage_column="date", where="kind == 0")[0][0] == 2
    assert count_file(text.replace("date", "Year"))[0][0] == 3
    assert count_file(text.replace("date", "Year"), vintage_column=False)[0][0] == count_file(text)[0][0] == 6
    with pytest.raises(TractlineError, match="records of 2015 to 2019, which they do not cover"):
        count_file(text, vintage_column="date", period_years=5)


def test_geoids_of_another_decade_are_an_error(count_file):
    text = "GEOID\n06001000100\n06001000200\n06001000301\n"
    with pytest.raises(TractlineError, match="2 records in the region's counties have GEOIDs that this vintage does"):
        count_file(text)
    assert "1 outside the region" in count_file("GEOID\n06001000100\n06001000203\n")[1]
    assert "1 with a GEOID that this" in count_file("GEOID\n06001000100\n06001000900\n", whole_areas=["06"])[1]


@pytest.mark.parametrize(
    ("text", "keys", "expected"),
    [
        ("name,lon,lat\nDoe,37.4321,-122.4321\n", POINTS, "longitude comes first"),
        ("name,Long,lat\nDoe,-122.4321,37.4321\n", POINTS, 'Did you mean "Long"'),
        ("name,lon,lat\nDoe,564321,4154321\n", POINTS, "not degrees"),
        ("Doe,-122.4321,37.4321\nDoe,-121.4321,37.4321\n", POINTS, 'no column "lon"'),
        ("Doe,-122.4321,37.4321\nDoe,-121.4321,37.4321\n", {}, "neither geometry nor a GEOID"),
        ("name,lon,lat\nDoe,Doe,4321 Main\n", POINTS, "no record has numbers"),
        ("name,GEOID\nDoe,6.04321E+09\n", {}, "a spreadsheet has rounded"),
        ("name,GEOID\nDoe,36001432100\n", {}, "none of 1 located record"),
        ("name,GEOID\nDoe,06001000100\n", {"where": "name > 4"}, "where: "),
        ("name,GEOID\nDoe,06001000100\n", {"vintage_column": "name"}, "holds no year"),
        ('{"type": "FeatureCollection", "features": [{"Doe": 4321,]}', {"file": "a.geojson"}, "cannot read it"),
        ('name,shape\nDoe,"POLYGON ((-122 37, -121 37, -121 38, -122 37))"\n', {}, "not single points"),
    ],
)
def test_an_error_names_its_cause_and_quotes_no_record(count_file, text, keys, expected):
    with pytest.raises(TractlineError, match=expected) as caught:
        count_file(text, **keys)
    assert "Doe" not in str(caught.value) and "4321" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('events.median_income.file = "a.csv"', "events.median_income: another variable"),
        ('events.a = { file = "a.csv", regions = "rr" }', 'Did you mean "r"|Choose from r'),
        (
            'events.a = { file = "a.csv", id = "t", coordinates = ["x", "y"] }',
            "events.a.id: records are located either",
        ),
        ('events.a = { file = "a.csv", vintage_column = true }', "or false to count every record"),
    ],
)
def test_a_mistake_in_the_section_names_its_key(text, expected):
    with pytest.raises(TractlineError, match=expected):
        parse_config(f'vintages = 2019\nregions.r.state = "DE"\n{text}')
