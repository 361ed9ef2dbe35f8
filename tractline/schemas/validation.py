"""Table validation, in the sidecar if there is one, since importing Great Expectations takes seconds."""

import threading
from typing import TYPE_CHECKING

from tractline.schemas.declaration import Table
from tractline.schemas.records import CheckOutcome
from tractline.sidecar import SidecarUnavailableError, call_in_sidecar

if TYPE_CHECKING:
    import pyarrow as pa

#: The module that imports Great Expectations.
EXPECTATIONS_MODULE = "tractline.schemas.expectations"

_engine_lock = threading.Lock()
_empty_table_outcomes: dict[Table, list[CheckOutcome]] = {}


def validate_table(table: Table, data: pa.Table) -> list[CheckOutcome]:
    if len(data):
        return _run_suite(table, data)
    # Many tables are empty, and all empty instances of a table have the same outcomes.
    if table not in _empty_table_outcomes:
        _empty_table_outcomes[table] = _run_suite(table, data)
    return _empty_table_outcomes[table]


def _run_suite(table: Table, data: pa.Table) -> list[CheckOutcome]:
    tested = {"geoid", *table.key, *(column.name for column in table.columns if column.has_rules)}
    # A table with no columns would lose its length when it is pickled.
    data = data.select([name for name in data.column_names if name in tested] or ["region"])
    for index, field in enumerate(data.schema):
        if field.type == "string":  # Identifiers repeat, so their codes take a fraction of the memory.
            data = data.set_column(index, field.name, data[index].dictionary_encode())
    try:
        return call_in_sidecar(_run_suite_locally, table, data)
    except SidecarUnavailableError:
        return _run_suite_locally(table, data)


def _run_suite_locally(table: Table, data: pa.Table) -> list[CheckOutcome]:
    with _engine_lock:
        from tractline.schemas.expectations import run_expectations

        return run_expectations(table, data)
