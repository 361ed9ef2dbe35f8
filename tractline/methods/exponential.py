# mypy: allow-untyped-decorators
"""The exponential for compiled loops, and kernel weights from it. NumPy vectorizes it only with AVX-512."""

from math import factorial, log

import numpy as np
from numba import njit

from tractline.census.margins import FloatArray

#: The Taylor coefficients of exp, highest power first. Within log(2) / 2 of zero, the remainder is under 3e-16.
_COEFFICIENTS = tuple(1 / factorial(power) for power in range(12, -1, -1))
_LOG_2 = log(2)
#: Adding this rounds a number to an integer, and leaves that plus the exponent bias in the low bits.
_ROUNDING_OFFSET = 1.5 * 2**52 + 1023
#: This bound on the exponent's magnitude avoids overflow, and subnormal products, which are a hundred times slower.
_MAX_EXPONENT = 100.0


@njit(inline="always")
def compute_exponential(exponent: float) -> float:
    """Return exp(`exponent`), clipped to `_MAX_EXPONENT`. The caller must not compile with fastmath's `reassoc`."""
    if exponent < -_MAX_EXPONENT:
        exponent = -_MAX_EXPONENT
    if exponent > _MAX_EXPONENT:
        exponent = _MAX_EXPONENT
    # exp(exponent) = 2^k exp(remainder), with an integer k.
    shifted = np.float64(exponent * (1 / _LOG_2) + _ROUNDING_OFFSET)
    remainder, series = exponent - (shifted - _ROUNDING_OFFSET) * _LOG_2, 0.0
    for coefficient in _COEFFICIENTS:
        series = series * remainder + coefficient
    return series * np.int64(shifted.view(np.int64) << 52).view(np.float64)


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def compute_exponential_weights(
    points: FloatArray, others: FloatArray, radius: FloatArray, gaussian: bool
) -> FloatArray:
    """Return the weight of each of `others` at each of `points`: exp(-u^2 / 2) if `gaussian`, and else exp(-u).

    u is their distance divided by the point's `radius`.
    """
    weights, x, y = np.empty((len(points), len(others))), others[:, 0].copy(), others[:, 1].copy()
    for i in range(len(points)):
        row, factor, point_x, point_y = weights[i], 1 / radius[i] ** 2, points[i, 0], points[i, 1]
        for j in range(len(row)):
            squared = factor * ((x[j] - point_x) ** 2 + (y[j] - point_y) ** 2)
            row[j] = compute_exponential(-0.5 * squared if gaussian else -np.sqrt(squared))
    return weights
