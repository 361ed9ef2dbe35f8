"""The overlaps of buffers and the union of polygons, against GEOS's general overlay."""

import numpy as np
import pytest
import shapely

from tractline.aggregation.buffers import compute_buffer_overlaps
from tractline.methods.dissolve import union_shapes

FRAME = shapely.box(-3, -3, 3, 3).difference(shapely.box(-0.5, -0.5, 0.5, 0.5))


@pytest.mark.parametrize("radius", [0.2, 0.5, 1, 2.5, 10])
def test_buffer_overlaps_equal_the_areas_of_intersections(radius):
    rng = np.random.default_rng(0)
    star = rng.uniform(0.3, 2, 200) * np.exp(2j * np.pi * np.arange(200) / 200)
    polygons = [FRAME, shapely.box(0, 0, 1, 1, ccw=False), shapely.Polygon(np.c_[star.real, star.imag])]
    polygons = np.array([*polygons, shapely.MultiPolygon([shapely.box(-2, 0, -1, 1), shapely.box(0, -1, 4, 0)])])
    # The centers on the grid lie on vertices and edges, and their buffers touch edges.
    centers = np.vstack([np.mgrid[-2:2:0.5, -2:2:0.5].reshape(2, -1).T, rng.uniform(-4, 4, (100, 2))])
    source, centers = np.tile(np.arange(4), len(centers)), centers.repeat(4, axis=0)
    expected = shapely.area(shapely.intersection(polygons[source], shapely.buffer(shapely.points(centers), radius, 16)))
    np.testing.assert_allclose(compute_buffer_overlaps(polygons, source, centers, radius), expected, atol=1e-11)


@pytest.mark.parametrize("seed", range(10))
def test_the_union_of_polygons_that_overlap_and_leave_holes_equals_union_all(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(-4, 4, (2, 50))
    corners = rng.uniform(-4, 4, (2, 3))
    shapes = [*shapely.box(x, y, x + 1, y + 1), *shapely.box(*corners, *(corners + 0.3), ccw=False), shapely.Polygon()]
    shapes = np.array([*shapes, shapely.transform(FRAME, lambda points: np.add(points, [6, 0]))])
    union = union_shapes(shapes)
    assert union.is_valid and union.symmetric_difference(shapely.union_all(shapes)).area < 1e-12


def test_the_union_of_a_self_intersecting_polygon_is_valid():
    union = union_shapes(np.array([shapely.Polygon([(0, 0), (2, 2), (2, 0), (0, 3)]), shapely.box(2, 0, 3, 2)]))
    assert union.is_valid and union.area == pytest.approx(1.8 + 0.8 + 2)
