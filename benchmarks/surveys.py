"""Simulated surveys of known counts, on real tracts.

Each `draw_` function takes a generator, the true counts and their standard errors, as tracts by groups. It returns
the estimates and their published 90% margins.
"""

from functools import cache

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

from benchmarks.harness import get_data_directory
from tractline.census.margins import Z_90

GROUPS = {"white": "B03002_003", "black": "B03002_004", "asian": "B03002_006", "hispanic": "B03001_003"}
#: Published standard errors grow about as this power of a count.
POWER = 0.6
#: The published margin of an estimate of zero.
ZERO_MARGIN = 12.0
#: The shares of households with 1 to 7 people.
SIZE_SHARES = np.array([0.28, 0.34, 0.15, 0.13, 0.06, 0.025, 0.015])
SIZES = np.arange(1, 8)


def _round_and_add_margins(rng, truth, error, estimate):
    """Return integer counts, with noisy margins that depend on the estimates, as published margins do."""
    estimate = estimate.round()
    margin = Z_90 * error * (estimate / truth) ** POWER * rng.lognormal(-0.04, 0.2, truth.shape)
    return estimate, np.where(estimate > 0, margin, ZERO_MARGIN)


def _sum_households(shape, cells, weights, variance_factor=1.0):
    """Return the estimates and margins from each sampled household's flat index and weighted size."""
    estimate, variance = (np.bincount(cells, weights**power, np.prod(shape)).reshape(shape) for power in (1, 2))
    return estimate.round(), np.where(estimate > 0.5, Z_90 * np.sqrt(variance * variance_factor), ZERO_MARGIN)


def draw_gamma(rng, truth, error):
    return _round_and_add_margins(rng, truth, error, rng.gamma((truth / error) ** 2, error**2 / truth))


def draw_lognormal(rng, truth, error):
    variance = np.log1p((error / truth) ** 2)
    return _round_and_add_margins(rng, truth, error, truth * rng.lognormal(-variance / 2, np.sqrt(variance)))


def draw_inverse_gaussian(rng, truth, error):
    return _round_and_add_margins(rng, truth, error, rng.wald(truth, truth**3 / error**2))


def draw_normal(rng, truth, error):
    """Draw normal noise clipped at zero, with margins that do not depend on the estimates."""
    return rng.normal(truth, error).clip(0).round(), Z_90 * error


def draw_exponential_weights(rng, truth, error):
    """Sample households whose weighted sizes are exponential."""
    mean_weight = (error**2 / truth / 2).ravel()
    cells = np.arange(truth.size).repeat(rng.poisson(truth.ravel() / mean_weight))
    return _sum_households(truth.shape, cells, rng.exponential(mean_weight[cells]))


def draw_skewed_weights(rng, truth, error):
    """Sample households whose weighted sizes are lognormal, with a squared coefficient of variation of 1.5."""
    mean_weight, log_variance = (error**2 / truth / 2.5).ravel(), np.log(2.5)
    cells = np.arange(truth.size).repeat(rng.poisson(truth.ravel() / mean_weight))
    weights = mean_weight[cells] * rng.lognormal(-log_variance / 2, np.sqrt(log_variance), len(cells))
    return _sum_households(truth.shape, cells, weights)


def draw_equal_weights(rng, truth, error):
    """Sample 1 in 14 households of 1 to 7 people, whatever `error` is."""
    counts = rng.poisson(truth[..., None] * SIZE_SHARES / (SIZES @ SIZE_SHARES) / 14)
    estimate = 14.0 * (counts @ SIZES)
    return estimate, np.where(estimate > 0, Z_90 * 14 * np.sqrt(counts @ SIZES**2), ZERO_MARGIN)


def draw_unequal_weights(rng, truth, error):
    """Sample households of 1 to 7 people with lognormal weights, at a rate that follows each tract's `error`.

    The variances are estimated with 15 degrees of freedom.
    """
    mean_size, weight_variance = SIZES @ SIZE_SHARES, 0.25
    dispersion = np.median(error**2 / truth, axis=1, keepdims=True) * np.ones(truth.shape)
    mean_weight = (dispersion * mean_size / (SIZES**2 @ SIZE_SHARES) / np.exp(weight_variance)).clip(2).ravel()
    cells = np.arange(truth.size).repeat(rng.poisson(truth.ravel() / mean_size / mean_weight))
    weights = mean_weight[cells] * rng.lognormal(-weight_variance / 2, np.sqrt(weight_variance), len(cells))
    sizes = rng.choice(SIZES, len(cells), p=SIZE_SHARES)
    return _sum_households(truth.shape, cells, weights * sizes, rng.chisquare(15, truth.shape) / 15)


@cache
def load_counts(region):
    """Return the 2019 counts of `GROUPS` in a metro's tracts, and each standard error over its count ** `POWER`."""
    table = pd.read_parquet(get_data_directory() / "acs/metros/tracts_2015_2019.parquet").set_index("GEOID")
    rows = table[(table["year"] == 2019) & (table["B01001_001E"] >= 100) & table["region"].str.contains(region)]
    rows = rows.sort_index()
    counts, margins = (rows[[code + ending for code in GROUPS.values()]].to_numpy(float) for ending in "EM")
    factors = pd.DataFrame(margins / Z_90 / np.where(counts > 0, counts, np.nan) ** POWER)
    # A zero is a small count that the sample missed.
    return pd.DataFrame(counts.clip(1), rows.index, list(GROUPS)), factors.fillna(factors.median()).to_numpy()


def plant_group(population, pattern, share, dissimilarity):
    """Return the counts of the rest and of a group with `share` and `dissimilarity`, whose logit follows `pattern`."""

    def build_counts(spread):
        offset = brentq(
            lambda offset: population @ expit(offset + spread * pattern) - share * population.sum(), -99, 99
        )
        group = population * expit(offset + spread * pattern)
        return np.column_stack([population - group, group])

    def compute_dissimilarity(counts):
        return np.abs(np.diff(counts / counts.sum(axis=0))).sum() / 2

    if not dissimilarity:
        return build_counts(0)
    return build_counts(brentq(lambda spread: compute_dissimilarity(build_counts(spread)) - dissimilarity, 0, 6))
