# mypy: allow-untyped-calls, allow-untyped-decorators, disable-error-code="call-arg,var-annotated"
"""Lloyd's algorithm from given centers, with the distance bounds of Hamerly (2010).

Importing this module loads Numba, so other modules import it inside the functions that call it.
"""

import numpy as np
from numba import njit, types

from tractline.census.margins import FloatArray
from tractline.methods.simd import (
    LANES,
    allocate_vectors,
    broadcast_scalar,
    compile_kernel,
    declare_array,
    load_vector,
    store_vector,
)

_MAX_ITERATIONS = 300


@njit(inline="always")
def _find_nearest_center(
    points: FloatArray, i: int, packed: FloatArray, squared: FloatArray, k: int
) -> tuple[int, float]:
    """Return point `i`'s nearest center and its slack. `packed` holds each coordinate of `LANES` centers at a time."""
    column_count = points.shape[1]
    for group in range(len(squared) // LANES):
        total = broadcast_scalar(0.0)
        for column in range(column_count):
            difference = load_vector(packed, group * column_count + column) - broadcast_scalar(points[i, column])
            total = total + difference * difference
        store_vector(squared, group, total)
    nearest, best, second = 0, squared[0], np.inf
    for label in range(1, k):
        nearest = label if squared[label] < best else nearest
        best, second = min(best, squared[label]), min(second, max(best, squared[label]))
    return nearest, np.sqrt(second) - np.sqrt(best)


@compile_kernel([(declare_array(types.float64, 2), types.float64[:, ::1])])
def run_lloyd(points: FloatArray, centers: FloatArray) -> np.ndarray:
    """Return the labels at which Lloyd's algorithm converges from `centers`, which is updated in place.

    An empty cluster keeps its center. scikit-learn would relocate it, which changes what its label means.
    """
    (n, column_count), k = points.shape, len(centers)
    group_count = -(-k // LANES)
    packed, squared = allocate_vectors(group_count * column_count), np.empty(group_count * LANES)
    sums, sizes, shifts, losses = np.zeros(centers.shape), np.zeros(k), np.zeros(k), np.zeros(k)
    # A point's slack is a lower bound of the distance to its second nearest center minus that to its nearest.
    labels, slack, rows = np.zeros(n, np.intp), np.zeros(n), np.empty(n, np.intp)
    for iteration in range(_MAX_ITERATIONS):
        for label in range(k):
            for column in range(column_count):
                packed[label // LANES * column_count + column, label % LANES] = centers[label, column]
        row_count, is_converged = 0, True
        for i in range(n):
            slack[i] -= losses[np.uintp(labels[i])]
            rows[np.uintp(row_count)] = i
            row_count += slack[i] <= 0
        for i in rows[:row_count]:
            nearest, slack[i] = _find_nearest_center(points, i, packed, squared, k)
            if nearest != labels[i] or iteration == 0:
                for label, sign in ((labels[i], -1.0 if iteration else 0.0), (nearest, 1.0)):
                    sizes[label] += sign
                    for column in range(column_count):
                        sums[label, column] += sign * points[i, column]
                labels[i], is_converged = nearest, False
        if is_converged:
            break
        for label in range(k):
            total = 0.0
            for column in range(column_count if sizes[label] else 0):
                mean = sums[label, column] / sizes[label]
                total += (mean - centers[label, column]) ** 2
                centers[label, column] = mean
            shifts[label] = np.sqrt(total)
        for label in range(k):
            losses[label] = 0.0
            for other in range(k):
                if other != label:
                    losses[label] = max(losses[label], shifts[label] + shifts[other])
    return labels
