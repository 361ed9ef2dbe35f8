"""Compare k-means clusters with scikit-learn's."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

from tractline.verification.comparisons import Comparison, Peer, skip_method
from tractline.verification.results import PartitionResults
from tractline.warehouse.lineage import LineageRecord

#: Rounding can lead a search to another local optimum, whose sum of squares may be lower by this share.
_OPTIMUM_TOLERANCE = 0.01


def verify_clusters(results: PartitionResults, record: LineageRecord) -> Iterator[Comparison]:
    if record.settings["method"] != "kmeans":
        yield skip_method(record.settings["method"])
        return
    peer, variables = Peer("scikit-learn", "kmeans"), _read_variables(results, record)
    labels = results.read_rows("clusters", clustering=record.label).set_index("geoid")["cluster"]
    if mismatch_count := len(variables.index.symmetric_difference(labels.index)):
        yield peer.compare_count("rows", mismatch_count, "rows")
        return
    labels, points = labels[variables.index].to_numpy(), _scale_variables(variables, record)
    centers = pd.DataFrame(points).groupby(labels).mean()
    refit = KMeans(len(centers), init=centers.to_numpy(), n_init=1, tol=0).fit(points)
    distances = refit.transform(points)
    stored_distances = distances[np.arange(len(points)), centers.index.get_indexer(labels)]
    total = np.sum(points**2)
    is_moved = stored_distances > distances.min(axis=1) + 1e-6 * np.sqrt(total / len(points))
    yield peer.compare_count("cluster", int(is_moved.sum()), "rows")
    fit = results.read_rows("cluster_fit", clustering=record.label).query("chosen")
    lost = fit["lost"].item() if len(fit) == 1 else np.nan
    yield peer.compare_values("lost", lost, refit.inertia_, 1e-8, "share of the variation", total)
    best = KMeans(len(centers), n_init=25, tol=0, random_state=0).fit(points).inertia_
    scale = max(best, 1e-9 * total)
    yield peer.compare_values("optimum", max(lost, best), best, _OPTIMUM_TOLERANCE, scale=scale)
    means = variables.groupby(labels).mean().stack()
    profiles = results.read_rows("cluster_profiles", clustering=record.label).set_index(["cluster", "variable"])
    sizes = variables.abs().max()[means.index.get_level_values(1)]
    yield peer.compare_values("mean", profiles["mean"], means, 1e-9, "share of the largest value", sizes)


def _read_variables(results: PartitionResults, record: LineageRecord) -> pd.DataFrame:
    """Return the clustered variables, or local coefficients, of the tracts that the clustering does not exclude."""
    rows, settings = results.read_variables(record), record.settings
    if not settings["model"]:
        return rows[settings["variables"]].astype(float)
    local = results.read_rows("local_coefficients", model=settings["model"], estimator=settings["estimator"])
    table = local.pivot(index="geoid", columns="term", values="estimate")
    terms = settings["variables"] or [term for term in table if term != "Intercept"] or list(table)
    return table[terms].add_suffix(" coefficient").reindex(rows.index)


def _scale_variables(variables: pd.DataFrame, record: LineageRecord) -> np.ndarray:
    components = record.settings["components"]
    varying = variables.loc[:, variables.max() - variables.min() > 1e-12 * variables.abs().max()]
    centered = varying - varying.mean()
    points = (centered / varying.std() if record.settings["standardize"] or components else centered).to_numpy()
    if components:
        count = components if components < 1 else min(int(components), *points.shape)
        return PCA(count, svd_solver="full").fit_transform(points)
    return points
