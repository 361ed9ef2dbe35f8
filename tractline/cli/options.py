"""Options that several commands share."""

from pathlib import Path

import click

project_option = click.option(
    "--project",
    "directory",
    type=click.Path(path_type=Path),
    default=lambda: click.get_current_context().obj,
    metavar="DIR",
    help="The project's directory. By default TRACTLINE_PROJECT, or else the current directory.",
)
