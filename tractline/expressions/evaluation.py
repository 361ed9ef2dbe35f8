"""Evaluate a parsed expression over columns, and propagate margins of error."""

import ast
import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from tractline.census import margins
from tractline.census.geoids import COUNTY_BASED_GEOID
from tractline.census.margins import Estimate, FloatArray
from tractline.errors import TractlineError, validate_choice
from tractline.expressions.relative import compute_percentile_ranks, fit_index
from tractline.expressions.syntax import Expression, parse_quantile_shares

_BINARY: dict[type[ast.operator], Callable[[Estimate, Estimate], Estimate]] = {
    ast.Add: margins.add,
    ast.Sub: margins.subtract,
    ast.Mult: margins.multiply,
    ast.Div: margins.divide,
    ast.Pow: margins.compute_power,
}
_COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


@dataclass(frozen=True)
class Context:
    """The inputs of the functions that depend on more than the variables of one row."""

    ids: pd.Index | None = None
    #: The mean of a column over each row's neighbors.
    lag: Callable[[FloatArray], FloatArray] | None = None
    #: Means, standard deviations, quantiles and loadings, cached by call so that a second evaluation reuses them.
    statistics: dict[str, Any] = field(default_factory=dict)

    def get_statistic(self, call: ast.expr, x: Estimate, summarize: Callable[[FloatArray], Any]) -> Any:
        return self.statistics.setdefault(ast.dump(call), summarize(x.value[~x.missing]))


def _compute_mean_and_std(values: FloatArray) -> tuple[float, float]:
    # A constant column gets a deviation of 1, so that it stays constant instead of becoming NaN.
    if not values.size or np.ptp(values) == 0:
        return values[0] if values.size else 0.0, 1.0
    return values.mean(), values.std(ddof=1)


def _compute_cuts(shares: list[float], values: FloatArray) -> FloatArray:
    return np.quantile(values, shares) if values.size else np.array(shares)


def _compute_lag(x: Estimate, context: Context) -> Estimate:
    if context.lag is None:
        raise TractlineError("lag() needs weights. Write it in a model's formula or in [describe].")
    # Impute the mean, so that a missing value does not make the lags of its neighbors missing.
    filled = np.where(x.missing, _compute_mean_and_std(x.value[~x.missing])[0], x.value)
    return Estimate.from_values(np.where(x.missing, np.nan, context.lag(filled)))


def _extract_geoid_prefix(function: str, context: Context) -> Estimate:
    if context.ids is None:
        raise TractlineError(f"{function}() cannot define a variable. Write it in the analysis that needs it.")
    ids = context.ids.astype("str")
    if len(invalid_ids := ids[~ids.str.fullmatch(COUNTY_BASED_GEOID)]):
        example = invalid_ids[0]
        raise TractlineError(f'{function}() needs census identifiers, and "{example}" is not one. Name a column.')
    return Estimate.from_values(ids.str[: 2 if function == "state" else 5].to_numpy(dtype=object))


def _round_half_up(x: Estimate, digits: Estimate) -> Estimate:
    """Round halves away from zero, as spreadsheets and SQL do."""
    factor = 10.0**digits.value
    # The inner rounding removes the representation error of a half such as 1.005.
    magnitude = np.floor(np.round(np.abs(x.value) * factor, 6) + 0.5) / factor
    return x.apply_transform(np.sign(x.value) * magnitude, 1.0)


def _fill_missing(x: Estimate, fallback: Estimate) -> Estimate:
    """Return `x`, or `fallback` where `x` is missing. A constant is an imputation there, so its margin is unknown."""
    if fallback.lines == frozenset():
        fallback = Estimate.from_values(fallback.value)
    fields = ("value", "squared_moe", "zero_moe", "censored")
    return Estimate(*(np.where(x.missing, getattr(fallback, name), getattr(x, name)) for name in fields))


def _mask_rows(condition: Estimate, x: Estimate) -> Estimate:
    return replace(x, value=np.where(condition.missing | (condition.value == 0), np.nan, x.value))


def _compute_index(call: ast.expr, method: str, arguments: list[Estimate], context: Context) -> Estimate:
    """Return the mean z-score or the first principal component of `arguments`, with no margin."""
    columns = np.column_stack([np.where(x.missing, np.nan, x.value) for x in arguments])
    means, deviations, weights = context.statistics.setdefault(ast.dump(call), fit_index(columns, method))
    if abs(weights.sum()) < 1e-9:
        raise TractlineError(
            "the first principal component has no direction, because with these signs the variables are negatively "
            "correlated. Change one sign."
        )
    return Estimate.from_values(((columns - means) / deviations * weights).sum(axis=1))


_FUNCTIONS: dict[str, Callable[..., Estimate]] = {
    "log": lambda x: x.apply_transform(np.log(x.value), 1 / x.value),
    "log1p": lambda x: x.apply_transform(np.log1p(x.value), 1 / (1 + x.value)),
    "log2": lambda x: x.apply_transform(np.log2(x.value), 1 / (x.value * np.log(2))),
    "log10": lambda x: x.apply_transform(np.log10(x.value), 1 / (x.value * np.log(10))),
    "exp": lambda x: x.apply_transform(np.exp(x.value), np.exp(x.value)),
    "sqrt": lambda x: x.apply_transform(np.sqrt(x.value), 0.5 / np.sqrt(x.value)),
    "abs": lambda x: x.apply_transform(np.abs(x.value), 1.0),
    "percent": margins.compute_percent,
    "min": lambda x, y: margins.select_estimate(np.minimum(x.value, y.value), x, y),
    "max": lambda x, y: margins.select_estimate(np.maximum(x.value, y.value), x, y),
    "round": _round_half_up,
    "coalesce": lambda *arguments: reduce(_fill_missing, arguments),
    "when": _mask_rows,
}


def evaluate_expression(
    expression: Expression, lookup: Callable[[str], Estimate], size: int, context: Context | None = None
) -> Estimate:
    """Return the value of `expression` in each of `size` rows. An undefined value is not finite."""
    context = context or Context()

    def require_number(node: ast.expr, result: Estimate) -> Estimate:
        if result.is_text:
            detail = f'{ast.unparse(node)} holds text such as "{result.get_example_text()}"'
            raise TractlineError(f'"{expression.text}" needs numbers, but {detail}.')
        return result

    def visit_number(node: ast.expr) -> Estimate:
        return require_number(node, visit_node(node))

    def visit_comparison(left: ast.expr, op: ast.cmpop, right: ast.expr) -> Estimate:
        x, y = visit_node(left), visit_node(right)
        if not (x.is_text and y.is_text and isinstance(op, ast.Eq | ast.NotEq)):
            x, y = require_number(left, x), require_number(right, y)
        return _build_indicator(_COMPARISONS[type(op)](x.value, y.value), x, y)

    def visit_node(node: ast.expr) -> Estimate:
        match node:
            case ast.Constant(str(text)):
                return Estimate.from_values(np.full(size, text, dtype=object))
            case ast.Constant(int(value) | float(value)):
                return Estimate.from_exact(np.full(size, float(str(value))))
            case ast.Name(name):
                return lookup(name)
            case ast.BinOp(left, op, right):
                return _BINARY[type(op)](visit_number(left), visit_number(right))
            case ast.UnaryOp(ast.UAdd(), operand):
                return visit_number(operand)
            case ast.UnaryOp(ast.USub(), operand):
                x = visit_number(operand)
                return x.apply_transform(-x.value, 1.0)
            case ast.UnaryOp(ast.Not(), operand):
                x = visit_number(operand)
                return _build_indicator(x.value == 0, x)
            case ast.BoolOp(op, operands):
                reducer = np.all if isinstance(op, ast.And) else np.any
                return _reduce_booleans(reducer, list(map(visit_number, operands)))
            case ast.Compare(first, signs, rest):
                pairs = zip(pairwise([first, *rest]), signs, strict=True)
                return _reduce_booleans(np.all, [visit_comparison(left, op, right) for (left, right), op in pairs])
            case ast.Call(ast.Name("I" | "C"), [argument]):
                return visit_node(argument)
            case ast.Call(ast.Name("scale" | "center" as function), [argument]):
                x = visit_number(argument)
                center, std = context.get_statistic(node, x, _compute_mean_and_std)
                slope = 1 / std if function == "scale" else 1.0
                return x.apply_transform((x.value - center) * slope, slope)
            case ast.Call(ast.Name("quantiles"), [argument, *rest]):
                x = visit_number(argument)
                cuts = context.get_statistic(node, x, partial(_compute_cuts, parse_quantile_shares(rest)))
                return Estimate.from_values(np.where(x.missing, np.nan, np.searchsorted(cuts, x.value) + 1))
            case ast.Call(ast.Name("rank"), [argument]):
                x = visit_number(argument)
                return Estimate.from_values(compute_percentile_ranks(x.value, context.get_statistic(node, x, np.sort)))
            case ast.Call(ast.Name("z_score" | "component" as method), arguments):
                return _compute_index(node, method, list(map(visit_number, arguments)), context)
            case ast.Call(ast.Name("lag"), [argument]):
                return _compute_lag(visit_number(argument), context)
            case ast.Call(ast.Name("state" | "county" as function), []):
                return _extract_geoid_prefix(function, context)
            case ast.Call(ast.Name(function), arguments):
                return _FUNCTIONS[function](*map(visit_number, arguments))
        raise AssertionError(f"the parser accepted the unsupported node {ast.dump(node)}")

    with np.errstate(all="ignore"):
        return visit_node(expression.tree)


def _build_indicator(condition: Any, *operands: Estimate) -> Estimate:
    """Return `condition` as 1 or 0, and NaN where an operand is missing."""
    missing = np.logical_or.reduce([operand.missing for operand in operands])
    return Estimate.from_values(np.where(missing, np.nan, condition).astype(float))


def _reduce_booleans(reducer: Callable[..., Any], operands: list[Estimate]) -> Estimate:
    return _build_indicator(reducer([operand.value != 0 for operand in operands], axis=0), *operands)


def as_estimate(column: pd.Series) -> Estimate:
    """Return a numeric or text `column` as an estimate without a margin."""
    if pd.api.types.is_numeric_dtype(column):
        return Estimate.from_values(column.to_numpy(dtype=float, na_value=np.nan))
    return Estimate.from_values(column.to_numpy(dtype=object, na_value=None))


def evaluate_in(frame: pd.DataFrame, expression: Expression, context: Context | None = None) -> Estimate:
    """Return the value of `expression` in each row of `frame`, which must have a column for each variable."""
    for name in expression.names:
        validate_choice("variable", name, frame.columns)
    context = context or Context(frame.index)
    return evaluate_expression(expression, lambda name: as_estimate(frame[name]), len(frame), context)
