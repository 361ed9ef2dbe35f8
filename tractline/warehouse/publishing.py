"""Publishing: bring `warehouse.duckdb` up to date with the committed results of all partitions."""

import shutil
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from tractline.config.plan import Plan
from tractline.disk import get_lock
from tractline.errors import TractlineError
from tractline.storage.cleanup import delete_unreferenced
from tractline.storage.locks import PUBLISH_LOCK
from tractline.storage.publish_queue import PublishQueue
from tractline.storage.store import open_stores
from tractline.warehouse.builds import BuildDirectory, hash_contents
from tractline.warehouse.freshness import hash_inputs, record_freshness
from tractline.warehouse.loading import write_warehouse


@dataclass(frozen=True)
class Publication:
    row_counts: dict[str, int]
    notices: list[str]


def publish_warehouse(plan: Plan, connection: duckdb.DuckDBPyConnection) -> Publication | None:
    """Build and activate a new warehouse through `connection`; return None if the current one is up to date."""
    builds, queue, publication = BuildDirectory(plan.project), PublishQueue(plan.project), None
    with get_lock(plan.project.state, PUBLISH_LOCK):
        entries, project = queue.list_entries(), plan.project.reload()
        # If the project file has become invalid, `plan` may lack partitions that it defines, which must not be deleted.
        is_plan_current, plan = project is not plan.project, plan.with_project(project)
        inputs_version, stores = hash_inputs(plan.project), open_stores(plan)
        outdated = [store.partition for store in stores if store.is_outdated()]
        if (contents_version := hash_contents(stores)) != builds.get_published_version():
            record_freshness(plan.project, "")
            file = builds.create_path()
            try:
                row_counts, notices = write_warehouse(connection, file, stores, builds.get_current_file())
            except (duckdb.Error, pa.ArrowException, OSError) as error:
                shutil.rmtree(file.parent, ignore_errors=True)
                hint = 'Free some space, or try "run --force".'
                raise TractlineError(f"cannot build the warehouse, so the old one stays. {hint} {error}") from None
            publication = Publication(row_counts, notices + builds.activate(file, contents_version))
            if is_plan_current:
                delete_unreferenced(plan.project, stores)
        record_freshness(plan.project, "" if outdated else inputs_version)
        # While steps across vintages are due, the entries stay, so that the sensor runs those and publishes again.
        if all(partition.vintage for partition in outdated):
            queue.remove(entries)
    return publication
