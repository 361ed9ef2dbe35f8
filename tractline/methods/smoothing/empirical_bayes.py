"""Rates shrunk toward the pooled rate, with the moment estimates of Marshall (1991)."""

from typing import NamedTuple

import numpy as np
from scipy import special

from tractline.census.margins import FloatArray
from tractline.methods.smoothing.rates import TAIL_PROBABILITY, SmoothedRates


class EmpiricalBayesPosterior(NamedTuple):
    prior_mean: float
    prior_variance: float
    rates: SmoothedRates
    #: The sum of the weights on the rows' raw rates, plus the rest of one for the prior mean.
    effective_parameters: float


def compute_empirical_bayes_posterior(counts: FloatArray, exposure: FloatArray) -> EmpiricalBayesPosterior:
    """Return the prior and the smoothed rates of Poisson `counts`, which are not all 0, over positive `exposure`."""
    raw_rates, total_exposure = counts / exposure, exposure.sum()
    mean = counts.sum() / total_exposure
    excess = float(exposure @ (raw_rates - mean) ** 2 / total_exposure - mean / exposure.mean())
    variance = max(excess, 0.0)
    weights = variance / (variance + mean / exposure)
    rates = mean + weights * (raw_rates - mean)
    # A gamma distribution is the exact posterior under a known gamma prior.
    scales = _compute_squared_errors(raw_rates, exposure, mean, excess) / rates
    shapes = rates / scales
    low, high = (scales * special.gammaincinv(shapes, p) for p in (TAIL_PROBABILITY, 1 - TAIL_PROBABILITY))
    smoothed = SmoothedRates(rates, low, high, special.gammaincc(shapes, mean / scales))
    return EmpiricalBayesPosterior(mean, variance, smoothed, float(weights.sum() + 1 - weights.mean()))


def _compute_squared_errors(raw_rates: FloatArray, exposure: FloatArray, mean: float, excess: float) -> FloatArray:
    """Return each smoothed rate's posterior mean squared error, allowing for the error in the prior (Morris 1983).

    Without that allowance, an estimated prior variance of 0 would give intervals of no width. `excess` is the
    estimate before it is truncated at 0. It is taken as normal, under a flat prior on the nonnegative variances.
    """
    variance, total_exposure = max(excess, 0.0), exposure.sum()
    standard_error = np.sqrt(2 * np.sum((mean + variance * exposure) ** 2)) / total_exposure
    weights = variance / (variance + mean / exposure)
    probabilities = (np.arange(32) + 0.5) / 32
    log_tails = np.log(probabilities) + special.log_ndtr(excess / standard_error)
    squared_errors = np.zeros(len(exposure))
    for candidate in excess - standard_error * special.ndtri_exp(log_tails):
        other_weights = candidate / (candidate + mean / exposure)
        mean_variance = (mean + candidate * (exposure @ exposure) / total_exposure) / total_exposure
        squared_errors += other_weights * (mean + other_weights * (raw_rates - mean)) / exposure
        squared_errors += (1 - other_weights) ** 2 * mean_variance + (
            (other_weights - weights) * (raw_rates - mean)
        ) ** 2
    return squared_errors / len(probabilities)
