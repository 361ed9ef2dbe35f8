"""Process-level settings shared by the command line and its worker processes."""

import atexit
import gc
import multiprocessing
import os
import threading
from functools import cache
from itertools import count

_run_counter = count()
#: Set by the command line and in the pool. A new process imports the main module, which elsewhere is a user's script.
is_tractline_process = threading.Event()


def count_cores() -> int:
    return os.process_cpu_count() or 1


@cache
def tune_garbage_collector() -> None:
    """Keep the collector from scanning the libraries' million objects, during imports and at exit."""
    gc.set_threshold(2_000_000)
    atexit.register(gc.freeze)


def collect_between_runs() -> None:
    """Call before each run of a partition. From the second on, it frees earlier runs' reference cycles."""
    if run_index := next(_run_counter):
        gc.collect()
    if run_index == 1:
        gc.freeze()  # What has survived is mostly imported modules, which later collections need not scan.


def exit_with_parent() -> None:
    """Make this child process exit when its parent does, even if the parent is killed."""

    def wait_for_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait_for_parent, daemon=True).start()
