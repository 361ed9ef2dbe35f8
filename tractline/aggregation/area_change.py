"""Compare sets of areas between vintages."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import pandas as pd

from tractline.aggregation.allocation import Allocation
from tractline.aggregation.area_estimates import compute_area_estimates
from tractline.aggregation.area_sets import AreaSet, compute_extents
from tractline.aggregation.differences import compute_differences
from tractline.aggregation.nominal import find_nominal_columns, mask_nominal_change
from tractline.aggregation.totals import build_total_sets
from tractline.aggregation.vintage import VintageData
from tractline.schemas.areas import AREA_CHANGE, AREA_ESTIMATES, AREA_TRACTS, AREAS
from tractline.schemas.declaration import Table


@dataclass
class AreaComparison:
    """Collects the rows of `area_change`. `crosswalk_rows` allocate the tracts of `vintages` to those of `target`."""

    vintages: Mapping[int, VintageData]
    target: VintageData
    crosswalk_rows: pd.DataFrame
    survey_years: int
    _rows: dict[Table, list[pd.DataFrame]] = field(default_factory=lambda: defaultdict(list))

    def add_totals(self, region: str) -> None:
        by_name: dict[str, dict[int, AreaSet]] = defaultdict(dict)
        for year, vintage in self.vintages.items():
            for area_set in build_total_sets(vintage, region, geometry=False):
                by_name[area_set.name][year] = area_set
        for area_sets in by_name.values():
            self._add_change(area_sets, {})

    def add_area_set(self, area_sets: Mapping[int, AreaSet]) -> None:
        """Compare one set. A vintage that is not in `area_sets` is allocated to the areas of the target vintage."""
        allocated = {}
        if target_set := area_sets.get(self.target.year):
            for year in sorted(self.vintages.keys() - area_sets.keys()):
                allocation = self._crosswalks[year].compose(target_set.allocation, self.target.is_populated)
                allocated[year] = replace(target_set, allocation=allocation)
        self._add_change(area_sets, allocated)

    def to_tables(self) -> dict[Table, pd.DataFrame]:
        return {table: pd.concat(frames, ignore_index=True) for table, frames in self._rows.items()}

    @cached_property
    def _crosswalks(self) -> dict[int, Allocation]:
        rows, targets = self.crosswalk_rows, self.target.tracts.index
        return {
            year: Allocation.from_table(rows[rows["vintage"] == year], vintage.tracts.index, targets)
            for year, vintage in self.vintages.items()
        }

    def _add_change(self, stored: Mapping[int, AreaSet], allocated: Mapping[int, AreaSet]) -> None:
        """Add the change of a set, and the other rows of the vintages that are `allocated` through the crosswalk."""
        frames = []
        for year, area_set in {**stored, **allocated}.items():
            estimates = compute_area_estimates(self.vintages[year], area_set, self.target)
            if year in allocated:
                for table, rows in zip(
                    (AREAS, AREA_TRACTS, AREA_ESTIMATES), (*area_set.to_tables(), estimates), strict=True
                ):
                    self._rows[table].append(rows.assign(vintage=year))
            extent_year = self.target.year if year in allocated else year
            allocation, is_populated = stored[extent_year].allocation, self.vintages[extent_year].is_populated
            extents = compute_extents(allocation, self._crosswalks[extent_year], is_populated, self.target.is_populated)
            frames.append(estimates.assign(extent=estimates["area"].map(pd.Series(extents, allocation.targets))))
        if frames:
            change = compute_differences(pd.concat(frames), self.survey_years, "area")
            records = (record for vintage in self.vintages.values() for record in vintage.records.values())
            change = mask_nominal_change(change, find_nominal_columns(records))
            self._rows[AREA_CHANGE].append(change.assign(area_set=area_set.name))
