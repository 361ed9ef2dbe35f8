"""The intrinsic conditional autoregression, scaled for each connected component (Freni-Sterrantino et al. 2018)."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from tractline.methods.smoothing.selected_inverse import ShiftedFactorization


class ScaledIcar(NamedTuple):
    """A Gaussian field whose marginal variances have a geometric mean of 1 in each connected component.

    Attributes
    ----------
    precision
        The precision matrix. A node without neighbors is standard normal.
    components
        Each node's connected component.
    is_constrained
        Whether each component sums to zero, as all do that have more than one node.
    """

    precision: sparse.csr_array
    components: np.ndarray
    is_constrained: np.ndarray


def build_scaled_icar(adjacency: sparse.sparray) -> ScaledIcar:
    """Return the field in which two nodes are neighbors if `adjacency` has an edge in either direction."""
    edges = sparse.triu(abs(adjacency) + abs(adjacency.T), 1).sign().astype(float)
    edges = sparse.csr_array(edges + edges.T)
    laplacian = sparse.diags_array(edges.sum(axis=1)) - edges
    components = csgraph.connected_components(edges, directed=False)[1]
    _, first_nodes, sizes = np.unique(components, return_index=True, return_counts=True)
    # Grounding one node per component gives a generalized inverse, which centering turns into the covariance.
    grounding = np.zeros(len(components))
    grounding[first_nodes] = 1
    factorization = ShiftedFactorization(laplacian, grounding)
    row_means = factorization.solve(1 / sizes[components])
    grand_means = np.bincount(components, row_means) / sizes
    is_island = sizes[components] == 1
    variances = factorization.compute_inverse_diagonal() - 2 * row_means + grand_means[components] + is_island
    scales = np.exp(np.bincount(components, np.log(variances)) / sizes)
    precision = sparse.diags_array(scales[components]) @ laplacian + sparse.diags_array(is_island.astype(float))
    return ScaledIcar(sparse.csr_array(precision), components, sizes > 1)
