"""One partition's stored results: when they are stale, and which of them are committed for publishing."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, product
from pathlib import Path
from typing import Literal, NamedTuple

from tractline.config.plan import Plan
from tractline.config.project import COMMIT_MARKER
from tractline.config.schema import ALL_VINTAGES, PROJECT_FILE, Partition
from tractline.disk import get_lock, write_atomically
from tractline.schemas.records import StepFailure, StepRecord
from tractline.storage.locks import PUBLISH_LOCK
from tractline.storage.manifest import MANIFEST_FILE, StagedOutput, StoredInput, describe_read, read_manifest


class Status(NamedTuple):
    state: Literal["fresh", "stale", "failed", "missing"]
    reason: str = ""


class PartitionStore:
    #: The steps without which nothing is committed.
    _REQUIRED_STEPS: tuple[str, ...] = ("tracts",)

    def __init__(self, plan: Plan, partition: Partition) -> None:
        self.plan, self.partition = plan, partition
        self.steps = {name: s for name, s in plan.select_steps(partition.region).items() if not s.across_vintages}
        self.cross_partition_inputs: dict[str, StoredInput] = {}
        self.directory = plan.project.get_partition_directory(partition)
        self.manifest = read_manifest(self.directory)
        self._discarded: set[str] = set()

    @property
    def published(self) -> dict[str, StepRecord]:
        """The committed results of the steps that the project file still defines."""
        committed = {name: self.manifest.committed[name] for name in self.steps if name in self.manifest.committed}
        return self._select_consistent(committed) if self.cross_partition_inputs else committed

    @property
    def failures(self) -> dict[str, StepFailure]:
        return {name: self.manifest.failures[name] for name in self.steps if name in self.manifest.failures}

    def get_path(self, record: StepRecord, table_name: str) -> Path:
        return StoredInput(self.directory, record).get_path(table_name)

    def get_input(self, name: str) -> StoredInput:
        return self.cross_partition_inputs.get(name) or StoredInput(self.directory, self.manifest.latest[name])

    def get_stale_reason(self, name: str) -> str | None:
        """Return why step `name` must run, given its stored inputs; None if its result is current."""
        step, record = self.steps[name], self.manifest.latest.get(name)
        if record is None or not all(self.get_path(record, table).is_file() for table in record.tables):
            return "it has not been computed"
        if record.code_version != step.code_version:
            return "Tractline or one of its libraries changed"
        if record.settings != step.serialize_settings(self.partition):
            return "its settings or files changed"
        if record.reads.keys() != step.inputs.keys() or not self._matches_inputs(record, self.manifest.latest):
            return "its inputs changed"
        return None

    def get_status(self) -> Status:
        if errors := self.list_errors():
            return Status("failed", errors[0])
        if not self.manifest.latest:
            return Status("missing", "it has not been run")
        for name in self.steps:
            if reason := self.get_stale_reason(name):
                return Status("stale", f"{name}: {reason}")
        if self.published != {name: self.manifest.latest[name] for name in self.steps}:
            return Status("stale", "its last run did not finish")
        return Status("fresh")

    def is_outdated(self) -> bool:
        """Return whether a run is due for a reason other than retrying a failure."""
        if not self.failures:
            return self.get_status().state != "fresh"
        published = self.published.items()
        return any(record.settings != self.steps[name].serialize_settings(self.partition) for name, record in published)

    def list_due_steps(self) -> set[str]:
        """Return the steps that are stale or failed, and those downstream of them."""
        return self._find_descendants(
            name for name in self.steps if name in self.failures or self.get_stale_reason(name)
        )

    def list_errors(self) -> list[str]:
        """Return each failure's message, prefixed by its step unless it starts with a key of the project file."""
        messages = ((name, failure.message) for name, failure in self.failures.items())
        return [text if text.startswith(f"{PROJECT_FILE}, ") else f"{name}: {text}" for name, text in messages]

    def list_attempts(self) -> list[tuple[str, StepRecord | StepFailure]]:
        """Return the published results, then the failures since."""
        return [*self.published.items(), *self.failures.items()]

    def list_records(self) -> list[StepRecord]:
        return [*self.manifest.latest.values(), *self.manifest.committed.values()]

    def save(self, name: str, output: StagedOutput) -> None:
        for table_name, data in output.files.items():
            write_atomically(self.get_path(output.record, table_name), data)
        self.manifest.latest[name] = output.record
        self.manifest.failures.pop(name, None)
        self._write_manifest()

    def record_failure(self, name: str, failure: StepFailure) -> None:
        # Downstream steps will not run, so their earlier failures are obsolete.
        for downstream in self._find_descendants([name]):
            self.manifest.failures.pop(downstream, None)
        self.manifest.failures[name] = failure
        self._write_manifest()

    def discard(self, name: str) -> None:
        """Drop the latest result of step `name`, so that it runs again. The committed one stays."""
        self.manifest.latest.pop(name, None)
        self._discarded.add(name)
        self._write_manifest()

    def is_run_complete(self, run_id: str, selected_steps: Collection[str]) -> bool:
        """Return whether each selected step is current, or ran, failed or was blocked by a failure in this run."""
        failed = [name for name, failure in self.failures.items() if failure.run_id == run_id]
        computed = {name for name, record in self.manifest.latest.items() if record.run_id == run_id}
        remaining = {*selected_steps} - computed - self._find_descendants([*failed, *self._discarded])
        return not any(map(self.get_stale_reason, remaining))

    def commit(self) -> None:
        """Commit the results that are consistent with the latest sources, and delete unreferenced files.

        Nothing is committed without the required steps, so a failed pull leaves the previous set intact.
        """
        # The project file may have gained steps since this run started, and another run may have computed them.
        names = [*self.steps, *self.plan.reload().select_steps(self.partition.region)]
        self.manifest.latest = {name: self.manifest.latest[name] for name in names if name in self.manifest.latest}
        consistent = self._select_consistent(self.manifest.latest)
        if consistent.keys() >= set(self._REQUIRED_STEPS):
            self.manifest.committed = consistent
        self._write_manifest()
        if self.manifest.committed and not self.failures:
            (self.directory / COMMIT_MARKER).touch()
        referenced = {self.get_path(record, table).name for record in self.list_records() for table in record.tables}
        referenced |= {MANIFEST_FILE, COMMIT_MARKER}
        if unreferenced := [path for path in self.directory.iterdir() if path.name not in referenced]:
            with get_lock(self.plan.project.state, PUBLISH_LOCK):
                for path in unreferenced:
                    path.unlink()

    def _find_descendants(self, names: Iterable[str]) -> set[str]:
        """Return `names` and every step downstream of them."""
        descendants = set(names)
        for name, step in self.steps.items():
            if descendants & step.inputs.keys():
                descendants.add(name)
        return descendants

    def _select_consistent(self, records: Mapping[str, StepRecord]) -> dict[str, StepRecord]:
        """Return those of the topologically ordered `records` that were computed from the selected ones."""
        selected: dict[str, StepRecord] = {}
        for name, record in records.items():
            if self._matches_inputs(record, selected):
                selected[name] = record
        return selected

    def _matches_inputs(self, record: StepRecord, records: Mapping[str, StepRecord]) -> bool:
        inputs = {**{name: stored.record for name, stored in self.cross_partition_inputs.items()}, **records}
        return all(
            name in inputs and describe_read(inputs[name], read.columns).version == read.version
            for name, read in record.reads.items()
        )

    def _write_manifest(self) -> None:
        write_atomically(self.directory / MANIFEST_FILE, self.manifest.model_dump_json().encode())


class RegionStore(PartitionStore):
    """The results of a region's steps across vintages, whose per-vintage inputs have names like `tracts@2019`."""

    _REQUIRED_STEPS = ()

    def __init__(self, plan: Plan, vintage_stores: Sequence[PartitionStore]) -> None:
        super().__init__(plan, vintage_stores[0].partition._replace(vintage=ALL_VINTAGES))
        published = {store: store.published for store in vintage_stores}
        vintage_steps, self.steps = self.steps, {}
        for name, step in plan.select_steps(self.partition.region).items():
            sources = [source for source in step.inputs if source in vintage_steps]
            complete = [store for store in vintage_stores if published[store].keys() >= {"tracts", *sources}]
            if step.across_vintages and len(complete) > 1 and step.inputs.keys() <= {*vintage_steps, *self.steps}:
                inputs = {source: columns for source, columns in step.inputs.items() if source not in vintage_steps}
                for store, source in product(complete, sources):
                    key = f"{source}@{store.partition.vintage}"
                    inputs[key] = step.inputs[source]
                    self.cross_partition_inputs[key] = StoredInput(store.directory, published[store][source])
                self.steps[name] = replace(step, inputs=inputs)


def open_stores(plan: Plan, region: str | None = None) -> list[PartitionStore]:
    """Return the store of each partition, and of each region that has steps across vintages to run."""
    stores: list[PartitionStore] = []
    for name, partitions in groupby(plan.project.config.partitions, lambda partition: partition.region):
        if region in (None, name):
            vintage_stores = [PartitionStore(plan, partition) for partition in partitions]
            stores += vintage_stores
            if (region_store := RegionStore(plan, vintage_stores)).steps:
                stores.append(region_store)
    return stores


def open_store(plan: Plan, partition: Partition) -> PartitionStore | None:
    """Return the store of `partition`; None if the project file does not define it, or it has no step to run."""
    if partition.vintage == ALL_VINTAGES:
        return next((store for store in open_stores(plan, partition.region) if store.partition == partition), None)
    return PartitionStore(plan, partition) if partition in plan.project.config.partitions else None
