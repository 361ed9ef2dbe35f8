"""The sensor that decides when to publish, and the sensor that reacts to edits."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from tractline.assets.namespace import Namespace
from tractline.config.plan import Plan
from tractline.config.project import load_project
from tractline.config.schema import ALL_VINTAGES
from tractline.config.watch import hash_snapshot, take_snapshot
from tractline.errors import TractlineError
from tractline.hashing import hash_json
from tractline.pipelines.execution.housekeeping import fail_dead_runs, list_unfinished_runs, repeat_missed_failures
from tractline.pipelines.jobs import PROJECT_TAG, get_project_id, is_updating, request_update
from tractline.pipelines.names import OVER_TIME_JOB, PUBLISH_JOB
from tractline.storage.locks import is_command_running
from tractline.storage.publish_queue import PublishQueue
from tractline.storage.store import open_stores

#: A build reads every partition, so a fixed number of builds keeps a backfill's cost linear in its size.
BATCH_COUNT = 5
MIN_BATCH_SIZE = 20
_RUNNING = dg.DefaultSensorStatus.RUNNING


def build_publish_sensor(plan: Plan, namespace: Namespace, jobs: Sequence[Any]) -> dg.SensorDefinition:
    project, publish_job = plan.project, namespace.get_name(PUBLISH_JOB)
    batch_size = max(MIN_BATCH_SIZE, math.ceil(len(project.config.partitions) / BATCH_COUNT))
    asset_keys = {namespace.get_asset_key(name) for name in plan.steps}

    def is_project_run(run: dg.DagsterRun) -> bool:
        return run.tags.get(PROJECT_TAG) == get_project_id(project) or bool(asset_keys & (run.asset_selection or set()))

    @dg.sensor(name=namespace.get_name("batches"), jobs=jobs, minimum_interval_seconds=2, default_status=_RUNNING)
    def batches(context: dg.SensorEvaluationContext) -> Iterator[dg.RunRequest | dg.SkipReason]:
        """Publishes when the project's runs have ended, and meanwhile after each fifth of its partitions."""
        fail_dead_runs(project, context.instance)
        if context.instance.run_retries_enabled:
            repeat_missed_failures(context.instance, is_project_run)
        if not (entries := PublishQueue(project).list_entries()):
            yield dg.SkipReason("Every result is published.")
            return
        runs = list(filter(is_project_run, list_unfinished_runs(context.instance)))
        if not (runs or is_command_running(project.state)):
            over_time = list(_request_over_time(plan, namespace, context))
            # With the run key, a build that fails is not retried until there is a new result.
            yield from over_time or [dg.RunRequest(f"last-{entries[-1]}", job_name=publish_job)]
        elif len(entries) >= batch_size and not any(run.job_name == publish_job for run in runs):
            yield dg.RunRequest(entries[len(entries) // batch_size * batch_size - 1], job_name=publish_job)
        else:
            yield dg.SkipReason(f"Results waiting: {len(entries):,}. Unfinished runs of this project: {len(runs):,}.")

    return batches


def _request_over_time(
    plan: Plan, namespace: Namespace, context: dg.SensorEvaluationContext
) -> Iterator[dg.RunRequest]:
    """Request a run for each region whose steps across vintages are not fresh, once per version of their inputs."""
    stores = [store for store in open_stores(plan) if store.partition.vintage == ALL_VINTAGES]
    inputs = [stored.record.run_id for store in stores for stored in store.cross_partition_inputs.values()]
    if (version := hash_json([plan.project.version, inputs])) != context.cursor:
        context.update_cursor(version)
        for store in stores:
            if store.get_status().state != "fresh":
                yield dg.RunRequest(job_name=namespace.get_name(OVER_TIME_JOB), partition_key=store.partition.region)


def build_edit_sensor(plan: Plan, namespace: Namespace, update: dg.JobDefinition) -> dg.SensorDefinition:
    @dg.sensor(name=namespace.get_name("edits"), job=update, minimum_interval_seconds=2, default_status=_RUNNING)
    def edits(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Runs what an edit to the project file, or to one of your files, has made stale."""
        if is_updating(plan.project, update, context.instance):
            return dg.SkipReason("An update is in progress.")
        previous, _, previous_snapshot = (context.cursor or "").partition(" ")
        # Hashing the files' contents on every tick would keep a core busy in a large project.
        if (snapshot := hash_snapshot(plan.project.directory)) == previous_snapshot:
            return dg.SkipReason("Nothing has been edited.")
        try:
            current = plan.with_project(load_project(plan.project.directory))
        except TractlineError as error:
            return dg.SkipReason(str(error))
        version = _hash_user_inputs(current)
        context.update_cursor(f"{version} {snapshot}")
        # Opening the UI starts nothing, unless the project has a schedule.
        if version == previous or not (previous or current.project.config.schedule):
            return dg.SkipReason("Nothing has been edited.")
        return request_update(namespace, refresh=False)

    return edits


def _hash_user_inputs(plan: Plan) -> str:
    """Return a hash of the parsed project file, of the contents of the user's files, and of the status of `.env`."""
    config, steps = plan.project.config, plan.steps.values()
    settings = [step.get_settings(each) for each in config.partitions for step in steps if each.region in step.regions]
    # A saved .env may supply the key for lack of which a pull failed. Its contents are secret.
    environment_file = plan.project.directory / ".env"
    return hash_json([config.model_dump_json(), settings, take_snapshot(plan.project.directory).get(environment_file)])
