"""Keep Dagster's run history accurate and bounded."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import dagster as dg
from filelock import Timeout

from tractline.assets.registry import build_plan
from tractline.config.project import Project
from tractline.disk import get_lock
from tractline.pipelines.execution.dagster_adapter import PooledEventLogStorage
from tractline.storage.cleanup import RETENTION_SECONDS
from tractline.storage.store import open_stores

#: How long a new process may spend on imports before it acquires its run's lock.
START_TIMEOUT_SECONDS = 120
#: Dagster's daemon looks for runs to retry every five seconds.
RETRY_TIMEOUT_SECONDS = 15
_REPEATED_TAG = "tractline/failure_repeated"
_Status = dg.DagsterRunStatus
_UNFINISHED = [_Status.QUEUED, _Status.STARTING, _Status.STARTED, _Status.CANCELING]
_FINISHED = [_Status.SUCCESS, _Status.FAILURE, _Status.CANCELED]


def list_unfinished_runs(instance: dg.DagsterInstance, **filters: Any) -> list[dg.DagsterRun]:
    return [record.dagster_run for record in instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED, **filters))]


def fail_run(instance: dg.DagsterInstance, run_id: str, message: str) -> None:
    if (run := instance.get_run_by_id(run_id)) and not run.is_finished:
        instance.report_run_failed(run, message)


def fail_dead_runs(project: Project, instance: dg.DagsterInstance) -> None:
    """Mark as failed each run whose lock has no holder. It would otherwise occupy a slot of the queue forever."""
    for path in (project.state / "locks").glob("run.*.lock"):
        run_id = path.stem.removeprefix("run.")
        with suppress(Timeout), get_lock(project.state, path.stem).acquire(timeout=0):
            record = instance.get_run_record_by_id(run_id)
            is_starting = record and record.dagster_run.status == _Status.STARTING
            if record and is_starting and time.time() - record.update_timestamp.timestamp() < START_TIMEOUT_SECONDS:
                continue
            fail_run(instance, run_id, "Its process was killed, or lost its database.")
            path.unlink(missing_ok=True)


def repeat_missed_failures(instance: dg.DagsterInstance, is_selected: Callable[[dg.DagsterRun], bool]) -> None:
    """Report again, once, the failure of each selected run that still waits for its automatic retry.

    Dagster stores a failure's event before it updates the run. If its daemon reads the event in between, it does not
    retry the run, and the run's backfill never ends.
    """
    now = datetime.now(UTC)
    start, end = now - timedelta(hours=1), now - timedelta(seconds=RETRY_TIMEOUT_SECONDS)
    for run in instance.get_runs(dg.RunsFilter(statuses=[_Status.FAILURE], updated_after=start, updated_before=end)):
        if run.is_complete_and_waiting_to_retry and _REPEATED_TAG not in run.tags and is_selected(run):
            instance.add_run_tags(run.run_id, {_REPEATED_TAG: "true"})
            instance.report_run_failed(run, "The run has not been retried yet.")


def compact_history(project: Project, instance: dg.DagsterInstance) -> None:
    """Delete the expired runs, and compress the events of the other finished ones."""
    delete_expired_runs(project, instance)
    if isinstance(storage := instance.event_log_storage, PooledEventLogStorage):
        storage.archive_runs([run.run_id for run in list_unfinished_runs(instance)])


def delete_expired_runs(project: Project, instance: dg.DagsterInstance) -> None:
    """Delete the old runs that no stored result came from, if `instance` is the project's own."""
    cutoff = datetime.fromtimestamp(time.time() - RETENTION_SECONDS, UTC)
    records = instance.get_run_records(dg.RunsFilter(statuses=_FINISHED, updated_before=cutoff))
    if records and Path(instance.root_directory).resolve().is_relative_to(project.state):
        referenced = {record.run_id for store in open_stores(build_plan(project)) for record in store.list_records()}
        for run_id in {record.dagster_run.run_id for record in records} - referenced:
            instance.delete_run(run_id)
