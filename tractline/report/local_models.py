"""The figures of a geographically weighted model."""

from functools import partial

import numpy as np
import pandas as pd

from tractline.report import charts, colors
from tractline.report.formatting import format_percent
from tractline.report.glossary import get_estimator_name
from tractline.report.labels import Labels
from tractline.report.page import Figure, Section, build_table
from tractline.report.records import convert_to_records
from tractline.report.results import Results
from tractline.report.rows import index_by_geoid
from tractline.report.tables import QUANTILE_HEADINGS, label_rows
from tractline.warehouse.lineage import LineageRecord

_TERM_HEADINGS = {"term": "Term", "bandwidth": "Bandwidth", **QUANTILE_HEADINGS, "share_significant": "Significant"}
#: The number of term pairs to plot, in descending order of absolute correlation.
MAX_PAIRS = 6


def add_local_model(section: Section, results: Results, record: LineageRecord, estimator: str) -> None:
    rows = partial(results.rows, model=record.label, estimator=estimator)
    terms, method, format_term = rows("local_terms"), get_estimator_name(estimator), results.labels.format_term
    surfaces = dict(list(rows("local_coefficients").groupby("term", sort=False)))
    estimates = {term: index_by_geoid(surface, "estimate") for term, surface in surfaces.items()}
    plot_map, figures = partial(results.maps.plot_values, group=section.title), []
    for term, share in zip(terms["term"], terms["share_significant"], strict=True):
        title, unit = f"{format_term(term)}, by {method}", "local coefficient"
        muted = ~index_by_geoid(surfaces[term], "significant").fillna(False).astype(bool)
        text = f"Significant in {format_percent(share)} of {results.noun.plural}, allowing for the many tests."
        figures.append(plot_map(title, estimates[term], unit, caption=text, diverging=term != "Intercept", muted=muted))
    local_r2 = index_by_geoid(rows("local_fits"), "local_r2")
    figures.append(plot_map(f"Local R² of {method}", local_r2, "share of variance"))
    figures.append(_plot_bandwidth_search(rows("bandwidth_search"), record.settings[estimator], results.labels))
    table = build_table(
        f"Over all {results.noun.plural}", label_rows(convert_to_records(terms), results.labels), _TERM_HEADINGS
    )
    table.formats = {"Significant": format_percent}
    section.add_subsection(f"Local coefficients of {method}", table, *figures)
    pairs = rows("local_correlations").sort_values("correlation", key=np.abs, ascending=False).head(MAX_PAIRS)
    scatterplots = []
    for term, other in zip(pairs["term"], pairs["other"], strict=True):
        x, y = format_term(term), format_term(other)
        axes = f"coefficient: {x}", f"coefficient: {y}"
        scatterplots.append(charts.plot_scatter(f"{x} and {y}", estimates[term], estimates[other], axes, trend=True))
    section.add_subsection(f"Pairs of coefficients of {method}", *scatterplots)


def _plot_bandwidth_search(search: pd.DataFrame, options: dict[str, object], labels: Labels) -> Figure | None:
    criterion = "cv" if options["criterion"] == "cv" else "aicc"
    search = search.astype({"term": "str"}).fillna({"term": ""}).sort_values("bandwidth")
    if len(search) < 2:
        return None
    # The narrowest bandwidths can score so badly that the rest of the curve would look flat.
    widest_score = search.groupby("term")[criterion].last().max()
    score_range = max(widest_score, search[criterion].quantile(0.75)) - search[criterion].min()
    search = search[search["chosen"] | (search[criterion] <= search[criterion].min() + 1.5 * score_range)]
    traces = []
    for term, color in colors.assign_colors(search["term"].unique()).items():
        subset = search[search["term"] == term]
        traces.append(
            charts.build_line(subset["bandwidth"], subset[criterion], labels.format_term(term), color, "lines")
        )
    chosen = search[search["chosen"]]
    traces.append(charts.build_line(chosen["bandwidth"], chosen[criterion], color="#000000", mode="markers"))
    unit = "neighbors" if options["adaptive"] else "meters"
    label = "cross-validation error" if criterion == "cv" else "AICc"
    return charts.build_chart("Bandwidth search", traces, f"bandwidth ({unit})", label, "The dot is the one used.")
