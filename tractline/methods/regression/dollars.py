"""How coefficients depend on the year of the dollars, so that those of different vintages can be compared."""

import ast
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from tractline.expressions.formula import ModelFormula, get_term_name
from tractline.expressions.syntax import parse_expression
from tractline.methods.regression.estimation import Part


class Money(NamedTuple):
    """A variable that is an amount in dollars of `year`, or that `definition` computes from such amounts."""

    year: int
    definition: str | None = None


class _Scaling(NamedTuple):
    """When prices are multiplied by f, a value is multiplied by f to `power`, and if `shifts` a constant is added.

    `power` is NaN if the value changes in another way, as a comparison with a fixed amount does.
    """

    power: float = 0.0
    shifts: bool = False


_IRREGULAR = _Scaling(np.nan)


def build_dollar_columns(formula: ModelFormula, part: Part, money: Mapping[str, Money]) -> pd.DataFrame:
    """Return `dollar_year` and `dollar_power` of each coefficient. Both are null where prices do not matter."""
    columns, terms = part.problem.design.columns, pd.Series(part.fit.terms)
    years = {money[name].year for name in formula.names if name in money}
    cache: dict[str, _Scaling] = {}
    scalings = {get_term_name(factor): _get_scaling(factor.tree, money, cache) for factor in formula.factors.values()}
    outcome, powers = scalings[get_term_name(formula.outcome)], {}
    has_constant = part.problem.design.groups is not None or any(column.constant for column in columns)
    is_regular = len(years) == 1 and not any(np.isnan(scaling.power) for scaling in scalings.values())
    any_shifts = any(scaling.shifts for scaling in scalings.values())
    for column in columns:
        factors = [] if column.constant else [scalings[name] for name in column.factors]
        # Only an intercept takes up a shift. In an interaction, a shift moves the coefficients of other terms.
        is_regular &= len(factors) < 2 or not any(factor.shifts for factor in factors)
        power = outcome.power - sum(factor.power for factor in factors)
        powers[column.name] = np.nan if column.constant and any_shifts else power
    is_regular &= has_constant or not any_shifts
    values = terms.map(powers).astype(float).where(terms.isin(powers), 0.0)
    values = values if is_regular else values * np.nan
    return pd.DataFrame(
        {"dollar_year": np.where(values != 0, max(years), np.nan), "dollar_power": values.mask(values == 0)}
    )


def _get_scaling(node: ast.expr, money: Mapping[str, Money], cache: dict[str, _Scaling]) -> _Scaling:
    """Return the scaling of the expression `node`. `cache` has those of the variables seen so far."""
    if isinstance(node, ast.Name):
        if node.id in money and node.id not in cache:
            definition = money[node.id].definition
            cache[node.id] = (
                _get_scaling(parse_expression(definition).tree, money, cache) if definition else _Scaling(1)
            )
        return cache.get(node.id, _Scaling())
    children = node.args if isinstance(node, ast.Call) else list(ast.iter_child_nodes(node))
    operands = [_get_scaling(child, money, cache) for child in children if isinstance(child, ast.expr)]
    if all(operand == _Scaling() for operand in operands):
        return _Scaling()
    if any(np.isnan(operand.power) for operand in operands):
        return _IRREGULAR
    first, last, shifts = operands[0], operands[-1], any(operand.shifts for operand in operands)
    match node:
        case ast.Call(ast.Name("I" | "lag")) | ast.UnaryOp(ast.USub() | ast.UAdd()):
            return first
        case ast.Call(ast.Name("center")):
            return _Scaling(first.power)
        case ast.Call(ast.Name("scale" | "quantiles" | "C")):
            return _Scaling()
        case ast.BinOp(_, ast.Add() | ast.Sub()) if first.power == last.power:
            return _Scaling(first.power, shifts)
        case ast.BinOp(_, ast.Mult() | ast.Div(), ast.Constant()):
            return first
        case ast.BinOp(ast.Constant(), ast.Mult()):
            return last
        case _ if shifts:
            return _IRREGULAR
        case ast.BinOp(_, ast.Mult()):
            return _Scaling(first.power + last.power)
        case ast.BinOp(_, ast.Div()) | ast.Call(ast.Name("percent")):
            return _Scaling(first.power - last.power)
        case ast.BinOp(_, ast.Pow(), ast.Constant(int() | float() as exponent)):
            return _Scaling(first.power * exponent)
        case ast.Call(ast.Name("sqrt")):
            return _Scaling(first.power / 2)
        case ast.Call(ast.Name("log" | "log1p" | "log2" | "log10")):
            return _Scaling(shifts=True)
        case ast.Call(ast.Name("abs" | "min" | "max")) if first == last:
            return first
    return _IRREGULAR
