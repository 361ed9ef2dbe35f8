"""The keyword search behind `tractline variables`."""

import pytest

from tractline.census.catalog import CATALOG
from tractline.census.search import count_matches, search_catalog


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("commute", "pct_transit"),
        ("renters", "pct_renter"),
        ("incomes", "median_income"),
        ("home values", "median_value"),
        ("vacancies", "pct_vacant"),
        ("educated", "pct_college"),
        ("cars", "pct_no_vehicle"),
        ("seniors", "pct_65_plus"),
        ("unempl", "pct_unemployed"),
        ("b19013", "median_income"),
    ],
)
def test_a_word_matches_by_prefix_stem_or_synonym(query, expected):
    names, match_count = search_catalog(query.split())
    assert expected in names and match_count == len(query.split()) and "median_age" not in names


def test_a_word_does_not_match_the_middle_of_another():
    assert count_matches(["rent"], "Single parent") == 0


def test_a_partial_match_has_the_entries_with_the_most_words():
    assert search_catalog(["median", "rent", "zebra"]) == (["median_rent"], 2)
    assert search_catalog(["zebra"]) == ([], 0)
    assert search_catalog([]) == (list(CATALOG), 0)
