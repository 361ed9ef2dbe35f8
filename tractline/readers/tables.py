"""Read a region's `files` into one table with a row per identifier."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import pandas as pd

from tractline.census.states import STATE_NAMES
from tractline.config.files import FileSource, list_id_columns
from tractline.config.regions import Region
from tractline.config.variables import find_column
from tractline.errors import TractlineError, format_examples, prefix_errors, suggest_name
from tractline.paths import format_path, require_files
from tractline.readers import joins, layouts
from tractline.readers.boundaries import read_user_boundaries
from tractline.readers.formats import Sheet, open_tables
from tractline.readers.geometry import build_points
from tractline.readers.identifiers import Identifiers, has_identifier
from tractline.readers.matching import match_identifiers, needs_matching
from tractline.readers.sheets import SheetReader, build_shapes

#: Returns the GEOIDs of an ACS region, or else the Bureau's GEOIDs of the level and states of the given ones.
CensusIds = Callable[[pd.Index], pd.Index | None]


@dataclass
class UserTable:
    #: The user's columns under their original names, indexed by identifier.
    columns: pd.DataFrame
    #: `geoid`, `land_km2` and `geometry`; empty if the files have no geometry.
    shapes: pd.DataFrame
    #: The exclusion reason for each row that is not a geographic unit.
    exclusions: dict[str, str]
    #: The label of each column, where the files give one.
    labels: dict[str, str]
    #: Whether a file name, a key or a column identifies the vintage of any table.
    is_dated: bool
    notes: list[str]
    #: For each ambiguous column, the error to raise if the project uses it.
    errors: dict[str, str]
    #: The year of each column that is not known to be of the vintage; None if its file states no year.
    source_years: dict[str, int | None]


def read_user_table(
    directory: Path,
    region: Region,
    vintage: int,
    counties: layouts.Counties,
    fetch_census_ids: CensusIds = lambda ids: None,
) -> UserTable:
    """Return the outer join of the region's `files` on their identifiers. Raise if they conflict."""
    skipped: dict[str, int] = {}
    readers = _open_readers(directory, region, vintage, counties, skipped)
    other_years = format_examples(f"{name} ({year})" for name, year in skipped.items())
    notes = [f"Not read, as of another year: {other_years}."] if skipped else []
    matcher, tables = _RegionMatcher(directory, region, vintage, readers, fetch_census_ids), []
    for reader in readers:
        with prefix_errors(reader.table.name):
            tables.append(reader.read_table(partial(matcher.match_identifiers, reader)))
    tables = joins.select_tables_by_year(tables, region, vintage, notes)
    for table in tables:
        notes += [f"{table.name}: {note}" for note in table.notes]
        if re.search(r"(?i)T1Y|P1Y|_1yr", table.name):
            notes.append(f"{table.name} has one-year estimates, not five-year ones.")
    # Files that all omit rows cannot define the region, so its boundaries do.
    fills = [table.source.fill_absent is not None for table in tables]
    has_absent_rows = any(fills) if region.from_acs else all(fills) and region.boundaries
    columns = joins.join_tables(tables, region, matcher.declared_ids if has_absent_rows else None, notes)
    columns = joins.qualify_counties(columns, notes, has_county=region.level.has_county)
    errors = {column: f"{table.name}: {error}" for table in tables for column, error in table.errors.items()}
    if ambiguous := [name for name in errors if name in columns and pd.api.types.is_numeric_dtype(columns[name])]:
        notes.append(
            f"Set missing_values before using {format_examples(ambiguous)}, which may hold codes such as -999."
        )
    if region.coordinates:
        for name in region.coordinates:
            if error := errors.get(find_column(name, errors) or ""):
                raise TractlineError(error)
        with prefix_errors(format_examples(table.name for table in tables)):
            shapes = build_shapes(columns, build_points(columns, region.coordinates, region.crs))
    else:
        shapes = joins.merge_shapes({table.name: table.shapes for table in tables if len(table.shapes)})
    exclusions = {row: reason for table in tables for row, reason in table.exclusions.items()}
    labels = {column: label for table in tables for column, label in table.labels.items()}
    is_dated = any(table.is_dated or table.year for table in tables)
    undated = (table for table in tables if not table.is_dated and table.year != vintage)
    source_years = {column: table.year for table in undated for column in table.frame}
    return UserTable(columns, shapes, exclusions, labels, is_dated, notes, errors, source_years)


def read_user_labels(directory: Path, region: Region, vintage: int) -> dict[str, str]:
    """Return the labels in the second header rows of the region's files, reading only the first rows of text files."""
    sheets = (sheet for _, _, sheet in _iter_sheets(directory, region, vintage, {}, max_rows=40))
    frames = (sheet.frame.rename(columns=str) for sheet in sheets)
    return {name: label for frame in frames for name, label in layouts.split_labels(frame)[1].items()}


def _open_readers(
    directory: Path, region: Region, vintage: int, counties: layouts.Counties, skipped: dict[str, int]
) -> list[SheetReader]:
    sheets = list(_iter_sheets(directory, region, vintage, skipped))
    headers = [str(column) for _, source, sheet in sheets if not source.id for column in sheet.frame.columns]
    # A table without the `id` column falls back to its GEOID, but at least one input must have that column.
    for column in list_id_columns(region.id):
        if headers and not region.boundaries and not find_column(column, {*headers, "Geo_FIPS"}):
            names = format_examples(name for name, _, _ in sheets)
            raise TractlineError(f'{names}: no column is "{column}", which id names.{suggest_name(column, headers)}')
    readers = []
    for name, source, sheet in sheets:
        with prefix_errors(name):
            readers.append(SheetReader(name, sheet, source, region, vintage, counties))
    return readers


def _iter_sheets(
    directory: Path, region: Region, vintage: int, skipped: dict[str, int], max_rows: int | None = None
) -> Iterator[tuple[str, FileSource, Sheet]]:
    """Yield each table's unique name, entry and content. A file of another vintage is added to `skipped` instead."""
    names: set[str] = set()
    years: set[int | None] = set()
    for path, source in _list_paths(directory, region, vintage):
        name = format_path(directory, path)
        if (year := source.vintage or layouts.parse_filename_vintage(path.name)) and year != vintage:
            skipped[name] = year
            continue

        def is_header(cells: Sequence[str], id_name: str | list[str] | None = source.id or region.id) -> bool:
            return has_identifier(cells, id_name) or layouts.is_screen_header(cells)

        with prefix_errors(name):
            sheets = open_tables(path, is_header, max_rows, source.sheet)
        for sheet in sheets:
            table_name = (
                name if sheet.name == path.name and not source.sheet else f"{name}: {source.sheet or sheet.name}"
            )
            sheet_year = source.vintage or layouts.parse_filename_vintage(sheet.name) or year
            if sheet_year and sheet_year != vintage:
                skipped[table_name] = sheet_year
                continue
            table_name = f"{table_name} ({len(names) + 1})" if table_name in names else table_name
            names.add(table_name)
            years.add(sheet_year)
            yield table_name, source, sheet
    for name, year in skipped.items():
        if layouts.parse_filename_vintage(name) and vintage not in years:
            raise TractlineError(f"none of the downloads is of {vintage}: {name} is of {year}. Check vintages.")
        if not names:
            raise TractlineError(f"no entry of files is for {vintage}: {name} has vintage = {year}. Check vintages.")


def _list_paths(directory: Path, region: Region, vintage: int) -> list[tuple[Path, FileSource]]:
    """Return each file with its entry. An entry with options replaces a plain name or glob that has the same file."""
    sources = region.files or []
    pairs = [(path, source) for source in sources for path in require_files(directory, [source.path], vintage)]
    with_options = [(path, source) for path, source in pairs if source.model_fields_set != {"path"}]
    seen, selected = {path for path, _ in with_options}, []
    for path, source in pairs:
        if (path, source) in with_options or path not in seen:
            selected.append((path, source))
            seen.add(path)
    return selected


@dataclass
class _RegionMatcher:
    """Matches each sheet's identifiers to the region's, which are loaded only if a sheet needs them."""

    directory: Path
    region: Region
    vintage: int
    readers: list[SheetReader]
    fetch_census_ids: CensusIds

    @cached_property
    def declared_ids(self) -> pd.Index | None:
        """The identifiers of an ACS region, else those of `boundaries`."""
        if self.region.from_acs:
            return self.fetch_census_ids(pd.Index([]))
        if self.region.boundaries:
            return pd.Index(read_user_boundaries(self.directory, self.region, self.vintage)["geoid"])
        return None

    def match_identifiers(self, reader: SheetReader, identifiers: Identifiers, notes: list[str]) -> Identifiers:
        if not (level := self.region.level).has_county:
            # Only lost zeros are restored: a ZCTA such as 46113 must not be recoded as the county of that code.
            ids = identifiers.ids
            return identifiers._replace(ids=ids.mask(ids.str.isdigit(), ids.str.zfill(level.length)))
        if not needs_matching(identifiers):
            return identifiers
        region_ids = self.declared_ids
        if region_ids is None and not (self.region.from_acs or reader.has_geometry):
            region_ids = self._find_file_ids(identifiers)
        if region_ids is None or region_ids.empty:
            return identifiers
        return match_identifiers(identifiers, region_ids, notes)

    def _find_file_ids(self, identifiers: Identifiers) -> pd.Index | None:
        """Return the identifiers of the sheets with geometry, else the Bureau's, else those of the GEOID sheets."""
        ids, others = identifiers.ids, [reader for reader in self.readers if reader.has_geometry]
        if not (others or self.region.coordinates):
            if identifiers.are_geoids:
                return self.fetch_census_ids(pd.Index(ids))
            # Without geometry the rows must be census areas, so four digits are a county that lost its zero.
            counties = ids[ids.str.fullmatch(r"\d{4,5}")].str.zfill(5)
            if not identifiers.suffix_candidates and counties.str[:2].isin(STATE_NAMES).sum() > 0.9 * len(ids):
                return pd.Index(counties).unique()
        if not others:
            others = [reader for reader in self.readers if reader.identifiers.are_geoids]
            # The first sheet of GEOIDs decides between old and new county codes.
            others = [reader for reader in others if not reader.identifiers.suffix_candidates]
            others = others[:1] if identifiers.are_geoids else others
        return pd.Index(pd.concat([reader.identifiers.ids for reader in others])).unique() if others else None
