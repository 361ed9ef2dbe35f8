"""Greedy agglomeration of adjacent clusters, with a heap of each cluster's cheapest neighbor."""

import heapq

import numpy as np
from numba import njit

from tractline.census.margins import FloatArray


@njit(cache=True)
def merge_adjacent(
    sums: FloatArray,
    amounts: FloatArray,
    of_counts: bool,
    indptr: np.ndarray,
    neighbors: np.ndarray,
    forced: np.ndarray,
    minimums: FloatArray,
    priorities: np.ndarray,
) -> tuple[np.ndarray, FloatArray]:
    """Return the merges of the connected graph with the CSR arrays `indptr` and `neighbors`, and their losses.

    A row of `sums` holds counts of groups, or else 1 and the tract's values. The `forced` pairs of tracts merge
    first. Other pairs are ordered by `priorities[number of the two whose amounts reach minimums]`, then by loss.
    Merge i creates cluster n + i. `sums` and `amounts` have rows for those, and are overwritten.
    """
    size = len(indptr) - 1
    pairs, losses = np.empty((size - 1, 2), np.int64), np.empty(size - 1)
    parent, first_tract = np.arange(2 * size), np.arange(2 * size)
    # Each cluster's edges form a linked list, so that two lists are concatenated in constant time.
    head, tail, next_edge = np.empty(2 * size, np.int64), np.empty(2 * size, np.int64), np.arange(1, len(neighbors) + 1)
    is_large, seen = np.zeros(2 * size, np.int64), np.full(2 * size, -1)
    for tract in range(size):
        head[tract], tail[tract] = indptr[tract], indptr[tract + 1] - 1
        next_edge[tail[tract]] = -1
        is_large[tract] = (amounts[tract] >= minimums).all()
    heap = [(0, 0.0, 0, 0) for _ in range(0)]
    pending, visit = list(range(size)), 0

    for step in range(size - 1):
        if step < len(forced):
            a, b = _find_root(parent, forced[step, 0]), _find_root(parent, forced[step, 1])
        else:
            while True:
                while pending:
                    cluster, visit = pending.pop(), visit + 1
                    if parent[cluster] != cluster:
                        continue
                    # Find its cheapest neighbor, and unlink duplicate edges and self-loops.
                    best, edge, last = (9, np.inf, cluster, cluster), head[cluster], -1
                    seen[cluster] = visit
                    while edge >= 0:
                        other = _find_root(parent, neighbors[edge])
                        if seen[other] != visit:
                            seen[other] = visit
                            if last < 0:
                                head[cluster] = edge
                            else:
                                next_edge[last] = edge
                            last = edge
                            priority = priorities[is_large[cluster] + is_large[other]]
                            candidate = (priority, _compute_loss(sums, cluster, other, of_counts), cluster, other)
                            if candidate < best:
                                best = candidate
                        edge = next_edge[edge]
                    next_edge[last], tail[cluster] = -1, last
                    heapq.heappush(heap, best)
                _, _, a, b = heapq.heappop(heap)
                if parent[a] == a and parent[b] == b:
                    break
                pending.append(a)
        new = size + step
        pairs[step, 0], pairs[step, 1] = min(first_tract[a], first_tract[b]), max(first_tract[a], first_tract[b])
        losses[step] = _compute_loss(sums, a, b, of_counts)
        parent[a], parent[b], first_tract[new] = new, new, pairs[step, 0]
        head[new], next_edge[tail[a]], tail[new] = head[a], head[b], tail[b]
        sums[new], amounts[new] = sums[a] + sums[b], amounts[a] + amounts[b]
        is_large[new] = (amounts[new] >= minimums).all()
        pending.append(new)
    return pairs, losses


@njit(cache=True)
def _find_root(parent: np.ndarray, cluster: int) -> int:
    while parent[cluster] != cluster:
        parent[cluster] = parent[parent[cluster]]
        cluster = parent[cluster]
    return cluster


@njit(cache=True, error_model="numpy")
def _compute_loss(sums: FloatArray, a: int, b: int, of_counts: bool) -> float:
    """Return the loss of information, for counts that sum to 1, or else the increase in the sum of squares."""
    loss = 0.0
    if not of_counts:
        for column in range(1, sums.shape[1]):
            loss += (sums[a, column] / sums[a, 0] - sums[b, column] / sums[b, 0]) ** 2
        return loss * sums[a, 0] * sums[b, 0] / (sums[a, 0] + sums[b, 0])
    people_a, people_b = sums[a].sum(), sums[b].sum()
    for group in range(sums.shape[1]):
        pooled_share = (sums[a, group] + sums[b, group]) / (people_a + people_b)
        for count, people in ((sums[a, group], people_a), (sums[b, group], people_b)):
            if count > 0:
                loss += count * np.log(count / (people * pooled_share))
    # Equal shares lose exactly 0. With rounding error, one cluster would absorb them one by one, in quadratic time.
    return loss if loss > 1e-14 * (people_a + people_b) else 0.0
