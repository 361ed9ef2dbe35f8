"""BYM2 and empirical Bayes against dense algebra, importance sampling, planted values and spdep."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, sparse, special, stats

from tests.support.helpers import build_grid, build_test_weights
from tests.support.smoothing import compute_field_root, simulate_smoothing
from tractline.errors import TractlineError
from tractline.methods import fit_model
from tractline.methods.smoothing.bym2 import compute_bym2_posterior
from tractline.methods.smoothing.empirical_bayes import compute_empirical_bayes_posterior
from tractline.methods.smoothing.icar import build_scaled_icar
from tractline.methods.smoothing.selected_inverse import ShiftedFactorization
from tractline.methods.smoothing.tilted import compute_tilted_moments, summarize_mixtures

WEIGHTS = build_test_weights(build_grid(10, 8))
#: Two grids, a pair and two islands.
DISCONNECTED = sparse.block_diag(
    [WEIGHTS.adjacency, [[0]], build_test_weights(build_grid(4, 5)).adjacency, [[0, 1], [1, 0]], [[0]]], "csr"
)
DISCONNECTED = sparse.csr_array(DISCONNECTED.toarray())


def simulate_tracts(sigma=0.5):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"people": rng.uniform(200, 4000, 80), "x": rng.normal(size=80)}, WEIGHTS.ids)
    frame["side"] = np.where(np.arange(80) < 40, "south", "north")
    return frame.assign(y=rng.poisson(0.004 * frame["people"] * np.exp(0.4 * frame["x"] + rng.normal(0, sigma, 80))))


def fit_tracts(frame, formula="y ~ x", estimators=("bym2",), **keys):
    return fit_model(frame, formula, WEIGHTS, estimators, exposure="people", **keys)


def test_the_selected_inverse_equals_the_dense_one():
    laplacian, rng = sparse.csgraph.laplacian(DISCONNECTED), np.random.default_rng(0)
    factorization = ShiftedFactorization(sparse.csr_array(laplacian), np.ones(104))
    for shift in rng.lognormal(0, 3, (2, 104)):
        factorization.set_shift(shift)
        dense = laplacian.toarray() + np.diag(shift)
        assert factorization.compute_inverse_diagonal() == pytest.approx(np.diag(np.linalg.inv(dense)))
        assert factorization.compute_log_determinant() == pytest.approx(np.linalg.slogdet(dense)[1])


def test_each_component_is_scaled_to_unit_generalized_variance_and_edges_are_symmetrized():
    root = compute_field_root(DISCONNECTED)
    for adjacency in (DISCONNECTED, sparse.triu(DISCONNECTED)):
        covariance = np.linalg.pinv(build_scaled_icar(adjacency).precision.toarray(), 1e-10, hermitian=True)
        np.testing.assert_allclose(covariance, root @ root.T, atol=1e-8)


@pytest.mark.parametrize(("count", "precision"), [(0, 0.1), (1, 1), (3, 50), (400, 0.5)])
def test_a_row_s_posterior_equals_numerical_integration(count, precision):
    grid = np.linspace(-25, 10, 70_001)
    log_density = count * grid - precision * grid**2 / 2 - 2 * np.exp(grid)
    density = np.exp(log_density - special.logsumexp(log_density))
    cdf, mean = integrate.cumulative_trapezoid(density, initial=0), density @ grid
    linear, precisions, exposure, start = (np.array([value], float) for value in (count, precision, 2, 0))
    moments = compute_tilted_moments(linear, precisions, exposure, start)[:, 0]
    log_integral = special.logsumexp(log_density) + np.log(grid[1] - grid[0])
    assert moments == pytest.approx([log_integral, mean, density @ (grid - mean) ** 2], abs=1e-4)
    summary = summarize_mixtures(linear[None], precisions[None], exposure, start, np.ones(1), 0.025, mean)[:, 0]
    assert summary[0] == pytest.approx(density @ np.exp(grid), rel=1e-3)
    assert np.interp(np.log(summary[1:3]), grid, cdf) == pytest.approx([0.025, 0.975], abs=0.002)
    assert summary[3] == pytest.approx(1 - np.interp(mean, grid, cdf), abs=0.002)


def test_the_posterior_of_a_disconnected_map_with_small_counts_equals_importance_sampling():
    adjacency = sparse.csr_array(sparse.block_diag([1 - np.eye(3), [[0, 1], [1, 0]], [[0]]]).toarray())
    counts, exposure = np.array([0.0, 1, 4, 2, 0, 5]), np.array([1, 2, 1.5, 0.5, 1, 2])
    rng, size = np.random.default_rng(0), 400_000
    sigma, share = np.abs(rng.normal(size=size)), np.sin(rng.uniform(0, np.pi / 2, size)) ** 2
    spatial = compute_field_root(adjacency) @ rng.normal(size=(6, size))
    effects = np.exp(sigma * (np.sqrt(share) * spatial + np.sqrt(1 - share) * rng.normal(size=(6, size))))
    # Under a flat prior on the intercept, its exponential has a gamma posterior given the effects.
    weights = np.exp(counts @ np.log(effects) - counts.sum() * np.log(exposure @ effects))
    weights, level = weights / weights.sum(), rng.gamma(counts.sum(), size=size) / (exposure @ effects)
    posterior, rates = compute_bym2_posterior(counts, exposure, np.ones((6, 1)), adjacency), level * effects
    parameters = np.array([np.log(level), sigma, share])
    assert posterior.means == pytest.approx(parameters @ weights, abs=0.02)
    assert np.diag(posterior.covariance) == pytest.approx(np.diag(np.cov(parameters, aweights=weights)), rel=0.1)
    assert posterior.rates.rate == pytest.approx(rates @ weights, rel=0.02)
    assert (rates < posterior.rates.low[:, None]) @ weights == pytest.approx(0.025, abs=0.005)
    assert (rates > posterior.rates.high[:, None]) @ weights == pytest.approx(0.025, abs=0.005)
    assert posterior.rates.exceedance_probability == pytest.approx((rates > 1.5) @ weights, abs=0.01)
    assert (parameters < posterior.low[:, None]) @ weights == pytest.approx(0.025, abs=0.012)
    assert (parameters > posterior.high[:, None]) @ weights == pytest.approx(0.025, abs=0.012)


def test_intervals_cover_planted_rates_on_a_map_with_islands():
    rng, root = np.random.default_rng(0), compute_field_root(DISCONNECTED)
    exposure, x = rng.lognormal(7, 0.8, 104), rng.normal(size=104)
    runs = [simulate_smoothing(rng, DISCONNECTED, root, exposure, x, 4, 0.6, 0.6) for _ in range(12)]
    coverage = pd.DataFrame(runs).mean()
    assert coverage[["bym2 rates", "empirical_bayes rates"]].tolist() == pytest.approx([0.95, 0.95], abs=0.02)
    assert coverage["Mean exceedance_probability"] == pytest.approx(coverage["Exceed the region"], abs=0.025)


def test_a_fit_depends_on_neither_row_order_nor_units():
    frame = simulate_tracts()
    model = fit_tracts(frame)
    other = fit_tracts(frame[::-1].assign(people=frame["people"] / 1000, x=1e6 * frame["x"] + 5e6))
    rates, other_rates = (each.tables["smoothed_rates"][["rate", "low", "high"]] for each in (model, other))
    np.testing.assert_allclose(1000 * rates, other_rates, rtol=2e-3)
    pd.testing.assert_frame_equal(model.coefficients, fit_tracts(frame).coefficients, check_exact=True)


def test_sigma_the_share_and_the_residuals_have_no_p_value():
    model = fit_tracts(simulate_tracts(), estimators=["bym2", "empirical_bayes"], residuals_by=["side"])
    assert {"moran_z", "moran_variance"}.isdisjoint(model.statistics["statistic"])
    assert model.tables["residual_groups"].filter(like="p_value").isna().sum().tolist() == [4, 4, 4]
    coefficients = model.coefficients.set_index("term")
    assert coefficients["p_value"].dropna().index.tolist() == ["Intercept", "x"]
    assert coefficients["rate_ratio"].dropna().to_dict() == {"x": np.exp(coefficients.loc["x", "estimate"])}
    assert (coefficients["low"] < [np.log(0.004), 0.4, 0.5, 0.1]).all() and coefficients["high"].iloc[-1] < 1
    assert model.statistics["p_value"].isna().all()
    assert model.tables["model_comparison"]["estimator"].tolist() == ["bym2", "empirical_bayes"]
    assert "it smooths toward the region's rate" in " ".join(model.notes)


def test_without_extra_variation_bym2_is_poisson_and_looic_is_its_aic():
    model = fit_tracts(simulate_tracts(sigma=0), estimators=["poisson", "bym2"], folds=2)
    slopes, statistics = model.coefficients.query("term == 'x'"), model.statistics.set_index(["statistic", "estimator"])
    assert slopes["estimate"].iloc[1] == pytest.approx(slopes["estimate"].iloc[0], abs=0.01)
    assert statistics["value"]["looic", "bym2"] == pytest.approx(statistics["value"]["aic", "poisson"], abs=3)
    assert statistics["value"]["cv_rmse", "bym2"] == pytest.approx(statistics["value"]["cv_rmse", "poisson"], rel=0.03)


def test_a_term_that_separates_the_zeros_is_named():
    frame = simulate_tracts()
    with pytest.raises(TractlineError, match=r"bym2: separation: .*side"):
        fit_tracts(frame.assign(y=frame["y"].where(frame["side"] == "north", 0)), "y ~ x + side")


def test_a_category_of_one_row_keeps_that_row_s_gamma_posterior():
    frame = simulate_tracts().assign(alone=np.arange(80) == 7)
    row = fit_tracts(frame, "y ~ x + alone").tables["smoothed_rates"].iloc[7]
    expected = stats.gamma(row["observed"], scale=1 / row["exposure"]).ppf([0.025, 0.975])
    assert [row["low"], row["high"]] == pytest.approx(expected, rel=0.02)


def test_equal_rates_give_the_pooled_rate_with_an_interval_of_some_width():
    posterior = compute_empirical_bayes_posterior(np.array([10.0, 21, 29, 40]), np.array([1.0, 2, 3, 4]))
    assert posterior.prior_variance == 0 and posterior.rates.rate == pytest.approx(10)
    assert (posterior.rates.low < 8.1).all() and (posterior.rates.high > 11.9).all()
