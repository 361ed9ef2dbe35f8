"""A whole run beside the same run by another installation, whose `tractline` command TRACTLINE_BASELINE names."""

import os
import tempfile
from pathlib import Path

from benchmarks.bench_whole import create_project
from benchmarks.harness import Row, measure_command
from benchmarks.regions import REGIONS
from tests.support.ui import BIN

REPEAT_COUNT = 3


def run_benchmark():
    if not (baseline := os.environ.get("TRACTLINE_BASELINE")):
        return
    with tempfile.TemporaryDirectory() as parent:
        directory = Path(parent, "project")
        for size, vintages in [(1_500, [2019]), (8_000, [2019]), (1_500, range(2016, 2020)), (73_000, [2019])]:
            runs, is_nation = {BIN / "tractline": [], baseline: []}, not REGIONS[size].metros
            for _ in range(1 if is_nation else REPEAT_COUNT):
                for command, measurements in runs.items():
                    create_project(directory, REGIONS[size], vintages)
                    measurements.append(measure_command(command, "run", cwd=directory))
            (seconds, peak), (baseline_seconds, baseline_peak) = map(min, runs.values())
            task = f"`tractline run`, {len(vintages)} of the region's vintages"
            goal, more = "2x, in 1,500 MB" if is_nation else "0.91x", {"Peer's MB": f"{baseline_peak:,.0f}"}
            yield Row(task, len(REGIONS[size].tracts), seconds, "the baseline", baseline_seconds, goal, peak, more)
