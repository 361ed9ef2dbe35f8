"""The finite-sample tests of rho, lambda and correlations."""

import numpy as np
import pytest
from scipy import linalg, optimize, sparse, stats
from scipy.signal import lfilter

from tests.support.helpers import build_test_weights
from tests.support.peers import get_terms, select_rows
from tests.support.regression_data import FRAME, WEIGHTS, fit_grid_model
from tractline.methods import fit_model
from tractline.methods.effective_size import compute_effective_sizes
from tractline.methods.regression import determinant


def test_the_test_and_interval_of_lambda_are_those_of_the_likelihood_of_error_contrasts():
    contrasts = linalg.null_space(np.c_[np.ones(len(FRAME)), FRAME["a"]].T)
    w, y, df = WEIGHTS.matrix.toarray(), contrasts.T @ FRAME["noise"].to_numpy(), len(FRAME) - 3

    def compute_deviance(lam):
        root = np.linalg.solve((np.eye(len(w)) - lam * w).T, contrasts)
        covariance = root.T @ root
        return len(y) * np.log(y @ np.linalg.solve(covariance, y)) + np.linalg.slogdet(covariance)[1]

    minimum = optimize.minimize_scalar(compute_deviance, bounds=(-0.9, 0.9)).fun
    model = fit_grid_model("noise ~ a", "error")
    row = get_terms(model).loc["lambda"]
    ratios = np.array([compute_deviance(lam) - minimum for lam in (0, row["low"], row["high"])])
    p_values = stats.f.sf(df * np.expm1(ratios / (df + 0.5)), 1, df)
    assert p_values == pytest.approx([row["p_value"], 0.05, 0.05], rel=1e-4)
    for statistic in ("wald", "likelihood_ratio"):
        assert select_rows(model, "model_statistics", statistic=statistic)["p_value"].tolist() == [row["p_value"]]


@pytest.mark.parametrize("estimator", ["lag", "error"])
def test_the_expansion_for_large_maps_is_close_to_the_exact_interval(monkeypatch, estimator):
    exact = fit_grid_model("y ~ a + b", estimator).coefficients.iloc[-1]
    monkeypatch.setattr(determinant, "MAX_EXACT_ROWS", 0)
    expanded = fit_grid_model("y ~ a + b", estimator).coefficients.iloc[-1]
    assert [expanded["low"], expanded["high"]] == pytest.approx(
        [exact["low"], exact["high"]], abs=exact["std_error"] / 5
    )
    assert np.log(expanded["p_value"]) == pytest.approx(np.log(exact["p_value"]), rel=0.02)


def test_the_expansion_has_no_false_optimum_at_a_lambda_of_1(monkeypatch):
    frame = FRAME.assign(y=np.linalg.solve(np.eye(len(FRAME)) - 0.95 * WEIGHTS.matrix.toarray(), FRAME["noise"]))
    exact = fit_grid_model("y ~ a", "error", frame=frame).coefficients
    monkeypatch.setattr(determinant, "MAX_EXACT_ROWS", 0)
    expanded = fit_grid_model("y ~ a", "error", frame=frame).coefficients
    assert expanded["low"].iloc[-1] == pytest.approx(exact["low"].iloc[-1], abs=0.005)


@pytest.mark.parametrize("effect", ["direct", "indirect", "total"])
def test_the_test_and_interval_of_an_impact_are_those_of_constrained_fits(effect):
    w, y, n = WEIGHTS.matrix.toarray(), FRAME["y"].to_numpy(), len(FRAME)
    x, eigenvalues = np.c_[np.ones(n), FRAME["b"], w @ FRAME["b"]], np.linalg.eigvals(w).real
    q, df = np.linalg.qr(x)[0], n - 4

    def compute_deviance(rho, impact=None):
        direct, total = np.mean([np.ones(n), eigenvalues] / (1 - rho * eigenvalues), axis=1), np.ones(2) / (1 - rho)
        constraint = np.r_[0, {"direct": direct, "indirect": total - direct, "total": total}[effect]]
        outcome, terms = y - rho * w @ y, x
        if impact is not None:
            outcome = outcome - impact * x @ constraint / (constraint @ constraint)
            terms = x @ linalg.null_space([constraint])
        determinant = np.log(1 - rho * eigenvalues).sum() - np.linalg.slogdet(np.eye(3) - rho * q.T @ w @ q)[1]
        return (df + 1) * np.log(np.linalg.lstsq(terms, outcome)[1][0]) - 2 * determinant

    row = select_rows(fit_grid_model("y ~ b", "durbin"), "impacts", effect=effect).iloc[0]
    minimum, *constrained = (
        optimize.minimize_scalar(compute_deviance, bounds=(-0.9, 0.99), args=(impact,)).fun
        for impact in (None, 0, row["low"], row["high"])
    )
    p_values = stats.f.sf(df * np.expm1((np.array(constrained) - minimum) / (df + 0.5)), 1, df)
    assert p_values == pytest.approx([row["p_value"], 0.05, 0.05], rel=2e-3)


@pytest.mark.parametrize("estimator", ["lag", "error"])
@pytest.mark.parametrize(("kind", "k"), [("queen", None), ("knn", 5)])
@pytest.mark.parametrize("rho", [-1.3, -0.5, 0, 0.6, 0.995])
def test_the_search_for_large_maps_equals_the_bounded_search(monkeypatch, estimator, kind, k, rho):
    weights = build_test_weights(WEIGHTS.geometries, kind, k)
    y = np.linalg.solve(np.eye(len(FRAME)) - rho * weights.matrix.toarray(), FRAME["a"] + FRAME["noise"])
    expected = fit_model(FRAME.assign(y=y), "y ~ a", weights, estimator).coefficients
    monkeypatch.setattr(determinant, "MAX_EXACT_ROWS", 0)
    actual = fit_model(FRAME.assign(y=y), "y ~ a", weights, estimator).coefficients
    assert ((actual["estimate"] - expected["estimate"]).abs() < 1e-5 * expected["std_error"]).all()
    np.testing.assert_allclose(actual["std_error"], expected["std_error"], rtol=1e-5)


@pytest.mark.parametrize("phi", [0, 0.5, 0.8])
def test_the_effective_size_of_two_time_series_is_bartlett_s(phi):
    row_count = 20_000
    values = lfilter([1], [1, -phi], np.random.default_rng(0).normal(size=(row_count, 2)), axis=0)
    path = sparse.diags_array([np.ones(row_count - 1)] * 2, offsets=[-1, 1], format="csr")
    expected = row_count * (1 - phi**2) / (1 + phi**2)
    assert compute_effective_sizes(values, path)[0, 1] == pytest.approx(expected, rel=0.1)


def test_variables_that_are_constant_within_components_have_the_components_as_their_sample():
    cliques = sparse.block_diag([np.ones((6, 6)) - np.eye(6)] * 20, format="csr")
    values = np.random.default_rng(0).normal(size=(20, 2)).repeat(6, axis=0)
    assert compute_effective_sizes(values, sparse.csr_array(cliques))[0, 1] == pytest.approx(20)
