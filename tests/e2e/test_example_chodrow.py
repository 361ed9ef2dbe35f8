"""examples/chodrow, compared with the vignette's figures and independently computed values."""

import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from tests.support.published import assert_differs, assert_reproduced, copy_example, query_pairs, read_published_figures
from tests.support.verification import assert_verified

EXTRA_SECTIONS = """
[transitions.range]
method = "information"
variables = ["Asian", "Black", "Hispanic", "Other", "White"]
weights = "rook"
k = [2, 15]
"""


@pytest.fixture(scope="module")
def detroit(data, tmp_path_factory):
    directory, source = copy_example(tmp_path_factory, "chodrow", EXTRA_SECTIONS), data / "published/detroit"
    race = pd.read_parquet(source / "race.parquet")
    populated = race.groupby(["tract", "t"])["n"].sum().groupby("tract").max() > 100
    race[race["tract"].map(populated)].to_csv(directory.path / "data/race.csv", index=False)
    # The published tensors are in the vignette's kilometers, with its error in the cosine. So the map is drawn in them.
    tracts, projection = gpd.read_parquet(source / "tracts.parquet"), "+proj=eqc +lat_ts=42.3 +datum=WGS84 +units=m"
    transformed = shapely.transform(
        tracts.geometry.to_numpy(), lambda x, y: (111e3 * x * np.cos(y / 360), 111e3 * y), interleaved=False
    )
    gpd.GeoDataFrame(tracts[["GEOID"]], geometry=transformed, crs=projection).to_file(
        directory.path / "data/tracts.gpkg"
    )
    directory.edit("[regions.detroit]", f'[regions.detroit]\nprojection = "{projection}"').run()
    directory.source, directory.reference = source, json.loads((source / "reference.json").read_text())
    return directory


def test_detroit_s_counts_graph_and_spectrum(detroit):
    people = query_pairs(detroit, "SELECT concat_ws('/', 'total', geoid, vintage), population FROM local_segregation")
    graph = detroit.sql("FROM information_graph WHERE vintage = 2010")
    size = {"nodes": len({*graph["geoid"], *graph["neighbor"]}), "edges": len(graph)}
    assert_reproduced(detroit.source, {"data": people, "graph_2010": size})
    spectrum = detroit.sql("FROM information_spectrum WHERE vintage = 2010 ORDER BY k")
    expected = detroit.reference["laplacian_2010_sigma_20"]["smallest_eigenvalues_path_affinity"]
    np.testing.assert_allclose(spectrum["eigenvalue"][:12], expected, 1e-6)
    published = [figure["published"] for figure in read_published_figures(detroit.source)["spectrum_2010"].values()]
    assert_differs("The spectrum's widest gaps come after", published, spectrum.query("gap_rank <= 3")["k"])


def test_detroit_s_merges_equal_the_published_losses_and_the_reference(detroit):
    reference, where = detroit.reference["agglomerative_2010"], "WHERE clustering = 'merged' AND vintage = 2010"
    assert detroit.sql(f"FROM cluster_summaries {where}")["tracts"].tolist() == reference["cluster_sizes"]["7"]
    merges = detroit.sql(f"FROM cluster_merges {where}").set_index("k")
    loss, kept = merges["loss"], merges["kept"]
    assert loss.sum() == pytest.approx(reference["mutual_information"])
    assert {k: kept[int(k)] for k in reference["information_kept"]} == pytest.approx(reference["information_kept"])
    losses = {"last_merge_loss": loss[1], "last_minus_eighth_last_loss": loss[1] - loss[8]}
    assert_reproduced(detroit.source, {"later_agglomerative_2010": losses})
    assert_differs("Nats that seven regions keep, and of how many", [*losses.values()][::-1], [kept[7], loss.sum()])


def test_detroit_s_tensor_of_1990_is_the_published_one(detroit):
    result = detroit.sql("FROM space_time_metric").set_index(["geoid", "vintage"])
    entries = result.loc["26163500100", 1990].filter(like="g_")
    tensor = {f"g/26163500100/1990/{name[2:]}": value for name, value in entries.items()}
    assert_reproduced(detroit.source, {"later_metric_kl_1990_2010": tensor})
    np.testing.assert_allclose(result["trace"], result["g_xx"] + result["g_yy"])


def test_the_column_that_names_the_tracts_is_not_a_variable(detroit):
    variables = detroit.sql("SELECT DISTINCT variable FROM panel ORDER BY 1")["variable"]
    assert variables.tolist() == ["Asian", "Black", "Hispanic", "Other", "White"]


def test_detroit_s_information_clusters_over_time_equal_the_reference(detroit):
    reference = detroit.reference["agglomerative_1990_2010"]
    sizes = detroit.sql(
        "SELECT count(*) FROM panel_clusters WHERE clustering = 'merged_over_time' GROUP BY cluster ORDER BY cluster"
    )
    assert sizes.squeeze().tolist() == reference["cluster_sizes"]["10"]
    fit = detroit.sql("FROM panel_cluster_fit WHERE clustering = 'range'").set_index("k")
    assert {k: fit["kept"][int(k)] for k in reference["information_kept"]} == pytest.approx(
        reference["information_kept"]
    )
    assert (fit["kept"] + fit["lost"]).tolist() == pytest.approx([reference["mutual_information"]] * 14)


def test_detroit_s_spectral_regions_are_contiguous_in_space_and_time(detroit):
    nodes = detroit.sql("FROM panel_clusters WHERE clustering = 'spectral_over_time' ORDER BY vintage, geoid")
    ids = pd.Index(nodes["geoid"].unique())
    rook = detroit.sql("FROM neighbors WHERE weights = 'rook' AND vintage = 2010 AND analysis IS NULL")
    space = sparse.coo_array((np.ones(len(rook)), (ids.get_indexer(rook["geoid"]), ids.get_indexer(rook["neighbor"]))))
    edges = sparse.triu(sparse.coo_array(sparse.kronsum(space, sparse.eye_array(3, k=1)).toarray()))
    labels = nodes["cluster"].to_numpy()
    assert {"nodes": len(nodes), "edges": edges.nnz} == detroit.reference["graph_1990_2010"]
    edges.data = labels[edges.row] == labels[edges.col]
    edges.eliminate_zeros()
    assert connected_components(edges, directed=False)[0] == len(set(labels)) == 15
    cells = detroit.sql(
        "FROM transitions WHERE clustering = 'spectral_over_time' AND from_vintage = 1990 AND vintage = 2010"
    )
    crossed = pd.crosstab(labels[:606], labels[-606:]).stack()
    assert cells.set_index(["from_cluster", "cluster"])["tracts"][crossed.index].tolist() == crossed.tolist()


def test_the_peers_verify_the_results(detroit):
    assert_verified(detroit, "queen", "rook")
