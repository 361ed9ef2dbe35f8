"""The kind of an ACS line, and the reliability of a variable."""

import numpy as np
import pandas as pd
import pytest

from tractline.cleaning.survey import build_reliability_table
from tractline.cleaning.variables import get_code_kind


@pytest.mark.parametrize(
    ("code", "label", "expected"),
    [
        ("B08301_010", "", "count"),
        ("B25103_001", "", "median"),
        ("B19301_001", "", "average"),
        ("DP02_0068P", "", "ratio"),
        ("DP04_0089", "Estimate!!VALUE!!Owner-occupied units!!Median (dollars)", "median"),
        ("DP04_0079", "Estimate!!OCCUPANTS PER ROOM!!Occupied housing units!!1.51 or more", "count"),
        ("DP04_0089", "", "unknown"),
        ("S1701_C03_001", "Estimate!!Percent below poverty level!!Population", "ratio"),
        ("S1901_C01_001", "Estimate!!Households!!Total", "count"),
        ("S1901_C01_011", "Estimate!!Households!!Total!!$200,000 or more", "ratio"),
        ("S0801_C01_003", "Estimate!!Total!!Workers 16 years and over!!Car, truck, or van!!Drove alone", "unknown"),
    ],
)
def test_the_kind_of_a_line_follows_its_code_and_label(code, label, expected):
    assert get_code_kind(code, label) == expected


def test_a_detailed_table_is_a_count_unless_its_title_names_another_statistic(data):
    tables = pd.read_parquet(data / "acs/recent_formats/acs5_detailed_tables_2020_2024.parquet")
    tables = tables[tables["table_id"].str.fullmatch(r"[BC]\d{5}[A-I]?(PR)?")]
    pattern = r"(?i)\b(?:median|mean|average|per capita|index|quartile|quintile|rates?)\b"
    is_count = tables["table_id"].map(lambda table: get_code_kind(f"{table}_001", None) == "count")
    assert tables["table_id"][is_count == tables["table_title"].str.contains(pattern)].tolist() == []


def test_one_nearly_empty_tract_does_not_decide_reliability():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"estimate": rng.normal(50, 15, 2000) + rng.normal(0, 5, 2000), "moe": 5 * 1.645, "cv": 0.1})
    with_outlier = pd.concat([rows, pd.DataFrame({"estimate": [0.0], "moe": 1537.0})], ignore_index=True)
    actual = build_reliability_table({"without": rows, "with": with_outlier})
    assert actual["reliability"].tolist() == pytest.approx([15**2 / (15**2 + 5**2)] * 2, abs=0.01)
