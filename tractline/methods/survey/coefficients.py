"""The effect of survey error on a model's coefficients.

The standard error is the standard deviation of refits to replicates. The correction subtracts the noise's
cross-products, estimated from the replicates, from those of the data: the method of moments for errors in variables.
Margins do not give the correlation between two variables' errors, so the interval allows for a range of it.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import chain, combinations

import numpy as np
from scipy import special

from tractline.census.margins import Estimate, FloatArray
from tractline.expressions.evaluation import as_estimate, evaluate_expression
from tractline.expressions.formula import get_term_name
from tractline.methods.regression.design import MissingWeights
from tractline.methods.regression.estimation import Part
from tractline.methods.regression.registry import REFIT_BUILDERS
from tractline.methods.regression.terms import Terms
from tractline.methods.survey.refits import Refit
from tractline.methods.survey.replicates import Survey, fill_missing

#: A correction must leave at least this share of the variance of every combination of the predictors.
_MIN_SIGNAL = 0.1
#: The standard deviation of the unknown correlation between the survey errors of two variables.
_CORRELATION_STD = 0.25
_CORRELATION_STEP = 0.02
_JACKKNIFE_GROUPS = 50
#: The share of a group's weight that the jackknife removes. The rest keeps a fixed effect of one row estimable.
_JACKKNIFE_SHARE = 0.9
_NOTE = "survey noise accounts for nearly all of the variance, so estimate_corrected is not identified and is null."


def add_survey_error(survey: Survey, terms: Terms, fits: Mapping[str, list[Part]]) -> dict[str, list[Part]]:
    """Return `fits`, with survey error columns in each that has a refit builder and a variable with margins."""
    if terms.design.groups is not None:
        return dict(fits)
    refitters = {name: [_Refitter(part, terms) for part in fits[name]] for name in fits if name in REFIT_BUILDERS}
    if not refitters:
        return dict(fits)
    perturber = _Perturber(terms)
    squares: dict[str, FloatArray] = {}
    for replicate in survey.generate_replicates(perturber.variables, terms.design.ids):
        perturbation = perturber.compute_perturbation(replicate)
        for refitter in chain(*refitters.values()):
            refitter.add_replicate(perturbation)
        for name, values in replicate.items():
            squares[name] = squares.get(name, 0) + (values - perturber.variables[name].value) ** 2
    count = next(chain(*refitters.values())).replicate_count
    shifts = perturber.compute_shifts({name: np.sqrt(total / count) for name, total in squares.items()})
    return dict(fits) | {name: [each.build_part(name, shifts) for each in refitters[name]] for name in refitters}


class _Perturber:
    """Evaluates [X, y] at other values of the variables. Categorical factors are not perturbed."""

    def __init__(self, terms: Terms) -> None:
        self._terms, design, formula = terms, terms.design, terms.formula
        factors = {get_term_name(factor): factor for factor in (*formula.predictors, formula.outcome)}
        self._numeric = {name: factor for name, factor in factors.items() if terms.is_numeric(factor)}
        if terms.fixed_effects:
            self._numeric.pop(get_term_name(terms.fixed_effects), None)
        names = [name for factor in self._numeric.values() for name in factor.names]
        self.variables = {name: as_estimate(terms.features.rows[name]) for name in names}
        self._column_factors = [*(column.factors for column in design.columns), (get_term_name(formula.outcome),)]
        self._observed = np.column_stack([design.x, design.y])

    @cached_property
    def _indicators(self) -> FloatArray:
        return np.asfortranarray(np.column_stack([self._terms.indicators, np.ones(len(self._observed))]))

    def compute_perturbation(self, replicate: Mapping[str, FloatArray]) -> FloatArray:
        """Return [X, y] at the values of `replicate`, minus the observed one."""
        variables = self.variables | {name: Estimate.from_values(value) for name, value in replicate.items()}
        features, perturbed = self._terms.features, self._indicators.copy(order="F")
        for name, factor in self._numeric.items():
            values = evaluate_expression(factor, variables.__getitem__, len(perturbed), features.context).value
            columns = [name in names for names in self._column_factors]
            perturbed[:, columns] *= fill_missing(values, features.values[name].value)[:, None]
        return perturbed - self._observed

    def compute_shifts(self, std_errors: Mapping[str, FloatArray]) -> list[FloatArray]:
        """Return the change in [X, y] for one standard error of each variable.

        A row's sign is random and the same for every variable, as for errors that are perfectly correlated within a
        row and independent between rows.
        """
        signs, shifts = np.random.default_rng(0).choice([-0.5, 0.5], len(self._observed)), []
        for name, std_error in std_errors.items():
            value, step = self.variables[name].value, signs * std_error
            shifts.append(
                self.compute_perturbation({name: value + step}) - self.compute_perturbation({name: value - step})
            )
        return shifts


class _Refitter:
    """Accumulates the replicates' cross-products for one fit, on orthonormal predictors to preserve precision."""

    def __init__(self, part: Part, terms: Terms) -> None:
        self._part, self._weights, design = part, part.problem.weights, part.problem.design
        indices = {name: index for index, name in enumerate(terms.design.terms)}
        self._rows = terms.design.ids.get_indexer(design.ids)
        self._sources = [*(indices[column.lag_of or column.name] for column in design.columns), -1]
        self._lags = [index for index, column in enumerate(design.columns) if column.lag_of]
        self._zero_blocks = [
            np.ix_(block.ids.get_indexer(design.ids) < 0, [column.regime == regime for column in design.columns])
            for regime, block in part.problem.blocks.items()
            if regime != part.problem.regime
        ]
        self._inverse = np.linalg.inv(design.whitened.qr[1])
        self._data = self._with_lags(np.column_stack([design.whitened.qr[0], design.whitened.y]))
        self._products = self._data.T @ self._data
        self._noise, self._total = np.zeros_like(self._products), np.zeros_like(self._data)
        self._replicates: list[FloatArray] = []

    def _with_lags(self, columns: FloatArray) -> FloatArray:
        if isinstance(self._weights, MissingWeights):
            return columns
        return np.hstack([columns, self._weights.matrix @ columns])

    @property
    def replicate_count(self) -> int:
        return len(self._replicates)

    def _transform(self, perturbation: FloatArray) -> FloatArray:
        """Return a perturbation of the model's [X, y] on this part's rows and columns."""
        values = perturbation[:, self._sources][self._rows]
        if self._lags:
            values[:, self._lags] = self._weights.matrix @ values[:, self._lags]
        for block in self._zero_blocks:
            values[block] = 0
        if (row_weights := self._part.problem.design.row_weights) is not None:
            values *= np.sqrt(row_weights)[:, None]
        values[:, :-1] = values[:, :-1] @ self._inverse
        return self._with_lags(values)

    def add_replicate(self, perturbation: FloatArray) -> None:
        values = self._transform(perturbation)
        self._total += values
        self._noise += values.T @ values
        values += self._data
        self._replicates.append(values.T @ values)

    def build_part(self, estimator: str, shifts: list[FloatArray]) -> Part:
        """Return the part with survey error columns, or unchanged if the replicates do not differ from the data."""
        if not (np.diag(self._noise) > 1e-20 * np.diag(self._products)).any():
            return self._part
        fit, count, size = self._part.fit, len(self._replicates), len(self._inverse)
        refit = REFIT_BUILDERS[estimator](self._weights, fit)
        baseline = refit(self._products)

        def estimate_coefficients(products: FloatArray) -> FloatArray:
            """Add the difference of two refits to the original estimates, which cancels the approximation error."""
            step = refit(products) - baseline
            return fit.estimates + np.append(self._inverse @ step[:size], step[size:])

        draws = np.array([estimate_coefficients(products) for products in self._replicates])
        noise = (self._noise - self._total.T @ self._total / count) / (count - 1)
        columns = {"survey_std_error": draws.std(axis=0, ddof=1), "replicate_mean": draws.mean(axis=0)}
        corrected = half_width = np.full(len(fit.estimates), np.nan)
        # The predictors are orthonormal, so an eigenvalue is the noise's share of a combination's variance.
        noise_share = np.linalg.eigvalsh(noise[:size, :size])[-1]
        if 1 - noise_share > max(_MIN_SIGNAL, 3 * noise_share * np.sqrt(2 / len(self._data))):
            corrected = estimate_coefficients(self._products - noise)
            variances = self._compute_variances(
                lambda step: estimate_coefficients(self._products - noise - step) - corrected, shifts
            )
            half_width = special.stdtrit(min(_JACKKNIFE_GROUPS, len(self._data)) - 1, 0.975) * np.sqrt(variances)
            # As rho or lambda nears 1, the spatial filter removes the signal that the test above found.
            if (np.abs(corrected[size:]) + half_width[size:] >= 1).any():
                half_width = np.full_like(half_width, np.nan)
        corrected = np.where(np.isfinite(half_width), corrected, np.nan)
        columns |= {
            "estimate_corrected": corrected,
            "attenuation": 1 - fit.estimates / np.where(corrected == 0, np.nan, corrected),
            "corrected_low": corrected - half_width,
            "corrected_high": corrected + half_width,
        }
        notes = [*fit.notes, _NOTE] if np.isnan(corrected).any() else fit.notes
        return replace(self._part, fit=replace(fit, survey_error=columns, notes=notes))

    def _compute_variances(self, compute_change: Refit, shifts: list[FloatArray]) -> FloatArray:
        """Return the corrected estimates' variances: a grouped jackknife's, plus those due to unknown correlations.

        `compute_change` returns the change in the estimates when its argument is subtracted from the cross-products.
        """
        fit, n = self._part.fit, len(self._data)
        count, changes = min(_JACKKNIFE_GROUPS, n), []
        for rows in np.array_split(np.random.default_rng(0).permutation(n), count):
            excess = self._data[rows].T @ self._data[rows] - self._products * len(rows) / n
            changes.append(compute_change(_JACKKNIFE_SHARE * excess) / _JACKKNIFE_SHARE)
        variances = count * np.var(changes, axis=0, ddof=1)
        # A spatial parameter's score has each pair of neighbors in both rows, which the groups take as independent.
        variances[len(self._inverse) :] *= 2
        variances = np.maximum(variances, np.diag(np.asarray(fit.covariance)))
        for first, second in combinations(map(self._transform, shifts), 2):
            cross = _CORRELATION_STEP * first.T @ second
            variances += (_CORRELATION_STD / _CORRELATION_STEP * compute_change(cross + cross.T)) ** 2
        return variances
