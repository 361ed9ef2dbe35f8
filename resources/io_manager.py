"""The partition store as a Dagster IO manager."""

from collections.abc import Collection
from contextlib import ExitStack
from typing import Any

import dagster as dg
from pydantic import PrivateAttr

from tractline.config.plan import Plan
from tractline.config.project import Project
from tractline.config.schema import ALL_VINTAGES, Partition
from tractline.errors import TractlineError
from tractline.schemas.declaration import Column
from tractline.storage.locks import get_partition_lock
from tractline.storage.manifest import StagedOutput, StoredInput, read_manifest
from tractline.storage.publish_queue import PublishQueue
from tractline.storage.store import PartitionStore, open_store

#: Keys of an asset's definition metadata: the name of its step, and the regions that the step applies to.
STEP_METADATA, REGIONS_METADATA = "tractline/step", "tractline/regions"


class ParquetIOManager(dg.ConfigurableIOManager):
    """Stores each partition as immutable Parquet files with a manifest, and loads an asset's main table."""

    project: dg.ResourceDependency[Project]
    _exit_stack: ExitStack = PrivateAttr(default_factory=ExitStack)
    _stores: dict[Partition, PartitionStore | None] = PrivateAttr(default_factory=dict)

    def open_partition(
        self, plan: Plan, partition: Partition, run_id: str, selected: Collection[str]
    ) -> PartitionStore | None:
        """Return the store of `partition`, which stays locked until this process has finished its part of the run.

        It is then committed, provided that the run has completed all of the `selected` steps.
        """
        if partition not in self._stores:
            self._exit_stack.enter_context(get_partition_lock(self.project.state, partition))
            self._stores[partition] = store = open_store(plan, partition)
            if store:
                self._exit_stack.callback(self._commit_partition, store, run_id, selected)
        return self._stores[partition]

    def teardown_after_execution(self, context: dg.InitResourceContext) -> None:
        self._stores.clear()
        self._exit_stack.close()

    def _commit_partition(self, store: PartitionStore, run_id: str, selected: Collection[str]) -> None:
        if store.is_run_complete(run_id, store.steps.keys() & selected):
            store.commit()
            PublishQueue(self.project).add(run_id)

    def handle_output(self, context: dg.OutputContext, obj: StagedOutput | None) -> None:
        if obj and (store := self._stores[parse_partition_key(context.partition_key)]):
            store.save(str(context.definition_metadata[STEP_METADATA]), obj)

    def load_input(self, context: dg.InputContext) -> Any:
        """Return the upstream asset's main table for the input's partitions. A skipped partition has no rows."""
        import pandas as pd

        from tractline.schemas.arrow import build_arrow_schema, to_frame

        assert context.upstream_output
        metadata: Any = context.upstream_output.definition_metadata
        if STEP_METADATA not in metadata:
            raise TractlineError(f"{context.asset_key.to_user_string()} is not a table. List it in deps, not in ins.")
        name, frames = metadata[STEP_METADATA], []
        defined = {*self.project.config.partitions}
        for partition in map(parse_partition_key, context.asset_partition_keys):
            if partition.region in metadata[REGIONS_METADATA] and (not partition.vintage or partition in defined):
                directory = self.project.get_partition_directory(partition)
                if not (record := read_manifest(directory).latest.get(name)):
                    raise TractlineError(f"{name} is not materialized for {partition}.")
                frames.append(StoredInput(directory, record).read_columns(next(iter(record.tables))))
        if not frames:
            columns = [Column(column.name, column.type, "") for column in metadata["dagster/column_schema"].columns]
            return to_frame(build_arrow_schema(columns).empty_table())
        return pd.concat(frames, ignore_index=True)


def parse_partition_key(key: str) -> Partition:
    region, _, vintage = key.partition("|")
    return Partition(region, int(vintage or ALL_VINTAGES))
