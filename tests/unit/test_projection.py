import geopandas as gpd
import numpy as np
import pytest
import shapely
from pyproj import Geod

from tests.support.helpers import build_grid
from tractline.errors import TractlineError
from tractline.methods.projection import compute_area_km2
from tractline.methods.segregation.spatial import compute_centroids_km
from tractline.methods.weights import prepare_geometries, spatial_weights

GEOD = Geod(ellps="WGS84")
#: The west, south, east and north bounds of parts of the United States.
SEATTLE, TEXAS = (-122.45, 47.5, -122.25, 47.7), (-106.6, 25.9, -93.5, 36.5)
CONTIGUOUS = [(-124, 33, -95, 49), (-100, 26, -80, 47), (-80, 35, -68, 46)]
OUTLYING = [(-165, 58, -141, 71), (173, 52, 179, 53), (-160, 19, -155, 22), (-67.2, 18, -65.3, 18.5)]


def sample_points(*boxes):
    rng = np.random.default_rng(0)
    return gpd.GeoSeries.from_xy(*np.vstack([rng.uniform(box[:2], box[2:], (150, 2)) for box in boxes]).T, crs=4326)


def compute_max_distance_error(shapes):
    """Compare the distances of all nearest neighbors, and of random pairs, with geodesic ones."""
    weights = spatial_weights(shapes, k=8)
    degrees = weights.geometries.centroid.to_crs(4326).get_coordinates().to_numpy()
    pairs = np.c_[weights.edges.nonzero(), np.random.default_rng(0).integers(len(shapes), size=(2, 50_000))]
    first, second = pairs[:, pairs[0] != pairs[1]]
    geodesic = GEOD.inv(*degrees[first].T, *degrees[second].T)[2]
    return np.abs(np.hypot(*(weights.points[first] - weights.points[second]).T) / geodesic - 1).max()


@pytest.mark.parametrize(
    ("boxes", "limit"),
    [
        ([SEATTLE], 1e-5),
        ([TEXAS], 0.005),
        (CONTIGUOUS, 0.04),
        (CONTIGUOUS + OUTLYING, 0.04),
        ([SEATTLE, SEATTLE, OUTLYING[2]], 0.04),
        ([(179.5, -17, 180, -16), (-180, -17, -179.5, -16)], 1e-4),
        ([(30, 50, 40, 60), (30, 50, 40, 60), (100, 52, 110, 60)], 0.04),
    ],
)
def test_default_distances_are_near_geodesic_distances(boxes, limit):
    assert compute_max_distance_error(sample_points(*boxes)) < limit


@pytest.mark.parametrize("excluded", [[], ["72"], ["02", "15", "72"]])
def test_distances_and_areas_of_real_counties_are_near_geodesic_ones(data, excluded):
    counties = gpd.read_file(data / "acs/boundaries/cb_2015_us_county_20m.zip")
    shapes = counties.geometry[~counties["STATEFP"].isin(excluded)]
    assert compute_max_distance_error(shapes) < 0.04
    # Short edges make the straight and the geodesic outline the same polygon.
    shapes = shapes.segmentize(0.05)
    expected = [abs(GEOD.geometry_area_perimeter(shape)[0]) / 1e6 for shape in shapes]
    np.testing.assert_allclose(compute_area_km2(shapes), expected, rtol=1e-3)


def test_the_national_projection_is_invertible_and_reusable():
    points = sample_points(*CONTIGUOUS, *OUTLYING)
    projected = prepare_geometries(points)
    assert projected.to_crs(4326).geom_equals_exact(points, 1e-7).all()
    assert prepare_geometries(projected, projected.crs.to_wkt()).geom_equals_exact(projected, 1e-3).all()


@pytest.mark.parametrize(
    ("boxes", "projection"),
    [
        ([SEATTLE], "EPSG:3857"),
        ([OUTLYING[3]], "EPSG:3857"),
        ([SEATTLE], "EPSG:6933"),
        ([SEATTLE], "EPSG:32618"),
        (CONTIGUOUS + OUTLYING, "EPSG:5070"),
        ([(179, 0, 179.5, 1), (-179.5, 0, -179, 1)], "EPSG:3857"),
    ],
)
def test_a_distorting_projection_is_rejected(boxes, projection):
    with pytest.raises(TractlineError, match=f'projection "{projection}" distorts distances'):
        spatial_weights(sample_points(*boxes), projection=projection)


@pytest.mark.parametrize(
    ("boxes", "projection"),
    [([SEATTLE], "EPSG:2285"), (CONTIGUOUS, "EPSG:5070"), ([(103.6, 1.2, 104, 1.5)], "EPSG:3857")],
)
def test_a_suitable_projection_is_used(boxes, projection):
    assert spatial_weights(sample_points(*boxes), projection=projection).geometries.crs == projection


def test_degrees_rank_neighbors_but_measure_no_distance():
    weights = spatial_weights(sample_points(SEATTLE), k=3, projection="EPSG:4326")
    with pytest.raises(TractlineError, match="is in degrees"):
        compute_centroids_km(weights.geometries)
    with pytest.raises(TractlineError, match="is in degrees"):
        spatial_weights(build_grid(3, 3), km=3, projection="EPSG:4326")


def test_a_region_too_large_to_project_has_contiguity_but_no_distances():
    shapes = gpd.GeoSeries([shapely.box(x, 0, x + 20, 20) for x in range(-100, 100, 20)], crs=4326)
    assert spatial_weights(shapes).edges.nnz == 18
    with pytest.raises(TractlineError, match="too large for the default projection"):
        spatial_weights(shapes, k=2)
