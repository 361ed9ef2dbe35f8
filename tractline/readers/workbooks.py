"""Read the data sheet of a workbook, with each cell as the text that a CSV export would hold."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineWorkbook

from tractline.config.variables import find_column
from tractline.errors import TractlineError, format_examples, suggest_name
from tractline.readers.percent_cells import PERCENT_READERS
from tractline.readers.rows import HEADER_ROWS, IsHeader, build_table_from_rows, contains_geoid, find_header_line

type Rows = list[list[str]]

WORKBOOK_SUFFIXES = tuple(PERCENT_READERS)


def read_workbook(path: Path, is_header: IsHeader, sheet_name: str | None) -> pd.DataFrame:
    """Return the table in `sheet_name`, or else in the only sheet that has one."""
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
        names = workbook.sheet_names
        if sheet_name:
            if not (match := find_column(sheet_name, names)):
                raise TractlineError(f'it has no sheet "{sheet_name}".{suggest_name(sheet_name, names)}')
            names = [match]
        loaded = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        values = {sheet.name: sheet.to_python(skip_empty_area=False) for sheet in loaded}
    sheets = {name: [list(map(_format_cell, row)) for row in rows] for name, rows in values.items()}
    name = _select_sheet(sheets, is_header)
    for row, column, value in PERCENT_READERS[path.suffix.lower()](path, name, values[name]):
        sheets[name][row][column] = f"{100 * value:.15g}%"
    return build_table_from_rows(sheets[name], is_header)


def _format_cell(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _select_sheet(sheets: dict[str, Rows], is_header: IsHeader) -> str:
    """Return the name of the only sheet that has identifiers and is not a data dictionary."""
    heads = {name: dict(islice(_iter_nonblank(rows), HEADER_ROWS)) for name, rows in sheets.items()}
    headers = {name: set(head[find_header_line(head, is_header)]) - {""} for name, head in heads.items() if head}
    names = [name for name in headers if any(is_header(row) or contains_geoid(row) for row in heads[name].values())]
    if len(names) > 1:
        names = [
            name
            for name in names
            if not any(_is_dictionary(sheets[name], headers[other]) for other in names if other != name)
        ] or names
    if len(names) > 1:
        raise TractlineError(
            f"several of its sheets hold tables ({format_examples(names, 10)}). "
            f'Name one in its entry of files, as in {{ path = "...", sheet = "{names[0]}" }}.'
        )
    return names[0] if names else max(sheets, key=lambda name: len(sheets[name]))


def _iter_nonblank(rows: Rows) -> Iterator[tuple[int, list[str]]]:
    return ((index, [cell.strip() for cell in row]) for index, row in enumerate(rows) if any(map(str.strip, row)))


def _is_dictionary(rows: Rows, header: set[str]) -> bool:
    """Return whether `rows` have no digit, or list the names in another sheet's `header` down one column."""
    if not any(re.search(r"\d", cell) for row in rows for cell in row):
        return True
    names = {name for name in header if not re.fullmatch(r"[-\d.]+", name)}
    return any(len(names.intersection(map(str.strip, column))) > 1 for column in zip(*rows[:1000], strict=True))
