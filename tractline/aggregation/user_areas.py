"""Build the set of an `[areas.<name>]` section from the user's files."""

from dataclasses import dataclass, field

import pandas as pd

from tractline.aggregation.area_sets import AreaSet, build_lookup_set
from tractline.aggregation.polygons import build_polygon_set
from tractline.aggregation.population import PopulationData
from tractline.aggregation.vintage import VintageData, validate_declared_names
from tractline.config.project import Project
from tractline.errors import format_count, format_examples
from tractline.paths import hash_files
from tractline.readers.areas import read_area_shapes, read_lookup
from tractline.readers.crosswalks import read_blocks


@dataclass
class UserAreaBuilder:
    """Builds the set `name` for one vintage of `region`. `sources` receives the hashes of the files that are read."""

    project: Project
    region: str
    name: str
    vintage: VintageData
    sources: dict[str, str] = field(default_factory=dict)

    def build_area_set(self) -> AreaSet:
        config, directory, vintage = self.project.config, self.project.directory, self.vintage
        settings = config.areas[self.name]
        if len(config.partitions) == 1:
            validate_declared_names(settings, vintage.records, "")
        self.sources |= hash_files(directory, settings.file or settings.lookup or "", vintage.year)
        if settings.lookup:
            region_id = config.regions[self.region].id
            lookup = read_lookup(directory, settings, vintage.year, region_id, are_geoids=vintage.has_geoids)
            return build_lookup_set(self.name, vintage.tracts, lookup)
        shapes = read_area_shapes(directory, settings, vintage.year)
        load_population = self._load_population if settings.weights == "population" else None
        return build_polygon_set(
            self.name, vintage.tracts, shapes, radius_km=settings.radius_km, load_population=load_population
        )

    def list_notes(self, area_set: AreaSet, estimates: pd.DataFrame) -> list[str]:
        allocation, notes = area_set.allocation, []
        counts = allocation.parts.query("share < 1").groupby("basis")["source"].nunique()
        if summary := " and ".join(f"{format_count(count, 'tract')} by {basis}" for basis, count in counts.items()):
            notes.append(f"Divided {summary}.")
        for description, ids in {
            "Tracts in no area": allocation.sources[~allocation.has_target],
            "Areas with no tract of the region": allocation.targets[~allocation.has_source],
            "Areas partly outside the region": allocation.targets[allocation.has_source & allocation.is_partial],
        }.items():
            if len(ids):
                notes.append(f"{description} ({len(ids):,}): {format_examples(ids)}.")
        if (estimates["method"] == "unknown").any():
            notes += self.vintage.list_unknown_kind_notes(f"areas.{self.name}", "in areas")
        return notes

    def _load_population(self) -> PopulationData:
        config, directory, year = self.project.config, self.project.directory, self.vintage.year
        if blocks := config.get_blocks(self.region, config.areas[self.name]):
            self.sources |= hash_files(directory, blocks.file, year)
            return PopulationData(blocks=read_blocks(directory, blocks, year))
        return PopulationData(centers=self.vintage.fetch_centers())
