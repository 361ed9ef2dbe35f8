"""The censored normal regression of Tobin (1958), by Newton's method in the concave parameters of Olsen (1978)."""

from dataclasses import replace

import numpy as np
from scipy import special

from tractline.census.margins import FloatArray
from tractline.errors import TractlineError, format_examples
from tractline.methods.regression.design import Design, find_independent_columns
from tractline.methods.regression.fit import Fit, Statistics, compute_criteria
from tractline.methods.weights import Weights

_MAX_ITERATIONS = 100
_LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2


def fit_tobit(design: Design, weights: Weights) -> Fit:
    """Fit y* = X beta + e, where the outcome of a censored row is only a bound on y*."""
    sides, (q, r), n = _find_sides(design), design.qr, len(design.y)
    # Standardized least-squares residuals keep Newton's method independent of the outcome's mean and units.
    ols_residuals = design.residualize(design.y)
    scale = np.sqrt(np.mean(ols_residuals**2))
    parameters, log_likelihood, information = _maximize_likelihood(np.column_stack([-q, ols_residuals / scale]), sides)
    shift, sigma = parameters[:-1] * scale / parameters[-1], scale / parameters[-1]
    jacobian = np.linalg.solve(r, np.column_stack([sigma * np.eye(len(shift)), -shift / parameters[-1]]))
    estimates = np.linalg.solve(r, q.T @ design.y + shift)
    bounds = design.y[sides < 0].max(initial=-np.inf), design.y[sides > 0].min(initial=np.inf)
    residuals = design.y - np.clip(design.x @ estimates, *bounds)
    log_likelihood -= np.sum(sides == 0) * np.log(scale)
    statistics: Statistics = compute_criteria(log_likelihood, n, len(estimates)) | {
        "rss": float(residuals @ residuals),
        "sigma": sigma,
        "censored_low": int(np.sum(sides < 0)),
        "censored_high": int(np.sum(sides > 0)),
    }
    fitted = design.y - residuals
    varies = np.ptp(fitted) > 1e-10 * np.abs(fitted).max()
    statistics["pseudo_r2"] = np.corrcoef(design.y, fitted)[0, 1] ** 2 if varies else 0.0
    covariance = jacobian @ np.linalg.solve(information, jacobian.T)
    fit = Fit(residuals, statistics, design.terms, estimates, covariance, outcome_bounds=bounds)
    return replace(fit, likelihood="censored") if sides.any() else fit


def _find_sides(design: Design) -> np.ndarray:
    """Return 1 for a row censored from above, -1 from below and 0 otherwise. Check that the others identify the fit."""
    if design.censored is None or not design.censored.any():
        return np.zeros(len(design.y))
    exact = design.select_rows(~design.censored)
    if len(exact.y) <= len(design.columns) + 1 or np.ptp(exact.y) == 0:
        raise TractlineError(f"only {len(exact.y):,} rows are not censored, which do not determine the terms.")
    if not (independent := find_independent_columns(exact.x)).all():
        terms = format_examples(np.array(design.terms)[~independent].tolist())
        raise TractlineError(f"the rows that are not censored do not determine {terms}. Remove it, or merge groups.")
    sides = np.select([~design.censored, design.y >= exact.y.max(), design.y <= exact.y.min()], [0, 1, -1], np.nan)
    if np.isnan(sides).any():
        raise TractlineError(
            f"the censored outcome of {format_examples(design.ids[np.isnan(sides)])} lies between values that are not "
            "censored, so it is neither a top nor a bottom code. Use a monotone function of one censored variable."
        )
    return sides


def _maximize_likelihood(columns: FloatArray, sides: np.ndarray) -> tuple[FloatArray, float, FloatArray]:
    """Return the optimum, its log-likelihood and its information. The errors over sigma are `columns` @ parameters."""
    exact, bounded = columns[sides == 0], -(sides[:, None] * columns)[sides != 0]
    gram, unit = exact.T @ exact, np.eye(columns.shape[1])[-1]

    def compute_log_likelihood(parameters: FloatArray) -> float:
        if parameters[-1] <= 0:
            return -np.inf
        density = len(exact) * (np.log(parameters[-1]) - _LOG_ROOT_TWO_PI) - parameters @ gram @ parameters / 2
        return float(density + special.log_ndtr(bounded @ parameters).sum())

    parameters = unit
    for _ in range(_MAX_ITERATIONS):
        z, log_likelihood = bounded @ parameters, compute_log_likelihood(parameters)
        mills_ratio = np.exp(-(z**2) / 2 - _LOG_ROOT_TWO_PI - special.log_ndtr(z))
        score = mills_ratio @ bounded - gram @ parameters + unit * len(exact) / parameters[-1]
        information = gram + (bounded.T * mills_ratio * (z + mills_ratio)) @ bounded
        information[-1, -1] += len(exact) / parameters[-1] ** 2
        step = np.linalg.solve(information, score)
        if score @ step < 1e-14:
            return parameters, log_likelihood, information
        while compute_log_likelihood(parameters + step) < log_likelihood - 1e-6:
            step /= 2
        parameters = parameters + step
    raise TractlineError("the likelihood has no maximum: the terms give the outcomes that are not censored exactly.")
