"""The page of one region and vintage."""

from collections.abc import Callable, Mapping

from tractline.report import (
    clusters,
    composites,
    description,
    models,
    profile,
    quality,
    segregation,
    sources,
    variables,
)
from tractline.report.page import Page, Section
from tractline.report.region_names import describe_counties, describe_source, get_region_name
from tractline.report.results import Results
from tractline.report.rows import PartitionBatch
from tractline.warehouse.connection import Connection
from tractline.warehouse.lineage import LineageRecord

#: The section builder for each kind of analysis.
SECTION_BUILDERS: dict[str, Callable[[Results, LineageRecord], Section]] = {
    "composites": composites.build_composite_section,
    "describe": description.build_description_section,
    "segregation": segregation.build_segregation_section,
    "models": models.build_model_section,
    "clusters": clusters.build_cluster_section,
}


def build_vintage_page(
    connection: Connection, region: str, vintage: int, related: Mapping[str, str], batch: PartitionBatch | None = None
) -> Page:
    results = Results(connection, region, vintage, batch)
    assets, name = results.lineage.assets.values(), get_region_name(results)
    sections = [profile.build_profile_section(results, name)]
    # Build this section before the analyses, so that its layers are first in the map's list.
    variables_section = variables.build_variables_section(results)
    for kind, build_section in SECTION_BUILDERS.items():
        sections += [build_section(results, record) for record in assets if record.section == kind]
    sections += [variables_section, variables.build_neighbors_section(results)]
    sections.append(quality.build_quality_section(results.rows, results.findings, results.lineage.assets, results.rows))
    sections.append(sources.build_sources_section(results, results.rows, {vintage: assets}))
    source = describe_source(results, [vintage])
    subtitle = ". ".join(filter(None, [describe_counties(results), source]))
    table = profile.build_profile_table(results, name)
    return Page(f"{name}, {vintage}", subtitle, sections, related, results.maps.build_payload(), source, table)
