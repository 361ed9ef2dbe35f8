"""Row weights, clustered and Conley standard errors, and absorbed fixed effects, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.spatial.distance import cdist

from tests.support.regression_data import FRAME, WEIGHTS, N, W, fit_grid_model
from tractline.errors import TractlineError
from tractline.methods import Survey, fit_model
from tractline.methods.regression import covariance, terms
from tractline.methods.regression.jackknife import assign_blocks

RNG = np.random.default_rng(2)
DATA = FRAME.assign(homes=RNG.integers(1, 5, N), district=np.arange(N) // 8, block=np.arange(N) // 4)
DATA["cases"] = RNG.poisson(DATA["homes"] * np.exp(1 + DATA["a"] / 2) * RNG.gamma(4, 1 / 4, N))
X = sm.add_constant(DATA[["a", "b"]])
CLUSTERED = {"standard_errors": "cluster", "cluster_by": "district"}
PEER_CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": DATA["district"]}, "use_t": True}
COLUMNS = ["estimate", "std_error", "p_value", "low", "high"]


def fit(*estimators, formula="y ~ a + b", **keys):
    return fit_grid_model(formula, *estimators, frame=DATA, **keys)


def get_statistics(model):
    return model.statistics.set_index("statistic")["value"]


def assert_equals_peer(model, peer):
    expected = np.column_stack([peer.params, peer.bse, peer.pvalues, peer.conf_int()])
    np.testing.assert_allclose(model.coefficients[COLUMNS], expected, rtol=1e-6, atol=1e-12)


def test_weighted_least_squares_equals_statsmodels_and_is_robust_by_default():
    wls = sm.WLS(DATA["y"], X, DATA["homes"])
    assert_equals_peer(fit(row_weights="homes"), wls.fit(cov_type="HC1", use_t=True))
    assert_equals_peer(fit(row_weights="homes", **CLUSTERED), wls.fit(**PEER_CLUSTERED))
    model, peer = fit(row_weights="homes", standard_errors="classical"), wls.fit()
    assert_equals_peer(model, peer)
    expected = [peer.rsquared, peer.rsquared_adj, peer.llf, peer.fvalue]
    np.testing.assert_allclose(get_statistics(model)[["r2", "adj_r2", "log_likelihood", "f"]], expected)
    np.testing.assert_allclose(model.tables["residuals"]["residual"], peer.resid)
    assert model.tables["model_comparison"]["centered_r2"][0] == pytest.approx(peer.rsquared)


def test_whole_weights_equal_repeated_rows():
    model, repeated = (
        fit(row_weights="homes"),
        fit_model(DATA.loc[DATA.index.repeat(DATA["homes"])].reset_index(), "y ~ a + b"),
    )
    pd.testing.assert_frame_equal(model.coefficients[["estimate", "vif"]], repeated.coefficients[["estimate", "vif"]])
    np.testing.assert_allclose(*(each.tables["model_tests"]["sum_of_squares"] for each in (model, repeated)))


def test_the_survey_error_of_a_weighted_fit_is_that_of_its_linear_estimator():
    survey = Survey.of(DATA[["y"]], 0 * DATA[["y"]] + 0.1645)
    table = fit(row_weights="homes^4", survey=survey).coefficients
    root = DATA[["homes"]].to_numpy() ** 2.0
    expected = 0.1 * np.linalg.norm(np.linalg.pinv(X * root) * root.T, axis=1)
    np.testing.assert_allclose(table["survey_std_error"], expected, rtol=0.2)


@pytest.mark.parametrize("estimator", ["ols", "poisson", "negative_binomial"])
def test_clustered_errors_equal_statsmodels(estimator):
    model = fit(estimator, formula="cases ~ a + b", **CLUSTERED)
    alpha = get_statistics(model).get("alpha", 1)
    family = sm.families.Poisson() if estimator == "poisson" else sm.families.NegativeBinomial(alpha=alpha)
    peer = sm.OLS(DATA["cases"], X) if estimator == "ols" else sm.GLM(DATA["cases"], X, family)
    assert_equals_peer(model, peer.fit(**PEER_CLUSTERED, **({} if estimator == "ols" else {"method": "newton"})))


def test_tests_that_clustering_invalidates_are_null():
    model = fit(formula="y ~ a + I(district == 3)", nested=["y ~ a"], **CLUSTERED)
    assert model.coefficients["std_error"].notna().tolist() == [False, True, False]
    assert "I(district == 3) varies in only one cluster" in model.notes[0]
    assert model.tables["model_tests"]["p_value"].isna().all()
    assert "count as 3.0 of equal size" in fit(standard_errors="cluster", cluster_by="kind").notes[0]


@pytest.mark.parametrize("estimator", ["ols", "poisson"])
def test_conley_errors_equal_the_dense_sandwich_of_statsmodels_scores(estimator):
    distances = cdist(WEIGHTS.points, WEIGHTS.points) / 1000
    cutoff = 3 * distances[0, 1]
    peer = sm.GLM(DATA["cases"], X, sm.families.Poisson() if estimator == "poisson" else sm.families.Gaussian())
    estimates = peer.fit(tol=1e-13).params.to_numpy()
    influence = peer.score_obs(estimates, scale=1) @ np.linalg.inv(peer.hessian(estimates, scale=1))
    expected = np.sqrt(np.diag(influence.T @ (1 - distances / cutoff).clip(0) @ influence))
    model = fit(estimator, formula="cases ~ a + b", standard_errors="conley_bartlett", cutoff_km=cutoff)
    np.testing.assert_allclose(model.coefficients["std_error"], expected, rtol=2e-3)


@pytest.mark.parametrize("is_absorbed", [False, True])
def test_corrected_conley_errors_equal_their_dense_definition(monkeypatch, is_absorbed):
    monkeypatch.setattr(covariance, "_PAIRS_PER_CHUNK", 500)
    distances = cdist(WEIGHTS.points, WEIGHTS.points) / 1000
    cutoff = 2.5 * distances[0, 1]
    kernel = (2 - 2 * distances / cutoff).clip(0, 1)
    constants = np.eye(N)[DATA["district"]][:, : DATA["district"].nunique()] if is_absorbed else np.ones((N, 1))
    peer = sm.WLS(DATA["y"], np.column_stack([constants, DATA[["a", "b"]]]), DATA["homes"]).fit()
    loadings = np.linalg.pinv(peer.model.wexog)
    annihilator, expected = np.eye(N) - peer.model.wexog @ loadings, []
    for loading, estimate in zip(loadings[-2:], peer.params.iloc[-2:], strict=True):
        scores, shares = loading * peer.wresid, loading**2 / (loading @ loading)
        expectation = loading @ (kernel * annihilator) @ loading / (loading @ loading)
        std_error, df = np.sqrt(scores @ kernel @ scores / expectation), 1 / (shares @ kernel**2 @ shares)
        expected.append([std_error, estimate + stats.t.ppf(0.975, df) * std_error])
    keys = {"fixed_effects": "district", "absorb": True} if is_absorbed else {}
    model = fit(row_weights="homes", standard_errors="conley", cutoff_km=cutoff, **keys)
    np.testing.assert_allclose(model.coefficients[["std_error", "high"]][-2:], expected, rtol=2e-3)


def test_the_conley_error_of_a_trend_is_at_least_that_of_refits_without_each_block():
    frame = DATA.assign(east=WEIGHTS.points[:, 0] / 1000, y=np.linalg.solve(np.eye(N) - 0.9 * W, DATA["noise"]))
    row = fit_grid_model("y ~ east", frame=frame, standard_errors="conley", cutoff_km=1.5).coefficients.iloc[1]
    subsets = [frame.drop(frame.index[block]) for block in assign_blocks(WEIGHTS.points)]
    slopes = np.array([np.polyfit(rows["east"], rows["y"], 1)[0] for rows in subsets])
    assert row["std_error"] == pytest.approx(np.linalg.norm(slopes - row["estimate"]))
    assert row["high"] - row["estimate"] > stats.t.ppf(0.975, 7) * row["std_error"]


@pytest.mark.parametrize("estimator", ["poisson", "negative_binomial", "binomial"])
def test_the_clustered_error_of_a_term_with_few_events_is_at_least_the_likelihood_s(estimator):
    # Each of three clusters has one event in the group, so the group's scores are 0 in every cluster.
    frame = DATA.assign(group=1.0 * np.isin(range(N), [0, 8, 16]), trials=10_000)
    frame["events"] = np.where(frame["group"], 1, 10)
    frame.loc[frame.index[[1, 2]], "events"] = [9, 11]
    model = fit_grid_model("events ~ group", estimator, frame=frame, exposure="trials", **CLUSTERED)
    assert model.coefficients["std_error"][1] == pytest.approx(np.sqrt(1 / 3 + 1 / 1930), rel=1e-3)


def test_a_term_that_varies_only_well_within_the_conley_cutoff_has_no_standard_error():
    distances = cdist(WEIGHTS.points, WEIGHTS.points) / 1000
    frame = DATA.assign(corner=(distances[0] < 1.5 * distances[0, 1]).astype(float))
    model = fit_grid_model("y ~ a + corner", frame=frame, standard_errors="conley", cutoff_km=3 * distances[0, 1])
    assert model.coefficients["std_error"].isna().tolist() == [False, False, True]
    assert "corner varies within too small an area" in model.notes[0]


def test_the_impacts_of_a_term_without_a_standard_error_have_none():
    frame = DATA.assign(first=(DATA["district"] == 0) * DATA["b"])
    impacts = fit_grid_model("y ~ a + first", "slx", frame=frame, lagged=["a"], **CLUSTERED).tables["impacts"]
    direct = impacts.query("effect == 'direct'").set_index("term")
    assert direct.loc[["a", "first"], ["std_error", "p_value"]].isna().to_numpy().tolist() == [[False] * 2, [True] * 2]


@pytest.mark.parametrize(
    ("estimator", "keys"),
    [
        ("ols", {}),
        ("ols", {"row_weights": "homes", "standard_errors": "hc3"}),
        ("slx", CLUSTERED),
        ("ols", {"standard_errors": "cluster", "cluster_by": "kind"}),
        ("poisson", {"exposure": "homes"}),
        ("poisson", CLUSTERED),
    ],
)
def test_absorbed_effects_equal_a_column_for_each_group(monkeypatch, estimator, keys):
    keys = {"formula": "cases ~ a + b + district", "fixed_effects": "block", "nested": ["cases ~ a"], **keys}
    expected = fit(estimator, **keys)
    monkeypatch.setattr(terms, "MAX_CATEGORIES", 10)
    actual = fit(estimator, **keys)
    slopes = expected.coefficients.query("not term.str.startswith('block[')")
    np.testing.assert_allclose(actual.coefficients[COLUMNS], slopes[COLUMNS], rtol=1e-6)
    assert any("district is constant" in note for note in actual.notes)
    for table, columns in [("residuals", ["standardized_residual"]), ("model_comparison", ["aic", "centered_r2"])]:
        np.testing.assert_allclose(actual.tables[table][columns], expected.tables[table][columns], rtol=1e-6)


def test_effects_nested_in_clusters_cost_one_degree_of_freedom():
    within = DATA[["y", "a", "b"]] - DATA.groupby("block")[["y", "a", "b"]].transform("mean")
    peer = sm.OLS(within["y"], sm.add_constant(within[["a", "b"]])).fit(**PEER_CLUSTERED)
    table = fit(fixed_effects="block", **CLUSTERED).coefficients.dropna(subset="std_error")
    np.testing.assert_allclose(table["std_error"], peer.bse[["a", "b"]])


def test_a_group_without_events_is_excluded_from_a_model_of_counts():
    model = fit("poisson", formula="I(cases * (district > 0)) ~ a", fixed_effects="district")
    assert model.exclusions["geoid"].tolist() == DATA.index[:8].tolist()


def test_thousands_of_groups_are_absorbed():
    frame = pd.DataFrame({"group": np.arange(6000) // 2, "x": RNG.normal(size=6000)})
    frame["y"] = frame["group"] + 2 * frame["x"] + RNG.normal(size=6000)
    y, x = (np.diff(frame[name])[::2] for name in "yx")
    peer = sm.OLS(y, x).fit()
    assert_equals_peer(fit_model(frame, "y ~ x", fixed_effects="group"), peer)
    with pytest.raises(TractlineError, match="3,000 groups, too many for lasso"):
        fit_model(frame, "y ~ x", estimators=["lasso"], fixed_effects="group")


@pytest.mark.parametrize(
    ("estimator", "keys", "message"),
    [
        ("ols", {"standard_errors": "cluster"}, "needs cluster_by"),
        ("ols", {"cutoff_km": 5}, 'cutoff_km needs standard_errors = "conley"'),
        ("ols", {"standard_errors": "cluster", "cluster_by": "a > 99"}, "ols: cluster_by has one value"),
        ("ols", {"standard_errors": "conley", "cutoff_km": 5000}, "spans too much of the map"),
        ("ols", {"standard_errors": "conley", "cutoff_km": 0.001}, "no two centroids"),
        ("lag", {"row_weights": "homes"}, "row_weights is for ols and slx, not lag"),
        ("ols", {"row_weights": "kind"}, "row_weights: kind must be numbers"),
    ],
)
def test_bad_input_is_an_error_that_names_its_cause(estimator, keys, message):
    with pytest.raises(TractlineError, match=message):
        fit(estimator, **keys)
