"""The result type of every estimator, and the statistics that they share."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from scipy.linalg import block_diag

from tractline.census.margins import FloatArray
from tractline.methods.regression.covariance import Sandwich
from tractline.methods.regression.design import Design
from tractline.methods.regression.profile import Profile

#: Each statistic's value, or its value and p-value.
type Statistics = dict[str, float | tuple[float, float]]


class Reference(NamedTuple):
    """The finite-sample distribution of estimates whose reported covariance is asymptotic.

    Attributes
    ----------
    covariance, df
        The scale matrix and the degrees of freedom of Student's t.
    spatial_test
        The p-value and the 95% bounds of the last estimate, rho or lambda, if they are not those of Student's t.
    profile
        The profile likelihood of rho, if that gives the tests of the impacts.
    """

    covariance: FloatArray
    df: int
    spatial_test: tuple[float, float, float] | None = None
    profile: Profile | None = None


@dataclass(frozen=True)
class Fit:
    """The result of one estimator on one design.

    Attributes
    ----------
    residuals
        The outcome minus the fitted values, in the order of the design's rows.
    statistics
        The rows of `model_statistics`. `n` and the residuals' Moran's I are added to them.
    terms, estimates
        The names and values of the global coefficients. A local estimator has none.
    covariance
        The covariance of `estimates`; None if they have no valid standard errors.
    df
        The degrees of freedom of the t tests; None for z tests.
    leverage
        The diagonal of the hat matrix, for standardized residuals.
    vif
        Each term's variance inflation factor.
    rho
        The coefficient of the lagged outcome, which is then the last of `estimates`.
    traces
        tr G and tr G^2 for G = W (I - rho W)^-1, which give the impacts.
    outcome_bounds
        The range to which predictions are clipped, because the outcome is censored there.
    tables
        Rows of further declared tables, by table name. The columns `model` and `estimator` are added to them.
    notes
        Messages for the user.
    survey_error
        Further columns of `coefficients`, from replicates of the survey.
    likelihood
        The kind of likelihood behind the information criteria: `normal`, `censored` or `count`.
    likelihood_scale
        The dispersion that divides the log-likelihood in a test, if the likelihood itself does not allow for it.
    residual_variances
        Each residual's variance, up to a common factor.
    working_weights
        Each row's weight in the last least-squares problem that the estimator solved.
    intervals
        The lower and the upper 95% bounds of `estimates`, if they are not the Wald intervals.
    untested
        The mask of the `estimates` whose variance in `covariance` is not valid.
    term_dfs
        The degrees of freedom of each of `estimates`, if they differ. `df` then serves combinations of them.
    reference
        The distribution that gives p-values and intervals, if that is not the one of `covariance` and `df`.
    """

    residuals: FloatArray
    statistics: Statistics
    terms: list[str] = field(default_factory=list)
    estimates: FloatArray = field(default_factory=lambda: np.empty(0))
    covariance: FloatArray | None = None
    df: float | None = None
    leverage: FloatArray | float = 0.0
    vif: FloatArray | None = None
    rho: float | None = None
    traces: tuple[float, float] | None = None
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    survey_error: dict[str, FloatArray] = field(default_factory=dict)
    outcome_bounds: tuple[float, float] = (-np.inf, np.inf)
    likelihood: Literal["normal", "censored", "count"] = "normal"
    likelihood_scale: float = 1.0
    residual_variances: FloatArray | float = 1.0
    working_weights: FloatArray | float = 1.0
    intervals: tuple[FloatArray, FloatArray] | None = None
    untested: np.ndarray | None = None
    term_dfs: FloatArray | None = None
    reference: Reference | None = None

    def with_sandwich(self, sandwich: Sandwich, r: FloatArray) -> Fit:
        """Return the fit with the covariance `sandwich`, which is of the coefficients on Q for X = Q `r`."""
        inverse = np.linalg.inv(r)
        return replace(
            self,
            covariance=inverse @ sandwich.covariance @ inverse.T,
            df=sandwich.df or self.df,
            untested=sandwich.untested,
            term_dfs=sandwich.term_dfs,
            statistics=self.statistics | dict(sandwich.statistics),
            notes=[*self.notes, *sandwich.notes],
        )

    @property
    def pearson_residuals(self) -> FloatArray:
        """The residuals, scaled to a common variance."""
        return self.residuals / np.sqrt(self.residual_variances)

    @property
    def is_smoothed(self) -> bool:
        """Whether each fitted value is shrunk from its own row's outcome, so that residuals are not exchangeable."""
        return "smoothed_rates" in self.tables

    @property
    def is_stable(self) -> bool:
        """Whether the series of spillovers converges, so that impacts are defined."""
        return self.rho is None or self.traces is not None

    def get_statistic(self, name: str) -> float:
        """Return the value of a statistic, or NaN if this fit does not have it."""
        entry = self.statistics.get(name, np.nan)
        return entry[0] if isinstance(entry, tuple) else entry

    def get_p_value(self, name: str) -> float:
        """Return the p-value of a statistic, or NaN if this fit has none."""
        entry = self.statistics.get(name)
        return entry[1] if isinstance(entry, tuple) else np.nan

    def get_slopes(self, design: Design) -> FloatArray:
        """Return the coefficient of each column of `design`, which is zero for a column that was not selected."""
        if self.terms[: len(design.columns)] == design.terms:
            return self.estimates[: len(design.columns)]
        return pd.Series(self.estimates, self.terms).reindex(design.terms, fill_value=0.0).to_numpy()

    def test_functions(self, values: FloatArray, gradients: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the p-values and 95% bounds of functions of `estimates`, with these `values` and `gradients`."""
        covariance, df = self.reference[:2] if self.reference else (self.covariance, self.df)
        tests = compute_wald_tests(values, np.einsum("ij,ij->i", gradients @ np.asarray(covariance), gradients), df)
        return tests["p_value"], *compute_wald_intervals(values, tests["std_error"], df)

    def build_coefficient_table(self) -> pd.DataFrame:
        variances = np.full(len(self.terms), np.nan) if self.covariance is None else np.diag(self.covariance)
        if self.untested is not None:
            variances = np.where(self.untested, np.nan, variances)
        df = self.df if self.term_dfs is None else self.term_dfs
        tests = compute_wald_tests(self.estimates, variances, df)
        vif = np.nan if self.vif is None else self.vif
        low, high = self.intervals or compute_wald_intervals(self.estimates, tests["std_error"], df)
        if self.reference and self.covariance is not None:
            tests["p_value"], low, high = self.test_functions(self.estimates, np.eye(len(self.terms)))
            if self.reference.spatial_test:
                tests["p_value"][-1], low[-1], high[-1] = self.reference.spatial_test
        return pd.DataFrame({"term": self.terms, **tests, "vif": vif, **self.survey_error, "low": low, "high": high})


def build_spatial_fit(
    name: str,
    design: Design,
    estimates: FloatArray,
    covariance: FloatArray,
    residuals: FloatArray,
    fitted: FloatArray,
    reference: Reference | None = None,
) -> Fit:
    """Return the fit for `estimates` that hold the coefficients on Q, and then the spatial parameter `name`.

    By default, the `reference` corrects `covariance` for the degrees of freedom.
    """
    df = count_residual_df(design)
    reference = reference or Reference(covariance * len(residuals) / df, df)
    p_value = compute_wald_tests(estimates, np.diag(reference.covariance), df)["p_value"][-1]
    transform, rss = block_diag(np.linalg.inv(design.qr[1]), 1.0), float(residuals @ residuals)
    varies = np.ptp(fitted) > 1e-10 * np.abs(fitted).max()
    statistics: Statistics = {
        "rss": rss,
        "sigma": np.sqrt(rss / len(residuals)),
        "pseudo_r2": np.corrcoef(design.y, fitted)[0, 1] ** 2 if varies else 0.0,
        "wald": (estimates[-1] ** 2 / covariance[-1, -1], (reference.spatial_test or [p_value])[0]),
    }
    covariance = transform @ covariance @ transform.T
    reference = reference._replace(covariance=transform @ reference.covariance @ transform.T)
    return Fit(residuals, statistics, [*design.terms, name], transform @ estimates, covariance, reference=reference)


def count_residual_df(design: Design) -> int:
    """Return the residual degrees of freedom of a model with one spatial parameter, which are at least 1."""
    return max(len(design.y) - len(design.columns) - 1, 1)


def compute_wald_tests(
    estimates: FloatArray, variances: FloatArray, df: FloatArray | float | None
) -> dict[str, FloatArray]:
    """Return `estimates` with their two-sided tests. An estimate with zero variance has no test."""
    std_errors = np.sqrt(np.maximum(variances, 0))
    ratio = estimates / np.where(std_errors > 0, std_errors, np.nan)
    tail = special.ndtr(-np.abs(ratio)) if df is None else special.stdtr(df, -np.abs(ratio))
    return {"estimate": estimates, "std_error": std_errors, "statistic": ratio, "p_value": 2 * tail}


def compute_wald_intervals(
    estimates: FloatArray, std_errors: FloatArray, df: FloatArray | float | None
) -> tuple[FloatArray, FloatArray]:
    """Return the bounds of the 95% intervals: by Student's t, or if `df` is None by the normal distribution."""
    half_widths = std_errors * (special.ndtri(0.975) if df is None else special.stdtrit(df, 0.975))
    return estimates - half_widths, estimates + half_widths


def compute_log_likelihood(residuals: FloatArray) -> float:
    """Return the log-likelihood of independent normal errors, at the maximum-likelihood variance."""
    n = len(residuals)
    return float(-n / 2 * (np.log(2 * np.pi * (residuals @ residuals) / n) + 1))


def compute_criteria(log_likelihood: float, n: int, coefficient_count: float) -> Statistics:
    """Return the information criteria. As in R, the error variance is a parameter, so estimators are comparable."""
    parameters = coefficient_count + 1
    statistics: Statistics = {"n": n, "parameters": parameters, "log_likelihood": log_likelihood}
    statistics["aic"] = 2 * parameters - 2 * log_likelihood
    statistics["bic"] = np.log(n) * parameters - 2 * log_likelihood
    if n > parameters + 1:
        statistics["aicc"] = 2 * parameters * n / (n - parameters - 1) - 2 * log_likelihood
    return statistics


def compute_chi2_test(statistic: float, df: float = 1) -> tuple[float, float]:
    """Return `statistic` and its p-value."""
    return statistic, float(special.chdtrc(df, max(statistic, 0.0)))


def compute_f_test(reduction: float, df: float, rss: float, df_residual: float) -> tuple[float, float]:
    """Return the F statistic and p-value of a `reduction` of the residual sum of squares to `rss`."""
    f = max(reduction, 0.0) / df / (rss / df_residual)
    return f, float(special.fdtrc(df, df_residual, f))
