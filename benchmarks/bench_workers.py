"""A backfill of 192 partitions from the UI, with the head, a worker and both servers on this machine."""

import os
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.bench_partitions import VINTAGES, measure_ui_queries, serve_country, write_project
from benchmarks.harness import Row
from tests.cluster.servers import run_query, serve_postgres, serve_redis
from tests.support.fake_census import FakeCensusServer
from tests.support.ui import BIN, iter_process_tree, serve_ui

REGIONS = 12
_QUEUEING = "SELECT extract(epoch FROM max(create_timestamp) - min(create_timestamp)) FROM runs WHERE partition ~ '[|]'"


def get_cpu_seconds(process):
    """The CPU seconds of a process, and of its descendants, living or not."""
    fields = [
        Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in iter_process_tree(process.pid)
    ]
    return sum(int(ticks) for each in fields for ticks in each[11:15]) / os.sysconf("SC_CLK_TCK")


def run_benchmark():
    with ExitStack() as stack:
        service, temporary_directory = (
            stack.enter_context(FakeCensusServer()),
            stack.enter_context(tempfile.TemporaryDirectory()),
        )
        url, broker = stack.enter_context(serve_postgres()), stack.enter_context(serve_redis())
        os.environ.update(service.environment, TRACTLINE_POSTGRES_URL=url, TRACTLINE_REDIS_URL=broker)
        write_project(directory := Path(temporary_directory), serve_country(service).index, REGIONS)
        ui = stack.enter_context(serve_ui(["tractline", "ui"], directory, directory / "head.log"))
        ui.list_assets()
        log = stack.enter_context((directory / "worker.log").open("w"))
        worker = stack.enter_context(
            subprocess.Popen([BIN / "tractline", "worker"], cwd=directory, stdout=log, stderr=log)
        )
        stack.callback(worker.terminate)

        keys = [f"r{index}|{vintage}" for index in range(REGIONS) for vintage in VINTAGES]
        start, backfill = time.perf_counter(), ui.launch_backfill(keys)
        while run_query(url, "SELECT status FROM bulk_actions") == "REQUESTED" or list(
            directory.glob(".tractline/backlog/*")
        ):
            time.sleep(5)
        seconds = time.perf_counter() - start
        assert ui.wait_for_backfill(backfill) == "COMPLETED_SUCCESS", ui.log.read_text()
        builds = run_query(url, "SELECT count(*) FROM runs WHERE pipeline_name = 'publish'")
        stored = int(run_query(url, "SELECT pg_database_size(current_database())"))
        queueing = float(run_query(url, _QUEUEING))
        rows = {
            f"The backfill, with {builds} builds and {stored / 1e6:,.0f} MB in PostgreSQL": seconds,
            "Queueing each run": queueing / len(keys),
            "The worker's CPU time for each partition": get_cpu_seconds(worker) / len(keys),
            "The head's CPU time for each partition": get_cpu_seconds(ui.server) / len(keys),
        }
        for task, seconds in [*rows.items(), *measure_ui_queries(ui)]:
            yield Row(task, len(keys), seconds)
