"""How often the 95% intervals of bym2 and empirical_bayes cover planted rates and parameters, on real maps."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.bench_calibration_regression import load_region
from tests.support.smoothing import compute_field_root, simulate_smoothing

RUNS = 100


@dataclass
class CoverageRow:
    case: str
    coverage: dict[str, float]

    def format_cells(self):
        return {"Case": self.case} | {name: f"{value:.1%}" for name, value in self.coverage.items()}


def measure_coverage(case, region, runs, isolated_share=0.0, **parameters):
    """Return the coverage on the metros that match `region`, after `isolated_share` of the tracts lose their edges."""
    (tracts, weights), rng = load_region(region), np.random.default_rng(0)
    is_connected = sparse.diags_array((rng.random(len(tracts)) >= isolated_share).astype(float))
    adjacency = sparse.csr_array(is_connected @ weights.adjacency @ is_connected)
    adjacency.eliminate_zeros()
    root, outcomes = compute_field_root(adjacency), defaultdict(list)
    exposure, x = tracts["adults"].to_numpy(float), np.log(tracts["income"] / tracts["income"].median()).to_numpy()
    with threadpool_limits(1):
        for _ in range(runs):
            for measure, outcome in simulate_smoothing(rng, adjacency, root, exposure, x, **parameters).items():
                outcomes[measure].append(outcome)
    means = {measure: np.mean(values) for measure, values in outcomes.items()}
    return CoverageRow(f"{case}; {len(tracts):,} tracts", means)


def run_benchmark(runs=RUNS):
    yield measure_coverage("8 events a tract", "Austin", runs, mean_count=8, sigma=0.6, share=0.5)
    yield measure_coverage("0.5 events a tract", "Austin", runs, mean_count=0.5, sigma=1.0, share=0.5)
    yield measure_coverage("500 events a tract", "Wilmington", runs, mean_count=500, sigma=0.3, share=0.8)
    parameters = {"mean_count": 500, "sigma": 0.3, "share": None}
    yield measure_coverage("500 events a tract, share from its prior", "Wilmington", 4 * runs, **parameters)
    yield measure_coverage("Little variation", "Wilmington", runs, mean_count=8, sigma=0.1, share=0.5, slope=0.0)
    parameters = {"isolated_share": 0.1, "mean_count": 3, "sigma": 0.6, "share": 0.8}
    yield measure_coverage("Two metros, 10% islands", "Austin|Wilmington", runs, **parameters)
