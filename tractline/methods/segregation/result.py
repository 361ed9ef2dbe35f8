"""The result of a segregation analysis, which its measures fill in turn."""

from dataclasses import dataclass, field

import pandas as pd

from tractline.census.margins import FloatArray
from tractline.methods.segregation.indices import (
    Index,
    Measure,
    list_rows,
)
from tractline.methods.segregation.precision import flag_determined
from tractline.methods.survey.indices import INTERVAL_COLUMNS, compute_index_intervals


@dataclass
class Segregation:
    """The result of `measure_segregation`. A table that was not requested is empty.

    Attributes
    ----------
    indices : DataFrame
        `measure`, `groups`, `value`, `area` and `radius_km`; with margins, also the columns of survey error.
    local : DataFrame
        Each tract's population, local score and entropy.
    gradient : DataFrame
        The smoothed `entropy` by `distance`, for each `variable`.
    metric : DataFrame
        Each tract's metric tensor, with its `trace` and `volume`, for each `divergence`.
    graph : DataFrame
        The Jensen-Shannon `distance` along each edge.
    spectrum : DataFrame
        The smallest eigenvalues of the graph's Laplacian, and their gaps.
    neighbors : DataFrame
        The edges that were used, if they differ from those of the weights.
    exclusions : DataFrame
        The `geoid` and `reason` of each tract that is excluded from some measures or from all.
    notes : list of str
        Messages about absent groups, missing margins and added edges.
    reasons : dict of str to str
        The first reason for each exclusion, by identifier.
    margins : DataFrame or None
        The 90% margins of error of the counts.
    rows : list of Index
        The rows of `indices`.
    intervals : dict of int to ndarray
        The corrected value and the interval, by index in `rows`.
    """

    local: pd.DataFrame
    reasons: dict[str, str]
    margins: pd.DataFrame | None = None
    rows: list[Index] = field(default_factory=list)
    intervals: dict[int, FloatArray] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    gradient: pd.DataFrame = field(default_factory=pd.DataFrame)
    metric: pd.DataFrame = field(default_factory=pd.DataFrame)
    graph: pd.DataFrame = field(default_factory=pd.DataFrame)
    spectrum: pd.DataFrame = field(default_factory=pd.DataFrame)
    neighbors: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def indices(self) -> pd.DataFrame:
        """`measure`, `groups`, `value`, `area` and `radius_km`; with margins, the columns of survey error too."""
        table = pd.DataFrame(self.rows)
        if self.margins is None:
            return table
        table = table.join(pd.DataFrame.from_dict(self.intervals, "index", float, INTERVAL_COLUMNS))
        return table.assign(determined=flag_determined(table))

    @property
    def exclusions(self) -> pd.DataFrame:
        return pd.DataFrame(sorted(self.reasons.items()), columns=["geoid", "reason"])

    def add_indices(self, measure: Measure, counts: pd.DataFrame, areas: pd.Series | None = None) -> None:
        """Add the indices of `measure`. With `areas`, their null hypothesis is an even composition in each area."""
        if self.margins is not None:
            intervals = compute_index_intervals(measure, counts, self.margins, areas)
            self.intervals |= dict(enumerate(intervals, len(self.rows)))
        self.rows += list_rows(measure(counts.to_numpy()))

    def exclude_rows(self, ids: pd.Index, measures: str, cause: str) -> None:
        self.reasons = dict.fromkeys(ids, f"left out of {measures} only: {cause}") | self.reasons
