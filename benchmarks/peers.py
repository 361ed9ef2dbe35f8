"""Each feature in the fastest installed peer library. Like Tractline's, each call starts from the GeoDataFrame."""

import geopandas as gpd
import numpy as np
import shapely

from benchmarks.regions import GROUPS, OUTCOME, PREDICTORS


def _build_arrays(tracts, terms=9):
    return np.log(tracts[[OUTCOME]].to_numpy()), _standardize(tracts, PREDICTORS[:terms])


def _standardize(tracts, names=(OUTCOME, *PREDICTORS)):
    values = tracts[list(names)].to_numpy(float)
    return (values - values.mean(axis=0)) / values.std(axis=0, ddof=1)


def _compute_centroids(tracts):
    return tracts.to_crs("EPSG:5070").centroid.get_coordinates().to_numpy()


def build_contiguity(tracts, kind="queen"):
    import pygeoda

    return getattr(pygeoda, f"{kind}_weights")(pygeoda.open(tracts.reset_index(drop=True)))


def build_knn(tracts):
    from libpysal.weights import KNN

    return KNN(_compute_centroids(tracts), 8, silence_warnings=True)


def build_distance_band(tracts, km):
    from libpysal.graph import Graph

    return Graph.build_distance_band(_compute_centroids(tracts), 1000 * km)


def _build_weights(tracts):
    from libpysal.weights import Queen

    is_points = tracts.geom_type.iloc[0] == "Point"
    weights = build_knn(tracts) if is_points else Queen.from_dataframe(tracts, use_index=False, silence_warnings=True)
    weights.transform = "r"
    return weights


def fit_spreg(tracts, model, **options):
    import spreg

    return getattr(spreg, model)(*_build_arrays(tracts), w=_build_weights(tracts), **options)


def fit_shrinkage(tracts, model):
    from sklearn import linear_model

    y, x = _build_arrays(tracts)
    options = {"alphas": len(y) * np.logspace(-6, 3, 91)} if model == "RidgeCV" else {"cv": 10, "eps": 1e-4}
    return getattr(linear_model, model)(**options).fit(x, y.ravel())


def fit_gwr(tracts, terms=9, **options):
    return search_and_fit((_compute_centroids(tracts), *_build_arrays(tracts, terms)), **options)


def search_and_fit(inputs, multi=False, **kernel):
    from mgwr.gwr import GWR, MGWR
    from mgwr.sel_bw import Sel_BW

    selector = Sel_BW(*inputs, multi=multi, n_jobs=1, **kernel)
    bandwidth = selector.search()
    return (MGWR(*inputs, selector, n_jobs=1) if multi else GWR(*inputs, bandwidth, n_jobs=1, **kernel)).fit().bse


def compute_hot_spots(tracts):
    from esda import Moran_Local

    return Moran_Local(tracts[OUTCOME], _build_weights(tracts), permutations=9999, n_jobs=1, keep_simulations=False)


def compute_indices(tracts):
    from itertools import combinations

    from segregation.local import MultiLocalEntropy
    from segregation.multigroup import MultiInfoTheory
    from segregation.singlegroup import Dissim, Gini, Interaction, Isolation

    for pair in combinations(GROUPS, 2):
        table = tracts[list(pair)].assign(all=tracts[list(pair)].sum(axis=1))
        Dissim(table, pair[0], "all"), Gini(table, pair[0], "all")
    table = tracts[GROUPS].assign(all=tracts[GROUPS].sum(axis=1))
    for group in GROUPS:
        Isolation(table, group, "all"), Interaction(table, group, "all")
    return MultiInfoTheory(table, GROUPS), MultiLocalEntropy(table, GROUPS)


def compute_spatial_h(tracts, radii):
    from segregation.multigroup import MultiInfoTheory

    projected = tracts.to_crs("EPSG:5070")
    return [MultiInfoTheory(projected, GROUPS, distance=1000 * km, function="quartic") for km in radii]


def fit_kmeans(tracts, ks):
    from sklearn.cluster import KMeans
    from sklearn.metrics import silhouette_score

    values = _standardize(tracts)
    labelings = (KMeans(k, n_init=25, tol=0, random_state=0).fit_predict(values) for k in ks)
    return [silhouette_score(values, labels, sample_size=min(len(values), 2000)) for labels in labelings]


def fit_ward(tracts):
    from scipy.cluster.hierarchy import linkage

    return linkage(_standardize(tracts), "ward")


def fit_constrained_ward(tracts):
    from sklearn.cluster import AgglomerativeClustering

    return AgglomerativeClustering(8, connectivity=_build_weights(tracts).sparse).fit(_standardize(tracts))


def fit_skater(tracts):
    import pygeoda

    # pygeoda crashes on a disconnected graph, so use the Voronoi cells of the centroids, which are connected.
    cells = shapely.voronoi_polygons(shapely.MultiPoint(_compute_centroids(tracts)), ordered=True).geoms
    weights = build_contiguity(gpd.GeoDataFrame(geometry=list(cells)))
    return pygeoda.skater(8, weights, tracts[[OUTCOME, *PREDICTORS]].reset_index(drop=True), cpu_threads=1)
