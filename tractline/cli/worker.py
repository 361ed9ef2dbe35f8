"""`tractline worker`."""

import os
from pathlib import Path

import click

from tractline.cli.options import project_option


@click.command(short_help="Compute partitions from a cluster's queue.")
@project_option
@click.option("--slots", type=click.IntRange(1), help="How many runs it takes at a time. By default one for each core.")
def worker(directory: Path | None, slots: int | None) -> None:
    """Take partitions from a cluster's queue, on one of several machines."""
    from tractline.config.project import load_project
    from tractline.processes import count_cores

    project = load_project(directory)
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    from tractline.pipelines.execution.servers import check_servers

    check_servers(project)
    from tractline.pipelines.execution.workers import serve_runs

    serve_runs(project, slots or count_cores())
