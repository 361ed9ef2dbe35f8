# mypy: allow-untyped-calls, allow-untyped-decorators, disable-error-code="call-arg,var-annotated"
"""The compiled solver: each point's residual and influence, from its weighted cross-products (see `packing`).

Importing it loads Numba and the compiled code, so other modules import it inside the functions that call it.
"""

from typing import Any

import numpy as np
from numba import njit, types

from tractline.census.margins import FloatArray
from tractline.methods.neighborhoods import BANDWIDTH_FACTOR
from tractline.methods.simd import (
    LANES,
    allocate_vectors,
    broadcast_scalar,
    compile_kernel,
    declare_array,
    load_vector,
    select_minimum,
    store_vector,
)

_MATRIX = declare_array(types.float64, 2)


@njit(inline="always")
def _solve_lanes(
    moments: FloatArray, focal: FloatArray, a: FloatArray, pivots: FloatArray, scaled: FloatArray, p: int
) -> tuple[Any, ...]:
    """Factorize X'WX = L D L' from `moments` into `a`, with X'Wy and the `focal` point's x as two more rows of L.

    Return the residual, the influence, and the smallest pivot divided by the sum of the weights.
    """
    outcome, focal_row = p * (p + 1) // 2, (p + 1) * (p + 2) // 2
    fitted, influence, min_pivot = broadcast_scalar(0.0), broadcast_scalar(0.0), broadcast_scalar(np.inf)
    for c in range(p):
        store_vector(moments, focal_row + c, load_vector(focal, c))
    start = 0
    for c in range(p):
        pivot = load_vector(moments, start + c)
        for k in range(c):
            entry = load_vector(a, start + k)
            product = entry * load_vector(pivots, k)
            store_vector(scaled, k, product)
            pivot = pivot - entry * product
        store_vector(pivots, c, pivot)
        min_pivot, inverse = select_minimum(min_pivot, pivot), broadcast_scalar(1.0) / pivot
        start += c + 1
        # Memory loads are the bottleneck, so three rows at a time share the loads from `scaled`.
        row, r = start, c + 1
        while r < p:
            second, third = row + r + 1, row + 2 * r + 3
            entry, other = load_vector(moments, row + c), load_vector(moments, second + c)
            last = load_vector(moments, third + c)
            for k in range(c):
                factor = load_vector(scaled, k)
                entry = entry - load_vector(a, row + k) * factor
                other = other - load_vector(a, second + k) * factor
                last = last - load_vector(a, third + k) * factor
            store_vector(a, row + c, entry * inverse)
            store_vector(a, second + c, other * inverse)
            store_vector(a, third + c, last * inverse)
            row, r = third + r + 3, r + 3
        while r < p + 2:
            entry = load_vector(moments, row + c)
            for k in range(c):
                entry = entry - load_vector(a, row + k) * load_vector(scaled, k)
            store_vector(a, row + c, entry * inverse)
            row, r = row + r + 1, r + 1
        entry = load_vector(a, focal_row + c) * pivot
        fitted = fitted + entry * load_vector(a, outcome + c)
        influence = influence + entry * load_vector(a, focal_row + c)
    return load_vector(focal, p) - fitted, influence, min_pivot / load_vector(moments, focal_row - 1)


@compile_kernel([(_MATRIX, _MATRIX)])
def solve_local_systems(products: FloatArray, z: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return each point's residual and influence, and each term's local share of its regional variance."""
    (n, entries), p = products.shape, z.shape[1] - 1
    moments, focal, out = allocate_vectors(entries + p), allocate_vectors(p + 1), allocate_vectors(2)
    a, pivots, scaled = allocate_vectors(entries + p), allocate_vectors(p), allocate_vectors(p)
    residuals, influences, variances = np.empty(n), np.empty(n), np.empty((n, p))
    for first in range(0, n, LANES):
        for lane in range(LANES):
            i = min(first + lane, n - 1)
            for entry in range(entries):
                moments[entry, lane] = products[i, entry]
            for c in range(p + 1):
                focal[c, lane] = z[i, c]
        residual, influence, _ = _solve_lanes(moments, focal, a, pivots, scaled, p)
        store_vector(out, 0, residual)
        store_vector(out, 1, influence)
        for lane in range(min(LANES, n - first)):
            i = first + lane
            residuals[i], influences[i] = out[0, lane], out[1, lane]
            for c in range(p):
                variances[i, c] = pivots[c, lane] / products[i, entries - 1]
    return residuals, influences, variances


@compile_kernel()
def scan_bandwidths(
    z: FloatArray, indices: np.ndarray, nearest: np.ndarray, squared: FloatArray, skip: int, term_count: int | None
) -> FloatArray:
    """Return four totals over the points `indices`, for each adaptive bisquare bandwidth after the first `skip`.

    They are the RSS, the sum of the influence, the leave-one-out RSS, and the smallest share of variance. `nearest`
    and `squared` hold each point's neighbors, nearest first, and their squared distances. With t the squared bandwidth,
    the weight is (t - d^2)^2 / t^2. So the sums of the cross-products times 1, t - d^2 and (t - d^2)^2 at one bandwidth
    give those at the next.

    A `term_count` of None means one term. It compiles a separate version, with its loops unrolled.
    """
    (n, max_k), p = nearest.shape, 1 if term_count is None else term_count
    entries = (p + 1) * (p + 2) // 2
    sums, moments, focal = allocate_vectors(2 * entries), allocate_vectors(entries + p), allocate_vectors(p + 1)
    a, pivots, scaled = allocate_vectors(entries + p), allocate_vectors(p), allocate_vectors(p)
    buffer, lane_mask, totals = allocate_vectors(2 * p + 4), allocate_vectors(1), allocate_vectors(4 * max_k)
    one = broadcast_scalar(1.0)
    for k in range(max_k):
        store_vector(totals, 4 * k + 3, broadcast_scalar(np.inf))
    for first in range(0, n, LANES):
        sums[:], moments[:], t = 0.0, 0.0, broadcast_scalar(0.0)
        for lane in range(LANES):
            lane_mask[0, lane] = first + lane < n
            for c in range(p + 1):
                focal[c, lane] = z[indices[min(first + lane, n - 1)], c]
        for k in range(-1, max_k):
            # Gather the next neighbors one iteration early, into the other half of `buffer`, to hide the latency.
            next_offset, offset = (k + 1) % 2 * (p + 2), k % 2 * (p + 2)
            for lane in range(LANES if k + 1 < max_k else 0):
                i = min(first + lane, n - 1)
                j = np.uintp(nearest[i, k + 1])
                buffer[np.uintp(next_offset + p + 1), lane] = squared[i, k + 1]
                for c in range(p + 1):
                    buffer[np.uintp(next_offset + c), lane] = z[j, np.uintp(c)]
            if k < 0:
                continue
            d2 = load_vector(buffer, offset + p + 1)
            previous_t, t = t, d2 * broadcast_scalar(BANDWIDTH_FACTOR**2)
            step, gap, entry = t - previous_t, t - d2, 0
            for r in range(p + 1):
                factor = load_vector(buffer, offset + r)
                for c in range(r + 1):
                    product = one if c == p else factor * load_vector(buffer, offset + c)
                    constant, linear = load_vector(sums, 2 * entry), load_vector(sums, 2 * entry + 1)
                    shifted, added = linear + step * constant, product * gap
                    store_vector(sums, 2 * entry, constant + product)
                    store_vector(sums, 2 * entry + 1, shifted + added)
                    store_vector(moments, entry, load_vector(moments, entry) + step * (linear + shifted) + added * gap)
                    entry += 1
            if k >= skip:
                residual, influence, min_pivot = _solve_lanes(moments, focal, a, pivots, scaled, p)
                influence = influence * t * t
                loo_error, weight = residual / (one - influence), load_vector(lane_mask, 0)
                store_vector(totals, 4 * k, load_vector(totals, 4 * k) + weight * residual * residual)
                store_vector(totals, 4 * k + 1, load_vector(totals, 4 * k + 1) + weight * influence)
                store_vector(totals, 4 * k + 2, load_vector(totals, 4 * k + 2) + weight * loo_error * loo_error)
                store_vector(totals, 4 * k + 3, select_minimum(load_vector(totals, 4 * k + 3), min_pivot))
    result = np.zeros((max_k - skip, 4))
    for k in range(skip, max_k):
        result[k - skip, 3] = totals[4 * k + 3, 0]
        for lane in range(LANES):
            for column in range(3):
                result[k - skip, column] += totals[4 * k + column, lane]
            result[k - skip, 3] = min(result[k - skip, 3], totals[4 * k + 3, lane])
    return result
