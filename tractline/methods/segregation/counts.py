"""Validated columns of counts."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tractline.census.margins import FloatArray
from tractline.errors import TractlineError, format_examples
from tractline.methods.sample import Sample
from tractline.methods.segregation import MIN_BRACKET_COUNT


def select_group_counts(sample: Sample, groups: Sequence[str]) -> pd.DataFrame:
    """Return the counts of `groups`, which may be fractional. Exclude rows with a missing count or a zero total."""
    if isinstance(groups, str) or len(groups) < 2 or len(set(groups)) < len(groups):
        raise TractlineError('list at least two groups, each once, as in ["white", "black"].')
    return _select_populated_rows(sample, groups, "nobody is in these groups")


def select_bracket_counts(sample: Sample, brackets: Sequence[str]) -> pd.DataFrame:
    """Return the counts of `brackets`. Exclude rows with a missing count or a zero total."""
    if isinstance(brackets, str) or len(brackets) < MIN_BRACKET_COUNT or len(set(brackets)) < len(brackets):
        raise TractlineError(f"brackets must list at least {MIN_BRACKET_COUNT} counts, each once, from the lowest.")
    return _select_populated_rows(sample, brackets, "every bracket is empty")


def _select_populated_rows(sample: Sample, names: Sequence[str], reason: str) -> pd.DataFrame:
    sample.require(names)
    counts = get_group_counts(sample, names)
    populated = counts.to_numpy().any(axis=1)
    empty = sample.kept
    empty[empty] = ~populated
    sample.exclude(empty, reason)
    return counts[populated].rename(columns=str)


def get_group_counts(sample: Sample, names: Sequence[str]) -> pd.DataFrame:
    """Return the variables `names` for the included rows. A negative value is an error."""
    counts = sample.get_numeric_columns(names)
    for name in names:
        if len(negative := counts.index[counts[name].to_numpy() < 0]):
            raise TractlineError(f"{name} must be a count of people, but is negative in {format_examples(negative)}.")
    return counts


def compute_shares(counts: FloatArray) -> FloatArray:
    """Return `counts` divided by their total along the last axis; zeros where the total is 0."""
    totals = counts.sum(axis=-1, keepdims=True)
    return counts / np.where(totals > 0, totals, 1)
