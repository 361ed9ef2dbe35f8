"""Findings on change: in the whole region, in single tracts, and between clusters."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import pandas as pd

from tractline.report.findings.base import Finding, cite_rows
from tractline.report.formatting import capitalize_text, format_name, format_percent
from tractline.report.labels import Labels
from tractline.report.records import Record
from tractline.report.rows import RowReader, filter_rows
from tractline.schemas.records import VariableRecord

#: A change is reported where its `q_value` is under this.
FALSE_DISCOVERY_RATE = 0.1
#: The clause that keeps each variable's longest period in `change` or `area_change`.
LONGEST_PERIOD = "QUALIFY vintage - from_vintage = max(vintage - from_vintage) OVER (PARTITION BY variable)"
_MAX_REGION_CHANGES = 3


@dataclass(frozen=True, kw_only=True)
class RegionChange(Finding):
    """The whole region's value of `variable` changed significantly."""

    variable: str
    from_vintage: int
    vintage: int
    from_estimate: float
    estimate: float
    moe: float

    def render_sentence(self, labels: Labels) -> str:
        name, difference = self.variable, self.estimate - self.from_estimate
        before, after = (labels.format_value(name, value) for value in (self.from_estimate, self.estimate))
        subject = _format_subject(name, labels)
        # A variable without a label keeps the spelling of its name.
        subject = subject if labels.get_label(name) == name else capitalize_text(subject)
        return (
            f"{subject} {'rose' if difference > 0 else 'fell'} "
            f"from {before} in {self.from_vintage} to {after} in {self.vintage} "
            f"({labels.format_difference(name, difference, self.moe)})."
        )


@dataclass(frozen=True, kw_only=True)
class WidespreadChange(Finding):
    """No variable has more rows under `FALSE_DISCOVERY_RATE` than `variable`, apart from `excluded_variables`."""

    variable: str
    from_vintage: int
    vintage: int
    rose_count: int
    fell_count: int
    tested_count: int
    #: The variables that are computed from the vintage, and so change by construction.
    excluded_variables: tuple[str, ...]

    def render_sentence(self, labels: Labels) -> str:
        scope = "Apart from variables that depend on the vintage, " if self.excluded_variables else ""
        plural, subject = labels.noun.plural, _format_subject(self.variable, labels)
        if not self.rose_count + self.fell_count:
            return f"{scope}{'no' if scope else 'No'} change in single {plural} stands out from the survey's error."
        return (
            f"{scope}{'the' if scope else 'The'} most widespread change is in {subject}: "
            f"from {self.from_vintage} to {self.vintage} it rose in {self.rose_count:,} and fell in "
            f"{self.fell_count:,} of {self.tested_count:,} tested {plural}, at a false discovery rate of "
            f"{FALSE_DISCOVERY_RATE:.0%}."
        )


@dataclass(frozen=True, kw_only=True)
class ClusterMoves(Finding):
    clustering: str
    from_vintage: int
    vintage: int
    moved_share: float
    #: The share that survey noise would move with no true change. NaN if it is not estimated.
    noise_share: float

    def render_sentence(self, labels: Labels) -> str:
        text = (
            f"In “{format_name(self.clustering)}”, {format_percent(self.moved_share)} of {labels.noun.plural} are in a "
            f"different cluster in {self.vintage} than in {self.from_vintage}"
        )
        if pd.isna(self.noise_share):
            return f"{text}. How many of those moves are survey noise is unknown."
        comparison = "but" if self.moved_share > self.noise_share else "which is no evidence of change:"
        return f"{text}, {comparison} survey noise alone would move {format_percent(self.noise_share)}."


def _format_subject(variable: str, labels: Labels) -> str:
    return labels.format_phrase(variable) + (" (after inflation)" if labels.get_unit(variable) == "dollars" else "")


def get_period_length(row: Record) -> int:
    return int(row["vintage"] - row["from_vintage"])


def query_change_counts(rows: RowReader) -> list[Record]:
    """Count one region's rows of `change` by result, for the longest period of each variable that is not constant."""
    is_discovery = f"q_value < {FALSE_DISCOVERY_RATE}"
    return rows.select_records(
        f"region, variable, from_vintage, vintage, count(*) FILTER ({is_discovery} AND difference > 0) AS rose, "
        f"count(*) FILTER ({is_discovery} AND difference < 0) AS fell, count(q_value) AS tested, "
        "count(*) - count(q_value) AS untested, median(difference) FILTER (NOT approximate) AS median",
        "change",
        "GROUP BY region, variable, from_vintage, vintage HAVING bool_or(difference IS DISTINCT FROM 0) "
        f"{LONGEST_PERIOD} ORDER BY min(rowid)",
    )


def list_vintage_dependents(records: Mapping[str, VariableRecord]) -> set[str]:
    """Return the columns of the variables that are computed from `vintage`. `records` is in topological order."""
    names = {"vintage"}
    for name, record in records.items():
        if names.intersection(record.inputs):
            names.add(name)
    return {records[name].column_name or name for name in names if name in records}


def find_widespread_change(counts: list[Record], excluded: Collection[str]) -> WidespreadChange | None:
    """Return the variable of `query_change_counts` with the most discoveries, or None if none is tested."""
    tested = [row for row in counts if row["tested"]]
    if not (candidates := [row for row in tested if row["variable"] not in excluded]):
        return None
    top = max(candidates, key=lambda row: row["rose"] + row["fell"])
    return WidespreadChange(
        variable=top["variable"],
        from_vintage=top["from_vintage"],
        vintage=top["vintage"],
        rose_count=top["rose"],
        fell_count=top["fell"],
        tested_count=top["tested"],
        excluded_variables=tuple(row["variable"] for row in tested if row["variable"] in excluded),
        sources=(cite_rows("change", top, "from_vintage", "variable"),),
    )


def query_region_change(rows: RowReader) -> list[Record]:
    """Return the whole region's rows of `area_change`, for each variable's longest period."""
    return rows.select_records("*", "area_change", f"AND area_set = 'region' AND estimate NOT NULL {LONGEST_PERIOD}")


def list_region_changes(changes: list[Record], counts: Collection[str], population: str | None) -> list[RegionChange]:
    """Return the significant rows of `query_region_change`: `population`, then by size over margin.

    The other `counts` mostly follow the population, so they are quoted only if no share or median changed.
    """
    significant = [row for row in changes if row["q_value"] < FALSE_DISCOVERY_RATE]
    if not all(row["variable"] in counts for row in significant):
        significant = [row for row in significant if row["variable"] not in counts or row["variable"] == population]

    def get_priority(row: Record) -> tuple[bool, float]:
        return row["variable"] == population, abs(row["difference"]) / row["moe"] if row["moe"] else math.inf

    return [
        RegionChange(
            variable=row["variable"],
            from_vintage=row["from_vintage"],
            vintage=row["vintage"],
            from_estimate=row["from_estimate"],
            estimate=row["estimate"],
            moe=row["moe"],
            sources=(cite_rows("area_change", row, "from_vintage", "area_set", "variable"),),
        )
        for row in sorted(significant, key=get_priority, reverse=True)[:_MAX_REGION_CHANGES]
    ]


def list_transition_findings(rows: RowReader, clustering: str) -> list[Finding]:
    """Return the share of rows that changed cluster over the longest period, beside that of survey noise."""
    if (cells := rows("transitions", clustering=clustering)).empty:
        return []
    longest = cells.loc[(cells["vintage"] - cells["from_vintage"]).idxmax()]
    cells = filter_rows(cells, from_vintage=longest["from_vintage"], vintage=longest["vintage"])
    is_move, total = cells["from_cluster"] != cells["cluster"], max(1, cells["tracts"].sum())
    expected = cells["noise_share"] * cells.groupby("from_cluster")["tracts"].transform("sum")
    moves = ClusterMoves(
        clustering=clustering,
        from_vintage=int(longest["from_vintage"]),
        vintage=int(longest["vintage"]),
        moved_share=cells["tracts"][is_move].sum() / total,
        noise_share=expected[is_move].sum(min_count=1) / total,
        sources=(cite_rows("transitions", longest, "from_vintage", "clustering"),),
    )
    return [moves]
