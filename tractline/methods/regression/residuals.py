"""Residuals by tract, by neighbor count and by group."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import special

from tractline.census.margins import FloatArray
from tractline.errors import TractlineError
from tractline.methods.multiple_testing import adjust_p_values
from tractline.methods.regression.estimation import Part
from tractline.methods.sample import is_among
from tractline.methods.weights import Weights, find_nearest_indices

_NULL_CURVES = 199
_PERMUTATIONS = 999


def build_residual_table(part: Part) -> pd.DataFrame:
    """Return the rows of `residuals`."""
    design, fit, unit_variances = part.problem.design, part.fit, 1 - np.asarray(part.fit.leverage)
    sigma = fit.get_statistic("sigma") if "sigma" in fit.statistics else fit.pearson_residuals.std()
    # A row with leverage 1, such as the only one of its category, has no standardized residual.
    standardized = fit.pearson_residuals / (sigma * np.sqrt(np.where(unit_variances > 1e-9, unit_variances, np.nan)))
    regimes = np.full(len(design.y), None)
    for name, block in part.problem.blocks.items():
        regimes[is_among(design.ids, block.ids) if name else []] = name
    table = pd.DataFrame({"regime": regimes, "geoid": design.ids, "observed": design.y})
    return table.assign(fitted=design.y - fit.residuals, residual=fit.residuals, standardized_residual=standardized)


def compute_correlogram(residuals: FloatArray, weights: Weights, ks: Sequence[int]) -> pd.DataFrame:
    """Return the correlation of the residuals with the mean of their k nearest, and its permutation distribution."""
    ks = sorted(ks)
    nearest = np.ascontiguousarray(find_nearest_indices(weights.geometries, ks[-1]).T)

    def compute_curve(z: FloatArray) -> list[float]:
        sums, correlations = np.zeros(len(z)), []
        for start, stop in pairwise([0, *ks]):
            sums += z[nearest[start:stop]].sum(axis=0)
            correlations.append(float(z @ sums / len(z) / (sums.std() or np.inf)))
        return correlations

    z, rng = (residuals - residuals.mean()) / residuals.std(), np.random.default_rng(0)
    null = np.array([compute_curve(rng.permutation(z)) for _ in range(_NULL_CURVES)])
    low, high = np.quantile(null, [0.025, 0.975], axis=0)
    table = pd.DataFrame({"k": ks, "correlation": compute_curve(z)})
    return table.assign(null_mean=null.mean(axis=0), null_low=low, null_high=high)


def compare_groups(residuals: FloatArray, groups: pd.Categorical) -> pd.DataFrame:
    """Test each group's mean residual against that of all other rows, by Student's t and by permutation."""
    values, codes = residuals[groups.codes >= 0], groups.codes[groups.codes >= 0]
    n, sizes, z = len(values), np.bincount(codes), values - values.mean()
    if not 2 <= len(sizes) < n:
        raise TractlineError(f"residuals are compared between groups of rows, and this gives {len(sizes):,} groups.")
    sums, rng = np.bincount(codes, z), np.random.default_rng(0)
    difference, harmonic = sums / sizes + sums / (n - sizes), sizes * (n - sizes) / n
    t = difference * np.sqrt(harmonic * (n - 2) / (z @ z - harmonic * difference**2))
    p_values, threshold = 2 * special.stdtr(n - 2, -np.abs(t)), np.abs(sums) - 1e-9 * z.std()
    exceedances = sum(np.abs(np.bincount(codes, rng.permutation(z))) >= threshold for _ in range(_PERMUTATIONS))
    table = pd.DataFrame({"level": groups.categories, "n": sizes, "mean": sums / sizes + values.mean()})
    table = table.assign(difference=difference, t=t, p_value=p_values, adjusted_p_value=adjust_p_values(p_values))
    return table.assign(permutation_p_value=(exceedances + 1) / (_PERMUTATIONS + 1))
