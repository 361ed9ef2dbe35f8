"""The packed cross-products that the compiled solver reads. Importing this module does not load the solver.

With z = [x, y], the cross-products are the lower triangle of the sum of w z z', packed row by row. The last entry
holds the sum of the weights instead of y y'.
"""

from functools import cache

import numpy as np

from tractline.census.margins import FloatArray


def compute_cross_products(z: FloatArray) -> FloatArray:
    rows, columns = np.tril_indices(z.shape[1])
    products = z.take(rows, axis=1) * z.take(columns, axis=1)
    products[:, -1] = 1
    return products


@cache
def get_packed_indices(size: int) -> np.ndarray:
    """Return the index among the packed cross-products of each entry of a symmetric `size` x `size` matrix."""
    low, high = np.sort(np.indices((size, size)), axis=0)
    return high * (high + 1) // 2 + low
