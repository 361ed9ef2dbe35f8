"""libpysal's Graph and W, and the names "queen" and "rook", as the weights of the public functions."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from esda import Moran, Moran_Local
from libpysal.graph import Graph
from libpysal.weights import KNN, Rook

from tests.support.helpers import build_grid
from tractline.errors import TractlineError
from tractline.methods import cluster, describe, local_moran, measure_segregation, moran, spatial_weights
from tractline.methods.weights_conversion import resolve_weights


@pytest.fixture
def tracts():
    """A grid whose rows are not sorted by identifier."""
    shapes = build_grid(7, 6)
    values = pd.DataFrame(np.random.default_rng(0).gamma(2, 100, (42, 2)), shapes.index, ["a", "b"])
    return gpd.GeoDataFrame(values, geometry=shapes).sample(frac=1, random_state=0)


def get_edge_weights(weights):
    return weights.to_table().set_index(["geoid", "neighbor"])["weight"].to_dict()


@pytest.mark.parametrize(
    "build_graph",
    [
        Graph.build_contiguity,
        lambda tracts: Graph.build_contiguity(tracts).transform("R"),
        lambda tracts: Graph.build_knn(tracts.centroid, 3),
        lambda tracts: Rook.from_dataframe(tracts, use_index=True),
        lambda tracts: KNN.from_dataframe(tracts, k=3, use_index=True),
    ],
)
@pytest.mark.parametrize("integer_ids", [False, True])
def test_moran_s_i_on_a_libpysal_object_equals_esda_in_any_row_order(tracts, build_graph, integer_ids):
    if integer_ids:
        tracts = tracts.set_axis(np.random.default_rng(0).permutation(42))
    graph, values = build_graph(tracts), tracts["a"].sample(frac=1, random_state=1)
    result, local = moran(values, graph), local_moran(values, graph, 99).set_index("geoid")["local_i"]
    peer = Moran(tracts["a"], graph, permutations=0)
    assert (result.i, result.variance) == pytest.approx((peer.I, peer.VI_rand))
    np.testing.assert_allclose(local[tracts.index], Moran_Local(tracts["a"], graph, permutations=0).Is * 42 / 41)


def test_an_asymmetric_graph_on_more_rows_gives_libpysal_s_subgraph(tracts):
    graph, subset = Graph.build_knn(tracts.centroid, 5), tracts.iloc[3:]
    expected = graph.subgraph(subset.index).transform("R").adjacency.to_dict()
    assert get_edge_weights(resolve_weights(graph, subset)) == pytest.approx(expected)


@pytest.mark.parametrize("options", [dict(kind="rook"), dict(k=3)])
def test_to_graph_has_the_matrix_that_is_used_and_converts_back(tracts, options):
    tracts = tracts.drop(["t00001", "t00007"])  # t00000 has no rook neighbor.
    weights = spatial_weights(tracts, **options)
    graph = weights.to_graph()
    assert graph.unique_ids.tolist() == weights.ids.tolist()
    np.testing.assert_allclose(graph.sparse.toarray(), weights.matrix.toarray())
    assert get_edge_weights(resolve_weights(graph, tracts)) == get_edge_weights(weights)
    assert pytest.approx(moran(tracts["a"], weights).i) == Moran(tracts["a"][weights.ids], graph, permutations=0).I


@pytest.mark.parametrize(
    "analyze",
    [
        lambda tracts, weights: describe(tracts, ["a", "lag(b)"], weights, where="a > 40").tables["summaries"],
        lambda tracts, weights: cluster(tracts, ["a", "b"], 4, "skater", weights=weights).clusters,
        lambda tracts, weights: measure_segregation(tracts, ["a", "b"], spectrum=True, weights=weights).spectrum,
    ],
)
def test_every_form_of_rook_weights_gives_the_same_result(tracts, analyze):
    expected, graph = analyze(tracts, spatial_weights(tracts, "rook")), Graph.build_contiguity(tracts)
    for frame, weights in [(tracts, "rook"), (tracts, graph), (tracts[["a", "b"]], graph.to_W())]:
        pd.testing.assert_frame_equal(analyze(frame, weights), expected)
    assert not analyze(tracts, "queen").equals(expected)


def test_distances_need_geometry_and_region_summaries_do_not(tracts):
    graph, plain = Graph.build_contiguity(tracts), tracts[["a", "b"]]
    options = dict(groups=["a", "b"], radii_km=2, divergences="kl")
    expected = measure_segregation(tracts, weights="rook", **options).indices
    pd.testing.assert_frame_equal(measure_segregation(tracts, weights=graph, **options).indices, expected)
    with pytest.raises(TractlineError, match="needs geometry"):
        measure_segregation(plain, weights=graph, **options)
    assert cluster(plain, ["a", "b"], 4, "skater", weights=graph).summaries["tracts"].sum() == 42


def test_a_row_with_a_null_geometry_is_used_only_if_the_graph_has_it(tracts):
    graph = Graph.build_contiguity(tracts)
    tracts.loc["t00010", "geometry"] = None
    assert get_edge_weights(resolve_weights(graph, tracts)) == pytest.approx(graph.transform("R").adjacency.to_dict())
    exclusions = describe(tracts, "a", Graph.build_contiguity(tracts.dropna())).tables["exclusions"]
    assert exclusions["geoid"].tolist() == ["t00010"]


def test_an_island_is_an_error_unless_an_exclusion_created_it_and_geometry_can_join_it(tracts):
    graph, neighbors = Graph.build_contiguity(tracts), ["t00001", "t00007"]
    for weights in (graph, Graph.build_contiguity(tracts.drop(neighbors))):
        with pytest.raises(TractlineError, match="weights has islands: t00000"):
            resolve_weights(weights, tracts.drop(neighbors))
    tracts.loc[neighbors, "a"] = np.nan
    assert describe(tracts, "a", graph).tables["neighbors"].query("island")["geoid"].tolist() == ["t00000", "t00008"]
    with pytest.raises(TractlineError, match="include islands: t00000"):
        describe(tracts[["a"]], "a", graph)


@pytest.mark.parametrize(
    ("build_weights", "message"),
    [
        (lambda tracts: Graph.build_distance_band(tracts.centroid, 1500, binary=False), "unequal or negative values"),
        (lambda tracts: Graph(-Graph.build_contiguity(tracts).adjacency), "unequal or negative values"),
        (lambda tracts: Graph.build_contiguity(tracts).assign_self_weight(), "self-weights"),
        (lambda tracts: Rook.from_dataframe(tracts, use_index=False), "no node for the identifiers 't00000'"),
        (lambda tracts: Graph.build_contiguity(tracts.drop("t00010")), "no node for the identifiers 't00010'"),
        (lambda tracts: "rok", 'Did you mean "rook"'),
        (lambda tracts: np.eye(42), "not ndarray"),
    ],
)
def test_weights_that_cannot_be_reproduced_are_rejected(tracts, build_weights, message):
    with pytest.raises(TractlineError, match=message):
        describe(tracts, "a", build_weights(tracts))


def test_a_name_needs_geometry_and_identifiers_must_be_unique(tracts):
    with pytest.raises(TractlineError, match="Pass a GeoDataFrame"):
        moran(tracts["a"], "queen")
    for weights in ("queen", Graph.build_contiguity(tracts)):
        with pytest.raises(TractlineError, match="is repeated"):
            resolve_weights(weights, pd.concat([tracts, tracts[:1]]))
