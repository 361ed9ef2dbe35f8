"""The inputs of a local regression, and its selection criteria at a bandwidth."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tractline.census.margins import FloatArray
from tractline.errors import TractlineError, format_count, format_examples, validate_choice
from tractline.methods.gwr import KERNELS
from tractline.methods.gwr.packing import compute_cross_products
from tractline.methods.neighborhoods import Block, Kernel, Neighborhoods, select_block_rows
from tractline.methods.projection import get_meter_length
from tractline.methods.regression.design import Design, compute_r_factor
from tractline.methods.weights import Weights

#: A local fit is ill-conditioned if a term, net of the earlier terms, has under this share of its regional variance.
MIN_VARIANCE = 1e-7


def score_totals(totals: FloatArray, n: int) -> pd.DataFrame:
    """Return the criteria from rows of the solver's four totals. They are infinite for an ineligible bandwidth."""
    rss, trace, loo_rss, min_variance = totals.T
    with np.errstate(all="ignore"):
        aicc = n * np.log(2 * np.pi * rss / n) + n * (n + trace) / (n - 2 - trace)
        eligible = (min_variance >= MIN_VARIANCE) & (trace < n - 2) & np.isfinite(aicc)
    criteria = np.where(eligible, [aicc, np.where(np.isfinite(loo_rss), loo_rss / n, np.inf)], np.inf)
    return pd.DataFrame({"aicc": criteria[0], "cv": criteria[1], "trace": trace})


@dataclass(frozen=True)
class LocalProblem:
    """The data and kernel of a local regression. A bandwidth under `min_bandwidth` is not eligible."""

    neighborhoods: Neighborhoods
    kernel: Kernel
    x: FloatArray
    y: FloatArray
    terms: list[str]
    ids: pd.Index
    min_bandwidth: float = 0.0

    @classmethod
    def from_design(cls, design: Design, weights: Weights, kernel: str, adaptive: bool) -> LocalProblem:
        """Locate the rows at their centroids, in meters."""
        validate_choice("kernel", kernel, KERNELS)
        neighborhoods = Neighborhoods(weights.points / get_meter_length(weights.geometries.crs))
        return cls(neighborhoods, Kernel(kernel, adaptive), design.x, design.y, design.terms, design.ids)

    @cached_property
    def back_transform(self) -> FloatArray:
        """The matrix that maps coefficients on the columns of `z` to coefficients on those of `x`."""
        return np.linalg.inv(compute_r_factor(self.x)) * np.sqrt(len(self.y))

    @cached_property
    def z(self) -> FloatArray:
        """Orthogonal predictors of unit mean square, which reduce rounding error, followed by the outcome."""
        return np.ascontiguousarray(np.column_stack([self.x @ self.back_transform, self.y]))

    @cached_property
    def products(self) -> FloatArray:
        return compute_cross_products(self.z)

    @property
    def bounds(self) -> tuple[float, float]:
        """The range of bandwidths to search. At the largest distance, every row has nearly full weight."""
        if self.kernel.adaptive:
            return max(2, self.min_bandwidth), len(self.y)
        return max(self.neighborhoods.diameter / 5000, self.min_bandwidth), 4 * self.neighborhoods.diameter

    def iter_blocks[T](self, bandwidth: float, task: Callable[[Block], T]) -> Iterator[T]:
        """Yield the result of `task` for each block of weights."""
        compute_weights = self.neighborhoods.compute_weights
        return self.neighborhoods.map_indices(lambda indices: task(compute_weights(indices, self.kernel, bandwidth)))

    def map_blocks(self, bandwidth: float, task: Callable[[Block], FloatArray]) -> FloatArray:
        """Return the rows that `task` computes for each block, in the order of the points."""
        parts = list(self.iter_blocks(bandwidth, task))
        result = np.empty((len(self.y), *parts[0].shape[1:]), parts[0].dtype)
        for indices, part in zip(self.neighborhoods.blocks, parts, strict=True):
            result[indices] = part
        return result

    def sum_weighted(self, bandwidth: float, columns: FloatArray) -> FloatArray:
        """Return the kernel-weighted sums of `columns` at each point."""
        return self.map_blocks(bandwidth, lambda block: block.weights @ select_block_rows(columns, block))

    def score(self, bandwidth: float) -> pd.DataFrame:
        """Return one row of criteria, indexed by `bandwidth`."""
        residuals, influence, variances = self._solve(bandwidth)
        with np.errstate(all="ignore"):
            loo_rss = np.sum((residuals / (1 - influence)) ** 2)
            totals = [residuals @ residuals, influence.sum(), loo_rss, variances.min()]
        return score_totals(np.array([totals]), len(self.y)).set_axis([bandwidth])

    def is_eligible(self, bandwidth: float) -> bool:
        return bool(np.isfinite(self.score(bandwidth)["aicc"].iloc[0]))

    def format_bandwidth(self, bandwidth: float) -> str:
        return f"{bandwidth:,.0f} {'neighbors' if self.kernel.adaptive else 'm'}"

    def find_min_bandwidth(self, low: float, predicate: Callable[[float], bool]) -> float | None:
        """Return the smallest bandwidth above `low` that satisfies `predicate`, by doubling and then bisection."""
        high = self.bounds[1]
        trial = min(2 * low, high)
        while not predicate(trial):
            if trial >= high:
                return None
            low, trial = trial, min(2 * trial, high)
        while trial - low > (1 if self.kernel.adaptive else max(1, trial / 500)):
            middle = (low + trial) // 2
            low, trial = (low, middle) if predicate(middle) else (middle, trial)
        return float(np.ceil(trial))

    def build_bandwidth_error(self, bandwidth: float) -> TractlineError:
        """Return an error that says why `bandwidth` is not eligible, and names the smallest one that is."""
        variances = self._solve(bandwidth)[2]
        coincident, collinear = np.isnan(variances[:, 0]), ~(variances >= MIN_VARIANCE)
        cause = "the local fits leave no residual degrees of freedom"
        if coincident.any():
            cause = f"all the neighbors of {format_examples(self.ids[coincident])} have the same coordinates"
        elif collinear.any():
            first_term = np.where(collinear.any(axis=1), collinear.argmax(axis=1), -1)
            term = np.bincount(first_term[first_term >= 0]).argmax()
            ids = self.ids[first_term == term]
            tracts = f"{format_count(len(ids), 'tract')} ({format_examples(ids)})"
            cause = f"{self.terms[term]} is nearly constant, or collinear with earlier terms, around {tracts}"
        hint = 'No bandwidth of this kernel works. Drop the term, or try kernel = "gaussian".'
        if smallest := self.find_min_bandwidth(bandwidth, self.is_eligible):
            hint = f"The smallest bandwidth that works is {self.format_bandwidth(smallest)}."
        return TractlineError(f"with a bandwidth of {self.format_bandwidth(bandwidth)}, {cause}. {hint}")

    def _solve(self, bandwidth: float) -> tuple[FloatArray, FloatArray, FloatArray]:
        from tractline.methods.gwr.solver import solve_local_systems

        return solve_local_systems(self.sum_weighted(bandwidth, self.products), self.z)
