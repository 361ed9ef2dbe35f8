"""Select terms by AIC, one at a time, as R's `step` does."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tractline.census.margins import FloatArray
from tractline.errors import TractlineError, format_examples, validate_choice
from tractline.methods.regression import DIRECTIONS
from tractline.methods.regression.design import Design
from tractline.methods.regression.fit import Fit
from tractline.methods.regression.ols import fit_ols
from tractline.methods.weights import Weights

_SELECTION_REASON = "the terms were selected for their fit to the same outcome."


def fit_stepwise(design: Design, weights: Weights, direction: str = "both") -> Fit:
    """Search from the intercept if `direction` is forward, else from all terms. Interactions need their marginals."""
    validate_choice("direction", direction, DIRECTIONS)
    if not design.constants.any():
        raise TractlineError("the search needs an intercept. Remove - 1 from the formula.")
    (q, r), n = design.qr, len(design.y)
    projected, full_rss = q.T @ design.y, np.sum(design.residualize(design.y) ** 2)
    factors = {column.source: set(column.factors) for column in design.columns if not column.constant}
    marginals = {term: {other for other in factors if factors[other] < factors[term]} for term in factors}
    indices = {term: np.flatnonzero([column.source == term for column in design.columns]) for term in factors}
    selected = set() if direction == "forward" else set(factors)
    path: list[pd.DataFrame] = []
    while True:
        # One factorization scores every move: each changes the RSS by the outcome's projection on a few columns.
        used = np.array([column.constant or column.source in selected for column in design.columns])
        basis, triangle = np.linalg.qr(r[:, used])
        fitted, dual_basis = basis.T @ projected, np.zeros((used.sum(), len(used)))
        dual_basis[:, used] = np.linalg.inv(triangle).T
        residual, residual_r = projected - basis @ fitted, r - basis @ (basis.T @ r)
        size, rss = basis.shape[1], full_rss + residual @ residual
        moves: list[tuple[object, ...]] = [("keep", None, size, rss)]
        required = set().union(*(marginals[term] for term in selected))
        for term, columns in indices.items():
            if term in selected and direction != "forward" and term not in required:
                moves.append(("drop", term, size - len(columns), rss + _compute_ess(dual_basis[:, columns], fitted)))
            if term not in selected and direction != "backward" and marginals[term] <= selected:
                moves.append(("add", term, size + len(columns), rss - _compute_ess(residual_r[:, columns], residual)))
        table = pd.DataFrame(moves, columns=["action", "term", "coefficients", "rss"])
        table["aic"] = n * (np.log(2 * np.pi * table["rss"] / n) + 1) + 2 * (table["coefficients"] + 1)
        best = table["aic"].idxmin()
        path.append(table.assign(step=len(path) + 1, chosen=table.index == best))
        if best == 0:
            break
        selected ^= {table.at[best, "term"]}
    fit = fit_ols(design.select_columns(used), weights)
    dropped = [term for term in factors if term not in selected]
    notes = [f"left out {format_examples(dropped, 10)}."] if dropped else []
    notes.append(f"the standard errors and p-values of the terms are null, because {_SELECTION_REASON}")
    anova = fit.tables["model_tests"].assign(p_value=np.nan, note=_SELECTION_REASON)
    statistics = fit.statistics | ({"f": fit.get_statistic("f")} if "f" in fit.statistics else {})
    tables = {"model_tests": anova, "stepwise_path": pd.concat(path)}
    return replace(fit, covariance=None, statistics=statistics, tables=tables, notes=notes)


def _compute_ess(columns: FloatArray, values: FloatArray) -> float:
    """Return the explained sum of squares: the squared norm of the projection of `values` on `columns`."""
    return float(np.sum((np.linalg.qr(columns)[0].T @ values) ** 2))
