"""Whole commands, on every core: the standard analysis beside a bare script, a backfill, and the quick commands."""

import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.features import FORMULA, VARIABLES
from benchmarks.harness import Row, measure_command, measure_tractline
from benchmarks.regions import REGIONS
from tests.support.public_routes import write_dagster_settings
from tests.support.ui import serve_ui, wait_until

ANALYSES = f"""
[models.income]
formula = "{FORMULA}"
estimators = ["ols", "lag", "error", "gwr"]
[clusters.types]
variables = {VARIABLES}
k = 8
[clusters.regions]
method = "skater"
variables = {VARIABLES}
k = 8
"""
GOALS = {1_500: "3.5x", 8_000: "30x, in a third of the memory"}
BACKFILL = range(2012, 2024)


def create_project(directory, region, vintages=(2019,)):
    """With the same tracts in each vintage."""
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    section = region.write_section(directory).replace("[2019]", str(list(vintages)))
    for vintage in set(vintages) - {2019}:
        shutil.copy(directory / f"{region.name}_2019.parquet", directory / f"{region.name}_{vintage}.parquet")
    (directory / "tractline.toml").write_text("report = false\npanel = false\n" + section + ANALYSES)
    return directory


def measure_first_run(directory, region, vintages=(2019,), repeats=3):
    return min(measure_tractline(create_project(directory, region, vintages), "run") for _ in range(repeats))


def measure_script(directory, region):
    """Return the seconds and peak MB of the peer script. pygeoda sometimes hangs or crashes, so it is retried once."""
    script = [sys.executable, Path(__file__).with_name("bare_script.py"), f"{region.name}_2019.parquet", *VARIABLES]
    measure = partial(measure_command, *script, cwd=directory, timeout=60 + len(region.tracts) / 20)
    try:
        return measure()
    except RuntimeError:
        return measure()


def compare_with_script(directory):
    for size, region in REGIONS.items():
        if region.metros:
            seconds, peak = measure_first_run(directory, region)
            runs = (measure_script(directory, region) for _ in range(1 if size > 1_500 else 3))
            peer_seconds, peer_mb = min(runs)
            arguments = len(region.tracts), seconds, "the script", peer_seconds, GOALS.get(size, ""), peak
            yield Row("`tractline run`", *arguments, more={"Peer's MB": f"{peer_mb:,.0f}"})


def measure_ui_backfill(directory, region, vintages, dagster_settings=""):
    """The seconds from a backfill's first run being created to its last one's end, by Dagster's own record."""
    create_project(directory, region, vintages)
    write_dagster_settings(directory, dagster_settings)
    times = "{ runsOrError { ... on Runs { results { creationTime endTime } } } }"
    with serve_ui(["tractline", "ui"], directory, directory / "log") as ui:
        ui.launch_backfill([f"{region.name}|{vintage}" for vintage in vintages], "study")
        wait_until(lambda: len(list(directory.glob(".tractline/partitions/*/*/settled"))) == len(vintages))
        wait_until(
            lambda: (directory / "warehouse.duckdb").exists() and not list(directory.glob(".tractline/backlog/*"))
        )
        response = ui.run_query(times, lambda data: all(run["endTime"] for run in data["runsOrError"]["results"]))
    runs = response["runsOrError"]["results"]
    return max(run["endTime"] for run in runs) - min(run["creationTime"] for run in runs)


def measure_backfills(directory):
    for size in (150, 1_500):
        region = REGIONS[size]
        first, whole = (
            measure_first_run(directory, region)[0],
            measure_first_run(directory, region, BACKFILL, repeats=1)[0],
        )
        in_ui = [measure_ui_backfill(directory, region, vintages) for vintages in ([2019], BACKFILL)]
        for way, (one, every) in {"`tractline run`": (first, whole), "the UI": in_ui}.items():
            task, further = f"Each further partition of {len(BACKFILL)}: {way}", (every - one) / (len(BACKFILL) - 1)
            yield Row(task, len(region.tracts), further, "the first", one, "4x")


def measure_quick_commands(directory):
    region = REGIONS[1_500]
    measure_first_run(directory, region, repeats=1)
    for arguments in (["--help"], ["status"], ["run"], ["sql", "FROM coefficients"]):
        seconds = min(measure_tractline(directory, *arguments)[0] for _ in range(5))
        task = f"`tractline {arguments[0]}`" + ", with nothing to do" * ("run" in arguments)
        yield Row(task, len(region.tracts), seconds)


def run_benchmark():
    with tempfile.TemporaryDirectory() as parent:
        directory = Path(parent, "project")
        measure_first_run(directory, REGIONS[150], repeats=1)  # Numba compiles once per installation.
        for part in (compare_with_script, measure_backfills, measure_quick_commands):
            yield from part(directory)
