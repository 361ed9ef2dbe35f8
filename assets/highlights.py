"""Materialization metadata that summarizes a result: headline numbers, a preview, and the path of its report."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import dagster as dg

from tractline.assets.context import StepContext
from tractline.report.directory import ReportDirectory
from tractline.report.links import get_report_url
from tractline.storage.manifest import StagedOutput, StoredInput

if TYPE_CHECKING:
    import pyarrow.parquet as pq

type Row = dict[str, Any]
PREVIEW_ROWS, PREVIEW_COLUMNS, MAX_HEADLINES = 8, 10, 8

#: By table, the headline numbers in one row. Dagster plots numbers with the same label across partitions.
_HEADLINES: dict[str, Callable[[Row], dict[str, Any]]] = {
    "reliability": lambda row: {f"reliability of {row['variable']}": row["reliability"]},
    "summaries": lambda row: {f"{key} of {row['variable']}": row[key] for key in ("mean", "moran_i")},
    "segregation": lambda row: (
        {
            f"{row['measure']} of {row['groups']}": row[
                "value" if row.get("value_corrected") is None else "value_corrected"
            ]
        }
        if row["measure"] in ("dissimilarity", "theil_h", "mutual_information", "rank_order_h")
        else {}
    ),
    "model_comparison": lambda row: {f"{row['estimator']} {key}": row[key] for key in ("r2", "aic", "moran_i")},
    "coefficients": lambda row: {f"{row['estimator']} {row['term']}": row["estimate"]},
    "cluster_fit": lambda row: {key: row[key] for key in ("k", "kept_share", "silhouette") if row["chosen"]},
    "segregation_change": lambda row: {f"change in M, {row['from_vintage']} to {row['vintage']}": row["difference"]},
}
#: The tables that are previewed in place of their step's main table.
_PREVIEW_TABLES = ("cluster_summaries", "transitions")


def open_output_table(context: StepContext, output: StagedOutput, table_name: str) -> pq.ParquetFile:
    """Open a table of `output`, which is staged or already stored. Raises OSError or ValueError if it is damaged."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    stored = StoredInput(context.project.get_partition_directory(context.partition), output.record)
    return pq.ParquetFile(pa.BufferReader(output.files[table_name]) if output.files else stored.get_path(table_name))


def build_highlights(context: StepContext, output: StagedOutput) -> dict[str, Any]:
    def read_rows(table_name: str, count: int, columns: list[str] | None = None) -> list[Row]:
        try:
            batch = next(open_output_table(context, output, table_name).iter_batches(count, columns=columns), None)
        except OSError, ValueError:  # A step that needs a damaged table reports it.
            return []
        return batch.to_pylist() if batch else []

    headlines = [
        (label, float(f"{value:.3g}") if isinstance(value, float) and abs(value) < 1000 else round(value))
        for table_name in output.record.tables
        if table_name in _HEADLINES
        for row in read_rows(table_name, 500)
        for label, value in _HEADLINES[table_name](row).items()
        if value is not None
        and all(row.get(key) is None for key in ("regime", "area", "radius_km"))
        and row.get("determined") is not False
    ]
    entries: dict[str, Any] = dict(headlines[:MAX_HEADLINES])
    if context.config.report:
        reports = ReportDirectory(context.project)
        page = reports.get_page_path(*context.partition).relative_to(reports.directory).as_posix()
        entries["report"] = dg.MetadataValue.url(get_report_url(context.project, page))
    table = next((table for table in context.step.tables if table.name in _PREVIEW_TABLES), context.step.tables[0])
    columns = (*table.declared_columns, *output.record.tables[table.name].extra_columns)
    names = [column.name for column in columns if column.type != "GEOMETRY"]
    if rows := read_rows(table.name, PREVIEW_ROWS, names[:PREVIEW_COLUMNS]):
        entries[f"first rows of {table.name}"] = format_markdown_table(rows)
    return entries


def format_markdown_table(rows: list[Row]) -> dg.MetadataValue[str]:
    lines = [map(_format_cell, rows[0]), ["---"] * len(rows[0]), *(map(_format_cell, row.values()) for row in rows)]
    return dg.MetadataValue.md("\n".join(f"| {' | '.join(line)} |" for line in lines))


def _format_cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return "" if value is None else re.sub(r"[^\w\s]|_", r"\\\g<0>", " ".join(str(value).split()))
