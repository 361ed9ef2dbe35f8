"""The tobit estimator, against SciPy and a numerical optimum of its likelihood."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from statsmodels.tools.numdiff import approx_hess

from tests.support.peers import get_statistics, get_terms
from tests.support.regression_data import FRAME, N
from tractline.errors import TractlineError
from tractline.methods import Regimes, fit_model

LOW, HIGH = -1.0, 3.0
CLIPPED = FRAME.assign(y=FRAME["y"].clip(LOW, HIGH), value=np.exp(FRAME["y"].clip(LOW, HIGH)))
IS_LOW, IS_HIGH = FRAME["y"] < LOW, FRAME["y"] > HIGH
FLAGS = pd.DataFrame({"y": IS_LOW | IS_HIGH, "value": IS_LOW | IS_HIGH})


def fit_censored(formula, estimators="tobit", frame=CLIPPED, censored=FLAGS, **keys):
    return fit_model(frame, formula, None, estimators, censored=censored, **keys)


def test_the_mean_and_sigma_equal_scipy_s_censored_fit():
    y = CLIPPED["y"]
    expected = stats.norm.fit(stats.CensoredData(y[~FLAGS["y"]], left=y[IS_LOW], right=y[IS_HIGH]))
    model = fit_censored("y ~ 1")
    assert (get_terms(model)["estimate"].item(), get_statistics(model)["sigma"]) == pytest.approx(expected, rel=1e-4)
    assert get_statistics(model)[["censored_low", "censored_high"]].tolist() == [IS_LOW.sum(), IS_HIGH.sum()]


@pytest.mark.parametrize(("outcome", "sign"), [("y", 1), ("log(value)", 1), ("I(-log(value))", -1)])
def test_estimates_and_standard_errors_are_those_of_the_likelihood(outcome, sign):
    x = np.c_[np.ones(N), FRAME[["a", "b"]]]

    def compute_loss(parameters):
        errors, y = stats.norm(x @ parameters[:-1], np.exp(parameters[-1])), CLIPPED["y"]
        return -np.select([IS_LOW, IS_HIGH], [errors.logcdf(y), errors.logsf(y)], errors.logpdf(y)).sum()

    peer, model = optimize.minimize(compute_loss, np.zeros(4)), fit_censored(f"{outcome} ~ a + b")
    std_errors = np.sqrt(np.diag(np.linalg.inv(approx_hess(peer.x, compute_loss))))
    np.testing.assert_allclose(get_terms(model)["estimate"], sign * peer.x[:-1], rtol=1e-5)
    np.testing.assert_allclose(get_terms(model)["std_error"], std_errors[:-1], rtol=1e-4)
    assert get_statistics(model)["log_likelihood"] == pytest.approx(-peer.fun)


def test_without_censored_rows_it_is_least_squares():
    comparison = (model := fit_model(FRAME, "y ~ a + b", None, ["ols", "tobit"])).tables["model_comparison"]
    np.testing.assert_allclose(get_terms(model, "tobit")["estimate"], get_terms(model, "ols")["estimate"])
    assert comparison["aic"][1] == pytest.approx(comparison["aic"][0])


@pytest.mark.parametrize(
    ("count", "estimators", "expected"), [(2, None, ["ols", "tobit"]), (1, None, ["ols"]), (2, ["ols"], ["ols"])]
)
def test_it_is_added_by_default_when_over_one_percent_is_censored(count, estimators, expected):
    flags = pd.DataFrame({"y": True}, FRAME["y"].nlargest(count).index)
    model = fit_censored("y ~ a", estimators, FRAME, flags)
    comparison = model.tables["model_comparison"]
    assert comparison["estimator"].tolist() == expected and comparison["aic"].count() == 1
    assert any("of the outcome is censored" in note for note in model.notes) == (count == 2)


def test_a_comparison_with_a_censored_variable_is_not_censored():
    assert set(fit_censored("I(y > 1) ~ a", None).coefficients["estimator"]) == {"ols"}


@pytest.mark.parametrize(
    ("formula", "message"),
    [("I(y + noise) ~ a", "neither a top nor a bottom code"), ("y ~ a + top", "do not determine top")],
)
def test_an_undetermined_fit_is_an_error_if_named_and_otherwise_a_note(formula, message):
    frame = CLIPPED.assign(top=1.0 * IS_HIGH)
    with pytest.raises(TractlineError, match=f"^tobit: .*{message}"):
        fit_censored(formula, frame=frame)
    model = fit_censored(formula, None, frame)
    assert set(model.coefficients["estimator"]) == {"ols"} and message in model.notes[0]


def test_regimes_folds_and_nested_formulas_keep_the_flags():
    pooled = fit_censored("y ~ a", regimes="kind", nested="y ~ 1")
    interacted = fit_censored("y ~ a * kind", None, folds=4)
    assert get_statistics(pooled)["aic"] == pytest.approx(get_statistics(interacted, "tobit")["aic"])
    test = pooled.tables["model_tests"].query("against == 'y ~ 1'")["statistic"].item()
    likelihoods = [get_statistics(model)["log_likelihood"] for model in (pooled, fit_censored("y ~ kind"))]
    assert test == pytest.approx(2 * (likelihoods[0] - likelihoods[1]))
    separate = fit_censored("y ~ a", regimes=Regimes("kind", separate=True)).coefficients.query("regime == 'p'")
    np.testing.assert_allclose(
        separate["estimate"], fit_censored("y ~ a", where="kind == 'p'").coefficients["estimate"]
    )
    assert get_statistics(interacted, "tobit")["cv_rmse"] < 1.02 * get_statistics(interacted, "ols")["cv_rmse"]
