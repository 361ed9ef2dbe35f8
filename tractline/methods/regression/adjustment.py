"""Finite-sample inference on rho and lambda, from a likelihood that allows for the estimated coefficients.

Maximum likelihood underestimates the spatial parameter, because the terms absorb smooth errors. The adjusted likelihood
is the restricted (REML) one for lambda, and an analog for rho. It gives tests and intervals, and no estimate.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.interpolate import CubicSpline
from scipy.optimize import brentq, minimize_scalar

from tractline.census.margins import FloatArray
from tractline.methods.regression.determinant import SpatialFilter
from tractline.methods.regression.profile import compute_critical_ratio, compute_ratio_p_value
from tractline.methods.regression.search import Optimum

#: The distance that the search keeps from a singular I - rho W.
_MARGIN = 1e-5
_NODE_COUNT = 12


class Adjustment(NamedTuple):
    """The maximizer of the adjusted likelihood, the p-value of a zero parameter, and the 95% interval.

    `compute_loss` is minus the adjusted log-likelihood, which is defined from `lower` to 1.
    """

    parameter: float
    p_value: float
    low: float
    high: float
    lower: float
    compute_loss: Callable[[float], float]

    @property
    def test(self) -> tuple[float, float, float]:
        return self.p_value, self.low, self.high

    def build_quadrature(self) -> tuple[FloatArray, FloatArray]:
        """Return nodes and their probabilities, which integrate over the adjusted likelihood with a flat prior."""
        bounds = self.parameter + 1.8 * (np.array([self.low, self.high]) - self.parameter)
        (start, end), (nodes, weights) = bounds.clip(self.lower, 1 - _MARGIN), special.roots_legendre(_NODE_COUNT)
        nodes = start + (end - start) * (nodes + 1) / 2
        return nodes, special.softmax(np.log(weights) - [self.compute_loss(node) for node in nodes])


def interpolate_determinant(spatial: SpatialFilter, adjustment: Adjustment) -> tuple[FloatArray, ...]:
    """Return a grid of rho that is finest in the interval of `adjustment`, with log|I - rho W| and tr G on it."""
    wide = 1 - np.geomspace(1 - 0.95 * adjustment.lower, 1e-3, _NODE_COUNT)
    narrow = 1 - np.geomspace(1 - adjustment.low, 1 - adjustment.high, 7)
    nodes = np.unique(np.r_[wide, narrow, -0.1, 0.1].round(6))
    nodes = nodes[np.abs(nodes) > 1e-4]
    # Divided by rho squared, the log-determinant is a slowly varying function of log(1 - rho).
    spline = CubicSpline(-np.log1p(-nodes), spatial.compute_log_determinants(nodes) / nodes**2)
    rhos = np.append(np.linspace(nodes[:-1], nodes[1:], 40), 0.0)
    values, slopes = (spline(-np.log1p(-rhos), order) for order in (0, 1))
    return rhos, rhos**2 * values, -rhos * (2 * values + rhos * slopes / (1 - rhos))


def adjust_inference(
    spatial: SpatialFilter,
    best: Optimum,
    compute_rest: Callable[[float], float],
    df: int,
) -> Adjustment:
    """Invert the likelihood-ratio test of log|I - rho W| + `compute_rest(rho)`, against F with 1 and `df` degrees.

    `best` is the maximum of the unadjusted likelihood.
    """
    estimate, traces = best.parameter, best.traces

    @cache
    def compute_loss(parameter: float) -> float:
        if not spatial.is_large:
            return -compute_rest(parameter) - spatial.compute_log_determinant(parameter)
        # The expansion is quadratic in log(1 - rho), which follows the determinant's singularity at 1.
        step, slope = np.log((1 - parameter) / (1 - estimate)), traces[0] * (1 - estimate)
        curvature = slope - traces[1] * (1 - estimate) ** 2
        change = slope * step + curvature * step**2 / 2
        if step < 0 < curvature and slope > 1:
            # A convex quadratic would rise again near 1. The true slope decays toward that of a unit eigenvalue.
            change = step + (slope - 1) ** 2 / curvature * np.expm1(curvature * step / (slope - 1))
        return -compute_rest(parameter) - best.log_determinant - change

    threshold = compute_critical_ratio(df) / 2
    lower, upper = -1 + _MARGIN, 1 - _MARGIN
    if estimate < lower or compute_loss(lower) < compute_loss(estimate) + threshold:
        lower = spatial.find_min_rho() + _MARGIN
    result = minimize_scalar(compute_loss, bounds=(lower, upper), method="bounded", options={"xatol": 1e-6})
    parameter = min(float(result.x), estimate, key=compute_loss)
    minimum = compute_loss(parameter)

    def find_bound(limit: float) -> float:
        if compute_loss(limit) <= minimum + threshold:
            return limit
        # The root of the likelihood ratio is nearly linear, so few evaluations are needed.
        return brentq(lambda x: np.sqrt(max(compute_loss(x) - minimum, 0) / threshold) - 1, parameter, limit, xtol=1e-7)

    p_value = compute_ratio_p_value(2 * (-compute_rest(0.0) - minimum), df)
    return Adjustment(parameter, p_value, find_bound(lower), find_bound(upper), lower, compute_loss)
