"""The functions of each estimator, keyed by its name in `ESTIMATORS`.

A model's code version is computed from this file's syntax tree, and covers only the entries of the estimators that
the model names. So this file holds only imports and dict literals, and callers look up only those names.
"""

from collections.abc import Callable

from tractline.methods.gwr.estimator import fit_gwr
from tractline.methods.gwr.limits import validate_gwr_size, validate_mgwr_size
from tractline.methods.gwr.multiscale import fit_mgwr
from tractline.methods.regression.counts import fit_binomial, fit_negative_binomial, fit_poisson
from tractline.methods.regression.fit import Fit
from tractline.methods.regression.likelihood import fit_error, fit_lag, fit_lag_likelihood
from tractline.methods.regression.moments import fit_gm_error, fit_gm_lag
from tractline.methods.regression.ols import fit_bare_ols, fit_ols
from tractline.methods.regression.shrinkage import fit_lasso, fit_pcr, fit_ridge
from tractline.methods.regression.smoothed import fit_bym2, fit_empirical_bayes
from tractline.methods.regression.stepwise import fit_stepwise
from tractline.methods.regression.tobit import fit_tobit
from tractline.methods.survey.refits import Refit, build_error_refit, build_lag_refit, build_ols_refit

#: Called as `function(design, weights, **options)`. The options are the keys of the model's section that has the
#: estimator's name, such as `ridge = { penalty = 0.1 }`.
FIT_FUNCTIONS: dict[str, Callable[..., Fit]] = {
    "ols": fit_ols,
    "stepwise": fit_stepwise,
    "ridge": fit_ridge,
    "lasso": fit_lasso,
    "pcr": fit_pcr,
    "tobit": fit_tobit,
    "slx": fit_ols,
    "lag": fit_lag,
    "error": fit_error,
    "durbin": fit_lag,
    "durbin_error": fit_error,
    "gm_lag": fit_gm_lag,
    "gm_error": fit_gm_error,
    "poisson": fit_poisson,
    "negative_binomial": fit_negative_binomial,
    "binomial": fit_binomial,
    "bym2": fit_bym2,
    "empirical_bayes": fit_empirical_bayes,
    "gwr": fit_gwr,
    "mgwr": fit_mgwr,
}

#: Optional: called as `function(design, **options)` before any estimator is fitted, and raises above a size limit.
SIZE_VALIDATORS: dict[str, Callable[..., None]] = {"gwr": validate_gwr_size, "mgwr": validate_mgwr_size}

#: Optional: gives the same estimates without diagnostics or weights, for the folds of cross-validation.
FOLD_FUNCTIONS: dict[str, Callable[..., Fit]] = {"ols": fit_bare_ols, "slx": fit_bare_ols}

#: Optional: gives the same likelihood without standard errors, for the restricted model of a test.
RESTRICTED_FUNCTIONS: dict[str, Callable[..., Fit]] = {"lag": fit_lag_likelihood, "durbin": fit_lag_likelihood}

#: Optional: called as `function(weights, fit)`, and returns a function that refits from the cross-products of a
#: survey replicate. An estimator without an entry has no survey error columns.
REFIT_BUILDERS: dict[str, Callable[..., Refit]] = {
    "ols": build_ols_refit,
    "slx": build_ols_refit,
    "lag": build_lag_refit,
    "error": build_error_refit,
    "durbin": build_lag_refit,
    "durbin_error": build_error_refit,
}
