import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

from tests.support.helpers import build_grid
from tests.support.user_files import read_contents
from tractline.config.regions import Region
from tractline.errors import TractlineError
from tractline.readers.boundaries import read_user_boundaries
from tractline.readers.tables import read_user_table

CLEAN = "GEOID,income,rate,place\n06001400100,52000,1.5,Peña\n06001400200,1250000,,B\n06001400300,-3,0.25,C\n"
EXPECTED = pd.DataFrame(
    {"income": pd.array([52000, 1250000, -3]), "rate": [1.5, np.nan, 0.25], "place": ["Peña", "B", "C"]},
    index=pd.Index(["06001400100", "06001400200", "06001400300"], name="geoid"),
)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("52000", "52.000").replace("1250000", "1.250.000"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n0", "\n"),
        CLEAN.replace("\n0", "\n1400000US0").replace("GEOID", "geo_id"),
        CLEAN.replace("52000", '"$52,000"').replace("1250000", "1 250 000").replace("-3", "(3)").replace(",,", ",NA,"),
        "Asthma by tract, 2019\n\n" + CLEAN + "\nSource: county health office\n",
        CLEAN.replace("1.5", "\N{FULLWIDTH DIGIT ONE}.5").replace(",,", ",Inf,"),
        CLEAN + "Source: County Health Office, 2020\nEstimates are modeled, not counted\n",
        CLEAN + "Total,1301997,,\n",
        CLEAN + "06,70000,1.0,California\n",
    ],
)
def test_a_formatting_variant_parses_like_the_clean_table(tmp_path, content):
    pd.testing.assert_frame_equal(read_contents(tmp_path, {"a.csv": content}).columns, EXPECTED)


def test_totals_and_rows_without_an_identifier_are_excluded_with_a_reason(tmp_path):
    exclusions = read_contents(tmp_path, {"a.csv": CLEAN + "Total,1,2,\n,4,5,\n"}).exclusions
    assert exclusions == {"Total": "it is a total or a note", "a.csv, row 6": "it has no identifier"}


@pytest.mark.parametrize("name", ["a.parquet", "a.gpkg", "a.geojson", "a.shp"])
def test_other_formats_read_like_the_csv(tmp_path, name):
    shapes = gpd.GeoDataFrame(EXPECTED.rename_axis("GEOID").reset_index(), geometry=build_grid(3, 1).array)
    shapes.to_parquet(tmp_path / name) if name.endswith("parquet") else shapes.to_file(tmp_path / name)
    table = read_user_table(tmp_path, Region(files=name), 2019, counties=None)
    pd.testing.assert_frame_equal(table.columns, EXPECTED)
    np.testing.assert_allclose(table.shapes.to_crs(32618).bounds, shapes.bounds, atol=0.01)


def test_files_add_rows_and_columns(tmp_path):
    files = {"n.csv": "GEOID,a\n01001,1\n", "s.csv": "GEOID,a\n01003,2\n", "more.csv": "fips,b\n1003,x\n1001,y\n"}
    assert read_contents(tmp_path, files).columns.to_dict("index") == {
        "01001": {"a": 1, "b": "y"},
        "01003": {"a": 2, "b": "x"},
    }


def test_one_file_may_hold_several_vintages(tmp_path):
    files = {"a.csv": "id,Year,a\nx,2011-2015,1\nx,2015-2019,2\n"}
    assert read_contents(tmp_path, files, 2015, id="id", vintage_column="year").columns["a"].tolist() == [1]


def test_a_list_of_codes_does_not_change_the_decimal_mark(tmp_path):
    columns = read_contents(tmp_path, {"a.csv": 'GEOID,wards,x\n01001,"1,2",1.436\n01003,3,2.5\n'}).columns
    assert columns.to_numpy().tolist() == [["1,2", 1.436], ["3", 2.5]]


def test_lists_and_bytes_in_parquet_are_kept_as_text(tmp_path):
    pd.DataFrame({"GEOID": ["01001"], "a": [[1, 2]], "b": [b"\xff"]}).to_parquet(tmp_path / "a.parquet")
    assert read_user_table(tmp_path, Region(files="a.parquet"), 2019, None).columns.dtypes.tolist() == ["str", "str"]


def test_codes_and_long_numbers_stay_text(tmp_path):
    columns = read_contents(
        tmp_path, {"a.csv": "id,zip,parcel\n1,02134,12345678901234567\n2,90210,1\n"}, id="id"
    ).columns
    assert columns[["zip", "parcel"]].to_numpy().tolist() == [["02134", "12345678901234567"], ["90210", "1"]]


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        ({"a.csv": "GEOID,a\n4.2101E+11,1\n4.2101E+11,2\n"}, {}, "a.csv: a spreadsheet has turned GEOID"),
        ({"a.csv": CLEAN + "06001400100,1,2,D\n"}, {}, "more than one row has the identifier 06001400100"),
        ({"a.csv": "key,a\n1,2\n"}, {}, 'as in id = "key"'),
        ({"a.csv": "POLY_ID,a\n1,2\n"}, {"id": "POLYID"}, 'Did you mean "POLY_ID"'),
        ({"a.csv": 'GEOID,wards,x\n01001,"1,2",1.436\n'}, {}, '"1.436" in x could hold decimals or thousands'),
        ({"a.csv": CLEAN}, {"id": "nope"}, 'no column is "nope"'),
        ({"a.csv": "GEOID,lon,lat\n01001,-86,32\n"}, {"coordinates": ["lon", "lat"], "crs": "EPSG:2272"}, "degrees"),
        ({"a.csv": CLEAN.replace("Peña", '"Peña')}, {}, "a quote in line 2 is never closed"),
        ({"a.csv": CLEAN.replace("B", "\0")}, {}, "NUL byte"),
        ({"a.csv": CLEAN + "06001400400,1,2,D\n" * 20_000 + "\0"}, {}, "NUL byte"),
        ({"a.csv": CLEAN.partition("\n")[2]}, {}, "line 1 holds data, and no header precedes it"),
        ({"a.csv": ""}, {}, "it is empty"),
        ({"a.csv": "GEOID,a\n"}, {}, "no rows of data"),
        ({"a.csv": "GEOID,a,a\n01001,1,2\n"}, {}, 'two columns are called "a"'),
        ({"a.csv": CLEAN + "06001400400,1,000,2,D\n"}, {}, "line 5 has 5 cells"),
        ({"a.csv": CLEAN + "06001400400,1"}, {}, "line 5 has 2 cells"),
        ({"a.csv": "GEOID;a\n01001;1,234\n01003;5\n"}, {}, '"1,234" in a could hold decimals or thousands'),
        ({"a.csv": "GEOID;a;b\n01001;1,5;2.5\n01003;1;2\n"}, {}, "mixes decimal points"),
        ({"a.csv": "GEOID,a\n01001,1\n", "b.csv": "GEOID,a\n01001,2\n"}, {}, "a.csv and b.csv give different values"),
        ({"a.parquet": "no parquet"}, {}, "a.parquet: cannot read it"),
        ({"a.shp": "no shapes"}, {}, "a.shp: cannot read it"),
        ({"asthma.csv": CLEAN}, {"files": "astma.csv"}, 'Did you mean "asthma.csv"'),
        ({"a.csv": "GEOID,year\n01001,2010\n"}, {"vintage_column": "year"}, "no row has year = 2019. It has 2010"),
        ({"a.csv": "GEOID,lon,lat\n01001,-86,32\n"}, {"coordinates": ["lat", "lon"]}, "longitude comes first"),
        ({"a.csv": "GEOID,x,y\n01001,-86,32\n"}, {"coordinates": ["x", "y"]}, "EPSG:4326"),
        ({"a.csv": "GEOID,lon,lat\n01001,5e5,4e6\n"}, {"coordinates": ["lon", "lat"]}, "cannot be in"),
    ],
)
def test_an_invalid_file_gets_a_message_that_names_the_cause(tmp_path, files, settings, message):
    with pytest.raises(TractlineError) as raised:
        read_contents(tmp_path, files, **settings)
    assert message in str(raised.value)


def test_boundaries_without_a_coordinate_system_need_one(tmp_path):
    build_grid(2, 1).rename_axis("id").reset_index().to_file(tmp_path / "b.shp")
    (tmp_path / "b.prj").unlink()
    region = {"files": "a.csv", "boundaries": "b.shp", "id": "id"}
    with pytest.raises(TractlineError, match=r"b\.shp: it states no coordinate system"):
        read_user_boundaries(tmp_path, Region(**region), 2019)
    assert read_user_boundaries(tmp_path, Region(**region, crs="EPSG:32618"), 2019).total_bounds[0] == pytest.approx(
        -75
    )


@pytest.fixture
def squares():
    return gpd.GeoDataFrame({"GEOID": EXPECTED.index}, geometry=build_grid(3, 1).array)


def read_in_both_orders(directory, names):
    return [read_user_table(directory, Region(files=files), 2019, None) for files in (names, names[::-1])]


@pytest.mark.parametrize("files", [["a.gpkg", "b.gpkg"], ["b.gpkg", "a.gpkg"]])
def test_conflicting_geometries_are_rejected_unless_they_are_unused(tmp_path, squares, files):
    squares.to_file(tmp_path / "a.gpkg")
    squares[1:].set_geometry(squares[1:].translate(10)).to_file(tmp_path / "b.gpkg")
    with pytest.raises(TractlineError, match=r"a\.gpkg and b\.gpkg give different geometries for 06001400200"):
        read_user_table(tmp_path, Region(files=files), 2019, None)
    for settings in ({"boundaries": "a.gpkg"}, {"state": "CA"}):
        assert len(read_user_table(tmp_path, Region(files=files, **settings), 2019, None).columns) == 3


def test_equal_geometries_in_another_format_and_crs_merge_in_any_order(tmp_path, squares):
    squares.to_file(tmp_path / "a.shp")
    copy = squares.set_geometry(squares.segmentize(300)).to_crs(4326).assign(ALAND=2e6)
    copy.to_file(tmp_path / "b.geojson", COORDINATE_PRECISION=5, promote_to_multi=True)
    forward, backward = read_in_both_orders(tmp_path, ["a.shp", "b.geojson"])
    pd.testing.assert_frame_equal(forward.shapes, backward.shapes)
    assert forward.shapes["land_km2"].tolist() == [2, 2, 2]
    np.testing.assert_allclose(forward.shapes.to_crs(squares.crs).bounds, squares.bounds, atol=0.01)


def test_a_null_geometry_is_filled_from_another_file(tmp_path, squares):
    squares.set_geometry(squares.geometry.where(squares.index == 0)).to_file(tmp_path / "a.gpkg")
    squares[:2].to_file(tmp_path / "b.gpkg")
    for table in read_in_both_orders(tmp_path, ["a.gpkg", "b.gpkg"]):
        assert table.shapes.geometry.notna().tolist() == [True, True, False]


def test_conflicting_names_come_from_the_first_file_with_a_note(tmp_path):
    table = read_contents(tmp_path, {"b.csv": "GEOID,NAME\n01001,first\n", "a.csv": "GEOID,NAME\n01001,second\n"})
    assert table.columns["NAME"].tolist() == ["first"]
    assert "b.csv and a.csv give different values of NAME" in table.notes[0]
