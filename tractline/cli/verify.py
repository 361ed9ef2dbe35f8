"""`tractline verify`."""

import textwrap
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tractline.cli.freshness import warn_if_behind
from tractline.cli.options import project_option
from tractline.errors import TractlineError, format_count, format_examples

if TYPE_CHECKING:
    from tractline.verification.outcomes import Outcome

_MAX_LINES = 20


@click.command(short_help="Recompute the results with other packages.")
@project_option
@click.option("--region", metavar="R", help="Only this region.")
@click.option("--vintage", type=int, metavar="Y", help="Only this vintage.")
def verify(directory: Path | None, region: str | None, vintage: int | None) -> None:
    """Recompute the results with libpysal, spreg, mgwr and scikit-learn. Exit 1 means a disagreement."""
    from tractline.config.project import load_project
    from tractline.pipelines.execution.progress import start_progress_log
    from tractline.verification.outcomes import read_outcomes
    from tractline.warehouse.connection import build_partition_filter, open_warehouse

    project = load_project(directory)
    # These mistakes are reported before the slow imports.
    with open_warehouse(project.warehouse) as connection:
        build_partition_filter(connection, region, vintage)
    warn_if_behind(project.directory)
    from tractline.pipelines.verification import run_verify_job

    start_progress_log()
    run_verify_job(project, region, vintage)
    outcomes = read_outcomes(project.warehouse, region, vintage)
    _print_counts(outcomes)
    skipped: dict[str, list[str]] = defaultdict(list)
    for outcome in (outcome for outcome in outcomes if outcome.passed is None):
        skipped[f"{outcome.subject}: {outcome.note}"].append(f"{outcome.region} {outcome.vintage}")
    if skipped:
        click.echo(
            _format_block("Skipped", [f"{format_examples(where, 2)}, {text}" for text, where in skipped.items()])
        )
    if failed := [outcome.describe() for outcome in outcomes if outcome.passed is False]:
        raise TractlineError(_format_block(format_count(len(failed), "disagreement"), failed))
    passed_count = sum(outcome.passed is True for outcome in outcomes)
    click.echo(
        f"\nNo disagreement in {format_count(passed_count, 'comparison')}."
        if passed_count
        else "\nNothing was compared."
    )


def _print_counts(outcomes: list[Outcome]) -> None:
    from tabulate import tabulate

    states: dict[str, list[bool | None]] = defaultdict(list)
    for outcome in outcomes:
        states[outcome.reference or "none"].append(outcome.passed)
    rows = [[name, *map(values.count, (True, False, None))] for name, values in states.items()]
    click.echo("\n" + tabulate(rows, ["reference", "passed", "failed", "skipped"]))


def _format_block(heading: str, lines: list[str]) -> str:
    if len(lines) > _MAX_LINES:
        lines = [*lines[:_MAX_LINES], f"{len(lines) - _MAX_LINES:,} more are in the verification table."]
    return f"\n{heading}\n" + textwrap.indent("\n".join(lines), "  ")
