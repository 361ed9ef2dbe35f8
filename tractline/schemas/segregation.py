"""Tables of segregation."""

from tractline.schemas.data import ANALYSIS, GEOID
from tractline.schemas.declaration import Column, declare_table

_NEEDS_MARGINS = "Null without margins of error, and for the means of the information metric."

SEGREGATION = declare_table(
    "segregation",
    "One segregation index for one set of groups.",
    ANALYSIS,
    Column("area", "VARCHAR", "The part of the region that is measured. Null for the whole region."),
    Column("radius_km", "DOUBLE", "The radius of a spatial index. Null for an aspatial one."),
    Column(
        "measure",
        "VARCHAR",
        "dissimilarity, gini, isolation, exposure, entropy, mutual_information (M, in nats) or theil_h (H). "
        "With brackets, rank_order_h. "
        "With sub-areas also population_share, entropy_ratio, and M and H ending in _between and _within. "
        "With the information metric, such as mean_trace_kl and mean_volume_kl.",
        "all",
    ),
    Column(
        "groups",
        "VARCHAR",
        "The groups or brackets, comma-separated, in project file order. Exposure is the first's to the second.",
        "all",
    ),
    Column("value", "DOUBLE", "The index. Null where a group that it needs is absent.", "some"),
    Column("value_corrected", "DOUBLE", f"The index corrected for survey noise. {_NEEDS_MARGINS}"),
    Column("value_if_even", "DOUBLE", f"The index that noise alone would give an even mix. {_NEEDS_MARGINS}"),
    Column("low", "DOUBLE", f"The lower bound of the true index's 90% interval. {_NEEDS_MARGINS}"),
    Column("high", "DOUBLE", f"The upper bound of the true index's 90% interval. {_NEEDS_MARGINS}"),
    Column(
        "determined",
        "BOOLEAN",
        "False where the interval is too wide for the index to be quoted: over 0.2 on the scale of dissimilarity. "
        "Null without an interval.",
    ),
    key=("area", "radius_km", "measure", "groups"),
)

LOCAL_SEGREGATION = declare_table(
    "local_segregation",
    "One tract's segregation and diversity.",
    ANALYSIS,
    GEOID,
    Column("area", "VARCHAR", "The tract's sub-area, where the analysis has them."),
    Column("population", "DOUBLE", "Its population in the listed groups."),
    Column("population_share", "DOUBLE", "Their share of the region's."),
    Column("score", "DOUBLE", "Its mix's divergence from the region's, in nats. The mean over people is M.", "all", 0),
    Column("score_in_area", "DOUBLE", "The same, from its sub-area's mix."),
    Column("entropy", "DOUBLE", "Its diversity, from 0 for one group to 1 for an even mix of all.", "all", 0, 1),
    key=("geoid",),
)

DIVERSITY_GRADIENT = declare_table(
    "diversity_gradient",
    "One point on the LOESS curve of tracts' entropy against distance or travel time.",
    ANALYSIS,
    Column("variable", "VARCHAR", "The variable that holds the distance or time.", "all"),
    Column("distance", "DOUBLE", "Its value, in its own units.", "all"),
    Column("entropy", "DOUBLE", "The curve's height, on the scale of local_segregation.entropy.", "all", 0, 1),
    key=("variable", "distance"),
)

INFORMATION_METRIC = declare_table(
    "information_metric",
    "One tract's metric tensor under one divergence: how fast the mix of groups changes around it.",
    ANALYSIS,
    GEOID,
    Column("divergence", "VARCHAR", "kl, euclidean or cumulative.", "all"),
    Column("g_xx", "DOUBLE", "The entry for the projection's x axis (east), per km2."),
    Column("g_xy", "DOUBLE", "The off-diagonal entry, per km2."),
    Column("g_yy", "DOUBLE", "The entry for the y axis (north), per km2."),
    Column("trace", "DOUBLE", "g_xx + g_yy. High along a border between groups.", "all", 0),
    Column("volume", "DOUBLE", "The square root of the determinant. High where three groups or more meet.", "all", 0),
    key=("geoid", "divergence"),
    may_be_empty=True,
)

INFORMATION_GRAPH = declare_table(
    "information_graph",
    "One edge between neighboring tracts, listed once.",
    ANALYSIS,
    GEOID,
    Column("neighbor", "VARCHAR", "The geoid at the other end, which is the higher of the two.", "all"),
    Column("distance", "DOUBLE", "The Jensen-Shannon distance between their mixes, up to 0.833.", "all", 0, 0.833),
    key=("geoid", "neighbor"),
)

INFORMATION_SPECTRUM = declare_table(
    "information_spectrum",
    "One of the 30 smallest eigenvalues of the information graph's Laplacian.",
    ANALYSIS,
    Column("k", "INTEGER", "Its rank, from 1 for the smallest."),
    Column("eigenvalue", "DOUBLE", "The eigenvalue of the random-walk Laplacian.", "all", 0),
    Column("gap", "DOUBLE", "(next - eigenvalue) / next; for paths, the drop in log(1 - eigenvalue)."),
    Column("gap_rank", "INTEGER", "1 for the widest gap from k = 2 on. A wide gap suggests k regions."),
    key=("k",),
)

TABLES = (
    SEGREGATION,
    LOCAL_SEGREGATION,
    DIVERSITY_GRADIENT,
    INFORMATION_METRIC,
    INFORMATION_GRAPH,
    INFORMATION_SPECTRUM,
)
