"""Poisson and binomial GWR, compared with mgwr and with the likelihood's first-order conditions."""

import numpy as np
import pytest
from mgwr.gwr import GWR
from spglm.family import Binomial, Poisson

from tests.support.local_models import compute_bisquare_weights, fit_local_model, get_local_values, get_peer_inputs
from tests.support.peers import get_statistics
from tests.support.regression_data import simulate_varying_slopes
from tractline.errors import TractlineError


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_poisson_and_binomial_fits_equal_mgwr_s(family):
    frame, rng = simulate_varying_slopes(80), np.random.default_rng(2)
    frame["people"] = rng.integers(50, 500, 80)
    counts = family == "poisson"
    # Rounded means vary less than Poisson counts, so the dispersion is at its lower bound of 1, which mgwr assumes.
    frame["y"] = np.round(frame["people"] * np.exp(frame["east"] * frame["a"] - 3)) if counts else frame["y"] > 1
    model = fit_local_model(frame.astype({"y": float}), "y ~ a", family=family, exposure="people" if counts else None)
    offset = frame[["people"]].to_numpy() if counts else None
    peer_family, bandwidth = Poisson() if counts else Binomial(), get_statistics(model)["bandwidth"]
    peer = GWR(*get_peer_inputs(frame, "y", ["a"]), bandwidth, peer_family, offset, n_jobs=1).fit(tol=1e-10)
    np.testing.assert_allclose(get_local_values(model), peer.params, atol=1e-4)
    np.testing.assert_allclose(get_local_values(model, "std_error"), peer.bse, rtol=1e-3)
    actual = get_statistics(model)
    assert actual["dispersion"] == 1
    assert actual["deviance"] + 2 * actual["effective_parameters"] == pytest.approx(peer.aic, rel=1e-4)
    with pytest.raises(TractlineError, match="needs"):
        fit_local_model(frame, "b ~ a", family=family)


def test_scaled_counts_have_the_standard_errors_and_the_bandwidth_of_the_counts():
    frame = simulate_varying_slopes(300)
    frame["y"] = np.random.default_rng(2).poisson(np.exp(3 + 0.3 * frame["east"] * frame["a"])).astype(float)
    plain, scaled = (fit_local_model(frame, f"I({factor} * y) ~ a", family="poisson") for factor in (1, 50))
    assert get_statistics(scaled)["dispersion"] == pytest.approx(50, rel=0.2)
    assert get_statistics(scaled)["bandwidth"] == pytest.approx(get_statistics(plain)["bandwidth"], rel=0.2)
    peer = GWR(*get_peer_inputs(frame, "y", ["a"]), get_statistics(scaled)["bandwidth"], Poisson(), n_jobs=1).fit()
    assert np.mean(get_local_values(scaled, "std_error") / peer.bse) == pytest.approx(1, abs=0.1)


def test_a_narrow_poisson_fit_is_the_weighted_maximum_of_the_likelihood():
    frame = simulate_varying_slopes(200)
    frame["y"] = np.random.default_rng(2).poisson(np.exp(2 + frame["east"] * frame["a"])).astype(float)
    estimates, x = (
        get_local_values(fit_local_model(frame, "y ~ a", family="poisson", bandwidth=9)),
        np.c_[np.ones(200), frame["a"]],
    )
    weights = compute_bisquare_weights(frame, 9)
    assert np.abs((weights * (frame["y"].to_numpy() - np.exp(estimates @ x.T))) @ x).max() < 1e-8


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_a_searched_fit_equals_the_fit_at_its_bandwidth(family):
    frame, rng = simulate_varying_slopes(200), np.random.default_rng(2)
    odds = np.exp(2 * frame["east"] * frame["a"])
    frame["y"] = (rng.poisson(odds) if family == "poisson" else rng.binomial(1, odds / (1 + odds))).astype(float)
    searched = fit_local_model(frame, "y ~ a", family=family)
    given = fit_local_model(frame, "y ~ a", family=family, bandwidth=get_statistics(searched)["bandwidth"])
    for column in ("estimate", "std_error"):
        np.testing.assert_allclose(get_local_values(searched, column), get_local_values(given, column), atol=1e-7)


@pytest.mark.parametrize("bandwidth", [None, 40])
def test_a_term_that_separates_the_outcome_is_an_error(bandwidth):
    with pytest.raises(TractlineError, match="give the outcome exactly"):
        fit_local_model(simulate_varying_slopes(80), "I(a > 0) ~ a", family="binomial", bandwidth=bandwidth)
