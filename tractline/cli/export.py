"""`tractline export`."""

import shutil
from collections.abc import Collection, Sequence
from pathlib import Path

import click

from tractline.cli.freshness import warn_if_behind
from tractline.cli.options import project_option
from tractline.errors import TractlineError, format_count

_SUFFIXES = {"duckdb": ".duckdb", "geopackage": ".gpkg", "geoparquet": ".parquet", "csv": ".csv", "xlsx": ".xlsx"}
#: The formats that hold only a regression table.
_MODEL_SUFFIXES = {"latex": ".tex", "html": ".html"}
_SUFFIXES |= _MODEL_SUFFIXES


@click.command(short_help="Write the results to files.")
@click.argument("target", metavar="[PATH]", required=False, type=click.Path(path_type=Path))
@project_option
@click.option("--format", "file_format", type=click.Choice(_SUFFIXES), help="By default PATH's suffix, or else duckdb.")
@click.option("--table", "table_names", multiple=True, metavar="T", help="Only this table. May be repeated.")
@click.option("--model", metavar="NAME", help="Only this model's regression table, as .tex, .html or .xlsx.")
@click.option("--region", metavar="R", help="Only this region.")
@click.option("--vintage", type=int, metavar="Y", help="Only this vintage.")
@click.option("--overwrite", is_flag=True, help="Replace existing files, but never an input of the project.")
def export(
    target: Path | None,
    directory: Path | None,
    file_format: str | None,
    table_names: Sequence[str],
    model: str | None,
    region: str | None,
    vintage: int | None,
    overwrite: bool,
) -> None:
    """Write the results as a workbook, DuckDB file or GeoPackage, or as a GeoParquet or CSV file for each table."""
    from tractline.config.project import WAREHOUSE_FILE, find_project
    from tractline.config.protected_paths import validate_output_paths
    from tractline.disk import replace_atomically
    from tractline.warehouse.connection import build_partition_filter, get_table, open_warehouse
    from tractline.warehouse.export import TABLE_WRITERS, list_nonempty_tables, list_sources
    from tractline.warehouse.views import SCHEMA

    directory = find_project(directory)
    file_format, warehouse = _infer_format(target, file_format), directory / WAREHOUSE_FILE
    target, suffix = target or directory / "exports", _SUFFIXES[file_format]
    _validate_model_option(model, file_format, table_names)
    if file_format == "duckdb" and (table_names or region or vintage):
        raise TractlineError("a DuckDB export is the whole warehouse. For a part of it, choose another --format.")
    # DuckDB names a catalog after the file name up to its first dot, and cannot tell it from a schema of that name.
    if file_format == "duckdb" and target.suffix and target.name.lstrip(".").partition(".")[0].lower() == SCHEMA:
        raise TractlineError(f'the name {target.name} makes the schema "{SCHEMA}" ambiguous. Choose another file name.')
    with open_warehouse(warehouse) as connection:
        warn_if_behind(directory)
        condition = build_partition_filter(connection, region, vintage)
        tables = [*dict.fromkeys(map(get_table, table_names))]

        def validate_targets(paths: Collection[Path]) -> None:
            validate_output_paths(directory, paths, list_sources(connection))
            if not overwrite and (existing := [path for path in paths if path.exists(follow_symlinks=False)]):
                raise TractlineError(f"{existing[0]} exists. Choose another path, or add --overwrite.")

        if model or file_format == "xlsx":
            from tractline.exports.workbook import write_model_table, write_workbook

            path = target if target.suffix else target / f"{'model' if model else 'results'}{suffix}"
            validate_targets([path])
            with replace_atomically(path) as temporary_path:
                if model:
                    write_model_table(connection, temporary_path, model, file_format, condition)
                    contents = f"the table of {model}"
                else:
                    contents = format_count(write_workbook(connection, temporary_path, condition, tables), "sheet")
            click.echo(f"Wrote {contents} to {path}.")
            return
        tables = tables or list_nonempty_tables(connection, condition)
        if file_format in ("duckdb", "geopackage"):
            files = {target if target.suffix else target / f"results{suffix}": tables}
        elif target.suffix.lower() == suffix:
            if len(tables) != 1:
                raise TractlineError(f"{target} can hold one table. Name it with --table, or give a directory.")
            files = {target: tables}
        else:
            files = {target / f"{table.name}{suffix}": [table] for table in tables}
        validate_targets(files)
        for path, file_tables in files.items():
            with replace_atomically(path) as temporary_path:
                if file_format == "duckdb":
                    shutil.copyfile(warehouse, temporary_path)
                else:
                    for table in file_tables:
                        TABLE_WRITERS[file_format](connection, table, condition, temporary_path)
    location = next(iter(files)) if len(files) == 1 else target
    click.echo(f"Wrote {format_count(len(tables), 'table')} to {location}." if files else "The warehouse has no rows.")


def _validate_model_option(model: str | None, file_format: str, table_names: Sequence[str]) -> None:
    if model and file_format not in (*_MODEL_SUFFIXES, "xlsx"):
        raise TractlineError("--model writes a regression table. Give a PATH that ends in .tex, .html or .xlsx.")
    if model and table_names:
        raise TractlineError("--model writes one regression table. Remove --table, or --model.")
    if not model and file_format in _MODEL_SUFFIXES:
        raise TractlineError(f"a {_SUFFIXES[file_format]} export is a regression table. Name its model with --model.")


def _infer_format(target: Path | None, requested: str | None) -> str:
    implied = next((name for name, suffix in _SUFFIXES.items() if target and target.suffix.lower() == suffix), None)
    if requested and implied and requested != implied:
        raise TractlineError(f"{target} is a name for {implied}, and --format says {requested}. Change one of them.")
    if target and target.suffix and not (requested or implied):
        raise TractlineError(f"cannot tell the format of {target}. End it in {', '.join(_SUFFIXES.values())}.")
    return requested or implied or "duckdb"
