"""The change in M, split into composition and structure: the Shapley decomposition of Elbers's R package."""

from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from tractline.census.margins import FloatArray
from tractline.methods.change import list_vintage_pairs
from tractline.methods.segregation.counts import compute_shares
from tractline.methods.segregation.evenness import compute_mutual_information

#: Replaces a count of zero while a table is scaled, as in Elbers's package, so that any totals can be met.
_PSEUDOCOUNT = 1e-4


class Decomposition(NamedTuple):
    m_from: float
    m_to: float
    difference: float
    group_marginal: float
    unit_marginal: float
    structural: float
    additions: float
    removals: float


def decompose_change(earlier: FloatArray, later: FloatArray) -> Decomposition:
    """Decompose M(`later`) - M(`earlier`), both tracts by groups in one order. The last five fields sum to it."""
    m_from, m_to = compute_mutual_information(earlier), compute_mutual_information(later)
    tables = _select_common(np.array([earlier, later]))
    # M with the groups' totals, the tracts' totals and the structure each taken from the first table or the second.
    m = np.zeros((2, 2, 2))
    filled = np.where(tables > 0, tables, _PSEUDOCOUNT)
    for groups, units, structure in product((0, 1), repeat=3):
        table = tables[structure]
        if tables.size and not groups == units == structure:
            table = fit_marginals(filled[structure], filled[units].sum(axis=1), filled[groups].sum(axis=0))
        m[groups, units, structure] = compute_mutual_information(table)
    group_marginal, unit_marginal = (m[1] - m[0]).mean(), (m[:, 1] - m[:, 0]).mean()
    structural = (m[0, 0, 1] - m[0, 0, 0] + m[1, 1, 1] - m[1, 1, 0]) / 2
    additions, removals = m_to - m[1, 1, 1], m[0, 0, 0] - m_from
    return Decomposition(m_from, m_to, m_to - m_from, group_marginal, unit_marginal, structural, additions, removals)


def build_decomposition_table(counts: Mapping[int, pd.DataFrame]) -> pd.DataFrame:
    """Return one row per pair of compared vintages, from each vintage's `counts` by identifier."""
    rows = []
    for first, last in list_vintage_pairs(counts):
        earlier, later = counts[first].align(counts[last], fill_value=0.0)
        rows.append({"from_vintage": first, "vintage": last} | decompose_change(earlier.values, later.values)._asdict())
    return pd.DataFrame(rows)


def fit_marginals(table: FloatArray, rows: FloatArray, columns: FloatArray) -> FloatArray:
    """Return the table of shares with the odds ratios of `table` and marginals proportional to `rows` and `columns`.

    This is the limit of iterative proportional fitting, which converges slowly under near-complete segregation,
    so Newton's method is used on the logarithms of the column factors.
    """
    logs, rows, columns = np.log(table), compute_shares(rows), compute_shares(columns)

    def compute_objective(factors: FloatArray) -> tuple[float, FloatArray]:
        scaled = logs + factors
        return rows @ logsumexp(scaled, axis=1) - columns @ factors, rows @ softmax(scaled, axis=1) - columns

    def compute_hessian(factors: FloatArray) -> FloatArray:
        shares = softmax(logs + factors, axis=1)
        # Adding one number to every factor changes nothing. The 1 keeps the steps out of that direction.
        return np.diag(rows @ shares) - (shares.T * rows) @ shares + 1

    start = np.log(columns / compute_shares(table.sum(axis=0)))
    options = dict(jac=True, hess=compute_hessian, method="trust-exact", options={"gtol": 1e-10})
    result = minimize(compute_objective, start, **options)
    return rows[:, None] * softmax(logs + result.x, axis=1)


def _select_common(tables: FloatArray) -> FloatArray:
    """Return `tables` restricted to the tracts and the groups that are populated in both."""
    while True:
        units, groups = tables.any(axis=2).all(axis=0), tables.any(axis=1).all(axis=0)
        if units.all() and groups.all():
            return tables
        tables = tables[:, units][:, :, groups]
