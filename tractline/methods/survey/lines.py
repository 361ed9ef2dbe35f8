"""The variables of a survey, their definitions, and the part-total relations among them."""

import ast
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from tractline.census.codes import get_table_id, is_part_of
from tractline.census.margins import FloatArray
from tractline.expressions.syntax import Expression


@dataclass(frozen=True)
class SurveyLine:
    """One variable that has a margin of error.

    Attributes
    ----------
    value, moe
        The estimates and their 90% margins of error, which are NaN where unknown.
    definition
        The expression of a derived variable; None for a source estimate.
    code
        The ACS code of a source estimate, if it has one.
    is_count
        Whether the variable is a count.
    """

    value: FloatArray
    moe: FloatArray
    definition: Expression | None = None
    code: str = ""
    is_count: bool = False

    @property
    def reads(self) -> tuple[str, ...]:
        return self.definition.names if self.definition else ()


def select_required_lines(names: Iterable[str], lines: Mapping[str, SurveyLine]) -> dict[str, SurveyLine]:
    """Return the lines in `names` and their transitive inputs, in depth-first order with inputs first."""
    selected: dict[str, SurveyLine] = {}
    stack = sorted(lines.keys() & set(names), reverse=True)
    while stack:
        if pending := {name for name in lines[stack[-1]].reads if name in lines and name not in selected}:
            stack += sorted(pending, reverse=True)
        else:
            selected.setdefault(name := stack.pop(), lines[name])
    return selected


def find_line_families(lines: Mapping[str, SurveyLine]) -> list[tuple[str, list[str]]]:
    """Return each total with groups of its parts whose sum does not exceed it. Larger totals come first.

    `lines` must list each variable after its inputs.
    """
    size = {name: np.nansum(line.value) for name, line in lines.items() if not line.definition}
    totals: dict[str, str] = {}
    # Each part is assigned its smallest total. A tie goes to the total in the same table.
    pairs = _find_part_total_pairs(lines)
    for part, total in sorted(pairs, key=lambda pair: (size[pair[1]], not _is_same_table(lines, *pair), pair)):
        if size[part] < size[total] and _is_within_total([lines[part]], lines[total]):
            totals.setdefault(part, total)
    families: list[tuple[str, list[str]]] = []
    for part, total in sorted(totals.items(), key=lambda pair: (-size[pair[1]], pair)):
        for other, names in families:
            siblings = [lines[name] for name in (*names, part)]
            if other == total and _is_same_table(lines, names[0], part) and _is_within_total(siblings, lines[total]):
                names.append(part)
                break
        else:
            families.append((total, [part]))
    return families


def _is_same_table(lines: Mapping[str, SurveyLine], first: str, second: str) -> bool:
    return get_table_id(lines[first].code) == get_table_id(lines[second].code)


def _is_within_total(parts: list[SurveyLine], total: SurveyLine) -> bool:
    values = np.array([part.value for part in parts])
    return not ((values < 0).any() or (np.nansum(values, axis=0) > total.value).any())


def _find_part_total_pairs(lines: Mapping[str, SurveyLine]) -> Iterator[tuple[str, str]]:
    """Yield the pairs of source estimates that are a part and its total, by ACS code or by a ratio of the two."""
    coded = {name: line.code for name, line in lines.items() if line.code}
    yield from ((part, total) for part in coded for total in coded if is_part_of({coded[part]}, {coded[total]}))
    summands = {name: Counter([name]) for name in lines}
    for name, line in lines.items():
        if not line.definition:
            continue
        summands[name] = _count_summands(line.definition.tree, summands)
        for node in ast.walk(line.definition.tree):
            match node:
                case ast.Call(ast.Name("percent"), [top, bottom]) | ast.BinOp(top, ast.Div(), bottom):
                    if (denominator := _count_summands(bottom, summands)).total() != 1:
                        continue
                    [total] = denominator
                    for part in _count_summands(top, summands):
                        same_table = lines[part].code and _is_same_table(lines, part, total)
                        if isinstance(node, ast.Call) or same_table or (lines[part].is_count and lines[total].is_count):
                            yield part, total


def _count_summands(node: ast.expr, summands: Mapping[str, Counter[str]]) -> Counter[str]:
    """Count the source estimates in a sum or a multiple of one. `summands` has the result for each variable."""
    match node:
        case ast.Name(name) if name in summands:
            return summands[name]
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return _count_summands(left, summands) + _count_summands(right, summands)
        case ast.BinOp(ast.Constant(), ast.Mult(), other) | ast.BinOp(other, ast.Mult(), ast.Constant()):
            return _count_summands(other, summands)
    return Counter()
