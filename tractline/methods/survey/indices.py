"""Confidence intervals for segregation indices, by test inversion.

Noise biases evenness indices upward, so replicates of the estimates are even further from the truth than the
estimates are. Instead, candidate truths range from an even distribution to the observed one, surveys of each are
simulated, and the interval contains the truths under which the observed index is not rejected.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import pandas as pd

from tractline.census.margins import Z_90, FloatArray
from tractline.methods.segregation.counts import compute_shares
from tractline.methods.segregation.evenness import sum_by_label
from tractline.methods.segregation.indices import Index, Measure, list_rows, stack_values
from tractline.methods.survey.counts import CountSampler
from tractline.methods.survey.dispersion import deconvolve_counts, fit_error_model
from tractline.methods.survey.inversion import SURVEY_COUNT, Simulation, invert_test

INTERVAL_COLUMNS = ["value_corrected", "value_if_even", "low", "high"]

#: The share of the observed deviation from an even distribution that each intermediate candidate truth retains.
_SHRINKAGE_GRID = (0.9, 0.75, 0.55, 0.3)
_EPSILON = 1e-9


def compute_index_intervals(
    measure: Measure, counts: pd.DataFrame, margins: pd.DataFrame, areas: pd.Series | None = None
) -> FloatArray:
    """Return `INTERVAL_COLUMNS` for each index of `measure`; NaN for an index with no known survey error."""
    indices = list_rows(measure(counts.to_numpy()))
    # Groups are drawn in order of size, so that the result does not depend on the order of the columns.
    order = np.lexsort([counts.columns.to_numpy(str), counts.to_numpy().sum(axis=0)])
    # Groups are the outer axis in memory, which speeds up the sums over them.
    observed, errors = counts.to_numpy(float).T[order], margins.reindex_like(counts).to_numpy(float).T[order] / Z_90
    labels, area_names = (np.zeros(len(counts), int), []) if areas is None else pd.factorize(areas)
    population, totals = observed.sum(axis=0), sum_by_label(observed.T, labels)
    even = population * compute_shares(totals).T[:, labels]
    models = [fit_error_model(*group, population) for group in zip(observed, errors, even, strict=True)]
    means, household_shares = zip(*map(deconvolve_counts, observed, even, models, strict=True), strict=True)
    # With one seed for all data, a region's simulation error would be the same in every survey of it.
    rng = np.random.default_rng(round(population.sum()))
    sampler = CountSampler(rng, observed.shape, SURVEY_COUNT, np.array(household_shares))

    def compute_variances(truth: FloatArray) -> FloatArray:
        return np.array([model.compute_variance(group) for model, group in zip(models, truth, strict=True)])

    def measure_stack(stack: FloatArray) -> FloatArray:
        return stack_values(measure(stack.take(order.argsort(), axis=1).mT))

    def simulate_surveys(truth: FloatArray) -> Simulation:
        values = list(map(measure_stack, sampler.generate_batches(truth, compute_variances(truth))))
        return Simulation.from_surveys(measure_stack(truth[None])[:, 0], np.hstack(values))

    candidates = _simulate_candidates(simulate_surveys, even, observed)
    denoised = simulate_surveys(np.array(means))
    named = _flag_named_groups(indices, counts.columns[order].tolist())
    area_labels = {name: label for label, name in enumerate(area_names)}
    sizes = _compute_sample_sizes(even, compute_variances(even), labels)
    sizes = sizes[[area_labels.get(index.area, -1) for index in indices]].min(axis=1, where=named, initial=np.inf)
    measures = [index.measure for index in indices]
    upper_bounds = np.array([_get_upper_bound(name, len(order)) for name in measures])
    intervals = invert_test(candidates, denoised, measures, sizes, upper_bounds)
    intervals[(named & np.isnan(errors).all(axis=1)).any(axis=1)] = np.nan
    return intervals


def _simulate_candidates(
    simulate_surveys: Callable[[FloatArray], Simulation], even: FloatArray, observed: FloatArray
) -> list[Simulation]:
    """Return `simulate_surveys` of each candidate, in order from `even` to `observed`.

    Candidates are skipped if they lie between `even` and one that every index of evenness rejects.
    """
    first, last = simulate_surveys(even), simulate_surveys(observed)
    candidates = [last]
    for shrinkage in _SHRINKAGE_GRID:
        candidates.append(simulate_surveys((1 - shrinkage) * even + shrinkage * observed))
        truth, mean, deviation = candidates[-1]
        if (mean + 3 * deviation + (mean - truth) / 2 < last.truth)[first.flag_evenness()].all():
            break
    return [first, *reversed(candidates)]


def _flag_named_groups(indices: Sequence[Index], groups: Sequence[str]) -> np.ndarray:
    """Return a mask of indices by groups, which is true where the index names the group."""
    flag_groups = cache(lambda names: [f",{group}," in f",{names}," for group in groups])
    return np.array([flag_groups(index.groups) for index in indices])


def _compute_sample_sizes(even: FloatArray, variances: FloatArray, labels: np.ndarray) -> FloatArray:
    """Return the effective sample size of each group's mean count per tract.

    The result has one row for each label, and a last row for all tracts.
    """
    squares, variance = (np.vstack([sum_by_label(part.T, labels), part.sum(axis=1)]) for part in (even**2, variances))
    return squares / (variance + _EPSILON)


def _get_upper_bound(measure: str, groups: int) -> float:
    if measure == "entropy_ratio":
        return np.inf
    return np.log(groups) if measure.startswith(("mutual_information", "entropy")) else 1.0
