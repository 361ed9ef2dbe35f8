"""A connected, symmetric graph of a region whose weights may have several connected components."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import shapely
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from tractline.errors import format_count, format_examples
from tractline.methods.weights import Weights, symmetrize_edges


@dataclass(frozen=True)
class ConnectedGraph:
    """`weights`, made symmetric and connected.

    `edges` is the binary matrix. `bridges` holds the index pairs that were added to join the components.
    """

    weights: Weights
    edges: sparse.csr_array
    bridges: np.ndarray

    @property
    def has_added_edges(self) -> bool:
        return self.edges.nnz > self.weights.adjacency.nnz

    @property
    def notes(self) -> list[str]:
        ids, islands = self.weights.ids, self.weights.islands
        notes = []
        if len(islands) and len(ids) > 1:
            count = format_count(len(islands), "island")
            notes.append(f"Joined {count} to the nearest tract: {format_examples(ids[islands])}.")
        if len(self.bridges):
            added = format_examples(f"{ids[a]} to {ids[b]}" for a, b in self.bridges)
            component_count = len(self.bridges) + 1
            notes.append(f"Joined {component_count:,} connected components by their shortest edges: {added}.")
        return notes

    def to_table(self) -> pd.DataFrame:
        """Return the rows of `neighbors`, where `island` marks every added edge."""
        ids, original = self.weights.ids, self.weights.edges
        table = replace(self.weights, edges=self.edges).to_table()
        rows, columns = (ids.get_indexer(table[side]) for side in ("geoid", "neighbor"))
        return table.assign(island=(original + original.T)[rows, columns] == 0 if len(table) else False)


def connect_components(weights: Weights) -> ConnectedGraph:
    """Symmetrize `weights`, and join its components by the shortest edges between their geometries."""
    edges = symmetrize_edges(weights.adjacency)
    count, label = connected_components(edges, directed=False)
    bridges, initial_label = [], label.copy()
    # Boruvka's algorithm: each round joins every component to its nearest, which at least halves their number.
    while count > 1:
        for a, b in _find_shortest_edges(weights.geometries.to_numpy(), label, initial_label):
            if label[a] != label[b]:
                label[label == label[a]] = label[b]
                bridges.append(sorted((a, b)))
                count -= 1
        label = np.unique(label, return_inverse=True)[1]
    pairs = np.array(sorted(bridges), dtype=int).reshape(-1, 2)
    return ConnectedGraph(weights, edges + build_symmetric_matrix(pairs[:, 0], pairs[:, 1], 1.0, len(label)), pairs)


def build_symmetric_matrix(
    first: np.ndarray, second: np.ndarray, values: np.ndarray | float, size: int
) -> sparse.csr_array:
    """Return the matrix with `values` at both (`first`, `second`) and (`second`, `first`)."""
    half = sparse.csr_array((np.broadcast_to(values, len(first)), (first, second)), shape=(size, size))
    return (half + half.T).tocsr()


def get_edge_endpoints(edges: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Return the endpoints of each edge of a symmetric matrix once, the lower index first."""
    first = np.repeat(np.arange(edges.shape[0]), np.diff(edges.indptr))
    upper = first < edges.indices
    return first[upper], edges.indices[upper].astype(int)


def _find_shortest_edges(shapes: np.ndarray, label: np.ndarray, initial_label: np.ndarray) -> np.ndarray:
    """Return the shortest edge out of each component but the largest, shortest first.

    `label` holds each node's current component, and `initial_label` its component before any edge was added.
    """
    # The distance between bounding boxes is a cheap lower bound, which prunes most geometries.
    boxes = shapely.envelope(shapes)
    box_edges = _find_nearest_edges(boxes, label, _select_candidates(shapes, label, initial_label))
    best = box_edges.drop_duplicates("label")
    limit = pd.Series(shapely.distance(shapes[best["start"]], shapes[best["end"]]), best["label"])
    radius = limit.reindex(label).to_numpy() * (1 + 1e-9) + 1e-12
    sources = np.unique(box_edges["start"][box_edges["distance"] <= radius[box_edges["start"]]])
    source_index, end = shapely.STRtree(boxes).query(boxes[sources], "dwithin", radius[sources])
    is_between = label[sources[source_index]] != label[end]
    start, end = sources[source_index][is_between], end[is_between]
    exact = pd.DataFrame({"distance": shapely.distance(shapes[start], shapes[end]), "start": start, "end": end})
    exact = exact.assign(label=label[start]).sort_values(["distance", "start", "end"])
    return exact.drop_duplicates("label")[["start", "end"]].to_numpy()


def _select_candidates(shapes: np.ndarray, label: np.ndarray, initial_label: np.ndarray) -> np.ndarray:
    """Return the mask of the geometries that may be their component's nearest to another, except in the largest."""
    bounds, is_candidate = np.asfortranarray(shapely.bounds(shapes)), label != np.bincount(label).argmax()
    # Pruning a component takes a few passes over all geometries, so it is done only for large ones.
    large_labels = np.flatnonzero(np.bincount(initial_label) > len(initial_label) / 500)
    large = [np.flatnonzero(initial_label == component) for component in large_labels]
    large, limit = [rows for rows in large if is_candidate[rows[0]]], np.full(label.max() + 1, np.inf)
    for rows in large:
        # Alternating nearest-neighbor searches find a short edge, which is an upper bound on the shortest.
        component = label[start := rows[0]]
        for _ in range(2):
            end = np.where(label == component, np.inf, _compute_gaps(bounds, bounds[[start]])).argmin()
            start = rows[_compute_gaps(bounds[rows], bounds[[end]]).argmin()]
        limit[component] = min(limit[component], shapely.distance(shapes[start], shapes[end]) * (1 + 1e-9))
    for rows in large:
        component = label[rows[0]]
        others = (label != component) & (_compute_gaps(bounds, bounds[rows]) <= limit[component])
        is_candidate[rows] = others.any() and _compute_gaps(bounds[rows], bounds[others]) <= limit[component]
    return is_candidate


def _compute_gaps(bounds: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the distance from each box in `bounds` to the bounding box of all `others`."""
    low, high = others[:, :2].min(axis=0), others[:, 2:].max(axis=0)
    return np.sqrt((np.maximum(bounds[:, :2] - high, low - bounds[:, 2:]).clip(0) ** 2).sum(axis=1))


def _find_nearest_edges(shapes: np.ndarray, label: np.ndarray, is_source: np.ndarray) -> pd.DataFrame:
    """Return edges, shortest first, that include the one from each source to its nearest in another component."""
    tables = []
    # Any two labels differ in some bit, so two trees per bit cover all pairs of components.
    for bit in range(int(label.max()).bit_length()):
        is_set = (label >> bit) % 2 == 1
        for side in (is_set, ~is_set):
            starts, others = np.flatnonzero(side & is_source), np.flatnonzero(~side)
            if len(starts):
                tree = shapely.STRtree(shapes[others])
                (start, end), distance = tree.query_nearest(shapes[starts], return_distance=True)
                tables.append(pd.DataFrame({"distance": distance, "start": starts[start], "end": others[end]}))
    edges = pd.concat(tables, ignore_index=True).sort_values(["distance", "start", "end"])
    return edges.assign(label=label[edges["start"]])
