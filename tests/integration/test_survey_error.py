"""Replicates, intervals, corrected coefficients and the stability of clusters, against planted values."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from tests.support.helpers import build_grid, build_test_weights
from tractline.census import margins as rules
from tractline.census.margins import Z_90, Estimate
from tractline.errors import TractlineError
from tractline.expressions.syntax import parse_expression
from tractline.methods import Regimes, Survey, cluster, fit_model, measure_segregation
from tractline.methods.survey.lines import SurveyLine

INTERVAL = ["value_corrected", "value_if_even", "low", "high"]


def build_survey(sources, **definitions):
    """Return the survey of `sources`, a value and margin by code, and of the derived variables in `definitions`."""
    size = max(np.size(value) for value, _ in sources.values())
    lines = {
        name: SurveyLine(
            np.full(size, value, float), np.full(size, moe, float), None, name if name[0].isupper() else "", True
        )
        for name, (value, moe) in sources.items()
    }
    lines |= {
        name: SurveyLine(np.zeros(size), np.zeros(size), parse_expression(text)) for name, text in definitions.items()
    }
    return Survey(pd.RangeIndex(size), lines, pd.DataFrame())


def stack_replicates(survey, *names):
    replicates = list(survey.generate_replicates(names, survey.ids))
    return [np.array([replicate[name] for replicate in replicates]) for name in names]


def test_replicates_have_the_published_means_and_margins():
    sources = {"B25003_001": (np.full(400, 1500), 120), "B25003_002": (600, 130), "B19013_001": (60_000, 9000)}
    share = rules.compute_percent(
        *(Estimate.from_values(np.array([value]), moe) for value, moe in [(600, 130), (1500, 120)])
    )
    expected = [(1500, 120), (600, 130), (60_000, 9000), (40, share.moe[0])]
    survey = build_survey(sources, owners="percent(B25003_002, B25003_001)")
    for draws, (value, moe) in zip(stack_replicates(survey, *sources, "owners"), expected, strict=True):
        assert draws.mean() == pytest.approx(value, rel=0.005)
        assert Z_90 * draws.std() == pytest.approx(moe, rel=0.03)


@given(st.lists(st.tuples(*[st.integers(0, 900)] * 6), min_size=1, max_size=5))
def test_parts_are_never_negative_and_stay_within_their_total(rows):
    a, b, rest, *moes = np.array([*rows, (5, 5, 5, 9, 9, 9)]).T
    sources = {"B03002_003": (a, moes[0]), "B03002_004": (b, moes[1]), "B03002_001": (a + b + rest, moes[2])}
    first, second, total, both = stack_replicates(
        build_survey(sources, both="B03002_003 + B03002_004"), *sources, "both"
    )
    assert (first >= 0).all() and (second >= 0).all() and (first + second <= total * (1 + 1e-9)).all()
    assert np.array_equal(both, first + second)


def test_a_part_of_a_part_and_columns_without_codes_stay_within_their_totals():
    sources = {"adults": (np.full(50, 100), 60), "workers": (90, 60), "jobless": (80, 60)}
    survey = build_survey(sources, rate="100 * jobless / workers", active="percent(workers, adults)")
    assert all(0 <= draws.min() < draws.max() <= 100 + 1e-9 for draws in stack_replicates(survey, "rate", "active"))


def test_published_percentages_stay_within_100_and_two_tables_share_their_population():
    sources = {"DP02_0068P": (np.full(50, 95), 9), "B01003_001": (900, 99), "B03002_001": (900, 99)}
    percent, people, again = stack_replicates(build_survey(sources), *sources)
    assert percent.max() <= 100 and percent.mean() == pytest.approx(95, abs=0.5)
    assert np.array_equal(people, again) and people.std() > 0


def simulate_even_region(size=400):
    people = np.random.default_rng(1).uniform(2000, 6000, size)
    truth = pd.DataFrame({"rest": 0.97 * people, "small": 0.03 * people})
    return truth, 3 * truth.to_numpy() ** 0.6


def test_an_even_distribution_is_biased_upward_and_its_interval_reaches_zero():
    truth, error = simulate_even_region()
    counts = pd.DataFrame(np.random.default_rng(2).gamma((truth / error) ** 2, error**2 / truth), columns=list(truth))
    margins = Z_90 * 3 * counts**0.6
    row = measure_segregation(counts, list(truth), margins=margins).indices.iloc[0]
    # D is half the mean absolute error of the two groups' shares, which is known for normal noise.
    spread = np.hypot(*(error / truth.sum().to_numpy()).T)
    assert row["value_if_even"] == pytest.approx(np.sqrt(2 / np.pi) * spread.sum() / 2, rel=0.05)
    assert row["value"] > 0.16 and row["low"] == 0 and row["value_corrected"] < row["high"] < 0.12


def test_areas_and_radii_have_intervals_whatever_the_order_of_rows():
    shapes, rng = build_grid(10, 10), np.random.default_rng(0)
    counts = pd.DataFrame(rng.gamma(3, 200, (100, 3)), shapes.index, list("abc"))
    counts.iloc[:50, 0] *= 4
    tracts, margins = counts.assign(side=np.arange(100) // 50), 3 * counts**0.6
    options = dict(within="side", radii_km=[2], geometries=shapes)
    actual = measure_segregation(tracts, list("abc"), margins=margins, **options).indices
    assert ((actual["low"] <= actual["value_corrected"]) & (actual["value_corrected"] <= actual["high"])).all()
    assert (actual["low"] < actual["high"]).all()
    assert actual.equals(measure_segregation(tracts[::-1], list("abc"), margins=margins, **options).indices)
    assert actual["value"].equals(measure_segregation(tracts, list("abc"), **options).indices["value"])
    # An area's even distribution has the area's composition, not the region's.
    isolation = actual.query("area == '0' and measure == 'isolation' and groups == 'a'")["value_if_even"].item()
    assert isolation == pytest.approx(counts[:50]["a"].sum() / counts[:50].sum().sum(), abs=0.01)


def test_without_margins_an_interval_is_null_and_never_zero_wide():
    counts = pd.DataFrame({"a": [90.0, 10, 50], "b": [10.0, 80, 40], "c": [5.0, 30, 0], "d": 0.0})
    assert measure_segregation(counts, list("abc"), margins=0 * counts).indices[INTERVAL].isna().all(axis=None)
    actual = measure_segregation(counts, list("abcd"), margins=counts[["a", "b", "d"]] / 3 + 5)
    pairs = actual.indices.query("measure == 'dissimilarity'").set_index("groups")
    assert pairs["low"].dropna().index.tolist() == ["a,b"] and "c has no margins" in actual.notes[0]


@pytest.fixture(scope="module")
def weights():
    return build_test_weights(build_grid(50, 50))


def simulate_noisy_model(weights, estimator):
    """Simulate y = 2 x - z, with a spatial parameter of 0.5. A fifth of the variance of the surveyed x is noise."""
    rng, size = np.random.default_rng(0), len(weights.ids)
    x, z, e = rng.normal(size=(3, size))
    spread = sparse.linalg.splu(sparse.csc_array(sparse.eye_array(size) - 0.5 * weights.matrix)).solve
    y = {"ols": 2 * x - z + e, "lag": spread(2 * x - z + e), "error": 2 * x - z + spread(e)}[estimator]
    tracts = pd.DataFrame({"y": y + rng.normal(0, 0.5, size), "x": x + rng.normal(0, 0.5, size)}, weights.ids)
    return tracts.assign(z=z), Survey.of(tracts, pd.DataFrame(Z_90 * 0.5, tracts.index, ["x", "y"]))


@pytest.mark.parametrize("estimator", ["ols", "lag", "error"])
def test_the_correction_recovers_planted_coefficients(weights, estimator):
    tracts, survey = simulate_noisy_model(weights, estimator)
    actual = fit_model(tracts, "y ~ x + z", weights, [estimator], survey=survey).coefficients.set_index("term")
    assert actual.loc["x", "estimate"] < 1.7 and actual.loc["x", "attenuation"] == pytest.approx(0.2, abs=0.025)
    truth = pd.Series({"x": 2, "z": -1, "rho": 0.5, "lambda": 0.5}).reindex(actual.index[1:])
    assert actual["estimate_corrected"][1:].to_numpy() == pytest.approx(truth.to_numpy(), abs=0.08)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("log(y) ~ x * C(side) + I(x**2) + lag(z)", {"estimators": ["ols", "lag", "error"]}),
        ("y ~ x + z", {"estimators": ["slx", "durbin_error"], "regimes": "side"}),
        ("y ~ x + z", {"estimators": ["durbin"], "regimes": Regimes("side", True), "where": "side < 2"}),
        ("y ~ x + z", {"fixed_effects": "side"}),
    ],
)
def test_refits_equal_full_fits_to_the_same_replicates(monkeypatch, formula, options):
    monkeypatch.setattr("tractline.methods.survey.replicates.REPLICATES", 3)
    small = build_test_weights(build_grid(12, 12))
    tracts = simulate_noisy_model(small, "lag")[0].eval("y = y + 30").assign(side=np.arange(144) // 48)
    survey = Survey.of(tracts, pd.DataFrame(0.6, tracts.index, list("xyz")))
    actual = fit_model(tracts, formula, small, survey=survey, **options).coefficients
    full_estimates = [
        fit_model(tracts.assign(**replicate), formula, small, **options).coefficients["estimate"]
        for replicate in survey.generate_replicates("xyz", tracts.index)
    ]
    assert (np.abs(actual["replicate_mean"] - np.mean(full_estimates, axis=0)) < 0.02 * actual["std_error"]).all()
    assert (
        np.abs(actual["survey_std_error"] - np.std(full_estimates, axis=0, ddof=1)) < 0.02 * actual["std_error"]
    ).all()


def test_margins_that_exceed_the_variance_give_no_correction(weights):
    tracts, _ = simulate_noisy_model(weights, "lag")
    survey = Survey.of(tracts, pd.DataFrame(9.0, tracts.index, ["x"]))
    model = fit_model(tracts, "y ~ x", weights, ["ols", "lag", "ridge"], survey=survey)
    assert model.coefficients.dropna(subset="survey_std_error")["estimator"].unique().tolist() == ["ols", "lag"]
    assert model.coefficients.filter(regex="corrected|attenuation").isna().all(axis=None)
    assert sum("not identified" in note for note in model.notes) == 2
    assert "attenuation" not in fit_model(tracts, "y ~ z", weights, survey=survey).coefficients


def test_a_correction_whose_spatial_parameter_may_reach_one_is_null():
    weights = build_test_weights(build_grid(12, 12))
    tracts, _ = simulate_noisy_model(weights, "error")
    is_null = []
    for std_error in np.arange(0.1, 1.5, 0.05):
        survey = Survey.of(tracts, pd.DataFrame(Z_90 * std_error, tracts.index, ["y"]))
        actual = fit_model(tracts, "y ~ x + z", weights, ["error"], survey=survey).coefficients.set_index("term")
        assert not actual.loc["lambda", "corrected_high"] >= 1
        is_null.append(actual["estimate_corrected"].isna().all())
    assert not is_null[0] and is_null[-1]


def test_a_survey_of_other_columns_or_other_rows_is_rejected():
    tracts = pd.DataFrame({"x": [1.0, 2, 8, 9]})
    with pytest.raises(TractlineError, match='"x_moe" has margins but is no column'):
        Survey.of(tracts, tracts.add_suffix("_moe"))
    with pytest.raises(TractlineError, match="the survey lacks 3"):
        _ = cluster(tracts, ["x"], 2, survey=Survey.of(tracts[:3], tracts)).clusters


@pytest.mark.parametrize("options", [{}, {"standardize": False}, {"components": 1}])
def test_stability_is_the_chance_of_staying_on_one_side_of_the_border(options):
    tracts = pd.DataFrame({"x": np.r_[np.full(500, -5.0), np.full(500, 5.0), np.tile([-1.0, 1.0], 40)]})
    tracts["twice"] = 2 * tracts["x"]
    survey = Survey.of(tracts, pd.DataFrame({"x": np.where(tracts["x"].abs() > 1, 0.1, 2 * Z_90)}))
    # The exact column holds four fifths of the variance, or half of it once both are standardized.
    chance = stats.norm.cdf((5 if "standardize" in options else 2) / 2)
    actual = cluster(tracts, ["x", "twice"], 2, survey=survey, **options).clusters
    assert (actual["stability"][:1000] == 1).all() and actual["runner_up"][:1000].isna().all()
    assert actual["stability"][1000:].mean() == pytest.approx(chance, abs=0.02)
    moved = actual.dropna()
    assert len(moved) and (moved["runner_up"] == 3 - moved["cluster"]).all()


def test_a_long_chain_of_doubled_variables_is_resolved_in_linear_time():
    chain = {f"v{index + 1}": f"(v{index} + v{index}) * 0.5" for index in range(40)}
    chain |= {f"w{index + 1}": f"w{index} + w{index - 1} - w{index - 1}" for index in range(1, 60)}
    sources = {"v0": (np.full(5, 90), 60), "total": (100, 60), "w0": (1, 0), "w1": (1, 0)}
    survey = build_survey(sources, **chain, share="percent(v40, total) * w60")
    first, last, share = stack_replicates(survey, "v0", "v40", "share")
    assert np.array_equal(first, last) and share.min() < share.max() <= 100 + 1e-9
