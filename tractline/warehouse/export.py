"""Write warehouse tables as CSV, GeoParquet or GeoPackage files."""

import json
from pathlib import Path

from tractline.errors import TractlineError
from tractline.schemas.declaration import Table, find_unused_name
from tractline.schemas.registry import WAREHOUSE_TABLES
from tractline.warehouse.connection import Connection, format_key_order, get_column_comments
from tractline.warehouse.text import write_csv


def list_nonempty_tables(connection: Connection, condition: str) -> list[Table]:
    """Return the tables that have rows meeting `condition`. A warehouse from an earlier release lacks some tables."""
    query = f"SELECT 1 WHERE {condition} LIMIT 1"
    tables = (table for table in WAREHOUSE_TABLES if get_column_comments(connection, table.name))
    return [table for table in tables if connection.sql(f"FROM {table.name} {query}").fetchall()]


def list_sources(connection: Connection) -> set[str]:
    """Return the files and URLs that the published results were computed from."""
    return {name for (text,) in connection.sql("SELECT sources FROM lineage").fetchall() for name in json.loads(text)}


def write_csv_file(connection: Connection, table: Table, condition: str, target: Path) -> None:
    """Write a table as CSV without its geometry, which can exceed the size limit of a spreadsheet cell."""
    columns, order = "COLUMNS(lambda name: name != 'geometry')", format_key_order(table)
    rows = connection.sql(f"SELECT {columns} FROM {table.name} WHERE {condition} ORDER BY {order}")
    # Without the byte-order mark, Excel misreads accents.
    with target.open("w", encoding="utf-8-sig", newline="") as file:
        write_csv(rows, file)


def write_parquet(connection: Connection, table: Table, condition: str, target: Path) -> None:
    from tractline.warehouse.frames import read_table_frame

    read_table_frame(connection, table, condition).to_parquet(target, index=False, compression="zstd")


def write_layer(connection: Connection, table: Table, condition: str, target: Path) -> None:
    """Add a table to a GeoPackage: as a layer if it has geometry, else as an attribute table."""
    import pyogrio

    from tractline.warehouse.frames import read_table_frame

    frame = read_table_frame(connection, table, condition)
    # GeoPackage adds a feature ID and a geometry column, whose default names can collide with user columns.
    used_names = [name.lower() for name in frame]
    options = {"FID": find_unused_name("fid", used_names), "GEOMETRY_NAME": find_unused_name("geom", used_names)}
    options["DESCRIPTION"] = table.description
    try:
        # Older releases of QGIS warn about version 1.4.
        pyogrio.write_dataframe(frame, target, layer=table.name, driver="GPKG", layer_options=options, VERSION="1.2")
    except (pyogrio.errors.DataLayerError, pyogrio.errors.DataSourceError) as error:
        raise TractlineError(f"cannot write {table.name} to a GeoPackage. Try GeoParquet. {error}") from None


TABLE_WRITERS = {"geopackage": write_layer, "geoparquet": write_parquet, "csv": write_csv_file}
