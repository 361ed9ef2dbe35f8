"""The label, unit and number format of each variable in a workbook."""

import math
from dataclasses import dataclass
from functools import cache

from tractline.census.margins import Z_90
from tractline.config.variables import find_column
from tractline.exports.spreadsheet import Cell, Style
from tractline.report.region_names import get_region_names
from tractline.report.results import Results
from tractline.report.value_states import MAX_RELIABLE_CV
from tractline.schemas.records import VariableRecord
from tractline.warehouse.connection import Connection, get_column_comments, quote_identifier

_FORMATS_BY_UNIT = {"dollars": "$#,##0", "percent": "0.0", "year": "0"}
VALUE_NOTES = [
    "Margins of error are at 90% confidence. An empty cell is suppressed, undefined or unknown. An average of "
    "tracts' medians has no margin, which would omit most of its error.",
    f"Gray: unreliable, with a coefficient of variation over {MAX_RELIABLE_CV:.0%}. Italic: approximate. "
    "\N{DAGGER} Top- or bottom-coded, or computed from such a value.",
]


@dataclass(frozen=True)
class DisplayVariable:
    """One variable of one partition. `expression` and `moe_expression` select its values and margins from `tracts`."""

    record: VariableRecord
    label: str
    number_format: str
    expression: str
    moe_expression: str | None

    @property
    def key(self) -> tuple[str, str | None]:
        """Identifies the variable across partitions, so that values in different units never share a column."""
        return self.record.variable, self.record.unit

    @property
    def heading(self) -> str:
        return f"{self.label} ({self.record.unit})" if self.record.unit else self.label

    def build_cells(
        self, value: object, moe: float | None, is_approximate: bool = False, is_censored: bool = False
    ) -> list[Cell]:
        """Return the cells of an estimate and of its margin."""
        is_unreliable = bool(moe and isinstance(value, int | float) and moe / Z_90 > MAX_RELIABLE_CV * abs(value))
        styles = _get_styles(self.number_format, bool(is_approximate), is_unreliable, bool(is_censored))
        return [Cell(value, styles[0]), Cell(moe, styles[1])]


#: The variables of each region and vintage, by their lowercase column in `tracts`.
type VariableIndex = dict[tuple[str, int], dict[str, DisplayVariable]]


def load_variables(connection: Connection, condition: str) -> VariableIndex:
    """Return the variables of each region that has a partition meeting `condition`, in all of its vintages."""
    regions = f"SELECT region FROM lineage WHERE {condition}"
    query = f"SELECT region, vintage FROM lineage WHERE asset = 'tracts' AND region IN ({regions}) ORDER BY ALL"
    columns = get_column_comments(connection, "tracts")
    return {
        (region, vintage): _load_partition_variables(Results(connection, region, vintage), columns)
        for region, vintage in connection.sql(query).fetchall()
    }


def load_region_names(connection: Connection, variables: VariableIndex) -> dict[str, str]:
    """Return the display name of each region of `variables`, by its key."""
    latest = {region: Results(connection, region, vintage) for region, vintage in dict(variables.keys()).items()}
    return get_region_names(latest)


def _load_partition_variables(results: Results, columns: dict[str, str]) -> dict[str, DisplayVariable]:
    lineage = results.lineage
    records = list(lineage.variables.values())
    sources = {name for r in records if r.used for name in (*r.source_columns, r.source_moe_column)}
    requested = {name: index for index, name in enumerate(lineage.assets["tracts"].settings["requested"])}
    selected: dict[str, VariableRecord] = {}
    for record in sorted(
        records, key=lambda r: (r.variable != "total_population", requested.get(r.variable, math.inf))
    ):
        column = find_column(record.column_name or "", columns)
        is_input = not record.used and record.variable in sources
        if column and column not in ("geoid", "name", "vintage", "geometry") and not is_input:
            selected.setdefault(column, record)
    # A column is text if any partition has text in it, so each is cast to this partition's type.
    expressions = {column: f"{quote_identifier(column)}::{r.column_type}" for column, r in selected.items()}
    numbers = [f"try_cast({quote_identifier(column)} AS DOUBLE)" for column in selected]
    summaries = ", ".join(f"[median(nullif(abs({x}), 0)), max(abs({x} - round({x})))]" for x in numbers)
    [(scales,)] = lineage.connection.sql(
        f"SELECT [{summaries}] FROM tracts WHERE {lineage.condition} LIMIT 1"
    ).fetchall()
    return {
        column.lower(): DisplayVariable(
            record,
            results.labels.get_label(record.variable),
            _select_number_format(record, *scale),
            expressions[column],
            f"{quote_identifier(record.moe_column)}::DOUBLE" if record.moe_column else None,
        )
        for (column, record), scale in zip(selected.items(), scales, strict=True)
    }


def _select_number_format(record: VariableRecord, median_size: float | None, max_fraction: float | None) -> str:
    """Return the format of the variable's unit, or else one with three significant digits of `median_size`."""
    if record.unit in _FORMATS_BY_UNIT:
        return _FORMATS_BY_UNIT[record.unit]
    if record.kind == "count":
        return "#,##0"
    # Whole numbers of unknown kind may be years or codes.
    if (
        not median_size
        or not math.isfinite(median_size)
        or (record.kind in ("unknown", "category") and not max_fraction)
    ):
        return "General"
    decimals = min(max(2 - math.floor(math.log10(median_size)), 0), 15)
    return f"#,##0.{'0' * decimals}".rstrip(".")


@cache
def _get_styles(
    number_format: str, is_approximate: bool, is_unreliable: bool, is_censored: bool
) -> tuple[Style, Style]:
    style = Style("value", number_format, is_italic=is_approximate, is_gray=is_unreliable)
    estimate_format = f'{number_format}"\N{DAGGER}"' if is_censored else number_format
    return style._replace(number_format=estimate_format), style._replace(number_format=f'"±"{number_format}')
