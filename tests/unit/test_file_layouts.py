"""Formats, header rows, long tables, row selection and joins of the user's files."""

import gzip

import pandas as pd
import pytest
import shapely

from tests.support.user_files import (
    TRACTS,
    build_workbook,
    build_zip,
    format_csv,
    list_values,
    read_contents,
    read_csv,
    write_boundaries,
)
from tractline.config.project import parse_config
from tractline.config.regions import Region
from tractline.errors import TractlineError
from tractline.readers import archives
from tractline.readers.boundaries import read_user_boundaries

CSV = format_csv(x=[1, 2, 3])
ROWS = [["GEOID", "x"], *([int(geoid), number] for number, geoid in enumerate(TRACTS, 1))]
DICTIONARY = [["Field", "Width"], ["GEOID", 11], ["x", 8]]
EXPECTED = dict(zip(TRACTS, [1, 2, 3], strict=True))
CONTAINERS = {
    "a.csv.gz": gzip.compress(CSV.encode()),
    "nested.zip": build_zip({"extract/inner.zip": build_zip({"a.csv": CSV, "codebook.txt": "x: a count"})}),
    "workbook.zip": build_zip({"a.xlsx": build_workbook({"Data": ROWS}), "__MACOSX/._a.xlsx": "", "readme.txt": "x"}),
    "dictionary.xlsx": build_workbook({"Fields": DICTIONARY, "Data": ROWS, "About": [["GEOID", "The tract"]]}),
    "footer.xlsx": build_workbook({"Data": [*ROWS, [], ["Source:", "Health Office"]]}),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_table_is_found_in_its_container(tmp_path, name):
    assert read_contents(tmp_path, {name: CONTAINERS[name]}).columns["x"].to_dict() == EXPECTED


def test_sheet_selects_among_several_tables(tmp_path):
    files = {"a.xlsx": build_workbook({"Old": [["GEOID", "y"], *ROWS[1:]], "New": ROWS})}
    with pytest.raises(TractlineError, match='sheet = "Old"'):
        read_contents(tmp_path, files)
    entries = [{"path": "a.xlsx", "sheet": name} for name in ("new", "Old")]
    assert read_contents(tmp_path, files, files=entries).columns.to_dict() == {"x": EXPECTED, "y": EXPECTED}


def test_stata_labels_are_kept_and_partial_value_labels_are_not_applied(tmp_path):
    frame = pd.DataFrame({"geoid": list(map(float, TRACTS)), "x": [1, 2, 3], "kind": [0, 1, 1]})
    value_labels = {"x": {3: "three or more"}, "kind": {0: "rural", 1: "urban"}}
    frame.to_stata(
        tmp_path / "a.dta", write_index=False, version=118, value_labels=value_labels, variable_labels={"x": "Rooms"}
    )
    table = read_contents(tmp_path, {}, files="a.dta")
    assert table.columns["x"].to_dict() == EXPECTED and table.labels == {"x": "Rooms"}
    assert list_values(table, "kind") == ["rural", "urban", "urban"]


def test_boundaries_are_read_from_each_zip_inside_a_zip(tmp_path):
    inner = {}
    for name, ids in {"a": TRACTS[:2], "b": TRACTS[2:]}.items():
        write_boundaries(tmp_path / f"{name}.shp", [f"G0600010{geoid[5:]}" for geoid in ids], "GISJOIN")
        inner[f"shape/{name}.zip"] = build_zip({path.name: path.read_bytes() for path in tmp_path.glob(f"{name}.*")})
    (tmp_path / "shapes.zip").write_bytes(build_zip(inner))
    region = Region(files="a.csv", boundaries="shapes.zip", id="GISJOIN")
    assert read_user_boundaries(tmp_path, region, 2019)["geoid"].tolist() == TRACTS


def test_archives_past_the_limits_are_rejected(tmp_path, monkeypatch):
    content = build_zip({"a.csv": CSV})
    for _ in range(archives.MAX_DEPTH):
        content = build_zip({"inner.zip": content})
    with pytest.raises(TractlineError, match="nested more than 3 deep"):
        read_contents(tmp_path, {"a.zip": content})
    with pytest.raises(TractlineError, match="holds 10,001 files"):
        read_contents(tmp_path, {"a.zip": build_zip({f"{number}.csv": "" for number in range(10_001)})})
    monkeypatch.setattr(archives, "MAX_BYTES", len(CSV) - 1)
    with pytest.raises(TractlineError, match="exceeds the limit"):
        read_contents(tmp_path, {"a.csv.gz": CONTAINERS["a.csv.gz"]})


def test_a_data_file_that_an_archive_does_not_supply_is_noted(tmp_path):
    content = build_zip({"a.csv": CSV, "b.xlsx": build_workbook({"Data": ROWS})})
    assert "not b.xlsx" in read_contents(tmp_path, {"a.zip": content}).notes[0]


def test_wkt_polygons_are_geometry_whatever_their_length(tmp_path):
    polygons = [shapely.box(-122.2 + offset, 37.8, -122.19 + offset, 37.81) for offset in (0, 0.01, 0.02)]
    polygons[0] = polygons[0].segmentize(4e-6)
    text = pd.DataFrame({"the_geom": shapely.to_wkt(polygons, -1), "GEOID10": TRACTS, "x": [1, 2, 3]}).to_csv(
        index=False
    )
    table = read_csv(tmp_path, text)
    assert len(text) > 131_072 and table.columns.to_dict() == {"x": EXPECTED}
    assert shapely.equals_exact(table.shapes.geometry.to_numpy(), polygons, 1e-9).all()


def test_wkt_points_are_geometry_only_without_geoids(tmp_path):
    assert read_csv(tmp_path, format_csv(location=["POINT (-122.2 37.8)"])).shapes.empty
    assert read_csv(tmp_path, "key,location\na,POINT (-122.2 37.8)\n", id="key").shapes.geometry.x.tolist() == [-122.2]


@pytest.mark.parametrize(
    ("headers", "ids"),
    [
        ("GISJOIN,STATE,x\nGIS Join Match Code,State Name,Rooms", [f"G0600010{geoid[5:]}" for geoid in TRACTS]),
        ("FIPS,Rooms,Rooms\nGeo_FIPS,Geo_NAME,x", TRACTS),
    ],
)
def test_a_second_header_row_gives_the_labels(tmp_path, headers, ids):
    table = read_csv(tmp_path, headers + "".join(f"\n{geoid},CA,{number}" for number, geoid in enumerate(ids, 1)))
    assert table.columns["x"].to_dict() == EXPECTED and table.labels["x"] == "Rooms" and not table.exclusions


@pytest.mark.parametrize("comment", ["check this!!", "Geography", "Id2"])
def test_a_first_row_of_data_is_never_taken_for_labels(tmp_path, comment):
    assert len(read_csv(tmp_path, format_csv(comment=[comment, "", ""])).columns) == 3
    assert len(read_csv(tmp_path, f"key,comment\na,{comment}\nb,\n", id="key").columns) == 2


def format_places(locations, value_types=("CrdPrv",)):
    rows = ["Year,CountyFIPS,LocationName,Measure,Data_Value,Low_Confidence_Limit,LocationID,MeasureId,DataValueTypeID"]
    for number, geoid in enumerate(locations):
        for year, measure, value in [(2019, "DIABETES", 8.5 + number), (2018, "SLEEP", 30.5 + number)]:
            prefix = f"{year},{geoid[:5]},{geoid},{measure.title()}"
            rows += [f"{prefix},{value + n},{value - 1},{geoid},{measure},{name}" for n, name in enumerate(value_types)]
    return "\n".join(rows)


def test_places_is_read_without_options_with_the_measures_of_each_survey_year(tmp_path):
    table = read_csv(tmp_path, format_places(TRACTS))
    row = table.columns.loc[TRACTS[2], ["DIABETES", "SLEEP", "SLEEP_Low_Confidence_Limit", "SLEEP_Year"]]
    assert row.tolist() == [10.5, 32.5, 31.5, 2018] and table.labels["SLEEP"] == "Sleep"


def test_the_county_file_of_places_has_a_column_for_each_value_type(tmp_path):
    columns = read_csv(tmp_path, format_places(["06001", "06003"], ["CrdPrv", "AgeAdjPrv"])).columns
    assert columns.loc["06003", ["DIABETES_CrdPrv", "DIABETES_AgeAdjPrv"]].tolist() == [9.5, 10.5]


LONG = "GEOID,year,indicator,rate,cases\n01001,2019,a,1.5,3\n01001,2019,b,2.5,4\n01003,2019,a,3.5,5\n01001,2018,a,9,9\n"


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"values_from": "rate", "where": "year == 2019"}, {"a": [1.5, 3.5], "b": [2.5, None]}),
        ({"values_from": "cases", "fill_absent": 0}, {"a": [3, 5], "b": [4, 0]}),
        ({"values_from": ["rate", "cases"]}, {"a_rate": [1.5, 3.5], "b_cases": [4, None]}),
        ({"values_from": "rate", "names_from": ["indicator", "year"]}, {"a_2019": [1.5, 3.5], "a_2018": [9, None]}),
    ],
)
def test_a_long_table_is_pivoted_as_declared(tmp_path, keys, expected):
    table = read_csv(tmp_path, LONG, **{"names_from": "indicator"} | keys)
    assert {name: list_values(table, name) for name in expected} == expected


@pytest.mark.parametrize(
    "where",
    ['county == "06001"', 'county() == "06001"', "code == 1", 'code == "001"', '`City name` in ["Oakland"]', "x < 2"],
)
def test_where_selects_rows(tmp_path, where):
    text = "GEOID,code,City name,x\n06001400100,001,Oakland,1\n06075010100,075,SF,-666666666\nSource: a survey\n"
    assert read_csv(tmp_path, text, where=where).columns.index.tolist() == ["06001400100"]


@pytest.mark.parametrize(
    ("where", "message"), [("x > 9", "no row satisfies"), ("x", "is not a condition"), ("xx > 1", 'no column "xx"')]
)
def test_an_unusable_where_is_rejected(tmp_path, where, message):
    with pytest.raises(TractlineError, match=message):
        read_csv(tmp_path, CSV, where=where)


@pytest.mark.parametrize("second", ["GEOID,x,year\n06075010100,2,2018\n", f"GEOID,y,year\n{TRACTS[0]},2,2018\n"])
def test_a_file_of_another_year_is_rejected_unless_its_vintage_is_declared(tmp_path, second):
    files = {"a.csv": format_csv(x=[1], year=[2019]), "b.csv": second}
    with pytest.raises(TractlineError, match=r"the rows of b\.csv are of 2018, not 2019"):
        read_contents(tmp_path, files)
    table = read_contents(tmp_path, files, files=["*.csv", {"path": "b.csv", "vintage": 2019}])
    assert table.columns.filter(["x", "y"]).sum().sum() == 3


def test_files_of_several_years_are_all_joined_to_the_acs(tmp_path):
    files = {"a.csv": format_csv(x=[1], year=[2019]), "b.csv": format_csv(y=[2], year=[2018])}
    table = read_contents(tmp_path, files, state="CA")
    assert table.columns.to_numpy().tolist() == [[1, 2]] and table.source_years["y"] == 2018
    assert "x" not in table.source_years and "b.csv are of 2018" in table.notes[0]


def test_a_download_of_another_year_is_noted(tmp_path):
    files = {"ACSDT5Y2019.B01003-Data.csv": CSV, "ACSDT5Y2018.B01003-Data.csv": "GEOID,x\n06075010100,2\n"}
    assert "ACSDT5Y2018.B01003-Data.csv (2018)" in read_contents(tmp_path, files).notes[0]


@pytest.mark.parametrize(("keys", "expected", "word"), [({}, None, "missing"), ({"fill_absent": 0}, 0, "0")])
def test_a_join_reports_and_fills_absent_rows_but_not_blank_cells(tmp_path, keys, expected, word):
    files = {"a.csv": CSV, "b.csv": format_csv(visits=[4, ""], kind=["a", "b"])}
    table = read_contents(tmp_path, files, files=["a.csv", {"path": "b.csv", **keys}])
    assert list_values(table, "visits") == [4, None, expected] and list_values(table, "kind")[2] is None
    assert table.notes == [
        f"b.csv: matched 2 of its 2 rows. Its values are {word} in the 1 row that it lacks: {TRACTS[2]}."
    ]


def test_fill_absent_covers_the_rows_of_the_boundaries(tmp_path):
    region = {"boundaries": write_boundaries(tmp_path / "b.gpkg", TRACTS)}
    assert list_values(read_csv(tmp_path, format_csv(visits=[4]), region, fill_absent=0), "visits") == [4, 0, 0]


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (["06075010100"], "no row of a.csv matches"),
        (["06001400100", "06001400200", "06001400400"], "different decades"),
    ],
)
def test_fill_absent_does_not_hide_identifiers_that_do_not_fit(tmp_path, ids, message):
    text = "GEOID,visits" + "".join(f"\n{geoid},1" for geoid in ids)
    with pytest.raises(TractlineError, match=message):
        read_csv(tmp_path, text, {"state": "CA", "census_ids": [*TRACTS, "06001400401"]}, fill_absent=0)


def test_files_that_share_neither_rows_nor_columns_are_rejected(tmp_path):
    with pytest.raises(TractlineError, match=r"no row of a\.csv matches"):
        read_contents(tmp_path, {"a.csv": CSV, "b.csv": "FIPS,y\n06001,1\n"})


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["Johnson", "Allen", "Johnson"], ["Johnson, KS", "Allen", "Johnson, MO"]),
        (["91", "1", "91"], ["20091", "20001", "29091"]),
    ],
)
def test_a_county_column_does_not_merge_the_counties_of_two_states(tmp_path, cells, expected):
    text = pd.DataFrame({"FIPS": ["20091000100", "20001000100", "29091000100"], "COUNTY": cells}).to_csv(index=False)
    assert read_csv(tmp_path, text).columns["COUNTY"].iloc[[1, 0, 2]].tolist() == expected


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('files = [{ path = "a.csv", shet = "x" }]', 'regions.a.files.shet: unknown key. Did you mean "sheet"'),
        ('files = { path = "a.csv", names_from = "x" }', "regions.a.files.values_from: a long table needs both"),
        ('files = [{ sheet = "x" }]', "regions.a.files.path: this key is required"),
        ('files = ["a.csv", "a.csv"]', '"a.csv" is listed twice'),
        ('files = "a.csv"\nfill_absent = 0', "Put it in an entry of files"),
        ('files = "a.csv"\nmissing_values = [true]', "regions.a.missing_values: write numbers and quoted text"),
    ],
)
def test_an_invalid_entry_of_files_is_rejected(keys, message):
    with pytest.raises(TractlineError, match=message):
        parse_config(f"vintages = 2019\n[regions.a]\n{keys}")


def test_a_row_of_group_titles_is_not_taken_for_the_header(tmp_path):
    table = read_csv(tmp_path, f",Poverty,Poverty\nID,n,pct\n{TRACTS[0]},1,2\n")
    assert table.columns.loc[TRACTS[0], ["n", "pct"]].tolist() == [1, 2]


def test_files_that_spell_one_identifier_differently_do_not_conflict(tmp_path):
    files = {"a.csv": "tract,x\n06001400100,1\n", "b.csv": "tract,y\n6001400100,2\n"}
    assert read_contents(tmp_path, files).columns.to_numpy().tolist() == [["06001400100", 1, 2]]


def test_an_entry_with_a_vintage_is_read_only_for_it(tmp_path):
    files, entry = {"a.csv": CSV, "b.csv": format_csv(y=[1])}, {"path": "b.csv", "vintage": 2018}
    assert list(read_contents(tmp_path, files, files=["a.csv", entry]).columns) == ["x"]
    with pytest.raises(TractlineError, match="no entry of files is for 2019"):
        read_contents(tmp_path, files, files=[entry])


def test_an_unknown_srid_is_rejected(tmp_path):
    with pytest.raises(TractlineError, match="EPSG:99999"):
        read_csv(tmp_path, format_csv(location=["SRID=99999;POINT (1 2)"]))
