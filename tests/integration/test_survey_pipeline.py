"""Survey error through `tractline run`."""

import dagster as dg
import numpy as np
import pandas as pd
import pytest

from tests.support.dagster_runs import materialize
from tests.support.helpers import ProjectDirectory, build_grid

STUDY = """
[regions.town]
files = ["table.csv"]
boundaries = "shapes.gpkg"
id = "id"
vintages = [2020]
[variables]
pct_poor = "100 * poor / people * (side != 'none')"
[segregation]
groups = ["white", "black"]
[models.rent]
formula = "rent ~ pct_poor + hazy"
[clusters.types]
variables = ["rent", "pct_poor"]
k = 3
"""


def write_table(directory, **changes):
    rng, size = np.random.default_rng(0), 64
    counts = {name: rng.integers(100, 900, size) for name in ("B03002_003E", "B03002_004E", "poor")}
    table = pd.DataFrame({"id": build_grid(8, 8).index, **counts, "people": 2000, "side": "east"})
    table = table.assign(rent=2000 - table["poor"] + rng.normal(0, 150, size), hazy=rng.normal(50, 5, size))
    margins = dict(B03002_003M=90, B03002_004M=90, poor_moe=100, people_moe=150, rent_moe=80, hazy_moe=7)
    table.assign(**margins | changes).to_csv(directory.path / "table.csv", index=False)


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    directory = ProjectDirectory(tmp_path_factory.mktemp("town")).write(STUDY)
    build_grid(8, 8).rename_axis("id").to_file(directory.path / "shapes.gpkg")
    return directory


def count_results(directory):
    columns = {"segregation": "low", "coefficients": "survey_std_error", "clusters": "stability"}
    return [directory.query_value(f"SELECT count({column}) FROM {table}") for table, column in columns.items()]


def test_every_result_carries_survey_error_and_an_unreliable_variable_only_warns(town):
    write_table(town)
    result = materialize(town, dg.MultiPartitionKey({"region": "town", "vintage": "2020"}))
    [warning] = [check for check in result.get_asset_check_evaluations() if not check.passed]
    assert result.success and warning.severity == dg.AssetCheckSeverity.WARN and "hazy" in warning.description
    assert count_results(town) == [9, 3, 64]
    # In 64 rows, the part of the variance of hazy that is not noise is within sampling error.
    assert town.query_value("SELECT count(estimate_corrected) FROM coefficients") == 0
    [(severity, problem)] = town.sql("SELECT severity, problem FROM checks WHERE NOT passed").to_numpy()
    assert severity == "warning" and "hazy" in problem and "rent" not in problem
    expected = 1 - (80 / 1.645) ** 2 / town.query_value("SELECT var_samp(rent) FROM tracts")
    assert town.query_value("SELECT reliability FROM reliability WHERE variable = 'rent'") == pytest.approx(expected)


def test_a_change_of_margins_recomputes_only_the_analyses_that_depend_on_them(town):
    write_table(town)
    town.run()
    runs, query = town.get_run_ids_by_asset(), "SELECT survey_std_error FROM coefficients WHERE term = 'pct_poor'"
    before = town.query_value(query)
    write_table(town, poor_moe=200)
    assert "Too unreliable to model here, for their margins of error: hazy." in town.run()
    recomputed = runs.index[runs != town.get_run_ids_by_asset()[runs.index]]
    assert {name for name in recomputed if "/" in name} == {"models/rent", "clusters/types"}
    assert town.query_value(query) > before


def test_survey_error_false_disables_replicates(town):
    write_table(town)
    town.write("survey_error = false" + STUDY).run()
    assert count_results(town) == [0, 0, 0]
    town.write(STUDY)
