"""Rows as dictionaries. On the few rows of most result tables, they are many times as fast as a DataFrame."""

import math
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

import pandas as pd

#: One row, by column name. A null is NaN in a column of floats, and is otherwise anything that `pd.isna` accepts.
type Record = dict[str, Any]


def convert_to_records(frame: pd.DataFrame) -> list[Record]:
    columns = frame.columns.tolist()
    return [dict(zip(columns, row, strict=True)) for row in frame.to_numpy(object).tolist()]


def filter_records(records: Iterable[Record], **filters: Any) -> list[Record]:
    """Return the `records` whose values equal `filters`, where None matches null."""
    for key, value in filters.items():
        records = [record for record in records if (pd.isna(record[key]) if value is None else record[key] == value)]
    return list(records)


def drop_null_records(records: Iterable[Record], *keys: str) -> list[Record]:
    """Return the `records` that have a value for each of `keys`."""
    for key in keys:
        records = [record for record in records if not pd.isna(record[key])]
    return list(records)


def group_records(records: Iterable[Record], *keys: str) -> dict[Any, list[Record]]:
    """Return `records` by the value of one key or the tuple of several, in order of first appearance."""
    groups: dict[Any, list[Record]] = {}
    get_key = itemgetter(*keys)
    for record in records:
        groups.setdefault(get_key(record), []).append(record)
    return groups


def sort_records(records: Iterable[Record], key: str, *, descending: bool = False) -> list[Record]:
    """Return `records` in a stable order of the numbers at `key`, with nulls last."""
    sign = -1 if descending else 1
    return sorted(records, key=lambda record: math.inf if pd.isna(record[key]) else sign * record[key])


def list_columns(records: Sequence[Record], *keys: str) -> tuple[Any, ...]:
    """Return the list of the values of each of `keys`."""
    return tuple([record[key] for record in records] for key in keys)


def list_distinct(records: Iterable[Record], key: str) -> list[Any]:
    """Return the distinct values at `key` that are not null, in order of first appearance."""
    return [value for value in dict.fromkeys(record[key] for record in records) if not pd.isna(value)]
