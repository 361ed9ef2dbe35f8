"""Reuse of the previous build. A part is one region's rows of one table, and each build records its parts' versions."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb

from tractline.hashing import hash_json
from tractline.schemas import provenance
from tractline.schemas.declaration import Table
from tractline.schemas.registry import WAREHOUSE_TABLES
from tractline.storage.store import PartitionStore
from tractline.warehouse.connection import Connection, quote_literal

#: By table and region.
type PartVersions = dict[str, dict[str, str]]

_VERSIONS_FILE = "parts.json"


def hash_table_parts(stores_by_region: Mapping[str, Sequence[PartitionStore]]) -> PartVersions:
    """Return the version of each part that may have rows."""
    versions: PartVersions = {table.name: {} for table in WAREHOUSE_TABLES}
    for region, stores in stores_by_region.items():
        run_ids = [[store.partition, name, each.run_id] for store in stores for name, each in store.list_attempts()]
        contents: dict[str, list[object]] = {table.name: [run_ids] for table in provenance.TABLES}
        for asset, record in (item for store in stores for item in store.published.items()):
            for name, table in record.tables.items():
                if table.rows and name in versions:
                    contents.setdefault(name, []).append([asset, record.run_id, table.version])
        for name, content in contents.items():
            versions[name][region] = hash_json(content)
    return versions


def write_part_versions(file: Path, layout: str, versions: PartVersions) -> None:
    """Record the `versions` of the build `file`. `layout` is a hash of all else that its schema and rows depend on."""
    file.with_name(_VERSIONS_FILE).write_text(json.dumps({layout: versions}))


@contextmanager
def open_previous_parts(connection: Connection, file: Path | None, layout: str) -> Iterator[PartVersions]:
    """Attach the build `file` and yield its parts' versions; yield none if it is unreadable or has another `layout`."""
    try:
        versions = dict(json.loads(file.with_name(_VERSIONS_FILE).read_bytes())).get(layout, {}) if file else {}
        if versions:
            connection.execute(f"ATTACH {quote_literal(str(file))} AS previous (READ_ONLY)")
    except OSError, ValueError, TypeError, duckdb.Error:
        versions = {}
    yield versions
    connection.execute("DETACH DATABASE IF EXISTS previous")


def copy_previous_rows(connection: Connection, table: Table, regions: list[str]) -> int:
    """Append the previous build's rows of `regions` to `table`, and return their number."""
    names = ", ".join(map(quote_literal, regions))
    query = f"INSERT INTO {table.name} FROM previous.{table.name} WHERE region IN ({names})"
    return connection.execute(query).fetchall()[0][0]
