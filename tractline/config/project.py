"""A project: a directory with a project file, read and validated."""

import io
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from dotenv import dotenv_values
from pydantic import ValidationError

from tractline.config.error_messages import format_validation_errors
from tractline.config.schema import PROJECT_FILE, Partition, ProjectConfig
from tractline.config.toml import read_toml
from tractline.config.vintages import LATEST, filter_years_with_files, parse_open_range, read_published_vintages
from tractline.errors import TractlineError, format_examples
from tractline.hashing import hash_json
from tractline.text import decode_text

STATE_DIRECTORY = ".tractline"
#: An empty file in the directory of each partition whose steps have all succeeded.
COMMIT_MARKER = "settled"
WAREHOUSE_FILE = "warehouse.duckdb"
#: The environment variable behind each argument of a `Downloader`.
CENSUS_SETTINGS = {
    "api_key": "CENSUS_API_KEY",
    "api_url": "TRACTLINE_CENSUS_API_URL",
    "files_url": "TRACTLINE_CENSUS_FILES_URL",
}


@dataclass(frozen=True)
class Project:
    directory: Path
    config: ProjectConfig
    #: The regions whose vintages are an open range, and that range as it is written.
    open_vintages: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def version(self) -> str:
        """A hash of the directory and the configuration. Unlike equality, it is sensitive to the order of sections."""
        return hash_json([str(self.directory), self.config.model_dump_json(), self.open_vintages])

    @property
    def state(self) -> Path:
        """The directory of Tractline's internal files."""
        return self.directory / STATE_DIRECTORY

    def get_partition_directory(self, partition: Partition) -> Path:
        return self.state / "partitions" / partition.region / str(partition.vintage or "all")

    def reload(self) -> Project:
        """Return the project as its file defines it now, or this one if the file has become invalid."""
        try:
            return load_project(self.directory)
        except TractlineError:
            return self

    @property
    def warehouse(self) -> Path:
        return self.directory / WAREHOUSE_FILE


def get_setting(directory: Path, name: str) -> str | None:
    """Return the variable `name` from the environment, or else from the `.env` file in `directory`."""
    path = directory / ".env"
    saved = dotenv_values(stream=io.StringIO(decode_text(path.read_bytes()))) if path.is_file() else {}
    return (os.environ.get(name) or saved.get(name) or "").strip() or None


def get_census_settings(directory: Path) -> dict[str, Any]:
    """Return the `api_key`, `api_url` and `files_url` arguments of a `Downloader`."""
    return {field: get_setting(directory, name) for field, name in CENSUS_SETTINGS.items()}


def find_project(directory: Path | None = None) -> Path:
    """Return the project directory: `directory`, else TRACTLINE_PROJECT, else the current directory."""
    directory = Path(directory or os.environ.get("TRACTLINE_PROJECT") or ".").expanduser().resolve()
    if directory.name == PROJECT_FILE:
        directory = directory.parent
    if not (directory / PROJECT_FILE).is_file():
        hint = 'Make one with "tractline init", or name a project with --project.'
        nearby = [*sorted(directory.glob(f"*/{PROJECT_FILE}")), *(above / PROJECT_FILE for above in directory.parents)]
        if candidates := [path.parent for path in nearby if os.access(path, os.R_OK)]:
            hint = f"There is one in {format_examples(candidates)}: go there, or name it with --project."
        raise TractlineError(f"There is no {PROJECT_FILE} in {directory}. {hint}")
    return directory


def load_project(directory: Path | None = None) -> Project:
    directory = find_project(directory)
    text = decode_text((directory / PROJECT_FILE).read_bytes())
    project, written = Project(directory, parse_config(text)), read_toml(text)
    ranges = {name: region.get("vintages", written.get("vintages")) for name, region in written["regions"].items()}
    ranges = {name: years for name, years in ranges.items() if parse_open_range(years)}
    available = tuple((name, tuple(_list_available_vintages(project, name, years))) for name, years in ranges.items())
    return Project(directory, parse_config(text, available), ranges) if ranges else project


def _list_available_vintages(project: Project, name: str, written: str) -> list[int]:
    """Return the vintages in the open range `written` that are known to be published and have their user files."""
    region, years = project.config.regions[name], list(parse_open_range(written) or ())
    if region.from_acs:
        years = [year for year in read_published_vintages(project.state) if year in years]
    elif not any("{vintage}" in pattern for pattern in region.file_patterns):
        raise TractlineError(
            f'{PROJECT_FILE}, regions.{name}.files: for vintages = "{written}", put "{{vintage}}" in a name.'
        )
    years = filter_years_with_files(project.directory, region.file_patterns, years)
    if written.strip().lower() == LATEST:
        # The previous vintage stays until every step of the newest has succeeded.
        committed = [
            year for year in years if (project.get_partition_directory(Partition(name, year)) / COMMIT_MARKER).exists()
        ]
        years = sorted({*committed[-1:], *years[-1:]})
    return years or region.vintages or project.config.vintages or []


@lru_cache(maxsize=2)
def parse_config(text: str, vintages: tuple[tuple[str, tuple[int, ...]], ...] = ()) -> ProjectConfig:
    """Validate the project file `text` as far as is possible without opening the user's data.

    `vintages` replaces the open range of each region that it lists.
    """
    written = read_toml(text)
    for name, years in vintages:
        written["regions"][name]["vintages"] = list(years)
    return _validate_config(written)


def _validate_config(written: dict[str, Any]) -> ProjectConfig:
    try:
        config = ProjectConfig.model_validate(written)
    except ValidationError as error:
        raise TractlineError(format_validation_errors(error)) from None
    # Partitions with the same geography, requests and vintage have the same errors, so one of each is resolved.
    requests = {
        name: (region.geography, *config.get_requested_variables(name).items())
        for name, region in config.regions.items()
    }
    pulled = [partition for partition in config.partitions if not config.regions[partition.region].files]
    for partition in {(requests[p.region], p.vintage): p for p in pulled}.values():
        config.resolve(partition, user_columns=())
    return config
