"""How often the 90% intervals of segregation indices, and of their change, contain a known truth.

The method was tuned on Athens, Boston, Denver, Phoenix, Rochester and Seattle, with every noise of `surveys` except
`VALIDATION_NOISES`. Do not tune it on those, on Madison or on Chicago.
"""

from functools import cache

import geopandas as gpd
import numpy as np
import pandas as pd
from scipy.special import logit, ndtr, ndtri

from benchmarks import surveys
from benchmarks.calibration import CONSERVATIVE_10, INTERVAL_90, measure_rates
from benchmarks.harness import get_data_directory
from tractline.methods import measure_segregation
from tractline.methods.change.indices import build_index_change_table
from tractline.methods.weights import prepare_geometries

MAPS = {"Madison (105)": "Madison", "Boston (867)": "Boston", "Chicago (2,080)": "Chicago"}
SHARES = (0.002, 0.005, 0.01, 0.03, 0.1, 0.5)
#: The dissimilarity of each planted pattern.
PATTERNS = {"even": 0, "logit-normal": 0.3, "two-level": 0.35, "real": 0.55}
NOISES = {"households": surveys.draw_unequal_weights, "lognormal": surveys.draw_lognormal}
VALIDATION_NOISES = {"skewed weights": surveys.draw_skewed_weights, "inverse Gaussian": surveys.draw_inverse_gaussian}
LABELS = {"dissimilarity": "D", "gini": "Gini", "theil_h": "H, M", "mutual_information": "H, M"}
OTHER_LABEL = "isolation, exposure, entropy"
#: The regional shares of 16 income brackets.
BRACKET_SHARES = np.array([6, 4, 4, 4, 4, 4, 4, 4, 4, 7, 10, 13, 10, 6, 7, 9]) / 100


@cache
def build_planted_truth(region, share, pattern):
    """Return the counts of a group planted among a region's people, their standard errors, and the true indices."""
    counts, factors = surveys.load_counts(region)
    population, normal = counts.sum(axis=1).to_numpy(), np.random.default_rng(0).normal(size=len(counts))
    scores = {"two-level": 1.0 * (normal > np.quantile(normal, 0.7)), "real": logit(counts["black"] / population)}
    pair = surveys.plant_group(population, np.asarray(scores.get(pattern, normal)), share, PATTERNS[pattern])
    truth = pd.DataFrame(pair, counts.index, ["rest", "group"])
    return truth, factors[:, [0, 2]] * pair**surveys.POWER, measure_segregation(truth, list(truth)).indices["value"]


def draw_frames(rng, truth, error, draw_survey):
    """Return the estimates and the margins of one survey of `truth`."""
    return [pd.DataFrame(part, truth.index, truth.columns) for part in draw_survey(rng, truth.to_numpy(), error)]


def flag_covered(table, expected):
    """Return whether each row's interval contains `expected`. A null interval does not."""
    return (table["low"] <= expected + 1e-9) & (expected - 1e-9 <= table["high"])


def simulate_planted(rng, region, run, share, draw_survey):
    """Survey a planted group. The runs cycle through `PATTERNS`."""
    truth, error, expected = build_planted_truth(region, share, list(PATTERNS)[run % len(PATTERNS)])
    counts, margins = draw_frames(rng, truth, error, draw_survey)
    table = measure_segregation(counts, list(truth), margins=margins).indices
    covered = flag_covered(table, expected)
    for label, rate in covered.groupby(table["measure"].map(LABELS).fillna(OTHER_LABEL), sort=False).mean().items():
        yield label, INTERVAL_90, rate


@cache
def build_real_truth(region):
    """Return a region's four real groups, their standard errors, its two halves, the options and the true indices."""
    truth, factors = surveys.load_counts(region)
    boundaries = gpd.read_parquet(get_data_directory() / "acs/metros/boundaries_2019.parquet").set_index("GEOID")
    geometries = prepare_geometries(boundaries.geometry[truth.index])
    halves = geometries.centroid.x > geometries.centroid.x.median()
    options = {"radii_km": [2, 8], "geometries": geometries, "within": "half"}
    expected = measure_segregation(truth.assign(half=halves), list(truth), **options).indices["value"]
    return truth, factors * truth.to_numpy() ** surveys.POWER, halves, options, expected


def simulate_real(rng, region, run, draw_survey):
    truth, error, halves, options, expected = build_real_truth(region)
    counts, margins = draw_frames(rng, truth, error, draw_survey)
    table = measure_segregation(counts.assign(half=halves), list(truth), margins=margins, **options).indices
    measures = table["measure"]
    kinds = {
        "spatial H": table["radius_km"].notna(),
        "each index of a sub-area": table["area"].notna(),
        "within and between parts": measures.str.endswith(("_within", "_between")),
        "D, Gini, H, M": measures.isin(LABELS),
    }
    labels = np.select(list(kinds.values()), list(kinds), OTHER_LABEL)
    for label, rate in flag_covered(table, expected).groupby(labels).mean().items():
        yield label, INTERVAL_90, rate


@cache
def build_income_truth(region, correlation):
    """Return households by bracket, where a share `correlation` of log income's variance lies between tracts."""
    counts, factors = surveys.load_counts(region)
    households, means = counts.sum(axis=1).to_numpy() / 2.5, np.random.default_rng(0).normal(size=(len(counts), 1))
    bounds = ndtri(np.r_[0, BRACKET_SHARES.cumsum()[:-1], 1])
    shares = np.diff(ndtr((bounds - np.sqrt(correlation) * means) / np.sqrt(1 - correlation)))
    truth = pd.DataFrame(households[:, None] * shares, counts.index).add_prefix("bracket_")
    error = 0.7 * factors[:, [0]] * truth.to_numpy() ** surveys.POWER
    return truth, error, measure_segregation(truth, brackets=list(truth)).indices["value"]


def simulate_income(rng, region, run, draw_survey):
    truth, error, expected = build_income_truth(region, (0.05, 0.15, 0.3)[run % 3])
    counts, margins = draw_frames(rng, truth, error, draw_survey)
    table = measure_segregation(counts, brackets=list(truth), margins=margins).indices
    yield "rank_order_h", INTERVAL_90, flag_covered(table, expected).mean()


def simulate_change(rng, region, run, years_apart, patterns):
    """Survey a group of 1% or 10% in two vintages, which have the `patterns` and pool five yearly samples each."""
    truths = [build_planted_truth(region, (0.01, 0.1)[run % 2], pattern) for pattern in patterns]
    samples = [
        draw_frames(rng, truth / 5, error / np.sqrt(5), surveys.draw_unequal_weights)
        for truth, error, _ in [truths[0]] * 5 + [truths[1]] * years_apart
    ]
    windows = {2014: samples[:5], 2014 + years_apart: samples[years_apart:]}
    counts = {year: sum(estimate for estimate, _ in window) for year, window in windows.items()}
    variances = {year: sum(moe**2 * (estimate > 0) for estimate, moe in window) for year, window in windows.items()}
    table = build_index_change_table(counts, {year: np.sqrt(variance) for year, variance in variances.items()})
    if patterns[0] == patterns[1]:
        yield "index_change.significant", CONSERVATIVE_10, table["significant"].mean()
    else:
        yield "index_change", INTERVAL_90, flag_covered(table, truths[1][2] - truths[0][2]).mean()


def run_benchmark():
    for noise, draw_survey in (NOISES | VALIDATION_NOISES).items():
        for share in SHARES:
            case = f"{100 * share:g}% group, {noise}"
            yield from measure_rates(case, simulate_planted, MAPS, 100, share=share, draw_survey=draw_survey)
    for noise, draw_survey in (NOISES | {"normal": surveys.draw_normal} | VALIDATION_NOISES).items():
        yield from measure_rates(f"Four real groups, {noise}", simulate_real, MAPS, 40, draw_survey=draw_survey)
    for noise, draw_survey in NOISES.items():
        yield from measure_rates(f"16 brackets, {noise}", simulate_income, MAPS, 60, draw_survey=draw_survey)
    for case, years_apart, patterns in [
        ("No change in 5 years", 5, ["logit-normal", "logit-normal"]),
        ("No change in 1 year", 1, ["logit-normal", "logit-normal"]),
        ("D from 0.3 to 0.55", 5, ["logit-normal", "real"]),
    ]:
        yield from measure_rates(case, simulate_change, MAPS, 60, years_apart=years_apart, patterns=patterns)
