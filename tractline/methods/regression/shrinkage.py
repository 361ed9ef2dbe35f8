"""Estimators for collinear predictors: ridge, lasso and principal component regression.

Each fits standardized terms, and returns coefficients in the terms' original units.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from tractline.census.margins import FloatArray
from tractline.errors import TractlineError
from tractline.methods.components import principal_components
from tractline.methods.regression.design import Column, Design
from tractline.methods.regression.fit import Fit, Statistics
from tractline.methods.regression.ols import solve_least_squares
from tractline.methods.weights import Weights

_RIDGE_PENALTIES = np.logspace(-6, 3, 91)
#: A chunk's errors at every penalty fit in the processor's cache.
_ROWS_PER_CHUNK = 256


def fit_ridge(design: Design, weights: Weights, penalty: float | None = None) -> Fit:
    """Minimize RSS / 2n + `penalty` |b|^2 / 2. The default `penalty` minimizes the leave-one-out error."""
    x, y = _standardize_penalized(design)
    n, (u, values, vt) = len(y), np.linalg.svd(x, full_matrices=False)
    squares = values**2
    if penalty is None:
        shares = squares / (squares + n * _RIDGE_PENALTIES[:, None])
        penalty = float(_RIDGE_PENALTIES[_sum_leave_one_out_errors(u, y, shares).argmin()])
    slopes = values / (squares + n * penalty) * (y @ u) @ vt
    return _build_shrunken_fit(design, slopes, penalty, float(np.sum(squares / (squares + n * penalty))))


def _sum_leave_one_out_errors(u: FloatArray, y: FloatArray, shares: FloatArray) -> FloatArray:
    """Return the sum of squared errors for each row of `shares`, which shrink the coefficients on orthonormal `u`."""
    coefficients, totals = (shares * (y @ u)).T, np.zeros(len(shares))
    for start in range(0, len(y), _ROWS_PER_CHUNK):
        rows = slice(start, start + _ROWS_PER_CHUNK)
        errors = (y[rows, None] - u[rows] @ coefficients) / (1 - 1 / len(y) - u[rows] ** 2 @ shares.T)
        totals += np.einsum("ij,ij->j", errors, errors)
    return totals


def fit_lasso(design: Design, weights: Weights, penalty: float | None = None) -> Fit:
    """Minimize RSS / 2n + `penalty` |b|_1. The default `penalty` minimizes the error over ten folds."""
    from sklearn.linear_model import Lasso, LassoCV
    from sklearn.model_selection import KFold

    x, y = _standardize_penalized(design)
    solver = {"max_iter": 100_000, "precompute": True}
    if penalty is None:
        folds = KFold(min(10, len(y)), shuffle=True, random_state=0)
        penalty = float(LassoCV(cv=folds, eps=1e-4, tol=1e-6, **solver).fit(x, y / y.std()).alpha_ * y.std())
    slopes = Lasso(penalty / y.std(), fit_intercept=False, tol=1e-10, **solver).fit(x, y / y.std()).coef_ * y.std()
    return _build_shrunken_fit(design, slopes, penalty, float(np.count_nonzero(slopes)))


def fit_pcr(
    design: Design,
    weights: Weights,
    components: int | None = None,
    variance: float = 0.9,
    standard_errors: str = "classical",
) -> Fit:
    """Fit least squares on the first `components` components, or on enough to explain the share `variance`."""
    constants, x = _split_constants(design)
    pca = principal_components(pd.DataFrame(x))
    count = components or pca.count_for_share(variance)
    if count > len(pca.variance):
        raise TractlineError(f"the terms have only {len(pca.variance)} components, not {count}. Ask for fewer.")
    columns = constants.columns + [Column(f"PC{number}") for number in range(1, count + 1)]
    scores = np.column_stack([constants.x, pca.scores.iloc[:, :count]])
    fit = solve_least_squares(Design(design.ids, design.y, scores, columns), standard_errors)
    assert fit.covariance is not None
    offset = len(constants.columns)
    transform = block_diag(np.eye(offset), pca.loadings.to_numpy()[:, :count] / x.std(axis=0, ddof=1)[:, None])
    transform[:offset, offset:] = -x.mean(axis=0) @ transform[offset:, offset:]
    table = fit.build_coefficient_table().iloc[offset:].drop(columns=["term", "vif"])
    tables = {"component_coefficients": table.assign(component=range(1, count + 1))}
    statistics = fit.statistics | {"components": count, "variance_share": pca.variance.at[count, "cumulative_share"]}
    estimates, covariance = transform @ fit.estimates, transform @ fit.covariance @ transform.T
    result = Fit(fit.residuals, statistics, design.terms, estimates, covariance, fit.df, fit.leverage, tables=tables)
    if count == x.shape[1]:
        return result
    note = (
        "dropping components biases the coefficients of the terms, so their standard errors and p-values are null. "
        "component_coefficients has the tests of the components."
    )
    return replace(result, covariance=None, notes=[note])


def _split_constants(design: Design) -> tuple[Design, FloatArray]:
    """Return the intercept or fixed effects, which come first and are never shrunk, and the other columns."""
    if design.constants.all() or not design.constants.any():
        raise TractlineError("the formula needs an intercept and at least one predictor.")
    return design.select_columns(design.constants), design.x[:, ~design.constants]


def _standardize_penalized(design: Design) -> tuple[FloatArray, FloatArray]:
    """Return the standardized predictors and the outcome, both net of the intercept or fixed effects."""
    constants, x = _split_constants(design)
    return constants.residualize(x) / x.std(axis=0, ddof=1), constants.residualize(design.y)


def _build_shrunken_fit(design: Design, standard_slopes: FloatArray, penalty: float, df: float) -> Fit:
    constants, x = _split_constants(design)
    slopes = standard_slopes / x.std(axis=0, ddof=1)
    partial_residuals, (q, r) = design.y - x @ slopes, constants.qr
    residuals, df = constants.residualize(partial_residuals), df + len(constants.columns)
    rss = float(residuals @ residuals)
    sigma, r2 = np.sqrt(rss / (len(x) - df)), 1 - rss / (len(x) * design.y.var())
    statistics: Statistics = {"penalty": penalty, "effective_df": df, "rss": rss, "sigma": sigma, "r2": r2}
    estimates = np.append(np.linalg.solve(r, q.T @ partial_residuals), slopes)
    note = "shrunken coefficients have no valid standard errors, so those and the p-values are null."
    return Fit(residuals, statistics, design.terms, estimates, notes=[note])
