"""Build the rows of the provenance tables from the manifests."""

import json
from collections.abc import Iterator
from typing import Any

from tractline.config.labels import apply_labels
from tractline.schemas.declaration import Table
from tractline.schemas.provenance import CHECKS, LINEAGE, NOTES, VARIABLES
from tractline.schemas.records import StepFailure, StepRecord
from tractline.storage.store import PartitionStore


def iter_failure_notes(store: PartitionStore) -> Iterator[dict[str, Any]]:
    for asset, failure in store.failures.items():
        suffix = " Its rows are from an earlier run; lineage has their settings." if asset in store.published else ""
        yield {"asset": asset, "note": f"Failed: {failure.message}{suffix}", "failed": True}


def iter_provenance_rows(table: Table, asset: str, record: StepRecord | StepFailure) -> Iterator[dict[str, Any]]:
    """Yield the rows, without the partition columns, that one attempt at `asset` adds to `table`."""
    if table is CHECKS:
        yield from ({"asset": asset, "run_id": record.run_id, **vars(check)} for check in record.checks)
    elif isinstance(record, StepFailure):
        return
    elif table is NOTES:
        yield from ({"asset": asset, "note": note} for note in record.notes)
    elif table is VARIABLES:
        labels = json.loads(record.settings).get("labels", {}) if record.variables else {}
        for variable in apply_labels(record.variables, labels):
            yield vars(variable) | {key: json.dumps(getattr(variable, key)) for key in ("inputs", "source_columns")}
    elif table is LINEAGE:
        columns = (name for read in record.reads.values() for name in read.columns or ())
        variables = [name for name in dict.fromkeys(columns) if name not in ("geoid", "geometry")]
        versions = {name: read.data_version for name, read in record.reads.items()}
        documents = {"input_versions": versions, "input_variables": variables, "sources": record.sources}
        yield vars(record) | {"asset": asset} | {key: json.dumps(value) for key, value in documents.items()}
