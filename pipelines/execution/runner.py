"""Execute the runs of one update: in this process, in the process pool, or on a cluster's workers."""

import logging
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, contextmanager
from functools import partial
from operator import methodcaller
from typing import Any

from threadpoolctl import threadpool_limits

from tractline.assets.registry import build_plan
from tractline.config.project import Project
from tractline.pipelines.execution.home import get_server_urls
from tractline.pipelines.execution.job_request import DefinitionsSource, JobRequest, JobResult
from tractline.pipelines.execution.progress import has_progress_log, start_progress_log
from tractline.pool import WorkerPool
from tractline.processes import count_cores
from tractline.schemas.validation import EXPECTATIONS_MODULE
from tractline.sidecar import MAX_CLIENTS, connect_sidecar, start_sidecar

log = logging.getLogger(__name__)

type RunJobs = Callable[[Sequence[JobRequest]], list[JobResult]]


@contextmanager
def open_runner(project: Project, source: DefinitionsSource, run_count: int) -> Iterator[RunJobs]:
    """Yield a function that executes requests, in a way that suits `run_count` concurrent runs."""
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    if get_server_urls(project):
        from tractline.pipelines.execution.servers import check_servers

        check_servers(project)
        from tractline.pipelines.execution.remote import ClusterRunner

        with closing(ClusterRunner(project, source)) as cluster:
            yield cluster.run_jobs
        return
    worker_count = min(run_count, count_cores())
    address = start_sidecar(EXPECTATIONS_MODULE) if count_cores() > 1 and 0 < worker_count <= MAX_CLIENTS else None
    create_runner = partial(_create_job_runner, project, source, address, has_progress_log())
    if worker_count < 2 or not source.is_picklable:
        with closing(create_runner(None)) as runner:
            yield lambda requests: [runner.run_job(request) for request in requests]
        return
    # What the fork server imports is imported once, and its memory is shared by the processes.
    methods = [module for step in build_plan(project).steps.values() for module in step.list_method_modules()]
    preload = ("tractline.pipelines.execution.preload", *dict.fromkeys(methods))
    preload += () if address else (EXPECTATIONS_MODULE,)
    pool = WorkerPool(partial(create_runner, count_cores() // worker_count), preload, threading.TIMEOUT_MAX)
    with ThreadPoolExecutor(worker_count) as threads, closing(pool):
        yield lambda requests: list(threads.map(partial(_run_in_pool, pool), requests))


def _create_job_runner(
    project: Project, source: DefinitionsSource, address: Any, log_progress: bool, thread_count: int | None
) -> Any:
    from tractline.pipelines.execution.job_runner import JobRunner

    connect_sidecar(address)
    threadpool_limits(thread_count)
    if log_progress:
        start_progress_log()
    return JobRunner(project, source)


def _run_in_pool(pool: WorkerPool[Any], request: JobRequest, is_retry: bool = False) -> JobResult:
    try:
        return pool.run(methodcaller("run_job", request))
    except BrokenProcessPool:
        if is_retry:
            return JobResult("its process was killed twice, perhaps for lack of memory. Run it alone, with --region.")
    log.info("%s: its process was killed. Retrying it once.", request.partition or "publishing")
    return _run_in_pool(pool, request, is_retry=True)
