"""`mgwr`: a bandwidth for each term, by backfitting (Fotheringham, Yang and Kang 2017; Yu and others 2020)."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from tractline.census.margins import FloatArray
from tractline.errors import TractlineError, format_examples, suggest_name, validate_choice
from tractline.methods.gwr import CRITERIA
from tractline.methods.gwr.backfitting import Smoother, solve_backfitting
from tractline.methods.gwr.dependence import DrawSummary, NullDistribution, draw_errors
from tractline.methods.gwr.identification import MAX_CONCURVITY, Concurvity, measure_concurvity
from tractline.methods.gwr.local import LocalFits
from tractline.methods.gwr.problem import LocalProblem
from tractline.methods.gwr.search import BandwidthSelection, select_bandwidth
from tractline.methods.gwr.tables import build_coefficient_tables, build_fit_table, compute_smoother_statistics
from tractline.methods.gwr.variability import EXACT_ROWS, draw_random_signs
from tractline.methods.regression.design import Design
from tractline.methods.regression.fit import Fit
from tractline.methods.weights import Weights

_MAX_SWEEPS = 200
_MAX_CACHED_NEIGHBORS = 25_000_000
#: Backfitting stops when mgwr's score of change is under the tolerance, or the bandwidths repeat for this many sweeps.
_TOLERANCE, _STABLE_SWEEPS = 1e-5, 3
_PROBES = 256
#: The tolerances of `solve_backfitting`, for the outcome and for the probes and simulated errors.
_OUTCOME_TOLERANCE, _PROBE_TOLERANCE = 1e-9, 1e-5
#: The maximum number of coefficients that are backfitted at once. The solver keeps about ten arrays of this size. Small
#: batches fit in the processor's cache, but a smoother that is not sparse recomputes its weights for each batch.
_SPARSE_BATCH_CELLS, _DENSE_BATCH_CELLS = 2_500_000, 17_000_000
#: Each smoother S reproduces its term exactly, so I - S is singular unless this is added to the diagonal.
_REGULARIZATION = 1e-9


class _Inference(NamedTuple):
    """The solution at fixed bandwidths.

    `influence` has each term's share of the diagonal of S. `fitted_unit_variances` is the diagonal of S S'. `simulated`
    holds the fits to simulated errors, as `DrawSummary.from_fits` takes them.
    """

    estimates: FloatArray
    unit_variances: FloatArray
    influence: FloatArray
    fitted_unit_variances: FloatArray
    simulated: FloatArray


def fit_mgwr(
    design: Design,
    weights: Weights,
    *,
    kernel: str = "bisquare",
    adaptive: bool = True,
    criterion: str = "aicc",
    bandwidths: Mapping[str, float] | None = None,
) -> Fit:
    """Fit multiscale GWR. The predictors are centered, so the intercept is the local outcome at their means."""
    validate_choice("criterion", criterion, CRITERIA)
    n, bandwidths = len(design.y), bandwidths or {}
    if unknown := [term for term in bandwidths if term not in design.terms]:
        raise TractlineError(f'bandwidths: there is no term "{unknown[0]}".{suggest_name(unknown[0], design.terms)}')
    if design.constants.any():
        design = replace(design, x=design.x - np.where(design.constants, 0, design.x.mean(axis=0)))
    problem = LocalProblem.from_design(design, weights, kernel, adaptive)
    with problem.neighborhoods.cache_nearest(_MAX_CACHED_NEIGHBORS):
        smoothers, notes = _backfit_bandwidths(problem, criterion, bandwidths)
    concurvity = measure_concurvity(smoothers)
    _validate_identified(smoothers, concurvity)
    infer = _infer_exactly if n <= EXACT_ROWS else _infer_by_probing
    errors = draw_errors(design, weights)
    estimates, unit_variances, term_influence, fitted_unit_variances, simulated = infer(
        smoothers, design.y, errors.values
    )
    draws = DrawSummary.from_fits(np.arange(n), simulated, errors.values)
    if n > EXACT_ROWS:
        notes.append(f"With over {EXACT_ROWS:,} rows, standard errors are estimated, to about 5%.")
    residuals, influence = design.y - np.sum(design.x * estimates, axis=1), term_influence.sum(axis=1)
    trace, gram_trace = float(influence.sum()), float(fitted_unit_variances.sum())
    variance, df = residuals @ residuals / (n - trace), n - 2 * trace + gram_trace
    selections, term_traces = [smoother.selection for smoother in smoothers], term_influence.sum(axis=0)
    null = NullDistribution.from_summaries(errors, [draws], float(residuals @ residuals))
    vif = unit_variances / np.column_stack([smoother.compute_unit_variances() for smoother in smoothers])
    variances = variance * unit_variances
    tables = build_coefficient_tables(problem, estimates, variances, null, df, term_traces, selections, vif)
    std_errors = np.sqrt(variance * fitted_unit_variances)
    tables["local_fits"] = build_fit_table(problem, residuals, influence).assign(fitted_std_error=std_errors)
    tables["bandwidth_search"] = pd.concat(map(BandwidthSelection.to_table, selections, design.terms, strict=True))
    statistics = compute_smoother_statistics(design.y, residuals, trace, gram_trace)
    statistics |= null.statistics | {"concurvity": concurvity.value}
    return Fit(residuals, statistics, leverage=influence, tables=tables, notes=notes)


def _backfit_bandwidths(
    problem: LocalProblem, criterion: str, fixed_bandwidths: Mapping[str, float]
) -> tuple[list[Smoother], list[str]]:
    """Starting from GWR, select each term's bandwidth in turn on its partial residuals. Return smoothers and notes."""
    (n, p), y = problem.x.shape, problem.y
    clones = [problem.neighborhoods.clone() for _ in problem.terms]
    parts = problem.x * LocalFits(problem, select_bandwidth(problem, criterion, None).bandwidth).estimates

    # Where a point's total weight is under p, several terms can each fit it exactly, so they are not identified.
    def has_enough_weight(bandwidth: float) -> bool:
        return bool(problem.sum_weighted(bandwidth, np.ones(n)).min() >= p)

    minimum = problem.find_min_bandwidth(problem.bounds[0], has_enough_weight) or problem.bounds[1]
    residuals, history, all_fixed = y - parts.sum(axis=1), [], len(fixed_bandwidths) == p
    for _ in range(_MAX_SWEEPS):
        previous_parts, smoothers = parts.copy(), []
        for index, term in enumerate(problem.terms):
            x, partial = problem.x[:, [index]], parts[:, index] + residuals
            single = LocalProblem(clones[index], problem.kernel, x, partial, [term], problem.ids, minimum)
            selection = select_bandwidth(single, criterion, fixed_bandwidths.get(term))
            smoothers.append(Smoother(single, selection))
            parts[:, [index]] = single.x * smoothers[-1].estimate_coefficients(single.y[:, None])
            residuals = single.y - parts[:, index]
        history.append([smoother.selection.bandwidth for smoother in smoothers])
        change = np.sqrt(np.sum((parts - previous_parts) ** 2) / n / np.sum((y - residuals - y.mean()) ** 2))
        if change < _TOLERANCE or history[-_STABLE_SWEEPS:] == history[-1:] * _STABLE_SWEEPS or all_fixed:
            return smoothers, []
    return smoothers, [f"The bandwidths were still moving after {_MAX_SWEEPS} sweeps; the last are used."]


def _validate_identified(smoothers: list[Smoother], concurvity: Concurvity) -> None:
    if concurvity.value <= MAX_CONCURVITY:
        return
    involved = [smoothers[index] for index in concurvity.term_indices]
    terms = format_examples([smoother.problem.terms[0] for smoother in involved], 10)
    narrowest = min(involved, key=lambda smoother: smoother.selection.bandwidth)
    raise TractlineError(
        f"{terms} are not identified: within {narrowest.problem.format_bandwidth(narrowest.selection.bandwidth)}, "
        "their local coefficients can offset each other without changing the fit. Remove a term that only marks a "
        "part of the map or follows from the others there, or give these terms wider bandwidths."
    )


def _infer_exactly(smoothers: list[Smoother], y: FloatArray, errors: FloatArray) -> _Inference:
    """Solve for the limit of backfitting. With residuals e, a term's coefficients are K e = C (I - x C)^-1 e."""
    n, diagonal = len(y), np.diag_indices(len(y))
    narrowest = min(range(len(smoothers)), key=lambda index: smoothers[index].selection.bandwidth)
    system, scratch, operators = np.eye(n), np.empty((n, n)), {}
    for index, smoother in enumerate(smoothers):
        c = smoother.build_operator()
        complement = np.multiply(-smoother.x, c, out=scratch)
        complement[diagonal] += 1 + _REGULARIZATION
        factors = linalg.lu_factor(complement.T, overwrite_a=True, check_finite=False)
        operators[index] = linalg.lu_solve(factors, c.T, overwrite_b=True, check_finite=False).T
        system += np.multiply(smoother.x, operators[index], out=scratch)
    del operators[narrowest]
    # y is the residuals plus every term's contribution, so solving the system gives the residuals. The operators are
    # as large as 1 / _REGULARIZATION, so rounding error would dominate their products with an explicit inverse.
    factors = linalg.lu_factor(system.T, overwrite_a=True, check_finite=False)
    hat, (estimates, variances, influence) = np.zeros((n, n)), np.empty((3, n, len(smoothers)))
    fits = np.zeros((n, len(smoothers) + 1, errors.shape[1]))
    for index in [*operators, narrowest]:
        smoother = smoothers[index]
        if index == narrowest:
            # Smoothing the other terms' residuals reads only each row's neighbors, so it is cheaper than a solve.
            partial = np.negative(hat, out=scratch)
            partial[diagonal] += 1
            b = smoother.estimate_coefficients(partial)
        else:
            b = linalg.lu_solve(factors, operators.pop(index).T, overwrite_b=True, check_finite=False).T
        hat += np.multiply(smoother.x, b, out=scratch)
        estimates[:, index], fits[:, index] = b @ y, b @ errors
        fits[:, -1] += smoother.x * fits[:, index]
        variances[:, index] = np.einsum("ij,ij->i", b, b)
        influence[:, index] = smoother.x[:, 0] * b[diagonal]
    return _Inference(estimates, variances, influence, np.einsum("ij,ij->i", hat, hat), fits)


def _infer_by_probing(smoothers: list[Smoother], y: FloatArray, errors: FloatArray) -> _Inference:
    """Backfit `y`, `errors`, and columns of random signs, whose coefficients estimate the variances."""
    from tractline.methods.gwr.products import COLUMN_MULTIPLE

    n, p, x = len(y), len(smoothers), np.column_stack([smoother.x for smoother in smoothers])
    probes, scale = draw_random_signs(n, _PROBES), float(errors.std(dtype=float))
    outcomes = np.column_stack([probes, errors / scale])
    padded = np.pad(outcomes, [(0, 0), (0, -outcomes.shape[1] % COLUMN_MULTIPLE)])
    is_sparse = all(smoother.sparse_operator is not None for smoother in smoothers)
    size = COLUMN_MULTIPLE * max(
        1, (_SPARSE_BATCH_CELLS if is_sparse else _DENSE_BATCH_CELLS) // (n * p * COLUMN_MULTIPLE)
    )
    batches = np.hsplit(padded, range(size, padded.shape[1], size))
    fits = np.concatenate([solve_backfitting(smoothers, batch, _PROBE_TOLERANCE) for batch in batches], axis=2)
    probed, simulated = fits[:, :, :_PROBES], fits[:, :, _PROBES : outcomes.shape[1]]
    variances = np.vecdot(probed, probed) / _PROBES
    influence = x * np.vecdot(probed[:, :p], probes[:, None]) / _PROBES
    estimates = solve_backfitting(smoothers, y[:, None], _OUTCOME_TOLERANCE)[:, :p, 0]
    return _Inference(estimates, variances[:, :p], influence, variances[:, p], scale * simulated)
