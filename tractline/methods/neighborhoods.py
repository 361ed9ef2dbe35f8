"""Kernel weights, computed for one spatially compact block of points at a time to avoid an n x n matrix."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from tractline.census.margins import FloatArray
from tractline.errors import TractlineError
from tractline.methods.threads import map_in_threads

#: An adaptive bandwidth is the distance to the k-th neighbor times this factor, as in mgwr.
BANDWIDTH_FACTOR = 1.0000001
#: The maximum number of pairs of points with nonzero weight at one bandwidth: all pairs of 100,000 rows.
MAX_PAIR_COUNT = 10**10
#: The distance, in bandwidths, at which each kernel is zero or under 1e-16.
_SUPPORT = {"bisquare": 1.0, "gaussian": 8.6, "exponential": 37.0}
_BLOCK_SIZE = 64
#: The maximum number of weights that a `Neighborhoods` object caches, which take 8 bytes each.
_MAX_CACHED_WEIGHTS = 8_000_000


@dataclass(frozen=True)
class Kernel:
    """A kernel function. If `adaptive`, a bandwidth is a neighbor count that includes the point, else a distance."""

    shape: str
    adaptive: bool


class Block(NamedTuple):
    """The kernel weights of one block of points.

    Attributes
    ----------
    indices
        The indices of the block's points.
    neighbors
        The indices of the points that have nonzero weight for at least one of them.
    weights
        One row for each of `indices`, and one column for each of `neighbors`.
    radius
        The bandwidth of each of `indices`, as a distance.
    """

    indices: np.ndarray
    neighbors: np.ndarray
    weights: FloatArray
    radius: FloatArray


class Neighborhoods:
    """Points partitioned into blocks, with the blocks' bounding boxes as a spatial index."""

    def __init__(self, points: FloatArray) -> None:
        self.points, self.n = np.ascontiguousarray(points), len(points)
        self.blocks = list(_split_into_blocks(points, np.arange(len(points))))
        self.diameter = float(np.hypot(*np.ptp(points, axis=0)))
        self._lows = np.array([points[indices].min(axis=0) for indices in self.blocks])
        self._highs = np.array([points[indices].max(axis=0) for indices in self.blocks])
        #: By a block's first index: the mean of its points, and their largest distance from it.
        self._circles = {indices[0]: _compute_circle(points[indices]) for indices in self.blocks}
        #: The indices of the points, block by block.
        self.order = np.concatenate(self.blocks)
        #: By a block's first index: the last kernel and bandwidth, and the block, with no weights if they are too many.
        self._cache: dict[int, tuple[tuple[Kernel, float], Block]] = {}
        #: By a block's first index: the first result of `find_nearest` within `cache_nearest`.
        self._nearest: dict[int, tuple[np.ndarray, FloatArray]] = {}
        self._max_cached_k = 0

    @contextmanager
    def cache_nearest(self, max_entries: int) -> Iterator[None]:
        """Cache up to `max_entries` sorted neighbors, at 12 bytes each, for later searches and weights."""
        self._max_cached_k = max_entries // self.n
        try:
            yield
        finally:
            self._max_cached_k = 0
            self._nearest.clear()

    def clone(self) -> Self:
        """Return a copy that caches the weights of another bandwidth, and shares the cache of sorted neighbors."""
        other = copy(self)
        other._cache = {}
        return other

    def map_indices[T](self, task: Callable[[np.ndarray], T]) -> Iterator[T]:
        """Yield the result of `task` for the indices of each block."""
        return map_in_threads(task, self.blocks, self.n > 500)

    def compute_weights(self, indices: np.ndarray, kernel: Kernel, bandwidth: float) -> Block:
        """Return the kernel weights of the block `indices`, which are read-only."""
        key, block = self._cache.get(indices[0], (None, None))
        if block is None or key != (kernel, bandwidth):
            neighbors, radius = self._find_support(indices, kernel, bandwidth)
        elif block.weights.size:
            return block
        else:
            neighbors, radius = block.neighbors, block.radius
        block = Block(
            indices,
            neighbors,
            _apply_kernel(kernel.shape, self.points[indices], self.points.take(neighbors, axis=0), radius),
            radius,
        )
        block.weights.flags.writeable = False
        if len(neighbors) * self.n <= _MAX_CACHED_WEIGHTS:
            self._cache[indices[0]] = (kernel, bandwidth), block
        elif len(neighbors) <= 10_000:  # Caching longer lists would take memory quadratic in the row count.
            self._cache[indices[0]] = (kernel, bandwidth), block._replace(weights=np.empty(0))
        return block

    def find_nearest(self, indices: np.ndarray, k: int) -> tuple[np.ndarray, FloatArray]:
        """Return each point's `k` nearest points, itself included, nearest first, and their squared distances."""
        if k > self._max_cached_k:
            return self._sort_nearest(indices, k)
        if indices[0] not in self._nearest:
            self._nearest[indices[0]] = self._sort_nearest(indices, k)
        cached = self._nearest[indices[0]]
        return cached if cached[0].shape[1] == k else self._sort_nearest(indices, k)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points)

    def _sort_nearest(self, indices: np.ndarray, k: int) -> tuple[np.ndarray, FloatArray]:
        candidates = self._find_candidates(indices, k, True, 1.0)
        squared = self._compute_squared_distances(indices, candidates)
        # Non-negative floats sort like their bit patterns. With the column in the low bits, sort replaces argsort.
        mask = (1 << len(candidates).bit_length()) - 1
        keys = squared.view(np.int64) & ~mask
        keys |= np.arange(len(candidates))
        if len(candidates) > 2 * k:
            keys.partition(k - 1, axis=1)
            keys = keys[:, :k]
        keys.sort(axis=1)
        order = keys[:, :k] & mask
        nearest = candidates.take(order, mode="clip")
        order += np.arange(len(indices))[:, None] * len(candidates)
        return nearest, squared.take(order, mode="clip")

    def _find_support(self, indices: np.ndarray, kernel: Kernel, bandwidth: float) -> tuple[np.ndarray, FloatArray]:
        """Return the points with nonzero weight for any of `indices`, and the radius of each."""
        nearest, squared = self._nearest.get(indices[0], (np.empty((0, 0)), np.empty((0, 0))))
        if kernel == Kernel("bisquare", True) and (k := int(bandwidth)) <= nearest.shape[1]:
            radius = BANDWIDTH_FACTOR * np.sqrt(squared[:, k - 1])
            neighbors = np.flatnonzero(np.bincount(nearest[:, :k].ravel())).astype(np.int32)
            return neighbors, radius
        neighbors = self._find_candidates(indices, bandwidth, kernel.adaptive, _SUPPORT[kernel.shape])
        if not kernel.adaptive:
            return neighbors, np.full(len(indices), float(bandwidth))
        squared = self._compute_squared_distances(indices, neighbors)
        # Non-negative floats sort like their bit patterns, which NumPy partitions faster.
        kth = np.partition(squared.view(np.int64), int(bandwidth) - 1)[:, int(bandwidth) - 1].view(float)
        radius = BANDWIDTH_FACTOR * np.sqrt(kth)
        used = (squared <= (_SUPPORT[kernel.shape] * radius[:, None]) ** 2).any(axis=0)
        return neighbors[used], radius

    def _compute_squared_distances(self, indices: np.ndarray, neighbors: np.ndarray) -> FloatArray:
        return cdist(self.points.take(indices, axis=0), self.points.take(neighbors, axis=0), "sqeuclidean")

    def _find_candidates(self, indices: np.ndarray, bandwidth: float, adaptive: bool, support: float) -> np.ndarray:
        """Return the sorted indices of a superset of the points within `support` bandwidths of the block `indices`."""
        if bandwidth >= self.n if adaptive else support * bandwidth >= self.diameter:
            return np.arange(self.n, dtype=np.int32)
        center, extent = self._circles[indices[0]]
        if adaptive:  # By the triangle inequality, a point's k-th neighbor distance is at most the center's + extent.
            bandwidth = self._tree.query(center, [int(bandwidth)])[0][0] + extent
        radius = 1.001 * (support * bandwidth + extent)
        gaps = center.clip(self._lows, self._highs) - center
        near_blocks = np.flatnonzero(np.einsum("ij,ij->i", gaps, gaps) <= radius**2)
        if 2 * len(near_blocks) > len(self.blocks):  # Testing every point is then cheaper than gathering and sorting.
            return np.flatnonzero(cdist(center[None], self.points)[0] <= radius).astype(np.int32)
        rows = np.concatenate([self.blocks[index] for index in near_blocks.tolist()])
        distances = cdist(center[None], self.points.take(rows, axis=0))[0]
        return np.sort(rows[distances <= radius].astype(np.int32))


def validate_pair_count(pairs: float, hint: str) -> None:
    """Raise an error that ends with `hint` if `pairs` exceeds the limit."""
    if pairs > MAX_PAIR_COUNT:
        raise TractlineError(
            f"the kernel covers {pairs:,.0f} pairs of rows, and the limit is {MAX_PAIR_COUNT:,}. {hint}"
        )


def select_block_rows(values: np.ndarray, block: Block) -> np.ndarray:
    """Return `values[block.neighbors]`, without a copy if that is every row."""
    return values if len(block.neighbors) == len(values) else values[block.neighbors]


def _apply_kernel(shape: str, points: FloatArray, others: FloatArray, radius: FloatArray) -> FloatArray:
    """Return the weight of each of `others` at each of `points`, which have one `radius` each.

    Where k points coincide, the radius is zero and the weights are NaN, which fails every eligibility check.
    """
    if shape != "bisquare":
        from tractline.methods.exponential import compute_exponential_weights

        return compute_exponential_weights(points, others, radius, shape == "gaussian")
    u = cdist(points, others, "sqeuclidean")
    with np.errstate(divide="ignore", invalid="ignore"):
        u *= (-1 / radius**2)[:, None]
    return np.square(np.maximum(np.add(u, 1, out=u), 0, out=u), out=u)


def _compute_circle(points: FloatArray) -> tuple[FloatArray, float]:
    center = points.mean(axis=0)
    return center, float(np.hypot(*(points - center).T).max())


def _split_into_blocks(points: FloatArray, indices: np.ndarray) -> Iterator[np.ndarray]:
    """Split `indices` recursively across the longer axis. All blocks but one are full, which fills the SIMD lanes."""
    if len(indices) <= _BLOCK_SIZE:
        yield indices
    else:
        coordinates, split = points[indices], _BLOCK_SIZE * max(1, round(len(indices) / 2 / _BLOCK_SIZE))
        order = indices[coordinates[:, np.ptp(coordinates, axis=0).argmax()].argsort(kind="stable")]
        yield from _split_into_blocks(points, order[:split])
        yield from _split_into_blocks(points, order[split:])
