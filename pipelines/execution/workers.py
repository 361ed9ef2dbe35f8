"""Dagster's Celery run launcher, and the worker that executes its runs in the local process pool."""

import os
import signal
import socket
import time
import warnings
from contextlib import closing
from functools import cached_property, partial
from operator import methodcaller
from typing import Any

import click
import dagster as dg
from celery import Celery
from dagster_celery.config import TASK_EXECUTE_JOB_NAME
from dagster_celery.launcher import CeleryRunLauncher
from dagster_celery.tags import DAGSTER_CELERY_TASK_ID_TAG

from tractline.config.project import Project
from tractline.errors import TractlineError
from tractline.pipelines.execution.dagster_adapter import get_launcher_instance, unpack_run_id
from tractline.pipelines.execution.housekeeping import fail_run
from tractline.pipelines.execution.instance import open_instance
from tractline.pipelines.execution.launcher import WORKER_TAG, PooledRunLauncher, RunExecutor
from tractline.pipelines.execution.servers import check_directory, check_version
from tractline.pipelines.names import PUBLISH_JOB, UPDATE_JOB
from tractline.pool import WorkerPool
from tractline.storage.locks import create_run_lock_file


class WorkerLauncher(CeleryRunLauncher):
    """Sends partitions to the workers. The head publishes, so that every build comes from one machine."""

    def launch_run(self, context: Any) -> None:
        run = context.dagster_run
        # A retry reuses stored results, and must select every step to commit its partition.
        get_launcher_instance(self).add_run_tags(run.run_id, {"dagster/retry_strategy": "ALL_STEPS"})
        publishing_assets = {dg.AssetKey("warehouse"), dg.AssetKey("reports")}
        if run.job_name in (PUBLISH_JOB, UPDATE_JOB) or publishing_assets & (run.asset_selection or set()):
            self._local_launcher.launch_run(context)
            return
        # Dagster defines its task again for each run.
        warnings.filterwarnings("ignore", f"Task name '{TASK_EXECUTE_JOB_NAME}' is already registered")
        # A restart of Redis would otherwise exhaust a run's retries in seconds.
        with self.celery.connection_for_write() as redis:
            redis.ensure_connection(interval_max=2, timeout=120)
        super().launch_run(context)

    def terminate(self, run_id: str) -> bool:
        return self._local_launcher.terminate(run_id)

    @property
    def supports_check_run_worker_health(self) -> bool:
        """Celery still reports a task as started when its machine is gone, so run locks are used instead."""
        return False

    @cached_property
    def _local_launcher(self) -> PooledRunLauncher:
        (launcher := PooledRunLauncher()).register_instance(get_launcher_instance(self))
        return launcher


def get_celery(instance: dg.DagsterInstance) -> Celery:
    if not isinstance(launcher := instance.run_launcher, WorkerLauncher):
        raise TractlineError(f"For workers, remove run_launcher from dagster.yaml in {instance.root_directory}.")
    return launcher.celery


class _ClusterRunExecutor(RunExecutor):
    def __init__(self, project: Project, worker_pid: int) -> None:
        super().__init__(project.directory, partial(open_instance, project))
        self._worker_pid, self._task_id = worker_pid, ""

    def execute_task(self, run_id: str, task_id: str) -> None:
        self._task_id = task_id
        self.execute(run_id)
        if run := self.instance.get_run_by_id(run_id):
            click.echo(f"{run.tags.get('dagster/partition', run.job_name)}: {run.status.value.lower()}")

    def prepare_run(self, run_id: str) -> None:
        name = _format_worker_name(self._worker_pid)
        try:
            check_version(self.instance)
        except TractlineError as error:  # The head was upgraded. Another worker gets the retry.
            os.kill(self._worker_pid, signal.SIGTERM)
            click.echo(error, err=True)
            fail_run(self.instance, run_id, f"Worker {name} stopped. {error}")
        # The launcher tags the run after sending it, and Dagster loses one of two concurrent updates to a run.
        for _ in range(100):
            run = self.instance.get_run_by_id(run_id)
            if not run or run.tags.get(DAGSTER_CELERY_TASK_ID_TAG) == self._task_id:
                break
            time.sleep(0.1)
        self.instance.add_run_tags(run_id, {WORKER_TAG: name})


def serve_runs(project: Project, slot_count: int) -> None:
    """Execute up to `slot_count` runs at a time until a signal stops the worker."""
    with open_instance(project) as instance:
        check_version(instance)
        check_directory(project, instance)
        app = get_celery(instance)
    name, pool = _format_worker_name(os.getpid()), WorkerPool(partial(_ClusterRunExecutor, project, os.getpid()))

    @app.task(name=TASK_EXECUTE_JOB_NAME, ignore_result=True)  # type: ignore[untyped-decorator]
    def execute_task(execute_job_args_packed: Any) -> None:
        run_id = unpack_run_id(execute_job_args_packed)
        try:
            pool.run(methodcaller("execute_task", run_id, execute_task.request.id))
        except Exception:  # The process was killed or lost PostgreSQL. The head records the failure.
            create_run_lock_file(project.state, run_id)
            raise

    # A worker reserves no run that it has not started, so that none waits behind a long one or dies with it.
    app.conf.update(
        worker_disable_prefetch=True,
        worker_redirect_stdouts=False,
        broker_connection_max_retries=None,
        broker_transport_options={"visibility_timeout": 60},
    )
    click.echo(f"Worker {name} takes up to {slot_count} runs at a time. Ctrl-C stops it.")
    options = ["--pool", "threads", "--concurrency", str(slot_count), "--hostname", f"tractline@{name}"]
    with closing(pool):
        app.start(["--quiet", "worker", *options, "--without-mingle", "--without-gossip", "--loglevel", "WARNING"])
    with open_instance(project) as instance:
        check_version(instance)


def _format_worker_name(pid: int) -> str:
    return f"{socket.gethostname()}.{pid}"
