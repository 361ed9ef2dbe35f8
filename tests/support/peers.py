"""Compare models with spreg, and select rows from a model's tables."""

import contextlib
import io

import numpy as np
import spreg


def assert_equals_spreg(coefficients, statistics, y, x, w):
    """Compare rows of `coefficients` and `model_statistics` with spreg's fits on the same data and weights."""
    y = np.asarray(y, dtype=float)[:, None]
    x = np.asarray(x, dtype=float)
    with contextlib.redirect_stdout(io.StringIO()):
        peers = {
            "ols": spreg.OLS(y, x, w, spat_diag=True, moran=True),
            "lag": spreg.ML_Lag(y, x, w, epsilon=1e-10, spat_impacts=None, spat_diag=False),
            "error": spreg.ML_Error(y - y.mean(), x, w, epsilon=1e-10),
        }
    # ML_Error subtracts one large sum of squares from another, which costs it digits unless y is centered.
    peers["error"].betas[0] += y.mean()
    statistics = statistics.set_index(["estimator", "statistic"]).sort_index()
    for estimator, peer in peers.items():
        actual, measures = coefficients[coefficients["estimator"] == estimator], statistics.loc[estimator, "value"]
        # Estimates are compared in standard errors, which is the scale on which the search converges.
        np.testing.assert_allclose((actual["estimate"] - peer.betas.ravel()) / peer.std_err, 0, atol=1e-5)
        np.testing.assert_allclose(actual["std_error"], peer.std_err, rtol=1e-5)
        if estimator == "ols":  # The other p-values are corrected for a small sample, unlike spreg's.
            np.testing.assert_allclose(actual["p_value"], np.array(peer.t_stat)[:, 1], atol=1e-5)
        np.testing.assert_allclose(measures["log_likelihood"], peer.logll, rtol=1e-9)
        # spreg counts neither the variance nor lambda.
        np.testing.assert_allclose(measures["aic"], peer.aic + (4 if estimator == "error" else 2), rtol=1e-9)
        fit = ("r2", peer.r2) if estimator == "ols" else ("pseudo_r2", peer.pr2)
        np.testing.assert_allclose(measures[fit[0]], fit[1], atol=1e-6)
    ols = peers["ols"]
    expected = {
        "moran_i": (ols.moran_res[0], ols.moran_res[2]),
        "lm_lag": ols.lm_lag,
        "lm_error": ols.lm_error,
        "robust_lm_lag": ols.rlm_lag,
        "robust_lm_error": ols.rlm_error,
        "f": ols.f_stat,
    }
    actual = statistics.loc["ols"].loc[list(expected), ["value", "p_value"]]
    np.testing.assert_allclose(actual, list(expected.values()), rtol=1e-6, atol=1e-12)


def select_rows(model, table, **values):
    """Return the rows of `table` whose columns have `values`. None matches any value."""
    rows = model.tables[table]
    for column, value in values.items():
        rows = rows if value is None else rows[rows[column] == value]
    return rows


def get_terms(model, estimator=None):
    return select_rows(model, "coefficients", estimator=estimator).set_index("term")


def get_statistics(model, estimator=None):
    return select_rows(model, "model_statistics", estimator=estimator).set_index("statistic")["value"]
