"""A run launcher on the local process pool, so that a backfill pays for its imports once per process."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from operator import methodcaller
from pathlib import Path
from typing import Any

import dagster as dg
from threadpoolctl import threadpool_limits

from tractline.config.project import STATE_DIRECTORY, Project, load_project
from tractline.errors import TractlineError
from tractline.pipelines.definitions import build_deployment
from tractline.pipelines.execution import dagster_adapter
from tractline.pipelines.execution.housekeeping import compact_history, fail_run
from tractline.pipelines.names import PUBLISH_JOB
from tractline.pool import WorkerPool
from tractline.processes import collect_between_runs
from tractline.storage.locks import create_run_lock_file, hold_run_lock

#: A run tag that names the cluster worker on which the run executes.
WORKER_TAG = "tractline/worker"


class PooledRunLauncher(dg.DefaultRunLauncher):
    def launch_run(self, context: Any) -> None:
        run, instance = context.dagster_run, dagster_adapter.get_launcher_instance(self)
        create_run_lock_file(self._directory / STATE_DIRECTORY, run.run_id)
        threading.Thread(target=self._execute_run, args=(run, instance), daemon=True).start()

    def terminate(self, run_id: str) -> bool:
        """Mark the run as canceling. It polls its own status, on whichever machine it executes."""
        instance = dagster_adapter.get_launcher_instance(self)
        if not (run := instance.get_run_by_id(run_id)) or run.is_finished:
            return False
        instance.report_run_canceling(run)
        return True

    @cached_property
    def _directory(self) -> Path:
        home = Path(dagster_adapter.get_launcher_instance(self).root_directory).resolve()
        return Path(os.environ.get("TRACTLINE_PROJECT") or home.parent.parent).expanduser().resolve()

    @cached_property
    def _pool(self) -> WorkerPool[RunExecutor]:
        open_instance = partial(dg.DagsterInstance.from_ref, dagster_adapter.get_launcher_instance(self).get_ref())
        return WorkerPool(partial(RunExecutor, self._directory, open_instance))

    def _execute_run(self, run: dg.DagsterRun, instance: dg.DagsterInstance) -> None:
        try:
            # A process that has imported the user's definitions would miss later edits to them.
            self._pool.run(methodcaller("execute", run.run_id), reuse_process=dagster_adapter.is_builtin_location(run))
        except Exception:
            create_run_lock_file(self._directory / STATE_DIRECTORY, run.run_id)  # In case the database is down.
            fail_run(instance, run.run_id, "Its process was killed, perhaps for lack of memory.")


class RunExecutor:
    """Executes the runs that the daemon launched, one after another, in a process of the pool."""

    def __init__(self, directory: Path, open_instance: Callable[[], dg.DagsterInstance]) -> None:
        self.directory, self.instance = directory, open_instance()
        self._project: Project | None = None
        self._definitions: dict[str, dg.Definitions] = {}

    def execute(self, run_id: str) -> None:
        with hold_run_lock(self.directory / STATE_DIRECTORY, run_id):
            self.prepare_run(run_id)
            collect_between_runs()
            run = self.instance.get_run_by_id(run_id)
            if run and run.status == dg.DagsterRunStatus.CANCELING:
                self.instance.report_run_canceled(run)
            if not run or run.status != dg.DagsterRunStatus.STARTING:
                return
            # The runs of a backfill, and those on a cluster, execute concurrently with one core each.
            thread_count = 1 if run.tags.keys() & {"dagster/backfill", WORKER_TAG} else None
            try:
                job = self._get_job(run.job_name) if dagster_adapter.is_builtin_location(run) else None
                with _interrupt_on_cancel(self.instance, run_id), threadpool_limits(thread_count):
                    dagster_adapter.execute_launched_run(run, self.instance, job)
            except (Exception, dg.DagsterExecutionInterruptedError) as error:
                fail_run(self.instance, run_id, str(error) if isinstance(error, TractlineError) else repr(error))
            if run.job_name == PUBLISH_JOB and self._project:
                compact_history(self._project, self.instance)

    def prepare_run(self, run_id: str) -> None:
        """A hook for subclasses, called with the run's lock held."""

    def _get_job(self, name: str) -> dg.JobDefinition:
        # A mistake that is saved during a backfill does not fail the runs that follow it in this process.
        self._project = project = self._project.reload() if self._project else load_project(self.directory)
        if project.version not in self._definitions:
            self._definitions = {project.version: build_deployment(project)}
        return self._definitions[project.version].resolve_job_def(name)


@contextmanager
def _interrupt_on_cancel(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    """Send this process SIGINT if the run is terminated in the UI, or is marked as dead, during the block."""
    is_done = threading.Event()

    def poll_status() -> None:
        while not is_done.wait(2):
            with suppress(Exception):  # The database may come back.
                run = instance.get_run_by_id(run_id)
                if not run or run.is_finished or run.status == dg.DagsterRunStatus.CANCELING:
                    dagster_adapter.send_interrupt()
                    return

    (thread := threading.Thread(target=poll_status, daemon=True)).start()
    try:
        yield
    finally:
        is_done.set()
        thread.join()
