"""The compiled kernels of the local models, compared with NumPy."""

import numpy as np
import pytest
from scipy import special

from tractline.methods.exponential import compute_exponential_weights
from tractline.methods.gwr.products import sum_moments
from tractline.methods.gwr.scoring import maximize_likelihoods


@pytest.mark.parametrize("gaussian", [True, False])
def test_the_exponential_has_double_precision_and_propagates_nan(gaussian):
    distances, radius = np.r_[0, np.geomspace(1e-10, 1e3, 5000)], np.array([2.0, 0.0])
    with np.errstate(all="ignore"):
        scaled = distances / radius[:, None]
    expected = np.exp(np.maximum(-(scaled**2) / 2 if gaussian else -scaled, -100))
    actual = compute_exponential_weights(np.zeros((2, 2)), np.c_[distances, 0 * distances], radius, gaussian)
    np.testing.assert_allclose(actual, expected, rtol=3e-14)


@pytest.mark.parametrize(("term_count", "outcome_count"), [(1, 1), (5, 16), (7, 199)])
def test_moments_equal_dense_products_for_weights_of_any_scale(term_count, outcome_count):
    rng, scales = np.random.default_rng(0), np.array([1e-60, 1, 1e60])[:, None]
    weights, neighbors = rng.normal(size=(3, 600)).clip(0), rng.permutation(700)[:600].astype(np.int32)
    x, outcomes = rng.normal(size=(700, term_count)), rng.standard_normal((700, outcome_count), np.float32)
    expected = np.einsum("ij,jk,jl->ikl", weights, x[neighbors], outcomes[neighbors])
    actual = sum_moments(weights * scales, neighbors, x, outcomes) / scales[:, None]
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("is_poisson", [True, False])
@pytest.mark.parametrize("start", [np.nan, 0.0, 40.0, -40.0])
def test_scoring_reaches_the_weighted_maximum_from_any_start(is_poisson, start):
    rng = np.random.default_rng(0)
    x, weights = np.c_[np.ones(300), rng.normal(size=(300, 2))], rng.normal(size=(2, 300)).clip(0)
    y, offset, coefficients = rng.binomial(1, 0.4, 300), rng.normal(size=300) / 3, np.full((2, 3), start)
    weights.flags.writeable = False
    columns = np.vstack([x.T, y, offset, y - 1]).copy("C")
    inverses, squared_grams = maximize_likelihoods(weights, columns, coefficients, is_poisson)
    predictor = coefficients @ x.T + offset
    means = np.exp(predictor) if is_poisson else special.expit(predictor)
    variances = means if is_poisson else means * (1 - means)
    np.testing.assert_allclose((weights * (y - means)) @ x, 0, atol=1e-10)
    np.testing.assert_allclose(np.linalg.inv(inverses), x.T * (weights * variances)[:, None] @ x, rtol=1e-6)
    np.testing.assert_allclose(squared_grams, x.T * (weights**2 * variances)[:, None] @ x, rtol=1e-6)
