"""The section on a composite index: its percentiles, and the tracts that are reliably in the top quarter."""

import numpy as np
import pandas as pd

from tractline.config.composites import METHODS, CompositeSettings
from tractline.methods.composites import TOP_QUARTER
from tractline.report import charts, colors
from tractline.report.findings.description import list_composite_findings
from tractline.report.formatting import capitalize_text
from tractline.report.page import Figure, Section, Table, build_table
from tractline.report.records import convert_to_records
from tractline.report.results import Results
from tractline.warehouse.lineage import LineageRecord

_CLASS_COLORS = {
    "reliably": colors.DIVERGING[5],
    "possibly": colors.DIVERGING[4],
    "reliably not": colors.MUTED,
}
#: The chart of intervals shows evenly spaced tracts if there are more than this.
_MAX_INTERVALS = 300


def build_composite_section(results: Results, record: LineageRecord) -> Section:
    name, noun = record.label, results.noun
    section = Section(f"Index: {capitalize_text(results.labels.get_label(name))}")
    if (rows := _read_scores(results, name)).empty:
        return section
    settings = CompositeSettings.model_construct(**record.settings)
    section.lead = (
        f"{_describe_method(results, settings)} A percentile compares a {noun.singular} with the "
        f"{len(rows) - 1:,} others that are ranked in this region, and not with other regions or years."
    )
    results.findings.add_findings(section, list_composite_findings(results.rows, name))
    if rows["low"].notna().any():
        _add_intervals(section, results, name, rows)
    else:
        text = "There are no margins of error, so the percentiles have no intervals."
        section.add_subsection("", _plot_percentiles(results, name, section.title), text=text)
        highest = rows.sort_values("percentile", ascending=False)
        section.add_subsection("", _build_tract_table(results, "Highest percentiles", highest))
    themes = [key for key, item in settings.build_variables(name).items() if item.role == "percentile" and key != name]
    section.add_subsection("Themes", *(_plot_percentiles(results, theme, section.title) for theme in themes))
    return section


def _read_scores(results: Results, name: str) -> pd.DataFrame:
    return results.rows("composite_scores", composite=name).set_index("geoid")


def _describe_method(results: Results, settings: CompositeSettings) -> str:
    if settings.recipe:
        return "CDC/ATSDR's index sums the percentile ranks of 16 indicators in four themes. Higher is more vulnerable."
    terms = [
        results.labels.get_label(name) + (" (reversed)" if sign < 0 else "") for name, sign in settings.signs.items()
    ]
    return f"The score is the {METHODS[settings.method]} of: {'; '.join(terms)}."


def _plot_percentiles(results: Results, name: str, group: str) -> Figure | None:
    percentiles = 100 * _read_scores(results, name)["percentile"]
    return results.maps.plot_values(results.labels.get_label(name), percentiles, "percentile", group)


def _add_intervals(section: Section, results: Results, name: str, rows: pd.DataFrame) -> None:
    is_reliable = rows["reliably_top_quarter"].astype(bool)
    reliable, possible, other = _CLASS_COLORS
    classes = pd.Series(np.select([is_reliable, rows["high"] >= TOP_QUARTER], [reliable, possible], other), rows.index)
    width = 100 * (rows["high"] - rows["low"]).median()
    caption = "Reliably: the whole 90% interval is in the top quarter. Possibly: a part of it is."
    section.add_subsection(
        "",
        _plot_percentiles(results, name, section.title),
        results.maps.plot_labels("In the top quarter", classes, section.title, _CLASS_COLORS, caption),
        _plot_intervals(results, rows, classes),
        _build_tract_table(results, "Reliably in the top quarter", rows[is_reliable].sort_values("percentile")[::-1]),
        text=f"{section.findings[0]} The median 90% interval is {width:.0f} percentile points wide.",
    )


def _plot_intervals(results: Results, rows: pd.DataFrame, classes: pd.Series) -> Figure | None:
    shown = rows.sort_values("percentile").iloc[:: -(-len(rows) // _MAX_INTERVALS)]
    traces = []
    for label, color in _CLASS_COLORS.items():
        subset = (100 * shown.loc[classes[shown.index] == label, ["percentile", "low", "high"]]).round(1)
        # A null ends each segment.
        x = [value for percentile in subset["percentile"] for value in (percentile, percentile, None)]
        y = [value for low, high in zip(subset["low"], subset["high"], strict=True) for value in (low, high, None)]
        line = {"color": colors.NO_DATA if color == colors.MUTED else color, "width": 1}
        traces.append({"type": "scatter", "mode": "lines", "name": label, "x": x, "y": y, "line": line})
    figure = charts.build_chart("90% intervals", traces, "estimated percentile", "percentile")
    figure.caption = f"One line for each of {len(shown):,} {results.noun.plural}."
    return figure


def _build_tract_table(results: Results, title: str, rows: pd.DataFrame) -> Table:
    frame = (100 * rows[["percentile", "low", "high"]]).round(1).join(results.tracts["name"]).reset_index()
    headings = {"geoid": capitalize_text(results.noun.singular), "name": "Name", "percentile": "Percentile"}
    return build_table(
        title, convert_to_records(frame), headings | {"low": "90% low", "high": "90% high"}, collapsed=len(frame) > 15
    )
