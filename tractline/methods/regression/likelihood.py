"""The spatial lag and spatial error models, by maximum likelihood (Ord 1975; Anselin 1988)."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from tractline.census.margins import FloatArray
from tractline.methods.regression.adjustment import adjust_inference, interpolate_determinant
from tractline.methods.regression.design import Design
from tractline.methods.regression.determinant import SpatialFilter
from tractline.methods.regression.fit import (
    Fit,
    Reference,
    build_spatial_fit,
    compute_chi2_test,
    compute_criteria,
    compute_log_likelihood,
    count_residual_df,
)
from tractline.methods.regression.profile import Profile
from tractline.methods.regression.search import Optimum, compute_information, maximize_likelihood
from tractline.methods.weights import Weights

#: With fewer residual degrees of freedom, the test for remaining spatial errors rejects too often.
_MIN_LM_DF = 30


def fit_lag(design: Design, weights: Weights) -> Fit:
    """Fit y = rho W y + X beta + e."""
    spatial, w, q = SpatialFilter(weights), weights.matrix, design.qr[0]
    lagged = w @ design.y
    y_residuals, lag_residuals = design.residualize(design.y), design.residualize(lagged)
    best = maximize_likelihood("rho", spatial, lambda rho: y_residuals - rho * lag_residuals)
    beta, variance = q.T @ (design.y - best.parameter * lagged), np.mean(best.residuals**2)
    regressors = np.column_stack([q, w @ spatial.solve(best.parameter, q @ beta)])
    information = regressors.T @ regressors / variance
    information[-1, -1] += compute_information(spatial, best)
    covariance = np.linalg.inv(information)
    # To first order, -log|I - rho Q'WQ| removes the bias of the score. W's eigenvalues are at most 1, and so are these.
    eigenvalues, df = np.linalg.eigvals(q.T @ (w @ q)), count_residual_df(design)
    eigenvalues /= np.abs(eigenvalues).clip(1)

    lag_squares = lag_residuals @ lag_residuals
    least_squares_rho = y_residuals @ lag_residuals / lag_squares if lag_squares else 0.0
    min_rss = np.sum((y_residuals - least_squares_rho * lag_residuals) ** 2)

    def compute_rss(rho: Any) -> Any:
        return min_rss + (rho - least_squares_rho) ** 2 * lag_squares

    def compute_rest(rho: Any) -> Any:
        correction = np.log(np.abs(1 - np.multiply.outer(rho, eigenvalues))).sum(axis=-1)
        return -(df + 1) / 2 * np.log(compute_rss(rho)) - correction

    adjusted, profile = adjust_inference(spatial, best, compute_rest, df), None
    if not spatial.is_large:
        rhos, log_determinants, traces = interpolate_determinant(spatial, adjusted)
        likelihoods, inverse = compute_rest(rhos) + log_determinants, np.linalg.inv(design.qr[1])
        ratios, slopes = 2 * (likelihoods.max() - likelihoods), np.array([design.y, lagged]) @ q @ inverse.T
        profile = Profile(rhos, ratios, traces, compute_rss(rhos), slopes, inverse @ inverse.T, df)
    reference = Reference(covariance * len(q) / df, df, adjusted.test, profile)
    fit = _build_fit("rho", design, best, beta, covariance, design.y - best.residuals, reference)
    # The Lagrange multiplier test for spatial errors (Anselin 1988), if lambda is identified separately from rho.
    trace, score = w.multiply(w + w.T).sum(), best.residuals @ (w @ best.residuals) / variance
    score_variance = trace - spatial.compute_cross_trace(best.parameter, best.margin) ** 2 * covariance[-1, -1]
    if score_variance > 1e-6 * trace:
        test = compute_chi2_test(score**2 / score_variance)
        fit.statistics["lm_residual"] = test if df >= _MIN_LM_DF else test[0]
        if df < _MIN_LM_DF:
            fit.notes.append(f"lm_residual has no p-value, which needs {_MIN_LM_DF} residual degrees of freedom.")
    return replace(fit, rho=best.parameter, traces=best.traces)


def fit_lag_likelihood(design: Design, weights: Weights) -> Fit:
    """Return only the residuals and the likelihood of `fit_lag`."""
    y_residuals, lag_residuals = design.residualize(design.y), design.residualize(weights.matrix @ design.y)
    best = maximize_likelihood("rho", SpatialFilter(weights), lambda rho: y_residuals - rho * lag_residuals)
    return Fit(best.residuals, compute_criteria(best.log_likelihood, len(design.y), len(design.columns) + 1))


def fit_error(design: Design, weights: Weights) -> Fit:
    """Fit y = X beta + u, with u = lambda W u + e."""
    spatial, q = SpatialFilter(weights), design.qr[0]
    # Searching on the OLS residuals only shifts beta, and avoids the cancellation error of a large mean.
    y = design.residualize(design.y)
    lagged_y, lagged_q = spatial.w @ y, spatial.w @ q
    cross, squares = q.T @ lagged_q, lagged_q.T @ lagged_q

    def fit_filtered(lam: float) -> tuple[FloatArray, FloatArray, FloatArray]:
        outcome, gram = y - lam * lagged_y, np.eye(len(cross)) - lam * (cross + cross.T) + lam**2 * squares
        shift = np.linalg.solve(gram, outcome @ q - lam * (outcome @ lagged_q))
        return outcome - q @ shift + lam * (lagged_q @ shift), shift, gram

    best = maximize_likelihood("lambda", spatial, lambda lam: fit_filtered(lam)[0])
    _, shift, gram = fit_filtered(best.parameter)
    beta = q.T @ design.y + shift
    lambda_variance = 1 / compute_information(spatial, best)
    covariance = block_diag(np.mean(best.residuals**2) * np.linalg.inv(gram), lambda_variance)
    df = count_residual_df(design)

    def compute_rest(lam: float) -> float:
        residuals, _, filtered_gram = fit_filtered(lam)
        return float(-(df + 1) * np.log(residuals @ residuals) - np.linalg.slogdet(filtered_gram)[1]) / 2

    adjusted = adjust_inference(spatial, best, compute_rest, df)
    # The terms are tested with their mean squared error over the likely values of lambda, which is uncertain.
    scale = np.zeros_like(gram)
    for lam, probability in zip(*adjusted.build_quadrature(), strict=True):
        # The cap keeps the intercept's variance finite where lambda approaches 1.
        residuals, other_shift, gram = fit_filtered(min(lam, 1 - (1 - best.parameter) / 10))
        difference = other_shift - shift
        scale += probability * (residuals @ residuals / df * np.linalg.inv(gram) + np.outer(difference, difference))
    reference = Reference(block_diag(scale, lambda_variance), df, adjusted.test)
    return _build_fit("lambda", design, best, beta, covariance, q @ beta, reference)


def _build_fit(
    name: str,
    design: Design,
    best: Optimum,
    beta: FloatArray,
    covariance: FloatArray,
    fitted: FloatArray,
    reference: Reference,
) -> Fit:
    fit = build_spatial_fit(
        name, design, np.append(beta, best.parameter), covariance, best.residuals, fitted, reference
    )
    gain_over_ols = best.log_likelihood - compute_log_likelihood(design.residualize(design.y))
    gain_over_mean = best.log_likelihood - compute_log_likelihood(design.y - design.y.mean())
    statistics = compute_criteria(best.log_likelihood, len(design.y), len(beta) + 1) | fit.statistics
    statistics["nagelkerke_r2"] = -np.expm1(-2 * gain_over_mean / len(design.y))
    statistics["likelihood_ratio"] = (2 * gain_over_ols, fit.get_p_value("wald"))
    return replace(fit, statistics=statistics)
