"""The locks that serialize work on a project, and show which runs are alive."""

import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from tractline.config.schema import Partition
from tractline.disk import get_lock

#: Held while the warehouse is built, so that no file that it reads is deleted.
PUBLISH_LOCK = "publish"


def get_partition_lock(state_directory: Path, partition: Partition) -> FileLock:
    return get_lock(state_directory, f"partition.{partition.region}.{partition.vintage}")


def hold_command_lock(state_directory: Path) -> AbstractContextManager[None]:
    """Hold a lock that shows an update to be in progress. It is a run lock, so a killed one is cleaned up alike."""
    return hold_run_lock(state_directory, f"command-{uuid.uuid4().hex}")


def is_command_running(state_directory: Path) -> bool:
    return any((state_directory / "locks").glob("run.command-*.lock"))


def create_run_lock_file(state_directory: Path, run_id: str) -> None:
    """Create a run's lock file with no holder, so that the run is detected as dead unless a process acquires it."""
    path = Path(get_lock(state_directory, f"run.{run_id}").lock_file)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()


@contextmanager
def hold_run_lock(state_directory: Path, run_id: str) -> Iterator[None]:
    """Hold the lock that shows a run to be alive. Its file remains only if the process is killed."""
    with (lock := get_lock(state_directory, f"run.{run_id}")):
        try:
            yield
        finally:
            with suppress(OSError):
                Path(lock.lock_file).unlink()
