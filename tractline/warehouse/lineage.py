"""Read a partition's lineage and variable records from the warehouse."""

import json
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from tractline.schemas.records import VariableRecord
from tractline.warehouse.connection import Connection, quote_literal


@dataclass(frozen=True)
class LineageRecord:
    """One row of `lineage`. `reads` is its `input_variables`."""

    asset: str
    run_id: str
    code_version: str
    materialized_at: datetime
    settings: dict[str, Any]
    inputs: dict[str, str]
    sources: dict[str, str]
    reads: list[str]

    @property
    def section(self) -> str:
        return self.asset.partition("/")[0]

    @property
    def label(self) -> str:
        return self.asset.rpartition("/")[2]


class PartitionLineage:
    """The lineage of one region and vintage, or of the region's assets across vintages if `vintage` is None."""

    def __init__(self, connection: Connection, region: str, vintage: int | None) -> None:
        self.connection, self.region, self.vintage = connection, region, vintage
        self.condition = f"region = {quote_literal(region)} AND vintage IS NOT DISTINCT FROM {vintage or 'NULL'}"
        columns = "asset, run_id, code_version, materialized_at, settings, input_versions, sources, input_variables"
        rows = connection.sql(f"SELECT {columns} FROM lineage WHERE {self.condition}").fetchall()
        self.assets = {row[0]: LineageRecord(*(*row[:4], *map(json.loads, row[4:]))) for row in rows}

    @cached_property
    def variables(self) -> dict[str, VariableRecord]:
        """The variable records by name, in topological order."""
        columns = "* REPLACE (inputs::JSON::VARCHAR[] AS inputs, source_columns::JSON::VARCHAR[] AS source_columns)"
        rows = self.connection.sql(f"SELECT {columns} FROM variables WHERE {self.condition}")
        return {row[2]: VariableRecord(**dict(zip(rows.columns, row, strict=True))) for row in rows.fetchall()}

    @cached_property
    def _variables_by_column(self) -> dict[str, str]:
        records = reversed(self.variables.values())
        return {column.lower(): r.variable for r in records for column in (r.column_name, r.moe_column) if column}

    def find_variable(self, column: str) -> str | None:
        """Return the first variable whose values or margins are in `column` of `tracts`, in any letter case."""
        return self._variables_by_column.get(column.lower())

    def get_upstream(self, asset: str) -> list[LineageRecord]:
        """Return `asset` and its transitive inputs, in breadth-first order."""
        names = [asset]
        for name in names:
            names += [source for source in self.assets[name].inputs if source in self.assets and source not in names]
        return [self.assets[name] for name in names]
