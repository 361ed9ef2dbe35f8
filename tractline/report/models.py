"""The section on one model."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from tractline.expressions.formula import get_term_name, parse_formula
from tractline.methods.regression import MAX_CENSORED_SHARE
from tractline.report import charts, local_models, rates, residuals
from tractline.report.findings.models import get_outcome, iter_lowest_aic, list_model_findings
from tractline.report.formatting import format_fixed, format_list
from tractline.report.glossary import (
    COEFFICIENT_EXPLANATION,
    CORRELATION_EXPLANATION,
    MORAN_EXPLANATION,
    format_asset_name,
    get_estimator_name,
    get_test_name,
)
from tractline.report.labels import Labels
from tractline.report.page import Figure, Section, Table, build_table
from tractline.report.records import (
    Record,
    drop_null_records,
    filter_records,
    group_records,
    list_columns,
    list_distinct,
)
from tractline.report.results import Results
from tractline.report.rows import filter_rows, index_by_geoid
from tractline.report.tables import label_rows
from tractline.report.variables import find_censored_rows
from tractline.warehouse.lineage import LineageRecord

#: Only this many leading terms of a model are plotted.
MAX_TERMS = 24
_KEY_HEADINGS = {"estimator": "Method", "regime": "Regime"}
_INTERVAL_HEADINGS = {"low": "95% low", "high": "95% high"}
_FIT_HEADINGS = _KEY_HEADINGS | {"n": "N", "centered_r2": "R²", "rmse": "Typical error (RMSE)", "aic": "AIC"}
_FIT_HEADINGS |= {"likelihood": "Likelihood", "delta_aic": "AIC over the best", "moran_i": "Residual Moran's I"}
_FIT_HEADINGS |= {"cv_rmse": "RMSE, random folds", "spatial_cv_rmse": "RMSE, spatial folds"}
_FIT_DECIMALS = {"R²": 3, "AIC": 1, "AIC over the best": 1, "Residual Moran's I": 3}
TERM_HEADINGS = _KEY_HEADINGS | {"term": "Term", "effect": "Effect", "estimate": "Estimate"}
TERM_HEADINGS |= {"std_error": "Standard error", **_INTERVAL_HEADINGS, "p_value": "p"}
TERM_HEADINGS |= {"percent_effect": "Percent effect", "vif": "Variance inflation"}
_CORRECTED_HEADINGS = _KEY_HEADINGS | {"term": "Term", "estimate": "As surveyed", "estimate_corrected": "Corrected"}
_CORRECTED_HEADINGS |= {"corrected_low": "95% low", "corrected_high": "95% high"}
_CORRECTED_COLUMNS = ("estimate_corrected", "corrected_low", "corrected_high")
_TEST_HEADINGS = _KEY_HEADINGS | {key: key.capitalize() for key in ("test", "term", "against", "statistic", "value")}
_TEST_HEADINGS |= {"df": "Degrees of freedom", "p_value": "p", "note": "Note"}


def build_model_section(results: Results, record: LineageRecord) -> Section:
    name, rows, settings, labels = record.label, results.rows, record.settings, results.labels
    section = Section(format_asset_name(record.asset), describe_formula(record, labels))
    results.findings.add_findings(section, list_model_findings(rows, record))
    parameters, prefix = rows.list_records("coefficients", model=name), f"{settings['fixed_effects']}["
    effects = [row for row in parameters if row["term"].startswith(prefix)]
    coefficients = [row for row in parameters if not row["term"].startswith(prefix)]
    rates.add_smoothed_rates(section, results, record)
    rates.add_ratios(section, coefficients, labels)
    _add_tables(section, results, record, coefficients)
    if plots := plot_coefficients(coefficients, labels):
        text = COEFFICIENT_EXPLANATION if rows.list_records("marginal_effects", model=name) else ""
        section.add_subsection("Coefficients, with 95% intervals", *plots, text=text)
    if len(fits := rows("residuals", model=name)):
        first = filter_rows(fits, estimator=fits["estimator"].iloc[0])
        section.add_subsection("The outcome against each predictor", *_plot_predictors(results, record, first))
        regimes = index_by_geoid(first, "regime")
        regime_map = results.maps.plot_labels("Regimes", regimes, section.title) if regimes.notna().any() else None
        effect_figures = _plot_fixed_effects(results, section.title, settings["fixed_effects"], effects, first)
        section.add_subsection("Regimes and fixed effects", regime_map, *effect_figures)
        residuals.add_residuals(section, results, record)
    for estimator in list_distinct(rows.list_records("local_terms", model=name), "estimator"):
        local_models.add_local_model(section, results, record, estimator)
    if rows.has_rows("scenarios"):
        section.add_subsection("Scenarios", *_plot_scenarios(results, record, section.title))
    return section


def describe_formula(record: LineageRecord, labels: Labels) -> str:
    predictors = parse_formula(record.settings["formula"]).predictors
    names = dict.fromkeys(name for factor in predictors for name in factor.names)
    outcome = get_outcome(record).format_phrase(labels)
    if not names:
        return f"A model of {outcome}, with no predictor."
    return f"How {outcome} varies with {format_list(map(labels.format_phrase, names))}. A relation need not be a cause."


def _plot_scenarios(results: Results, record: LineageRecord, group: str) -> Iterator[Figure | None]:
    unit = f"change in: {results.labels.format_term(get_outcome(record).term)}"
    for (scenario, estimator), rows in results.rows("scenarios", model=record.label).groupby(["scenario", "estimator"]):
        title, change = f"{scenario}, by {get_estimator_name(estimator)}", index_by_geoid(rows, "change")
        yield results.maps.plot_values(title, change, unit, group, diverging=True)


def _add_tables(section: Section, results: Results, record: LineageRecord, coefficients: list[Record]) -> None:
    def build_collapsed_table(title: str, rows: list[Record], headings: dict[str, str], caption: str = "") -> Table:
        return build_table(title, label_rows(rows, results.labels), headings, caption, collapsed=True)

    list_rows = partial(results.rows.list_records, model=record.label)
    text = results.findings.render_findings(iter_lowest_aic(list_rows("model_comparison")))
    statistics = drop_null_records(list_rows("model_statistics"), "p_value")
    statistics = [row | {"statistic": get_test_name(row["statistic"])} for row in statistics]
    corrected = drop_null_records(coefficients, "estimate_corrected", "corrected_low")
    correction = "Survey noise in a predictor biases its coefficient. The interval is of the corrected one."
    if uncorrected := sorted({*list_distinct(coefficients, "estimator")} - {*list_distinct(corrected, "estimator")}):
        correction += f" There is no correction for {format_list(map(get_estimator_name, uncorrected), 'or')}."
    section.add_subsection(
        "Effects and fit",
        _build_effect_table(results, record),
        _build_fit_table(list_rows("model_comparison"), results.labels),
        build_collapsed_table("Coefficients", coefficients, TERM_HEADINGS),
        build_collapsed_table("Coefficients corrected for survey noise", corrected, _CORRECTED_HEADINGS, correction),
        build_collapsed_table("Direct and indirect effects", list_rows("impacts"), TERM_HEADINGS),
        build_collapsed_table("Diagnostics", statistics, _TEST_HEADINGS),
        build_collapsed_table("Tests against simpler models", list_rows("model_tests"), _TEST_HEADINGS),
        text=f"{text} {_describe_censoring(results, record)}".strip(),
    )


def _build_fit_table(fits: list[Record], labels: Labels) -> Table:
    caption = "R² is the share of the variation that a method accounts for; a spatial one also uses the neighbors' "
    caption += f"values. A lower AIC is a better fit, among methods with the same likelihood. {MORAN_EXPLANATION}"
    if len(list_distinct(fits, "likelihood")) < 2:
        fits = [row | {"likelihood": None} for row in fits]
    if suggestions := drop_null_records(filter_records(fits, regime=None), "suggested"):
        estimator = get_estimator_name(suggestions[0]["suggested"])
        caption += f" The Lagrange multiplier tests under Diagnostics point to {estimator}."
    table = build_table("Fit", label_rows(fits, labels), _FIT_HEADINGS, caption)
    table.formats = {heading: partial(format_fixed, decimals=count) for heading, count in _FIT_DECIMALS.items()}
    return table


def _describe_censoring(results: Results, record: LineageRecord) -> str:
    """Return a warning if more than `MAX_CENSORED_SHARE` of the model's outcomes are censored, or else ""."""
    outcome, fits = get_outcome(record), results.rows("residuals", model=record.label)
    if (censored := find_censored_rows(results).get(outcome.variable or "")) is None or fits.empty:
        return ""
    if (share := pd.Index(fits["geoid"].unique()).isin(censored.index).mean()) <= MAX_CENSORED_SHARE:
        return ""
    subject = results.labels.format_phrase(outcome.variable or "")
    return (
        f"In {share:.1%} of the {results.noun.plural}, {subject} is top- or bottom-coded, which biases every method "
        f"except {get_estimator_name('tobit')}."
    )


def _build_effect_table(results: Results, record: LineageRecord) -> Table:
    """Return the average marginal effects, each for a round step near its variable's standard deviation."""
    effects, labels = results.rows.list_records("marginal_effects", model=record.label), results.labels
    scaled = []
    for name, rows in group_records(effects, "variable").items():
        deviation = results.values[name].astype(float).std() if name in results.values else math.nan
        step = 10.0 ** math.floor(math.log10(2 * deviation)) if deviation > 0 else 1.0
        for row in rows:
            numbers = {key: row[key] * step for key in ("estimate", "low", "high")}
            scaled.append(row | numbers | {"step": labels.format_difference(name, step)})
    headings = {"variable": "Predictor", "step": "Step", **_KEY_HEADINGS, "estimate": "Effect"}
    headings |= {**_INTERVAL_HEADINGS, "p_value": "p"}
    caption = f"The average change in {labels.format_term_phrase(get_outcome(record).term)} for one step in a "
    caption += "predictor, including spillovers. For a logged outcome or a count, 0.05 is about 5%. These intervals "
    caption += "allow for spatial dependence, so the findings rest on them and not on the coefficients."
    return build_table("Average effects", label_rows(scaled, labels), headings, caption, collapsed=len(scaled) > 20)


def plot_coefficients(coefficients: list[Record], labels: Labels) -> list[Figure]:
    """Return one plot per term, because the terms' units differ."""
    slopes = label_rows([row for row in coefficients if row["term"] != "Intercept"], labels)
    figures, axis = [], {"rangemode": "tozero"}
    for term, rows in list(group_records(slopes, "term").items())[:MAX_TERMS]:
        rows = [row | {"label": ", ".join(filter(None, [row["estimator"], row["regime"]]))} for row in rows[:40]]
        names, values, low, high = list_columns(rows, "label", "estimate", "low", "high")
        traces = [charts.build_dots(names, values, low, high, "as surveyed")]
        if rows := drop_null_records(rows, "estimate_corrected", "corrected_low"):
            names, values, low, high = list_columns(rows, "label", *_CORRECTED_COLUMNS)
            traces.append(charts.build_dots(names, values, low, high, "corrected for survey noise", charts.ORANGE))
        figures.append(charts.plot_rows(term, traces, "coefficient", xaxis=axis, scattermode="group"))
    return figures


def _plot_predictors(results: Results, record: LineageRecord, fitted: pd.DataFrame) -> list[Figure | None]:
    formula, outcome = parse_formula(record.settings["formula"]), index_by_geoid(fitted, "observed")
    labels, term, columns = results.labels, get_term_name(formula.outcome), {}
    for factor in formula.predictors[:MAX_TERMS]:
        if factor.function not in ("C", "quantiles"):  # A trend line is undefined for categories.
            values = results.evaluate_expression(factor.text, outcome.index)
            if values is not None and values.dtype == np.float64:
                columns[get_term_name(factor)] = values
    figures = []
    for name, values in columns.items():
        axis_labels = labels.format_axis_label(name), labels.format_axis_label(term)
        figures.append(charts.plot_scatter(labels.format_term(name), values, outcome, axis_labels, trend=True))
    if len(columns) > 1:
        matrix = pd.DataFrame({term: outcome, **columns}).corr().rename(index=labels.format_term)
        figures.append(charts.plot_correlations(matrix, CORRELATION_EXPLANATION))
    return figures


def _plot_fixed_effects(
    results: Results, group: str, text: str | None, rows: list[Record], fitted: pd.DataFrame
) -> list[Figure | None]:
    if not text or not rows:
        return []
    estimator = rows[0]["estimator"]
    effects = pd.DataFrame(filter_records(rows, estimator=estimator)).astype({"regime": "str"})
    title = f"Fixed effects of {results.labels.format_term(text)}, by {get_estimator_name(estimator)}"
    levels = effects["term"].str.slice(len(text) + 1, -1)
    membership = results.evaluate_expression(text, pd.Index(fitted["geoid"]))
    figures: list[Figure | None] = []
    if membership is not None:
        keys = levels if membership.dtype != np.float64 else pd.to_numeric(levels, errors="coerce")
        # Each regime may have separate intercepts.
        intercepts = dict(zip(zip(effects["regime"].fillna(""), keys, strict=True), effects["estimate"], strict=True))
        pairs = zip(fitted["regime"].fillna(""), membership, strict=True)
        values = [intercepts.get(pair, intercepts.get(("", pair[1]))) for pair in pairs]
        series = pd.Series(values, membership.index, float)
        figures.append(results.maps.plot_values(title, series, "the group's intercept", group))
    if len(effects) <= 40:
        labels = levels + (", " + effects["regime"]).fillna("")
        trace = charts.build_dots(labels, effects["estimate"], effects["low"], effects["high"])
        figures.append(charts.plot_rows("Intercepts, with 95% intervals", [trace], "intercept"))
    return figures
