"""Leave-one-out predictions, computed from the stored fit without refitting."""

import numpy as np
import pandas as pd

from tractline.methods.regression import ESTIMATORS
from tractline.report import charts
from tractline.report.findings.models import SPATIAL_PARAMETERS
from tractline.report.formatting import format_number
from tractline.report.page import Figure
from tractline.report.records import Record, drop_null_records, filter_records
from tractline.report.results import Results
from tractline.report.rows import index_by_geoid
from tractline.warehouse.lineage import LineageRecord

#: The estimators whose leverage gives the exact leave-one-out prediction. Those that select terms or tune
#: parameters would have to repeat that for each row.
_LEVERAGE_ESTIMATORS = ("ols", "slx", "gwr")


def plot_cross_validation(
    results: Results, record: LineageRecord, fit: pd.DataFrame, edges: pd.DataFrame, outcome: str
) -> Figure | None:
    """Plot predictions against observed values. `fit` holds one estimator's rows of `residuals`."""
    # A standardized residual then holds the row's weight too, so the leverage cannot be recovered from it.
    if record.settings.get("row_weights"):
        return None
    keys = {"model": record.label, "estimator": fit["estimator"].iloc[0]}
    spatial = [row for row in results.rows.list_records("coefficients", **keys) if row["term"] in SPATIAL_PARAMETERS]
    is_count_model = keys["estimator"] == "gwr" and record.settings["gwr"].get("family", "gaussian") != "gaussian"
    if keys["estimator"] in _LEVERAGE_ESTIMATORS and not is_count_model:
        predicted = predict_leave_one_out(fit, results.rows.list_records("model_statistics", **keys))
        method = "by a fit without it"
    elif ESTIMATORS[keys["estimator"]].kind == "linear" and spatial:
        predicted = predict_conditional_mean(fit, spatial, edges)
        method = "from the others' outcomes, with the coefficients of the whole fit"
    else:
        return None
    observed = index_by_geoid(fit, "observed")
    rmse = np.nanmean((observed.to_numpy() - predicted.to_numpy()) ** 2) ** 0.5
    caption = f"Each {results.noun.singular} is predicted {method}. RMSE {format_number(rmse)}."
    labels = (f"observed: {outcome}", "cross-validated prediction")
    return charts.plot_scatter("Cross-validated against observed", observed, predicted, labels, caption, diagonal=True)


def predict_leave_one_out(fit: pd.DataFrame, statistics: list[Record]) -> pd.Series:
    """Return each tract's prediction by a least-squares fit that excludes it, indexed by geoid."""
    sigma = _broadcast_by_regime(fit, filter_records(statistics, statistic="sigma"), "value")
    # A standardized residual is the residual over sigma * sqrt(1 - leverage).
    residuals = fit["residual"].to_numpy()
    with np.errstate(divide="ignore", invalid="ignore"):
        errors = residuals / (residuals / (sigma * fit["standardized_residual"].to_numpy())) ** 2
    return index_by_geoid(fit, "observed") - errors


def predict_conditional_mean(fit: pd.DataFrame, spatial: list[Record], edges: pd.DataFrame) -> pd.Series:
    """Return each outcome's mean given the others: y - A'e / diag(A'A), where A is I - rho W or I - lambda W."""
    observed, errors = index_by_geoid(fit, "observed"), fit["residual"].to_numpy()
    sources, targets = (observed.index.get_indexer(edges[column]) for column in ("geoid", "neighbor"))
    rho = _broadcast_by_regime(fit, spatial, "estimate")
    scaled_weights = np.where(sources >= 0, edges["weight"].to_numpy() * rho[sources], np.nan)
    numerator = errors - sum_by_index(targets, scaled_weights * errors[sources], len(fit))
    return observed - numerator / (1 + sum_by_index(targets, scaled_weights**2, len(fit)))


def sum_by_index(indices: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """Return the sum of `values` at each index from 0 to `size` - 1, omitting NaN and the index -1."""
    return np.bincount(indices + 1, np.where(np.isnan(values), 0, values), size + 1)[1:]


def _broadcast_by_regime(fit: pd.DataFrame, rows: list[Record], key: str) -> np.ndarray:
    """Return `key` of `rows` for the regime of each row of `fit`, or its single value if `rows` have no regimes."""
    if by_regime := {row["regime"]: row[key] for row in drop_null_records(rows, "regime")}:
        return fit["regime"].map(by_regime).to_numpy(float)
    return np.full(len(fit), rows[0][key] if rows else np.nan)
