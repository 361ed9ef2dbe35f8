"""Select a bandwidth."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar

from tractline.errors import TractlineError
from tractline.methods.gwr.problem import LocalProblem, score_totals

#: Up to this many rows, every adaptive bisquare bandwidth is evaluated.
EXHAUSTIVE_ROWS = 5000
#: With more rows, the row count times the largest bandwidth evaluated is at most this.
MAX_PAIRS = 500_000_000
_FIRST_RANGE = 512
_GRID_STEP = 2.0


@dataclass(frozen=True)
class BandwidthSelection:
    """The selected `bandwidth`. `curve` has `aicc`, `cv` and `trace` for each eligible bandwidth evaluated."""

    bandwidth: float
    curve: pd.DataFrame
    notes: list[str] = field(default_factory=list)

    @property
    def interval(self) -> tuple[float, float]:
        """The range of the bandwidths in `curve` whose AICc is at most 2 above that of the selected one."""
        bandwidths = self.curve.index[self.curve["aicc"] <= self.curve.loc[self.bandwidth, "aicc"] + 2]
        return float(bandwidths.min()), float(bandwidths.max())

    @property
    def statistics(self) -> dict[str, float]:
        if len(self.curve) == 1:
            return {"bandwidth": self.bandwidth}
        return {"bandwidth": self.bandwidth, "bandwidth_low": self.interval[0], "bandwidth_high": self.interval[1]}

    def to_table(self, term: str | None = None) -> pd.DataFrame:
        """Return the rows of `bandwidth_search`."""
        curve = self.curve.replace(np.inf, np.nan).rename_axis("bandwidth").reset_index()
        return curve.assign(term=term, chosen=curve["bandwidth"] == self.bandwidth)


def select_bandwidth(problem: LocalProblem, criterion: str, bandwidth: float | None) -> BandwidthSelection:
    """Return the eligible bandwidth with the lowest `criterion`, or validate and return `bandwidth` if it is given."""
    if not problem.neighborhoods.diameter:
        raise TractlineError("all the rows have the same coordinates.")
    notes: list[str] = []
    if bandwidth is not None:
        if problem.kernel.adaptive and not (bandwidth == int(bandwidth) and 2 <= bandwidth <= len(problem.y)):
            raise TractlineError(
                f"an adaptive bandwidth is a number of neighbors from 2 to {len(problem.y):,}, not {bandwidth:g}. "
                "For one in meters, set adaptive = false."
            )
        if bandwidth < problem.min_bandwidth:
            raise TractlineError(
                f"with {problem.format_bandwidth(bandwidth)} for {problem.terms[0]}, some tracts have too few "
                f"neighbors. The smallest bandwidth that works is {problem.format_bandwidth(problem.min_bandwidth)}."
            )
        curve = problem.score(bandwidth)
    elif problem.kernel.adaptive and problem.kernel.shape == "bisquare":
        curve = _scan_neighbor_counts(problem, criterion)
        if (max_k := len(curve) + 1) < len(problem.y):
            notes.append(f"With over {EXHAUSTIVE_ROWS:,} rows, only bandwidths up to {max_k:,} were tried.")
    else:
        curve = search_bandwidth(problem, criterion, problem.score)
    eligible = curve[np.isfinite(curve["aicc"]) & (curve.index >= problem.min_bandwidth)].sort_index()
    if eligible.empty:
        raise problem.build_bandwidth_error(curve.index.max())
    return BandwidthSelection(float(eligible[criterion].idxmin()), eligible, notes)


def _scan_neighbor_counts(problem: LocalProblem, criterion: str) -> pd.DataFrame:
    """Score every neighbor count from 2; above `EXHAUSTIVE_ROWS`, every one up to at least twice the best."""
    from tractline.methods.gwr.solver import scan_bandwidths

    n, z, neighborhoods = len(problem.y), problem.z, problem.neighborhoods
    term_count = len(problem.terms) if len(problem.terms) > 1 else None

    def scan_range(skip: int, max_k: int) -> pd.DataFrame:
        results = neighborhoods.map_indices(
            lambda indices: scan_bandwidths(z, indices, *neighborhoods.find_nearest(indices, max_k), skip, term_count)
        )
        parts = np.array(list(results))
        totals = np.column_stack([parts[:, :, :3].sum(axis=0), parts[:, :, 3].min(axis=0)])
        return score_totals(totals, n).set_axis(np.arange(skip, max_k) + 1.0)

    if n <= EXHAUSTIVE_ROWS:
        return scan_range(1, n)
    curve, limit = scan_range(1, _FIRST_RANGE), min(n, max(_FIRST_RANGE, MAX_PAIRS // n))
    while (k := len(curve) + 1) < limit and (np.isinf(curve[criterion].min()) or 2 * curve[criterion].idxmin() > k):
        curve = pd.concat([curve, scan_range(k, min(limit, 2 * k))])
    return curve


def search_bandwidth(problem: LocalProblem, criterion: str, score: Callable[[float], pd.DataFrame]) -> pd.DataFrame:
    """Score a geometric grid of bandwidths, refine the best by Brent's method, and return every score."""
    scores: dict[float, pd.DataFrame] = {}
    (low, high), ascending = problem.bounds, len(problem.y) > EXHAUSTIVE_ROWS

    def get_score(bandwidth: float) -> float:
        bandwidth = float(np.clip(round(bandwidth) if problem.kernel.adaptive else bandwidth, low, high))
        if bandwidth not in scores:
            scores[bandwidth] = score(bandwidth)
        return float(scores[bandwidth][criterion].iloc[0])

    grid = np.geomspace(low, high, int(np.log(high / low) / np.log(_GRID_STEP)) + 2)
    values = np.full(len(grid), np.inf)
    # Large bandwidths are the most expensive, so a large problem ascends until two steps past the minimum.
    # A small one descends until a bandwidth is ineligible.
    for step in range(len(grid)) if ascending else reversed(range(len(grid))):
        values[step] = get_score(grid[step])
        if np.isfinite(values.min()) and (step >= values.argmin() + 2 if ascending else np.isinf(values[step])):
            break
    best = int(values.argmin())
    if np.isfinite(values[best]):
        bounds = np.log(grid[[max(best - 1, 0), min(best + 1, len(grid) - 1)]])
        cap = 2 * values[np.isfinite(values)].max() - values[best] + 1
        result = minimize_scalar(lambda x: min(get_score(np.exp(x)), cap), bounds=bounds, options={"xatol": 2e-3})
        if problem.kernel.adaptive:
            get_score(np.exp(result.x) - 1)
            get_score(np.exp(result.x) + 1)
    return pd.concat(scores.values())
