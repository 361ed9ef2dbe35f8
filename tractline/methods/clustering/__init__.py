"""Clusters of tracts: typologies, which ignore location, and regions, which are contiguous."""

from typing import NamedTuple


class ClusteringMethod(NamedTuple):
    """The traits of a method, which validate a project file without NumPy. Its functions are in `registry`.

    Attributes
    ----------
    criterion : str
        The column of the fit table whose maximum selects k from a range.
    makes_regions : bool
        Whether its clusters are contiguous.
    takes_counts : bool
        Whether its variables are counts of groups.
    merges : bool
        Whether it is agglomerative, and so has a merge tree.
    stability : bool
        Whether it measures the stability of its clusters under survey error.
    """

    criterion: str
    makes_regions: bool = False
    takes_counts: bool = False
    merges: bool = False
    stability: bool = False


CLUSTERING_METHODS = {
    "kmeans": ClusteringMethod("silhouette", stability=True),
    "ward": ClusteringMethod("silhouette", merges=True),
    "skater": ClusteringMethod("pseudo_f", makes_regions=True),
    "constrained_ward": ClusteringMethod("pseudo_f", makes_regions=True, merges=True),
    "spectral": ClusteringMethod("gap", makes_regions=True, takes_counts=True),
    "information": ClusteringMethod("pseudo_f", makes_regions=True, takes_counts=True, merges=True),
}
