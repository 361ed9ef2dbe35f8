"""The runs whose results are committed and not yet published, as one empty file each."""

import time
from collections.abc import Iterable

from tractline.config.project import Project
from tractline.disk import write_atomically


class PublishQueue:
    def __init__(self, project: Project) -> None:
        self._directory = project.state / "backlog"

    def add(self, run_id: str) -> None:
        write_atomically(self._directory / f"{time.time_ns()}-{run_id}", b"")

    def list_entries(self) -> list[str]:
        """Return the entries, oldest first."""
        return sorted(path.name for path in self._directory.glob("[!.]*"))

    def remove(self, entries: Iterable[str]) -> None:
        for entry in entries:
            (self._directory / entry).unlink(missing_ok=True)
