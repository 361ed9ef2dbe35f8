"""What the `bench_calibration_` modules share: a row of rates by map, and the loop that fills it."""

import zlib
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits


class Goal(NamedTuple):
    """The nominal rate of a test or an interval, and the range of rates that counts as calibrated."""

    label: str
    low: float
    high: float


TEST_5 = Goal("5% test", 0.03, 0.08)
TEST_10 = Goal("10% test", 0.06, 0.16)
CONSERVATIVE_5 = Goal("5% test, conservative", 0, 0.08)
CONSERVATIVE_10 = Goal("10% test, conservative", 0, 0.16)
INTERVAL_90 = Goal("90% interval", 0.85, 1)
INTERVAL_95 = Goal("95% interval", 0.90, 1)


@dataclass
class RateRow:
    """How often one test rejected, or one interval covered, on each map."""

    case: str
    measure: str
    goal: Goal
    rates: dict[str, float]

    def format_cells(self):
        """Return the cells by heading. A rate that misses the goal is bold."""
        cells = {"Truth": self.case, "Result": self.measure, "Nominal": self.goal.label}
        for region, rate in self.rates.items():
            cells[region] = f"{rate:.1%}" if self.goal.low <= round(rate, 3) <= self.goal.high else f"**{rate:.1%}**"
        return cells


def measure_rates(case, simulate, maps, run_count, **parameters):
    """Return a row for each outcome of `simulate(rng, region, run, **parameters)` on the `maps`, by label.

    `simulate` yields a measure, its goal and an outcome, which is a boolean or a rate. Equal measures are pooled.
    """
    outcomes = defaultdict(lambda: defaultdict(list))
    with threadpool_limits(1):
        for label, region in maps.items():
            rng = np.random.default_rng(zlib.crc32(f"{case} {region}".encode()))
            for run in range(run_count):
                for measure, goal, outcome in simulate(rng, region, run, **parameters):
                    outcomes[measure, goal][label].append(outcome)
    return [
        RateRow(case, measure, goal, {label: float(np.mean(by_map[label])) for label in maps})
        for (measure, goal), by_map in outcomes.items()
    ]
