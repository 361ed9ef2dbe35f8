"""Compress the SQLite file that holds a finished run's events, and restore it when it is next opened."""

import sqlite3
from compression import zstd
from contextlib import closing
from pathlib import Path

from tractline.disk import write_atomically

ARCHIVE_SUFFIX = ".zst"


def archive_shard(path: Path) -> None:
    """Replace the database `path` by its archive, unless another connection has it open."""
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA wal_checkpoint")
    # The last connection that closes deletes the write-ahead log.
    if not path.with_name(f"{path.name}-wal").exists():
        write_atomically(path.with_suffix(ARCHIVE_SUFFIX), zstd.compress(path.read_bytes(), level=9))
        path.unlink()


def restore_shard(path: Path) -> None:
    """Replace the archive of the database `path`, if there is one, by the database."""
    if (archive := path.with_suffix(ARCHIVE_SUFFIX)).exists():
        write_atomically(path, zstd.decompress(archive.read_bytes()))
        archive.unlink()
