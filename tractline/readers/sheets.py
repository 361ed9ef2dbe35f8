"""Convert one table of a file to typed columns with a row per identifier."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import geopandas as gpd
import pandas as pd

from tractline.census.boundary_files import get_land_km2
from tractline.config.files import FileSource, list_id_columns
from tractline.config.regions import Region
from tractline.errors import TractlineError, format_count, format_examples
from tractline.expressions.syntax import parse_expression
from tractline.readers import filters, layouts, long_tables
from tractline.readers.columns import CellFormat, infer_column_types
from tractline.readers.formats import Sheet
from tractline.readers.geometry import to_wgs84
from tractline.readers.identifiers import (
    Identifiers,
    read_identifiers,
    require_column,
    validate_unique_ids,
)
from tractline.readers.wkt import WKT_GEOMETRY


@dataclass
class FileTable:
    """One table of a region's `files`.

    Attributes:
        name: The file's path, followed by the table's name if the file is an archive.
        frame: The cells; after `SheetReader.read_table`, typed and indexed by identifier.
        shapes: `geoid`, `land_km2` and `geometry`; empty if the table has no geometry or it is not used.
        exclusions: The reason for each row that is not a geographic unit.
        errors: For each ambiguous column, the error to raise if the project uses it.
        is_dated: Whether a file name, a key or a column of several years selected the rows for the vintage.
        year: The single value of the table's `year_column`.
    """

    name: str
    source: FileSource
    frame: pd.DataFrame
    labels: dict[str, str]
    notes: list[str]
    is_dated: bool
    shapes: pd.DataFrame = field(default_factory=pd.DataFrame)
    exclusions: dict[str, str] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    year: int | None = None
    year_column: str | None = None


def build_shapes(columns: pd.DataFrame, geometry: gpd.GeoSeries) -> gpd.GeoDataFrame:
    return gpd.GeoDataFrame({"geoid": columns.index, "land_km2": get_land_km2(columns)}, geometry=geometry.array)


class SheetReader:
    """Reads a sheet in two phases, because its identifiers may have to be matched to those of other sheets."""

    def __init__(
        self, name: str, sheet: Sheet, source: FileSource, region: Region, vintage: int, counties: layouts.Counties
    ) -> None:
        """Find the identifiers, and select the rows that have one and satisfy `where`."""
        self._region, self._vintage, self._sheet_name = region, vintage, sheet.name
        frame = sheet.frame.rename(columns=str)
        if layouts.is_screen_header(list(frame.columns)):
            frame = layouts.transpose_screen_table(_validate_column_names(frame), counties)
        frame, labels = layouts.split_labels(frame)
        for column in list_id_columns(source.id):
            require_column(frame, column, "id")
        is_dated = bool(source.vintage or "{vintage}" in source.path or layouts.parse_filename_vintage(name))
        self.table = FileTable(name, source, _validate_column_names(frame), sheet.labels | labels, [], is_dated)
        self.table.notes += sheet.notes
        missing_values = region.missing_values if source.missing_values is None else source.missing_values
        self._cell_format = CellFormat(sheet.separator, source.decimal, missing_values)
        has_county_ids = region.from_acs and region.geography == "county"
        self.identifiers = read_identifiers(frame, source.id or region.id, are_geoids=has_county_ids)
        self._exclude_rows(filters.find_non_data_rows(frame, self.identifiers.ids))
        if not len(self.table.frame):
            raise TractlineError("it has no rows of data.")
        if source.where:
            where, frame = parse_expression(source.where), self.table.frame
            mask = filters.evaluate_where(frame, self.identifiers.ids, where, vintage, self._cell_format)
            self._drop_rows(frame.index[~mask])
            self.table.is_dated |= "vintage" in where.names
            self.table.notes.append(f"where selects {mask.sum():,} of {format_count(len(mask), 'row')}.")

    @property
    def has_geometry(self) -> bool:
        """Whether the sheet supplies geometry. WKT points beside GEOIDs do not displace the Bureau's polygons."""
        frame = self.table.frame
        if not isinstance(frame, gpd.GeoDataFrame):
            return False
        return not (WKT_GEOMETRY in frame and self.identifiers.are_geoids and (frame.geom_type == "Point").any())

    def read_table(self, match_identifiers: Callable[[Identifiers, list[str]], Identifiers]) -> FileTable:
        """Return the finished table. `match_identifiers` receives the identifiers and a list for notes."""
        table, region, has_geometry = self.table, self._region, self.has_geometry
        self.identifiers = match_identifiers(self.identifiers, table.notes)
        if self.identifiers.are_geoids:
            self._exclude_rows(filters.find_other_level_rows(self.identifiers.ids))
        ids, are_geoids, id_columns, id_column, _ = self.identifiers
        frame = table.frame.drop(columns=id_columns)
        text_columns = []
        if id_column and id_column in frame and (are_geoids or table.source.id):
            # Files that spell one identifier differently must not conflict in this column.
            frame[id_column] = ids
            text_columns.append(id_column)
        frame = frame.set_axis(pd.Index(ids, name="geoid"))
        layout = long_tables.find_declared_layout(frame, table.source)
        frame = self._select_vintage(frame, layout)
        if has_geometry and not (region.boundaries or region.coordinates or region.from_acs):
            table.shapes = build_shapes(frame, to_wgs84(frame.geometry, region.crs))
        if isinstance(frame, gpd.GeoDataFrame):
            frame = pd.DataFrame(frame.select_dtypes(exclude="geometry"))
        if layout := layout or long_tables.infer_layout(frame):
            frame, labels = long_tables.pivot_to_wide(frame, layout, table.source.fill_absent, table.notes)
            table.labels |= labels
        validate_unique_ids(_validate_column_names(frame).index)
        text_columns += [require_column(frame, name, "text_columns") for name in table.source.text_columns or ()]
        cell_format = replace(self._cell_format, text_columns=text_columns)
        table.frame, table.errors, notes = infer_column_types(frame, cell_format)
        table.notes += notes
        if not table.source.vintage:
            table.year_column, table.year = filters.find_constant_year(table.frame) or (None, None)
        return table

    def _select_vintage(self, frame: pd.DataFrame, layout: long_tables.LongLayout | None) -> pd.DataFrame:
        if self.table.source.vintage:
            return frame
        year_column = self._region.vintage_column or filters.find_year_column(frame)
        if not year_column or (layout and year_column in layout.name_columns):
            return frame
        names = long_tables.build_variable_names(frame, layout) if layout else pd.Series()
        # One release of PLACES has each measure once, from whichever year's survey asked about it.
        is_places = layout and layout.label_column and not self._region.vintage_column
        if is_places and pd.MultiIndex.from_arrays([frame.index, names]).is_unique:
            return frame
        self.table.is_dated = True
        selected = filters.select_vintage(frame, require_column(frame, year_column, "vintage_column"), self._vintage)
        if layout and (absent := set(names) - set(long_tables.build_variable_names(selected, layout))):
            self.table.notes.append(f"No row of {self._vintage} has {format_examples(sorted(absent))}.")
        return selected

    def _exclude_rows(self, reasons: pd.Series) -> None:
        ids = self.identifiers.ids[reasons.index]
        row_names = ids.fillna(f"{self._sheet_name}, row " + reasons.index.to_series().astype("str"))
        self.table.exclusions |= dict(zip(row_names, reasons, strict=True))
        self._drop_rows(reasons.index)

    def _drop_rows(self, index: pd.Index) -> None:
        if len(index):
            self.table.frame = self.table.frame.drop(index=index)
            self.identifiers = self.identifiers._replace(ids=self.identifiers.ids.drop(index))


def _validate_column_names(frame: pd.DataFrame) -> pd.DataFrame:
    if frame.columns.has_duplicates:
        raise TractlineError(f'two columns are called "{frame.columns[frame.columns.duplicated()][0]}". Rename one.')
    return frame
