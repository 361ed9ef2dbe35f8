"""Prepare the rows, terms, weights and regimes that all of a model's estimators share."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tractline.errors import TractlineError, format_count, format_examples, prefix_errors
from tractline.expressions.formula import ModelFormula, parse_formula
from tractline.expressions.syntax import Expression, parse_expression
from tractline.methods.features import evaluate_features
from tractline.methods.regression import (
    ABSORBING_ESTIMATORS,
)
from tractline.methods.regression.design import Design, validate_term_names
from tractline.methods.regression.estimation import Group
from tractline.methods.regression.regimes import Regimes
from tractline.methods.regression.results import ModelBuilder
from tractline.methods.regression.rows import exclude_uninformative_groups
from tractline.methods.regression.terms import Terms
from tractline.methods.sample import Sample, is_among
from tractline.methods.weights import Weights


@dataclass(frozen=True)
class ModelContext:
    """The inputs that all of a model's estimators share. `weights` are those among the rows used."""

    terms: Terms
    weights: Weights
    regimes: Regimes | None
    groups: dict[str, Group]


def evaluate_terms(
    sample: Sample,
    weights: Weights,
    links: Collection[str],
    formula: ModelFormula,
    expressions: Sequence[Expression],
    effects: Expression | None,
    **fields: Any,
) -> Terms:
    """Evaluate the terms, after excluding the groups whose fixed effect alone determines their outcomes."""
    terms = Terms(formula, evaluate_features(sample, expressions, weights), effects, **fields)
    if effects and exclude_uninformative_groups(sample, terms.design, terms.effect_codes, links):
        return evaluate_terms(sample, weights, links, formula, expressions, effects, **fields)
    return terms


def validate_absorption(design: Design, estimators: Sequence[str], keys: Mapping[str, object]) -> None:
    """Raise an error if one of `estimators`, or of the given `keys`, needs a column for each fixed effect."""
    unsupported = [name for name in estimators if name not in ABSORBING_ESTIMATORS] + list(filter(keys.get, keys))
    if unsupported:
        raise TractlineError(
            f"fixed_effects has {design.group_count:,} groups, too many for {unsupported[0]}. Use larger groups, or "
            f"only {format_examples(ABSORBING_ESTIMATORS)}, without regimes or folds."
        )


def prepare_context(
    sample: Sample,
    weights: Weights,
    formulas: Sequence[str],
    fixed_effects: str | None,
    regimes: Regimes | None,
    lagged: Sequence[str] | None,
    build_terms: Callable[..., Terms],
) -> tuple[ModelContext, ModelBuilder]:
    """Restrict `sample` to the rows that have every term and a large enough regime, and evaluate the terms on them."""
    parsed, effects = list(map(parse_formula, formulas)), parse_expression(fixed_effects) if fixed_effects else None
    expressions = [factor for formula in parsed for factor in formula.factors.values()] + ([effects] if effects else [])
    if regimes:
        regimes.exclude_unlabeled(sample)
        expressions += regimes.expressions
    terms = build_terms(parsed[0], expressions, effects)
    if len(terms.design.columns) >= len(terms.design.y) - 1:
        raise sample.build_too_few_rows_error(f"the model has {len(terms.design.columns):,} terms")
    terms.validate_lags()
    slopes = [column for column in terms.design.columns if not column.constant]
    with prefix_errors("lagged"):
        validate_term_names(lagged or (), [name for column in slopes for name in (column.source, column.name)])
    groups, notes = {}, []
    if regimes:
        # The labels are computed once, so that quantile groups do not change when a small regime is excluded.
        labels = regimes.compute_labels(terms.features)
        if small := regimes.find_too_small(labels, terms.design, weights, lagged):
            for name, reason in small.items():
                sample.exclude(is_among(sample.frame.index, labels.index[labels == name]), reason)
            count, names = format_count(len(small), "regime"), format_examples(small, 10)
            notes.append(f"Left out {count} too small to fit: {names}.")
            terms = build_terms(parsed[0], expressions, effects)
        groups = regimes.build_groups(labels.loc[terms.design.ids], terms.features.weights)
    notes += [f"{name} is the same in every row, so it was dropped." for name in terms.single_level_factors]
    return ModelContext(terms, terms.features.weights, regimes, groups), ModelBuilder(terms, notes)


def find_outcome_leak(context: ModelContext) -> str | None:
    """Return the reason why a held-out row's group would reveal its outcome to cross-validation, if it would."""
    outcome, effects = context.terms.formula.outcome, context.terms.fixed_effects
    if context.regimes and context.regimes.get_untestable_reason(outcome):
        return "the regimes depend on the outcome, so a held-out row's regime would reveal it."
    if effects and not set(effects.names).isdisjoint(outcome.names):
        return "fixed_effects reads the outcome, so a held-out row's group would reveal it."
    return None
