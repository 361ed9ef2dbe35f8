"""Groups of tracts with separate coefficients, and the tests of whether those differ."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from tractline.census.margins import FloatArray
from tractline.errors import TractlineError, format_count
from tractline.expressions.evaluation import as_estimate
from tractline.expressions.formula import get_term_name
from tractline.expressions.syntax import Expression, parse_expression
from tractline.methods.features import Features, as_categories
from tractline.methods.regression.design import Design, find_lagged_columns
from tractline.methods.regression.estimation import Group, Part
from tractline.methods.regression.fit import Statistics, compute_chi2_test, compute_criteria
from tractline.methods.sample import Sample
from tractline.methods.weights import Weights


@dataclass(frozen=True)
class Regimes:
    """Groups of rows that each get a separate value of every coefficient.

    Parameters
    ----------
    by : str or Series
        An expression such as `coastal` or `quantiles(income, 3)`, or labels indexed by identifier.
    separate : bool, default False
        Whether each regime is fitted separately, with its own variance, weights and spatial parameter.
    untestable : str, optional
        The reason why the usual p-values would be invalid, as for regimes derived from the outcome. The Chow, F and
        likelihood-ratio tests of the regimes then have this note and a null p-value.
    found_from : sequence of str, optional
        The variables that the labels were derived from, as by clustering. If the outcome reads one, p-values are null.
    """

    by: str | pd.Series
    separate: bool = False
    untestable: str | None = None
    found_from: Sequence[str] = ()

    @property
    def expressions(self) -> list[Expression]:
        return [parse_expression(self.by)] if isinstance(self.by, str) else []

    def get_untestable_reason(self, outcome: Expression) -> str | None:
        sources = {*self.found_from, *(name for expression in self.expressions for name in expression.names)}
        if not self.untestable and not sources.isdisjoint(outcome.names):
            return "the regimes were found from the outcome, so they would differ even in pure noise."
        return self.untestable

    def exclude_unlabeled(self, sample: Sample) -> None:
        if not isinstance(self.by, str):
            sample.exclude(self.by.reindex(sample.frame.index).isna(), "it has no regime")

    def compute_labels(self, features: Features) -> pd.Series:
        if isinstance(self.by, str):
            values = features.values[get_term_name(self.expressions[0])]
        else:
            values = as_estimate(self.by.reindex(features.rows.index))
        return pd.Series(as_categories(values), features.rows.index)

    def build_groups(self, labels: pd.Series, weights: Weights) -> dict[str, Group]:
        masks = {name: (labels == name).to_numpy() for name in labels.cat.remove_unused_categories().cat.categories}
        if self.separate:
            return {name: Group(mask, weights.select_rows(labels.index[mask])) for name, mask in masks.items()}
        return {name: Group(mask, None) for name, mask in masks.items()}

    def find_too_small(
        self, labels: pd.Series, design: Design, weights: Weights, lagged: Sequence[str] | None
    ) -> dict[str, str]:
        """Return the reason to exclude each regime that has too few rows for its terms or for its weights."""
        width = 1 + np.isin(np.arange(len(design.columns)), find_lagged_columns(design.columns, lagged))
        min_sizes = pd.DataFrame(design.x != 0).groupby(labels.array, observed=True).any() @ width + 2
        if self.separate:
            min_sizes = min_sizes.clip(lower=(weights.k or 0) + 2)
        sizes = labels.value_counts()
        small = {
            name: f'regime "{name}" has {format_count(sizes[name], "row")}, and needs {minimum}'
            for name, minimum in min_sizes.items()
            if sizes[name] < minimum
        }
        if len(min_sizes) - len(small) < 2:
            example = next(iter(small.values()), None)
            detail = f" Of {len(min_sizes):,}, {len(small):,} cannot be fitted: {example}." if example else ""
            raise TractlineError(f"there must be two regimes or more.{detail} Use larger groups, as with quantiles().")
        return small


def compute_chow_tests(parts: Sequence[Part]) -> Iterator[dict[str, Any]]:
    """Yield the Wald tests that the regimes share all coefficients, and that they share each one (Anselin 1990).

    Where the terms have t tests, the p-value is that of F, on the covariance of those tests.
    """
    fits = [part.fit for part in parts]
    tests = adjusted_tests = list(_compute_wald_tests(parts, [np.asarray(fit.covariance) for fit in fits]))
    if references := [fit.reference for fit in fits if fit.reference]:
        adjusted_tests = list(_compute_wald_tests(parts, [reference.covariance for reference in references]))
    # Each separate fit has its own variance, so the smallest degrees of freedom are a bound, as in Welch's test.
    residual_df = min((each.df for each in references or fits if each.df), default=None)
    if residual_df is None:
        yield from tests
        return
    for test, adjusted in zip(tests, adjusted_tests, strict=True):
        yield test | {"p_value": float(special.fdtrc(test["df"], residual_df, adjusted["statistic"] / test["df"]))}


def _compute_wald_tests(parts: Sequence[Part], covariances: Sequence[FloatArray]) -> Iterator[dict[str, Any]]:
    estimates, shared = np.concatenate([part.fit.estimates for part in parts]), _build_null_basis(parts)
    # Scale by the standard errors, so that the rank tolerance does not depend on the units of the terms.
    deviations = [np.sqrt(np.diag(block)) for block in covariances]
    correlation = [block / np.outer(scale, scale) for block, scale in zip(covariances, deviations, strict=True)]
    z, basis = estimates / np.concatenate(deviations), shared.to_numpy() / np.concatenate(deviations)[:, None]
    yield from _test_restriction(None, z, correlation, basis, basis.any(axis=1))
    # A coefficient that absorbs a dropped term is not the same quantity as in the other regimes.
    comparable = np.count_nonzero(basis, axis=1) == 1
    for index, term in enumerate(shared.columns):
        yield from _test_restriction(term, z, correlation, basis[:, [index]], comparable & (basis[:, index] != 0))


def combine_statistics(parts: Sequence[Part]) -> Statistics:
    """Return the statistics of the separately fitted regimes as one model."""

    def get_values(name: str) -> FloatArray:
        return np.array([part.fit.get_statistic(name) for part in parts])

    n = int(get_values("n").sum())
    statistics: Statistics = {
        "n": n,
        "rss": sum(np.sum(part.fit.residuals**2 * part.problem.design.get_row_weights()) for part in parts),
    }
    if np.isfinite(log_likelihood := get_values("log_likelihood").sum()):
        statistics |= compute_criteria(log_likelihood, n, get_values("parameters").sum() - 1)
    for name in ("cv_rmse", "spatial_cv_rmse"):
        if np.isfinite(mse := float(get_values(name) ** 2 @ get_values("n")) / n):
            statistics[name] = np.sqrt(mse)
    return statistics


def _build_null_basis(parts: Sequence[Part]) -> pd.DataFrame:
    """Express each regime's coefficients as combinations of the shared coefficients of the null hypothesis."""
    rows = []
    for part in parts:
        for regime, term in zip(part.regimes, part.fit.terms, strict=True):
            block = part.problem.blocks.get(regime)
            dropped = block.aliased.loc[term].items() if block and term in block.aliased.index else ()
            rows.append({term: 1.0, **{other: share for other, share in dropped if share}} if block else {})
    return pd.DataFrame(rows).fillna(0.0)


def _test_restriction(
    term: str | None, z: FloatArray, correlation: Sequence[FloatArray], basis: FloatArray, rows: np.ndarray
) -> Iterator[dict[str, Any]]:
    """Yield the Wald test that `z[rows]` is in the span of the columns of `basis[rows]`.

    `correlation` has one block per fit. The statistic is the residual sum of squares of generalized least squares.
    """
    if rows.sum() < 2:
        return
    basis = basis / np.linalg.norm(basis[rows], axis=0)
    if not (df := rows.sum() - np.linalg.matrix_rank(basis[rows])):
        return
    augmented, whitened, start = np.column_stack([basis, z]), [], 0
    for block in correlation:
        indices = np.flatnonzero(rows[start : start + len(block)])
        values, vectors = np.linalg.eigh(block[np.ix_(indices, indices)])
        whitened.append(vectors.T @ augmented[start + indices] / np.sqrt(values.clip(1e-16))[:, None])
        start += len(block)
    x, y = np.hsplit(np.concatenate(whitened), [-1])
    statistic, p_value = compute_chi2_test(float(np.sum((y - x @ np.linalg.lstsq(x, y)[0]) ** 2)), df)
    yield {"test": "chow", "term": term, "df": df, "statistic": statistic, "p_value": p_value}
