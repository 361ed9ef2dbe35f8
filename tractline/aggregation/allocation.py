"""The sparse matrix that allocates source tracts to targets: other tracts, or areas."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

#: A share within this distance of 1 is a whole tract.
_ROUNDING_TOLERANCE = 1e-9


def build_parts(source: ArrayLike, target: ArrayLike, share: ArrayLike, basis: ArrayLike) -> pd.DataFrame:
    return pd.DataFrame({"source": source, "target": target, "share": share, "basis": basis})


@dataclass(frozen=True)
class Allocation:
    """The share of each source that belongs to each target.

    Attributes:
        parts: One row for each part: the indices of its `source` and `target`, its `share`, and its `basis`.
        is_partial: Whether each target also covers ground that no source covers.
    """

    sources: pd.Index
    targets: pd.Index
    parts: pd.DataFrame
    is_partial: np.ndarray

    @classmethod
    def from_table(cls, table: pd.DataFrame, sources: pd.Index, targets: pd.Index) -> Self:
        """Return the allocation that `to_table` stored in `table`."""
        source, target = sources.get_indexer(table["source_geoid"]), targets.get_indexer(table["geoid"])
        parts = build_parts(source, target, table["share"].to_numpy(), table["basis"].to_numpy())
        return cls(sources, targets, parts, targets.isin(table["geoid"][table["partial"]]))

    def to_table(self) -> pd.DataFrame:
        source, target = self.parts["source"].to_numpy(), self.parts["target"].to_numpy()
        columns = {"source_geoid": self.sources[source], "geoid": self.targets[target]}
        columns |= {name: self.parts[name].to_numpy() for name in ("share", "basis")}
        return pd.DataFrame(columns | {"partial": self.is_partial[target]})

    @cached_property
    def shares(self) -> sparse.csr_array:
        """The targets-by-sources matrix."""
        cells = (self.parts["target"].to_numpy(), self.parts["source"].to_numpy())
        return sparse.csr_array((self.parts["share"].to_numpy(), cells), shape=(len(self.targets), len(self.sources)))

    @cached_property
    def unchanged_sources(self) -> np.ndarray:
        """For each target, the index of the source with the same identifier and geometry, or -1."""
        indices, unchanged = np.full(len(self.targets), -1), self.parts[self.parts["basis"] == "unchanged"]
        indices[unchanged["target"].to_numpy()] = unchanged["source"].to_numpy()
        return indices

    @cached_property
    def is_approximate(self) -> np.ndarray:
        """Whether each target has a part of a divided source, or is partial."""
        divided = self.parts["target"][self.parts["share"] < 1 - _ROUNDING_TOLERANCE]
        return self.is_partial | np.isin(np.arange(len(self.targets)), divided)

    @cached_property
    def is_identical(self) -> np.ndarray:
        """Whether each target is exactly one whole source."""
        return (np.diff(self.shares.indptr) == 1) & ~self.is_approximate

    @property
    def has_target(self) -> np.ndarray:
        """Whether each source is allocated to a target."""
        return self.shares.sum(axis=0) > 0

    @property
    def has_source(self) -> np.ndarray:
        """Whether each target receives a part of a source."""
        return np.diff(self.shares.indptr) > 0

    def compose(self, outer: Allocation, is_populated: np.ndarray) -> Allocation:
        """Return the allocation of these sources to the targets of `outer`, whose sources are these targets.

        A target of `outer` is partial if it has a target of this allocation that `is_populated` but has no source.
        """
        shares = (outer.shares @ self.shares).tocoo()
        is_whole = shares.data > 1 - _ROUNDING_TOLERANCE
        basis = np.where(is_whole, "whole", "crosswalk")
        parts = build_parts(shares.col, shares.row, np.where(is_whole, 1.0, shares.data), basis)
        # The product omits shares of 0, which are kept for a target that has no others.
        empty = self.parts[self.parts["share"] == 0].rename(columns={"target": "inner"})
        links = outer.parts[~outer.parts["target"].isin(shares.row)].rename(columns={"source": "inner"})
        empty = empty.merge(links[["inner", "target"]]).drop_duplicates(["source", "target"])
        parts = pd.concat([parts, empty[parts.columns]], ignore_index=True)
        is_incomplete = self.is_partial | (is_populated & ~self.has_source)
        return Allocation(self.sources, outer.targets, parts, outer.is_partial | (outer.shares @ is_incomplete > 0))


def group_tracts(sources: pd.Index, labels: pd.Series) -> Allocation:
    """Return the allocation of whole `sources` to their `labels`, which are indexed by identifier and may omit some."""
    target, targets = pd.factorize(labels, sort=True)
    parts = build_parts(sources.get_indexer(labels.index), target, 1.0, "whole")
    return Allocation(sources, pd.Index(targets), parts, np.zeros(len(targets), bool))
