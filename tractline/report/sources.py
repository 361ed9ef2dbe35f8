"""The section on sources, which is the only one that shows the project file's code names."""

import platform
from collections.abc import Collection, Mapping
from functools import cache
from importlib.metadata import version
from itertools import chain

from tractline.report.findings.description import list_failed_checks
from tractline.report.glossary import format_asset_name
from tractline.report.page import Section, Table, build_frame
from tractline.report.results import Results
from tractline.report.rows import RowReader
from tractline.warehouse.lineage import LineageRecord

_LIBRARIES = ("tractline", "duckdb", "dagster", "numpy", "scipy", "pandas", "geopandas", "plotly")


def build_sources_section(
    results: Results, rows: RowReader, assets: Mapping[int | None, Collection[LineageRecord]]
) -> Section:
    """Build the section from the variables and findings of `results`, the messages in `rows`, and `assets`."""
    section = Section("Sources and versions", f"The region's name in the project file is {results.lineage.region}.")
    records = list(chain.from_iterable(assets.values()))
    hashes = {source: sha[:12] for record in records for source, sha in record.sources.items()}
    formulas = {
        record.asset: (format_asset_name(record.asset), record.asset, record.settings["formula"])
        for record in records
        if "formula" in record.settings
    }
    variables = [
        (results.labels.format_title(record.variable), record.variable, record.description)
        for record in filter(None, map(results.lineage.variables.get, results.names))
    ]
    runs = [
        (run.asset, str(vintage or "all"), f"{run.materialized_at:%Y-%m-%d %H:%M}", run.run_id, run.code_version)
        for vintage, vintage_records in assets.items()
        for run in vintage_records
    ]
    run_frame = build_frame(runs, ["Asset", "Vintage", "Computed (UTC)", "Run", "Code version"])
    unknown = [
        record.variable
        for record in results.lineage.variables.values()
        if record.used and record.kind == "unknown" and record.origin in ("code", "column")
    ]
    if unknown:
        section.lead += f" The kind of these columns is unknown: {', '.join(unknown)}. To total them, list each in "
        section.lead += "panel.counts or panel.averages."
    section.add_subsection(
        "",
        _build_message_table(rows),
        Table("Variables", build_frame(variables, ["Variable", "Name", "Definition"]), collapsed=True),
        Table("Formulas", build_frame(formulas.values(), ["Model", "Asset", "Formula"]), collapsed=True),
        results.findings.build_table(),
        Table("Sources", build_frame(hashes.items(), ["File or URL", "SHA-256"]), collapsed=len(hashes) > 8),
        Table("Runs", run_frame, collapsed=True),
        text=f"This page was made with {_format_versions()}.",
    )
    return section


def _build_message_table(rows: RowReader) -> Table:
    """Return the failures, the warnings of checks and the notes, as the run printed them."""
    records = [
        (row["asset"], "Failure" if row["failed"] else "Note", row["note"]) for row in rows.list_records("notes")
    ]
    records += [(row["asset"], "Check", row["problem"]) for row in list_failed_checks(rows)]
    records.sort(key=lambda record: record[1] != "Failure")
    cells = [(format_asset_name(asset), kind, message) for asset, kind, message in records]
    return Table("Messages of the run", build_frame(cells, ["Step", "Kind", "Message"]))


@cache
def _format_versions() -> str:
    return ", ".join([f"Python {platform.python_version()}", *(f"{name} {version(name)}" for name in _LIBRARIES)])
