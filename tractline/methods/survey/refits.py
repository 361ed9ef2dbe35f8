"""Least squares, lag and error estimates from cross-products alone, which makes a refit cheap.

Each builder takes a problem's weights and original fit, and returns a function of the cross-products of
[X, y, WX, Wy]. That function returns the coefficients, followed by the spatial parameter if there is one.
"""

from collections.abc import Callable

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize import minimize_scalar

from tractline.census.margins import FloatArray
from tractline.methods.regression.determinant import SpatialFilter
from tractline.methods.regression.fit import Fit
from tractline.methods.weights import Weights

type Refit = Callable[[FloatArray], FloatArray]
#: Maps the cross-products and the spatial parameter to the cross-products of the filtered predictors and outcome.
type Filter = Callable[[FloatArray, float], FloatArray]

_KNOT_OFFSETS = np.array([-4, -2.7, -1.7, -1, -0.45, 0, 0.45, 1, 1.7, 2.7, 4])


def build_ols_refit(weights: Weights, fit: Fit) -> Refit:
    size = len(fit.terms) + 1
    return lambda products: _solve_normal_equations(products[:size, :size])[0]


def build_lag_refit(weights: Weights, fit: Fit) -> Refit:
    size = len(fit.terms)

    def apply_filter(products: FloatArray, rho: float) -> FloatArray:
        result = products[:size, :size].copy()
        result[-1] -= rho * products[-1, :size]
        result[:, -1] -= rho * products[:size, -1]
        result[-1, -1] += rho**2 * products[-1, -1]
        return result

    return _build_likelihood_refit(weights, fit.estimates[-1], apply_filter)


def build_error_refit(weights: Weights, fit: Fit) -> Refit:
    size = len(fit.terms)

    def apply_filter(products: FloatArray, lam: float) -> FloatArray:
        cross = products[:size, size:]
        return products[:size, :size] - lam * (cross + cross.T) + lam**2 * products[size:, size:]

    return _build_likelihood_refit(weights, fit.estimates[-1], apply_filter)


def _solve_normal_equations(products: FloatArray) -> tuple[FloatArray, float]:
    """Return the last column's coefficients on the others, and the residual sum of squares."""
    slopes = np.linalg.solve(products[:-1, :-1], products[:-1, -1]).astype(float)
    return slopes, products[-1, -1] - products[-1, :-1] @ slopes


def _build_likelihood_refit(weights: Weights, estimate: float, apply_filter: Filter) -> Refit:
    """Return a maximum-likelihood refit. The log-determinant depends only on `weights`, so one spline is reused."""
    spatial, half_n = SpatialFilter(weights), len(weights.ids) / 2
    min_rho = 0.999 * (-1 if estimate > -0.5 else spatial.find_min_rho())
    # On the logit scale, the curve is smooth up to both bounds of the parameter.
    knots = np.log((estimate - min_rho) / (1 - estimate)) + _KNOT_OFFSETS

    def to_parameter(logit: float) -> float:
        return 1 - (1 - min_rho) / (1 + np.exp(logit))

    curve = CubicSpline(knots, spatial.compute_log_determinants(map(to_parameter, knots)))

    def compute_loss(logit: float, products: FloatArray) -> float:
        rss = _solve_normal_equations(apply_filter(products, to_parameter(logit)))[1]
        return half_n * np.log(max(rss, 1e-300)) - curve(logit)

    def refit_products(products: FloatArray) -> FloatArray:
        logit = minimize_scalar(compute_loss, bounds=knots[[0, -1]], args=(products,), options={"xatol": 1e-6}).x
        filtered = apply_filter(products, to_parameter(logit))
        # Subtracting too much noise leaves cross-products that are not positive definite.
        if np.linalg.eigvalsh(filtered[:-1, :-1])[0] <= 0 or _solve_normal_equations(filtered)[1] <= 0:
            return np.full(len(filtered), np.nan)
        return np.append(_solve_normal_equations(filtered)[0], to_parameter(logit))

    return refit_products
