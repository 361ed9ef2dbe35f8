# mypy: allow-untyped-calls, allow-untyped-decorators, disable-error-code="call-arg"
"""Compiled Fisher scoring for the local Poisson and binomial likelihoods.

Importing this module loads Numba, so other modules import it inside the functions that call it.
"""

import numpy as np

from tractline.census.margins import FloatArray
from tractline.methods.exponential import compute_exponential
from tractline.methods.simd import compile_kernel

#: The iteration limits from given coefficients, and from the outcome's own predictor.
_MAX_WARM_ITERATIONS, _MAX_COLD_ITERATIONS = 10, 50
_STEP_TOLERANCE = 1e-8


@compile_kernel(fastmath={"contract"})
def compute_moments(predictor: FloatArray, is_poisson: bool) -> tuple[FloatArray, FloatArray]:
    """Return the family's mean and variance at each value of the vector `predictor`."""
    means, variances = np.empty(len(predictor)), np.empty(len(predictor))
    _fill_moments(predictor, is_poisson, means, variances, len(predictor))
    return means, variances


@compile_kernel(fastmath={"contract"})
def maximize_likelihoods(
    weights: FloatArray, columns: FloatArray, coefficients: FloatArray, is_poisson: bool
) -> tuple[FloatArray, FloatArray]:
    """Overwrite each row of `coefficients` with the maximum of the likelihood under that row of `weights`.

    `columns` holds the p terms, the outcome, the offset and a starting predictor, each as a row. That predictor is
    used where `coefficients` are NaN or do not converge. If it does not converge either, the row becomes NaN and the
    later rows are skipped. With V the family's variances, return each inverse of X'WVX, and each X'W^2VX.
    """
    (row_count, neighbor_count), p = weights.shape, coefficients.shape[1]
    inverses, squared_grams = np.zeros((row_count, p, p)), np.zeros((row_count, p, p))
    local, used = np.empty((p + 3, neighbor_count)), np.empty(neighbor_count, np.uintp)
    weight, buffers = np.empty(neighbor_count), np.empty((4, neighbor_count))
    variances, scratch = buffers[2], buffers[3]
    for i in range(row_count):
        count = 0
        for j in range(neighbor_count):
            used[np.uintp(count)], weight[np.uintp(count)] = j, weights[i, j]
            count += weights[i, j] != 0
        for column in range(p + 3):
            for j in range(count):
                local[column, j] = columns[column, used[j]]
        is_converged = False
        for is_cold in range(int(np.isnan(coefficients[i, 0])), 2):
            if not is_converged:
                is_converged = _run_scoring(
                    weight, local, count, coefficients[i], inverses[i], buffers, is_cold, is_poisson
                )
        if not is_converged:
            coefficients[i] = np.nan
            break
        for j in range(count):
            variances[j] *= weight[j]
        _fill_gram(local, variances, count, scratch, squared_grams[i])
    return inverses, squared_grams


@compile_kernel(fastmath={"contract"})
def _run_scoring(
    weight: FloatArray,
    columns: FloatArray,
    count: int,
    coefficients: FloatArray,
    inverse: FloatArray,
    buffers: FloatArray,
    is_cold: int,
    is_poisson: bool,
) -> bool:
    """Update `coefficients` and `inverse` on the first `count` neighbors, and return whether they converged.

    `buffers[2]` is left with the weighted variances.
    """
    p = len(coefficients)
    predictor, residuals, variances, scratch = buffers[0], buffers[1], buffers[2], buffers[3]
    outcome, offset, start, score = columns[p], columns[p + 1], columns[p + 2], np.empty(p)
    if is_cold:
        coefficients[:] = 0.0
    for iteration in range(_MAX_COLD_ITERATIONS if is_cold else _MAX_WARM_ITERATIONS):
        uses_start = is_cold and iteration == 0
        for j in range(count):
            predictor[j] = start[j] if uses_start else offset[j]
        for term in range(p):
            coefficient, x = coefficients[term], columns[term]
            for j in range(count):
                predictor[j] += coefficient * x[j]
        _fill_moments(predictor, is_poisson, residuals, variances, count)
        for j in range(count):
            variances[j] *= weight[j]
            residuals[j] = weight[j] * (outcome[j] - residuals[j])
        for j in range(count if uses_start else 0):
            residuals[j] += variances[j] * (start[j] - offset[j])
        for term in range(p):
            score[term] = _sum_products(residuals, columns[term], count)
        _fill_gram(columns, variances, count, scratch, inverse)
        if not _invert_in_place(inverse):
            return False
        is_converged = True
        for term in range(p):
            step = _sum_products(inverse[term], score, p)
            coefficients[term] += step
            is_converged &= abs(step) <= _STEP_TOLERANCE
        if is_converged:
            return True
    return False


@compile_kernel(fastmath={"contract"})
def _fill_moments(
    predictor: FloatArray, is_poisson: bool, means: FloatArray, variances: FloatArray, count: int
) -> None:
    for j in range(count):
        means[j] = variances[j] = compute_exponential(predictor[j])
    for j in range(0 if is_poisson else count):
        complement = 1 / (1 + means[j])
        means[j] *= complement
        variances[j] = means[j] * complement


@compile_kernel(fastmath={"contract"})
def _fill_gram(columns: FloatArray, weight: FloatArray, count: int, scratch: FloatArray, gram: FloatArray) -> None:
    for row in range(len(gram)):
        for j in range(count):
            scratch[j] = weight[j] * columns[row, j]
        for column in range(row + 1):
            gram[row, column] = gram[column, row] = _sum_products(scratch, columns[column], count)


@compile_kernel(fastmath={"contract", "reassoc"})
def _sum_products(a: FloatArray, b: FloatArray, count: int) -> float:
    total = 0.0
    for j in range(count):
        total += a[j] * b[j]
    return total


@compile_kernel(fastmath={"contract"})
def _invert_in_place(matrix: FloatArray) -> bool:
    """Invert `matrix` by Gauss-Jordan elimination. Return False if it is not positive definite."""
    for k in range(len(matrix)):
        if not matrix[k, k] > 0:
            return False
        scale, matrix[k, k] = 1 / matrix[k, k], 1.0
        for column in range(len(matrix)):
            matrix[k, column] *= scale
        for row in range(len(matrix)):
            if row != k:
                factor, matrix[row, k] = matrix[row, k], 0.0
                for column in range(len(matrix)):
                    matrix[row, column] -= factor * matrix[k, column]
    return True
