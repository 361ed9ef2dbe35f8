"""`tractline init`, `tractline profile` and `tractline demo`."""

import os
import re
import shlex
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tractline.cli.export import export
from tractline.cli.run import run_project
from tractline.config.gitignore import update_gitignore
from tractline.errors import TractlineError

if TYPE_CHECKING:
    from tractline.census.client import CensusClient
    from tractline.profile.places import Place

WORKBOOK_FILE = "profile.xlsx"

_directory_argument = click.argument(
    "directory", type=click.Path(file_okay=False, path_type=Path), required=False, metavar="[DIR]"
)
_vintage_option = click.option(
    "--vintage", type=int, metavar="Y", help="The later of the place's two vintages. By default the latest."
)


@click.command(short_help="Write a commented project file.")
@_directory_argument
@click.option("--place", "place_name", metavar="PLACE", help='Write the project of "tractline profile PLACE" instead.')
@_vintage_option
@click.pass_obj
def init(project: Path | None, directory: Path | None, place_name: str | None, vintage: int | None) -> None:
    """Write a commented project file that holds the standard analysis, or the profile of a place."""
    from tractline.config.schema import PROJECT_FILE

    directory = directory or project or Path()
    path = directory / PROJECT_FILE
    _validate_absent(path)
    if place_name is not None:
        from tractline.profile.places import find_place

        client = _create_client(directory)
        _write_project_file(path, _plan_profile(find_place(place_name, client), vintage, client))
        click.echo(f'Wrote {path}. Use "tractline run" to compute it.')
    elif vintage is not None:
        raise click.UsageError("--vintage applies only with --place.")
    else:
        _write_project_file(path, files("tractline.config").joinpath("template.toml").read_bytes())
        click.echo(f'Wrote {path}. Name your region in it, then use "tractline run".')
        if "," in directory.name:
            click.echo(f'"{directory.name}" was read as a directory. For a place of that name, use --place.')


@click.command(short_help="Profile a county, city, metro area or state.")
@click.argument("place_name", metavar="PLACE")
@_directory_argument
@_vintage_option
@click.pass_context
def profile(context: click.Context, place_name: str, directory: Path | None, vintage: int | None) -> None:
    """Profile a county, city, metro area or state: a project, a report, a workbook and the headline figures.

    PLACE is a name such as "Bronx, NY", "Dover, DE", "Chicago metro area" or "Delaware". DIR is by default named
    after it.
    """
    from tractline.config.project import load_project
    from tractline.config.schema import PROJECT_FILE
    from tractline.profile.headlines import format_headlines
    from tractline.profile.places import find_place
    from tractline.profile.project_file import get_region_name

    if directory and (place_name.endswith(",") or re.fullmatch("[A-Z]{2}", str(directory))):
        raise click.UsageError(f'"{directory}" was read as DIR. Put the place in quotes: "{place_name} {directory}".')
    directory = directory or context.obj
    place = find_place(place_name, _create_client(directory))
    directory = directory or Path(get_region_name(place))
    path, contents = directory / PROJECT_FILE, _plan_profile(place, vintage, _create_client(directory))
    # An identical file is that of an earlier call, whose run may have been interrupted.
    if not (path.is_file() and path.read_bytes() == contents):
        _write_project_file(path, contents)
    run_project(project := load_project(directory))
    if (workbook := project.directory / WORKBOOK_FILE).exists(follow_symlinks=False):
        click.echo(f'{workbook} exists, and is left as it is. "tractline export" with --overwrite replaces it.')
    else:
        context.invoke(export, target=workbook, directory=directory)
    click.echo(f"\n{format_headlines(project, place)}")
    click.echo(f'\nTo add variables or analyses, edit {path} and use "tractline run" in its directory.')


def _create_client(directory: Path | None) -> CensusClient:
    """Return a client on the user's cache, with the settings of a run in `directory`, or of the environment."""
    from tractline.census.cache import DownloadCache
    from tractline.census.client import CensusClient
    from tractline.census.downloads import Downloader
    from tractline.config.project import CENSUS_SETTINGS, get_census_settings
    from tractline.pipelines.execution.progress import start_progress_log

    start_progress_log()
    environment: dict[str, Any] = {field: os.environ.get(name) for field, name in CENSUS_SETTINGS.items()}
    settings = get_census_settings(directory) if directory else environment
    return CensusClient(Downloader(DownloadCache(), **settings))


def _plan_profile(place: Place, vintage: int | None, client: CensusClient) -> bytes:
    """Print the vintages of the profile of `place` and what it will download, and return its project file."""
    from tractline.profile import project_file
    from tractline.profile.downloads import describe_downloads

    latest = project_file.find_latest_vintage(place, client) if vintage is None else vintage
    vintages, notes = project_file.select_vintages(place, latest, client)
    click.echo("\n".join([f"{place.name}: five-year ACS of {' and '.join(map(str, vintages))}.", *notes]))
    click.echo(describe_downloads(place, vintages, client.downloads))
    assign = project_file.select_assign_rule(place, vintages, client)
    return project_file.format_project_file(place, vintages, assign).encode()


def _validate_absent(path: Path) -> None:
    if path.exists(follow_symlinks=False):
        raise TractlineError(f"{path} already exists. Edit it, or name another directory.")


def _write_project_file(path: Path, contents: bytes) -> None:
    _validate_absent(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(contents)
    update_gitignore(path.parent)


@click.command(short_help="Create and run the offline demo.")
@_directory_argument
@click.pass_obj
def demo(project: Path | None, directory: Path | None) -> None:
    """Create the offline demo project, by default in ./demo, and run it."""
    from tractline.config.project import load_project
    from tractline.demo.project import write_demo

    directory = directory or project or Path("demo")
    write_demo(directory)
    click.echo(f"The demo is in {directory}: Georgia's counties in 1990 are real, and simulated_city is made up.")
    run_project(load_project(directory))
    option = f"--project {shlex.quote(str(directory))}"
    query = "FROM coefficients WHERE region = 'georgia'"
    click.echo(f'\nNext:\n  tractline sql {option} "{query}"\n  tractline ui {option}')
