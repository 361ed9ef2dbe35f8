"""The sampling distribution of local coefficients under spatially autocorrelated errors, by simulation.

The errors follow u = lambda W u + e, with the lambda of the global error model. The local fits' own residuals would
understate it, because a local intercept absorbs smooth errors.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from tractline.census.margins import FloatArray
from tractline.methods.gwr.problem import LocalProblem
from tractline.methods.neighborhoods import Block
from tractline.methods.regression.design import Design
from tractline.methods.regression.determinant import SpatialFilter
from tractline.methods.regression.fit import Statistics
from tractline.methods.regression.search import estimate_optimum
from tractline.methods.weights import Weights

DRAWS = 199
#: The one-sided 5% critical value of the likelihood-ratio test of lambda = 0.
_MIN_LIKELIHOOD_RATIO = 2.71
_MAX_LAMBDA = 0.99


class BlockOperator(NamedTuple):
    """The linear maps from the errors to each coefficient, and then to the fitted value, at the points of a block.

    The map to quantity t at point i is `weights[i] * (X @ directions[i, t])`.
    """

    weights: FloatArray
    directions: FloatArray


class ErrorDraws(NamedTuple):
    """Simulated float32 errors, one draw per column. `autocorrelation` is lambda, or 0 if that is not significant."""

    autocorrelation: float
    values: np.ndarray


class DrawSummary(NamedTuple):
    """The fits of some rows to the simulated errors.

    Attributes
    ----------
    variances
        Each coefficient's mean square over the draws, by row and term.
    maxima
        The largest squared coefficient over its mean square, by term and draw.
    sums, squares
        The sums over the rows of the coefficients and of their squares, by term and draw.
    rss
        The residual sum of squares, by draw.
    """

    indices: np.ndarray
    variances: FloatArray
    maxima: FloatArray
    sums: FloatArray
    squares: FloatArray
    rss: FloatArray

    @classmethod
    def from_fits(cls, indices: np.ndarray, fits: FloatArray, errors: FloatArray) -> DrawSummary:
        """Summarize the `fits` to `errors` at the rows `indices`: by row, term and then fitted value, and draw."""
        from tractline.methods.gwr.products import summarize_draws

        residuals = errors[indices] - fits[:, -1]
        return cls(indices, *summarize_draws(np.ascontiguousarray(fits)), np.einsum("ij,ij->j", residuals, residuals))


@dataclass(frozen=True)
class NullDistribution:
    """The distribution of a local model's estimates around constant true coefficients.

    Attributes
    ----------
    variances
        The variance of each local coefficient, by row and term.
    critical_values
        For each term, the absolute statistic that the share `level` of the draws exceed in at least one row.
    spreads
        The variance over the rows of each term's coefficients, divided by the RSS, by term and draw.
    """

    autocorrelation: float
    variances: FloatArray
    critical_values: FloatArray
    spreads: FloatArray

    @classmethod
    def from_summaries(
        cls, errors: ErrorDraws, summaries: Iterable[DrawSummary], rss: float, level: float = 0.05
    ) -> NullDistribution:
        """Combine the `summaries` of all rows, and scale the errors so that their mean RSS is the observed `rss`."""
        indices, variances, maxima, sums, squares, draw_rss = zip(*summaries, strict=True)
        n, total_rss, largest = len(errors.values), np.sum(draw_rss, axis=0), np.max(maxima, axis=0)
        # Leaving a draw out of its own variance, and studentizing it, makes it exchangeable with the data.
        statistics = np.sqrt(largest * (DRAWS - 1) / (DRAWS - largest) * total_rss.mean() / total_rss)
        return cls(
            errors.autocorrelation,
            np.concatenate(variances)[np.concatenate(indices).argsort()] * rss / total_rss.mean(),
            np.sort(statistics)[:, -round(level * (DRAWS + 1))],
            (np.sum(squares, axis=0) / n - (np.sum(sums, axis=0) / n) ** 2) / total_rss,
        )

    @property
    def statistics(self) -> Statistics:
        return {"error_autocorrelation": self.autocorrelation}

    def compute_variability_p_values(self, estimates: FloatArray, rss: float) -> FloatArray:
        """Return each term's Monte Carlo p-value for the hypothesis that its coefficient is constant."""
        return (1 + np.sum(self.spreads >= estimates.var(axis=0)[:, None] / rss, axis=1)) / (DRAWS + 1)


def draw_errors(design: Design, weights: Weights) -> ErrorDraws:
    """Return seeded draws of errors that are as autocorrelated as those of the global model of `design`."""
    from tractline.methods.gwr.products import solve_triangular

    spatial = SpatialFilter(weights)
    autocorrelation = _estimate_autocorrelation(design, spatial)
    values = np.random.default_rng(0).standard_normal((len(design.y), DRAWS)).astype(np.float32)
    if not autocorrelation:
        return ErrorDraws(0.0, values)
    factors, order = spatial.factorize_lu(autocorrelation)
    values = values[order[factors.perm_r.argsort()]]
    for triangle, lower in ((factors.L, True), (factors.U, False)):
        solve_triangular(triangle.indptr, triangle.indices, triangle.data.astype(np.float32), values, lower)
    return ErrorDraws(autocorrelation, values[factors.perm_c[order.argsort()]])


def apply_operator(x: FloatArray, block: Block, operator: BlockOperator, outcomes: np.ndarray) -> FloatArray:
    """Return the images of the float32 `outcomes` under `operator`, by row of `block`, quantity and outcome."""
    from tractline.methods.gwr.products import sum_moments

    moments = sum_moments(operator.weights, block.neighbors, x, outcomes)
    return operator.directions @ moments


def simulate_null(
    problem: LocalProblem,
    bandwidth: float,
    build_operator: Callable[[Block], BlockOperator],
    errors: ErrorDraws,
    rss: float,
    level: float = 0.05,
) -> NullDistribution:
    """Apply the local fits at `bandwidth` to `errors`."""
    x = np.ascontiguousarray(problem.z[:, :-1])

    def summarize_block(block: Block) -> DrawSummary:
        fits = apply_operator(x, block, build_operator(block), errors.values)
        return DrawSummary.from_fits(block.indices, fits, errors.values)

    return NullDistribution.from_summaries(errors, problem.iter_blocks(bandwidth, summarize_block), rss, level)


def _estimate_autocorrelation(design: Design, spatial: SpatialFilter) -> float:
    """Return lambda by restricted maximum likelihood, or 0 if it is not significantly positive."""
    columns = np.column_stack([design.qr[0], design.residualize(design.y)])
    lagged, df = spatial.w @ columns, len(columns) - design.qr[0].shape[1]
    grams = columns.T @ columns, columns.T @ lagged + lagged.T @ columns, lagged.T @ lagged

    def compute_loss(autocorrelation: float, compute_determinant: Callable[[float], float]) -> float:
        gram = grams[0] - autocorrelation * grams[1] + autocorrelation**2 * grams[2]
        rss = gram[-1, -1] - gram[-1, :-1] @ np.linalg.solve(gram[:-1, :-1], gram[-1, :-1])
        return float(df * np.log(rss) + np.linalg.slogdet(gram[:-1, :-1])[1]) / 2 - compute_determinant(autocorrelation)

    def find_maximum(compute_determinant: Callable[[float], float], low: float, high: float) -> float:
        return float(
            minimize_scalar(compute_loss, None, (low, high), (compute_determinant,), options={"xatol": 1e-3}).x
        )

    exact = spatial.compute_log_determinant
    best = estimate_optimum(spatial, find_maximum, 0, _MAX_LAMBDA) if spatial.is_large else None
    if best is None:
        best = find_maximum(exact, 0, _MAX_LAMBDA)
    ratio = 2 * (compute_loss(0.0, lambda _: 0.0) - compute_loss(best, exact))
    return best if ratio > _MIN_LIKELIHOOD_RATIO else 0.0
