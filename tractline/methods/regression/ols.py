"""Least squares: ordinary or weighted, with or without absorbed fixed effects."""

from dataclasses import replace

import numpy as np

from tractline.methods.regression import DEPENDENT_ERRORS, diagnostics
from tractline.methods.regression.covariance import LeastSquaresProblem, estimate_sandwich
from tractline.methods.regression.design import Design
from tractline.methods.regression.fit import Fit, compute_criteria, compute_f_test, compute_log_likelihood
from tractline.methods.weights import Weights


def fit_ols(
    design: Design, weights: Weights, standard_errors: str = "classical", cutoff_km: float | None = None
) -> Fit:
    """Fit least squares, with the diagnostics that hold for `design`."""
    fit, whitened = solve_least_squares(design, standard_errors, weights, cutoff_km), design.whitened
    statistics = fit.statistics | {"condition_number": diagnostics.compute_condition_number(whitened)}
    if design.groups is not None:
        return replace(fit, statistics=statistics)
    statistics |= diagnostics.compute_residual_tests(design, fit.pearson_residuals)
    tests = diagnostics.compute_dependence_tests(whitened, weights)
    # The Lagrange multiplier tests are against spatial models without row weights.
    statistics |= {name: test for name, test in tests.items() if design.row_weights is None or name == "moran_i"}
    tables = {"model_tests": diagnostics.compute_sequential_anova(design)}
    return replace(fit, statistics=statistics, vif=diagnostics.compute_vif(design), tables=tables)


def fit_bare_ols(
    design: Design, weights: Weights, standard_errors: str = "classical", cutoff_km: float | None = None
) -> Fit:
    """Fit least squares without diagnostics or robust standard errors."""
    return solve_least_squares(design)


def solve_least_squares(
    design: Design, standard_errors: str = "classical", weights: Weights | None = None, cutoff_km: float | None = None
) -> Fit:
    whitened, row_weights = design.whitened, design.get_row_weights()
    q, r = whitened.qr
    n, k = len(q), len(r) + design.group_count
    inverse, residuals, df = np.linalg.inv(r), whitened.residualize(whitened.y), n - k
    rss = float(residuals @ residuals)
    # As in R, a model that cannot fit a constant is compared with zero, not with the mean.
    has_constant = design.groups is not None or whitened.contains(np.sqrt(row_weights))
    tss = float(row_weights @ (design.y - (np.average(design.y, weights=row_weights) if has_constant else 0)) ** 2)
    statistics = compute_criteria(compute_log_likelihood(residuals) + np.log(row_weights).sum() / 2, n, k) | {
        "df_residual": df,
        "rss": rss,
        "sigma": np.sqrt(rss / df),
        "r2": 1 - rss / tss,
        "adj_r2": 1 - rss / tss * (n - has_constant) / df,
    }
    if slope_count := k - has_constant:
        test = compute_f_test(tss - rss, slope_count, rss, df)
        statistics["f"] = test[0] if standard_errors in DEPENDENT_ERRORS else test
    if design.groups is not None:
        statistics |= {"within_r2": 1 - rss / float(whitened.y @ whitened.y), "groups": design.group_count}
    leverage = design.compute_leverage(q, row_weights)
    fit = Fit(
        residuals / np.sqrt(row_weights),
        statistics,
        design.terms,
        inverse @ (q.T @ whitened.y),
        rss / df * inverse @ inverse.T,
        df,
        leverage,
        residual_variances=1 / row_weights,
        working_weights=row_weights,
    )
    if standard_errors == "classical":
        return fit
    problem = LeastSquaresProblem(q, r, residuals, row_weights)
    return fit.with_sandwich(estimate_sandwich(design, weights, problem, standard_errors, cutoff_km), r)
