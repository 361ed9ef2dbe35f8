"""Which pages a warehouse has, what each depends on, and how each is built."""

from collections import defaultdict
from collections.abc import Callable, Collection
from functools import partial
from itertools import batched

from tractline.hashing import hash_json
from tractline.report.index import build_index_page
from tractline.report.over_time import UNREAD_SECTIONS, build_over_time_page
from tractline.report.page import Page
from tractline.report.rows import PartitionBatch
from tractline.report.vintage import build_vintage_page
from tractline.warehouse.connection import Connection

INDEX = "index.html"
_OVER_TIME = "over-time.html"
#: The vintages of a region share their queries in batches of at most this many rows of `tracts`.
_MAX_BATCH_ROWS = 2500
#: Each row identifies one result, once for the page of its vintage and once for the page over time.
_ENTRIES = f"""
    SELECT region, vintage, asset || run_id,
        if(split_part(asset, '/', 1) IN {UNREAD_SECTIONS}, input_variables, asset || run_id) FROM lineage
    UNION ALL SELECT region, vintage, note || failed, if(vintage IS NULL, note || failed, NULL) FROM notes
    UNION ALL SELECT region, vintage, concat_ws(' ', asset, reference, quantity, passed) AS entry,
        if(vintage IS NULL, entry, NULL) FROM verification
    ORDER BY ALL
"""

type PageBuilder = Callable[[], Page]


def compute_page_versions(connection: Connection) -> dict[str, str]:
    """Return a hash of the results that each page shows, by its path in the reports directory. The index is last."""
    entries: dict[str, list[object]] = defaultdict(list)
    for region, vintage, entry, over_time_entry in connection.sql(_ENTRIES).fetchall():
        entries[INDEX].append((region, vintage, entry))
        if vintage:
            entries[_get_path(region, vintage)].append(entry)
        if over_time_entry is not None:
            entries[_get_path(region, None)].append((vintage, over_time_entry))
    versions = {}
    for region, years, _ in _query_regions(connection):
        for path in _list_paths(region, years).values():
            versions[path] = hash_json([entries[path], len(years) > 1])
    return versions | {INDEX: hash_json(entries[INDEX])}


def create_page_builders(connection: Connection, paths: Collection[str]) -> dict[str, PageBuilder]:
    """Return a function that builds each page of `paths`. Only the rows of those pages are read."""
    builders: dict[str, PageBuilder] = {}
    all_paths: dict[tuple[str, int | None], str] = {}
    index_link, paths = {"All reports": f"../{INDEX}"}, set(paths)
    for region, years, row_count in _query_regions(connection):
        all_paths |= _list_paths(region, years)
        related = index_link | ({"Change over time": _OVER_TIME} if len(years) > 1 else {})
        due_years = [year for year in years if _get_path(region, year) in paths]
        for batch_years in batched(due_years, max(1, _MAX_BATCH_ROWS // row_count), strict=False):
            batch = PartitionBatch(connection, [region], batch_years) if len(batch_years) > 1 else None
            for year in batch_years:
                path = all_paths[region, year]
                builders[path] = partial(build_vintage_page, connection, region, year, related, batch)
        related = index_link | {str(year): f"{year}.html" for year in years}
        builders[_get_path(region, None)] = partial(build_over_time_page, connection, region, related)
    builders[INDEX] = partial(build_index_page, connection, all_paths)
    return {path: builder for path, builder in builders.items() if path in paths}


def _query_regions(connection: Connection) -> list[tuple[str, list[int], int]]:
    """Return each region with its vintages and its largest row count."""
    counts = "SELECT region, vintage, count(*) AS n FROM tracts GROUP BY ALL"
    query = f"SELECT region, list(vintage ORDER BY vintage), max(n) FROM ({counts}) GROUP BY 1 ORDER BY 1"
    return connection.sql(query).fetchall()


def _list_paths(region: str, years: list[int]) -> dict[tuple[str, int | None], str]:
    vintages = [*years, None] if len(years) > 1 else years
    return {(region, vintage): _get_path(region, vintage) for vintage in vintages}


def _get_path(region: str, vintage: int | None) -> str:
    return f"{region}/{vintage}.html" if vintage else f"{region}/{_OVER_TIME}"
