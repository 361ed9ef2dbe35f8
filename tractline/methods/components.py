"""Principal components of standardized variables, as R's `prcomp(scale. = TRUE)` gives them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tractline.errors import TractlineError, format_examples


@dataclass(frozen=True)
class Components:
    """Principal components, numbered from 1 by decreasing variance. Those with zero variance are omitted.

    Attributes
    ----------
    variance : DataFrame
        By component: `variance`, its `share` of the total, and the `cumulative_share`.
    loadings : DataFrame
        Variables by components. Each column has unit length, and its largest entry is positive.
    scores : DataFrame
        Rows by components.
    """

    variance: pd.DataFrame
    loadings: pd.DataFrame
    scores: pd.DataFrame

    def count_for_share(self, share: float) -> int:
        """Return the number of leading components that explain `share` of the variance."""
        return min(int((self.variance["cumulative_share"] < share - 1e-12).sum()) + 1, len(self.variance))


def principal_components(values: pd.DataFrame) -> Components:
    """Compute the principal components of standardized variables.

    Parameters
    ----------
    values : DataFrame
        Finite numbers. Each column is centered and divided by its sample (n - 1) standard deviation.

    Returns
    -------
    Components
    """
    from sklearn.decomposition import PCA

    x = values.to_numpy(dtype=float)
    if len(names := values.columns[~np.isfinite(x).all(axis=0)]):
        raise TractlineError(f"{format_examples(names)} must have a number in every row. Drop the rows without one.")
    if len(x) < 2 or not x.size:
        raise TractlineError("principal components need a variable and two rows or more.")
    if constant := format_examples(values.columns[np.ptp(x, axis=0) == 0]):
        raise TractlineError(f"{constant} is the same in every row, so it has no components. Remove it.")
    standardized = (x - x.mean(axis=0)) / x.std(axis=0, ddof=1)
    pca = PCA(svd_solver="full").fit(standardized)
    is_nonzero = pca.singular_values_ > 1e-7 * pca.singular_values_[0]
    axes, variance = pca.components_[is_nonzero].T, pca.explained_variance_[is_nonzero]
    # Rounded, so that the first of two equally large loadings decides the sign on every machine.
    largest = np.abs(axes).round(9).argmax(axis=0)
    axes = axes * np.sign(axes[largest, np.arange(len(variance))])
    index, share = pd.RangeIndex(1, len(variance) + 1, name="component"), variance / variance.sum()
    table = pd.DataFrame({"variance": variance, "share": share, "cumulative_share": share.cumsum().clip(0, 1)}, index)
    loadings, scores = pd.DataFrame(axes, values.columns, index), pd.DataFrame(standardized @ axes, values.index, index)
    return Components(table, loadings, scores)
