"""Execute a project's jobs in this process, and record them in its Dagster instance."""

import uuid
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import dagster as dg

from tractline.assets.namespace import Namespace
from tractline.assets.registry import build_plan
from tractline.config.project import Project
from tractline.pipelines.execution.housekeeping import compact_history, fail_dead_runs
from tractline.pipelines.execution.instance import convert_database_errors, open_instance
from tractline.pipelines.execution.job_request import DefinitionsSource, JobRequest, JobResult
from tractline.pipelines.execution.progress import line_prefix
from tractline.pipelines.partitions import format_partition_key
from tractline.processes import collect_between_runs
from tractline.run_tags import FORCE_TAG, REFRESH_TAG
from tractline.storage.locks import hold_run_lock
from tractline.storage.store import open_store

_QUIET_CONSOLE = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
_INTERRUPTS = ("DagsterExecutionInterruptedError", "KeyboardInterrupt")


class JobRunner:
    def __init__(self, project: Project, source: DefinitionsSource) -> None:
        self.project, self._source, self._definitions = project, source, source.build(project)

    @cached_property
    def instance(self) -> dg.DagsterInstance:
        return open_instance(self.project)

    def close(self) -> None:
        if "instance" in vars(self):
            self.instance.dispose()

    def get_job(self, request: JobRequest) -> dg.JobDefinition:
        if request.project.version != self.project.version:
            self.project, self._definitions = request.project, self._source.build(request.project)
        return self._definitions.resolve_job_def(Namespace(self._source.key_prefix).get_name(request.job_name))

    def _select_assets(self, request: JobRequest) -> list[dg.AssetKey] | None:
        """Return the assets that `request` has to materialize; None for all of its job's."""
        plan = build_plan(request.project)
        if not (request.partition and (store := open_store(plan, request.partition))):
            return None
        names = set() if request.tags.keys() & {FORCE_TAG, REFRESH_TAG} else store.list_due_steps()
        names = names or set(store.steps)
        if names == {
            name for name, step in plan.steps.items() if step.across_vintages != bool(request.partition.vintage)
        }:
            return None
        return [Namespace(self._source.key_prefix).get_asset_key(name) for name in names]

    def run_job(self, request: JobRequest) -> JobResult:
        job, partition, run_id = self.get_job(request), request.partition, str(uuid.uuid4())
        prefix = line_prefix.set(f"{partition}  " if partition else "")
        # The lock comes first, so that a run that is killed while it is created is detected as dead.
        with prefix, convert_database_errors(self.project), hold_run_lock(self.project.state, run_id):
            if partition:
                collect_between_runs()
            else:
                fail_dead_runs(self.project, self.instance)
                compact_history(self.project, self.instance)
            result = job.execute_in_process(
                _QUIET_CONSOLE,
                self.instance,
                asset_selection=self._select_assets(request),
                partition_key=format_partition_key(partition) if partition else None,
                raise_on_error=False,
                run_id=run_id,
                # The daemon could not launch a retry of a run that has no code location.
                tags={"dagster/max_retries": "0", **request.tags},
            )
        return summarize_events(result.all_events)


def summarize_events(events: Sequence[dg.DagsterEvent]) -> JobResult:
    """Return a run's first error and its notices. Raises KeyboardInterrupt if the run was interrupted."""
    # Every event is examined, because Dagster reports success even if a resource fails at teardown.
    errors = [error.cause or error for event in events if (error := getattr(event.event_specific_data, "error", None))]
    if any(error.cls_name in _INTERRUPTS for error in errors):
        raise KeyboardInterrupt
    message = None if any(event.is_job_success for event in events) else "the run failed. The UI has its log."
    if errors:
        message = errors[0].message.strip().removeprefix(f"{dg.Failure.__module__}.Failure: ")
    outputs = [event.step_materialization_data.materialization for event in events if event.is_step_materialization]
    notices: list[Any] = [output.metadata["notices"].value for output in outputs if "notices" in output.metadata]
    return JobResult(message, len(outputs), list(chain.from_iterable(notices)))
