"""The section on one `[panel_models]` analysis."""

from tractline.report import rates
from tractline.report.findings.models import list_panel_model_findings
from tractline.report.glossary import format_asset_name
from tractline.report.models import TERM_HEADINGS, describe_formula, plot_coefficients
from tractline.report.page import Section, build_table
from tractline.report.records import list_distinct
from tractline.report.results import Results
from tractline.report.rows import RowReader
from tractline.report.tables import label_rows
from tractline.warehouse.lineage import LineageRecord

_VINTAGE_TERM = "C(vintage)"


def build_panel_model_section(rows: RowReader, base: Results, record: LineageRecord) -> Section:
    """Build the section from `rows`, which are those of the region that have no vintage."""
    labels = base.labels
    lead = "Each area is compared only with itself, and what all areas share in a vintage is set aside."
    section = Section(format_asset_name(record.asset), f"{describe_formula(record, labels)} {lead}")
    base.findings.add_findings(section, list_panel_model_findings(rows, record))
    coefficients = rows.list_records("coefficients", model=record.label)
    slopes = [row for row in coefficients if not row["term"].startswith(_VINTAGE_TERM)]
    caption = f"Standard errors are clustered by {labels.format_term(record.settings.get('cluster_by') or 'area')}."
    if years := list_distinct(slopes, "dollar_year"):
        caption += f" Money is in {max(years)} dollars."
    table = build_table("Coefficients", label_rows(slopes, labels), TERM_HEADINGS, caption)
    rates.add_ratios(section, slopes, labels)
    section.add_subsection("Coefficients, with 95% intervals", table, *plot_coefficients(slopes, labels))
    return section
