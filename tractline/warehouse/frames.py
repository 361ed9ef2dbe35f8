"""Tables of the warehouse as pandas and GeoPandas frames."""

import pandas as pd

from tractline.schemas.arrow import to_frame
from tractline.schemas.declaration import Table
from tractline.warehouse.connection import Connection, convert_geometries, format_key_order
from tractline.warehouse.views import get_geometry_relation


def query_frame(connection: Connection, query: str) -> pd.DataFrame:
    """Return the rows of `query`, as a GeoDataFrame if they have geometry."""
    return to_frame(convert_geometries(connection.sql(query), "ST_AsWKB").to_arrow_table())


def read_table_frame(connection: Connection, table: Table, condition: str) -> pd.DataFrame:
    """Return the rows of `table` that meet `condition`, with geometry, sorted by key."""
    order = format_key_order(table)
    return query_frame(connection, f"FROM {get_geometry_relation(table)} WHERE {condition} ORDER BY {order}")
