"""Parse expressions, and reject everything but arithmetic and the listed functions.

Only the standard library is used, so that a mistake in the project file is reported at once.
"""

import ast
import re
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass
from functools import cache

from tractline.errors import TractlineError, validate_choice
from tractline.expressions.error_hints import EXPRESSION_HINTS, add_syntax_hints

#: Each function, with its number of arguments. `quantiles` and those in `_VARIADIC_FUNCTIONS` may have more.
FUNCTIONS = dict.fromkeys(["log", "log1p", "log2", "log10", "exp", "sqrt", "abs", "scale", "center", "I", "C"], 1)
FUNCTIONS |= {"percent": 2, "min": 2, "max": 2, "quantiles": 2, "lag": 1, "state": 0, "county": 0}
FUNCTIONS |= {"round": 2, "coalesce": 2, "when": 2, "rank": 1, "z_score": 1, "component": 1}
_VARIADIC_FUNCTIONS = ("coalesce", "z_score", "component")
#: The functions that score a row relative to the others. Their results have no margin, and no value for an area.
RELATIVE_FUNCTIONS = frozenset(["rank", "z_score", "component"])
#: The functions that fill or blank single rows, so that applying them to an area's totals gives another quantity.
MASKING_FUNCTIONS = frozenset(["coalesce", "when"])
_ARITHMETIC_NODES = (ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.UnaryOp, ast.USub, ast.UAdd)
_LOGIC_NODES = (ast.Compare, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq, ast.BoolOp, ast.And, ast.Or, ast.Not)
_ALLOWED_NODES = (*_ARITHMETIC_NODES, *_LOGIC_NODES, ast.Call, ast.Name, ast.Load, ast.Constant)
TOKEN = re.compile(r"""`[^`]+`|"[^"]*"|'[^']*'|(?<![\w.])[^\W\d]\w*(?P<call>\s*\()?|[\^&|(){}\n#]""")
SYNTAX_HINT = "Check its brackets and operators, and put a name with spaces or dots between backticks."
_OPERATORS = {"^": "**", "&": " and ", "|": " or ", "\n": " ", "#": "?"}


@dataclass(frozen=True)
class Expression:
    """A validated syntax tree, and the variables that it names, in order of appearance."""

    text: str
    tree: ast.expr
    names: tuple[str, ...]

    @classmethod
    def from_tree(cls, tree: ast.expr) -> Expression:
        """Return the expression for `tree`, a subtree of one that is already validated."""
        functions = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
        names = (node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in functions)
        return cls(ast.unparse(tree), tree, tuple(dict.fromkeys(names)))

    @property
    def function(self) -> str | None:
        """The function that is applied last, such as `log` in `log(a / b)`."""
        return ast.unparse(self.tree.func) if isinstance(self.tree, ast.Call) else None

    @property
    def functions(self) -> set[str]:
        """All the functions that it calls."""
        return {ast.unparse(node.func) for node in ast.walk(self.tree) if isinstance(node, ast.Call)}


def quote_name(name: str) -> str:
    """Return the variable `name` as an expression, between backticks if it needs them."""
    return name if name.isidentifier() and name not in ("and", "or", "not") else f"`{name}`"


def list_variable_names(expressions: Iterable[str | None]) -> tuple[str, ...]:
    """Return the distinct variable names in `expressions`, in order of appearance."""
    return tuple(dict.fromkeys(name for text in expressions if text for name in parse_expression(text).names))


@cache
def parse_expression(text: str) -> Expression:
    """Parse arithmetic such as `100 * B08301_010 / B08301_001`."""
    with add_syntax_hints(text, EXPRESSION_HINTS):
        return _build_expression(text)


def _build_expression(text: str) -> Expression:
    names: dict[str, str] = {}

    def rewrite_token(match: re.Match[str]) -> str:
        token = match[0]
        is_membership = token == "in" and text[match.end() :].lstrip().startswith("[")
        if token[0] in "\"'" or match["call"] or token in ("and", "or", "not") or is_membership:
            return token
        if token[0] != "`" and not token.isidentifier():
            return _OPERATORS.get(token, token)
        # A placeholder lets a column be called `class` or `2019 rate`.
        return names.setdefault(token.strip("`"), f"_{len(names)}")

    try:
        tree = _MembershipExpander().visit(ast.parse(TOKEN.sub(rewrite_token, text).strip(), mode="eval").body)
    except SyntaxError, ValueError, RecursionError, MemoryError:
        raise TractlineError(f'cannot read "{text}". {SYNTAX_HINT}') from None
    original_names = {placeholder: name for name, placeholder in names.items()}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = original_names.get(node.id, node.id)
    _validate_nodes(tree, text)
    return Expression(text, tree, tuple(names))


class _MembershipExpander(ast.NodeTransformer):
    """Rewrite `a in [x, y]` as `a == x or a == y`."""

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Compare(left, [ast.In() | ast.NotIn() as operator], [ast.List([_, *_] as items)]):
                tests: list[ast.expr] = [ast.Compare(deepcopy(left), [ast.Eq()], [item]) for item in items]
                disjunction = ast.BoolOp(ast.Or(), tests) if len(tests) > 1 else tests[0]
                return disjunction if isinstance(operator, ast.In) else ast.UnaryOp(ast.Not(), disjunction)
        return node


def _validate_nodes(tree: ast.expr, text: str) -> None:
    for node in ast.walk(tree):
        is_invalid_constant = isinstance(node, ast.Constant) and type(node.value) not in (int, float, str)
        is_invalid_call = isinstance(node, ast.Call) and not isinstance(node.func, ast.Name)
        if not isinstance(node, _ALLOWED_NODES) or is_invalid_constant or is_invalid_call:
            allowed = f"names, numbers, arithmetic, comparisons and the functions {', '.join(FUNCTIONS)}"
            raise TractlineError(f'"{text}" may hold only {allowed}. Put a name with spaces or dots between backticks.')
        if isinstance(node, ast.Call):
            function = ast.unparse(node.func)
            validate_choice("function", function, FUNCTIONS)
            if function == "quantiles":
                parse_quantile_shares(node.args[1:])
            else:
                _validate_arguments(function, node.args)


def _validate_arguments(function: str, arguments: list[ast.expr]) -> None:
    expected_count, is_variadic = FUNCTIONS[function], function in _VARIADIC_FUNCTIONS
    if function == "round":
        match arguments:
            case [_, ast.Constant(int(digits))] if digits <= 12:
                return
        raise TractlineError("round() takes a value and 0 to 12 decimal places, as in round(rate, 1).")
    if len(arguments) < expected_count or (len(arguments) > expected_count and not is_variadic):
        count = ("no argument", "one argument", "two arguments")[expected_count]
        raise TractlineError(f"{function}() takes {count}{' or more' if is_variadic else ''}.")


def parse_quantile_shares(arguments: list[ast.expr]) -> list[float]:
    """Return the cumulative shares at which `quantiles` cuts, given its arguments after the first."""
    numbers = [node.value for node in arguments if isinstance(node, ast.Constant)]
    shares = [number for number in numbers if isinstance(number, float) and 0 < number < 1]
    if len(arguments) == len(numbers) == 1 and isinstance(count := numbers[0], int) and 2 <= count <= 100:
        return [index / count for index in range(1, count)]
    if shares and len(shares) == len(arguments) and shares == sorted(set(shares)):
        return shares
    usage = "quantiles() takes a variable and then 2 to 100 groups, as in quantiles(income, 4)"
    raise TractlineError(f"{usage}, or rising shares to cut at, as in quantiles(income, 0.3, 0.6).")
