"""The stability of each tract's k-means cluster under survey error."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from tractline.census.margins import FloatArray
from tractline.methods.segregation.evenness import sum_by_label
from tractline.methods.survey.replicates import Survey


def measure_cluster_stability(
    survey: Survey, rows: pd.DataFrame, coordinates: FloatArray, standardized: bool, labels: np.ndarray
) -> pd.DataFrame:
    """Return `stability` and `runner_up` for each of `rows`, to which k-means gave `labels` at `coordinates`.

    The result has no columns if no variable has margins.
    """
    values = rows.to_numpy()
    # Standardization and PCA are both linear, so least squares recovers their composition.
    scale = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0) if standardized else 1, np.inf)
    linear_map = np.linalg.lstsq((values - values.mean(axis=0)) / scale, coordinates)[0] / scale[:, None]
    columns = dict(zip(rows.columns, values.T, strict=True))
    replicates = (
        coordinates + (np.column_stack(list((columns | replicate).values())) - values) @ linear_map
        for replicate in survey.generate_replicates(rows.columns, rows.index)
    )
    counts, indices = _count_assignments(replicates, labels), np.arange(len(labels))
    if not counts.any():
        return pd.DataFrame(index=indices)
    stability = counts[indices, labels] / counts.sum(axis=1)
    counts[indices, labels] = 0
    runner_up = pd.Series(counts.argmax(axis=1) + 1, dtype="Int64").where(stability < 1)
    return pd.DataFrame({"stability": stability, "runner_up": runner_up})


def _count_assignments(replicates: Iterable[FloatArray], labels: np.ndarray) -> FloatArray:
    """Count each tract's assignments to each cluster. K-means starts from `labels`, so cluster numbers are stable."""
    from tractline.methods.clustering.lloyd import run_lloyd

    counts = np.zeros((len(labels), labels.max() + 1))
    for points in replicates:
        centers = sum_by_label(points, labels) / np.bincount(labels)[:, None]
        counts[np.arange(len(labels)), run_lloyd(np.ascontiguousarray(points), np.ascontiguousarray(centers))] += 1
    return counts
