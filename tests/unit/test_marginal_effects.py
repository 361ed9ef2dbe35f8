"""Average marginal effects, against derivatives, impacts, refits and a spatially smooth placebo."""

import numpy as np
import pytest

from tests.support.regression_data import FRAME, WEIGHTS, N, W, fit_grid_model
from tractline.methods import fit_model
from tractline.methods.regression.jackknife import assign_blocks

POSITIVE = FRAME.assign(income=np.exp(FRAME["a"] / 2))


def get_effects(model):
    return model.tables["marginal_effects"].set_index("variable")


def test_the_effect_is_the_mean_derivative_through_every_term():
    model = fit_grid_model("y ~ log(income) + I(log(income)^2) + b * C(kind) + b:noise", frame=POSITIVE)
    beta, income = model.coefficients.set_index("term")["estimate"], POSITIVE["income"]
    slopes = (beta["log(income)"] + 2 * beta["I(log(income)^2)"] * np.log(income)) / income
    by_kind = FRAME["kind"].map({"p": 0, "q": beta["b:C(kind)[T.q]"], "r": beta["b:C(kind)[T.r]"]})
    b_slopes = beta["b"] + by_kind + beta["b:noise"] * FRAME["noise"]
    expected = {"income": slopes.mean(), "b": b_slopes.mean(), "noise": beta["b:noise"] * FRAME["b"].mean()}
    assert get_effects(model)["estimate"].to_dict() == pytest.approx(expected, rel=1e-6)
    assert get_effects(model)["positive_share"]["noise"] == np.mean(beta["b:noise"] * FRAME["b"] > 0)


@pytest.mark.parametrize("estimator", ["lag", "durbin", "durbin_error", "slx"])
def test_the_effect_in_a_spatial_model_is_its_total_impact(estimator):
    model = fit_grid_model("y ~ a + b", estimator)
    totals = model.tables["impacts"].query("effect == 'total'")
    np.testing.assert_allclose(get_effects(model)["estimate"], totals["estimate"])
    assert (get_effects(model)["std_error"].to_numpy() >= totals["std_error"] * (1 - 1e-9)).all()


def test_the_standard_error_equals_that_of_refits():
    frame = FRAME.assign(smooth=np.linalg.solve(np.eye(N) - 0.9 * W, FRAME["noise"]))
    x, y, blocks = np.column_stack([np.ones(N), frame["smooth"]]), frame["y"].to_numpy(), assign_blocks(WEIGHTS.points)
    slopes = [np.linalg.lstsq(np.delete(x, block, 0), np.delete(y, block))[0][1] for block in blocks]
    slopes.append(np.linalg.lstsq(np.column_stack([x, np.isin(range(N), np.concatenate(blocks[:4]))]), y)[0][1])
    effect = get_effects(fit_grid_model("y ~ smooth", frame=frame)).loc["smooth"]
    assert effect["std_error"] == pytest.approx(np.linalg.norm(np.subtract(slopes, effect["estimate"])))


def test_an_effect_that_the_model_does_not_determine_has_no_row_or_no_test():
    frame = FRAME.assign(twice=2 * FRAME["noise"], corner=1.0 * np.isin(range(N), assign_blocks(WEIGHTS.points)[0][:9]))
    model = fit_grid_model("y ~ a + I(a > 0) + b + noise + twice + corner", "ols", "lasso", frame=frame)
    table = model.tables["marginal_effects"].set_index(["estimator", "variable"])
    assert table.loc["ols", "method"].to_dict() == {"b": "block_jackknife", "corner": "none"}
    assert table.loc["lasso", "p_value"].isna().all()
    assert "marginal_effects" not in fit_model(FRAME, "y ~ a").tables


def test_a_spatial_lag_of_a_dropped_term_keeps_the_effects_of_the_others():
    model = fit_grid_model("y ~ a + b", "slx", frame=FRAME.assign(b=1.0))
    assert get_effects(model).index.tolist() == ["a"]


def test_a_smooth_placebo_is_seldom_significant():
    rng, spread, p_values = np.random.default_rng(0), np.linalg.inv(np.eye(N) - 0.9 * W), []
    for _ in range(30):
        model = fit_grid_model(
            "y ~ a", frame=FRAME.assign(y=spread @ rng.normal(size=N), a=spread @ rng.normal(size=N))
        )
        p_values.append([model.coefficients["p_value"][1], get_effects(model)["p_value"]["a"]])
    classical, adjusted = np.mean(np.less(p_values, 0.05), axis=0)
    assert adjusted <= 0.1 < 0.3 < classical
