"""Tables of fitted models."""

import sys
from dataclasses import replace

from tractline.schemas.data import GEOID
from tractline.schemas.declaration import Column, declare_table

_FLOAT_MAX = sys.float_info.max
MODEL = Column("model", "VARCHAR", "The model's name in the project file.", "all")
ESTIMATOR = Column(
    "estimator",
    "VARCHAR",
    "How it was fitted, such as ols or lag. A panel model's, such as panel_ols, has a null vintage.",
    "all",
)
REGIME = Column("regime", "VARCHAR", "The group of tracts that this row is for. Null for all of them.")
TERM = Column("term", "VARCHAR", "The term as in the formula, or Intercept, W_<term>, rho or lambda.", "all")
ESTIMATE = Column("estimate", "DOUBLE", "The coefficient.", "all", -_FLOAT_MAX, _FLOAT_MAX)
STD_ERROR = Column("std_error", "DOUBLE", "The coefficient's standard error.", "all", 0, _FLOAT_MAX)
INTERVAL = (
    Column("low", "DOUBLE", "The lower bound of the 95% interval of estimate. Null without a standard error."),
    Column("high", "DOUBLE", "Its upper bound."),
)
_FIT = (MODEL, ESTIMATOR, REGIME)
_STATISTIC = Column("statistic", "DOUBLE", "Estimate over standard error: t for least squares, z for the others.")
_P_VALUE = Column(
    "p_value", "DOUBLE", "Two-sided p-value. With rho or lambda, it is corrected for a small sample.", low=0, high=1
)
_PERCENT = Column(
    "percent_effect",
    "DOUBLE",
    "Percent change in a rate or logged outcome, for 1% of a logged term or else a unit.",
)

COEFFICIENTS = declare_table(
    "coefficients",
    "One term of one fitted model.",
    *_FIT,
    TERM,
    ESTIMATE,
    replace(STD_ERROR, description="Its standard error. Null after selection or shrinkage.", filled="any"),
    _STATISTIC,
    _P_VALUE,
    Column("vif", "DOUBLE", "Variance inflation factor, for ols, slx and stepwise without pooled regimes."),
    _PERCENT,
    Column(
        "survey_std_error",
        "DOUBLE",
        "The estimate's standard deviation over replicates of the survey. Null without margins of error, and "
        "for estimators other than ols, slx, lag, error, durbin and durbin_error.",
    ),
    Column("replicate_mean", "DOUBLE", "Its mean over the replicates, which contain the survey noise twice."),
    Column("estimate_corrected", "DOUBLE", "The estimate corrected for survey noise, where that is identified."),
    Column("attenuation", "DOUBLE", "1 - estimate / estimate_corrected. Negative if survey noise inflates estimate."),
    Column("corrected_low", "DOUBLE", "The lower bound of the 95% interval of estimate_corrected."),
    Column("corrected_high", "DOUBLE", "Its upper bound."),
    *INTERVAL,
    Column("rate_ratio", "DOUBLE", "exp(estimate) of a slope in a model of rates. exp(low) and exp(high) bound it."),
    Column("odds_ratio", "DOUBLE", "The same for binomial, whose coefficients are log odds."),
    Column("dollar_year", "INTEGER", "The year of the dollars that estimate depends on. Null if it depends on none."),
    Column(
        "dollar_power",
        "DOUBLE",
        "For prices that are f times those of dollar_year, multiply estimate by f to this power. Null if no factor "
        "converts it.",
    ),
    key=("estimator", "regime", "term"),
    may_be_empty=True,
)

MODEL_STATISTICS = declare_table(
    "model_statistics",
    "One measure of fit, or one test, of one fitted model.",
    *_FIT,
    Column("statistic", "VARCHAR", "Its name, such as n, r2, aic, moran_i or lm_lag.", "all"),
    Column("value", "DOUBLE", "Its value.", "all", -_FLOAT_MAX, _FLOAT_MAX),
    Column("p_value", "DOUBLE", "The test's p-value. Null for a measure that is not a test.", low=0, high=1),
    key=("estimator", "regime", "statistic"),
)

MODEL_COMPARISON = declare_table(
    "model_comparison",
    "One estimator of a model, compared with the others on the same rows. A measure that it lacks is null.",
    *_FIT,
    Column("n", "INTEGER", "The number of rows."),
    Column("parameters", "DOUBLE", "The parameters that AIC counts, the error variance among them."),
    Column("r2", "DOUBLE", "R2, or for a spatial model the squared correlation of outcome and prediction."),
    Column("rmse", "DOUBLE", "Root mean square of the residuals."),
    Column("log_likelihood", "DOUBLE", "The log-likelihood."),
    Column("aic", "DOUBLE", "Akaike's criterion. Lower is better."),
    Column("delta_aic", "DOUBLE", "AIC minus the lowest among the model's estimators with the same likelihood."),
    Column("aicc", "DOUBLE", "AIC, corrected for a small sample."),
    Column("bic", "DOUBLE", "Schwarz's criterion."),
    Column("moran_i", "DOUBLE", "Moran's I of the residuals."),
    Column("cv_rmse", "DOUBLE", "The error of prediction in random folds, where folds is set."),
    Column("spatial_cv_rmse", "DOUBLE", "The same in spatial blocks."),
    Column("suggested", "VARCHAR", "The estimator that the LM tests on the OLS residuals suggest: ols, lag or error."),
    Column("reason", "VARCHAR", "The reason for that suggestion."),
    Column("likelihood", "VARCHAR", "normal, censored or count. Criteria compare only within one. Null without any."),
    Column(
        "centered_r2",
        "DOUBLE",
        "1 - squared residuals / squared deviations from the mean: one definition for every estimator, with or without "
        "an intercept. With an exposure, it is of the rates, weighted by the exposure. It can be negative.",
    ),
    key=("estimator", "regime"),
)

MODEL_TESTS = declare_table(
    "model_tests",
    "One test of a fitted model against a special case of it.",
    *_FIT,
    Column("test", "VARCHAR", "anova (sequential), chow, f or likelihood_ratio.", "all"),
    Column("term", "VARCHAR", "The term that is tested. Null for a joint test."),
    Column("against", "VARCHAR", "The special case: another estimator, a nested formula, or no regimes."),
    Column("df", "DOUBLE", "The number of restrictions."),
    Column("df_residual", "DOUBLE", "The denominator's degrees of freedom, for anova and f."),
    Column("sum_of_squares", "DOUBLE", "The decrease in the residual sum of squares, for anova and f."),
    Column("statistic", "DOUBLE", "F for anova and f; chi-square for the others.", "all"),
    Column("p_value", "DOUBLE", "Its p-value. Null where the standard test is invalid.", low=0, high=1),
    Column("note", "VARCHAR", "Why the p-value is null."),
    key=("estimator", "regime", "test", "term", "against"),
    may_be_empty=True,
)

RESIDUALS = declare_table(
    "residuals",
    "One tract in one fitted model.",
    *_FIT,
    GEOID,
    Column("observed", "DOUBLE", "The outcome, as the formula transforms it."),
    Column("fitted", "DOUBLE", "The fitted value. In a spatial model, it uses the neighbors' outcomes."),
    Column("residual", "DOUBLE", "Observed minus fitted.", "all"),
    Column(
        "standardized_residual",
        "DOUBLE",
        "residual over its standard deviation, leverage-adjusted in least squares. Null at leverage 1.",
    ),
    key=("estimator", "geoid"),
)

IMPACTS = declare_table(
    "impacts",
    "One mean effect of a unit of one term, in a model with spillovers.",
    *_FIT,
    replace(TERM, description="The term as in the formula."),
    Column("effect", "VARCHAR", "direct (on the tract itself), indirect (on all others) or total.", "all"),
    replace(ESTIMATE, description="The change in the outcome."),
    replace(STD_ERROR, description="Its standard error, by the delta method. 0 where the model rules the effect out."),
    _STATISTIC,
    _P_VALUE,
    _PERCENT,
    *INTERVAL,
    key=("estimator", "regime", "term", "effect"),
    may_be_empty=True,
)

MARGINAL_EFFECTS = declare_table(
    "marginal_effects",
    "The average effect of one variable in one fitted model, through all of its terms and spillovers.",
    *_FIT,
    Column("variable", "VARCHAR", "A numeric variable of the formula that is in no category or comparison.", "all"),
    replace(
        ESTIMATE, description="The mean change per unit of it, in the outcome as written, its log rate or log odds."
    ),
    replace(STD_ERROR, description="Its standard error, which allows for spatial dependence.", filled="any"),
    *INTERVAL,
    replace(_P_VALUE, description="Its two-sided p-value."),
    Column("method", "VARCHAR", "block_jackknife, posterior, or none where there is no valid standard error.", "all"),
    Column("positive_share", "DOUBLE", "The share of tracts in which the slope is above 0.", low=0, high=1),
    key=("estimator", "regime", "variable"),
    may_be_empty=True,
)

SCENARIOS = declare_table(
    "scenarios",
    "The predicted change in one tract under one scenario.",
    MODEL,
    ESTIMATOR,
    Column("scenario", "VARCHAR", "The scenario's name in the project file.", "all"),
    GEOID,
    Column("changed", "BOOLEAN", "Whether the scenario sets this tract's own variables."),
    Column("change", "DOUBLE", "The change in the outcome, spillovers included.", "all"),
    replace(_PERCENT, name="percent_change", description="The same in percent, where the outcome is logged."),
    key=("estimator", "scenario", "geoid"),
    may_be_empty=True,
)

STEPWISE_PATH = declare_table(
    "stepwise_path",
    "One move that a stepwise search evaluated.",
    *_FIT,
    Column("step", "INTEGER", "From 1.", "all"),
    Column("action", "VARCHAR", "drop or add a term, or keep the model as it is, which ends the search.", "all"),
    Column("term", "VARCHAR", "The term to drop or add."),
    Column("coefficients", "INTEGER", "The number of coefficients after the move."),
    Column("rss", "DOUBLE", "The residual sum of squares after the move."),
    Column("aic", "DOUBLE", "AIC after the move.", "all"),
    Column("chosen", "BOOLEAN", "Whether the search made this move."),
    key=("regime", "step", "action", "term"),
)

COMPONENT_COEFFICIENTS = declare_table(
    "component_coefficients",
    "One principal component of the terms, as a predictor in pcr.",
    *_FIT,
    Column("component", "INTEGER", "From 1, by descending variance.", "all"),
    ESTIMATE,
    STD_ERROR,
    _STATISTIC,
    _P_VALUE,
    *INTERVAL,
    key=("regime", "component"),
)

CORRELOGRAM = declare_table(
    "correlogram",
    "The correlation of a model's residuals with those of their k nearest neighbors.",
    MODEL,
    ESTIMATOR,
    Column("k", "INTEGER", "The number of nearest neighbors.", "all"),
    Column("correlation", "DOUBLE", "Of each residual with the mean of its neighbors'.", "all"),
    Column("null_mean", "DOUBLE", "The mean correlation over 199 permutations of the residuals."),
    Column("null_low", "DOUBLE", "Their 2.5th percentile."),
    Column("null_high", "DOUBLE", "Their 97.5th percentile."),
    key=("estimator", "k"),
)

RESIDUAL_GROUPS = declare_table(
    "residual_groups",
    "One group's residuals, against those of all other tracts.",
    MODEL,
    ESTIMATOR,
    Column("variable", "VARCHAR", "The grouping expression, as written in residuals_by.", "all"),
    Column("level", "VARCHAR", "Its value in this group.", "all"),
    Column("n", "INTEGER", "The group's number of rows."),
    Column("mean", "DOUBLE", "Their mean residual."),
    Column("difference", "DOUBLE", "That mean minus the other tracts'."),
    Column("t", "DOUBLE", "Student's t for the difference.", "all"),
    replace(_P_VALUE, description="Two-sided p-value of t. Null for smoothed rates."),
    Column("adjusted_p_value", "DOUBLE", "The same, adjusted for false discoveries among the variable's groups."),
    Column("permutation_p_value", "DOUBLE", "Two-sided p-value of the difference, from 999 permutations."),
    key=("estimator", "variable", "level"),
)

SMOOTHED_RATES = declare_table(
    "smoothed_rates",
    "One tract's rate, smoothed by bym2 or empirical_bayes.",
    MODEL,
    ESTIMATOR,
    GEOID,
    Column("observed", "DOUBLE", "The tract's count.", "all", 0),
    Column("exposure", "DOUBLE", "Its exposure, such as its population. 1 if the model has none.", "all", 0),
    Column("rate", "DOUBLE", "The posterior mean of the count per unit of exposure.", "all", 0, _FLOAT_MAX),
    Column("low", "DOUBLE", "The lower bound of the rate's 95% credible interval.", "all", 0, _FLOAT_MAX),
    Column("high", "DOUBLE", "Its upper bound.", "all", 0, _FLOAT_MAX),
    Column(
        "exceedance_probability",
        "DOUBLE",
        "The posterior probability that the rate exceeds the region's: the sum of observed over the sum of exposure.",
        "all",
        0,
        1,
    ),
    replace(REGIME, description="The regime, if each is fitted separately. Its rate then stands for the region's."),
    key=("estimator", "geoid"),
)

TABLES = (
    COEFFICIENTS,
    MODEL_STATISTICS,
    MODEL_COMPARISON,
    MODEL_TESTS,
    RESIDUALS,
    IMPACTS,
    MARGINAL_EFFECTS,
    SCENARIOS,
    STEPWISE_PATH,
    COMPONENT_COEFFICIENTS,
    CORRELOGRAM,
    RESIDUAL_GROUPS,
    SMOOTHED_RATES,
)
