"""The correction for multiple tests."""

import numpy as np
from numpy.typing import ArrayLike

from tractline.census.margins import FloatArray


def adjust_p_values(p_values: ArrayLike) -> FloatArray:
    """Return the Benjamini-Hochberg (1995) adjusted p-values. A NaN stays NaN, and is not counted as a test."""
    from scipy.stats import false_discovery_control

    values = np.array(p_values, float)
    values[~np.isnan(values)] = false_discovery_control(values[~np.isnan(values)])
    return values
