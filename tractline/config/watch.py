"""Detect that the project file or one of the user's input files has been saved."""

import time
from contextlib import suppress
from pathlib import Path

from tractline.config.project import load_project
from tractline.config.schema import PROJECT_FILE
from tractline.errors import TractlineError
from tractline.hashing import hash_json
from tractline.paths import list_input_files

POLL_SECONDS = 0.05

type Snapshot = dict[Path, tuple[int, int, int]]


def take_snapshot(directory: Path) -> Snapshot:
    """Return the inode, size and modification time of the project file, `.env`, and every input file."""
    paths, snapshot = [directory / PROJECT_FILE, directory / ".env"], {}
    with suppress(TractlineError, OSError):  # An invalid project file is watched by itself.
        config = load_project(directory).config
        for vintage in sorted({partition.vintage for partition in config.partitions}):
            paths += list_input_files(directory, config.list_user_files(), vintage)
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            snapshot[path] = status.st_ino, status.st_size, status.st_mtime_ns
    return snapshot


def hash_snapshot(directory: Path) -> str:
    return hash_json(list(take_snapshot(directory).values()))


def wait_for_change(directory: Path, snapshot: Snapshot) -> None:
    """Return once the files differ from `snapshot` and are equal in two consecutive polls."""
    previous = snapshot
    while True:
        start = time.perf_counter()
        current = take_snapshot(directory)
        if current != snapshot and current == previous:
            return
        previous = current
        # A project with many files is polled less often, so that waiting takes at most a twentieth of a core.
        time.sleep(max(POLL_SECONDS, 20 * (time.perf_counter() - start) if current == snapshot else 0))
