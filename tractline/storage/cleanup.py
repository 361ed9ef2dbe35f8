"""Garbage collection of partitions and downloads, so that an unattended project does not grow without bound."""

import shutil
import time
from collections.abc import Sequence
from contextlib import suppress

from filelock import Timeout

from tractline.census.cache import DownloadCache
from tractline.config.project import Project
from tractline.config.schema import ALL_VINTAGES, Partition
from tractline.storage.locks import get_partition_lock
from tractline.storage.store import PartitionStore

#: How long a download or a Dagster run that no result refers to is kept, in case an edit is reverted.
RETENTION_SECONDS = 30 * 86_400


def delete_unreferenced(project: Project, stores: Sequence[PartitionStore]) -> None:
    """Delete the partitions and expired downloads that `stores` do not use. The caller holds the publish lock."""
    for directory in set((project.state / "partitions").glob("*/*/")) - {store.directory for store in stores}:
        partition = Partition(directory.parent.name, int(directory.name) if directory.name.isdigit() else ALL_VINTAGES)
        # A run that started from an earlier project file may still hold the partition.
        with suppress(Timeout), get_partition_lock(project.state, partition).acquire(timeout=0):
            shutil.rmtree(directory, ignore_errors=True)
    urls = {url for store in stores for record in store.list_records() for url in record.sources}
    DownloadCache(project.state).prune(urls, time.time() - RETENTION_SECONDS)
