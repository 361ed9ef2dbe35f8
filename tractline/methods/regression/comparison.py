"""Compare fits: tests of nested models, one row of statistics per fit, and the model that the LM tests suggest."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, special

from tractline.methods.regression.estimation import Part
from tractline.methods.regression.fit import Fit, Statistics, compute_chi2_test, compute_f_test

#: For each estimator, those that are special cases of it.
_SPECIAL_CASES = {
    "slx": ("ols",),
    "lag": ("ols",),
    "error": ("ols",),
    "durbin": ("ols", "slx", "lag", "error"),
    "durbin_error": ("ols", "slx", "error"),
}
_MEASURES = ("n", "parameters", "log_likelihood", "aic", "aicc", "bic", "moran_i", "cv_rmse", "spatial_cv_rmse")
_LEVEL = 0.05
NESTING_TOLERANCE = 1e-6


def compute_nested_tests(full: Sequence[Part], restricted: Part) -> Iterator[dict[str, Any]]:
    """Yield the likelihood-ratio test of `restricted` against `full`, and for least squares the F test."""

    def get_difference(statistic: str) -> float:
        return sum(part.fit.get_statistic(statistic) for part in full) - restricted.fit.get_statistic(statistic)

    if (df := get_difference("parameters")) > 0:
        scale = np.average([part.fit.likelihood_scale for part in full], weights=[len(p.fit.residuals) for p in full])
        statistic, p_value = compute_chi2_test(max(2 * get_difference("log_likelihood") / scale, 0.0), df)
        if len(full) == 1 and full[0].fit.reference:
            p_value = _test_spatial_ratio(statistic, df, full[0], restricted)
        elif restricted.fit.likelihood == "normal":
            p_value = _test_least_squares_ratio(statistic, df, [part.fit for part in full], restricted.fit)
        yield {"test": "likelihood_ratio", "df": df, "statistic": statistic, "p_value": p_value}
    if (df := -get_difference("df_residual")) > 0 and restricted.fit.likelihood == "normal":
        reduction, df_residual = max(-get_difference("rss"), 0.0), restricted.fit.get_statistic("df_residual") - df
        statistic, p_value = compute_f_test(reduction, df, restricted.fit.get_statistic("rss") - reduction, df_residual)
        sizes = {"df": df, "df_residual": df_residual, "sum_of_squares": reduction}
        yield {"test": "f", **sizes, "statistic": statistic, "p_value": p_value}


def _test_least_squares_ratio(statistic: float, df: float, full: Sequence[Fit], restricted: Fit) -> float:
    """Return the finite-sample p-value of the likelihood ratio `statistic` between least-squares fits.

    It is exact for one fit in `full`. For fits with separate variances, it has Bartlett's correction of the mean.
    """
    if len(full) == 1:
        residual_df, n = full[0].get_statistic("df_residual"), len(restricted.residuals)
        return float(special.betainc(residual_df / 2, df / 2, np.exp(-statistic / n)))

    def compute_expected_deviance(fit: Fit) -> float:
        n = len(fit.residuals)
        return n * (special.digamma(fit.get_statistic("df_residual") / 2) - np.log(n / 2))

    expected = compute_expected_deviance(restricted) - sum(map(compute_expected_deviance, full))
    return compute_chi2_test(statistic * df / expected, df)[1]


def _test_error_terms(full: Part, restricted: Part) -> float:
    """Return the p-value of the F test that the error model `full` needs only the terms of `restricted`."""
    assert full.fit.reference
    (q, r), (covariance, residual_df) = full.problem.design.qr, full.fit.reference[:2]
    constraints = linalg.null_space(restricted.problem.design.qr[0].T @ q).T @ r
    values, df = constraints @ full.fit.estimates[:-1], len(constraints)
    statistic = values @ np.linalg.solve(constraints @ covariance[:-1, :-1] @ constraints.T, values)
    return float(special.fdtrc(df, residual_df, statistic / df))


def _test_spatial_ratio(statistic: float, df: float, full_part: Part, restricted: Part) -> float:
    """Return the finite-sample p-value of the likelihood ratio `statistic`, where `full_part` has rho or lambda.

    The part of `statistic` that is due to terms is referred to F, as it would be exactly in least squares. If
    `restricted` is least squares, the adjusted test of rho or lambda is added on the chi-square scale.
    """
    full = full_part.fit
    assert full.reference
    n, residual_df = len(full.residuals), full.reference.df
    if "df_residual" not in restricted.fit.statistics:
        if full.rho is None:
            # Further smooth terms lower the estimate of lambda, which inflates the likelihood ratio.
            return _test_error_terms(full_part, restricted)
        return float(special.betainc(residual_df / 2, df / 2, np.exp(-statistic / n)))
    spatial_p_value = full.get_p_value("likelihood_ratio")
    if df == 1:
        return spatial_p_value
    terms_ratio = max(statistic - full.get_statistic("likelihood_ratio"), 0.0)
    terms_p_value = special.betainc((residual_df + 1) / 2, (df - 1) / 2, np.exp(-terms_ratio / n))
    return compute_chi2_test(special.chdtri(1, spatial_p_value) + special.chdtri(df - 1, terms_p_value), df)[1]


def compare_nested_estimators(fits: Mapping[str, Sequence[Part]]) -> Iterator[dict[str, Any]]:
    """Yield the tests of each estimator in `fits` against its special cases in `fits`."""
    for name, parts in fits.items():
        for other in filter(fits.__contains__, _SPECIAL_CASES.get(name, ())):
            for full, restricted in zip(parts, fits[other], strict=True):
                # The error model is nested in the Durbin model only if that has the lag of every column.
                lags = restricted.problem.weights.matrix @ restricted.problem.design.x
                if (name, other) != ("durbin", "error") or full.problem.design.contains(lags, NESTING_TOLERANCE):
                    labels = {"estimator": name, "regime": full.problem.regime, "against": other}
                    yield from (labels | test for test in compute_nested_tests([full], restricted))


def build_comparison_table(fits: Mapping[str, list[Part]], lm_tests: Mapping[str | None, Statistics]) -> pd.DataFrame:
    """Return the rows of `model_comparison`."""
    rows = []
    for name, parts in fits.items():
        for part in parts:
            fit, regime = part.fit, part.problem.regime
            tests = lm_tests.get(regime, {})
            suggested, reason = suggest_estimator(tests) if "lm_lag" in tests else (None, None)
            rows.append(
                {"estimator": name, "regime": regime, "suggested": suggested, "reason": reason}
                | {measure: fit.get_statistic(measure) for measure in _MEASURES}
                | {"r2": fit.get_statistic("r2" if "r2" in fit.statistics else "pseudo_r2")}
                | {"rmse": np.sqrt(np.mean(fit.residuals**2))}
                | {"likelihood": fit.likelihood if "aic" in fit.statistics else None}
                | {"centered_r2": _compute_centered_r2(part)}
            )
    table = pd.DataFrame(rows)
    # A censored row adds a probability to the likelihood instead of a density, so the criteria are not comparable.
    table.loc[table["likelihood"] == "censored", ["log_likelihood", "aic", "aicc", "bic"]] = np.nan
    lowest = table.groupby(["regime", "likelihood"], dropna=False)["aic"].transform("min")
    return table.assign(delta_aic=table["aic"] - lowest)


def _compute_centered_r2(part: Part) -> float:
    """Return 1 - RSS / TSS about the mean. With an exposure, both are of the rates, weighted by the exposure."""
    design = part.problem.design
    exposure = design.get_exposure()
    rates, row_weights = design.y / exposure, exposure * design.get_row_weights()
    total = row_weights @ (rates - np.average(rates, weights=row_weights)) ** 2
    return float(1 - row_weights @ (part.fit.residuals / exposure) ** 2 / total) if total else np.nan


def suggest_estimator(statistics: Statistics) -> tuple[str, str]:
    """Return the estimator that the Lagrange multiplier tests select by the rule of Anselin (2005), and the reason."""
    tests = {name: entry for name, entry in statistics.items() if isinstance(entry, tuple)}

    def find_significant(prefix: str) -> tuple[list[str], str]:
        pair = {kind: tests[prefix + kind] for kind in ("lag", "error")}
        figures = "; ".join(f"{kind} {value:.4g}, p = {p_value:.2g}" for kind, (value, p_value) in pair.items())
        return [kind for kind, (_, p_value) in pair.items() if p_value < _LEVEL], f"({figures})"

    significant, figures = find_significant("lm_")
    if not significant:
        return "ols", f"Neither LM test is significant at 5% {figures}."
    if len(significant) == 1:
        return significant[0], f"Only the LM {significant[0]} test is significant at 5% {figures}."
    if "robust_lm_lag" not in tests:
        return "error", f"Both LM tests are significant {figures}, and with these terms the two models are the same."
    significant, figures = find_significant("robust_lm_")
    choice = max(("lag", "error"), key=lambda kind: tests[f"robust_lm_{kind}"][0])
    finding = (
        f"but neither robust test is, so the choice is weak. The robust {choice} test is the larger {figures}.",
        f"and of the robust tests only that for {choice} is {figures}.",
        f"and so are both robust tests. That for {choice} is the larger {figures}. Compare durbin too.",
    )[len(significant)]
    return choice, f"Both LM tests are significant at 5%, {finding}"
