"""The Dagster metadata of an asset, its materializations and its checks."""

from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from tractline.config.plan import StepDefinition
from tractline.resources.io_manager import REGIONS_METADATA, STEP_METADATA
from tractline.schemas.declaration import Table
from tractline.schemas.records import CheckOutcome
from tractline.storage.manifest import StagedOutput


def build_definition_metadata(step: StepDefinition) -> dict[str, Any]:
    main_table, *other_tables = step.tables
    return {
        STEP_METADATA: step.name,
        REGIONS_METADATA: sorted(step.regions),
        "dagster/column_schema": _build_schema(main_table),
        **{f"{table.name} columns": _build_schema(table) for table in other_tables},
    }


def build_materialization_metadata(step: StepDefinition, output: StagedOutput) -> dict[str, Any]:
    (main_table, *other_tables), record = step.tables, output.record
    extra_columns = record.tables[main_table.name].extra_columns
    entries = {
        "dagster/row_count": record.tables[main_table.name].rows,
        # The definition's metadata has the declared columns.
        "dagster/column_schema": _build_schema(main_table.with_columns(extra_columns)) if extra_columns else "",
        **{f"{table.name} rows": record.tables[table.name].rows for table in other_tables},
        "notes": "\n".join(record.notes),
        "sources": record.sources,
        "unchanged since": "" if output.files else dg.MetadataValue.dagster_run(record.run_id),
    }
    return {label: value for label, value in entries.items() if value not in ("", {})}


def group_checked_tables(step: StepDefinition) -> dict[str, list[str]]:
    """Return the tables of each asset check of `step`.

    Dagster stores 5 kB for each check of each partition. So the main table's check covers the other tables too, except
    one that can give a warning, which must not hide or be hidden by an error.
    """
    groups: dict[str, list[str]] = {}
    for table in step.tables:
        can_warn = any(column.warn_below is not None for column in table.columns)
        groups.setdefault(table.name if can_warn else step.tables[0].name, []).append(table.name)
    return groups


def iter_check_results(
    context: dg.AssetExecutionContext, step: StepDefinition, outcomes: Sequence[CheckOutcome]
) -> Iterator[dg.AssetCheckResult]:
    """Yield the result of each selected check of `step`, from the `outcomes` of its tables' expectations."""
    groups = group_checked_tables(step)
    for key in sorted(context.selected_asset_check_keys, key=lambda key: key.name):
        suite = [outcome for outcome in outcomes if outcome.table_name in groups[key.name]]
        problems = [
            outcome.problem if outcome.table_name == key.name else f"in {outcome.table_name}, {outcome.problem}"
            for outcome in suite
            if outcome.problem
        ]
        is_warning = problems and not any(outcome.blocks for outcome in suite)
        yield dg.AssetCheckResult(
            asset_key=key.asset_key,
            check_name=key.name,
            passed=not problems,
            severity=dg.AssetCheckSeverity.WARN if is_warning else dg.AssetCheckSeverity.ERROR,
            description="; ".join(problems) or (None if suite else "There are no rows to check."),
            metadata={"expectations": len(suite), "failed": len(problems)},
        )


def _build_schema(table: Table) -> dg.TableSchema:
    constraints = {column: dg.TableColumnConstraints(nullable=column.filled != "all") for column in table.columns}
    return dg.TableSchema([dg.TableColumn(c.name, c.type, c.description, constraints[c]) for c in table.columns])
