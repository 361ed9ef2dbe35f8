"""Verify a project's warehouse, and record the outcome in it.

The outcome is stored only in the build that was verified. Publishing starts each build with an empty `verification`
table, so no row outlives the results that it describes, and neither `run` nor `status` has anything to look up.
"""

import logging
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from tractline.config.plan import Plan
from tractline.config.project import Project
from tractline.disk import get_lock
from tractline.errors import TractlineError
from tractline.hashing import hash_file
from tractline.schemas.arrow import build_arrow_schema
from tractline.schemas.verification import VERIFICATION
from tractline.storage.locks import PUBLISH_LOCK
from tractline.storage.store import open_stores
from tractline.verification import FILE_REFERENCE
from tractline.verification.assets import verify_asset
from tractline.verification.comparisons import Comparison
from tractline.verification.results import PartitionResults
from tractline.warehouse.builds import BuildDirectory
from tractline.warehouse.connection import build_partition_filter, get_column_comments, open_warehouse

log = logging.getLogger(__name__)

type Row = dict[str, Any]


def verify_project(plan: Plan, region: str | None = None, vintage: int | None = None) -> None:
    """Verify the published partitions of `region` and `vintage`, by default all, and replace their rows."""
    project = plan.project
    with get_lock(project.state, PUBLISH_LOCK), open_warehouse(project.warehouse) as connection:
        if not get_column_comments(connection, VERIFICATION.name):
            raise TractlineError('the warehouse is from an earlier release. Use "tractline run" first.')
        condition = build_partition_filter(connection, region, vintage)
        partitions = connection.sql(
            f"SELECT DISTINCT region, vintage FROM lineage WHERE {condition} ORDER BY ALL"
        ).fetchall()
        file, sha256 = project.warehouse.resolve(), hash_file(project.warehouse)
        rows = list(_find_modified_files(plan, partitions))
    with open_warehouse(file) as connection:
        for name, year in (partition for partition in partitions if partition[1]):
            log.info("Verifying %s %s.", name, year)
            results = PartitionResults(connection, name, year, project.directory)
            for asset, record in results.lineage.assets.items():
                rows += [_build_row(name, year, asset, comparison) for comparison in verify_asset(results, record)]
    with get_lock(project.state, PUBLISH_LOCK):
        if not project.warehouse.exists() or hash_file(project.warehouse) != sha256:
            raise TractlineError("the warehouse changed while it was being verified. Verify it again.")
        _record_rows(project, rows, condition)


def _build_row(region: str, vintage: int | None, asset: str, comparison: Comparison) -> Row:
    return {"region": region, "vintage": vintage, "asset": asset, **vars(comparison)}


def _find_modified_files(plan: Plan, partitions: list[tuple[str, int | None]]) -> Iterator[Row]:
    """Yield a failure for each Parquet file of `partitions`, and for a warehouse, that no longer has its hash."""
    if BuildDirectory(plan.project).get_published_version() is None:
        note = 'The warehouse was modified after Tractline wrote it. "tractline run" rebuilds it.'
        for region, vintage in partitions:
            yield _build_row(
                region, vintage, "warehouse", Comparison(FILE_REFERENCE, None, "file", passed=False, note=note)
            )
    for store in open_stores(plan):
        if (partition := (store.partition.region, store.partition.vintage or None)) not in partitions:
            continue
        for asset, record in store.published.items():
            for name, table in record.tables.items():
                path = store.get_path(record, name)
                if not (path.is_file() and hash_file(path).startswith(table.version)):
                    note = f'The stored file of {name} is missing or modified. "tractline run --force" recomputes it.'
                    yield _build_row(*partition, asset, Comparison(FILE_REFERENCE, None, name, passed=False, note=note))


def _record_rows(project: Project, rows: list[Row], condition: str) -> None:
    """Replace the rows of `verification` that meet `condition`, and change no other table."""
    builds = BuildDirectory(project)
    if (version := builds.get_published_version()) is None:
        # A modified warehouse is written in place, so that it still counts as modified and the next run rebuilds it.
        _replace_rows(project.warehouse, rows, condition)
        return
    # A copy is activated, so that open connections do not block it.
    file = builds.create_path()
    try:
        if project.warehouse.is_symlink():
            # The build's other files describe its tables, and the next build reuses what they list.
            # Without its record, a copy that is interrupted is deleted as unfinished.
            ignore = shutil.ignore_patterns("build.json")
            shutil.copytree(project.warehouse.resolve().parent, file.parent, ignore=ignore, dirs_exist_ok=True)
        else:
            shutil.copyfile(project.warehouse, file)
        _replace_rows(file, rows, condition)
    except BaseException:
        shutil.rmtree(file.parent, ignore_errors=True)
        raise
    for notice in builds.activate(file, version):
        log.warning(notice)


def _replace_rows(file: Path, rows: list[Row], condition: str) -> None:
    try:
        with duckdb.connect(file) as connection:
            connection.register("outcomes", pa.Table.from_pylist(rows, build_arrow_schema(VERIFICATION.columns)))
            connection.execute(f"BEGIN; DELETE FROM verification WHERE {condition}")
            connection.execute("INSERT INTO verification BY NAME FROM outcomes; COMMIT")
    except duckdb.Error as error:
        raise TractlineError(f"cannot write the verification table to {file}: {error}") from None
