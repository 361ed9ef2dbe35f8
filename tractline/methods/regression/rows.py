"""The rows that a model can use, given its exposure, row weights, clusters and fixed effects."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from tractline.errors import TractlineError, format_count, format_examples, prefix_errors
from tractline.expressions.evaluation import evaluate_in
from tractline.expressions.formula import get_term_name
from tractline.expressions.syntax import Expression, parse_expression
from tractline.methods.regression.design import Design
from tractline.methods.sample import Sample, build_numeric_frame, is_among


def evaluate_row_values(
    sample: Sample, outcome: Expression, exposure: str | None, row_weights: str | None, cluster_by: str | None
) -> tuple[dict[str, pd.Series], list[str]]:
    """Return the values for `Terms.row_values`, and notes. Exclude from `sample` the rows that lack one."""
    values, notes = {}, []
    if exposure:
        candidates = sample.kept
        values["exposure"] = exclude_nonpositive(sample, exposure, "exposure")
        notes += _describe_unexposed_events(sample.frame[candidates & ~sample.kept], outcome, exposure)
    if row_weights:
        values["row_weights"] = exclude_nonpositive(sample, row_weights, "row_weights")
    if cluster_by:
        with prefix_errors("cluster_by"):
            sample.require((expression := parse_expression(cluster_by)).names)
            rows = sample.rows
            codes = pd.Series(pd.factorize(evaluate_in(rows, expression).value)[0], rows.index)
        _exclude_ids(sample, codes.index[codes < 0], f"{cluster_by} is undefined")
        values["clusters"] = codes
    return values, notes


def exclude_nonpositive(sample: Sample, text: str, key: str) -> pd.Series:
    """Exclude the rows where the expression `text` of `key` is missing or not above 0, and return its other values."""
    with prefix_errors(key):
        name = get_term_name(expression := parse_expression(text))
        sample.require(expression.names)
        values = build_numeric_frame({name: evaluate_in(sample.rows, expression)}, sample.rows.index)[name]
    _exclude_ids(sample, values.index[values.isna()], f"{name} is undefined")
    _exclude_ids(sample, values.index[values <= 0], f"{name} is not above 0")
    return values[values > 0]


def _exclude_ids(sample: Sample, ids: pd.Index, reason: str) -> None:
    if len(ids):
        sample.exclude(is_among(sample.frame.index, ids), reason)


def _describe_unexposed_events(rows: pd.DataFrame, outcome: Expression, exposure: str) -> list[str]:
    """Return a note on the events in `rows`, which were excluded for their `exposure`, if there are any."""
    if rows.empty or (counts := evaluate_in(rows, outcome)).is_text or not (has_events := counts.value > 0).any():
        return []
    return [
        f"{counts.value[has_events].sum():,.0f} of {get_term_name(outcome)} are not in the model, because they are in "
        f"{format_count(int(has_events.sum()), 'row')} without {exposure}: {format_examples(rows.index[has_events])}."
    ]


def exclude_uninformative_groups(sample: Sample, design: Design, codes: np.ndarray, links: Collection[str]) -> bool:
    """Exclude the groups `codes` that their fixed effect fits exactly, and return whether there were any."""
    masks = {}
    if design.groups is not None:
        masks["it is the only usable row with its fixed effect"] = np.bincount(codes) == 1
    if set(links) != {"identity"}:
        masks["the outcome is 0 in every row with its fixed effect"] = np.bincount(codes, design.y != 0) == 0
    if "logit" in links:
        failures = np.bincount(codes, design.y != design.get_exposure())
        masks["every trial is a success in the rows with its fixed effect"] = failures == 0
    for reason, mask in masks.items():
        _exclude_ids(sample, design.ids[mask[codes]], reason)
    return any(mask.any() for mask in masks.values())


def validate_counts(design: Design) -> None:
    """Raise an error unless the outcome is a whole number of 0 or more in every row, whose rate varies."""
    for problem, invalid in [("negative", design.y < 0), ("fractional", np.abs(design.y - design.y.round()) > 1e-6)]:
        if invalid.any():
            raise TractlineError(
                f"the outcome must be a count, but it is {problem} in {format_count(int(invalid.sum()), 'row')}, such "
                f"as {design.y[invalid][0]:g} in {design.ids[invalid][0]}. For a rate, write its numerator as the "
                'outcome, and exposure = "<its denominator>".'
            )
    rates = design.y / design.get_exposure()
    if design.exposure is not None and np.ptp(rates) < 1e-12 * rates.max():
        raise TractlineError(
            f"the outcome is {rates[0]:g} times exposure in every row. Give the population at risk as exposure."
        )
