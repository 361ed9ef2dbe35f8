"""A model of the survey error of one group's counts, fitted to their published standard errors.

A count's dispersion is its variance over its mean. The count over its dispersion is its effective sample size.
"""

from dataclasses import dataclass

import numpy as np

from tractline.census.margins import FloatArray
from tractline.methods.survey.counts import WEIGHT_CV2

#: The effective sample size at which a tract's own standard error has the same weight as the group's pooled one.
_PRIOR_SAMPLE_SIZE = 5.0
#: The bounds of the exponent in: variance = factor x count ^ exponent.
_EXPONENT_BOUNDS = (0.0, 1.3)
#: The number of support points, and of EM iterations, of the estimated distribution of true shares.
_SUPPORT_SIZE, _ITERATION_COUNT = 30, 50
#: That distribution is fitted to a systematic sample of at most this many tracts.
_MAX_PRIOR_TRACTS = 10_000
#: Ratios of observed to expected zeros, and the shares of simulated surveys that then sample households. Lognormal
#: noise has some zeros from rounding and from absent groups. Neither law is ever excluded.
_ZERO_RATIOS, _HOUSEHOLD_SHARES = (0.35, 0.8), (0.1, 0.9)
#: Added to the observed and the expected zeros, so that household sampling is assumed where few are expected.
_PRIOR_ZERO_COUNT = 2
_EPSILON = 1e-9


@dataclass(frozen=True)
class ErrorModel:
    """The variance of each tract's estimate, as `factor` x its true count ^ `exponent`."""

    factor: FloatArray
    exponent: float = 1.0

    def compute_variance(self, truth: FloatArray) -> FloatArray:
        return self.factor * truth**self.exponent

    def compute_dispersion(self, truth: FloatArray) -> FloatArray:
        return self.factor * truth.clip(1) ** (self.exponent - 1)


def fit_error_model(count: FloatArray, error: FloatArray, even: FloatArray, population: FloatArray) -> ErrorModel:
    """Fit the standard errors `error` of `count`, whose values would be `even` in an even distribution.

    The standard error of a count of a few households is about the count itself, whatever the true count is. So such a
    tract takes the group's pooled factor, as does one with a zero count or a missing error.
    """
    usable = (count > 0) & (error > 0)
    if not usable.any():
        return ErrorModel(np.zeros(len(count)))
    variance = np.where(usable, error**2, 0)
    sample_size = np.where(usable, count * count[usable].sum() / variance.sum(), 0)
    credibility = sample_size / (sample_size + _PRIOR_SAMPLE_SIZE)
    is_large = sample_size > _PRIOR_SAMPLE_SIZE
    exponent = _fit_exponent(*(values[is_large] for values in (count, variance, population, credibility)))
    powers = count**exponent
    # The exponent is net of population. Without this term, one below 1 would overstate the errors of small tracts.
    size_effect = population ** max(1 - exponent, 0)
    pooled = size_effect * variance.sum() / (size_effect * powers)[usable].sum()
    factor = credibility * variance / np.where(usable, powers, 1) + (1 - credibility) * pooled
    factor[(count > 0) & (error == 0)] = 0
    # Published variances are unbiased, so the model is scaled to match their sum at the most likely truth.
    published = (np.where(usable, variance, factor * count**exponent * (count > 0)) / population).sum()
    shrinkage = np.sqrt(max(1 - published / (((count - even) ** 2 / population).sum() + _EPSILON), 0))
    modeled = (factor * (even + shrinkage * (count - even)) ** exponent / population).sum()
    return ErrorModel(factor * published / modeled, exponent)


def _fit_exponent(count: FloatArray, variance: FloatArray, population: FloatArray, weight: FloatArray) -> float:
    """Regress log variance on log count, net of population. The slope is shrunk to 1 where the counts vary little."""
    if not len(count):
        return 1.0
    logs = np.log([count, variance / count, population])
    x, y, size = (logs - np.average(logs, axis=1, weights=weight**2, keepdims=True)) * weight
    x = x - size * (x @ size) / (size @ size + _EPSILON)
    return float(np.clip(1 + x @ y / (x @ x + 1), *_EXPONENT_BOUNDS))


def deconvolve_counts(count: FloatArray, even: FloatArray, model: ErrorModel) -> tuple[FloatArray, float]:
    """Return each tract's expected true count, and the weight of household sampling among the laws of noise.

    Both use the nonparametric maximum likelihood prior of count / `even`, with a quasi-Poisson likelihood. The means
    have the total of `count`. The weight compares its zeros with those that household sampling would give.
    """
    dispersion, means = model.compute_dispersion(count), count.copy()
    if not (is_noisy := (dispersion > 0) & (even > 0)).any():
        return means, _HOUSEHOLD_SHARES[1]
    sampled, expected = count[is_noisy] / dispersion[is_noisy], even[is_noisy] / dispersion[is_noisy]
    roots = np.sqrt(sampled / expected)
    ratios = np.linspace(roots.min(), roots.max(), _SUPPORT_SIZE) ** 2 + 1e-3
    log_likelihood = np.log(ratios)[:, None] * sampled - ratios[:, None] * expected
    # The lower bound avoids subnormal numbers, which are slow.
    likelihood, prior = np.exp((log_likelihood - log_likelihood.max(axis=0)).clip(-50)), np.ones(_SUPPORT_SIZE)
    sample = likelihood[:, :: len(sampled) // _MAX_PRIOR_TRACTS + 1].copy()
    for _ in range(_ITERATION_COUNT):
        prior = prior * (sample @ (1 / (prior @ sample))) + _EPSILON
    posterior = prior[:, None] * likelihood / (prior @ likelihood)
    means[is_noisy] = even[is_noisy] * (ratios @ posterior)
    expected_zeros = np.vdot(posterior, np.exp((-(1 + WEIGHT_CV2) * ratios[:, None] * expected).clip(-50)))
    zero_ratio = ((sampled == 0).sum() + _PRIOR_ZERO_COUNT) / (expected_zeros + _PRIOR_ZERO_COUNT)
    return means * count.sum() / means.sum(), float(np.interp(zero_ratio, _ZERO_RATIOS, _HOUSEHOLD_SHARES))
