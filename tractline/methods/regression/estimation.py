"""Run one estimator on a design: without regimes, with pooled regimes, or once for each regime."""

from collections.abc import Callable, Collection, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tractline.errors import TractlineError, prefix_errors
from tractline.methods.autocorrelation import compute_moran
from tractline.methods.regression import Estimator
from tractline.methods.regression.design import MAX_CELLS, Design, MissingWeights
from tractline.methods.regression.fit import Fit, Statistics
from tractline.methods.regression.rows import validate_counts
from tractline.methods.weights import Weights


class Group(NamedTuple):
    """The mask of a regime's `rows`, and the `weights` among them if the regime is fitted separately."""

    rows: np.ndarray
    weights: Weights | None


@dataclass(frozen=True)
class Problem:
    """The input of one call to an estimator.

    Attributes
    ----------
    regime
        The name of the regime, if it is fitted separately.
    blocks
        Each regime's rows and columns of `design`. Without regimes, the only key is None.
    """

    design: Design
    weights: Weights
    regime: str | None
    blocks: Mapping[str | None, Design]


@dataclass(frozen=True)
class Part:
    """A problem and its fit. A model has one per estimator, or one per estimator and separately fitted regime."""

    problem: Problem
    fit: Fit

    @property
    def regimes(self) -> list[str | None]:
        """The regime of each coefficient."""
        pooled = [column.regime for column in self.problem.design.columns] + [None] * len(self.fit.terms)
        return [regime or self.problem.regime for regime in pooled[: len(self.fit.terms)]]


@dataclass(frozen=True)
class Method:
    """An estimator with its options.

    Attributes
    ----------
    function, fold_function
        The estimator's entries in `FIT_FUNCTIONS` and `FOLD_FUNCTIONS`.
    lagged
        The terms that get a spatial lag, if the estimator adds lags. None selects all.
    """

    estimator: Estimator
    function: Callable[..., Fit]
    options: Mapping[str, Any] = field(default_factory=dict)
    lagged: Collection[str] | None = None
    fold_function: Callable[..., Fit] | None = None

    def build_problems(self, design: Design, weights: Weights, groups: Mapping[str, Group]) -> list[Problem]:
        if not groups or self.estimator.kind == "local":
            return [self._build_problem(design, weights, None)]
        if separate := [(name, group.rows, group.weights) for name, group in groups.items() if group.weights]:
            return [self._build_problem(design.select_rows(rows), subset, name) for name, rows, subset in separate]
        if self.estimator.kind == "selecting":
            raise TractlineError('this estimator cannot pool regimes. Add fit = "separate" to them.')
        return [_pool_regimes(self._with_lags(design, weights), weights, groups)]

    def fit_parts(self, design: Design, weights: Weights, groups: Mapping[str, Group]) -> list[Part]:
        parts = []
        for problem in self.build_problems(design, weights, groups):
            with nullcontext() if problem.regime is None else prefix_errors(f'regime "{problem.regime}"'):
                parts.append(self._fit_part(problem))
        return parts

    def fit(self, design: Design, weights: Weights) -> Fit:
        """Call `function`, and check that its estimates and variances are finite."""
        if self.estimator.link != "identity":
            validate_counts(design)
        design.validate()
        undetermined = TractlineError("these rows and weights do not determine the coefficients. Use fewer terms.")
        try:
            fit = self.function(design, weights, **self.options)
        except np.linalg.LinAlgError:
            raise undetermined from None
        variances = np.zeros(1) if fit.covariance is None else np.diag(fit.covariance)
        if not (np.isfinite(fit.estimates).all() and np.isfinite(variances).all() and (variances >= 0).all()):
            raise undetermined
        return fit

    def _fit_part(self, problem: Problem) -> Part:
        fit, weights = self.fit(problem.design, problem.weights), problem.weights
        common: Statistics = {"n": len(fit.residuals)}
        if not isinstance(weights, MissingWeights) and (moran := compute_moran(fit.pearson_residuals, weights.matrix)):
            test: Statistics = {
                "moran_i": (moran.i, moran.p_value),
                "moran_variance": moran.variance,
                "moran_z": moran.z,
            }
            # Residuals sum to zero within each fixed effect, which the permutation distribution does not allow for.
            has_effects = fit.likelihood == "count" and problem.design.constants.sum() > len(problem.blocks)
            is_testable = not (has_effects or fit.is_smoothed) and problem.design.groups is None
            common |= test if is_testable else {"moran_i": moran.i}
        part = Part(problem, replace(fit, statistics=common | fit.statistics))
        keys = pd.Index(list(zip(part.regimes, fit.terms, strict=True)))
        if len(repeated := keys[keys.duplicated()]):
            raise TractlineError(f'two terms would be called "{repeated[0][1]}". Rename that variable in [variables].')
        return part

    def _with_lags(self, design: Design, weights: Weights) -> Design:
        return design.with_lags(weights, self.lagged) if self.estimator.lags else design

    def _build_problem(self, design: Design, weights: Weights, regime: str | None) -> Problem:
        design = self._with_lags(design, weights).drop_aliased()
        return Problem(design, weights, regime, {regime: design})


def _pool_regimes(design: Design, weights: Weights, groups: Mapping[str, Group]) -> Problem:
    """Return the problem that has one copy of each column per regime, which is zero outside that regime."""
    blocks = {name: design.select_rows(group.rows).drop_aliased() for name, group in groups.items()}
    kept = {name: set(block.columns) for name, block in blocks.items()}
    pairs = [(index, name) for index, column in enumerate(design.columns) for name in groups if column in kept[name]]
    if len(pairs) * len(design.y) > MAX_CELLS:
        raise TractlineError(f'pooled, the regimes have {len(pairs):,} terms. Add fit = "separate" to them.')
    x = np.column_stack([design.x[:, index] * groups[name].rows for index, name in pairs])
    columns = [design.columns[index]._replace(regime=name) for index, name in pairs]
    return Problem(design.with_columns(x, columns), weights, None, dict(blocks.items()))
