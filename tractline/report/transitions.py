"""The sections on the panel's own analyses: information in space and time, and transitions."""

import numpy as np

from tractline.report import charts
from tractline.report.cluster_labels import describe_clusters
from tractline.report.clusters import get_cluster_labels, plot_profiles
from tractline.report.colors import assign_colors
from tractline.report.findings.change import list_transition_findings
from tractline.report.glossary import format_asset_name, get_divergence_name
from tractline.report.page import Section
from tractline.report.results import Results
from tractline.report.rows import RowReader, index_by_geoid
from tractline.warehouse.lineage import PartitionLineage


def build_space_time_sections(rows: RowReader, base: Results) -> list[Section]:
    sections, maps = [], base.maps
    for (name, divergence), metric in rows("space_time_metric").groupby(["analysis", "divergence"]):
        lead = "How fast the mix of groups changes from place to place, and from year to year."
        section = Section(f"{format_asset_name(f'space_time/{name}')}, {get_divergence_name(divergence)}", lead)
        spatial, temporal = "per km²", "per year²"
        for vintage, subset in metric.groupby("vintage"):
            trace, g_tt = index_by_geoid(subset, "trace"), index_by_geoid(subset, "g_tt")
            is_positive = (trace > 0) & (g_tt > 0)
            x, y = np.log10(trace[is_positive]), np.log10(g_tt[is_positive])
            labels = f"log10 of spatial ({spatial})", f"log10 of temporal ({temporal})"
            spatial_map = maps.plot_values(f"Spatial information, {vintage}", trace, spatial, section.title)
            temporal_map = maps.plot_values(f"Temporal information, {vintage}", g_tt, temporal, section.title)
            scatterplot = charts.plot_scatter("Spatial against temporal", x, y, labels, trend=True)
            section.add_subsection(str(vintage), spatial_map, temporal_map, scatterplot)
        sections.append(section)
    return sections


def build_transition_sections(rows: RowReader, base: Results, lineage: PartitionLineage) -> list[Section]:
    sections, maps = [], base.maps
    for name, members in rows("panel_clusters").groupby("clustering"):
        lead = (
            f"All the vintages are clustered together, so a {maps.noun.singular} can move from one cluster to another."
        )
        section = Section(format_asset_name(f"transitions/{name}"), lead)
        profiles = rows.list_records("panel_cluster_profiles", clustering=name)
        method = lineage.assets[f"transitions/{name}"].settings["method"]
        labels = get_cluster_labels(describe_clusters(profiles, method, base.labels))
        palette = assign_colors(labels.values())
        figures = []
        for vintage, subset in members.groupby("vintage"):
            values = index_by_geoid(subset, "cluster").map(labels)
            figures.append(maps.plot_labels(f"Clusters in {vintage}", values, section.title, palette))
        section.add_subsection("", *figures, plot_profiles(profiles, base.labels))
        periods = dict(list(rows("transitions", clustering=name).groupby(["from_vintage", "vintage"])))
        heatmaps, caption = [], f"Shares of each row's {maps.noun.plural}."
        for (start, end), cells in periods.items():
            matrix = cells.pivot(index="from_cluster", columns="cluster", values="share")
            x, y = f"cluster in {end}", f"cluster in {start}"
            heatmaps.append(charts.plot_heatmap(f"{start} to {end}", matrix, caption, x, y, diverging=False))
        section.add_subsection("Transition matrices", *heatmaps)
        base.findings.add_findings(section, list_transition_findings(rows, name))
        sections.append(section)
    return sections
