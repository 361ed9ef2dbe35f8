"""The map layers of change: each variable between each pair of vintages, in tracts and in areas."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from tractline.config.areas import COMPARISON_SET, COUNTY_SET, REGION_SET
from tractline.methods.change import compute_disjoint_share, list_vintage_pairs
from tractline.report.findings.change import FALSE_DISCOVERY_RATE
from tractline.report.formatting import round_array
from tractline.report.map_sources import align_columns
from tractline.report.page import Figure
from tractline.report.results import Results
from tractline.report.rows import RowReader, filter_rows, index_by_geoid
from tractline.warehouse.connection import quote_literal

Period = tuple[int, int]
#: The layers of the shorter periods hold at most this many values together, which is about 1.3 MB of a page.
MAX_OTHER_VALUES = 200_000
_CHANGE_UNITS = {"percent": "percentage points"}
_COLUMNS = "variable, from_vintage, vintage, difference, moe, q_value, approximate"


class _Changes(NamedTuple):
    """One variable's change over one period, in the order of the map's rows."""

    difference: np.ndarray
    moe: np.ndarray
    q_value: np.ndarray
    approximate: np.ndarray


class ChangeMaps:
    def __init__(self, rows: RowReader, base: Results, periods: Mapping[str, Period], survey_years: int) -> None:
        """Prepare to map on the tracts of `base`. `periods` has each variable's longest period, in display order."""
        self._rows, self._base, self._periods, self._survey_years = rows, base, periods, survey_years
        self._variable_filter = f"AND variable IN ({', '.join(map(quote_literal, periods))})"
        areas = rows.query(
            f"SELECT area_set, area, {_COLUMNS} FROM area_change",
            f"{self._variable_filter} AND area_set NOT IN {REGION_SET, COUNTY_SET}",
        )
        self._area_changes = dict(list(areas.set_index("area").groupby(["variable", "from_vintage", "vintage"])))
        self._geoids = base.maps.get_ids()
        self._comparison_areas = index_by_geoid(base.rows("area_tracts", area_set=COMPARISON_SET), "area")
        self._dollar_years = query_dollar_years(rows)

    def plot_longest_periods(self) -> list[Figure | None]:
        """Map each variable's longest period in tracts, and add its layers of comparison areas and user areas."""
        changes, figures = self._query_changes(list(self._periods.items())), []
        for variable, period in self._periods.items():
            figures.append(self._plot_tracts(variable, period, changes[variable, *period], is_longest=True))
            if figures[-1] and (areas := self._area_changes.get((variable, *period))) is not None:
                for area_set, subset in areas.groupby("area_set"):
                    aligned = _align_changes(subset.reset_index(), "area", self._base.maps.get_ids(area_set))
                    self._add_layer(variable, period, aligned[variable, *period], area_set=area_set, tooltip=True)
        return figures

    def add_other_periods(self) -> str:
        """Add layers for every other pair of vintages, up to `MAX_OTHER_VALUES`. Return a sentence on them."""
        years = self._rows.query("SELECT DISTINCT vintage FROM panel", "ORDER BY 1")["vintage"].tolist()
        stored = list_vintage_pairs(years)
        pairs = sorted(combinations(years, 2), key=lambda pair: pair not in stored)
        keys = [(name, pair) for name, longest in self._periods.items() for pair in pairs if pair != longest]
        if not keys:
            return ""
        selected = keys[: MAX_OTHER_VALUES // len(self._base.tracts)]
        changes = self._query_changes([key for key in selected if key[1] in stored])
        changes |= self._compute_changes([key for key in selected if key[1] not in stored])
        for variable, period in selected:
            if (variable, *period) in changes:
                self._plot_tracts(variable, period, changes[variable, *period], is_longest=False)
        text = "The interactive map also has the other pairs of vintages"
        if len(selected) < len(keys):
            return f"{text}, in the order of these variables: {len(selected):,} of {len(keys):,} fit in this file."
        return f"{text}."

    def _query_changes(self, keys: list[tuple[str, Period]]) -> dict[tuple[str, int, int], _Changes]:
        if not keys:
            return {}
        values = ", ".join(f"({quote_literal(name)}, {start}, {end})" for name, (start, end) in keys)
        condition = f"AND (variable, from_vintage, vintage) IN ({values})"
        return _align_changes(
            self._rows.query(f"SELECT geoid, {_COLUMNS} FROM change", condition), "geoid", self._geoids
        )

    def _compute_changes(self, keys: list[tuple[str, Period]]) -> dict[tuple[str, int, int], _Changes]:
        """Test the pairs that `change` does not store, from `panel`, with the function that fills `change`."""
        if not keys:
            return {}
        from tractline.aggregation.differences import compute_differences

        names = list(dict.fromkeys(name for name, _ in keys))
        panel = self._rows.query("FROM panel", f"AND variable IN ({', '.join(map(quote_literal, names))})")
        # Integer keys merge and group several times as fast as text.
        panel["variable"] = pd.Index(names).get_indexer(panel["variable"])
        geoids = self._geoids.append(pd.Index(panel["geoid"])).unique()
        panel["geoid"], drawn_codes = geoids.get_indexer(panel["geoid"]), pd.RangeIndex(len(self._geoids))
        rows_by_vintage, periods_by_share = panel.groupby("vintage").indices, defaultdict(list)
        for start, end in dict.fromkeys(period for _, period in keys):
            if start in rows_by_vintage and end in rows_by_vintage:
                periods_by_share[compute_disjoint_share(end - start, self._survey_years)].append((start, end))
        changes: dict[tuple[str, int, int], _Changes] = {}
        # Periods that share equally many survey years are tested in one call, with separate variables for each.
        for periods in periods_by_share.values():
            sides = []
            for vintage, years in zip(periods[0], zip(*periods, strict=True), strict=True):
                indices = [rows_by_vintage[year] for year in years]
                side = panel.take(np.concatenate(indices))
                offsets = np.repeat(np.arange(len(periods)) * len(names), list(map(len, indices)))
                sides.append(side.assign(variable=side["variable"] + offsets, vintage=vintage))
            if len(differences := compute_differences(pd.concat(sides), self._survey_years)):
                for (key, _, _), values in _align_changes(differences, "geoid", drawn_codes).items():
                    period_index, name_index = divmod(int(key), len(names))
                    changes[names[name_index], *periods[period_index]] = values
        return changes

    def _plot_tracts(self, variable: str, period: Period, changes: _Changes, *, is_longest: bool) -> Figure | None:
        caption = f"In {self._dollar_years[variable]} dollars." if variable in self._dollar_years else ""
        notes = self._describe_comparison_areas(variable, period) if is_longest else self._redrawn_notes
        return self._add_layer(variable, period, changes, caption, notes=notes, tooltip=is_longest)

    def _add_layer(
        self,
        variable: str,
        period: Period,
        changes: _Changes,
        caption: str = "",
        *,
        notes: pd.Series | None = None,
        area_set: str | None = None,
        tooltip: bool = False,
    ) -> Figure | None:
        if not np.nan_to_num(changes.difference).any():
            return None
        labels, (start, end) = self._base.labels, period
        unit = labels.get_unit(variable)
        is_approximate = changes.approximate == 1
        return self._base.maps.plot_values(
            f"{labels.format_title(variable)}, {start} to {end}",
            round_array(changes.difference),
            f"change in {_CHANGE_UNITS.get(unit, unit) or labels.format_phrase(variable)}",
            f"Change, {start} to {end}",
            caption,
            margins=round_array(changes.moe),
            diverging=True,
            muted=changes.q_value >= FALSE_DISCOVERY_RATE,
            tooltip=tooltip,
            untested=np.isnan(changes.q_value) & ~is_approximate,
            approximate=is_approximate,
            notes=notes,
            area_set=area_set,
        )

    @cached_property
    def _redrawn_notes(self) -> pd.Series | None:
        notes = "Redrawn, in the comparison area " + self._comparison_areas.astype("str")
        return notes.reindex(self._geoids) if len(notes) else None

    def _describe_comparison_areas(self, variable: str, period: Period) -> pd.Series | None:
        """Return the test of its comparison area for each redrawn tract, by geoid."""
        if self._comparison_areas.empty or (areas := self._area_changes.get((variable, *period))) is None:
            return None
        areas, labels = filter_rows(areas, area_set=COMPARISON_SET), self._base.labels
        texts = {}
        for area, difference, margin, q_value in zip(
            areas.index, areas["difference"], areas["moe"], areas["q_value"], strict=True
        ):
            result = "significant" if q_value < FALSE_DISCOVERY_RATE else "not significant"
            change = f"{labels.format_difference(variable, difference, margin)}, {result}"
            texts[area] = f"Redrawn. Its comparison area, {area}: {'not tested' if pd.isna(q_value) else change}"
        return self._comparison_areas.map(texts)


def query_dollar_years(rows: RowReader) -> dict[str, int]:
    """Return the year of the dollars of each variable of `panel` that depends on prices."""
    return dict(rows.select("variable, max(dollar_year)", "panel", "AND dollar_year NOT NULL GROUP BY ALL").to_numpy())


def _align_changes(changes: pd.DataFrame, id_column: str, ids: pd.Index) -> dict[tuple[str, int, int], _Changes]:
    """Return `changes` by variable and period, with the rows of `id_column` in the order of `ids`."""
    values = np.array([changes[name].to_numpy(float, na_value=np.nan) for name in _Changes._fields])
    indices = ids.get_indexer(changes[id_column])
    return {
        key: _Changes(*align_columns(values[:, rows], indices[rows], len(ids)))
        for key, rows in changes.groupby(["variable", "from_vintage", "vintage"]).indices.items()
    }
