"""Gaussian approximations to the posterior of BYM2's log rates, at fixed variances.

The log rate is X b + s + v, where s is a scaled ICAR and v is independent. Each count's likelihood is replaced by a
Gaussian *site*, exp(linear t - precision t^2 / 2). Eliminating v then leaves one sparse n x n system.

Laplace's approximation takes the sites from the expansion at the mode. With small counts it misplaces the intercept
and the variances by an amount that does not shrink with the number of rows. Expectation propagation (Minka 2001)
corrects the sites until each marginal has the mean and variance that it would have under the exact likelihood.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tractline.census.margins import FloatArray
from tractline.errors import TractlineError
from tractline.methods.smoothing.icar import ScaledIcar
from tractline.methods.smoothing.selected_inverse import ShiftedFactorization
from tractline.methods.smoothing.tilted import compute_tilted_moments

#: The prior precision of the coefficient of a column with a root mean square of 1. It is flat for any practical
#: purpose, and keeps the cavity distribution proper for a row that determines a coefficient alone.
_COEFFICIENT_PRECISION = 1e-4
_MAX_ITERATIONS = 200


class Variances(NamedTuple):
    spatial: float
    independent: float


class Sites(NamedTuple):
    """The natural parameters of one Gaussian factor for each row."""

    linear: FloatArray
    precision: FloatArray


class Approximation(NamedTuple):
    """The posterior at one value of the variances.

    Attributes
    ----------
    log_evidence
        The log marginal likelihood, up to a constant that does not depend on the variances.
    cavities
        Each log rate's distribution given the other rows' counts.
    log_rates
        The posterior means.
    """

    log_evidence: float
    sites: Sites
    cavities: Sites
    log_rates: FloatArray
    coefficients: FloatArray
    covariance: FloatArray


@dataclass(frozen=True)
class _Conditional:
    """The Gaussian posterior under given sites. It is valid until the factorization is next updated.

    Attributes
    ----------
    shrinkage
        The factor that turns a site on the log rate into one on X b + s.
    smooth_means
        The posterior mean of X b + s.
    loadings
        The change in `smooth_means` per unit of each coefficient, as one row per coefficient.
    constraint_variances
        The variance that the sum-to-zero constraints remove from each node of the unit field.
    constraint_log_determinant
        The log determinant of the covariance of the constrained sums.
    """

    variances: Variances
    sites: Sites
    shrinkage: FloatArray
    coefficients: FloatArray
    covariance: FloatArray
    smooth_means: FloatArray
    loadings: FloatArray
    constraint_variances: FloatArray
    constraint_log_determinant: float

    @property
    def log_rates(self) -> FloatArray:
        return self.shrinkage * (self.smooth_means + self.variances.independent * self.sites.linear)


class LatentModel:
    """Poisson `counts` with means `exposure` x exp(`x` b + s + v). Each column of `x` has a root mean square of 1."""

    def __init__(self, counts: FloatArray, exposure: FloatArray, x: FloatArray, field: ScaledIcar) -> None:
        self._counts, self._exposure, self._field = counts, exposure, field
        self._columns = np.ascontiguousarray(x.T)
        self._constrained = field.is_constrained[field.components].astype(float)
        self._factorization = ShiftedFactorization(field.precision, np.ones(len(counts)))

    def build_sites(self, log_rates: FloatArray) -> Sites:
        """Return the second-order expansion of each count's log-likelihood at `log_rates`."""
        expected = self._exposure * np.exp(log_rates)
        return Sites(self._counts - expected + expected * log_rates, expected)

    def approximate_at_mode(self, variances: Variances, start: FloatArray) -> tuple[float, FloatArray]:
        """Return Laplace's log marginal likelihood and the mode of the log rates, by Newton's method from `start`."""
        mode = start
        for _ in range(_MAX_ITERATIONS):
            sites = self.build_sites(mode)
            conditional = self._condition_on_sites(variances, sites)
            step = conditional.log_rates - mode
            if np.abs(step).max() < 1e-3:
                # At the point of expansion, this is the log-likelihood minus the log site.
                remainder = sites.precision @ (mode - mode**2 / 2 - 1)
                return self._compute_log_integral(conditional) + float(remainder), mode + step
            # The expansion understates the curvature above `mode`, so only upward steps can overshoot.
            mode = mode + np.minimum(step, 1.5)
        raise _build_convergence_error()

    def approximate_by_moments(self, variances: Variances, sites: Sites) -> Approximation:
        """Return the approximation of expectation propagation, by parallel updates from `sites`."""
        damping, previous_error = 1.0, np.inf
        for _ in range(_MAX_ITERATIONS):
            conditional = self._condition_on_sites(variances, sites)
            cavities, means = self._compute_cavities(conditional), conditional.log_rates
            precisions = cavities.precision + sites.precision
            log_integrals, tilted_means, tilted_variances = compute_tilted_moments(
                cavities.linear + self._counts, cavities.precision, self._exposure, means
            )
            precision = np.maximum(1 / tilted_variances - cavities.precision, 1e-12)
            matched = Sites(tilted_means * (precision + cavities.precision) - cavities.linear, precision)
            # The evidence is stationary in the sites, so its error is of the order of this squared distance.
            error = precisions @ (tilted_means - means) ** 2 + np.sum((tilted_variances * precisions - 1) ** 2) / 2
            if error < 2e-3:
                site_integrals = (precisions * means**2 + np.log(2 * np.pi / precisions)) / 2
                log_evidence = self._compute_log_integral(conditional) + float(np.sum(log_integrals - site_integrals))
                coefficients, covariance = conditional.coefficients, conditional.covariance
                return Approximation(log_evidence, matched, cavities, tilted_means, coefficients, covariance)
            if error > previous_error:
                damping = max(0.7 * damping, 0.2)
            previous_error = error
            sites = Sites(*(old + damping * (new - old) for old, new in zip(sites, matched, strict=True)))
        raise _build_convergence_error()

    def _condition_on_sites(self, variances: Variances, sites: Sites) -> _Conditional:
        components, columns = self._field.components, self._columns
        shrinkage = 1 / (1 + variances.independent * sites.precision)
        precision, linear = shrinkage * sites.precision, shrinkage * sites.linear
        self._factorization.set_shift(variances.spatial * precision)
        # The matrix is block diagonal, so one solve serves the constraints of all components.
        responses = self._factorization.solve(self._constrained)
        sum_variances = np.bincount(components, responses) + ~self._field.is_constrained
        corrections = responses / sum_variances[components]

        def apply_field_covariance(values: FloatArray) -> FloatArray:
            solution = self._factorization.solve(values)
            return variances.spatial * (solution - corrections * np.bincount(components, solution)[components])

        weighted = columns * precision
        loadings = columns - np.array([apply_field_covariance(column) for column in weighted])
        covariance = np.linalg.inv(weighted @ loadings.T + _COEFFICIENT_PRECISION * np.eye(len(columns)))
        coefficients = covariance @ (loadings @ linear)
        return _Conditional(
            variances,
            sites,
            shrinkage,
            coefficients,
            covariance,
            smooth_means=apply_field_covariance(linear) + coefficients @ loadings,
            loadings=loadings,
            constraint_variances=responses * corrections,
            constraint_log_determinant=float(np.log(sum_variances).sum()),
        )

    def _compute_log_integral(self, conditional: _Conditional) -> float:
        """Return the log of the prior expectation of the product of the sites, up to a constant."""
        linear, shrinkage = conditional.sites.linear, conditional.shrinkage
        log_determinant = self._factorization.compute_log_determinant() + conditional.constraint_log_determinant
        log_determinant -= np.linalg.slogdet(conditional.covariance)[1] + np.log(shrinkage).sum()
        return float(linear @ conditional.log_rates - log_determinant) / 2

    def _compute_cavities(self, conditional: _Conditional) -> Sites:
        variances, sites, loadings = conditional.variances, conditional.sites, conditional.loadings
        field_variances = self._factorization.compute_inverse_diagonal() - conditional.constraint_variances
        smooth_variances = variances.spatial * field_variances
        smooth_variances += np.sum(loadings * (conditional.covariance @ loadings), axis=0)
        precision = np.maximum(1 / smooth_variances - conditional.shrinkage * sites.precision, 1e-12)
        linear = conditional.smooth_means / smooth_variances - conditional.shrinkage * sites.linear
        shrinkage = 1 / (1 + variances.independent * precision)
        return Sites(shrinkage * linear, shrinkage * precision)


def _build_convergence_error() -> TractlineError:
    return TractlineError(
        f"the posterior did not converge in {_MAX_ITERATIONS} iterations. The events may be too few for the terms: "
        "remove a term, or pool several years."
    )
