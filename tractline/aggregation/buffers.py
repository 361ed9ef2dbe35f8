"""The areas in which tracts overlap the buffers of points, computed from their edges without an overlay.

A buffer is a regular polygon. By Green's theorem, its overlap with a tract is the sum, over the tract's edges, of the
signed area of the triangle from the buffer's center to the edge, clipped to the buffer. Points are complex numbers.
"""

import numpy as np
import shapely

from tractline.aggregation.overlaps import expand_ranges, split_batches
from tractline.census.margins import FloatArray

#: The number of sides of a buffer. Its first vertex is due east of its center.
SIDE_COUNT = 64
_SIDE_ANGLE = 2 * np.pi / SIDE_COUNT
#: The distance from the center to a side, the area of the triangle on a side, and the area, for a radius of 1.
_APOTHEM, _SIDE_AREA = np.cos(_SIDE_ANGLE / 2), np.sin(_SIDE_ANGLE) / 2
_AREA = SIDE_COUNT * _SIDE_AREA
_NORMALS = np.exp(1j * _SIDE_ANGLE * (np.arange(SIDE_COUNT) + 0.5))


def compute_buffer_overlaps(polygons: np.ndarray, source: np.ndarray, centers: FloatArray, radius: float) -> FloatArray:
    """Return the area that each of `polygons[source]` shares with the buffer around the same row of `centers`."""
    _, coordinates, offsets = shapely.to_ragged_array(shapely.orient_polygons(polygons), include_z=False)
    vertices, is_ring_end = coordinates.view(complex).ravel() / radius, np.zeros(len(coordinates), bool)
    is_ring_end[offsets[0][1:] - 1] = True
    vertex_counts = shapely.get_num_coordinates(polygons)
    starts, counts = (np.cumsum(vertex_counts) - vertex_counts)[source], vertex_counts[source]
    origins, areas = (centers[:, 0] + 1j * centers[:, 1]) / radius, np.zeros(len(source))
    for pairs in split_batches(counts):
        pair, indices = expand_ranges(starts[pairs], starts[pairs] + counts[pairs])
        points = vertices[indices] - origins[pairs][pair]
        terms = np.where(is_ring_end[indices[:-1]], 0, _clip_triangles(points))
        areas[pairs] = np.bincount(pair[:-1], terms, len(pairs))
    return areas * radius**2


def _clip_triangles(points: np.ndarray) -> FloatArray:
    """Return the signed area within the unit buffer of the triangle from 0 to each two consecutive `points`."""
    first, second = points[:-1], points[1:]
    squared_distances = points.real**2 + points.imag**2
    is_inner = squared_distances < _APOTHEM**2
    sweeps = np.zeros(len(points))
    sweeps[~is_inner] = _compute_swept_areas(points[~is_inner])
    is_inside = is_inner[:-1] & is_inner[1:]
    areas = np.where(is_inside, _compute_cross(first, second) / 2, _wrap_areas(np.diff(sweeps)))
    # No point of an edge is nearer to 0 than this bound, which is from the parallelogram law.
    steps = second - first
    squared_bounds = np.minimum(squared_distances[:-1], squared_distances[1:]) - (steps.real**2 + steps.imag**2) / 4
    may_cross = ~is_inside & (squared_bounds <= 1)
    areas[may_cross] = _clip_crossing_triangles(first[may_cross], second[may_cross])
    return areas


def _clip_crossing_triangles(first: np.ndarray, second: np.ndarray) -> FloatArray:
    """Return `_clip_triangles` for edges that may cross the buffer's sides, by Cyrus and Beck's line clipping."""
    steps, normals = second - first, np.array([_NORMALS.real, _NORMALS.imag])
    slopes = steps.view(float).reshape(-1, 2) @ normals
    slacks = _APOTHEM - first.view(float).reshape(-1, 2) @ normals
    # An edge that is parallel to a side crosses it far away.
    slopes[slopes == 0] = 1e-200
    crossings, is_exit = slacks / slopes, slopes > 0
    entries = np.where(is_exit, 0, crossings).max(axis=1).clip(0)
    exits = np.where(is_exit, crossings, 1).min(axis=1).clip(max=1)
    is_hit = entries < exits
    entry_points, exit_points = (first + steps * np.where(is_hit, ends, 0) for ends in (entries, exits))
    sweeps = _compute_swept_areas(np.array([first, entry_points, exit_points, second]))
    before, after = _wrap_areas(sweeps[1] - sweeps[0]), _wrap_areas(sweeps[3] - sweeps[2])
    # An end inside the buffer adds no sector. Its angle is not used, since it may be at the center.
    return before + _compute_cross(entry_points, exit_points) / 2 + np.where(is_hit & (exits == 1), 0, after)


def _compute_swept_areas(points: np.ndarray) -> FloatArray:
    """Return the signed area of the unit buffer between due east and the direction of each of `points`."""
    angles = np.angle(points) / _SIDE_ANGLE
    sides = np.floor(angles)
    return (sides + 0.5) * _SIDE_AREA + _APOTHEM**2 / 2 * np.tan((angles - sides - 0.5) * _SIDE_ANGLE)


def _wrap_areas(areas: FloatArray) -> FloatArray:
    """Return the differences of swept `areas` the shorter way around the buffer."""
    return areas - _AREA * np.rint(areas / _AREA)


def _compute_cross(first: np.ndarray, second: np.ndarray) -> FloatArray:
    return first.real * second.imag - first.imag * second.real
