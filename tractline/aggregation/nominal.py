"""Withhold the change in variables that are defined by dollar brackets, because it includes inflation."""

from collections.abc import Collection, Iterable

import pandas as pd

from tractline.census.dollar_brackets import is_dollar_bracket
from tractline.schemas.records import VariableRecord

NOMINAL_REASON = "nominal dollars"


def find_nominal_columns(records: Iterable[VariableRecord]) -> set[str]:
    """Return the columns of the variables that are computed from a dollar bracket. `records` are in topological order.

    A rank or an index is not among them, because it compares the tracts of one vintage.
    """
    nominal: dict[str, str | None] = {}
    for record in records:
        is_bracket = record.code and is_dollar_bracket(record.code, record.label)
        if record.kind != "relative" and (is_bracket or any(name in nominal for name in record.inputs)):
            nominal[record.variable] = record.column_name
    return set(filter(None, nominal.values()))


def mask_nominal_change(change: pd.DataFrame, columns: Collection[str]) -> pd.DataFrame:
    """Return the rows of `change` or `area_change`, with a null difference and test for the variables in `columns`."""
    if change.empty or not columns:
        return change
    is_nominal = change["variable"].isin(columns)
    masked = {
        name: change[name].mask(is_nominal) for name in ("difference", "moe", "significant", "p_value", "q_value")
    }
    reasons = change["untested_reason"].astype("str").mask(is_nominal, NOMINAL_REASON)
    return change.assign(**masked, untested_reason=reasons)
