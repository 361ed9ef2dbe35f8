"""Simulated surveys of the counts of groups, under two laws of noise with the same mean and variance.

Under household sampling an estimate is compound Poisson: a sum over sampled households of their weighted sizes, which
are gamma. So a small count is often 0, as in the ACS. Under lognormal noise it never is, as in a modeled estimate.
"""

from collections.abc import Iterator

import numpy as np

from tractline.census.margins import FloatArray

#: The squared coefficient of variation of a sampled household's size times its weight.
WEIGHT_CV2 = 0.6
#: From this effective number of sampled households, under 1% of estimates are 0.
_MIN_NORMAL_SAMPLE_SIZE = 3.0
#: The number of simulated counts in a batch, which then fits in the CPU cache.
_MAX_BATCH_CELLS = 100_000


class CountSampler:
    """Draws `survey_count` surveys of any true counts with `shape`, which is groups by tracts.

    `household_shares` is each group's share of surveys that sample households; the others have lognormal noise. All
    truths share one set of normal variates, which saves time and cancels simulation error between them.
    """

    def __init__(
        self, rng: np.random.Generator, shape: tuple[int, ...], survey_count: int, household_shares: FloatArray
    ) -> None:
        self._rng, self._household_counts = rng, np.round(household_shares * survey_count).astype(int)
        self._normals = rng.standard_normal((survey_count, *shape), np.float32)
        # Centering removes the first-order simulation error of an index's mean.
        self._normals -= self._normals.mean(axis=0)
        self._normals *= np.sqrt(survey_count / (survey_count - 1))

    def generate_batches(self, means: FloatArray, variances: FloatArray) -> Iterator[FloatArray]:
        """Yield stacks of surveys with `means` and `variances`. A zero mean or variance is not perturbed."""
        laws = [_NoiseLaws(*group) for group in zip(means, variances, strict=True)]
        batch_size = max(_MAX_BATCH_CELLS // means.size, 1)
        for start in range(0, len(self._normals), batch_size):
            batch = self._normals[start : start + batch_size].astype(float)
            for group, (law, count) in enumerate(zip(laws, self._household_counts, strict=True)):
                split = max(count - start, 0)
                law.apply_household_noise(self._rng, batch[:split, group])
                law.apply_lognormal_noise(batch[split:, group])
            yield batch


class _NoiseLaws:
    """Transforms standard normal variates, in place, to estimates of one group with `mean` and `variance`."""

    def __init__(self, mean: FloatArray, variance: FloatArray) -> None:
        is_small = variance * _MIN_NORMAL_SAMPLE_SIZE > mean**2
        # The square of a normal variable has about the skewness of a sum over many households, and is faster to draw.
        center = np.sqrt(mean**2 - np.where(is_small, 0, variance / 2))
        self._root_mean, self._root_deviation = np.sqrt(center), np.sqrt((mean - center).clip(0))
        self._small = np.flatnonzero(is_small & (mean > 0))
        self._mean_weight = variance[self._small] / mean[self._small] / (1 + WEIGHT_CV2)
        self._mean_households = mean[self._small] / self._mean_weight
        log_variance = np.log1p(np.divide(variance, mean**2, out=np.zeros(len(mean)), where=mean > 0))
        self._median, self._log_deviation = mean * np.exp(-log_variance / 2), np.sqrt(log_variance)

    def apply_household_noise(self, rng: np.random.Generator, variates: FloatArray) -> None:
        variates *= self._root_deviation
        variates += self._root_mean
        variates *= variates
        households = rng.poisson(self._mean_households, (len(variates), len(self._small)))
        variates[:, self._small] = rng.standard_gamma(households / WEIGHT_CV2) * (self._mean_weight * WEIGHT_CV2)

    def apply_lognormal_noise(self, variates: FloatArray) -> None:
        variates *= self._log_deviation
        np.exp(variates, out=variates)
        variates *= self._median
