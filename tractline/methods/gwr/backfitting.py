"""The smoothers of multiscale GWR, and the limit of backfitting with them at fixed bandwidths."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from tractline.census.margins import FloatArray
from tractline.errors import TractlineError
from tractline.methods.gwr.problem import LocalProblem
from tractline.methods.gwr.search import BandwidthSelection
from tractline.methods.neighborhoods import Block, select_block_rows

_MAX_SWEEPS = 2000
#: A smoother with up to this many nonzero weights is stored as a sparse matrix, at 12 bytes each.
_MAX_SPARSE_ENTRIES = 8_000_000


@dataclass(frozen=True)
class Smoother:
    """The local regression on one term."""

    problem: LocalProblem
    selection: BandwidthSelection

    @property
    def x(self) -> FloatArray:
        return self.problem.x

    def estimate_coefficients(self, outcomes: np.ndarray) -> np.ndarray:
        """Return the local coefficients for each column of `outcomes`, in its precision."""
        columns = self.x.astype(outcomes.dtype) * outcomes

        def estimate_block(block: Block) -> np.ndarray:
            sums = block.weights.astype(outcomes.dtype, copy=False) @ select_block_rows(columns, block)
            return np.divide(sums, block.weights @ select_block_rows(self.x, block) ** 2, out=sums)

        return self.problem.map_blocks(self.selection.bandwidth, estimate_block)

    def apply_operator(self, outcomes: np.ndarray) -> np.ndarray:
        """Return `estimate_coefficients(outcomes)`, faster if it is called repeatedly."""
        from tractline.methods.gwr.products import multiply_sparse

        if (matrix := self.sparse_operator) is None:
            return self.estimate_coefficients(outcomes)
        if outcomes.dtype == np.float64:
            return matrix @ outcomes
        return multiply_sparse(matrix.indptr, matrix.indices, matrix.data, outcomes, self.problem.neighborhoods.order)

    def compute_unit_variances(self) -> FloatArray:
        """Return the variances of the local coefficients in a model with this term alone, for errors of variance 1."""
        return self.problem.map_blocks(self.selection.bandwidth, lambda block: np.sum(self._build_rows(block) ** 2, 1))

    def build_operator(self) -> FloatArray:
        """Return the dense n x n matrix that maps an outcome to the local coefficients."""
        matrix = np.zeros((len(self.x), len(self.x)))
        for block, rows in self.problem.iter_blocks(self.selection.bandwidth, lambda b: (b, self._build_rows(b))):
            matrix[np.ix_(block.indices, block.neighbors)] = rows
        return matrix

    @cached_property
    def sparse_operator(self) -> sparse.csr_array | None:
        """The sparse form of `build_operator`, or None if it has too many entries."""
        n, bandwidth = len(self.x), self.selection.bandwidth
        entry_count = sum(self.problem.iter_blocks(bandwidth, lambda block: np.count_nonzero(block.weights)))
        if entry_count > _MAX_SPARSE_ENTRIES:
            return None

        def build_block(block: Block) -> sparse.csr_array:
            rows = sparse.csr_array(self._build_rows(block))
            return sparse.csr_array((rows.data, block.neighbors[rows.indices], rows.indptr), (len(block.indices), n))

        stacked = sparse.vstack(list(self.problem.iter_blocks(bandwidth, build_block)), "csr")
        return stacked[self.problem.neighborhoods.order.argsort()]

    def _build_rows(self, block: Block) -> FloatArray:
        x = select_block_rows(self.x, block)
        return block.weights * x.T / (block.weights @ x**2)


def run_sweep(smoothers: Sequence[Smoother], contributions: np.ndarray, residuals: np.ndarray) -> list[np.ndarray]:
    """Refit each term to its partial residuals, update both arrays in place, and return the terms' coefficients.

    `contributions` are the terms' columns times their coefficients, by term, row and outcome.
    """
    coefficients = []
    for smoother, contribution in zip(smoothers, contributions, strict=True):
        residuals += contribution
        coefficients.append(smoother.apply_operator(residuals))
        residuals -= np.multiply(smoother.x.astype(residuals.dtype), coefficients[-1], out=contribution)
    return coefficients


def solve_backfitting(smoothers: Sequence[Smoother], outcomes: np.ndarray, tolerance: float) -> np.ndarray:
    """Return the fixed point of `run_sweep` for `outcomes`: the coefficients, by row, term and outcome.

    The fitted values follow the last term. A further sweep would change the contributions by less than `tolerance`
    times the norm of the least-squares residuals. BiCGSTAB needs far fewer sweeps for that than plain iteration.
    """
    x = np.column_stack([smoother.x for smoother in smoothers])
    # Each smoother reproduces its term, so the least-squares coefficients can be removed first and added last.
    norms = np.linalg.norm(x, axis=0)
    constants = np.linalg.lstsq(x / norms, outcomes)[0] / norms[:, None]
    remainders = (outcomes - x @ constants).astype(outcomes.dtype)
    shape = (len(smoothers) - 1, *outcomes.shape)

    def sweep_state(state: np.ndarray, targets: np.ndarray | float) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        # A sweep does not depend on the first term's contribution, so `state` omits it.
        contributions = np.concatenate([np.zeros_like(remainders)[None], state.reshape(shape)])
        residuals = targets - contributions[1:].sum(axis=0)
        coefficients = run_sweep(smoothers, contributions, residuals)
        return contributions[1:].ravel(), residuals, coefficients

    start = sweep_state(np.zeros(shape, outcomes.dtype), remainders)[0]
    operator = linalg.LinearOperator(
        (start.size,) * 2, lambda state: state - sweep_state(state, 0)[0], dtype=start.dtype
    )
    atol = tolerance * np.linalg.norm(remainders)
    solution, status = linalg.bicgstab(operator, start, rtol=0, atol=atol, maxiter=_MAX_SWEEPS // 2)
    if status:
        raise TractlineError(
            f"backfitting did not converge in {_MAX_SWEEPS:,} sweeps, because the terms are nearly collinear. "
            "Remove one with a high vif in ols, or use center() inside powers and interactions."
        )
    _, residuals, coefficients = sweep_state(solution, remainders)
    coefficients = [values + constant for values, constant in zip(coefficients, constants, strict=True)]
    return np.stack([*coefficients, outcomes - residuals], axis=1, dtype=outcomes.dtype)
