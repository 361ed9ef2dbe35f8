"""Fixed effects, regimes and row filters."""

import contextlib
import io

import numpy as np
import pandas as pd
import pytest
import spreg
import statsmodels.formula.api as smf
from scipy import stats

from tests.support.helpers import as_libpysal
from tests.support.peers import get_statistics, get_terms, select_rows
from tests.support.regression_data import FRAME, WEIGHTS, fit_grid_model
from tractline.errors import TractlineError
from tractline.methods import Regimes, Scenario


def get_chow_tests(model):
    return select_rows(model, "model_tests", test="chow").fillna({"term": "joint"}).set_index("term")


@pytest.mark.parametrize(
    ("estimator", "separate", "peer", "keys"),
    [
        ("ols", False, spreg.OLS_Regimes, {"regime_err_sep": False}),
        ("ols", True, spreg.OLS_Regimes, {"regime_err_sep": True}),
        ("lag", False, spreg.ML_Lag_Regimes, {"epsilon": 1e-10, "spat_impacts": None}),
    ],
)
def test_regimes_and_their_chow_tests_equal_spreg(estimator, separate, peer, keys):
    model = fit_grid_model("y ~ a + b", estimator, regimes=Regimes("kind", separate))
    with contextlib.redirect_stdout(io.StringIO()):
        w = as_libpysal(WEIGHTS.to_table(), WEIGHTS.ids)
        expected = peer(FRAME[["y"]].to_numpy(), FRAME[["a", "b"]].to_numpy(), list(FRAME["kind"]), w=w, **keys)
    actual = model.coefficients.sort_values("regime", kind="stable")[["estimate", "std_error"]]
    np.testing.assert_allclose(actual, np.c_[expected.betas, np.sqrt(np.diag(expected.vm))], atol=1e-6)
    statistics, _ = np.transpose([expected.chow.joint, *expected.chow.regi])
    tests = get_chow_tests(model)
    df = FRAME["kind"].value_counts().min() - 3 if separate else len(FRAME) - len(expected.betas)
    p_values = stats.f.sf(statistics * (df / len(FRAME) if estimator == "lag" else 1) / tests["df"], tests["df"], df)
    np.testing.assert_allclose(tests[["statistic", "p_value"]], np.c_[statistics, p_values], 1e-5)


@pytest.mark.parametrize("estimator", ["ols", "error"])
def test_the_joint_tests_of_pooled_regimes_have_one_p_value(estimator):
    tests = select_rows(fit_grid_model("noise ~ a", estimator, regimes="kind"), "model_tests", against="no regimes")
    p_values = tests["p_value"][tests["term"].isna()]
    assert len(p_values) >= 2 and p_values.tolist() == pytest.approx([p_values.iloc[0]] * len(p_values))


def test_a_separate_regime_equals_the_model_of_its_rows():
    model = fit_grid_model("y ~ a + b", "durbin", regimes=Regimes("noise > 0", separate=True))
    alone = fit_grid_model("y ~ a + b", "durbin", where="noise > 0")
    for table in ("coefficients", "impacts", "residuals"):
        subset = select_rows(model, table, regime="1").reset_index(drop=True)
        pd.testing.assert_frame_equal(subset.drop(columns="regime"), alone.tables[table].drop(columns="regime"))
    assert set(alone.exclusions["reason"]) == {"it does not meet noise > 0"}
    sides = model.tables["neighbors"][["geoid", "neighbor"]].map((FRAME["noise"] > 0).get)
    assert (sides["geoid"] == sides["neighbor"]).all()
    assert get_chow_tests(model).at["joint", "df"] == 6 and "rho" in get_chow_tests(model).index


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
def test_the_joint_chow_test_equals_the_f_test_when_a_term_is_constant_in_a_regime():
    frame = FRAME.assign(b=FRAME["b"].mask(FRAME["kind"] == "p", 7.0))
    model = fit_grid_model("y ~ a + b", frame=frame, regimes="kind")
    f, _, df = smf.ols("y ~ kind * (a + b)", frame).fit().compare_f_test(smf.ols("y ~ a + b", frame).fit())
    assert get_chow_tests(model).loc["joint", ["statistic", "df"]].tolist() == pytest.approx([f * df, df])
    # The intercept of p also absorbs b, so it is not compared with the others.
    assert get_chow_tests(model)["df"].to_dict() == {"joint": 5, "Intercept": 1, "a": 2, "b": 1}
    assert model.notes == ['b is constant or follows from earlier terms in regime "p", so it was dropped.']


@pytest.mark.parametrize("separate", [False, True])
def test_regimes_that_cannot_be_tested_get_a_reason_instead_of_p_values(separate):
    model = fit_grid_model(
        "y ~ a", regimes=Regimes(FRAME["y"] > 2, separate, untestable="they were found from the outcome.")
    )
    tests = select_rows(model, "model_tests", against="no regimes")
    assert set(tests["test"]) == {"chow", "f", "likelihood_ratio"} and tests["statistic"].notna().all()
    assert tests["p_value"].isna().all() and set(tests["note"]) == {"they were found from the outcome."}


@pytest.mark.parametrize("regimes", ["quantiles(y, 2)", Regimes(FRAME["kind"], found_from=["a", "y"])])
@pytest.mark.parametrize("outcome", ["scale(y)", "I(y - b)"])
def test_regimes_that_were_found_from_the_outcome_have_no_p_values(regimes, outcome):
    tests = get_chow_tests(fit_grid_model(f"{outcome} ~ a", regimes=regimes))
    assert tests["p_value"].isna().all() and tests["note"].str.contains("found from the outcome").all()


def test_a_regime_too_small_to_fit_is_left_out_and_recorded():
    labels = FRAME["kind"].mask(np.arange(len(FRAME)) < 3, "tiny").drop("t00009")
    model = fit_grid_model("y ~ scale(a) + b", regimes=Regimes(labels))
    reasons = dict.fromkeys(FRAME.index[:3], 'regime "tiny" has 3 rows, and needs 5') | {"t00009": "it has no regime"}
    assert dict(model.exclusions.to_numpy()) == reasons
    rest = fit_grid_model("y ~ scale(a) + b", frame=FRAME.drop(list(reasons)), regimes="kind")
    pd.testing.assert_frame_equal(model.coefficients, rest.coefficients)


@pytest.mark.parametrize("separate", [False, True])
def test_a_scenario_uses_each_regime_s_coefficient(separate):
    model = fit_grid_model("y ~ a", regimes=Regimes("kind", separate), scenarios={"up": Scenario({"a": "a + 2"})})
    slopes = select_rows(model, "coefficients", term="a").set_index("regime")["estimate"]
    change = model.tables["scenarios"].set_index("geoid")["change"].sort_index()
    np.testing.assert_allclose(change, 2 * FRAME["kind"].map(slopes))


def test_fixed_effects_equal_dummies_and_absorb_a_term_that_is_constant_within_groups():
    frame = FRAME.assign(level=FRAME["kind"].map({"p": 1, "q": 5, "r": 2}))
    model = fit_grid_model("y ~ a + level", "ols", "lag", frame=frame, fixed_effects="kind")
    peer = smf.ols("y ~ 0 + kind + a", frame).fit()
    pd.testing.assert_series_equal(get_terms(model, "ols")["estimate"], peer.params, check_names=False)
    np.testing.assert_allclose(get_terms(model, "ols")["std_error"], peer.bse)
    assert get_statistics(model, "ols")["r2"] == pytest.approx(peer.rsquared)
    assert get_terms(model, "lag")["estimate"]["rho"] == pytest.approx(
        get_terms(fit_grid_model("y ~ kind + a", "lag"))["estimate"]["rho"]
    )
    assert [note.split()[0] for note in model.notes] == ["level"]


def test_a_block_whose_fixed_effect_was_never_seen_is_predicted_from_the_others():
    frame = FRAME.assign(y=FRAME["y"] + 1000, cell=np.arange(len(FRAME)) // 2)
    assert (
        get_statistics(fit_grid_model("y ~ a", frame=frame, fixed_effects="cell", folds=4))["spatial_cv_rmse"]
        < 1.2 * frame["y"].std()
    )


def test_quantile_groups_are_closed_on_the_right():
    frame = FRAME.assign(rank=np.arange(len(FRAME)) // 20)
    actual = (
        fit_grid_model("y ~ a", frame=frame, regimes="quantiles(rank, 3)").tables["residuals"]["regime"].astype(int)
    )
    assert actual.tolist() == (pd.qcut(frame["rank"], 3, labels=False) + 1).tolist()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"regimes": "b"}, "two regimes or more. Of 196, 196 cannot be fitted"),
        ({"regimes": "b > 100"}, "two regimes or more"),
        ({"regimes": "county()"}, 'county\\(\\) needs census identifiers, and "t00000" is not one'),
        ({"where": "b"}, '"b" is not true or false'),
        ({"where": "b > 100"}, "only 0 of 196 rows can be used.*it does not meet b > 100"),
        ({"fixed_effects": "b"}, "the model has 197 terms"),
        ({"residuals_by": ["knd"]}, 'unknown variable "knd". Did you mean "kind"'),
        ({"lagged": ["aa"]}, 'lagged: the formula has no term "aa"'),
        ({"folds": 500}, "folds must be from 2"),
        ({"correlogram": [500]}, "correlogram: 500 nearest neighbors need more"),
        ({"residuals_by": ["b"]}, "this gives 196 groups"),
        ({"nested": ["b ~ a"]}, "its outcome differs"),
    ],
)
def test_settings_that_are_invalid_for_the_rows_raise_an_error(keys, message):
    with pytest.raises(TractlineError, match=message):
        fit_grid_model("y ~ a", "slx", **keys)


def test_a_local_estimator_says_that_it_takes_no_regimes():
    assert (
        "gwr: fitted on the whole map, without regimes." in fit_grid_model("y ~ a", "ols", "gwr", regimes="kind").notes
    )


def test_codes_of_digits_are_categories():
    coded = fit_grid_model(
        "y ~ a + kind", frame=FRAME.assign(kind=FRAME["kind"].map({"p": "01001", "q": "01003", "r": "01005"}))
    )
    np.testing.assert_allclose(coded.coefficients["estimate"], fit_grid_model("y ~ a + kind").coefficients["estimate"])


def test_a_special_value_in_a_notebook_s_frame_is_missing():
    model = fit_grid_model("y ~ a", frame=FRAME.assign(a=FRAME["a"].mask(FRAME.index == "t00003", -666666666)))
    assert model.exclusions.to_numpy().tolist() == [["t00003", "a is missing"]]
