"""Segregation intervals on real tracts, and income segregation through `tractline run`."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from benchmarks import surveys
from tests.support.helpers import build_grid
from tractline.methods import measure_segregation
from tractline.methods.segregation.rank_order import compute_rank_order_h

BRACKETS = [f"B19001_{line:03d}" for line in range(2, 18)]
REGION = 'vintages = [2015, 2020]\n[regions.delaware]\nstate = "DE"\n'


def test_the_interval_of_a_rare_group_sampled_by_household_covers_the_truth(data):
    population, rng = surveys.load_counts("Denver")[0].sum(axis=1).to_numpy(), np.random.default_rng(0)
    truth, rows = surveys.plant_group(population, rng.normal(size=len(population)), 0.004, 0.26), []
    for _ in range(25):
        counts, margins = (pd.DataFrame(part).add_prefix("g") for part in surveys.draw_equal_weights(rng, truth, None))
        rows.append(measure_segregation(counts, list(counts), margins=margins).indices[:1])
    actual = pd.concat(rows)
    assert ((actual["low"] <= 0.26) & (actual["high"] >= 0.26)).mean() >= 0.85
    assert (actual["value"] > 0.45).all() and not actual["determined"].any()


@pytest.mark.parametrize("groups", [("white", "black"), ("white", "black", "asian")])
def test_intervals_do_not_depend_on_the_order_of_groups(data, groups):
    table = pd.read_parquet(data / "acs/metros/tracts_2015_2019.parquet").query(
        "year == 2019 and region == 'Iowa City'"
    )
    counts, margins = (pd.DataFrame({name: table[surveys.GROUPS[name] + end] for name in groups}) for end in "EM")
    results = []
    for order in permutations(groups):
        rows = measure_segregation(counts, order, margins=margins).indices
        names = rows["groups"].where(rows["measure"] == "exposure", rows["groups"].str.split(",").map(sorted).map(str))
        results.append(rows.set_index(["measure", names]).sort_index()[["value_corrected", "low", "high"]].to_numpy())
    assert all(result == pytest.approx(results[0], abs=1e-12) for result in results[1:])


def test_the_name_of_an_income_table_gives_its_rank_order_index_in_each_vintage(service, directory):
    rng = np.random.default_rng(0)
    for table in service.tables.values():
        counts = rng.poisson(90 * np.exp(np.outer(rng.normal(size=len(table)), np.linspace(-1, 1, 16))))
        table[[f"{code}E" for code in BRACKETS]] = counts
        table[[f"{code}M" for code in BRACKETS]] = (6 * np.sqrt(counts)).round() + 1
    sections = """
[segregation]
groups = ["white", "black"]
brackets = "B19001"
[segregation.income]
brackets = "b19001"
within = "county"
"""
    directory.write("report = true\n" + REGION + sections).run()
    actual = directory.sql("FROM segregation WHERE measure = 'rank_order_h'")
    assert len(actual) == 8 and actual["determined"].all()
    assert ((actual["low"] < actual["value_corrected"]) & (actual["value_corrected"] < actual["value"])).all()
    counts = directory.sql(f"SELECT {', '.join(BRACKETS)} FROM tracts WHERE vintage = 2020").dropna()
    regional = actual[(actual["vintage"] == 2020) & actual["area"].isna()]
    assert regional["value"].tolist() == pytest.approx([compute_rank_order_h(counts.to_numpy(float))] * 2)
    assert directory.sql("SELECT DISTINCT analysis FROM index_change")["analysis"].tolist() == ["segregation"]
    assert set(directory.sql("SELECT variable FROM reliability")["variable"]).isdisjoint(BRACKETS)

    directory.write(REGION + '[segregation]\nbrackets = ["B19001_002", "B19001_003", "pct_white"]')
    assert 'brackets takes counts, and "pct_white" is of kind ratio' in directory.run_failing()


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ('brackets = "B19013"', 'write "B19001" for household income'),
        ('brackets = ["B19001_001", "B19001_002", "B19001_003"]', '"B19001_001" is the total of its table'),
        ('brackets = "B19001"\nradii_km = 2', "radii_km: this has no effect without groups"),
        ('within = "county"', 'add groups, as in ["white", "black"], or brackets'),
    ],
)
def test_invalid_brackets_are_errors_that_name_the_fix(directory, keys, expected):
    assert expected in directory.write(f"{REGION}[segregation]\n{keys}").run_failing()


def test_brackets_are_found_in_columns_of_another_letter_case(directory):
    counts = np.random.default_rng(0).integers(5, 99, (3, 16))
    shapes = build_grid(4, 4).rename_axis("id").reset_index().assign(Low=counts[0], Mid=counts[1], High=counts[2])
    shapes.to_file(directory.path / "a.geojson")
    region = 'regions.a = { files = "a.geojson", id = "id", vintages = [2020] }\n'
    directory.write(region + 'segregation.brackets = ["low", "mid", "high"]').run()
    assert 0 < directory.query_value("SELECT value FROM segregation WHERE measure = 'rank_order_h'") < 1
