"""The lag and error models by the method of moments, which does not assume normal errors. Fitted by spreg."""

from contextlib import redirect_stdout
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from tractline.census.margins import FloatArray
from tractline.errors import TractlineError
from tractline.methods.regression.covariance import compute_sandwich_covariance
from tractline.methods.regression.design import Design, find_independent_columns
from tractline.methods.regression.determinant import SpatialFilter
from tractline.methods.regression.fit import Fit, Reference, build_spatial_fit, compute_chi2_test, count_residual_df
from tractline.methods.weights import Weights


def fit_gm_lag(design: Design, weights: Weights, instrument_lags: int = 1, standard_errors: str = "classical") -> Fit:
    """Fit two-stage least squares, with WX, WWX and so on as instruments for Wy (Kelejian and Prucha 1998)."""
    from spreg import TSLS

    spatial, w, q, y = SpatialFilter(weights), weights.matrix, design.qr[0], design.y
    blocks = [design.x[:, ~design.constants]]
    for _ in range(instrument_lags):
        blocks.append(w @ blocks[-1])
    candidates = np.column_stack([q, *blocks[1:]])
    instruments = np.linalg.qr(candidates[:, find_independent_columns(candidates)])[0]
    lagged = w @ y
    predicted = instruments @ (instruments.T @ lagged)
    if design.contains(predicted):
        raise TractlineError('the lags of the terms are collinear with them, so rho has no instrument. Use "lag".')
    # For precision, the endogenous regressor is the residual of Wy on the terms, scaled to unit norm.
    norm = np.linalg.norm(design.residualize(lagged))
    endogenous = design.residualize(lagged)[:, None] / norm
    with redirect_stdout(None):  # spreg prints the name of the class.
        model = TSLS(*map(_mirror_rows, (y[:, None], q, endogenous, instruments[:, q.shape[1] :])), nonspat_diag=False)
    residuals, covariance = model.u[: len(y), 0], 2 * model.vm[1:, 1:]
    # The test of Anselin and Kelejian (1997) for autocorrelation in the residuals.
    variance, gradient = np.mean(residuals**2), residuals @ (w @ np.hstack([q, endogenous]))
    score_variance = w.multiply(w + w.T).sum() + 4 * gradient @ covariance @ gradient / variance**2
    test = compute_chi2_test((residuals @ (w @ residuals) / variance) ** 2 / score_variance)
    if standard_errors != "classical":
        basis, r = np.linalg.qr(np.column_stack([q, design.residualize(predicted) / norm]))
        sandwich = compute_sandwich_covariance(basis, residuals, standard_errors)
        covariance = np.linalg.inv(r) @ sandwich @ np.linalg.inv(r).T
    transform = block_diag(np.eye(q.shape[1]), 1 / norm)
    transform[:-1, -1] = -q.T @ lagged / norm
    estimates = transform @ model.betas[1:, 0]
    fit = build_spatial_fit("rho", design, estimates, transform @ covariance @ transform.T, residuals, y - residuals)
    rho = float(estimates[-1])
    fit = replace(fit, statistics=fit.statistics | {"anselin_kelejian": test}, rho=rho)
    if abs(rho) > 1 - 1e-5:
        return replace(fit, notes=[f'rho is {rho:.3g}, outside -1 to 1, so spillovers have no sum. Try "lag".'])
    return replace(fit, traces=spatial.compute_traces(rho, 1 - abs(rho)))


def fit_gm_error(design: Design, weights: Weights) -> Fit:
    """Fit spatial errors with heteroskedastic innovations (Arraiz, Drukker, Kelejian and Prucha 2010)."""
    from libpysal.weights import WSP
    from spreg import GM_Error_Het

    # Standardized OLS residuals have the same lambda as the outcome, whatever its units and mean.
    w, q, y = weights.matrix, design.qr[0], design.residualize(design.y)
    mirrored_w = WSP(sparse.csr_matrix(sparse.block_diag([w, w]))).to_W(silence_warnings=True)
    try:
        with np.errstate(divide="raise", invalid="raise"), redirect_stdout(None):
            model = GM_Error_Het(_mirror_rows(y[:, None] / y.std()), _mirror_rows(q), mirrored_w)
    except np.linalg.LinAlgError, FloatingPointError:
        raise TractlineError('the moments do not determine lambda on these weights. Use "error".') from None
    scales = np.append(np.full(q.shape[1], y.std()), 1.0)
    estimates = model.betas[1:, 0] * scales + np.append(q.T @ design.y, 0.0)
    if not abs(estimates[-1]) < 0.99:
        raise TractlineError(f'the search for lambda stopped at its limit of {estimates[-1]:.2f}. Use "error".')
    trend, covariance = q @ estimates[:-1], 2 * model.vm[1:, 1:] * np.outer(scales, scales)
    residuals = design.y - trend - estimates[-1] * (w @ (design.y - trend))
    # The covariance is a sandwich, so it gets the correction of HC3 at the mean leverage.
    df = count_residual_df(design)
    reference = Reference(covariance * (len(y) / df) ** 2, df)
    return build_spatial_fit("lambda", design, estimates, covariance, residuals, trend, reference)


def _mirror_rows(values: FloatArray) -> FloatArray:
    """Return `values` stacked on their negation, which cancels the intercept that spreg's public classes always add.

    A design may have no intercept, or fixed effects that are collinear with one. On mirrored data, spreg's intercept
    is orthogonal to every other column, so the other estimates are unchanged and their covariance is exactly halved.
    """
    return np.vstack([values, -values])
