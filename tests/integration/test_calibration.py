"""A quick, seeded part of the calibration study. Rates are pooled, so that few runs are enough."""

import numpy as np
import pytest

from benchmarks import bench_calibration_autocorrelation as autocorrelation
from benchmarks import bench_calibration_change as change
from benchmarks import bench_calibration_linear as linear
from benchmarks import bench_calibration_segregation as segregation
from benchmarks import surveys
from benchmarks.__main__ import select_benchmarks
from benchmarks.calibration import measure_rates
from tests.support.helpers import ROOT

SURVEY = {"draw_survey": surveys.draw_unequal_weights}
CASES = {
    "residual and nested tests": (linear.simulate_null, "Madison|Little Rock", 60, {}),
    "lag and its impacts": (linear.simulate_intervals, "Madison|Little Rock", 40, {"truth": "lag"}),
    "moran": (autocorrelation.simulate_shuffled, "Madison|Little Rock", 200, {"column": "income"}),
    "change": (change.simulate_no_change, "Madison", 20, {"years_apart": 5}),
    "change with shared years": (change.simulate_no_change, "Madison", 20, {"years_apart": 1}),
    "correlation": (autocorrelation.simulate_correlation, "Madison|Little Rock", 200, {"filter_count": 1}),
    "Equal regimes": (linear.simulate_regimes, "Athens", 60, {}),
    "rare group": (segregation.simulate_planted, "Madison", 40, {"share": 0.005, **SURVEY}),
    "rank order": (segregation.simulate_income, "Madison", 30, SURVEY),
}


@pytest.mark.parametrize("case", CASES)
def test_pooled_rates_meet_their_goal(data, case):
    simulate, region, run_count, parameters = CASES[case]
    rows = measure_rates(case, simulate, {region: region}, run_count, **parameters)
    assert rows
    for goal in {row.goal for row in rows}:
        assert goal.low <= np.mean([row.rates[region] for row in rows if row.goal == goal]) <= goal.high, goal


def test_the_calibration_command_includes_every_calibration_module():
    expected = sorted(path.stem.removeprefix("bench_") for path in ROOT.glob("benchmarks/bench_calibration_*.py"))
    assert select_benchmarks(["calibration"]) == expected and len(expected) >= 5
    assert select_benchmarks(["areas"]) == ["areas"]
