"""Tracts in each vintage as the nodes of one graph, and the information metric on it (Chodrow's compx)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from tractline.errors import TractlineError, prefix_errors
from tractline.methods.connectivity import build_symmetric_matrix, connect_components
from tractline.methods.sample import Sample, is_among
from tractline.methods.segregation import metric
from tractline.methods.segregation.counts import select_group_counts
from tractline.methods.segregation.spatial import compute_centroids_km
from tractline.methods.weights import Weights

#: Each vintage's variables on the panel's tracts, indexed by identifier.
Frames = Mapping[int, pd.DataFrame]


@dataclass(frozen=True)
class Nodes:
    """The rows that an analysis uses, in the order of their vintages and then of their identifiers."""

    by_vintage: dict[int, pd.DataFrame]
    exclusions: pd.DataFrame

    @cached_property
    def keys(self) -> pd.DataFrame:
        """Each node's `vintage` and `geoid`."""
        keys = [pd.DataFrame({"vintage": vintage, "geoid": rows.index}) for vintage, rows in self.by_vintage.items()]
        return pd.concat(keys, ignore_index=True)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """All the rows, under names such as `1990:26163500100`."""
        names = self.keys["vintage"].astype(str) + ":" + self.keys["geoid"].astype(str)
        return pd.concat(self.by_vintage.values()).set_axis(pd.Index(names))

    def build_graph(self, weights: Weights, get_edges: Callable[[Weights], sparse.csr_array]) -> Weights:
        """Return each vintage's edges, plus one from each tract to itself in the next vintage that has it."""
        layers = [weights.select_rows(rows.index) for rows in self.by_vintage.values()]
        following = pd.Series(self.keys.index).groupby(self.keys["geoid"]).shift(-1).dropna()
        temporal = build_symmetric_matrix(following.index.to_numpy(), following.to_numpy(int), 1.0, len(self.keys))
        spatial = sparse.block_diag([get_edges(layer) for layer in layers], format="csr")
        geometries = weights.geometries.loc[self.keys["geoid"]].set_axis(self.rows.index)
        return Weights(geometries, sparse.csr_array(spatial + temporal))

    def build_connected_graph(self, weights: Weights) -> Weights:
        """Return the graph on which regions are contiguous, with each vintage's components joined."""
        return self.build_graph(weights, lambda layer: connect_components(layer).edges)


def select_nodes(
    frames: Frames, variables: Sequence[str], *, are_counts: bool, where: str | None, weights: Weights | None = None
) -> Nodes:
    """Return each vintage's rows that meet `where`, have `variables`, and are nodes of `weights` if given."""
    kept, exclusions = {}, []
    for vintage, frame in sorted(frames.items()):
        with prefix_errors(f"in {vintage}"):
            sample = Sample(frame)
            sample.filter_rows(where)
            if weights:
                sample.exclude(~is_among(sample.frame.index, weights.ids), "it has no geometry")
            sample.require(variables)
            kept[vintage] = (
                select_group_counts(sample, variables) if are_counts else sample.get_numeric_columns(variables)
            )
            if kept[vintage].empty:
                raise sample.build_too_few_rows_error("each vintage needs at least one")
        exclusions.append(sample.exclusions.assign(vintage=vintage))
    return Nodes(kept, pd.concat(exclusions, ignore_index=True))


def compute_space_time_metric(
    frames: Frames,
    groups: Sequence[str],
    weights: Weights,
    *,
    where: str | None = None,
    divergences: Sequence[str] = ("kl",),
    bandwidth_km: float | None = None,
    smooth: bool = True,
    smoothing_km: float | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each node's 3 x 3 tensor in kilometers and years, and the exclusions.

    The options are those of a `[space_time.<name>]` section. Time adds no distance to the kernels.
    """
    nodes = select_nodes(frames, groups, are_counts=True, where=where, weights=weights)
    graph = nodes.build_graph(weights, lambda layer: layer.edges)
    counts, points = nodes.rows.to_numpy(), compute_centroids_km(graph.geometries)
    kernel = metric.compute_gaussian_weights(graph.edges, points, bandwidth_km)
    slopes = metric.estimate_slopes(counts, np.c_[points, nodes.keys["vintage"]], kernel)
    if (degenerate := np.isnan(slopes).any(axis=(1, 2))).all():
        raise TractlineError(
            "the metric needs neighbors in two directions and in another vintage, and no tract has them. "
            "Use other weights, or a wider bandwidth_km."
        )
    excluded = [nodes.keys[degenerate].assign(reason="it lacks neighbors in two directions, or in another vintage")]
    smoothing = metric.compute_smoothing_weights(graph.edges, points, smoothing_km or bandwidth_km) if smooth else None
    tables = []
    for divergence in divergences:
        g = metric.compute_tensors(counts, slopes, divergence, smoothing)
        table = metric.build_metric_table(g).assign(g_xt=g[:, 0, 2], g_yt=g[:, 1, 2], g_tt=g[:, 2, 2])
        undefined = table["trace"].isna()
        cause = f"left out of the {divergence} metric only: without smoothing, it lacks a neighbor's group"
        excluded.append(nodes.keys[undefined].assign(reason=cause))
        tables.append(nodes.keys.join(table).assign(divergence=divergence)[~undefined])
    exclusions = pd.concat([nodes.exclusions, *excluded]).drop_duplicates(["vintage", "geoid"])
    return pd.concat(tables, ignore_index=True), exclusions
