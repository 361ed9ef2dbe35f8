"""Global and local Moran's I."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from tractline.census.margins import FloatArray
from tractline.errors import TractlineError, format_examples
from tractline.methods.multiple_testing import adjust_p_values
from tractline.methods.sample import is_among
from tractline.methods.weights import Weights
from tractline.methods.weights_conversion import WeightsLike, resolve_weights


class Moran(NamedTuple):
    """Global Moran's I and its test.

    Attributes
    ----------
    i : float
        The statistic.
    variance : float
        Its variance under randomization (Cliff and Ord 1981).
    z : float
        Its z-score.
    p_value : float
        Two-sided, from the normal distribution.
    """

    i: float
    variance: float
    z: float
    p_value: float


def moran(values: pd.Series, weights: WeightsLike) -> Moran:
    """Compute global Moran's I on row-standardized weights.

    Parameters
    ----------
    values : Series
        Finite numbers, indexed by identifier.
    weights : Weights, or libpysal Graph or W
        Neighbors, matched to `values` by identifier. A Series has no geometry on which to build "queen" or "rook".

    Returns
    -------
    Moran
    """
    z, subset = _align_values(values, weights)
    if result := compute_moran(z, subset.matrix):
        return result
    raise TractlineError("Moran's I has zero variance on these weights, as on a complete graph. Use fewer neighbors.")


def compute_moran(values: FloatArray, w: sparse.csr_array) -> Moran | None:
    """Return Moran's I for the row-standardized `w`; None if it is invariant to permutations of `values`."""
    n, z = len(values), values - values.mean()
    if n < 4 or np.ptp(values) == 0:
        return None
    z = z / z.std()
    s1, s2 = ((w + w.T).data ** 2).sum() / 2, ((1 + w.sum(axis=0)) ** 2).sum()
    normal_term = n * ((n * n - 3 * n + 3) * s1 - n * s2 + 3 * n * n)
    kurtosis_term = np.mean(np.square(z * z)) * ((n * n - n) * s1 - 2 * n * s2 + 6 * n * n)
    expected = -1 / (n - 1)
    variance = (normal_term - kurtosis_term) / ((n - 1) * (n - 2) * (n - 3) * n * n) - expected**2
    if variance < 1e-9 * expected**2:
        return None
    i = z @ (w @ z) / n
    score = (i - expected) / np.sqrt(variance)
    return Moran(float(i), float(variance), float(score), float(2 * special.ndtr(-abs(score))))


def local_moran(values: pd.Series, weights: WeightsLike, permutations: int = 9999, alpha: float = 0.05) -> pd.DataFrame:
    """Compute local Moran's I (Anselin 1995), and label hot spots, cold spots and outliers.

    Parameters
    ----------
    values : Series
        Finite numbers, indexed by identifier.
    weights : Weights, or libpysal Graph or W
        Neighbors, matched to `values` by identifier. A Series has no geometry on which to build "queen" or "rook".
    permutations : int
        The number of conditional permutations.
    alpha : float
        The false discovery rate at which a row is labeled.

    Returns
    -------
    DataFrame
        `geoid`, `z_score`, its spatial lag `neighbor_z_score`, `local_i`, the two-sided `p_value`,
        `adjusted_p_value` (Benjamini-Hochberg) and `label`, sorted by identifier.
    """
    z, subset = _align_values(values, weights)
    z = (z - z.mean()) / z.std()
    lag = subset.matrix @ z
    p_values = _compute_permutation_p_values(z, subset.adjacency, permutations)
    adjusted = adjust_p_values(p_values)
    quadrants = np.array(["cold spot", "low outlier", "high outlier", "hot spot"])[2 * (z > 0) + (lag > 0)]
    labels = np.where(adjusted <= alpha, quadrants, "not significant")
    table = pd.DataFrame({"geoid": subset.ids, "z_score": z, "neighbor_z_score": lag, "local_i": z * lag})
    return table.assign(p_value=p_values, adjusted_p_value=adjusted, label=labels)


def _align_values(values: pd.Series, weights: WeightsLike) -> tuple[FloatArray, Weights]:
    """Return `values` sorted by identifier, and the weights among those identifiers."""
    weights = resolve_weights(weights, values)
    if not values.index.is_unique or not is_among(values.index, weights.ids).all():
        raise TractlineError("the values must be indexed by the identifiers of the weights, each once.")
    if len(missing := values.index[~np.isfinite(values.to_numpy(dtype=float, na_value=np.nan))]):
        raise TractlineError(f"there is no value for {format_examples(missing)}. Drop those rows.")
    if len(values) < 4 or values.nunique() < 2:
        raise TractlineError("Moran's I needs four rows or more, and values that differ.")
    subset = weights.select_rows(values.index)
    return values.reindex(subset.ids).to_numpy(dtype=float), subset


def _compute_permutation_p_values(z: FloatArray, edges: sparse.csr_array, permutations: int) -> FloatArray:
    """Return two-sided p-values of each node's sum over its neighbors, against neighbors drawn from all other nodes.

    Nodes of equal degree share one sorted array of random sums. In a draw that contains the node itself, the next
    node drawn replaces it, which makes the permutation exactly conditional.
    """
    n, degree, observed = len(z), np.diff(edges.indptr), edges @ z
    draws = _draw_permutations(n, degree.max() + 1, permutations)
    below, above = np.zeros(n), np.zeros(n)
    # Ties count in both tails, so sums that differ only by rounding must compare equal.
    low, high = observed - 1e-9, observed + 1e-9
    # The draws of a node at a position below its degree, sorted by degree.
    slots, columns = np.nonzero(degree[draws] > np.arange(len(draws))[:, None])
    order = degree[draws[slots, columns]].argsort()
    nodes, columns = draws[slots, columns][order], columns[order]
    ends, sums = degree[nodes].searchsorted(np.arange(len(draws)), "right"), np.zeros(permutations)
    for k in range(1, degree.max() + 1):
        sums = sums + z[draws[k - 1]]
        if not (has_degree := degree == k).any():
            continue
        ordered = np.sort(sums)
        below[has_degree] = np.searchsorted(ordered, high[has_degree])
        above[has_degree] = permutations - np.searchsorted(ordered, low[has_degree])
        node, draw = nodes[ends[k - 1] : ends[k]], columns[ends[k - 1] : ends[k]]
        corrected = sums[draw] - z[node] + z[draws[k, draw]]
        np.add.at(below, node, 1.0 * (corrected < high[node]) - (sums[draw] < high[node]))
        np.add.at(above, node, 1.0 * (corrected >= low[node]) - (sums[draw] >= low[node]))
    return np.minimum(2 * (np.minimum(below, above) + 1) / (permutations + 1), 1)


def _draw_permutations(n: int, size: int, permutations: int) -> np.ndarray:
    """Return one column per permutation, each with `size` distinct indices below `n` in random order."""
    random = np.random.default_rng(0)
    draws = random.integers(n, size=(size, permutations), dtype=np.int32)
    for column in np.flatnonzero((np.diff(np.sort(draws, axis=0), axis=0) == 0).any(axis=0)):
        draws[:, column] = random.choice(n, size, replace=False)
    return draws
