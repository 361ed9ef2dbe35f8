"""Compare the models of counts, ridge and lasso with scikit-learn's."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, optimize, special, stats
from sklearn.linear_model import Lasso, LogisticRegression, PoissonRegressor, Ridge

from tractline.census.margins import FloatArray
from tractline.verification.comparisons import Comparison, Peer
from tractline.verification.design import ModelData, NotComparableError
from tractline.verification.problems import Problem, build_problems, concat_fits, read_stored_fit

PENALIZED_ESTIMATORS = ("ridge", "lasso")
COUNT_ESTIMATORS = ("poisson", "negative_binomial", "binomial")
_SOLVER = {"fit_intercept": False, "solver": "newton-cholesky", "tol": 1e-12, "max_iter": 1000}
#: By quantity, the tolerance, its unit, and the quantity that scales the differences.
_TOLERANCES = {
    "estimate": (1e-4, "standard errors", "estimate_scale"),
    "residual": (1e-4, "standard deviations", "residual_scale"),
    "std_error": (1e-4, "relative", ""),
    "log_likelihood": (1e-6, "relative", ""),
    "alpha": (1e-4, "relative, or absolute under 1", "alpha_scale"),
}


def verify_generalized_model(data: ModelData, estimator: str) -> Iterator[Comparison]:
    peer, (coefficients, residuals, statistics) = Peer("scikit-learn", estimator), read_stored_fit(data, estimator)
    if mismatch_count := len(data.rows.index.symmetric_difference(residuals.index)):
        yield peer.compare_count("rows", mismatch_count, "rows")
        return
    problems = list(build_problems(data, estimator, coefficients.index, residuals["regime"]))
    if any(problem.absorbed_count for problem in problems):
        raise NotComparableError("scikit-learn does not absorb fixed effects.")
    fit_problem = _fit_counts if estimator in COUNT_ESTIMATORS else _fit_penalized
    expected = concat_fits(fit_problem(data, problem, estimator, statistics[problem.regime]) for problem in problems)
    yield peer.compare_count("terms", sum(problem.missing_term_count for problem in problems), "terms")
    stored = {**coefficients, **residuals}
    for name in expected.keys() & {"log_likelihood", "alpha"}:
        stored[name] = statistics.xs(name, level="statistic").reindex(expected[name].index)
    for name, (tolerance, unit, scale) in _TOLERANCES.items():
        if name in expected:
            yield peer.compare_values(name, stored[name], expected[name], tolerance, unit, expected.get(scale))
    if estimator in COUNT_ESTIMATORS and "std_error" not in expected:
        yield peer.skip_quantity("std_error", f"scikit-learn has no {data.settings['standard_errors']} errors.")


def _fit_penalized(data: ModelData, problem: Problem, estimator: str, statistics: pd.Series) -> dict[str, pd.Series]:
    """Return the results by quantity, at the stored penalty."""
    is_constant = ~problem.x.columns.get_level_values(1).isin(data.slopes.columns.drop("Intercept", errors="ignore"))
    x, y = problem.x.to_numpy(), problem.y.to_numpy()
    constants, deviations = x[:, is_constant], x[:, ~is_constant].std(axis=0, ddof=1)
    table = np.column_stack([y, x[:, ~is_constant] / deviations])
    table -= constants @ np.linalg.lstsq(constants, table)[0]
    model = Ridge(len(y) * statistics["penalty"], fit_intercept=False, solver="svd")
    if estimator == "lasso":
        model = Lasso(statistics["penalty"], fit_intercept=False, tol=1e-12, max_iter=100_000)
    estimates = np.zeros(len(is_constant))
    estimates[~is_constant] = model.fit(table[:, 1:], table[:, 0]).coef_ / deviations
    estimates[is_constant] = np.linalg.lstsq(constants, y - x @ estimates)[0]
    residuals = y - x @ estimates
    scales = residuals.std() * np.linalg.norm(np.linalg.inv(np.linalg.qr(x, mode="r")), axis=1)
    return _label_results(problem, estimates, scales, residuals, np.full(len(y), residuals.std()))


def _fit_counts(data: ModelData, problem: Problem, estimator: str, statistics: pd.Series) -> dict[str, pd.Series]:
    """Return the results by quantity. The negative binomial's slopes are those at the stored alpha."""
    exposure = data.evaluate_setting(data.settings.get("exposure"))[problem.y.index].to_numpy()
    (q, r), y = linalg.qr(problem.x.to_numpy(), mode="economic"), problem.y.to_numpy()
    alpha, scalars = statistics.get("alpha", 0.0), {}
    if estimator == "binomial":
        model = LogisticRegression(C=np.inf, **_SOLVER)
        slopes = model.fit(np.vstack([q, q]), np.repeat([1, 0], len(y)), np.r_[y, exposure - y]).coef_[0]
        means = exposure * special.expit(q @ slopes)
        variances = information = means * special.expit(-q @ slopes)
        distribution = stats.binom(exposure, means / exposure)
    else:
        slopes = _fit_log_rates(q, y, exposure, alpha)
        means = exposure * np.exp(q @ slopes)
        variances, information = means * (1 + alpha * means), means / (1 + alpha * means)
        distribution = _build_count_distribution(means, alpha)
    scalars["log_likelihood"] = distribution.logpmf(y.round()).sum()
    if estimator == "negative_binomial":
        result = optimize.minimize_scalar(
            lambda value: -_build_count_distribution(means, value).logpmf(y.round()).sum(),
            bounds=(1e-6, 2 * alpha + 1),
            options={"xatol": 1e-7},
        )
        scalars |= {"alpha": result.x, "alpha_scale": max(result.x, 1)}
    basis, factor = linalg.qr(problem.x.to_numpy() * np.sqrt(information)[:, None], mode="economic")
    inverse, pearson = np.linalg.inv(factor), (y - means) / np.sqrt(variances)
    std_errors = np.linalg.norm(inverse, axis=1)
    output = _label_results(problem, np.linalg.solve(r, slopes), std_errors, y - means, np.sqrt(variances))
    if data.settings["standard_errors"] == "classical":
        overdispersion = (data.settings.get(estimator) or {}).get("overdispersion", "robust")
        if estimator == "negative_binomial" or (estimator == "binomial" and exposure.max() <= 1):
            overdispersion = "none"
        if overdispersion != "none":
            dispersion, unit_variances = pearson @ pearson / (len(y) - len(r)), 1 - np.sum(basis**2, axis=1)
            # A row that is fitted exactly gets the mean dispersion.
            scores = np.where(unit_variances < 1e-9, np.sqrt(dispersion), pearson / unit_variances)
            robust = np.maximum(std_errors, np.linalg.norm(inverse @ basis.T * scores, axis=1))
            std_errors = robust if overdispersion == "robust" else std_errors * np.sqrt(dispersion)
        output["std_error"] = pd.Series(std_errors, problem.x.columns)
    return output | {name: pd.Series([value], [problem.regime]) for name, value in scalars.items()}


def _fit_log_rates(q: FloatArray, y: FloatArray, exposure: FloatArray, alpha: float) -> FloatArray:
    """Return the coefficients on `q`. The negative binomial's score is Poisson's, weighted by 1 / (1 + alpha mean)."""
    model, means = PoissonRegressor(alpha=0, warm_start=True, **_SOLVER), y
    for _ in range(500):
        model.fit(q, y / exposure, exposure / (1 + alpha * means))
        previous, means = means, exposure * model.predict(q)
        if not alpha or np.allclose(means, previous, rtol=1e-9, atol=0):
            return model.coef_
    raise NotComparableError("scikit-learn's reweighted fit did not converge in 500 iterations.")


def _build_count_distribution(means: FloatArray, alpha: float) -> Any:
    return stats.nbinom(1 / alpha, 1 / (1 + alpha * means)) if alpha else stats.poisson(means)


def _label_results(
    problem: Problem, estimates: FloatArray, scales: FloatArray, residuals: FloatArray, deviations: FloatArray
) -> dict[str, pd.Series]:
    by_term = pd.DataFrame({"estimate": estimates, "estimate_scale": scales}, problem.x.columns)
    return {**by_term, **pd.DataFrame({"residual": residuals, "residual_scale": deviations}, problem.y.index)}
