"""Queen and rook contiguity of polygons, within a tolerance."""

import numpy as np
import pandas as pd
import shapely
from scipy import sparse

from tractline.errors import TractlineError

#: A gap narrower than this share of the square root of a polygon's area is a digitizing error, not a separation.
_MAX_RELATIVE_GAP = 0.05
#: The largest accepted share of polygons that only such gaps make islands.
_MAX_GAP_SHARE = 0.25
#: The distance, in tolerances, within which vertices are snapping targets. An edge that has moved can reach further.
_SNAP_MARGIN = 4


class ContiguityError(TractlineError):
    """The polygons do not touch, so contiguity does not describe their neighbors."""


class ScatteredPolygonsError(ContiguityError):
    """The polygons are far apart, which is not a fault of their geometry."""


def find_touching_pairs(shapes: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the index pairs of the polygons within `tolerance` of each other, the lower index first."""
    boxes = shapely.box(*(shapely.bounds(shapes) + tolerance * np.array([-1, -1, 1, 1])).T)
    first, second = shapely.STRtree(shapes).query(boxes)
    first, second = first[first < second], second[first < second]
    # Most neighbors share a vertex, which is much cheaper to test than a distance.
    vertices, owners = shapely.get_coordinates(shapes, return_index=True)
    touch = _sum_shared(owners, _factorize_points(vertices), np.ones(len(owners)), first, second) > 0
    undecided = shapes[first[~touch]]
    shapely.prepare(undecided)
    touch[~touch] = shapely.dwithin(undecided, shapes[second[~touch]], tolerance)
    shapely.destroy_prepared(undecided)
    return first[touch], second[touch]


def find_nearest_shapes(shapes: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return the index of the nearest other shape to each of `indices`. Of ties, one that it covers comes first."""
    tree, nearest = shapely.STRtree(shapes), np.full(len(shapes), len(shapes))
    source, target = tree.query(shapes[indices])
    is_other = indices[source] != target
    source, target = indices[source[is_other]], target[is_other]
    # The predicates are much cheaper than distances, and an exclusive `query_nearest` would skip equal geometries.
    shapely.prepare(shapes[indices])
    for predicate in (shapely.covers, shapely.intersects):
        is_match = nearest[source] == len(shapes)
        is_match[is_match] = predicate(shapes[source[is_match]], shapes[target[is_match]])
        np.minimum.at(nearest, source[is_match], target[is_match])
    shapely.destroy_prepared(shapes[indices])
    separate = indices[nearest[indices] == len(shapes)]
    source, target = tree.query_nearest(shapes[separate], exclusive=True)
    np.minimum.at(nearest, separate[source], target)
    return nearest[indices]


def validate_contiguity(shapes: np.ndarray, touching: np.ndarray, tolerance: float, meter: float) -> None:
    """Raise if no two of `shapes` touch, or if narrow gaps make many of them islands.

    `touching` holds the indices of those with a neighbor. `meter` is the length of a meter in their units.
    """
    islands, limit = np.delete(shapes, touching), max(2, _MAX_GAP_SHARE * len(shapes))
    if len(islands) <= limit:
        return
    (source, _), gaps = shapely.STRtree(shapes).query_nearest(
        islands, exclusive=True, all_matches=False, return_distance=True
    )
    narrow = gaps[gaps < _MAX_RELATIVE_GAP * np.sqrt(shapely.area(islands[source]))] / meter
    if len(narrow) > limit:
        raise ContiguityError(
            f"{len(islands):,} of {len(shapes):,} polygons touch no other within {tolerance / meter:g} m, and the "
            f"median gap is {np.median(narrow):.1f} m. Close the gaps with tolerance_m = "
            f"{np.ceil(1.5 * np.quantile(narrow, 0.9) + 0.5):.0f}."
        )
    if not len(touching):
        raise ScatteredPolygonsError(
            f"no two polygons touch within {tolerance / meter:g} m, and the median gap is "
            f'{np.median(gaps) / meter:,.0f} m. Use weights of kind = "knn", or raise tolerance_m.'
        )


def find_shared_edges(shapes: np.ndarray, first: np.ndarray, second: np.ndarray, tolerance: float) -> np.ndarray:
    """Return the mask of the pairs that share a boundary longer than `tolerance`, after snapping to it."""
    boundaries = shapely.boundary(shapes)
    rings, owners = shapely.get_parts(boundaries, return_index=True)
    vertices, ring = shapely.get_coordinates(rings, return_index=True)
    codes, is_edge = _factorize_points(vertices), ring[1:] == ring[:-1]
    low, high = np.minimum(codes[1:], codes[:-1]), np.maximum(codes[1:], codes[:-1])
    edges = pd.factorize(low * len(codes) + high)[0]
    lengths = np.hypot(*np.diff(vertices, axis=0).T) * is_edge
    shared = _sum_shared(owners[ring[1:]][is_edge], edges[is_edge], np.sqrt(lengths[is_edge]), first, second)
    undecided = shared <= tolerance
    one, other = shapes[first[undecided]], shapes[second[undecided]]
    exact = _compute_intersection_lengths(boundaries[first[undecided]], boundaries[second[undecided]])
    short = exact <= tolerance
    snapped = _snap_shapes(one[short], other[short], tolerance)
    other_snapped = _snap_shapes(other[short], snapped, tolerance)
    exact[short] = _compute_intersection_lengths(snapped, other_snapped)
    shared[undecided] = exact
    return shared > tolerance


def _snap_shapes(shapes: np.ndarray, references: np.ndarray, tolerance: float) -> np.ndarray:
    """Return `shapes`, snapped to the vertices of `references` and repaired.

    Snapping compares every vertex with every edge, so it is given only the vertices near each shape.
    """
    vertices, owners = shapely.get_coordinates(references, return_index=True)
    bounds, margin = shapely.bounds(shapes)[owners], _SNAP_MARGIN * tolerance
    is_in_bounds = ((vertices >= bounds[:, :2] - margin) & (vertices <= bounds[:, 2:] + margin)).all(axis=1)
    points, owners = shapely.points(vertices[is_in_bounds]), owners[is_in_bounds]
    shapely.prepare(shapes)
    is_near = shapely.dwithin(shapes[owners], points, margin)
    shapely.destroy_prepared(shapes)
    targets = np.full(len(shapes), shapely.MultiPoint())
    shapely.multipoints(points[is_near], indices=owners[is_near], out=targets)
    return shapely.make_valid(shapely.snap(shapes, targets, tolerance))


def _compute_intersection_lengths(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the length of each pair's intersection. Most pairs meet only at points, which is cheaper to test."""
    # These entries of the DE-9IM matrix are the dimensions in which the interiors and boundaries intersect.
    dimensions = shapely.relate(first, second).astype("U9").view("U1").reshape(-1, 9)[:, [0, 1, 3, 4]]
    has_length, lengths = np.isin(dimensions, ["1", "2"]).any(axis=1), np.zeros(len(first))
    lengths[has_length] = shapely.length(shapely.intersection(first[has_length], second[has_length]))
    return lengths


def _factorize_points(vertices: np.ndarray) -> np.ndarray:
    """Return an integer code per vertex, equal for equal coordinates."""
    return pd.factorize(vertices.view(complex).ravel())[0]


def _sum_shared(
    owners: np.ndarray, items: np.ndarray, values: np.ndarray, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """Return, for each pair of owners, the sum over their shared `items` of the product of their `values`."""
    incidence = sparse.csr_array((values, (owners, items)))
    return (incidence @ incidence.T)[first, second] if len(first) else np.zeros(0)
