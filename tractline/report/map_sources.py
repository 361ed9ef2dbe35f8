"""Queries for what a map shows besides its layers: counties, the user's areas, populations and flags."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from tractline.config.areas import COUNTY_SET
from tractline.report.rows import RowReader, index_by_geoid
from tractline.schemas.records import VariableRecord
from tractline.warehouse.connection import quote_identifier, quote_literal
from tractline.warehouse.lineage import PartitionLineage

_POPULATION_CODES = ("B01003_001", "B01001_001", "B03002_001")
_COUNTY_NAME = "regexp_replace(name, ', [^,]+$', '') AS name"
#: The margin that is shown for a row of `area_estimates`. That of an average of tracts excludes most of its error.
AREA_MOE = "if(method = 'averaged', NULL, moe)"
_ESTIMATES = f"""(
    SELECT region, vintage, '' AS area_set, geoid AS id, variable, estimate, moe, flag = 'censored' AS censored,
        false AS approximate FROM estimates
    UNION ALL SELECT region, vintage, area_set, area, variable, estimate, {AREA_MOE}, censored, approximate
    FROM area_estimates
)"""


class Estimates(NamedTuple):
    """One variable's columns of `estimates` or `area_estimates`. A flag is 1 or 0, and a null is NaN."""

    estimate: np.ndarray
    moe: np.ndarray
    censored: np.ndarray
    approximate: np.ndarray


def find_population_column(records: Iterable[VariableRecord]) -> str | None:
    """Return the column of the first of `records` that is an ACS line of the total population, if any."""
    for record in records:
        codes = [(code or "").removesuffix("E") for code in (record.code, record.definition)]
        is_numeric_count = record.column_name and record.column_type != "VARCHAR" and record.kind == "count"
        if is_numeric_count and any(code in _POPULATION_CODES for code in codes):
            return record.column_name
    return None


def query_county_names(rows: RowReader) -> dict[str, str | None]:
    """Return each county's name without its state, by FIPS code."""
    counties = rows.select_records(f"area, {_COUNTY_NAME}", "areas", f"AND area_set = '{COUNTY_SET}'")
    return {county["area"]: county["name"] for county in counties}


def align_columns(values: np.ndarray, indices: np.ndarray, column_count: int) -> np.ndarray:
    """Return an array that has the columns of `values` at `indices`, and NaN in the rest. The index -1 is omitted."""
    aligned = np.full((len(values), column_count + 1), np.nan)
    aligned[:, indices] = values
    return aligned[:, :-1]


def drop_empty_geometries(frame: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    is_present = shapely.get_num_coordinates(frame.geometry.to_numpy()) > 0
    return frame if is_present.all() else frame[is_present]


class MapSource:
    """The warehouse rows of the partition that a map is drawn on."""

    def __init__(self, lineage: PartitionLineage, rows: RowReader | None = None) -> None:
        self.lineage, self._rows = lineage, rows or RowReader(lineage.connection, lineage.condition)
        self.user_area_sets = [record.label for record in lineage.assets.values() if record.section == "areas"]

    def query_areas(self, area_set: str) -> gpd.GeoDataFrame:
        """Return `name` and `geometry` of the areas of `area_set` that have a geometry, indexed by area."""
        condition = f"AND area_set = {quote_literal(area_set)} AND geometry NOT NULL ORDER BY area"
        name = _COUNTY_NAME if area_set == COUNTY_SET else "name"
        rows = self._rows.select(f"area, {name}, ST_AsWKB(geometry) AS geometry", "areas", condition)
        return drop_empty_geometries(rows.set_index("area"))

    def query_estimates(self, variable: str, area_set: str | None, ids: pd.Index) -> Estimates:
        """Return the estimates of `variable` in the order of `ids`, which are geoids or the areas of `area_set`."""
        row_ids, values, indices = self._estimates
        rows = indices.get((area_set or "", self.lineage.variables[variable].column_name), np.array([], int))
        return Estimates(*align_columns(values[:, rows], ids.get_indexer(row_ids[rows]), len(ids)))

    def query_populations(self) -> pd.Series | None:
        """Return each tract's total population by geoid, or None if no variable is a line that holds it."""
        if not (column := find_population_column(self.lineage.variables.values())):
            return None
        rows = self._rows.select(f"geoid, {quote_identifier(column)}::DOUBLE AS population", "tracts")
        return index_by_geoid(rows, "population")

    @cached_property
    def _estimates(self) -> tuple[pd.Index, np.ndarray, dict[tuple[str, str | None], np.ndarray]]:
        """Return each row's id and numbers, and the row indices by area set and variable. Tracts have the set ""."""
        numbers = ", ".join(f"{name}::DOUBLE AS {name}" for name in Estimates._fields)
        rows = self._rows.select(f"area_set, variable, id, {numbers}", _ESTIMATES)
        return pd.Index(rows["id"]), rows.iloc[:, 3:].to_numpy().T, rows.groupby(["area_set", "variable"]).indices
