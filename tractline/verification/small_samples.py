"""Apply the documented small-sample corrections to spreg's fits, with SciPy alone."""

from functools import cache
from typing import Any

import numpy as np
from scipy import optimize, sparse, stats
from scipy.sparse.linalg import splu

from tractline.census.margins import FloatArray

#: The distance that Tractline keeps from a singular I - rho W.
_MARGIN = 1e-5


def correct_inference(
    y: FloatArray, q: FloatArray, w: sparse.csr_matrix, fit: Any, parameter: str
) -> tuple[FloatArray, float]:
    """Return the covariance of the t tests of the coefficients on `q`, and the p-value of `parameter`.

    `fit` is spreg's fit of `y` on the orthonormal columns `q`.
    """
    (n, k), estimate = q.shape, float(fit.betas[-1, 0])
    df, lagged_y, lagged_q = max(n - k - 1, 1), w @ y, w @ q

    @cache
    def fit_filtered(value: float) -> tuple[float, FloatArray, FloatArray]:
        """Return the adjusted deviance at `value`, and the least-squares coefficients with their covariance."""
        x, outcome = q - value * lagged_q if parameter == "lambda" else q, y - value * lagged_y
        slopes = np.linalg.lstsq(x, outcome)[0]
        rss, pivots = np.sum((outcome - x @ slopes) ** 2), splu((sparse.eye(n) - value * w).tocsc()).U.diagonal()
        if parameter == "lambda":
            adjustment = np.linalg.slogdet(x.T @ x)[1]
        else:
            roots = np.linalg.eigvals(q.T @ lagged_q)
            adjustment = 2 * np.log(np.abs(1 - value * roots / np.abs(roots).clip(1))).sum()
        deviance = (df + 1) * np.log(rss) + adjustment - 2 * np.log(np.abs(pivots)).sum()
        return deviance, slopes, rss / df * np.linalg.inv(x.T @ x)

    def compute_deviance(value: float) -> float:
        return fit_filtered(value)[0]

    limits, critical = [_MARGIN - 1, 1 - _MARGIN], (df + 0.5) * np.log1p(stats.f.ppf(0.95, 1, df) / df)
    if compute_deviance(limits[0]) < compute_deviance(estimate) + critical:
        limits[0] = 1 / np.linalg.eigvals(w.toarray()).real.min() + _MARGIN
    best = optimize.minimize_scalar(compute_deviance, bounds=limits, options={"xatol": 1e-7})
    p_value = float(stats.f.sf(df * np.expm1((compute_deviance(0.0) - best.fun) / (df + 0.5)), 1, df))
    if parameter == "rho":
        return fit.vm[:k, :k] * n / df, p_value

    def compute_excess(value: float) -> float:
        return compute_deviance(value) - best.fun - critical

    bounds = [optimize.brentq(compute_excess, best.x, end) if compute_excess(end) > 0 else end for end in limits]
    start, end = np.clip(best.x + 1.8 * (np.array(bounds) - best.x), limits[0], limits[1])
    nodes, probabilities = np.polynomial.legendre.leggauss(12)
    nodes = start + (end - start) * (nodes + 1) / 2
    probabilities *= np.exp([(best.fun - compute_deviance(node)) / 2 for node in nodes])
    fits, center = [fit_filtered(min(node, 0.9 + estimate / 10)) for node in nodes], fit_filtered(estimate)[1]
    errors = [covariance + np.outer(slopes - center, slopes - center) for _, slopes, covariance in fits]
    return np.average(errors, axis=0, weights=probabilities), p_value
