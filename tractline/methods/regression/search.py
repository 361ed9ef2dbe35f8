"""Maximize a likelihood that is concentrated on rho or lambda."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import Polynomial
from scipy.optimize import minimize_scalar

from tractline.census.margins import FloatArray
from tractline.errors import TractlineError
from tractline.methods.regression.determinant import SpatialFilter, get_traces
from tractline.methods.regression.fit import compute_log_likelihood

#: An optimum this close to a bound of its range is on the boundary.
_MIN_MARGIN = 1e-5
#: The search by interpolation covers this range, in at most this many steps.
_INTERPOLATED_RANGE, _MAX_STEPS = (-0.9, 0.999), 8

type _Function = Callable[[float], float]


@dataclass(frozen=True)
class Optimum:
    """The maximum of the concentrated likelihood.

    `margin` is the distance from `parameter` to the nearer bound of its range, and `traces` are tr G and tr G^2.
    """

    parameter: float
    log_determinant: float
    residuals: FloatArray
    margin: float
    traces: tuple[float, float]

    @property
    def log_likelihood(self) -> float:
        return compute_log_likelihood(self.residuals) + self.log_determinant


def maximize_likelihood(name: str, spatial: SpatialFilter, get_residuals: Callable[[float], FloatArray]) -> Optimum:
    """Maximize the likelihood over the spatial parameter `name`."""

    def find_maximum(compute_determinant: _Function, low: float, high: float) -> float:
        def compute_loss(parameter: float) -> float:
            return -compute_log_likelihood(get_residuals(parameter)) - compute_determinant(parameter)

        return float(minimize_scalar(compute_loss, bounds=(low, high), method="bounded", options={"xatol": 1e-8}).x)

    if spatial.is_large and (center := estimate_optimum(spatial, find_maximum, *_INTERPOLATED_RANGE)) is not None:
        expansion = spatial.expand_log_determinant(center, 1 - abs(center))
        parameter = find_maximum(lambda rho: expansion(rho - center), *(center + expansion.domain))
        if abs(offset := parameter - center) < 0.9 * expansion.domain[1]:
            residuals, traces = get_residuals(parameter), get_traces(expansion, offset)
            return Optimum(parameter, float(expansion(offset)), residuals, 1 - abs(parameter), traces)
    lower = -1.0
    if (parameter := find_maximum(spatial.compute_log_determinant, lower, 1)) < -0.99:
        lower = spatial.find_min_rho()
        parameter = find_maximum(spatial.compute_log_determinant, lower, 1)
    if (margin := min(parameter - lower, 1 - parameter)) < _MIN_MARGIN:
        raise TractlineError(
            f"the likelihood increases up to the bound of {name}, {parameter:.3g}, so there is no estimate. "
            "Use weights with fewer neighbors, or more rows."
        )
    traces = spatial.compute_traces(parameter, margin)
    return Optimum(parameter, spatial.compute_log_determinant(parameter), get_residuals(parameter), margin, traces)


def compute_information(spatial: SpatialFilter, best: Optimum) -> float:
    """Return the Fisher information on the parameter from the spatial filter alone, net of the unknown variance."""
    g, g_squared = best.traces
    return g_squared + spatial.compute_gram_trace(best.parameter, best.margin) - 2 * g**2 / len(best.residuals)


def estimate_optimum(
    spatial: SpatialFilter, find_maximum: Callable[[_Function, float, float], float], low: float, high: float
) -> float | None:
    """Return a point near the optimum after few factorizations; None if the iteration does not converge.

    `find_maximum` takes an approximation of log|B| and the bounds `low` and `high`.
    log|B| / rho^2 is -tr W^2 / 2 at 0, and is nearly linear in sqrt(1 - rho). Each step interpolates its last values.
    """
    ratios, rho = {0.0: -spatial.w.multiply(spatial.w.T).sum() / 2}, 0.5
    for _ in range(_MAX_STEPS):
        ratios[rho] = spatial.compute_log_determinant(rho) / rho**2
        nodes, values = np.transpose(list(ratios.items())[-3:])
        ratio = Polynomial.fit(np.sqrt(1 - nodes), values, len(nodes) - 1)
        rho = find_maximum(lambda x, ratio=ratio: x**2 * ratio(np.sqrt(1 - x)), low, high)  # type: ignore[misc]
        # The first interpolation is a secant from 0, so its slope is accurate only there.
        if np.abs(rho - (nodes if len(nodes) > 2 else nodes[0])).min() < (1 - abs(rho)) / 50:
            return rho
    return None
