"""Render the pages of a warehouse, in several processes if there are many."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import batched
from operator import methodcaller
from pathlib import Path

import pandas as pd

from tractline.errors import TractlineError
from tractline.pool import WorkerPool
from tractline.processes import count_cores, is_tractline_process
from tractline.report import pages
from tractline.warehouse.connection import open_warehouse

#: Fewer pages than this take less time than other processes need for their imports.
MIN_PARALLEL_PAGES = 40
#: Each task plans its pages again, so it has many. Its results are held in memory.
_MAX_TASK_PAGES = 17
_MAX_PROCESSES = 8

#: A page's path with its HTML, or with the error that prevented it.
type RenderedPage = tuple[str, bytes | TractlineError]


def render_pages(warehouse: Path, names: Sequence[str], shared_script: str = "") -> Iterator[RenderedPage]:
    """Yield each page of `names`, in any order. They load plotly.js from the file `shared_script`, if it is given."""
    renderer, worker_count = _PageRenderer(warehouse, shared_script), min(count_cores(), _MAX_PROCESSES) - 1
    if len(names) < MIN_PARALLEL_PAGES or not worker_count or not is_tractline_process.is_set():
        yield from renderer.iter_pages(names)
        return
    batches = batched(names, min(_MAX_TASK_PAGES, -(-len(names) // (worker_count + 1))), strict=False)
    pool = WorkerPool(partial(_PageRenderer, warehouse, shared_script))
    try:
        with ThreadPoolExecutor(worker_count) as threads, closing(pool):
            tasks = deque((batch, threads.submit(pool.run, methodcaller("list_pages", batch))) for batch in batches)
            while tasks:
                # This process needs no imports, so it takes the last tasks while the workers take the first.
                if not tasks[0][1].done() and tasks[-1][1].cancel():
                    yield from renderer.iter_pages(tasks.pop()[0])
                else:
                    yield from tasks.popleft()[1].result()
    except BrokenProcessPool:
        raise TractlineError("a process that rendered pages was killed, perhaps for lack of memory.") from None


@dataclass(frozen=True)
class _PageRenderer:
    warehouse: Path
    shared_script: str

    def list_pages(self, names: Sequence[str]) -> list[RenderedPage]:
        return list(self.iter_pages(names))

    def iter_pages(self, names: Sequence[str]) -> Iterator[RenderedPage]:
        with open_warehouse(self.warehouse) as connection:
            builders = pages.create_page_builders(connection, names)
            for name in names:
                # Removing the builder frees a batch's rows after its last page.
                yield name, self._render_page(name, builders.pop(name))

    def _render_page(self, name: str, build_page: pages.PageBuilder) -> bytes | TractlineError:
        plotly_url = self.shared_script and "../" * name.count("/") + self.shared_script
        try:
            # Operations on small frames take twice as long on Arrow's strings.
            with pd.option_context("mode.string_storage", "python"):
                return build_page().render_html(name, plotly_url).encode()
        except Exception as error:  # An error in one page must not prevent writing the others.
            is_expected = isinstance(error, TractlineError | OSError)
            return TractlineError(str(error) if is_expected else f"a fault in Tractline ({error!r}).")
