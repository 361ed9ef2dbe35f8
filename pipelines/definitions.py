"""The Dagster definitions of a project. `tractline ui` loads `defs`."""

import textwrap
import warnings
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import dagster as dg
from dagster_duckdb import DuckDBResource

from tractline.assets.factory import build_asset, is_scoped
from tractline.assets.namespace import Namespace
from tractline.assets.publishing import build_publishing_assets
from tractline.assets.registry import build_plan
from tractline.config.plan import Plan, StepDefinition
from tractline.config.project import Project, load_project
from tractline.errors import TractlineError, validate_choice
from tractline.pipelines.execution.job_request import DefinitionsSource
from tractline.pipelines.jobs import build_refresh_schedule, build_update_job, get_job_options
from tractline.pipelines.names import OVER_TIME_JOB, PUBLISH_JOB, STUDY_JOB
from tractline.pipelines.partitions import define_partitions, define_step_partitions
from tractline.pipelines.scoping import restrict_partitions, scoped_builders
from tractline.pipelines.sensors import build_edit_sensor, build_publish_sensor
from tractline.pipelines.verification import add_verification
from tractline.resources.census import CensusResource
from tractline.resources.io_manager import ParquetIOManager
from tractline.resources.project import ProjectResource


def assemble_definitions(project: Project, key_prefix: str | None, resources: Mapping[str, object]) -> dg.Definitions:
    warnings.filterwarnings("ignore", "Specifying a partitions_def on an AssetCheckSpec", dg.PreviewWarning)
    warnings.filterwarnings("ignore", "Parameter `data_version`", dg.BetaWarning)
    plan, namespace, partitions = build_plan(project), Namespace(key_prefix), define_partitions(project.config)
    regions, steps = partitions.get_partitions_def_for_dimension("region"), plan.steps.values()
    assets_by_job = {
        STUDY_JOB: [_build_asset(plan, step, partitions, namespace) for step in steps if not step.across_vintages],
        OVER_TIME_JOB: [_build_asset(plan, step, regions, namespace) for step in steps if step.across_vintages],
        PUBLISH_JOB: build_publishing_assets(plan, namespace),
    }
    options = {name: get_job_options(project, namespace, name) for name in assets_by_job if assets_by_job[name]}
    jobs = {name: dg.define_asset_job(selection=assets_by_job[name], **options[name]) for name in options}
    rebuild = partial(assemble_definitions, key_prefix=key_prefix, resources=resources)
    # Dagster's resources cannot be pickled, so replacements cannot be sent to worker processes.
    update = build_update_job(project, namespace, DefinitionsSource(rebuild, key_prefix, is_picklable=not resources))
    publishing_jobs = [job for name, job in jobs.items() if name != STUDY_JOB]
    return dg.Definitions(
        assets=[asset for assets in assets_by_job.values() for asset in assets],
        jobs=[*jobs.values(), update],
        sensors=[build_publish_sensor(plan, namespace, publishing_jobs), build_edit_sensor(plan, namespace, update)],
        schedules=[build_refresh_schedule(project, namespace, update)] if project.config.schedule else [],
        resources=_build_resources(project, namespace, resources),
    )


def _build_asset(
    plan: Plan, step: StepDefinition, partitions: dg.PartitionsDefinition, namespace: Namespace
) -> dg.AssetsDefinition:
    asset = build_asset(plan, step, partitions, namespace)
    if is_scoped(plan, step):
        scoped_builders[asset.node_def] = lambda: build_asset(
            plan, step, define_step_partitions(plan.project.config, step), namespace, is_exact=True
        )
    return asset


def _build_resources(project: Project, namespace: Namespace, replacements: Mapping[str, Any]) -> dict[str, object]:
    project_resource = ProjectResource(directory=str(project.directory), snapshot=project)
    defaults = {
        "project": project_resource,
        "census": CensusResource.from_environment(),
        "io_manager": ParquetIOManager(project=replacements.get("project", project_resource)),
        # Each build is a new file that is attached to this connection.
        "duckdb": DuckDBResource(database=":memory:"),
    }
    for name in replacements:
        validate_choice("resource", name, defaults)
    return {namespace.get_resource_key(name): replacements.get(name, default) for name, default in defaults.items()}


def build_deployment(project: Project) -> dg.Definitions:
    """Return the definitions of a deployment that holds only `project`."""
    executor = dg.Definitions(executor=dg.in_process_executor)
    definitions = dg.Definitions.merge(assemble_definitions(project, None, {}), executor)
    return restrict_partitions(add_verification(project, definitions))


def load_deployment(directory: Path | None = None) -> dg.Definitions:
    """Return the deployment of the project in `directory`, or, if its file has a mistake, one asset that states it."""
    try:
        return build_deployment(load_project(directory))
    except TractlineError as error:
        # In an indented block, the user's text is not interpreted as Markdown.
        description = textwrap.indent(str(error), "    ")
        return dg.Definitions(assets=[dg.AssetSpec("mistake_in_project_file", description=description)])


@dg.definitions
def defs() -> dg.Definitions:
    """The project in TRACTLINE_PROJECT, or in the current directory."""
    return load_deployment()
