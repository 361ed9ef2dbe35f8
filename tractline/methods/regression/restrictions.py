"""Test a model against itself without regimes, and against nested formulas."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tractline.errors import TractlineError, prefix_errors
from tractline.expressions.formula import parse_formula
from tractline.methods.regression import (
    comparison,
)
from tractline.methods.regression.context import ModelContext
from tractline.methods.regression.estimation import Method, Part
from tractline.methods.regression.regimes import compute_chow_tests
from tractline.methods.regression.registry import RESTRICTED_FUNCTIONS
from tractline.methods.regression.results import ModelBuilder

_ASPATIAL = ("ols", "tobit", "poisson", "negative_binomial", "binomial")


def add_restriction_tests(
    name: str, method: Method, parts: list[Part], context: ModelContext, nested: Sequence[str], output: ModelBuilder
) -> None:
    """Test the model against the same model without regimes, and against each formula in `nested`."""
    design, regimes = context.terms.design, context.regimes
    method = replace(method, function=RESTRICTED_FUNCTIONS.get(name, method.function))
    if regimes:
        tests = list(compute_chow_tests(parts))
        # Separate fits have different weights, so the common fit is nested in them only if it uses no weights.
        if "log_likelihood" in parts[0].fit.statistics and (name in _ASPATIAL or not regimes.separate):
            tests += comparison.compute_nested_tests(parts, method.fit_parts(design, context.weights, {})[0])
        if reason := regimes.get_untestable_reason(context.terms.formula.outcome):
            tests = [test | {"p_value": np.nan, "note": reason} for test in tests]
            output.notes.append(f"The tests of the regimes have no p-value: {reason}")
        output.add_tests(tests, estimator=name, against="no regimes")
    for text in nested:
        with prefix_errors(f'nested "{text}"'):
            restricted = replace(context.terms, formula=parse_formula(text)).design
            if not np.array_equal(restricted.y, design.y):
                raise TractlineError("its outcome differs from the model's. Write the same one.")
            for part, other in zip(parts, method.fit_parts(restricted, context.weights, context.groups), strict=True):
                if not part.problem.design.whitened.contains(
                    other.problem.design.whitened.x, comparison.NESTING_TOLERANCE
                ):
                    raise TractlineError("it has a term that the model lacks, so the two are not nested. Compare AICs.")
                tests = list(comparison.compute_nested_tests([part], other))
                output.add_tests(tests, estimator=name, regime=part.problem.regime, against=text)
                if not tests:
                    output.notes.append(f'{name} has no test against "{text}": it needs a likelihood and more terms.')
