"""Compare least squares and the maximum-likelihood spatial models with spreg's."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import spreg
from scipy import linalg, stats
from spreg.ml_error import BaseML_Error
from spreg.ml_lag import BaseML_Lag
from spreg.ols import BaseOLS

from tractline.verification.comparisons import Comparison, Peer
from tractline.verification.design import ModelData, NotComparableError
from tractline.verification.problems import PARAMETERS, Problem, build_problems, concat_fits, read_stored_fit
from tractline.verification.small_samples import correct_inference

#: spreg inverts a dense matrix with a row and a column for each tract.
MAX_LIKELIHOOD_ROWS = 4_000
#: spreg searches for the spatial parameter between -1 and 1.
_MAX_PARAMETER = 0.999
#: On more rows, Tractline's corrections use an expansion of the determinant, and the peer's do not.
_MAX_EXACT_ROWS = 2_000
_PEER_ERRORS = ("classical", "hc0", "hc1")
_LM_TESTS = {"lm_lag": "lml", "lm_error": "lme", "robust_lm_lag": "rlml", "robust_lm_error": "rlme"}


def verify_regression(data: ModelData, estimator: str) -> Iterator[Comparison]:
    peer, parameter = Peer("spreg", estimator), PARAMETERS[estimator]
    coefficients, residuals, stored = read_stored_fit(data, estimator)
    if mismatch_count := len(data.rows.index.symmetric_difference(residuals.index)):
        yield peer.compare_count("rows", mismatch_count, "rows")
        return
    if parameter:
        size = residuals["regime"].value_counts().max() if data.is_separate else len(residuals)
        if size > MAX_LIKELIHOOD_ROWS:
            yield peer.skip_for_size("all", size, MAX_LIKELIHOOD_ROWS)
            return
        if (coefficients.xs(parameter, level="term")["estimate"].abs() > _MAX_PARAMETER).any():
            raise NotComparableError(f"{parameter} is outside ±{_MAX_PARAMETER}, the range that spreg searches.")

    errors = "classical" if parameter else data.settings["standard_errors"]
    problems = list(build_problems(data, estimator, coefficients.index, residuals["regime"]))
    expected = concat_fits(_fit_problem(problem, parameter, errors) for problem in problems)
    yield peer.compare_count("terms", sum(problem.missing_term_count for problem in problems), "terms")
    tolerance = 1e-4 if parameter else 1e-6
    scale = expected["classical_std_error"]
    yield peer.compare_values(
        "estimate", coefficients["estimate"], expected["estimate"], tolerance, "standard errors", scale
    )
    if errors not in _PEER_ERRORS:
        yield peer.skip_quantity("std_error, p_value", f"spreg has no {errors} standard errors like these.")
    elif errors != "classical" and (expected["leverage"] > 1 - 1e-9).any():
        yield peer.skip_quantity("std_error, p_value", "A row is fitted exactly, and spreg gives it no variance.")
    else:
        yield peer.compare_values("std_error", coefficients["std_error"], expected["std_error"], tolerance)
        p_tolerance = tolerance
        if parameter:
            p_tolerance = 1e-3 if size <= _MAX_EXACT_ROWS else 1e-2
        yield peer.compare_values("p_value", coefficients["p_value"], expected["p_value"], p_tolerance, "absolute", 1)
    scale = expected["residual"].std()
    yield peer.compare_values(
        "residual", residuals["residual"], expected["residual"], tolerance, "standard deviations", scale
    )
    if "lm_tests" in expected:
        # These tests are stored only for ols, and only where they are defined.
        tests = expected.pop("lm_tests")
        if len(tests := tests[tests.index.isin(stored.index)]):
            expected["lm_tests"] = tests
    for name in ("log_likelihood", "r2", "moran_i", "lm_tests"):
        if name in expected:
            values, scale = stored.reindex(expected[name].index), expected[name].abs().clip(lower=1)
            yield peer.compare_values(name, values, expected[name], 1e-6, "relative, or absolute under 1", scale)


def _fit_problem(problem: Problem, parameter: str | None, errors: str) -> dict[str, pd.Series]:
    """Return spreg's results by quantity.

    spreg solves the normal equations, which lose the precision of nearly collinear predictors. So it gets the
    orthonormal Q of X = QR, and its coefficients are mapped back. Its base classes add no intercept to Q.
    """
    q, r = linalg.qr(problem.x.to_numpy(), mode="economic")
    y, keys, (n, k) = problem.y.to_numpy()[:, None], list(problem.x.columns), q.shape
    transform, offsets, statistics = np.linalg.inv(r), np.zeros(k + bool(parameter)), {}
    df = n - k - problem.absorbed_count
    if parameter == "rho":
        fit = BaseML_Lag(y, q, problem.weights, epsilon=1e-10)
    elif parameter == "lambda":
        # The likelihood subtracts one sum of squares from another, so the least-squares fit is removed first.
        offsets[:k] = (q.T @ y).ravel()
        fit = BaseML_Error(y - q @ offsets[:k, None], q, problem.weights, epsilon=1e-10)
    else:
        fit = BaseOLS(y, q, robust="white" if errors in ("hc0", "hc1") else None, sig2n_k=errors != "hc0")
        statistics = _compute_diagnostics(problem, fit)
    covariance = classical = fit.vm
    if parameter:
        transform, keys = linalg.block_diag(transform, 1), [*keys, (problem.regime, parameter)]
        statistics["log_likelihood"] = {"log_likelihood": float(np.squeeze(fit.logll))}
    else:
        classical = fit.utu / df * fit.xtxi
        covariance = fit.vm * (1 if errors == "hc0" else (n - k) / df)
    estimates = transform @ (fit.betas.ravel() + offsets)
    std_errors, classical_errors = (
        np.sqrt(np.diag(transform @ each @ transform.T)) for each in (covariance, classical)
    )
    p_values = 2 * stats.t(df).sf(np.abs(estimates / std_errors))
    if parameter:
        outcome = y.ravel() - q @ offsets[:k]
        corrected, p_value = correct_inference(outcome, q, problem.weights.sparse, fit, parameter)
        scales = np.sqrt(np.diag(transform[:k, :k] @ corrected @ transform[:k, :k].T))
        p_values = np.append(2 * stats.t(max(df - 1, 1)).sf(np.abs(estimates[:k] / scales)), p_value)
    by_term = dict(estimate=estimates, std_error=std_errors, classical_std_error=classical_errors, p_value=p_values)
    output = {name: pd.Series(values, pd.MultiIndex.from_tuples(keys)) for name, values in by_term.items()}
    output["residual"] = (fit.e_filtered if parameter == "lambda" else fit.u).ravel() / problem.row_scales
    output["leverage"] = pd.Series(np.sum(q**2, axis=1))
    for quantity, values in statistics.items():
        output[quantity] = pd.Series({(problem.regime, name): value for name, value in values.items()})
    return output


def _compute_diagnostics(problem: Problem, fit: Any) -> dict[str, dict[str, float]]:
    """Return the statistics of a least-squares `fit` that spreg defines as Tractline does, by quantity and name."""
    log_likelihood = spreg.diagnostics.log_likelihood(fit) + np.log(problem.row_scales).sum()
    statistics = {"log_likelihood": {"log_likelihood": float(np.squeeze(log_likelihood))}}
    if problem.absorbed_count or (problem.row_scales != 1).any():
        return statistics
    statistics["moran_i"] = {"moran_i": float(np.squeeze(spreg.MoranRes(fit, problem.weights).I))}
    # spreg's R2 is centered, which Tractline's is only if the predictors can fit a constant.
    if np.allclose(fit.x @ fit.x.sum(axis=0), 1):
        statistics["r2"] = {"r2": float(spreg.diagnostics.r2(fit))}
    tests = spreg.LMtests(fit, problem.weights, tests=list(_LM_TESTS.values()))
    statistics["lm_tests"] = {name: float(getattr(tests, key)[0]) for name, key in _LM_TESTS.items()}
    return statistics
