"""The section on one clustering."""

import numpy as np
import pandas as pd

from tractline.methods.clustering import CLUSTERING_METHODS
from tractline.report import charts, colors
from tractline.report.cluster_labels import describe_clusters
from tractline.report.findings.description import list_cluster_findings
from tractline.report.formatting import capitalize_text, format_list, format_percent
from tractline.report.glossary import format_asset_name, get_clustering_name
from tractline.report.labels import Labels
from tractline.report.page import Figure, Section, build_table
from tractline.report.records import (
    Record,
    drop_null_records,
    filter_records,
    group_records,
    list_columns,
    list_distinct,
    sort_records,
)
from tractline.report.results import Results
from tractline.report.rows import index_by_geoid
from tractline.warehouse.lineage import LineageRecord

#: A dendrogram shows this many of the last merges.
MAX_MERGES = 29


def build_cluster_section(results: Results, record: LineageRecord) -> Section:
    name, rows, method = record.label, results.rows, record.settings["method"]
    members, profiles = rows("clusters", clustering=name), rows.list_records("cluster_profiles", clustering=name)
    variables = format_list(map(results.labels.format_term_phrase, list_distinct(profiles, "variable")))
    lead = f"Groups of similar {results.noun.plural}, by {get_clustering_name(method)}. The variables are {variables}."
    section = Section(format_asset_name(record.asset), lead)
    results.findings.add_findings(section, list_cluster_findings(rows, record))
    assignments = index_by_geoid(members, "cluster")
    descriptions = describe_clusters(profiles, method, results.labels)
    labels = get_cluster_labels(descriptions)
    summaries = sort_records(rows.list_records("cluster_summaries", clustering=name), "cluster")
    summaries = [row | {"label": descriptions[row["cluster"]]} for row in summaries]
    headings = {"cluster": "Cluster", "label": "Description", "tracts": capitalize_text(results.noun.plural)}
    headings |= {"population": "Population", "stability": "Stability"}
    caption = f"Stability is how often a {results.noun.singular} would keep its cluster if the survey were repeated."
    caption = caption if drop_null_records(summaries, "stability") else ""
    table = build_table("Clusters", summaries, headings, caption, collapsed=len(summaries) > 15)
    table.formats = {"Stability": format_percent}
    palette = colors.assign_colors(labels.values())
    cluster_map = results.maps.plot_labels("Clusters", assignments.map(labels), section.title, palette)
    stability, unit = 100 * index_by_geoid(members, "stability"), "percent of simulated surveys in the same cluster"
    stability_map = results.maps.plot_values("Stability", stability, unit, section.title)
    section.add_subsection(
        "",
        table,
        cluster_map,
        plot_profiles(profiles, results.labels),
        _plot_components(results, record, assignments),
        _plot_dendrogram(rows.list_records("cluster_merges", clustering=name), assignments),
        _plot_fit(rows.list_records("cluster_fit", clustering=name)),
        stability_map,
    )
    return section


def get_cluster_labels(descriptions: dict[int, str]) -> dict[int, str]:
    return {cluster: f"{cluster}: {text}" for cluster, text in descriptions.items()}


def plot_profiles(profiles: list[Record], labels: Labels) -> Figure | None:
    if not profiles:
        return None
    by_variable = group_records(sort_records(profiles, "cluster"), "variable")
    scores = [[row["z_score"] for row in rows] for rows in by_variable.values()]
    cells = pd.DataFrame(np.array(scores), list(map(labels.format_term, by_variable)), range(1, len(scores[0]) + 1))
    caption = "Each cluster's mean, in standard deviations from the region's."
    return charts.plot_heatmap("Profiles", cells, caption, limit=2, x="cluster")


def _plot_components(results: Results, record: LineageRecord, assignments: pd.Series) -> Figure | None:
    if model := record.settings["model"]:
        local = results.rows("local_coefficients", model=model, estimator=record.settings["estimator"])
        values = local.pivot(index="geoid", columns="term", values="estimate")
    else:
        values = results.values
    variables = list_distinct(results.rows.list_records("cluster_profiles", clustering=record.label), "variable")
    values = values[[name for name in variables if name in values]].reindex(assignments.index)
    if CLUSTERING_METHODS[record.settings["method"]].takes_counts:
        values = values.div(values.sum(axis=1), axis=0)
    array = values.to_numpy(float, na_value=np.nan)
    is_complete = np.isfinite(array).all(axis=1)
    if not (components := _compute_two_components(array[is_complete])):
        return None
    first, second = map(format_percent, components[1])
    labels = f"component 1 ({first} of the variance)", f"component 2 ({second} of the variance)"
    x, y = (pd.Series(scores, values.index[is_complete]) for scores in components[0].T)
    groups, palette = assignments.astype(str), colors.assign_colors(map(str, range(1, assignments.max() + 1)))
    return charts.plot_scatter("On the first two components", x, y, labels, groups=groups, palette=palette)


def _compute_two_components(values: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the scores and variance shares of two `principal_components`, without its second of imports."""
    if len(values) < 3 or (varying := values[:, np.ptp(values, axis=0) > 0]).shape[1] < 2:
        return None
    standardized = (varying - varying.mean(axis=0)) / varying.std(axis=0, ddof=1)
    _, singular_values, axes = np.linalg.svd(standardized, full_matrices=False)
    if singular_values[1] <= 1e-7 * singular_values[0]:
        return None
    signs = np.sign(axes[[0, 1], np.abs(axes[:2]).round(9).argmax(axis=1)])
    return standardized @ axes[:2].T * signs, singular_values[:2] ** 2 / (singular_values**2).sum()


def _plot_dendrogram(merges: list[Record], assignments: pd.Series) -> Figure | None:
    """Plot the last `MAX_MERGES` merges. A merge's height is the percentage of variation lost after it."""
    last_merges = sort_records(merges, "k")[:MAX_MERGES]
    if not last_merges or filter_records(last_merges, kept_share=None):
        return None
    top = pd.DataFrame(last_merges[::-1])
    branches = {geoid: [geoid] for geoid in (*top["geoid"], *top["absorbed"])}
    for kept, absorbed in zip(top["geoid"], top["absorbed"], strict=True):
        branches[kept] += branches.pop(absorbed)
    leaves = [leaf for branch in branches.values() for leaf in branch]
    heights = 100 * (1 - top["kept_share"].to_numpy())
    baseline = max(0.0, heights.min() - 0.05 * (heights.max() - heights.min()))
    positions = {leaf: (float(index), baseline) for index, leaf in enumerate(leaves)}
    x, y = [], []
    for kept, absorbed, height in zip(top["geoid"], top["absorbed"], heights, strict=True):
        (left, left_height), (right, right_height) = positions[kept], positions[absorbed]
        x += [left, left, right, right, float("nan")]
        y += [left_height, height, height, right_height, float("nan")]
        positions[kept] = (left + right) / 2, height
    palette = list(colors.assign_colors(map(str, range(assignments.max()))).values())
    marker = {"color": [palette[assignments[leaf] - 1] for leaf in leaves], "size": 8, "symbol": "square"}
    tree = charts.build_line(x, y, color=charts.GRAY, mode="lines", hoverinfo="y")
    leaf_x, leaf_y = range(len(leaves)), [baseline] * len(leaves)
    traces = [tree, charts.build_line(leaf_x, leaf_y, mode="markers", marker=marker, hoverinfo="skip")]
    caption = f"The last {len(top)} merges. Each leaf has the color of its cluster."
    return charts.build_chart("Dendrogram", traces, "", "variation lost (percent)", caption, xaxis={"visible": False})


def _plot_fit(fits: list[Record]) -> Figure | None:
    if len(fits) < 2:
        return None
    k, kept_share, silhouette = list_columns(fits, "k", "kept_share", "silhouette")
    traces = [charts.build_line(k, kept_share, "share of variation kept")]
    traces.append(charts.build_line(k, silhouette, "silhouette", charts.ORANGE))
    return charts.build_chart("Fit by number of clusters", traces, "clusters", xaxis={"dtick": 1 + len(fits) // 12})
