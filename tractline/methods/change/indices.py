"""The change in each aspatial segregation index between vintages, with its 90% interval."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from tractline.methods.change import SURVEY_YEARS, compute_disjoint_share, list_vintage_pairs
from tractline.methods.segregation.indices import compute_indices
from tractline.methods.survey.indices import INTERVAL_COLUMNS, compute_index_intervals


def build_index_change_table(
    counts: Mapping[int, pd.DataFrame], margins: Mapping[int, pd.DataFrame], survey_years: int = SURVEY_YEARS
) -> pd.DataFrame:
    """Return one row per index and pair of vintages, from each vintage's `counts` and `margins` on the same units.

    The two vintages' asymmetric intervals are combined by the method of variance estimates recovery. The interval
    is null unless both vintages are in `margins`.
    """
    indices = {year: _measure_indices(table, margins.get(year)) for year, table in counts.items()}
    tables = []
    for first, last in list_vintage_pairs(counts):
        before, after = indices[first], indices[last]
        factor = np.sqrt(compute_disjoint_share(last - first, survey_years))
        corrected = after["value_corrected"] - before["value_corrected"]
        low = corrected - factor * np.hypot(after["below"], before["above"])
        high = corrected + factor * np.hypot(after["above"], before["below"])
        table = after[["measure", "groups", "value"]].assign(
            from_vintage=first,
            vintage=last,
            from_value=before["value"],
            difference=after["value"] - before["value"],
            difference_corrected=corrected,
            low=low,
            high=high,
            significant=((low > 0) | (high < 0)).astype("boolean").mask(low.isna()),
        )
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def _measure_indices(counts: pd.DataFrame, margins: pd.DataFrame | None) -> pd.DataFrame:
    """Return each index, its corrected value, and the distances from that to the bounds `below` and `above` it."""
    measure = partial(compute_indices, groups=list(counts))
    table = pd.DataFrame(measure(counts.to_numpy())).astype({"value": float})
    table[INTERVAL_COLUMNS] = np.nan if margins is None else compute_index_intervals(measure, counts, margins)
    return table.assign(below=table["value_corrected"] - table["low"], above=table["high"] - table["value_corrected"])
