"""A project's DAGSTER_HOME and the settings in it, which the command line, the UI and the workers share."""

import os
import re
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from tractline.config.project import Project, get_setting
from tractline.disk import write_atomically
from tractline.errors import TractlineError
from tractline.processes import count_cores
from tractline.storage.migrations import migrate_dagster_settings

POSTGRES_SETTING, REDIS_SETTING = "TRACTLINE_POSTGRES_URL", "TRACTLINE_REDIS_URL"
#: Set by `tractline ui`, so that a run can make the UI reload the project file.
UI_URL_SETTING = "TRACTLINE_UI_URL"
_HEADING = b"# Dagster's settings for this project. Edit them as you like. A section that you remove is put back.\n"
#: The default section that Dagster rejects in combination with each of these.
_CONFLICTING_SECTIONS = {"storage": "event_log_storage", "run_coordinator": "run_queue"}


def get_server_urls(project: Project) -> dict[str, str]:
    """Return the URLs of PostgreSQL and Redis by their variables' names; empty on a single machine."""
    urls = {name: url for name in (POSTGRES_SETTING, REDIS_SETTING) if (url := get_setting(project.directory, name))}
    if len(urls) == 1:
        [present], [missing] = urls, {POSTGRES_SETTING, REDIS_SETTING} - urls.keys()
        raise TractlineError(f"{present} is set, and {missing} is not. Workers need both, and one machine neither.")
    if urls:  # SQLAlchemy's default driver is not the one that Dagster installs.
        urls[POSTGRES_SETTING] = re.sub("^postgres(ql)?://", "postgresql+psycopg2://", urls[POSTGRES_SETTING])
    return urls


def prepare_dagster_home(project: Project) -> Path:
    """Return the Dagster home, with its settings migrated and, unless it is the user's DAGSTER_HOME, completed."""
    is_cluster = bool(get_server_urls(project))
    user_home = None if is_cluster else os.environ.get("DAGSTER_HOME")
    home = Path(user_home).expanduser() if user_home else project.state / ("cluster" if is_cluster else "dagster")
    path, present = home / "dagster.yaml", read_dagster_settings(home)
    original = path.read_bytes() if present else _HEADING
    content = migrate_dagster_settings(original)
    if not user_home:
        defaults = _read_defaults("dagster.yaml")
        defaults["concurrency"]["runs"]["max_concurrent_runs"] = max(2, count_cores())
        defaults |= _read_defaults("cluster.yaml" if is_cluster else "local.yaml")
        covered = {*present, *map(_CONFLICTING_SECTIONS.get, present)}
        if missing := {key: value for key, value in defaults.items() if key not in covered}:
            content += b"\n" + yaml.safe_dump(missing, sort_keys=False).encode()
    if content != original:
        write_atomically(path, content)
    return home


def read_dagster_settings(home: Path) -> dict[str, Any]:
    path = home / "dagster.yaml"
    try:
        return dict(yaml.safe_load(path.read_bytes()) or {}) if path.exists() else {}
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise TractlineError(f"{path} is not valid. Correct it, or delete it to get the defaults. {error}") from None


def get_default_storage() -> dict[str, Any]:
    """Return the storage settings of a single machine."""
    return {"event_log_storage": _read_defaults("local.yaml")["event_log_storage"]}


def _read_defaults(name: str) -> dict[str, Any]:
    return yaml.safe_load(files(__package__).joinpath(name).read_bytes())
