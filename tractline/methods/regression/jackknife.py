"""Variances that allow for any dependence within a few large spatial blocks, by leaving out one block at a time."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from tractline.census.margins import FloatArray

#: The map is halved this many times.
_SPLIT_COUNT = 3


class Jackknife(NamedTuple):
    """`variances` are NaN where the other blocks do not determine the estimate."""

    variances: FloatArray
    independent_variances: FloatArray
    df: FloatArray


def assign_blocks(points: FloatArray) -> list[np.ndarray]:
    """Return the indices of compact blocks of equal size, by splitting each at the median of its principal axis."""
    blocks = [np.arange(len(points))]
    for _ in range(_SPLIT_COUNT):
        halves = []
        for block in blocks:
            centered = points[block] - points[block].mean(axis=0)
            axis = np.linalg.eigh(centered.T @ centered)[1][:, -1]
            halves += np.array_split(block[np.argsort(centered @ axis, kind="stable")], 2)
        blocks = [block for block in halves if len(block)]
    return blocks


def build_contrasts(blocks: list[np.ndarray], edges: sparse.csr_array) -> FloatArray:
    """Return the indicators of one half of the `blocks`, and of each large component of the graph `edges`."""
    labels, half = connected_components(edges, directed=False)[1], np.zeros(edges.shape[0])
    half[np.concatenate(blocks[: len(blocks) // 2])] = 1
    sizes = np.bincount(labels)
    large = np.flatnonzero((sizes >= len(labels) / (2 * len(blocks))) & (sizes < len(labels)))
    return np.column_stack([half, labels[:, None] == large])


def compute_jackknife(
    x: FloatArray, residuals: FloatArray, blocks: list[np.ndarray], gradients: FloatArray, contrasts: FloatArray
) -> Jackknife:
    """Return the variance of each of `gradients` @ beta, in the least-squares fit on `x` that left `residuals`.

    No block reveals a difference between the halves of the map, which dominates where both the outcome and a term are
    smooth. So the variance includes the largest squared change from adding one column of `contrasts`.
    The degrees of freedom are Satterthwaite's under independent errors, so they fall if a few blocks dominate.
    """
    q, r = linalg.qr(x, mode="economic", check_finite=False)
    directions = linalg.solve_triangular(r, gradients.T, trans="T")
    norms, is_determined = np.sum(directions**2, axis=0), np.full(len(gradients), True)
    changes, squares, projections = [], [], []
    for block in blocks:
        rows = q[block]
        remaining, vectors = np.linalg.eigh(np.eye(len(r)) - rows.T @ rows)
        coordinates, is_null = vectors.T @ directions, remaining < 1e-9
        is_determined &= np.sum(coordinates[is_null] ** 2, axis=0) <= 1e-8 * norms
        # The estimates change by minus `influence` @ residuals when the block is left out.
        influence = rows @ (vectors[:, ~is_null] @ (coordinates[~is_null] / remaining[~is_null, None]))
        changes.append(residuals[block] @ influence)
        squares.append(np.sum(influence**2, axis=0))
        projections.append(rows.T @ influence)
    explained = q.T @ contrasts
    unexplained = contrasts - q @ explained
    sizes = np.sum(unexplained**2, axis=0)
    slopes = residuals @ unexplained / np.where(sizes > 1e-12 * np.sum(contrasts**2, axis=0), sizes, np.inf)
    changes.append(np.abs(explained.T @ directions * slopes[:, None]).max(axis=0, initial=0))
    covariances = np.einsum("gj,gh->jgh", squares, np.eye(len(blocks)))
    covariances -= np.einsum("gkj,hkj->jgh", projections, projections)
    with np.errstate(invalid="ignore"):
        df = np.einsum("jgg->j", covariances) ** 2 / np.sum(covariances**2, axis=(1, 2))
    variances = np.where(is_determined, np.sum(np.square(changes), axis=0), np.nan)
    return Jackknife(variances, norms * (residuals @ residuals) / (len(x) - len(r)), df)
