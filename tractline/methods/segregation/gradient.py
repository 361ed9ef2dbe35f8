"""The diversity gradient: a smooth curve of tracts' entropy against distance or travel time (Walker 2016)."""

import numpy as np
import pandas as pd

from tractline.census.margins import FloatArray

#: The number of points on a curve.
POINTS = 101


def fit_loess(x: FloatArray, y: FloatArray, at: FloatArray, span: float, degree: int = 2) -> FloatArray:
    """Fit local polynomials with tricube weights on the nearest `span` of the points (Cleveland and Devlin 1988)."""
    distinct, inverse, repeats = np.unique(x, return_inverse=True, return_counts=True)
    means = np.bincount(inverse, y) / repeats
    degree, nearest = min(degree, len(distinct) - 1), max(int(span * len(x) + 1e-9), 1) - 1
    fitted = np.empty(len(at))
    for index, center in enumerate(at):
        offsets = distinct - center
        radius = np.partition(np.abs(x - center), nearest)[nearest]
        # Where values are tied or few, the window widens until it holds enough to fit the polynomial.
        radius = max(radius, 1.1 * np.partition(np.abs(offsets), degree)[degree]) or 1.0
        inside = np.abs(offsets) < radius
        scaled = offsets[inside] / radius
        root_weights = np.sqrt(repeats[inside] * (1 - np.abs(scaled) ** 3) ** 3)
        design = np.vander(scaled, degree + 1) * root_weights[:, None]
        fitted[index] = np.linalg.lstsq(design, means[inside] * root_weights)[0][-1]
    return fitted


def build_gradient_table(distance: FloatArray, entropy: FloatArray, span: float) -> pd.DataFrame:
    """Return the LOESS curve at evenly spaced distances, clipped to the range 0 to 1."""
    at = np.unique(np.linspace(distance.min(), distance.max(), POINTS))
    return pd.DataFrame({"distance": at, "entropy": fit_loess(distance, entropy, at, span).clip(0, 1)})
