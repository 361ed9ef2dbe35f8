"""The sidecar of `tractline run`, which validates tables and computes steps ahead of Dagster."""

import os
import subprocess
import sys

from tests.support.town import create_town_project

CONFIG = """
regions.town = { files = "town_{vintage}.parquet", vintages = [2020] }
models.value = { formula = "y ~ white", estimators = ["ols", "lag"] }
clusters.types = { variables = ["y", "white"], k = 3 }
clusters.too_many = { method = "ward", variables = ["y"], k = 500 }
clusters.regions = { method = "skater", variables = ["y", "white"], k = 3 }
"""
RUN_SCRIPT = """
import atexit, sys
atexit.register(lambda: print("imported:", sorted(sys.modules.keys() & {"great_expectations", "sklearn"})))
from tractline.cli import main
main(["run"])
"""
VALIDATE_SCRIPT = """
import multiprocessing, os, sys
from tractline.schemas.validation import EXPECTATIONS_MODULE, validate_table
from tractline.sidecar import connect_sidecar, start_sidecar
connect_sidecar(start_sidecar(EXPECTATIONS_MODULE))
import pyarrow as pa
from tractline.schemas.declaration import Column, Table
if sys.argv[1] == "sidecar":
    [sidecar] = multiprocessing.active_children()
    sidecar.kill()
    sidecar.join()
table = Table("t", "", (Column("share", "DOUBLE", "", high=1),))
print(validate_table(table, pa.table({"share": [0.5, 3]}))[0].problem, "great_expectations" in sys.modules, flush=True)
os.kill(os.getpid(), 9)
"""


def run_script(script, *arguments, **options):
    # The output ends only when the sidecar, which shares it, has ended too.
    command, environment = [sys.executable, "-c", script, *arguments], os.environ | {"PYTHON_CPU_COUNT": "2"}
    return subprocess.run(command, capture_output=True, text=True, timeout=300, env=environment, **options)


def test_prefetched_steps_give_the_results_and_errors_of_a_single_process(tmp_path):
    single, prefetched = (create_town_project(tmp_path / name, CONFIG) for name in ("single", "prefetched"))
    expected_error = single.run_failing()
    process = run_script(RUN_SCRIPT, cwd=prefetched.path)
    assert process.returncode == 1 and "too_many" in expected_error and expected_error in process.stderr
    assert "imported: []" in process.stdout
    query = "SELECT asset, data_version FROM lineage WHERE data_version IS NOT NULL ORDER BY asset"
    assert prefetched.sql(query).equals(single.sql(query)) and "clusters/types" in {*single.sql(query)["asset"]}


def test_the_sidecar_validates_for_its_parent_and_exits_with_it():
    assert run_script(VALIDATE_SCRIPT, "parent").stdout.strip() == "share is above 1 (3) in 1 row False"


def test_validation_is_local_after_the_sidecar_is_killed():
    assert run_script(VALIDATE_SCRIPT, "sidecar").stdout.strip() == "share is above 1 (3) in 1 row True"
