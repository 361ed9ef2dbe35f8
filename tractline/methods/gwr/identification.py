"""Detect the terms of multiscale GWR whose local coefficients can offset each other without changing the fit.

This is concurvity (Buja, Hastie and Tibshirani 1989). Backfitting an outcome of zero shrinks any starting
coefficients to zero, except along such a direction. So the sweep's leading eigenvalue is then 1, and its eigenvector
names the terms.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import linalg

from tractline.census.margins import FloatArray
from tractline.methods.gwr.backfitting import Smoother, run_sweep

#: Backfitting amplifies noise by up to 1 / (1 - concurvity), so above this the terms count as not identified.
MAX_CONCURVITY = 0.995
#: A term is named if its part of the eigenvector has at least this share of the largest part's norm.
_MIN_SHARE = 0.2


class Concurvity(NamedTuple):
    """`value` is the leading eigenvalue's modulus, and `term_indices` are the terms of its eigenvector."""

    value: float
    term_indices: list[int]


def measure_concurvity(smoothers: Sequence[Smoother]) -> Concurvity:
    x = np.column_stack([smoother.x for smoother in smoothers])
    (n, p), scaled = x.shape, x / np.linalg.norm(x, axis=0)
    if p == 1:
        return Concurvity(0.0, [0])
    pseudoinverse = np.linalg.pinv(scaled)

    def apply_sweep(flat: FloatArray) -> FloatArray:
        contributions = flat.reshape(p, n, 1).copy()
        run_sweep(smoothers, contributions, residuals := -contributions.sum(axis=0))
        # A least-squares step removes the collinearity that a global model has too, which is identified.
        return (contributions[:, :, 0] + scaled.T * (pseudoinverse @ residuals)).ravel()

    operator = linalg.LinearOperator((n * p, n * p), apply_sweep, dtype=float)
    values, vectors = linalg.eigs(operator, 1, v0=np.random.default_rng(0).normal(size=n * p), tol=1e-3)
    norms = np.linalg.norm(vectors.reshape(p, n), axis=1)
    return Concurvity(float(abs(values[0])), np.flatnonzero(norms >= _MIN_SHARE * norms.max()).tolist())
