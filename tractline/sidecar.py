"""The sidecar: a second process of `tractline run`, which imports Great Expectations while the first imports Dagster.

It then validates the tables of every run, and computes some steps of a run that has the machine to itself.
"""

import gc
import importlib
import multiprocessing
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.managers import BaseManager
from typing import Any

from tractline.processes import exit_with_parent

#: More concurrent runs than this would wait for the one sidecar.
MAX_CLIENTS = 4

_server: BaseManager | None = None
_proxy: Any = None
#: Set once the sidecar has imported its module; shared with the process that started it.
_preloaded: Any = None


class SidecarUnavailableError(Exception):
    """This process has no sidecar, or the sidecar was killed."""


class _Dispatcher:
    def call(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        _preloaded.wait()
        return function(*arguments)


class _Manager(BaseManager):
    pass


_Manager.register("create_dispatcher", _Dispatcher)


def start_sidecar(preload: str) -> Any:
    """Start the sidecar, which imports the module `preload`, and return its address.

    Returns None unless this process is still single-threaded and has not imported NumPy, so that it is safe to fork.
    """
    global _server, _preloaded
    if sys.platform == "linux" and not _server and "numpy" not in sys.modules and threading.active_count() == 1:
        context = multiprocessing.get_context("fork")
        _server, _preloaded = _Manager(ctx=context), context.Event()
        _server.start(_initialize_process, (preload,))
    return _server.address if _server else None


def connect_sidecar(address: Any) -> None:
    """Send this process's calls to the sidecar at `address`, if there is one and it is alive."""
    global _proxy
    if address:
        with suppress(OSError, EOFError):
            (client := _Manager(address)).connect()
            _proxy = client.create_dispatcher()  # type: ignore[attr-defined]


def owns_sidecar() -> bool:
    """Return whether this process started the sidecar that it calls, and so does not share it with a process pool."""
    return bool(_server and _proxy)


def is_sidecar_starting() -> bool:
    return owns_sidecar() and not _preloaded.is_set()


def call_in_sidecar[T](function: Callable[..., T], *arguments: Any) -> T:
    """Return `function(*arguments)`, evaluated in the sidecar. Calls from different threads run concurrently."""
    if _proxy:
        with suppress(OSError, EOFError):
            return _proxy.call(function, arguments)
    raise SidecarUnavailableError


def _initialize_process(preload: str) -> None:
    def import_preload() -> None:
        gc.disable()
        try:
            importlib.import_module(preload)
        finally:
            gc.freeze()
            gc.enable()
            _preloaded.set()

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    exit_with_parent()
    threading.Thread(target=import_preload, daemon=True).start()
