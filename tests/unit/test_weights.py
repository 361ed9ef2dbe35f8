import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from libpysal.weights import Queen, Rook
from scipy.spatial.distance import cdist

from tests.support.helpers import build_grid, build_test_weights, simulate_state
from tractline.errors import TractlineError
from tractline.methods.projection import compute_area_km2
from tractline.methods.weights import Weights, build_listed_weights, build_weights, prepare_geometries, spatial_weights
from tractline.readers.gal import read_gal


def get_edges(weights):
    return set(weights.to_table()[["geoid", "neighbor"]].itertuples(index=False, name=None))


@pytest.fixture(scope="module")
def city():
    return simulate_state(2020)[1].set_index("GEOID").geometry


def test_a_grid_has_the_edges_that_counting_gives():
    sides, corners = 2 * (4 * 4 + 5 * 3), 4 * 4 * 3
    assert len(get_edges(build_test_weights(build_grid(5, 4), "rook"))) == sides
    assert len(get_edges(build_test_weights(build_grid(5, 4), "queen"))) == sides + corners


@pytest.mark.parametrize("kind", ["queen", "rook"])
@pytest.mark.parametrize("change", [-0.3, 0.2])
def test_slivers_and_overlaps_under_a_meter_change_nothing(kind, change):
    perturbed = build_grid(4, 4).buffer(change, join_style="mitre")
    assert get_edges(build_test_weights(perturbed, kind)) == get_edges(build_test_weights(build_grid(4, 4), kind))


@pytest.mark.parametrize("projection", [None, "EPSG:2272", "EPSG:4326"])
def test_the_tolerance_is_a_meter_in_any_unit(projection):
    shapes = build_grid(3, 1)
    shapes.iloc[0], shapes.iloc[2] = (shapely.affinity.translate(shapes.iloc[i], x) for i, x in [(0, -0.7), (2, 1.5)])
    weights = build_weights(prepare_geometries(shapes, projection))
    assert weights.ids[weights.islands].tolist() == ["t00002"]


def test_rook_sees_an_edge_whose_vertices_are_not_shared():
    shapes = build_grid(1, 1)
    shapes["u"] = shapely.affinity.translate(shapes.iloc[0], 1000.4, 500)
    assert build_test_weights(shapes.set_crs("EPSG:32618", allow_override=True), "rook").edges.nnz == 2


def test_an_island_is_joined_both_ways_to_its_nearest_tract():
    shapes = build_grid(5, 1).drop("t00003")
    table = build_test_weights(shapes).to_table().set_index(["geoid", "neighbor"])
    assert table.index[table["island"]].tolist() == [("t00002", "t00004"), ("t00004", "t00002")]
    assert table.loc["t00002", "weight"].tolist() == [0.5, 0.5]


@pytest.mark.parametrize(("kind", "k"), [("queen", None), ("rook", None), ("knn", 5)])
@pytest.mark.parametrize("seed", range(3))
def test_weights_of_a_subset_equal_weights_built_on_it_in_any_row_order(city, kind, k, seed):
    geometries = prepare_geometries(city)
    full = build_weights(geometries, kind, k)
    before = full.to_table()
    subset = city.sample(frac=0.4, random_state=seed)
    rebuilt = build_weights(prepare_geometries(subset, geometries.crs.to_wkt()), kind, k)
    pd.testing.assert_frame_equal(
        Weights.from_table(before, geometries, k).select_rows(subset.index).to_table(), rebuilt.to_table()
    )
    pd.testing.assert_frame_equal(full.to_table(), before)
    np.testing.assert_allclose(rebuilt.matrix.sum(axis=1), 1)


def test_nearest_neighbors_equal_a_brute_force_search(city):
    weights = build_weights(prepare_geometries(city), "knn", 4)
    points = weights.geometries.centroid.get_coordinates().to_numpy()
    nearest = np.argsort(cdist(points, points), axis=1)[:, 1:5]
    assert get_edges(weights) == {(weights.ids[i], weights.ids[j]) for i, row in enumerate(nearest) for j in row}


def test_distance_is_not_taken_in_degrees():
    # At 60 degrees north, 0.015 degrees east is nearer than 0.01 north.
    points = gpd.GeoSeries.from_xy([10, 10.015, 10], [60, 60, 60.01], index=["home", "east", "north"], crs=4326)
    assert ("home", "east") in get_edges(build_weights(prepare_geometries(points), "knn", 1))


def test_coincident_points_each_get_k_neighbors_among_themselves():
    points = gpd.GeoSeries.from_xy([5e5] * 6 + [6e5, 7e5], [4e6] * 8, index=list("abcdefgh"), crs=32618)
    table = build_test_weights(points, "knn", 3).to_table()
    assert (table.groupby("geoid").size() == 3).all()
    assert set(table.loc[table["geoid"] <= "f", "neighbor"]) <= set("abcdef")


def test_impossible_weights_are_rejected():
    with pytest.raises(TractlineError, match="need more than 4 rows"):
        build_test_weights(build_grid(2, 2), "knn", 4)
    with pytest.raises(TractlineError, match="points do not touch"):
        build_test_weights(build_grid(2, 2).centroid)


def test_area_equals_the_geodesic_area_across_the_antimeridian():
    from pyproj import Geod

    shapes = gpd.GeoSeries([shapely.box(x, 52, x + 0.1, 52.1) for x in (179.8, -179.9, -170)], crs=4326)
    expected = [abs(Geod(ellps="WGS84").geometry_area_perimeter(shape)[0]) / 1e6 for shape in shapes]
    np.testing.assert_allclose(compute_area_km2(shapes), expected, rtol=1e-5)


@pytest.mark.parametrize(("kind", "peer"), [("queen", Queen), ("rook", Rook)])
def test_contiguity_of_real_tracts_equals_libpysal_s_shared_vertices(data, kind, peer):
    shapes = gpd.read_file(data / "acs/boundaries/cb_2018_13_tract_500k.zip").set_index("GEOID")
    expected = peer.from_dataframe(shapes, use_index=True).neighbors
    assert get_edges(build_weights(prepare_geometries(shapes.geometry), kind)) == {
        (a, b) for a in expected for b in expected[a]
    }


@pytest.mark.parametrize("projection", [None, "EPSG:2272"])
def test_a_distance_band_equals_a_brute_force_search_in_any_unit(projection):
    points = gpd.GeoSeries.from_xy(*np.random.default_rng(0).uniform(0, 9000, (2, 80)), crs=32618).translate(
        4.8e5, 4.42e6
    )
    distances = cdist(*[points.get_coordinates()] * 2) + np.diag(np.full(80, np.inf))
    assert np.abs(distances - 1500).min() > 1, "no pair is so near the edge that the projection decides"
    weights = spatial_weights(points, km=1.5, projection=projection)
    np.testing.assert_array_equal(weights.edges.toarray(), distances <= 1500)
    with pytest.raises(TractlineError, match="Raise km"):
        spatial_weights(points, km=0.001)


def test_symmetric_neighbors_are_those_either_way_round_in_any_subset(city):
    subset = city.iloc[::2]
    one_way = get_edges(spatial_weights(city, k=3).select_rows(subset.index))
    both = spatial_weights(city, k=3, symmetric=True).select_rows(subset.index)
    assert get_edges(both) == one_way | {(second, first) for first, second in one_way} != one_way


def load_gal(tmp_path, text, shapes):
    (tmp_path / "links.gal").write_text(text)
    return build_listed_weights(shapes, read_gal([tmp_path / "links.gal"], shapes.index))


def test_a_gal_file_may_lose_zeros_list_other_rows_and_hold_one_way_edges(tmp_path):
    shapes = build_grid(3, 1).set_axis(["01", "02", "03"])
    weights = load_gal(tmp_path, "0 4 layer id\r\n1 3\r\n3 9 1\r\n2 1\r\n1\r\n3 0\r\n\r\n9 1\r\n1\r\n", shapes)
    table = weights.to_table()
    edges = [("01", "03", False), ("02", "01", False), ("02", "03", True), ("03", "02", True)]
    assert list(table[["geoid", "neighbor", "island"]].itertuples(index=False, name=None)) == edges
    pd.testing.assert_frame_equal(Weights.from_table(table, shapes, None).to_table(), table)


def test_an_island_coincident_with_another_point_is_joined_to_it():
    points = gpd.GeoSeries.from_xy([5e5, 5e5, 6e5], [4e6] * 3, index=list("abc"), crs=32618)
    assert get_edges(build_listed_weights(points, {"a": [], "b": ["c"], "c": ["b"]})) == set(
        zip("abbc", "bacb", strict=True)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a GAL file"),
        ("GEOID,value\n1,2", "not a GAL file"),
        ("2\n1 1\n2\n2 3\n1", 'the entry for "2" is not a count'),
        ("3\n1 1\n2\n2 1\n1", "promises 3 rows, but it has 2"),
        ("2\n1 1\n2\n1 1\n2", 'two entries for "1"'),
        ("2\n0 1\n1\n1 1\n0", "no entry for 1 row of the region, such as 2"),
    ],
)
def test_a_broken_gal_file_raises_a_specific_error(tmp_path, text, message):
    with pytest.raises(TractlineError, match=message):
        load_gal(tmp_path, text, build_grid(2, 1).set_axis(["1", "2"]))


@pytest.mark.parametrize(("kind", "edge_count"), [("queen", 84), ("rook", 48)])
def test_gaps_are_rejected_with_a_tolerance_that_closes_them(kind, edge_count):
    shapes = build_grid(4, 4).buffer(-1, join_style="mitre")
    with pytest.raises(TractlineError, match=r"16 of 16 polygons .* tolerance_m = 4\."):
        spatial_weights(shapes, kind)
    assert spatial_weights(shapes, kind, tolerance_m=4).edges.nnz == edge_count


def test_gaps_are_rejected_when_a_few_polygons_touch():
    shapes = build_grid(4, 4)
    shapes.iloc[2:] = shapes.iloc[2:].buffer(-2)
    with pytest.raises(TractlineError, match="14 of 16 polygons"):
        spatial_weights(shapes)


def test_scattered_polygons_have_no_contiguity():
    with pytest.raises(TractlineError, match=r'no two polygons touch.*kind = "knn"'):
        spatial_weights(build_grid(4, 4).buffer(-300))


@pytest.mark.parametrize("options", [{"tolerance_m": 0}, {"tolerance_m": np.nan}, {"tolerance_m": 2, "k": 3}])
def test_an_invalid_tolerance_is_rejected(options):
    with pytest.raises(TractlineError, match="tolerance_m"):
        spatial_weights(build_grid(3, 3), **options)
