"""Contiguous regions, and the joining of connected components."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pygeoda
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score

from tests.support.helpers import build_grid, build_test_weights
from tractline.errors import TractlineError
from tractline.methods.clustering.analysis import cluster
from tractline.methods.connectivity import connect_components
from tractline.methods.segregation.evenness import compute_mutual_information

METHODS = ["skater", "constrained_ward", "spectral", "information"]


def simulate_counts(shapes, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).gamma(1, 100, (len(shapes), 3)), shapes.index, list("abc"))


def assert_contiguous(result, k):
    labels = result.clusters["cluster"].to_numpy()
    assert set(labels) == set(range(1, k + 1))
    for label in set(labels):
        assert connected_components(result.graph.edges[labels == label][:, labels == label])[0] == 1


@pytest.mark.parametrize("method", METHODS)
def test_planted_regions_are_found_with_their_number_and_boundaries(method):
    shapes = build_grid(18, 12)
    # The two ends are alike, so only contiguity tells them apart.
    truth = np.tile(np.repeat([1, 2, 3], [8, 6, 4]), 12)
    frame = simulate_counts(shapes) / 10 + np.array([[900, 50, 50], [50, 600, 350], [900, 50, 50]])[truth - 1]
    tracts = gpd.GeoDataFrame(frame, geometry=shapes).sample(frac=1, random_state=0)
    result = cluster(tracts, list(frame), [2, 8], method)
    assert result.clusters["cluster"].tolist() == truth.tolist()
    boundaries = result.summaries.geometry.to_crs(shapes.crs)
    assert (boundaries.geom_type == "Polygon").all() and (boundaries.area / 1e6).tolist() == pytest.approx([96, 72, 48])


@pytest.mark.parametrize("method", METHODS)
def test_there_are_k_contiguous_regions_on_any_map_with_any_ties(method):
    shapes = build_grid(8, 7)
    weights = build_test_weights(shapes, "rook")

    @given(st.integers(0, 999), st.integers(2, 6), st.sampled_from([None, 2, 3]))
    def check_regions(seed, k, constraint):
        frame = (simulate_counts(shapes, seed) // 120).sample(frac=0.75, random_state=seed)
        result = cluster(frame, list(frame), k, method, weights=weights, min_size=constraint)
        assert_contiguous(result, k)
        assert result.clusters["cluster"].value_counts().min() >= (constraint or 1)
        assert len(result.clusters) + len(result.exclusions) == len(frame)
        if len(result.merges):
            assert result.merges["loss"].sum() == pytest.approx(result.scorer.total)
            assert result.merges["kept"].iloc[-k] == pytest.approx(result.fit["kept"][0])

    check_regions()


@given(st.integers(0, 999))
def test_the_information_merge_is_the_greedy_one_and_its_losses_add_up_to_m(seed):
    shapes = build_grid(4, 3)
    weights, frame = build_test_weights(shapes, "rook"), simulate_counts(shapes, seed)
    merges = cluster(frame, list(frame), 2, "information", weights=weights).merges
    assert merges["loss"].sum() == pytest.approx(compute_mutual_information(frame.to_numpy()))
    labels, edges = np.arange(12), np.transpose(weights.edges.nonzero())
    for kept in merges["kept"]:
        options = [np.where(labels == a, b, labels) for a, b in {*map(tuple, labels[edges])} if a < b]
        information = [compute_mutual_information(np.eye(12)[option].T @ frame.to_numpy()) for option in options]
        assert kept == pytest.approx(max(information), abs=1e-12)
        labels = options[np.argmax(information)]


def test_constrained_ward_equals_scikit_learn_s_on_a_map_in_one_piece():
    shapes = build_grid(20, 15)
    weights, frame = build_test_weights(shapes), simulate_counts(shapes)
    result = cluster(frame, list(frame), 7, "constrained_ward", weights=weights, standardize=False)
    peer = AgglomerativeClustering(7, connectivity=weights.edges.toarray()).fit_predict(frame)
    assert adjusted_rand_score(result.clusters["cluster"], peer) == 1


@pytest.mark.parametrize("constraint", [{}, {"min_size": 10}, {"min_population": 300_000}])
def test_skater_equals_pygeoda_on_walker_s_components(data, constraint):
    names = [f"PC{number}" for number in range(1, 9)]
    tracts = gpd.read_parquet(data / "published/dallas_fort_worth/tracts_2019.parquet").set_index("GEOID")
    tracts = tracts.dropna(subset=[*names, "geometry"]).sort_index().assign(one=1.0)
    result = cluster(tracts, names, 8, "skater", standardize=False, population="B01001_001E", **constraint)
    weights = pygeoda.queen_weights(pygeoda.open(tracts[["one", "geometry"]].reset_index(drop=True)))
    bound = {}
    for key, minimum in constraint.items():
        bound = dict(
            bound_variable=tracts["one" if key == "min_size" else "B01001_001E"].astype(float), min_bound=minimum
        )
    peer = pygeoda.skater(8, weights, tracts[names], scale_method="raw", cpu_threads=1, **bound)
    assert result.clusters["cluster"].tolist() == list(peer["Clusters"]) and not result.notes


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("tightness", [0.3, 0.7, 0.95])
def test_minimum_sizes_on_tracts_and_on_people_are_met_even_when_tight(method, tightness):
    shapes = build_grid(20, 15)
    frame = simulate_counts(shapes).assign(total_population=lambda counts: counts.sum(axis=1))
    minimum = tightness * frame["total_population"].sum() / 5
    result = cluster(
        frame, list("abc"), 5, method, weights=build_test_weights(shapes), min_size=15, min_population=minimum
    )
    assert_contiguous(result, 5)
    sizes = frame["total_population"].groupby(result.clusters["cluster"].to_numpy()).agg(["sum", "size"])
    assert sizes["sum"].min() >= minimum and sizes["size"].min() >= 15


@pytest.mark.parametrize("method", METHODS)
def test_an_infeasible_partition_is_rejected(method):
    shapes = build_grid(3, 3).iloc[[1, 3, 4, 5, 7]]
    frame, cross = simulate_counts(shapes), build_test_weights(shapes, "rook")
    with pytest.raises(TractlineError, match="2 regions of 3 tracts need 6, and there are 5"):
        cluster(frame, list(frame), 2, method, weights=cross, min_size=3)
    with pytest.raises(TractlineError, match="found no 2 contiguous regions that meet min_size"):
        cluster(frame, list(frame), 2, method, weights=cross, min_size=2)
    with pytest.raises(TractlineError, match="do not vary between tracts"):
        cluster(frame * 0 + 3, list(frame), 2, method, weights=cross)
    assert_contiguous(cluster(frame, list(frame), 5, method, weights=cross), 5)


@given(st.integers(0, 999))
def test_components_are_joined_by_the_shortest_edges_that_connect_them(seed):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 30_000, (12, 1, 2)) + random.uniform(0, 4000, (12, 3, 2))
    triangles = shapely.polygons(corners)
    weights = build_test_weights(
        gpd.GeoSeries([*triangles, *shapely.buffer(triangles, -5)], crs="EPSG:32618").translate(5e5, 4e6)
    )
    joined, shapes = connect_components(weights), weights.geometries.to_numpy()
    distances = np.where(weights.adjacency.toarray(), 1e-6, shapely.distance(shapes[:, None], shapes))
    assert shapely.distance(*shapes[joined.bridges.T]).sum() == pytest.approx(minimum_spanning_tree(distances).sum())
    assert connected_components(joined.edges)[0] == 1


def test_disconnected_spectral_clusters_become_contiguous():
    shapes = build_grid(12, 12)
    frame = simulate_counts(shapes, seed=2)
    result = cluster(frame, list(frame), 6, "spectral", weights=build_test_weights(shapes), affinity="paths")
    assert "detached part" in result.notes[0]
    assert_contiguous(result, 6)


def test_added_edges_are_noted_and_marked():
    shapes = build_grid(8, 1).drop(["t00002", "t00005", "t00006"])
    frame = simulate_counts(build_grid(8, 1))
    result = cluster(frame, list(frame), 2, "skater", weights=build_test_weights(shapes))
    assert result.notes == [
        "Joined 1 island to the nearest tract: t00007.",
        "Joined 2 connected components by their shortest edges: t00001 to t00003.",
    ]
    added = result.graph.to_table().query("island and geoid < neighbor")
    assert added[["geoid", "neighbor"]].to_numpy().tolist() == [["t00001", "t00003"], ["t00004", "t00007"]]
    assert result.exclusions["reason"].tolist() == ["it has no geometry"] * 3
