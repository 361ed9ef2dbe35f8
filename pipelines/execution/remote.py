"""The command line on a cluster: queue runs for the head to launch, and wait for them."""

import logging
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress

import dagster as dg
from celery.exceptions import OperationalError

from tractline.errors import TractlineError
from tractline.pipelines.execution.dagster_adapter import submit_run
from tractline.pipelines.execution.housekeeping import delete_expired_runs, list_unfinished_runs
from tractline.pipelines.execution.instance import convert_database_errors
from tractline.pipelines.execution.job_request import JobRequest, JobResult
from tractline.pipelines.execution.job_runner import JobRunner, summarize_events
from tractline.pipelines.execution.servers import START_HEAD_HINT, check_directory, check_version
from tractline.pipelines.execution.workers import get_celery
from tractline.pipelines.partitions import format_partition_key

log = logging.getLogger(__name__)

#: A run tag whose value is shared by the runs that were submitted together, and by their retries.
_SUBMISSION_TAG = "tractline/submission"
_NO_WORKER = 'No worker answers. Start "tractline worker" on at least one machine.'


class ClusterRunner(JobRunner):
    def run_jobs(self, requests: Sequence[JobRequest]) -> list[JobResult]:
        """Run `requests`, which are all for one job, and return the result of each one's last attempt.

        `dagster job backfill` is no substitute: it ends its backfill at once, and Dagster then retries none of it.
        """
        job, submission = self.get_job(requests[0]), {_SUBMISSION_TAG: uuid.uuid4().hex}
        keys = [format_partition_key(request.partition) if request.partition else None for request in requests]
        with convert_database_errors(self.project):
            check_version(self.instance)
            check_directory(self.project, self.instance)
            self._check_daemon()
            if job.partitions_def and not self._has_worker():
                raise TractlineError(_NO_WORKER)
            for request, key in zip(requests, keys, strict=True):
                tags = job.partitions_def.get_tags_for_partition_key(key) if job.partitions_def and key else {}
                submit_run(self.instance, job, {**job.run_tags, **tags, **request.tags, **submission})
            try:
                self._wait_for_runs(submission, len(requests))
            except KeyboardInterrupt:
                log.info("The cluster continues with the submitted runs. The UI can terminate them.")
                raise
            runs = self.instance.get_runs(dg.RunsFilter(tags=submission), ascending=True)
            if not job.partitions_def:
                delete_expired_runs(self.project, self.instance)
                entries = self.instance.all_logs(runs[-1].run_id)
                return [summarize_events([entry.dagster_event for entry in entries if entry.dagster_event])]
        message = "run {} did not succeed. See the UI."
        errors = {r.tags.get("dagster/partition"): None if r.is_success else message.format(r.run_id) for r in runs}
        return [JobResult(errors[key]) for key in keys]

    def _wait_for_runs(self, tags: dict[str, str], run_count: int) -> None:
        idle_polls, previous_count, last_report = 0, run_count, time.monotonic()
        # Two polls must find nothing, because a run is marked as failed just before it is marked for a retry.
        while idle_polls < 2:
            time.sleep(1)
            failed = self.instance.get_runs(dg.RunsFilter(tags=tags, statuses=[dg.DagsterRunStatus.FAILURE]))
            pending_count = sum(run.is_complete_and_waiting_to_retry for run in failed)
            pending_count += len(list_unfinished_runs(self.instance, tags=tags))
            idle_polls = 0 if pending_count else idle_polls + 1
            if pending_count != previous_count:
                previous_count, last_report = pending_count, time.monotonic()
                log.info("%s of %s runs have ended.", f"{max(0, run_count - pending_count):,}", f"{run_count:,}")
            elif time.monotonic() - last_report > 60:
                last_report = time.monotonic()
                with suppress(OperationalError):  # Redis is restarting.
                    if not self._has_worker():
                        log.info("Waiting. %s", _NO_WORKER)
            self._check_daemon()

    def _has_worker(self) -> bool:
        return bool(get_celery(self.instance).control.ping(timeout=3, limit=1))

    def _check_daemon(self) -> None:
        heartbeat = self.instance.get_daemon_heartbeats().get("QUEUED_RUN_COORDINATOR")
        if not heartbeat or time.time() - heartbeat.timestamp > 300:
            raise TractlineError(f"The head is not running, so no run is launched. {START_HEAD_HINT}")
