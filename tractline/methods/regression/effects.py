"""The effects of a change in a predictor on the outcome, including spillovers (LeSage and Pace 2009)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from tractline.census.margins import FloatArray
from tractline.errors import TractlineError, suggest_name
from tractline.expressions.evaluation import as_estimate, evaluate_in
from tractline.expressions.syntax import parse_expression
from tractline.methods.regression.design import Design
from tractline.methods.regression.determinant import SpatialFilter
from tractline.methods.regression.estimation import Part
from tractline.methods.regression.fit import Fit, compute_wald_tests
from tractline.methods.sample import evaluate_condition, is_among
from tractline.methods.weights import Weights


@dataclass(frozen=True)
class Scenario:
    """A change to variables of the formula, whose effect on the outcome is predicted.

    Parameters
    ----------
    set : mapping of str to float or str
        Each variable's value in the scenario: a number, or an expression of the observed values such as `income * 1.1`.
    tracts : sequence, optional
        The identifiers of the rows to change. By default, all rows.
    where : str, optional
        A condition that the rows to change must also meet.
    """

    set: Mapping[str, float | str]
    tracts: Sequence[object] | None = None
    where: str | None = None

    def select_rows(self, rows: pd.DataFrame) -> np.ndarray:
        """Return the mask of the `rows` that the scenario changes."""
        listed = np.full(len(rows), True) if self.tracts is None else rows.index.isin(self.tracts)
        return listed if self.where is None else listed & evaluate_condition(rows, self.where)

    def apply_to(self, rows: pd.DataFrame, variables: Sequence[str]) -> pd.DataFrame:
        """Return `rows` with the values of `set`, whose keys must be among `variables`."""
        selected, changed = self.select_rows(rows), {}
        for name, value in self.set.items():
            if name not in variables:
                raise TractlineError(f'no predictor reads "{name}".{suggest_name(name, variables)}')
            current, updated = as_estimate(rows[name]), evaluate_in(rows, parse_expression(str(value)))
            if current.is_text != updated.is_text:
                raise TractlineError(f"{name} holds {'text' if current.is_text else 'numbers'}, and {value} does not.")
            changed[name] = np.where(selected, updated.value, current.value)
        return rows.assign(**changed)


def apply_spillovers(fit: Fit, weights: Weights, values: FloatArray) -> FloatArray:
    """Return (I - rho W)^-1 `values`."""
    return SpatialFilter(weights).solve(fit.rho, values) if fit.rho else values


def predict_change(part: Part, changes: pd.DataFrame) -> FloatArray:
    """Return the change in the outcome of the part's rows when the design's columns change by `changes`."""
    design, weights, blocks = part.problem.design, part.problem.weights, part.problem.blocks
    changes, direct_change = changes.loc[design.ids], np.zeros(len(design.ids))
    members = {regime: is_among(design.ids, block.ids) for regime, block in blocks.items()}
    for column, slope in zip(design.columns, part.fit.get_slopes(design), strict=True):
        if not column.constant:
            change = weights.matrix @ changes[column.lag_of] if column.lag_of else changes[column.name].to_numpy()
            direct_change += slope * change * members[column.regime or part.problem.regime]
    return apply_spillovers(part.fit, weights, direct_change)


def compute_means(design: Design, link: str, predictor: FloatArray) -> FloatArray:
    """Return the expected outcome at the linear `predictor`."""
    if link == "identity":
        return predictor
    return design.get_exposure() * (np.exp(predictor.clip(max=300)) if link == "log" else special.expit(predictor))


def predict_count_change(part: Part, link: str, change: FloatArray) -> FloatArray:
    """Return the change in the expected counts when the linear predictor changes by `change`."""
    design = part.problem.design
    rates = (design.y - part.fit.residuals) / design.get_exposure()
    with np.errstate(divide="ignore"):
        predictor = np.log(rates) if link == "log" else special.logit(rates)
    return compute_means(design, link, predictor + change) - compute_means(design, link, predictor)


def compute_impacts(part: Part) -> pd.DataFrame:
    """Return each term's mean direct, indirect and total effect, with delta-method standard errors."""
    fit, n = part.fit, len(part.problem.design.y)
    assert fit.covariance is not None
    rho, (g, g_squared) = fit.rho or 0.0, np.divide(fit.traces or (0.0, 0.0), n)
    levels = _compute_multipliers(rho, g)
    direct_slope, total_slope = np.array([g + rho * g_squared, g_squared]), np.full(2, 1 / (1 - rho) ** 2)
    slopes = np.array([direct_slope, total_slope - direct_slope, total_slope])
    selectors: dict[tuple[str | None, str], FloatArray] = {}
    for index, (column, regime) in enumerate(zip(part.problem.design.columns, part.regimes, strict=False)):
        if not column.constant:
            key = regime, column.lag_of or column.name
            selectors.setdefault(key, np.zeros((2, len(fit.estimates))))[1 if column.lag_of else 0, index] = 1
    stacked = np.reshape(list(selectors.values()), (len(selectors), 2, len(fit.estimates)))
    gradients = (levels @ stacked).reshape(-1, len(fit.estimates))
    estimates = gradients @ fit.estimates
    if fit.rho is not None:
        gradients[:, -1] = (slopes @ stacked @ fit.estimates).ravel()
    tests = compute_wald_tests(estimates, np.einsum("ij,ij->i", gradients @ fit.covariance, gradients), fit.df)
    tests["p_value"], tests["low"], tests["high"] = fit.test_functions(estimates, gradients)
    if selectors and fit.reference and (profile := fit.reference.profile):
        # An impact is far from linear in rho on a small map, so its interval is not symmetric.
        multipliers = _compute_multipliers(profile.rhos, profile.traces / n)
        results = [profile.test_combination(selector[:, :-1], each.T) for selector in stacked for each in multipliers]
        tests["p_value"], tests["low"], tests["high"] = np.transpose(results)
    if fit.untested is not None:
        is_untested = gradients[:, fit.untested].any(axis=1)
        tests |= {key: np.where(is_untested, np.nan, values) for key, values in tests.items() if key != "estimate"}
    labels = [(*key, effect) for key in selectors for effect in ("direct", "indirect", "total")]
    return pd.DataFrame(labels, columns=["regime", "term", "effect"]).assign(**tests)


def _compute_multipliers(rho: FloatArray | float, mean_trace: FloatArray | float) -> FloatArray:
    """Return the direct, indirect and total effects (axis 0) of a unit coefficient on a term and its lag (axis 1)."""
    direct, total = np.array([1 + rho * mean_trace, mean_trace]), np.array([1 / (1 - rho)] * 2)
    return np.array([direct, total - direct, total])
