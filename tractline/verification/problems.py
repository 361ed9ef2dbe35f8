"""Read a stored global fit, and rebuild the regression problems that it solves."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
from libpysal.weights import W, lag_spatial
from scipy import linalg

from tractline.verification.design import ModelData
from tractline.verification.weights import build_peer_weights

#: The spatial parameter of each estimator that is compared.
PARAMETERS = {"ols": None, "slx": None, "lag": "rho", "durbin": "rho", "error": "lambda", "durbin_error": "lambda"}
_WITH_LAGS = ("slx", "durbin", "durbin_error")
#: The regime of the rows that have none.
_NO_REGIME = "\0none"


class Problem(NamedTuple):
    """One fit. The columns of `x` are pairs of regime and term. `absorbed_count` fixed effects have no column."""

    regime: str
    y: pd.Series
    x: pd.DataFrame
    weights: W
    row_scales: pd.Series
    absorbed_count: int
    missing_term_count: int


def read_stored_fit(data: ModelData, estimator: str) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series]:
    """Return the coefficients by regime and term, the residuals by tract, and the statistics by regime and name."""
    coefficients, residuals, statistics = (
        data.read_rows(table, estimator).fillna({"regime": _NO_REGIME})
        for table in ("coefficients", "residuals", "model_statistics")
    )
    values = statistics.set_index(["regime", "statistic"])["value"]
    return coefficients.set_index(["regime", "term"]), residuals.set_index("geoid"), values


def build_problems(data: ModelData, estimator: str, keys: pd.MultiIndex, regimes: pd.Series) -> Iterator[Problem]:
    """Yield one problem, or one for each separately fitted regime. `keys` are the stored regimes and terms."""
    regimes, parameter = regimes[data.rows.index], PARAMETERS.get(estimator)
    terms = keys.get_level_values("term")
    is_absorbed = data.groups is not None and not terms.str.startswith(f"{data.groups.name}[").any()
    predictors = data.slopes if is_absorbed else data.build_predictors()
    row_weights = data.evaluate_setting(data.settings.get("row_weights"))
    for regime in regimes.unique() if data.is_separate else [_NO_REGIME]:
        ids = regimes.index[regimes == regime] if data.is_separate else regimes.index
        weights = build_peer_weights(data.edges, ids) if data.is_separate else data.weights
        candidates = {name: values.to_numpy() for name, values in predictors.loc[ids].items()}
        required = list(candidates)
        if estimator in _WITH_LAGS:
            candidates |= {f"W_{name}": lag_spatial(weights, candidates[name]) for name in data.slopes}
        labels = regimes[ids].to_numpy()
        selected = [key for key in keys if key[1] != parameter and (key[0] == regime or not data.is_separate)]
        kept = {key: candidates[key[1]] * (labels == key[0]) for key in selected}
        dropped = [(label, name) for label in np.unique(labels) for name in required if (label, name) not in kept]
        columns = [
            data.outcome[ids],
            *kept.values(),
            *(candidates[name] * (labels == label) for label, name in dropped),
        ]
        table, absorbed_count = pd.DataFrame(np.column_stack(columns), ids), 0
        norms = np.linalg.norm(table.mul(np.sqrt(row_weights[ids]), axis=0), axis=0)
        if is_absorbed:
            assert data.groups is not None
            by = [data.groups[ids], labels]
            totals = table.mul(row_weights[ids], axis=0).groupby(by).transform("sum")
            table -= totals.div(row_weights[ids].groupby(by).transform("sum"), axis=0)
            absorbed_count = table.groupby(by).ngroups
        row_scales = np.sqrt(row_weights[ids])
        table = table.mul(row_scales, axis=0)
        x = table.iloc[:, 1 : 1 + len(kept)].set_axis(pd.MultiIndex.from_tuples(kept), axis=1)
        # A term may be absent from the results only if it is a combination of the others.
        basis, others = linalg.qr(x, mode="economic")[0], table.iloc[:, 1 + len(kept) :].to_numpy()
        remainders = np.linalg.norm(others - basis @ (basis.T @ others), axis=0)
        missing_count = int(np.sum(remainders > 1e-6 * norms[1 + len(kept) :]))
        yield Problem(regime, table[0], x, weights, row_scales, absorbed_count, missing_count)


def concat_fits(fits: Iterable[Mapping[str, pd.Series]]) -> dict[str, pd.Series]:
    """Return each quantity over all problems, from the quantities of each problem's fit."""
    parts = defaultdict(list)
    for name, values in chain.from_iterable(fit.items() for fit in fits):
        parts[name].append(values)
    return {name: pd.concat(values) for name, values in parts.items()}
