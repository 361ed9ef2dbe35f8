"""Run a user's query, and add project-specific hints to DuckDB's errors."""

import re

import duckdb

from tractline.census.catalog import CATALOG
from tractline.census.codes import get_table_kind
from tractline.errors import TractlineError
from tractline.warehouse.connection import Connection

_HINTS = {
    r"Table with name \S+ does not exist": 'List the tables with: tractline sql "SHOW TABLES"',
    r"read-only mode": 'To keep tables of your own, make a copy with "tractline export mine.duckdb".',
    r"exists in the spatial extension": "Without that extension, tracts has area_km2, and neighbors says which touch.",
}


def run_query(connection: Connection, query: str) -> duckdb.DuckDBPyRelation | None:
    try:
        return connection.sql(query)
    except duckdb.Error as error:
        message = str(error).strip()
        raise TractlineError(f"{message}\n{_find_hint(connection, query, message)}".strip()) from None


def _find_hint(connection: Connection, query: str, message: str) -> str:
    if not (unknown := re.search(r'Referenced column "([^"]+)"', message)):
        return next((hint for pattern, hint in _HINTS.items() if re.search(pattern, message)), "")
    name = unknown[1]
    if re.search(rf'(?i)(=|\bLIKE|\bIN \()\s*"{re.escape(name)}"', query):
        return f"Text goes in single quotes: '{name}'."
    lookup = "SELECT table_name FROM duckdb_columns() WHERE schema_name = 'main' AND lower(column_name) = lower(?)"
    if tables := [table for (table,) in connection.execute(lookup, [name]).fetchall()]:
        return f"These tables have {name}: {', '.join(tables)}."
    if name in CATALOG or get_table_kind(name):
        return f'tracts holds only what the project file names. Put include = ["{name}"] at its top, and run again.'
    return ""
