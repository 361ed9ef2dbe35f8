"""The declaration of a table and its columns."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from itertools import count
from typing import Literal

ColumnType = Literal["VARCHAR", "DOUBLE", "INTEGER", "BIGINT", "BOOLEAN", "TIMESTAMP", "GEOMETRY", "DOUBLE[]"]
type Key = tuple[str, ...]


@dataclass(frozen=True)
class Column:
    """A column and its validation rules.

    Attributes:
        filled: The rows that must be non-null: all, at least one (`some`), or no constraint (`any`).
        low, high: The inclusive bounds of valid values.
        warn_below: A lower value gives a warning that names the row's key. The table is still stored.
    """

    name: str
    type: ColumnType
    description: str
    filled: Literal["all", "some", "any"] = "any"
    low: float | None = None
    high: float | None = None
    warn_below: float | None = None

    @property
    def has_rules(self) -> bool:
        return self.filled != "any" or any(bound is not None for bound in (self.low, self.high, self.warn_below))


PARTITION_COLUMNS = (
    Column("region", "VARCHAR", "The region's name in the project file."),
    Column("vintage", "INTEGER", "The last year of the five-year ACS period, or the year of your own data."),
)


@dataclass(frozen=True)
class Table:
    """A table. `declare_table` documents the fields; `declared_columns` are those after `region` and `vintage`."""

    name: str
    description: str
    declared_columns: tuple[Column, ...]
    key: Key = ()
    may_be_empty: bool = False

    @property
    def columns(self) -> tuple[Column, ...]:
        return PARTITION_COLUMNS + self.declared_columns

    def with_columns(self, columns: Iterable[Column]) -> Table:
        """Return this table with `columns` appended."""
        return replace(self, declared_columns=(*self.declared_columns, *columns))


def declare_table(name: str, row: str, *columns: Column, key: Key = (), may_be_empty: bool = False) -> Table:
    """Return a table with `region`, `vintage` and `columns`.

    `row` describes one row. `key` names the columns that identify a row among one asset's rows in a partition.
    """
    return Table(name, row, columns, key, may_be_empty)


def find_unused_name(name: str, used_names: Container[str]) -> str:
    """Return `name`, or else `name_2`, `name_3` and so on. `used_names` are lowercase, because DuckDB ignores case."""
    candidates = (f"{name}_{number}" if number > 1 else name for number in count(1))
    return next(candidate for candidate in candidates if candidate.lower() not in used_names)
