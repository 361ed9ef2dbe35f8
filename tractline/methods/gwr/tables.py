"""The result tables and statistics that the local estimators share."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from tractline.census.margins import FloatArray
from tractline.errors import TractlineError, suggest_name
from tractline.methods.gwr.dependence import NullDistribution
from tractline.methods.gwr.problem import LocalProblem
from tractline.methods.gwr.search import BandwidthSelection
from tractline.methods.regression.fit import Statistics, compute_criteria, compute_log_likelihood, compute_wald_tests

ALPHA = 0.05


def build_coefficient_tables(
    problem: LocalProblem,
    estimates: FloatArray,
    variances: FloatArray,
    null: NullDistribution,
    df: float | None,
    tests_per_term: FloatArray | float,
    selections: list[BandwidthSelection],
    vif: FloatArray | float = np.nan,
) -> dict[str, pd.DataFrame]:
    """Return `local_coefficients`, `local_terms` and `local_correlations`.

    `variances` assume independent errors; if those are autocorrelated, the tests use the variances of `null`.
    `tests_per_term` is each term's effective number of parameters. The significance level is divided by it (da Silva
    and Fotheringham 2016), or lowered to that of the critical values of `null` if that is stricter.
    """
    (n, p), terms = estimates.shape, np.array(problem.terms)
    tests = compute_wald_tests(estimates.ravel(), (null.variances if null.autocorrelation else variances).ravel(), df)
    tests |= {"std_error": np.sqrt(variances.ravel()), "adjusted_std_error": tests["std_error"]}
    tail = special.stdtr(df, -null.critical_values) if df else special.ndtr(-null.critical_values)
    level = np.minimum(ALPHA / np.maximum(tests_per_term, 1), 2 * tail)
    significant = tests["p_value"].reshape(n, p) < level
    local = {
        "geoid": problem.ids.repeat(p),
        "term": pd.Index(terms).take(np.tile(np.arange(p), n)),
        **tests,
        "significant": significant.ravel(),
    }
    quantiles = np.quantile(estimates, [0, 0.25, 0.5, 0.75, 1], axis=0)
    summary = {
        "term": terms,
        "bandwidth": [selection.bandwidth for selection in selections],
        "bandwidth_low": [selection.interval[0] for selection in selections],
        "bandwidth_high": [selection.interval[1] for selection in selections],
        "effective_parameters": tests_per_term,
        "corrected_alpha": level,
        "critical_value": -special.stdtrit(df, level / 2) if df else -special.ndtri(level / 2),
        "share_significant": significant.mean(axis=0),
        "mean": estimates.mean(axis=0),
        **dict(zip(["minimum", "q1", "median", "q3", "maximum"], quantiles, strict=True)),
    }
    first, second = np.triu_indices(p, 1)
    with np.errstate(all="ignore"):
        correlations = np.atleast_2d(np.corrcoef(estimates.T))[first, second]
    return {
        "local_coefficients": pd.DataFrame(local).assign(vif=np.ravel(np.broadcast_to(vif, (n, p)))),
        "local_terms": pd.DataFrame(summary),
        "local_correlations": pd.DataFrame({"term": terms[first], "other": terms[second], "correlation": correlations}),
    }


def compute_smoother_statistics(y: FloatArray, residuals: FloatArray, trace: float, gram_trace: float) -> Statistics:
    """Return the fit statistics of a linear smoother S, from `trace` = tr S and `gram_trace` = tr S'S."""
    n, rss = len(y), float(residuals @ residuals)
    r2, df = 1 - rss / np.sum((y - y.mean()) ** 2), n - 2 * trace + gram_trace
    return compute_criteria(compute_log_likelihood(residuals), n, trace) | {
        "effective_parameters": trace,
        "effective_parameters_residual": n - df,
        "df_residual": df,
        "rss": rss,
        "sigma": np.sqrt(rss / (n - trace)),
        "sigma_residual": np.sqrt(rss / df),
        "r2": r2,
        "adj_r2": 1 - (1 - r2) * (n - 1) / df,
    }


def build_fit_table(problem: LocalProblem, residuals: FloatArray, influence: FloatArray) -> pd.DataFrame:
    """Return the columns of `local_fits` that every local estimator has."""
    fitted = problem.y - residuals
    return pd.DataFrame({"geoid": problem.ids, "fitted": fitted, "residual": residuals, "influence": influence})


def pivot_local_coefficients(local: pd.DataFrame, terms: Sequence[str] = ()) -> pd.DataFrame:
    """Pivot `local_coefficients` to one column for each of `terms`, by default all but the intercept."""
    available = local["term"].unique().tolist()
    if unknown := [term for term in terms if term not in available]:
        raise TractlineError(f'the model has no term "{unknown[0]}".{suggest_name(unknown[0], available)}')
    selected = list(terms) or [term for term in available if term != "Intercept"] or available
    return local.pivot(index="geoid", columns="term", values="estimate")[selected].add_suffix(" coefficient")
