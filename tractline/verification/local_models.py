"""Compare GWR and multiscale GWR with the mgwr package's, at the stored bandwidths."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from mgwr.gwr import GWR, MGWR
from mgwr.sel_bw import Sel_BW
from spglm.family import Binomial, Poisson

from tractline.verification.comparisons import Comparison, Peer
from tractline.verification.design import ModelData, NotComparableError

#: mgwr weights every row at every row, and iterates for a family other than the Gaussian.
MAX_ROWS, MAX_GENERALIZED_ROWS = 10_000, 3_000
#: The most rows times terms for which mgwr backfits from the start, which the standard errors need.
MAX_BACKFIT_SIZE = 2_000
_MAX_SWEEPS, _BACKFIT_TOLERANCE = 200, 1e-8
_STANDARD_ERRORS = "standard errors"


class _LocalModel(NamedTuple):
    """A model's inputs and stored results. The columns of `x` are divided by `scales`, for mgwr's normal equations."""

    coordinates: np.ndarray
    y: np.ndarray
    x: np.ndarray
    scales: np.ndarray
    estimates: np.ndarray
    std_errors: np.ndarray
    bandwidths: np.ndarray
    is_constant: np.ndarray
    options: dict[str, Any]


def verify_local_model(data: ModelData, estimator: str) -> Iterator[Comparison]:
    peer, settings = Peer("mgwr", estimator), data.settings[estimator]
    limit = MAX_ROWS if settings.get("family", "gaussian") == "gaussian" else MAX_GENERALIZED_ROWS
    if len(data.rows) > limit:
        yield peer.skip_for_size("all", len(data.rows), limit)
        return
    rows = data.read_rows("local_coefficients", estimator)
    if mismatch_count := len(data.rows.index.symmetric_difference(pd.Index(rows["geoid"]))):
        yield peer.compare_count("rows", mismatch_count, "rows")
        return
    model = _load_model(data, estimator, rows)
    statistics = data.read_rows("model_statistics", estimator).set_index("statistic")["value"]
    fitted = data.read_rows("local_fits", estimator).set_index("geoid")["fitted"].reindex(data.rows.index)
    if estimator == "mgwr":
        yield from _compare_multiscale(peer, model, statistics, fitted)
    elif settings["family"] == "gaussian":
        yield from _compare_gaussian(peer, model, statistics, fitted)
    else:
        exposure = settings["exposure"]
        offset = data.evaluate_setting(f"`{exposure}`" if exposure else data.settings.get("exposure"))
        yield from _compare_generalized(peer, model, settings["family"], offset.to_numpy()[:, None])
    yield peer.skip_quantity("p_value, corrected_alpha", "They allow for autocorrelated errors, and mgwr's do not.")


def _load_model(data: ModelData, estimator: str, rows: pd.DataFrame) -> _LocalModel:
    settings, ids = data.settings[estimator], data.rows.index
    bandwidths = data.read_rows("local_terms", estimator).set_index("term")["bandwidth"]
    x = data.build_predictors()[bandwidths.index]
    is_constant = (x.columns == "Intercept") | ~x.columns.isin(data.slopes.columns)
    if estimator == "mgwr" and is_constant.any():
        x = x - np.where(is_constant, 0, x.mean())
    geometries = data.results.project_geometries(data.record)[ids]
    coordinates = geometries.centroid.get_coordinates().to_numpy() * geometries.crs.axis_info[0].unit_conversion_factor
    estimates, std_errors = (
        rows.pivot(index="geoid", columns="term", values=name).reindex(index=ids, columns=x.columns).to_numpy()
        for name in ("estimate", "std_error")
    )
    scales = np.sqrt(np.mean(x.to_numpy() ** 2, axis=0))
    options = {"kernel": settings["kernel"], "fixed": not settings["adaptive"], "constant": False, "n_jobs": 1}
    y = data.outcome.to_numpy(float)[:, None]
    return _LocalModel(
        coordinates,
        y,
        x.to_numpy() / scales,
        scales,
        estimates,
        std_errors,
        bandwidths.to_numpy(),
        is_constant,
        options,
    )


def _compare_gaussian(peer: Peer, model: _LocalModel, statistics: pd.Series, fitted: pd.Series) -> Iterator[Comparison]:
    fit = GWR(model.coordinates, model.y, model.x, model.bandwidths[0], **model.options).fit()
    yield peer.compare_values("estimate", model.estimates * model.scales, fit.params, 1e-4, _STANDARD_ERRORS, fit.bse)
    yield peer.compare_values("std_error", model.std_errors * model.scales, fit.bse, 1e-4)
    yield peer.compare_values("fitted", fitted, fit.predy.ravel(), 1e-4, "standard deviations", np.sqrt(fit.sigma2))
    for name, value in {"effective_parameters": fit.tr_S, "aicc": fit.aicc, "r2": fit.R2}.items():
        yield peer.compare_values(
            name, statistics.get(name), value, 1e-6, "relative, or absolute under 1", max(abs(value), 1)
        )


def _compare_generalized(peer: Peer, model: _LocalModel, family: str, offset: np.ndarray) -> Iterator[Comparison]:
    options = model.options | (
        {"family": Poisson(), "offset": offset} if family == "poisson" else {"family": Binomial()}
    )
    try:
        fit = GWR(model.coordinates, model.y, model.x, model.bandwidths[0], **options).fit(tol=1e-10, max_iter=100)
    except np.linalg.LinAlgError:
        raise NotComparableError("mgwr's iterations reach a singular matrix.") from None
    yield peer.compare_values("estimate", model.estimates * model.scales, fit.params, 1e-2, _STANDARD_ERRORS, fit.bse)
    yield peer.skip_quantity("std_error", "They allow for overdispersion, and mgwr's do not.")


def _compare_multiscale(
    peer: Peer, model: _LocalModel, statistics: pd.Series, fitted: pd.Series
) -> Iterator[Comparison]:
    """Check that the stored coefficients solve the backfitting equations, and backfit a small model from the start."""
    stored = model.estimates * model.scales
    residuals, fits = model.y - np.sum(model.x * stored, axis=1, keepdims=True), []
    if not np.isfinite(residuals).all():
        yield peer.compare_count("estimate", int(np.sum(~np.isfinite(stored))), "missing values")
        return
    for index, bandwidth in enumerate(model.bandwidths):
        x = model.x[:, [index]]
        fits.append(GWR(model.coordinates, residuals + x * stored[:, [index]], x, bandwidth, **model.options).fit())
    expected, errors = np.hstack([fit.params for fit in fits]), np.hstack([fit.bse for fit in fits])
    yield peer.compare_values("estimate", stored, expected, 1e-2, _STANDARD_ERRORS, errors)
    predictions = np.sum(model.x * expected, axis=1)
    yield peer.compare_values("fitted", fitted, predictions, 1e-3, "standard deviations", residuals.std())
    if model.x.size > MAX_BACKFIT_SIZE:
        yield peer.skip_for_size("std_error", model.x.size, MAX_BACKFIT_SIZE, "rows times terms")
        return
    # mgwr measures convergence against the size of the fitted values, so a large mean would end it early.
    y = model.y - model.y.mean() if model.is_constant.any() else model.y
    selector, bandwidths = Sel_BW(model.coordinates, y, model.x, multi=True, **model.options), list(model.bandwidths)
    selector.search(
        multi_bw_min=bandwidths,
        multi_bw_max=bandwidths,
        init_multi=max(bandwidths),
        tol_multi=_BACKFIT_TOLERANCE,
        max_iter_multi=_MAX_SWEEPS,
        bws_same_times=1,
    )
    if selector.bw[2][-1] > _BACKFIT_TOLERANCE:
        yield peer.skip_quantity("std_error", f"mgwr's backfitting did not converge in {_MAX_SWEEPS} sweeps.")
        return
    fit = MGWR(model.coordinates, y, model.x, selector, **model.options).fit()
    yield peer.compare_values("std_error", model.std_errors * model.scales, fit.bse, 1e-3)
    yield peer.compare_values("effective_parameters", statistics.get("effective_parameters"), fit.tr_S, 1e-3)
