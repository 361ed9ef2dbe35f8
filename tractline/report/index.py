"""The page that lists the others, ranks the regions, and has a finding for each analysis."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

import pandas as pd

from tractline.errors import format_count
from tractline.report import comparisons, rankings
from tractline.report.change import list_key_changes
from tractline.report.findings import change, description, models, segregation
from tractline.report.findings.base import Finding
from tractline.report.formatting import capitalize_text, format_list, format_name
from tractline.report.glossary import MARGIN_EXPLANATION, format_asset_name
from tractline.report.page import Page, Section, Table, build_frame, build_table
from tractline.report.records import filter_records
from tractline.report.region_names import describe_source, format_region_key, format_vintages, get_region_names
from tractline.report.results import Results
from tractline.report.rows import PartitionBatch, RowReader
from tractline.warehouse.connection import Connection, quote_literal
from tractline.warehouse.lineage import LineageRecord, PartitionLineage

#: The function that returns the findings of each kind of analysis.
_FINDERS: dict[str, Callable[[RowReader, LineageRecord], list[Finding]]] = {
    "composites": lambda rows, record: description.list_composite_findings(rows, record.label),
    "describe": lambda rows, record: description.list_description_findings(rows, record.label),
    "segregation": lambda rows, record: segregation.list_segregation_findings(rows, record.label),
    "models": models.list_model_findings,
    "panel_models": models.list_panel_model_findings,
    "clusters": description.list_cluster_findings,
    "transitions": lambda rows, record: change.list_transition_findings(rows, record.label),
}
_REGION_CHANGE = "area_change"
_MAX_TITLE_REGIONS = 3


def build_index_page(connection: Connection, pages: Mapping[tuple[str, int | None], str]) -> Page:
    rows = RowReader(connection, "true")
    vintages = {region: year for region, year in pages if year}
    batch = PartitionBatch(connection, list(vintages), sorted(set(vintages.values())))
    latest = {region: Results(connection, region, year, batch) for region, year in vintages.items()}
    names = get_region_names(latest)
    nouns = {results.noun.plural for results in latest.values()}
    sections = [_build_report_section(rows, pages, names, nouns), rankings.build_profile_section(rows, latest, names)]
    indices, slopes = comparisons.query_indices(rows), comparisons.query_slopes(rows)
    for asset, sentences in _render_findings(connection, latest, names).items():
        kind, _, name = asset.partition("/")
        section, labels = Section(format_asset_name(asset)), latest[next(iter(sentences))].labels
        subject, sentence = next(iter(sentences.values()))
        headline = f"{subject}. {sentence}" if len(names) > 1 else sentence
        if len(sentences) > 1:
            headline += " (Other regions are below.)"
        if kind == "segregation":
            analysis_indices = filter_records(indices, analysis=name)
            ranked = segregation.list_index_rankings(analysis_indices, names)
            headline = " ".join(ranking.render_sentence(labels) for ranking in ranked) or headline
            rankings.add_index_rankings(section, analysis_indices, labels, names)
        elif kind == "models":
            rankings.add_slope_comparison(section, slopes[slopes["model"] == name], labels, names)
        section.findings.append(headline)
        if len(sentences) > 1:
            frame = build_frame(sentences.values(), ["Region", "Finding"])
            section.add_subsection("", Table("Findings", frame))
        sections.append(section)
    title = format_list(names.values()) if 0 < len(names) <= _MAX_TITLE_REGIONS else format_count(len(names), "region")
    sources = _describe_sources(latest, pages)
    return Page(title, f"All reports. {sources}. {MARGIN_EXPLANATION}" if latest else "", sections, source=sources)


def _describe_sources(latest: Mapping[str, Results], partitions: Iterable[tuple[str, int | None]]) -> str:
    """Describe the pulled regions together, and those from files together."""
    is_pulled = {region: "acs" in results.lineage.assets for region, results in latest.items()}
    vintages, examples = defaultdict(set), {is_pulled[region]: results for region, results in latest.items()}
    for region, year in partitions:
        if year:
            vintages[is_pulled[region]].add(year)
    return "; ".join(describe_source(examples[key], sorted(years)) for key, years in vintages.items())


def _render_findings(
    connection: Connection, latest: Mapping[str, Results], names: Mapping[str, str]
) -> dict[str, dict[str, tuple[str, str]]]:
    """Return, by asset and region, the region's heading and the sentences of its `latest` vintage or of its panel."""
    sentences: dict[str, dict[str, tuple[str, str]]] = defaultdict(dict)
    for region, results in latest.items():
        panel_rows = RowReader(connection, f"region = {quote_literal(region)}")
        scopes = [
            (f"{names[region]}, {results.lineage.vintage}", results.rows, results.lineage),
            (names[region], panel_rows, PartitionLineage(connection, region, None)),
        ]
        for heading, rows, lineage in scopes:
            for record in lineage.assets.values():
                if findings := _list_findings(rows, record, results):
                    text = " ".join(finding.render_sentence(results.labels) for finding in findings)
                    sentences[record.asset][region] = heading, text
    kinds = [_REGION_CHANGE, *_FINDERS]
    return dict(sorted(sentences.items(), key=lambda item: kinds.index(item[0].partition("/")[0])))


def _list_findings(rows: RowReader, record: LineageRecord, results: Results) -> Sequence[Finding]:
    if record.asset == _REGION_CHANGE:
        return list_key_changes(rows, results)
    return _FINDERS[record.section](rows, record) if record.section in _FINDERS else []


def _build_report_section(
    rows: RowReader, pages: Mapping[tuple[str, int | None], str], names: Mapping[str, str], nouns: set[str]
) -> Section:
    totals = rows.query("SELECT region, vintage, count(*), sum(area_km2) FROM tracts", "GROUP BY ALL")
    extents = {(region, year): extent for region, year, *extent in totals.to_numpy(object)}
    select = "SELECT region, vintage, string_agg(split_part(asset, '/', 2), ',' ORDER BY rowid) FROM lineage"
    assets = rows.query(select, "AND contains(asset, '/') AND NOT starts_with(asset, 'weights/') GROUP BY ALL")
    analyses = {
        (region, None if pd.isna(year) else year): list(map(format_name, labels.split(",")))
        for region, year, labels in assets.to_numpy()
    }
    records = []
    for region, year in pages:
        extent = extents.get((region, year), (None, None))
        analysis_names = [*([] if year else ["Change"]), *analyses.get((region, year), ())]
        records.append((f"{names[region]}, {year or 'over time'}", *extent, ", ".join(analysis_names)))
    table = pd.DataFrame(
        records,
        columns=["Report", capitalize_text(min(nouns)) if len(nouns) == 1 else "Places", "Area (km²)", "Analyses"],
    )
    section = Section("Reports")
    section.add_subsection("", Table("Regions and vintages", table, links=list(pages.values())))
    columns = "region, coalesce(vintage::TEXT, 'over time') AS vintage, asset, note"
    failed = rows.select_records(columns, "notes", "AND failed")
    for row in failed:
        row["region"] = names.get(row["region"]) or format_region_key(row["region"])
        row["asset"] = format_asset_name(row["asset"])
    headings = {"region": "Region", "vintage": "Vintage", "asset": "Step", "note": "The run's message"}
    section.add_subsection("", build_table("What failed in the latest run", failed, headings))
    if years := sorted({year for _, year in pages if year}):
        regions = format_list(names.values()) if len(names) <= _MAX_TITLE_REGIONS else f"{len(names):,} regions"
        text = f"These reports cover {regions}, in {format_vintages(years)}."
        if len(names) == 1 and len(years) > 1:
            text += f" A finding that names no period is of {years[-1]}."
        section.findings.append(text)
    if failed:
        section.findings.append(f"{format_count(len(failed), 'step')} failed in the latest run.")
    return section
