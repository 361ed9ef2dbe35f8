"""The profile of a region: its key variables with margins, beside those of its counties and the user's areas."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from tractline.config.areas import COUNTY_SET, REGION_SET
from tractline.errors import format_count, format_examples
from tractline.report.findings.description import find_region_extent
from tractline.report.formatting import format_name
from tractline.report.glossary import MARGIN_EXPLANATION
from tractline.report.labels import Labels
from tractline.report.page import Section, Table, build_frame, select_frame
from tractline.report.records import Record, drop_null_records, group_records, list_distinct
from tractline.report.results import Results
from tractline.report.tables import TextTable

#: The table that opens a page, and a table with one row per area, have this many variables if there are as many.
_MIN_KEY_VARIABLES = 8
#: They have up to this many if that includes every variable that is not a count.
_MAX_KEY_VARIABLES = 12
#: A table with more columns of numbers than this is illegible in print, so it is transposed or split.
_MAX_NUMBER_COLUMNS = 6
APPROXIMATE_MARK = "\N{ALMOST EQUAL TO}\N{NO-BREAK SPACE}"
_CENSORED_MARK = "\N{DAGGER}"
_MISSING = "\N{EN DASH}"
_CSV_COLUMNS = ["area_set", "area", "variable", "estimate", "moe", "method", "approximate", "censored", "dollar_year"]


def count_key_variables(results: Results) -> int:
    """Return how many of the leading `key_columns` a summary shows."""
    kinds = [results.labels.get_kind(column) for column in results.key_columns]
    count = sum(kind != "count" for kind in kinds) + bool(results.population_column)
    return min(max(count, _MIN_KEY_VARIABLES), _MAX_KEY_VARIABLES)


def build_profile_table(results: Results, region_name: str) -> Table | None:
    """Return the whole region's key variables, or None if it has no estimates."""
    if not (rows := _read_estimates(results, REGION_SET)[: count_key_variables(results)]):
        return None
    labels, counties = results.labels, _read_estimates(results, COUNTY_SET)
    county_rows = group_records(counties, "variable") if len(list_distinct(counties, "area")) > 1 else {}
    records = [
        {
            "title": labels.format_title(row["variable"]),
            "value": _format_value(row, labels),
            "margin": _format_margin(row, labels),
            "range": _format_range(county_rows.get(row["variable"], []), labels),
        }
        for row in rows
    ]
    headings = {"title": "Indicator", "value": region_name, "margin": "Margin", "range": "Range of its counties"}
    keys = [key for key in headings if any(record[key] for record in records)]
    frame = build_frame(([record[key] for key in keys] for record in records), [headings[key] for key in keys])
    caption = _build_caption(rows, results)
    if (area := results.lineage.assets.get("area")) and area.settings.get("place") and len(results.tracts) > 1:
        caption += f" These are totals of {results.noun.plural}, whose boundaries differ from the city's."
    return TextTable("Profile", frame, caption, csv_frame=select_frame(rows, _CSV_COLUMNS))


def build_profile_section(results: Results, region_name: str) -> Section:
    section, assets = Section("Profile"), results.lineage.assets
    results.findings.add_findings(section, [find_region_extent(results.rows, results.population_column, assets)])
    totals = _read_estimates(results, REGION_SET)
    user_sets = [record.label for record in assets.values() if record.section == "areas"]
    for area_set in (COUNTY_SET, *user_sets):
        names = results.get_area_names(area_set)
        if area_set != COUNTY_SET or (len(names) > 1 and results.noun.singular != "county"):
            title = "Counties" if area_set == COUNTY_SET else format_name(area_set)
            rows = totals + _read_estimates(results, area_set)
            section.add_subsection("", *_build_area_tables(results, title, rows, region_name, names, area_set))
    if not section.subsections and len(totals) > count_key_variables(results):
        tables = _build_area_tables(results, "All variables", totals, region_name, {}, None)
        section.add_subsection("", *tables)
    section.add_subsection("", text=_describe_missing_totals(results))
    if not section.subsections:
        section.add_subsection("", text=section.findings[0])
    return section


def _describe_missing_totals(results: Results) -> str:
    """Return why the region has no total of some used variables, or "" if it has them all."""
    totals = results.rows.list_records("area_estimates", area_set=REGION_SET, estimate=None)
    methods = {row["variable"]: row["method"] for row in totals}
    records = {record.column_name: record for record in results.lineage.variables.values()}
    reasons = defaultdict(list)
    for column in results.key_columns:
        if column in methods and records[column].kind not in ("category", "relative"):
            reason = "unknown" if methods[column] == "unknown" else "missing"
            reasons[reason].append(f"“{results.labels.get_label(column)}”")
    explanations = {
        "unknown": "the project's files do not say which of the underlying columns are counts that add up. Sources and "
        "versions lists those columns",
        "missing": f"a {results.noun.singular} lacks a value that the total needs, or the total is undefined",
    }
    return " ".join(
        f"The region has no total for {format_examples(names, 8)}, because {explanations[reason]}."
        for reason, names in reasons.items()
    )


def pivot_cells(
    cells: Mapping[tuple[str, str], str], areas: Mapping[str, str], titles: Mapping[str, str]
) -> pd.DataFrame:
    """Return `cells`, keyed by area and variable, with one row per name in `areas` and one column per title."""
    records = [[name, *(cells.get((area, column), _MISSING) for column in titles)] for area, name in areas.items()]
    return build_frame(records, ["Area", *titles.values()])


def split_area_table(table: Table, variable_count: int) -> list[Table]:
    """Return `table`, a result of `pivot_cells`, in two halves if it is too wide. Its CSV has `variable_count`."""
    column_count = table.frame.shape[1] - 1
    if column_count < variable_count:
        table.caption += f" The CSV has {format_count(variable_count - column_count, 'more variable')}."
    if column_count <= _MAX_NUMBER_COLUMNS:
        return [table]
    middle = 1 + (column_count + 1) // 2
    rest = table.frame.iloc[:, [0, *range(middle, column_count + 1)]]
    return [
        replace(table, frame=table.frame.iloc[:, :middle]),
        replace(table, title=f"{table.title}: more variables", frame=rest, collapsed=True),
    ]


def _build_area_tables(
    results: Results, title: str, rows: list[Record], region_name: str, names: dict[str, str], area_set: str | None
) -> list[Table]:
    """Return the estimates `rows` of the region and of the areas `names`."""
    if not rows:
        return []
    labels, variables, csv_frame = results.labels, list_distinct(rows, "variable"), select_frame(rows, _CSV_COLUMNS)
    has_area_rows = len(names) > _MAX_NUMBER_COLUMNS
    columns = variables[: count_key_variables(results)] if has_area_rows else variables
    rows, cells = [row for row in rows if row["variable"] in columns], {}
    for row in rows:
        text = f"{_format_value(row, labels)} {_format_margin(row, labels)}".rstrip()
        cells["" if row["area_set"] == REGION_SET else row["area"], row["variable"]] = text
    areas = {"": f"{region_name} (all)" if names else region_name, **names}
    frame = pivot_cells(cells, areas, {column: labels.format_title(column) for column in columns})
    table = TextTable(title, frame, _build_caption(rows, results), csv_frame=csv_frame)
    if len(cells) < len(areas) * len(columns):
        table.caption += f" A dash marks a value that is undefined, or that the area's {results.noun.plural} lack."
    counties = results.rows.list_records("areas", area_set=COUNTY_SET)
    if area_set == COUNTY_SET and any(row["coverage"] != 1 for row in counties):
        table.caption += f" A county's figures are of its {results.noun.plural} in this region."
    if has_area_rows:
        table.map_ids, table.area_set = list(areas), area_set
        return split_area_table(table, len(variables))
    table.frame = frame.iloc[:, 1:].T.set_axis(list(areas.values()), axis=1).reset_index(names="Indicator")
    return [table]


def _read_estimates(results: Results, area_set: str) -> list[Record]:
    """Return the estimates of the used variables in `area_set`, in the order of `key_columns`."""
    rows = results.rows.list_records("area_estimates", area_set=area_set)
    return results.select_key_rows(drop_null_records(rows, "estimate"))


def _format_margin(row: Record, labels: Labels) -> str:
    """Format the margin of `row`. That of an average of tracts is omitted, since it excludes most of the error."""
    return labels.format_margin(row["variable"], None if row["method"] == "averaged" else row["moe"] or None)


def _format_range(rows: list[Record], labels: Labels) -> str:
    """Format the lowest and the highest estimate of `rows`, which are of one variable."""
    if not rows:
        return ""
    estimates, mark = [row["estimate"] for row in rows], any(row["approximate"] for row in rows)
    low, high = (labels.format_value(rows[0]["variable"], value) for value in (min(estimates), max(estimates)))
    return f"{APPROXIMATE_MARK if mark else ''}{low} to {high}"


def _format_value(row: Record, labels: Labels) -> str:
    text = labels.format_value(row["variable"], row["estimate"])
    return f"{APPROXIMATE_MARK if row['approximate'] else ''}{text}{_CENSORED_MARK if row['censored'] else ''}"


def _build_caption(rows: list[Record], results: Results) -> str:
    sentences = [MARGIN_EXPLANATION] if any(row["moe"] > 0 and row["method"] != "averaged" for row in rows) else []
    if len(years := list_distinct(rows, "dollar_year")) == 1:
        sentences.append(f"Money is in {years[0]} dollars.")
    methods, plural = {row["method"] for row in rows if row["approximate"]}, results.noun.plural
    reasons = []
    if "averaged" in methods:
        reasons.append(f"a median or rate is the average of the {plural}' values, which can be far from the area's own")
    if methods - {"averaged"}:
        reasons.append(f"the area divides {plural} or is partly outside the region")
    if reasons:
        sentences.append(f"{APPROXIMATE_MARK}Approximate: {', or '.join(reasons)}.")
    if any(row["censored"] for row in rows):
        sentences.append(f"{_CENSORED_MARK}\N{NO-BREAK SPACE}Depends on a top- or bottom-coded value.")
    return " ".join(sentences)
