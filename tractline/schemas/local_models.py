"""Tables of geographically weighted models."""

from dataclasses import replace

from tractline.schemas.data import GEOID
from tractline.schemas.declaration import Column, declare_table
from tractline.schemas.regression import ESTIMATE, ESTIMATOR, MODEL, STD_ERROR, TERM

_BANDWIDTH = Column("bandwidth", "DOUBLE", "Neighbors, including the tract, if adaptive; else meters.", "all", 0)
_WITHIN_AICC = "of the bandwidths tried whose AICc is at most 2 above that of the chosen one."

LOCAL_COEFFICIENTS = declare_table(
    "local_coefficients",
    "One term of a local model in one tract.",
    *(MODEL, ESTIMATOR, GEOID, TERM, ESTIMATE, STD_ERROR),
    Column("statistic", "DOUBLE", "estimate over adjusted_std_error."),
    Column("p_value", "DOUBLE", "Two-sided, and not corrected for multiple testing."),
    Column("significant", "BOOLEAN", "Whether it differs from zero at 5%, once corrected for multiple testing."),
    Column(
        "vif", "DOUBLE", "The term's variance inflation factor around the tract. Null for Poisson and binomial models."
    ),
    Column("adjusted_std_error", "DOUBLE", "std_error, allowing for spatially autocorrelated errors.", low=0),
    key=("estimator", "geoid", "term"),
)

LOCAL_FITS = declare_table(
    "local_fits",
    "The fit of a local model in one tract. The last four columns are for Gaussian gwr.",
    *(MODEL, ESTIMATOR, GEOID),
    Column("fitted", "DOUBLE", "The fitted outcome.", "all"),
    Column("fitted_std_error", "DOUBLE", "Its standard error. Null for Poisson and binomial models."),
    Column("residual", "DOUBLE", "The observed minus the fitted outcome."),
    Column("influence", "DOUBLE", "The weight of the tract's own outcome in its fitted one."),
    Column("local_r2", "DOUBLE", "The share of the outcome's variance around the tract that is explained."),
    Column("cooks_distance", "DOUBLE", "Cook's distance: the change in the fit without the tract."),
    Column("condition_number", "DOUBLE", "Of the weighted predictors, scaled to unit length. Over 30 is high."),
    Column("radius_km", "DOUBLE", "The tract's bandwidth as a distance."),
    key=("estimator", "geoid"),
)

LOCAL_TERMS = declare_table(
    "local_terms",
    "One term of a local model, over all tracts.",
    *(MODEL, ESTIMATOR, TERM, _BANDWIDTH),
    Column("bandwidth_low", "DOUBLE", f"The narrowest {_WITHIN_AICC}"),
    Column("bandwidth_high", "DOUBLE", f"The widest {_WITHIN_AICC}"),
    Column("effective_parameters", "DOUBLE", "The term's share of the model's; an equal one in gwr."),
    Column("corrected_alpha", "DOUBLE", "The level of each tract's test, for 5% over the whole map."),
    Column("critical_value", "DOUBLE", "The absolute statistic that is significant at that level."),
    Column("share_significant", "DOUBLE", "The share of tracts where the statistic reaches it."),
    *(
        Column(name, "DOUBLE", f"The {words} of the local coefficients.")
        for name, words in [
            *(("mean", "mean"), ("minimum", "lowest"), ("q1", "first quartile")),
            *(("median", "median"), ("q3", "third quartile"), ("maximum", "highest")),
        ]
    ),
    key=("estimator", "term"),
)

LOCAL_CORRELATIONS = declare_table(
    "local_correlations",
    "The correlation over the tracts between the local coefficients of two terms.",
    *(MODEL, ESTIMATOR, TERM),
    Column("other", "VARCHAR", "A later term."),
    Column("correlation", "DOUBLE", "Pearson's r. Near 1 or -1, the two effects cannot be separated."),
    may_be_empty=True,
)

LOCAL_TESTS = declare_table(
    "local_tests",
    "One F test of Gaussian gwr against ols.",
    *(MODEL, ESTIMATOR),
    Column("test", "VARCHAR", "bfc02, bfc99, leung_f1, leung_f2, or for one term leung_f3."),
    replace(TERM, description="The term whose variation is tested. Null for the whole model.", filled="any"),
    Column("statistic", "DOUBLE", "The F ratio."),
    Column("df", "DOUBLE", "The numerator's degrees of freedom."),
    Column("df_residual", "DOUBLE", "The denominator's degrees of freedom."),
    Column(
        "p_value", "DOUBLE", "The upper tail; for leung_f1 the lower. Null where the test is invalid.", low=0, high=1
    ),
    Column("estimated", "BOOLEAN", "Whether the degrees of freedom are estimated, as for a large region."),
    Column("note", "VARCHAR", "Why the p-value is null or simulated."),
    may_be_empty=True,
)

BANDWIDTH_SEARCH = declare_table(
    "bandwidth_search",
    "One eligible bandwidth that was tried.",
    *(MODEL, ESTIMATOR),
    replace(TERM, description="For mgwr, the term, in the last sweep. Null for gwr.", filled="any"),
    _BANDWIDTH,
    Column("aicc", "DOUBLE", "The corrected AIC; QAICc for Poisson and binomial models."),
    Column("cv", "DOUBLE", "The mean squared leave-one-out error."),
    Column("trace", "DOUBLE", "The effective number of parameters."),
    Column("chosen", "BOOLEAN", "Whether it is the one used."),
)

TABLES = (LOCAL_COEFFICIENTS, LOCAL_FITS, LOCAL_TERMS, LOCAL_CORRELATIONS, LOCAL_TESTS, BANDWIDTH_SEARCH)
