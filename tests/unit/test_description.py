"""Summaries, correlations, components, and global and local Moran's I."""

from itertools import combinations

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.decomposition import PCA

from tests.support.helpers import as_libpysal, build_grid, build_test_weights
from tractline.errors import TractlineError
from tractline.methods import describe, local_moran, moran, principal_components
from tractline.methods.multiple_testing import adjust_p_values

WEIGHTS = build_test_weights(build_grid(14, 14))


def simulate_frame():
    """Return three predictors, and an outcome `y` with spatial autocorrelation."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(196, 3)), WEIGHTS.ids, ["a", "b", "noise"])
    signal = 1 + 2 * frame["a"] - frame["b"] + random.normal(size=196)
    return frame.assign(y=np.linalg.solve(np.eye(196) - 0.4 * WEIGHTS.matrix.toarray(), signal))


FRAME = simulate_frame()


@pytest.mark.parametrize(("kind", "k"), [("queen", None), ("knn", 3)])
def test_moran_s_i_equals_esda(kind, k):
    from esda import Moran, Moran_Local

    weights = build_test_weights(build_grid(14, 14), kind, k)
    w, n = as_libpysal(weights.to_table(), weights.ids), len(FRAME)
    peer = Moran(FRAME["y"], w, permutations=0)
    assert moran(FRAME["y"][::-1], weights) == pytest.approx((peer.I, peer.VI_rand, peer.z_rand, peer.p_rand))
    local = local_moran(FRAME["y"], weights, 99)["local_i"]
    # esda divides by the n - 1 variance, so its local values do not average to the global one.
    np.testing.assert_allclose(local, Moran_Local(FRAME["y"], w, permutations=0).Is * n / (n - 1))
    assert local.mean() == pytest.approx(peer.I)


@pytest.mark.parametrize("values", [[9, 7, 1, 8, 3, 2, 4, 0, 5.5, 6, 1.5, 30], [1, 1, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0]])
def test_local_p_values_equal_those_of_every_possible_set_of_neighbors(values):
    weights, values, expected = build_test_weights(build_grid(4, 3), "rook"), np.array(values), []
    for index, row in enumerate(weights.adjacency.toarray()):
        sums = np.array([sum(drawn) for drawn in combinations(np.delete(values, index), int(row.sum()))])
        expected.append(min(1, 2 * min(np.mean(sums <= row @ values), np.mean(sums >= row @ values))))
    result = local_moran(pd.Series(values, weights.ids), weights, 20_000)["p_value"]
    # Four standard errors of twice a share near one half.
    np.testing.assert_allclose(result, expected, atol=4 * np.sqrt(1 / 20_000))


def test_noise_has_no_hot_spots_and_planted_ones_are_found():
    weights = build_test_weights(build_grid(40, 40))
    values = np.random.default_rng(0).normal(size=(40, 40))
    noise = local_moran(pd.Series(values.ravel(), weights.ids), weights)
    assert 0.025 < (noise["p_value"] <= 0.05).mean() < 0.075 and set(noise["label"]) == {"not significant"}
    values[5:12, 5:12] += 5
    values[25:32, 25:32] -= 5
    values[8, 8] = -1
    labels = local_moran(pd.Series(values.ravel(), weights.ids), weights)["label"].to_numpy().reshape(40, 40)
    assert labels[8, 8] == "low outlier" and (labels[6:11, 6:11] == "hot spot").sum() == 24
    assert (labels[26:31, 26:31] == "cold spot").all()


def test_a_missing_value_and_an_island_make_no_spots():
    shapes = build_grid(14, 14)
    shapes.iloc[0] = shapes.translate(-50_000).iloc[0]
    tracts = gpd.GeoDataFrame(FRAME.assign(noise=FRAME["noise"].drop("t00050"), one=1), geometry=shapes)
    result = describe(tracts, ["noise", "one"], hot_spots=True)
    assert set(result.tables["hot_spots"]["label"]) == {"not significant"} and len(result.tables["hot_spots"]) == 195
    assert result.tables["exclusions"].to_numpy().tolist() == [["t00050", "noise is missing"]]
    assert result.notes == ["one is the same in every row, so it is only summarized."]
    with pytest.raises(TractlineError, match="no value for t00050"):
        local_moran(tracts["noise"], WEIGHTS)


def test_summaries_and_correlations_equal_numpy_and_scipy():
    tables = describe(FRAME, ["a", "exp(noise)", "b > 0"], WEIGHTS, where="y > 0").tables
    rows = FRAME[FRAME["y"] > 0]
    size, summaries = np.exp(rows["noise"]), tables["summaries"].set_index("variable")
    expected = [len(rows), size.mean(), np.std(size, ddof=1), *np.percentile(size, [0, 25, 50, 75, 100])]
    columns = ["n", "mean", "sd", "minimum", "q1", "median", "q3", "maximum"]
    np.testing.assert_allclose(summaries.loc["exp(noise)", columns], expected)
    assert summaries.at["b > 0", "zeros"] == (rows["b"] <= 0).sum()
    result = tables["correlations"].set_index(["variable", "other"]).loc["exp(noise)", "a"]
    r, df = stats.pearsonr(rows["a"], size)[0], result["effective_n"] - 2
    expected = [r, stats.f.sf(df * r**2 / (1 - r**2), 1, df), stats.spearmanr(rows["a"], size)[0]]
    np.testing.assert_allclose(result[["pearson", "p_value", "spearman"]], expected)


@given(st.integers(0, 1000), st.integers(1, 6))
def test_components_equal_scikit_learn_s_with_signs_that_ignore_row_order(seed, width):
    random = np.random.default_rng(seed)
    values = pd.DataFrame(random.normal(size=(30, width)) @ random.normal(size=(width, width)))
    result, peer = principal_components(values), PCA(svd_solver="full")
    scores = peer.fit_transform((values - values.mean()) / values.std())
    np.testing.assert_allclose(result.variance["variance"], peer.explained_variance_)
    np.testing.assert_allclose(result.scores.abs(), np.abs(scores), atol=1e-9)
    np.testing.assert_allclose(principal_components(values[::-1] * 7).loadings, result.loadings, atol=1e-8)


@pytest.mark.parametrize(
    ("values", "message"), [([1, np.nan], "a must have a number"), ([1], "two rows"), ([1, 1], "a is the same")]
)
def test_components_reject_missing_values_a_single_row_and_a_constant(values, message):
    with pytest.raises(TractlineError, match=message):
        principal_components(pd.DataFrame({"a": values}))


def test_a_repeated_variable_adds_no_component():
    assert len(principal_components(FRAME[["a", "b"]].assign(c=FRAME["a"] + FRAME["b"])).variance) == 2


@pytest.mark.parametrize("size", [1, 2, 500])
def test_adjusted_p_values_equal_statsmodels_and_skip_nan(size):
    from statsmodels.stats.multitest import fdrcorrection

    p_values = (np.random.default_rng(size).uniform(size=size) ** 3).round(2)
    np.testing.assert_allclose(adjust_p_values([np.nan, *p_values]), [np.nan, *fdrcorrection(p_values)[1]])
