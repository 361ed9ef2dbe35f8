"""Goodness of fit of clusterings."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from tractline.census.margins import FloatArray
from tractline.methods.clustering.problem import Solution, Tree
from tractline.methods.segregation.counts import compute_shares
from tractline.methods.segregation.evenness import compute_mutual_information, sum_by_label
from tractline.methods.threads import map_in_threads

#: The silhouette is the mean over at most this many tracts, each compared with every tract.
SILHOUETTE_SAMPLE = 2_000


@dataclass(frozen=True)
class ClusterScorer:
    """Scores clusterings. Variation is the sum of squares of `values`, or M if they are counts."""

    values: FloatArray
    of_counts: bool

    @cached_property
    def total(self) -> float:
        if self.of_counts:
            return compute_mutual_information(self.values)
        return float(((self.values - self.values.mean(axis=0)) ** 2).sum())

    def to_table(self, solutions: list[Solution]) -> pd.DataFrame:
        """Return one row per solution. A perfect fit has an infinite `pseudo_f`."""
        k = np.array([solution.k for solution in solutions])
        between = np.array([self._compute_between(solution.labels) for solution in solutions]).clip(0, self.total)
        within = np.where(between < self.total * (1 - 1e-12), self.total - between, 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            pseudo_f = np.where(within > 0, between / (k - 1) / (within / (len(self.values) - k)), np.inf)
        table = pd.DataFrame({"k": k, "kept": between, "lost": within, "kept_share": between / self.total})
        silhouettes = self._compute_silhouettes([solution.labels for solution in solutions])
        return table.assign(pseudo_f=pseudo_f, silhouette=silhouettes, gap=[solution.gap for solution in solutions])

    def build_merge_table(self, tree: Tree, ids: pd.Index) -> pd.DataFrame:
        """Return one row per merge, with the between-cluster variation that remains after it."""
        kept = np.r_[tree.losses[:0:-1].cumsum()[::-1], 0]
        first, second = tree.pairs.T
        table = pd.DataFrame({"k": np.arange(len(kept), 0, -1), "geoid": ids[first], "absorbed": ids[second]})
        return table.assign(loss=tree.losses, kept=kept, kept_share=(kept / self.total).clip(max=1))

    def _compute_between(self, labels: np.ndarray) -> float:
        if self.of_counts:
            return compute_mutual_information(sum_by_label(self.values, labels))
        sums = sum_by_label(self.values - self.values.mean(axis=0), labels)
        return float(((sums**2).sum(axis=1) / np.bincount(labels)).sum())

    def _compute_silhouettes(self, labelings: list[np.ndarray]) -> FloatArray:
        """Return the mean silhouette (Rousseeuw 1987) of each labeling, from distances that are computed once.

        scikit-learn's `sample_size` also subsamples the clusters, and can lose a small one.
        """
        points = compute_shares(self.values) if self.of_counts else self.values
        sample = np.random.default_rng(0).permutation(len(points))[:SILHOUETTE_SAMPLE]
        points, n = points - points.mean(axis=0), len(points)
        # One product gives the squared distances. The factor keeps those of equal points at or below 0.
        squares = np.einsum("ij,ij->i", points, points) * (1 - 1e-14)
        left, right = np.c_[points, squares, np.ones(n)], np.c_[-2 * points, np.ones(n), squares]
        members = [sparse.csc_array((np.ones(n), labels, np.arange(n + 1))) for labels in labelings]
        clusterings = list(zip(members, map(np.bincount, labelings), labelings, strict=True))

        def score_block(block: np.ndarray) -> list[float]:
            distances = left @ right[block].T
            np.sqrt(np.maximum(distances, 0, out=distances), out=distances)
            return [_sum_silhouettes(matrix @ distances, sizes, labels[block]) for matrix, sizes, labels in clusterings]

        blocks = np.array_split(sample, -(-len(sample) // max(16, 200_000 // n)))
        return np.sum(list(map_in_threads(score_block, blocks, n > 3_000)), axis=0) / len(sample)


def _sum_silhouettes(sums: FloatArray, sizes: np.ndarray, labels: np.ndarray) -> float:
    """Sum the silhouettes of tracts with `labels`, from `sums`: clusters by tracts, of their total distances."""
    columns = np.arange(len(labels))
    inside = sums[labels, columns] / (sizes[labels] - 1).clip(1)
    sums[labels, columns] = np.inf
    outside = (sums / sizes[:, None]).min(axis=0)
    return float(((outside - inside) / np.maximum(inside, outside).clip(1e-300))[sizes[labels] > 1].sum())
