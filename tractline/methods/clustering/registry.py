"""The functions of the methods in `CLUSTERING_METHODS`, keyed by method name."""

from tractline.methods.clustering import kmeans, regions, skater, spectral, ward
from tractline.methods.survey.types import measure_cluster_stability

#: Each takes a `Problem` and values of k, and yields a `Solution` for each feasible k.
CLUSTER_FUNCTIONS = {
    "kmeans": kmeans.cluster_kmeans,
    "ward": ward.cluster_ward,
    "skater": skater.cluster_skater,
    "constrained_ward": regions.cluster_constrained_ward,
    "spectral": spectral.cluster_spectral,
    "information": regions.cluster_information,
}

#: For the methods with the trait `stability`: how often each tract keeps its cluster across survey replicates.
STABILITY_FUNCTIONS = {"kmeans": measure_cluster_stability}
