"""Read the records of an `[events.<name>]` section.

Records may be confidential, so no message quotes a cell. Nor does one list the columns, because the first record of a
file without a header is taken for them. Errors of the shared readers that could do either are replaced.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from tractline.census.geoids import SUBCOUNTY_GEOID
from tractline.config.events import EventSettings
from tractline.config.files import list_id_columns
from tractline.config.regions import Region
from tractline.config.variables import find_column
from tractline.errors import TractlineError, format_count
from tractline.expressions.syntax import list_variable_names, parse_expression
from tractline.methods.coordinates import WGS84, get_transformer
from tractline.methods.projection import parse_crs
from tractline.paths import read_files
from tractline.readers.cells import CellKind, parse_cells
from tractline.readers.columns import CellFormat, to_text
from tractline.readers.filters import YEAR_COLUMNS, evaluate_where
from tractline.readers.formats import Sheet, UnreadableFileError, open_tables
from tractline.readers.identifiers import Identifiers, has_identifier, read_identifiers, require_column
from tractline.readers.matching import match_identifiers

#: The first year in a cell: alone, within a date that has separators, or at the start of one like 20190131.
_YEAR_PATTERN = r"(?:^|\D)((?:1[789]|2[01])\d\d)(?:\D|$)"
_COMPACT_DATE_PATTERN = r"^((?:19|20)\d\d)(?:0[1-9]|1[0-2])(?:[0-3]\d)?(?:\.0|T.*)?$"
_BLOCK_GEOID_LENGTH = 15


@dataclass(frozen=True)
class EventRecords:
    """The records that a vintage counts.

    Attributes:
        points: The locations of those that are geocoded, in EPSG:4326.
        ids: The identifiers of the others, as the region spells them.
        omitted: The number of the remaining records, by the reason for omitting them.
        is_dated: Whether the file's name, `where` or a column selected the records for the vintage.
    """

    points: np.ndarray
    ids: pd.Series
    omitted: dict[str, int]
    is_dated: bool


def read_events(
    directory: Path, settings: EventSettings, vintage: int, region_ids: pd.Index, region: Region
) -> EventRecords:
    """Return the records of `vintage`. `region_ids` are the identifiers of the rows of `region`."""

    def read_file(path: Path) -> pd.DataFrame:
        sheet = _open_sheet(path, settings, region)
        records = _locate_records(sheet.frame, settings, region_ids, region)
        is_selected = _select_records(sheet, settings.where, records["geoid"], vintage) if settings.where else True
        return records.assign(is_selected=is_selected, year=_read_years(sheet.frame, settings))

    records = pd.concat(read_files(directory, settings.file, vintage, read_file), ignore_index=True)
    is_dated = "{vintage}" in settings.file or "vintage" in list_variable_names([settings.where])
    conditions = {"not selected by where": records["is_selected"]}
    if records["year"].notna().any():
        period = _validate_period(records["year"], vintage, settings.period_years)
        conditions |= {
            "without a year": records["year"].notna(),
            f"not of {_format_period(period)}": records["year"].isin(period),
        }
        is_dated = True
    conditions["without a location"] = records["point"].notna() | records["geoid"].notna()
    omitted, is_kept = {}, np.ones(len(records), bool)
    for reason, condition in conditions.items():
        omitted[reason] = int((is_kept & ~condition.to_numpy(bool)).sum())
        is_kept &= condition.to_numpy(bool)
    return EventRecords(
        records["point"][is_kept].dropna().to_numpy(), records["geoid"][is_kept].dropna(), omitted, is_dated
    )


@contextmanager
def _replace_errors(message: str, kind: type[TractlineError] = TractlineError) -> Iterator[None]:
    """Raise `message` in place of an error of `kind`. Warnings are discarded, since GDAL's quote values too."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except kind:
        raise TractlineError(message) from None


def _require_column(frame: pd.DataFrame, name: str, key: str) -> str:
    column = require_column(frame, name, key, list_columns=False)
    if (frame.columns == column).sum() > 1:
        raise TractlineError(f'two columns are called "{name}". Rename one.')
    return column


def _open_sheet(path: Path, settings: EventSettings, region: Region) -> Sheet:
    names = settings.coordinates or list_id_columns(settings.id)

    def is_header(cells: Sequence[str]) -> bool:
        return any(find_column(name, cells) for name in names) if names else has_identifier(cells, region.id)

    with _replace_errors(
        "cannot read it. It is damaged, or its suffix is not that of its format.", UnreadableFileError
    ):
        sheets = open_tables(path, is_header, sheet_name=settings.sheet)
    if len(sheets) > 1:
        raise TractlineError(f"it holds {len(sheets)} tables. Unpack it, and name those of the records in file.")
    if not len(sheets[0].frame):
        raise TractlineError("it has no records.")
    return sheets[0]


def _select_records(sheet: Sheet, where: str, ids: pd.Series, vintage: int) -> np.ndarray:
    expression = parse_expression(where)
    for name in expression.names:
        if name != "vintage":
            _require_column(sheet.frame, name, "where")
    with _replace_errors("where: it is true for no record, is not a condition, or reads a column of ambiguous cells."):
        return evaluate_where(sheet.frame, ids, expression, vintage, CellFormat(sheet.separator))


def _locate_records(frame: pd.DataFrame, settings: EventSettings, region_ids: pd.Index, region: Region) -> pd.DataFrame:
    """Return `point` and `geoid`, of which at most one is not null."""
    records = pd.DataFrame({"point": None, "geoid": pd.Series(None, frame.index, "str")})
    if settings.coordinates:
        return records.assign(point=_read_coordinates(frame, settings.coordinates, settings.crs))
    if isinstance(frame, gpd.GeoDataFrame) and not settings.id:
        return records.assign(point=_read_geometry(frame.geometry, settings.crs))
    for name in list_id_columns(settings.id):
        _require_column(frame, name, "id")
    if not has_identifier(frame.columns, settings.id or region.id):
        raise TractlineError(
            'it has neither geometry nor a GEOID column. Name its columns, as in coordinates = ["longitude", '
            '"latitude"] or id = "tract".'
        )
    with _replace_errors(
        "its identifiers are ambiguous, or a spreadsheet has rounded them. Name a column of whole GEOIDs in id, or "
        'their parts, as in id = ["county", "tract"].'
    ):
        identifiers = read_identifiers(
            frame.loc[:, ~frame.columns.duplicated()], settings.id or region.id, are_geoids=False
        )
        return records.assign(
            geoid=match_identifiers(_truncate_geoids(identifiers, region_ids, region), region_ids, []).ids
        )


def _truncate_geoids(identifiers: Identifiers, region_ids: pd.Index, region: Region) -> Identifiers:
    """Return `identifiers` with the GEOID of each smaller area replaced by that of the region's level."""
    ids, lengths = identifiers.ids, region_ids.str.len().unique()
    # Five digits may also be a ZCTA, which is no prefix of its tracts.
    pattern = r"\d{5}" if region.geography == "county" else SUBCOUNTY_GEOID
    if len(lengths) > 1 or not region_ids.str.fullmatch(pattern).all():
        return identifiers
    ids = ids.mask(ids.str.fullmatch(rf"\d{{{_BLOCK_GEOID_LENGTH - 1}}}"), "0" + ids)
    is_smaller = ids.str.fullmatch(r"\d{11,12}|\d{15}") & (ids.str.len() > lengths[0])
    if not is_smaller.any():
        return identifiers
    return identifiers._replace(ids=ids.mask(is_smaller, ids.str[: lengths[0]]), are_geoids=True)


def _read_coordinates(frame: pd.DataFrame, names: Sequence[str], crs: str | None) -> np.ndarray:
    is_degrees = not crs or parse_crs(crs).is_geographic
    x, y = (_parse_axis(frame[_require_column(frame, name, "coordinates")], is_degrees) for name in names)
    if not (is_located := np.isfinite(x) & np.isfinite(y)).any():
        raise TractlineError(f'no record has numbers in both "{names[0]}" and "{names[1]}".')
    if is_degrees and np.median(np.abs(y[is_located])) > 180:
        raise TractlineError('its coordinates are not degrees. Give their system, as in crs = "EPSG:2263".')
    return _build_points(x, y, parse_crs(crs) if crs else WGS84)


def _parse_axis(column: pd.Series, is_degrees: bool) -> np.ndarray:
    """Return the numbers in `column`, and NaN for any other cell."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan)
    texts = to_text(column).str.removesuffix("°")
    cells = parse_cells(texts)
    values = np.where(cells.has_kind(CellKind.NUMBER), cells.values, np.nan)
    # In 40.712 or 40,712 the mark is decimal in degrees. In feet or meters, the column's other cells decide it,
    # and without them it separates thousands.
    is_ambiguous, is_large = cells.has_kind(CellKind.AMBIGUOUS), np.abs(values) >= 1000
    if is_degrees:
        return np.where(is_ambiguous & is_large, values / 1000, values)
    has_points, has_commas = (cells.has_kind(kind).any() for kind in (CellKind.POINT, CellKind.COMMA))
    if has_points and not has_commas:
        return values
    if has_commas and not has_points:
        return np.where(is_ambiguous, parse_cells(texts, ",").values, values)
    return np.where(is_ambiguous & ~is_large, values * 1000, values)


def _read_geometry(geometry: gpd.GeoSeries, crs: str | None) -> np.ndarray:
    shapes = geometry.mask(geometry.is_empty).to_numpy()
    if (shapely.get_num_coordinates(shapes) > 1).any():
        raise TractlineError("its geometries are not single points. Name its columns in coordinates, or in id.")
    if not (crs or geometry.crs):
        raise TractlineError('it states no coordinate system. Give it, as in crs = "EPSG:4326".')
    x, y, _, _ = shapely.bounds(shapes).T
    return _build_points(x, y, parse_crs(crs) if crs else geometry.crs)


def _build_points(x: np.ndarray, y: np.ndarray, crs: CRS) -> np.ndarray:
    """Return points in EPSG:4326. A record that was not geocoded, which often has zeros, gets None."""
    longitudes, latitudes = get_transformer(crs, WGS84).transform(x.tolist(), y.tolist())
    is_located = np.isfinite(longitudes) & np.isfinite(latitudes) & ((x != 0) | (y != 0))
    return np.where(is_located, shapely.points(longitudes, latitudes), np.array(None))


def _read_years(frame: pd.DataFrame, settings: EventSettings) -> np.ndarray:
    """Return each record's year, or NaN if it has none or the years are not used."""
    name = settings.vintage_column
    if name is None and "vintage" not in list_variable_names([settings.where]):
        name = next((name for name in YEAR_COLUMNS if find_column(name, frame.columns)), None)
    if not name:
        if settings.period_years > 1:
            raise TractlineError('period_years needs a column of years or dates, as in vintage_column = "date".')
        return np.full(len(frame), np.nan)
    codes, texts = pd.factorize(to_text(frame[_require_column(frame, name, "vintage_column")]))
    years = texts.str.extract(_COMPACT_DATE_PATTERN)[0].fillna(texts.str.extract(_YEAR_PATTERN)[0]).astype(float)
    if years.isna().all():
        raise TractlineError(
            f'"{name}" holds no year of four digits. Name a column of years or dates in vintage_column, or write '
            "vintage_column = false to count every record."
        )
    return years.to_numpy()[codes]


def _validate_period(years: pd.Series, vintage: int, period_years: int) -> range:
    """Return the years that `vintage` counts. Raise if the records do not span them, since zeros would be wrong."""
    period, span = range(vintage - period_years + 1, vintage + 1), range(int(years.min()), int(years.max()) + 1)
    if period[0] not in span or period[-1] not in span or not years.isin(period).any():
        raise TractlineError(
            f"the vintage counts the records of {_format_period(period)}, which they do not cover: they are of "
            f"{format_count(years.nunique(), 'year')}, {_format_period(span)}. Change vintages or period_years, or "
            "write vintage_column = false to count every record."
        )
    return period


def _format_period(years: range) -> str:
    return f"{years[0]} to {years[-1]}" if len(years) > 1 else str(years[0])
