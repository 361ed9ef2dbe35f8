"""Convert query results to text."""

import csv
from collections.abc import Iterator
from itertools import chain
from typing import Any, TextIO

import duckdb

from tractline.warehouse.connection import convert_geometries


def write_csv(result: duckdb.DuckDBPyRelation, file: TextIO) -> None:
    rows = chain([result.columns], iter_text_rows(result))
    csv.writer(file, lineterminator="\n").writerows(map(_escape_formula, row) for row in rows)


def iter_text_rows(result: duckdb.DuckDBPyRelation) -> Iterator[Any]:
    """Return an iterator over the rows, with geometry as well-known text."""
    return convert_geometries(result, "ST_AsText").iter_rows()


def _escape_formula(cell: Any) -> Any:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
