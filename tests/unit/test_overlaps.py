"""Areas of overlap from edges, compared with the overlay of GEOS."""

import numpy as np
import pytest
import shapely

from tractline.aggregation.overlaps import compute_polygon_overlaps


@pytest.mark.parametrize("grid_size", [0, 200])
def test_overlaps_equal_geos_for_holes_parts_and_shared_edges(grid_size):
    points = np.random.default_rng(0).uniform(0, 1000, (40, 9, 2))
    points = np.round(points / grid_size) * grid_size if grid_size else points
    shapes = shapely.make_valid(
        shapely.polygons(points + np.array([2e6, -3e6])), method="structure", keep_collapsed=False
    )
    ring = shapely.Point(2e6 + 500, -3e6 + 500).buffer(400).boundary.buffer(100)
    shapes = np.r_[shapes, [ring, ring.centroid, shapely.GeometryCollection([ring, shapely.Point(2e6, -3e6)])]]
    source, target = np.indices((len(shapes), len(shapes))).reshape(2, -1)
    expected = shapely.area(shapely.intersection(shapes[source], shapes[target]))
    np.testing.assert_allclose(compute_polygon_overlaps(shapes, shapes, source, target), expected, atol=1e-4)


def test_no_pairs_give_no_areas():
    polygons, empty = np.array([shapely.box(0, 0, 1, 1)]), np.zeros(0, int)
    assert compute_polygon_overlaps(polygons[:0], polygons, empty, empty).shape == (0,)
