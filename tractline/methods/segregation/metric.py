"""The information metric: how fast the groups' shares change around each tract (Chodrow 2017)."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from tractline.census.margins import FloatArray
from tractline.methods.segregation.counts import compute_shares
from tractline.methods.segregation.indices import Index

MIN_SMOOTHING_WEIGHT = 0.01


def _transform_kl(slopes: FloatArray, shares: FloatArray) -> FloatArray:
    """Scale `slopes` by the root of the Kullback-Leibler Hessian. A zero slope stays 0, even at a zero share."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(slopes == 0, 0, slopes / np.sqrt(shares)[:, None, :])


#: Each maps the slopes of the shares, at given shares, to coordinates in which the divergence is Euclidean.
DIVERGENCE_FUNCTIONS: dict[str, Callable[[FloatArray, FloatArray], FloatArray]] = {
    "kl": _transform_kl,
    "euclidean": lambda slopes, _: slopes,
    "cumulative": lambda slopes, _: slopes.cumsum(axis=-1),
}


def compute_gaussian_weights(edges: sparse.csr_array, points: FloatArray, bandwidth: float | None) -> sparse.csr_array:
    """Return `edges` weighted by exp(-(d / bandwidth)^2 / 2), or unchanged if `bandwidth` is None."""
    if bandwidth is None:
        return edges
    pairs = edges.tocoo()
    squared = ((points[pairs.row] - points[pairs.col]) ** 2).sum(axis=1)
    return sparse.csr_array((np.exp(-squared / (2 * bandwidth**2)), pairs.coords), shape=edges.shape)


def compute_smoothing_weights(edges: sparse.csr_array, points: FloatArray, bandwidth: float | None) -> sparse.csr_array:
    """Return Gaussian weights of at least `MIN_SMOOTHING_WEIGHT`.

    The slopes depend on even the farthest neighbors, and the KL metric divides them by the smoothed shares.
    """
    weights = compute_gaussian_weights(edges, points, bandwidth).copy()
    weights.data = np.maximum(weights.data, MIN_SMOOTHING_WEIGHT)
    return weights


def estimate_slopes(counts: FloatArray, coordinates: FloatArray, weights: sparse.csr_array) -> FloatArray:
    """Return the slopes of the shares as tracts by coordinates by groups; NaN where the regression is rank-deficient.

    Each is from a weighted regression over the tract's neighbors, constrained to pass through the tract.
    """
    pairs, shares, (size, axes) = weights.tocoo(), compute_shares(counts), coordinates.shape
    offsets, changes = coordinates[pairs.col] - coordinates[pairs.row], shares[pairs.col] - shares[pairs.row]
    weighted_sum = sparse.csr_array((pairs.data, (pairs.row, np.arange(pairs.nnz))), shape=(size, pairs.nnz))
    gram = np.stack([weighted_sum @ (offsets[:, [axis]] * offsets) for axis in range(axes)], axis=1)
    moment = np.stack([weighted_sum @ (offsets[:, [axis]] * changes) for axis in range(axes)], axis=1)
    eigenvalues = np.linalg.eigvalsh(gram)
    full_rank = eigenvalues[:, 0] > np.maximum(1e-10 * eigenvalues[:, -1], 1e-200)
    slopes = np.full_like(moment, np.nan)
    slopes[full_rank] = np.linalg.solve(gram[full_rank], moment[full_rank])
    return slopes


def compute_tensors(
    counts: FloatArray, slopes: FloatArray, divergence: str = "kl", smoothing: sparse.csr_array | None = None
) -> FloatArray:
    """Return g = D H D' for each tract, in any number of coordinates; NaN where it is undefined or infinite.

    H is the divergence's Hessian at the tract's shares, after `smoothing` adds its neighbors' counts.
    """
    shares = compute_shares(counts if smoothing is None else counts + smoothing @ counts)
    root = DIVERGENCE_FUNCTIONS[divergence](slopes, shares)
    root = np.where(np.isfinite(root).all(axis=(1, 2), keepdims=True), root, np.nan)
    return root @ root.transpose(0, 2, 1)


def build_metric_table(tensors: FloatArray) -> pd.DataFrame:
    """Return the spatial entries of each tensor, their trace, and the square root of their determinant."""
    xx, xy, yy = tensors[:, 0, 0], tensors[:, 0, 1], tensors[:, 1, 1]
    # Two groups vary along one direction only, where the determinant is 0 up to rounding error.
    determinant = xx * yy - xy**2
    volume = np.sqrt(np.where(determinant < 1e-14 * xx * yy, 0, determinant))
    return pd.DataFrame({"g_xx": xx, "g_xy": xy, "g_yy": yy, "trace": xx + yy, "volume": volume})


def compute_means(table: pd.DataFrame, people: FloatArray, divergence: str, groups: Sequence[str]) -> Iterator[Index]:
    """Yield the population-weighted means of the trace and the volume, over the tracts where they are defined."""
    defined = table["trace"].notna().to_numpy()
    for name in ("trace", "volume"):
        mean = compute_shares(people[defined]) @ table[name].to_numpy()[defined] if defined.any() else np.nan
        yield Index(f"mean_{name}_{divergence}", ",".join(groups), float(mean))
