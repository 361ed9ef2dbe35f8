"""The labels of a model's terms, and their order in its formula."""

import ast
import re
from typing import NamedTuple

from formulaic import Formula

from tractline.expressions.formula import get_term_name, parse_formula
from tractline.expressions.syntax import Expression
from tractline.report.labels import Labels

_TRANSFORMS = {
    **dict(log="log", log1p="log of 1 + value", log2="log base 2", log10="log base 10", sqrt="square root"),
    **dict(scale="standardized", center="centered", lag="neighbors' mean", quantiles="quantile group"),
}


class TermLabel(NamedTuple):
    """`rank` orders the intercept, the formula's terms as written, their spatial lags, and the other parameters."""

    rank: tuple[int, int]
    text: str


class TermLabeler:
    def __init__(self, formula: str, labels: Labels) -> None:
        self._formula, self._labels = parse_formula(formula), labels
        factors = self._formula.factors
        # Formulaic's default order puts interactions last.
        terms = Formula(f"f0 ~ {self._formula.algebra}", _ordering="none").rhs
        self._terms = [[factors[factor.expr] for factor in term.factors if factor.expr in factors] for term in terms]

    @property
    def outcome(self) -> str:
        return self.format_factor(self._formula.outcome)

    def get_label(self, term: str) -> TermLabel:
        """Return the label of `term`, a name in `coefficients`."""
        if label := self._match_term(term):
            return label
        if term.startswith("W_") and (label := self._match_term(term.removeprefix("W_"))):
            return TermLabel((2, label.rank[1]), f"Neighbors: {label.text}")
        if term == "Intercept":
            return TermLabel((0, 0), term)
        return TermLabel((3, 0), self._labels.format_term(term))

    def format_factor(self, factor: Expression) -> str:
        """Return the label of the variable in `factor` with its unit or transform; else the text of `factor`."""
        match factor.tree:
            case ast.Name(name) | ast.Call(ast.Name("C"), [ast.Name(name)]):
                detail = self._labels.get_unit(name)
            case ast.Call(ast.Name(function), [ast.Name(name), *_]) if function in _TRANSFORMS:
                # The unit tells a group's count from its share, which have one label.
                detail = ", ".join(filter(None, [self._labels.get_unit(name), _TRANSFORMS[function]]))
            case ast.Call(ast.Name("state" | "county" as function), []):
                return function.title()
            case _:
                return factor.text
        label = self._labels.get_label(name)
        return f"{label} ({detail})" if detail and detail not in label.lower() else label

    def _match_term(self, term: str) -> TermLabel | None:
        """Find the formula's term that has the column `term`, where a category's level follows it in brackets."""
        for index, factors in enumerate(self._terms):
            pattern = ":".join(rf"{re.escape(get_term_name(factor))}(?:\[(?:T\.)?(.*?)\])?" for factor in factors)
            if factors and (match := re.fullmatch(pattern, term, re.DOTALL)):
                parts = [
                    self.format_factor(factor) + ("" if level is None else f": {level}")
                    for factor, level in zip(factors, match.groups(), strict=True)
                ]
                return TermLabel((1, index), " \N{MULTIPLICATION SIGN} ".join(parts))
        return None
