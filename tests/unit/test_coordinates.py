import geopandas as gpd
import pandas as pd
import pytest
import shapely
from pydantic import TypeAdapter, ValidationError

from tests.support.helpers import build_grid
from tractline.config.change import BlockSettings
from tractline.config.fields import Point
from tractline.config.regions import Region
from tractline.errors import TractlineError
from tractline.methods.projection import compute_area_km2, compute_distance_km
from tractline.methods.weights import spatial_weights
from tractline.readers.boundaries import read_polygon, read_user_boundaries
from tractline.readers.crosswalks import read_blocks
from tractline.readers.geometry import build_points, repair_geometries, to_wgs84

PHILADELPHIA = build_grid(4, 4).translate(-15_000, 422_000).to_crs(4326)
MISLABELED = PHILADELPHIA.set_crs(2272, allow_override=True)


def swap_axes(shapes):
    return shapes.transform(lambda points: points[:, ::-1])


def read_as(key, shapes, directory):
    if key == "python":
        return spatial_weights(shapes)
    gpd.GeoDataFrame({"id": shapes.index, "people": 1}, geometry=shapes.array).to_parquet(directory / "a.parquet")
    if key == "blocks":
        return read_blocks(directory, BlockSettings(file="a.parquet", count="people"), 2019)
    region = Region(**{"files": "a.csv", "id": "id", key: "a.parquet"})
    return (read_polygon if key == "within" else read_user_boundaries)(directory, region, 2019)


@pytest.mark.parametrize("key", ["python", "boundaries", "within", "blocks"])
@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (MISLABELED, 'are degrees.*crs = "EPSG:4326"'),
        (MISLABELED.to_crs(4326), "less than a meter"),
        (PHILADELPHIA.to_crs(2272).set_crs(4326, allow_override=True), "cannot be in"),
        (swap_axes(PHILADELPHIA), "Antarctic. Swap them"),
        (swap_axes(PHILADELPHIA).to_crs(3857), "Antarctic. Swap them"),
        (swap_axes(PHILADELPHIA.translate(-45)), "out of range. Swap them"),
        (swap_axes(PHILADELPHIA.to_crs(2272)), "easting first"),
    ],
)
def test_impossible_coordinates_are_rejected(tmp_path, key, shapes, message):
    with pytest.raises(TractlineError, match=message):
        read_as(key, shapes, tmp_path)


def test_crs_overrides_only_an_impossible_label():
    for shapes in (MISLABELED, PHILADELPHIA.to_crs(2272)):
        assert compute_area_km2(to_wgs84(shapes, "EPSG:4326")).sum() == pytest.approx(16, rel=1e-3)


def test_one_swapped_row_is_rejected_with_the_key():
    frame = pd.DataFrame({"lon": [-75.2, -75.1, 39.9], "lat": [39.9, 40, -75.2]})
    with pytest.raises(TractlineError, match=r'coordinates = \["lon", "lat"\]: .* latitude -75.2'):
        build_points(frame, ["lon", "lat"], None)


@pytest.mark.parametrize("location", [(-68.3, -54.8), (15.6, 78.2), (151.2, -33.9), (0, 0), (36.8, -1.3), (200, 21)])
def test_locations_outside_the_united_states_are_accepted(location):
    shapes = gpd.GeoSeries([shapely.Point(location).buffer(0.01)], crs=4326)
    assert compute_distance_km(to_wgs84(shapes, None), *location) == pytest.approx([0], abs=1e-3)


def test_a_projected_polygon_across_the_antimeridian_keeps_its_area_and_neighbors():
    [center] = gpd.points_from_xy([180], [52], crs=4326).to_crs(3338)
    grid = build_grid(3, 3).translate(center.x - 501_500, center.y - 4_001_500).set_crs(3338, allow_override=True)
    shapes, repaired = repair_geometries(to_wgs84(grid, None))
    assert repaired.empty and spatial_weights(shapes).edges.nnz == 40
    assert compute_area_km2(shapes) == pytest.approx([1] * 9, rel=1e-4)


def test_a_swapped_reference_point_is_rejected():
    with pytest.raises(ValidationError, match=r"longitude first: \[-75.16, 39.95\]"):
        TypeAdapter(Point).validate_python([39.95, -75.16])
    berlin = gpd.GeoSeries.from_xy([13.4, 13.5], [52.5, 52.4], crs=4326)
    for shapes, point in [(berlin, (52.5, 13.4)), (PHILADELPHIA, (75.16, 39.95))]:
        with pytest.raises(TractlineError, match="Did you mean"):
            compute_distance_km(shapes, *point)
    assert compute_distance_km(berlin, 2.35, 48.86)[0] == pytest.approx(878, abs=3)
