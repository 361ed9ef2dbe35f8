"""Conform, validate and serialize a step's tables, before anything is written."""

import hashlib
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from tractline.assets.context import StepContext
from tractline.hashing import hash_json
from tractline.schemas.arrow import conform_frame
from tractline.schemas.records import StepRecord, StoredTable
from tractline.schemas.validation import validate_table
from tractline.storage.manifest import StagedOutput, describe_read

#: The columns that hold the step's label.
_LABEL_COLUMNS = ("analysis", "model", "clustering")


def compute_step(context: StepContext, run_id: str) -> StagedOutput:
    output = _build_output(context, run_id)
    # The allocators keep what the step has freed, which would add to the peak of the other processes.
    for pool in (pa.default_memory_pool(), pa.system_memory_pool()):
        pool.release_unused()
    return output


def _build_output(context: StepContext, run_id: str) -> StagedOutput:
    step = context.step
    # Serialize the settings first, so that a file that is edited during the step makes the result stale.
    settings = step.serialize_settings(context.partition)
    output = step.compute(context)
    constants = context.partition._asdict() | {"asset": step.name} | dict.fromkeys(_LABEL_COLUMNS, step.label)
    files, tables, checks, column_versions = {}, {}, [], {}
    for index, declared in enumerate(step.tables):
        extra_columns = [] if index else output.extra_columns
        table = declared.with_columns(extra_columns)
        # Removing the frame frees it before its table is validated.
        data = conform_frame(table, output.tables.pop(declared, pd.DataFrame()), constants)
        checks += validate_table(table, data)
        files[table.name] = content = _serialize_table(data)
        tables[table.name] = StoredTable(version=_hash_bytes(content), rows=len(data), extra_columns=extra_columns)
        if not index:
            related = output.related_versions
            column_versions = {name: _hash_column(data[name]) + related.get(name, "") for name in data.column_names}
    downloader = context.census.downloads if step.uses_census else None
    models = (*tables.values(), *output.variables)
    record = StepRecord(
        run_id=run_id,
        materialized_at=datetime.now(UTC),
        code_version=step.code_version,
        settings=settings,
        reads={name: describe_read(context.inputs[name].record, columns) for name, columns in step.inputs.items()},
        data_version=hash_json([output.aliases, [model.model_dump_json() for model in models]]),
        tables=tables,
        column_versions=column_versions,
        aliases=output.aliases,
        sources=dict(sorted((output.sources | (downloader.sources if downloader else {})).items())),
        checks=checks,
        notes=(downloader.notes if downloader else []) + output.notes,
        variables=tuple(output.variables),
    )
    return StagedOutput(record, files)


def _serialize_table(data: pa.Table) -> bytes:
    buffer = pa.BufferOutputStream()
    pq.write_table(data, buffer)
    return buffer.getvalue().to_pybytes()


def _hash_column(column: pa.ChunkedArray) -> str:
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return _hash_bytes(column.to_numpy().tobytes())
    return _hash_bytes(_serialize_table(pa.table([column], ["values"])))


def _hash_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:20]
