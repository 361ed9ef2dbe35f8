"""`python -m benchmarks [NAME]...` prints a Markdown table for each benchmark, or for all of them.

The name `calibration` stands for every `calibration_` benchmark.
"""

import importlib
import os
import pkgutil
import sys

import benchmarks


def select_benchmarks(arguments):
    """Return the names of the benchmarks that the command line `arguments` request."""
    modules = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
    names = [name.removeprefix("bench_") for name in modules if name.startswith("bench_")]
    groups = {"calibration": [name for name in names if name.startswith("calibration_")]}
    return [name for argument in arguments for name in groups.get(argument, [argument])] or names


if __name__ == "__main__":
    for name in select_benchmarks(sys.argv[1:]):
        settings, headings = dict(os.environ), None
        print(f"\n## {name}")
        for row in importlib.import_module(f"benchmarks.bench_{name}").run_benchmark():
            cells = row if isinstance(row, dict) else row.format_cells()
            if headings != (headings := list(cells)):
                print(f"\n| {' | '.join(headings)} |\n{'| --- ' * len(cells)}|")
            print(f"| {' | '.join(cells.values())} |", flush=True)
        os.environ.clear()
        os.environ.update(settings)
