"""The page of one region over time."""

import math
from collections.abc import Mapping
from functools import partial
from operator import itemgetter

import pandas as pd

from tractline.methods.change import SURVEY_YEARS
from tractline.report import charts, glossary
from tractline.report.change import build_change_section, build_region_change_table
from tractline.report.colors import assign_colors
from tractline.report.comparisons import describe_slopes, query_indices, query_slopes
from tractline.report.findings.change import get_period_length
from tractline.report.findings.segregation import OVERALL_MEASURES, list_index_change_findings
from tractline.report.formatting import capitalize_text, format_fixed
from tractline.report.labels import Labels
from tractline.report.models import MAX_TERMS
from tractline.report.page import Figure, Page, Section, Table, build_table
from tractline.report.panel_models import build_panel_model_section
from tractline.report.profile import count_key_variables
from tractline.report.quality import build_quality_section
from tractline.report.records import (
    Record,
    convert_to_records,
    filter_records,
    group_records,
    list_columns,
    list_distinct,
)
from tractline.report.region_names import describe_source, get_region_name
from tractline.report.results import Results
from tractline.report.rows import PartitionBatch, RowReader
from tractline.report.sources import build_sources_section
from tractline.report.tables import label_rows
from tractline.report.transitions import build_space_time_sections, build_transition_sections
from tractline.warehouse.connection import Connection, build_partition_filter
from tractline.warehouse.lineage import LineageRecord, PartitionLineage

#: The page reads no result of these analyses of single vintages, so it is not rewritten when only they change.
UNREAD_SECTIONS = ("clusters", "describe")
_COMPONENTS = {
    "structural": "Who lives where",
    "group_marginal": "The region's mix",
    "unit_marginal": "The places' sizes",
    "additions": "Additions",
    "removals": "Removals",
}
_INDEX_CHANGE_HEADINGS = {"measure": "Index", "groups": "Groups", "difference": "As surveyed"}
_INDEX_CHANGE_HEADINGS |= {"difference_corrected": "Corrected", "low": "90% low", "high": "90% high"}
_INDEX_CHANGE_HEADINGS |= {"significant": "Significant"}
_format_index_change = partial(format_fixed, decimals=4)


def build_over_time_page(connection: Connection, region: str, related: Mapping[str, str]) -> Page:
    rows = RowReader(connection, build_partition_filter(connection, region, None))
    lineage = PartitionLineage(connection, region, None)
    years = rows.query("SELECT DISTINCT vintage FROM tracts", "ORDER BY 1")["vintage"].tolist()
    batch = PartitionBatch(connection, [region], years)
    vintages = {year: Results(connection, region, year, batch) for year in years}
    boundary_vintage = rows.query("SELECT max(tract_vintage) FROM crosswalk").iat[0, 0]
    base = Results(connection, region, int(boundary_vintage) if boundary_vintage in vintages else years[-1])
    survey_years = record.settings["survey_years"] if (record := lineage.assets.get("change")) else SURVEY_YEARS
    sections = [build_change_section(rows, base, survey_years)]
    for name, subset in group_records(query_indices(rows), "analysis").items():
        sections.append(_build_segregation_section(name, subset, rows, base, vintages))
    sections += build_space_time_sections(rows, base) + build_transition_sections(rows, base, lineage)
    sections += [
        _build_model_section(name, subset, base.labels) for name, subset in query_slopes(rows).groupby("model")
    ]
    panel_rows = RowReader(connection, lineage.condition)
    panel_models = [record for record in lineage.assets.values() if record.section == "panel_models"]
    sections += [build_panel_model_section(panel_rows, base, record) for record in panel_models]
    sections.append(_build_quality_section(rows, panel_rows, lineage, base))
    assets: dict[int | None, list[LineageRecord]] = {None: list(lineage.assets.values())}
    for year, results in vintages.items():
        assets[year] = [record for record in results.lineage.assets.values() if record.section not in UNREAD_SECTIONS]
    sections.append(build_sources_section(base, panel_rows, assets))
    subtitle = source = describe_source(base, years)
    if pd.notna(boundary_vintage):
        subtitle += f", on the {base.noun.plural} of {base.lineage.vintage}"
    title = f"{get_region_name(base)} over time"
    profile = build_region_change_table(rows, base, count_key_variables(base))
    return Page(title, subtitle, sections, related, base.maps.build_payload(), source, profile)


def _build_quality_section(rows: RowReader, panel_rows: RowReader, lineage: PartitionLineage, base: Results) -> Section:
    section, plural = Section("Data quality"), capitalize_text(base.noun.plural)
    if lineage.assets:
        section = build_quality_section(panel_rows, base.findings, lineage.assets, rows)
    counts = rows.query("SELECT vintage::TEXT, count(*) FROM tracts", "GROUP BY 1 ORDER BY 1")
    counts.columns = ["Vintage", plural]
    query = "SELECT vintage::TEXT, count(DISTINCT source_geoid) FROM crosswalk"
    if len(redrawn := rows.query(query, "AND basis != 'unchanged' GROUP BY 1")):
        counts["Redrawn"] = counts["Vintage"].map(dict(redrawn.to_numpy())).fillna(0)
    caption = "Each vintage's own report has its exclusions and checks."
    section.add_subsection(plural, Table("In each vintage", counts, caption))
    return section


def _build_segregation_section(
    name: str, indices: list[Record], rows: RowReader, base: Results, vintages: Mapping[int, Results]
) -> Section:
    section, labels = Section(glossary.format_asset_name(f"segregation/{name}")), base.labels
    base.findings.add_findings(section, list_index_change_findings(rows, name))
    figures = [_plot_shares(name, labels, vintages)]
    for measure, subset in group_records(filter_records(indices, is_quotable=True), "measure").items():
        for row in subset:
            row["line"] = "" if measure in OVERALL_MEASURES else labels.format_groups(row["groups"])
        caption = glossary.get_measure_explanation(measure, base.noun.singular)
        if any(pd.notna(row["low"]) for row in subset):
            caption += " Corrected for survey noise, with 90% intervals."
        caption += f" Each vintage is on its own {base.noun.plural}."
        figures.append(_plot_trend(glossary.get_measure_name(measure), subset, "line", "index", caption))
    components = rows.list_records("segregation_change", analysis=name)
    components = sorted((row | {"period": _format_period(row)} for row in components), key=itemgetter("period"))
    headings = {"period": "Period", "m_from": "Before", "m_to": "After", "difference": "Change", **_COMPONENTS}
    caption = "In nats, as surveyed and not tested. Redrawn tracts are summed into comparison areas."
    table = build_table("The parts of the change in mutual information", components, headings, caption, collapsed=True)
    table.formats = dict.fromkeys(list(headings.values())[1:], _format_index_change)
    change_table = _build_index_change_table(rows.list_records("index_change", analysis=name), indices, labels)
    section.add_subsection("", change_table, table, *figures, _plot_decomposition(components))
    return section


def _format_period(row: Record) -> str:
    return f"{row['from_vintage']} to {row['vintage']}"


def _build_index_change_table(changes: list[Record], indices: list[Record], labels: Labels) -> Table:
    """Return the `changes` over the longest period, of the indices that `indices` lists."""
    length, measures = max(map(get_period_length, changes), default=0), list_distinct(indices, "measure")
    rows = [
        row
        | {
            "measure": glossary.get_measure_name(row["measure"]),
            "groups": "All" if row["measure"] in OVERALL_MEASURES else labels.format_groups(row["groups"]),
        }
        for row in sorted(changes, key=itemgetter("measure"), reverse=True)
        if get_period_length(row) == length and row["measure"] in measures
    ]
    title = ", ".join(["Change in each index", *map(_format_period, rows[:1])])
    caption = "On constant boundaries. The corrected change is net of survey noise, and the interval is of it."
    table = build_table(title, rows, _INDEX_CHANGE_HEADINGS, caption)
    table.formats = dict.fromkeys(["As surveyed", "Corrected", "90% low", "90% high"], _format_index_change)
    return table


def _plot_shares(name: str, labels: Labels, vintages: Mapping[int, Results]) -> Figure | None:
    totals = {
        year: results.values[record.settings["groups"]].sum()
        for year, results in vintages.items()
        if (record := results.lineage.assets.get(f"segregation/{name}")) and record.settings["groups"]
    }
    if not totals:
        return None
    shares = pd.DataFrame(totals).astype(float).transform(lambda counts: 100 * counts / counts.sum())
    palette = assign_colors(shares.index)
    lines = [
        charts.build_line(shares.columns, row, labels.get_label(key), palette[key]) for key, row in shares.iterrows()
    ]
    return charts.plot_by_vintage("Group shares", lines, "percent of the listed groups")


def _plot_trend(
    title: str, rows: list[Record], by: str, unit: str, caption: str = "", palette: Mapping[str, str] | None = None
) -> Figure:
    """Plot `quoted` and its interval by vintage, with one line per value of the column `by`."""
    traces, lines, years = [], group_records(rows, by), sorted({row["vintage"] for row in rows})
    palette, gap = palette or assign_colors(lines), dict.fromkeys(("quoted", "low", "high"), math.nan)
    for name, subset in lines.items():
        by_vintage = {row["vintage"]: row for row in subset}
        values, low, high = list_columns([by_vintage.get(year, gap) for year in years], *gap)
        error_bars = charts.build_error_bars(values, low, high) | {"width": 4}
        traces.append(charts.build_line(years, values, name, palette[name], error_y=error_bars))
    return charts.plot_by_vintage(title, traces, unit, caption, height=280 + 18 * max(0, len(traces) - 2))


def _plot_decomposition(components: list[Record]) -> Figure | None:
    periods = [row["period"] for row in components]
    traces = [
        charts.build_bars(periods, [row[column] for row in components], _COMPONENTS[column], color)
        for column, color in assign_colors(_COMPONENTS).items()
        if any(abs(row[column]) >= 5e-5 for row in components)
    ]
    if not traces:
        return None
    caption = "Only the part for who lives where is a change in how the groups are sorted among the places."
    return charts.plot_rows("What changed the mutual information", traces, "nats", caption, barmode="relative")


def _build_model_section(name: str, rows: pd.DataFrame, labels: Labels) -> Section:
    section = Section(glossary.format_asset_name(f"models/{name}"), "Each vintage is fitted on its own.")
    records = label_rows(convert_to_records(rows), labels)
    terms = list(group_records(records, "term").items())[:MAX_TERMS]
    palette = assign_colors(group_records(records, "estimator"))
    figures = [
        _plot_trend(term, subset, "estimator", "coefficient", describe_slopes(subset), palette)
        for term, subset in terms
    ]
    section.add_subsection("Coefficients, with 95% intervals", *figures)
    return section
