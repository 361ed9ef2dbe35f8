"""The effective sample size of a correlation between autocorrelated variables (Clifford, Richardson and Hemon 1989).

The variance of r is the mean, over all pairs of rows, of the product of the two variables' autocorrelations. Those are
estimated in distance classes. The classes come from repeated contraction of the neighbor graph: class j has the pairs
whose blocks are first within a few edges after j contractions. So every pair is counted, in time linear in the edges.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import matrix_power

from tractline.census.margins import FloatArray

#: The largest mean squared degree at which the classes have a radius of two edges, and of three.
_MAX_SQUARED_DEGREES = (1000, 150)


def compute_effective_sizes(values: FloatArray, adjacency: sparse.csr_array) -> FloatArray:
    """Return the effective sample size, at most the row count, for each pair of the non-constant columns `values`."""
    row_count = len(values)
    scores = (values - values.mean(axis=0)) / values.std(axis=0)
    cumulative = np.array(list(_sum_pair_products(np.column_stack([np.ones(row_count), scores]), adjacency)))
    classes = np.diff(cumulative, axis=0, prepend=0)
    classes = classes[classes[:, 0] > 0]
    pair_counts, products = classes[:, :1], classes[:, 1:]
    variances = products.T @ (products / pair_counts) / row_count**2
    return 1 + 1 / variances.clip(1 / (row_count - 1))


def _sum_pair_products(values: FloatArray, adjacency: sparse.csr_array) -> Iterator[FloatArray]:
    """Yield each column's sum of products over nested sets of ordered pairs of rows, from the diagonal to all pairs."""
    yield np.sum(values**2, axis=0)
    rng, graph = np.random.default_rng(0), adjacency + adjacency.T + sparse.eye_array(len(values), format="csr")
    graph = reach = _binarize_matrix(graph)
    # A radius of several edges makes the classes less dependent on the blocks' borders. It is 1 on a dense graph.
    mean_squared_degree = np.mean(np.diff(graph.indptr) ** 2.0)
    radius = 1 + sum(mean_squared_degree <= limit for limit in _MAX_SQUARED_DEGREES)
    for _ in range(radius - 1):
        yield np.sum(values * (reach @ values), axis=0)
        reach = _binarize_matrix(reach @ graph)
    while graph.nnz > len(values):
        yield np.sum(values * (reach @ values), axis=0)
        membership = _merge_neighbors(graph, rng)
        values, graph = membership @ values, _binarize_matrix(membership @ graph @ membership.T)
        reach = _binarize_matrix(matrix_power(graph, radius))
    yield np.sum(values**2, axis=0)
    yield values.sum(axis=0) ** 2


def _binarize_matrix(matrix: sparse.csr_array) -> sparse.csr_array:
    """Set the stored entries to 1. Unlike `sign`, this does not sort the indices."""
    matrix = matrix.tocsr()
    return sparse.csr_array((np.ones(matrix.nnz), matrix.indices, matrix.indptr), matrix.shape)


def _merge_neighbors(graph: sparse.csr_array, rng: np.random.Generator) -> sparse.csr_array:
    """Merge each node with a neighbor, and return the blocks-by-nodes indicator matrix. `graph` has self-loops."""
    node_count = graph.shape[0]
    nodes = np.arange(node_count)
    rows, columns = nodes.repeat(np.diff(graph.indptr)), graph.indices
    # Symmetric edge costs make many choices mutual, which keeps the blocks small. A self-loop is the last choice.
    keys = rng.random(node_count)
    costs = np.where(rows == columns, 2, (keys[rows] + keys[columns]) % 1)
    is_chosen = costs == np.minimum.reduceat(costs, graph.indptr[:-1])[rows]
    chosen = sparse.coo_array((np.ones(is_chosen.sum()), (rows[is_chosen], columns[is_chosen])), graph.shape)
    labels = connected_components(chosen, directed=False)[1]
    return sparse.csr_array((np.ones(node_count), (labels, nodes)))
