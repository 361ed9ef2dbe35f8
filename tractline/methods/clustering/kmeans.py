"""k-means."""

from collections.abc import Iterator, Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from tractline.census.margins import FloatArray
from tractline.methods.clustering.problem import Problem, Solution


def cluster_kmeans(problem: Problem, ks: Sequence[int]) -> Iterator[Solution]:
    """Yield a solution for each of `ks`, except where rows that differ only by rounding leave a cluster empty."""
    for k in ks:
        if len(np.unique(labels := fit_kmeans(problem.values, k))) == k:
            yield Solution(labels)


def fit_kmeans(values: FloatArray, k: int, starts: int = 25) -> np.ndarray:
    """Return the labels of the best of `starts` seeded k-means++ runs (Arthur and Vassilvitskii 2007)."""
    from sklearn.cluster import KMeans

    # With several OpenMP threads, the order of summation, and so the choice between tied runs, is not reproducible.
    with threadpool_limits(1, "openmp"):
        return KMeans(k, n_init=starts, tol=0, random_state=0).fit_predict(values).astype(int)
