"""The two unpartitioned assets at the end of the graph: the warehouse and the reports."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dagster as dg

from tractline.assets.namespace import Namespace
from tractline.config.plan import Plan
from tractline.errors import TractlineError
from tractline.report.directory import ReportDirectory
from tractline.report.links import get_report_url
from tractline.schemas.registry import WAREHOUSE_TABLES


def build_publishing_assets(plan: Plan, namespace: Namespace) -> list[dg.AssetsDefinition]:
    project_key, duckdb_key = namespace.get_resource_key("project"), namespace.get_resource_key("duckdb")
    upstream = {name for step in plan.steps.values() for name in step.inputs}
    group, io_manager_key = namespace.get_name("warehouse"), namespace.get_resource_key("io_manager")

    @dg.asset(
        key=namespace.get_asset_key("warehouse"),
        deps=[namespace.get_asset_key(name) for name in plan.steps if name not in upstream],
        kinds={"duckdb"},
        description="warehouse.duckdb, with every partition's last good result.\n\n"
        + "\n".join(f"- `{table.name}`: {table.description}" for table in WAREHOUSE_TABLES),
        group_name=group,
        required_resource_keys={project_key, duckdb_key},
        io_manager_key=io_manager_key,
    )
    def warehouse(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        from tractline.warehouse.publishing import publish_warehouse

        project, duckdb = getattr(context.resources, project_key), getattr(context.resources, duckdb_key)
        with _convert_errors(), duckdb.get_connection() as connection, connection:
            publication = publish_warehouse(plan.with_project(project), connection)
        entries: dict[str, Any] = {"path": dg.MetadataValue.path(project.warehouse), "rebuilt": bool(publication)}
        if publication:
            entries |= {"dagster/row_count": sum(publication.row_counts.values()), "rows": publication.row_counts}
            entries["notices"] = publication.notices
        return dg.MaterializeResult(metadata=entries)

    @dg.asset(
        key=namespace.get_asset_key("reports"),
        deps=[warehouse],
        kinds={"plotly"},
        description="An HTML page for each region and vintage, one for each region over time, and an index.",
        group_name=group,
        required_resource_keys={project_key},
        io_manager_key=io_manager_key,
    )
    def reports(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        directory = ReportDirectory(project := getattr(context.resources, project_key))
        with _convert_errors("cannot write the reports: "):
            result = directory.write()
        if errors := [f"cannot write {directory.directory / page}: {cause}" for page, cause in result.failures.items()]:
            raise dg.Failure("\n".join([*errors, *result.notices]), allow_retries=False)
        entries: dict[str, Any] = {"pages written": len(result.pages), "pages": result.pages, "notices": result.notices}
        link = dg.MetadataValue.url(get_report_url(project, directory.index.name))
        return dg.MaterializeResult(
            metadata={"report": link, "path": dg.MetadataValue.path(directory.index), **entries}
        )

    return [warehouse, reports] if plan.project.config.report else [warehouse]


@contextmanager
def _convert_errors(prefix: str = "") -> Iterator[None]:
    try:
        yield
    except (TractlineError, OSError) as error:
        raise dg.Failure(f"{prefix}{error}", allow_retries=False) from None
