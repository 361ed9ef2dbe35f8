"""Missing-value codes, marks, bounds, decimal marks and percentages in the user's files."""

import io
import zipfile

import pandas as pd
import pyogrio
import pytest
import xlwt

from tests.support.user_files import TRACTS, build_workbook, build_zip, format_csv, list_values, read_contents, read_csv
from tractline.errors import TractlineError


@pytest.mark.parametrize("code", ["-999", "-999.0", "-9999", "-99999", '"-9,999"'])
def test_a_usual_code_is_missing_in_a_column_without_other_negative_values(tmp_path, code):
    table = read_csv(tmp_path, format_csv(rank=["CODE", 0.5, 0]).replace("CODE", code))
    assert list_values(table, "rank") == [None, 0.5, 0]
    assert "is read as missing in rank" in table.notes[0] and not table.errors


def test_a_usual_code_is_missing_in_a_typed_format_and_beside_census_sentinels(tmp_path):
    content = pd.DataFrame({"GEOID": TRACTS, "x": [-999, -666666666, 4]}).to_parquet()
    assert list_values(read_contents(tmp_path, {"a.parquet": content}), "x") == [None, -666666666, 4]


@pytest.mark.parametrize(
    ("missing_values", "expected", "is_ambiguous"),
    [
        (None, [-999, -3, 4], True),
        (["<5"], [-999, -3, 4], True),
        (-999, [None, -3, 4], False),
        ([], [-999, -3, 4], False),
    ],
)
def test_a_usual_code_among_negative_values_needs_missing_values(tmp_path, missing_values, expected, is_ambiguous):
    table = read_csv(
        tmp_path,
        format_csv(change=[-999, -3, 4]),
        {"missing_values": missing_values} if missing_values is not None else {},
    )
    assert list_values(table, "change") == expected
    assert ("missing_values = [-999]" in table.errors.get("change", "")) == is_ambiguous


def test_the_missing_values_of_a_file_replace_those_of_the_region(tmp_path):
    files = {"a.csv": format_csv(a=[-1, "<5", 99]), "b.csv": format_csv(b=[-1, "99.0", 7])}
    entries = ["a.csv", {"path": "b.csv", "missing_values": "99"}]
    table = read_contents(tmp_path, files, files=entries, missing_values=[-1, "<5"])
    assert (list_values(table, "a"), list_values(table, "b")) == ([None, None, 99], [-1, None, 7])


@pytest.mark.parametrize(
    "cells",
    [
        ["70%", "<5%", "10%"],
        ["$1,100", "*", "$900"],
        ["1,100", "Suppressed", "2,000"],
        ["1.5", "no data", "2"],
        ["13", "12¹", "10"],
        ["10", "123-", "5"],
        ["10", "3-", "5"],
        ["20", "100+", "7"],
        ["52000", "250,000+", "7"],
    ],
)
def test_a_mark_among_numbers_is_neither_a_number_nor_a_category(tmp_path, cells):
    table = read_csv(tmp_path, format_csv(x=cells))
    assert list_values(table, "x") == cells and f'missing_values = ["{cells[1]}"]' in table.errors["x"]
    declared = read_csv(tmp_path, format_csv(x=cells), missing_values=cells[1])
    assert list_values(declared, "x")[:2] == [float(cells[0].strip("$%").replace(",", "")), None]
    assert not declared.errors and not read_csv(tmp_path, format_csv(x=cells), text_columns="x").errors


@pytest.mark.parametrize("cells", [["1", "2", "3A"], ["02134", "*", "19104"], ["<5", "5-17", "65+"], ["Y", "N", "N"]])
def test_codes_and_categories_are_text_without_an_error(tmp_path, cells):
    table = read_csv(tmp_path, format_csv(x=cells))
    assert list_values(table, "x") == cells and not table.errors


def test_a_bound_is_decoded_only_in_an_acs_median(tmp_path):
    cells = ["250,000+", "5"]
    text = format_csv(B19013_001E=cells, B01003_001E=cells, income=cells, income_moe=["***", "1"], size=cells)
    row = read_csv(tmp_path, text).columns.iloc[0]
    assert row[["B19013_001E", "income", "B01003_001E", "size"]].tolist() == [250001, 250001, "250,000+", "250,000+"]


def test_five_asterisks_are_a_controlled_margin_only_in_a_margin(tmp_path):
    table = read_csv(tmp_path, format_csv(cases=["*****", 3], cases_moe=["*****", 1]))
    assert (list_values(table, "cases"), list_values(table, "cases_moe")) == ([None, 3], [-555555555, 1])


@pytest.mark.parametrize(
    ("cells", "message"), [(["(12)", "(8)"], "in parentheses"), (["12.5%", "0.3"], "percentages and fractions")]
)
def test_numbers_of_uncertain_sign_or_scale_stay_text(tmp_path, cells, message):
    table = read_csv(tmp_path, format_csv(x=cells))
    assert list_values(table, "x") == cells and message in table.errors["x"]


@pytest.mark.parametrize("separator", [",", "\t", ";"])
def test_lists_of_codes_are_decimals_only_if_declared(tmp_path, separator):
    cells = ["1,1", "3", "1,10"]
    text = pd.DataFrame({"GEOID": TRACTS, "pop": [10, 20, 30], "wards": cells}).to_csv(sep=separator, index=False)
    table = read_csv(tmp_path, text)
    assert list_values(table, "wards") == cells and 'decimal = ","' in table.errors["wards"]
    assert list_values(read_csv(tmp_path, text, decimal=","), "wards") == [1.1, 3, 1.1]


@pytest.mark.parametrize(("decimal", "expected"), [(".", [1234, 1.436]), (",", [1.234, 1436])])
def test_decimal_resolves_an_ambiguous_file(tmp_path, decimal, expected):
    assert read_csv(tmp_path, "GEOID;a;b\n01001;1,234;1.436\n", decimal=decimal).columns.iloc[0].tolist() == expected


def test_a_percentage_has_the_same_scale_in_a_workbook_and_a_csv(tmp_path):
    rows = [[], [None, "GEOID", "poverty", "literal", "share"], [None, TRACTS[0], 0.125, 12.5, 0.125]]
    rows.append([None, TRACTS[1], 0.07, 7, 0.07])
    workbook = build_workbook({"Data": rows}, {"C3": "0.0%", "C4": "0%", "D3": '0.0"%"', "D4": r"0\%"})
    table = read_contents(tmp_path, {"a.xlsx": workbook, "b.csv": f"GEOID,poverty\n{TRACTS[2]},30.0%\n"})
    assert list_values(table, "poverty") == [12.5, 7, 30]
    assert (list_values(table, "literal"), list_values(table, "share")) == ([12.5, 7, None], [0.125, 0.07, None])


def test_a_percentage_has_the_same_scale_in_an_xls_workbook(tmp_path):
    sheet = (workbook := xlwt.Workbook()).add_sheet("Data")
    for column, (name, value, number_format) in enumerate(
        [("GEOID", TRACTS[0], "@"), ("poverty", 0.125, "0.0%"), ("share", 0.125, "0.000")]
    ):
        sheet.write(1, column + 1, name)
        sheet.write(2, column + 1, value, xlwt.easyxf(num_format_str=number_format))
    workbook.save(content := io.BytesIO())
    table = read_contents(tmp_path, {"a.xls": content.getvalue()})
    assert (list_values(table, "poverty"), list_values(table, "share")) == ([12.5], [0.125])


def test_an_ods_workbook_is_read_unless_it_has_percentage_cells(tmp_path):
    pyogrio.write_dataframe(pd.DataFrame({"GEOID": TRACTS[:1], "share": [0.125]}), tmp_path / "written.ods")
    with zipfile.ZipFile(tmp_path / "written.ods") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert list_values(read_contents(tmp_path, {"a.ods": build_zip(members)}), "share") == [0.125]
    members["content.xml"] = members["content.xml"].replace(b'type="float"', b'type="percentage"')
    with pytest.raises(TractlineError, match="percentage cells"):
        read_contents(tmp_path, {"a.ods": build_zip(members)})
