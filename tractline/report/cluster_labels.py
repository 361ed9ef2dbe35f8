"""The description of each cluster, in the words of its variables' labels."""

from functools import lru_cache

import pandas as pd

from tractline.methods.clustering import CLUSTERING_METHODS
from tractline.methods.clustering.description import build_cluster_labels
from tractline.report.labels import Labels
from tractline.report.records import Record, list_distinct


def describe_clusters(profiles: list[Record], method: str, labels: Labels) -> dict[int, str]:
    """Return each cluster's description by its number. `profiles` has one clustering's rows of a table of profiles.

    It names the same variables as the stored `label`, which is built from their names in the project file.
    """
    of_counts = CLUSTERING_METHODS[method].takes_counts

    def format_subject(name: str) -> str:
        if of_counts:
            return labels.get_label(name)
        # The stored label has plain words for the catalog's names, such as "more renters", but no capitals.
        phrase = labels.format_term_phrase(name).removeprefix("the ")
        return name if labels.is_catalog_label(name) and phrase.islower() else phrase

    subjects = {name: format_subject(name) for name in list_distinct(profiles, "variable")}
    rows = tuple((row["cluster"], subjects[row["variable"]], row["mean"], row["z_score"]) for row in profiles)
    return dict(enumerate(_build_descriptions(rows, of_counts), 1))


@lru_cache(16)  # A page shows one clustering's descriptions in several sections.
def _build_descriptions(rows: tuple[tuple[int, str, float, float], ...], of_counts: bool) -> list[str]:
    return build_cluster_labels(pd.DataFrame(rows, columns=["cluster", "variable", "mean", "z_score"]), of_counts)
