"""How often the tests of change reject where no tract has changed."""

import numpy as np
import pandas as pd

from benchmarks import surveys
from benchmarks.calibration import CONSERVATIVE_5, CONSERVATIVE_10, TEST_5, TEST_10, measure_rates
from tractline.aggregation.differences import compute_differences
from tractline.census.margins import Z_90

MAPS = {"Madison (105)": "Madison", "Austin (241)": "Austin"}
TRACTS_PER_AREA = 5


def draw_vintages(rng, region, years_apart):
    """Return the long rows of two vintages of a region's groups. Each pools five yearly samples of households."""
    truth, factors = surveys.load_counts(region)
    values = truth.to_numpy()
    error = factors * values**surveys.POWER / np.sqrt(5)
    estimates, margins = np.swapaxes(
        [surveys.draw_unequal_weights(rng, values / 5, error) for _ in range(5 + years_apart)], 0, 1
    )
    variances, vintages = (margins / Z_90) ** 2 * (estimates > 0), []
    for start in (0, years_apart):
        estimate, variance = (part[start : start + 5].sum(axis=0).ravel() for part in (estimates, variances))
        moe = np.where(estimate > 0, Z_90 * np.sqrt(variance), surveys.ZERO_MARGIN)
        keys = {"geoid": np.arange(len(truth)).repeat(truth.shape[1]), "variable": np.tile(truth.columns, len(truth))}
        vintages.append(pd.DataFrame(keys | {"vintage": 2014 + start, "estimate": estimate, "moe": moe}))
    return pd.concat(vintages)


def sum_areas(rows):
    """Sum tracts into areas. The margin is the Census Bureau's, which counts that of only one zero."""
    is_zero = rows["estimate"] == 0
    parts = rows.assign(geoid=rows["geoid"] // TRACTS_PER_AREA, moe=rows["moe"].mask(is_zero, 0) ** 2, zeros=is_zero)
    sums = parts.groupby(["vintage", "geoid", "variable"], as_index=False).sum()
    return sums.assign(moe=np.sqrt(sums["moe"] + (sums["zeros"] > 0) * surveys.ZERO_MARGIN**2))


def simulate_no_change(rng, region, run, years_apart):
    tracts = draw_vintages(rng, region, years_apart)
    for table, rows in [("change", tracts), ("area_change", sum_areas(tracts))]:
        change = compute_differences(rows.assign(censored=False, approximate=False, method="unchanged"))
        for variable, label in [("white", "large counts"), ("asian", "small counts")]:
            tests = change[change["variable"] == variable]
            goals = (TEST_10, TEST_5) if variable == "white" else (CONSERVATIVE_10, CONSERVATIVE_5)
            yield f"{table}.significant, {label}", goals[0], tests["significant"].mean()
            yield f"{table}.p_value, {label}", goals[1], (tests["p_value"] < 0.05).mean()
            yield f"{table}, any q_value, {label}", CONSERVATIVE_5, (tests["q_value"] < 0.05).any()


def run_benchmark(run_count=200):
    for years_apart, case in [(5, "No change in 5 years"), (2, "No change in 2 years"), (1, "No change in 1 year")]:
        yield from measure_rates(case, simulate_no_change, MAPS, run_count, years_apart=years_apart)
