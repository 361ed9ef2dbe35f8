"""Open the warehouse, look up its tables, and quote values for SQL."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from tractline.errors import TractlineError, suggest_name
from tractline.schemas.declaration import Table
from tractline.schemas.registry import TABLES_BY_NAME

Connection = duckdb.DuckDBPyConnection


@contextmanager
def open_warehouse(path: Path) -> Iterator[Connection]:
    """Yield a read-only connection, and convert DuckDB errors to TractlineError."""
    if not path.exists():
        raise TractlineError(f'There is no {path} yet. Make it with "tractline run".')
    try:
        with duckdb.connect(path, read_only=True) as connection:
            yield connection
    except duckdb.Error as error:
        if "Conflicting lock" in str(error):
            hint = "Close it, or have it connect read-only."
            raise TractlineError(f"Another program has {path} open for writing. {hint}") from None
        raise TractlineError(str(error)) from None


def get_table(name: str) -> Table:
    if name.lower() not in TABLES_BY_NAME:
        hint = suggest_name(name, TABLES_BY_NAME) or ' List them with: tractline sql "SHOW TABLES"'
        raise TractlineError(f'unknown table "{name}".{hint}')
    return TABLES_BY_NAME[name.lower()]


def get_column_comments(connection: Connection, table: str) -> dict[str, str]:
    """Return the comment on each column of `table`."""
    query = "SELECT column_name, comment FROM duckdb_columns() WHERE schema_name = 'main' AND table_name = ?"
    return dict(connection.execute(query, [table]).fetchall())


def build_partition_filter(connection: Connection, region: str | None, vintage: int | None) -> str:
    """Return an SQL condition for `region` and `vintage`. Raise if the warehouse lacks either."""
    condition = "true"
    for column, value in {"region": region, "vintage": vintage}.items():
        if value is not None:
            query = f"SELECT DISTINCT {column}::TEXT FROM lineage WHERE {condition} AND vintage NOT NULL ORDER BY 1"
            if str(value) not in (known := [name for (name,) in connection.sql(query).fetchall()]):
                raise TractlineError(f'the warehouse has no {column} "{value}". It has {", ".join(known) or "none"}.')
            condition += f" AND {column} = {quote_literal(str(value))}"
    return condition


def convert_geometries(result: duckdb.DuckDBPyRelation, function: str) -> duckdb.DuckDBPyRelation:
    """Return `result` with the SQL `function` applied to each geometry column."""
    columns = (
        f"{function}(#{index}) AS {quote_identifier(name)}" if str(dtype).startswith("GEOMETRY") else f"#{index}"
        for index, (name, dtype) in enumerate(zip(result.columns, result.types, strict=True), 1)
    )
    return result.project(", ".join(columns))


def quote_identifier(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def quote_literal(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def format_key_order(table: Table) -> str:
    """Return the columns of an ORDER BY clause that sorts `table` by partition and key."""
    return ", ".join(map(quote_identifier, ("region", "vintage", *table.key)))
