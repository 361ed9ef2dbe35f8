"""Reductions over the tracts of every sub-area at once, which avoids a Python loop over thousands of sub-areas."""

import numpy as np
import pandas as pd

from tractline.census.margins import FloatArray


class Segments:
    """The operations along a last axis of tracts, which form one segment."""

    def sum(self, values: FloatArray) -> FloatArray:
        return values.sum(axis=-1)

    def sum_products(self, left: FloatArray, right: FloatArray) -> FloatArray:
        """Return the `sum` of the product of each row of `left` with each row of `right`."""
        return left @ right.mT

    def broadcast(self, totals: FloatArray) -> FloatArray:
        """Return a result of `sum` in a shape that broadcasts against the tracts."""
        return totals[..., None]

    def cumsum(self, values: FloatArray) -> FloatArray:
        return values.cumsum(axis=-1)

    def argsort(self, shares: FloatArray) -> np.ndarray:
        """Return the flat indices that sort `shares`, which lie in [0, 1], within each segment."""
        return _argsort_by_label(shares, 0, 1)


class AreaSegments(Segments):
    """One segment per sub-area, in order of name, for counts from `sort_tracts`. `sum` adds a first axis of areas."""

    def __init__(self, areas: pd.Series) -> None:
        labels, names = pd.factorize(areas, sort=True)
        self.names: list[str] = names.tolist()
        self._order, self._sizes = labels.argsort(kind="stable"), np.bincount(labels)
        self._labels, self._starts = labels[self._order], self._sizes.cumsum() - self._sizes

    def sort_tracts(self, counts: FloatArray) -> FloatArray:
        """Return `counts`, which is tracts by groups, sorted by area and with each group contiguous in memory."""
        return counts.mT.take(self._order, axis=-1).mT

    def sum(self, values: FloatArray) -> FloatArray:
        return np.moveaxis(np.add.reduceat(values, self._starts, axis=-1), -1, 0)

    def sum_products(self, left: FloatArray, right: FloatArray) -> FloatArray:
        return np.stack([self.sum(row[..., None, :] * right) for row in np.moveaxis(left, -2, 0)], axis=-2)

    def broadcast(self, totals: FloatArray) -> FloatArray:
        return np.moveaxis(totals, 0, -1).repeat(self._sizes, axis=-1)

    def cumsum(self, values: FloatArray) -> FloatArray:
        sums = values.cumsum(axis=-1)
        return sums - (sums[..., self._starts] - values[..., self._starts]).repeat(self._sizes, axis=-1)

    def argsort(self, shares: FloatArray) -> np.ndarray:
        return _argsort_by_label(shares, self._labels, len(self.names))


ALL_TRACTS = Segments()


def _argsort_by_label(shares: FloatArray, labels: np.ndarray | int, label_count: int) -> np.ndarray:
    """Return the flat indices that sort the last axis by `labels` and then by `shares`.

    Sorting integers that pack the label, the share and the index is several times faster than `np.lexsort`. The share
    keeps the remaining bits: 34 for the nation's tracts by county, so closer shares than 6e-11 count as ties.
    """
    size = shares.shape[-1]
    index_bits = size.bit_length()
    share_bits = min(63 - index_bits - (label_count - 1).bit_length(), 52)
    keys = (shares * (2**share_bits - 1)).astype(np.int64)
    keys <<= index_bits
    keys |= (labels << (share_bits + index_bits)) | np.arange(size)
    keys.sort()
    keys &= 2**index_bits - 1
    keys += np.arange(0, shares.size, size).reshape(*shares.shape[:-1], 1)
    return keys
