"""Multiscale GWR, compared with mgwr, with its own fixed point and with planted scales."""

import numpy as np
import pytest
import shapely
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from mgwr.gwr import MGWR
from mgwr.sel_bw import Sel_BW

from benchmarks.regions import REGIONS
from tests.support.local_models import compute_bisquare_weights, fit_local_model, get_local_values, get_peer_inputs
from tests.support.peers import get_statistics
from tests.support.regression_data import build_point_frame, simulate_varying_slopes
from tractline.errors import TractlineError
from tractline.methods.gwr import backfitting, multiscale


def test_mgwr_equals_the_package_s_at_its_bandwidths_and_finds_the_planted_scales(monkeypatch):
    frame = simulate_varying_slopes(120)
    inputs = get_peer_inputs(frame, "y", ["a", "b"])
    selector, widths = Sel_BW(*inputs, multi=True, n_jobs=1), [25, 45, 110]
    selector.search(multi_bw_min=widths, multi_bw_max=widths, init_multi=50, tol_multi=1e-8)
    peer = MGWR(*inputs, selector, n_jobs=1).fit()
    given = dict(zip(["Intercept", "a", "b"], widths, strict=True))
    model = fit_local_model(frame, "y ~ a + b", "mgwr", bandwidths=given)
    np.testing.assert_allclose(get_local_values(model), peer.params, atol=1e-5)
    np.testing.assert_allclose(get_local_values(model, "std_error"), peer.bse, rtol=1e-4)
    np.testing.assert_allclose(model.tables["local_terms"]["effective_parameters"], peer.ENP_j, rtol=1e-4)

    monkeypatch.setattr(multiscale, "EXACT_ROWS", 100)
    probed = fit_local_model(frame, "y ~ a + b", "mgwr", bandwidths=given)
    np.testing.assert_allclose(get_local_values(probed), peer.params, atol=1e-4)
    np.testing.assert_allclose(get_local_values(probed, "std_error"), peer.bse, rtol=0.2)
    assert "estimated" in probed.notes[0]


@pytest.mark.parametrize("formula", ["y ~ a + b", "y ~ 0 + a"])
@pytest.mark.parametrize("max_sparse_entries", [0, 10**6])
def test_iterative_mgwr_equals_the_exact_solution(monkeypatch, formula, max_sparse_entries):
    frame = simulate_varying_slopes(120)
    exact = fit_local_model(frame, formula, "mgwr")
    monkeypatch.setattr(multiscale, "EXACT_ROWS", 100)
    monkeypatch.setattr(backfitting, "_MAX_SPARSE_ENTRIES", max_sparse_entries)
    iterative = fit_local_model(frame, formula, "mgwr")
    np.testing.assert_allclose(get_local_values(iterative), get_local_values(exact), atol=1e-5)
    # With autocorrelated errors, the adjusted standard errors come from the same draws in both.
    assert get_statistics(exact)["error_autocorrelation"] > 0
    actual, expected = (get_local_values(model, "adjusted_std_error") for model in (iterative, exact))
    np.testing.assert_allclose(actual, expected, rtol=1e-3)


def test_mgwr_finds_the_planted_scales_on_a_map_with_two_components():
    frame = simulate_varying_slopes(400)
    far = frame.translate(3e5).where(frame["east"] > 0.5, frame.geometry)
    model = fit_local_model(frame.set_geometry(far), "y ~ a + b", "mgwr")
    widths = model.tables["local_terms"].set_index("term")["bandwidth"]
    assert widths["Intercept"] < 60 and widths["a"] < 100 and widths["b"] > 200
    assert np.abs(get_local_values(model)[:, 1:] - np.c_[3 * frame["east"], -np.ones(400)]).mean() < 0.08


def test_mgwr_of_two_distant_cities_is_a_fixed_point_of_backfitting(data):
    tracts = REGIONS[1_500].tracts.to_crs("EPSG:5070")
    tracts, widths = tracts.set_geometry(tracts.centroid), {"unemployed": len(tracts), "dropouts": 82, "assisted": 83}
    model = fit_local_model(
        tracts, f"log(income) ~ {' + '.join(widths)}", "mgwr", bandwidths={"Intercept": 82, **widths}
    )
    columns = np.c_[np.ones(len(tracts)), tracts[list(widths)] - tracts[list(widths)].mean()]
    residuals = model.tables["local_fits"]["residual"].to_numpy()
    for x, slopes, k in zip(columns.T, get_local_values(model).T, [82, *widths.values()], strict=True):
        weights = compute_bisquare_weights(tracts, k)
        np.testing.assert_allclose(weights @ (x * (residuals + x * slopes)) / (weights @ x**2), slopes, atol=1e-5)


def build_distant_cities(seed, city_count, size=40):
    """Return cities 300 km apart. `marker` is 1 in the first; `partial` is constant there and varies elsewhere."""
    frame, city = simulate_varying_slopes(city_count * size, seed), np.arange(city_count * size) // size
    frame = build_point_frame(frame.drop(columns="geometry"), frame.geometry.x + 3e5 * city, frame.geometry.y)
    return frame.assign(marker=1.0 * (city == 0), partial=frame["b"].where(city > 0, 2.0))


@pytest.mark.parametrize("exact_rows", [2000, 10])
@pytest.mark.parametrize("term", ["marker", "partial"])
def test_mgwr_names_the_terms_that_are_not_identified(monkeypatch, exact_rows, term):
    monkeypatch.setattr(multiscale, "EXACT_ROWS", exact_rows)
    frame, formula, bandwidths = build_distant_cities(0, 2), f"y ~ a + {term}", {"Intercept": 20, "a": 30, term: 35}
    with pytest.raises(TractlineError, match=f"^mgwr: Intercept(,| and) {term} are not identified"):
        fit_local_model(frame, formula, "mgwr", bandwidths=bandwidths)


@settings(max_examples=25)
@given(
    st.integers(0, 999),
    st.integers(2, 3),
    st.sampled_from(["b", "marker", "partial", "a:marker"]),
    st.sampled_from([2000, 10]),
    st.none() | st.lists(st.integers(15, 80), min_size=3, max_size=3),
)
def test_mgwr_s_fitted_terms_are_bounded_on_disconnected_maps(seed, city_count, term, exact_rows, widths):
    frame, terms = build_distant_cities(seed, city_count).eval("product = a * marker"), ["Intercept", "a", term]
    bandwidths = widths and dict(zip(terms, widths, strict=True))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(multiscale, "EXACT_ROWS", exact_rows)
        try:
            model = fit_local_model(frame, f"y ~ a + {term}", "mgwr", bandwidths=bandwidths)
        except TractlineError as error:
            # A given bandwidth may be too narrow for the map, which is a different refusal.
            assume(not (bandwidths and "too few neighbors" in str(error)))
            assert term != "b" and term in str(error) and "not identified" in str(error)
            return
    x = frame[["a", "product" if term == "a:marker" else term]]
    fitted_terms = get_local_values(model) * np.c_[np.ones(len(x)), x - x.mean()]
    assert np.abs(fitted_terms).max() < 5 * np.ptp(frame["y"])


def test_mgwr_s_vif_at_a_global_bandwidth_is_that_of_least_squares():
    frame = simulate_varying_slopes(100).eval("c = a + b / 3")
    bandwidths = dict.fromkeys(["Intercept", "a", "c"], 1e8)
    model = fit_local_model(frame, "y ~ a + c", "mgwr", adaptive=False, bandwidths=bandwidths)
    expected = 1 / (1 - frame["a"].corr(frame["c"]) ** 2)
    np.testing.assert_allclose(get_local_values(model, "vif"), np.tile([1, expected, expected], (100, 1)), rtol=1e-3)
    assert get_statistics(model)["concurvity"] < 0.01


def test_an_isolated_tract_gives_mgwr_no_extreme_slope():
    frame = simulate_varying_slopes(150)
    frame = frame.set_geometry(frame.geometry.mask(frame.index == "t00000", shapely.Point(5.9e5, 4e6)))
    model = fit_local_model(frame, "y ~ a + b", "mgwr", adaptive=False)
    assert np.abs(get_local_values(model)).max() < 10 and model.tables["local_fits"]["influence"].max() < 0.99
