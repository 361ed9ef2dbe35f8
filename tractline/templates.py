"""Files that are slow to create and equal in every project, such as empty databases, cached per user."""

import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from tractline.disk import write_atomically


def install_template(key: str, directory: Path, create: Callable[[Path], None]) -> None:
    """Add to `directory` what `create` writes into an empty directory. `key` must identify that content.

    Each top-level entry appears atomically, and one that exists is kept.
    """
    archive_path = user_cache_path("tractline") / "templates" / f"{key}.zip"
    with tempfile.TemporaryDirectory(prefix=".", dir=directory) as parent:
        content = Path(parent, "cached")
        try:
            with zipfile.ZipFile(archive_path) as archive:
                archive.extractall(content)
        except OSError, zipfile.BadZipFile, zlib.error:
            (content := Path(parent, "created")).mkdir()
            create(content)
            with suppress(OSError):
                write_atomically(archive_path, Path(shutil.make_archive(f"{parent}/new", "zip", content)).read_bytes())
        for path in content.iterdir():
            if not (directory / path.name).exists():
                path.rename(directory / path.name)
