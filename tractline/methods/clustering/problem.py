"""The input and the output of a clustering method."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from tractline.census.margins import FloatArray
from tractline.methods.segregation.evenness import sum_by_label


@dataclass(frozen=True)
class MinimumSizeConstraint:
    """The `minimums` of a region's totals of `amounts`, which is tracts by quantities, such as tracts and people."""

    amounts: FloatArray
    minimums: FloatArray

    def is_reached(self, totals: FloatArray) -> np.ndarray:
        return np.asarray((totals >= self.minimums).all(axis=-1))

    def is_satisfied(self, labels: np.ndarray) -> bool:
        return not self.minimums.size or bool(self.is_reached(sum_by_label(self.amounts, labels)).all())


@dataclass(frozen=True)
class Problem:
    """The input of a clustering method.

    `values` is tracts by scaled variables, or by groups for a method that takes counts. `edges` is symmetric and
    connected, or empty for a typology.
    """

    values: FloatArray
    constraint: MinimumSizeConstraint
    edges: sparse.csr_array
    sigma: float
    affinity: str


@dataclass(frozen=True)
class Tree:
    """The n - 1 merges of n tracts, in order. A cluster is identified by the index of its first tract."""

    pairs: np.ndarray
    losses: FloatArray

    def cut(self, k: int) -> np.ndarray:
        """Return labels from 0 with the last `k` - 1 merges undone. The order decides, as losses need not increase."""
        size = len(self.pairs) + 1
        merged = sparse.coo_array((np.ones(size - k), tuple(self.pairs[: size - k].T)), shape=(size, size))
        return connected_components(merged, directed=False)[1]


@dataclass(frozen=True)
class Solution:
    """One clustering. `labels` are consecutive from 0, and `gap` is the spectral gap after k."""

    labels: np.ndarray
    tree: Tree | None = None
    notes: tuple[str, ...] = ()
    gap: float = np.nan

    @property
    def k(self) -> int:
        return int(self.labels.max()) + 1
