"""Convert frames to Arrow tables of exactly the declared columns and types, and back."""

from collections.abc import Iterable

import pandas as pd
import pyarrow as pa
import shapely

from tractline.schemas.declaration import Column, ColumnType, Table

_TYPES = {
    "VARCHAR": pa.string(),
    "DOUBLE": pa.float64(),
    "INTEGER": pa.int32(),
    "BIGINT": pa.int64(),
    "BOOLEAN": pa.bool_(),
    "TIMESTAMP": pa.timestamp("us"),
    "GEOMETRY": pa.binary(),
    "DOUBLE[]": pa.list_(pa.float64()),
}
_CHUNK_ROWS = 2**17


def build_arrow_schema(columns: Iterable[Column]) -> pa.Schema:
    return pa.schema([(column.name, _TYPES[column.type]) for column in columns])


def infer_column_type(values: pd.Series) -> ColumnType:
    """Return the storage type of a column that no table declares."""
    if values.dtype.name == "geometry":
        return "GEOMETRY"
    if not pd.api.types.is_numeric_dtype(values):
        return "VARCHAR"
    return "BIGINT" if pd.api.types.is_integer_dtype(values) else "DOUBLE"


def conform_frame(table: Table, frame: pd.DataFrame, constants: dict[str, object]) -> pa.Table:
    """Return `frame` in the schema of `table`. A missing column is filled from `constants`, or else with nulls."""
    undeclared = set(frame.columns) - {column.name for column in table.columns}
    assert not undeclared, f"{table.name} does not declare {undeclared}"

    def build_array(column: Column) -> pa.Array | pa.ChunkedArray:
        arrow_type = _TYPES[column.type]
        if column.name not in frame or frame.empty:
            # The chunks share their memory.
            chunk = pa.repeat(pa.scalar(constants.get(column.name), arrow_type), min(len(frame), _CHUNK_ROWS))
            return pa.chunked_array([chunk] * (len(frame) // _CHUNK_ROWS + 1))[: len(frame)]
        values = frame[column.name]
        if column.type == "GEOMETRY":
            return pa.array(shapely.to_wkb(values.to_numpy()), arrow_type)
        return pa.array(values, from_pandas=True).cast(arrow_type)

    return pa.table([build_array(column) for column in table.columns], schema=build_arrow_schema(table.columns))


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Return `table` as a DataFrame, or as a GeoDataFrame if it has geometry."""
    frame = table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    if "geometry" not in frame or table.schema.field("geometry").type != pa.binary():
        return frame
    import geopandas as gpd

    return gpd.GeoDataFrame(frame, geometry=gpd.GeoSeries.from_wkb(frame["geometry"]), crs="EPSG:4326")


def build_exclusions(reasons: dict[str, str]) -> pd.DataFrame:
    """Return rows of `exclusions`, from the reason for each identifier."""
    return pd.DataFrame(list(reasons.items()), columns=["geoid", "reason"])
