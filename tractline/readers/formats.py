"""Read a file of any supported format into frames of unparsed cells."""

import csv
import io
import json
import struct
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas as gpd
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj.exceptions
import python_calamine
import shapely.errors

from tractline.errors import TractlineError, format_examples, prefix_errors
from tractline.readers.archives import Unpacker
from tractline.readers.rows import HEADER_ROWS, IsHeader, build_table_from_rows, contains_geoid
from tractline.readers.wkt import parse_wkt_column
from tractline.readers.workbooks import WORKBOOK_SUFFIXES, read_workbook
from tractline.text import decode_text, detect_encoding

_DELIMITED = (".csv", ".tsv", ".txt", ".tab", ".psv", ".dat")
_READ_ERRORS = (
    *(OSError, EOFError, csv.Error, json.JSONDecodeError, zipfile.BadZipFile, zlib.error, NotImplementedError),
    *(pa.ArrowException, shapely.errors.ShapelyError, python_calamine.CalamineError, pyproj.exceptions.CRSError),
)
#: A cell of WKT can exceed the csv module's default limit of 131,072 characters.
_MAX_CELL_LENGTH = 2**31 - 1
_SAMPLE_LENGTH = 20_000


class UnreadableFileError(TractlineError):
    """A library could not parse a file. The message is the library's, and may quote the file's content."""


@dataclass(frozen=True)
class Sheet:
    #: The file's name, or its name within its archive.
    name: str
    #: A GeoDataFrame if the file has geometry.
    frame: pd.DataFrame
    separator: str = ","
    #: The label of each column, in a format that stores labels.
    labels: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def open_tables(
    path: Path, is_header: IsHeader, max_rows: int | None = None, sheet_name: str | None = None
) -> list[Sheet]:
    """Return the tables in `path`. `is_header` identifies the header row; `max_rows` limits text files."""
    with TemporaryDirectory(prefix="tractline-") as directory, _convert_read_errors():
        unpacker, sheets = Unpacker(Path(directory)), []
        for member_name, member in list(unpacker.iter_files(path)):
            with prefix_errors(member_name) if member_name else nullcontext(), _convert_read_errors():
                sheets.append(_read_file(member, is_header, max_rows, sheet_name))
    sheets = _combine_layers(sheets)
    sheets[0].notes.extend(unpacker.notes)
    return sheets


def _combine_layers(sheets: list[Sheet]) -> list[Sheet]:
    """Return `sheets` with those that have geometry, such as one shapefile per state, concatenated and first."""
    layers = [sheet for sheet in sheets if isinstance(sheet.frame, gpd.GeoDataFrame)]
    if len({(*sheet.frame.columns, sheet.frame.crs) for sheet in layers}) > 1:
        names = format_examples((sheet.name for sheet in layers), 10)
        raise TractlineError(f"it has several layers ({names}). Save the one you want on its own.")
    if len(layers) > 1:
        layers = [replace(layers[0], frame=pd.concat([sheet.frame for sheet in layers], ignore_index=True))]
    return layers + [sheet for sheet in sheets if not isinstance(sheet.frame, gpd.GeoDataFrame)]


@contextmanager
def _convert_read_errors() -> Iterator[None]:
    try:
        yield
    except _READ_ERRORS as error:
        raise UnreadableFileError(f"cannot read it: {str(error).split('; It might help')[0].rstrip('.')}.") from None


def _read_file(path: Path, is_header: IsHeader, max_rows: int | None, sheet_name: str | None) -> Sheet:
    suffix = path.suffix.lower()
    if suffix in WORKBOOK_SUFFIXES:
        return Sheet(path.name, parse_wkt_column(read_workbook(path, is_header, sheet_name)))
    if sheet_name:
        raise TractlineError(f'it is not a workbook, so it has no sheet "{sheet_name}". Remove the key sheet.')
    if suffix in _DELIMITED:
        return _read_delimited(path, is_header, max_rows)
    if suffix == ".dta":
        return _read_stata(path)
    if suffix in (".parquet", ".geoparquet", ".pq"):
        has_geometry = b"geo" in (pq.read_schema(path).metadata or {})
        frame = gpd.read_parquet(path) if has_geometry else pd.read_parquet(path)
        return Sheet(path.name, frame.reset_index(drop=not any(frame.index.names)))
    if suffix == ".json" and isinstance(rows := json.loads(decode_text(path.read_bytes())), list):
        return Sheet(path.name, _parse_json_rows(rows))
    return Sheet(path.name, _read_vector_file(path))


def _read_vector_file(path: Path) -> pd.DataFrame:
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "More than one layer")
            return gpd.read_file(path)
    except UserWarning:
        names = format_examples(gpd.list_layers(path)["name"], 10)
        raise TractlineError(f"it has several layers ({names}). Save the one you want on its own.") from None
    except (DataSourceError, DataLayerError) as error:
        raise OSError(str(error)) from None


def _read_stata(path: Path) -> Sheet:
    """Return a Stata file. A column becomes its value labels only if each of its values has one."""
    try:
        with pd.read_stata(path, iterator=True) as reader:
            frame, labels = reader.read(), reader.variable_labels()
        codes = pd.read_stata(path, convert_categoricals=False)
    except (ValueError, struct.error) as error:
        raise OSError(str(error).strip()) from None
    for name, column in frame.select_dtypes("category").items():
        is_labeled = all(isinstance(value, str) for value in column.dropna().unique())
        frame[name] = column.astype("str") if is_labeled else codes[name]
    return Sheet(path.name, frame, labels={name: label for name, label in labels.items() if label})


def _read_delimited(path: Path, is_header: IsHeader, max_rows: int | None) -> Sheet:
    import clevercsv

    csv.field_size_limit(_MAX_CELL_LENGTH)
    with path.open(encoding=detect_encoding(path.read_bytes()), errors="replace", newline="") as file:
        lines = io.StringIO(file.read(_SAMPLE_LENGTH), newline=None).readlines()
        # The last line of the sample may be truncated.
        sample = "".join(lines[: min(HEADER_ROWS, len(lines) - 1)] or lines).replace("\0", "")
        dialect = clevercsv.Detector().detect(sample, delimiters=[",", ";", "\t", "|"]) if sample.strip() else None
        separator = (dialect and dialect.delimiter) or ","
        file.seek(0)
        rows = _validate_rows(csv.reader(file, delimiter=separator, skipinitialspace=True), separator)
        frame = build_table_from_rows(islice(rows, max_rows), is_header)
    return Sheet(path.name, parse_wkt_column(frame), separator)


def _validate_rows(rows: Iterator[list[str]], separator: str) -> Iterator[list[str]]:
    """Yield `rows`. Raise at a NUL byte, or where an unclosed quote has merged the following rows into one cell."""
    for line, row in enumerate(rows, 1):
        if "\0" in (text := "".join(row)):
            raise TractlineError(f"line {line} contains a NUL byte. Export the file again as UTF-8 text.")
        if "\n" in text or "\r" in text:
            for cells in (later.split(separator) for cell in row for later in cell.splitlines()[1:]):
                if len(cells) >= max(2, len(row)) and (cells[0][:1].isdigit() or contains_geoid(cells)):
                    raise TractlineError(f"a quote in line {line} is never closed.")
        yield row


def _parse_json_rows(rows: list[object]) -> pd.DataFrame:
    """Parse the API's list of rows with a header, or a list with one object per row."""
    if rows and all(isinstance(row, dict) for row in rows):
        return pd.DataFrame(rows, dtype=object)
    lists = [["" if cell is None else str(cell) for cell in row] for row in rows if isinstance(row, list)]
    if len(lists) < len(rows):
        raise TractlineError("it must be a list of rows, as the Census API sends, or a list of objects.")
    # The API names a geography twice when it is also asked for as a variable.
    frame = build_table_from_rows(lists, lambda cells: True)
    return frame.loc[:, ~frame.columns.duplicated()]
