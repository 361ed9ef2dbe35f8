"""The base class of findings, and the reference from a finding to its source rows."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from tractline.report.labels import Labels
from tractline.report.records import Record
from tractline.warehouse.connection import quote_literal


@dataclass(frozen=True)
class Source:
    """The rows of `table` whose columns equal `key`, where None matches null."""

    table: str
    key: Mapping[str, str | int | None]

    def format_query(self) -> str:
        conditions = [
            f"{column} IS NULL"
            if value is None
            else f"{column} = {quote_literal(value) if isinstance(value, str) else value}"
            for column, value in self.key.items()
        ]
        return f"FROM {self.table} WHERE {' AND '.join(conditions) or 'true'}"


@dataclass(frozen=True, kw_only=True)
class Finding(ABC):
    sources: tuple[Source, ...]

    @abstractmethod
    def render_sentence(self, labels: Labels) -> str:
        """Return the claim as plain text."""


class Interval(NamedTuple):
    """An estimate with its bounds, which are NaN if it has none."""

    value: float
    low: float
    high: float

    @property
    def has_bounds(self) -> bool:
        return bool(pd.notna(self.low))


def cite_rows(table: str, row: Record, *columns: str) -> Source:
    """Return the source of the rows of `table` that equal `row` in its region, its vintage and `columns`."""
    return Source(table, {column: _convert_key(row[column]) for column in ("region", "vintage", *columns)})


def _convert_key(value: Any) -> str | int | None:
    if isinstance(value, str):
        return value
    return None if pd.isna(value) else int(value)
