"""SKATER: regions from cuts of the minimum spanning tree (Assuncao and others 2006)."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import depth_first_order, minimum_spanning_tree

from tractline.census.margins import FloatArray
from tractline.errors import format_count
from tractline.methods.clustering.problem import MinimumSizeConstraint, Problem, Solution
from tractline.methods.clustering.regions import cluster_constrained_ward
from tractline.methods.connectivity import get_edge_endpoints


class _Region(NamedTuple):
    """A region and its best cut.

    `members` holds its tracts' indices in the tree's preorder. The cut reduces the sum of squares by `gain`, and
    separates the slice `subtree` of `members`.
    """

    members: np.ndarray
    gain: float
    subtree: slice


def cluster_skater(problem: Problem, ks: Sequence[int]) -> Iterator[Solution]:
    """Repeatedly make the cut that most reduces the sum of squares and leaves both sides with the minimum size."""
    order, ends = _traverse_preorder(build_spanning_tree(problem.values, problem.edges))
    values, constraint = problem.values[order], replace(problem.constraint, amounts=problem.constraint.amounts[order])
    regions = [_find_best_cut(np.arange(len(order)), values, ends, constraint)]
    labels = np.zeros(len(order), int)
    while len(regions) < max(ks):
        chosen = max(range(len(regions)), key=lambda index: regions[index].gain)
        members, gain, subtree = regions[chosen]
        if gain == -np.inf:
            yield from _merge_regions(problem, [k for k in ks if k > len(regions)], len(regions))
            return
        labels[order[members[subtree]]] = len(regions)
        regions[chosen] = _find_best_cut(np.delete(members, subtree), values, ends, constraint)
        regions.append(_find_best_cut(members[subtree], values, ends, constraint))
        if len(regions) in ks:
            yield Solution(labels.copy())


def build_spanning_tree(values: FloatArray, edges: sparse.csr_array) -> sparse.csr_array:
    """Return the minimum spanning forest of `edges`, where a cost is the squared distance between `values`."""
    first, second = get_edge_endpoints(edges)
    differences = values.take(first, axis=0) - values.take(second, axis=0)
    # SciPy treats a zero cost, as between identical neighbors, as a missing edge.
    costs = np.einsum("ij,ij->i", differences, differences) + 1e-300
    return minimum_spanning_tree(sparse.csr_array((costs, (first, second)), shape=edges.shape), overwrite=True)


def _traverse_preorder(tree: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Return the tracts in preorder, in which each subtree is a slice, and the end of the slice at each index."""
    order, parents = depth_first_order(tree, 0, directed=False)
    sizes, parent = [1] * len(order), parents.tolist()
    for tract in order[:0:-1].tolist():
        sizes[parent[tract]] += sizes[tract]
    return order, np.arange(len(order)) + np.array(sizes)[order]


def _find_best_cut(
    members: np.ndarray, values: FloatArray, ends: np.ndarray, constraint: MinimumSizeConstraint
) -> _Region:
    """Score every cut of the region `members` at once, from cumulative sums."""
    size = len(members)
    if size == 1:
        return _Region(members, -np.inf, slice(0))
    stops = members.searchsorted(ends[members[1:]])
    tracts = stops - np.arange(1, size)

    def sum_subtrees(rows: FloatArray) -> tuple[FloatArray, FloatArray]:
        cumulative = rows.take(members, axis=0).cumsum(axis=0)
        return cumulative.take(stops - 1, axis=0) - cumulative[:-1], cumulative[-1]

    sums, total = sum_subtrees(values)
    sums -= tracts[:, None] * (total / size)
    gains = np.einsum("ij,ij->i", sums, sums) * size / (tracts * (size - tracts))
    if constraint.minimums.size:
        amounts, total_amounts = sum_subtrees(constraint.amounts)
        gains[~(constraint.is_reached(amounts) & constraint.is_reached(total_amounts - amounts))] = -np.inf
    best = int(gains.argmax())
    return _Region(members, gains[best], slice(best + 1, stops[best]))


def _merge_regions(problem: Problem, ks: Sequence[int], region_count: int) -> Iterator[Solution]:
    """Yield constrained Ward's solutions for the `ks` that cuts of the tree cannot reach."""
    note = f"The tree gives only {format_count(region_count, 'region')} at the floor, so these are constrained Ward's."
    for solution in cluster_constrained_ward(problem, ks):
        yield Solution(solution.labels, notes=(note, *solution.notes))
