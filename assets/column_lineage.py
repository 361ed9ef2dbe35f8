"""Column-level lineage metadata, from the variable records."""

from collections.abc import Sequence
from typing import Any

import dagster as dg

from tractline.assets.context import USER_PREFIX, StepContext
from tractline.assets.highlights import format_markdown_table, open_output_table
from tractline.assets.namespace import Namespace
from tractline.schemas.records import VariableRecord
from tractline.storage.manifest import StagedOutput

#: A step's name, and a column of its main table.
type Dependency = tuple[str, str]
_GEOMETRY = ("boundaries", "geometry")


def build_lineage_metadata(context: StepContext, output: StagedOutput, namespace: Namespace) -> dict[str, Any]:
    record = context.inputs["tracts"].record if "tracts" in context.inputs else output.record
    sources, entries = _trace_source_columns(record.variables), dict[str, Any]()
    if context.step.name == "tracts":
        columns, lineage = list(sources), sources | {"geometry": [_GEOMETRY]}
    else:
        # Each numeric result of an analysis depends on all the columns of `tracts` that it reads.
        columns, table = _list_input_columns(context), context.step.tables[0]
        inputs = [("tracts", name) for name in columns]
        numeric = [column.name for column in table.declared_columns if column.type != "VARCHAR"]
        lineage = dict.fromkeys(_drop_null_columns(context, output, numeric) if inputs else (), inputs)
    if lineage:
        dependencies = {
            column: [dg.TableColumnDep(namespace.get_asset_key(step), name) for step, name in pairs]
            for column, pairs in lineage.items()
        }
        entries["dagster/column_lineage"] = dg.TableColumnLineage(dependencies)
    # Only Dagster's paid UI draws that lineage, so it is also given as a table.
    if rows := [
        {"column of tracts": column, "from": ", ".join(name.removeprefix(USER_PREFIX) for _, name in sources[column])}
        for column in columns
        if column in sources
    ]:
        entries["column lineage"] = format_markdown_table(rows)
    return entries


def _drop_null_columns(context: StepContext, output: StagedOutput, names: list[str]) -> list[str]:
    """Return those of the main table's columns `names` that have a value."""
    try:
        data = open_output_table(context, output, context.step.tables[0].name).read(names)
    except OSError, ValueError:  # A step that needs a damaged table reports it.
        return []
    return [name for name in data.column_names if data[name].null_count < len(data)]


def _trace_source_columns(records: Sequence[VariableRecord]) -> dict[str, list[Dependency]]:
    """Return the source columns of each variable's column and margin column, in one pass over `records`."""
    # For each variable, its source columns and whether each one is a margin.
    sources: dict[str, dict[Dependency, bool]] = {}
    lineage: dict[str, list[Dependency]] = {}
    for record in records:
        pairs = {pair: is_margin for name in record.inputs for pair, is_margin in sources[name].items()}
        step, prefix = ("acs", "") if record.origin == "pulled" else ("user_files", USER_PREFIX)
        if not record.definition:
            pairs[(step, prefix + record.source_columns[0]) if record.source_columns else _GEOMETRY] = False
        if record.source_moe_column:
            pairs[step, prefix + record.source_moe_column] = True
        sources[record.variable] = pairs
        if record.column_name and record.origin != "built_in":
            lineage[record.column_name] = [pair for pair, is_margin in pairs.items() if not is_margin]
        if record.moe_column:
            lineage[record.moe_column] = list(pairs)
    return lineage


def _list_input_columns(context: StepContext) -> list[str]:
    columns = (
        stored.record.aliases.get(name, name)
        for source, stored in context.inputs.items()
        if source.partition("@")[0] == "tracts"
        for name in context.step.inputs.get(source) or ()
    )
    return [column for column in dict.fromkeys(columns) if column != "geoid"]
