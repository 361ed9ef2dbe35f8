"""Tables that describe variables."""

from tractline.schemas.data import ANALYSIS, GEOID
from tractline.schemas.declaration import Column, declare_table

_VARIABLE = Column("variable", "VARCHAR", "The variable or expression, as the description lists it.", "all")
_COMPONENT = Column("component", "INTEGER", "From 1, by descending variance.", "all")

SUMMARIES = declare_table(
    "summaries",
    "One variable, over the tracts that have all the variables of a description. Each tract counts once.",
    ANALYSIS,
    _VARIABLE,
    Column("n", "INTEGER", "The number of tracts."),
    Column("zeros", "INTEGER", "The number of tracts with the value 0."),
    Column("mean", "DOUBLE", "The mean.", "all"),
    Column("sd", "DOUBLE", "The standard deviation, with n - 1.", "all"),
    Column("minimum", "DOUBLE", "The minimum."),
    Column("q1", "DOUBLE", "The first quartile."),
    Column("median", "DOUBLE", "The median."),
    Column("q3", "DOUBLE", "The third quartile."),
    Column("maximum", "DOUBLE", "The maximum."),
    Column("moran_i", "DOUBLE", "Global Moran's I. Null for a constant."),
    Column("moran_z", "DOUBLE", "Its z score, under random assignment of the values to the tracts."),
    Column("moran_p_value", "DOUBLE", "Two-sided p-value of the z score.", low=0, high=1),
    key=("variable",),
)

CORRELATIONS = declare_table(
    "correlations",
    "One pair of variables. Each pair is listed in both orders.",
    ANALYSIS,
    _VARIABLE,
    Column("other", "VARCHAR", "The second variable.", "all"),
    Column("pearson", "DOUBLE", "Pearson's correlation.", "all", -1, 1),
    Column("p_value", "DOUBLE", "Its two-sided p-value, at the effective sample size under spatial autocorrelation."),
    Column("spearman", "DOUBLE", "The correlation of the ranks."),
    Column("effective_n", "DOUBLE", "The number of independent tracts that would give pearson the same variance."),
    key=("variable", "other"),
    may_be_empty=True,
)

COMPONENTS = declare_table(
    "components",
    "One principal component of a description's standardized variables.",
    ANALYSIS,
    _COMPONENT,
    Column("variance", "DOUBLE", "The variance of its scores.", "all", 0),
    Column("share", "DOUBLE", "Its share of all the variance."),
    Column("cumulative_share", "DOUBLE", "The share of this component and those before it.", low=0, high=1),
    key=("component",),
)

COMPONENT_LOADINGS = declare_table(
    "component_loadings",
    "One variable's weight in one principal component.",
    ANALYSIS,
    _COMPONENT,
    _VARIABLE,
    Column("loading", "DOUBLE", "A component's squared loadings sum to 1, and its largest is positive.", "all"),
    key=("component", "variable"),
)

COMPONENT_SCORES = declare_table(
    "component_scores",
    "One tract on one principal component.",
    ANALYSIS,
    _COMPONENT,
    GEOID,
    Column("score", "DOUBLE", "Its standardized values times the loadings.", "all"),
    key=("component", "geoid"),
)

HOT_SPOTS = declare_table(
    "hot_spots",
    "One tract's local Moran's I for one variable.",
    ANALYSIS,
    _VARIABLE,
    GEOID,
    Column("z_score", "DOUBLE", "The tract's value, in standard deviations from the mean."),
    Column("neighbor_z_score", "DOUBLE", "The mean of its neighbors' z scores."),
    Column("local_i", "DOUBLE", "Their product. Its mean over the tracts is the global Moran's I.", "all"),
    Column("p_value", "DOUBLE", "Two-sided, by conditional permutation.", "all", 0, 1),
    Column("adjusted_p_value", "DOUBLE", "The same, adjusted for false discoveries (Benjamini-Hochberg)."),
    Column(
        "label",
        "VARCHAR",
        "hot spot (high among high), cold spot, high outlier (high among low) or low outlier, where the adjusted "
        "p-value is at most alpha. Otherwise, not significant.",
    ),
    key=("variable", "geoid"),
    may_be_empty=True,
)

TABLES = (SUMMARIES, CORRELATIONS, COMPONENTS, COMPONENT_LOADINGS, COMPONENT_SCORES, HOT_SPOTS)
