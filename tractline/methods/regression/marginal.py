"""The average marginal effect of each variable, with a standard error that allows for spatial dependence."""

import ast
from collections.abc import Iterator
from math import prod

import numpy as np
import pandas as pd

from tractline.census.margins import Estimate, FloatArray
from tractline.expressions.evaluation import as_estimate, evaluate_expression
from tractline.expressions.formula import get_term_name
from tractline.expressions.syntax import Expression
from tractline.methods.regression import Estimator
from tractline.methods.regression.estimation import Part
from tractline.methods.regression.fit import compute_wald_intervals, compute_wald_tests
from tractline.methods.regression.jackknife import assign_blocks, build_contrasts, compute_jackknife
from tractline.methods.regression.terms import Terms
from tractline.methods.sample import is_among

#: The step of a numerical derivative, as a share of the variable's median size.
_RELATIVE_STEP = 1e-6

#: The derivative of each column of a design with respect to one variable, in each row, by the column's name.
type Derivatives = dict[str, FloatArray]


def compute_derivatives(terms: Terms) -> dict[str, Derivatives]:
    """Return, for each variable that enters the formula smoothly, the derivative of each column that reads it."""
    design, values = terms.design, terms.features.values
    factors = {get_term_name(factor): factor for factor in terms.formula.predictors}
    used = {name for column in design.columns if not column.constant for name in column.factors}
    factors = {name: factor for name, factor in factors.items() if name in used}
    numeric = {name for name, factor in factors.items() if terms.is_numeric(factor)}
    discrete = {
        variable
        for name, factor in factors.items()
        for variable in (_list_compared_names(factor) if name in numeric else factor.names)
    }
    indicators = terms.indicators if len(numeric) < len(factors) else None
    derivatives, text_names = {}, terms.features.rows.select_dtypes(exclude=["number", "bool"]).columns
    for variable in dict.fromkeys(name for factor in factors.values() for name in factor.names):
        if variable in discrete or variable in text_names:
            continue
        slopes = {
            name: _differentiate_factor(terms, factors[name], variable)
            for name in factors
            if variable in factors[name].names
        }
        columns: Derivatives = {}
        for index, column in enumerate(design.columns):
            if not column.constant and not slopes.keys().isdisjoint(column.factors):
                present = [name for name in column.factors if name in numeric]
                columns[column.name] = (np.ones(1) if indicators is None else indicators[:, index]) * sum(
                    slopes[name] * prod(values[other].value for other in present if other != name)
                    for name in present
                    if name in slopes
                )
        if columns:
            derivatives[variable] = columns
    return derivatives


def _list_compared_names(factor: Expression) -> Iterator[str]:
    """Yield the variables in a comparison or a logical operation, in which `factor` is a step function."""
    for node in ast.walk(factor.tree):
        match node:
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()):
                yield from (child.id for child in ast.walk(node) if isinstance(child, ast.Name))


def _differentiate_factor(terms: Terms, factor: Expression, variable: str) -> FloatArray:
    """Return the derivative of `factor` when `variable` rises in every row. It is 0 at the edge of the domain."""
    rows, context = terms.features.rows, terms.features.context
    if isinstance(factor.tree, ast.Name):
        return np.ones(len(rows))
    variables = {name: as_estimate(rows[name]) for name in factor.names}
    values = variables[variable].value
    step = _RELATIVE_STEP * (np.median(np.abs(values[values != 0])) if values.any() else 1.0)
    shifted = (variables | {variable: Estimate.from_values(values + shift)} for shift in (step, -step))
    above, below = (evaluate_expression(factor, each.__getitem__, len(rows), context).value for each in shifted)
    return np.nan_to_num((above - below) / (2 * step))


def compute_marginal_effects(
    part: Part, estimator: Estimator, derivatives: dict[str, Derivatives], ids: pd.Index
) -> pd.DataFrame:
    """Return the rows of `marginal_effects`: the mean slope of the linear predictor, times 1 / (1 - rho).

    `derivatives` are in the order of `ids`.
    """
    fit, design = part.fit, part.problem.design
    slopes, multiplier = fit.get_slopes(design), 1 / (1 - (fit.rho or 0.0))
    rows, means, shares = ids.get_indexer(design.ids), {}, []
    for variable, table in derivatives.items():
        if (matrix := _align_derivatives(part, table, rows)) is not None:
            means[variable] = multiplier * matrix.mean(axis=0)
            shares.append(np.mean(matrix @ slopes > 0))
    gradients = np.reshape(list(means.values()), (len(means), len(slopes)))
    estimates = gradients @ slopes
    variances, df, method = _estimate_variances(part, estimator, gradients, estimates)
    tests = compute_wald_tests(estimates, variances, df)
    low, high = compute_wald_intervals(estimates, tests["std_error"], df)
    table = pd.DataFrame({"variable": list(means), "estimate": estimates, "std_error": tests["std_error"]})
    table = table.assign(low=low, high=high, p_value=tests["p_value"], positive_share=shares)
    return table.assign(method=np.where(np.isfinite(variances), method, "none"))


def _align_derivatives(part: Part, table: Derivatives, rows: np.ndarray) -> FloatArray | None:
    """Return `table` on the part's `rows` and columns; None if a dropped term leaves the effect undetermined."""
    design, blocks = part.problem.design, part.problem.blocks
    matrix = np.zeros(design.x.shape, order="F")
    for index, column in enumerate(design.columns):
        if (source := column.lag_of or column.name) in table:
            values = table[source][rows]
            matrix[:, index] = part.problem.weights.matrix @ values if column.lag_of else values
            if column.regime:
                matrix[:, index] *= is_among(design.ids, blocks[column.regime].ids)
    # A dropped term's coefficient is shared with the terms that it follows from.
    for block in blocks.values():
        for term in block.aliased:
            is_read = not table.keys().isdisjoint(block.aliased.index[block.aliased[term] != 0])
            if term in table and not is_read and table[term][rows][is_among(design.ids, block.ids)].any():
                return None
            if term not in table and is_read:
                return None
    return matrix if matrix.any() else None


def _estimate_variances(
    part: Part, estimator: Estimator, gradients: FloatArray, estimates: FloatArray
) -> tuple[FloatArray, FloatArray | None, str]:
    """Return the variances of `estimates`, their degrees of freedom, and the name of the method."""
    fit, design, weights = part.fit, part.problem.design, part.problem.weights
    if fit.covariance is None or estimator.kind != "linear" or not len(estimates):
        return np.full(len(estimates), np.nan), None, "none"
    padded = np.pad(gradients, [(0, 0), (0, len(fit.estimates) - len(design.columns))])
    if fit.rho is not None:
        padded[:, -1] = estimates / (1 - fit.rho)
    variances = np.einsum("ij,ij->i", padded @ fit.covariance, padded)
    if fit.intervals is not None:
        return variances, None, "posterior"
    blocks, k = assign_blocks(weights.points), len(design.columns)
    x = design.whiten(np.column_stack([design.x, build_contrasts(blocks, weights.matrix)]), fit.working_weights)
    if fit.rho is None and len(fit.estimates) > len(design.columns):
        # The further parameter is the errors' autocorrelation, and the residuals are already filtered by it.
        x = x - fit.estimates[-1] * (weights.matrix @ x)
    jackknife = compute_jackknife(x[:, :k], fit.pearson_residuals, blocks, gradients, x[:, k:])
    if estimator.robust:
        return np.maximum(variances, jackknife.variances), jackknife.df, "block_jackknife"
    # The jackknife holds the other parameters fixed, so it gives only the factor by which dependence adds variance.
    inflation = np.maximum(jackknife.variances / jackknife.independent_variances, 1)
    return variances * inflation, jackknife.df, "block_jackknife"
