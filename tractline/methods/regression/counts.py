"""Poisson, negative binomial and binomial regression, by iteratively reweighted least squares."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special
from scipy.optimize import brentq

from tractline.census.margins import FloatArray
from tractline.errors import TractlineError, format_count, format_examples, validate_choice
from tractline.methods.regression import DEPENDENT_ERRORS, OVERDISPERSION
from tractline.methods.regression.covariance import LeastSquaresProblem, estimate_sandwich
from tractline.methods.regression.design import Design
from tractline.methods.regression.fit import Fit, Statistics, compute_chi2_test, compute_criteria
from tractline.methods.weights import Weights

_MAX_ITERATIONS = 200
#: Newton's method stops when its step is worth less than this much deviance.
_TOLERANCE = 1e-12
#: At convergence, a larger step in a row's linear predictor means that the predictor diverges.
_MAX_FINAL_STEP = 0.1
#: The range of the negative binomial's alpha. At the lower bound, the model is Poisson.
_ALPHA_RANGE = (1e-7, 1e5)
#: The clustered or Conley variance of a term with fewer effective events is at least the likelihood's.
_MIN_EFFECTIVE_EVENTS = 100


@dataclass(frozen=True)
class _CountFamily:
    """Counts with mean `exposure` * exp(predictor) and variance mean + `alpha` * mean^2."""

    y: FloatArray
    exposure: FloatArray
    alpha: float = 0.0

    @property
    def start(self) -> FloatArray:
        return np.log((self.y / self.exposure + self.y.sum() / self.exposure.sum()) / 2)

    def compute_moments(self, predictor: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return each row's mean, variance and expected information."""
        mean = self.exposure * np.exp(predictor.clip(-200, 200))
        return mean, mean * (1 + self.alpha * mean), mean / (1 + self.alpha * mean)

    def compute_derivatives(self, predictor: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return each row's score and observed information."""
        mean, _, information = self.compute_moments(predictor)
        excess = 1 + self.alpha * mean
        return (self.y - mean) / excess, information * (1 + self.alpha * self.y) / excess

    def compute_deviance(self, mean: FloatArray) -> float:
        y, alpha = self.y, self.alpha
        remainder = (y + 1 / alpha) * (np.log1p(alpha * y) - np.log1p(alpha * mean)) if alpha else y - mean
        return 2 * float(np.sum(special.xlogy(y, y / mean) - remainder))

    def compute_log_likelihood(self, mean: FloatArray) -> float:
        y, alpha = self.y, self.alpha
        if not alpha:
            return float(np.sum(special.xlogy(y, mean) - mean - special.gammaln(y + 1)))
        constants = -special.betaln(1 / alpha, y + 1) - np.log(y + 1 / alpha)
        return float(np.sum(constants + special.xlogy(y, alpha * mean) - (y + 1 / alpha) * np.log1p(alpha * mean)))


@dataclass(frozen=True)
class _BinomialFamily:
    """Successes in `trials`, with log odds equal to the predictor."""

    y: FloatArray
    trials: FloatArray

    @property
    def start(self) -> FloatArray:
        return special.logit((self.y + 0.5) / (self.trials + 1))

    def compute_moments(self, predictor: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        mean = self.trials * special.expit(predictor.clip(-200, 200))
        variance = mean * special.expit(-predictor.clip(-200, 200))
        return mean, variance, variance

    def compute_derivatives(self, predictor: FloatArray) -> tuple[FloatArray, FloatArray]:
        bounded = predictor.clip(-200, 200)
        score = self.y * special.expit(-bounded) - (self.trials - self.y) * special.expit(bounded)
        return score, self.compute_moments(predictor)[2]

    def compute_deviance(self, mean: FloatArray) -> float:
        failures, expected_failures = self.trials - self.y, np.maximum(self.trials - mean, 1e-200)
        # With many trials, the log of the ratio of these two would lose more digits than step halving tolerates.
        failure_terms = special.xlog1py(failures, (mean - self.y) / expected_failures)
        return 2 * float(np.sum(special.rel_entr(self.y, mean) + failure_terms))

    def compute_log_likelihood(self, mean: FloatArray) -> float:
        y, trials = self.y, self.trials
        constants = -special.betaln(y + 1, trials - y + 1) - np.log1p(trials)
        return float(np.sum(constants + special.xlogy(y, mean / trials) + special.xlog1py(trials - y, -mean / trials)))


type _Family = _CountFamily | _BinomialFamily


def fit_poisson(
    design: Design,
    weights: Weights,
    standard_errors: str = "classical",
    cutoff_km: float | None = None,
    overdispersion: str = "robust",
) -> Fit:
    """Fit log mean = log exposure + X beta. `overdispersion` is as in `_build_fit`."""
    family = _CountFamily(design.y, design.get_exposure())
    predictor = _maximize_likelihood(design, family, family.start)
    return _build_fit(design, weights, family, predictor, standard_errors, cutoff_km, overdispersion)


def fit_negative_binomial(
    design: Design, weights: Weights, standard_errors: str = "classical", cutoff_km: float | None = None
) -> Fit:
    """Fit log mean = log exposure + X beta with variance mean + alpha * mean^2, by maximum likelihood."""
    family = _CountFamily(design.y, design.get_exposure())
    predictor = _maximize_likelihood(design, family, family.start)
    poisson_likelihood = family.compute_log_likelihood(family.compute_moments(predictor)[0])
    for _ in range(_MAX_ITERATIONS):
        previous, alpha = family.alpha, _estimate_alpha(design.y, family.compute_moments(predictor)[0])
        family = replace(family, alpha=alpha)
        predictor = _maximize_likelihood(design, family, predictor)
        if abs(alpha - previous) <= 1e-7 * alpha + 1e-9:
            break
    else:
        raise TractlineError(f'alpha did not converge in {_MAX_ITERATIONS} iterations. Use "poisson".')
    fit = _build_fit(design, weights, family, predictor, standard_errors, cutoff_km, "none")
    # Under the null hypothesis alpha is on its bound, which halves the tail probability (Self and Liang 1987).
    ratio, p_value = compute_chi2_test(max(2 * (fit.get_statistic("log_likelihood") - poisson_likelihood), 0.0))
    statistics = compute_criteria(fit.get_statistic("log_likelihood"), len(design.y), len(design.columns))
    statistics["alpha"] = (alpha, p_value / 2 if ratio else 1.0)
    notes = [] if alpha else ["the counts are not overdispersed, so alpha is 0 and the estimates are those of poisson."]
    return replace(fit, statistics=fit.statistics | statistics, notes=fit.notes + notes)


def fit_binomial(
    design: Design,
    weights: Weights,
    standard_errors: str = "classical",
    cutoff_km: float | None = None,
    overdispersion: str = "robust",
) -> Fit:
    """Fit log odds = X beta, for successes in `design.exposure` trials. A binary outcome has no overdispersion."""
    family = _BinomialFamily(design.y, trials := design.get_exposure())
    if len(fractional := design.ids[trials != np.round(trials)]):
        raise TractlineError(f"exposure must be a whole number of trials, unlike in {format_examples(fractional)}.")
    if len(excessive := design.ids[design.y > trials]):
        bound = "exposure" if design.exposure is not None else '1. Give the trials as exposure = "<variable>"'
        raise TractlineError(f"the outcome of {format_examples(excessive)} is above {bound}.")
    predictor = _maximize_likelihood(design, family, family.start)
    overdispersion = overdispersion if trials.max() > 1 else "none"
    return _build_fit(design, weights, family, predictor, standard_errors, cutoff_km, overdispersion)


def _maximize_likelihood(design: Design, family: _Family, start: FloatArray) -> FloatArray:
    """Return the linear predictor at the maximum, by Newton's method with step halving."""
    predictor, deviance = start, np.inf
    for _ in range(_MAX_ITERATIONS):
        score, information = family.compute_derivatives(predictor)
        # `start` need not be in the span of the predictors, so the first step projects it.
        target = score / information + (predictor if deviance == np.inf else 0)
        step = _compute_fitted_values(design, target, information) - (predictor if deviance == np.inf else 0)
        if deviance < np.inf and information @ step**2 < _TOLERANCE * max(1.0, 1e-6 * deviance):
            if np.abs(step).max() > _MAX_FINAL_STEP:
                raise _build_separation_error(design, step)
            return predictor + step
        for _ in range(50):
            proposed = family.compute_deviance(family.compute_moments(predictor + step)[0])
            if proposed <= deviance * (1 + 1e-9) + 1e-6:
                break
            step /= 2
        predictor, deviance = predictor + step, proposed
    raise TractlineError(
        f"the likelihood did not converge in {_MAX_ITERATIONS} iterations. Use fewer terms, or log a skewed one."
    )


def _compute_fitted_values(design: Design, target: FloatArray, row_weights: FloatArray) -> FloatArray:
    """Return the fitted values of the weighted regression of `target` on the predictors."""
    basis = design.whitened.qr[0]
    projected, r = linalg.qr_multiply(design.whiten(basis, row_weights), design.whiten(target, row_weights))
    fitted = basis @ linalg.solve_triangular(r, projected)
    if design.groups is None:
        return fitted
    codes = design.group_codes
    return fitted + (np.bincount(codes, row_weights * (target - fitted)) / np.bincount(codes, row_weights))[codes]


def _build_separation_error(design: Design, step: FloatArray) -> TractlineError:
    """Return the error that names the terms and rows along which the Newton `step` diverges."""
    q, r = design.whitened.qr
    sizes = np.abs(linalg.solve_triangular(r, q.T @ step)) * np.abs(design.x).max(axis=0)
    diverging = sizes > 1e-3 * sizes.max()
    if (diverging & ~design.constants).any():
        diverging &= ~design.constants
    rows = design.ids[np.abs(step) > _MAX_FINAL_STEP]
    return TractlineError(
        f"separation: {format_examples(np.array(design.terms)[diverging].tolist())} predicts the outcome exactly in "
        f"{format_count(len(rows), 'row')}, such as {format_examples(rows)}, so its coefficient is infinite. "
        "Remove the term, merge its categories, or exclude those rows with where."
    )


def _estimate_alpha(y: FloatArray, mean: FloatArray) -> float:
    """Return the negative binomial's maximum-likelihood alpha at `mean`, which is 0 without overdispersion."""
    counts, frequencies = np.unique(y, return_counts=True)

    def compute_score(log_alpha: float) -> float:
        size = np.exp(-log_alpha)
        gamma_terms = frequencies @ (special.digamma(counts + size) - special.digamma(size))
        return float(np.sum(np.log1p(mean / size) + (y - mean) / (mean + size)) - gamma_terms)

    # Rounding dominates the score where alpha * mean is tiny, so the bracket starts above that.
    low, high = np.log(max(_ALPHA_RANGE[0], 1e-4 / mean.mean())), np.log(_ALPHA_RANGE[1])
    if compute_score(low) <= 0:
        return 0.0
    if compute_score(high) >= 0:
        raise TractlineError('alpha has no finite estimate, because nearly every count is 0. Use "poisson".')
    return float(np.exp(brentq(compute_score, low, high, xtol=1e-10)))


def _build_fit(
    design: Design,
    weights: Weights,
    family: _Family,
    predictor: FloatArray,
    standard_errors: str,
    cutoff_km: float | None,
    overdispersion: str,
) -> Fit:
    """Return the fit at `predictor`.

    In place of classical standard errors, `overdispersion` selects the larger of HC3's and the likelihood's (`robust`),
    the likelihood's times the root of the dispersion (`quasi`), or the likelihood's (`none`).
    """
    validate_choice("overdispersion", overdispersion, OVERDISPERSION)
    is_quasi = overdispersion != "none"
    # The dispersion usually grows with the mean, and one factor for all rows then understates the variance.
    if is_floored := (standard_errors, overdispersion) == ("classical", "robust"):
        standard_errors = "hc3"
    mean, variances, information = family.compute_moments(predictor)
    n, k, residuals = len(mean), len(design.columns) + design.group_count, design.y - mean
    q, r = linalg.qr(design.whiten(design.x, information), mode="economic")
    inverse, dispersion = np.linalg.inv(r), float(np.sum(residuals**2 / variances)) / (n - k)
    scale = dispersion if is_quasi else 1.0
    statistics: Statistics = compute_criteria(family.compute_log_likelihood(mean), n, k - 1) | {
        "df_residual": n - k,
        "deviance": family.compute_deviance(mean),
        "dispersion": dispersion,
    }
    if design.groups is not None:
        statistics["groups"] = design.group_count
    fit = Fit(
        residuals,
        statistics,
        design.terms,
        inverse @ (q.T @ design.whiten(predictor, information)),
        scale * inverse @ inverse.T,
        n - k if is_quasi else None,
        design.compute_leverage(q, information),
        likelihood="count",
        residual_variances=variances,
        working_weights=information,
        likelihood_scale=scale,
    )
    if standard_errors == "classical":
        return fit
    # A sandwich does not assume the variance function, so it uses the observed information.
    score, information = family.compute_derivatives(predictor)
    min_variances = np.sum(inverse**2, axis=1)
    if standard_errors in DEPENDENT_ERRORS:
        # For the indicator of a small group, this is the group's number of events.
        event_counts = min_variances**2 / (1 / variances @ np.square(np.square(q @ inverse.T)))
        min_variances, is_floored = np.where(event_counts < _MIN_EFFECTIVE_EVENTS, min_variances, 0), True
    q, r = linalg.qr(design.whiten(design.x, information), mode="economic")
    problem = LeastSquaresProblem(q, r, score / np.sqrt(information), information)
    fit = fit.with_sandwich(estimate_sandwich(design, weights, problem, standard_errors, cutoff_km), r)
    # With few events, the sandwich is often far below the sampling variance of the counts themselves.
    return _floor_variances(fit, min_variances) if is_floored else fit


def _floor_variances(fit: Fit, min_variances: FloatArray) -> Fit:
    """Return `fit` with each coefficient's variance raised to `min_variances`, and its correlations unchanged."""
    assert fit.covariance is not None
    variances = np.diag(fit.covariance)
    factors = np.sqrt(np.maximum(min_variances / np.where(variances > 0, variances, np.inf), 1))
    covariance = fit.covariance * np.outer(factors, factors)
    np.fill_diagonal(covariance, np.maximum(variances, min_variances))
    return replace(fit, covariance=covariance)
