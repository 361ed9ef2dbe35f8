"""`tractline sql`."""

import json
import math
import shutil
import sys
from decimal import Decimal
from pathlib import Path
from typing import Any

import click

from tractline.cli.freshness import warn_if_behind
from tractline.cli.options import project_option
from tractline.schemas.declaration import find_unused_name

_FORMATS = click.Choice(["table", "csv", "json"])


@click.command()
@click.argument("query")
@project_option
@click.option(
    "--format", "output_format", type=_FORMATS, default="table", show_default=True, help="csv and json print every row."
)
@click.option(
    "--max-rows", type=click.IntRange(1), default=200, show_default=True, help="The row limit of the table format."
)
def sql(query: str, directory: Path | None, output_format: str, max_rows: int) -> None:
    """Run a query on the warehouse, read-only. Try "SHOW TABLES"."""
    from tractline.config.project import WAREHOUSE_FILE, find_project
    from tractline.warehouse.connection import open_warehouse
    from tractline.warehouse.queries import run_query
    from tractline.warehouse.text import iter_text_rows, write_csv

    directory = find_project(directory)
    with open_warehouse(directory / WAREHOUSE_FILE) as connection:
        warn_if_behind(directory)
        result = run_query(connection, query)
        if result is None:
            return
        if output_format == "table":
            # Only a terminal has a width to fit.
            width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 100_000
            result.show(max_rows=max_rows, max_width=width)
        elif output_format == "csv":
            write_csv(result, sys.stdout)
        else:
            names: list[str] = []
            for name in result.columns:
                names.append(find_unused_name(name, [other.lower() for other in names]))
            records = [dict(zip(names, map(_convert_to_json, row), strict=True)) for row in iter_text_rows(result)]
            click.echo(json.dumps(records, default=str))


def _convert_to_json(cell: Any) -> Any:
    if isinstance(cell, float | Decimal):
        return float(cell) if math.isfinite(cell) else None
    return cell
