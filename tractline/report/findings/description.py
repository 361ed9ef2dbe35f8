"""Findings that describe one partition: its size, its spatial pattern, its clusters and its checks."""

import math
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field
from operator import itemgetter

import pandas as pd

from tractline.errors import format_count
from tractline.methods.composites import TOP_QUARTER
from tractline.report.cluster_labels import describe_clusters
from tractline.report.findings.base import Finding, cite_rows
from tractline.report.findings.models import SIGNIFICANCE_LEVEL
from tractline.report.formatting import format_name, format_number, format_percent
from tractline.report.glossary import format_asset_name
from tractline.report.labels import Labels
from tractline.report.records import Record, drop_null_records, list_distinct
from tractline.report.rows import RowReader
from tractline.warehouse.lineage import LineageRecord


@dataclass(frozen=True, kw_only=True)
class RegionExtent(Finding):
    #: NaN if no variable holds the total population.
    population: float
    row_count: int
    area_km2: float
    #: The number of rows that at least one analysis leaves out.
    excluded_count: int

    def render_sentence(self, labels: Labels) -> str:
        people = f"{self.population:,.0f} residents in " if pd.notna(self.population) else ""
        text = f"The region has {people}{self.row_count:,} {labels.noun.plural}"
        text += f", on {format_number(self.area_km2)} km²." if self.area_km2 > 0 else "."
        if self.excluded_count:
            text += f" Some analyses leave out up to {self.excluded_count:,} of the {labels.noun.plural}."
        return text


@dataclass(frozen=True, kw_only=True)
class SpatialPattern(Finding):
    """`variable` has the highest Moran's I of a description."""

    variable: str
    moran_i: float
    is_clustered: bool
    variable_count: int

    def render_sentence(self, labels: Labels) -> str:
        subject = labels.format_term_phrase(self.variable)
        claim = "are most alike" if self.variable_count > 1 else "are alike"
        claim = claim if self.is_clustered else "are not clearly more alike than any others"
        return f"Neighboring {labels.noun.plural} {claim} in {subject} (Moran's I {self.moran_i:z.2f}; 0 is random)."


@dataclass(frozen=True, kw_only=True)
class ClusterSummary(Finding):
    clustering: str
    cluster_count: int
    #: The share of the variation that lies between clusters. NaN if the method has none.
    kept_share: float
    largest_size: int
    method: str
    #: The rows of `cluster_profiles`.
    profiles: list[Record] = field(compare=False)

    def render_sentence(self, labels: Labels) -> str:
        plural = labels.noun.plural
        text = f"In “{format_name(self.clustering)}”, the {plural} form {format_count(self.cluster_count, 'cluster')}"
        if pd.notna(self.kept_share):
            text += f", which account for {format_percent(self.kept_share)} of their differences"
        description = describe_clusters(self.profiles, self.method, labels)[1]
        return f"{text}. The largest has {self.largest_size:,} {plural} ({description})."


@dataclass(frozen=True, kw_only=True)
class TopQuarter(Finding):
    """`top_count` rows rank in a composite's top quarter, and the whole interval of `reliable_count` is there."""

    composite: str
    row_count: int
    top_count: int
    #: None if the percentiles have no intervals.
    reliable_count: int | None

    def render_sentence(self, labels: Labels) -> str:
        rows = f"{self.top_count:,} of {self.row_count:,} {labels.noun.plural}"
        text = f"{rows} rank in the top quarter of {labels.get_label(self.composite)}"
        if self.reliable_count is None:
            return f"{text}. There are no margins to tell which are there reliably."
        return f"{text}, and {self.reliable_count:,} of them are there reliably, given the survey's error."


@dataclass(frozen=True, kw_only=True)
class StepFailure(Finding):
    asset: str

    def render_sentence(self, labels: Labels) -> str:
        return f"The step “{format_asset_name(self.asset)}” failed in the latest run; see Sources and versions."


@dataclass(frozen=True, kw_only=True)
class CheckWarnings(Finding):
    warning_count: int

    def render_sentence(self, labels: Labels) -> str:
        return f"The checks of the data give {format_count(self.warning_count, 'warning')}; see Data quality."


@dataclass(frozen=True, kw_only=True)
class Verification(Finding):
    """The result of `tractline verify`."""

    passed_count: int
    failed_count: int
    skipped_count: int
    references: tuple[str, ...]

    def render_sentence(self, labels: Labels) -> str:
        total = self.passed_count + self.failed_count
        skipped = f" Comparisons that were skipped: {self.skipped_count:,}." if self.skipped_count else ""
        if not total:
            return f"No result was recomputed independently.{skipped}"
        result = f"{self.failed_count:,} of {total:,} disagree" if self.failed_count else f"all {total:,} agree"
        return f"Results were recomputed independently with {', '.join(self.references)}: {result}.{skipped}"


def find_region_extent(rows: RowReader, population: str | None, assets: Container[str]) -> RegionExtent:
    """Return the size of the partition that has `assets`. `population` is its column of the total population."""
    [row] = rows.select_records("region, vintage, count(*) AS n, sum(area_km2) AS km2", "tracts", "GROUP BY ALL")
    totals = rows.list_records("area_estimates", area_set="region", variable=population)
    exclusions = rows.select_records("asset, list(geoid) AS geoids", "exclusions", "GROUP BY ALL")
    analyses = [each for each in exclusions if "/" in each["asset"] and each["asset"] in assets]
    return RegionExtent(
        population=totals[0]["estimate"] if totals else math.nan,
        row_count=row["n"],
        area_km2=row["km2"],
        excluded_count=len({geoid for each in analyses for geoid in each["geoids"]}),
        sources=(cite_rows("tracts", row), *(cite_rows("area_estimates", x, "area_set", "variable") for x in totals)),
    )


def list_description_findings(rows: RowReader, analysis: str) -> list[Finding]:
    if not (summaries := drop_null_records(rows.list_records("summaries", analysis=analysis), "moran_i")):
        return []
    top = max(summaries, key=itemgetter("moran_i"))
    pattern = SpatialPattern(
        variable=top["variable"],
        moran_i=top["moran_i"],
        is_clustered=top["moran_z"] > 0 and top["moran_p_value"] < SIGNIFICANCE_LEVEL,
        variable_count=len(summaries),
        sources=(cite_rows("summaries", top, "analysis", "variable"),),
    )
    return [pattern]


def list_cluster_findings(rows: RowReader, record: LineageRecord) -> list[Finding]:
    clustering = record.label
    if not (summaries := rows.list_records("cluster_summaries", clustering=clustering)):
        return []
    largest = min(summaries, key=itemgetter("cluster"))
    fits = rows.list_records("cluster_fit", clustering=clustering, chosen=True)
    summary = ClusterSummary(
        clustering=clustering,
        cluster_count=len(summaries),
        kept_share=fits[0]["kept_share"] if fits else math.nan,
        largest_size=largest["tracts"],
        method=record.settings["method"],
        profiles=rows.list_records("cluster_profiles", clustering=clustering),
        sources=tuple(cite_rows(table, largest, "clustering") for table in ("cluster_summaries", "cluster_fit")),
    )
    return [summary]


def list_composite_findings(rows: RowReader, composite: str) -> list[Finding]:
    if (scores := rows("composite_scores", composite=composite)).empty:
        return []
    is_reliable = scores["reliably_top_quarter"].dropna()
    finding = TopQuarter(
        composite=composite,
        row_count=len(scores),
        top_count=int((scores["percentile"] >= TOP_QUARTER).sum()),
        reliable_count=int(is_reliable.sum()) if len(is_reliable) else None,
        sources=(cite_rows("composite_scores", scores.iloc[0], "composite"),),
    )
    return [finding]


def list_failed_checks(rows: RowReader) -> list[Record]:
    return rows.select_records("*", "checks", "AND NOT passed")


def list_quality_findings(rows: RowReader) -> list[Finding]:
    """Return the failed steps, the warnings of checks, and the verification if it found a disagreement."""
    findings: list[Finding] = [
        StepFailure(asset=row["asset"], sources=(cite_rows("notes", row, "asset"),))
        for row in rows.list_records("notes", failed=True)
    ]
    if warnings := [row for row in list_failed_checks(rows) if row["severity"] == "warning"]:
        sources = (cite_rows("checks", warnings[0], "severity"),)
        findings.append(CheckWarnings(warning_count=len(warnings), sources=sources))
    if (verification := find_verification(rows)) and verification.failed_count:
        findings.append(verification)
    return findings


def find_verification(rows: RowReader) -> Verification | None:
    """Summarize the `verification` table, or return None if it has no rows."""
    if not (comparisons := rows.list_records("verification")):
        return None
    counts = Counter(row["passed"] for row in comparisons)
    return Verification(
        passed_count=counts[True],
        failed_count=counts[False],
        skipped_count=counts[None],
        references=tuple(list_distinct(drop_null_records(comparisons, "passed"), "reference")),
        sources=(cite_rows("verification", comparisons[0]),),
    )
