"""The `tractline` command. Each command imports what it needs when it runs, so that the quick ones are quick."""

from pathlib import Path
from typing import Any

import click

from tractline.cli.create import demo, init, profile
from tractline.cli.explain import explain
from tractline.cli.export import export
from tractline.cli.options import project_option
from tractline.cli.query import sql
from tractline.cli.run import run
from tractline.cli.status import status
from tractline.cli.ui import ui
from tractline.cli.variables import variables
from tractline.cli.verify import verify
from tractline.cli.worker import worker
from tractline.errors import TractlineError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (TractlineError, OSError) as error:
            click.echo(error, err=True)
            ctx.exit(1)


@click.group(
    cls=_Commands, commands=[profile, init, demo, run, ui, worker, status, verify, sql, export, explain, variables]
)
@click.version_option(package_name="tractline")
@project_option
@click.pass_context
def main(context: click.Context, directory: Path | None) -> None:
    """From US Census (ACS) data to tracts, weights, indices, models and clusters in one DuckDB file."""
    context.obj = directory
