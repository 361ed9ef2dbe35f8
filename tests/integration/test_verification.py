"""`tractline verify`: agreement on an awkward map, detection of wrong results, and the lifetime of its table."""

import shutil
import subprocess
import sys

import dagster as dg
import duckdb
import numpy as np
import pandas as pd
import pytest
import shapely

from tests.support.helpers import ProjectDirectory, build_grid
from tractline.config.project import load_project
from tractline.pipelines import build_definitions
from tractline.pipelines.execution.instance import open_instance
from tractline.pipelines.verification import add_verification
from tractline.verification import local_models, regression
from tractline.verification.assets import verify_asset
from tractline.verification.results import PartitionResults

BASE = """
vintages = [2020]
[regions.grid]
files = "grid.gpkg"
id = "id"
[models.plain]
formula = "y ~ a + b"
estimators = ["ols", "lag", "error", "ridge"]
"""
ANALYSES = """
[weights.near]
kind = "knn"
k = 6
[weights.band]
kind = "distance"
km = 1.5
[models.terms]
formula = "y ~ a * C(kind) + I(2 * a) + lag(b) + year + I(year^2)"
estimators = ["ols", "slx", "durbin", "durbin_error"]
lagged = "a"
standard_errors = "hc1"
weights = "rook"
[models.pooled]
formula = "y ~ scale(a) + b"
estimators = ["ols", "error"]
regimes = "half"
standard_errors = "hc3"
weights = "band"
[models.separate]
formula = "y ~ a"
estimators = ["ols", "lag"]
fixed_effects = "kind"
regimes = { by = "half", fit = "separate" }
standard_errors = "hc0"
weights = "near"
[models.weighted]
formula = "y ~ a + b"
row_weights = "people"
standard_errors = "cluster"
cluster_by = "year"
[models.local]
formula = "y ~ a"
estimators = ["gwr", "mgwr"]
[models.counts]
formula = "events ~ a"
estimators = "gwr"
gwr = { family = "poisson", exposure = "people", kernel = "gaussian", adaptive = false, bandwidth = 4000 }
[models.rates]
formula = "events ~ a + year"
estimators = ["poisson", "negative_binomial", "binomial"]
exposure = "people"
regimes = "half"
binomial = { overdispersion = "quasi" }
[models.dispersed]
formula = "I(events * (1 + (b > 0))) ~ a"
estimators = ["poisson", "negative_binomial", "lasso", "ridge", "pcr"]
fixed_effects = "kind"
regimes = { by = "half", fit = "separate" }
[clusters.types]
variables = ["a", "b", "y"]
components = 2
k = [2, 4]
[clusters.slopes]
method = "kmeans"
model = "local"
k = 3
"""


def write_grid(directory):
    """Write a grid, whose nearest neighbors are tied, with an island and a missing value."""
    frame = build_grid(9, 9).rename_axis("id").reset_index()
    frame.loc[0, "geometry"] = shapely.affinity.translate(frame.geometry[0], -1500)
    random, index = np.random.default_rng(0), np.arange(81)
    frame[["a", "b"]] = random.normal(size=(81, 2))
    frame["y"] = 50 + frame["a"] * (1 + index / 40) + np.sin(index / 12) + random.normal(size=81) / 2
    frame["kind"], frame["half"] = random.choice(["x:f1", "y", "z"], 81), np.where(index < 40, "south", "north")
    frame["year"], frame["people"] = random.integers(1990, 2010, 81), random.integers(500, 900, 81)
    frame["events"] = random.poisson(frame["people"] * np.exp(0.3 * frame["a"] - 4))
    frame.loc[40, "b"] = np.nan
    frame.to_file(directory.path / "grid.gpkg")
    return directory


@pytest.fixture(scope="module")
def verified(tmp_path_factory):
    directory = write_grid(ProjectDirectory(tmp_path_factory.mktemp("verified")))
    directory.write(BASE + ANALYSES).run()
    result = directory.invoke_command("verify")
    assert result.exit_code == 0, result.output
    return directory


@pytest.fixture(scope="module")
def small_project(tmp_path_factory):
    directory = write_grid(ProjectDirectory(tmp_path_factory.mktemp("small")))
    directory.write(BASE).run()
    assert directory.invoke_command("verify").exit_code == 0
    return directory


@pytest.fixture
def project(directory, small_project):
    return directory.copy_from(small_project)


def verify_edited_asset(verified, tmp_path, asset, statement=None):
    """Return the comparisons of `asset` in a copy of the warehouse to which `statement` is applied."""
    with duckdb.connect(shutil.copyfile(verified.path / "warehouse.duckdb", tmp_path / "copy.duckdb")) as connection:
        if statement:
            assert connection.execute(statement).fetchone()[0]
        results = PartitionResults(connection, "grid", 2020, verified.path)
        return verify_asset(results, results.lineage.assets[asset])


def get_check_results(project):
    with open_instance(load_project(project.path)) as instance:
        records = instance.get_run_records(dg.RunsFilter(job_name="verify"), limit=1)
        events = instance.all_logs(records[0].dagster_run.run_id, of_type=dg.DagsterEventType.ASSET_CHECK_EVALUATION)
    evaluations = [event.dagster_event.event_specific_data for event in events]
    return {evaluation.check_name: evaluation.passed for evaluation in evaluations}


def test_every_method_agrees_and_only_known_differences_are_skipped(verified):
    rows = verified.sql("FROM verification")
    assert set(rows.query("passed == True")["method"]) == {
        *("queen", "rook", "knn", "distance", "kmeans", "gwr", "mgwr"),
        *("ols", "slx", "lag", "error", "durbin", "durbin_error"),
        *("poisson", "negative_binomial", "binomial", "ridge", "lasso"),
    }
    skipped = rows[rows["passed"].isna()]
    assert sorted(skipped["asset"] + " " + skipped["method"] + " " + skipped["quantity"]) == [
        "models/counts gwr p_value, corrected_alpha",
        "models/counts gwr std_error",
        "models/dispersed pcr all",
        "models/local gwr p_value, corrected_alpha",
        "models/local mgwr p_value, corrected_alpha",
        "models/pooled ols std_error, p_value",
        "models/weighted ols std_error, p_value",
    ]
    assert skipped["note"].notna().all() and skipped["max_difference"].isna().all()
    assert get_check_results(verified) == dict.fromkeys(["files", "libpysal", "mgwr", "scikit_learn", "spreg"], True)


@pytest.mark.parametrize(
    ("asset", "statement", "quantity"),
    [
        ("weights/default", "DELETE FROM neighbors WHERE geoid = 't00030' AND neighbor = 't00040'", "neighbors"),
        ("weights/default", "DELETE FROM neighbors WHERE island", "islands"),
        ("weights/default", "UPDATE neighbors SET weight = weight * 1.001 WHERE geoid = 't00030'", "weight"),
        (
            "weights/rook",
            "UPDATE neighbors SET neighbor = 't00040' WHERE geoid = 't00030' AND neighbor = 't00031'",
            "neighbors",
        ),
        (
            "weights/near",
            "UPDATE neighbors SET neighbor = 't00080' WHERE geoid = 't00030' AND neighbor = 't00031'",
            "neighbors",
        ),
        ("weights/band", "DELETE FROM neighbors WHERE geoid = 't00030' AND neighbor = 't00031'", "neighbors"),
        (
            "models/plain",
            "DELETE FROM neighbors WHERE analysis = 'plain' AND geoid = 't00030' AND neighbor = 't00031'",
            "neighbors",
        ),
        ("models/plain", "UPDATE coefficients SET estimate = estimate * 1.001 WHERE term = 'rho'", "estimate"),
        ("models/plain", "UPDATE coefficients SET estimate = NULL WHERE term = 'a'", "estimate"),
        ("models/plain", "UPDATE coefficients SET std_error = std_error * 1.001 WHERE term = 'lambda'", "std_error"),
        ("models/plain", "UPDATE coefficients SET p_value = p_value + 0.002 WHERE term = 'rho'", "p_value"),
        ("models/plain", "UPDATE coefficients SET p_value = p_value + 0.002 WHERE estimator = 'error'", "p_value"),
        ("models/plain", "UPDATE coefficients SET estimate = estimate + 0.001 WHERE estimator = 'ridge'", "estimate"),
        ("models/rates", "UPDATE coefficients SET estimate = estimate * 1.001 WHERE term = 'a'", "estimate"),
        ("models/rates", "UPDATE coefficients SET std_error = std_error * 1.001 WHERE term = 'a'", "std_error"),
        ("models/dispersed", "UPDATE model_statistics SET value = value * 1.01 WHERE statistic = 'alpha'", "alpha"),
        ("models/plain", "DELETE FROM coefficients WHERE term = 'b'", "terms"),
        ("models/plain", "DELETE FROM coefficients WHERE estimator = 'lag'", "all"),
        ("models/plain", "DELETE FROM residuals WHERE geoid = 't00030'", "rows"),
        ("models/plain", "UPDATE tracts SET y = y + 0.1 WHERE geoid = 't00030'", "estimate"),
        ("models/separate", "UPDATE coefficients SET p_value = p_value + 0.001 WHERE regime = 'north'", "p_value"),
        (
            "models/local",
            "UPDATE local_coefficients SET estimate = estimate + 0.01 WHERE geoid = 't00030' AND estimator = 'mgwr'",
            "estimate",
        ),
        ("models/local", "UPDATE local_terms SET bandwidth = bandwidth - 1 WHERE estimator = 'gwr'", "estimate"),
        (
            "models/counts",
            "UPDATE local_coefficients SET estimate = estimate + 0.01 WHERE geoid = 't00030'",
            "estimate",
        ),
        (
            "clusters/types",
            "UPDATE clusters SET cluster = 1 + (cluster = 1)::INTEGER WHERE geoid = 't00030'",
            "cluster",
        ),
    ],
)
def test_a_peer_detects_a_wrong_result(verified, tmp_path, asset, statement, quantity):
    comparisons = verify_edited_asset(verified, tmp_path, asset, statement)
    assert quantity in [comparison.quantity for comparison in comparisons if comparison.passed is False]


def test_a_comparison_past_its_limit_is_skipped(verified, tmp_path, monkeypatch):
    monkeypatch.setattr(regression, "MAX_LIKELIHOOD_ROWS", 79)
    monkeypatch.setattr(local_models, "MAX_ROWS", 79)
    comparisons = [
        each for name in ("plain", "local") for each in verify_edited_asset(verified, tmp_path, f"models/{name}")
    ]
    limited = [each for each in comparisons if each.method in ("lag", "error", "gwr", "mgwr")]
    assert len(limited) == 4 and all(each.passed is None and "is 79" in each.note for each in limited)


def test_a_modified_warehouse_fails_until_it_is_rebuilt(project):
    with duckdb.connect(project.path / "warehouse.duckdb") as connection:
        connection.execute("UPDATE coefficients SET estimate = 2 * estimate WHERE estimator = 'ols' AND term = 'a'")
    result = project.invoke_command("verify")
    assert result.exit_code == 1 and "models/plain, ols, estimate: differs from spreg" in result.stderr
    assert set(project.sql("FROM verification WHERE NOT passed")["asset"]) == {"warehouse", "models/plain"}
    assert get_check_results(project) == {"files": False, "libpysal": True, "scikit_learn": True, "spreg": False}
    project.run()
    assert project.query_value("SELECT count(*) FROM verification") == 0
    assert project.invoke_command("verify").exit_code == 0


def test_a_modified_parquet_file_fails_and_verify_does_not_publish_it(project):
    before = project.hash_results()
    files = (project.path / ".tractline/partitions/grid/2020").glob("*.parquet")
    [path] = [path for path in files if "vif" in pd.read_parquet(path)]
    pd.read_parquet(path).eval("estimate = 2 * estimate").to_parquet(path)
    result = project.invoke_command("verify")
    assert result.exit_code == 1 and "models/plain, coefficients: The stored file" in result.stderr
    assert project.hash_results() == before

    (project.path / "warehouse.duckdb").unlink()
    project.run()
    assert "differs from spreg" in project.invoke_command("verify").stderr
    project.run("--force")
    assert project.invoke_command("verify").exit_code == 0


def test_verifying_leaves_the_project_fresh_and_an_edit_empties_the_table(project):
    assert "out of date" not in (output := project.invoke_command("status").output) and "fresh" in output
    project.run()
    assert project.query_value("SELECT count(*) FROM verification") > 0
    project.edit("y ~ a + b", "y ~ a").run()
    assert project.query_value("SELECT count(*) FROM verification") == 0
    assert "out of date" not in project.invoke_command("status").output


def test_materializing_the_warehouse_skips_its_checks(project):
    definitions = add_verification(load_project(project.path), build_definitions(project.path))
    job = definitions.resolve_job_def("publish")
    result = job.execute_in_process()
    assert job.asset_layer.asset_graph.asset_check_keys and result.success
    assert not result.get_asset_check_evaluations()


def test_the_definitions_import_no_peer():
    script = "import sys, tractline.pipelines.verification; print({'mgwr', 'spreg', 'libpysal'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_verify_names_a_missing_warehouse_or_region(project):
    assert 'no region "other"' in project.invoke_command("verify", "--region", "other").stderr
    (project.path / "warehouse.duckdb").unlink()
    assert "tractline run" in project.invoke_command("verify").stderr
