"""The time from saving an edit to its published result, under `tractline run --watch` and `tractline ui`."""

import os
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.bench_partitions import VINTAGES, serve_country, write_project
from benchmarks.bench_whole import create_project, measure_script
from benchmarks.harness import Row, measure_elapsed, measure_tractline, read_kilobytes
from benchmarks.regions import REGIONS
from tests.support.fake_census import FakeCensusServer
from tests.support.ui import BIN, iter_process_tree, serve_ui, wait_until

EDIT_COUNT, FEW_EDITS, REGION_COUNT = 100, 10, 7
ONE_REGION_CLUSTERS = '[clusters.edited]\nvariables = ["B19113_001", "pct_black"]\nregions = ["r0"]\nk = 8\n'


def save_edit(directory, text, index):
    (directory / "tractline.toml").write_text(text.replace("k = 8", f"k = {3 + index % 5}", 1))


def measure_watch(directory, edit_count):
    """Return the median seconds of an edit, and the memory of all processes after each."""
    text, times, megabytes = (directory / "tractline.toml").read_text(), [], []
    options = dict(cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    with subprocess.Popen([BIN / "tractline", "run", "--watch"], **options) as process:

        def wait_for_run():
            next(line for line in process.stderr if line.startswith("Watching"))

        try:
            wait_for_run()
            for index in range(edit_count):
                save_edit(directory, text, index)
                times.append(measure_elapsed(wait_for_run))
                process_ids = iter_process_tree(process.pid)
                megabytes.append(sum(read_kilobytes(pid, "smaps_rollup", "Pss:") for pid in process_ids) / 1024)
        finally:
            process.send_signal(signal.SIGTERM)
    (directory / "tractline.toml").write_text(text)
    return statistics.median(times), megabytes


def measure_ui(directory):
    """Return the median seconds from an edit to the new build of the warehouse, while the UI is idle."""
    text, warehouse, times = (directory / "tractline.toml").read_text(), directory / "warehouse.duckdb", []
    with serve_ui(["tractline", "ui"], directory, directory / "log") as ui:
        ui.list_assets()
        time.sleep(15)  # The sensor's first tick records the files, and starts no run.
        for index in range(FEW_EDITS // 2):
            build, start = warehouse.resolve(), time.perf_counter()
            save_edit(directory, text, index)
            while warehouse.resolve() == build and time.perf_counter() - start < 120:
                time.sleep(0.05)
            times.append(time.perf_counter() - start)
            wait_until(lambda: all(run["status"] == "SUCCESS" for run in ui.list_runs()))
            time.sleep(1 + index)  # The edits fall at different times between two ticks.
    return statistics.median(times)


def run_benchmark():
    with tempfile.TemporaryDirectory() as parent, FakeCensusServer() as service:
        region = REGIONS[1_500]
        directory, size = create_project(Path(parent, "project"), region), len(region.tracts)
        script_seconds, _ = measure_script(directory, region)
        seconds, megabytes = measure_watch(directory, EDIT_COUNT)
        memory = {f"MB after {count} edits": f"{megabytes[count - 1]:,.0f}" for count in (10, EDIT_COUNT)}
        yield Row("`--watch`", size, seconds, "the script", script_seconds, "15x", more=memory)
        yield Row("`tractline ui`", size, measure_ui(directory), "the script", script_seconds)

        os.environ.update(service.environment)
        (directory := Path(parent, "partitions")).mkdir()
        write_project(directory, serve_country(service).index, REGION_COUNT)
        path = directory / "tractline.toml"
        path.write_text(path.read_text().replace("report = false", "") + ONE_REGION_CLUSTERS)
        measure_tractline(directory, "run")
        task = f"`--watch`, with reports: an analysis of {len(VINTAGES)} of these partitions"
        yield Row(task, REGION_COUNT * len(VINTAGES), measure_watch(directory, FEW_EDITS)[0])
