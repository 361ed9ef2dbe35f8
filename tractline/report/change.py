"""The section on change: the whole region's, the tracts and areas that changed, and their maps."""

import pandas as pd

from tractline.aggregation.nominal import NOMINAL_REASON, find_nominal_columns
from tractline.config.areas import COMPARISON_SET, COUNTY_SET, REGION_SET
from tractline.errors import format_count
from tractline.report.change_maps import ChangeMaps, Period, query_dollar_years
from tractline.report.findings.change import (
    FALSE_DISCOVERY_RATE,
    LONGEST_PERIOD,
    RegionChange,
    find_widespread_change,
    list_region_changes,
    list_vintage_dependents,
    query_change_counts,
    query_region_change,
)
from tractline.report.formatting import capitalize_text, format_name, format_p_value
from tractline.report.glossary import MARGIN_EXPLANATION
from tractline.report.page import Section, Table, build_frame, select_frame
from tractline.report.profile import APPROXIMATE_MARK, count_key_variables, pivot_cells, split_area_table
from tractline.report.records import (
    Record,
    convert_to_records,
    drop_null_records,
    filter_records,
    group_records,
    list_distinct,
)
from tractline.report.results import Results
from tractline.report.rows import RowReader
from tractline.report.tables import TextTable
from tractline.warehouse.connection import quote_literal

#: Columns of the user's files, which may number hundreds, are mapped and listed only up to this many variables.
MAX_VARIABLES = 18
_MAX_LISTED_ROWS = 15
_CSV_COLUMNS = ["variable", "from_vintage", "vintage", "from_estimate", "estimate", "difference", "moe", "q_value"]
_DISCOVERY_COLUMNS = ["from_estimate", "from_estimate_moe", "estimate", "estimate_moe", "difference", "moe", "q_value"]
#: The significant rows of `change` and of the comparison areas, with the margins of both values.
_DISCOVERIES = """WITH changes AS (
    SELECT NULL AS area_set, geoid AS id, {columns} FROM change WHERE {condition}
    UNION ALL SELECT area_set, area, {columns} FROM area_change WHERE {condition} AND area_set = '{comparison}'
), margins AS (
    SELECT NULL AS area_set, geoid AS id, variable, vintage, moe FROM panel WHERE {region}
    UNION ALL SELECT area_set, area, variable, vintage, moe FROM area_estimates
    WHERE {region} AND area_set = '{comparison}'
)
SELECT c.*, earlier.moe AS from_estimate_moe, later.moe AS estimate_moe FROM changes c
JOIN margins earlier ON (earlier.area_set, earlier.id, earlier.variable, earlier.vintage)
    IS NOT DISTINCT FROM (c.area_set, c.id, c.variable, c.from_vintage)
JOIN margins later ON (later.area_set, later.id, later.variable, later.vintage)
    IS NOT DISTINCT FROM (c.area_set, c.id, c.variable, c.vintage)"""


def build_region_change_table(rows: RowReader, base: Results, limit: int | None = None) -> Table | None:
    """Return the whole region's first and last value of the leading `limit` used variables."""
    if not (changes := base.select_key_rows(query_region_change(rows))[:limit]):
        return None
    labels, periods = base.labels, list(group_records(changes, "from_vintage", "vintage"))
    records = []
    for row in changes:
        name, mark = row["variable"], APPROXIMATE_MARK if row["approximate"] else ""
        period = "" if len(periods) == 1 else f", {row['from_vintage']} to {row['vintage']}"
        values = (mark + labels.format_value(name, row[column]) for column in ("from_estimate", "estimate"))
        records.append((labels.format_title(name) + period, *values, _format_change(row, base)))
    headings = map(str, periods[0]) if len(periods) == 1 else ("Before", "After")
    frame = build_frame(records, ["Indicator", *headings, "Change"])
    caption = _build_caption(rows, changes)
    return TextTable("The whole region", frame, caption, csv_frame=select_frame(changes, _CSV_COLUMNS))


def list_key_changes(rows: RowReader, base: Results) -> list[RegionChange]:
    """Return the findings on the clearest changes of the whole region, among the used variables."""
    records, excluded = base.lineage.variables, list_vintage_dependents(base.lineage.variables)
    totals = [row for row in base.select_key_rows(query_region_change(rows)) if row["variable"] not in excluded]
    count_columns = [record.column_name or "" for record in records.values() if record.kind == "count"]
    return list_region_changes(totals, count_columns, base.population_column)


def build_change_section(rows: RowReader, base: Results, survey_years: int) -> Section:
    """Build the section on each variable's change from its first vintage to its last."""
    plural = base.noun.plural
    lead = (
        f"Among many {plural}, some differences exceed their margin of error by chance. A change is called significant "
        f"here if its q-value is under {FALSE_DISCOVERY_RATE}: of all such changes, at most about "
        f"{FALSE_DISCOVERY_RATE:.0%} are expected to be chance."
    )
    section, counts = Section("Change", lead), query_change_counts(rows)
    brackets = [record.column_name for record in map(base.lineage.variables.get, base.brackets) if record]
    omitted = {*brackets, *find_nominal_columns(base.lineage.variables.values())}
    counts = [row for row in counts if row["variable"] not in omitted]
    excluded = list_vintage_dependents(base.lineage.variables)
    base.findings.add_findings(section, list_key_changes(rows, base))
    headline = find_widespread_change(counts, excluded)
    base.findings.add_findings(section, [headline])
    by_variable = {row["variable"]: row for row in counts}
    order = dict.fromkeys([*([headline.variable] if headline else []), *base.key_columns, *by_variable])
    counts = [by_variable[name] for name in order if name in by_variable]
    shown = counts[: max(MAX_VARIABLES, len(base.key_columns))]
    periods = {row["variable"]: (row["from_vintage"], row["vintage"]) for row in shown}
    if periods:
        _add_discoveries(section, rows, base, periods)
        section.add_subsection("Every variable", _build_count_table(counts, base))
        maps = ChangeMaps(rows, base, periods, survey_years)
        figures = maps.plot_longest_periods()
        base.maps.set_initial_layer(next(filter(None, figures), None))
        section.add_subsection("Maps", *figures, text=maps.add_other_periods())
    _add_area_change(section, rows, base)
    return section


def _add_discoveries(section: Section, rows: RowReader, base: Results, periods: dict[str, Period]) -> None:
    """Add one table per variable of the tracts and comparison areas that changed, in order of `q_value`."""
    keys = ", ".join(f"({quote_literal(name)}, {start}, {end})" for name, (start, end) in periods.items())
    condition = (
        f"{rows.condition} AND q_value < {FALSE_DISCOVERY_RATE} AND (variable, from_vintage, vintage) IN ({keys})"
    )
    fields = {"columns": ", ".join(_CSV_COLUMNS), "region": rows.condition, "comparison": COMPARISON_SET}
    query = _DISCOVERIES.format(condition=condition, **fields)
    changes = RowReader(rows.connection, "true").query(query, "ORDER BY q_value, abs(difference) / c.moe DESC, c.id")
    labels, noun, dollar_years = base.labels, base.noun, query_dollar_years(rows)
    tables: list[Table] = []
    names = changes["id"].map(base.tracts["name"]).fillna(changes["id"]).astype("str")
    changes["name"] = names.mask(changes["area_set"].notna(), f"Redrawn {noun.plural} with " + names)
    groups = dict(list(changes.groupby("variable")))
    for name in filter(groups.__contains__, periods):
        subset, (start, end) = groups[name], periods[name]
        shown = subset.head(_MAX_LISTED_ROWS)
        records = [
            (
                row["name"],
                labels.format_estimate(name, row["from_estimate"], row["from_estimate_moe"]),
                labels.format_estimate(name, row["estimate"], row["estimate_moe"]),
                labels.format_difference(name, row["difference"], row["moe"]),
                format_p_value(row["q_value"]),
            )
            for row in convert_to_records(shown)
        ]
        frame = build_frame(records, [capitalize_text(noun.singular), str(start), str(end), "Change", "q-value"])
        caption = f"The clearest changes are first. {MARGIN_EXPLANATION}"
        if year := dollar_years.get(name):
            caption += f" Money is in {year} dollars."
        if len(shown) < len(subset):
            caption += f" These are {len(shown)} of {len(subset):,}; the CSV has all."
        if group_count := subset["area_set"].notna().sum():
            caption += f" The count includes {format_count(group_count, 'group')} of redrawn {noun.plural}."
        title = f"{labels.format_title(name)}: {len(subset):,} changed"
        csv_frame = subset[["id", "name", "variable", *_DISCOVERY_COLUMNS]]
        tables.append(TextTable(title, frame, caption, bool(tables), csv_frame=csv_frame, map_ids=shown["id"].tolist()))
    text = ""
    if changes["area_set"].notna().any():
        text = f"Redrawn {noun.plural} are tested together, as the smallest group that covers the same ground."
    section.add_subsection(f"{capitalize_text(noun.plural)} that changed", *tables, text=text)


def _build_count_table(counts: list[Record], base: Results) -> Table:
    labels, plural = base.labels, base.noun.plural
    records = [
        (
            labels.format_title(row["variable"]),
            f"{row['from_vintage']} to {row['vintage']}",
            labels.format_difference(row["variable"], row["median"]),
            *(row[column] if row["tested"] else None for column in ("rose", "fell")),
            row["tested"],
            row["untested"],
        )
        for row in counts
    ]
    frame = build_frame(records, ["Variable", "Period", "Median change", "Rose", "Fell", "Tested", "Not tested"])
    caption = f"The median is of all the {plural}' changes. Rose and fell count only the significant ones. "
    caption += f"A {base.noun.singular} is not tested if it was divided, or if a value or its margin is missing."
    title = f"Change in the {plural}"
    if frame["Period"].nunique() == 1:
        title += f", {frame.pop('Period').iloc[0]}"
    return TextTable(title, frame, caption, text_headings=["Period"])


def _add_area_change(section: Section, rows: RowReader, base: Results) -> None:
    """Add the change in every variable in the whole region, and in the key variables in each county and user area."""
    total_count = len(base.select_key_rows(query_region_change(rows)))
    tables = [build_region_change_table(rows, base)] if total_count > count_key_variables(base) else []
    condition = f"AND area_set NOT IN {REGION_SET, COMPARISON_SET} {LONGEST_PERIOD}"
    by_set = group_records(base.select_key_rows(rows.select_records("*", "area_change", condition)), "area_set")
    for area_set in sorted(by_set, key=lambda name: name != COUNTY_SET):
        names, subset = base.get_area_names(area_set), by_set[area_set]
        if area_set == COUNTY_SET and (len(names) < 2 or base.noun.singular == "county"):
            continue
        columns = list_distinct(drop_null_records(subset, "difference"), "variable")[: count_key_variables(base)]
        if not (shown := [row for row in subset if row["variable"] in columns]):
            continue
        cells = {(row["area"], row["variable"]): _format_change(row, base) for row in shown}
        frame = pivot_cells(cells, names, {column: base.labels.format_title(column) for column in columns})
        title = "Counties" if area_set == COUNTY_SET else format_name(area_set)
        periods = list(group_records(shown, "from_vintage", "vintage"))
        title += ", {} to {}".format(*periods[0]) if len(periods) == 1 else ", first to last vintage"
        table = TextTable(title, frame, _build_caption(rows, shown), map_ids=list(names), area_set=area_set)
        table.csv_frame = select_frame(subset, ["area", *_CSV_COLUMNS])
        tables += split_area_table(table, len(list_distinct(subset, "variable")))
    section.add_subsection("Areas", *tables)


def _format_change(row: Record, base: Results) -> str:
    """Format a row of `area_change`, with an asterisk if it is significant."""
    text = base.labels.format_difference(row["variable"], row["difference"], row["moe"] or None)
    mark = APPROXIMATE_MARK if row["approximate"] and pd.notna(row["difference"]) else ""
    return f"{mark}{text}{'*' if row['q_value'] < FALSE_DISCOVERY_RATE else ''}"


def _build_caption(rows: RowReader, changes: list[Record]) -> str:
    sentences = []
    if drop_null_records(changes, "q_value"):
        sentences.append(f"{MARGIN_EXPLANATION} *\N{NO-BREAK SPACE}The change is significant.")
    if filter_records(changes, untested_reason="no margin"):
        sentences.append("A change with no margin is not tested.")
    if any(row["approximate"] for row in changes):
        sentences.append(f"{APPROXIMATE_MARK}Approximate, so the change is not tested.")
    if filter_records(changes, untested_reason=NOMINAL_REASON):
        sentences.append("No change is given for a measure with fixed dollar thresholds, because inflation moves it.")
    if any(row["untested_reason"] != NOMINAL_REASON for row in filter_records(changes, difference=None)):
        sentences.append("A dash marks a change that depends on a missing or top-coded value.")
    if years := list(filter(None, map(query_dollar_years(rows).get, list_distinct(changes, "variable")))):
        sentences.append(f"Money is in {max(years)} dollars.")
    return " ".join(sentences)
