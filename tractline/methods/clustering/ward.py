"""Ward's tree by the nearest-neighbor chain algorithm (Murtagh 1983).

SciPy and scikit-learn store a distance matrix, whose size is quadratic in the number of rows; this does not. Clusters
are stored in the leaves of a k-d tree, and a search skips each leaf whose bounding box is too far away.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numba import njit

from tractline.census.margins import FloatArray
from tractline.errors import TractlineError
from tractline.methods.clustering.problem import Problem, Solution, Tree

#: With many independent variables few leaves are skipped, so the time is quadratic in the number of rows.
MAX_ROWS = 300_000
_LEAF_SIZE = 64


def cluster_ward(problem: Problem, ks: Sequence[int]) -> Iterator[Solution]:
    """Repeatedly merge the two clusters that add least to the sum of squares (Ward 1963)."""
    if (n := len(problem.values)) > MAX_ROWS:
        raise TractlineError(f'ward takes up to {MAX_ROWS:,} rows, and there are {n:,}. Use method = "kmeans".')
    tree = _build_tree(problem.values)
    return (Solution(tree.cut(k), tree) for k in ks)


def _build_tree(values: FloatArray) -> Tree:
    """Merge the rows of `values` in rounds. Each rebuilds the leaves and merges a third of the remaining clusters."""
    # A cluster's name is the index of its first row. An empty slot of a leaf has an inverse size of -inf.
    means, inverse_sizes, names = values, np.ones(len(values)), np.arange(len(values))
    heights, rounds = np.zeros(len(values)), []
    while (count := len(names)) > 1:
        order = np.pad(_sort_into_leaves(means, np.arange(count)), (0, -count % _LEAF_SIZE), "edge")
        leaves = np.ascontiguousarray(means[order].reshape(-1, _LEAF_SIZE, means.shape[1]).mT)
        inverse_sizes, names = inverse_sizes[order], names[order]
        inverse_sizes[count:] = -np.inf
        lower, upper = leaves.min(axis=2).T.copy(), leaves.max(axis=2).T.copy()
        boxes = lower, upper, inverse_sizes.reshape(-1, _LEAF_SIZE).max(axis=1)
        merge_count = count // 3 if count > _LEAF_SIZE else count - 1
        rounds.append(_merge_clusters(leaves, inverse_sizes, boxes, names, heights, merge_count))
        is_active = inverse_sizes > 0
        means = leaves.mT.reshape(len(names), -1)[is_active]
        inverse_sizes, names = inverse_sizes[is_active], names[is_active]
    pairs, losses = map(np.concatenate, zip(*rounds, strict=True))
    order = losses.argsort(kind="stable")
    return Tree(pairs[order], losses[order])


def _sort_into_leaves(points: FloatArray, rows: np.ndarray) -> np.ndarray:
    """Return `rows` in the order of a k-d tree of their `points`, in which all leaves but the last are full."""
    if len(rows) <= _LEAF_SIZE:
        return rows
    split = -(-len(rows) // (2 * _LEAF_SIZE)) * _LEAF_SIZE
    variable = points[rows[:: len(rows) // 256 + 1]].var(axis=0).argmax()
    # A stable sort resolves ties in the same way on every CPU.
    rows = rows[points[rows, variable].argsort(kind="stable")]
    return np.concatenate([_sort_into_leaves(points, rows[:split]), _sort_into_leaves(points, rows[split:])])


@njit(cache=True)
def _merge_clusters(
    leaves: FloatArray,
    inverse_sizes: FloatArray,
    boxes: tuple[FloatArray, FloatArray, FloatArray],
    names: np.ndarray,
    heights: FloatArray,
    merge_count: int,
) -> tuple[np.ndarray, FloatArray]:
    """Return the names and the losses of `merge_count` merges, unsorted. All arrays are updated in place.

    `leaves` is leaves by variables by slots. `boxes` has the lower and the upper bounds, as variables by leaves, and
    each leaf's largest inverse size. `heights` is the loss of each cluster's last merge, by name.
    """
    pairs, losses = np.empty((merge_count, 2), np.int64), np.empty(merge_count)
    chain, steps, length, first = np.empty(len(names), np.int64), np.empty(len(names)), 0, 0
    (lower, upper, _), scratch = boxes, (np.empty(len(leaves)), np.empty(_LEAF_SIZE))
    for merge in range(merge_count):
        if length == 0:
            # Chains start in each slot in turn, so that the merges of a round are spread over the leaves.
            first = (first + 1) % len(names)
            while inverse_sizes[first] < 0:
                first = (first + 1) % len(names)
            chain[0], steps[0], length = first, np.inf, 1
        while True:
            # Only a strictly shorter step extends the chain, so ties cannot cause a cycle.
            nearest, loss = _find_nearest(leaves, inverse_sizes, boxes, chain[length - 1], steps[length - 1], scratch)
            if nearest < 0:
                break
            chain[length], steps[length] = nearest, loss
            length += 1
        length -= 2
        a, b = chain[length], chain[length + 1]
        if inverse_sizes[b] < inverse_sizes[a]:
            a, b = b, a
        kept, absorbed = min(names[a], names[b]), max(names[a], names[b])
        # Rounding must not sort a merge before the merges of its children.
        heights[kept] = max(steps[length + 1], heights[kept], heights[absorbed])
        pairs[merge, 0], pairs[merge, 1], losses[merge] = kept, absorbed, heights[kept]
        fraction, (leaf, slot) = inverse_sizes[a] / (inverse_sizes[a] + inverse_sizes[b]), divmod(a, _LEAF_SIZE)
        for variable in range(len(lower)):
            mean = leaves[leaf, variable, slot]
            mean += fraction * (leaves[b // _LEAF_SIZE, variable, b % _LEAF_SIZE] - mean)
            leaves[leaf, variable, slot] = mean
            lower[variable, leaf] = min(lower[variable, leaf], mean)
            upper[variable, leaf] = max(upper[variable, leaf], mean)
        inverse_sizes[a], inverse_sizes[b], names[a] = fraction * inverse_sizes[b], -np.inf, kept
    return pairs, losses


@njit(cache=True, error_model="numpy")
def _find_nearest(
    leaves: FloatArray,
    inverse_sizes: FloatArray,
    boxes: tuple[FloatArray, FloatArray, FloatArray],
    query: int,
    best: float,
    scratch: tuple[FloatArray, FloatArray],
) -> tuple[int, float]:
    """Return the slot that is cheapest to merge with `query`, and the loss; -1 if no loss is below `best`."""
    (lower, upper, max_inverses), (box_squares, squares) = boxes, scratch
    query_leaf, query_slot = divmod(query, _LEAF_SIZE)
    box_squares[:] = 0.0
    for variable in range(len(lower)):
        center = leaves[query_leaf, variable, query_slot]
        for leaf in range(len(leaves)):
            box_squares[leaf] += (min(max(center, lower[variable, leaf]), upper[variable, leaf]) - center) ** 2
    nearest, query_inverse = -1, inverse_sizes[query]
    # The margin keeps rounding from making the previous cluster of the chain appear nearer.
    limit = best * (1 - 1e-12)
    # The query's own leaf is first, because it lowers the limit most.
    for turn in range(len(leaves)):
        leaf = query_leaf + turn - (len(leaves) if query_leaf + turn >= len(leaves) else 0)
        if box_squares[leaf] >= limit * (query_inverse + max_inverses[leaf]):
            continue
        squares[:] = 0.0
        for variable in range(len(lower)):
            center = leaves[query_leaf, variable, query_slot]
            for slot in range(len(squares)):
                squares[slot] += (leaves[leaf, variable, slot] - center) ** 2
        start, hits = leaf * _LEAF_SIZE, 0
        inverses = inverse_sizes[start : start + _LEAF_SIZE]
        # Unlike the next loop, this one is vectorized.
        for slot in range(len(squares)):
            hits += squares[slot] < limit * (query_inverse + inverses[slot])
        if not hits:
            continue
        for slot in range(len(squares)):
            if squares[slot] < limit * (query_inverse + inverses[slot]) and start + slot != query:
                nearest, limit = start + slot, squares[slot] / (query_inverse + inverses[slot])
    return nearest, limit
