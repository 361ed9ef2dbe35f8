"""The section on data quality: exclusions, survey error, checks and verification."""

from collections.abc import Container

from tractline.errors import format_count
from tractline.report.findings.description import find_verification, list_failed_checks, list_quality_findings
from tractline.report.findings.log import FindingLog
from tractline.report.formatting import capitalize_text, format_list, format_percent
from tractline.report.glossary import format_asset_name
from tractline.report.labels import Labels
from tractline.report.page import Section, Table, build_frame, build_table
from tractline.report.rows import RowReader
from tractline.report.value_states import MAX_RELIABLE_CV
from tractline.schemas.data import MIN_RELIABILITY


def build_quality_section(
    rows: RowReader, log: FindingLog, assets: Container[str], exclusion_rows: RowReader
) -> Section:
    """Build the section on `assets`. Those across vintages have their `exclusion_rows` under each tract's vintage."""
    section, labels = Section("Data quality"), log.labels
    _add_exclusions(section, exclusion_rows, assets, labels)
    _add_reliability(section, rows, labels)
    log.add_findings(section, list_quality_findings(rows))
    counts = rows.select_records("count(*) AS n, region", "checks", "GROUP BY ALL")
    check_count, failed_count = sum(row["n"] for row in counts), len(list_failed_checks(rows))
    text = f"{check_count - failed_count:,} of {format_count(check_count, 'check')} passed."
    if failed_count and (names := _list_noisy_variables(rows, labels)):
        text += f" Survey noise is over {1 - MIN_RELIABILITY:.0%} of the variation in {format_list(names)}, "
        text += "which is too much for a model."
    if failed_count or rows.has_rows("notes"):
        text += " The run's own messages are under Sources and versions."
    if verification := find_verification(rows):
        text += f" {verification.render_sentence(labels)}"
    section.add_subsection("Checks", text=text)
    return section


def _list_noisy_variables(rows: RowReader, labels: Labels) -> list[str]:
    records = rows.list_records("reliability")
    return [labels.format_phrase(row["variable"]) for row in records if row["reliability"] < MIN_RELIABILITY]


def _add_exclusions(section: Section, rows: RowReader, assets: Container[str], labels: Labels) -> None:
    columns = "asset, reason, count(DISTINCT geoid) AS n, array_to_string(min(DISTINCT geoid, 3), ', ') AS examples"
    records = [
        (format_asset_name(row["asset"]), _format_reason(row["reason"], labels), row["n"], row["examples"])
        for row in rows.select_records(columns, "exclusions", "GROUP BY ALL ORDER BY asset, n DESC, reason")
        if row["asset"] in assets
    ]
    excluded = build_frame(records, ["Analysis", "Reason", capitalize_text(labels.noun.plural), "Examples"])
    table = Table("By analysis and reason", excluded, "The warehouse's table of exclusions lists each one.")
    text = "No row was left out of the analyses on this page." if excluded.empty else ""
    section.add_subsection("What was left out", table, text=text)


def _format_reason(reason: str, labels: Labels) -> str:
    """Return `reason` with labels and a capital, unless it starts with the name of a variable without a label."""
    text = labels.replace_names(reason)
    return text if labels.has_variable(text.partition(" ")[0]) else capitalize_text(text)


def _add_reliability(section: Section, rows: RowReader, labels: Labels) -> None:
    columns = "variable, count(*) - count(estimate) AS missing, count(*) FILTER (flag = 'censored') AS censored, "
    columns += f"median(cv) AS cv, avg((cv > {MAX_RELIABLE_CV})::INTEGER) AS high, max(moe) > 0 AS margins"
    variables = rows.select_records(columns, "estimates", "GROUP BY ALL ORDER BY high DESC, variable")
    if not any(row["margins"] for row in variables):
        return
    # A rank has no margin and is never coded, so its row would be empty.
    variables = [row for row in variables if labels.get_kind(row["variable"]) != "relative"]
    plural = labels.noun.plural
    reliabilities = {row["variable"]: row["reliability"] for row in rows.list_records("reliability")}
    unreliable = [labels.format_phrase(row["variable"]) for row in variables if row["high"] > 0.5]
    for row in variables:
        row |= {"variable": labels.format_title(row["variable"]), "reliability": reliabilities.get(row["variable"])}
    shares = {"cv": "Typical relative error", "high": f"Unreliable {plural}", "reliability": "Reliability"}
    headings = {"variable": "Variable", "missing": "Missing", "censored": "Top- or bottom-coded", **shares}
    caption = "The relative error is the standard error over the estimate, and an estimate is unreliable where it "
    caption += f"exceeds {MAX_RELIABLE_CV:.0%}. Reliability is the share of the variation between {plural} that is "
    caption += "not survey noise."
    table = build_table("Variables", variables, headings, caption)
    table.formats = dict.fromkeys(shares.values(), format_percent)
    text = f"The estimates of {format_list(unreliable)} are unreliable in most {plural}." if unreliable else ""
    section.add_subsection("Survey error", table, text=text)
