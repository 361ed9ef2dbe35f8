"""The warning that the warehouse does not reflect the project file or the user's files."""

from pathlib import Path

import click

from tractline.errors import TractlineError


def warn_if_behind(directory: Path) -> None:
    from tractline.assets.registry import build_plan
    from tractline.config.project import load_project
    from tractline.config.schema import PROJECT_FILE
    from tractline.warehouse.freshness import is_warehouse_outdated

    try:
        is_outdated = is_warehouse_outdated(build_plan(load_project(directory)))
    except TractlineError:
        is_outdated = True
    if is_outdated:
        message = f"{PROJECT_FILE} has changed since these results were made, or an input file has."
        click.echo(f'{message} Use "tractline run".', err=True)
