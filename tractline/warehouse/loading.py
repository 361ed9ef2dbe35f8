"""Load the partitions' Parquet files into a DuckDB file."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tractline.code_version import get_code_version
from tractline.hashing import hash_json
from tractline.schemas import provenance
from tractline.schemas.arrow import build_arrow_schema
from tractline.schemas.data import ASSET, TRACTS
from tractline.schemas.declaration import Column, Table
from tractline.schemas.registry import WAREHOUSE_TABLES
from tractline.storage.store import PartitionStore
from tractline.warehouse.connection import Connection, quote_identifier
from tractline.warehouse.parts import copy_previous_rows, hash_table_parts, open_previous_parts, write_part_versions
from tractline.warehouse.provenance import iter_failure_notes, iter_provenance_rows
from tractline.warehouse.schema import attach_database, create_table, install_schema

_BATCH_BYTES = 32 * 10**6


def write_warehouse(
    connection: Connection, file: Path, stores: Sequence[PartitionStore], previous_file: Path | None = None
) -> tuple[dict[str, int], list[str]]:
    """Write the published results of `stores` to a new database `file`. Return each table's row count, and notices.

    A region's rows of a table are copied from the intact build `previous_file` if they have not changed since.
    """
    row_counts, merged = dict[str, int](), _merge_columns(stores)
    stores_by_region = {region: list(group) for region, group in groupby(stores, lambda store: store.partition.region)}
    versions, layout = hash_table_parts(stores_by_region), hash_json([get_code_version(__name__), repr(merged)])
    tracts = TRACTS.with_columns(merged.values())
    with ExitStack() as stack:
        if not (previous_versions := stack.enter_context(open_previous_parts(connection, previous_file, layout))):
            install_schema(file)
        stack.enter_context(attach_database(connection, file))
        connection.execute("BEGIN")
        if previous_versions:
            # The time to comment a table's columns is quadratic in their number, and a copy keeps the comments.
            connection.execute("COPY FROM DATABASE previous TO build (SCHEMA)")
        else:
            create_table(connection, tracts)
        for table in (tracts if table is TRACTS else table for table in WAREHOUSE_TABLES):
            current, previous = versions[table.name], previous_versions.get(table.name, {})
            is_unchanged = {region: version == previous.get(region) for region, version in current.items()}
            row_counts[table.name] = 0
            # Consecutive regions are loaded together, so that the order of rows does not depend on what changed.
            for is_copied, regions in groupby(current, is_unchanged.get):
                if is_copied:
                    row_counts[table.name] += copy_previous_rows(connection, table, list(regions))
                else:
                    selected = [store for region in regions for store in stores_by_region[region]]
                    row_counts[table.name] += _load_rows(connection, table, selected, merged)
        connection.execute("COMMIT")
    write_part_versions(file, layout, versions)
    return row_counts, list(dict.fromkeys(note for store in stores for note in _describe_conversions(store, merged)))


def _load_rows(
    connection: Connection, table: Table, stores: Sequence[PartitionStore], merged: dict[str, Column]
) -> int:
    row_count = 0
    parts = _iter_provenance(table, stores, merged) if table in provenance.TABLES else _read_files(table, stores)
    for data in _combine_tables(parts):
        _insert_rows(connection, table, data)
        row_count += len(data)
        if data.nbytes > _BATCH_BYTES / 2:  # DuckDB holds uncommitted rows in memory.
            connection.execute("COMMIT; BEGIN")
    return row_count


def _get_extra_columns(store: PartitionStore) -> Sequence[Column]:
    record = store.published.get("tracts")
    return record.tables[TRACTS.name].extra_columns if record else ()


def _merge_columns(stores: Sequence[PartitionStore]) -> dict[str, Column]:
    """Return one column of `tracts` for each lowercase name, with a type that holds every partition's values."""
    groups: dict[str, list[Column]] = defaultdict(list)
    for column in dict.fromkeys(column for store in stores for column in _get_extra_columns(store)):
        groups[column.name.lower()].append(column)
    merged = {}
    for key, columns in groups.items():
        description = " Elsewhere: ".join(dict.fromkeys(column.description for column in columns))
        widest = max(columns, key=lambda column: (column.type == "VARCHAR", column.type == "DOUBLE"))
        merged[key] = Column(columns[0].name, widest.type, description)
    return merged


def _describe_conversions(store: PartitionStore, merged: dict[str, Column]) -> Iterator[str]:
    """Yield a note for each numeric column of `store` that the warehouse holds as text."""
    for column in _get_extra_columns(store):
        if column.type != "VARCHAR" and merged[column.name.lower()].type == "VARCHAR":
            note = f'"{column.name}" is text in another region or vintage, so tracts stores its numbers as text'
            yield f"{note}, with no leading zeros added. Analyses and margins of error use the numbers."


def _iter_provenance(table: Table, stores: Sequence[PartitionStore], merged: dict[str, Column]) -> Iterator[pa.Table]:
    schema = build_arrow_schema(table.columns)
    for store in stores:
        rows = [row for asset, record in store.list_attempts() for row in iter_provenance_rows(table, asset, record)]
        if table is provenance.NOTES:
            conversions = [{"asset": "tracts", "note": text} for text in _describe_conversions(store, merged)]
            rows = [{"failed": False} | row for row in (*iter_failure_notes(store), *rows, *conversions)]
        keys = {"region": store.partition.region, "vintage": store.partition.vintage or None}
        yield pa.Table.from_pylist([keys | row for row in rows], schema)


def _read_files(table: Table, stores: Sequence[PartitionStore]) -> Iterator[pa.Table]:
    """Yield the published rows of `table` in batches. A file without an `asset` column is given one."""
    for store in stores:
        for asset, record in store.published.items():
            if table.name in record.tables and record.tables[table.name].rows:
                with pa.OSFile(str(store.get_path(record, table.name))) as file:
                    for batch in pq.ParquetFile(file, pre_buffer=False).iter_batches(use_threads=False):
                        if ASSET in table.columns and ASSET.name not in batch.schema.names:
                            batch = batch.append_column(ASSET.name, pa.repeat(asset, len(batch)))
                        yield pa.Table.from_batches([batch])


def _combine_tables(parts: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Concatenate `parts` by schema, up to `_BATCH_BYTES` in total. DuckDB is slow at inserting many small tables."""
    buffers, size = defaultdict[pa.Schema, list[pa.Table]](list), 0
    for part in parts:
        buffers[part.schema].append(part)
        if (size := size + part.nbytes) > _BATCH_BYTES:
            yield from (pa.concat_tables(tables).combine_chunks() for tables in buffers.values())
            buffers, size = defaultdict(list), 0
    yield from (pa.concat_tables(tables).combine_chunks() for tables in buffers.values())


def _insert_rows(connection: Connection, table: Table, data: pa.Table) -> None:
    """Insert the columns of `data` into those of `table` that have the same name in any letter case."""
    targets, expressions = {column.name.lower(): column for column in table.columns}, []
    for field in data.schema:
        value, target = quote_identifier(field.name), targets[field.name.lower()]
        if target.type == "GEOMETRY":
            value = f"ST_GeomFromWKB({value})"
        elif target.type == "VARCHAR" and pa.types.is_floating(field.type):
            value = f"regexp_replace({value}::VARCHAR, '[.]0$', '')"
        expressions.append(f"{value} AS {quote_identifier(target.name)}")
    connection.register("source", data)
    connection.execute(f"INSERT INTO {table.name} BY NAME SELECT {', '.join(expressions)} FROM source")
    connection.unregister("source")
