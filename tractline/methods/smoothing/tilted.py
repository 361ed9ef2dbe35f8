"""Quadrature of one row's posterior: a Gaussian cavity distribution times its exact Poisson likelihood.

For a log rate t, the density is proportional to exp(linear t - precision t^2 / 2 - exposure e^t), where `linear`
includes the count. It is log-concave, and is skewed where the count is small.
"""

import numpy as np
from numba import njit

from tractline.census.margins import FloatArray

#: The tails are cut where the density is under this share of its maximum.
_MIN_DENSITY = 1e-8
#: A bound on the steps in one tail, which only a row that determines a coefficient alone comes near.
_MAX_STEPS = 2000
_CDF_NODES = 64


@njit(cache=True, error_model="numpy")
def _find_mode(linear: float, precision: float, exposure: float, start: float) -> tuple[float, float]:
    """Return the mode and the expected count there, by Newton's method from `start`."""
    mode = start
    for _ in range(200):
        expected = exposure * np.exp(mode)
        step = (linear - precision * mode - expected) / (precision + expected)
        if step * step * (precision + expected) < 1e-3:
            break
        mode += min(step, 1.0)
    return mode, expected


@njit(cache=True, error_model="numpy")
def compute_tilted_moments(
    linear: FloatArray, precision: FloatArray, exposure: FloatArray, start: FloatArray
) -> FloatArray:
    """Return three rows: the log of the integral, the mean and the variance. `start` is near each mode."""
    moments = np.empty((3, len(linear)))
    for row in range(len(linear)):
        mode, expected = _find_mode(linear[row], precision[row], exposure[row], start[row])
        slope = linear[row] - precision[row] * mode
        # The trapezoid rule converges exponentially on a smooth density, so about 13 nodes give 7 digits.
        spacing = 1 / np.sqrt(precision[row] + expected + 4)
        total, first, second = 1.0, 0.0, 0.0
        for step in (spacing, -spacing):
            offset, growth, factor = 0.0, 1.0, np.exp(step)
            for _ in range(_MAX_STEPS):
                offset += step
                growth *= factor
                density = np.exp(offset * (slope - precision[row] * offset / 2) - expected * (growth - 1))
                total += density
                first += density * offset
                second += density * offset * offset
                if density < _MIN_DENSITY:
                    break
        moments[0, row] = mode * (linear[row] - precision[row] * mode / 2) - expected + np.log(total * spacing)
        moments[1, row] = mode + first / total
        moments[2, row] = second / total - (first / total) ** 2
    return moments


@njit(cache=True, error_model="numpy")
def summarize_mixtures(
    linear: FloatArray,
    precision: FloatArray,
    exposure: FloatArray,
    start: FloatArray,
    weights: FloatArray,
    tail_probability: float,
    threshold: float,
) -> FloatArray:
    """Return four rows: the mean of e^t, its two quantiles with `tail_probability` beyond them, and P(t > `threshold`).

    `linear` and `precision` have a column for each component of the mixture, whose `weights` sum to 1.
    """
    summaries = np.zeros((4, len(exposure)))
    cdfs, lows, highs = np.empty((len(weights), _CDF_NODES)), np.empty(len(weights)), np.empty(len(weights))
    for row in range(len(exposure)):
        for k in range(len(weights)):
            lows[k], highs[k], mean = _tabulate_cdf(
                linear[row, k], precision[row, k], exposure[row], start[row], cdfs[k]
            )
            summaries[0, row] += weights[k] * mean
        for index, probability in enumerate((tail_probability, 1 - tail_probability)):
            low, high = lows.min(), highs.max()
            for _ in range(20):
                middle = (low + high) / 2
                if _evaluate_cdf(middle, cdfs, lows, highs, weights) < probability:
                    low = middle
                else:
                    high = middle
            summaries[1 + index, row] = np.exp((low + high) / 2)
        summaries[3, row] = min(max(1 - _evaluate_cdf(threshold, cdfs, lows, highs, weights), 0.0), 1.0)
    return summaries


@njit(cache=True, error_model="numpy")
def _tabulate_cdf(
    linear: float, precision: float, exposure: float, start: float, cdf: FloatArray
) -> tuple[float, float, float]:
    """Fill `cdf` at equally spaced values of t, and return the first, the last and the mean of e^t."""
    mode, expected = _find_mode(linear, precision, exposure, start)
    slope, bounds = linear - precision * mode, [0.0, 0.0]
    for side, sign in enumerate((-1.0, 1.0)):
        offset = sign * 5 / np.sqrt(precision + expected + 4)
        while offset * (slope - precision * offset / 2) - expected * np.expm1(offset) > -12:
            offset *= 1.2
        bounds[side] = offset
    spacing = (bounds[1] - bounds[0]) / (len(cdf) - 1)
    factor, growth = np.exp(spacing), np.exp(bounds[0])
    total, mean = 0.0, 0.0
    for node in range(len(cdf)):
        offset = bounds[0] + node * spacing
        density = np.exp(offset * (slope - precision * offset / 2) - expected * (growth - 1))
        # The last term is the Euler-Maclaurin correction of the trapezoid rule.
        cdf[node] = total + density * (0.5 - spacing * (slope - precision * offset - expected * growth) / 12)
        total += density
        mean += density * growth
        growth *= factor
    cdf /= total
    return mode + bounds[0], mode + bounds[1], np.exp(mode) * mean / total


@njit(cache=True, error_model="numpy")
def _evaluate_cdf(value: float, cdfs: FloatArray, lows: FloatArray, highs: FloatArray, weights: FloatArray) -> float:
    total = 0.0
    for k in range(len(weights)):
        position = (value - lows[k]) / (highs[k] - lows[k]) * (_CDF_NODES - 1)
        if position >= _CDF_NODES - 1:
            total += weights[k]
        elif position > 0:
            node = int(position)
            total += weights[k] * (cdfs[k, node] + (position - node) * (cdfs[k, node + 1] - cdfs[k, node]))
    return total
