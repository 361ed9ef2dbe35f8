"""The findings of one page, and the table that lists the rows behind each."""

from collections.abc import Iterable

from tractline.report.findings.base import Finding
from tractline.report.labels import Labels
from tractline.report.page import Section, Table, build_frame


class FindingLog:
    def __init__(self, labels: Labels) -> None:
        self.labels = labels
        self.findings: list[Finding] = []

    def add_findings(self, section: Section, findings: Iterable[Finding | None]) -> None:
        """Render `findings`, omitting None, as one item of the page's list."""
        if text := self.render_findings(findings):
            section.findings.append(text)

    def render_findings(self, findings: Iterable[Finding | None]) -> str:
        """Record `findings`, omitting None, and return their sentences."""
        present = [finding for finding in findings if finding]
        self.findings += present
        return " ".join(finding.render_sentence(self.labels) for finding in present)

    def build_table(self) -> Table:
        rows = [
            (finding.render_sentence(self.labels), "; ".join(source.format_query() for source in finding.sources))
            for finding in self.findings
        ]
        frame = build_frame(rows, ["Finding", "Query"])
        return Table("The rows behind each finding", frame, "Run a query with tractline sql.", collapsed=True)
