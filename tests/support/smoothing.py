"""Simulate counts from the BYM2 model with dense linear algebra, which shares no code with the estimator."""

import numpy as np
from scipy.sparse import csgraph

from tractline.methods.smoothing.bym2 import compute_bym2_posterior
from tractline.methods.smoothing.empirical_bayes import compute_empirical_bayes_posterior


def compute_field_root(adjacency):
    """Return R such that R R' is the covariance of the scaled ICAR on the symmetric `adjacency`."""
    laplacian, root = csgraph.laplacian(adjacency.toarray()), np.zeros(adjacency.shape)
    labels = csgraph.connected_components(adjacency)[1]
    for label in np.unique(labels):
        block = np.ix_(labels == label, labels == label)
        values, vectors = np.linalg.eigh(laplacian[block])
        vectors = vectors / np.sqrt([np.inf, *values[1:]]) if len(values) > 1 else vectors
        root[block] = vectors / np.exp(np.log((vectors**2).sum(axis=1)).mean() / 2)
    return root


def simulate_smoothing(rng, adjacency, root, exposure, x, mean_count, sigma, share, slope=-0.5):
    """Draw one map of counts, and return how much of the truth each kind of interval covers.

    A `share` of None is drawn from its prior.
    """
    share = rng.beta(0.5, 0.5) if share is None else share
    effects = sigma * (np.sqrt(share) * root @ rng.normal(size=len(x)) + np.sqrt(1 - share) * rng.normal(size=len(x)))
    intercept = np.log(mean_count / exposure.mean()) - sigma**2 / 2
    rates = np.exp(intercept + slope * x + effects)
    counts = rng.poisson(exposure * rates).astype(float)
    posterior = compute_bym2_posterior(counts, exposure, np.column_stack([np.ones(len(x)), x]), adjacency)
    simple, smoothed = compute_empirical_bayes_posterior(counts, exposure).rates, posterior.rates
    truth = np.array([intercept, slope, sigma, share])
    is_covered = (posterior.low <= truth) & (truth <= posterior.high)
    is_high = rates > counts.sum() / exposure.sum()
    return {
        "bym2 rates": np.mean((smoothed.low <= rates) & (rates <= smoothed.high)),
        **dict(zip(("Intercept", "slope", "sigma", "spatial_share"), is_covered, strict=True)),
        "empirical_bayes rates": np.mean((simple.low <= rates) & (rates <= simple.high)),
        "Exceed the region": is_high.mean(),
        "Mean exceedance_probability": smoothed.exceedance_probability.mean(),
    }
