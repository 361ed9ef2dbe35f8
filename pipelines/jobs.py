"""The options of a project's jobs, and the job and schedule that bring the whole project up to date."""

import os
from typing import Any

import dagster as dg
from tzlocal import get_localzone_name

from tractline.assets.namespace import Namespace
from tractline.config.project import Project, load_project
from tractline.errors import TractlineError
from tractline.hashing import hash_json
from tractline.pipelines.execution.home import UI_URL_SETTING, get_server_urls
from tractline.pipelines.execution.housekeeping import fail_dead_runs, list_unfinished_runs
from tractline.pipelines.execution.job_request import DefinitionsSource
from tractline.pipelines.execution.ui_companion import find_mistake, reload_ui
from tractline.pipelines.names import OVER_TIME_JOB, PUBLISH_JOB, STUDY_JOB, UPDATE_JOB
from tractline.pipelines.update import update_project

#: A run tag that identifies the project on a shared instance.
PROJECT_TAG = "tractline/project"
_DESCRIPTIONS = {
    STUDY_JOB: "One region and vintage, from its sources to its analyses.",
    OVER_TIME_JOB: "The steps that read all of a region's vintages.",
    PUBLISH_JOB: "Build the warehouse and the reports from the stored results.",
    UPDATE_JOB: "Bring the whole project up to date, as tractline run does.",
}


class UpdateConfig(dg.Config):
    #: Whether to look for new vintages and revised data.
    refresh: bool = True


def get_project_id(project: Project) -> str:
    return hash_json(str(project.directory))


def get_job_options(project: Project, namespace: Namespace, name: str) -> dict[str, Any]:
    tags = {PROJECT_TAG: get_project_id(project)}
    if name in (PUBLISH_JOB, UPDATE_JOB):
        tags["dagster/priority"] = "1"  # These do not wait behind a backfill.
    # With a process for each step, a run would spend most of its time on imports.
    options = {"description": _DESCRIPTIONS[name], "executor_def": dg.in_process_executor}
    return {"name": namespace.get_name(name), "tags": tags, **options}


def build_update_job(project: Project, namespace: Namespace, source: DefinitionsSource) -> dg.JobDefinition:
    @dg.op(name=namespace.get_name("run_what_changed"), description="Each stale partition is a run of its own.")
    def run_what_changed(context: dg.OpExecutionContext, config: UpdateConfig) -> None:
        try:
            current = load_project(project.directory)
            if get_server_urls(current):  # The daemon retries runs with the definitions that the UI has loaded.
                _reload_ui(project, context)
            result = update_project(current, source, refresh=config.refresh)
        except TractlineError as error:
            raise dg.Failure(str(error)) from None
        finally:
            _reload_ui(project, context)
        for notice in result.notices:
            context.log.warning(notice)
        if result.errors:
            raise dg.Failure("\n".join(result.errors))

    @dg.graph(name=namespace.get_name(UPDATE_JOB))
    def update() -> None:
        run_what_changed()

    return update.to_job(**get_job_options(project, namespace, UPDATE_JOB))


def request_update(namespace: Namespace, *, refresh: bool) -> dg.RunRequest:
    ops = {namespace.get_name("run_what_changed"): UpdateConfig(refresh=refresh)}
    return dg.RunRequest(run_config=dg.RunConfig(ops))


def is_updating(project: Project, update: dg.JobDefinition, instance: dg.DagsterInstance, **tags: str) -> bool:
    fail_dead_runs(project, instance)
    return bool(list_unfinished_runs(instance, job_name=update.name, tags={**update.tags, **tags}))


def build_refresh_schedule(project: Project, namespace: Namespace, update: dg.JobDefinition) -> dg.ScheduleDefinition:
    name = namespace.get_name("refresh")

    @dg.schedule(
        cron_schedule=str(project.config.schedule),
        name=name,
        job=update,
        execution_timezone=get_localzone_name(),
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def refresh(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Looks for newly published vintages and for revised data."""
        if is_updating(project, update, context.instance, **{"dagster/schedule_name": name}):
            return dg.SkipReason("The last refresh is still in progress.")
        return request_update(namespace, refresh=True)

    return refresh


def _reload_ui(project: Project, context: dg.OpExecutionContext) -> None:
    """Reload the code location of `tractline ui`, so that it shows new regions, vintages and analyses."""
    if (url := os.environ.get(UI_URL_SETTING)) and not find_mistake(project.directory):
        try:
            reload_ui(url)
        except OSError as error:
            context.log.warning(f"The UI still shows the earlier project: {error}")
