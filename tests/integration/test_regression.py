"""Formulas, row selection and the maximum-likelihood estimators."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar

from tests.support.helpers import as_libpysal, build_grid, build_test_weights, simulate_state
from tests.support.peers import assert_equals_spreg
from tractline.errors import TractlineError
from tractline.methods.regression.determinant import SpatialFilter
from tractline.methods.regression.model import fit_model
from tractline.methods.weights import build_weights, prepare_geometries

ALL = ["ols", "lag", "error"]


@pytest.fixture(scope="module")
def geometries():
    return prepare_geometries(simulate_state(2020)[1].set_index("GEOID").geometry)


def simulate_lag_model(weights, rho, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(len(weights.ids), 2)), index=weights.ids, columns=["a", "b"])
    signal = 1 + 2 * frame["a"] - frame["b"] + rng.normal(size=len(frame))
    return frame.assign(y=np.linalg.solve(np.eye(len(frame)) - rho * weights.matrix.toarray(), signal))


@pytest.fixture
def small():
    weights = build_test_weights(build_grid(8, 8))
    return simulate_lag_model(weights, 0.3), weights


def get_estimates(model, estimator="ols"):
    return model.coefficients.query("estimator == @estimator").set_index("term")["estimate"]


@pytest.mark.parametrize(("kind", "k"), [("queen", None), ("knn", 5)])
@pytest.mark.parametrize("rho", [-0.5, 0.0, 0.6, 0.95])
def test_every_estimator_equals_spreg(geometries, kind, k, rho):
    weights = build_weights(geometries, kind, k)
    frame = simulate_lag_model(weights, rho)
    model = fit_model(frame, "y ~ a + b", weights, ALL)
    w = as_libpysal(weights.to_table(), frame.index)
    assert_equals_spreg(model.coefficients, model.statistics, frame["y"], frame[["a", "b"]], w)


@pytest.mark.parametrize(("kind", "k"), [("rook", None), ("knn", 3)])
@pytest.mark.parametrize("rho", [-0.9, 0.0, 0.0009, 0.002, 0.5, 0.999])
def test_sparse_traces_equal_dense_ones(geometries, kind, k, rho):
    spatial = SpatialFilter(build_weights(geometries, kind, k))
    w = spatial.w.toarray()
    b = np.eye(len(w)) - rho * w
    g = w @ np.linalg.inv(b)
    assert spatial.compute_log_determinant(rho) == pytest.approx(np.linalg.slogdet(b)[1], abs=1e-9)
    margin = 1 - abs(rho)
    actual = [
        *spatial.compute_traces(rho, margin),
        spatial.compute_gram_trace(rho, margin),
        spatial.compute_cross_trace(rho, margin),
    ]
    expected = [np.trace(g), np.trace(g @ g), (g * g).sum(), np.trace((w + w.T) @ g)]
    assert actual == pytest.approx(expected, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("rho", [-0.9, -0.001, 0.0, 0.002, 0.5, 0.999])
def test_the_gram_trace_of_a_large_symmetric_graph_equals_the_dense_one(monkeypatch, geometries, rho):
    monkeypatch.setattr("tractline.methods.regression.determinant.MAX_EXACT_ROWS", 1)
    for weights in (build_weights(geometries, "rook"), build_weights(geometries, "knn", 5, symmetric=True)):
        w = weights.matrix.toarray()
        expected = np.sum((w @ np.linalg.inv(np.eye(len(w)) - rho * w)) ** 2)
        assert SpatialFilter(weights).compute_gram_trace(rho, 1 - abs(rho)) == pytest.approx(expected, rel=1e-5)


def test_rho_may_lie_below_minus_one(geometries):
    weights = build_weights(geometries, "knn", 12)
    frame, w = simulate_lag_model(weights, -1.8), weights.matrix.toarray()
    x = np.c_[np.ones(len(w)), frame[["a", "b"]]]

    def compute_dense_loss(rho):
        b = np.eye(len(w)) - rho * w
        return len(w) / 2 * np.log(np.linalg.lstsq(x, b @ frame["y"])[1][0]) - np.linalg.slogdet(b)[1]

    expected = minimize_scalar(compute_dense_loss, bounds=(-2.5, 0), options={"xatol": 1e-9}).x
    assert expected < -1.5
    assert get_estimates(fit_model(frame, "y ~ a + b", weights, ["lag"]), "lag")["rho"] == pytest.approx(
        expected, abs=1e-6
    )


def test_results_ignore_row_order_and_the_scale_of_a_predictor(small):
    frame, weights = small
    plain = fit_model(frame, "y ~ a + b", weights, ALL).coefficients
    rescaled = frame.assign(a=frame["a"] * 1e9, b=frame["b"] + 1e5).sample(frac=1, random_state=0)
    other = fit_model(rescaled, "y ~ a + b", weights, ALL).coefficients
    slopes = plain["term"] != "Intercept"
    np.testing.assert_allclose(other["statistic"][slopes], plain["statistic"][slopes], rtol=1e-5)


def test_terms_are_named_as_in_the_formula_and_equal_hand_built_columns(small):
    frame, weights = small
    frame = frame.assign(kind=np.tile(["x", "z"], 32), level=np.repeat([1, 2], 32), **{"my size": np.arange(1.0, 65)})
    formula = "y ~ scale(a) + I(b^2) + log(`my size`) + kind + C(level) + a:b"
    columns = {
        "Intercept": 1.0,
        "scale(a)": (frame["a"] - frame["a"].mean()) / frame["a"].std(ddof=1),
        "I(b^2)": frame["b"] ** 2,
        "log(`my size`)": np.log(frame["my size"]),
        "kind[T.z]": frame["kind"] == "z",
        "C(level)[T.2]": frame["level"] == 2,
        "a:b": frame["a"] * frame["b"],
    }
    expected = np.linalg.lstsq(pd.DataFrame(columns).astype(float), frame["y"])[0]
    assert get_estimates(fit_model(frame, formula, weights)).to_dict() == pytest.approx(
        dict(zip(columns, expected, strict=True))
    )


@pytest.mark.parametrize(
    ("term", "column"),
    [("I(a + 2 * b^2)", "a + 2 * b**2"), ("I((a + b)^2)", "(a + b)**2"), ("{a>0 & b>0}", "(a > 0) & (b > 0)")],
)
def test_operators_in_a_term_bind_as_in_r(small, term, column):
    frame, weights = small
    slope = get_estimates(fit_model(frame, f"y ~ {term}", weights)).iloc[1]
    assert slope == pytest.approx(np.polyfit(frame.eval(column).astype(float), frame["y"], 1)[0])


def test_unusable_rows_are_excluded_and_the_rest_are_fitted_alone(small):
    frame, weights = small
    frame["size"] = np.arange(64.0)
    frame.loc["t00009", "a"] = np.nan
    frame.loc["water"] = 1.0
    model = fit_model(frame, "y ~ scale(a) + log(size)", weights, ALL)
    reasons = {"t00000": "log(size) is undefined", "t00009": "a is missing", "water": "it has no geometry"}
    assert dict(model.exclusions.to_numpy()) == reasons
    rest = frame.drop(list(reasons))
    alone = fit_model(rest, "y ~ scale(a) + log(size)", build_test_weights(build_grid(8, 8)[rest.index]), ALL)
    pd.testing.assert_frame_equal(model.coefficients, alone.coefficients)


def test_an_aliased_term_is_dropped_and_reported(small):
    frame, weights = small
    model = fit_model(frame.assign(c=frame["a"] - frame["b"], d=7), "y ~ a + b + c + scale(d)", weights, ALL)
    pd.testing.assert_frame_equal(model.coefficients, fit_model(frame, "y ~ a + b", weights, ALL).coefficients)
    assert [note.split()[0] for note in model.notes] == ["c", "scale(d)"]


def test_a_model_of_the_mean_alone_has_no_robust_tests(small):
    model = fit_model(small[0], "y ~ 1", small[1], ALL)
    assert get_estimates(model)["Intercept"] == pytest.approx(small[0]["y"].mean())
    assert "robust_lm_lag" not in set(model.statistics["statistic"]) and model.statistics["value"].notna().all()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("one ~ a", "is the same in every row"),
        ("y ~ I(2 * y)", "give the outcome exactly"),
        ("y ~ C(a)", "the model has 64 terms"),
        ("y ~ log(-one)", r"only 0 of 64 rows can be used.*In 64, log\(-one\) is undefined"),
        ("y ~ messy", 'holds both numbers and text, such as "unknown"'),
        ("C(one) ~ a", "must be numbers"),
        ("y ~ 0", "no predictor"),
    ],
)
def test_a_model_that_cannot_be_fitted_says_why(small, formula, message):
    frame = small[0].assign(one=1.0, messy=["unknown", *map(str, range(63))])
    with pytest.raises(TractlineError, match=message):
        fit_model(frame, formula, small[1])


def test_a_notebook_s_options_are_validated_like_those_of_the_project_file():
    weights = build_test_weights(build_grid(8, 8))
    frame = simulate_lag_model(weights, 0.3)
    ks = fit_model(frame, "y ~ a", weights, correlogram=True).tables["correlogram"]["k"]
    assert ks.tolist() == [1, 6, 11, 16, 21, 26, 31, 36, 41, 46]
    assert "W_scale(a)" in get_estimates(fit_model(frame, "y ~ scale(a) + b", weights, "slx", lagged="scale(a)"), "slx")
    with pytest.raises(TractlineError, match=r"folds must be from 2 to 64, .* not 1"):
        fit_model(frame, "y ~ a", weights, folds=1)
    with pytest.raises(TractlineError, match=r'ridge has no option "penalti"\. Did you mean "penalty"'):
        fit_model(frame, "y ~ a", weights, ["ridge"], options={"ridge": {"penalti": 1}})
