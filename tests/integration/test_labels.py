"""Codes that change their meaning, money, and the catalog."""

import gzip
import json
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from tractline.census.catalog import CATALOG
from tractline.census.codes import CODE, get_table_kind, is_average
from tractline.census.dollars import get_price_factor
from tractline.census.drift import validate_code_stability
from tractline.census.labels import is_money, is_same_measure
from tractline.census.metadata import VariableLabel
from tractline.census.puerto_rico import get_puerto_rico_code
from tractline.config.project import parse_config
from tractline.config.schema import Partition
from tractline.errors import TractlineError

BORN, CITIZENS = (
    "Percent!!PLACE OF BIRTH!!Total population!!Foreign born",
    "Percent!!U.S. CITIZENSHIP STATUS!!Foreign-born population",
)
MEAN = "Estimate!!INCOME AND BENEFITS (IN {} INFLATION-ADJUSTED DOLLARS)!!{}Mean household income (dollars)"
LABELS = {
    2015: {"DP02_0093P": BORN, "DP02_0094P": CITIZENS, "DP03_0063": MEAN.format(2015, "")},
    2020: {"DP02_0094P": BORN, "DP02_0095P": CITIZENS, "DP03_0063": MEAN.format(2020, "Total households!!")},
}


@pytest.fixture
def labeled_service(service):
    for vintage, labels in LABELS.items():
        service.add_labels(vintage, "/profile", labels)
        for number, code in enumerate(labels, 1):
            service.tables[vintage][[f"{code}E", f"{code}M"]] = 100 * number, 10
    return service


def test_a_drifting_code_is_rejected_before_any_pull_and_the_suggested_definition_works(directory, labeled_service):
    directory.write(
        'vintages = [2015, 2020]\ndollars = 2024\nregions.a.state = "DE"\n[variables]\nmean = "DP03_0063"\n'
    )
    message = directory.edit("mean =", 'born = "DP02_0094P"\nmean =').run_failing()
    assert BORN in message and CITIZENS in message and len(message.splitlines()) == 1
    assert not [target for target in labeled_service.requests if "get=" in target]
    suggested = message.partition("my_name = ")[2]
    assert suggested == '{ "2015" = "DP02_0093P", "2020" = "DP02_0094P" }'
    directory.edit('"DP02_0094P"', suggested).run()
    result = directory.sql("SELECT DISTINCT vintage, born, mean, mean_moe FROM tracts ORDER BY 1").to_numpy()
    factors = np.array([462.5 / 348.3, 462.5 / 380.8])
    np.testing.assert_allclose(result, np.c_[[2015, 2020], [100, 100], 300 * factors, 10 * factors])


def test_a_drifting_code_in_the_user_s_downloads_is_rejected_by_their_labels(directory):
    for vintage, labels in LABELS.items():
        rows = [["GEO_ID", "lon", "lat", *(f"{code}E" for code in labels)], ["Geography", "", "", *labels.values()]]
        rows.append(["1400000US10001040100", -75, 39, *[1] * len(labels)])
        pd.DataFrame(rows).to_csv(directory.path / f"ACSDP5Y{vintage}.DP02-Data.csv", header=False, index=False)
    region = 'regions.a = { files = "*.csv", coordinates = ["lon", "lat"], vintages = [2015, 2020] }'
    message = directory.write(f'{region}\nvariables.born = "DP02_0094P"').run_failing("--vintage", "2020")
    assert f'In 2015 it is "{CITIZENS}"' in message and '"2015" = "DP02_0093P"' in message


def test_the_search_covers_the_catalog_and_the_published_labels(directory, labeled_service):
    directory.write('vintages = [2015]\nregions.a.state = "DE"')
    result = directory.invoke_command("variables", "foreign", "born").output
    assert "pct_foreign_born" in result and "DP02_0093P" in result and "DP03_0063" not in result
    assert "DP02_0095P" in directory.invoke_command("variables", "citizenship", "--vintage", "2020").output
    offline = directory.invoke_command("variables", "rent", "--vintage", "1999")
    assert offline.exit_code == 0 and "median_rent" in offline.stdout and "not searched" in offline.stderr


@pytest.mark.parametrize(
    ("code", "label", "concept", "expected"),
    [
        ("B25058_001", "Estimate!!Median contract rent", "", True),
        ("B19049_002", "Estimate!!Total!!Under 25 years", "MEDIAN HOUSEHOLD INCOME (IN 2019 DOLLARS) BY AGE", True),
        ("B19001_002", "Estimate!!Total:!!Less than $10,000", "HOUSEHOLD INCOME (IN 2019 DOLLARS)", False),
        ("B25071_001", "Estimate!!Median gross rent as a percentage of household income", "", False),
        ("B08013_001", "Estimate!!Aggregate travel time to work (in minutes):", "", False),
        ("DP03_0061", "Estimate!!INCOME (IN 2019 INFLATION-ADJUSTED DOLLARS)!!$200,000 or more", "", False),
        ("S1903_C01_001", "Estimate!!Number!!HOUSEHOLD INCOME!!Households", "MEDIAN INCOME (IN 2024 DOLLARS)", False),
        ("S1903_C03_001", "Estimate!!Median income (dollars)!!HOUSEHOLD INCOME!!Households", "", True),
    ],
)
def test_amounts_are_money_and_counts_in_a_bracket_are_not(code, label, concept, expected):
    assert is_money(code, label, concept) == expected


def test_price_factors_round_trip():
    assert get_price_factor(2009, 2024, {}) * get_price_factor(2024, 2009, {}) == pytest.approx(1)
    assert get_price_factor(2000, 2000, {}) == 1


@pytest.mark.parametrize("vintage", range(2017, 2025))
def test_the_whole_catalog_resolves_in_every_vintage_from_2017(vintage):
    config = parse_config(f'vintages = [{vintage}]\ninclude = {list(CATALOG)}\nregions.a.state = "DE"')
    assert len(CATALOG) >= 50 and set(config.resolve(Partition("a", vintage), ()).variables) > set(CATALOG)


def test_no_table_of_counts_is_classified_as_one_of_averages():
    shares = [entry.source for entry in CATALOG.values() if entry.unit == "percent"]
    assert not [code for code in CODE.findall(" ".join(shares)) if is_average(code)]
    assert all(
        is_average(entry.source) for name, entry in CATALOG.items() if name.startswith("median") and not entry.signed
    )


def test_unemployment_before_2011_adds_up_each_of_26_blocks_once():
    part, whole = CATALOG["pct_unemployed"].definition["-2010"].split(",")
    lines = [np.array([int(code[-3:]) for code in CODE.findall(side)]) for side in (part, whole)]
    assert len(set(lines[0])) == 26 and (lines[0] - lines[1] == 2).all() and lines[0].max() == 172


@pytest.fixture(scope="module")
def profiles(data):
    labels = {}
    for path in (data / "acs/metadata").glob("acs5_*_profile_variables.json.gz"):
        entries = json.loads(gzip.decompress(path.read_bytes()))["variables"].items()
        labels[int(path.name[5:9])] = {
            name[:-1]: entry["label"] for name, entry in entries if get_table_kind(name[:-1])
        }
    downloads = pd.read_parquet(data / "acs/metadata/download_labels.parquet").query("year > 2019")
    for year, rows in downloads[downloads["code"].str.endswith("E")].groupby("year"):
        labels[year] = dict(zip(rows["code"].str[:-1], rows["label"], strict=True))
    return labels


def test_real_codes_drift_exactly_when_the_measure_moved(profiles, data):
    compared = 0
    for _, years in pd.read_csv(data / "acs/metadata/code_drift.csv").groupby("measure"):
        for first, second in permutations(years.itertuples(), 2):
            if first.code in profiles[second.year]:
                compared += 1
                same = is_same_measure(first.code, profiles[first.year], profiles[second.year])
                assert same == (first.code == second.code), (first, second)
    assert compared > 2000


@pytest.mark.parametrize("vintage", range(2009, 2020))
def test_exactly_the_real_profile_lines_that_differ_in_puerto_rico_are_rejected(profiles, vintage):
    labels = {code: VariableLabel(label, "") for code, label in profiles[vintage].items()}
    # Residence a year ago, place of birth, and year of entry. 2019 inserts a line above them.
    different = {line + (vintage == 2019) for line in [*range(80, 86), *range(88, 92), *range(96, 103)]}
    codes = [code for code in labels if code.startswith("DP02_")]
    assert len(codes) >= 298
    for code in codes:
        if int(code[5:9]) in different:
            with pytest.raises(TractlineError, match="no line of Puerto Rico"):
                get_puerto_rico_code(code, lambda: labels)
        else:
            assert get_puerto_rico_code(code, lambda: labels) == code.replace("DP02", "DP02PR")


def test_the_definition_suggested_for_a_real_code_is_the_known_one(profiles):
    with pytest.raises(TractlineError) as raised:
        validate_code_stability({"DP02_0094P": range(2012, 2021)}, lambda code, vintage: profiles[vintage])
    assert str(raised.value).endswith('{ "2012-2018" = "DP02_0092P", "2019" = "DP02_0093P", "2020" = "DP02_0094P" }')


def test_the_catalog_s_race_lines_have_the_published_labels(data):
    for vintage in (2019, 2022):
        labels = pd.read_csv(data / f"acs/formats/ACSDT5Y{vintage}.B03002-Data.csv", nrows=1).iloc[0]
        words = {"white": "White", "black": "Black", "native": "American Indian", "asian": "Asian"}
        for name, word in {**words, "pacific_islander": "Native Hawaiian", "multiracial": "Two or more"}.items():
            assert f"Not Hispanic or Latino:!!{word}" in labels[f"{CATALOG[name].source}E"]
        assert labels[f"{CATALOG['hispanic'].source}E"].endswith("!!Hispanic or Latino:")
