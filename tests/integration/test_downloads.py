"""Tables in the layouts of common Census downloads."""

import json
import zipfile

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

from tests.support.helpers import ProjectDirectory
from tractline.cleaning.boundaries import find_rows_outside_region, match_boundaries
from tractline.config.regions import Region
from tractline.errors import TractlineError
from tractline.readers.tables import read_user_table

HARRIS = {"48201": "Harris County"}
IDS = ["06001400100", "06001400201"]
NAMES = ["Census Tract 4001, Alameda County, California", "Census Tract 4002.01, Alameda County, California"]
EXPECTED = pd.DataFrame({"B19013_001E": [250001, 52000], "B19013_001M": [-333333333, 1200]}, index=IDS)
DOWNLOAD = f"""\
"GEO_ID","NAME","B19013_001E","B19013_001MA","B19013_001M","B19013_001EA",
"Geography","Geographic Area Name","Estimate!!Median","Annotation","Margin of Error!!Median","Annotation",
"0400000US06","California","80000","null","100","null",
"1400000US{IDS[0]}","{NAMES[0]}","250,000+","***","***","250,000+",
"1400000US{IDS[1]}","{NAMES[1]}","52000","null","1200","null",
"""
API = [["B19013_001E", "B19013_001M", "state", "county", "tract"]]
API += [["250001", "-333333333", "06", "001", "400100"], ["52000", "1200", "06", "001", "400201"]]
TEXTS = {
    "ACSDT5Y2019.B19013-Data.csv": DOWNLOAD,
    "api.json": json.dumps(API),
    "records.json": json.dumps([dict(zip(API[0], row, strict=True)) for row in API[1:]]),
    "parts.csv": "state,county,tract,B19013_001E,B19013_001M\n6,1,400100,250001,-333333333\n6,1,400201,52000,1200",
    "long.csv": f"GEOID,variable,estimate,moe\n{IDS[0]},B19013_001,250001,-333333333\n{IDS[1]},B19013_001,52000,1200",
    "reporter.csv": f'geoid,B19013001,"B19013001, Error"\n14000US{IDS[0]},250001,***\n14000US{IDS[1]},52000,1200',
    "sf.dat": f"GEO_ID|B19013_E001|B19013_M001\n1400000US{IDS[0]}|250001|-333333333\n1400000US{IDS[1]}|52000|1200",
}


def read_file(path, vintage=2019, counties=HARRIS, **settings):
    return read_user_table(path.parent, Region(files=path.name, **settings), vintage, lambda state: counties)


@pytest.mark.parametrize("name", [*TEXTS, "download.zip", "book.xlsx"])
def test_every_layout_gives_the_rows_of_the_api(tmp_path, name):
    path = tmp_path / name
    if name.endswith(".zip"):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("ACSDT5Y2019.B19013-Data.csv", DOWNLOAD)
            archive.writestr("ACSDT5Y2018.B19013-Data.csv", DOWNLOAD.replace("52000", "1"))
            archive.writestr("ACSDT5Y2019.B19013-Column-Metadata.csv", "Column Name,Label\nGEO_ID,Geography")
            archive.writestr("ACSDT5Y2019.B19013-Table-Notes.txt", "Notes")
    elif name.endswith(".xlsx"):
        with pd.ExcelWriter(path) as workbook:
            pd.DataFrame(["About this file"]).to_excel(workbook, sheet_name="Read me")
            EXPECTED.set_axis(list(map(int, IDS))).to_excel(workbook, sheet_name="Data", index_label="FIPS", startrow=2)
    else:
        path.write_text(TEXTS[name])
    columns = read_file(path).columns.drop(columns="NAME", errors="ignore")
    assert columns.to_dict() == EXPECTED.to_dict()


def test_the_table_as_shown_on_screen_is_transposed(tmp_path):
    headings = ",".join(
        f'"{name}!!{kind}"' for name in ["California", *NAMES] for kind in ("Estimate", "Margin of Error")
    )
    lines = ['Total:,9,±1,"3,440",±670,7,±2', "    Male:,9,±1,5,±1,3,±1", "        Young,9,±1,1,±1,2,±1"]
    lines += ["    Female:,9,±1,6,±1,4,±1", "        Young,9,±1,8,±1,-,**"]
    text = "\n".join([f"Label (Grouping),{headings}", *lines]).replace("    ", "\N{NO-BREAK SPACE}" * 4)
    (tmp_path / "a.csv").write_text(text)
    table = read_file(tmp_path / "a.csv", counties={"06001": "Alameda County"})
    assert table.columns.index.tolist() == IDS and list(table.exclusions) == ["California"]
    assert table.columns.loc[IDS[0], ["Total", "Total_moe", "Male: Young", "Female: Young"]].tolist() == [
        3440,
        670,
        1,
        8,
    ]


def test_long_counts_are_pivoted_and_filtered_by_year(tmp_path):
    rows = [f"{geoid},{year},{group},{n}" for geoid in IDS for year, n in [(2000, 1), (2010, 2)] for group in "AB"]
    (tmp_path / "a.csv").write_text("\n".join(["tract,year,group,n", *rows[:-1]]).replace("2010,A,2", "2010,A,5"))
    assert read_file(tmp_path / "a.csv", 2010).columns[["A", "B"]].to_numpy().tolist() == [[5, 2], [5, 0]]


@pytest.mark.parametrize(
    "text",
    [
        "state,county,tract,a\n48,113,100,1\n48,085,30101,2",
        "state,county,tract,a\n48,113,1,1\n48,085,301.01,2",
        "state,county,tract,a\n48,113,0001,1\n48,085,030101,2",
        'GEOID,a\n"48,113,000,100",1\n"48,085,030,101",2',
        "GEO_ID,a\n1400000US48113000100,1\n1400000US48085030101,2\n2560000US48113000200,3",
    ],
)
def test_a_geoid_is_built_however_its_parts_were_saved(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    assert read_file(tmp_path / "a.csv").columns["a"].to_dict() == {"48113000100": 1, "48085030101": 2}


def test_long_counts_match_groups_ignoring_case_and_pivot_their_other_columns(tmp_path):
    (tmp_path / "a.csv").write_text("GEOID,group,n,pct\n01001,White,3,75\n01001,Black,1,25\n01003,white,2,100\n")
    columns = read_file(tmp_path / "a.csv").columns
    assert columns[["White", "Black", "White_pct"]].to_numpy().tolist() == [[3, 1, 75], [2, 0, 100]]


def test_files_of_one_year_each_are_matched_to_their_vintage(tmp_path):
    for year in (2015, 2019):
        (tmp_path / f"a{year}.csv").write_text(f"GEOID,year,a\n01001,{year},{year - 2000}\n")
    assert read_file(tmp_path / "a*.csv", 2015).columns["a"].tolist() == [15]
    with pytest.raises(TractlineError, match="are of 2015, not 2020"):
        read_file(tmp_path / "a*.csv", 2020)


def test_block_groups_that_lost_their_zero_are_not_parsed_as_tracts(tmp_path):
    (tmp_path / "a.csv").write_text("GEOID,a\n60372060101,1\n60372060102,2\n")
    assert read_file(tmp_path / "a.csv").columns.index.tolist() == ["060372060101", "060372060102"]


def test_a_download_of_another_vintage_is_rejected(tmp_path):
    path = tmp_path / "ACSDT5Y2019.B19013-Data.csv"
    path.write_text(DOWNLOAD)
    with pytest.raises(TractlineError, match="none of the downloads is of 2020"):
        read_file(path, 2020)


def test_an_archive_past_the_limit_is_rejected_without_being_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", DOWNLOAD)
        archive.infolist()[0].file_size = 5 * 10**9
    with pytest.raises(TractlineError, match=r"holds 5\.0 GB, and the limit is 4 GB"):
        read_file(tmp_path / "a.zip")


def test_the_same_rows_cannot_be_used_for_several_vintages(directory):
    (directory.path / "a.csv").write_text("GEOID,lon,lat\n01001,-86,32\n")
    directory.write('vintages = [2010, 2020]\nregions.a = { files = "a.csv", coordinates = ["lon", "lat"] }')
    assert "the same rows would stand for several vintages" in directory.run_failing("--vintage", "2010")


def test_a_few_split_tracts_reveal_another_decade():
    unchanged = [f"17031{number:04d}00" for number in range(1, 200)]
    old, new = ["17031050000", "17031060000"], ["17031050001", "17031050002", "17031060001", "17031060002"]
    with pytest.raises(TractlineError, match="different decades"):
        find_rows_outside_region(pd.Index(unchanged + old), pd.Index(unchanged + new))


def test_real_tables_and_boundaries_of_different_decades_are_rejected(data):
    old, new = (gpd.read_file(data / f"acs/boundaries/cb_{year}_10_tract_500k.zip") for year in (2018, 2020))
    with pytest.raises(TractlineError, match="different decades"):
        match_boundaries(pd.Index(old["GEOID"]), new.rename(columns={"GEOID": "geoid"}))


# The rows are those of the directory's README; the cells were read from the files.
REAL = [
    ("api_2014_california_B01003.json", 2014, 8057, "06001400100", "B01003_001E", 3385),
    ("api_2014_counties.json", 2014, 3220, "01001", "NAME", "Autauga County, Alabama"),
    ("api_records_nyc.json", 2022, 2327, "36061000100", "B19013_001E", -666666666),
    ("sentinels_atlanta_2018.csv", 2018, 738, "13063040515", "mhval_18", 84000),
    ("ACSST5Y2024.S1903-Data.csv", 2024, 1784, "53001950100", "S1903_C01_001E", 1111),
    ("ACSDT5Y2019.B03002-Data.csv", 2019, 555, "371190001001", "B03002_003E", 1269),
    ("ACSDT5Y2022.B03002-Data.csv", 2022, 624, "371190001011", "B03002_003M", 217),
    ("ACSDP5Y2022.DP05-Data.csv", 2022, 1, "06037", "DP05_0001M", -555555555),
    ("ACSDT5Y2019.B25077_data_with_overlays_*.csv", 2019, 3220, "01003", "B25077_001E", 197900),
    ("table_view_2020_place_of_birth.csv", 2020, 6, "48201312000", "Native_moe", 670),
    ("tidycensus_long_nyc.csv", 2019, 2167, "36005000100", "female_moe", 182),
    ("tidycensus_wide_king_county.csv", 2019, 398, "53033020700", "B01002_001E", 39.4),
    ("acs2018_5yr_B03002_*.csv", 2018, 114, "06001400100", "B03002_003M", 265),
    ("../../published/detroit/race.parquet", 1970, 611, "26163500100", "Asian", 6),
]


@pytest.mark.parametrize(("name", "vintage", "rows", "geoid", "column", "value"), REAL)
def test_real_downloads_are_read_without_options(data, name, vintage, rows, geoid, column, value):
    columns = read_file(data / "acs/formats" / name, vintage).columns
    assert (len(columns), columns.at[geoid, column]) == (rows, value)
    assert not [name for name in columns.select_dtypes(exclude="number") if name[-1] in "EM" and name != "NAME"]


def test_new_york_city_runs_from_its_original_zips(tmp_path, data):
    city = data / "acs/new_york_city"
    for vintage, decade in [(2019, 2010), (2020, 2020)]:
        (tmp_path / f"tracts_{vintage}.parquet").symlink_to(city / f"boundaries_{decade}.parquet")
    directory = ProjectDirectory(tmp_path).write(f"""
        vintages = [2019, 2020]
        dollars = 2020
        regions.nyc = {{ files = '{city}/downloads/*.zip', boundaries = "tracts_{{vintage}}.parquet" }}
        include = ["top_share"]
        segregation.groups = ["white_non_hispanic", "hispanic"]
        models.value.formula = "log(median_home_value) ~ log(median_household_income) + pct_foreign_born"
        [variables]
        white_non_hispanic = "DP05_0077"
        hispanic = "DP05_0071"
        median_home_value = "DP04_0089"
        median_household_income = "S1901_C01_012"
        top_share = "S1901_C01_011"
        pct_foreign_born = {{ "2019" = "DP02_0093P", "2020" = "DP02_0094P" }}
    """)
    assert "Not every vintage has labels" not in directory.run()
    # Each part of a split tract keeps a subject table's percentage.
    parts = directory.sql("FROM panel WHERE vintage = 2019 AND variable = 'top_share' AND geoid LIKE '360610153%'")
    assert parts["estimate"].tolist() == pytest.approx([41.3, 41.3])
    actual = directory.sql("FROM estimates WHERE variable != 'top_share'")
    actual = actual.set_index(["vintage", "geoid", "variable"]).sort_index()
    panel = pd.read_parquet(city / "panel_2010_2020.parquet").set_index(["year", "GEOID", "measure"]).loc[actual.index]
    assert actual.groupby("vintage").size().tolist() == [5 * 2167, 5 * 2327]
    censored = panel["estimate_text"].str.contains(r"\d[+-]$").to_numpy()
    assert censored.any() and (censored == (actual["flag"] == "censored")).all()
    is_2019_money = (actual.index.get_level_values(0) == 2019) & actual.index.get_level_values(2).str.startswith(
        "median"
    )
    expected = panel[["estimate", "moe"]].mul(np.where(is_2019_money, 380.8 / 375.8, 1), axis=0)
    np.testing.assert_allclose(actual[["estimate", "moe"]][~censored], expected[~censored])
