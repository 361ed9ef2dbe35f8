"""The workbook's sheets of estimates: the regions' profile, each set of areas, and the tracts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

from tractline.config.areas import COMPARISON_SET
from tractline.exports.spreadsheet import Cell, Row, Sheet, Style, build_heading, fit_width
from tractline.exports.variables import VALUE_NOTES, DisplayVariable, VariableIndex
from tractline.report.formatting import format_name
from tractline.report.map_sources import AREA_MOE
from tractline.warehouse.connection import Connection, quote_literal

AREA_SET_TITLES = {"region": "Region", "county": "Counties", "comparison": "Comparison areas"}
#: Identifiers that are numbers, such as those of districts, are sorted as numbers.
AREA_ORDER = "try_cast(area AS DOUBLE), area"
_YEAR = Style(number_format="0", align="left")
_OMISSION_NOTE = "A variable has no total if it is a rank, or if it depends on a column whose kind is unknown."
_COMPARISON_NOTE = (
    "A comparison area is the smallest group of redrawn tracts that covers the same ground in every vintage. "
    "Change in tracts lists the tracts of each."
)
_ESTIMATE_COLUMNS = f"lower(variable), estimate, {AREA_MOE}, approximate, censored, dollar_year"
#: The display name of each region, by its key.
type RegionNames = dict[str, str]


class _Entry(NamedTuple):
    """One area's or tract's identifiers, and the cells of its estimates by the key of their variable."""

    region: str
    vintage: int
    identifier: str
    name: str | None
    cells: dict[Any, list[Cell]]
    dollar_years: set[int | None]


def build_profile_sheet(
    connection: Connection, condition: str, variables: VariableIndex, regions: RegionNames
) -> Sheet | None:
    """Return one block for each region, with its variables as rows and its vintages as columns."""
    rows: list[Row] = []
    entries = (entry for entry in _iter_area_entries(connection, condition, variables, "region") if entry.cells)
    for region, group in groupby(entries, lambda entry: entry.region):
        vintages = list(group)
        rows.append([Cell(regions[region], Style("section"))])
        rows.append([*map(build_heading, ("", "")), *(build_heading(each.vintage, "center", 2) for each in vintages)])
        value_headings = [build_heading("Estimate", "right"), build_heading("Margin", "right")] * len(vintages)
        rows.append([build_heading("Variable"), build_heading("Unit"), *value_headings])
        for key, variable in _merge_variables(variables, [(region, each.vintage) for each in vintages]).items():
            if any(key in each.cells for each in vintages):
                cells = [cell for each in vintages for cell in each.cells.get(key, [None, None])]
                rows.append([Cell(variable.label, Style("text")), variable.record.unit, *cells])
        years = [Cell(_format_years(each.dollar_years), Style("note", align="center"), 2) for each in vintages]
        if any(cell.value for cell in years):
            rows.append([Cell("Dollar year", Style("note")), None, *years])
        rows.append([])
    if not rows:
        return None
    label_length = max(len(v.label) for each in variables.values() for v in each.values())
    widths = [fit_width(label_length, "Dollar year"), 21.0, *[12.0] * (max(map(len, rows)) - 2)]
    notes = [*VALUE_NOTES, _OMISSION_NOTE]
    if len({variable.record.dollar_year for each in variables.values() for variable in each.values()} - {None}) > 1:
        notes.append("Money is in each vintage's own dollars. The sheets of change adjust it for inflation.")
    return Sheet("Profile", "Profile", widths, rows, len(rows), notes=notes)


def build_area_sheets(
    connection: Connection, condition: str, variables: VariableIndex, regions: RegionNames
) -> list[Sheet]:
    """Return a sheet for each set of areas. That of counties is omitted if it would repeat the profile."""
    query = f"""
        SELECT area_set, count(*), count(*) > count(DISTINCT (region, vintage)), max(length(nullif(name, area)))
        FROM areas WHERE {condition} AND area_set != 'region'
        GROUP BY 1 ORDER BY area_set = 'comparison', area_set = 'county', 1
    """
    sheets = []
    for area_set, row_count, has_several, name_length in connection.sql(query).fetchall():
        if area_set == "county" and not has_several:
            continue
        query = f"""
            SELECT region, vintage, lower(variable), count({AREA_MOE}) > 0 FROM area_estimates
            WHERE {condition} AND area_set = {quote_literal(area_set)} AND estimate IS NOT NULL GROUP BY ALL
        """
        has_margins: dict[Any, bool] = defaultdict(bool)
        for region, vintage, column, has_moe in connection.sql(query).fetchall():
            if variable := variables[region, vintage].get(column):
                has_margins[variable.key] |= has_moe
        merged = _merge_variables(variables, variables)
        columns = {variable: has_margins[key] for key, variable in merged.items() if key in has_margins}
        entries = _iter_area_entries(connection, condition, variables, area_set)
        if columns:
            title = AREA_SET_TITLES.get(area_set) or format_name(area_set)
            sheets.append(_build_wide_sheet(title, "Area", name_length, columns, entries, row_count, regions))
            if area_set == COMPARISON_SET:
                sheets[-1].notes = [_COMPARISON_NOTE, *sheets[-1].notes]
    return sheets


def build_tract_sheet(connection: Connection, condition: str, variables: VariableIndex, regions: RegionNames) -> Sheet:
    query = f"SELECT (region, vintage), count(*) FROM tracts WHERE {condition} GROUP BY 1 ORDER BY 1"
    row_counts = dict(connection.sql(query).fetchall())
    with_margins = {v.key for partition in row_counts for v in variables[partition].values() if v.moe_expression}
    columns = {variable: key in with_margins for key, variable in _merge_variables(variables, row_counts).items()}
    entries = (entry for each in row_counts for entry in _iter_tract_entries(connection, each, variables[each]))
    [(name_length,)] = connection.sql(f"SELECT max(length(name)) FROM tracts WHERE {condition}").fetchall()
    return _build_wide_sheet("Tracts", "GEOID", name_length, columns, entries, sum(row_counts.values()), regions)


def _merge_variables(variables: VariableIndex, partitions: Iterable[tuple[str, int]]) -> dict[Any, DisplayVariable]:
    """Return the variables of `partitions` by key, each with the label of its last partition."""
    return {variable.key: variable for partition in partitions for variable in variables[partition].values()}


def _iter_area_entries(
    connection: Connection, condition: str, variables: VariableIndex, area_set: str
) -> Iterator[_Entry]:
    query = f"""
        SELECT region, vintage, area, name, {_ESTIMATE_COLUMNS}
        FROM areas LEFT JOIN area_estimates USING (region, vintage, area_set, area)
        WHERE {condition} AND area_set = {quote_literal(area_set)} ORDER BY region, vintage, {AREA_ORDER}
    """
    for (region, vintage, area, name), rows in groupby(connection.sql(query).iter_rows(), lambda row: row[:4]):
        entry = _Entry(region, vintage, area, name, {}, set())
        for *_, column, estimate, moe, is_approximate, is_censored, dollar_year in rows:
            if estimate is not None and (variable := variables[region, vintage].get(column)):
                entry.cells[variable.key] = variable.build_cells(estimate, moe, is_approximate, is_censored)
                entry.dollar_years.add(dollar_year)
        yield entry


def _iter_tract_entries(
    connection: Connection, partition: tuple[str, int], variables: dict[str, DisplayVariable]
) -> Iterator[_Entry]:
    condition = f"region = {quote_literal(partition[0])} AND vintage = {partition[1]}"
    query = f"SELECT geoid, lower(variable) FROM estimates WHERE {condition} AND flag = 'censored'"
    censored, years = set(connection.sql(query).fetchall()), {v.record.dollar_year for v in variables.values()}
    expressions = [text for v in variables.values() for text in (v.expression, v.moe_expression or "NULL")]
    query = f"SELECT {', '.join(['geoid', 'name', *expressions])} FROM tracts WHERE {condition} ORDER BY geoid"
    for geoid, name, *values in connection.sql(query).iter_rows():
        cells = {
            variable.key: variable.build_cells(value, moe, is_censored=(geoid, column) in censored)
            for (column, variable), value, moe in zip(variables.items(), values[::2], values[1::2], strict=True)
        }
        yield _Entry(*partition, geoid, name, cells, years)


def _build_wide_sheet(
    title: str,
    id_heading: str,
    name_length: int | None,
    columns: dict[DisplayVariable, bool],
    entries: Iterable[_Entry],
    row_count: int,
    regions: RegionNames,
) -> Sheet:
    """Return a sheet with one row for each of `entries`.

    Without a `name_length`, it has no column of names. `columns` says whether each variable has margins.
    """
    keys = {id_heading: 14.0} | ({"Name": fit_width(name_length, "Name")} if name_length else {})
    keys |= {"Region": fit_width(max(map(len, regions.values()), default=0), "Region"), "Vintage": 11.0}
    has_dollars = any(variable.record.dollar_year for variable in columns)
    if has_dollars:
        keys["Dollar year"] = 14.0
    labels, headings = [build_heading("") for _ in keys], [build_heading(key) for key in keys]
    widths, spans = list(keys.values()), {variable.key: 1 + has_moe for variable, has_moe in columns.items()}
    for variable, has_moe in columns.items():
        labels.append(build_heading(variable.heading, "center", 1 + has_moe))
        if has_moe:
            headings += [build_heading("Estimate", "right"), build_heading("Margin", "right")]
            widths += [13, 12]
        else:
            headings.append(build_heading("Value", "right"))
            widths.append(18)

    def build_row(entry: _Entry) -> Row:
        row: list[Any] = [entry.identifier, entry.name] if name_length else [entry.identifier]
        row += [regions[entry.region], Cell(entry.vintage, _YEAR)]
        if has_dollars:
            row.append(_format_years(entry.dollar_years))
        return row + [cell for key, span in spans.items() for cell in entry.cells.get(key, [None, None])[:span]]

    rows = map(build_row, entries)
    return Sheet(title, title, widths, rows, row_count, [labels, headings], VALUE_NOTES, 1, has_filter=True)


def _format_years(years: set[int | None]) -> str | None:
    return ", ".join(map(str, sorted(filter(None, years)))) or None
