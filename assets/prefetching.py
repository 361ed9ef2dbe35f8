"""Compute a run's later steps in the sidecar, while Dagster executes the earlier ones in this process."""

import importlib
import threading
from collections.abc import Collection
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from weakref import WeakKeyDictionary

from tractline.assets.context import build_step_context
from tractline.assets.registry import build_plan
from tractline.config.project import Project
from tractline.config.schema import Partition
from tractline.sidecar import call_in_sidecar, is_sidecar_starting, owns_sidecar
from tractline.storage.manifest import StagedOutput
from tractline.storage.store import PartitionStore, open_store

type _Request = tuple[Future[StagedOutput | None], Project, Partition, str, str]

_requests = SimpleQueue[_Request]()
#: For the store of each unfinished run, its prefetched steps, and None for each step that Dagster has started.
_futures = WeakKeyDictionary[PartitionStore, dict[str, Future[StagedOutput | None] | None]]()


def take_prefetched_output(store: PartitionStore, name: str) -> StagedOutput | None:
    """Wait for the sidecar's output of step `name`; None if it has not started that step, or has failed."""
    futures = _futures.setdefault(store, {})
    future, futures[name] = futures.get(name), None
    return future.result() if future and not future.cancel() else None


def prefetch_steps(store: PartitionStore, current: str, selected: Collection[str], run_id: str, force: bool) -> None:
    """Queue each of the `selected` steps that is due, and whose inputs are final while step `current` is computed."""
    if not owns_sidecar():
        return
    futures = _futures.setdefault(store, {})
    unfinished = {name for name in selected if name == current or futures.get(name, True)}
    for name, step in sorted(store.steps.items(), key=lambda item: item[1].priority):
        is_ready = name in unfinished and not unfinished & step.inputs.keys()
        # The Census client is a resource of this process.
        if is_ready and name not in futures and not step.uses_census and (force or store.get_stale_reason(name)):
            futures[name] = future = Future[StagedOutput | None]()
            _requests.put((future, store.plan.project, store.partition, name, run_id))
            if not _thread.is_alive():
                _thread.start()


def import_methods_while_waiting(store: PartitionStore, selected: Collection[str]) -> None:
    """Import the methods of the `selected` steps, in the order of their priority, until the sidecar can validate."""
    for step in sorted(store.steps.values(), key=lambda step: -step.priority):
        if step.name in selected and is_sidecar_starting():
            for module in step.list_method_modules():
                if is_sidecar_starting():
                    importlib.import_module(module)


def _serve_requests() -> None:
    while True:
        future, *arguments = _requests.get()
        if future.set_running_or_notify_cancel():
            output = None
            # A failed step is computed again by its asset, which reports the error with its traceback.
            with suppress(Exception):
                output = call_in_sidecar(_compute_stored_step, *arguments)
            future.set_result(output)


def _compute_stored_step(project: Project, partition: Partition, name: str, run_id: str) -> StagedOutput:
    from tractline.assets.staging import compute_step

    store = open_store(build_plan(project), partition)
    assert store
    return compute_step(build_step_context(store, name), run_id)


#: Unlike the thread of an executor, a daemon does not delay the exit after Ctrl-C.
_thread = threading.Thread(target=_serve_requests, daemon=True)
