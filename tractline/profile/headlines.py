"""Format a profile's headline figures, from the warehouse's region totals."""

from typing import Any

import duckdb
from tabulate import tabulate

from tractline.census.catalog import CATALOG
from tractline.config.project import Project
from tractline.profile.places import Place
from tractline.profile.project_file import get_totals_region_name
from tractline.warehouse.connection import open_warehouse

_FORMATS = {"percent": "{:.1f}%", "dollars": "${:,.0f}", "years": "{:.1f}", "people per km2": "{:,.1f}"}
_FOOTNOTES = {
    "*": "The change is statistically significant, at 90% confidence.",
    "?": "The change is not tested. untested_reason in the table area_change says why.",
    "~": "Estimated from the tracts, so it may differ from the Bureau's published figure.",
    "^": "The bound of an open-ended bracket: the median lies beyond it.",
}


def format_headlines(project: Project, place: Place) -> str:
    """Return a table of each included variable's estimate and margin in each vintage, with its footnotes."""
    config, region = project.config, get_totals_region_name(place)
    with open_warehouse(project.warehouse) as connection:
        estimates = _read_totals(connection, region, "area_estimates", "estimate, moe, method, censored")
        changes = _read_totals(connection, region, "area_change", "significant, untested_reason")
    vintages, rows, markers = config.vintages or [], [], set()
    for name in config.include or ():
        entry = CATALOG[name]
        row = [f"{entry.label}, per km2" if entry.unit == "people per km2" else entry.label]
        template = _FORMATS.get(entry.unit, "{:,.0f}")
        for vintage in vintages:
            estimate, moe, method, is_censored = estimates.get((name, vintage), (None,) * 4)
            is_significant, untested_reason = changes.get((name, vintage), (None, None))
            flags = {
                "~": estimate is not None and method in ("interpolated", "averaged"),
                "^": is_censored,
                "*": is_significant,
                "?": estimate is not None and untested_reason is not None,
            }
            marker = "".join(symbol for symbol, is_set in flags.items() if is_set)
            markers |= set(marker)
            margin = "" if moe is None else f"±{template.format(moe).removesuffix('%')}"
            row += ["-" if estimate is None else template.format(estimate), f"{margin} {marker}".strip()]
        rows.append(row)
    headers = [place.name, *(header for year in vintages for header in (f"{year - 4}-{year}", ""))]
    table = tabulate(rows, headers, disable_numparse=True, colalign=["left", *["right", "left"] * len(vintages)])
    dollars = f"{config.dollars} dollars" if config.dollars else "each period's own dollars"
    notes = [f"± is the 90% margin of error. Money is in {dollars}."]
    notes += [f"{symbol} {text}" for symbol, text in _FOOTNOTES.items() if symbol in markers]
    return "\n".join([table, "", *notes])


def _read_totals(
    connection: duckdb.DuckDBPyConnection, region: str, table: str, columns: str
) -> dict[tuple[str, int], list[Any]]:
    """Return the `columns` of the totals of `region` in `table`, by variable and vintage."""
    query = f"SELECT variable, vintage, {columns} FROM {table} WHERE region = ? AND area_set = 'region'"
    return {(name, vintage): values for name, vintage, *values in connection.execute(query, [region]).fetchall()}
