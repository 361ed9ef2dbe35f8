"""Atomic writes, and file locks that the operating system releases when their process ends."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock


@contextmanager
def create_temporary_path(path: Path) -> Iterator[Path]:
    """Yield an unused path with the directory and suffix of `path`, and delete its file on exit."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex[:12]}.{path.name}")
    try:
        yield temporary_path
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds."""
    with create_temporary_path(path) as temporary_path:
        yield temporary_path
        temporary_path.replace(path)


def write_atomically(path: Path, data: bytes) -> None:
    with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def get_lock(state_directory: Path, name: str) -> FileLock:
    return FileLock(state_directory / "locks" / f"{name}.lock")
