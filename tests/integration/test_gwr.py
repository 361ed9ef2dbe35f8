"""Geographically weighted regression, compared with mgwr, dense formulas and published fits."""

from pathlib import Path

import geopandas as gpd
import libpysal
import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from mgwr.gwr import GWR
from mgwr.sel_bw import Sel_BW
from scipy import stats
from scipy.spatial.distance import cdist

from tests.support.local_models import compute_bisquare_weights, fit_local_model, get_local_values, get_peer_inputs
from tests.support.peers import get_statistics
from tests.support.published import assert_reproduced
from tests.support.regression_data import CRS, build_point_frame, simulate_varying_slopes
from tractline.errors import TractlineError
from tractline.methods import spatial_weights
from tractline.methods.gwr import search, variability

GEORGIA = Path(libpysal.__file__).parent / "examples/georgia"
DEGREES = "PctBach ~ PctRural + PctPov + PctBlack"


@pytest.fixture(scope="module")
def georgia():
    table = pd.read_csv(GEORGIA / "GData_utm.csv", dtype={"AreaKey": str}).set_index("AreaKey")
    return build_point_frame(table, table["X"], table["Y"])


@pytest.mark.parametrize("kernel", ["bisquare", "gaussian", "exponential"])
@pytest.mark.parametrize(("adaptive", "bandwidth"), [(True, 60), (False, 190_000)])
def test_every_kernel_equals_mgwr_at_the_same_bandwidth(georgia, kernel, adaptive, bandwidth):
    model = fit_local_model(georgia, DEGREES, kernel=kernel, adaptive=adaptive, bandwidth=bandwidth)
    inputs = get_peer_inputs(georgia, "PctBach", ["PctRural", "PctPov", "PctBlack"])
    peer = GWR(*inputs, bandwidth, kernel=kernel, fixed=not adaptive, n_jobs=1, hat_matrix=True).fit()
    np.testing.assert_allclose(get_local_values(model), peer.params, rtol=1e-8)
    np.testing.assert_allclose(get_local_values(model, "std_error"), peer.bse, rtol=1e-8)
    np.testing.assert_allclose(get_local_values(model, "vif")[:, 1:], peer.local_collinearity()[1], rtol=1e-7)
    errors = np.sqrt(peer.sigma2 * (peer.S**2).sum(axis=1))
    expected = np.c_[peer.predy, peer.influ, peer.localR2, peer.cooksD, errors]
    columns = ["fitted", "influence", "local_r2", "cooks_distance", "fitted_std_error"]
    np.testing.assert_allclose(model.tables["local_fits"][columns], expected, rtol=1e-7)
    actual = get_statistics(model)[["aic", "aicc", "r2", "effective_parameters"]]
    np.testing.assert_allclose(actual, [peer.aic, peer.aicc, peer.R2, peer.tr_S], rtol=1e-9)
    terms = model.tables["local_terms"]
    np.testing.assert_allclose(0.05 / terms["effective_parameters"], peer.adj_alpha[1])
    assert (terms["corrected_alpha"] <= peer.adj_alpha[1] * (1 + 1e-9)).all()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("BS_NN", dict(bandwidth=90)),
        ("GS_NN", dict(kernel="gaussian", bandwidth=49)),
        ("BS_F", dict(adaptive=False, bandwidth=209267.688808)),
        ("GS_F", dict(kernel="gaussian", adaptive=False, bandwidth=87308.298470)),
    ],
)
def test_georgia_gives_what_gwr4_printed(georgia, name, options):
    printed = pd.read_csv(GEORGIA / f"georgia_{name}_listwise.csv", skipinitialspace=True)
    model, fits = fit_local_model(georgia, DEGREES, **options), ["yhat", "localR2", "influence"]
    np.testing.assert_allclose(get_local_values(model), printed.filter(like="est_"), atol=2e-5)
    np.testing.assert_allclose(
        model.tables["local_fits"][["fitted", "local_r2", "influence"]], printed[fits], atol=2e-5
    )
    # GWR4 divides by the residual degrees of freedom, where mgwr and Tractline divide by n - tr S.
    scale = get_statistics(model)["sigma_residual"] / get_statistics(model)["sigma"]
    np.testing.assert_allclose(scale * get_local_values(model, "std_error"), printed.filter(like="se_"), atol=2e-5)


def build_dense_operators(frame, weights):
    """Return each point's C_i, and the hat matrix."""
    x = np.c_[np.ones(len(frame)), frame[["a", "b"]]]
    c = np.array([np.linalg.solve((x.T * w) @ x, x.T * w) for w in weights])
    return c, np.einsum("ij,ijk->ik", x, c)


@settings(max_examples=6)
@given(st.integers(0, 999), st.integers(40, 70))
def test_the_search_finds_the_true_optimum_of_both_criteria_in_any_row_order(seed, n):
    frame, curve = simulate_varying_slopes(n, seed), {}
    for k in range(8, n + 1):
        hat = build_dense_operators(frame, compute_bisquare_weights(frame, k))[1]
        errors, trace = frame["y"] - hat @ frame["y"], np.trace(hat)
        aicc = n * np.log(2 * np.pi * np.mean(errors**2)) + n * (n + trace) / (n - 2 - trace)
        curve[k] = {"aicc": aicc, "cv": np.mean((errors / (1 - np.diag(hat))) ** 2)}
    for criterion, values in pd.DataFrame(curve).iterrows():
        model = fit_local_model(frame.sample(frac=1, random_state=seed), "y ~ a + b", criterion=criterion)
        tried = model.tables["bandwidth_search"].set_index("bandwidth")[criterion]
        np.testing.assert_allclose(tried[values.index], values, rtol=1e-7)
        assert get_statistics(model)["bandwidth"] == tried.idxmin()
        assert get_statistics(model)["bandwidth_low"] <= tried.idxmin() <= get_statistics(model)["bandwidth_high"]


@pytest.mark.parametrize(("kernel", "adaptive"), [("gaussian", False), ("bisquare", False), ("exponential", True)])
def test_the_other_searches_do_as_well_as_mgwr_s(georgia, kernel, adaptive):
    inputs = get_peer_inputs(georgia, "PctBach", ["PctRural", "PctPov", "PctBlack"])
    peer_bandwidth = Sel_BW(*inputs, kernel=kernel, fixed=not adaptive, n_jobs=1).search()
    aiccs = [
        get_statistics(fit_local_model(georgia, DEGREES, kernel=kernel, adaptive=adaptive, bandwidth=b))["aicc"]
        for b in (None, peer_bandwidth)
    ]
    assert aiccs[0] <= aiccs[1] + 1e-3


def test_a_large_map_widens_its_search_until_it_contains_the_optimum(monkeypatch):
    frame = simulate_varying_slopes(700).assign(y=lambda rows: rows["y"] + np.random.default_rng(1).normal(0, 1.5, 700))
    whole = get_statistics(fit_local_model(frame, "y ~ a + b", tests=False))["bandwidth"]
    monkeypatch.setattr(search, "EXHAUSTIVE_ROWS", 100)
    monkeypatch.setattr(search, "_FIRST_RANGE", 16)
    model = fit_local_model(frame, "y ~ a + b", tests=False)
    assert get_statistics(model)["bandwidth"] == whole > 32 and "only bandwidths up to" in model.notes[0]


def test_the_five_tests_have_the_degrees_of_freedom_of_dense_traces_even_when_estimated(monkeypatch):
    frame, n = simulate_varying_slopes(400), 400
    (c, s), y = build_dense_operators(frame, compute_bisquare_weights(frame, 50)), frame["y"].to_numpy()
    h = build_dense_operators(frame, np.ones((n, n)))[1]
    q, r0 = (np.eye(n) - s).T @ (np.eye(n) - s), np.eye(n) - h

    def compute_df(matrix):
        return np.trace(matrix) ** 2 / np.sum(matrix**2)

    def compute_mean_square(matrix):
        return y @ matrix @ y / np.trace(matrix)

    spreads = [(b := c[:, term] - c[:, term].mean(axis=0)).T @ b for term in range(3)]
    pairs = [(r0 - q, q), (q, r0), (r0 - q, r0), *((spread, q) for spread in spreads)]
    expected = [[y @ r0 @ y / (y @ q @ y), n - 3, np.trace(q)]]
    expected += [
        [compute_mean_square(top) / compute_mean_square(bottom), compute_df(top), compute_df(bottom)]
        for top, bottom in pairs
    ]
    table = fit_local_model(frame, "y ~ a + b", bandwidth=50).tables["local_tests"]
    np.testing.assert_allclose(table[["statistic", "df", "df_residual"]], expected, rtol=1e-7)
    # The varying intercept makes the global model's residuals autocorrelated.
    assert table["p_value"].isna().tolist() == [True] * 4 + [False] * 3 and table["note"].notna().all()
    assert (table.set_index("term")["p_value"][["a", "b"]] < 0.05).tolist() == [True, False]
    assert not table["estimated"].any()
    monkeypatch.setattr(variability, "EXACT_ROWS", 100)
    table = fit_local_model(frame, "y ~ a + b", bandwidth=50).tables["local_tests"]
    np.testing.assert_allclose(table[["statistic", "df", "df_residual"]], expected, rtol=0.15)
    assert table["estimated"].tolist() == [False] + [True] * 6


def test_independent_errors_give_the_classical_tests():
    frame = simulate_varying_slopes(200).assign(y=np.random.default_rng(5).normal(size=200))
    model = fit_local_model(frame, "y ~ a + b", bandwidth=50)
    table, local = model.tables["local_tests"], model.tables["local_coefficients"]
    upper_tail = stats.f.sf(table["statistic"], table["df"], table["df_residual"])
    np.testing.assert_allclose(table["p_value"], np.where(table["test"] == "leung_f1", 1 - upper_tail, upper_tail))
    assert get_statistics(model)["error_autocorrelation"] == 0 and table["note"].isna().all()
    np.testing.assert_allclose(local["adjusted_std_error"], local["std_error"])


def test_adjusted_standard_errors_equal_those_of_dense_matrices():
    frame, identity = simulate_varying_slopes(200), np.eye(200)
    model = fit_local_model(frame, "y ~ a + b", bandwidth=50)
    (c, s), statistics = build_dense_operators(frame, compute_bisquare_weights(frame, 50)), get_statistics(model)
    root = np.linalg.inv(identity - statistics["error_autocorrelation"] * model.weights.matrix.toarray())
    expected = np.sqrt(np.sum((c @ root) ** 2, axis=2) * statistics["rss"] / np.sum(((identity - s) @ root) ** 2))
    ratios = get_local_values(model, "adjusted_std_error") / expected
    assert statistics["error_autocorrelation"] > 0.3 and ratios.mean() == pytest.approx(1, abs=0.03)
    # 199 draws estimate a standard error to 5%.
    assert ratios.std() < 0.07


def test_the_correction_keeps_noise_from_looking_significant():
    frame = simulate_varying_slopes(500).assign(y=np.random.default_rng(5).normal(size=500))
    local = fit_local_model(frame, "y ~ a + b", bandwidth=30).tables["local_coefficients"]
    assert (local["p_value"] < 0.05).mean() > 0.02 and local["significant"].mean() < 0.01


def test_a_regional_dummy_sets_the_smallest_bandwidth_and_the_message_gives_it():
    frame = simulate_varying_slopes(200).assign(coast=lambda rows: (rows["east"] > 0.7).astype(float))
    with pytest.raises(
        TractlineError, match=r"20 neighbors, coast is nearly constant.*\(t\d+, .*works is (\d+) "
    ) as raised:
        fit_local_model(frame, "y ~ a + coast", bandwidth=20)
    smallest = int(str(raised.value).split()[-2])
    assert fit_local_model(frame, "y ~ a + coast").tables["bandwidth_search"]["bandwidth"].min() == smallest
    assert np.abs(get_local_values(fit_local_model(frame, "y ~ a + coast", bandwidth=smallest))).max() < 100


def test_a_locally_near_constant_column_gives_no_huge_coefficient():
    frame = simulate_varying_slopes(200)
    frame["c"] = np.where(frame["east"] < 0.4, 5 + 1e-7 * frame["b"], frame["b"])
    assert np.abs(get_local_values(fit_local_model(frame, "y ~ a + c"))).max() < 1e3


@pytest.mark.parametrize("options", [{}, {"kernel": "gaussian"}, {"adaptive": False}])
def test_shared_coordinates_and_forty_rows_work(options):
    frame = simulate_varying_slopes(40)
    frame = frame.set_geometry(frame.geometry.iloc[np.r_[[0] * 15, 15:40]].to_numpy(), crs=CRS)
    assert np.isfinite(get_local_values(fit_local_model(frame, "y ~ a + b", **options), "std_error")).all()
    with pytest.raises(TractlineError, match="have the same coordinates"):
        fit_local_model(frame, "y ~ a + b", bandwidth=10)


@pytest.mark.parametrize("options", [{"bandwidth": 25}, {"adaptive": False, "kernel": "gaussian", "bandwidth": 3e5}])
def test_the_degrees_of_freedom_of_a_term_s_test_equal_those_from_dense_matrices(monkeypatch, options):
    monkeypatch.setattr(variability, "_MAX_BATCH_CELLS", 30_000)
    frame = simulate_varying_slopes(300)
    x, distances = np.c_[np.ones(300), frame[["a", "b"]]], cdist(*[frame.get_coordinates()] * 2)
    weights = np.exp(-((distances / 3e5) ** 2) / 2) if "kernel" in options else compute_bisquare_weights(frame, 25)
    operators = np.array([np.linalg.solve((x.T * row) @ x, x.T * row) for row in weights]).swapaxes(0, 1)
    grams = [centered.T @ centered for centered in operators - operators.mean(axis=1, keepdims=True)]
    actual = fit_local_model(frame, "y ~ a + b", **options).tables["local_tests"].query("test == 'leung_f3'")
    assert actual["df"].tolist() == pytest.approx([np.trace(gram) ** 2 / np.sum(gram**2) for gram in grams], rel=1e-8)


def test_dallas_fort_worth_gives_the_draft_s_fits(data):
    source = data / "published/dallas_fort_worth"
    tracts = gpd.read_parquet(source / "tracts_2019.parquet").dropna(subset=["B25077_001E", "PC1"]).set_index("GEOID")
    rings = gpd.GeoSeries(
        [
            max((shapely.Polygon(part.exterior) for part in shapely.get_parts(shape)), key=shapely.area)
            for shape in tracts.to_crs(32138).geometry
        ],
        tracts.index,
        32138,
    )
    frame, formula = (
        tracts.set_geometry(rings),
        "log(B25077_001E) ~ " + " + ".join(f"PC{number}" for number in range(1, 11)),
    )
    fits = {
        "gwr_gaussian_fixed_14294.53m": fit_local_model(
            frame, formula, kernel="gaussian", adaptive=False, bandwidth=14294.53, tests=False
        ),
        "gwr_gaussian_adaptive_20": fit_local_model(frame, formula, kernel="gaussian", bandwidth=20, tests=False),
    }
    actual = {
        f"{model}.{name}": value * (len(frame) if name == "cv" else 1)
        for model, item in fits.items()
        for name, value in get_statistics(item).items()
    }
    assert_reproduced(source, {"draft_gwr": actual})


@pytest.mark.parametrize("autocorrelation", [0.0, 0.5, 0.9])
def test_lambda_from_interpolated_determinants_equals_the_exact_one(monkeypatch, autocorrelation):
    frame = simulate_varying_slopes(300)
    matrix = np.eye(300) - autocorrelation * spatial_weights(frame, "knn", 4).matrix
    frame["y"], estimates = np.linalg.solve(matrix, np.random.default_rng(5).normal(size=300)), []
    for max_rows in (300, 299):
        monkeypatch.setattr("tractline.methods.regression.determinant.MAX_EXACT_ROWS", max_rows)
        model = fit_local_model(frame, "y ~ a", bandwidth=50, tests=False)
        estimates.append(get_statistics(model)["error_autocorrelation"])
    assert estimates[1] == pytest.approx(estimates[0], abs=2e-3) and abs(estimates[0] - autocorrelation) < 0.15
