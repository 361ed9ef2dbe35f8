"""Every feature at four sizes, through Python, the command line, a Dagster run and SQL. Two run at a time.

FEATURES="Ward,GWR" chooses those with one of these words in their name.
"""

import io
import multiprocessing
import os
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from functools import partial

from benchmarks.features import FEATURES
from benchmarks.harness import measure_cpu_seconds
from benchmarks.regions import REGIONS

SIZE_LABELS = ("S", "M", "L", "XL")


def _measure_seconds(call, size):
    return measure_cpu_seconds(partial(call, REGIONS[size].tracts), 3 if size < 8_000 else 1)


def measure_in_python(index):
    """Return a feature's seconds by size, and its peer's."""
    feature, smallest, peer_seconds = FEATURES[index], REGIONS[min(REGIONS)].tracts, {}
    feature.call(smallest)
    seconds = {size: _measure_seconds(feature.call, size) for size in REGIONS if size <= feature.size}
    if feature.peer:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            feature.peer_call(smallest)
            for size in filter(feature.peer_size.__ge__, seconds):
                peer_seconds[size] = _measure_seconds(feature.peer_call, size)
    return seconds, peer_seconds


def _format_sizes(heading, values):
    return {f"{heading} {label}": values.get(size, "") for size, label in zip(REGIONS, SIZE_LABELS, strict=True)}


def _pin_to_core(cores):
    os.sched_setaffinity(0, {cores.get()})


def _measure_in_project(parent, index):
    from benchmarks.interfaces import measure

    return measure(parent, index)


def run_benchmark():
    words = os.environ.get("FEATURES", "").split(",")
    chosen = [index for index, feature in enumerate(FEATURES) if any(word in feature.name for word in words)]
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    context, cores = multiprocessing.get_context("spawn"), sorted(os.sched_getaffinity(0))[:2]
    with ProcessPoolExecutor(len(cores), context, max_tasks_per_child=1) as pool:
        for index, (seconds, peer_seconds) in zip(chosen, pool.map(measure_in_python, chosen), strict=True):
            times = _format_sizes("Seconds", {size: f"{value:.2g}" for size, value in seconds.items()})
            ratios = {size: f"{value / seconds[size]:.1f}" for size, value in peer_seconds.items()}
            yield {"Feature": FEATURES[index].name, **times, "Peer": FEATURES[index].peer} | _format_sizes(
                "Ratio", ratios
            )
    free_cores = context.SimpleQueue()
    for core in cores:
        free_cores.put(core)
    pool = ProcessPoolExecutor(len(cores), context, _pin_to_core, (free_cores,))
    with tempfile.TemporaryDirectory() as parent, pool:
        for index, by_size in zip(chosen, pool.map(partial(_measure_in_project, parent), chosen), strict=True):
            cells, largest = {"Feature": FEATURES[index].name}, by_size[max(by_size)]
            for interface in ("Command", "Dagster"):
                cells |= _format_sizes(interface, {size: f"{each[interface]:.1f}" for size, each in by_size.items()})
            yield cells | {"SQL": f"{largest['SQL']:.2f}", "Peak MB": f"{largest['Peak MB']:,.0f}"}
