"""The reports directory, synchronized with the warehouse.

Each page ends with a checksum of its path and content. That identifies an unedited page without any other state, so
it also holds after a killed run and in a copy of the project. Any other file is moved to `saved/`, never replaced.
"""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from tractline.code_version import get_code_version, get_library_version
from tractline.config.project import Project
from tractline.disk import get_lock, write_atomically
from tractline.errors import TractlineError
from tractline.hashing import hash_file, hash_json
from tractline.warehouse.builds import BuildDirectory

if TYPE_CHECKING:
    from tractline.report.rendering import RenderedPage

REPORTS_DIRECTORY = "reports"
_RESOURCE_SUFFIXES = (".css", ".csv", ".html", ".js")
_CHECKSUM_PREFIX = b"\n<!-- Tractline checksum: "
#: A copy that resets modification times can leave a page this much newer than the manifest.
_COPY_TOLERANCE_SECONDS = 60
#: The pages of a project that has more than this many load plotly.js from `SHARED_SCRIPT`, unless `report` is
#: "standalone".
MAX_STANDALONE_PAGES = 100
SHARED_SCRIPT = "plotly.js"


@dataclass
class WriteResult:
    pages: list[str] = field(default_factory=list)
    #: The error message of each page that could not be written.
    failures: dict[str, str] = field(default_factory=dict)
    #: One sentence for each file that was moved to `saved/`.
    notices: list[str] = field(default_factory=list)


class ReportDirectory:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._manifest = project.state / "reports.json"
        self.directory = project.directory / REPORTS_DIRECTORY
        self.index = self.directory / "index.html"

    def get_page_path(self, region: str, vintage: int | None) -> Path:
        return self.directory / region / f"{vintage or 'over-time'}.html"

    def is_due(self) -> bool:
        """Return whether reports are enabled and a page is missing or outdated."""
        if not (self._project.config.report and self._project.warehouse.exists()):
            return False
        version, pages = self._read_manifest()
        return version != self._compute_version() or not all((self.directory / page).is_file() for page in pages)

    def write(self) -> WriteResult:
        """Write the pages whose results changed, and remove those whose results are not in the warehouse."""
        result = WriteResult()
        with get_lock(self._project.state, "reports"):
            self._migrate_legacy_pages()
            # Compute the version first, so that a concurrent publish leaves the reports due.
            version, (_, before) = self._compute_version(), self._read_manifest()
            warehouse = self._project.warehouse.resolve()
            after = _compute_file_versions(warehouse, is_standalone=self._project.config.report == "standalone")
            # Invalidate every page that may change, in case the process is killed.
            current = dict(before.items() & after.items())
            self._write_manifest("", dict.fromkeys([*before, *after], "") | current)
            due = [name for name in after if name not in current or not (self.directory / name).is_file()]
            for name, content in _render_files(warehouse, due, is_shared=SHARED_SCRIPT in after):
                if isinstance(content, TractlineError):
                    result.failures[name] = str(content)
                    continue
                try:
                    self._save_user_file(name, result)
                    write_atomically(self.directory / name, _append_checksum(name, content))
                    result.pages.append(name)
                except (TractlineError, OSError) as error:
                    result.failures[name] = str(error)
            # Remove obsolete and failed pages, which would show outdated results.
            for name in sorted((before.keys() - after.keys()) | result.failures.keys()):
                with suppress(OSError):
                    self._save_user_file(name, result)
                    (self.directory / name).unlink(missing_ok=True)
                    (self.directory / name).parent.rmdir()
            self._write_manifest("" if result.failures else version, after | dict.fromkeys(result.failures, ""))
        return result

    def _save_user_file(self, name: str, result: WriteResult) -> None:
        """Move the file or symlink at `name` to `saved/` and add a notice to `result`, unless its checksum is valid."""
        path = self.directory / name
        if path.is_symlink() or (path.is_file() and not _has_valid_checksum(name, path.read_bytes())):
            stem = f"{name.removesuffix(path.suffix).replace('/', '_')}_{datetime.now():%Y%m%d_%H%M%S}"
            target = self._project.directory / "saved" / f"{stem}_{uuid.uuid4().hex[:8]}{path.suffix}"
            target.parent.mkdir(exist_ok=True)
            shutil.move(path, target)
            result.notices.append(f"{path} was edited, or was not written by Tractline. It is kept as {target}.")

    def _migrate_legacy_pages(self) -> None:
        """Append a checksum to the unedited pages of a legacy manifest, which is the JSON array [version, pages].

        Those pages have no recorded hash. One counts as unedited if it has Tractline's footer and final bytes, and is
        not newer than the manifest. An empty version marks an unfinished write, whose pages may all be newer.
        """
        match self._load_manifest_json():
            case [version, dict(pages)]:
                max_mtime = self._manifest.stat().st_mtime + _COPY_TOLERANCE_SECONDS
                for name in pages:
                    path = self.directory / name
                    if path.is_symlink() or not path.is_file() or (version and path.stat().st_mtime > max_mtime):
                        continue
                    content = path.read_bytes()
                    if b"<p>Made by Tractline " in content and content.endswith(b"</script>\n</body>\n</html>"):
                        write_atomically(path, _append_checksum(name, content))

    def _compute_version(self) -> str:
        published_version = BuildDirectory(self._project).get_published_version()
        return hash_json([published_version, self._project.config.report, _hash_report_code()])

    def _load_manifest_json(self) -> object:
        try:
            return json.loads(self._manifest.read_bytes())
        except OSError, ValueError:
            return None

    def _read_manifest(self) -> tuple[str, dict[str, str]]:
        """Return the version of the directory and of each page. Both are empty if the manifest is unreadable."""
        match self._load_manifest_json():
            case {"version": str(version), "pages": dict(pages)} | [str(version), dict(pages)]:
                return version, pages
        return "", {}

    def _write_manifest(self, version: str, pages: dict[str, str]) -> None:
        write_atomically(self._manifest, json.dumps({"version": version, "pages": pages}).encode())


def _compute_file_versions(warehouse: Path, *, is_standalone: bool) -> dict[str, str]:
    """Return a hash of what each file depends on, by its path in the reports directory."""
    from tractline.report.pages import compute_page_versions
    from tractline.warehouse.connection import open_warehouse

    with open_warehouse(warehouse) as connection:
        versions = compute_page_versions(connection)
    is_shared = len(versions) > MAX_STANDALONE_PAGES and not is_standalone
    inputs: dict[str, object] = {SHARED_SCRIPT: ""} if is_shared else {}
    inputs |= {name: [version, is_shared] for name, version in versions.items()}
    return {name: hash_json([value, _hash_report_code()]) for name, value in inputs.items()}


def _render_files(warehouse: Path, names: list[str], *, is_shared: bool) -> Iterator[RenderedPage]:
    from tractline.report.page import render_shared_script
    from tractline.report.rendering import render_pages

    if SHARED_SCRIPT in names:
        yield SHARED_SCRIPT, render_shared_script().encode()
    pages = [name for name in names if name != SHARED_SCRIPT]
    yield from render_pages(warehouse, pages, SHARED_SCRIPT if is_shared else "")


def _append_checksum(name: str, content: bytes) -> bytes:
    # In a classic script such as `SHARED_SCRIPT`, "<!--" starts a line comment.
    return content + _CHECKSUM_PREFIX + hashlib.sha256(name.encode() + content).hexdigest().encode() + b" -->\n"


def _has_valid_checksum(name: str, content: bytes) -> bool:
    return content == _append_checksum(name, content.rpartition(_CHECKSUM_PREFIX)[0])


@cache
def _hash_report_code() -> str:
    """Return a hash of the code, templates and libraries that build pages, without importing them."""
    templates = sorted(path for path in Path(__file__).parent.iterdir() if path.suffix in _RESOURCE_SUFFIXES)
    code_version = get_code_version("tractline.report.pages", "tractline.report.directory")
    return hash_json([code_version, get_library_version("plotly"), *map(hash_file, templates)])
