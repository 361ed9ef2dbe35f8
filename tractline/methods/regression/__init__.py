"""Regression: a formula becomes a design, and each estimator turns the design into a fit.

This module imports no NumPy, so that validating a project file does not. The functions are in `registry.py`.
"""

from typing import Final, Literal, NamedTuple


class Estimator(NamedTuple):
    """The traits of an estimator."""

    #: `linear` has one coefficient for each column of the design, and optionally a spatial one after them.
    #: `selecting` selects or shrinks them, so its regimes are fitted separately.
    #: `local` has no global coefficients, and takes no part in regimes, cross-validation or scenarios.
    kind: Literal["linear", "selecting", "local"] = "linear"
    #: The names of the tables that it fills besides those of every model.
    tables: tuple[str, ...] = ()
    #: Whether the spatial lags of the terms are added to the design.
    lags: bool = False
    #: Whether it takes the model's `standard_errors` as an option.
    robust: bool = False
    #: The function of the mean that is linear in the terms. With `log` or `logit`, the outcome must be a count, and
    #: the estimator reads `Design.exposure`.
    link: Literal["identity", "log", "logit"] = "identity"


_LOCAL_TABLES = ("local_coefficients", "local_fits", "local_terms", "local_correlations", "bandwidth_search")

#: The estimators that a project file can name.
ESTIMATORS = {
    "ols": Estimator(robust=True),
    "stepwise": Estimator("selecting", ("stepwise_path",)),
    "ridge": Estimator("selecting"),
    "lasso": Estimator("selecting"),
    "pcr": Estimator("selecting", ("component_coefficients",), robust=True),
    "tobit": Estimator(),
    "slx": Estimator(tables=("impacts",), lags=True, robust=True),
    "lag": Estimator(tables=("impacts",)),
    "error": Estimator(),
    "durbin": Estimator(tables=("impacts",), lags=True),
    "durbin_error": Estimator(tables=("impacts",), lags=True),
    "gm_lag": Estimator(tables=("impacts",), robust=True),
    "gm_error": Estimator(),
    "poisson": Estimator(robust=True, link="log"),
    "negative_binomial": Estimator(robust=True, link="log"),
    "binomial": Estimator(robust=True, link="logit"),
    "bym2": Estimator(tables=("smoothed_rates",), link="log"),
    "empirical_bayes": Estimator("local", ("smoothed_rates",), link="log"),
    "gwr": Estimator("local", (*_LOCAL_TABLES, "local_tests")),
    "mgwr": Estimator("local", _LOCAL_TABLES),
}

#: If no estimator is named, `tobit` is fitted beside `ols` where more than this share of the outcome is censored.
MAX_CENSORED_SHARE = 0.01
CONLEY_ERRORS = ("conley", "conley_bartlett")
#: The standard errors that allow for dependence between rows.
DEPENDENT_ERRORS = ("cluster", *CONLEY_ERRORS)
STANDARD_ERRORS = ("classical", "hc0", "hc1", "hc3", *DEPENDENT_ERRORS)
#: The default with `row_weights`. Populations are not inverse variances, so classical standard errors do not hold.
WEIGHTED_STANDARD_ERRORS: Final = "hc1"
#: The estimators that take `DEPENDENT_ERRORS`, that take `row_weights`, and that absorb fixed effects.
CLUSTERED_ESTIMATORS = ("ols", "slx", "poisson", "negative_binomial", "binomial")
WEIGHTED_ESTIMATORS = ("ols", "slx")
ABSORBING_ESTIMATORS = ("ols", "slx", "poisson")
OVERDISPERSION = ("robust", "quasi", "none")
#: The estimators that factorize a matrix with the sparsity of the weights.
FACTORIZING_ESTIMATORS = ("lag", "error", "durbin", "durbin_error", "gm_lag")
PANEL_ESTIMATORS = ("ols", "poisson")
#: The neighbor counts that `correlogram = true` stands for.
CORRELOGRAM = range(1, 50, 5)
DIRECTIONS = ("both", "backward", "forward")
