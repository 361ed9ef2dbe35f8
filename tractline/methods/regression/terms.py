"""Build a design from a formula.

Formulaic expands the terms and encodes the categories. The factors are evaluated by Tractline's interpreter,
because formulaic would execute them as Python.
"""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor, Term

from tractline.census.margins import Estimate, FloatArray
from tractline.errors import TractlineError, format_examples
from tractline.expressions.evaluation import as_estimate, evaluate_expression, evaluate_in
from tractline.expressions.formula import ModelFormula, build_lagged_outcome_error, get_term_name
from tractline.expressions.syntax import Expression
from tractline.methods.features import Features, as_categories
from tractline.methods.regression.design import MAX_CELLS, Column, Design

MAX_CATEGORIES = 1000
_CATEGORICAL = ("C", "quantiles", "state", "county")
_LOGARITHMS = {"log": 1.0, "log1p": 1.0, "log2": np.log(2), "log10": np.log(10)}


@dataclass(frozen=True)
class Terms:
    """A formula evaluated on the rows that a model uses. Each value of `fixed_effects` gets a separate intercept.

    Those intercepts are columns of the design unless there are too many or `absorb` is set.
    `censored` has a Boolean column for each variable that has censored values, indexed by identifier.
    `row_values` has the values of further fields of the design, such as `exposure`, indexed by identifier.
    """

    formula: ModelFormula
    features: Features
    fixed_effects: Expression | None = None
    censored: pd.DataFrame | None = None
    row_values: Mapping[str, pd.Series] = field(default_factory=dict)
    absorb: bool = False

    @cached_property
    def design(self) -> Design:
        """Every column of the formula, aliased or not."""
        outcome = self._get_column(self.formula.outcome)
        if isinstance(outcome, pd.Categorical):
            raise TractlineError(f"the outcome {get_term_name(self.formula.outcome)} must be numbers, not categories.")
        factors = {get_term_name(factor): self._get_column(factor) for factor in self.formula.predictors}
        x, columns = self._expand_factors(factors)
        ids = self.features.rows.index
        fields = {key: values.reindex(ids).to_numpy() for key, values in self.row_values.items()}
        if self.fixed_effects:
            x = x[:, [not column.constant for column in columns]]
            columns = [column for column in columns if not column.constant]
            name, count = get_term_name(self.fixed_effects), self.effect_codes.max() + 1
            if self.absorb or count > MAX_CATEGORIES or (count + len(columns)) * len(x) > MAX_CELLS:
                fields["groups"] = self.effect_codes
            else:
                groups = as_categories(self.features.values[name])
                x = np.column_stack([np.eye(count)[groups.codes], x])
                columns = [Column(f"{name}[{group}]", (name,), constant=True) for group in groups.categories] + columns
        return Design(ids, outcome, x, columns, censored=self._find_censored_outcomes(), **fields)

    @cached_property
    def effect_codes(self) -> np.ndarray:
        """Each row's value of `fixed_effects`, numbered from 0."""
        assert self.fixed_effects
        return pd.factorize(self.features.values[get_term_name(self.fixed_effects)].value)[0]

    def _find_censored_outcomes(self) -> np.ndarray | None:
        if self.censored is None:
            return None
        rows, outcome = self.features.rows, self.formula.outcome
        flags = self.censored.reindex(index=rows.index, columns=list(outcome.names), fill_value=False)
        variables = {name: replace(as_estimate(rows[name]), censored=flags[name].to_numpy(bool)) for name in flags}
        return evaluate_expression(outcome, variables.__getitem__, len(rows), self.features.context).censored

    @property
    def indicators(self) -> FloatArray:
        """The design matrix with every numeric factor at 1. Multiplying by those factors gives `design.x`."""
        ones = Estimate.from_values(np.ones(len(self.features.rows)))
        numbers = {get_term_name(factor): ones for factor in self.formula.predictors if self.is_numeric(factor)}
        if self.fixed_effects:
            numbers.pop(get_term_name(self.fixed_effects), None)
        return replace(self, features=replace(self.features, values=self.features.values | numbers)).design.x

    def is_numeric(self, factor: Expression) -> bool:
        return not (factor.function in _CATEGORICAL or self.features.values[get_term_name(factor)].is_text)

    @property
    def single_level_factors(self) -> list[str]:
        """The predictors that have one category, and so no column."""
        names = (get_term_name(factor) for factor in self.formula.predictors if not self.is_numeric(factor))
        used = {name for column in self.design.columns for name in column.factors}
        return [name for name in names if name not in used and len(set(self.features.values[name].value)) == 1]

    def compute_changes(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the change in each column of the design when the variables take the values in `rows`."""
        before, after = {}, {}
        for factor in self.formula.predictors:
            name, value = get_term_name(factor), evaluate_in(rows, factor, self.features.context)
            before[name] = old = self._get_column(factor)
            if value.missing.any():
                raise TractlineError(f"{name} would be undefined in {format_examples(rows.index[value.missing])}.")
            if value.is_text != self.features.values[name].is_text:
                raise TractlineError(f"{name} would mix numbers and text.")
            after[name] = _align_levels(name, value, old) if isinstance(old, pd.Categorical) else value.value
        (old_x, columns), (new_x, _) = self._expand_factors(before), self._expand_factors(after)
        return pd.DataFrame(new_x - old_x, rows.index, [column.name for column in columns])

    def to_percent(self, change: pd.Series, link: str = "identity") -> pd.Series:
        """Return a change in the linear predictor as a percentage of the outcome; null unless that is a logarithm."""
        exponent = change * {"identity": _get_log_base(self.formula.outcome.tree), "log": 1.0, "logit": np.nan}[link]
        # A larger exponent would overflow.
        return 100 * np.expm1(exponent.where(exponent < 700))

    def compute_percent_effects(self, table: pd.DataFrame, columns: list[Column], link: str = "identity") -> pd.Series:
        """Return each `estimate` as a percentage of the outcome, for 1% of a logged `term` and otherwise a unit."""
        steps = {get_term_name(factor): np.log(1.01) / _get_log_base(factor.tree) for factor in self.formula.predictors}
        step_by_term = {
            name: np.nanprod([steps[factor] for factor in column.factors])
            for column in columns
            if not column.constant
            for name in (column.name, column.lag_of or column.name)
        }
        return self.to_percent(table["estimate"] * table["term"].map(step_by_term).astype(float), link)

    def validate_lags(self) -> None:
        """Raise an error if the argument of a `lag()` is a monotone function of the outcome, under any name."""
        for argument in self.formula.lagged_expressions:
            values = evaluate_in(self.features.rows, argument, self.features.context).value
            ranks = pd.Series(self.design.y).rank()
            if any(ranks.equals(pd.Series(sign * values).rank()) for sign in (1, -1)) and ranks.nunique() > 1:
                raise build_lagged_outcome_error(argument)

    def _get_column(self, factor: Expression) -> FloatArray | pd.Categorical:
        name = get_term_name(factor)
        values, declared = self.features.values[name], factor.function in _CATEGORICAL
        if self.is_numeric(factor):
            return values.value
        # Text that is all digits is a code, such as a county's.
        if not declared and pd.to_numeric(pd.Series(values.value), errors="coerce").notna().nunique() > 1:
            raise TractlineError(
                f'{name} holds both numbers and text, such as "{values.get_example_text()}". '
                f"Correct those cells, or write C({name}) to use its values as categories."
            )
        return _as_levels(name, values)

    def _expand_factors(self, factors: dict[str, FloatArray | pd.Categorical]) -> tuple[FloatArray, list[Column]]:
        data = pd.DataFrame(factors, pd.RangeIndex(len(self.features.rows)))
        levels = {name: len(data[name].cat.categories) for name in data.select_dtypes("category")}
        width = sum(prod(levels.get(factor.expr, 1) for factor in term.factors) for term in self._terms)
        _validate_width(width, len(data))
        matrix = SimpleFormula(self._terms).get_model_matrix(data, context={})
        columns = []
        for term, _, names in matrix.model_spec.structure:
            parts = tuple(factor.expr for factor in term.factors if factor.eval_method == Factor.EvalMethod.LOOKUP)
            columns += [Column(name, parts, constant=not parts) for name in names]
        return matrix.to_numpy(dtype=float), columns

    @cached_property
    def _terms(self) -> list[Term]:
        """The expanded terms, whose factors are looked up under the names that they were written with."""

        def rename_factor(factor: Factor) -> Factor:
            expression = self.formula.factors.get(factor.expr)
            return Factor(get_term_name(expression), eval_method="lookup") if expression else factor

        try:
            return [Term(map(rename_factor, term.factors)) for term in Formula(f"f0 ~ {self.formula.algebra}").rhs]
        except FormulaicError as error:
            raise TractlineError(f"cannot read the formula: {str(error).splitlines()[0]}") from None


def _get_log_base(tree: ast.expr) -> float:
    """Return the natural logarithm of the base if `tree` is in the units of a logarithm, and otherwise NaN."""
    match tree:
        case ast.Call(ast.Name("I" | "center" | "lag"), [argument]):
            return _get_log_base(argument)
        case ast.Call(ast.Name(function)):
            return _LOGARITHMS.get(function, np.nan)
    return np.nan


def _validate_width(width: int, rows: int) -> None:
    if width * rows > MAX_CELLS:
        raise TractlineError(f"the categories give about {width:,} terms, too many to fit. Use fewer of them.")


def _as_levels(name: str, values: Estimate) -> pd.Categorical:
    categories = as_categories(values)
    if (count := len(categories.categories)) > MAX_CATEGORIES:
        raise TractlineError(f"{name} has {count:,} categories, and the limit is {MAX_CATEGORIES:,}.")
    return categories


def _align_levels(name: str, values: Estimate, observed: pd.Categorical) -> pd.Categorical:
    """Return `values` with the categories of `observed`."""
    categories = as_categories(values)
    if len(unseen := categories.categories.difference(observed.categories)):
        raise TractlineError(f'no row has {name} = "{unseen[0]}", so the model cannot predict its effect.')
    return categories.set_categories(observed.categories)
