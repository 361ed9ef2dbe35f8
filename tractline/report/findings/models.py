"""Findings on a model: its fit, the direction of each effect, and the rates that are high."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from tractline.expressions.formula import parse_formula
from tractline.methods.regression import ESTIMATORS
from tractline.report.findings.base import Finding, Interval, cite_rows
from tractline.report.formatting import capitalize_text, format_list, format_percent
from tractline.report.glossary import get_estimator_name
from tractline.report.labels import Labels
from tractline.report.records import (
    Record,
    drop_null_records,
    filter_records,
    group_records,
    list_distinct,
    sort_records,
)
from tractline.report.rows import RowReader
from tractline.warehouse.lineage import LineageRecord

SIGNIFICANCE_LEVEL = 0.05
SPATIAL_PARAMETERS = ("rho", "lambda")
#: A smoothed rate is called high at this posterior probability that it exceeds the region's.
MIN_EXCEEDANCE = 0.95
#: Estimators whose AIC is within this of the lowest fit about equally well.
_AIC_TOLERANCE = 2
_MAX_EFFECTS = 5
#: An effect is qualified if its slope has the sign of the average in less than this share of the rows.
_MIN_AGREEING_SHARE = 0.95
_TRANSFORM_NAMES = dict.fromkeys(["log", "log1p", "log2", "log10"], "log") | {"sqrt": "square root"}
_INCREASING_FUNCTIONS = (*_TRANSFORM_NAMES, "scale", "center")


@dataclass(frozen=True)
class Outcome:
    term: str
    #: The variable that `term` is an increasing function of, if there is one.
    variable: str | None
    is_rate: bool
    #: The function that `term` applies to `variable`. It is empty if there is none.
    function: str = ""

    def format_phrase(self, labels: Labels) -> str:
        text = labels.format_phrase(self.variable) if self.variable else labels.replace_names(self.term)
        return f"the rate of {text}" if self.is_rate else text


@dataclass(frozen=True)
class Effect:
    """A variable's average marginal effect, including spillovers, with its 95% interval."""

    variable: str
    slope: Interval
    #: The share of the rows where the slope has the sign of the average.
    agreeing_share: float


@dataclass(frozen=True, kw_only=True)
class EffectDirections(Finding):
    """`effects` differ from zero, by standard errors that allow for spatial dependence. The others do not."""

    estimator: str
    outcome: Outcome
    effects: tuple[Effect, ...]
    unclear_variables: tuple[str, ...]

    def render_sentence(self, labels: Labels) -> str:
        outcome, shown = self.outcome.format_phrase(labels), self.effects[:_MAX_EFFECTS]
        method = get_estimator_name(self.estimator)
        if self.estimator == "tobit":
            method += ", which allows for top- and bottom-coded values"
        clauses = []
        for verb, is_positive in {"rises": True, "falls": False}.items():
            if names := [_format_effect(effect, labels) for effect in shown if (effect.slope.value > 0) == is_positive]:
                clauses.append(f"{verb} with {format_list(names)}")
        unclear = format_list(map(labels.format_phrase, self.unclear_variables), "or") if self.unclear_variables else ""
        if len(self.unclear_variables) > _MAX_EFFECTS:
            unclear = f"{len(self.unclear_variables)} of the predictors"
        if not clauses:
            caveat = "The test allows for similar neighbors, and can miss a relation that exists."
            return f"By {method}, {outcome} has no clear relation to {unclear}. {caveat}"
        condition = ", other things equal" if len(self.effects) + len(self.unclear_variables) > 1 else ""
        text = f"By {method}, {outcome} {', and '.join(clauses)}{condition}."
        return f"{text} It has no clear relation to {unclear}." if unclear else text


@dataclass(frozen=True, kw_only=True)
class ModelFit(Finding):
    """`estimator` has this `centered_r2`, which is defined alike for every estimator."""

    estimator: str
    outcome: Outcome
    centered_r2: float
    row_count: int
    #: Whether the fitted values are computed from the neighbors' outcomes.
    uses_neighbors: bool

    def render_sentence(self, labels: Labels) -> str:
        subject = capitalize_text(get_estimator_name(self.estimator))
        outcome, rows = self.outcome.format_phrase(labels), f"{self.row_count:,} {labels.noun.plural}"
        if self.outcome.function in _TRANSFORM_NAMES:
            outcome = f"the {_TRANSFORM_NAMES[self.outcome.function]} of {outcome}"
        if pd.isna(self.centered_r2):
            return f"{subject} was fitted to {outcome} in {rows}."
        if self.centered_r2 <= 0:
            return f"{subject} predicts {outcome} in {rows} no better than its mean does."
        text = f"{subject} accounts for {format_percent(self.centered_r2)} of the variation in {outcome} over {rows}"
        return f"{text}, with the help of the neighbors' values." if self.uses_neighbors else f"{text}."


@dataclass(frozen=True, kw_only=True)
class LowestAic(Finding):
    """`best` have the lowest AIC, or nearly, among the `compared` estimators, which share one likelihood."""

    best: tuple[str, ...]
    compared: tuple[str, ...]

    def render_sentence(self, labels: Labels) -> str:
        names = format_list(map(get_estimator_name, self.best))
        if not (others := [get_estimator_name(name) for name in self.compared if name not in self.best]):
            return f"By AIC, {names} fit about equally well."
        return f"By AIC, {names} {'fits' if len(self.best) == 1 else 'fit'} better than {format_list(others)}."


@dataclass(frozen=True, kw_only=True)
class SeparateRegimes(Finding):
    outcome: Outcome
    regime_count: int

    def render_sentence(self, labels: Labels) -> str:
        groups = f"{self.regime_count} groups of {labels.noun.plural}"
        return f"The model of {self.outcome.format_phrase(labels)} is fitted separately in {groups}."


@dataclass(frozen=True, kw_only=True)
class HighRates(Finding):
    """In `high_count` rows, the smoothed rate exceeds the region's with a probability of `MIN_EXCEEDANCE` or more."""

    estimator: str
    outcome: Outcome
    high_count: int
    row_count: int

    def render_sentence(self, labels: Labels) -> str:
        return (
            f"By {get_estimator_name(self.estimator)}, {self.outcome.format_phrase(labels)} is above the region's in "
            f"{self.high_count:,} of {self.row_count:,} {labels.noun.plural}, each with a probability of "
            f"{MIN_EXCEEDANCE:.0%} or more."
        )


@dataclass(frozen=True, kw_only=True)
class PanelFit(Finding):
    """A panel model was fitted. It has no direction, since clustered errors ignore dependence between clusters."""

    outcome: Outcome
    row_count: int

    def render_sentence(self, labels: Labels) -> str:
        return (
            f"A model follows {self.outcome.format_phrase(labels)} within each area over time, in {self.row_count:,} "
            "observations. Its intervals ignore that neighboring areas change alike, so no direction is claimed."
        )


def get_outcome(record: LineageRecord) -> Outcome:
    expression, is_rate = parse_formula(record.settings["formula"]).outcome, bool(record.settings.get("exposure"))
    match expression.tree:
        case ast.Name(variable):
            return Outcome(variable, variable, is_rate)
        case ast.Call(ast.Name(function), [ast.Name(variable)]) if function in _INCREASING_FUNCTIONS:
            return Outcome(expression.text, variable, is_rate, function)
    return Outcome(expression.text, None, is_rate)


def list_model_findings(rows: RowReader, record: LineageRecord) -> list[Finding]:
    """Return the findings of the model `record`, from the rows of its partition."""
    if not (all_fits := rows.list_records("model_comparison", model=record.label)):
        return []
    outcome = get_outcome(record)
    if not (fits := filter_records(all_fits, regime=None)):
        sources = (cite_rows("model_comparison", all_fits[0], "model"),)
        return [SeparateRegimes(outcome=outcome, regime_count=len(list_distinct(all_fits, "regime")), sources=sources)]
    effects = rows.list_records("marginal_effects", model=record.label, regime=None)
    fit = select_quoted_fit(fits, effects)
    findings: list[Finding | None] = [
        find_effect_directions(filter_records(effects, estimator=fit["estimator"]), outcome),
        _find_high_rates(rows.list_records("smoothed_rates", model=record.label), outcome),
    ]
    # A smoother reproduces the observed counts by construction, so its R2 says nothing of the predictors.
    if "smoothed_rates" not in ESTIMATORS[fit["estimator"]].tables:
        parameters = rows.list_records("coefficients", model=record.label, estimator=fit["estimator"])
        findings.append(
            ModelFit(
                estimator=fit["estimator"],
                outcome=outcome,
                centered_r2=fit["centered_r2"],
                row_count=fit["n"],
                uses_neighbors=any(row["term"] in SPATIAL_PARAMETERS for row in parameters),
                sources=(cite_rows("model_comparison", fit, "model", "estimator", "regime"),),
            )
        )
    return list(filter(None, findings))


def list_panel_model_findings(rows: RowReader, record: LineageRecord) -> list[Finding]:
    if not (fits := rows.list_records("model_comparison", model=record.label, vintage=None)):
        return []
    sources = (cite_rows("model_comparison", fits[0], "model"),)
    return [PanelFit(outcome=get_outcome(record), row_count=fits[0]["n"], sources=sources)]


def select_quoted_fit(fits: list[Record], effects: list[Record]) -> Record:
    """Return the row of `fits` to quote: `tobit`, or else the one with tested `effects` and the lowest `delta_aic`."""
    tested = list_distinct(drop_null_records(effects, "p_value"), "estimator")
    ranked = sort_records(fits, "delta_aic")
    return min(ranked, key=lambda fit: (fit["estimator"] != "tobit", fit["estimator"] not in tested))


def find_effect_directions(effects: list[Record], outcome: Outcome) -> EffectDirections | None:
    """Return the directions in one estimator's rows of `marginal_effects`, or None if none is tested."""
    if not (tested := drop_null_records(effects, "p_value")):
        return None
    significant = [
        Effect(
            row["variable"],
            Interval(row["estimate"], row["low"], row["high"]),
            row["positive_share"] if row["estimate"] > 0 else 1 - row["positive_share"],
        )
        for row in sort_records(tested, "p_value")
        if row["p_value"] < SIGNIFICANCE_LEVEL
    ]
    return EffectDirections(
        estimator=tested[0]["estimator"],
        outcome=outcome,
        effects=tuple(significant),
        unclear_variables=tuple(row["variable"] for row in tested if row["p_value"] >= SIGNIFICANCE_LEVEL),
        sources=(cite_rows("marginal_effects", tested[0], "model", "estimator", "regime"),),
    )


def _format_effect(effect: Effect, labels: Labels) -> str:
    text = labels.format_phrase(effect.variable)
    if effect.agreeing_share < _MIN_AGREEING_SHARE:
        text += f" (on average, and in {format_percent(effect.agreeing_share)} of {labels.noun.plural})"
    return text


def iter_lowest_aic(fits: list[Record]) -> Iterator[LowestAic]:
    """Yield the best fit for each likelihood that several of one model's rows of `model_comparison` share."""
    ranked = sort_records(drop_null_records(filter_records(fits, regime=None), "aic", "likelihood"), "aic")
    for group in group_records(ranked, "likelihood").values():
        if len(group) > 1:
            best = tuple(fit["estimator"] for fit in group if fit["aic"] <= group[0]["aic"] + _AIC_TOLERANCE)
            sources = (cite_rows("model_comparison", group[0], "model", "likelihood", "regime"),)
            yield LowestAic(best=best, compared=tuple(fit["estimator"] for fit in group), sources=sources)


def _find_high_rates(rates: list[Record], outcome: Outcome) -> HighRates | None:
    """Count the high rates of the first smoother in `rates`, or return None if there is none."""
    if not rates:
        return None
    rates = filter_records(rates, estimator=rates[0]["estimator"])
    return HighRates(
        estimator=rates[0]["estimator"],
        outcome=outcome,
        high_count=sum(row["exceedance_probability"] >= MIN_EXCEEDANCE for row in rates),
        row_count=len(rates),
        sources=(cite_rows("smoothed_rates", rates[0], "model", "estimator"),),
    )
