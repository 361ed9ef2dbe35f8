"""Builds of the warehouse, and the link to the current one.

Each build is a new file and `warehouse.duckdb` links to one, so a reader never blocks a refresh or sees a partial
one. A build that differs from what Tractline wrote is moved to `saved/`, never deleted.
"""

import json
import os
import shutil
import uuid
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from tractline.code_version import get_code_version
from tractline.config.project import WAREHOUSE_FILE, Project
from tractline.disk import replace_atomically, write_atomically
from tractline.errors import TractlineError
from tractline.hashing import hash_file, hash_json
from tractline.storage.store import PartitionStore

_BUILD_RECORD = "build.json"


def hash_contents(stores: Sequence[PartitionStore]) -> str:
    """Return the contents version of a build from `stores`."""
    run_ids = [[store.partition, name, attempt.run_id] for store in stores for name, attempt in store.list_attempts()]
    return hash_json([get_code_version("tractline.warehouse.publishing"), run_ids])


def is_published(project: Project, stores: Sequence[PartitionStore]) -> bool:
    return hash_contents(stores) == BuildDirectory(project).get_published_version()


class BuildDirectory:
    def __init__(self, project: Project) -> None:
        self._link = project.warehouse
        self._directory = project.state / "builds"
        self._saved_directory = project.directory / "saved"

    def get_published_version(self) -> str | None:
        """Return the contents version of `warehouse.duckdb`; None if it is missing, damaged or modified."""
        build = self._find_current()
        return _read_record(build)["contents"] if build and _is_intact(self._link.resolve(), build) else None

    def get_current_file(self) -> Path | None:
        """Return the file of the build that `warehouse.duckdb` is; None unless it is as Tractline wrote it."""
        build = self._find_current()
        return build / WAREHOUSE_FILE if build and _is_intact(build / WAREHOUSE_FILE, build) else None

    def create_path(self) -> Path:
        build = self._directory / f"{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:8]}"
        build.mkdir(parents=True)
        return build / WAREHOUSE_FILE

    def activate(self, file: Path, contents_version: str) -> list[str]:
        """Link `warehouse.duckdb` to the finished build `file`, retire older builds, and return notices."""
        with file.open("rb+") as stream:
            os.fsync(stream.fileno())
        record = {"contents": contents_version, "sha256": hash_file(file)}
        write_atomically(file.parent / _BUILD_RECORD, json.dumps(record).encode())
        previous, notices = self._find_current(), []
        if previous and previous.is_dir():
            # A build with no record file is deleted as unfinished, which one that was published is not.
            (previous / _BUILD_RECORD).touch()
        if self._link.exists() and not self._link.is_symlink():
            if _is_open_for_writing(self._link):
                raise TractlineError(f"another program has {self._link} open. Close it, and run again.")
            if not (previous and _is_intact(self._link, previous)):
                notices.append(self._move_to_saved(self._link))
        self._replace_link(file)
        for build in sorted(set(self._directory.glob("*/")) - {file.parent}):
            # The previous build stays, for a reader that has just resolved the link.
            notices += self._retire(build, keep=build == previous)
        return notices

    def _replace_link(self, file: Path) -> None:
        try:
            with replace_atomically(self._link) as temporary_path:
                try:
                    temporary_path.symlink_to(file.relative_to(self._link.parent))
                except OSError:  # Windows allows links only in developer mode.
                    shutil.copyfile(file, temporary_path)
        except PermissionError:
            raise TractlineError(f"cannot replace {self._link}. Close the programs that have it open.") from None

    def _find_current(self) -> Path | None:
        if not self._link.exists():
            return None
        if self._link.is_symlink():
            return self._directory / self._link.resolve().parent.name
        sha256 = hash_file(self._link)
        return next((build for build in self._directory.glob("*/") if _read_record(build)["sha256"] == sha256), None)

    def _retire(self, build: Path, *, keep: bool) -> list[str]:
        file, notices = build / WAREHOUSE_FILE, []
        if (build / _BUILD_RECORD).exists() and file.exists():
            if _is_open_for_writing(file):
                return [f"An older warehouse is open for writing, and is kept as {file}. Reconnect to see the new one."]
            if not _is_intact(file, build):
                notices.append(self._move_to_saved(file))
            elif keep:
                return []
        shutil.rmtree(build, ignore_errors=True)
        return notices

    def _move_to_saved(self, file: Path) -> str:
        self._saved_directory.mkdir(exist_ok=True)
        target = self._saved_directory / f"warehouse_{datetime.now():%Y%m%d_%H%M%S}_{uuid.uuid4().hex[:4]}.duckdb"
        # The write-ahead log is copied first, so that it is beside the file wherever a crash leaves that.
        if _get_wal_path(file).exists():
            shutil.copyfile(_get_wal_path(file), _get_wal_path(target))
        shutil.move(file, target)
        _get_wal_path(file).unlink(missing_ok=True)
        return f"The warehouse was modified or damaged, and has been rebuilt. That version is kept as {target}."


def _read_record(build: Path) -> dict[str, str | None]:
    """Return the build's `contents` and `sha256`, which are None if its record is missing or damaged."""
    try:
        record = json.loads((build / _BUILD_RECORD).read_bytes())
        return {"contents": record["contents"], "sha256": record["sha256"]}
    except OSError, ValueError, KeyError, TypeError:
        return {"contents": None, "sha256": None}


def _is_intact(file: Path, build: Path) -> bool:
    return file.exists() and not _get_wal_path(file).exists() and hash_file(file) == _read_record(build)["sha256"]


def _get_wal_path(file: Path) -> Path:
    return file.with_name(f"{file.name}.wal")


def _is_open_for_writing(file: Path) -> bool:
    import duckdb

    try:
        duckdb.connect(file, read_only=True).close()
    except duckdb.Error as error:
        return isinstance(error, duckdb.ConnectionException) or "set lock" in str(error) or "open in" in str(error)
    return False
