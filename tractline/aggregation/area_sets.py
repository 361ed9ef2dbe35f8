"""Sets of areas, their rows in the warehouse, and the sets that are groups of whole tracts."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from tractline.aggregation.allocation import Allocation, build_parts, group_tracts
from tractline.aggregation.crosswalk import MIN_COVERAGE
from tractline.errors import TractlineError, format_count, format_examples
from tractline.methods.dissolve import union_shapes


@dataclass(frozen=True)
class AreaSet:
    """`areas` is indexed as the targets of `allocation`, and has `name`, `geometry`, `area_km2` and `coverage`."""

    name: str
    areas: pd.DataFrame
    allocation: Allocation

    @classmethod
    def from_tables(cls, name: str, areas: pd.DataFrame, parts: pd.DataFrame, sources: pd.Index) -> Self:
        """Return the set whose `to_tables` gave `areas` and `parts`."""
        table = areas.drop(columns=["area_set", "partial"]).set_index("area")
        source, target = sources.get_indexer(parts["geoid"]), table.index.get_indexer(parts["area"])
        rows = build_parts(source, target, parts["share"].to_numpy(), parts["basis"].to_numpy())
        return cls(name, table, Allocation(sources, table.index, rows, areas["partial"].to_numpy(bool)))

    def to_tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the rows of `areas` and `area_tracts`. An area with no tract is omitted."""
        areas = pd.DataFrame(self.areas).assign(partial=self.allocation.is_partial)[self.allocation.has_source]
        parts = self.allocation.to_table().rename(columns={"geoid": "area", "source_geoid": "geoid"})
        tables = areas.rename_axis("area").reset_index(), parts.drop(columns="partial")
        return tables[0].assign(area_set=self.name), tables[1].assign(area_set=self.name)

    def list_exclusions(self) -> dict[str, str]:
        """Return the reason for each tract that is in no area, and for each area that has no tract."""
        allocation = self.allocation
        tracts = dict.fromkeys(allocation.sources[~allocation.has_target], "the tract is in no area")
        return tracts | dict.fromkeys(allocation.targets[~allocation.has_source], "the area has no tract of the region")


def build_group_set(name: str, tracts: pd.DataFrame, labels: pd.Series) -> AreaSet:
    """Return the groups of `tracts` that have equal `labels`, without their geometry."""
    allocation = group_tracts(tracts.index, labels)
    land = tracts["area_km2"].groupby(labels).sum(min_count=1).reindex(allocation.targets)
    return AreaSet(name, pd.DataFrame({"name": None, "area_km2": land, "coverage": 1.0}), allocation)


def dissolve_areas(area_set: AreaSet, geometries: pd.Series) -> AreaSet:
    """Return `area_set` with the union of each area's `geometries`, which are in the order of its sources."""
    shares, shapes, is_present = area_set.allocation.shares, geometries.to_numpy(), geometries.notna().to_numpy()
    members = (indices[is_present[indices]] for indices in np.split(shares.indices, shares.indptr[1:-1]))
    unions = [union_shapes(shapes[indices]) if len(indices) else None for indices in members]
    return replace(area_set, areas=area_set.areas.assign(geometry=unions))


def build_lookup_set(name: str, tracts: pd.DataFrame, lookup: pd.DataFrame) -> AreaSet:
    """Return the groups that `lookup` lists. It has `area` and `name`, and is indexed by tract."""
    is_in_region = lookup.index.isin(tracts.index)
    if not is_in_region.any():
        examples = f"It lists {format_examples(lookup.index)}, and the region has {format_examples(tracts.index)}"
        raise TractlineError(f"the lookup has no tract of the region. {examples}. Name their column in tract.")
    unlisted, unknown = tracts.index.difference(lookup.index), lookup.index[~is_in_region]
    unknown = unknown[unknown.str.fullmatch(r"\d{11,12}") & unknown.str[:5].isin(unlisted.str[:5])]
    if len(unknown):
        raise TractlineError(
            f"the lookup omits {format_count(len(unlisted), 'tract')} ({format_examples(unlisted)}), and lists others "
            f"that the region lacks ({format_examples(unknown)}), so it may be for another census. Correct it, set "
            'panel.vintage to a vintage of its tracts, or put "{vintage}" in its file name.'
        )
    groups = build_group_set(name, tracts, lookup["area"][is_in_region])
    coverage = pd.Series(is_in_region, lookup.index).groupby(lookup["area"]).mean()
    areas = groups.areas.reindex(coverage.index).assign(name=lookup.groupby("area")["name"].first(), coverage=coverage)
    parts = groups.allocation.parts
    parts = parts.assign(target=areas.index.get_indexer(groups.areas.index)[parts["target"]])
    allocation = Allocation(tracts.index, areas.index, parts, (coverage < 1).to_numpy())
    return dissolve_areas(AreaSet(name, areas, allocation), tracts["geometry"])


def compute_extents(
    allocation: Allocation, crosswalk: Allocation, is_populated: np.ndarray, is_target_populated: np.ndarray
) -> list[int]:
    """Return for each area of `allocation` a hash of its extent, which is equal between vintages if the extent is.

    The extent is the populated target tracts of `crosswalk` that the area has wholly, those that it has in part,
    and its sources that `is_populated` and lie outside the targets.
    """
    inflow = crosswalk.shares.sum(axis=1)
    scale = np.where(crosswalk.is_partial, 0.5, 1) * is_target_populated / np.where(inflow > 0, inflow, np.inf)
    fractions = (allocation.shares @ crosswalk.shares.T).multiply(scale).tocsr()
    is_outside, extents = is_populated & (crosswalk.shares.sum(axis=0) < MIN_COVERAGE), []
    for index in range(len(allocation.targets)):
        cells = slice(*fractions.indptr[index : index + 2])
        targets, values = fractions.indices[cells], fractions.data[cells]
        sources = allocation.shares.indices[slice(*allocation.shares.indptr[index : index + 2])]
        is_whole = values >= MIN_COVERAGE
        # A target that is covered in part is identified by the sources that cover it.
        is_split = ~is_whole & (values > 1 - MIN_COVERAGE)
        is_border = is_outside[sources]
        if is_split.any():
            is_border |= np.isin(sources, crosswalk.shares[targets[is_split]].indices)
        members = targets[is_whole], targets[is_split], allocation.sources[sources[is_border]]
        extents.append(hash(tuple(map(frozenset, members))))
    return extents
