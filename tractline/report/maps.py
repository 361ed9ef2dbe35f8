"""A page's boundaries, which are stored once, and the map layers that refer to them."""

from collections.abc import Mapping
from itertools import compress
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from tractline.config.areas import COUNTY_SET
from tractline.report import colors
from tractline.report.formatting import Noun, encode_numbers
from tractline.report.map_geometry import MapGrid
from tractline.report.map_sources import MapSource, drop_empty_geometries
from tractline.report.page import Figure
from tractline.report.places import list_places
from tractline.report.rows import RowReader
from tractline.report.value_states import ValueState, find_unreliable, format_bounds, is_encoded_bound
from tractline.warehouse.lineage import PartitionLineage

#: Units that are drawn to have about equal populations.
_EQUAL_POPULATION_UNITS = ("tract", "block group")

#: A series, or an array in the order of `MapBuilder.get_ids`.
type Values = pd.Series | np.ndarray


class MapBuilder:
    def __init__(
        self,
        tracts: gpd.GeoDataFrame,
        noun: Noun,
        lineage: PartitionLineage | None = None,
        rows: RowReader | None = None,
    ) -> None:
        """Keep the rows of `tracts` that have a geometry. It is indexed by geoid, with `name` and `geometry`.

        Pass the partition's `lineage`: the builder then reads county lines and names, the overlays of the user's
        areas and the populations from the warehouse. The options `variable` and `area_set` require it.
        `rows` is the partition's reader, if its cache is to be shared.
        """
        self.noun = noun
        self._tracts = drop_empty_geometries(tracts)
        self._undrawn_count = len(tracts) - len(self._tracts)
        self._source = MapSource(lineage, rows) if lineage else None
        self._areas: dict[str, gpd.GeoDataFrame] = {}
        self._layers: list[dict[str, Any]] = []
        self._layer_indices: dict[tuple[str, str, str | None], int] = {}
        self._initial_layer = 0

    def plot_values(
        self,
        title: str,
        values: Values,
        unit: str,
        group: str,
        caption: str = "",
        *,
        margins: Values | None = None,
        diverging: bool = False,
        muted: Values | None = None,
        tooltip: bool = False,
        variable: str | None = None,
        censored: Values | None = None,
        untested: Values | None = None,
        approximate: Values | None = None,
        notes: pd.Series | None = None,
        area_set: str | None = None,
    ) -> Figure | None:
        """Add a layer of `values` to the interactive map and its table, and return it as a small map.

        Every series is indexed by geoid, or by area if `area_set` is given. In a boolean one, null is false. Each
        state has a pattern, a legend entry and a word in the tooltip. Return None if no row has a value.

        Args:
            group: The heading that the layer is listed under.
            margins: The 90% margins of error. Unless `diverging`, a value with a CV over 40% is marked unreliable.
            muted: True where the value is not significant.
            tooltip: Whether the layer is in every tooltip, and always a column of the table.
            variable: The project file's name of the variable that `values` holds. `margins`, `censored` and
                `approximate` then default to the warehouse's, and each set of the user's areas gets a layer too.
            censored: True where the value is the bound of an open-ended bracket. 250001 reads "250,000+".
            untested: True where the value has no significance test.
            approximate: True where the value is approximate.
            notes: An extra tooltip line for each row, or null.
            area_set: A set in the `areas` table, such as "county", "comparison" or the name of an [areas] section.
        """
        ids = self.get_ids(area_set)
        array, has_bounds = _align_values(values, ids), True
        if variable and self._source:
            estimates = self._source.query_estimates(variable, area_set, ids)
            margins = estimates.moe if margins is None else margins
            censored = estimates.censored if censored is None else censored
            approximate = estimates.approximate if approximate is None else approximate
            has_bounds = len(self._source.lineage.variables[variable].source_columns) <= 1
        margin_array = _align_values(margins, ids)
        is_unreliable = find_unreliable(array, margin_array) & (not diverging)
        is_censored, is_approximate = _align_values(censored, ids) == 1, _align_values(approximate, ids) == 1
        states = (
            ValueState.UNRELIABLE.value * is_unreliable
            + ValueState.UNTESTED.value * (_align_values(untested, ids) == 1)
            + ValueState.APPROXIMATE.value * is_approximate
            + ValueState.CENSORED.value * is_censored
        ) * np.isfinite(array)
        texts = format_bounds(array, is_censored, unit) if has_bounds and is_censored.any() else {}
        # An average that includes a censored value can lie at either end of the range, whichever bound it includes.
        texts = {row: text for row, text in texts.items() if not is_approximate[row] or is_encoded_bound(array[row])}
        bound_labels = {array[index]: text for index, text in texts.items()}
        classes = colors.classify_values(array, diverging=diverging, bound_labels=bound_labels, is_year=unit == "year")
        if muted is not None:
            codes = np.where(_align_values(muted, ids) == 1, len(classes.legend), classes.codes)
            classes = colors.Classification(codes, [*classes.legend, (colors.MUTED, "not significant")])
        fields = {
            # The table's CSV needs the full precision.
            "values": encode_numbers(array),
            "margins": encode_numbers(margin_array) if np.isfinite(margin_array).any() else None,
            "states": states.tolist() if states.any() else None,
            "texts": texts,
            "notes": _encode_notes(notes, ids),
            "in_tooltip": tooltip,
            "is_signed": diverging,
        }
        figure = self._add_layer(title, unit, group, area_set, classes, fields, caption)
        if variable and self._source and area_set is None:
            for name in self._source.user_area_sets:
                totals = self._source.query_estimates(variable, name, self.get_ids(name)).estimate
                options: dict[str, Any] = {"tooltip": tooltip, "variable": variable, "area_set": name}
                self.plot_values(title, totals, unit, group, diverging=diverging, **options)
        return figure

    def plot_labels(
        self,
        title: str,
        values: pd.Series,
        group: str,
        palette: Mapping[str, str] | None = None,
        caption: str = "",
        *,
        notes: pd.Series | None = None,
        area_set: str | None = None,
    ) -> Figure | None:
        """Map the categorical `values`. `notes` and `area_set` are as in `plot_values`."""
        ids = self.get_ids(area_set)
        classes = colors.classify_labels(values.reindex(ids), palette)
        if len(classes.legend) > len(colors.CATEGORIES):
            caption += f" Colors repeat; the interactive map names each {self.noun.singular}'s own."
        return self._add_layer(title, "", group, area_set, classes, {"notes": _encode_notes(notes, ids)}, caption)

    def plot_edges(
        self, title: str, edges: pd.DataFrame, classes: colors.Classification, unit: str = "", caption: str = ""
    ) -> Figure | None:
        """Draw a line from `geoid` to `neighbor` for each row of `edges`, in the color of its class."""
        if self._tracts.empty or edges.empty:
            return None
        endpoints = {key: self._tracts.index.get_indexer(edges[key]).tolist() for key in ("geoid", "neighbor")}
        return Figure(title, {"edges": endpoints | _build_legend(classes, unit)}, caption, kind="map")

    def set_initial_layer(self, figure: Figure | None) -> None:
        """Open the interactive map on `figure`, a result of `plot_values` or `plot_labels`. None changes nothing."""
        if figure:
            self._initial_layer = figure.spec["layer"]

    def add_overlay(self, area_set: str) -> None:
        """Offer the outlines of `area_set`, such as "comparison". Counties and the user's areas need no call."""
        if area_set not in self._areas:
            if not self._source:
                raise ValueError(f'area_set "{area_set}" requires a MapBuilder with a lineage.')
            self._areas[area_set] = self._source.query_areas(area_set)

    def build_payload(self) -> dict[str, Any] | None:
        if self._tracts.empty:
            return None
        user_area_sets = self._source.user_area_sets if self._source else []
        if self._source and self.noun.singular != "county":
            self.add_overlay(COUNTY_SET)
        for name in user_area_sets:
            self.add_overlay(name)
        grid = MapGrid(self._tracts.geometry)
        area_sets = [
            {"name": name, "is_user_set": name in user_area_sets, **_encode_names(areas)}
            | grid.encode_geometries(areas.geometry.to_crs(grid.crs).to_numpy())
            for name, areas in self._areas.items()
            if len(areas)
        ]
        return {
            **_encode_names(self._tracts),
            **grid.encode_geometries(grid.geometries),
            "noun": self.noun,
            "undrawn_count": self._undrawn_count,
            "size": grid.size.tolist(),
            "km": 1000 / grid.step,
            "extent": grid.compute_populated_extent(self._get_populations()),
            "area_sets": area_sets,
            "places": list_places(self._tracts.geometry, grid),
            "layers": self._layers,
            "initial_layer": self._initial_layer,
        }

    def get_ids(self, area_set: str | None = None) -> pd.Index:
        """Return the geoids that are drawn, or the areas of `area_set`."""
        if area_set is None:
            return self._tracts.index
        self.add_overlay(area_set)
        return self._areas[area_set].index

    def _get_populations(self) -> np.ndarray | None:
        if self._source and (populations := self._source.query_populations()) is not None:
            return np.nan_to_num(_align_values(populations, self._tracts.index)).clip(0)
        return np.ones(len(self._tracts)) if self.noun.singular in _EQUAL_POPULATION_UNITS else None

    def _add_layer(
        self,
        title: str,
        unit: str,
        group: str,
        area_set: str | None,
        classes: colors.Classification,
        fields: dict[str, Any],
        caption: str,
    ) -> Figure | None:
        if not (classes.codes >= 0).any():
            return None
        if (key := (group, title, area_set)) not in self._layer_indices:
            self._layer_indices[key] = len(self._layers)
            identity = {"title": title, "group": group, "area_set": area_set}
            self._layers.append(identity | _build_legend(classes, unit) | fields)
        return Figure(title, {"layer": self._layer_indices[key]}, caption, kind="map")


def _align_values(values: Values | None, ids: pd.Index) -> np.ndarray:
    if values is None:
        return np.full(len(ids), np.nan)
    if isinstance(values, np.ndarray):
        return values.astype(float)
    array = np.asarray(values.array.to_numpy(float, na_value=np.nan))
    return np.append(array, np.nan)[values.index.get_indexer(ids)]


def _encode_notes(notes: pd.Series | None, ids: pd.Index) -> list[str] | None:
    return None if notes is None else notes.reindex(ids).astype("str").fillna("").tolist()


def _encode_names(frame: pd.DataFrame) -> dict[str, list[str]]:
    return {"ids": frame.index.tolist(), "names": frame["name"].fillna("").tolist()}


def _build_legend(classes: colors.Classification, unit: str) -> dict[str, Any]:
    """Return the codes and legend of the classes that occur, with "no data" last."""
    legend = [*classes.legend, (colors.NO_DATA, "no data")]
    codes = classes.codes % len(legend)
    is_used = np.bincount(codes) > 0
    return {"unit": unit, "codes": (is_used.cumsum() - 1)[codes].tolist(), "legend": list(compress(legend, is_used))}
