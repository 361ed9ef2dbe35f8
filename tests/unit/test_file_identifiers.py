"""Find the identifiers of the user's files, and match them to a region's."""

import numpy as np
import pandas as pd
import pytest

from tests.support.user_files import TRACTS, read_contents, read_csv, write_boundaries
from tractline.config.regions import Region
from tractline.errors import TractlineError
from tractline.readers.boundaries import read_user_boundaries

EXPECTED = {TRACTS[0]: 1, TRACTS[1]: 2}


def format_rows(header, first, second):
    return f"{header},x\n{first},1\n{second},2\n"


@pytest.mark.parametrize(
    ("header", "first", "second", "id_name"),
    [
        ("GISJOIN", "G0600010400100", "G0600010400201", None),
        ("GISJOIN", "G06000104001", "G0600010400201", "GISJOIN"),
        ("OBJECTID,ID", "1,06001400100", "2,06001400201", None),
        (",ID", "1,6001400100", "2,6001400201", None),
        ("TRTID10", "6001400100", "6001400201", "TRTID10"),
        ("ALAND,code", "1000010010,6001400100", "3012340056,6001400201", None),
        ("tract", "60014001e2", "6001400201", None),
        ("GEOID", "6.0014001e+09", "6.001400201e+09", None),
        ("GEOID", "6001400100.00", "6001400201.00", None),
        ("CountyFIPS,LocationID", "06001,06001400100", "06001,06001400201", None),
        ("FIPS,key", "06001,06001400100", "06001,06001400201", None),
        ("State,County,Census Tract", "06,001,400100", "06,001,400201", None),
        (
            "STATE,STATEA,COUNTY,COUNTYA,TRACTA,BLKGRPA",
            "California,6,Alameda,1,400100,",
            "California,6,Alameda,1,400201,",
            None,
        ),
        ("STATEFP10,COUNTYFP10,TRACTCE10", "6,1,4001", "6,1,4002.01", "TRACTCE10"),
        ("state,county_fips,tract", "CA,6001,Census Tract 4001", "CA,6001,Census Tract 4002.01", None),
        ("s,c,t", "6,1,400100", "6,1,400201", ["s", "c", "t"]),
        ("c,t", "06001,4001.00", "06001,4002.01", ["c", "t"]),
    ],
)
def test_geoids_are_found_and_normalized(tmp_path, header, first, second, id_name):
    text = format_rows(header, first, second)
    for table in (
        (read_csv(tmp_path, text, id=id_name), read_csv(tmp_path, text, {"id": id_name}))
        if id_name
        else [read_csv(tmp_path, text)]
    ):
        assert table.columns["x"].to_dict() == EXPECTED and not table.exclusions


@pytest.mark.parametrize(
    "text",
    [
        format_rows("GISJOIN", "G06000104001001", "G06000104001002"),
        format_rows("state,county,tract,block_group", "6,1,400100,1", "6,1,400100,2"),
        format_rows("tract,bg", "6001400100,1", "6001400100,2"),
        format_rows("tract_id,bg_id", "06001400100,060014001001", "06001400100,060014001002"),
    ],
)
def test_block_groups_are_found(tmp_path, text):
    assert read_csv(tmp_path, text).columns["x"].to_dict() == {"060014001001": 1, "060014001002": 2}


def test_a_tract_among_block_groups_is_excluded_instead_of_padded(tmp_path):
    table = read_csv(tmp_path, "GEOID,x\n12001000200,3\n120010002001,1\n120010002002,2\n")
    assert list(table.exclusions) == ["12001000200"] and len(table.columns) == 2


def test_each_file_may_name_its_geoid_differently(tmp_path):
    files = {"a.csv": format_rows("CensusTract", *TRACTS[:2]), "b.csv": f"ID,y\n{TRACTS[1]},5\n{TRACTS[0]},4\n"}
    settings = {"id": "CensusTract", "boundaries": write_boundaries(tmp_path / "b.geojson", TRACTS, "CTIDFP00")}
    assert read_contents(tmp_path, files, **settings).columns[["x", "y"]].to_numpy().tolist() == [[1, 4], [2, 5]]
    assert read_user_boundaries(tmp_path, Region(files="a.csv", **settings), 2019)["geoid"].tolist() == TRACTS


@pytest.mark.parametrize(
    ("numbers", "codes"),
    [
        (["101", "102.01"], ["010100", "010201"]),
        (["101", "102.1"], ["010100", "010210"]),
        (["101", "201"], ["010100", "020100"]),
        (["101", "201"], ["000101", "000201"]),
        (["100", "10201"], ["000100", "010201"]),
    ],
)
@pytest.mark.parametrize("prefix", ["", "031,", "17,031,"])
def test_the_boundaries_decide_what_a_tract_number_means(tmp_path, numbers, codes, prefix):
    geoids = [f"17031{code}" for code in codes]
    header = ",".join(["state", "county", "TRACT"][2 - prefix.count(",") :])
    region = {"boundaries": write_boundaries(tmp_path / "b.geojson", [*geoids, "17031999900"])}
    table = read_csv(tmp_path, format_rows(header, *(prefix + number for number in numbers)), region)
    assert table.columns["x"].to_dict() == {geoids[0]: 1, geoids[1]: 2}


def test_tract_numbers_are_matched_to_an_acs_region(tmp_path):
    files = {"a.csv": format_rows("CT2010", "4001", "4002.01")}
    table = read_contents(tmp_path, files, census_ids=TRACTS, counties="06001", id="CT2010")
    assert table.columns["x"].to_dict() == EXPECTED


@pytest.mark.parametrize(
    ("geoids", "message"),
    [
        (["17031010100", "17043010100", "17031020100"], "010100 fits 17031010100, 17043010100"),
        (["17031010100", "17031020100", "17031000101", "17031000201"], "both as codes such as 000101"),
    ],
)
def test_ambiguous_tract_numbers_are_rejected(tmp_path, geoids, message):
    with pytest.raises(TractlineError, match=message):
        read_csv(
            tmp_path, format_rows("tract", 101, 201), {"boundaries": write_boundaries(tmp_path / "b.gpkg", geoids)}
        )


def test_row_numbers_are_not_taken_for_tract_numbers(tmp_path):
    region = {"boundaries": write_boundaries(tmp_path / "b.gpkg", ["17031000100", "17031000200"]), "id": "OBJECTID"}
    assert read_csv(tmp_path, format_rows("OBJECTID", 1, 2), region).columns.index.tolist() == ["1", "2"]


@pytest.mark.parametrize("has_boundaries", [True, False])
def test_a_county_code_regains_its_zero_under_any_name(tmp_path, has_boundaries):
    region = {"boundaries": write_boundaries(tmp_path / "b.gpkg", ["01001", "13121"])} if has_boundaries else {}
    assert read_csv(tmp_path, format_rows("co", 1001, 13121), region, id="co").columns.index.tolist() == [
        "01001",
        "13121",
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (["09001010101", "09003400100"], ["09190010101", "09110400100"]),
        (["090010101011", "090010101012"], ["091900101011", "091900101012"]),
        (["46113940500", "02270000100"], ["46102940500", "02158000100"]),
        (["46113", "46007"], ["46102", "46007"]),
    ],
)
def test_changed_county_codes_are_matched_in_both_directions(tmp_path, old, new):
    for file_ids, region_ids in [(old, new), (new, old)]:
        table = read_contents(tmp_path, {"a.csv": format_rows("GEOID", *file_ids)}, census_ids=region_ids)
        assert table.columns["x"].to_dict() == {region_ids[0]: 1, region_ids[1]: 2}
        assert "whose county code changed" in table.notes[0]


def test_every_connecticut_tract_matches_the_published_crosswalk(tmp_path, data):
    crosswalk = pd.read_csv(data / "acs/boundaries/connecticut_2022_tract_crosswalk.csv", dtype="str")
    old, new = crosswalk["tract_fips_2020"], crosswalk["Tract_fips_2022"]
    text = pd.DataFrame({"GEOID": old, "expected": new}).to_csv(index=False)
    columns = read_contents(tmp_path, {"a.csv": text}, census_ids=new.tolist(), state="CT").columns
    assert len(columns) == 879 and (columns.index == columns["expected"]).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (format_rows("GEOID", "09001", "09003"), "planning regions in 2022"),
        (format_rows("GEOID", "42101000100", "4.2101E+10"), "its last digits are lost"),
        (format_rows("tract", "6.001e+09", "6.002e+09"), "its last digits are lost"),
        (format_rows("home,work", ",".join(TRACTS[:2]), ",".join(TRACTS[1:])), "home and work both hold GEOIDs"),
        (format_rows("OBJECTID,area,beat_code", "1,3.5,A7", "2,4.5,B2"), 'as in id = "beat_code"'),
    ],
)
def test_unusable_identifiers_are_rejected(tmp_path, text, message):
    with pytest.raises(TractlineError, match=message):
        read_contents(tmp_path, {"a.csv": text}, census_ids=["09110", "09120"])


def test_a_geoid_in_a_32_bit_float_is_rejected(tmp_path):
    pd.DataFrame({"geoid": np.array(TRACTS, np.float32)}).to_stata(tmp_path / "a.dta", write_index=False)
    with pytest.raises(TractlineError, match="32-bit float"):
        read_contents(tmp_path, {}, files="a.dta")
