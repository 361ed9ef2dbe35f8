"""The aspatial indices as rows: for the region, for its sub-areas, and for each tract."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import pandas as pd

from tractline.census.margins import FloatArray
from tractline.methods.segregation import evenness
from tractline.methods.segregation.counts import compute_shares
from tractline.methods.segregation.evenness import Value
from tractline.methods.segregation.segments import ALL_TRACTS, AreaSegments, Segments

#: The sub-area of the tracts that have none.
NO_AREA = "(none)"

#: The indices of each pair of groups.
PAIR_INDICES = {"dissimilarity": evenness.compute_dissimilarity, "gini": evenness.compute_gini}


class Index(NamedTuple):
    measure: str
    groups: str
    value: Value
    area: str | None = None
    radius_km: float = np.nan


class AreaIndices(NamedTuple):
    """The same `indices` for each of the sub-areas `names`, which are the first axis of each value."""

    names: list[str]
    indices: list[Index]


#: Computes indices from counts, or from a stack of count matrices.
type Measure = Callable[[FloatArray], Iterable[Index | AreaIndices]]


def list_rows(results: Iterable[Index | AreaIndices]) -> list[Index]:
    """Return one row for each index and sub-area in the `results` of a measure of one count matrix."""
    rows = []
    for result in results:
        if isinstance(result, Index):
            rows.append(result)
        else:
            for label, area in enumerate(result.names):
                rows += [Index(index.measure, index.groups, index.value[label], area) for index in result.indices]
    return rows


def stack_values(results: Iterable[Index | AreaIndices]) -> FloatArray:
    """Return the values in the `results` of a measure of a stack, as the rows of `list_rows` by replicates."""
    blocks = []
    for result in results:
        if isinstance(result, Index):
            blocks.append(result.value)
        else:
            values = np.stack([index.value for index in result.indices], axis=1)
            blocks.append(values.reshape(-1, values.shape[-1]))
    return np.vstack(blocks)


def compute_indices(counts: FloatArray, groups: Sequence[str], segments: Segments = ALL_TRACTS) -> Iterator[Index]:
    """Yield every index of `counts`, or of each replicate of them."""
    totals = segments.sum(counts.mT)
    distributions = [evenness.compute_distributions(group, segments) for group in np.moveaxis(counts, -1, 0)]
    for measure, compute_pair in PAIR_INDICES.items():
        for a, b in combinations(range(len(groups)), 2):
            value = compute_pair(distributions[a], distributions[b], segments)
            is_defined = (totals[..., a] > 0) & (totals[..., b] > 0)
            yield Index(measure, f"{groups[a]},{groups[b]}", np.where(is_defined, value, np.nan)[()])
    nats, entropy = evenness.compute_mutual_information(counts, segments), evenness.compute_entropy(totals)
    yield Index("mutual_information", ",".join(groups), nats)
    yield Index("theil_h", ",".join(groups), nats / evenness.mask_zeros(entropy))
    yield Index("entropy", ",".join(groups), entropy)
    exposures = np.moveaxis(evenness.compute_exposure(counts, segments).reshape(*totals.shape[:-1], -1), -1, 0)
    for (first, second), value in zip(product(groups, groups), exposures, strict=True):
        yield Index("isolation", first, value) if first == second else Index("exposure", f"{first},{second}", value)


def format_area_names(column: pd.Series) -> pd.Series:
    """Format `column` as names of sub-areas. An integer has no decimal point."""
    is_integer = pd.api.types.is_float_dtype(column) and (column.dropna() % 1 == 0).all()
    names = column.map("{:.0f}".format if is_integer else str, na_action="ignore").astype(object)
    return names.where(column.notna() & (names != ""), NO_AREA).astype(str)


def compute_indices_within(
    counts: FloatArray, groups: Sequence[str], areas: AreaSegments
) -> Iterator[Index | AreaIndices]:
    """Yield each sub-area's indices, and the within-area components of M and H."""
    all_groups, counts = ",".join(groups), areas.sort_tracts(counts)
    entropy = evenness.mask_zeros(evenness.compute_overall_entropy(counts))
    people = areas.sum(counts.sum(axis=-1))
    shares = people / evenness.mask_zeros(people.sum(axis=0))
    indices = list(compute_indices(counts, groups, areas))
    values = {index.measure: index.value for index in indices}
    indices.append(Index("population_share", all_groups, shares))
    indices.append(Index("entropy_ratio", all_groups, values["entropy"] / entropy))
    yield AreaIndices(areas.names, indices)
    within = (shares * values["mutual_information"]).sum(axis=0)
    yield Index("mutual_information_within", all_groups, within)
    yield Index("theil_h_within", all_groups, within / entropy)


def compute_indices_between(counts: FloatArray, groups: Sequence[str], areas: AreaSegments) -> Iterator[Index]:
    """Yield the between-area components of M and H."""
    totals = np.moveaxis(areas.sum(areas.sort_tracts(counts).mT), 0, -2)
    yield Index("mutual_information_between", ",".join(groups), evenness.compute_mutual_information(totals))
    yield Index("theil_h_between", ",".join(groups), evenness.compute_theil_h(totals))


def build_local_table(counts: pd.DataFrame, areas: pd.Series | None) -> pd.DataFrame:
    """Return each tract's population, local score, and entropy scaled so that equal shares give 1."""
    values = counts.to_numpy()
    people = values.sum(axis=1)
    table = pd.DataFrame({"geoid": counts.index, "population": people, "population_share": compute_shares(people)})
    table["score"] = evenness.compute_local_scores(values)
    table["entropy"] = (evenness.compute_entropy(values) / np.log(values.shape[1])).clip(max=1)
    if areas is None:
        return table
    in_area = np.empty(len(values))
    for rows in areas.groupby(areas.to_numpy()).indices.values():
        in_area[rows] = evenness.compute_local_scores(values[rows])
    return table.assign(area=areas.to_numpy(), score_in_area=in_area)
