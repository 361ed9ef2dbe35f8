"""Each estimator and diagnostic, against a peer or against dense algebra."""

import contextlib
import io

import numpy as np
import pandas as pd
import pytest
import spreg
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from libpysal.graph import Graph
from scipy import stats
from statsmodels.stats import diagnostic, outliers_influence
from statsmodels.stats.anova import anova_lm

from tests.support.helpers import as_libpysal, build_grid, build_test_weights
from tests.support.peers import get_statistics, get_terms, select_rows
from tests.support.regression_data import CONTINUOUS_ESTIMATORS, FRAME, GLOBAL_ESTIMATORS, WEIGHTS, N, W, fit_grid_model
from tractline.errors import TractlineError
from tractline.methods import Regimes, Scenario, Survey, fit_model, spatial_weights
from tractline.methods.regression import ESTIMATORS, Estimator
from tractline.methods.regression.comparison import suggest_estimator
from tractline.methods.regression.fit import Fit
from tractline.methods.regression.registry import FIT_FUNCTIONS, FOLD_FUNCTIONS, REFIT_BUILDERS, RESTRICTED_FUNCTIONS
from tractline.methods.regression.validation import assign_folds


def fit_with_spreg(model, **keys):
    with contextlib.redirect_stdout(io.StringIO()):
        w = as_libpysal(WEIGHTS.to_table(), WEIGHTS.ids)
        return model(FRAME[["y"]].to_numpy(), FRAME[["a", "b"]].to_numpy(), w=w, **keys)


def test_ols_diagnostics_equal_statsmodels():
    formula = "y ~ kind + a + b + a:b"
    model, peer = fit_grid_model(formula), smf.ols(formula, FRAME).fit()
    x, actual = peer.model.exog, get_statistics(model)
    vif = [outliers_influence.variance_inflation_factor(x, index) for index in range(1, x.shape[1])]
    np.testing.assert_allclose(get_terms(model)["vif"], [np.nan, *vif])
    assert actual["jarque_bera"] == pytest.approx(stats.jarque_bera(peer.resid).statistic)
    for name, robust in [("breusch_pagan_linear", False), ("koenker_linear", True)]:
        test = select_rows(model, "model_statistics", statistic=name)[["value", "p_value"]].iloc[0]
        np.testing.assert_allclose(test, diagnostic.het_breuschpagan(peer.resid, x, robust)[:2])
    residuals = model.tables["residuals"]
    np.testing.assert_allclose(residuals["fitted"], peer.fittedvalues)
    np.testing.assert_allclose(residuals["standardized_residual"], peer.get_influence().resid_studentized_internal)
    anova = select_rows(model, "model_tests", test="anova")[["df", "sum_of_squares", "statistic", "p_value"]]
    np.testing.assert_allclose(anova, anova_lm(peer)[["df", "sum_sq", "F", "PR(>F)"]].iloc[:-1])


@pytest.mark.parametrize("kind", ["hc0", "hc1", "hc3"])
def test_robust_standard_errors_equal_statsmodels(kind):
    peer = smf.ols("y ~ a + b", FRAME).fit(cov_type=kind.upper(), use_t=True)
    actual = get_terms(fit_grid_model("y ~ a + b", standard_errors=kind))
    np.testing.assert_allclose(actual[["std_error", "p_value"]], np.c_[peer.bse, peer.pvalues])


@pytest.mark.parametrize("outcome", ["log(size)", "log10(size)", "log2(size)"])
def test_a_percentage_effect_does_not_depend_on_the_base_of_the_logarithm(outcome):
    frame = FRAME.assign(size=np.exp(FRAME["y"]))
    expected = 100 * np.expm1(np.polyfit(frame["a"], frame["y"], 1)[0])
    np.testing.assert_allclose(
        get_terms(fit_grid_model(f"{outcome} ~ a", frame=frame))["percent_effect"], [np.nan, expected]
    )
    assert get_terms(fit_grid_model("size ~ a", frame=frame))["percent_effect"].isna().all()


@pytest.mark.parametrize(
    ("estimator", "peer", "peer_options", "keys"),
    [
        ("slx", spreg.OLS, {"slx_lags": 1}, {}),
        ("durbin", spreg.ML_Lag, {"slx_lags": 1, "epsilon": 1e-10, "spat_impacts": None}, {}),
        ("durbin_error", spreg.ML_Error, {"slx_lags": 1, "epsilon": 1e-10}, {}),
        ("gm_lag", spreg.GM_Lag, {"w_lags": 2}, {"options": {"gm_lag": {"instrument_lags": 2}}}),
        ("gm_lag", spreg.GM_Lag, {"robust": "white"}, {"standard_errors": "hc0"}),
        ("gm_error", spreg.GM_Error_Het, {}, {}),
    ],
)
def test_spatial_estimators_equal_spreg(estimator, peer, peer_options, keys):
    model, expected = fit_grid_model("y ~ a + b", estimator, **keys), fit_with_spreg(peer, **peer_options)
    # gm_error's numerical search stops within a tolerance.
    tolerance = 1e-4 if estimator == "gm_error" else 1e-6
    np.testing.assert_allclose(get_terms(model)["estimate"], expected.betas.ravel(), atol=tolerance)
    np.testing.assert_allclose(get_terms(model)["std_error"], expected.std_err, rtol=tolerance)
    if "w_lags" in peer_options:
        assert get_statistics(model)["anselin_kelejian"] == pytest.approx(expected.ak_test[0])


def compute_dense_impacts(beta, theta, rho):
    effects = np.linalg.solve(np.eye(N) - rho * W, beta * np.eye(N) + theta * W)
    return np.array([np.trace(effects), effects.sum() - np.trace(effects), effects.sum()]) / N


@pytest.mark.parametrize("estimator", ["slx", "lag", "durbin", "durbin_error", "gm_lag"])
def test_impacts_equal_the_means_of_the_dense_matrix_of_effects(estimator):
    model = fit_grid_model("y ~ a + b", estimator, lagged=["a"])
    estimates = get_terms(model)["estimate"]
    for term in "ab":
        expected = compute_dense_impacts(estimates[term], estimates.get(f"W_{term}", 0), estimates.get("rho", 0))
        np.testing.assert_allclose(select_rows(model, "impacts", term=term)["estimate"], expected, atol=1e-7)


def test_the_standard_errors_of_impacts_follow_from_spreg_s_covariance():
    peer = fit_with_spreg(spreg.ML_Lag, slx_lags=1, epsilon=1e-10, spat_impacts=None)
    parameters, covariance = peer.betas.ravel()[[1, 3, 5]], peer.vm[np.ix_([1, 3, 5], [1, 3, 5])]
    slopes = np.array(
        [
            (compute_dense_impacts(*(parameters + step)) - compute_dense_impacts(*(parameters - step))) / 2e-5
            for step in 1e-5 * np.eye(3)
        ]
    )
    actual = select_rows(fit_grid_model("y ~ a + b", "durbin"), "impacts", term="a")["std_error"]
    np.testing.assert_allclose(actual, np.sqrt(np.diag(slopes.T @ covariance @ slopes)), rtol=1e-5)


def test_a_scenario_goes_through_the_terms_with_their_first_scale_and_spills_over():
    scenario = Scenario({"a": "a + 3", "kind": "'r'"}, where="b > 1")
    model = fit_grid_model(
        "y ~ scale(a) + I(a^2) + kind + lag(a):b", "durbin", lagged=["scale(a)"], scenarios={"rise": scenario}
    )
    beta, selected, (a, b) = get_terms(model)["estimate"], FRAME["b"] > 1, FRAME[["a", "b"]].to_numpy().T
    step = 3.0 * selected
    direct = (beta["scale(a)"] * step + beta["W_scale(a)"] * W @ step) / a.std(ddof=1)
    direct += beta["I(a^2)"] * ((a + step) ** 2 - a**2) + beta["lag(a):b"] * b * (W @ step)
    direct += selected * (
        beta["kind[T.r]"] - FRAME["kind"].map({"p": 0, "q": beta["kind[T.q]"], "r": beta["kind[T.r]"]})
    )
    np.testing.assert_allclose(
        model.tables["scenarios"]["change"], np.linalg.solve(np.eye(N) - beta["rho"] * W, direct)
    )
    assert model.tables["scenarios"]["changed"].tolist() == selected.tolist()


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        (Scenario({"kind": "'z'"}), 'scenario s: no row has kind = "z"'),
        (Scenario({"b": -100}, tracts=["t00003"]), r"log\(b \+ 10\) would be undefined in t00003"),
        (Scenario({"kind": 1}), "kind holds text"),
        (Scenario({"a": 1}), 'no predictor reads "a"'),
    ],
)
def test_a_scenario_that_cannot_be_predicted_says_why(scenario, message):
    with pytest.raises(TractlineError, match=message):
        fit_grid_model("y ~ kind + log(b + 10)", scenarios={"s": scenario})


def test_a_lag_in_a_formula_is_over_the_rows_that_are_used():
    frame = FRAME.assign(size=np.exp(FRAME["a"]).mask(FRAME["noise"] > 1.5, 0))
    model = fit_grid_model("y ~ log(size) + lag(log(size))", frame=frame)
    assert len(model.exclusions) == (frame["size"] == 0).sum() > 0
    np.testing.assert_allclose(
        get_terms(model)["estimate"], get_terms(fit_grid_model("y ~ log(size)", "slx", frame=frame))["estimate"]
    )


@pytest.mark.parametrize("direction", ["both", "backward", "forward"])
def test_stepwise_finds_the_planted_terms_and_records_true_aics(direction):
    # The errors are unrelated to every term, so only the interaction has any effect.
    frame = FRAME.assign(y=FRAME["a"] * FRAME["b"] + smf.ols("y ~ a * b + noise + kind", FRAME).fit().resid / 2)
    model = fit_grid_model(
        "y ~ a * b + noise + kind", "stepwise", frame=frame, options={"stepwise": {"direction": direction}}
    )
    path, selected = model.tables["stepwise_path"], get_terms(model).index[1:]
    assert get_statistics(model)["aic"] == pytest.approx(smf.ols(" + ".join(["y ~ 1", *selected]), frame).fit().aic + 2)
    assert path.loc[path["chosen"], "aic"].is_monotonic_decreasing
    assert path["aic"].min() == pytest.approx(get_statistics(model)["aic"])
    if direction == "forward":
        assert "a:b" not in set(path.loc[path["step"] == 1, "term"])
    else:
        # a and b have no main effect, and are kept because their interaction is.
        assert list(selected) == ["a", "b", "a:b"]


@given(st.floats(0.001, 3))
def test_ridge_and_lasso_meet_the_conditions_of_their_optima(penalty):
    options = {name: {"penalty": penalty} for name in ("ridge", "lasso")}
    model, x = fit_grid_model("y ~ a + b + noise", *options, options=options), FRAME[["a", "b", "noise"]]
    for name in options:
        estimates = get_terms(model, name)["estimate"]
        errors, standard = FRAME["y"] - estimates["Intercept"] - x @ estimates[1:], estimates[1:] * x.std()
        gradient = errors @ x / x.std() / N
        expected = (
            standard if name == "ridge" else np.sign(standard).where(standard != 0, (gradient / penalty).clip(-1, 1))
        )
        np.testing.assert_allclose([errors.mean(), *gradient], [0, *penalty * expected], atol=1e-6)


def test_a_tuned_penalty_predicts_better_than_ols_with_many_irrelevant_terms():
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(N, 60)), FRAME.index).add_prefix("z")
    model = fit_grid_model(
        f"y ~ a + b + {' + '.join(noise)}", "ols", "ridge", "lasso", frame=FRAME.join(noise), folds=3
    )
    errors = model.tables["model_comparison"].set_index("estimator")["cv_rmse"]
    assert errors["lasso"] < errors["ridge"] < errors["ols"]
    assert get_terms(model, "lasso")["std_error"].isna().all() and "no valid standard errors" in model.notes[0]


def test_pcr_is_a_regression_on_scores_and_with_every_component_is_ols():
    from sklearn.decomposition import PCA

    x = FRAME[["a", "b", "noise"]]
    scores = pd.DataFrame(PCA(2).fit_transform((x - x.mean()) / x.std()), x.index, ["first", "second"])
    peer = smf.ols("y ~ first + second", scores.join(FRAME)).fit()
    two = fit_grid_model("y ~ a + b + noise", "pcr", options={"pcr": {"components": 2}})
    estimates = get_terms(two)["estimate"]
    np.testing.assert_allclose(estimates["Intercept"] + x @ estimates[1:], peer.fittedvalues)
    np.testing.assert_allclose(two.tables["component_coefficients"]["statistic"].abs(), peer.tvalues[1:].abs())
    every = fit_grid_model("y ~ a + b + noise", "ols", "pcr", options={"pcr": {"variance": 1}})
    np.testing.assert_allclose(*(get_terms(every, name)[["estimate", "std_error"]] for name in ("ols", "pcr")))


def test_cross_validation_equals_explicit_refits():
    model = fit_grid_model("y ~ a + b", "ols", "lag", folds=4)
    for name, labels in assign_folds(WEIGHTS, 4).items():
        errors = {"ols": [], "lag": []}
        for fold in range(4):
            training = fit_grid_model("y ~ a + b", *errors, frame=FRAME[labels != fold])
            for estimator, actual in errors.items():
                beta = get_terms(training, estimator)["estimate"]
                trend = beta["Intercept"] + FRAME[["a", "b"]] @ beta[["a", "b"]]
                actual += list(
                    (FRAME["y"] - np.linalg.solve(np.eye(N) - beta.get("rho", 0) * W, trend))[labels == fold]
                )
        for estimator, actual in errors.items():
            assert get_statistics(model, estimator)[name] == pytest.approx(np.sqrt(np.mean(np.square(actual))))
    blocks = assign_folds(WEIGHTS, 4)["spatial_cv_rmse"]
    assert (W * (blocks[:, None] == blocks)).sum() / N > 0.85


def test_nested_estimators_and_formulas_are_tested_against_each_other():
    model = fit_grid_model("y ~ a + b + kind", "ols", "slx", "lag", "error", "durbin", nested=["y ~ a"])
    test = select_rows(model, "model_tests", estimator="ols", test="f").iloc[0]
    peer = smf.ols("y ~ a + b + kind", FRAME).fit().compare_f_test(smf.ols("y ~ a", FRAME).fit())
    assert test[["statistic", "p_value", "df"]].tolist() == pytest.approx(peer)
    ratios = select_rows(model, "model_tests", estimator="durbin").set_index("against")
    assert ratios["df"].to_dict() == {"y ~ a": 6, "ols": 5, "slx": 1, "lag": 4, "error": 4}
    likelihood = model.tables["model_comparison"].set_index("estimator")["log_likelihood"]
    assert ratios.at["error", "statistic"] == pytest.approx(2 * (likelihood["durbin"] - likelihood["error"]))
    assert "error" not in set(
        fit_grid_model("y ~ a + b", "error", "durbin", lagged=["a"]).tables.get("model_tests", {"against": []})[
            "against"
        ]
    )
    with pytest.raises(TractlineError, match="not nested"):
        fit_grid_model("y ~ a", nested=["y ~ b"])


@pytest.mark.parametrize(
    ("values", "choice", "reason"),
    [
        ((1, 2, 9, 9), "ols", "Neither"),
        ((2, 8, 9, 1), "error", "Only the LM error"),
        ((20, 30, 9, 1), "lag", "only that for lag"),
        ((30, 20, 9, 12), "error", "Compare durbin"),
        ((20, 20, 2, 1), "lag", "the choice is weak"),
    ],
)
def test_the_lm_tests_suggest_a_model(values, choice, reason):
    names = ("lm_lag", "lm_error", "robust_lm_lag", "robust_lm_error")
    actual = suggest_estimator(
        {name: (value, stats.chi2.sf(value, 1)) for name, value in zip(names, values, strict=True)}
    )
    assert actual[0] == choice and reason in actual[1]


def test_no_estimator_depends_on_units_or_row_order():
    plain = fit_grid_model("y ~ a + b", *GLOBAL_ESTIMATORS).coefficients
    rescaled = FRAME.assign(a=FRAME["a"] * 1e8, b=FRAME["b"] + 1e4, y=FRAME["y"] * 1e-4 + 1).sample(
        frac=1, random_state=0
    )
    other = fit_grid_model("y ~ a + b", *GLOBAL_ESTIMATORS, frame=rescaled).coefficients
    units = plain["term"].str.removeprefix("W_").map({"a": 1e-12, "b": 1e-4, "rho": 1, "lambda": 1})
    for column in ("estimate", "std_error"):
        np.testing.assert_allclose(other[column] / units, plain[column].where(units.notna()), rtol=1e-4)


@pytest.mark.parametrize("estimator", GLOBAL_ESTIMATORS)
@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ a - 1", "y ~ a + one + kind + I(2 * a)"])
@pytest.mark.parametrize("size", [4, 7, 12])
def test_a_tiny_or_degenerate_model_gives_numbers_or_a_clear_error(estimator, formula, size):
    with contextlib.suppress(TractlineError):
        model = fit_grid_model(formula, estimator, frame=FRAME.assign(one=1).iloc[:size])
        assert np.isfinite(model.statistics["value"]).all() and np.isfinite(model.coefficients["estimate"]).all()
        assert model.coefficients["p_value"].notna().all() or ESTIMATORS[estimator].kind == "selecting"


def test_weights_that_link_every_row_to_every_other_give_a_clear_error():
    rows = FRAME.iloc[:9].assign(y=(FRAME["y"] > 2) * 1)
    for estimator in ("lag", "error", "durbin_error", "gm_lag"):
        with pytest.raises(TractlineError, match=f"^{estimator}: "):
            fit_model(rows, "y ~ kind - 1", build_test_weights(build_grid(9, 1), "knn", 8), estimator)


def test_the_registry_and_the_traits_name_the_same_estimators():
    assert list(FIT_FUNCTIONS) == list(ESTIMATORS)
    assert {*FOLD_FUNCTIONS, *REFIT_BUILDERS, *RESTRICTED_FUNCTIONS} <= {*GLOBAL_ESTIMATORS}


def test_a_local_estimator_receives_options_and_returns_tables(monkeypatch):
    def fit_neighbor_mean(design, weights, share):
        table = pd.DataFrame({"geoid": weights.geometries.index, "estimate": share * (weights.matrix @ design.y)})
        return Fit(
            design.y - table["estimate"].to_numpy(), {"share": share}, tables={"means": table}, notes=["a note."]
        )

    monkeypatch.setitem(ESTIMATORS, "mean", Estimator("local", ("means",)))
    monkeypatch.setitem(FIT_FUNCTIONS, "mean", fit_neighbor_mean)
    keys = {"regimes": "kind", "folds": 2, "scenarios": {"up": Scenario({"a": 1})}, "options": {"mean": {"share": 0.5}}}
    model = fit_grid_model("y ~ a", "ols", "mean", **keys)
    np.testing.assert_allclose(model.tables["means"]["estimate"], W @ FRAME["y"] / 2)
    assert set(model.coefficients["estimator"]) == {"ols"}
    assert model.notes == [
        'estimator "mean": a note.',
        "mean: fitted on the whole map, without regimes, folds, scenarios.",
    ]
    assert get_statistics(model, "mean")["n"] == N and len(model.tables["model_comparison"]) == 2


NONSPATIAL = ["ols", "stepwise", "ridge", "lasso", "pcr", "tobit"]


def test_ols_on_a_plain_data_frame_equals_statsmodels_and_has_no_spatial_diagnostics():
    frame = FRAME.reset_index(drop=True).sample(frac=1, random_state=0)
    frame.loc[3, "a"] = np.nan
    model, peer = fit_model(frame, "y ~ kind + a + b"), smf.ols("y ~ kind + a + b", frame).fit()
    np.testing.assert_allclose(get_terms(model)[["estimate", "std_error"]], np.c_[peer.params, peer.bse])
    assert get_statistics(model).filter(regex="moran|lm_").empty and "jarque_bera" in get_statistics(model)
    assert model.tables["model_comparison"][["moran_i", "suggested"]].isna().all(axis=None)
    assert model.exclusions.to_numpy().tolist() == [[3, "a is missing"]]
    assert model.weights is None and "neighbors" not in model.tables and "kind[T.q]" in repr(model)


@pytest.mark.parametrize(
    ("estimators", "regimes"), [(NONSPATIAL, None), (["ridge"], Regimes("kind", separate=True)), (["ols"], "kind")]
)
def test_nonspatial_results_do_not_depend_on_weights(estimators, regimes):
    survey = Survey.of(FRAME, pd.DataFrame({"a": 0.3}, FRAME.index))
    keys = dict(regimes=regimes, folds=3, residuals_by="b > 0", scenarios={"up": Scenario({"a": 1})}, survey=survey)
    actual, expected = (fit_model(FRAME, "y ~ a + b", weights, estimators, **keys) for weights in (None, WEIGHTS))
    for table in ("coefficients", "residuals", "residual_groups", "scenarios"):
        pd.testing.assert_frame_equal(actual.tables[table], expected.tables[table])
    comparison = actual.tables["model_comparison"]
    assert comparison["cv_rmse"].equals(expected.tables["model_comparison"]["cv_rmse"])
    assert comparison["spatial_cv_rmse"].isna().all()


@pytest.mark.parametrize(
    ("formula", "keys"),
    [
        *(("y ~ a", {"estimators": name}) for name in CONTINUOUS_ESTIMATORS if name not in NONSPATIAL),
        ("y ~ lag(a)", {}),
        ("y ~ a", {"correlogram": True}),
        ("y ~ a", {"estimators": "lag", "regimes": Regimes("kind", separate=True), "where": "b > -1"}),
    ],
)
def test_a_spatial_method_on_a_plain_data_frame_raises_an_error(formula, keys):
    with pytest.raises(TractlineError, match=r"needs geometry or weights\. Pass a GeoDataFrame"):
        fit_model(FRAME, formula, **keys)


@pytest.mark.parametrize("kind", ["queen", "rook"])
def test_weights_may_be_a_name_or_a_libpysal_object(kind):
    tracts = build_grid(14, 14).to_frame().join(FRAME)
    graph = Graph.build_contiguity(tracts, rook=kind == "rook")
    expected = fit_model(tracts, "y ~ a + b", spatial_weights(tracts, kind), "lag").coefficients
    for frame, weights in [(tracts, kind), (tracts, graph), (FRAME, graph), (FRAME[::-1], graph.to_W())]:
        pd.testing.assert_frame_equal(fit_model(frame, "y ~ a + b", weights, "lag").coefficients, expected)


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_moment_estimators_print_nothing(capsys):
    fit_grid_model("y ~ a + b", "gm_lag", "gm_error")
    assert capsys.readouterr().out == ""


def test_gm_lag_without_an_intercept_equals_dense_two_stage_least_squares():
    x, y = FRAME[["a", "b"]].to_numpy(), FRAME["y"].to_numpy()
    z, h = np.c_[x, W @ y], np.c_[x, W @ x]
    projected = h @ np.linalg.lstsq(h, z)[0]
    estimates = np.linalg.lstsq(projected, y)[0]
    variances = np.mean((y - z @ estimates) ** 2) * np.diag(np.linalg.inv(projected.T @ projected))
    actual = get_terms(fit_grid_model("y ~ a + b - 1", "gm_lag"))[["estimate", "std_error"]]
    np.testing.assert_allclose(actual, np.c_[estimates, np.sqrt(variances)])


def test_gm_error_adds_no_intercept_to_the_formula():
    actual = get_terms(fit_grid_model("y ~ a + b + one - 1", "gm_error", frame=FRAME.assign(one=1)))
    expected = fit_with_spreg(spreg.GM_Error_Het)
    np.testing.assert_allclose(actual["estimate"], expected.betas.ravel()[[1, 2, 0, 3]], atol=1e-4)
    assert list(get_terms(fit_grid_model("y ~ a - 1", "gm_error")).index) == ["a", "lambda"]
