"""Findings on segregation indices: their levels, their change, and the ranking of regions."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from tractline.report.findings.base import Finding, Interval, cite_rows
from tractline.report.findings.change import get_period_length
from tractline.report.formatting import format_percent
from tractline.report.glossary import get_measure_name
from tractline.report.labels import Labels
from tractline.report.records import Record, drop_null_records, filter_records, group_records, sort_records
from tractline.report.rows import RowReader

#: The indices of all of an analysis's groups together, and of its income brackets.
OVERALL_MEASURES = ("theil_h", "rank_order_h")
_INDEX_KEY = ("analysis", "measure", "groups", "area", "radius_km")


@dataclass(frozen=True, kw_only=True)
class PairSeparation(Finding):
    """The pair `groups` has the highest determined dissimilarity."""

    groups: str
    index: Interval
    #: Whether every other pair, determined or not, lies wholly below it.
    is_clearly_highest: bool

    def render_sentence(self, labels: Labels) -> str:
        groups = labels.format_groups(self.groups)
        lead = f"The most separated groups are {groups}:" if self.is_clearly_highest else f"For {groups},"
        return (
            f"{lead} {format_percent(self.index.value)} of either would have to move to another "
            f"{labels.noun.singular} for the two to be spread alike (dissimilarity {_format_index(self.index, 2)})."
        )


@dataclass(frozen=True, kw_only=True)
class OverallSegregation(Finding):
    measure: str
    index: Interval

    def render_sentence(self, labels: Labels) -> str:
        share, unit = format_percent(self.index.value), labels.noun.singular
        if self.measure == "rank_order_h":
            claim = f"Incomes are {share} less varied in the average {unit} than in the region"
            return f"{claim} (rank-order H {_format_index(self.index, 3)})."
        claim = f"The average person's {unit} is {share} less diverse than the region"
        return f"{claim} (Theil's H {_format_index(self.index, 3)})."


@dataclass(frozen=True, kw_only=True)
class UndeterminedSegregation(Finding):
    """The survey's error is too large to quote the index of `groups`, so the record holds no number."""

    groups: str
    measure: str

    def render_sentence(self, labels: Labels) -> str:
        subject = _format_subject(self.measure, self.groups, labels)
        return f"The survey's sample is too small to measure {subject}."


@dataclass(frozen=True, kw_only=True)
class IndexChange(Finding):
    """The change in an index on constant boundaries. It is corrected for survey noise if it has bounds."""

    measure: str
    groups: str
    from_vintage: int
    vintage: int
    difference: Interval

    def render_sentence(self, labels: Labels) -> str:
        subject, change = _format_subject(self.measure, self.groups, labels), self.difference
        period, name = f"From {self.from_vintage} to {self.vintage}", get_measure_name(self.measure)
        if not change.has_bounds:
            return f"{period}, {subject} changed by {change.value:+.3f} ({name}). There are no margins to test it by."
        verb = "rose" if change.low > 0 else "fell" if change.high < 0 else "did not change significantly"
        interval = f"90% interval {change.low:+.3f} to {change.high:+.3f}"
        return f"{period}, {subject} {verb} ({name}: {change.value:+.3f} net of survey noise, {interval})."


@dataclass(frozen=True, kw_only=True)
class IndexRanking(Finding):
    """Of the regions whose index is determined in `vintage`, `highest` and `lowest` have the extreme estimates."""

    measure: str
    groups: str
    vintage: int
    #: Each is a region's display name and its index.
    highest: tuple[str, Interval]
    lowest: tuple[str, Interval]
    #: The number of other regions whose interval overlaps that of `highest`.
    overlap_count: int
    region_count: int

    def render_sentence(self, labels: Labels) -> str:
        subject, name = _format_subject(self.measure, self.groups, labels), get_measure_name(self.measure)
        lead = f"In {self.vintage}, {subject}"
        if self.overlap_count == self.region_count - 1:
            return f"{lead} does not clearly differ between {self.highest[0]} and the other regions ({name})."
        high, low = (f"{region} ({_format_index(index, 3)})" for region, index in (self.highest, self.lowest))
        text = f"{lead} is estimated highest in {high} and lowest in {low}, by {name}."
        if self.overlap_count:
            text += f" The first's interval overlaps that of {self.overlap_count} of the other regions."
        return text


def add_quoted_values(indices: list[Record]) -> list[Record]:
    """Add `quoted`, the corrected index where there is one, and `is_quotable`, which is false if undetermined."""
    return [
        row
        | {
            "quoted": row["value"] if pd.isna(row["value_corrected"]) else row["value_corrected"],
            "is_quotable": row["determined"] is not False,
        }
        for row in drop_null_records(indices, "value")
    ]


def read_regional_indices(rows: RowReader, analysis: str) -> list[Record]:
    """Return the aspatial indices of whole regions, with the keys of `add_quoted_values`."""
    return add_quoted_values(rows.list_records("segregation", analysis=analysis, area=None, radius_km=None))


def list_segregation_findings(rows: RowReader, analysis: str) -> list[Finding]:
    """Return the findings of `analysis` in one partition."""
    indices = read_regional_indices(rows, analysis)
    pairs = sort_records(filter_records(indices, measure="dissimilarity"), "quoted", descending=True)
    findings: list[Finding] = []
    if quotable := filter_records(pairs, is_quotable=True):
        top, index = quotable[0], _get_interval(quotable[0])
        floor = index.low if index.has_bounds else index.value
        ceilings = [row["quoted"] if pd.isna(row["high"]) else row["high"] for row in pairs if row is not top]
        is_highest = bool(ceilings) and max(ceilings) < floor
        sources = (cite_rows("segregation", top, "analysis", "measure", "area", "radius_km"),)
        findings.append(
            PairSeparation(groups=top["groups"], index=index, is_clearly_highest=is_highest, sources=sources)
        )
    for row in _select_overall(indices):
        sources = (cite_rows("segregation", row, *_INDEX_KEY),)
        if row["is_quotable"]:
            findings.append(OverallSegregation(measure=row["measure"], index=_get_interval(row), sources=sources))
        elif row["measure"] == "rank_order_h" or not findings:
            findings.append(UndeterminedSegregation(groups=row["groups"], measure=row["measure"], sources=sources))
    return findings


def list_index_change_findings(rows: RowReader, analysis: str) -> list[Finding]:
    """Return the change over the longest period, from the rows of one region. It is empty without `index_change`."""
    changes = _select_overall(drop_null_records(rows.list_records("index_change", analysis=analysis), "difference"))
    return [_find_index_change(rows, analysis, group) for group in group_records(changes, "measure").values()]


def _find_index_change(rows: RowReader, analysis: str, changes: list[Record]) -> Finding:
    row = max(changes, key=get_period_length)
    subject = {"measure": row["measure"], "groups": row["groups"]}
    for level in filter_records(read_regional_indices(rows, analysis), **subject, is_quotable=False):
        if level["vintage"] in (row["from_vintage"], row["vintage"]):
            return UndeterminedSegregation(**subject, sources=(cite_rows("segregation", level, *_INDEX_KEY),))
    value = row["difference"] if pd.isna(row["low"]) else row["difference_corrected"]
    return IndexChange(
        **subject,
        from_vintage=row["from_vintage"],
        vintage=row["vintage"],
        difference=Interval(value, row["low"], row["high"]),
        sources=(cite_rows("index_change", row, "from_vintage", "analysis", "measure", "groups"),),
    )


def list_index_rankings(indices: list[Record], region_names: Mapping[str, str]) -> list[IndexRanking]:
    """Rank the regions by each overall index, in the latest vintage where two of them have a determined one.

    `indices` are one analysis's, with the keys of `add_quoted_values`.
    """
    groups = group_records(filter_records(_select_overall(indices), is_quotable=True), "measure").values()
    return list(filter(None, (_find_index_ranking(group, region_names) for group in groups)))


def _find_index_ranking(indices: list[Record], region_names: Mapping[str, str]) -> IndexRanking | None:
    shared = {year: group for year, group in group_records(indices, "vintage").items() if len(group) > 1}
    if not shared:
        return None
    top, *others = sort_records(shared[max(shared)], "quoted", descending=True)
    return IndexRanking(
        measure=top["measure"],
        groups=top["groups"],
        vintage=top["vintage"],
        highest=(region_names[top["region"]], _get_interval(top)),
        lowest=(region_names[others[-1]["region"]], _get_interval(others[-1])),
        overlap_count=sum(row["high"] >= top["low"] for row in others),
        region_count=1 + len(others),
        sources=tuple(cite_rows("segregation", row, *_INDEX_KEY) for row in (top, others[-1])),
    )


def _select_overall(indices: list[Record]) -> list[Record]:
    return [row for row in indices if row["measure"] in OVERALL_MEASURES]


def _get_interval(row: Record) -> Interval:
    return Interval(row["quoted"], row["low"], row["high"])


def _format_subject(measure: str, groups: str, labels: Labels) -> str:
    return "income segregation" if measure == "rank_order_h" else f"segregation between {labels.format_groups(groups)}"


def _format_index(index: Interval, decimals: int) -> str:
    if index.has_bounds and round(index.low, decimals) == round(index.high, decimals):
        decimals += 1
    value, low, high = (f"{number:.{decimals}f}" for number in index)
    return f"{value}, 90% interval {low} to {high}" if index.has_bounds else value
