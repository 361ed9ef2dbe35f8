from itertools import product

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score, calinski_harabasz_score, silhouette_score

from tests.support.published import assert_reproduced
from tractline.errors import TractlineError
from tractline.methods.clustering import CLUSTERING_METHODS
from tractline.methods.clustering.analysis import cluster
from tractline.methods.clustering.kmeans import fit_kmeans
from tractline.methods.clustering.lloyd import run_lloyd
from tractline.methods.clustering.registry import CLUSTER_FUNCTIONS, STABILITY_FUNCTIONS


@pytest.fixture
def planted():
    random = np.random.default_rng(3)
    truth = np.repeat([1, 2, 3], [50, 30, 20])
    values = np.array([[0, 0], [0, 8], [8, 8]])[truth - 1] + random.normal(size=(100, 2))
    # The units differ a millionfold, so only standardized variables find the groups.
    return pd.DataFrame(
        {"a": values[:, 0] * 1e6, "b": values[:, 1], "truth": truth}, index=[f"t{i:03d}" for i in range(100)]
    )


@pytest.mark.parametrize("method", ["kmeans", "ward"])
@pytest.mark.parametrize("seed", range(3))
def test_planted_groups_are_found_and_numbered_by_size_in_any_row_order(planted, seed, method):
    result = cluster(planted.sample(frac=1, random_state=seed), ["a", "b"], 3, method)
    assert result.clusters["cluster"].tolist() == planted["truth"].tolist()


def test_the_registry_has_the_functions_of_each_method():
    assert list(CLUSTER_FUNCTIONS) == list(CLUSTERING_METHODS)
    assert list(STABILITY_FUNCTIONS) == [name for name, traits in CLUSTERING_METHODS.items() if traits.stability]


def test_kmeans_labels_of_unstructured_data_do_not_depend_on_row_order_or_global_seed():
    frame = pd.DataFrame(np.random.default_rng(0).lognormal(size=(700, 4)), columns=list("abcd"))
    expected = cluster(frame, list(frame), 9).clusters
    np.random.seed(1)
    pd.testing.assert_frame_equal(cluster(frame.sample(frac=1), list(frame), 9).clusters, expected)


def test_kmeans_reaches_the_optimum_of_an_exhaustive_search():
    values = np.random.default_rng(0).lognormal(size=(8, 2))

    def compute_inertia(labels):
        return sum(values[labels == label].var(axis=0).sum() * (labels == label).sum() for label in set(labels))

    optimum = min(compute_inertia(np.array((0, *labels))) for labels in product(range(3), repeat=7))
    assert compute_inertia(fit_kmeans(values, 3)) == pytest.approx(optimum)


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
def test_kmeans_never_returns_an_empty_cluster_for_rows_that_differ_by_rounding():
    frame = pd.DataFrame({"x": np.repeat([1, 1 + 1e-13, 2, 2 + 1e-13], 5)})
    result = cluster(frame, "x", [2, 4])
    assert all(np.bincount(solution.labels).all() for solution in result.solutions) and result.fit["k"].is_unique


def test_lloyd_equals_scikit_learn_s_and_leaves_an_empty_cluster_empty():
    points = np.random.default_rng(0).normal(size=(500, 6))
    expected = KMeans(5, init=points[:5], n_init=1, tol=0).fit_predict(points)
    assert run_lloyd(points, points[:5].copy()).tolist() == expected.tolist()
    assert run_lloyd(np.array([[0.0], [1], [2], [9]]), np.array([[1.0], [50]])).tolist() == [0, 0, 0, 0]


def test_a_missing_value_is_an_exclusion_and_a_constant_is_reported(planted):
    planted.loc["t007", "b"] = np.nan
    result = cluster(planted.assign(c=planted["a"] * 0.1 / planted["a"]), ["a", "b", "c"], 3)
    assert result.exclusions.to_numpy().tolist() == [["t007", "b is missing"]]
    assert result.clusters["cluster"].tolist() == planted["truth"].drop("t007").tolist()
    assert result.notes == ["c is the same in every row, so it was dropped."]


def test_too_many_clusters_are_rejected(planted):
    with pytest.raises(TractlineError, match="only 3 rows differ"):
        cluster(planted, ["truth"], 4)
    with pytest.raises(TractlineError, match="there are only 2 rows"):
        cluster(planted.head(2), ["a"], 3)


@pytest.mark.parametrize("method", ["kmeans", "ward"])
def test_k_is_chosen_from_a_range_by_scores_that_equal_scikit_learn_s(planted, method):
    result = cluster(planted, ["a", "b"], [2, 6], method)
    assert result.fit["k"].tolist() == [2, 3, 4, 5, 6] and result.fit["chosen"].tolist() == [0, 1, 0, 0, 0]
    assert result.notes == ["Chose k = 3, which has the highest silhouette from 2 to 6."]
    z, best = (planted[["a", "b"]] - planted[["a", "b"]].mean()) / planted[["a", "b"]].std(), result.fit.iloc[1]
    assert best["silhouette"] == pytest.approx(silhouette_score(z, planted["truth"]))
    assert best["pseudo_f"] == pytest.approx(calinski_harabasz_score(z, planted["truth"]))
    assert best["kept"] + best["lost"] == pytest.approx(2 * 99)


def test_a_range_ends_where_the_distinct_rows_do(planted):
    result = cluster(planted, ["truth"], range(2, 6), "ward")
    assert result.chosen.k == 3 and "for k = 4, 5." in result.notes[0]
    assert result.fit["kept_share"].iloc[-1] == pytest.approx(1) and np.isnan(result.fit["pseudo_f"].iloc[-1])


@given(st.integers(2, 700), st.integers(1, 4), st.integers(0, 99))
def test_ward_s_tree_equals_scipy_s(size, width, seed):
    values = np.random.default_rng(seed).normal(size=(size, width))
    values[: size // 4] = values[0]
    frame, k = pd.DataFrame(values).add_prefix("v"), min(5, size - size // 4)
    result, tree = cluster(frame, list(frame), k, "ward", standardize=False), linkage(values, "ward")
    np.testing.assert_allclose(result.merges["loss"], tree[:, 2] ** 2 / 2, atol=1e-10)
    assert adjusted_rand_score(result.clusters["cluster"], fcluster(tree, k, "maxclust")) == 1


def test_ward_s_losses_add_up_to_the_sum_of_squares_among_many_ties():
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 7, (900, 3)), columns=list("abc"))
    merges = cluster(frame, list(frame), 4, "ward").merges
    assert merges["loss"].sum() == pytest.approx(3 * 899) and merges["absorbed"].is_unique


def test_leading_components_are_clustered_unscaled():
    random = np.random.default_rng(5)
    frame = pd.DataFrame(random.normal(size=(80, 5)) @ random.normal(size=(5, 5)), columns=list("abcde"))
    peer = PCA(0.8).fit_transform((frame - frame.mean()) / frame.std())
    expected = fcluster(linkage(peer, "ward"), 4, "maxclust")
    for components in (0.8, peer.shape[1]):
        result = cluster(frame, list(frame), 4, "ward", components=components)
        assert adjusted_rand_score(result.clusters["cluster"], expected) == 1
        assert result.notes[0].startswith(f"Used {peer.shape[1]} components of 5")


def test_profiles_are_in_the_variables_original_units_and_labels_describe_them():
    kinds = [(90e3, 47, 200), (40e3, 31, 3500), (55e3, 39, 2100)]
    frame = pd.DataFrame(np.repeat(kinds, [5, 4, 3], axis=0), columns=["median_income", "median_age", "pop_density"])
    result = cluster(frame.assign(people=10), list(frame), 3, population="people")
    assert result.summaries["label"].tolist() == [
        "high income, low density, older",
        "younger, high density, low income",
        "low income",
    ]
    assert result.summaries["population"].tolist() == [50, 40, 30]
    np.testing.assert_allclose(result.profiles["mean"], np.ravel(kinds))
    np.testing.assert_allclose(result.profiles["z_score"][:3], ((frame - frame.mean()) / frame.std()).iloc[0])
    assert cluster(pd.DataFrame({"x": np.arange(40.0)}), "x", 8).summaries["label"].is_unique


def test_the_southern_counties_give_the_published_attribute_clusters(data):
    source, names = data / "published/southern_counties", ["ppersonspo", "p65plus", "pblack_1", "phisp", "RUCC"]
    counties = gpd.read_file(source / "southern_counties.shp", ignore_geometry=True).set_index("GEOID")[names]
    # R's ward.D works on unsquared distances. These points lie at the square roots of the counties' distances.
    centering = np.eye(501) - 1 / 501
    lengths, axes = np.linalg.eigh(-centering @ squareform(pdist(counties)) @ centering / 2)
    points = pd.DataFrame(axes * np.sqrt(lengths.clip(0)), counties.index).add_prefix("axis")
    labels = cluster(points, list(points), 4, "ward", standardize=False).clusters["cluster"].factorize()[0] + 1
    assert labels.tolist() == pd.read_csv(source / "reference_by_county.csv")["attribute_cluster"].tolist()
    figures = {f"size/{number}": size for number, size in enumerate(np.bincount(labels))}
    figures |= {f"mean/{n}/{name}": mean for (n, name), mean in counties.groupby(labels).mean().stack().items()}
    assert_reproduced(source, {"ward_attributes": figures})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(method="wards"), 'Did you mean "ward"'),
        (dict(method="ward", min_size=5), "ward takes no min_size.*constrained_ward"),
        (dict(method="skater"), "Pass a GeoDataFrame"),
        (dict(components=1.5), "a number of components"),
        (dict(components=1, standardize=False), "standardized variables"),
        (dict(k=[2, 3, 4]), "the lowest and the highest"),
    ],
)
def test_invalid_arguments_raise_a_specific_error(planted, options, message):
    with pytest.raises(TractlineError, match=message):
        cluster(planted, ["a", "b"], **{"k": 3} | options)
