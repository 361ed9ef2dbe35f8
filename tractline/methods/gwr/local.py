"""The local fits at one bandwidth, with their standard errors (Fotheringham, Brunsdon and Charlton 2002)."""

import numpy as np

from tractline.census.margins import FloatArray
from tractline.methods.gwr.dependence import BlockOperator
from tractline.methods.gwr.packing import get_packed_indices
from tractline.methods.gwr.problem import LocalProblem
from tractline.methods.neighborhoods import Block, select_block_rows


class LocalFits:
    """The fit at every point. C_i = (X'W_i X)^-1 X'W_i gives point i's coefficients; x_i' C_i is row i of S.

    Attributes
    ----------
    directions
        Those of every point's `BlockOperator`.
    estimates, unit_variances
        Each C_i y, and the diagonal of each C_i C_i'.
    influence, fitted_unit_variances
        The diagonals of the hat matrix S and of S S'.
    radius
        Each point's bandwidth, in meters.
    condition_numbers, vif
        Each local design's condition number, with columns of unit length, and each term's local VIF.
    """

    def __init__(self, problem: LocalProblem, bandwidth: float) -> None:
        self.problem, self.bandwidth = problem, bandwidth
        (n, p), products, transform = problem.x.shape, problem.products, problem.back_transform
        x, packed = problem.z[:, :p], get_packed_indices(p + 1)
        self.directions, self.radius = np.empty((n, p + 1, p)), np.empty(n)
        self.condition_numbers, self.vif, forward_transform = np.empty(n), np.empty((n, p)), np.linalg.inv(transform)
        fits, variances = np.empty((2, n, p + 1))

        def fit_block(block: Block) -> None:
            indices, rows = block.indices, select_block_rows(products, block)
            moments, squared_moments = block.weights @ rows, block.weights**2 @ rows
            grams = moments.take(packed[:p, :p], axis=1)
            inverses = np.linalg.inv(grams)
            self.directions[indices] = directions = np.hstack([transform @ inverses, x[indices, None] @ inverses])
            fits[indices] = np.vecdot(directions, moments[:, None, packed[p, :p]])
            variances[indices] = np.vecdot(directions @ squared_moments.take(packed[:p, :p], axis=1), directions)
            self.radius[indices] = block.radius
            self.condition_numbers[indices], self.vif[indices] = _measure_collinearity(
                forward_transform.T @ grams @ forward_transform, np.vecdot(directions[:, :-1], transform), problem.terms
            )

        list(problem.iter_blocks(bandwidth, fit_block))
        self.estimates, self.residuals = fits[:, :p], problem.y - fits[:, p]
        self.unit_variances, self.fitted_unit_variances = variances[:, :p], variances[:, p]
        self.influence = np.vecdot(self.directions[:, p], x)

    def build_operator(self, block: Block) -> BlockOperator:
        return BlockOperator(block.weights, self.directions[block.indices])

    def compute_local_r2(self) -> FloatArray:
        """Return 1 - RSS / TSS at each point, with kernel-weighted sums and a kernel-weighted mean."""
        y = self.problem.y - self.problem.y.mean()
        columns = np.column_stack([np.ones_like(y), y, y**2, self.residuals**2])
        weight_sum, y_sum, y_squares, rss = self.problem.sum_weighted(self.bandwidth, columns).T
        tss = y_squares - y_sum**2 / weight_sum
        return 1 - rss / np.where(tss > 1e-12 * y_squares, tss, np.nan)


def _measure_collinearity(
    grams: FloatArray, inverse_diagonals: FloatArray, terms: list[str]
) -> tuple[FloatArray, FloatArray]:
    """Return the condition number and the VIFs of each X'W_i X in `grams`, given the diagonal of its inverse."""
    squares = np.einsum("ijj->ij", grams)
    scale = 1 / np.sqrt(squares)
    eigenvalues = np.linalg.eigvalsh(grams * scale[:, :, None] * scale[:, None, :])
    if "Intercept" in terms:
        intercept = terms.index("Intercept")
        squares = squares - grams[:, intercept] ** 2 / squares[:, [intercept]]
        squares[:, intercept] = np.nan
    smallest = np.where(eigenvalues[:, 0] > 0, eigenvalues[:, 0], np.nan)
    return np.sqrt(eigenvalues[:, -1] / smallest), squares * inverse_diagonals
