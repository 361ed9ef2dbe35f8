"""The figures of a model's residuals."""

import numpy as np
import pandas as pd

from tractline.methods.regression import ESTIMATORS
from tractline.report import charts, predictions
from tractline.report.findings.models import get_outcome
from tractline.report.glossary import get_estimator_name
from tractline.report.page import Figure, Section, build_table
from tractline.report.records import Record, list_columns
from tractline.report.results import Results
from tractline.report.rows import group_rows, index_by_geoid
from tractline.report.tables import label_rows
from tractline.warehouse.connection import quote_literal
from tractline.warehouse.lineage import LineageRecord

_GROUPS = {"estimator": "Method"} | {key: key.capitalize() for key in ("variable", "level", "n", "mean", "difference")}
_GROUPS |= {"adjusted_p_value": "p"}


def add_residuals(section: Section, results: Results, record: LineageRecord) -> None:
    name, rows = record.label, results.rows
    outcome = results.labels.format_term(get_outcome(record).term)
    edges = _query_edges(results, record)
    for estimator, fit in group_rows(rows("residuals", model=name), "estimator").items():
        residual = index_by_geoid(fit, "residual")
        title, unit = f"Residuals of {get_estimator_name(estimator)}", f"observed less fitted: {outcome}"
        fitted = index_by_geoid(fit, "fitted")
        residual_map = results.maps.plot_values(title, residual, unit, section.title, diverging=True)
        histogram = charts.plot_histogram("Distribution", residual, "residual", results.noun.plural)
        fit_plot = charts.plot_scatter(
            "Against the fitted values", fitted, residual, (f"fitted: {outcome}", "residual")
        )
        moran_plot = _plot_moran_scatter(record, estimator, fit, edges)
        validation_plot = predictions.plot_cross_validation(results, record, fit, edges, outcome)
        correlogram = _plot_correlogram(rows.list_records("correlogram", model=name, estimator=estimator))
        section.add_subsection(title, residual_map, histogram, fit_plot, moran_plot, validation_plot, correlogram)
    groups = label_rows(rows.list_records("residual_groups", model=name), results.labels)
    section.add_subsection("", build_table("Residuals by group", groups, _GROUPS, collapsed=True))


def _plot_moran_scatter(record: LineageRecord, estimator: str, fit: pd.DataFrame, edges: pd.DataFrame) -> Figure | None:
    """Plot the residuals against their spatial lag. As in `moran_i`, unequal variances are divided out first."""
    is_scaled = ESTIMATORS[estimator].link != "identity" or bool(record.settings.get("row_weights"))
    values = index_by_geoid(fit, "standardized_residual" if is_scaled else "residual")
    sources, targets = (values.index.get_indexer(edges[column]) for column in ("geoid", "neighbor"))
    products = edges["weight"].to_numpy() * np.append(values.to_numpy(), np.nan)[targets]
    sums, counts = (predictions.sum_by_index(sources, x, len(values)) for x in (products, np.ones(len(edges))))
    lag = pd.Series(np.where(counts > 0, sums, np.nan), values.index)
    label = "standardized residual" if is_scaled else "residual"
    return charts.plot_scatter("Moran scatterplot", values, lag, (label, f"mean {label} of the neighbors"), trend=True)


def _query_edges(results: Results, record: LineageRecord) -> pd.DataFrame:
    """Return row-standardized edges: the model's if it excluded tracts, and otherwise the region's."""

    def select_edges(asset: str) -> pd.DataFrame:
        return results.rows.select("geoid, neighbor", "neighbors", f"AND asset = {quote_literal(asset)}")

    if (edges := select_edges(record.asset)).empty:
        edges = select_edges(next(name for name in record.inputs if name.startswith("weights/")))
    codes, _ = pd.factorize(edges["geoid"])
    return edges.assign(weight=1 / np.bincount(codes)[codes])


def _plot_correlogram(rows: list[Record]) -> Figure | None:
    if not rows:
        return None
    low, high = (charts.build_guide(*list_columns(rows, "k", column)) for column in ("null_low", "null_high"))
    high |= {"fill": "tonexty", "fillcolor": "rgba(0,0,0,0.08)"}
    traces = [low, high, charts.build_line(*list_columns(rows, "k", "correlation"))]
    caption = "The band holds 95% of shuffled residuals."
    return charts.build_chart("Correlogram", traces, "nearest neighbors", "correlation with their mean", caption)
