"""Cached queries for the warehouse rows of one partition, one region or the whole study."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tractline.report.records import Record, filter_records
from tractline.schemas.arrow import to_frame
from tractline.warehouse.connection import Connection, quote_literal

_ALL_COLUMNS = "COLUMNS(lambda name: name != 'geometry')"


class _QueryResult:
    """The rows of one query, which are converted once for all the partitions among them."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table

    @cached_property
    def columns(self) -> dict[str, list[Any]]:
        return {
            name: column.to_numpy().tolist() if pa.types.is_floating(column.type) else column.to_pylist()
            for name, column in zip(self.table.column_names, self.table.columns, strict=True)
        }

    @cached_property
    def frame(self) -> pd.DataFrame | None:
        """Return the rows, or None if one partition's nulls would change the type of a column for the others."""
        for column in self.table.columns:
            if column.type in (pa.bool_(), pa.int32()) and 0 < column.null_count < len(column):
                return None
        return to_frame(self.table)


class _Selection(NamedTuple):
    """The rows of `result` from `start` up to `stop`."""

    result: _QueryResult
    start: int
    stop: int

    def build_frame(self) -> pd.DataFrame:
        if self.result.frame is None:
            return to_frame(self.result.table[self.start : self.stop])
        frame = self.result.frame.iloc[self.start : self.stop]
        frame.index = pd.RangeIndex(len(frame))
        return frame

    def build_records(self) -> list[Record]:
        if self.start == self.stop:
            return []
        columns = self.result.columns
        rows = zip(*(values[self.start : self.stop] for values in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]


class PartitionBatch:
    """Partitions that share each query, since a query of few rows costs little more than one of none."""

    def __init__(self, connection: Connection, regions: Sequence[str], vintages: Sequence[int]) -> None:
        self._connection = connection
        self._regions, self._region_list = list(regions), f"[{', '.join(map(quote_literal, regions))}]"
        self._condition = f"region IN ({self._region_list[1:-1]}) AND vintage IN ({', '.join(map(str, vintages))})"
        self._results: dict[str, tuple[_QueryResult, np.ndarray]] = {}

    def select_rows(self, region: str, vintage: int, columns: str, table: str, suffix: str) -> _Selection:
        """Return the rows of one partition. The other arguments are those of `RowReader.select`."""
        key = f"vintage * {len(self._regions)} + list_position({self._region_list}, region) - 1 AS batch_key"
        query = f"SELECT {key}, {columns} FROM {table} WHERE {self._condition} {suffix}"
        if query not in self._results:
            rows = self._connection.sql(query).to_arrow_table()
            rows = rows.take(pc.sort_indices(rows.column(0)))  # The sort is stable.
            self._results[query] = _QueryResult(rows.remove_column(0)), rows.column(0).to_numpy()
        (result, keys), value = self._results[query], vintage * len(self._regions) + self._regions.index(region)
        return _Selection(result, *keys.searchsorted([value, value + 1]).tolist())


class RowReader:
    """The rows of each table that meet one condition. A table is read once."""

    def __init__(self, connection: Connection, condition: str) -> None:
        self.connection, self.condition = connection, condition
        self._selections: dict[tuple[str, str, str], _Selection] = {}
        self._frames: dict[tuple[str, str, str], pd.DataFrame] = {}
        self._records: dict[str, list[Record]] = {}

    def __call__(self, table: str, **filters: Any) -> pd.DataFrame:
        """Return the rows of `table` whose columns equal `filters`, where None matches null."""
        return filter_rows(self.select(_ALL_COLUMNS, table), **filters)

    def list_records(self, table: str, **filters: Any) -> list[Record]:
        """Return the same rows as records, which suits a table of few rows. They are shared, so do not modify them."""
        if table not in self._records:
            self._records[table] = self.select_records(_ALL_COLUMNS, table)
        return filter_records(self._records[table], **filters)

    def has_rows(self, table: str) -> bool:
        _, start, stop = self._get_selection(_ALL_COLUMNS, table, "")
        return start < stop

    def select(self, columns: str, table: str, suffix: str = "") -> pd.DataFrame:
        """Return the SQL expressions `columns` of `table`, with `suffix` after the reader's WHERE clause.

        The query may run for a whole `PartitionBatch`, so an aggregate needs GROUP BY ALL, and LIMIT is not allowed.
        A column named `geometry` must be WKB.
        """
        if (key := (columns, table, suffix)) not in self._frames:
            self._frames[key] = self._get_selection(*key).build_frame()
        return self._frames[key].copy(deep=False)

    def select_records(self, columns: str, table: str, suffix: str = "") -> list[Record]:
        """Return the rows of `select` as records."""
        return self._get_selection(columns, table, suffix).build_records()

    def query(self, select: str, suffix: str = "") -> pd.DataFrame:
        """Run any query of no geometry column, with the reader's WHERE clause between `select` and `suffix`."""
        return to_frame(self._run_query(select, suffix))

    def _get_selection(self, columns: str, table: str, suffix: str) -> _Selection:
        if (key := (columns, table, suffix)) not in self._selections:
            rows = self._run_query(f"SELECT {columns} FROM {table}", suffix)
            self._selections[key] = _Selection(_QueryResult(rows), 0, len(rows))
        return self._selections[key]

    def _run_query(self, select: str, suffix: str) -> pa.Table:
        return self.connection.sql(f"{select} WHERE {self.condition} {suffix}").to_arrow_table()


class BatchRowReader(RowReader):
    """The reader of one partition of a `PartitionBatch`."""

    def __init__(self, connection: Connection, batch: PartitionBatch, region: str, vintage: int) -> None:
        super().__init__(connection, f"region = {quote_literal(region)} AND vintage = {vintage}")
        self._batch, self._partition = batch, (region, vintage)

    def _get_selection(self, columns: str, table: str, suffix: str) -> _Selection:
        return self._batch.select_rows(*self._partition, columns, table, suffix)


def filter_rows(frame: pd.DataFrame, **filters: Any) -> pd.DataFrame:
    """Return the rows of `frame` whose columns equal `filters`, where None matches null."""
    mask = np.ones(len(frame), bool)
    for column, value in filters.items():
        if mask.any():
            values = frame[column].array
            mask &= values.isna() if value is None else np.asarray(values) == value
    indices = np.flatnonzero(mask)
    if len(indices) == len(frame):
        return frame.copy(deep=False)
    start = indices[0] if len(indices) else 0
    if len(indices) and indices[-1] - start >= len(indices):
        return frame.take(indices)
    return frame.iloc[start : start + len(indices)]  # Consecutive rows are a slice, which copies nothing.


def group_rows(frame: pd.DataFrame, column: str) -> dict[Any, pd.DataFrame]:
    """Return the rows of `frame` by `column`, in order of first appearance. It suits few groups."""
    return {value: filter_rows(frame, **{column: value}) for value in dict.fromkeys(frame[column].tolist())}


def index_by_geoid(frame: pd.DataFrame, column: str) -> pd.Series:
    return pd.Series(frame[column].array, pd.Index(frame["geoid"].array, name="geoid", copy=False), copy=False)
