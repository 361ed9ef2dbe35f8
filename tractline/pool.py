"""The local process pool, which the command line, the UI's run launcher, a cluster's workers and the reports use."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from functools import cache
from typing import Any

from tractline.processes import exit_with_parent, is_tractline_process, tune_garbage_collector

#: A process that has been idle for this long exits, which frees its memory.
IDLE_TIMEOUT_SECONDS = 120
#: The last process to finish stays for at least this long, so that the next edit does not wait for imports.
LAST_IDLE_TIMEOUT_SECONDS = 3600
_worker: Any = None


class WorkerPool[W]:
    """Reusable processes, each of which holds the worker object that `create_worker` returns.

    Each process has its own executor, so one that is killed loses only its own task. Processes come from a
    single-threaded fork server where there is one, because forking a process with threads can deadlock.
    """

    def __init__(
        self, create_worker: Callable[[], W], preload: tuple[str, ...] = (), idle_timeout: float = IDLE_TIMEOUT_SECONDS
    ) -> None:
        self._create_worker, self._idle_timeout = create_worker, idle_timeout
        self._context = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
        if preload:
            self._context.set_forkserver_preload(list(preload))
        self._lock, self._is_closed = threading.Lock(), False
        self._idle: dict[ProcessPoolExecutor, threading.Timer] = {}
        self._busy: dict[ProcessPoolExecutor, Any] = {}

    def run[T](self, task: Callable[[W], T], *, reuse_process: bool = True) -> T:
        """Call `task` with the worker of an idle or new process, and wait. Raises BrokenProcessPool if it is killed."""
        executor = self._submit(task)
        try:
            return self._busy[executor].result()
        except BrokenProcessPool:
            if self._is_closed:  # `close` killed it, so the task must not be retried.
                raise KeyboardInterrupt from None
            raise
        finally:
            with self._lock:
                if self._busy.pop(executor).exception() or not reuse_process or self._is_closed:
                    executor.shutdown(wait=False)
                else:
                    timeout = max(self._idle_timeout, 0 if self._busy else LAST_IDLE_TIMEOUT_SECONDS)
                    self._idle[executor] = timer = threading.Timer(timeout, self._expire, [executor])
                    timer.daemon = True
                    timer.start()

    def close(self) -> None:
        """Stop every process. Stored results survive a kill, so a task gets only three seconds to end."""
        with self._lock:
            self._is_closed, busy = True, dict(self._busy)
        for executor in list(self._idle):
            self._expire(executor)
        if wait(busy.values(), timeout=3).not_done:
            for executor in busy:
                executor.kill_workers()

    def _submit(self, task: Callable[[W], object]) -> ProcessPoolExecutor:
        with self._lock:
            if self._is_closed:
                raise KeyboardInterrupt
            while self._idle:
                executor, timer = self._idle.popitem()
                timer.cancel()
                with suppress(BrokenProcessPool):  # It was killed while idle.
                    self._busy[executor] = executor.submit(_run_task, task)
                    return executor
            executor = ProcessPoolExecutor(1, self._context, _start_process, (self._create_worker, dict(os.environ)))
            self._busy[executor] = executor.submit(_run_task, task)
            return executor

    def _expire(self, executor: ProcessPoolExecutor) -> None:
        with self._lock:
            timer = self._idle.pop(executor, None)
        if timer:
            timer.cancel()
            executor.shutdown()


def _start_process(create_worker: Callable[[], object], environment: dict[str, str]) -> None:
    global _worker
    # During a run, Dagster installs its own handler and ends the run in an orderly way.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # The fork server's environment is as old as the server.
    os.environ.clear()
    os.environ.update(environment)
    exit_with_parent()
    is_tractline_process.set()
    tune_garbage_collector()
    gc.freeze()  # The collector need not scan what the fork server imported.
    _worker = cache(create_worker)


def _run_task[T](task: Callable[[Any], T]) -> T:
    return task(_worker())
