"""The process beside `tractline ui`. It serves the reports, and reloads the UI when a mistake is made or corrected.

A sensor cannot do the second, because no sensor is loaded while the project file is invalid.
"""

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import requests

from tractline.config.project import STATE_DIRECTORY, load_project
from tractline.errors import TractlineError
from tractline.pipelines.names import LOCATION
from tractline.report.directory import ReportDirectory

_RELOAD = f'mutation {{ reloadRepositoryLocation(repositoryLocationName: "{LOCATION}") {{ __typename }} }}'


def reload_ui(url: str) -> None:
    """Reload the code location of the UI at `url`, and wait for it. Raises OSError if the UI does not answer."""
    with requests.Session() as session:
        session.trust_env = False  # A proxy cannot reach this machine's loopback address.
        session.post(f"{url}/graphql", json={"query": _RELOAD}, timeout=300).raise_for_status()


def find_mistake(directory: Path) -> str | None:
    try:
        load_project(directory)
    except (TractlineError, OSError) as error:
        return str(error)
    return None


def main(directory: Path, url: str, parent_pid: int) -> None:
    from tractline.report.server import create_report_server

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    project = load_project(directory)
    server = create_report_server(project, str(ReportDirectory(project).directory), (urlsplit(url).port or 0) + 1)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    shown, has_seen_mistake = None, False
    while os.getppid() == parent_pid:
        time.sleep(1)
        mistake = find_mistake(directory)
        # The user may have reloaded the definitions during any mistake, so its correction always reloads them.
        has_seen_mistake |= bool(mistake)
        # Replacing the definitions would fail the rest of a backfill.
        is_busy = any((directory / STATE_DIRECTORY / "locks").glob("run.*.lock"))
        if (mistake != shown and not is_busy) if mistake else has_seen_mistake:
            with suppress(OSError):
                reload_ui(url)
                shown, has_seen_mistake = mistake, bool(mistake)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
