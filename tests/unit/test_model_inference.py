"""Results that would be invalid are null or refused, and percentages are in the right units."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.support.peers import get_statistics, get_terms, select_rows
from tests.support.regression_data import FRAME, fit_grid_model
from tractline.census.margins import Z_90
from tractline.config.project import parse_config
from tractline.errors import TractlineError
from tractline.methods import Regimes, Survey, fit_model

POSITIVE = FRAME.assign(value=np.exp(FRAME["y"]), size=np.exp(FRAME["a"]), negated=-FRAME["y"])


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ a + lag(y)",
        "log(value) ~ a + lag(value)",
        "y ~ a:scale(lag(lag(y)))",
        "I(value / size) ~ lag(value / size)",
        "y ~ a + lag(log(value))",
        "y ~ a + lag(negated)",
    ],
)
def test_a_lag_of_the_outcome_is_refused_under_any_name(formula):
    with pytest.raises(TractlineError, match=r'spatial lag of the outcome.*estimators = \["lag"\]'):
        fit_grid_model(formula, frame=POSITIVE)


def test_a_lag_of_the_outcome_is_refused_in_the_project_file():
    with pytest.raises(TractlineError, match=r"models.m.formula.*spatial lag of the outcome"):
        parse_config('[regions.r]\nfiles = "r.gpkg"\nvintages = [2020]\n[models.m]\nformula = "y ~ lag(y)"\n')


def test_the_lag_of_a_denominator_is_a_valid_term():
    assert "lag(size)" in get_terms(fit_grid_model("I(value / size) ~ lag(size)", frame=POSITIVE)).index


@pytest.mark.parametrize("formula", ["log(value) ~ log(size)", "log10(value) ~ center(log2(size))"])
def test_the_percent_effect_of_a_logged_term_is_for_one_percent(formula):
    frame = POSITIVE.assign(value=np.sqrt(POSITIVE["size"]) * np.exp(1e-6 * FRAME["noise"]))
    model, expected = fit_grid_model(formula, "ols", "slx", frame=frame), 100 * (np.sqrt(1.01) - 1)
    assert get_terms(model, "ols")["percent_effect"].iloc[1] == pytest.approx(expected, rel=1e-4)
    assert model.tables["impacts"]["percent_effect"].tolist() == pytest.approx([expected, 0, expected], abs=1e-4)


@pytest.mark.parametrize("estimator", ["stepwise", "pcr"])
def test_selected_terms_have_no_tests(estimator):
    model = fit_grid_model("y ~ a + b + noise", estimator, options={"pcr": {"components": 2}})
    assert model.coefficients["estimate"].notna().all()
    assert model.coefficients[["std_error", "statistic", "p_value"]].isna().all(axis=None)
    assert "are null" in model.notes[-1]


def test_stepwise_has_no_p_values_of_f_tests():
    model = fit_grid_model("y ~ a + b", "stepwise")
    assert select_rows(model, "model_statistics", statistic="f")["p_value"].isna().tolist() == [True]
    assert model.tables["model_tests"]["p_value"].isna().all() and model.tables["model_tests"]["note"].notna().all()


@pytest.mark.parametrize(
    "keys",
    [
        {"regimes": "quantiles(noise, 4)"},
        {"regimes": Regimes(FRAME["noise"] > 0, separate=True, found_from=["noise"])},
        {"fixed_effects": "quantiles(noise, 4)"},
    ],
)
def test_groups_from_the_outcome_have_no_cross_validation(keys):
    model = fit_grid_model("noise ~ a", folds=5, **keys)
    assert model.tables["model_comparison"][["cv_rmse", "spatial_cv_rmse"]].isna().all(axis=None)
    assert any(note.startswith("cv_rmse and spatial_cv_rmse are null") for note in model.notes)


def test_other_regimes_do_not_predict_noise():
    model = fit_grid_model("noise ~ a", folds=5, regimes="quantiles(b, 4)")
    assert get_statistics(model)["cv_rmse"] == pytest.approx(FRAME["noise"].std(), rel=0.1)


def fit_surveyed_slope(seed, correlation, size, outcome_error):
    """Return the row of x for y = 2 x + e, where x has a survey error of 0.5 that has `correlation` with that of y."""
    x, e, shared, separate = np.random.default_rng(seed).normal(size=(4, size))
    y_error = outcome_error * (correlation * shared + np.sqrt(1 - correlation**2) * separate)
    frame = pd.DataFrame({"x": x + 0.5 * shared, "y": 2 * x + e + y_error})
    survey = Survey.of(frame, Z_90 * pd.DataFrame({"x": 0.5, "y": outcome_error}, frame.index))
    return get_terms(fit_model(frame, "y ~ x", survey=survey)).loc["x"]


def test_the_corrected_interval_has_the_variance_of_the_method_of_moments():
    # With v = e - 2 u, the variance is (var(x + u) var(v) + cov(u, v)^2) / n (Fuller 1987).
    rows = pd.DataFrame([fit_surveyed_slope(seed, 0, 1000, 0.0) for seed in range(8)])
    expected = 2 * stats.t.ppf(0.975, 49) * np.sqrt((1.25 * 2 + 0.25) / 1000)
    assert (rows["corrected_high"] - rows["corrected_low"]).mean() == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("correlation", [-0.4, 0.4])
def test_the_corrected_interval_covers_the_bias_from_correlated_errors(correlation):
    row = fit_surveyed_slope(0, correlation, 20_000, 1.0)
    assert row["estimate_corrected"] == pytest.approx(2 + 0.5 * correlation, abs=0.04)
    assert row["corrected_low"] < 2 < row["corrected_high"] < row["corrected_low"] + 0.55
