"""Aggregate one vintage's variables, with their margins, to the targets of an allocation."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from tractline.aggregation.allocation import Allocation
from tractline.aggregation.medians import Distribution, interpolate_median
from tractline.census.margins import Estimate, FloatArray
from tractline.expressions.evaluation import Context, evaluate_expression
from tractline.expressions.syntax import Expression


class Method(IntEnum):
    """How a target's value is obtained. An expression takes the highest method among its inputs."""

    UNCHANGED = 0
    PUBLISHED = 1
    APPORTIONED = 2
    RECOMPUTED = 3
    INTERPOLATED = 4
    AVERAGED = 5
    UNKNOWN = 6
    RELATIVE = 7


_METHOD_NAMES = np.array([method.name.lower() for method in Method], object)


@dataclass(frozen=True)
class VintageEstimates:
    """A vintage's variables on its source tracts. A source variable in neither `counts` nor `unknown` is averaged.

    Attributes:
        variables: The published values or the expression of each variable, in topological order.
        counts: The variables that add up over tracts.
        unknown: The source variables of unknown kind, which have a value only where a target is one whole source.
        declared: The derived variables that are aggregated as source variables are, instead of being recomputed.
        population: Each tract's weight in an average. By default the weights are equal.
        geographic: The variables that depend only on location, such as area, evaluated on the targets.
        published: The Census Bureau's own estimates for the targets; NaN where it has none.
        load_distribution: Returns the brackets of a median, or None. It is called only if they are needed.
        relative: The ranks and indices, and what is computed from them. They are treated as `unknown` ones are.
    """

    variables: Mapping[str, Estimate | Expression]
    counts: Collection[str]
    unknown: Collection[str] = ()
    declared: Collection[str] = ()
    population: FloatArray | None = None
    geographic: Mapping[str, Estimate] = field(default_factory=dict)
    published: Mapping[str, Estimate] = field(default_factory=dict)
    load_distribution: Callable[[str], Distribution | None] = lambda name: None
    relative: Collection[str] = ()


class _Aggregate(NamedTuple):
    """One variable's estimate, method and approximation flag in each target."""

    estimate: Estimate
    method: np.ndarray
    is_approximate: np.ndarray


def aggregate_variables(vintage: VintageEstimates, allocation: Allocation, names: Mapping[str, str]) -> pd.DataFrame:
    """Return a row for each variable and each target that has a source. `names` maps variables to output names."""
    source: dict[str, Estimate] = {}
    target: dict[str, _Aggregate] = {}
    size = len(allocation.targets)
    for name, variable in vintage.variables.items():
        # Both evaluations share one context, so that functions such as scale() use the source tracts' means.
        context = Context()
        if isinstance(variable, Expression):
            source[name] = evaluate_expression(variable, source.__getitem__, len(allocation.sources), context)
            if name in vintage.relative or any(input_name in vintage.relative for input_name in variable.names):
                source[name] = Estimate.from_values(source[name].value)
        else:
            source[name] = variable
        if name in vintage.geographic:
            target[name] = _Aggregate(vintage.geographic[name], np.full(size, Method.RECOMPUTED), np.zeros(size, bool))
        elif name in vintage.relative:
            target[name] = _aggregate_source(vintage, name, source[name], allocation)
        elif isinstance(variable, Expression) and name not in vintage.declared:
            target[name] = _recompute_variable(variable, target, size, context, is_count=name in vintage.counts)
        else:
            target[name] = _aggregate_source(vintage, name, source[name], allocation)
    tables = [
        _build_columns(source[name], target[name], allocation) | {"variable": np.full(size, column, object)}
        for name, column in names.items()
        if not source[name].is_text
    ]
    if not tables:
        return pd.DataFrame(columns=["geoid", "variable", "estimate", "moe", "method", "approximate", "censored"])
    rows = pd.DataFrame({key: np.concatenate([table[key] for table in tables]) for key in tables[0]})
    rows.insert(0, "geoid", allocation.targets[np.tile(np.arange(size), len(tables))])
    return rows[np.tile(allocation.has_source, len(tables))].reset_index(drop=True)


def apportion_count(count: Estimate, shares: sparse.csr_array) -> Estimate:
    """Return the sum of each target's parts, with the Census Bureau's margin for a sum; NaN if a part is missing."""
    # The margin of a part, by the curve of New York City's planning department. It is near the root of the share.
    factors = shares.copy()
    factors.data = np.minimum(1, 7.96309 * (100 * shares.data) ** 0.56901 / 100)
    # Among the estimates of zero, only the largest margin counts.
    is_zero, largest_zero = count.value == 0, np.zeros(shares.shape[0])
    squared_moe, zero_moe = np.where(is_zero, 0, count.squared_moe), np.where(is_zero, count.moe, count.zero_moe)
    if (zero_moe > 0).any():
        largest_zero = factors.multiply(np.nan_to_num(zero_moe)).max(axis=1).toarray()
    return replace(
        count,
        value=shares @ count.value,
        squared_moe=factors.power(2) @ np.where(np.isnan(zero_moe), np.nan, squared_moe),
        zero_moe=largest_zero,
        censored=shares @ count.censored.astype(float) > 0,
        scale=np.max(count.scale),
    )


def compute_weighted_mean(values: Estimate, shares: sparse.csr_array, population: FloatArray | None) -> Estimate:
    """Return the mean of each target's sources, weighted by the population that each contributes.

    Sources with no value are skipped. The mean is NaN if they contribute more than half of the population.
    """
    # The lower bound defines the mean of a target whose sources are all unpopulated.
    size = np.ones(shares.shape[1]) if population is None else np.nan_to_num(population).clip(1e-9)
    has_value = ~values.missing
    weights = np.where(has_value, size, 0)
    total = shares @ weights
    total = np.where((total > 0) & (total >= (shares @ size) / 2), total, np.nan)
    mean = shares @ (weights * np.where(has_value, values.value, 0)) / total
    moe = np.sqrt(shares.power(2) @ np.where(has_value, weights * values.moe, 0) ** 2) / total
    return Estimate.from_values(mean, moe, shares @ (weights * values.censored) > 0)


def _aggregate_source(vintage: VintageEstimates, name: str, values: Estimate, allocation: Allocation) -> _Aggregate:
    shares, is_identical, size = allocation.shares, allocation.is_identical, len(allocation.targets)
    published = vintage.published.get(name)
    is_published = ~published.missing if published else np.zeros(size, bool)
    if name in vintage.counts and not values.is_text:
        if vintage.population is not None:
            # The Bureau suppresses aggregates, such as total income, where nobody lives.
            values = _select_rows(values.missing & (vintage.population == 0), Estimate.from_exact(np.zeros(1)), values)
        estimate, method = apportion_count(values, shares), np.full(size, Method.APPORTIONED)
    else:
        if name in vintage.relative:
            estimate, method = Estimate.from_values(np.full(size, np.nan)), np.full(size, Method.RELATIVE)
        elif values.is_text or name in vintage.unknown:
            empty = np.full(size, None if values.is_text else np.nan)
            estimate, method = Estimate.from_values(empty), np.full(size, Method.UNKNOWN)
        else:
            estimate, method = compute_weighted_mean(values, shares, vintage.population), np.full(size, Method.AVERAGED)
            if not (is_identical | is_published).all() and (distribution := vintage.load_distribution(name)):
                median = interpolate_median(replace(distribution, counts=shares @ distribution.counts))
                estimate = _select_rows(~median.missing, median, estimate)
                method[~median.missing] = Method.INTERPOLATED
        first_source = np.append(shares.indices, 0)[shares.indptr[:-1]]
        original = Estimate.from_values(*(array[first_source] for array in (values.value, values.moe, values.censored)))
        estimate, method[is_identical] = _select_rows(is_identical, original, estimate), Method.UNCHANGED
    if published:
        estimate, method[is_published] = _select_rows(is_published, published, estimate), Method.PUBLISHED
    return _Aggregate(estimate, method, allocation.is_approximate | (method == Method.AVERAGED))


def _recompute_variable(
    expression: Expression, aggregates: Mapping[str, _Aggregate], size: int, context: Context, *, is_count: bool
) -> _Aggregate:
    estimate = evaluate_expression(expression, lambda name: aggregates[name].estimate, size, context)
    method, is_approximate = np.full(size, Method.UNCHANGED), np.zeros(size, bool)
    for name in expression.names:
        method = np.maximum(method, aggregates[name].method)
        is_approximate |= aggregates[name].is_approximate
    if not is_count:
        method[method == Method.APPORTIONED] = Method.RECOMPUTED
    return _Aggregate(estimate, method, is_approximate)


def _select_rows(condition: np.ndarray, if_true: Estimate, if_false: Estimate) -> Estimate:
    fields = ("value", "squared_moe", "zero_moe", "censored")
    arrays = {name: np.where(condition, getattr(if_true, name), getattr(if_false, name)) for name in fields}
    return replace(if_false, **arrays)


def _build_columns(source: Estimate, target: _Aggregate, allocation: Allocation) -> dict[str, np.ndarray]:
    indices, unchanged = allocation.unchanged_sources, allocation.unchanged_sources >= 0
    value = np.where(unchanged, source.value[indices], target.estimate.value)
    moe = np.where(unchanged, source.moe[indices], target.estimate.moe)
    return {
        "estimate": np.where(np.isfinite(value), value, np.nan),
        "moe": np.where(np.isfinite(moe), moe, np.nan),
        "method": _METHOD_NAMES[np.where(unchanged, Method.UNCHANGED, target.method)],
        "approximate": ~unchanged & target.is_approximate,
        "censored": np.where(unchanged, source.censored[indices], target.estimate.censored) & np.isfinite(value),
    }
