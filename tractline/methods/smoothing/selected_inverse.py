"""The diagonal of a sparse inverse, by the recursion of Takahashi, Fagan and Chen (1973)."""

import numpy as np
import qdldl
from numba import njit
from scipy import sparse

from tractline.census.margins import FloatArray


class ShiftedFactorization:
    """The LDL' factorization of a symmetric `matrix` plus any diagonal, with one symbolic analysis."""

    def __init__(self, matrix: sparse.sparray, shift: FloatArray) -> None:
        self._diagonal = matrix.diagonal()
        self._upper = sparse.csc_matrix(sparse.triu(matrix, 1) + sparse.diags_array(self._diagonal + shift))
        self._upper.sort_indices()
        self._solver = qdldl.Solver(self._upper, upper=True)
        self._factors: tuple[sparse.csc_matrix, FloatArray, np.ndarray] | None = None

    def set_shift(self, shift: FloatArray) -> None:
        """Factorize `matrix` + diag(`shift`), which must be positive definite."""
        # The diagonal is the last entry of each column of an upper triangle.
        self._upper.data[self._upper.indptr[1:] - 1] = self._diagonal + shift
        self._solver.update(self._upper, upper=True)
        self._factors = None

    def solve(self, values: FloatArray) -> FloatArray:
        return self._solver.solve(values)

    def compute_log_determinant(self) -> float:
        return float(np.log(self._get_factors()[1]).sum())

    def compute_inverse_diagonal(self) -> FloatArray:
        """Return the diagonal of the inverse, in the time and memory of about one factorization."""
        lower, pivots, order = self._get_factors()
        diagonal = np.empty(len(pivots))
        # Unsigned indices spare Numba its check for negative ones, which is half of the inner loop.
        diagonal[order] = _invert_on_pattern(lower.indptr, lower.indices.astype(np.uint32), lower.data, pivots)
        return diagonal

    def _get_factors(self) -> tuple[sparse.csc_matrix, FloatArray, np.ndarray]:
        if self._factors is None:
            self._factors = self._solver.factors()
        return self._factors


@njit(cache=True, error_model="numpy", fastmath={"reassoc", "contract"})
def _invert_on_pattern(starts: np.ndarray, rows: np.ndarray, lower: FloatArray, pivots: FloatArray) -> FloatArray:
    """Return the diagonal of Z = (L D L')^-1, for the strict triangle of L in CSC form with sorted `rows`.

    Column j of Z is -Z L[:, j] on the pattern of L[:, j], which needs only later entries of Z on the pattern of L.
    """
    size = len(pivots)
    inverse, diagonal = np.empty(len(lower)), np.empty(size)
    column, product = np.zeros(size), np.zeros(size)
    for j in range(size - 1, -1, -1):
        start, stop = np.uint64(starts[j]), np.uint64(starts[j + 1])
        for entry in range(start, stop):
            column[rows[entry]], product[rows[entry]] = lower[entry], 0.0
        for entry in range(start, stop):
            k, factor = rows[entry], lower[entry]
            total, last_row = diagonal[k] * factor, rows[starts[j + 1] - 1]
            for other in range(np.uint64(starts[k]), np.uint64(starts[k + 1])):
                row = rows[other]
                if row > last_row:
                    break
                total += inverse[other] * column[row]
                product[row] += inverse[other] * factor
            product[k] += total
        diagonal[j] = 1 / pivots[j]
        for entry in range(start, stop):
            inverse[entry] = -product[rows[entry]]
            diagonal[j] -= lower[entry] * inverse[entry]
            column[rows[entry]] = 0.0
    return diagonal
