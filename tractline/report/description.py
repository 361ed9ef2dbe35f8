"""The section on one `[describe]` analysis."""

from collections.abc import Iterable

import numpy as np

from tractline.report import charts, colors
from tractline.report.findings.description import list_description_findings
from tractline.report.formatting import capitalize_text, format_percent
from tractline.report.glossary import CORRELATION_EXPLANATION, MORAN_EXPLANATION, format_asset_name
from tractline.report.page import Section, Table, build_table
from tractline.report.records import list_distinct
from tractline.report.results import Results
from tractline.report.rows import filter_rows, index_by_geoid
from tractline.report.tables import QUANTILE_HEADINGS, TextTable, label_rows
from tractline.report.value_states import format_bounds
from tractline.report.variables import find_censored_rows
from tractline.warehouse.lineage import LineageRecord

_HOT_SPOT_COLORS = {
    "hot spot": colors.DIVERGING[5],
    "high outlier": colors.DIVERGING[4],
    "low outlier": colors.DIVERGING[1],
    "cold spot": colors.DIVERGING[0],
    "not significant": colors.MUTED,
}


def build_description_section(results: Results, record: LineageRecord) -> Section:
    name, rows, format_term = record.label, results.rows, results.labels.format_term
    section = Section(format_asset_name(record.asset))
    results.findings.add_findings(section, list_description_findings(rows, name))
    summaries, pairs = rows.list_records("summaries", analysis=name), rows("correlations", analysis=name)
    headings = {"variable": "Variable", "n": capitalize_text(results.noun.plural), "mean": "Mean"}
    headings |= {"sd": "Standard deviation", **QUANTILE_HEADINGS, "moran_i": "Moran's I", "moran_p_value": "p"}
    caption = f"Each {results.noun.singular} counts once, whatever its population. {MORAN_EXPLANATION}"
    table = build_table("Summary", label_rows(summaries, results.labels), headings, caption)
    order = list_distinct(summaries, "variable")
    table = _mark_bounds(table, order, results)
    matrix = pairs.pivot(index="variable", columns="other", values="pearson").reindex(index=order, columns=order)
    matrix = matrix.mask(np.eye(len(order), dtype=bool), 1).rename(index=format_term)
    section.add_subsection("", table, charts.plot_correlations(matrix, CORRELATION_EXPLANATION) if len(pairs) else None)
    _add_components(section, results, name)
    for variable, spots in rows("hot_spots", analysis=name).groupby("variable", sort=False):
        label, counts = index_by_geoid(spots, "label"), spots["label"].value_counts()
        caption = f"{counts.get('hot spot', 0):,} hot spots and {counts.get('cold spot', 0):,} cold spots. "
        caption += "A hot spot is a high value among high neighbors."
        title, labels = f"Hot spots: {format_term(variable)}", ("z score", "mean z score of the neighbors")
        x, y = index_by_geoid(spots, "z_score"), index_by_geoid(spots, "neighbor_z_score")
        spot_map = results.maps.plot_labels(title, label, section.title, _HOT_SPOT_COLORS, caption)
        section.add_subsection(title, spot_map, charts.plot_scatter("Moran scatterplot", x, y, labels, trend=True))
    return section


def _add_components(section: Section, results: Results, name: str) -> None:
    variance = results.rows("components", analysis=name)
    if variance.empty:
        return
    loadings, scores = (results.rows(table, analysis=name) for table in ("component_loadings", "component_scores"))
    components, axis = variance["component"], {"dtick": 1 + len(variance) // 12}
    traces = [charts.build_line(components, 100 * variance["share"], "each")]
    traces.append(charts.build_line(components, 100 * variance["cumulative_share"], "cumulative", charts.ORANGE))
    scree_plot = charts.build_chart("Variance explained", traces, "component", "percent", xaxis=axis)
    matrix = loadings.pivot(index="variable", columns="component", values="loading").iloc[:, :6]
    matrix = matrix.reindex(loadings["variable"].unique()).rename(index=results.labels.format_term)
    heatmap = charts.plot_heatmap("Loadings", matrix, "", x="component")
    figures, unit = [], "score; 0 is the mean"
    for component, share in zip(components[:3], variance["share"], strict=False):
        title, caption = f"Scores on component {component}", f"{format_percent(share)} of the variance."
        values = index_by_geoid(filter_rows(scores, component=component), "score")
        figures.append(results.maps.plot_values(title, values, unit, section.title, caption, diverging=True))
    section.add_subsection("Principal components", scree_plot, heatmap, *figures)


def _mark_bounds(table: Table, names: Iterable[str], results: Results) -> Table:
    """Return `table`, whose rows summarize the variables `names`, with a censored quantile written as "250,000+"."""
    frame, censored_by_name = table.frame.copy(), find_censored_rows(results)
    for row, name in zip(frame.index, names, strict=True):
        if name in censored_by_name and name in results.values:
            values = results.values[name].astype(float)
            texts = format_bounds(values.to_numpy(), values.index.isin(censored_by_name[name].index))
            bounds = {values.iloc[index]: text for index, text in texts.items()}
            for heading in QUANTILE_HEADINGS.values():
                frame.at[row, heading] = bounds.get(frame.at[row, heading], frame.at[row, heading])
    return TextTable(table.title, frame, table.caption, csv_frame=table.frame)
