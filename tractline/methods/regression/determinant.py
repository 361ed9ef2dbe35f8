"""log|I - rho W| and the traces that follow from it, with no dense matrix.

With B = I - rho W, G = W B^-1 and f(rho) = log|B|: tr G = -f', tr G^2 = -f'', and tr G'G is the slope of
log|B'B + t W'W| at t = 0. So a few more sparse factorizations give the exact information matrix.
"""

from collections.abc import Iterable
from functools import cached_property
from itertools import product

import numpy as np
import qdldl
from numpy.polynomial import Polynomial
from scipy import sparse
from scipy.sparse import linalg

from tractline.census.margins import FloatArray
from tractline.errors import TractlineError
from tractline.methods.threads import map_in_threads
from tractline.methods.weights import Weights

#: The cost of factorizing grows with the sum of the squares of the rows' neighbor counts.
MAX_SQUARED_DEGREES = 5_000_000_000
#: On a larger map factorizations are slow and intervals narrow, so log|B| is expanded about the estimate.
MAX_EXACT_ROWS = 2000
#: The finite differences that divide by rho are not used below this magnitude.
_MIN_RHO = 1e-3


class _SymmetricPencil:
    """Factorizes A + t B for many t, with one symbolic analysis. t is a scalar, or has one value per entry."""

    def __init__(self, a: sparse.sparray, b: sparse.sparray) -> None:
        # A complex sum aligns the entries of both matrices on one sparsity pattern.
        pattern = sparse.csc_matrix(sparse.triu(a + 1j * b))
        pattern.sort_indices()
        self._a, self._b = pattern.data.real.copy(), pattern.data.imag.copy()
        self._upper = sparse.csc_matrix((self._a.copy(), pattern.indices, pattern.indptr), shape=pattern.shape)
        self._solver: qdldl.Solver | None = None

    def compute_products(self, row_values: FloatArray, column_values: FloatArray) -> FloatArray:
        """Return `row_values[row] * column_values[column]` for each entry."""
        return row_values[self._upper.indices] * column_values.repeat(np.diff(self._upper.indptr))

    def factorize(self, t: float | FloatArray) -> qdldl.Solver:
        self._upper.data[:] = self._a + t * self._b
        if self._solver is None:
            self._solver = qdldl.Solver(self._upper, upper=True)
        else:
            self._solver.update(self._upper, upper=True)
        return self._solver

    def compute_log_determinant(self, t: float | FloatArray) -> float:
        return float(np.log(self.factorize(t).factors()[1]).sum())


class _GeneralPencil:
    """Factorizes I - t W + s (W + W') for many t and s, with the rows and columns in the fill-reducing `order`."""

    def __init__(self, w: sparse.csr_array, order: np.ndarray) -> None:
        self.order, self._identity = order, sparse.eye_array(len(order), format="csc")
        self._w = w[order][:, order].tocsc()

    def factorize(self, t: float, s: float = 0.0) -> linalg.SuperLU:
        matrix = self._identity - (t - s) * self._w
        if s:
            matrix += s * self._w.T
        # Panels and relaxed supernodes help only if the factors are far denser than those of spatial weights.
        options = {"SymmetricMode": True, "Equil": False}
        return linalg.splu(matrix, "NATURAL", diag_pivot_thresh=0.01, relax=1, panel_size=1, options=options)

    def compute_log_determinant(self, t: float, s: float = 0.0) -> float:
        return float(np.log(np.abs(self.factorize(t, s).U.diagonal())).sum())


def validate_density(weights: Weights) -> None:
    degrees = np.diff(weights.matrix.indptr).astype(float)
    if degrees @ degrees > MAX_SQUARED_DEGREES:
        raise TractlineError(
            f"these weights are too dense: the squares of the rows' numbers of neighbors add up to "
            f"{degrees @ degrees:,.0f}, and the limit is {MAX_SQUARED_DEGREES:,}. Use fewer neighbors."
        )


class SpatialFilter:
    """The matrix B = I - rho W, for any rho."""

    def __init__(self, weights: Weights) -> None:
        validate_density(weights)
        self.w, self._weights = weights.matrix, weights
        self.is_large = self.w.shape[0] > MAX_EXACT_ROWS
        self._identity = sparse.eye_array(self.w.shape[0], format="csr")
        edges = weights.adjacency
        self._root_degree = np.sqrt(edges.sum(axis=1))
        self._cache: dict[float, float] = {}
        self._pencil: _SymmetricPencil | None = None
        if (edges != edges.T).nnz == 0:
            # W is then similar to a symmetric matrix, and LDL' is several times faster than LU.
            scale = sparse.diags_array(1 / self._root_degree)
            self._pencil = _SymmetricPencil(self._identity, -(scale @ edges @ scale))

    @cached_property
    def _general(self) -> _GeneralPencil:
        return _GeneralPencil(self.w, self._weights.elimination_order)

    def compute_log_determinant(self, rho: float) -> float:
        if rho not in self._cache:
            self._cache[rho] = (self._pencil or self._general).compute_log_determinant(rho)
        return self._cache[rho]

    def compute_log_determinants(self, rhos: Iterable[float]) -> FloatArray:
        """Return log|B| at each of `rhos`. LDL' reuses one factorization's memory, so only LU runs in parallel."""
        parallel = not self._pencil and self.w.nnz > 20_000
        return np.array(list(map_in_threads(self.compute_log_determinant, rhos, parallel)))

    def solve(self, rho: float, values: FloatArray) -> FloatArray:
        """Return B^-1 `values`."""
        if self._pencil:
            return self._pencil.factorize(rho).solve(values * self._root_degree) / self._root_degree
        factors, order = self.factorize_lu(rho)
        return factors.solve(values[order])[order.argsort()]

    def factorize_lu(self, rho: float) -> tuple[linalg.SuperLU, np.ndarray]:
        """Return the LU factors of B with its rows and columns permuted, and that permutation."""
        return self._general.factorize(rho), self._general.order

    def find_min_rho(self) -> float:
        """Return the negative rho at which B is first singular: 1 over W's lowest eigenvalue, which is -1 or less."""
        start = np.random.default_rng(0).normal(size=self.w.shape[0])
        return float(1 / linalg.eigs(self.w, 1, which="SR", v0=start, tol=1e-8)[0][0].real)

    def expand_log_determinant(self, rho: float, margin: float) -> Polynomial:
        """Return the quartic in the offset from `rho` that equals log|B| at five points within `margin` / 50.

        `rho` is at least `margin` from any value where B is singular.
        """
        offsets = np.arange(-2, 3) * (margin / 100)
        values = self.compute_log_determinants(rho + offsets)
        return Polynomial.fit(offsets, values - values[2], 4) + values[2]

    def compute_traces(self, rho: float, margin: float) -> tuple[float, float]:
        """Return tr G and tr G^2 at `rho`."""
        return get_traces(self.expand_log_determinant(rho, margin), 0.0)

    def compute_gram_trace(self, rho: float, margin: float) -> float:
        """Return tr G'G."""
        if not (self._pencil and self.is_large) or abs(rho) < _MIN_RHO:
            b = self._identity - rho * self.w
            gram, t = _SymmetricPencil(b.T @ b, self.w.T @ self.w), 1e-4 * margin**2
            return (gram.compute_log_determinant(t) - gram.compute_log_determinant(-t)) / (2 * t)
        # With the degrees D, G' = D G D^-1. So tr G'G is minus the mixed derivative in s and t of the log-determinant
        # when the rows have the parameters rho + s D + t / D, which has the sparser pattern of B.
        degrees = self._root_degree**2 / (self._root_degree.min() * self._root_degree.max())
        step, total = min(1e-3 * margin, abs(rho) / 4) / degrees.max(), 0.0
        for s, t in product((1, -1), repeat=2):
            scales = np.sqrt(1 + step / rho * (s * degrees + t / degrees))
            total -= s * t * self._pencil.compute_log_determinant(rho * self._pencil.compute_products(scales, scales))
        return total / (2 * step) ** 2

    def compute_cross_trace(self, rho: float, margin: float) -> float:
        """Return tr (W + W') G, which is tr (W + W') B^-1 divided by `rho`."""
        symmetric_w = self.w + self.w.T
        if abs(rho) < _MIN_RHO:
            return float(symmetric_w.multiply(self.w + rho * self.w @ self.w).sum())
        t = 1e-4 * margin * abs(rho)
        if self._pencil:
            # In the symmetric form, W + W' has the sparsity pattern of W, so the symbolic analysis is reused.
            ratios = self._pencil.compute_products(self._root_degree**2, self._root_degree**-2)
            shift = t * (1 + (ratios + 1 / ratios) / 2)
            high, low = (self._pencil.compute_log_determinant(rho + step) for step in (-shift, shift))
        else:
            high, low = (self._general.compute_log_determinant(rho, step) for step in (t, -t))
        return (high - low) / (2 * t * rho)


def get_traces(expansion: Polynomial, offset: float) -> tuple[float, float]:
    """Return tr G and tr G^2 at `offset` in the `expansion` of log|B|."""
    return -float(expansion.deriv()(offset)), -float(expansion.deriv(2)(offset))
