"""The metadata of a step's stored tables. These models define the format of the manifests."""

import marshal
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ValidatorFunctionWrapHandler, WrapValidator

from tractline.schemas.declaration import Column, ColumnType

type VariableKind = Literal["count", "ratio", "median", "average", "category", "relative", "unknown"]
_interned: dict[bytes, Any] = {}


def _intern_models(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """Validate a list of models once per distinct value. Most partitions have equal checks, columns and variables."""
    if not (isinstance(value, list) and value and isinstance(value[0], dict)):
        return validate(value)
    if (key := marshal.dumps(value, 2)) not in _interned:
        if len(_interned) > 1_000:
            _interned.clear()
        _interned[key] = validate(value)
    return _interned[key]


type Interned[T] = Annotated[tuple[T, ...], WrapValidator(_intern_models)]


class CheckOutcome(BaseModel, frozen=True):
    table_name: str
    expectation: str
    column_name: str | None
    passed: bool
    problem: str | None
    severity: Literal["error", "warning"] = "error"

    @property
    def blocks(self) -> bool:
        """Whether this outcome prevents storing the tables."""
        return not self.passed and self.severity == "error"


class VariableRecord(BaseModel, frozen=True):
    """One variable's metadata. `provenance.VARIABLES` documents the fields."""

    variable: str
    origin: Literal["derived", "column", "key", "code", "pulled", "built_in", "distance", "area"]
    used: bool
    description: str
    label: str | None = None
    kind: VariableKind = "unknown"
    unit: str | None = None
    universe: str | None = None
    dollar_year: int | None = None
    definition: str | None = None
    inputs: tuple[str, ...] = ()
    denominator: str | None = None
    code: str | None = None
    source_columns: tuple[str, ...] = ()
    source_moe_column: str | None = None
    column_name: str | None = None
    column_type: ColumnType | None = None
    moe_column: str | None = None
    in_panel: bool = True


class StoredTable(BaseModel):
    """One stored table of a step.

    Attributes:
        version: The hash of its contents, which also names its Parquet file.
        extra_columns: The columns beyond those that the table declares.
    """

    version: str
    rows: int
    extra_columns: Interned[Column] = ()


class InputRead(BaseModel):
    """The part of one input that a step read.

    Attributes:
        columns: The columns read, by their names in the project file; None for all tables.
        version: A hash of the data that was read.
        data_version: The input's data version when it was read.
    """

    columns: tuple[str, ...] | None
    version: str
    data_version: str


class StepRecord(BaseModel):
    """One successful run of a step for a partition.

    Attributes:
        settings: As JSON: the step's part of the project file, and the hashes of the user's files that it reads.
        column_versions: A hash of each column of the main table, so that only readers of a changed column rerun.
        aliases: The main table's column for each variable name.
        sources: The SHA-256 hash of each URL or file that was read.
    """

    run_id: str
    materialized_at: datetime
    code_version: str
    settings: str
    reads: dict[str, InputRead]
    data_version: str
    tables: dict[str, StoredTable]
    column_versions: dict[str, str]
    aliases: dict[str, str]
    sources: dict[str, str]
    checks: Interned[CheckOutcome]
    notes: list[str]
    variables: Interned[VariableRecord] = ()


class StepFailure(BaseModel):
    """The latest attempt at a step, if it failed."""

    run_id: str
    message: str
    checks: Interned[CheckOutcome] = ()
