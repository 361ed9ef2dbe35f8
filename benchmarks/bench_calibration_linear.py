"""How often the global linear models' 5% tests reject a true hypothesis, and their 95% intervals cover the truth."""

from functools import cache

import numpy as np
import pandas as pd

from benchmarks.bench_calibration_regression import load_region
from benchmarks.calibration import CONSERVATIVE_5, INTERVAL_95, TEST_5, measure_rates
from tractline.errors import TractlineError
from tractline.methods import Regimes, fit_model

MAPS = {"Athens (46)": "Athens", "Madison, Little Rock (217)": "Madison|Little Rock"}
#: No method was chosen or tuned on this map.
HELD_OUT_MAPS = {"Iowa City (24)": "Iowa City"}
FORMULA = "y ~ log_income + placebo"
#: The slope of `log_income` and of its spatial lag, and the value of rho or lambda, where the truth has them.
SLOPE, LAG_SLOPE, AUTOCORRELATION = 1.0, 0.5, 0.5
#: The estimators that are correctly specified for each truth.
ESTIMATORS = {
    "independent": ["ols", "slx", "lag", "error", "durbin"],
    "lag": ["lag", "gm_lag"],
    "error": ["error", "gm_error"],
    "durbin": ["durbin"],
    "durbin_error": ["durbin_error"],
}
#: The tests in `model_statistics` that are valid in large samples only, and reject less often in small ones.
CONSERVATIVE_STATISTICS = ("jarque_bera", "breusch_pagan", "breusch_pagan_linear")


@cache
def build_filter(region):
    """Return a region's weights matrix W, and the inverse of I - `AUTOCORRELATION` x W."""
    matrix = load_region(region)[1].matrix.toarray()
    return matrix, np.linalg.inv(np.eye(len(matrix)) - AUTOCORRELATION * matrix)


def draw_tracts(rng, region, truth):
    """Return real log incomes, a smooth placebo and an outcome, and the true mean impacts of log income."""
    tracts, (matrix, spread) = load_region(region)[0], build_filter(region)
    identity, income = np.eye(len(tracts)), np.log(tracts["income"] / tracts["income"].median()).to_numpy()
    effects = SLOPE * identity + (LAG_SLOPE * matrix if truth.startswith("durbin") else 0)
    if truth in ("lag", "durbin"):
        effects = spread @ effects
    errors = (identity if truth == "independent" else spread) @ rng.normal(0, 0.3, len(tracts))
    columns = {"log_income": income, "placebo": spread @ rng.normal(size=len(tracts)), "y": effects @ income + errors}
    direct, total = effects.trace() / len(tracts), effects.sum() / len(tracts)
    return pd.DataFrame(columns, tracts.index), {"direct": direct, "indirect": total - direct, "total": total}


def simulate_intervals(rng, region, run, truth):
    """Fit the estimators that `truth` satisfies."""
    tracts, impacts = draw_tracts(rng, region, truth)
    try:
        model = fit_model(tracts, FORMULA, load_region(region)[1], ESTIMATORS[truth])
    except TractlineError:
        # On a small map, a GM estimate can reach its limit. That is an error, so the run has no GM result to count.
        model = fit_model(tracts, FORMULA, load_region(region)[1], [truth])
    for row in model.coefficients.itertuples():
        if row.term in ("rho", "lambda") and pd.notna(row.low):
            yield f"{row.estimator}: {row.term}", INTERVAL_95, row.low <= AUTOCORRELATION <= row.high
        elif row.term == "log_income":
            yield f"{row.estimator}: slope", INTERVAL_95, row.low <= SLOPE <= row.high
        elif row.term == "placebo":
            yield f"{row.estimator}: placebo", TEST_5, row.p_value < 0.05
    if "impacts" in model.tables:
        for row in model.tables["impacts"].itertuples():
            if row.term == "log_income":
                is_covered = row.low <= impacts[row.effect] <= row.high
                yield f"{row.estimator}: {row.effect} impact", INTERVAL_95, is_covered
            elif row.effect == "total":
                yield f"{row.estimator}: placebo's total impact", TEST_5, row.p_value < 0.05
    tests = model.statistics.dropna(subset="p_value")
    for row in tests.query("statistic in ('lm_residual', 'anselin_kelejian')").itertuples():
        yield f"{row.estimator}: {row.statistic}", TEST_5, row.p_value < 0.05


def simulate_null(rng, region, run):
    """Fit independent errors, for which every residual test and every test against a special case has a true null."""
    tracts, _ = draw_tracts(rng, region, "independent")
    model = fit_model(tracts, FORMULA, load_region(region)[1], ESTIMATORS["independent"])
    for row in model.coefficients.itertuples():
        if row.estimator == "ols" and row.term == "log_income":
            yield "ols: slope", INTERVAL_95, row.low <= SLOPE <= row.high
        elif row.estimator in ("ols", "slx") and row.term == "placebo":
            yield f"{row.estimator}: placebo", TEST_5, row.p_value < 0.05
    for row in model.tables["impacts"].query("estimator == 'slx' and effect == 'indirect'").itertuples():
        yield "slx: indirect impacts", TEST_5, row.p_value < 0.05
    for row in model.statistics.dropna(subset="p_value").itertuples():
        is_residual_test = row.estimator == "ols" and row.statistic != "f"
        if is_residual_test or row.statistic in ("wald", "likelihood_ratio"):
            goal = CONSERVATIVE_5 if row.statistic in CONSERVATIVE_STATISTICS else TEST_5
            yield f"{row.estimator}: {row.statistic}", goal, row.p_value < 0.05
    for row in model.tables["model_tests"].itertuples():
        if row.test == "anova":
            if row.estimator == "ols" and row.term == "placebo":
                yield "ols: anova", TEST_5, row.p_value < 0.05
        else:
            yield f"{row.test} against an estimator", TEST_5, row.p_value < 0.05


def simulate_nested(rng, region, run):
    model = fit_model(draw_tracts(rng, region, "independent")[0], FORMULA, None, ["ols"], nested=["y ~ log_income"])
    for row in model.tables["model_tests"].query("test != 'anova'").itertuples():
        yield f"ols: {row.test} against a formula", TEST_5, row.p_value < 0.05


def simulate_regimes(rng, region, run, truth="independent", separate=False):
    """Split a map with one set of coefficients into its east and west."""
    tracts, weights = draw_tracts(rng, region, truth)[0], load_region(region)[1]
    east = pd.Series(weights.points[:, 0] > np.median(weights.points[:, 0]), weights.ids)
    estimators = ["ols"] if separate else ["ols", "lag", "error"] if truth == "independent" else [truth]
    model = fit_model(tracts, FORMULA, weights, estimators, regimes=Regimes(east, separate))
    for row in model.tables["model_tests"].query("against == 'no regimes'").dropna(subset="p_value").itertuples():
        scope = ", one term" if pd.notna(row.term) else ""
        yield f"{row.estimator}: {row.test}{scope}", TEST_5, row.p_value < 0.05


def run_benchmark(run_count=400):
    yield from measure_rates("Independent errors", simulate_null, MAPS, run_count * 3 // 2)
    yield from measure_rates("Independent errors", simulate_nested, MAPS, run_count * 3 // 2)
    for truth in list(ESTIMATORS)[1:]:
        yield from measure_rates(truth, simulate_intervals, MAPS, run_count, truth=truth)
    yield from measure_rates("Equal regimes", simulate_regimes, MAPS, run_count)
    yield from measure_rates("Equal regimes, error", simulate_regimes, MAPS, run_count, truth="error")
    yield from measure_rates("Equal regimes, separate fits", simulate_regimes, MAPS, run_count, separate=True)
    yield from measure_rates("Equal regimes", simulate_regimes, HELD_OUT_MAPS, run_count)
    yield from measure_rates("durbin", simulate_intervals, HELD_OUT_MAPS, run_count, truth="durbin")
