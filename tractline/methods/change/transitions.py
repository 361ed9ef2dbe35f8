"""One clustering of all the vintages together, and how tracts move between its clusters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tractline.census.margins import Z_90
from tractline.errors import TractlineError, validate_choice
from tractline.methods.change import SURVEY_YEARS, compute_disjoint_share, list_vintage_pairs
from tractline.methods.change.space_time import Frames, Nodes, select_nodes
from tractline.methods.clustering import CLUSTERING_METHODS
from tractline.methods.clustering.analysis import cluster
from tractline.methods.clustering.description import build_cluster_labels
from tractline.methods.weights import Weights

#: The number of simulated pairs of surveys behind `noise_share`.
_SIMULATION_COUNT = 30


@dataclass(frozen=True)
class Transitions:
    """The tables of `cluster_over_time`. `clusters` has `vintage`, `geoid`, `cluster` and `label`."""

    clusters: pd.DataFrame
    matrix: pd.DataFrame
    profiles: pd.DataFrame
    fit: pd.DataFrame
    exclusions: pd.DataFrame
    notes: list[str]


def cluster_over_time(
    frames: Frames,
    variables: Sequence[str],
    k: int | Sequence[int],
    method: str = "kmeans",
    *,
    where: str | None = None,
    weights: Weights | None = None,
    margins: Frames | None = None,
    survey_years: int = SURVEY_YEARS,
    **options: Any,
) -> Transitions:
    """Partition the rows of all vintages into `k` clusters. Regions need `weights`, and are contiguous in time too.

    Variables are standardized over all vintages at once, so a region-wide trend moves tracts between clusters.
    With each vintage's 90% `margins`, the matrix of a typology also has `noise_share`.
    """
    validate_choice("method", method, CLUSTERING_METHODS)
    traits = CLUSTERING_METHODS[method]
    if traits.makes_regions and not weights:
        raise TractlineError(f"{method} makes regions, which need weights. Pass those of the panel's tracts.")
    nodes = select_nodes(frames, variables, are_counts=traits.takes_counts, where=where, weights=weights)
    graph = nodes.build_connected_graph(weights) if weights else None
    result = cluster(nodes.rows, variables, k, method, weights=graph, **options)
    numbers = result.clusters.set_index("geoid")["cluster"][nodes.rows.index].to_numpy()
    labels = np.array(build_cluster_labels(result.profiles, traits.takes_counts))
    clusters = nodes.keys.assign(cluster=numbers, label=labels[numbers - 1])
    matrix = build_transition_matrix(clusters)
    if margins and not (traits.makes_regions or traits.takes_counts or options.get("components")):
        errors = pd.concat(margins[year].reindex_like(rows) for year, rows in nodes.by_vintage.items()) / Z_90
        if (errors > 0).any(axis=None):
            scale = nodes.rows.std().replace(0, np.inf).to_numpy() if options.get("standardize", True) else 1.0
            points, noise = nodes.rows.to_numpy() / scale, errors.fillna(0).to_numpy() / scale
            matrix["noise_share"] = _simulate_noise_shares(nodes, points, noise, numbers - 1, survey_years)
    return Transitions(clusters, matrix, result.profiles, result.fit, nodes.exclusions, result.notes)


def _simulate_noise_shares(
    nodes: Nodes, points: np.ndarray, errors: np.ndarray, labels: np.ndarray, survey_years: int
) -> np.ndarray:
    """Return the cells of the transition matrices under no true change, in the order of `build_transition_matrix`.

    The later vintage's `points` are the truth. Each pair of surveys adds both vintages' normal `errors`, correlated
    by their shared years, and assigns each tract to the nearest cluster mean.
    """
    centers, rng, shares = pd.DataFrame(points).groupby(labels).mean().to_numpy(), np.random.default_rng(0), []
    rows, k = nodes.keys.reset_index().pivot(index="geoid", columns="vintage", values="index"), len(centers)
    for first, last in list_vintage_pairs(rows.columns):
        before, after = rows[[first, last]].dropna().to_numpy(int).T
        disjoint, counts = compute_disjoint_share(last - first, survey_years), np.zeros(k * k)
        for _ in range(_SIMULATION_COUNT):
            shared, *independent = rng.standard_normal((3, *points[after].shape))
            noise = np.sqrt(1 - disjoint) * shared + np.sqrt(disjoint) * np.array(independent)
            surveys = points[after] + errors[np.array([before, after])] * noise
            start, end = ((centers**2).sum(axis=1) - 2 * surveys @ centers.T).argmin(axis=2)
            counts += np.bincount(start * k + end, minlength=k * k)
        totals = np.repeat(counts.reshape(k, k).sum(axis=1), k)
        shares.append(counts / np.where(totals > 0, totals, np.nan))
    return np.concatenate(shares)


def build_transition_matrix(clusters: pd.DataFrame) -> pd.DataFrame:
    """Return every cell for each pair of compared vintages, over the tracts that have a cluster in both."""
    wide, k = clusters.pivot(index="geoid", columns="vintage", values="cluster"), int(clusters["cluster"].max())
    before, after = np.indices((k, k)).reshape(2, -1) + 1
    tables = []
    for first, last in list_vintage_pairs(wide.columns):
        start, end = wide[[first, last]].dropna().to_numpy(int).T - 1
        table = pd.DataFrame({"from_vintage": first, "vintage": last, "from_cluster": before, "cluster": after})
        table["tracts"] = np.bincount(start * k + end, minlength=k * k)
        tables.append(table.assign(share=table["tracts"] / table.groupby("from_cluster")["tracts"].transform("sum")))
    return pd.concat(tables, ignore_index=True)
