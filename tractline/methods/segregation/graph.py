"""The information graph, whose edge lengths are distances between shares, and its spectrum (Chodrow 2017)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import LinearOperator, eigsh, splu
from scipy.special import rel_entr

from tractline.census.margins import FloatArray
from tractline.errors import TractlineError, validate_choice
from tractline.methods.connectivity import build_symmetric_matrix, get_edge_endpoints
from tractline.methods.segregation.counts import compute_shares

#: The maximum number of tracts for the path affinity, which is a dense matrix.
PATH_LIMIT = 5_000
#: How many eigenvalues are stored.
EIGENVALUES = 30


@dataclass(frozen=True)
class InformationGraph:
    """Each edge once, by the indices of its endpoints."""

    size: int
    first: np.ndarray
    second: np.ndarray
    distance: FloatArray

    def to_matrix(self, values: FloatArray) -> sparse.csr_array:
        return build_symmetric_matrix(self.first, self.second, values, self.size)

    def to_table(self, ids: pd.Index) -> pd.DataFrame:
        return pd.DataFrame({"geoid": ids[self.first], "neighbor": ids[self.second], "distance": self.distance})


@dataclass(frozen=True)
class Spectrum:
    """The smallest solutions of (Deg - A) v = lambda Deg v, with vectors of length 1 as columns."""

    values: FloatArray
    vectors: FloatArray
    affinity: str

    @property
    def gaps(self) -> FloatArray:
        """The gap from each eigenvalue to the next; NaN for the last."""
        if self.affinity == "paths":
            # These eigenvalues concentrate near 1, so Chodrow compares their distances from 1 on a log scale.
            return (-np.diff(np.log((1 - self.values).clip(1e-9)), append=np.nan)).clip(0)
        # These increase about linearly from 0 even without structure, so the gap is relative.
        return np.diff(self.values, append=np.nan) / np.r_[self.values[1:], 1].clip(1e-10)

    def to_table(self) -> pd.DataFrame:
        table = pd.DataFrame({"k": np.arange(len(self.values)) + 1, "eigenvalue": self.values, "gap": self.gaps})
        # The gap after k = 1 describes no partition, so it is not ranked.
        return table.assign(gap_rank=table["gap"][1:].rank(ascending=False, method="first").astype("Int64"))


def build_information_graph(counts: FloatArray, edges: sparse.csr_array) -> InformationGraph:
    """Compute the Jensen-Shannon distance along each of the symmetric `edges`."""
    first, second = get_edge_endpoints(edges)
    shares = compute_shares(counts)
    midpoint = (shares[first] + shares[second]) / 2
    divergence = (rel_entr(shares[first], midpoint) + rel_entr(shares[second], midpoint)).sum(axis=1) / 2
    return InformationGraph(len(counts), first, second, np.sqrt(divergence.clip(0)))


def compute_edge_affinity(graph: InformationGraph, sigma: float) -> sparse.csr_array:
    """Return exp(-sigma d^2) for each edge, bounded below so that the graph stays connected."""
    return graph.to_matrix(np.exp(-sigma * graph.distance**2).clip(1e-12))


def compute_path_affinity(graph: InformationGraph, sigma: float) -> FloatArray:
    """Return exp(-sigma c) for each pair of tracts, where c is the minimum sum of d^2 along a path."""
    if graph.size > PATH_LIMIT:
        limit = f'affinity = "paths" compares every pair of tracts, and takes {PATH_LIMIT:,} of them at most.'
        raise TractlineError(f'{limit} There are {graph.size:,}. Use affinity = "edges".')
    # A sparse matrix would drop the zero-cost edge between two identical neighbors.
    return np.exp(-sigma * dijkstra(graph.to_matrix((graph.distance**2).clip(1e-300))))


AFFINITY_FUNCTIONS = {"edges": compute_edge_affinity, "paths": compute_path_affinity}


def compute_laplacian_spectrum(graph: InformationGraph, count: int, sigma: float, affinity: str) -> Spectrum:
    """Return up to `count` of the smallest eigenpairs of a connected graph's random-walk Laplacian."""
    validate_choice("affinity", affinity, AFFINITY_FUNCTIONS)
    if not sigma > 0:
        raise TractlineError(f"sigma must be above 0, not {sigma}.")
    similarity, count = AFFINITY_FUNCTIONS[affinity](graph, sigma), min(count, graph.size)
    scale = sparse.diags_array(1 / np.sqrt(similarity.sum(axis=1)))
    # The random-walk Laplacian is not symmetric. This one is, and has the same eigenvalues.
    laplacian = sparse.eye_array(graph.size) - scale @ similarity @ scale
    if sparse.issparse(laplacian) and graph.size > max(200, 5 * count):
        values, vectors = _find_smallest_eigenpairs(laplacian, count)
    else:
        dense = laplacian.toarray() if sparse.issparse(laplacian) else laplacian
        values, vectors = linalg.eigh(dense, subset_by_index=(0, count - 1), overwrite_a=True)
    vectors = scale @ vectors
    return Spectrum(np.r_[0, values[1:].clip(0)], vectors / np.linalg.norm(vectors, axis=0), affinity)


def _find_smallest_eigenpairs(laplacian: sparse.csr_array, count: int) -> tuple[FloatArray, FloatArray]:
    shift, size = -1e-6, laplacian.shape[0]
    shifted = (laplacian - shift * sparse.eye_array(size)).tocsc()
    factors = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    inverse = LinearOperator(shifted.shape, factors.solve, dtype=float)
    start = np.random.default_rng(0).normal(size=size)
    values, vectors = eigsh(laplacian, count, sigma=shift, OPinv=inverse, v0=start)
    order = values.argsort()
    return values[order], vectors[:, order]
