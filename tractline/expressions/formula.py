"""Split a model formula into its factors, which are expressions, and the algebra that joins them."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from tractline.errors import TractlineError
from tractline.expressions.error_hints import FORMULA_HINTS, add_syntax_hints
from tractline.expressions.syntax import SYNTAX_HINT, TOKEN, Expression, parse_expression


@dataclass(frozen=True)
class ModelFormula:
    #: The right-hand side with `f1`, `f2`, ... for its factors. Formulaic sees only this, and so no code.
    algebra: str
    #: Each factor by its placeholder. The outcome is `f0`.
    factors: dict[str, Expression]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for factor in self.factors.values() for name in factor.names))

    @property
    def outcome(self) -> Expression:
        return self.factors["f0"]

    @property
    def predictors(self) -> list[Expression]:
        return [self.factors[key] for key in dict.fromkeys(re.findall(r"f\d+", self.algebra))]

    @property
    def lagged_expressions(self) -> list[Expression]:
        """The argument of each `lag()` call in the predictors."""
        arguments = []
        for node in (node for factor in self.predictors for node in ast.walk(factor.tree)):
            match node:
                case ast.Call(ast.Name("lag"), [argument]):
                    arguments.append(Expression.from_tree(argument))
        return arguments


def build_lagged_outcome_error(argument: Expression) -> TractlineError:
    return TractlineError(
        f"lag({argument.text}) is a spatial lag of the outcome. It is correlated with the errors, so as a term it "
        'biases every coefficient. Remove it, and write estimators = ["lag"].'
    )


def get_term_name(factor: Expression) -> str:
    """Return the source text of `factor`, or the unquoted name if it is a variable."""
    return factor.tree.id if isinstance(factor.tree, ast.Name) else factor.text


@cache
def parse_formula(text: str) -> ModelFormula:
    text = re.sub(r"\s*\n\s*", " ", text)
    if offset := re.search(r"(?<![\w`])offset\(\s*(?:log\(\s*(\w+)\s*\)\s*\))?", re.sub(r"`[^`]*`", "a", text)):
        raise TractlineError(
            f'a formula has no offset(). Remove it, and write exposure = "{offset[1] or "<population>"}" and '
            'estimators = ["poisson"]. The exposure is not logged.'
        )
    with add_syntax_hints(text, FORMULA_HINTS):
        return _build_formula(text)


def _build_formula(text: str) -> ModelFormula:
    placeholders: dict[str, str] = {}
    factors: dict[str, Expression] = {}
    algebra, position = "", 0
    for start, end in _iter_factor_spans(text):
        source = text[start:end]
        factor = parse_expression(f"I({source[1:-1]})" if source[0] == "{" else source)
        placeholder = placeholders.setdefault(ast.dump(factor.tree), f"f{len(factors)}")
        factors.setdefault(placeholder, factor)
        algebra, position = f"{algebra}{text[position:start]}{placeholder} ", end
    outcome, tilde, predictors = (part.strip() for part in (algebra + text[position:]).partition("~"))
    if not (outcome and tilde) or "~" in predictors:
        raise TractlineError('a formula has one outcome, a "~" and the predictors, as in "y ~ a + b".')
    if outcome != "f0":
        raise TractlineError('the outcome must be one term. Put arithmetic in I(), as in "I(a / b) ~ c".')
    try:
        tree = parse_expression(predictors.replace(":", "*")).tree
    except TractlineError:
        raise TractlineError(f'cannot read "{text}". {SYNTAX_HINT}') from None
    if not _is_algebra(tree):
        raise TractlineError('terms are joined by +, -, : and *. Put arithmetic in I(), as in "I(a / b)" or "I(a^2)".')
    formula = ModelFormula(predictors, factors)
    for argument in formula.lagged_expressions:
        # The lag of one of several variables, such as a rate's denominator, is not a lag of the outcome.
        if formula.outcome.names and set(formula.outcome.names) <= set(argument.names):
            raise build_lagged_outcome_error(argument)
    return formula


def _iter_factor_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end offsets of each top-level name, call or {expression}."""
    depth = start = 0
    for token in TOKEN.finditer(text):
        token_text = token[0]
        if token["call"] or token_text == "{" or (depth and token_text == "("):
            start, depth = start if depth else token.start(), depth + 1
        elif depth and token_text in ")}":
            depth -= 1
            if not depth:
                yield start, token.end()
        elif not depth and (token_text[0] == "`" or token_text.isidentifier()):
            yield token.span()


def _is_algebra(node: ast.expr) -> bool:
    """Return whether `node` is supported term algebra. Formulaic would read `a / b` as nesting and `a^2` as `a`."""
    match node:
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult(), right):
            return _is_algebra(left) and _is_algebra(right)
        case ast.BinOp(ast.BinOp() as inner, ast.Pow(), ast.Constant(int())) | ast.UnaryOp(ast.USub(), inner):
            return _is_algebra(inner)
        case ast.Name(name):
            return bool(re.fullmatch(r"f\d+", name))
    return isinstance(node, ast.Constant) and node.value in (0, 1)
