"""Tables whose numbers are already formatted, because their rows have different units."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

from tractline.report.glossary import get_estimator_title, get_test_name
from tractline.report.labels import Labels
from tractline.report.page import Table
from tractline.report.records import Record

QUANTILE_HEADINGS = {"minimum": "Minimum", "q1": "First quartile", "median": "Median", "q3": "Third quartile"}
QUANTILE_HEADINGS |= {"maximum": "Maximum"}


@dataclass
class TextTable(Table):
    #: The headings of the columns that hold words. The others are aligned as numbers.
    text_headings: Collection[str] = ()

    @property
    def columns(self) -> list[tuple[str, bool]]:
        headings = enumerate(map(str, self.frame.columns))
        return [(heading, index > 0 and heading not in self.text_headings) for index, heading in headings]


def label_rows(rows: list[Record], labels: Labels) -> list[Record]:
    """Replace the code names of estimators, terms, variables and tests in `rows` with their display names."""
    formatters = {"estimator": get_estimator_title, "against": get_estimator_title, "test": get_test_name}
    formatters |= dict.fromkeys(("term", "variable", "other"), cache(labels.format_term))
    return [
        row | {key: formatter(row[key]) for key, formatter in formatters.items() if isinstance(row.get(key), str)}
        for row in rows
    ]
