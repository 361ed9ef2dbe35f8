"""The workbook's sheets of change between vintages, in areas and in tracts."""

from collections.abc import Iterator

from tractline.config.areas import REGION_SET
from tractline.exports.estimate_sheets import AREA_ORDER, AREA_SET_TITLES, RegionNames
from tractline.exports.spreadsheet import Cell, Row, Sheet, Style, build_heading, fit_width
from tractline.exports.variables import VariableIndex
from tractline.report.findings.change import FALSE_DISCOVERY_RATE
from tractline.report.formatting import format_name
from tractline.warehouse.connection import Connection, quote_literal

_NOTES = [
    "Margins of error are at 90% confidence. Italic: approximate. A percentage changes in points.",
    "Among many places, some changes exceed their margin by chance. To allow for that, filter for a q-value "
    f"under {FALSE_DISCOVERY_RATE}, as the reports do.",
]
_NUMBER_HEADINGS = ("Earlier", "Later", "Change", "Margin", "Exceeds margin", "p-value", "q-value")
_YEAR, _PROBABILITY = Style(number_format="0", align="left"), Style(number_format='[<0.001]"<0.001"_);0.000_)')
_COLUMNS = (
    "region, vintage, from_vintage, variable, from_estimate, estimate, difference, moe, significant, p_value, q_value, "
    "approximate, untested_reason"
)


def build_change_sheets(
    connection: Connection, condition: str, variables: VariableIndex, regions: RegionNames
) -> dict[str, Sheet]:
    """Return the sheets of `area_change` and `change`, by table name, except for a table without rows."""
    counties = "SELECT region FROM areas WHERE area_set = 'county' GROUP BY 1 HAVING count(DISTINCT area) > 1"
    area_rows = f"geo.area_change WHERE {condition} AND (area_set != 'county' OR region IN ({counties}))"
    area_order = f"region, area_set != 'region', area_set = 'comparison', area_set, {AREA_ORDER}"
    area_keys = {"Area": "area", "Name": "name", "Set": "area_set"}
    tract_keys = {"GEOID": "geoid", "Name": "name", "Comparison area": "comparison_area"}
    layouts = {
        "area_change": ("Change in areas", area_rows, area_keys, area_order),
        "change": ("Change in tracts", f"geo.change WHERE {condition}", tract_keys, "region, geoid"),
    }
    label_length = max((len(v.label) for each in variables.values() for v in each.values()), default=0)
    columns = dict.fromkeys(column for each in variables.values() for column in each)
    sheets, column_order = {}, ", ".join(map(quote_literal, columns))
    for table, (title, source, keys, order) in layouts.items():
        [(row_count, name_length)] = connection.sql(f"SELECT count(*), max(length(name)) FROM {source}").fetchall()
        query = f"SELECT [{', '.join(keys.values())}], {_COLUMNS} FROM {source} "
        query += f"ORDER BY {order}, list_position([{column_order}], lower(variable)), variable, vintage, from_vintage"
        identifier, name, group = keys
        headings = [build_heading(text) for text in (identifier, name, "Variable", "Unit", "From", "To")]
        headings += [build_heading(text, "right") for text in _NUMBER_HEADINGS]
        headings += [build_heading("Not tested because", "center"), build_heading(group), build_heading("Region")]
        widths = [14, fit_width(name_length, name), fit_width(label_length, "Variable"), 14, 8, 7]
        widths += [*[12] * len(_NUMBER_HEADINGS), 22, 18, 15]
        if row_count:
            rows = _iter_rows(connection, query, variables, regions, has_areas=table == "area_change")
            sheets[table] = Sheet(title, title, widths, rows, row_count, [headings], _NOTES, 1, has_filter=True)
    return sheets


def _iter_rows(
    connection: Connection, query: str, variables: VariableIndex, regions: RegionNames, *, has_areas: bool
) -> Iterator[Row]:
    years_query = "SELECT (region, variable), max(dollar_year) FROM panel GROUP BY 1"
    dollar_years = dict(connection.sql(years_query).fetchall())
    for keys, region, vintage, from_vintage, column, *values in connection.sql(query).iter_rows():
        earlier, later, difference, moe, is_significant, p_value, q_value, is_approximate, reason = values
        if has_areas:
            identifier, name, area_set = keys
            keys = [None, regions[region]] if area_set == REGION_SET else [identifier, name]
            keys.append(AREA_SET_TITLES.get(area_set) or format_name(area_set))
        label, unit, style = column, None, Style(is_italic=bool(is_approximate))
        key = column.lower()
        if variable := variables[region, vintage].get(key) or variables[region, from_vintage].get(key):
            label, unit = variable.label, variable.record.unit
            style = style._replace(number_format=variable.number_format)
        if year := dollar_years.get((region, column)):
            unit = f"{year} dollars" if unit == "dollars" else f"{unit or 'computed'} from {year} dollars"
        yield [
            *(*keys[:2], label, unit, Cell(from_vintage, _YEAR), Cell(vintage, _YEAR)),
            *(Cell(value, style) for value in (earlier, later, difference)),
            Cell(moe, style._replace(number_format=f'"±"{style.number_format}')),
            Cell(is_significant, Style(align="right")),
            *(Cell(value, _PROBABILITY) for value in (p_value, q_value)),
            *(Cell(reason, Style(align="center")), keys[2], regions[region]),
        ]
