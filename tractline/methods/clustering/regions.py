"""Regions by agglomeration of adjacent tracts, under a minimum size constraint."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from tractline.census.margins import FloatArray
from tractline.methods.clustering.merging import merge_adjacent
from tractline.methods.clustering.problem import MinimumSizeConstraint, Problem, Solution, Tree

#: The priority of a pair, lowest first, by whether none, one or both of its clusters have the minimum size.
_EQUAL_PRIORITY, _LARGE_LAST, _SMALL_FIRST = (0, 0, 0), (0, 0, 1), (0, 1, 2)
_NO_PAIRS = np.empty((0, 2), np.int64)


def cluster_constrained_ward(problem: Problem, ks: Sequence[int]) -> Iterator[Solution]:
    """Repeatedly merge the adjacent pair that adds least to the sum of squares."""
    return Merger.from_values(problem, problem.values).generate_solutions(ks)


def cluster_information(problem: Problem, ks: Sequence[int]) -> Iterator[Solution]:
    """Repeatedly merge the adjacent pair that loses the least of M (Chodrow 2017)."""
    return Merger(problem.values / problem.values.sum(), True, problem.edges, problem.constraint).generate_solutions(ks)


@dataclass(frozen=True)
class Merger:
    """Builds merge trees. The `start` pairs of tracts merge first, unless `constraint` is then infeasible."""

    sums: FloatArray
    of_counts: bool
    edges: sparse.csr_array
    constraint: MinimumSizeConstraint
    start: np.ndarray | None = None

    @classmethod
    def from_values(cls, problem: Problem, values: FloatArray, start: np.ndarray | None = None) -> Merger:
        return cls(np.c_[np.ones(len(values)), values], False, problem.edges, problem.constraint, start)

    def generate_solutions(self, ks: Sequence[int]) -> Iterator[Solution]:
        """Yield, for each k, the cut of the first tree that satisfies the constraint, if there is one."""
        for k in ks:
            for tree, notes in self._generate_trees(k):
                if self.constraint.is_satisfied(labels := tree.cut(k)):
                    yield Solution(labels, tree, notes)
                    break

    def _generate_trees(self, k: int) -> Iterator[tuple[Tree, tuple[str, ...]]]:
        """Yield trees and their notes, with decreasing priority on similarity and increasing on the constraint."""
        yield self._unconstrained_tree, ()
        # Resume from the last step at which k clusters had the minimum size, and merge the others into them.
        if len(steps := np.flatnonzero(self._large_cluster_counts >= k)):
            yield self._build_tree(self._unconstrained_tree.pairs[: steps[-1]], _LARGE_LAST), ()
        yield self._build_tree(_NO_PAIRS, _SMALL_FIRST), ("To meet the floor, clusters under it were merged first.",)
        note = "The floor leaves so little room that regions were grown to it by position, before likeness counted."
        for compact in (True, False):
            yield self._build_tree(_grow_patches(self.edges, self.constraint, compact), _LARGE_LAST), (note,)

    @cached_property
    def _unconstrained_tree(self) -> Tree:
        return self._build_tree(_NO_PAIRS if self.start is None else self.start, _EQUAL_PRIORITY)

    @cached_property
    def _large_cluster_counts(self) -> np.ndarray:
        """The number of clusters with the minimum size after 0, 1, ... unconstrained merges."""
        totals = self.constraint.amounts.copy()
        large = self.constraint.is_reached(totals).tolist()
        counts = [sum(large)]
        for kept, absorbed in self._unconstrained_tree.pairs.tolist():
            before = large[kept] + large[absorbed]
            totals[kept] += totals[absorbed]
            large[kept] = bool(before or self.constraint.is_reached(totals[kept]))
            counts.append(counts[-1] - before + large[kept])
        return np.array(counts)

    def _build_tree(self, forced: np.ndarray, priorities: tuple[int, int, int]) -> Tree:
        amounts, minimums = self.constraint.amounts, self.constraint.minimums
        sums, amounts = (np.ascontiguousarray(np.r_[rows, rows], float) for rows in (self.sums, amounts))
        # Use one type for each argument, so that the kernel is compiled once.
        arrays = (self.edges.indptr, self.edges.indices, forced, priorities)
        indptr, indices, forced, order = (np.array(array, np.int64, order="C") for array in arrays)
        return Tree(*merge_adjacent(sums, amounts, self.of_counts, indptr, indices, forced, minimums, order))


def _grow_patches(edges: sparse.csr_array, constraint: MinimumSizeConstraint, compact: bool) -> np.ndarray:
    """Return pairs that join tracts into patches of just the minimum size, sweeping across the graph.

    With `compact`, a patch grows breadth-first from its seed. Otherwise it grows in sweep order, which isolates
    fewer tracts.
    """
    farthest = breadth_first_order(edges, 0, return_predecessors=False)[-1]
    sweep = breadth_first_order(edges, farthest, return_predecessors=False)
    rank, visited, pairs = sweep.argsort().tolist(), [False] * len(sweep), []
    for seed in sweep.tolist():
        frontier, total = [(0, rank[seed], seed)], np.zeros_like(constraint.minimums)
        while frontier and not constraint.is_reached(total):
            depth, _, tract = heapq.heappop(frontier)
            if not visited[tract]:
                visited[tract] = True
                total += constraint.amounts[tract]
                pairs.append((seed, tract))
                for other in edges.indices[edges.indptr[tract] : edges.indptr[tract + 1]].tolist():
                    heapq.heappush(frontier, (depth + 1 if compact else 0, rank[other], other))
    return np.array([(seed, tract) for seed, tract in pairs if seed != tract]).reshape(-1, 2)
