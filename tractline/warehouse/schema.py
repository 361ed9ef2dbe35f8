"""The empty warehouse: its tables, comments and views."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
from pyproj import CRS

from tractline.code_version import get_code_version
from tractline.schemas.declaration import Table
from tractline.schemas.registry import WAREHOUSE_TABLES
from tractline.templates import install_template
from tractline.warehouse.connection import Connection, quote_identifier, quote_literal
from tractline.warehouse.views import create_views

#: No 1.x client opens a file in DuckDB 2's own format, and geometry needs 1.5.
STORAGE_VERSION = "v1.5.0"
# Without the spatial extension, DuckDB knows EPSG:4326 only by its full definition.
_SQL_TYPES = {"GEOMETRY": f"GEOMETRY({quote_literal(CRS.from_epsg(4326).to_json())})"}


def install_schema(file: Path) -> None:
    """Create the database `file` with every table empty. It is copied from a template, because comments are slow."""

    def create_database(directory: Path) -> None:
        with duckdb.connect() as connection, attach_database(connection, directory / file.name):
            connection.execute("BEGIN")
            for table in WAREHOUSE_TABLES:
                create_table(connection, table)
            create_views(connection)
            connection.execute("COMMIT")

    install_template(f"{file.name}-{get_code_version(__name__)}", file.parent, create_database)


@contextmanager
def attach_database(connection: Connection, file: Path) -> Iterator[None]:
    """Make `file` the default database of `connection` during the block."""
    [(default,)] = connection.sql("SELECT current_database()").fetchall()
    connection.execute(f"ATTACH {quote_literal(str(file))} AS build (STORAGE_VERSION '{STORAGE_VERSION}')")
    connection.execute("USE build; SET enable_progress_bar = false")
    yield
    connection.execute(f"USE {quote_identifier(default)}; DETACH build")


def create_table(connection: Connection, table: Table) -> None:
    columns = (f"{quote_identifier(c.name)} {_SQL_TYPES.get(c.type, c.type)}" for c in table.columns)
    comments = {f"TABLE {table.name}": table.description}
    comments |= {f"COLUMN {table.name}.{quote_identifier(c.name)}": c.description for c in table.columns}
    statements = [f"CREATE OR REPLACE TABLE {table.name} ({', '.join(columns)})"]
    statements += [f"COMMENT ON {target} IS {quote_literal(text)}" for target, text in comments.items()]
    connection.execute(";".join(statements))
