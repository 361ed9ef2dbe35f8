"""The information metric and graph: planted fields, and Chodrow's Detroit."""

import json
from types import SimpleNamespace

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from scipy.spatial.distance import jensenshannon

from tests.support.helpers import build_grid, build_test_weights
from tests.support.published import assert_differs, assert_reproduced, read_published_figures
from tractline.errors import TractlineError
from tractline.methods.segregation import AFFINITIES, DIVERGENCES
from tractline.methods.segregation.analysis import measure_segregation
from tractline.methods.segregation.graph import (
    AFFINITY_FUNCTIONS,
    Spectrum,
    build_information_graph,
    compute_path_affinity,
)
from tractline.methods.segregation.metric import (
    DIVERGENCE_FUNCTIONS,
    build_metric_table,
    compute_gaussian_weights,
    compute_tensors,
    estimate_slopes,
)
from tractline.methods.weights import build_weights, prepare_geometries


def test_each_divergence_and_affinity_has_a_function():
    assert (tuple(DIVERGENCE_FUNCTIONS), tuple(AFFINITY_FUNCTIONS)) == (DIVERGENCES, AFFINITIES)


def test_a_planted_slope_gives_each_divergence_s_tensor():
    shapes = build_grid(5, 4, size=2000)
    x, y = np.tile(np.arange(5) * 2, 4), np.repeat(np.arange(4) * 2, 5)
    slopes = np.array([[0.02, -0.03, 0.01, 0], [0.01, 0.01, -0.02, 0]])
    shares = [0.2, 0.5, 0.3, 0] + np.c_[x, y] @ slopes
    frame = pd.DataFrame(shares * np.arange(100, 120)[:, None], shapes.index, list("abcd"))
    divergences = ["kl", "euclidean", "cumulative"]
    result = measure_segregation(
        frame, list(frame), divergences=divergences, smooth=False, weights=build_test_weights(shapes)
    )
    hessians = [np.diag([*1 / shares[7, :3], 0]), np.eye(4), np.tri(4) @ np.tri(4).T]
    for divergence, hessian in zip(divergences, hessians, strict=True):
        g, rows = slopes @ hessian @ slopes.T, result.metric[result.metric["divergence"] == divergence]
        expected = [g[0, 0], g[0, 1], g[1, 1], g.trace(), np.sqrt(np.linalg.det(g))]
        assert rows[["g_xx", "g_xy", "g_yy", "trace", "volume"]].iloc[7].tolist() == pytest.approx(expected)
        mean = result.indices.set_index("measure")["value"][f"mean_trace_{divergence}"]
        assert mean == pytest.approx(np.average(rows["trace"], weights=frame.sum(axis=1)))


def test_a_tract_with_too_few_neighbors_is_excluded_of_the_metric_alone():
    shapes = build_grid(6, 2).iloc[[0, 1, 2, 5, 6, 7]]
    frame = pd.DataFrame({"a": range(1, 7), "b": 3}, shapes.index)
    result = measure_segregation(frame, ["a", "b"], divergences="kl", weights=build_test_weights(shapes, "rook"))
    reason = "left out of the information metric only: it lacks neighbors in two directions"
    assert result.exclusions.to_numpy().tolist() == [["t00002", reason], ["t00005", reason]]
    assert len(result.local) == 6 and result.metric["volume"].tolist() == [0] * 4
    with pytest.raises(TractlineError, match="no tract has them"):
        measure_segregation(frame[:3], ["a", "b"], divergences="kl", weights=build_test_weights(shapes))


@pytest.mark.parametrize("affinity", ["edges", "paths"])
def test_the_spectrum_counts_blocks_of_identical_tracts(affinity, monkeypatch):
    shapes = build_grid(27, 8)
    frame = pd.DataFrame(np.eye(3)[np.tile(np.arange(27) // 9, 8)], shapes.index, list("abc"))
    options = dict(spectrum=True, affinity=affinity, weights=build_test_weights(shapes))
    result = measure_segregation(frame, list(frame), **options)
    assert (result.spectrum["eigenvalue"] < 1e-4).sum() == 3
    assert set(result.graph["distance"].round(9)) == {0, round(jensenshannon([1, 0], [0, 1]), 9)}
    assert result.spectrum.set_index("gap_rank")["k"][1] == 3
    monkeypatch.setattr("tractline.methods.segregation.graph.PATH_LIMIT", 100)
    with pytest.raises(TractlineError, match="takes 100 of them at most"):
        measure_segregation(frame, list(frame), **options | {"affinity": "paths"})


@pytest.fixture(scope="module")
def detroit(data):
    source = data / "published/detroit"
    race = pd.read_parquet(source / "race.parquet").pivot(index=["t", "tract"], columns="group", values="n")
    counts = race.loc[2010][race.sum(axis=1).groupby("tract").max() > 100]
    boundaries = gpd.read_parquet(source / "tracts.parquet").set_index("GEOID").geometry
    shapes = boundaries[counts.index]
    degrees = shapely.get_coordinates(shapely.centroid(shapes.to_numpy()))
    return SimpleNamespace(
        counts=counts,
        file_order=boundaries.index[boundaries.index.isin(counts.index)],
        rook=build_weights(prepare_geometries(shapes), "rook"),
        degrees=degrees,
        # The vignette's kilometers, with its error in the cosine.
        km=111 * degrees * np.c_[np.cos(degrees[:, 1] / 360), np.ones(len(degrees))],
        source=source,
        published=read_published_figures(source),
        reference=json.loads((source / "reference.json").read_text()),
    )


def assert_published(detroit, model, tensors):
    table = build_metric_table(tensors).set_axis(detroit.counts.index).rename(columns={"volume": "sqrt_det"})
    result = {}
    for name in detroit.published[model]:
        column, geoid, *entry = name.split("/")
        result[name] = table.loc[geoid, "_".join([column, *entry])]
    assert_reproduced(detroit.source, {model: result})


def test_detroit_s_published_tensors_follow_from_the_vignette_s_coordinates(detroit):
    counts, edges = detroit.counts.to_numpy(), detroit.rook.edges
    closeness = compute_gaussian_weights(edges, detroit.degrees, 200**-0.5)
    slopes = estimate_slopes(counts, detroit.km, closeness)
    assert_published(detroit, "metric_kl_2010", compute_tensors(counts, slopes, "kl", closeness))
    assert np.isnan(compute_tensors(counts, slopes, "kl")).any(axis=(1, 2)).sum() == 46
    later_slopes = estimate_slopes(counts, detroit.km, compute_gaussian_weights(edges, detroit.km, 10**0.5))
    assert_published(detroit, "later_metric_euclidean_2010", compute_tensors(counts, later_slopes, "euclidean"))


def test_detroit_s_tensor_is_the_published_one_carried_over_to_true_kilometers(detroit):
    options = dict(divergences="kl", bandwidth_km=7, weights=detroit.rook)
    result = measure_segregation(detroit.counts, list(detroit.counts), **options).metric
    figures = detroit.published["metric_kl_2010"]
    xx, xy, yy = (figures[f"g/26163500100/{axes}"]["published"] for axes in ("xx", "xy", "yy"))
    neighbors, true_km = (
        detroit.rook.edges[[0]].indices,
        detroit.rook.geometries.centroid.get_coordinates().to_numpy() / 1000,
    )
    change = np.linalg.lstsq(true_km[neighbors] - true_km[0], detroit.km[neighbors] - detroit.km[0])[0]
    expected = change @ [[xx, xy], [xy, yy]] @ change.T
    # The vignette's kernel is round in degrees and Tractline's in kilometers, so the weights differ a little.
    assert result.loc[0, ["g_xx", "g_xy", "g_yy"]].tolist() == pytest.approx(expected.ravel()[[0, 1, 3]], rel=0.01)
    assert_differs("`g_xx` of tract 26163500100 in 2010", xx, result.loc[0, "g_xx"])


def test_detroit_s_graph_and_spectrum_equal_the_reference(detroit):
    result = measure_segregation(detroit.counts, list(detroit.counts), spectrum=True, weights=detroit.rook)
    reference = detroit.reference["laplacian_2010_sigma_20"]
    assert result.graph["distance"].sum() == pytest.approx(detroit.reference["graph_2010"]["sum_of_edge_distances"])
    np.testing.assert_allclose(
        result.spectrum["eigenvalue"][:12], reference["smallest_eigenvalues_edge_affinity"], 1e-6
    )


def test_detroit_s_published_gaps_follow_from_the_vignette_s_solver(detroit):
    affinity = compute_path_affinity(build_information_graph(detroit.counts.to_numpy(), detroit.rook.edges), 20)
    # It reads one triangle of a matrix that is not symmetric, so its result depends on the order of the file.
    order = detroit.counts.index.get_indexer(detroit.file_order)
    laplacian = (np.eye(len(affinity)) - affinity / affinity.sum(axis=1, keepdims=True))[order][:, order]
    gaps = Spectrum(np.linalg.eigvalsh(laplacian)[:30], None, "paths").to_table().query("gap_rank <= 3")["k"]
    assert_reproduced(detroit.source, {"spectrum_2010": {f"gap_after/{rank}": k for rank, k in enumerate(gaps)}})


def test_a_bandwidth_far_below_the_spacing_of_tracts_leaves_the_kl_metric_bounded():
    shapes = build_grid(3, 3, size=8000)
    frame = pd.DataFrame({"a": 1000.0, "b": np.tile([0, 0, 1000], 3)}, shapes.index)
    result = measure_segregation(
        frame, ["a", "b"], divergences="kl", bandwidth_km=1, weights=build_test_weights(shapes)
    )
    # In the middle, b's share rises by 1/2 over 16 km, and three neighbors contribute 1% of their 1,000 each.
    shares = np.array([1080, 30]) / 1110
    assert result.metric["trace"][4] == pytest.approx((0.5 / 16) ** 2 * (1 / shares).sum(), rel=1e-6)
