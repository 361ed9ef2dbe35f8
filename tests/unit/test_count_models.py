"""Poisson, negative binomial and binomial regression, against statsmodels and planted values."""

from itertools import cycle

import numpy as np
import pytest
import statsmodels.api as sm

from tests.support.regression_data import FRAME, N, W, fit_grid_model
from tractline.errors import TractlineError
from tractline.methods.regression import counts
from tractline.methods.regression.effects import Scenario
from tractline.methods.smoothing import latent

RNG = np.random.default_rng(1)
PEOPLE = RNG.integers(200, 5000, N).astype(float)
RISK = np.exp(-5 + 0.4 * FRAME["a"] - 0.2 * FRAME["b"]) * RNG.gamma(4, 1 / 4, N)
COUNTS = FRAME.assign(people=PEOPLE, cases=RNG.poisson(PEOPLE * RISK).astype(float))
X = sm.add_constant(COUNTS[["a", "b"]])


def fit_counts(*estimators, formula="cases ~ a + b", frame=COUNTS, exposure="people", **keys):
    return fit_grid_model(formula, *estimators, frame=frame, exposure=exposure, **keys)


def get_statistics(model):
    return model.statistics.set_index("statistic")["value"]


def assert_equals_peer(model, peer):
    expected = np.column_stack([peer.params, peer.bse, peer.pvalues, peer.conf_int()])
    actual = model.coefficients[["estimate", "std_error", "p_value", "low", "high"]]
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("estimator", ["poisson", "binomial"])
def test_the_default_standard_errors_are_those_of_statsmodels_one_step_jackknife(estimator):
    glm = sm.GLM(COUNTS["cases"], X, sm.families.Poisson(), exposure=PEOPLE)
    if estimator == "binomial":
        glm = sm.GLM(np.column_stack([COUNTS["cases"], PEOPLE - COUNTS["cases"]]), X, sm.families.Binomial())
    changes = glm.fit(tol=1e-12).get_influence().d_params
    np.testing.assert_allclose(
        fit_counts(estimator).coefficients["std_error"], np.linalg.norm(changes, axis=0), rtol=1e-6
    )


@pytest.mark.parametrize("estimator", ["poisson", "binomial"])
def test_default_standard_errors_of_two_events_are_not_below_those_of_the_likelihood(estimator):
    frame = COUNTS.assign(cases=COUNTS["a"].rank().isin([N - 11, N - 10]).astype(float))
    keys = {"formula": "cases ~ a", "frame": frame}
    likelihood = fit_counts(estimator, options={estimator: {"overdispersion": "none"}}, **keys).coefficients
    hc3 = fit_counts(estimator, standard_errors="hc3", **keys).coefficients
    assert hc3["std_error"][1] < 0.7 * likelihood["std_error"][1]
    expected = np.maximum(hc3["std_error"], likelihood["std_error"])
    np.testing.assert_allclose(fit_counts(estimator, **keys).coefficients["std_error"], expected)


def test_binomial_with_billions_of_trials_converges_to_the_slopes_of_poisson():
    model = fit_counts("poisson", "binomial", exposure="people * 100000000")
    np.testing.assert_allclose(*model.coefficients["estimate"].to_numpy().reshape(2, -1), rtol=1e-6)


@pytest.mark.parametrize(
    ("estimator", "module", "subject"),
    [
        ("poisson", counts, "likelihood"),
        ("negative_binomial", counts, "likelihood"),
        ("binomial", counts, "likelihood"),
        ("bym2", latent, "posterior"),
    ],
)
def test_no_convergence_is_an_error_that_names_the_estimator(monkeypatch, estimator, module, subject):
    monkeypatch.setattr(module, "_MAX_ITERATIONS", 1)
    with pytest.raises(TractlineError, match=f"^{estimator}: the {subject} did not converge in 1 iterations"):
        fit_counts(estimator)


def test_an_alpha_that_does_not_converge_is_an_error(monkeypatch):
    alphas = cycle([0.1, 0.2])
    monkeypatch.setattr(counts, "_estimate_alpha", lambda y, mean: next(alphas))
    with pytest.raises(TractlineError, match=r"^negative_binomial: alpha did not converge in 200 iterations"):
        fit_counts("negative_binomial")


def test_poisson_equals_statsmodels():
    glm = sm.GLM(COUNTS["cases"], X, sm.families.Poisson(), exposure=PEOPLE)
    model, peer = (
        fit_counts("poisson", options={"poisson": {"overdispersion": "quasi"}}),
        glm.fit(scale="X2", use_t=True, tol=1e-12),
    )
    assert_equals_peer(model, peer)
    assert get_statistics(model)["dispersion"] == pytest.approx(peer.scale)
    np.testing.assert_allclose(model.coefficients["rate_ratio"], [np.nan, *np.exp(peer.params.iloc[1:])])
    plain, peer = fit_counts("poisson", options={"poisson": {"overdispersion": "none"}}), glm.fit(tol=1e-12)
    assert_equals_peer(plain, peer)
    np.testing.assert_allclose(get_statistics(plain)[["aic", "deviance"]], [peer.aic, peer.deviance])
    z = peer.resid_pearson - peer.resid_pearson.mean()
    assert get_statistics(model)["moran_i"] == pytest.approx(z @ W @ z / (z @ z))


def test_negative_binomial_equals_statsmodels():
    model = fit_counts("negative_binomial")
    peer = sm.NegativeBinomial(COUNTS["cases"], X, exposure=PEOPLE).fit(method="newton", disp=False)
    alpha = peer.params["alpha"]
    np.testing.assert_allclose(get_statistics(model)[["alpha", "aic"]], [alpha, peer.aic], rtol=1e-6)
    glm = sm.GLM(COUNTS["cases"], X, sm.families.NegativeBinomial(alpha=alpha), exposure=PEOPLE)
    assert_equals_peer(model, glm.fit(tol=1e-12))


def test_negative_binomial_without_overdispersion_is_poisson():
    frame = COUNTS.assign(cases=np.round(PEOPLE * np.exp(-5 + 0.4 * COUNTS["a"])))
    model = fit_counts("poisson", "negative_binomial", frame=frame)
    np.testing.assert_allclose(*model.coefficients["estimate"].to_numpy().reshape(2, -1))
    assert "alpha is 0" in model.notes[0]


def test_binomial_equals_statsmodels_for_trials_and_for_a_binary_outcome():
    glm = sm.GLM(np.column_stack([COUNTS["cases"], PEOPLE - COUNTS["cases"]]), X, sm.families.Binomial())
    model, plain = fit_counts("binomial", options={"binomial": {"overdispersion": "quasi"}}), glm.fit(tol=1e-12)
    assert_equals_peer(model, glm.fit(scale=plain.pearson_chi2 / plain.df_resid, use_t=True, tol=1e-12))
    assert get_statistics(model)["aic"] == pytest.approx(plain.aic)
    assert model.coefficients["odds_ratio"][1] == pytest.approx(np.exp(plain.params["a"]))
    binary = fit_counts("binomial", formula="I(cases > 15) ~ a + b", exposure=None)
    assert_equals_peer(binary, sm.Logit(COUNTS["cases"] > 15, X).fit(disp=False))


def test_rows_without_exposure_are_excluded_and_their_events_are_counted():
    frame = COUNTS.assign(people=[0, np.nan, *PEOPLE[2:]], cases=[3, 4, *COUNTS["cases"][2:]])
    model = fit_counts("poisson", frame=frame)
    assert model.exclusions["reason"].tolist() == ["people is not above 0", "people is missing"]
    assert model.notes[0].startswith("7 of cases are not in the model")


@pytest.mark.parametrize(
    ("estimator", "keys", "message"),
    [
        ("poisson", {"formula": "I(cases - 5) ~ a"}, "poisson: the outcome must be a count, but it is negative"),
        ("negative_binomial", {"formula": "I(cases / people) ~ a"}, "must be a count, but it is fractional"),
        ("poisson", {"formula": "I(cases * (a > 0)) ~ b + I(a <= 0)"}, r"separation: I\(a <= 0\) predicts"),
        ("binomial", {"formula": "I(a > 0) ~ a", "exposure": None}, "separation: a predicts"),
        ("binomial", {"exposure": None}, "is above 1. Give the trials as exposure"),
        ("binomial", {"exposure": "people + 0.5"}, "whole number of trials"),
        ("poisson", {"exposure": "kind"}, "kind must be numbers"),
        ("poisson", {"formula": "cases ~ a + offset(log(people))"}, 'write exposure = "people"'),
        ("ols", {}, "ols takes no exposure"),
        ("poisson", {"exposure": "cases / 2"}, "the outcome is 2 times exposure in every row"),
    ],
)
def test_bad_input_is_an_error_that_names_its_cause(estimator, keys, message):
    with pytest.raises(TractlineError, match=message):
        fit_counts(estimator, **keys)


def test_a_scenario_and_a_nested_test_are_on_the_scale_of_the_counts():
    model = fit_counts("poisson", scenarios={"more": Scenario({"a": "a + 1"})}, nested=["cases ~ a"])
    full, restricted = (
        sm.GLM(COUNTS["cases"], x, sm.families.Poisson(), exposure=PEOPLE).fit(scale="X2") for x in (X, X.iloc[:, :2])
    )
    expected = full.predict(X.assign(a=X["a"] + 1), exposure=PEOPLE) - full.mu
    np.testing.assert_allclose(model.tables["scenarios"]["change"], expected, rtol=1e-6)
    expected = (restricted.deviance - full.deviance) / full.scale
    assert model.tables["model_tests"]["statistic"].tolist() == [pytest.approx(expected)]


def test_criteria_are_compared_within_one_likelihood_and_r2_is_centered():
    model = fit_counts("ols", "poisson", "negative_binomial", formula="cases ~ 0 + people", exposure=None)
    table = model.tables["model_comparison"]
    assert table["likelihood"].tolist() == ["normal", "count", "count"]
    assert (table["delta_aic"] == 0).tolist() == [True, False, True]
    np.testing.assert_allclose(table["centered_r2"], 1 - table["rmse"] ** 2 / COUNTS["cases"].var(ddof=0))
