"""`tractline explain`."""

from pathlib import Path

import click

from tractline.cli.options import project_option


@click.command()
@click.argument("target", metavar="TABLE.COLUMN")
@project_option
@click.option("--region", metavar="R", help="Only this region.")
@click.option("--vintage", type=int, metavar="Y", help="Only this vintage.")
def explain(target: str, directory: Path | None, region: str | None, vintage: int | None) -> None:
    """Trace a result to its formula, ACS lines, source files and run."""
    from tractline.config.project import STATE_DIRECTORY, WAREHOUSE_FILE, find_project
    from tractline.warehouse.connection import open_warehouse
    from tractline.warehouse.explain import explain_column
    from tractline.warehouse.migrations import migrate_provenance

    directory = find_project(directory)
    with open_warehouse(directory / WAREHOUSE_FILE) as connection:
        migrate_provenance(connection, directory / STATE_DIRECTORY)
        click.echo("\n".join(explain_column(connection, target, region, vintage)))
