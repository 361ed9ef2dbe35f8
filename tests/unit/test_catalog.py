"""The catalog's lines against the Bureau's table shells, its first vintages, and its labels."""

import numpy as np
import pandas as pd
import pytest

from tractline.census.catalog import CATALOG, CATALOG_LINES
from tractline.census.codes import CODE
from tractline.census.dollar_brackets import is_dollar_bracket
from tractline.census.margins import Estimate
from tractline.config.project import parse_config
from tractline.errors import TractlineError
from tractline.expressions.evaluation import evaluate_expression
from tractline.expressions.syntax import parse_expression

FIRST_VINTAGES = {"pct_disability": 2012, "pct_uninsured": 2013, "pct_limited_english": 2016, "pct_broadband": 2017}


@pytest.fixture(scope="module")
def titles(data):
    """The title of each line, with one column for each vintage from 2020 to 2024."""
    lines = pd.read_parquet(data / "acs/recent_formats/acs5_detailed_lines_2020_2024.parquet")
    lines["code"] = lines["table_id"] + "_" + lines["column_id"].str[-3:]
    return lines[lines["code"].str.fullmatch(CODE.pattern)].pivot(index="code", columns="year", values="column_title")


def find_codes(titles, table, pattern):
    """Return the lines of `table` whose title matches `pattern`, and assert that all vintages agree."""
    matches = titles.filter(regex=f"^{table}_", axis=0).apply(lambda column: column.str.match(pattern))
    assert matches.any(axis=1).equals(matches.all(axis=1))
    return list(matches.index[matches.all(axis=1)])


def parse_project(names, vintage, geography="tract"):
    return parse_config(f'vintages = {vintage}\ninclude = {names}\nregions.a = {{state="DE", geography="{geography}"}}')


def test_every_line_is_published_in_every_recent_vintage(titles):
    assert titles.loc[list(CATALOG_LINES)].notna().all(axis=None)


@pytest.mark.parametrize(
    ("name", "table", "pattern"),
    [
        ("pct_uninsured", "B27010", "No health insurance"),
        ("pct_disability", "B18101", "With a disability"),
        ("pct_limited_english", "C16002", "Limited English"),
        ("pct_broadband", "B28002", "Broadband of any type"),
    ],
)
def test_a_share_sums_exactly_the_lines_with_its_title(titles, name, table, pattern):
    assert CODE.findall(CATALOG[name].source) == [*find_codes(titles, table, pattern), f"{table}_001"]


def test_single_parents_are_a_share_of_families_with_children(titles):
    numerator, denominator = map(CODE.findall, CATALOG["pct_single_parent"].source.split(","))
    assert denominator == find_codes(titles, "B11003", "With own children")
    parents = [titles.index[titles.index.get_loc(code) - 1] for code in numerator]
    assert parents == find_codes(titles, "B11003", ".*no spouse present")


@pytest.mark.parametrize(
    ("name", "high_table", "low_table"), [("ice_income", "B19001", "B19001"), ("ice_race_income", "B19001H", "B19001B")]
)
def test_ice_subtracts_incomes_under_25000_from_those_over_100000(titles, name, high_table, low_table):
    privileged, deprived = map(CODE.findall, CATALOG[name].source.split("-"))
    assert privileged == find_codes(titles, high_table, r"\$\d{3},000")
    assert deprived == [*find_codes(titles, low_table, r"Less than|\$(10|15|20),000"), "B19001_001"]


def test_a_line_is_a_dollar_bracket_if_its_title_or_an_ancestor_s_has_an_amount(data):
    lines = pd.read_parquet(data / "acs/recent_formats/acs5_detailed_lines_2020_2024.parquet").query("year == 2024")
    has_amount, expected = {}, {}
    for row in lines.itertuples():
        has_amount[row.column_id] = "$" in row.column_title or has_amount.get(row.parent_column_id, False)
        if CODE.fullmatch(code := f"{row.table_id}_{row.column_id[-3:]}"):
            expected[code] = has_amount[row.column_id]
    assert [code for code, is_bracket in expected.items() if is_dollar_bracket(code) != is_bracket] == []
    nominal = [name for name, entry in CATALOG.items() if any(map(expected.get, CODE.findall(entry.source)))]
    assert nominal == ["ice_income", "ice_race_income"]
    assert is_dollar_bracket("DP03_0061P", "Percent!!INCOME AND BENEFITS!!Total households!!$200,000 or more")
    assert not is_dollar_bracket("DP03_0062", "Estimate!!Total households!!Median household income (dollars)")


def test_the_margin_of_ice_matches_simulated_counts():
    means = {"B03002_003": 2400.0, "B03002_004": 400.0, "B03002_001": 3200.0}
    lines = {code: Estimate.from_values(np.array([n]), 1.645 * n**0.5, line=code) for code, n in means.items()}
    ice = evaluate_expression(parse_expression(CATALOG["ice_race"].source), lines.__getitem__, 1)
    white, black, other = np.random.default_rng(0).poisson([2400, 400, 400], (50_000, 3)).T
    assert ice.value[0] == 0.625
    assert ice.moe[0] == pytest.approx(1.645 * ((white - black) / (white + black + other)).std(), rel=0.02)


@pytest.mark.parametrize(("name", "vintage"), FIRST_VINTAGES.items())
def test_a_variable_is_rejected_before_its_first_vintage(name, vintage):
    assert parse_project([name], vintage).partitions
    with pytest.raises(TractlineError, match=f'"{name}".* begins with {vintage}, so {vintage - 1} does not'):
        parse_project([name], vintage - 1)


@pytest.mark.parametrize("vintage", range(2010, 2017))
def test_the_other_variables_resolve_in_early_vintages(vintage):
    assert parse_project([name for name in CATALOG if name not in FIRST_VINTAGES], vintage).partitions


def test_disability_is_rejected_for_block_groups():
    with pytest.raises(TractlineError, match="not published for block groups"):
        parse_project(["pct_disability"], 2023, "block group")


def test_labels_are_short_and_distinct():
    labels = [entry.label for entry in CATALOG.values()]
    assert len(set(labels)) == len(labels) and max(map(len, labels)) <= 42
