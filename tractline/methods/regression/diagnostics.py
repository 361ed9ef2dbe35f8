"""Tests of the assumptions of least squares: collinearity, normality, homoskedasticity and spatial independence."""

import numpy as np
import pandas as pd
from scipy import special

from tractline.census.margins import FloatArray
from tractline.methods.regression.design import Design, MissingWeights, compute_r_factor, find_independent_columns
from tractline.methods.regression.fit import Statistics, compute_chi2_test, compute_f_test
from tractline.methods.weights import Weights


def compute_condition_number(design: Design) -> float:
    """Return the condition number of all the columns, scaled to unit norm (Belsley, Kuh and Welsch 1980)."""
    r = design.qr[1]
    return float(np.linalg.cond(r / np.linalg.norm(r, axis=0)))


def compute_vif(design: Design) -> FloatArray | None:
    """Return 1 / (1 - R2) of each term's regression on the others; None with pooled regimes or no intercept."""
    if any(column.regime for column in design.columns) or not design.constants.any():
        return None
    row_weights = design.get_row_weights()
    squares = row_weights @ (design.x - np.average(design.x, axis=0, weights=row_weights)) ** 2
    inflation = (np.linalg.inv(design.whitened.qr[1]) ** 2).sum(axis=1) * squares
    return np.where(design.constants, np.nan, inflation)


def compute_sequential_anova(design: Design) -> pd.DataFrame:
    """Return the F test of each term, given the earlier terms."""
    ones, design = np.sqrt(design.get_row_weights()), design.whitened
    residuals, df_residual = design.residualize(design.y), len(design.y) - len(design.columns)
    squares = pd.Series((design.qr[0].T @ design.y) ** 2, [column.source for column in design.columns])
    constants, rows = {column.source for column in design.columns if column.constant}, []
    for term, term_squares in squares.groupby(level=0, sort=False):
        reduction, df = term_squares.sum(), len(term_squares)
        if term in constants and design.contains(ones):  # The mean is not credited to any term.
            reduction, df = reduction - (ones @ design.y) ** 2 / (ones @ ones), df - 1
        if df:
            rows.append(
                (term, df, reduction, *compute_f_test(reduction, df, float(residuals @ residuals), df_residual))
            )
    table = pd.DataFrame(rows, columns=["term", "df", "sum_of_squares", "statistic", "p_value"])
    return table.assign(test="anova", df_residual=df_residual)


def compute_residual_tests(design: Design, residuals: FloatArray) -> Statistics:
    """Return Jarque-Bera, and Breusch-Pagan and Koenker on the squared terms (spreg) and the terms (R's lmtest)."""
    n, z = len(residuals), (residuals - residuals.mean()) / residuals.std()
    shape = np.mean(z * z * z) ** 2 / 6 + (np.mean(np.square(z * z)) - 3) ** 2 / 24
    statistics: Statistics = {"jarque_bera": compute_chi2_test(n * shape, 2)}
    excess = residuals**2 / np.mean(residuals**2) - 1
    for suffix, regressors in [("", design.x**2), ("_linear", design.x)]:
        r = compute_r_factor(np.column_stack([np.ones(n), regressors, excess]))
        keep = find_independent_columns(r[:, :-1])
        explained = float(np.sum((np.linalg.qr(r[:, :-1][:, keep])[0].T @ r[:, -1]) ** 2))
        if (df := keep.sum() - 1) and excess.var() > 1e-20:
            statistics[f"breusch_pagan{suffix}"] = compute_chi2_test(explained / 2, df)
            statistics[f"koenker{suffix}"] = compute_chi2_test(explained / excess.var(), df)
    return statistics


def compute_dependence_tests(design: Design, weights: Weights) -> Statistics:
    """Return Moran's I (Cliff and Ord 1981) and the Lagrange multiplier tests (Anselin and others 1996)."""
    if isinstance(weights, MissingWeights):
        return {}
    w, q, residuals = weights.matrix, design.qr[0], design.residualize(design.y)
    n, df, variance = len(q), len(q) - q.shape[1], np.mean(residuals**2)
    symmetric_w, lagged_fit = w + w.T, w @ (design.y - residuals)
    # In Anselin's terms: T, the score of lambda, what the score of rho adds to it, and n J - T.
    trace, error_score = float(symmetric_w.data @ symmetric_w.data) / 2, residuals @ (w @ residuals) / variance
    lag_score, unexplained = residuals @ lagged_fit / variance, np.sum(design.residualize(lagged_fit) ** 2) / variance
    statistics: Statistics = {
        "lm_lag": compute_chi2_test((error_score + lag_score) ** 2 / (trace + unexplained)),
        "lm_error": compute_chi2_test(error_score**2 / trace),
    }
    lagged_q = symmetric_w @ q
    inner = q.T @ lagged_q / 2
    i_variance = (trace + 2 * np.sum(inner**2) - np.sum(lagged_q**2) - 2 * np.trace(inner) ** 2 / df) / (df * (df + 2))
    i, expected = error_score / n, -np.trace(inner) / df
    testable = i_variance > 1e-9 / n**2  # On a complete graph, Moran's I is a constant.
    statistics["moran_i"] = (i, 2 * special.ndtr(-abs(i - expected) / np.sqrt(i_variance))) if testable else i
    # rho and lambda are not identified separately if the lag of the fit is in the span of the predictors.
    if not design.contains(lagged_fit):
        share = trace / (trace + unexplained)
        robust_error = (error_score - share * (error_score + lag_score)) ** 2 / (share * unexplained)
        statistics["robust_lm_lag"] = compute_chi2_test(lag_score**2 / unexplained)
        statistics["robust_lm_error"] = compute_chi2_test(robust_error)
        statistics["lm_sarma"] = compute_chi2_test(lag_score**2 / unexplained + error_score**2 / trace, 2)
    return statistics
