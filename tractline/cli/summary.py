"""What `run` and `status` print about a project."""

import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence

import click

from tractline.config.project import Project
from tractline.errors import format_examples
from tractline.report.directory import ReportDirectory
from tractline.storage.store import PartitionStore

_MAX_NOTES = 20


def print_partitions(states: Mapping[PartitionStore, str]) -> None:
    """Print each partition's state, and what the warehouse holds for it."""
    from tabulate import tabulate

    rows = []
    for store, state in states.items():
        (region, vintage), published = store.partition, store.published
        analyses = [
            store.steps[name].label + (" (old)" if name in store.failures else "")
            for name in published
            if ("/" in name and not name.startswith("weights/")) or not vintage
        ]
        tract_count = f"{published['tracts'].tables['tracts'].rows:,}" if "tracts" in published else "-"
        rows.append([region, vintage or "all", state, tract_count, format_examples(analyses, 6)])
    headers = ["region", "vintage", "state", "tracts", "analyses"]
    click.echo(tabulate(rows, headers, disable_numparse=True, colalign=["left", "left", "left", "right"]))


def print_notes(stores: Sequence[PartitionStore], notices: Sequence[str]) -> None:
    """Print each distinct note of `stores` once, the number of excluded rows, and `notices`."""
    partitions_by_note, exclusion_count = defaultdict(list), 0
    for store in stores:
        for name, record in store.published.items():
            exclusion_count += record.tables["exclusions"].rows if "exclusions" in record.tables else 0
            for note in record.notes:
                partitions_by_note[f"{name}: {note}"].append(store.partition)
    lines = [f"{format_examples(partitions, 2)}, {note}" for note, partitions in partitions_by_note.items()]
    if len(lines) > _MAX_NOTES:
        lines[_MAX_NOTES:] = [f"{len(lines) - _MAX_NOTES} more are in the notes table."]
    if exclusion_count:
        lines.append(f"Rows left out of an analysis: {exclusion_count:,}. The exclusions table has each one's reason.")
    if lines or notices:
        click.echo("\nNotes\n" + textwrap.indent("\n".join([*lines, *notices]), "  "))


def print_warehouse(project: Project, suffix: str) -> None:
    if project.warehouse.exists():
        click.echo(f"\nWarehouse: {project.warehouse}, {project.warehouse.stat().st_size / 1e6:.1f} MB{suffix}")
    else:
        click.echo("\nThere is no warehouse yet.")


def print_reports(project: Project) -> None:
    reports = ReportDirectory(project)
    if project.config.report and reports.index.is_file():
        click.echo(f"Reports: {reports.index}" + (" (not up to date)" if reports.is_due() else ""))
