"""Build the tables that put all of a region's vintages on the tracts of one, and on its comparison areas."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby

import pandas as pd

from tractline.aggregation.allocation import Allocation
from tractline.aggregation.area_estimates import compute_area_estimates
from tractline.aggregation.area_sets import build_group_set, dissolve_areas
from tractline.aggregation.comparison import label_comparison_areas
from tractline.aggregation.crosswalk import build_crosswalk
from tractline.aggregation.estimates import aggregate_variables
from tractline.aggregation.money import looks_like_money
from tractline.aggregation.population import PopulationData
from tractline.aggregation.vintage import VintageData, validate_declared_names
from tractline.config.areas import COMPARISON_SET
from tractline.config.change import PanelSettings
from tractline.config.project import Project
from tractline.config.schema import PROJECT_FILE
from tractline.errors import format_count, format_examples, prefix_errors
from tractline.paths import hash_files
from tractline.readers.crosswalks import read_blocks, read_crosswalk
from tractline.schemas.areas import AREA_ESTIMATES, AREA_TRACTS, AREAS
from tractline.schemas.arrow import build_exclusions
from tractline.schemas.change import CROSSWALK, PANEL, PANEL_EXCLUSIONS
from tractline.schemas.declaration import Table


@dataclass
class PanelTables:
    """The panel of `vintages` on the tracts of `target`. `build_tables` fills `notes`, and `sources` with hashes."""

    project: Project
    region: str
    settings: PanelSettings
    vintages: dict[int, VintageData]
    target: VintageData
    notes: list[str] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)

    def build_tables(self) -> dict[Table, pd.DataFrame]:
        # With several regions, a name may belong to another one.
        if len(self.project.config.regions) == 1:
            names = {name for vintage in self.vintages.values() for name in vintage.records}
            validate_declared_names(self.settings, names, f"{PROJECT_FILE}, panel.")
        if (requested := self.settings.vintage) and requested != self.target.year:
            self.notes.append(f"There is no {requested} here, so the panel is on the tracts of {self.target.year}.")
        crosswalks = {year: self._build_crosswalk(vintage) for year, vintage in self.vintages.items()}
        frames = sorted(
            [*self._iter_panel_rows(crosswalks), *self._iter_comparison_rows(crosswalks)], key=lambda item: item[0].name
        )
        user_names = (name for name, record in self.target.records.items() if record.origin == "column")
        unadjusted = [name for name in user_names if looks_like_money(name) and not self.target.is_in_dollars(name)]
        if examples := format_examples(unadjusted, 6):
            self.notes.append(f"Not adjusted for inflation: {examples}. If one is dollars, list it in money.")
        self.notes = list(dict.fromkeys(self.notes))
        groups = groupby(frames, lambda item: item[0])
        return {table: pd.concat([rows for _, rows in group], ignore_index=True) for table, group in groups}

    def _iter_panel_rows(self, crosswalks: dict[int, Allocation]) -> Iterator[tuple[Table, pd.DataFrame]]:
        for year, crosswalk in crosswalks.items():
            vintage, keys = self.vintages[year], {"vintage": year, "tract_vintage": self.target.year}
            names, geographic = vintage.get_output_names(self.target), vintage.get_geographic_variables(self.target)
            rows = aggregate_variables(replace(vintage.estimates, geographic=geographic), crosswalk, names)
            self.notes += vintage.conversion.notes
            if (rows["method"] == "unknown").any():
                self.notes += vintage.list_unknown_kind_notes("panel", "where tracts were redrawn")
            yield PANEL, rows.assign(dollar_year=vintage.get_dollar_years(rows["variable"], names), **keys)
            yield CROSSWALK, crosswalk.to_table().assign(**keys)
            yield PANEL_EXCLUSIONS, self._build_exclusions(year, crosswalk)

    def _iter_comparison_rows(self, crosswalks: dict[int, Allocation]) -> Iterator[tuple[Table, pd.DataFrame]]:
        if (labels := label_comparison_areas(crosswalks.values())).empty:
            return
        tracts = self.target.tracts
        groups = dissolve_areas(build_group_set(COMPARISON_SET, tracts, labels), tracts["geometry"])
        for year, crosswalk in crosswalks.items():
            area_set = replace(groups, allocation=crosswalk.compose(groups.allocation, self.target.is_populated))
            areas, parts = area_set.to_tables()
            yield AREAS, areas.assign(vintage=year, coverage=areas["coverage"].mask(areas["partial"]))
            yield AREA_TRACTS, parts.assign(vintage=year)
            yield AREA_ESTIMATES, compute_area_estimates(self.vintages[year], area_set, self.target)

    def _build_crosswalk(self, vintage: VintageData) -> Allocation:
        year, target_year, directory, listed = vintage.year, self.target.year, self.project.directory, None
        years = [partition.vintage for partition in self.project.config.partitions if partition.region == self.region]
        files = (file for file in self.settings.crosswalk if file.applies_to(self.region) and year != target_year)
        with prefix_errors(f"{PROJECT_FILE}, panel"):
            if table := next((file for file in files if file.covers_vintage(year, target_year, years)), None):
                listed = read_crosswalk(directory, table, year, are_geoids=vintage.has_geoids)
                self.sources |= hash_files(directory, table.file, year)
            crosswalk = build_crosswalk(
                vintage.tracts.geometry,
                self.target.tracts.geometry,
                listed=listed,
                load_population=partial(self._load_population, vintage),
                same_extent=bool(vintage.whole_counties) and vintage.members == self.target.members,
                same_census=vintage.has_geoids and year // 10 == target_year // 10,
            )
        counts = crosswalk.parts.groupby("basis")["source"].nunique().drop("unchanged", errors="ignore")
        if summary := " and ".join(f"{format_count(count, 'tract')} by {basis}" for basis, count in counts.items()):
            self.notes.append(f"Brought {year} to the tracts of {target_year}: {summary}. The others are unchanged.")
        return crosswalk

    def _load_population(self, vintage: VintageData) -> PopulationData:
        if blocks := self.project.config.get_blocks(self.region):
            self.sources |= hash_files(self.project.directory, blocks.file, vintage.year)
            return PopulationData(blocks=read_blocks(self.project.directory, blocks, vintage.year))
        return PopulationData(centers=vintage.fetch_centers(), target_population=self.target.population)

    def _build_exclusions(self, year: int, crosswalk: Allocation) -> pd.DataFrame:
        unallocated = crosswalk.sources[~crosswalk.has_target]
        if len(unallocated):
            subject = f"{format_count(len(unallocated), 'tract')} of {year} outside those of {self.target.year}"
            self.notes.append(f"The panel lacks the counts of {subject}: {format_examples(unallocated)}.")
        reasons = dict.fromkeys(crosswalk.targets[~crosswalk.has_source], f"no tract of {year} goes to it")
        reasons |= dict.fromkeys(unallocated, f"it goes to no tract of {self.target.year}")
        return build_exclusions(reasons).assign(vintage=year)
