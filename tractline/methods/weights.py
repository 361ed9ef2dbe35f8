"""Spatial weights: a neighbor graph keyed by row identifier."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy import sparse
from scipy.spatial import KDTree

from tractline.errors import TractlineError, format_count, format_examples, validate_choice
from tractline.methods.contiguity import (
    find_nearest_shapes,
    find_shared_edges,
    find_touching_pairs,
    validate_contiguity,
)
from tractline.methods.projection import (
    compute_centroids,
    estimate_meter_length,
    get_meter_length,
    project_for_distances,
)
from tractline.methods.sample import is_among, validate_unique_ids

if TYPE_CHECKING:
    from libpysal.graph import Graph

#: By default, polygons at most this many meters apart are contiguous.
TOLERANCE_M = 1.0
#: More edges than this would not fit in the memory of a typical workstation.
MAX_EDGES = 20_000_000


@dataclass(frozen=True)
class Weights:
    """A binary neighbor graph whose nodes are sorted by identifier.

    Attributes
    ----------
    nodes : GeoSeries or Index
        The projected geometries by identifier; only the identifiers for a libpysal graph given without geometry.
    edges : csr_array
        1 where the column's node is a neighbor of the row's, before islands are joined.
    k : int or None
        The number of nearest neighbors; None for every other kind.
    symmetric : bool
        Whether two nodes are neighbors when either is among the other's `k` nearest.
    """

    nodes: gpd.GeoSeries | pd.Index
    edges: sparse.csr_array
    k: int | None = None
    symmetric: bool = False

    @property
    def has_geometry(self) -> bool:
        """Whether `geometries` is available."""
        return isinstance(self.nodes, gpd.GeoSeries)

    @property
    def ids(self) -> pd.Index:
        """The identifiers, in the order of the matrices' rows."""
        return self.nodes.index if self.has_geometry else self.nodes

    @property
    def geometries(self) -> gpd.GeoSeries:
        """The projected geometries, indexed by identifier."""
        if not self.has_geometry:
            raise TractlineError("this analysis needs geometry. Pass a GeoDataFrame with a CRS and no null geometry.")
        return self.nodes

    @cached_property
    def points(self) -> np.ndarray:
        """The coordinates of the centroids, in the units of the projection."""
        return compute_centroids(self.geometries)

    @cached_property
    def islands(self) -> np.ndarray:
        """The indices of the nodes without a neighbor."""
        return np.flatnonzero(np.diff(self.edges.indptr) == 0)

    @cached_property
    def adjacency(self) -> sparse.csr_array:
        """`edges`, with each island joined in both directions to its nearest node."""
        if not len(self.islands) or len(self.ids) < 2:
            return self.edges
        if not self.has_geometry:
            raise TractlineError(
                f"the rows used include islands: {format_examples(self.ids[self.islands])}. "
                "Drop them, or pass a GeoDataFrame so that each is joined to its nearest row."
            )
        joins = build_edges(self.islands, find_nearest_shapes(self.geometries.to_numpy(), self.islands), len(self.ids))
        return self.edges.maximum(symmetrize_edges(joins))

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """W: the row-standardized `adjacency`."""
        adjacency = self.adjacency if self.adjacency.has_sorted_indices else self.adjacency.sorted_indices()
        counts = np.diff(adjacency.indptr)
        values = np.repeat(1 / counts.clip(1), counts)
        return sparse.csr_array((values, adjacency.indices, adjacency.indptr), adjacency.shape)

    @cached_property
    def elimination_order(self) -> np.ndarray:
        """The approximate minimum degree ordering of the nodes, which keeps the factors of I - rho W sparse."""
        import qdldl

        edges = symmetrize_edges(self.adjacency)
        dominant = sparse.triu(edges) + sparse.diags_array(1 + edges.sum(axis=1))
        # qdldl returns its ordering only with a factorization. SuperLU's own is slower to find, and to factorize in.
        return qdldl.Solver(sparse.csc_matrix(dominant), upper=True).factors()[2]

    def select_rows(self, ids: pd.Index) -> Weights:
        """Return the weights among `ids`: the `k` nearest neighbors among them, or else the induced subgraph."""
        keep = is_among(self.ids, pd.Index(ids))
        if keep.all():
            return self
        nodes = self.nodes[keep]
        edges = _build_knn_edges(nodes, self.k, self.symmetric) if self.k else self.edges[keep][:, keep]
        return replace(self, nodes=nodes, edges=edges)

    def to_graph(self) -> Graph:
        """Return `matrix`, which is row-standardized and has its islands joined, as a libpysal Graph."""
        from libpysal.graph import Graph

        return Graph.from_sparse(self.adjacency.sorted_indices(), self.ids).transform("R")

    def to_table(self) -> pd.DataFrame:
        """Return one row per edge: `geoid`, `neighbor`, `weight`, and whether it joins an `island`."""
        matrix, is_island = self.matrix, np.isin(np.arange(len(self.ids)), self.islands)
        rows, is_join = (
            np.arange(len(self.ids), dtype=np.int32).repeat(np.diff(matrix.indptr)),
            np.zeros(matrix.nnz, bool),
        )
        # An edge into an island is not a join if `edges` has it in that one direction.
        if len(candidates := np.flatnonzero(is_island[rows] | is_island[matrix.indices])):
            is_join[candidates] = self.edges[rows[candidates], matrix.indices[candidates]] == 0
        columns = {"geoid": self.ids.take(rows), "neighbor": self.ids.take(matrix.indices)}
        return pd.DataFrame(columns | {"weight": matrix.data.copy(), "island": is_join}, copy=False)

    @classmethod
    def from_table(
        cls, table: pd.DataFrame, geometries: gpd.GeoSeries, k: int | None, symmetric: bool = False
    ) -> Weights:
        """Return the weights whose `to_table()` is `table`."""
        is_edge = ~table["island"].to_numpy(bool)
        # Factorizing first looks up each identifier once, and creates no Python string for each edge.
        sides = (pd.factorize(table[side]) for side in ("geoid", "neighbor"))
        rows, columns = (geometries.index.get_indexer(ids).astype(np.int32)[codes][is_edge] for codes, ids in sides)
        return cls(geometries, build_edges(rows, columns, len(geometries)), k, symmetric)


def prepare_geometries(geometry: gpd.GeoSeries, projection: str | None = None) -> gpd.GeoSeries:
    """Return the non-null, non-empty geometries, projected and sorted by identifier."""
    return project_for_distances(geometry[~(geometry.isna() | geometry.is_empty)].sort_index(), projection)


def is_point_geometry(geometries: gpd.GeoSeries) -> bool:
    return bool((shapely.get_dimensions(geometries.to_numpy()) == 0).all())


def spatial_weights(
    tracts: gpd.GeoDataFrame | gpd.GeoSeries,
    kind: str | None = None,
    k: int | None = None,
    *,
    symmetric: bool = False,
    km: float | None = None,
    tolerance_m: float | None = None,
    projection: str | None = None,
) -> Weights:
    """Build spatial weights keyed by the index of `tracts`.

    Parameters
    ----------
    tracts : GeoDataFrame or GeoSeries
        Polygons or points with a CRS. Rows with a null or empty geometry are omitted.
    kind : {"queen", "rook", "knn", "distance"}, optional
        By default "distance" if `km` is given, "knn" if `k` is given or the geometries are points, and else "queen".
    k : int, optional
        The number of nearest neighbors for "knn"; 8 by default.
    symmetric : bool
        Whether "knn" links two rows when either is among the other's `k` nearest.
    km : float, optional
        The maximum distance between the centroids of neighbors for "distance".
    tolerance_m : float, optional
        The widest gap in meters between neighbors for "queen" and "rook"; 1 by default.
    projection : str, optional
        The CRS in which distances are measured; by default one fitted to `tracts`. It may distort them by up to 4%.

    Returns
    -------
    Weights
    """
    if not isinstance(getattr(tracts, "geometry", None), gpd.GeoSeries):
        raise TractlineError("weights need geometry. Pass a GeoDataFrame, or weights that were built from one.")
    validate_unique_ids(tracts.index)
    geometries = prepare_geometries(tracts.geometry, projection)
    kind = kind or ("distance" if km else "knn" if k or is_point_geometry(geometries) else "queen")
    k = k or get_default_k(geometries)
    return build_weights(geometries, kind, k, symmetric=symmetric, km=km, tolerance_m=tolerance_m)


def get_default_k(geometries: gpd.GeoSeries) -> int:
    return max(1, min(8, len(geometries) - 1))


def build_weights(
    geometries: gpd.GeoSeries,
    kind: str = "queen",
    k: int | None = None,
    *,
    symmetric: bool = False,
    km: float | None = None,
    tolerance_m: float | None = None,
) -> Weights:
    """Build `queen`, `rook`, `knn` or `distance` weights on the result of `prepare_geometries`."""
    validate_choice("kind", kind, ("queen", "rook", "knn", "distance"))
    if tolerance_m is not None and kind not in ("queen", "rook"):
        raise TractlineError(f'only "queen" and "rook" weights take tolerance_m, and kind is "{kind}". Remove it.')
    if tolerance_m is not None and not 0 < tolerance_m < np.inf:
        raise TractlineError(f"tolerance_m must be a number above 0, not {tolerance_m}.")
    if kind == "knn":
        assert k, "knn weights need k"
        return Weights(geometries, _build_knn_edges(geometries, k, symmetric), k, symmetric)
    if kind == "distance":
        return Weights(geometries, _build_distance_edges(geometries, km))
    if is_point_geometry(geometries):
        raise TractlineError(f'points do not touch, so they have no {kind} weights. Use kind = "knn".')
    shapes, meter = geometries.to_numpy(), estimate_meter_length(geometries.crs)
    tolerance = (tolerance_m or TOLERANCE_M) * meter
    first, second = find_touching_pairs(shapes, tolerance)
    validate_contiguity(shapes, np.r_[first, second], tolerance, meter)
    if kind == "rook":
        shares_edge = find_shared_edges(shapes, first, second, tolerance)
        first, second = first[shares_edge], second[shares_edge]
    return Weights(geometries, symmetrize_edges(build_edges(first, second, len(geometries))))


def build_listed_weights(geometries: gpd.GeoSeries, neighbors: Mapping[str, Sequence[str]]) -> Weights:
    """Build weights from adjacency lists, ignoring identifiers that are not in the index of `geometries`."""
    if len(absent := geometries.index[~geometries.index.isin(list(neighbors))]):
        raise TractlineError(
            f"it has no entry for {format_count(len(absent), 'row')} of the region, such as {format_examples(absent)}. "
            f"It has {format_examples(neighbors)}. Write it with the region's identifiers."
        )
    rows = np.repeat(np.arange(len(geometries)), [len(neighbors[geoid]) for geoid in geometries.index])
    columns = geometries.index.get_indexer([other for geoid in geometries.index for other in neighbors[geoid]])
    return Weights(geometries, build_edges(rows[columns >= 0], columns[columns >= 0], len(geometries)))


def find_nearest_indices(geometries: gpd.GeoSeries, k: int) -> np.ndarray:
    """Return, for each geometry, the indices of the `k` others with the nearest centroids, nearest first."""
    validate_edge_count(len(geometries) * min(k, len(geometries)), "k")
    if k >= len(geometries):
        raise TractlineError(f"{k} nearest neighbors need more than {len(geometries)} rows. Lower k.")
    points = compute_centroids(geometries)
    # Jitter duplicate coordinates with a fixed seed, so that each point is its own nearest and ties are spread evenly.
    repeated = pd.DataFrame(points).duplicated().to_numpy()
    deviation = 1e-4 * estimate_meter_length(geometries.crs)
    points[repeated] += np.random.default_rng(0).normal(0, deviation, (repeated.sum(), 2))
    return KDTree(points).query(points, k + 1)[1][:, 1:]


def symmetrize_edges(edges: sparse.csr_array) -> sparse.csr_array:
    """Return the binary matrix that has each of `edges` in both directions."""
    return edges.maximum(edges.T).tocsr()


def _build_knn_edges(geometries: gpd.GeoSeries, k: int, symmetric: bool) -> sparse.csr_array:
    nearest = find_nearest_indices(geometries, k)
    edges = build_edges(np.arange(len(geometries)).repeat(k), nearest.ravel(), len(geometries))
    return symmetrize_edges(edges) if symmetric else edges


def _build_distance_edges(geometries: gpd.GeoSeries, km: float | None) -> sparse.csr_array:
    if not km or km < 0:
        raise TractlineError(f"distance weights need km above 0, not {km}. Set the maximum distance, as in km = 5.")
    tree, radius = KDTree(compute_centroids(geometries)), km * 1000 * get_meter_length(geometries.crs)
    validate_edge_count(int(tree.count_neighbors(tree, radius)), "km")
    first, second = tree.query_pairs(radius, output_type="ndarray").T
    if not len(first) and len(geometries) > 1:
        raise TractlineError(f"no two centroids lie within {km:g} km of each other. Raise km.")
    return symmetrize_edges(build_edges(first, second, len(geometries)))


def validate_edge_count(count: int, key: str) -> None:
    if count > MAX_EDGES:
        raise TractlineError(f"these weights would have {count:,} links, and the limit is {MAX_EDGES:,}. Lower {key}.")


def build_edges(rows: np.ndarray, columns: np.ndarray, size: int) -> sparse.csr_array:
    """Return the binary matrix of the index pairs, without self-loops or duplicates."""
    if (is_loop := rows == columns).any():
        rows, columns = rows[~is_loop], columns[~is_loop]
    pairs = rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False)
    return sparse.csr_array((np.ones(len(rows), bool), pairs), shape=(size, size)).astype(float)
