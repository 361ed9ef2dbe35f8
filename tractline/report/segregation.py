"""The section on one `[segregation]` analysis."""

from functools import partial

import numpy as np
import pandas as pd

from tractline.report import charts, colors, glossary
from tractline.report.findings.segregation import list_segregation_findings, read_regional_indices
from tractline.report.formatting import format_fixed, format_number
from tractline.report.labels import Labels
from tractline.report.page import Figure, Section, Table, build_table
from tractline.report.records import (
    Record,
    drop_null_records,
    filter_records,
    group_records,
    list_columns,
    list_distinct,
    sort_records,
)
from tractline.report.results import Results
from tractline.report.rows import filter_rows, index_by_geoid
from tractline.report.variables import MAX_EDGES
from tractline.warehouse.lineage import LineageRecord

_VALUE_HEADINGS = {"value": "As surveyed", "value_corrected": "Corrected", "low": "90% low", "high": "90% high"}
_VALUE_HEADINGS |= {"value_if_even": "Noise alone"}
_AREA_MEASURES = ("entropy", "population_share", "theil_h")
_NOISE_EXPLANATION = (
    "Survey noise makes groups look further apart than they are. The corrected value removes it, and the interval is "
    "of that value. Noise alone is what the survey would show if the groups were spread evenly."
)


def build_segregation_section(results: Results, record: LineageRecord) -> Section:
    name, groups, labels = record.label, record.settings["groups"], results.labels
    section = Section(glossary.format_asset_name(record.asset))
    results.findings.add_findings(section, list_segregation_findings(results.rows, name))
    regional = read_regional_indices(results.rows, name)
    income = filter_records(regional, measure="rank_order_h")
    if groups:
        section.lead = (
            f"How differently {labels.format_groups(','.join(groups))} are spread over the {results.noun.plural}."
        )
        _add_group_indices(section, results, record, [row for row in regional if row["measure"] != "rank_order_h"])
        _add_local_indices(section, results, record)
    section.add_subsection("", _build_index_table("By income", income, labels, has_groups=False))
    return section


def _add_group_indices(section: Section, results: Results, record: LineageRecord, regional: list[Record]) -> None:
    groups, labels = ",".join(record.settings["groups"]), results.labels
    indices = results.rows.list_records("segregation", analysis=record.label)
    overall, others = filter_records(regional, groups=groups), [row for row in regional if row["groups"] != groups]
    section.add_subsection(
        "",
        _build_index_table("All the groups together", overall, labels, has_groups=False),
        _build_index_table("Pairs and single groups", others, labels, has_groups=True),
        _build_area_table(drop_null_records(filter_records(indices, radius_km=None), "area", "value")),
        _plot_dissimilarity(filter_records(regional, measure="dissimilarity"), labels),
        _plot_by_radius(drop_null_records(filter_records(indices, area=None, measure="theil_h"), "value")),
    )


def _build_area_table(indices: list[Record]) -> Table:
    headings = {"area": "Sub-area"} | {key: glossary.get_measure_name(key) for key in _AREA_MEASURES}
    records = [
        dict.fromkeys(_AREA_MEASURES) | {"area": area} | {row["measure"]: row["value"] for row in rows}
        for area, rows in sorted(group_records(indices, "area").items())
    ]
    return build_table("Sub-areas", records, headings, collapsed=len(records) > 10)


def _add_local_indices(section: Section, results: Results, record: LineageRecord) -> None:
    name, groups, labels = record.label, record.settings["groups"], results.labels
    local = results.rows("local_segregation", analysis=name)
    entropy, group = index_by_geoid(local, "entropy"), section.title
    counts = results.values[groups].reindex(entropy.index).to_numpy(float, na_value=np.nan)
    shares = pd.DataFrame(100 * (counts / np.nansum(counts, axis=1, keepdims=True)), entropy.index, groups)
    plot_map = partial(results.maps.plot_values, group=group)
    unit = "percent of the listed groups"
    figures = [plot_map(f"{labels.get_label(column)}: share", shares[column], unit) for column in groups]
    caption = f"How far a {results.noun.singular}'s mix is from the region's."
    figures.append(plot_map("Local segregation", index_by_geoid(local, "score"), "nats", caption=caption))
    figures.append(plot_map("Diversity", entropy, "entropy, from 0 for one group to 1 for an even mix"))
    gradients = results.rows.list_records("diversity_gradient", analysis=name)
    for variable, curve in group_records(gradients, "variable").items():
        x, axis_labels = results.values[variable], (labels.format_axis_label(variable), "entropy")
        distances, fitted = list_columns(curve, "distance", "entropy")
        loess = charts.build_line(distances, fitted, color=charts.ORANGE, mode="lines")
        caption = "The curve is a LOESS fit."
        figures.append(charts.plot_scatter("Diversity gradient", x, entropy, axis_labels, caption, extra=[loess]))
    section.add_subsection("Who lives where", *figures)
    for column in groups:  # Add the counts to the interactive map only, which shows their margins.
        results.plot_variable(column)
    if any(results.rows.has_rows(f"information_{table}") for table in ("metric", "graph", "spectrum")):
        section.add_subsection("Information geometry", *_plot_information(results, name, group))


def _build_index_table(title: str, indices: list[Record], labels: Labels, *, has_groups: bool) -> Table:
    """Return a table of `indices`, whose caption defines each measure. With `has_groups`, it is collapsed."""
    rows = [
        row
        | {
            "measure": glossary.get_measure_name(row["measure"]),
            "groups": labels.format_groups(row["groups"]) if has_groups else None,
            "note": None if row["is_quotable"] else "too uncertain to quote",
        }
        for row in indices
    ]
    caption = glossary.define_measures(list_distinct(indices, "measure"), labels.noun.singular)
    if drop_null_records(indices, "low"):
        caption += f" {_NOISE_EXPLANATION}"
    headings = {"measure": "Index", "groups": "Groups", **_VALUE_HEADINGS, "note": "Note"}
    table = build_table(title, rows, headings, caption, collapsed=has_groups)
    table.formats = dict.fromkeys(_VALUE_HEADINGS.values(), partial(format_fixed, decimals=3))
    return table


def _plot_dissimilarity(pairs: list[Record], labels: Labels) -> Figure | None:
    if not (pairs := sort_records(pairs, "quoted", descending=True)):
        return None
    names = [labels.format_groups(row["groups"]) + ("" if row["is_quotable"] else " (uncertain)") for row in pairs]
    traces = [charts.build_bars(names, [row["value"] for row in pairs], "as surveyed", colors.CATEGORIES[4])]
    if drop_null_records(pairs, "value_corrected"):
        values, low, high = list_columns(pairs, "value_corrected", "low", "high")
        traces.append(charts.build_dots(names, values, low, high, "corrected, with 90% interval", "#000000"))
    x_label = "from 0 (alike) to 1 (apart)"
    caption = glossary.get_measure_explanation("dissimilarity", labels.noun.singular)
    return charts.plot_rows("Dissimilarity", traces, x_label, caption, xaxis={"range": [0, 1]}, barmode="overlay")


def _plot_by_radius(theil: list[Record]) -> Figure | None:
    if not drop_null_records(theil, "radius_km"):
        return None
    radii, values = zip(*sorted((np.nan_to_num(row["radius_km"]), row["value"]) for row in theil), strict=True)
    trace, caption = charts.build_line(radii, values), "At radius 0, no neighbor counts."
    axis = {"rangemode": "tozero"}
    return charts.build_chart("Segregation by scale", [trace], "radius (km)", "Theil's H", caption, yaxis=axis)


def _plot_information(results: Results, name: str, group: str) -> list[Figure | None]:
    figures, caption = [], "High along a border between groups."
    for divergence, metric in results.rows("information_metric", analysis=name).groupby("divergence"):
        title = f"Information trace ({glossary.get_divergence_name(divergence)})"
        figures.append(results.maps.plot_values(title, index_by_geoid(metric, "trace"), "per km²", group, caption))
    graph = results.rows("information_graph", analysis=name).sort_values("distance")
    if 0 < len(graph) <= MAX_EDGES:
        classes = colors.classify_values(graph["distance"].to_numpy(), equal_width=True)
        caption = "Dark links join neighbors with different mixes."
        figures.append(results.maps.plot_edges("Information graph", graph, classes, "Jensen-Shannon distance", caption))
    spectrum = results.rows("information_spectrum", analysis=name)
    if len(spectrum):
        widest = filter_rows(spectrum, gap_rank=1)
        traces = [charts.build_line(spectrum["k"], spectrum["eigenvalue"], mode="markers")]
        traces.append(charts.build_line(widest["k"], widest["eigenvalue"], color=charts.ORANGE, mode="markers"))
        caption = "".join(f"The widest relative gap follows k = {format_number(k)}." for k in widest["k"])
        figures.append(charts.build_chart("Spectrum of the graph", traces, "k", "eigenvalue", caption))
    return figures
