"""Tables of change between vintages. Each geoid is a tract of the panel's target vintage."""

from dataclasses import replace

from tractline.schemas.clusters import CLUSTER_FIT, CLUSTER_PROFILES
from tractline.schemas.data import ANALYSIS, EXCLUSIONS, GEOID, VARIABLE
from tractline.schemas.declaration import Column, declare_table

_FROM_VINTAGE = Column("from_vintage", "INTEGER", "The earlier vintage. vintage is the later one.", "all")
_TRACT_VINTAGE = Column("tract_vintage", "INTEGER", "The vintage of the tract that geoid identifies.", "all")
_CLUSTERING = Column("clustering", "VARCHAR", "The name of the [transitions] section.", "all")
_CLUSTER = Column("cluster", "INTEGER", "From 1 to k. A number means the same in every vintage.", "all", 1)

#: Across vintages, a tract may be excluded once in each.
PANEL_EXCLUSIONS = replace(EXCLUSIONS, key=("vintage", "geoid"))

PANEL = declare_table(
    "panel",
    "One variable of one vintage, on one tract of the panel's target vintage.",
    _TRACT_VINTAGE,
    GEOID,
    VARIABLE,
    Column("estimate", "DOUBLE", "The value. Null where it is suppressed or undefined."),
    Column("moe", "DOUBLE", "The 90% margin of survey error. It excludes interpolation error.", low=0),
    Column(
        "method",
        "VARCHAR",
        "unchanged (the tract's own value), apportioned (a count), recomputed (from apportioned counts), "
        "averaged (a median, mean or rate of the tracts that it was part of, or a value computed from one), "
        "unknown (null, because the variable's kind is unknown), or relative (null, because it is a rank).",
        "all",
    ),
    Column("approximate", "BOOLEAN", "True where it is averaged, or depends on a divided or partial tract."),
    Column("censored", "BOOLEAN", "True where it depends on the bound of an open-ended bracket."),
    Column("dollar_year", "INTEGER", "The year whose dollars it is in, or is computed from. Null if not money."),
    key=("vintage", "geoid", "variable"),
    may_be_empty=True,
)

CROSSWALK = declare_table(
    "crosswalk",
    "One part of one vintage's tract, and the panel's tract that it is allocated to.",
    _TRACT_VINTAGE,
    Column("source_geoid", "VARCHAR", "The tract of this row's vintage.", "all"),
    GEOID,
    Column(
        "share", "DOUBLE", "The part of the source's counts. They sum to under 1 if it is partly outside.", "all", 0, 1
    ),
    Column("basis", "VARCHAR", "The basis of the share: unchanged, area, population or crosswalk.", "all"),
    Column("partial", "BOOLEAN", "True if geoid is partly outside the region of this row's vintage."),
    key=("vintage", "source_geoid", "geoid"),
)

CHANGE = declare_table(
    "change",
    "One variable's change in one tract of the panel, from one vintage to the next, or from the first to the last.",
    _FROM_VINTAGE,
    GEOID,
    VARIABLE,
    Column(
        "difference",
        "DOUBLE",
        "The later value minus the earlier. Null if either is null, censored or of a dollar bracket.",
    ),
    Column("moe", "DOUBLE", "The 90% margin of the difference, allowing for shared survey years.", low=0),
    Column("significant", "BOOLEAN", "Whether |difference| > moe. Null where untested_reason is not."),
    Column("p_value", "DOUBLE", "Two-sided, for this one test.", low=0, high=1),
    Column(
        "q_value",
        "DOUBLE",
        "p_value, adjusted for the false discovery rate over the map, and for heavy tails if survey years are shared.",
        low=0,
        high=1,
    ),
    Column("approximate", "BOOLEAN", "True where either value is approximate."),
    Column("from_estimate", "DOUBLE", "The earlier value."),
    Column("estimate", "DOUBLE", "The later value."),
    Column("comparison_area", "VARCHAR", "For a redrawn tract, its area in the set comparison of area_change."),
    Column(
        "untested_reason",
        "VARCHAR",
        "Why there is no test: unknown kind, censored, missing value, nominal dollars, approximate, "
        "boundary changed or no margin.",
    ),
    key=("vintage", "from_vintage", "geoid", "variable"),
    may_be_empty=True,
)

SEGREGATION_CHANGE = declare_table(
    "segregation_change",
    "The change in M on unchanged tracts and comparison areas, in nats, with the five parts that sum to it.",
    Column("analysis", "VARCHAR", "The name of the segregation analysis.", "all"),
    _FROM_VINTAGE,
    Column("groups", "VARCHAR", "The groups, joined by commas in the project file's order.", "all"),
    Column("m_from", "DOUBLE", "M in the earlier vintage.", "all", 0),
    Column("m_to", "DOUBLE", "M in the later vintage.", "all", 0),
    Column("difference", "DOUBLE", "m_to minus m_from.", "all"),
    Column("group_marginal", "DOUBLE", "The part due to the region's mix of groups.", "all"),
    Column("unit_marginal", "DOUBLE", "The part due to the tracts' sizes.", "all"),
    Column("structural", "DOUBLE", "The part due to residential structure, at fixed mix and sizes.", "all"),
    Column("additions", "DOUBLE", "The part due to tracts or groups with people only in the later vintage.", "all"),
    Column("removals", "DOUBLE", "The part due to those with people only in the earlier one.", "all"),
    key=("analysis", "vintage", "from_vintage"),
    may_be_empty=True,
)

INDEX_CHANGE = declare_table(
    "index_change",
    "The change in one aspatial segregation index, on unchanged tracts and comparison areas.",
    Column("analysis", "VARCHAR", "The name of the segregation analysis.", "all"),
    _FROM_VINTAGE,
    Column("measure", "VARCHAR", "The index, as in segregation.", "all"),
    Column("groups", "VARCHAR", "Its groups, as in segregation.", "all"),
    Column("from_value", "DOUBLE", "The index in the earlier vintage."),
    Column("value", "DOUBLE", "The index in the later vintage."),
    Column("difference", "DOUBLE", "value minus from_value."),
    Column("difference_corrected", "DOUBLE", "The difference corrected for survey noise. Null without margins."),
    Column("low", "DOUBLE", "The lower bound of the true change's 90% interval."),
    Column("high", "DOUBLE", "The upper bound of the true change's 90% interval."),
    Column("significant", "BOOLEAN", "Whether the interval excludes 0. Null without margins."),
    key=("analysis", "vintage", "from_vintage", "measure", "groups"),
    may_be_empty=True,
)

SPACE_TIME_METRIC = declare_table(
    "space_time_metric",
    "One tract's 3 x 3 metric tensor in one vintage: how fast the mix of groups changes in space and in time.",
    ANALYSIS,
    GEOID,
    Column("divergence", "VARCHAR", "kl, euclidean or cumulative.", "all"),
    Column("g_xx", "DOUBLE", "The entry for the projection's x axis (east), per km2."),
    Column("g_xy", "DOUBLE", "The entry for x and y, per km2."),
    Column("g_yy", "DOUBLE", "The entry for the y axis (north), per km2."),
    Column("g_xt", "DOUBLE", "The entry for x and time, per km and year."),
    Column("g_yt", "DOUBLE", "The entry for y and time, per km and year."),
    Column("g_tt", "DOUBLE", "The temporal part, per year squared. High where the mix changes fast.", "all", 0),
    Column("trace", "DOUBLE", "The spatial part, g_xx + g_yy. High along a border between groups.", "all", 0),
    Column("volume", "DOUBLE", "The square root of the determinant of the spatial entries.", "all", 0),
    key=("vintage", "geoid", "divergence"),
    may_be_empty=True,
)

PANEL_CLUSTERS = declare_table(
    "panel_clusters",
    "One tract's cluster in one vintage, from one clustering of all the vintages together.",
    _CLUSTERING,
    GEOID,
    _CLUSTER,
    Column("label", "VARCHAR", "A text summary of the cluster's profile.", "all"),
    key=("vintage", "geoid"),
)

TRANSITIONS = declare_table(
    "transitions",
    "One cell of a transition matrix: the tracts that went from one cluster to another between two vintages.",
    _CLUSTERING,
    _FROM_VINTAGE,
    Column("from_cluster", "INTEGER", "Their cluster in the earlier vintage.", "all", 1),
    replace(_CLUSTER, description="Their cluster in the later vintage."),
    Column("tracts", "INTEGER", "The number of those tracts.", "all", 0),
    Column("share", "DOUBLE", "Their share of from_cluster's tracts. Null where it had none.", low=0, high=1),
    Column(
        "noise_share",
        "DOUBLE",
        "The share of from_cluster's tracts that survey noise alone would put in this cell, with no true change. "
        "Null without margins, for regions, and with components.",
        low=0,
        high=1,
    ),
    key=("vintage", "from_vintage", "from_cluster", "cluster"),
)

PANEL_CLUSTER_PROFILES = replace(
    CLUSTER_PROFILES,
    name="panel_cluster_profiles",
    description="One variable in one cluster of panel_clusters, over all the vintages. vintage is the latest.",
)

PANEL_CLUSTER_FIT = replace(
    CLUSTER_FIT,
    name="panel_cluster_fit",
    description="The fit of one number of clusters to all the vintages together. vintage is the latest.",
)

TABLES = (
    PANEL,
    CROSSWALK,
    CHANGE,
    SEGREGATION_CHANGE,
    INDEX_CHANGE,
    SPACE_TIME_METRIC,
    PANEL_CLUSTERS,
    TRANSITIONS,
    PANEL_CLUSTER_PROFILES,
    PANEL_CLUSTER_FIT,
)
