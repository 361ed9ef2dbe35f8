"""Run tasks on as many threads as BLAS is allowed. No thread outlives its call, so the process may fork."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import scipy.linalg  # noqa: F401 (SciPy bundles a separate BLAS, which threadpoolctl detects only once it is loaded.)
from threadpoolctl import ThreadpoolController


@cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def map_in_threads[S, T](task: Callable[[S], T], items: Iterable[S], parallel: bool = True) -> Iterator[T]:
    """Yield `map(task, items)`, on several threads if `parallel`. This is faster only if `task` releases the GIL."""
    blas = _get_blas_controller()
    thread_count = min((library["num_threads"] for library in blas.info()), default=1) if parallel else 1
    if thread_count == 1:
        yield from map(task, items)
    else:
        with blas.limit(limits=1), ThreadPoolExecutor(thread_count) as pool:
            yield from pool.map(task, items)
