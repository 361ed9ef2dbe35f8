"""Tables of clusters."""

from tractline.schemas.data import GEOID
from tractline.schemas.declaration import Column, declare_table

_CLUSTERING = Column("clustering", "VARCHAR", "The clustering's name in the project file.", "all")
_CLUSTER = Column("cluster", "INTEGER", "From 1, for the cluster with the most tracts, to k.", "all", 1)
_KEPT = Column("kept", "DOUBLE", "Between-cluster sum of squares; for spectral and information, M in nats.", low=0)
_KEPT_SHARE = Column("kept_share", "DOUBLE", "kept, as a share of the variation between all the tracts.", "all", 0, 1)

CLUSTERS = declare_table(
    "clusters",
    "One tract's cluster in one clustering.",
    _CLUSTERING,
    GEOID,
    _CLUSTER,
    Column("stability", "DOUBLE", "The share of survey replicates that keep its cluster. For kmeans with margins."),
    Column("runner_up", "INTEGER", "The other cluster that it most often falls in. Null if it never moves."),
    key=("geoid",),
)

CLUSTER_SUMMARIES = declare_table(
    "cluster_summaries",
    "One cluster, with its label, size and geometry.",
    _CLUSTERING,
    _CLUSTER,
    Column("label", "VARCHAR", "A text summary of its profile.", "all"),
    Column("tracts", "INTEGER", "The number of its tracts.", low=1),
    Column("population", "DOUBLE", "Its population. Null unless the clustering reads a population or counts."),
    Column("stability", "DOUBLE", "The mean stability of its tracts."),
    Column("geometry", "GEOMETRY", "A region's tracts as one shape, in EPSG:4326. Null for a typology."),
    key=("cluster",),
)

CLUSTER_PROFILES = declare_table(
    "cluster_profiles",
    "One variable in one cluster. Counts of groups are given as shares, from 0 to 1.",
    _CLUSTERING,
    _CLUSTER,
    Column("variable", "VARCHAR", "The variable's name in the project file."),
    Column("mean", "DOUBLE", "The mean of its tracts; for a group, its share of the cluster's people.", "all"),
    Column("median", "DOUBLE", "The median of its tracts."),
    Column("region_mean", "DOUBLE", "The same mean, over all the clusters."),
    Column("z_score", "DOUBLE", "mean minus region_mean, in standard deviations of the tracts.", "all"),
    key=("cluster", "variable"),
)

CLUSTER_FIT = declare_table(
    "cluster_fit",
    "The fit of one number of clusters that was tried.",
    _CLUSTERING,
    Column("k", "INTEGER", "The number of clusters."),
    Column("chosen", "BOOLEAN", "True for the k of the other tables."),
    _KEPT,
    Column("lost", "DOUBLE", "The variation within the clusters, in the units of kept."),
    _KEPT_SHARE,
    Column("pseudo_f", "DOUBLE", "kept / (k - 1) over lost / (n - k). Null where nothing is lost."),
    Column("silhouette", "DOUBLE", "The mean silhouette width, of at most 2,000 tracts drawn at random."),
    Column("gap", "DOUBLE", "For spectral, the gap after the k-th eigenvalue, as in information_spectrum."),
    key=("k",),
)

CLUSTER_MERGES = declare_table(
    "cluster_merges",
    "One merge of two clusters, in the tree of ward, constrained_ward or information.",
    _CLUSTERING,
    Column("k", "INTEGER", "The number of clusters left after it."),
    Column("geoid", "VARCHAR", "The lowest geoid in one of the two clusters, and so in the merged one.", "all"),
    Column("absorbed", "VARCHAR", "The lowest geoid in the other.", "all"),
    Column("loss", "DOUBLE", "The variation that the merge loses, in the units of kept.", "all", 0),
    _KEPT,
    _KEPT_SHARE,
    key=("k",),
)

TABLES = (CLUSTERS, CLUSTER_SUMMARIES, CLUSTER_PROFILES, CLUSTER_FIT, CLUSTER_MERGES)
