"""The intervals of segregation indices, against planted values."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import surveys
from tractline.census.margins import Z_90
from tractline.methods import measure_segregation
from tractline.methods.survey import counts as simulated_counts
from tractline.methods.survey.dispersion import deconvolve_counts, fit_error_model


def test_only_the_indices_of_a_rare_group_are_undetermined():
    rng = np.random.default_rng(0)
    means = np.array([2500, 1500, 10]) * rng.lognormal(0, 0.5, (80, 3))
    counts = pd.DataFrame(30.0 * rng.poisson(means / 30), columns=["a", "b", "rare"])
    margins = Z_90 * np.sqrt(30 * counts)
    pairs = measure_segregation(counts, list(counts), margins=margins).indices.query("measure == 'dissimilarity'")
    assert pairs.set_index("groups")["determined"].to_dict() == {"a,b": True, "a,rare": False, "b,rare": False}
    for groups, expected in [(["a", "b"], True), (["a", "rare"], False)]:
        actual = measure_segregation(counts, groups, margins=margins).indices.set_index("measure")["determined"]
        assert actual[["theil_h", "mutual_information"]].tolist() == [expected, expected]
    assert measure_segregation(counts, list(counts), margins=0 * margins).indices["determined"].isna().all()


@pytest.mark.parametrize(("household_share", "expected_zeros"), [(1, 0.59), (0.5, 0.29), (0, 0)])
def test_simulated_counts_have_their_mean_and_variance_under_each_law(household_share, expected_zeros):
    mean, variance = np.array([[0, 10, 60, 100, 3000, 50.0]]), np.array([[0, 300, 1800, 3000, 90_000, 0.0]])
    sampler = simulated_counts.CountSampler(np.random.default_rng(0), mean.shape, 400_000, np.array([household_share]))
    draws = np.concatenate(list(sampler.generate_batches(mean, variance)))
    assert draws.mean(axis=0) == pytest.approx(mean, rel=0.02)
    assert draws.var(axis=0) == pytest.approx(variance, rel=0.04, abs=1e-9)
    assert draws.min() == 0 and (draws[:, 0, 1] == 0).mean() == pytest.approx(expected_zeros, abs=0.01)


@pytest.mark.parametrize(("draw", "expected"), [(surveys.draw_exponential_weights, 0.9), (surveys.draw_lognormal, 0.1)])
def test_the_zeros_of_a_survey_identify_its_law_of_noise(draw, expected):
    rng, population = np.random.default_rng(0), np.full(1000, 4000.0)
    truth = surveys.plant_group(population, rng.normal(size=1000), 0.005, 0.3)[:, 1]
    count, margin = draw(rng, truth, np.sqrt(20 * truth))
    even = population * count.sum() / population.sum()
    _, actual = deconvolve_counts(count, even, fit_error_model(count, margin / Z_90, even, population))
    assert actual == pytest.approx(expected, abs=0.2)


def draw_survey(rng, truth):
    return [pd.DataFrame(part).add_prefix("g") for part in surveys.draw_equal_weights(rng, truth, None)]


@pytest.mark.parametrize("share", [0.002, 0.01, 0.3])
def test_intervals_cover_a_planted_dissimilarity(share):
    rng = np.random.default_rng(0)
    truth, covered = surveys.plant_group(rng.uniform(2000, 6000, 100), rng.normal(size=100), share, 0.3), []
    for _ in range(25):
        counts, margins = draw_survey(rng, truth)
        row = measure_segregation(counts, list(counts), margins=margins).indices.iloc[0]
        covered.append(row["low"] <= 0.3 <= row["high"])
    assert np.mean(covered) >= 0.85
    if share == 0.3:
        assert row["high"] - row["low"] < 0.05


@pytest.mark.parametrize(
    ("measure", "share", "draw"),
    [("gini", 0.01, surveys.draw_unequal_weights), ("dissimilarity", 0.005, surveys.draw_lognormal)],
)
def test_intervals_cover_a_rare_group_with_two_levels_on_a_large_map(measure, share, draw):
    rng, covered = np.random.default_rng(0), []
    truth = surveys.plant_group(rng.uniform(2000, 6000, 1500), 1.0 * (rng.random(1500) < 0.3), share, 0.35)
    for _ in range(8):
        counts, margins = (pd.DataFrame(part).add_prefix("g") for part in draw(rng, truth, np.sqrt(25 * truth)))
        row = measure_segregation(counts, list(counts), margins=margins).indices.set_index("measure").loc[measure]
        # With two levels, Gini equals dissimilarity.
        covered.append(row["low"] <= 0.35 <= row["high"])
    assert np.mean(covered) >= 0.85


def test_simulating_in_batches_gives_the_same_interval_within_simulation_error(monkeypatch):
    rng = np.random.default_rng(0)
    counts, margins = draw_survey(rng, rng.gamma(2, 500, (100, 2)))
    expected = measure_segregation(counts, list(counts), margins=margins).indices[["low", "high"]]
    monkeypatch.setattr(simulated_counts, "_MAX_BATCH_CELLS", 7 * counts.size)
    actual = measure_segregation(counts, list(counts), margins=margins).indices[["low", "high"]]
    assert actual.to_numpy() == pytest.approx(expected.to_numpy(), abs=0.01)
