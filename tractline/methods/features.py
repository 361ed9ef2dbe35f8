"""Evaluate expressions on the rows that an analysis uses, excluding those where one is undefined."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd

from tractline.census.margins import Estimate
from tractline.errors import TractlineError
from tractline.expressions.evaluation import Context, evaluate_in
from tractline.expressions.formula import get_term_name
from tractline.expressions.syntax import Expression
from tractline.methods.sample import Sample, is_among
from tractline.methods.weights import Weights


@dataclass(frozen=True)
class Features:
    """Evaluated expressions.

    `values` is keyed by term name, and `weights` is restricted to `rows`. `context` evaluates other values of the
    same rows with the same means, standard deviations and quantile boundaries.
    """

    rows: pd.DataFrame
    values: dict[str, Estimate]
    weights: Weights
    context: Context


def select_located_sample(tracts: pd.DataFrame, weights: Weights, where: str | None) -> Sample:
    """Return the sample of the rows that are nodes of `weights` and meet `where`."""
    sample = Sample(tracts)
    sample.filter_rows(where)
    sample.exclude(~is_among(sample.frame.index, weights.ids), "it has no geometry")
    return sample


def evaluate_features(sample: Sample, expressions: Iterable[Expression], weights: Weights) -> Features:
    """Evaluate `expressions`, excluding rows from `sample` until all are defined in every remaining row."""
    named = {get_term_name(expression): expression for expression in expressions}
    sample.require(name for expression in named.values() for name in expression.names)
    # scale(), quantiles() and lag() depend on the other rows, so each exclusion requires another evaluation.
    while len(rows := sample.rows) >= 3:
        get_weights = cache(partial(weights.select_rows, rows.index))
        context = Context(rows.index, partial(_compute_lag, get_weights))
        values = {name: evaluate_in(rows, expression, context) for name, expression in named.items()}
        if not any(value.missing.any() for value in values.values()):
            return Features(rows, values, get_weights(), context)
        for name, value in values.items():
            sample.exclude(is_among(sample.frame.index, rows.index[value.missing]), f"{name} is undefined")
    raise sample.build_too_few_rows_error("at least 3 are needed")


def _compute_lag(get_weights: Callable[[], Weights], values: np.ndarray) -> np.ndarray:
    return get_weights().matrix @ values


def as_categories(values: Estimate) -> pd.Categorical:
    """Return `values` as text labels, with categories ordered by value. A missing value has no label."""
    if values.is_text:
        return pd.Categorical(pd.Series(values.value, dtype="str"))
    categories = pd.Categorical(np.where(values.missing, np.nan, values.value + 0.0))
    labels = [f"{level:.15g}" for level in categories.categories]
    if len(set(labels)) < len(labels):
        raise TractlineError("some values differ only by rounding, so they cannot be categories. Group them first.")
    return categories.rename_categories(labels)
