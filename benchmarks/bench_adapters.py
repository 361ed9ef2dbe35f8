"""What each use of a non-public API saves, against the public route in the same run."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.bench_whole import create_project, measure_ui_backfill
from benchmarks.harness import Row, measure_command, measure_elapsed, measure_tractline
from benchmarks.regions import REGIONS
from tests.cluster.servers import serve_postgres, serve_redis
from tests.support.public_routes import DEFAULT_EVENT_LOG, DEFAULT_LAUNCHER, write_dagster_settings
from tests.support.ui import BIN, serve_ui, wait_until

GOAL = "1.25x"
UNPOOLED_INSTANCE = "instance_class: {module: benchmarks.unpooled_instance, class: UnpooledInstance}\n"
VINTAGES, FEW_VINTAGES = range(2000, 2024), range(2014, 2020)
_PUBLIC_VALIDATION = """
import tractline.schemas.validation as validation
def _run_suite_locally(table, data):
    from tests.support.public_routes import validate_with_batch
    with validation._engine_lock:
        return validate_with_batch(table, data)
_run_suite_locally.__module__ = validation.__name__
validation._run_suite_locally = _run_suite_locally
from tractline.cli import main
main(["run"])
"""


def measure_backfill(directory, vintages, settings="", script=None):
    create_project(directory, REGIONS[150], vintages)
    write_dagster_settings(directory, settings.format(home=directory / ".tractline/dagster"))
    if script:
        return measure_command(sys.executable, "-c", script, cwd=directory)[0]
    return measure_tractline(directory, "run")[0]


def measure_cluster_run(directory, settings="", use_public_launch=False):
    """Return the seconds to compute and publish FEW_VINTAGES on a new cluster whose processes are already warm."""
    create_project(directory, REGIONS[150], FEW_VINTAGES)
    write_dagster_settings(directory, settings, "cluster")
    with ExitStack() as stack:
        urls = {"TRACTLINE_POSTGRES_URL": stack.enter_context(serve_postgres())}
        urls["TRACTLINE_REDIS_URL"] = stack.enter_context(serve_redis())
        stack.enter_context(serve_ui(["tractline", "ui"], directory, directory / "log", **urls)).list_assets()
        options = dict(cwd=directory, env=os.environ | urls, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        stack.callback(stack.enter_context(subprocess.Popen([BIN / "tractline", "worker"], **options)).terminate)
        wait_until(lambda: subprocess.run([BIN / "tractline", "run"], **options).returncode == 0)
        if not use_public_launch:
            return measure_elapsed(lambda: subprocess.run([BIN / "tractline", "run", "--force"], check=True, **options))
        options["env"] |= {"DAGSTER_HOME": str(directory / ".tractline/cluster"), "TRACTLINE_PROJECT": str(directory)}
        options["env"]["TRACTLINE_POSTGRES_URL"] = urls["TRACTLINE_POSTGRES_URL"].replace("://", "+psycopg2://")
        previous_build = (directory / "warehouse.duckdb").resolve()

        def launch_runs():
            command = [
                BIN / "dagster",
                "job",
                "launch",
                "-w",
                directory / ".tractline/ui/workspace.yaml",
                "-j",
                "study",
            ]
            for vintage in FEW_VINTAGES:
                tags = {"dagster/partition": f"{REGIONS[150].name}|{vintage}", "tractline/force": "true"}
                subprocess.run([*command, "--tags", json.dumps(tags)], check=True, **options)
            wait_until(
                lambda: (
                    not any(directory.glob(".tractline/locks/run.*"))
                    and not any(directory.glob(".tractline/backlog/*"))
                    and (directory / "warehouse.duckdb").resolve() != previous_build
                )
            )

        return measure_elapsed(launch_runs)


def run_benchmark():
    os.environ["PYTHONPATH"] = str(Path(__file__).parent.parent)
    with tempfile.TemporaryDirectory() as parent:
        directory, count = Path(parent, "project"), len(VINTAGES)
        measure_backfill(directory, [2019])  # Numba compiles once per installation.
        seconds = measure_backfill(directory, VINTAGES)
        public_seconds = measure_backfill(directory, VINTAGES, settings=DEFAULT_EVENT_LOG)
        yield Row("`tractline run`: pooled event log", count, seconds, "`SqliteEventLogStorage`", public_seconds, GOAL)
        public_seconds = measure_backfill(directory, VINTAGES, script=_PUBLIC_VALIDATION)
        yield Row("`tractline run`: prepared expectations", count, seconds, "`batch.validate`", public_seconds, GOAL)
        count = len(FEW_VINTAGES)
        times = [measure_ui_backfill(directory, REGIONS[150], FEW_VINTAGES, text) for text in ("", DEFAULT_LAUNCHER)]
        yield Row("The UI: pooled launcher", count, times[0], "`DefaultRunLauncher`", times[1], GOAL)
        seconds = measure_cluster_run(directory)
        public_seconds = measure_cluster_run(directory, settings=UNPOOLED_INSTANCE)
        yield Row("Cluster: pooled connections", count, seconds, "`DagsterInstance`", public_seconds, GOAL)
        public_seconds = measure_cluster_run(directory, use_public_launch=True)
        yield Row("Cluster: direct submission", count, seconds, "`dagster job launch`", public_seconds, GOAL)
