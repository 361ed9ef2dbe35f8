"""The workbook and the regression tables, from a project whose text looks like formulas and markup."""

import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from tests.support.helpers import ProjectDirectory, build_grid
from tractline.exports import spreadsheet

LABEL = r'=HYPERLINK("x") <b>&amp; 5% $_#{~^ \input{x}'
PROJECT = f"""
vintages = [2015, 2020]
include = ["total_population", "median_income"]
[regions.town]
files = "town_{{vintage}}.csv"
boundaries = "town.gpkg"
[labels]
a = '{LABEL}'
[areas.History]
lookup = "wards.csv"
id = "ward"
[models.outcome]
formula = "y ~ a:b + log(median_income) + a + C(kind)"
estimators = ["lag", "ols", "stepwise"]
[panel_models.within]
formula = "y ~ a"
[panel]
averages = ["y", "a"]
[models.by_kind]
formula = "y ~ a"
fixed_effects = "kind"
row_weights = "total_population"
"""


def simulate_table(vintage):
    random = np.random.default_rng(vintage)
    table = pd.DataFrame(random.normal(size=(36, 3)), columns=["a", "b", "y"])
    table["y"] += 2 * table["a"]
    table["GEOID"] = [f"0800100{number:02d}00" for number in range(1, 37)]
    table["kind"] = ["=1+1", "007", "<r>x</r>"] * 12
    table["B01003_001E"], table["B01003_001M"] = random.integers(1000, 2000, 36), 100
    table["B19013_001E"], table["B19013_001M"] = random.integers(40_000, 90_000, 36), 5000
    table.loc[0, ["B19013_001E", "B19013_001M"]] = 250_001, -333333333
    table.loc[1, "B19013_001M"] = 80_000
    return table


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    directory = ProjectDirectory(tmp_path_factory.mktemp("exports"))
    for vintage in (2015, 2020):
        (table := simulate_table(vintage)).to_csv(directory.path / f"town_{vintage}.csv", index=False)
    build_grid(6, 6).set_axis(table["GEOID"]).reset_index().to_file(directory.path / "town.gpkg")
    table[["GEOID"]].assign(ward=["10", "9"] * 18).to_csv(directory.path / "wards.csv", index=False)
    directory.write(PROJECT).run()
    return directory


def export_file(project, path, *arguments):
    result = project.invoke_command("export", str(path), *arguments)
    assert result.exit_code == 0, result.output
    return path


@pytest.fixture(scope="module")
def workbook(project):
    return openpyxl.load_workbook(export_file(project, project.path / "all.xlsx"))


def find_rows(sheet, first_value):
    return [row for row in sheet.iter_rows() if row[0].value == first_value]


def find_column(sheet, heading):
    return next(cell.column - 1 for row in sheet.iter_rows() for cell in row if cell.value == heading)


def test_the_profile_has_each_vintage_s_total_and_margin(workbook):
    [row] = [row for row in workbook["Profile"].iter_rows(values_only=True) if row[1] == "people"]
    totals = [simulate_table(vintage)["B01003_001E"].sum() for vintage in (2015, 2020)]
    assert row[2:] == pytest.approx([totals[0], 600, totals[1], 600])


def test_an_average_of_medians_has_no_margin(project, workbook):
    query = "SELECT count(moe) FROM area_estimates WHERE area_set = 'History' AND method = 'averaged'"
    sheet = workbook["History 2"]
    column = find_column(sheet, "Median household income (dollars)")
    assert project.query_value(query) and find_rows(sheet, "Area")[0][column].value == "Value"


def test_printed_pages_divide_neither_a_heading_nor_a_note():
    headings = [[spreadsheet.build_heading("a"), *[spreadsheet.build_heading("b", span=2)] * 4]]
    sheet = spreadsheet.Sheet("s", "s", [20, *[25] * 8], [], 0, headings, ["note"], key_column_count=1)
    assert spreadsheet._list_page_breaks(sheet) == [5] and sheet.preamble[1][0].span == 5


def test_areas_have_a_legal_sheet_name_and_are_in_numeric_order(workbook):
    rows = list(workbook["History 2"].iter_rows(values_only=True))[-2:]
    counts = simulate_table(2020)["B01003_001E"]
    assert [(row[0], row[4]) for row in rows] == [("9", counts[1::2].sum()), ("10", counts[::2].sum())]


def test_tracts_keep_leading_zeros_and_mark_censored_and_unreliable_values(workbook):
    sheet = workbook["Tracts"]
    column = find_column(sheet, "Median household income (dollars)")
    censored, unreliable, firm = (find_rows(sheet, f"08001000{number}00")[1][column] for number in (1, 2, 3))
    assert firm.value == simulate_table(2020)["B19013_001E"][2]
    assert [cell.number_format for cell in (censored, firm)] == ['$#,##0"†"', "$#,##0"]
    assert unreliable.font.color.rgb == "FF808080" != firm.font.color.rgb


def test_change_has_both_values_and_the_dollar_year(workbook):
    rows = {row[3].value: row for row in find_rows(workbook["Change in tracts"], "08001000300")}
    earlier, later = (simulate_table(vintage)["B01003_001E"][2] for vintage in (2015, 2020))
    assert [cell.value for cell in rows["people"][4:9]] == [2015, 2020, earlier, later, later - earlier]
    assert "2020 dollars" in rows


def test_no_text_becomes_a_formula_or_a_number(workbook):
    cells = [cell for sheet in workbook for row in sheet.iter_rows() for cell in row if cell.value is not None]
    assert {cell.data_type for cell in cells} == {"s", "n"} and not any(cell.hyperlink for cell in cells)
    assert {LABEL, "=1+1", "007", "<r>x</r>"} <= {cell.value for cell in cells}


def test_the_sources_of_one_vintage_include_those_of_its_change(project, tmp_path):
    workbook = openpyxl.load_workbook(export_file(project, tmp_path / "a.xlsx", "--vintage", "2020"))
    assert {"town_2015.csv", "town_2020.csv", "wards.csv"} <= {row[0].value for row in workbook["Sources"]}
    assert len(find_rows(workbook["Tracts"], "08001000100")) == 1


def test_a_model_s_table_equals_statsmodels_in_the_formula_s_order(project, tmp_path):
    path = export_file(project, tmp_path / "a.xlsx", "--model", "outcome", "--vintage", "2020")
    sheet = openpyxl.load_workbook(path)["outcome"]
    labels = [row[0].value for row in sheet.iter_rows(min_row=4) if row[0].value]
    interaction = f"{LABEL} \N{MULTIPLICATION SIGN} b"
    assert labels[:4] == ["Intercept", interaction, "Median household income (dollars, log)", LABEL]
    assert labels[4:6] == ["kind: <r>x</r>", "kind: =1+1"] and labels[6].endswith("(rho)")
    peer = smf.ols("y ~ a:b + np.log(B19013_001E) + a + C(kind)", simulate_table(2020)).fit()
    column = find_column(sheet, "Ordinary least squares")
    estimate = find_rows(sheet, LABEL)[0][column]
    assert column == 2 and estimate.number_format == '#,##0.00"***"'
    assert (estimate.value, estimate.offset(1).value) == pytest.approx((peer.params["a"], peer.bse["a"]))
    assert [find_rows(sheet, name)[0][column].value for name in ("N", "R²")] == pytest.approx([36, peer.rsquared])


def test_fixed_effects_are_one_row(workbook):
    labels = [row[0].value for row in workbook["Model - By kind"].iter_rows(min_row=5) if row[0].value]
    assert labels[:2] == [LABEL, "N"] and {"Fixed effects: kind", "Weighted by: total_population."} <= set(labels)
    assert any(label.endswith("(HC1).") for label in labels)


def test_a_panel_model_has_its_slopes_and_states_its_effects_and_clusters(workbook):
    sheet = workbook["Model - Within"]
    labels = [row[0].value for row in sheet.iter_rows(min_row=4) if row[0].value]
    assert labels[:2] == [LABEL, "N"] and "Fixed effects: area and vintage" in labels
    assert labels[-1].endswith("clustered by area.")
    changes = simulate_table(2020)[["y", "a"]] - simulate_table(2015)[["y", "a"]]
    assert find_rows(sheet, LABEL)[0][1].value == pytest.approx(smf.ols("y ~ a", changes).fit().params["a"])


def test_html_escapes_labels_and_groups_columns_by_vintage(project, tmp_path):
    page = export_file(project, tmp_path / "a.html", "--model", "outcome").read_text()
    table = ElementTree.fromstring(page[page.index("<table>") : page.index("</table>")] + "</table>")
    assert [(cell.text, cell.get("colspan")) for cell in table.findall("thead/tr[1]/th")] == [
        ("2015", "3"),
        ("2020", "3"),
    ]
    assert LABEL in [cell.text for cell in table.iter("th")] and not table.findall(".//b")


def test_latex_escapes_labels_and_continues_a_wide_table(project, tmp_path):
    text = export_file(project, tmp_path / "a.tex", "--model", "outcome").read_text()
    assert r"\&amp; 5\% \$\_\#\{\textasciitilde{}\textasciicircum{} \textbackslash{}input\{x\}" in text
    assert text.count(r"\begin{table}") == 2 and text.count(r"\multicolumn{3}{c}") == 2  # One vintage in each.


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles(project, tmp_path):
    export_file(project, tmp_path / "a.tex", "--model", "outcome")
    (tmp_path / "b.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{a}\end{document}"
    )
    result = subprocess.run(["pdflatex", "-interaction=nonstopmode", "b"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_a_sheet_past_the_row_limit_is_refused_before_any_row_is_written(project, tmp_path, monkeypatch):
    monkeypatch.setattr(spreadsheet, "MAX_ROWS", 60)
    monkeypatch.delattr(spreadsheet, "_SheetWriter")
    result = project.invoke_command("export", str(tmp_path / "a.xlsx"))
    assert result.exit_code == 1 and '"Tracts" would have 72 rows' in result.output and "geoparquet" in result.output
    assert not list(tmp_path.iterdir())


def test_named_tables_are_written_as_they_are_stored(project, tmp_path):
    sheets = pd.read_excel(export_file(project, tmp_path / "a.xlsx", "--table", "coefficients"), None, header=3)
    assert list(sheets) == ["coefficients", "Variables", "Sources"]
    np.testing.assert_allclose(sheets["coefficients"]["estimate"], project.sql("FROM coefficients")["estimate"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.tex"], "Name its model with --model"),
        (["a.csv", "--model", "outcome"], "ends in .tex, .html or .xlsx"),
        (["a.html", "--model", "outcom"], 'Did you mean "outcome"'),
        (["a.xlsx", "--model", "outcome", "--table", "tracts"], "Remove --table"),
        (["all.xlsx"], "add --overwrite"),
        (["wards.csv", "--overwrite", "--format", "xlsx"], "is a name for csv"),
        (["saved/a.xlsx", "--overwrite"], "belongs to the project"),
        (["link.xlsx", "--overwrite", "--model", "outcome"], "belongs to the project"),
    ],
)
def test_invalid_exports_are_refused(project, workbook, arguments, message):
    if not (link := project.path / "link.xlsx").exists():
        link.symlink_to("wards.csv")
    result = project.invoke_command("export", str(project.path / arguments[0]), *arguments[1:])
    assert result.exit_code == 1 and message in result.output
