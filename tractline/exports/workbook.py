"""Write the labeled workbook of a project's results, or the table of one model."""

import json
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

from tractline.census.catalog import CATALOG
from tractline.errors import TractlineError
from tractline.exports.change_sheets import build_change_sheets
from tractline.exports.estimate_sheets import build_area_sheets, build_profile_sheet, build_tract_sheet
from tractline.exports.regression_formats import build_regression_sheet, render_html, render_latex
from tractline.exports.regression_table import build_regression_table, list_models
from tractline.exports.spreadsheet import Cell, Row, Sheet, Style, build_heading, write_sheets
from tractline.exports.variables import load_region_names, load_variables
from tractline.report.formatting import format_name
from tractline.schemas.declaration import Table
from tractline.warehouse.connection import Connection, get_column_comments, quote_identifier


def write_workbook(connection: Connection, target: Path, condition: str = "true", tables: Sequence[Table] = ()) -> int:
    """Write the results of the partitions that meet `condition` to `target`, and return the number of sheets.

    With `tables`, the workbook has those tables as they are stored, instead of the labeled sheets.
    """
    _validate_warehouse_format(connection)
    if tables:
        sheets = [_build_table_sheet(connection, condition, table) for table in tables]
    else:
        sheets = _build_labeled_sheets(connection, condition)
    sheets += [_build_variable_sheet(connection, condition), _build_source_sheet(connection, condition)]
    write_sheets(sheets, target)
    return len(sheets)


def write_model_table(connection: Connection, target: Path, model: str, file_format: str, condition: str) -> None:
    """Write the regression table of `model` to `target`. `file_format` is latex, html or xlsx."""
    _validate_warehouse_format(connection)
    table = build_regression_table(connection, model, condition)
    if file_format == "xlsx":
        write_sheets([build_regression_sheet(table, model), _build_source_sheet(connection, condition)], target)
    else:
        target.write_text(render_latex(table) if file_format == "latex" else render_html(table), encoding="utf-8")


def _validate_warehouse_format(connection: Connection) -> None:
    if not get_column_comments(connection, "variables"):
        raise TractlineError('the warehouse is from an earlier release, and has no labels. Use "tractline run" first.')


def _build_labeled_sheets(connection: Connection, condition: str) -> list[Sheet]:
    variables = load_variables(connection, condition)
    regions = load_region_names(connection, variables)
    changes = build_change_sheets(connection, condition, variables, regions)
    models = {name: build_regression_table(connection, name, condition) for name in list_models(connection, condition)}
    sheets = [
        build_profile_sheet(connection, condition, variables, regions),
        *build_area_sheets(connection, condition, variables, regions),
        changes.get("area_change"),
        build_tract_sheet(connection, condition, variables, regions),
        changes.get("change"),
        *(build_regression_sheet(table, f"Model - {format_name(name)}") for name, table in models.items()),
    ]
    return [sheet for sheet in sheets if sheet]


def _build_table_sheet(connection: Connection, condition: str, table: Table) -> Sheet:
    """Return `table` under its own column names, without geometry."""
    columns = [name for name in connection.table(table.name).columns if name != "geometry"]
    [(row_count,)] = connection.sql(f"SELECT count(*) FROM {table.name} WHERE {condition}").fetchall()
    query = f"SELECT {', '.join(map(quote_identifier, columns))} FROM {table.name} WHERE {condition}"

    def iter_rows() -> Iterator[Row]:
        yield from connection.sql(query).iter_rows()

    headings, widths = [build_heading(name) for name in columns], [max(14.0, len(name) + 5) for name in columns]
    return Sheet(
        table.name, table.name, widths, iter_rows(), row_count, [headings], [table.description], has_filter=True
    )


def _build_variable_sheet(connection: Connection, condition: str) -> Sheet:
    query = f"""
        SELECT variable, label, unit, universe, kind, definition, source_columns,
            list(DISTINCT region ORDER BY region), list(DISTINCT vintage ORDER BY vintage)
        FROM variables WHERE {condition} AND used AND column_name IS NOT NULL AND variable != 'vintage'
        GROUP BY 1, 2, 3, 4, 5, 6, 7 ORDER BY lower(variable), 9, 8
    """
    rows = [
        [
            name,
            *_split_label(name, label),
            *fields,
            definition or ", ".join(json.loads(columns)),
            ", ".join(regions),
            ", ".join(map(str, vintages)),
        ]
        for name, label, *fields, definition, columns, regions, vintages in connection.sql(query).fetchall()
    ]
    widths = {
        "Name": 24,
        "Label": 28,
        "Description": 44,
        "Unit": 14,
        "Universe": 26,
        "Kind": 10,
    }
    widths |= {"Computed from": 40, "Regions": 16, "Vintages": 18}
    return _build_text_sheet("Variables", widths, rows, [])


def _split_label(name: str, label: str | None) -> tuple[str | None, str | None]:
    """Return the label that the other sheets show, and the catalog's description if that is the stored `label`."""
    entry = CATALOG.get(name)
    return (entry.label, label) if entry and entry.label != label == entry.description else (label, None)


def _build_source_sheet(connection: Connection, condition: str) -> Sheet:
    """Return the files and URLs behind the partitions that meet `condition`, and behind their change."""
    partitions = f"SELECT region, vintage FROM lineage WHERE {condition}"
    partitions += "".join(
        f" UNION SELECT region, from_vintage FROM {table} WHERE {condition}" for table in ("change", "area_change")
    )
    query = f"""
        SELECT region, vintage, sources, materialized_at FROM lineage l WHERE EXISTS (
            FROM ({partitions}) p WHERE p.region = l.region AND (l.vintage IS NULL OR p.vintage = l.vintage)
        ) ORDER BY ALL
    """
    records = connection.sql(query).fetchall()
    sources = dict.fromkeys(
        (name, region, vintage and str(vintage), sha256)
        for region, vintage, text, _ in records
        for name, sha256 in json.loads(text).items()
    )
    notes = [f"Exported by Tractline {version('tractline')}."]
    if records:
        notes[0] += f" The latest result was computed on {max(record[3] for record in records):%Y-%m-%d}."
    return _build_text_sheet(
        "Sources", {"File or URL": 80, "Region": 18, "Vintage": 10, "SHA-256": 76}, [*sources], notes
    )


def _build_text_sheet(title: str, widths: dict[str, int], rows: Sequence[Row], notes: list[str]) -> Sheet:
    cells = [[Cell(value, Style("text")) for value in row] for row in rows]
    return Sheet(title, title, [*widths.values()], cells, len(cells), [[*map(build_heading, widths)]], notes)
