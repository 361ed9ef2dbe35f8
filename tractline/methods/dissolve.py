"""The union of adjacent geometries."""

from contextlib import suppress

import numpy as np
import pandas as pd
import shapely

from tractline.methods.projection import make_geometries_valid

_POLYGON_TYPES = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)


def union_shapes(shapes: np.ndarray) -> shapely.Geometry:
    """Return the union of `shapes`. Polygons may overlap or leave gaps, and are fastest if they share vertices."""
    if not np.isin(shapely.get_type_id(shapes), _POLYGON_TYPES).all() or not shapely.area(shapes).any():
        return shapely.union_all(make_geometries_valid(shapes))
    # The faster coverage union is valid only if neighbors share all their vertices, as Census boundaries do.
    with suppress(shapely.errors.GEOSException):
        if (union := shapely.coverage_union_all(shapes)).is_valid:
            return union
    # The unshared edges divide the plane into faces, and each face is wholly inside or outside the union.
    faces = shapely.get_parts(shapely.polygonize([shapely.union_all(_extract_unshared_lines(shapes))]))
    face_indices, _ = shapely.STRtree(shapes).query(shapely.point_on_surface(faces), "intersects")
    return shapely.coverage_union_all(faces[np.unique(face_indices)])


def _extract_unshared_lines(polygons: np.ndarray) -> np.ndarray:
    """Return the runs of consecutive edges of `polygons` that no other polygon has in the opposite direction."""
    _, coordinates, (ring_offsets, *_) = shapely.to_ragged_array(shapely.orient_polygons(polygons), include_z=False)
    vertex_ids, _ = pd.factorize(coordinates.view(complex).ravel())
    starts = np.delete(np.arange(len(coordinates)), ring_offsets[1:] - 1)
    first, second = vertex_ids[starts], vertex_ids[starts + 1]
    edge_ids, _ = pd.factorize(np.minimum(first, second) * len(coordinates) + np.maximum(first, second))
    # An edge of zero length is kept, so that it does not end a run.
    is_unshared = (np.bincount(edge_ids, np.sign(second - first))[edge_ids] != 0) | (first == second)
    starts = starts[is_unshared]
    run_ends = np.flatnonzero(np.diff(starts, append=-1) != 1)
    vertices = np.insert(starts, run_ends + 1, starts[run_ends] + 1)
    runs = np.repeat(np.arange(len(run_ends)), np.diff(run_ends, prepend=-1) + 1)
    return shapely.linestrings(coordinates[vertices], indices=runs)
