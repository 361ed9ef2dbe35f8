"""The index page's charts, which rank regions with their intervals in each vintage."""

from collections.abc import Iterator, Mapping
from functools import partial
from operator import itemgetter

import pandas as pd

from tractline.config.areas import REGION_SET
from tractline.report import charts, colors, glossary
from tractline.report.comparisons import describe_slopes
from tractline.report.findings.segregation import OVERALL_MEASURES
from tractline.report.formatting import format_fixed
from tractline.report.labels import Labels
from tractline.report.map_sources import AREA_MOE
from tractline.report.page import Figure, Section, Table, build_table
from tractline.report.records import (
    Record,
    convert_to_records,
    drop_null_records,
    group_records,
    list_columns,
    list_distinct,
)
from tractline.report.results import Results
from tractline.report.rows import RowReader
from tractline.report.tables import label_rows

#: A chart of coefficients that would have more rows than this shows each region's latest vintage.
MAX_ROWS = 24
_MAX_CHARTS = 7
_MAX_VARIABLES = 6
_TOTALS = f"""SELECT region, vintage, variable, estimate AS quoted, approximate AS is_uncertain,
    estimate - {AREA_MOE} AS low, estimate + {AREA_MOE} AS high FROM area_estimates"""


def build_profile_section(rows: RowReader, latest: Mapping[str, Results], names: Mapping[str, str]) -> Section:
    """Rank the regions by each key variable that several of them have in one vintage."""
    section = Section("Regions compared", "Lines are 90% margins of error.")
    if len(latest) < 2:
        return section
    condition = f"AND area_set = '{REGION_SET}' AND estimate NOT NULL"
    totals = rows.query(_TOTALS, f"{condition} QUALIFY count(*) OVER (PARTITION BY vintage, variable) > 1 ORDER BY ALL")
    labels = {column: results.labels for results in latest.values() for column in results.key_columns}
    for heading, records in _iter_vintages(convert_to_records(totals), names):
        groups = group_records(records, "variable")
        figures = [
            _plot_ranking(labels[name].format_title(name), groups[name], labels[name].get_unit(name), "approximate")
            for name in [name for name in labels if name in groups][:_MAX_VARIABLES]
        ]
        section.add_subsection(heading, *figures)
    return section


def add_index_rankings(section: Section, indices: list[Record], labels: Labels, names: Mapping[str, str]) -> None:
    """Add one analysis's `indices`, from `query_indices`, as a table and charts for each vintage."""
    section.lead = glossary.define_measures(list_distinct(indices, "measure"), labels.noun.singular)
    if drop_null_records(indices, "low"):
        section.lead += " Values are corrected for survey noise, and lines are 90% intervals."
    for heading, records in _iter_vintages([row | {"is_uncertain": not row["is_quotable"]} for row in indices], names):
        figures, tables = [], []
        for (measure, groups), ranked in list(group_records(records, "measure", "groups").items())[:_MAX_CHARTS]:
            title = glossary.get_measure_name(measure)
            if measure in OVERALL_MEASURES:
                tables.append(_build_ranking_table(title, ranked))
            else:
                title += f": {labels.format_groups(groups)}"
            figures.append(_plot_ranking(title, ranked, "index", "too uncertain to rank"))
        section.add_subsection(heading, *tables, *figures)


def add_slope_comparison(section: Section, slopes: pd.DataFrame, labels: Labels, names: Mapping[str, str]) -> None:
    """Add one chart per term of one model's `slopes`, from `query_slopes`."""
    if len(slopes[["region", "vintage"]].drop_duplicates()) > MAX_ROWS:
        slopes = slopes[slopes["vintage"] == slopes.groupby("region")["vintage"].transform("max")]
    records, figures = _label_partitions(label_rows(convert_to_records(slopes), labels), names), []
    palette = colors.assign_colors(group_records(records, "estimator"))
    for term, subset in list(group_records(records, "term").items())[:MAX_ROWS]:
        if len(group_records(subset, "label")) > 1:
            traces = [
                _build_dots(fits, name, palette[name]) for name, fits in group_records(subset, "estimator").items()
            ]
            axis, caption = {"rangemode": "tozero"}, describe_slopes(subset)
            figures.append(charts.plot_rows(term, traces, "coefficient", caption, xaxis=axis, scattermode="group"))
    if figures:
        section.add_subsection("Coefficients, with 95% intervals", *figures, text=glossary.COEFFICIENT_EXPLANATION)


def _iter_vintages(records: list[Record], names: Mapping[str, str]) -> Iterator[tuple[str, list[Record]]]:
    """Yield a heading and the records, with a `label`, of each vintage that has two regions, from the latest.

    If there is none, yield all records together, unless they are of one partition.
    """
    by_vintage = group_records(records, "vintage")
    shared = sorted((year for year, subset in by_vintage.items() if _has_several_regions(subset)), reverse=True)
    for year in shared:
        yield str(year), [record | {"label": names[record["region"]]} for record in by_vintage[year]]
    if not shared and len(by_vintage) > 1:
        yield "", _label_partitions(records, names)


def _has_several_regions(records: list[Record]) -> bool:
    return any(record["region"] != records[0]["region"] for record in records)


def _label_partitions(records: list[Record], names: Mapping[str, str]) -> list[Record]:
    """Return `records` with a `label`: the vintage, after the region's name if the project has several regions."""
    prefixes = {region: f"{name}, " if len(names) > 1 else "" for region, name in names.items()}
    return [record | {"label": f"{prefixes[record['region']]}{record['vintage']:.0f}"} for record in records]


def _order_ranking(records: list[Record]) -> list[Record]:
    """Sort regions from the highest down, with uncertain ones last. Sort the records of one region by vintage."""
    if _has_several_regions(records):
        return sorted(records, key=lambda record: (record["is_uncertain"], -record["quoted"]))
    return sorted(records, key=itemgetter("vintage"))


def _build_ranking_table(measure_name: str, records: list[Record]) -> Table:
    rows, numbers = _order_ranking(records), {"quoted": measure_name, "low": "90% low", "high": "90% high"}
    firm_values = [row["quoted"] for row in rows if not row["is_uncertain"]]
    if _has_several_regions(records):
        for row in rows:
            row["rank"] = None if row["is_uncertain"] else 1 + firm_values.index(row["quoted"])
        title, headings = "Ranking", {"label": "Region", "rank": "Rank", **numbers}
        caption = "Ranks whose intervals overlap may be in either order."
        if len(firm_values) < len(rows):
            caption += " An index that is too uncertain has no rank."
    else:
        for row in rows:
            row["note"] = "too uncertain to quote" if row["is_uncertain"] else None
        title, headings, caption = "In each vintage", {"label": "Vintage", **numbers, "note": "Note"}, ""
    table = build_table(title, rows, headings, caption, collapsed=len(rows) > MAX_ROWS)
    table.formats = dict.fromkeys(numbers.values(), partial(format_fixed, decimals=3))
    return table


def _plot_ranking(title: str, records: list[Record], unit: str, uncertain_name: str) -> Figure:
    """Plot `records` in the order of `_order_ranking`. Those with `is_uncertain` are gray."""
    groups = group_records(records := _order_ranking(records), "is_uncertain")
    traces = [_build_dots(subset, "", charts.GRAY if key else charts.BLUE) for key, subset in groups.items()]
    if drop_null_records(records, "low"):
        unit = ", ".join(filter(None, [unit, "with 90% intervals"]))
    figure = charts.plot_rows(title, traces, unit, f"Gray is {uncertain_name}." if True in groups else "")
    figure.spec["layout"]["yaxis"]["categoryarray"] = [charts.wrap_row_label(record["label"]) for record in records]
    return figure


def _build_dots(records: list[Record], name: str, color: str) -> charts.Trace:
    """Return small points with capped intervals, so that a narrow interval is still visible."""
    labels, values, low, high = list_columns(records, "label", "quoted", "low", "high")
    trace = charts.build_dots(labels, values, low, high, name, color)
    return trace | {"error_x": trace["error_x"] | {"width": 4}, "marker": {"color": color, "size": 5}}
