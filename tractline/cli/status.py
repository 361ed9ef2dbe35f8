"""`tractline status`."""

from pathlib import Path

import click

from tractline.cli.options import project_option


@click.command(short_help="Show what is out of date or failed, and why.")
@project_option
def status(directory: Path | None) -> None:
    """Show each region and vintage as fresh, stale, failed or missing, and why."""
    from tractline.assets.registry import build_plan
    from tractline.cli.summary import print_partitions, print_warehouse
    from tractline.config.project import load_project
    from tractline.processes import tune_garbage_collector
    from tractline.storage.store import open_stores
    from tractline.warehouse.builds import is_published

    tune_garbage_collector()
    project = load_project(directory)
    statuses = {store: store.get_status() for store in open_stores(build_plan(project))}
    print_partitions({store: state for store, (state, _) in statuses.items()})
    if lines := [f"{s.partition}, {reason}" for s, (state, reason) in statuses.items() if state in ("stale", "failed")]:
        click.echo("\n" + "\n".join(lines))
    print_warehouse(project, "" if is_published(project, [*statuses]) else '. It is out of date: use "tractline run".')
