"""Trace a column of the warehouse to its settings, variables, ACS lines, source files and run."""

import json
from collections.abc import Iterator, Sequence

from duckdb import DuckDBPyConnection

from tractline.config.variables import find_column
from tractline.errors import TractlineError, suggest_name
from tractline.schemas import provenance
from tractline.schemas.registry import TABLES_BY_NAME
from tractline.warehouse.connection import build_partition_filter, get_column_comments, get_table, quote_identifier
from tractline.warehouse.lineage import LineageRecord, PartitionLineage

#: Deeper definitions are not indented further, so that the output is linear in the number of variables.
_MAX_DEPTH = 12


def explain_column(connection: DuckDBPyConnection, target: str, region: str | None, vintage: int | None) -> list[str]:
    """Return the lines that explain `target`, which is `TABLE.COLUMN` or `TABLE`."""
    table_name, _, column_name = target.partition(".")
    if target.lower() not in TABLES_BY_NAME and find_column(target, get_column_comments(connection, "tracts")):
        table_name, column_name = "tracts", target
    table, condition = get_table(table_name), build_partition_filter(connection, region, vintage)
    is_provenance, declared = table in provenance.TABLES, {column.name: column.description for column in table.columns}
    comments = declared if is_provenance else get_column_comments(connection, table.name)
    column = find_column(column_name, comments) if column_name else None
    if column_name and not column:
        raise TractlineError(f'{table.name} has no column "{column_name}".{suggest_name(column_name, comments)}')
    lines = [f"{table.name}: {table.description}"]
    lines += [f"{table.name}.{name}: {comments[name]}" for name in ([column] if column else comments)]
    if is_provenance:
        return [*lines, "", "Tractline writes this table itself, from its record of each run."]
    has_value = f"{quote_identifier(column or 'region')} IS NOT NULL"
    query = f"SELECT DISTINCT region, vintage FROM {table.name} WHERE {condition} AND {has_value} ORDER BY ALL"
    partitions = connection.sql(query).fetchall()
    for partition in [*partitions, *dict.fromkeys((name, None) for name, _ in partitions)]:
        lineage = PartitionLineage(connection, *partition)
        for record in _find_producers(lineage, table.name, has_value):
            lines += ["", f"{lineage.region} {lineage.vintage or 'over time'}, {record.asset}"]
            lines += _format_settings(record)
            lines += _format_inputs(lineage, record, column if table.name == "tracts" else None)
            timestamp = f"{record.materialized_at:%Y-%m-%d %H:%M} UTC"
            lines.append(f"  run: {record.run_id}, at {timestamp}, with code version {record.code_version}")
    return lines if partitions else [*lines, "", "No row has a value."]


def _find_producers(lineage: PartitionLineage, table: str, has_value: str) -> list[LineageRecord]:
    """Return the assets that wrote rows of `table` that meet the SQL condition `has_value`.

    Each asset that writes a table has checks on it, and a table with several writers has a column for their labels.
    """
    connection, columns = lineage.connection, get_column_comments(lineage.connection, table)
    query = f"SELECT DISTINCT asset FROM checks WHERE {lineage.condition} AND table_name = '{table}' ORDER BY 1"
    records = [lineage.assets[asset] for (asset,) in connection.sql(query).fetchall() if asset in lineage.assets]
    label_columns = ", ".join(name for name in ("model", "clustering", "analysis", "weights") if name in columns)
    if table == "tracts" or not label_columns:
        return records
    condition = f"{build_partition_filter(connection, lineage.region, lineage.vintage)} AND {has_value}"
    labels = connection.sql(f"SELECT DISTINCT coalesce({label_columns}) FROM {table} WHERE {condition}").fetchall()
    return [record for record in records if (record.label,) in labels or "/" not in record.asset] or records


def _format_settings(record: LineageRecord) -> Iterator[str]:
    estimators = record.settings.get("estimators")
    for key, value in record.settings.items():
        # A model's settings have a section of options for every estimator, including those that it does not use.
        is_unused = isinstance(value, dict) and estimators and key not in (*estimators, "regimes", "scenarios")
        if value and not is_unused:
            yield f"  {key}: {value if isinstance(value, str) else json.dumps(value)}"


def _format_inputs(lineage: PartitionLineage, record: LineageRecord, tracts_column: str | None) -> Iterator[str]:
    """Yield the variables and sources of `record`; for the asset `tracts`, those of `tracts_column` if it is given."""
    upstream = lineage.get_upstream(record.asset)
    names = list(dict.fromkeys(name for step in upstream for name in step.reads))
    if tracts_column:
        names = [name] if (name := lineage.find_variable(tracts_column)) else []
    elif record.asset == "tracts":
        names = record.settings["requested"]
    if lineage.vintage:
        yield from _format_variables(lineage, names)
    yield from _format_sources(upstream)
    # An asset across vintages has inputs with names like `tracts@2019`.
    for vintage in sorted({int(name.partition("@")[2]) for step in upstream for name in step.inputs if "@" in name}):
        yearly = PartitionLineage(lineage.connection, lineage.region, vintage)
        if tracts := yearly.assets.get("tracts"):
            variables = _format_variables(yearly, names or tracts.settings["requested"])
            yield f"  from {vintage}:"
            yield from (f"  {line}" for line in (*variables, *_format_sources(yearly.get_upstream("tracts"))))


def _format_variables(lineage: PartitionLineage, names: Sequence[str]) -> Iterator[str]:
    """Yield the tree of definitions of `names`, in which each derived variable is expanded once, and its ACS lines."""
    stack, expanded, codes = [(name, 1) for name in reversed(names)], set[str](), set[str]()
    files = lineage.assets.get("user_files")
    events = files.settings.get("events", {}) if files else {}
    while stack:
        name, depth = stack.pop()
        prefix = "  " * min(depth, _MAX_DEPTH) + name
        if not (variable := lineage.variables.get(name)):
            yield f"{prefix} has no value in this partition."
        elif name in expanded:
            yield f"{prefix}: defined above"
        elif variable.definition:
            expanded.add(name)
            stack += [(input_name, depth + 1) for input_name in reversed(variable.inputs)]
            yield f"{prefix} = {variable.definition}"
        elif variable.origin == "pulled":
            yield f"{prefix}: pulled from the Census Bureau"
        elif variable.source_columns and (column := variable.source_columns[0]) in events:
            yield f"{prefix}: counted by [events.{column}], with {json.dumps(events[column], ensure_ascii=False)}"
        elif variable.source_columns:
            yield f'{prefix}: the column "{variable.source_columns[0]}" of your files'
        else:
            yield f"{prefix}: {variable.description}"
        if variable and variable.code:
            codes.add(variable.code)
    if codes:
        yield f"  ACS lines: {', '.join(sorted(codes))}"


def _format_sources(records: list[LineageRecord]) -> list[str]:
    return [f"  source: {source} (SHA-256 {sha})" for record in records for source, sha in record.sources.items()]
