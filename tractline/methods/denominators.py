"""Exclude the rows in which a ratio rests on a nearly empty denominator."""

import ast
from collections.abc import Collection, Iterable, Mapping

import numpy as np
import pandas as pd

from tractline.census.margins import Estimate
from tractline.expressions.evaluation import evaluate_in
from tractline.expressions.syntax import Expression
from tractline.methods.sample import Sample


def has_only_counts(values: Estimate) -> bool:
    """Return whether every value that is not missing is a whole number of 0 or more."""
    if values.is_text:
        return False
    numbers = values.value[~values.missing]
    return bool(((numbers >= 0) & (numbers == np.round(numbers))).all())


def find_denominators(
    rows: pd.DataFrame, expressions: Iterable[Expression], counts: Collection[str]
) -> dict[str, pd.Series]:
    """Return the values of each divisor in `expressions` that reads only the variables `counts`, by its text."""
    denominators = {}
    for node in (node for expression in expressions for node in ast.walk(expression.tree)):
        match node:
            case ast.BinOp(_, ast.Div(), divisor) | ast.Call(ast.Name("percent"), [_, divisor]):
                if is_sum_of_counts(divisor, counts):
                    expression = Expression.from_tree(divisor)
                    denominators[expression.text] = pd.Series(evaluate_in(rows, expression).value, rows.index)
    return denominators


def is_sum_of_counts(node: ast.expr, counts: Collection[str]) -> bool:
    """Return whether `node` only adds, subtracts and rescales the variables `counts`."""
    match node:
        case ast.Name(name):
            return name in counts
        case ast.BinOp(ast.Constant(), ast.Mult(), term) | ast.BinOp(term, ast.Mult() | ast.Div(), ast.Constant()):
            return is_sum_of_counts(term, counts)
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return is_sum_of_counts(left, counts) and is_sum_of_counts(right, counts)
    return False


def exclude_small_denominators(sample: Sample, denominators: Mapping[str, pd.Series], min_share: float) -> int:
    """Exclude the rows where a denominator is above 0 and under `min_share` of its median, and return their number."""
    kept_count = sample.kept.sum()
    for name, denominator in denominators.items():
        values = denominator.reindex(sample.frame.index).astype(float)
        reason = f"the denominator {name} is under {100 * min_share:g}% of the region's median, {values.median():,.10g}"
        sample.exclude((values > 0) & (values < min_share * values.median()), reason)
    return int(kept_count - sample.kept.sum())
