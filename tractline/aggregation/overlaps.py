"""The areas in which polygons overlap, computed from their edges without an overlay.

A polygon is the signed sum of the regions under its edges. So the overlap of two polygons is the signed sum, over the
pairs of their edges that share a range of x, of the area under the lower edge. Shared vertices and collinear edges need
no special case.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import shapely

from tractline.census.margins import FloatArray

#: The number of edges, or pairs of edges, that are processed at once, which keeps the arrays in the CPU cache.
_BATCH_SIZE = 30_000


class _Edges(NamedTuple):
    """The non-vertical edges of polygons, by polygon. `signs` is 1 for an edge above the interior, and else -1."""

    owners: np.ndarray
    left: FloatArray
    right: FloatArray
    left_y: FloatArray
    slopes: FloatArray
    signs: FloatArray

    def interpolate_y(self, indices: np.ndarray | slice, x: FloatArray) -> FloatArray:
        return self.left_y[indices] + (x - self.left[indices]) * self.slopes[indices]


def compute_polygon_overlaps(
    cells: np.ndarray, polygons: np.ndarray, source: np.ndarray, target: np.ndarray
) -> FloatArray:
    """Return the area that each of `cells[source]` shares with the same element of `polygons[target]`.

    All geometries must be valid. Parts that are not polygons are ignored.
    """
    used, target = np.unique(target, return_inverse=True)
    polygons = polygons[used]
    first, second = _list_edges(cells), _list_edges(polygons)
    starts = first.owners.searchsorted(np.arange(len(cells) + 1))
    pairs, cell_edges = expand_ranges(starts[source], starts[source + 1])
    # On one axis of keys, each polygon has its own interval, so an edge is matched only with those of its target.
    low, _, high, _ = np.nan_to_num(shapely.bounds(polygons)).T
    shifts, owners = np.cumsum(high - low + 1) - high, target[pairs]
    cell_keys = np.array([first.left[cell_edges], first.right[cell_edges]]).clip(low[owners], high[owners])
    polygon_keys = np.array([second.left, second.right]) + shifts[second.owners]
    areas, baselines = np.zeros(len(source)), shapely.bounds(cells)[source, 1]
    tops = np.maximum(second.left_y, second.interpolate_y(slice(None), second.right))
    edge_baselines = baselines[pairs]
    for matches, other in _iter_overlapping_intervals(cell_keys + shifts[owners], polygon_keys):
        # The terms of an edge that lies below the whole cell cancel.
        kept = np.flatnonzero(tops[other] > edge_baselines[matches])
        matches, other = matches[kept], other[kept]
        pair, edge = pairs[matches], cell_edges[matches]
        ends = np.array(
            [np.maximum(first.left[edge], second.left[other]), np.minimum(first.right[edge], second.right[other])]
        )
        heights = first.interpolate_y(edge, ends)
        excess = heights - second.interpolate_y(other, ends)
        # The lower edge is the first one minus the positive part of `excess`, which is linear in x.
        positive, total = excess.clip(0).sum(axis=0), np.abs(excess).sum(axis=0)
        mean_heights = (heights.sum(axis=0) - positive**2 / total.clip(1e-200)) / 2 - baselines[pair]
        np.add.at(areas, pair, mean_heights * (ends[1] - ends[0]).clip(0) * first.signs[edge] * second.signs[other])
    return areas


def _list_edges(geometries: np.ndarray) -> _Edges:
    geometries = shapely.orient_polygons(geometries)
    # Only a geometry with holes or parts is split into rings, because that copies it.
    is_simple = (shapely.get_type_id(geometries) == 3) & (shapely.get_num_interior_rings(geometries) == 0)
    parts, owners = geometries[~is_simple], np.flatnonzero(~is_simple)
    while (shapely.get_type_id(parts) > 3).any():
        parts, indices = shapely.get_parts(parts, return_index=True)
        owners = owners[indices]
    rings, indices = shapely.get_rings(parts, return_index=True)
    owners = np.r_[np.flatnonzero(is_simple), owners[indices]]
    order = owners.argsort(kind="stable")
    points, ring = shapely.get_coordinates(np.r_[geometries[is_simple], rings][order], return_index=True)
    x, y = np.ascontiguousarray(points.T)
    start = np.flatnonzero((ring[1:] == ring[:-1]) & (x[1:] != x[:-1]))
    is_leftward = x[start + 1] < x[start]
    left, right = start + is_leftward, start + ~is_leftward
    slopes = (y[right] - y[left]) / (x[right] - x[left])
    return _Edges(owners[order][ring[start]], x[left], x[right], y[left], slopes, 2.0 * is_leftward - 1)


def _iter_overlapping_intervals(first: FloatArray, second: FloatArray) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield batches of the index pairs of the intervals that overlap. Each array has rows of starts and of ends."""
    yield from _iter_contained_starts(first, second, "left")
    yield from (indices[::-1] for indices in _iter_contained_starts(second, first, "right"))


def _iter_contained_starts(
    outer: FloatArray, inner: FloatArray, side: Literal["left", "right"]
) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield the pairs where an `inner` interval starts within an `outer` one. Equal starts count if `side` is left."""
    order = inner[0].argsort()
    keys = inner[0, order]
    starts, stops = keys.searchsorted(outer[0], side), keys.searchsorted(outer[1])
    matched = np.flatnonzero(stops > starts)
    starts, stops = starts[matched], stops[matched]
    for batch in split_batches(stops - starts):
        indices, positions = expand_ranges(starts[batch], stops[batch])
        yield matched[batch][indices], order[positions]


def split_batches(counts: np.ndarray) -> list[np.ndarray]:
    """Split the indices of `counts` into consecutive batches whose counts add up to about `_BATCH_SIZE`."""
    return np.split(np.arange(len(counts)), np.flatnonzero(np.diff(np.cumsum(counts) // _BATCH_SIZE)) + 1)


def expand_ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of the range and the value, for every integer from each of `starts` up to its stop."""
    counts = stops - starts
    indices = np.repeat(np.arange(len(counts)), counts)
    return indices, np.arange(len(indices)) + (stops - np.cumsum(counts))[indices]
