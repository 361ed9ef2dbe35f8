"""Fetch detailed tables from the Bureau's table-based summary files, which need no key."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from tractline.census.api import build_unknown_variable_error
from tractline.census.codes import get_table_id
from tractline.census.downloads import Downloader, InvalidFileError, NotFoundError
from tractline.census.geography import LEVELS, ZCTA, Level, get_summary_file_path
from tractline.census.network import KEY_HINT
from tractline.census.states import STATE_NAMES
from tractline.errors import TractlineError

#: The key of the Parquet metadata that lists a cached table's summary levels, and its value for files without it.
_LEVELS_KEY, _DEFAULT_LEVELS = b"summary_levels", b"140|150|050"


def fetch_rows(downloads: Downloader, level: Level, state: str, vintage: int, codes: Sequence[str]) -> pd.DataFrame:
    """Return an E and an M text column for each code, for all of `state` or all ZCTAs, indexed by GEOID."""
    # The GEO_ID of a ZCTA starts with 8600000US or 860Z200US, by vintage.
    tables, prefix = [], level.summary_level if level is ZCTA else f"{level.summary_level}0000US{state}"
    for table in sorted({get_table_id(code) for code in codes}):
        try:
            path = _fetch_table(downloads, str(get_summary_file_path(table, vintage)), level)
        except NotFoundError:
            problem = f"the Bureau has no summary file of table {table} for {vintage}"
            raise NotFoundError(f"{problem}. Check the code and the vintage, or use the API. {KEY_HINT}") from None
        available = pq.read_schema(path).names
        fields = [code + suffix for code in codes if get_table_id(code) == table for suffix in "EM"]
        if unknown := [name for name in fields if name.endswith("E") and name not in available]:
            raise build_unknown_variable_error(unknown[0], vintage)
        columns = ["GEO_ID", *(name for name in fields if name in available)]
        filters = [("GEO_ID", ">=", prefix), ("GEO_ID", "<", f"{prefix}~")]
        rows = pq.read_table(path, columns=columns, filters=filters, partitioning=None).to_pandas()
        if rows.empty:
            area = f" for {STATE_NAMES[state]}" if state else ""
            problem = f"table {table} is not published at the {level.name} level{area} in {vintage}"
            raise TractlineError(f"{problem}. Use another table or geography.")
        tables.append(rows.set_axis(rows.pop("GEO_ID").str[9:].rename("geoid")).reindex(columns=fields))
    return pd.concat(tables, axis=1)


def _fetch_table(downloads: Downloader, address: str, level: Level) -> Path:
    """Return the cached Parquet file of `address`. One that was stored without the rows of `level` is replaced."""
    fetch_file = partial(downloads.fetch_file, address, _convert_table, "set CENSUS_API_KEY to use the API instead")
    path = fetch_file()
    stored_levels = (pq.read_schema(path).metadata or {}).get(_LEVELS_KEY, _DEFAULT_LEVELS)
    if level.summary_level in stored_levels.decode().split("|"):
        return path
    downloads.evict_sources(address)
    return fetch_file()


def _convert_table(raw: Path, path: Path) -> None:
    """Stream the national file `raw` into Parquet at `path`, with the API's column names and only the `LEVELS`."""
    with raw.open("rb") as file:
        header = file.readline(1 << 20).decode("utf-8-sig", "replace").strip().lstrip("#").split("|")
        file.seek(max(0, raw.stat().st_size - 1))
        if header[0] != "GEO_ID" or file.read() != b"\n":
            raise InvalidFileError("table")
    names = [re.sub(r"_([EM])(\d{3})$", r"_\2\1", name) for name in header]
    levels = "|".join(level.summary_level for level in LEVELS.values())
    schema = pa.schema(dict.fromkeys(names, pa.string()), {_LEVELS_KEY: levels})
    read_options = csv.ReadOptions(column_names=names, skip_rows=1, block_size=1 << 23)
    parse_options = csv.ParseOptions(delimiter="|")
    try:
        batches = csv.open_csv(raw, read_options, parse_options, csv.ConvertOptions(column_types=schema))
        with pq.ParquetWriter(path, schema, compression="zstd") as writer:
            for batch in batches:
                writer.write(batch.filter(pc.match_substring_regex(batch["GEO_ID"], f"^(({levels})0000|860Z200)US")))
    except pa.ArrowInvalid:
        raise InvalidFileError("table") from None
