"""The inversion of a test of each index over candidate truths, from the summaries of their simulated surveys."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tractline.census.margins import FloatArray

SURVEY_COUNT = 30
#: The test accepts within this many standard deviations. It exceeds 1.645, since they come from `SURVEY_COUNT` surveys.
_CRITICAL_VALUE = 1.72
#: The bias depends on the model of the variances, which is estimated. This share of the bias is added as error.
_BIAS_UNCERTAINTY = 0.1
#: Where tracts have few sampled households, the bias may also be smaller or larger by these shares of it.
_SPARSE_BIAS_RANGE = np.array([-0.45, 0.1])
#: The relative change in an index's bias if the true shares have two levels, where the candidates' have one mode.
_TWO_LEVEL_BIAS = {"dissimilarity": -0.8, "gini": 0.8}
#: A survey cannot resolve such levels up to about this effective sample size per tract.
_UNRESOLVED_SAMPLE_SIZE = 7.0
#: That bias gets no weight, and full weight, where noise is these shares of the observed variance between tracts.
_UNRESOLVED_NOISE_SHARES = (0.15, 0.4)
#: Posterior means keep some noise, so they show only a part of the effect of the truth's shape on the bias.
_SHAPE_FACTOR = 2.5
_EPSILON = 1e-9


class Simulation(NamedTuple):
    """Each index's value in a true population, and its mean and standard deviation over surveys of that."""

    truth: FloatArray
    mean: FloatArray
    deviation: FloatArray

    @classmethod
    @np.errstate(invalid="ignore", divide="ignore")
    def from_surveys(cls, truth: FloatArray, values: FloatArray) -> Simulation:
        """Summarize `values`, which is indices by surveys, over the surveys that define each index."""
        is_finite = np.isfinite(values)
        counts = is_finite.sum(axis=1)
        mean = values.sum(axis=1, where=is_finite) / counts
        squares = np.square(values - mean[:, None]).sum(axis=1, where=is_finite)
        return cls(truth, mean, np.sqrt(squares / (counts - 1).clip(0)))

    def flag_evenness(self) -> np.ndarray:
        """Return whether each index measures evenness, if this is the simulation of an even distribution."""
        return np.abs(self.truth) < _EPSILON


@np.errstate(invalid="ignore", divide="ignore")
def invert_test(
    candidates: Sequence[Simulation],
    denoised: Simulation,
    measures: Sequence[str],
    sample_sizes: FloatArray,
    upper_bounds: FloatArray,
) -> FloatArray:
    """Return each index's corrected value, its mean in an even distribution, and its interval's bounds.

    `candidates` range from the even distribution to the observed one, and `denoised` is of the posterior means.
    `sample_sizes` are the effective sample sizes per tract of each index's rarest group.
    """
    truths, means, deviations = np.stack(candidates, axis=-1)
    usable = np.isfinite(truths + deviations).all(axis=1) & (deviations.max(axis=1) > _EPSILON)
    observed, if_even, bias, is_evenness = truths[:, -1], means[:, 0], means - truths, candidates[0].flag_evenness()
    # Any other index can take its even-distribution value on an uneven distribution, whose variance is larger.
    deviations = np.where(is_evenness[:, None], deviations, np.maximum(deviations, deviations[:, -1:]))
    half_width = _CRITICAL_VALUE * np.hypot(deviations, _BIAS_UNCERTAINTY * bias)
    bias_range = _compute_bias_range(truths, means, measures, sample_sizes) * bias
    lowest, highest = means - half_width + bias_range.min(axis=0), means + half_width + bias_range.max(axis=0)
    # An index below its expectation under an even distribution is sampling error, and must not narrow the interval.
    upper_statistic = np.where(is_evenness, np.maximum(observed, if_even), observed)
    order = truths.argsort(kind="stable")
    ordered = np.take_along_axis(truths, order, 1)

    def invert_curves(values: FloatArray, curves: FloatArray) -> FloatArray:
        """Return the truth at which each curve equals its value. Outside the candidates, the bias is constant."""
        monotone = np.maximum.accumulate(np.take_along_axis(curves, order, 1), axis=1)
        excess = values - np.clip(values, monotone[:, 0], monotone[:, -1])
        return np.clip(excess + _interpolate_rows(values, monotone, ordered), np.minimum(observed, 0), upper_bounds)

    # The bias also depends on the truth's shape, as where shares form separate modes. The posterior means have that
    # shape, so a bound moves out where the candidates misjudge their bias by more than simulation error.
    expected = _interpolate_rows(denoised.truth, ordered, np.take_along_axis(means, order, 1))
    excess = np.where(is_evenness, expected - denoised.mean, 0)
    tolerance = 2 * denoised.deviation / np.sqrt(SURVEY_COUNT)
    low = invert_curves(observed + _SHAPE_FACTOR * np.fmin(excess + tolerance, 0), highest)
    high = invert_curves(upper_statistic + _SHAPE_FACTOR * np.fmax(excess - tolerance, 0), lowest)
    intervals = np.column_stack([invert_curves(observed, means), if_even, low, high])
    return np.where((usable & (high - low > _EPSILON))[:, None], intervals, np.nan)


def _compute_bias_range(
    truths: FloatArray, means: FloatArray, measures: Sequence[str], sample_sizes: FloatArray
) -> FloatArray:
    """Return the least and the greatest relative error of each candidate's bias, which more tracts do not reduce."""
    # Dissimilarity and Gini grow about as the standard deviation of the shares, so a squared ratio is one of variances.
    noise_shares, signal_shares = (means[:, 0] / truths[:, -1]) ** 2, (truths / means) ** 2
    weights = np.interp(noise_shares, _UNRESOLVED_NOISE_SHARES, (0, 1))
    weights *= np.exp(-((sample_sizes / _UNRESOLVED_SAMPLE_SIZE) ** 2))
    weights *= [_TWO_LEVEL_BIAS.get(measure, 0.0) for measure in measures]
    two_level = np.nan_to_num(weights[:, None] * signal_shares)
    least, greatest = np.multiply.outer(_SPARSE_BIAS_RANGE, np.exp(-sample_sizes[:, None] / 2))
    return np.array([np.minimum(least, two_level), greatest + two_level.clip(0)])


def _interpolate_rows(x: FloatArray, knots: FloatArray, values: FloatArray) -> FloatArray:
    """Return `np.interp` of each element of `x` in its own row of `knots` and `values`."""
    rows, left = np.arange(len(x)), ((knots <= x[:, None]).sum(axis=1) - 1).clip(0, knots.shape[1] - 2)
    start, end = knots[rows, left], knots[rows, left + 1]
    fraction = np.where(x >= end, 1, ((x - start) / (end - start)).clip(0))
    return (1 - fraction) * values[rows, left] + fraction * values[rows, left + 1]
