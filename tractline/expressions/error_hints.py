"""Hints for R, Python and SQL syntax that expressions and formulas do not support."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from tractline.errors import TractlineError

#: Patterns and their hints. The first match is used.
EXPRESSION_HINTS = {
    r"\b(np|numpy|math)\.\w+\(": "Write the function without its package, as in log(a).",
    r"\bfactor\(|\bC\([^()]*,": "For categories, write C(a). The first in order is the base.",
    r"\bas\.(numeric|integer|double)\(": "Columns of numbers are read as numbers. Write the name alone.",
    r"\b(is\.na|isna|notna|na\.omit)\(": "Rows with missing values are left out without asking. Remove the test.",
    r"\bpoly\(": "Write each power as a term, as in a + I(a^2).",
    r"\bln\(": "The natural log is log(a).",
    r"\blog\([^()]*,": "For another base, write log10(a), log2(a) or log(a) / log(3).",
    r"\b(ifelse|if_else|case_when)\(": "A comparison gives 1 or 0, as in I(a > 40). Multiply by it to choose a value.",
    r"\b(cut|qcut|ntile)\(": "For groups of equal size, write quantiles(a, 4); for a threshold, I(a > 40).",
    r"\b(sum|rowSums)\(": "Add with +, as in white + black.",
    r"\boffset\(": "Model the rate, as in I(deaths / population) ~ a, or give a Poisson gwr its exposure.",
    r"\w\$\w": "Write the column's name alone, without its table.",
    r"%in%|\b(in|IN)\s*\(": 'Write a list in square brackets, as in county in ["08031", "08001"].',
    r"&&|\|\||!(?!=)|\b(AND|OR|NOT)\b": "Join conditions with and, or and not, in lower case.",
    r"<>": "For not equal, write !=.",
    r",\s*[\w.]+\s*=(?!=)": "Functions take no named options, as in scale(a) and min(a, b).",
    r"^[^~]*(?<![=!<>])=(?!=)[^~]*$": "To compare, write ==.",
}
FORMULA_HINTS = {
    r"^[^~]*$": "",  # The default error already describes a formula.
    r"[~+]\s*\.\s*($|[-+])": 'List the predictors by name: "." does not stand for all the others.',
    r"~(?:[^()|]|\([^()]*\))*(\(\s*1\s*)?\|(?!\|)": 'For group intercepts, add a key: fixed_effects = "county".',
    r"~(?:[^(),]|\([^()]*\))*,": 'Join the predictors with +, as in "y ~ a + b".',
} | EXPRESSION_HINTS


@contextmanager
def add_syntax_hints(text: str, hints: Mapping[str, str]) -> Iterator[None]:
    """Replace a TractlineError raised in the block with the first of `hints` whose pattern matches `text`."""
    try:
        yield
    except TractlineError:
        unquoted = re.sub(r"""`[^`]*`|"[^"]*"|'[^']*'""", "a", text)
        if hint := next((hint for pattern, hint in hints.items() if re.search(pattern, unquoted)), None):
            raise TractlineError(f'cannot read "{text}". {hint}') from None
        raise
