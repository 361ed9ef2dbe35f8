"""How often global and local Moran's I, and the test of a correlation, reject a true hypothesis on real maps."""

import numpy as np
import pandas as pd

from benchmarks.bench_calibration_linear import MAPS, build_filter
from benchmarks.bench_calibration_regression import load_region
from benchmarks.calibration import CONSERVATIVE_5, TEST_5, measure_rates
from tractline.methods import describe, local_moran, moran

#: By the number of times that the spatial filter is applied to noise.
PLACEBOS = {0: "An independent placebo", 1: "An autocorrelated placebo", 4: "A very smooth placebo"}


def simulate_shuffled(rng, region, run, column):
    """Shuffle the real values of `column` among the tracts. One run in four has the slower local tests."""
    tracts, weights = load_region(region)
    values = pd.Series(rng.permutation(tracts[column].to_numpy(float)), tracts.index)
    yield "moran_p_value", TEST_5, moran(values, weights).p_value < 0.05
    if run % 4 == 0:
        local = local_moran(values, weights)
        yield "hot_spots.p_value", TEST_5, (local["p_value"] < 0.05).mean()
        yield "any tract labeled", CONSERVATIVE_5, (local["label"] != "not significant").any()


def simulate_correlation(rng, region, run, filter_count):
    """Correlate real log incomes with an unrelated variable, which is noise filtered `filter_count` times."""
    tracts, weights = load_region(region)
    noise = rng.normal(size=len(tracts))
    for _ in range(filter_count):
        noise = build_filter(region)[1] @ noise
    frame = pd.DataFrame({"x": np.log(tracts["income"]), "y": noise})
    yield (
        "correlations.p_value",
        TEST_5,
        describe(frame, ["x", "y"], weights).tables["correlations"]["p_value"][0] < 0.05,
    )


def run_benchmark(run_count=800):
    for column, case in [("income", "Shuffled incomes"), ("graduates", "Shuffled counts of graduates")]:
        yield from measure_rates(case, simulate_shuffled, MAPS, run_count, column=column)
    for count, case in PLACEBOS.items():
        yield from measure_rates(case, simulate_correlation, MAPS, run_count, filter_count=count)
