# mypy: allow-untyped-calls, allow-untyped-decorators, disable-error-code="call-arg,var-annotated"
"""Compiled products of sparse matrices with many simulated outcomes at once.

Importing this module loads Numba, so other modules import it inside the functions that call it.
"""

import numpy as np
from numba import types

from tractline.census.margins import FloatArray
from tractline.methods.simd import (
    SINGLE_LANES,
    allocate_vectors,
    broadcast_scalar,
    compile_kernel,
    declare_array,
    load_vector,
    store_vector,
)

_MATRIX, _INDICES = declare_array(types.float64, 2), declare_array(types.int32, 1)
COLUMN_MULTIPLE = 4 * SINGLE_LANES
#: The number of neighbors whose outcomes are in the processor's cache at once.
_TILE_SIZE = 256
#: The number of terms whose sums are in registers at once.
_GROUP_SIZE = 5
#: A weight under this share of its row's norm has no effect in float32, and could give slow subnormal products.
_MIN_WEIGHT = 1e-14


@compile_kernel([(_MATRIX, _INDICES, _MATRIX, declare_array(types.float32, 2))])
def sum_moments(weights: FloatArray, neighbors: np.ndarray, x: FloatArray, outcomes: np.ndarray) -> FloatArray:
    """Return X' diag(w) `outcomes` for each row w of `weights`, by row, term and outcome, to single precision.

    The columns of `weights` are the rows `neighbors` of `x` and `outcomes`. Zero weights are skipped.
    """
    row_count, p, outcome_count = len(weights), x.shape[1], outcomes.shape[1]
    width, height = -(-outcome_count // SINGLE_LANES), -(-p // _GROUP_SIZE) * _GROUP_SIZE
    tile = allocate_vectors(_TILE_SIZE * width).view(np.float32).reshape(_TILE_SIZE, -1)
    sums = allocate_vectors(row_count * height * width).view(np.float32).reshape(row_count, height, -1)
    factors, used = np.zeros((_TILE_SIZE, height), np.float32), np.empty(_TILE_SIZE, np.uintp)
    scales = np.zeros(row_count)
    for i in range(row_count):
        scales[i] = np.sqrt(np.dot(weights[i], weights[i]))
    for start in range(0, len(neighbors), _TILE_SIZE):
        members = neighbors[start : start + _TILE_SIZE]
        for j in range(len(members)):
            source, target = outcomes[members[j]], tile[j]
            for column in range(outcome_count):
                target[column] = source[column]
        for i in range(row_count):
            count, row, inverse_scale = 0, weights[i, start : start + _TILE_SIZE], 1 / scales[i]
            for j in range(len(members)):
                used[np.uintp(count)] = j
                count += row[j] * inverse_scale > _MIN_WEIGHT
            for j in range(count):
                weight, member = row[used[j]] * inverse_scale, np.uintp(members[used[j]])
                for term in range(p):
                    factors[j, term] = weight * x[member, term]
            for column in range(width if count else 0):
                for term in range(0, height, _GROUP_SIZE):
                    first = (i * height + term) * width + column
                    s0, s1 = load_vector(sums, first), load_vector(sums, first + width)
                    s2, s3 = load_vector(sums, first + 2 * width), load_vector(sums, first + 3 * width)
                    s4 = load_vector(sums, first + 4 * width)
                    for j in range(count):
                        values = load_vector(tile, np.intp(used[j]) * width + column)
                        s0 = s0 + values * broadcast_scalar(factors[j, np.uintp(term)])
                        s1 = s1 + values * broadcast_scalar(factors[j, np.uintp(term + 1)])
                        s2 = s2 + values * broadcast_scalar(factors[j, np.uintp(term + 2)])
                        s3 = s3 + values * broadcast_scalar(factors[j, np.uintp(term + 3)])
                        s4 = s4 + values * broadcast_scalar(factors[j, np.uintp(term + 4)])
                    store_vector(sums, first, s0)
                    store_vector(sums, first + width, s1)
                    store_vector(sums, first + 2 * width, s2)
                    store_vector(sums, first + 3 * width, s3)
                    store_vector(sums, first + 4 * width, s4)
    moments = np.empty((row_count, p, outcome_count))
    for i in range(row_count):
        for term in range(p):
            source, result, scale = sums[i, term], moments[i, term], scales[i]
            for column in range(outcome_count):
                result[column] = source[column] * scale
    return moments


@compile_kernel([(_INDICES, _INDICES, declare_array(types.float32, 1), types.float32[:, ::1], types.boolean)])
def solve_triangular(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, values: np.ndarray, lower: bool
) -> None:
    """Overwrite float32 `values` with T^-1 `values`, for a triangular CSC T. SuperLU takes one column at a time."""
    n, width = values.shape
    for step in range(n):
        j = step if lower else n - 1 - step
        solved = values[j]
        for entry in range(indptr[j], indptr[j + 1]):
            if indices[entry] == j:
                inverse = np.float32(1) / data[entry]
                for column in range(width):
                    solved[column] *= inverse
        for entry in range(indptr[j], indptr[j + 1]):
            if indices[entry] != j:
                target, factor = values[indices[entry]], data[entry]
                for column in range(width):
                    target[column] -= factor * solved[column]


@compile_kernel()
def multiply_sparse(
    indptr: np.ndarray, indices: np.ndarray, data: FloatArray, outcomes: np.ndarray, order: np.ndarray
) -> np.ndarray:
    """Return a square CSR matrix times float32 `outcomes`, whose column count is a multiple of `COLUMN_MULTIPLE`.

    The rows are visited in `order`, in which consecutive rows should share most of their columns.
    """
    assert outcomes.shape[1] % COLUMN_MULTIPLE == 0
    result, width = np.empty_like(outcomes), outcomes.shape[1] // SINGLE_LANES
    tile = allocate_vectors(4 * len(outcomes)).view(np.float32)
    for column in range(0, width, 4):
        for i in range(len(outcomes)):
            for offset in range(4):
                store_vector(tile, 4 * i + offset, load_vector(outcomes, i * width + column + offset))
        for i in order:
            s0 = s1 = s2 = s3 = broadcast_scalar(np.float32(0))
            for entry in range(np.uintp(indptr[i]), np.uintp(indptr[i + 1])):
                factor, first = broadcast_scalar(np.float32(data[entry])), 4 * indices[entry]
                s0 = s0 + factor * load_vector(tile, first)
                s1 = s1 + factor * load_vector(tile, first + 1)
                s2 = s2 + factor * load_vector(tile, first + 2)
                s3 = s3 + factor * load_vector(tile, first + 3)
            for offset, total in enumerate((s0, s1, s2, s3)):
                store_vector(result, i * width + column + offset, total)
    return result


@compile_kernel()
def summarize_draws(fits: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Return the `variances`, `maxima`, `sums` and `squares` of `dependence.DrawSummary`, in one pass."""
    row_count, p, draw_count = len(fits), fits.shape[1] - 1, fits.shape[2]
    variances, (maxima, sums, squares) = np.empty((row_count, p)), np.zeros((3, p, draw_count))
    for i in range(row_count):
        for term in range(p):
            values = fits[i, term]
            variances[i, term] = np.dot(values, values) / draw_count
            precision = 1 / variances[i, term]
            for draw in range(draw_count):
                sums[term, draw] += values[draw]
                squares[term, draw] += values[draw] ** 2
                maxima[term, draw] = max(maxima[term, draw], values[draw] ** 2 * precision)
    return variances, maxima, sums, squares
