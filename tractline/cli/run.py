"""`tractline run`."""

import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tractline.cli.options import project_option
from tractline.errors import TractlineError

if TYPE_CHECKING:
    from tractline.config.project import Project


@click.command()
@project_option
@click.option("--region", "regions", multiple=True, metavar="R", help="Only this region. May be repeated.")
@click.option("--vintage", "vintages", multiple=True, type=int, metavar="Y", help="Only this vintage. May be repeated.")
@click.option("--force", is_flag=True, help="Compute everything again, from the cached downloads.")
@click.option("--refresh", is_flag=True, help="Look for new vintages and revised data, and compute what they change.")
@click.option("--watch", is_flag=True, help="Stay running, and run again when the project file or an input is saved.")
def run(directory: Path | None, watch: bool, **options: Any) -> None:
    """Compute what has changed and publish it. Exit 0 means that all of it is in the warehouse."""
    from tractline.config.project import load_project
    from tractline.processes import is_tractline_process

    is_tractline_process.set()
    (watch_project if watch else run_project)(load_project(directory), **options)


def watch_project(project: Project, **options: Any) -> None:
    """Run `project` after each save, in the same processes, until Ctrl-C. `force` and `refresh` apply only at first."""
    from tractline.config.project import load_project
    from tractline.config.watch import take_snapshot, wait_for_change
    from tractline.pipelines import build_definitions
    from tractline.pipelines.execution.job_request import DefinitionsSource
    from tractline.pipelines.execution.progress import start_progress_log
    from tractline.pipelines.execution.runner import open_runner
    from tractline.processes import tune_garbage_collector

    tune_garbage_collector()
    start_progress_log()
    # A script's background job inherits an ignored SIGINT, and Dagster would then ignore SIGTERM too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    runner = open_runner(project, DefinitionsSource(build_definitions), len(project.config.partitions))
    with suppress(KeyboardInterrupt), runner as run_jobs:
        while True:
            # The snapshot precedes the run, so that a save during the run starts another.
            snapshot = take_snapshot(project.directory)
            try:
                run_project(load_project(project.directory), run_jobs=run_jobs, **options)
            except (TractlineError, OSError) as error:
                click.echo(error, err=True)
            options |= {"force": False, "refresh": False}
            click.echo("\nWatching for changes. Ctrl-C stops it.", err=True)
            wait_for_change(project.directory, snapshot)


def run_project(project: Project, **options: Any) -> None:
    """Update `project` with the keyword `options` of `update_project`, and print a summary."""
    from tractline.cli.summary import print_notes, print_partitions, print_reports, print_warehouse
    from tractline.pipelines import build_definitions
    from tractline.pipelines.execution.job_request import DefinitionsSource
    from tractline.pipelines.execution.progress import start_progress_log
    from tractline.pipelines.update import update_project
    from tractline.processes import tune_garbage_collector

    tune_garbage_collector()
    start_progress_log()
    start = time.perf_counter()
    result = update_project(project, DefinitionsSource(build_definitions), **options)
    click.echo()
    print_partitions(result.states)
    print_notes(result.changed, result.notices)
    print_warehouse(project, f" ({time.perf_counter() - start:.0f} s)")
    print_reports(project)
    if result.errors:
        raise TractlineError("".join(f"\n{error}" for error in result.errors))
