"""A partition's manifest, which names its current Parquet files, and access to those files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel
from pydantic_core import from_json

from tractline.errors import TractlineError
from tractline.hashing import hash_json
from tractline.schemas.declaration import Table
from tractline.schemas.records import InputRead, StepFailure, StepRecord
from tractline.storage.migrations import FORMAT_VERSION, MIGRATIONS

if TYPE_CHECKING:
    import pandas as pd

MANIFEST_FILE = "manifest.json"


class Manifest(BaseModel):
    format: int = FORMAT_VERSION
    #: Each step's latest result.
    latest: dict[str, StepRecord] = {}
    #: The last mutually consistent set of results, from which the warehouse is built.
    committed: dict[str, StepRecord] = {}
    failures: dict[str, StepFailure] = {}


def read_manifest(directory: Path) -> Manifest:
    """Return the manifest in a partition's `directory`, migrated to the current format; empty if there is none."""
    path = directory / MANIFEST_FILE
    if not path.exists():
        return Manifest()
    try:
        stored = from_json(path.read_bytes())
        if stored["format"] > FORMAT_VERSION:
            raise TractlineError(f"{directory} is in format {stored['format']}, from a newer Tractline. Upgrade it.")
        for version in range(stored["format"], FORMAT_VERSION):
            MIGRATIONS[version](stored, directory)
        # After a completed run the two sets are equal, so one is validated and its records are shared.
        is_committed = stored["committed"] == stored["latest"]
        manifest = Manifest.model_validate(stored | {"committed": {}} if is_committed else stored)
    except ValueError, KeyError, TypeError:
        raise TractlineError(f"{path} is damaged. Delete it, and run again.") from None
    manifest.format = FORMAT_VERSION
    if is_committed:
        manifest.committed = dict(manifest.latest)
    return manifest


def describe_read(record: StepRecord, columns: tuple[str, ...] | None) -> InputRead:
    """Return the version of `columns` in the main table of `record`, or of all its tables if `columns` is None."""
    column_versions = [record.column_versions.get(record.aliases.get(name, name)) for name in columns or ()]
    version = record.data_version if columns is None else hash_json(column_versions)
    return InputRead(columns=columns, version=version, data_version=record.data_version)


@dataclass(frozen=True)
class StagedOutput:
    """A step's validated output. `files` is empty if the stored result is reused."""

    record: StepRecord
    files: Mapping[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class StoredInput:
    """A step's stored output, whose tables are read on demand."""

    directory: Path
    record: StepRecord

    def get_path(self, table_name: str) -> Path:
        return self.directory / f"{self.record.tables[table_name].version}.parquet"

    def read(self, table: Table, columns: list[str] | None = None) -> pd.DataFrame:
        """Return `columns` of `table`; by default all but the partition's keys."""
        if columns:
            return self.read_columns(table.name, columns)
        keys = ["region", "vintage"] if self.directory.name.isdigit() else ["region"]
        return self.read_columns(table.name).drop(columns=keys)

    def read_columns(self, table_name: str, columns: list[str] | None = None) -> pd.DataFrame:
        import pyarrow.parquet as pq

        from tractline.schemas.arrow import to_frame

        try:
            data = pq.ParquetFile(self.get_path(table_name)).read(columns)
        except OSError, ValueError:
            raise TractlineError(f'the stored {table_name} are damaged. Recompute them with "run --force".') from None
        return to_frame(data)
