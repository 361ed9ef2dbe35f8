"""Find the table among the rows of a text file or a spreadsheet."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import batched, chain, islice, starmap

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tractline.errors import TractlineError

IsHeader = Callable[[Sequence[str]], bool]

#: The number of nonblank rows that are searched for the header.
HEADER_ROWS = 30
#: The start of a footnote or of a source line.
NOTE_PREFIX = r"(?i)\W*(?:data )?(?:source|note|footnote)s?\s*:|[*†‡]+ ?[a-z]+ [a-z]"
#: The number of cells that are held as Python strings at one time.
_BATCH_CELLS = 500_000
_GEOID_CELL = re.compile(r"(?:\w{5,7}US)?\d{10,12}|G\d{11,14}")


def contains_geoid(cells: Iterable[str]) -> bool:
    return any(_GEOID_CELL.fullmatch(cell.strip()) for cell in cells)


def build_table_from_rows(rows: Iterable[list[str]], is_header: IsHeader) -> pd.DataFrame:
    """Return the cells below the header as text, indexed by line number."""
    nonblank = ((line, row) for line, row in enumerate(rows, 1) if any(map(str.strip, row)))
    head = dict(islice(nonblank, HEADER_ROWS))
    if not head:
        raise TractlineError("it is empty.")
    start = find_header_line(head, is_header)
    header = [" ".join(cell.split()) for cell in head[start]]
    if contains_geoid(header) and not is_header(header):
        raise TractlineError(f"line {start} holds data, and no header precedes it. Add a row of column names.")
    width = max(index for index, name in enumerate(header, 1) if name)

    def pad_row(line: int, row: list[str]) -> list[str]:
        if len(row) == len(header):
            return row
        if 1 < len(row) < width or any(map(str.strip, row[len(header) :])):
            if not _is_note(row):
                raise TractlineError(f"line {line} has {len(row)} cells, but the header has {width}.")
            row = [", ".join(filter(None, row))]
        return (row + [""] * len(header))[: len(header)]

    body = ((line, row) for line, row in chain(head.items(), nonblank) if line > start and row != head[start])
    lines: list[int] = []
    chunks: list[list[pa.Array]] = [[] for _ in header]
    for batch in batched(body, max(1, _BATCH_CELLS // len(header)), strict=False):
        lines += [line for line, _ in batch]
        for column_chunks, cells in zip(chunks, zip(*starmap(pad_row, batch), strict=True), strict=True):
            column_chunks.append(pa.array(cells, pa.large_string()))
    columns = {index: pa.chunked_array(arrays, pa.large_string()) for index, arrays in enumerate(chunks)}
    # Keep a column without a header only if it has values, such as R's row numbers.
    columns = {
        index: cells
        for index, cells in columns.items()
        if header[index] or pc.any(pc.match_substring_regex(cells, r"\S")).as_py()
    }
    frame = pd.DataFrame({index: pd.array(cells, "str") for index, cells in columns.items()}, copy=False)
    names = [header[index] or f"column_{index + 1}" for index in columns]
    return frame.set_axis(names, axis=1).set_axis(pd.Index(lines, dtype=int, name="line"))


def find_header_line(head: Mapping[int, list[str]], is_header: IsHeader) -> int:
    """Return the first line that satisfies `is_header`, else the one with most distinct cells above any GEOID."""
    for line, row in head.items():
        if is_header([" ".join(cell.split()) for cell in row]):
            return line
    first_data_line = next((line for line, row in head.items() if contains_geoid(row)), max(head) + 1)
    candidates = [line for line in head if line < first_data_line] or [first_data_line]
    # The first cell is not counted, because it is blank above a column of row names.
    return max(candidates, key=lambda line: len({cell.strip() for cell in head[line][1:]} - {""}))


def _is_note(row: list[str]) -> bool:
    """Return whether `row` is a sentence that was split at its commas: it has no number other than a year."""
    has_number = any(re.fullmatch(r"(?!(19|20)\d\d\.?$)[-+$]?[\d.,]+%?", cell.strip()) for cell in row)
    return bool(re.match(NOTE_PREFIX, row[0])) or (" " in row[0].strip() and not (has_number or contains_geoid(row)))
