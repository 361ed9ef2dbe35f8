"""The result of a clustering, and its tables."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import geopandas as gpd
import numpy as np
import pandas as pd

from tractline.census.margins import FloatArray
from tractline.methods.clustering import description
from tractline.methods.clustering.fit import ClusterScorer
from tractline.methods.clustering.problem import Solution
from tractline.methods.connectivity import ConnectedGraph


@dataclass(frozen=True)
class Clustering:
    """The result of `cluster`. Its tables are computed on first access.

    Attributes
    ----------
    clusters : DataFrame
        `geoid` and `cluster`; with a survey, also `stability` and `runner_up`.
    summaries : DataFrame
        Each cluster's label and size. For regions with geometry, a GeoDataFrame of their dissolved boundaries.
    profiles : DataFrame
        Each variable's mean, median and z-score in each cluster.
    fit : DataFrame
        The scores of each k that was tried, and which was `chosen`.
    merges : DataFrame
        The merge tree of an agglomerative method; otherwise empty.
    exclusions : DataFrame
        The `geoid` and `reason` of each excluded row.
    notes : list of str
        Messages about the input, the choice of k and the chosen solution.
    variables : DataFrame
        The rows used, in their original units.
    population : ndarray or None
        The population of each row used, if known.
    graph : ConnectedGraph or None
        The graph on which regions are contiguous; None for a typology.
    solutions : list of Solution
        One for each feasible k. `chosen` has the highest `criterion`.
    scorer : ClusterScorer
        Computes `fit` and `merges`.
    criterion : str
        The column of `fit` that selects k.
    input_notes : list of str
        Messages about dropped variables, components, infeasible values of k and added edges.
    stability : callable or None
        Maps labels to `stability` and `runner_up`, if the method and the margins allow it.
    """

    variables: pd.DataFrame
    population: FloatArray | None
    graph: ConnectedGraph | None
    scorer: ClusterScorer
    criterion: str
    solutions: list[Solution]
    exclusions: pd.DataFrame
    input_notes: list[str]
    stability: Callable[[np.ndarray], pd.DataFrame] | None = None

    @cached_property
    def chosen(self) -> Solution:
        if len(self.solutions) == 1:
            return self.solutions[0]
        return self.solutions[int(self._scores[self.criterion].fillna(-np.inf).argmax())]

    @property
    def notes(self) -> list[str]:
        k, first, last = self.chosen.k, self.solutions[0].k, self.solutions[-1].k
        choice = [f"Chose k = {k}, which has the highest {self.criterion} from {first} to {last}."]
        return [*self.input_notes, *(choice if first != last else []), *self.chosen.notes]

    @cached_property
    def clusters(self) -> pd.DataFrame:
        """`geoid` and `cluster`; with a survey, `stability` and `runner_up` too."""
        table = pd.DataFrame({"geoid": self.variables.index, "cluster": self._labels + 1})
        return table.join(self.stability(self._labels)) if self.stability else table

    @cached_property
    def profiles(self) -> pd.DataFrame:
        return description.build_profile_table(self.variables, self._labels, self.scorer.of_counts)

    @cached_property
    def summaries(self) -> pd.DataFrame:
        """Each cluster's label and size; for regions with geometry, a GeoDataFrame."""
        table = pd.DataFrame({"cluster": np.arange(self.chosen.k) + 1})
        table["label"] = description.build_cluster_labels(self.profiles, self.scorer.of_counts)
        table["tracts"] = np.bincount(self._labels)
        table["population"] = np.nan if self.population is None else np.bincount(self._labels, self.population)
        if "stability" in self.clusters:
            table["stability"] = self.clusters.groupby("cluster")["stability"].mean().to_numpy()
        if self.graph is None or not (weights := self.graph.weights).has_geometry:
            return table
        return gpd.GeoDataFrame(table, geometry=description.dissolve_regions(weights.geometries, self._labels))

    @cached_property
    def fit(self) -> pd.DataFrame:
        """The scores of each k that was tried."""
        return self._scores.replace(np.inf, np.nan).assign(chosen=self._scores["k"] == self.chosen.k)

    @cached_property
    def merges(self) -> pd.DataFrame:
        """The merge tree of an agglomerative method; otherwise empty."""
        tree = self.chosen.tree
        return self.scorer.build_merge_table(tree, self.variables.index) if tree else pd.DataFrame()

    @cached_property
    def _scores(self) -> pd.DataFrame:
        return self.scorer.to_table(self.solutions)

    @cached_property
    def _labels(self) -> np.ndarray:
        """Labels from 0 by decreasing cluster size. Ties are broken by each cluster's first row."""
        _, first_rows, sizes = np.unique(self.chosen.labels, return_index=True, return_counts=True)
        return np.argsort(np.lexsort((first_rows, -sizes)))[self.chosen.labels]
