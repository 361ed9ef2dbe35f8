"""Open a project's Dagster instance."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dagster as dg
from sqlalchemy.exc import DBAPIError

from tractline.config.project import Project
from tractline.disk import get_lock
from tractline.errors import TractlineError
from tractline.hashing import hash_json
from tractline.pipelines.execution.home import (
    get_default_storage,
    get_server_urls,
    prepare_dagster_home,
    read_dagster_settings,
)
from tractline.templates import install_template


def open_instance(project: Project) -> dg.DagsterInstance:
    home = prepare_dagster_home(project)
    os.environ.update(get_server_urls(project))
    # Dagster creates its databases on first use, which two processes must not do concurrently.
    with convert_database_errors(project), get_lock(project.state, "dagster"):
        settings = read_dagster_settings(home)
        storage = {key: value for key, value in settings.items() if "storage" in key}
        if storage == get_default_storage() and not (home / "history").exists():
            install_template(f"dagster-{dg.__version__}-{hash_json(storage)}", home, _create_databases)
        return _create_instance(home, settings)


def _create_instance(home: Path, settings: dict[str, Any]) -> dg.DagsterInstance:
    # The settings are passed explicitly, because Dagster treats their path as a glob, which brackets break.
    instance = dg.DagsterInstance.local_temp(str(home), overrides=settings)
    instance.get_run_records(limit=1)
    instance.get_asset_keys(limit=1)
    return instance


def _create_databases(home: Path) -> None:
    """Create Dagster's empty databases, which takes half a second, including the one that each run's log copies."""
    with _create_instance(home, get_default_storage()) as instance:
        instance.all_logs("placeholder")
    (home / "history/runs/placeholder.db").unlink()


@contextmanager
def convert_database_errors(project: Project) -> Iterator[None]:
    try:
        yield
    except Exception as raised:
        # Dagster wraps the error of a connection that it has retried.
        if not isinstance(error := raised if isinstance(raised, DBAPIError) else raised.__cause__, DBAPIError):
            raise
        if get_server_urls(project):
            raise TractlineError(f"cannot keep Dagster's record of runs in PostgreSQL: {error.orig}") from None
        raise TractlineError(
            f"cannot keep Dagster's record of runs in {prepare_dagster_home(project)}: {error.orig}. Free some space "
            "if the disk is full. That directory holds only the history that the UI shows, and may be deleted."
        ) from None
