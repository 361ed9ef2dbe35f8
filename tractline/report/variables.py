"""The sections on the variables and on the neighbor graphs."""

import numpy as np
import pandas as pd

from tractline.expressions.formula import parse_formula
from tractline.report import charts, colors
from tractline.report.formatting import format_name, format_number
from tractline.report.page import Section
from tractline.report.results import Results
from tractline.report.rows import group_rows, index_by_geoid

#: A graph with more edges than this is illegible, and is not drawn.
MAX_EDGES = 60_000


def build_variables_section(results: Results) -> Section:
    """Build the section on variables. The interactive map opens on the first outcome that is not a count."""
    section, labels, plural = Section("Variables"), results.labels, results.noun.plural
    assets = results.lineage.assets.values()
    models = [record for record in assets if record.section == "models"]
    outcomes = [name for record in models for name in parse_formula(record.settings["formula"]).outcome.names]
    groups = {name for record in assets if record.section == "segregation" for name in record.settings["groups"]}
    groups -= {name for record in assets if record.section in ("models", "describe") for name in record.reads}
    # A map of counts shows mostly the tracts' sizes, so the section on segregation maps the shares of `groups`.
    names = set(results.values.select_dtypes("number")) - groups - results.brackets
    candidates = []
    censored_by_name = find_censored_rows(results)
    for name in (name for name in dict.fromkeys([*outcomes, *results.names]) if name in names):
        values = results.values[name].astype(float)
        figure, variable = results.plot_variable(name), results.lineage.variables[name]
        censored, x_label = censored_by_name.get(name), labels.format_axis_label(name)
        figures = [figure, charts.plot_histogram("Distribution", values, x_label, plural, censored)]
        distinct = np.unique(values.to_numpy()[values.notna().to_numpy()])
        if len(distinct) > 2 and distinct[0] >= 0:
            logged, prefix = (np.log(values), "log of") if distinct[0] > 0 else (np.log1p(values), "log of 1 plus")
            x_label = f"{prefix} {labels.format_phrase(name)}"
            figures.append(charts.plot_histogram("Distribution of the log", logged, x_label, plural))
        section.add_subsection(labels.format_title(name), *figures, text=labels.describe_variable(name))
        if figure and variable.kind != "count":
            candidates.append(figure)
    results.maps.set_initial_layer(next(iter(candidates), None))
    if not results.names:
        area = index_by_geoid(results.rows.select("geoid, area_km2", "tracts"), "area_km2")
        section.add_subsection("", results.maps.plot_values("Area", area, "km²", group="Variables"))
    return section


def build_neighbors_section(results: Results) -> Section:
    section = Section("Neighbors", f"The {results.noun.plural} that the spatial methods treat as adjacent.")
    edges = results.rows.select("weights, geoid, neighbor, island", "neighbors", "AND analysis IS NULL")
    figures = []
    for name, subset in group_rows(edges, "weights").items():
        counts = subset["geoid"].value_counts()
        caption = f"{len(subset):,} directed links; {format_number(counts.mean())} neighbors on average."
        if len(subset) <= MAX_EDGES:
            legend = [(colors.CATEGORIES[0], "link"), (colors.CATEGORIES[5], "added to join an island")]
            classes = colors.Classification(subset["island"].to_numpy(dtype=int), legend)
            figures.append(
                results.maps.plot_edges(f"Neighbor graph: {format_name(name)}", subset, classes, caption=caption)
            )
        if len(sizes := counts.value_counts()) < 2:
            continue
        trace = {"type": "bar", "x": sizes.index.tolist(), "y": sizes.tolist(), "marker": {"color": charts.BLUE}}
        title = f"Neighbors of each {results.noun.singular}: {format_name(name)}"
        axis = {"dtick": 1 + int(counts.max()) // 12}
        figures.append(charts.build_chart(title, [trace], "neighbors", results.noun.plural, xaxis=axis))
    section.add_subsection("", *figures)
    return section


def find_censored_rows(results: Results) -> dict[str, pd.Series]:
    """Return True by geoid for each variable's censored rows. With several sources, a bound's direction is unknown."""
    columns, condition = "variable, list(geoid) AS geoids", "AND flag = 'censored' GROUP BY ALL"
    geoids = {row["variable"]: row["geoids"] for row in results.rows.select_records(columns, "estimates", condition)}
    return {
        name: pd.Series(True, geoids[variable.column_name])
        for name, variable in results.lineage.variables.items()
        if variable.column_name in geoids and len(variable.source_columns) <= 1
    }
