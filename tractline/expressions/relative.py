"""The kernels of the functions that score a row relative to the other rows."""

import numpy as np

from tractline.census.margins import FloatArray

#: Values within this relative distance are ties, so that the order of a sum's terms cannot change a rank.
_TIE_TOLERANCE = 1e-12


def compute_percentile_ranks(values: FloatArray, reference: FloatArray) -> FloatArray:
    """Return the number of sorted `reference` values below each of `values`, over n - 1, as SQL's percent_rank."""
    if len(reference) < 2:
        return np.full(len(values), np.nan)
    lower_counts = np.searchsorted(reference, values - _TIE_TOLERANCE * np.abs(values))
    return np.where(np.isfinite(values), np.minimum(lower_counts / (len(reference) - 1), 1), np.nan)


def fit_index(columns: FloatArray, method: str) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the mean, standard deviation and weight of each column, from the rows of `columns` that are complete.

    The weights are equal for the `method` z_score. For component they are the loadings of the first principal
    component, with a positive sum.
    """
    rows, column_count = columns[np.isfinite(columns).all(axis=1)], columns.shape[1]
    if len(rows) < 2:
        return np.full(column_count, np.nan), np.ones(column_count), np.ones(column_count)
    is_constant = np.ptp(rows, axis=0) == 0
    means = np.where(is_constant, rows[0], rows.mean(axis=0))
    deviations = np.where(is_constant, 1.0, rows.std(axis=0, ddof=1))
    if method == "z_score":
        return means, deviations, np.full(column_count, 1 / column_count)
    standardized = (rows - means) / deviations
    loadings = np.linalg.eigh(standardized.T @ standardized).eigenvectors[:, -1]
    return means, deviations, loadings if loadings.sum() > 0 else -loadings
