"""Read a table whose columns the project file names: a lookup, a file of areas, a crosswalk or blocks."""

from collections.abc import Sequence
from pathlib import Path

import geopandas as gpd
import pandas as pd

from tractline.config.variables import find_column
from tractline.errors import TractlineError, format_examples
from tractline.readers.columns import BLANK_TEXTS
from tractline.readers.formats import open_tables
from tractline.readers.geometry import build_points, to_wgs84
from tractline.readers.identifiers import require_column


def read_plain_table(path: Path, header_column: str) -> pd.DataFrame:
    """Return the rows of the tables in `path` that have `header_column`, or else the first table."""
    sheets = open_tables(path, lambda cells: bool(find_column(header_column, cells)))
    # An archive may hold one table per state, and others that lack the column.
    frames = [sheet.frame for sheet in sheets if find_column(header_column, sheet.frame.columns)]
    if frames and isinstance(frames[0], gpd.GeoDataFrame):
        # All layers are in the first frame. A table beside them is a copy of their attributes.
        return frames[0]
    if len({frozenset(frame.columns) for frame in frames}) > 1:
        names = format_examples(sheet.name for sheet in sheets if find_column(header_column, sheet.frame.columns))
        raise TractlineError(f"it has several tables with different columns ({names}). Unpack it, and name one.")
    return pd.concat(frames, ignore_index=True) if frames else sheets[0].frame


def parse_numbers(frame: pd.DataFrame, name: str, key: str, blank_texts: Sequence[str] = ("",)) -> pd.Series:
    """Return the column `name`, the value of the project file's `key`, as floats. Each of `blank_texts` is NaN."""
    cells = frame[require_column(frame, name, key)]
    numbers = pd.to_numeric(cells, errors="coerce").astype(float)
    if len(invalid := cells[numbers.isna() & cells.notna() & ~cells.isin(blank_texts)]):
        raise TractlineError(f'"{name}" must be numbers, but holds {format_examples(invalid)}.')
    return numbers


def read_geometry(frame: pd.DataFrame, coordinates: Sequence[str] | None, crs: str | None) -> gpd.GeoSeries:
    """Return the points in the columns `coordinates`, or else the geometry of `frame`, in EPSG:4326."""
    if coordinates:
        axes = {name: parse_numbers(frame, name, "coordinates", BLANK_TEXTS) for name in coordinates}
        return build_points(pd.DataFrame(axes), coordinates, crs)
    if not isinstance(frame, gpd.GeoDataFrame):
        raise TractlineError('it has no geometry. Name two columns, as in coordinates = ["lon", "lat"].')
    return to_wgs84(frame.geometry, crs)
