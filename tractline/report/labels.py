"""The display text of variables, model terms and values, from the variable records."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import pandas as pd

from tractline.census.catalog import CATALOG
from tractline.report.formatting import Noun, format_list, format_number
from tractline.schemas.records import VariableRecord

#: The first words of catalog labels that keep their capital inside a sentence.
_PROPER_WORDS = ("White", "Black", "Asian", "Hispanic", "American", "Pacific")
_PARAMETER_NAMES = {
    "rho": "Neighbors' outcomes (rho)",
    "lambda": "Neighbors' errors (lambda)",
    "sigma": "Unexplained variation (sigma)",
    "spatial_share": "Spatial share of unexplained variation",
}
#: A category's level in brackets, a quoted string, a name in backticks, or a name that is not called.
_TOKEN = re.compile(r"""\[.*\]|"[^"]*"|'[^']*'|`([^`]+)`|\b([^\W\d]\w*)\b(?!\()""")
_LOG_TERM = re.compile(r"log\((\w+|`[^`]+`)\)")


class Labels:
    """The text for one partition's variables. A name without a label is shown as the user wrote it.

    Each method takes a variable's name or its column in `tracts`.
    """

    def __init__(self, records: Mapping[str, VariableRecord], noun: Noun) -> None:
        self.noun = noun
        self._records = {record.column_name: record for record in records.values() if record.column_name} | {**records}
        self._title_counts = Counter(self._format_ambiguous_title(name) for name in records if records[name].used)

    def has_variable(self, name: str) -> bool:
        return name in self._records

    def get_label(self, name: str) -> str:
        if not (record := self._records.get(name)):
            return name
        if self.is_catalog_label(name):
            return CATALOG[record.variable].label
        # The Census Bureau's labels join their levels with "!!".
        return (record.label or record.variable).removeprefix("Estimate!!").replace(":!!", "!!").replace("!!", ": ")

    def get_unit(self, name: str) -> str:
        """Return the unit of `name`. It is empty if unknown, or if `name` is not a variable."""
        record = self._records.get(name)
        return (record and record.unit) or ""

    def get_kind(self, name: str) -> str:
        return self._records[name].kind if name in self._records else "unknown"

    def format_title(self, name: str) -> str:
        """Return a heading that is unique among the used variables, such as `Foreign born (%)`."""
        title = self._format_ambiguous_title(name)
        return f"{title} ({name})" if self._title_counts[title] > 1 else title

    def format_phrase(self, name: str) -> str:
        """Return the text for `name` inside a sentence, such as `median home value` or `the poverty rate`.

        A label that is not the catalog's is quoted, because its grammar and its proper nouns are unknown.
        """
        if self._title_counts[self._format_ambiguous_title(name)] > 1:
            return self.format_title(name)
        if not self.is_catalog_label(name):
            return (
                self._quote_label(name)
                if self.has_variable(name) and self._records[name].label
                else self.format_title(name)
            )
        label = self.get_label(name)
        text = label if label.startswith(_PROPER_WORDS) else label[0].lower() + label[1:]
        if text.endswith((" rate", " share")) or text == "population":
            return f"the {text}"
        if self._records[name].kind == "count":
            return f"the number of {text}"
        return f"percent {text}" if self.get_unit(name) == "percent" else text

    def format_axis_label(self, term: str) -> str:
        title, unit = self.format_term(term), self.get_unit(term)
        return title if unit in ("", "percent") or unit in title.lower() else f"{title} ({unit})"

    def describe_variable(self, name: str) -> str:
        """Return the meaning, unit and universe of the variable `name` as sentences, with no code name."""
        record = self._records[name]
        unit = f"{record.dollar_year} dollars" if record.unit == "dollars" and record.dollar_year else record.unit
        description = CATALOG[record.variable].description if self.is_catalog_label(name) else None
        parts = [
            description != self.get_label(name) and description,
            unit and unit != record.universe and f"Unit: {unit}",
            record.universe and f"Universe: {record.universe}",
        ]
        return " ".join(f"{part}." for part in parts if part)

    def format_groups(self, groups: str) -> str:
        """Format the comma-separated `groups` of an index. A shared last word is written once."""
        names = [self.get_label(group) for group in groups.split(",")]
        heads, _, tails = zip(*(name.rpartition(" ") for name in names), strict=True)
        return f"{format_list(heads)} {tails[0]}" if all(heads) and len(set(tails)) == 1 else format_list(names)

    def format_term(self, term: str) -> str:
        """Return the heading of a variable, a model's term or parameter, or an expression."""
        if term in self._records:
            return self.format_title(term)
        if term in _PARAMETER_NAMES:
            return _PARAMETER_NAMES[term]
        if term.startswith("W_"):
            return f"Neighbors' mean of: {self.format_term(term.removeprefix('W_'))}"
        if match := _LOG_TERM.fullmatch(term):
            return f"Log of {self.format_phrase(match[1].strip('`'))}"
        return self.replace_names(term)

    def format_term_phrase(self, term: str) -> str:
        """Return the text for a variable or a model's term inside a sentence."""
        if match := _LOG_TERM.fullmatch(term):
            return f"the log of {self.format_phrase(match[1].strip('`'))}"
        return self.format_phrase(term) if term in self._records else self.format_term(term)

    def replace_names(self, text: str) -> str:
        """Replace each labeled variable's name in `text` with its heading."""

        def replace_token(match: re.Match[str]) -> str:
            record = self._records.get(match[1] or match[2] or "")
            return self.format_title(record.variable) if record and record.label else match[0]

        return _TOKEN.sub(replace_token, text)

    def format_value(self, name: str, value: Any) -> str:
        """Format a value of `name` with the symbol of its unit, such as `$73,793` or `36.4%`."""
        return self._format_amount(name, value, "%")

    def format_margin(self, name: str, margin: Any) -> str:
        """Format a 90% margin as `±0.2`. It is empty if `margin` is null."""
        return "" if pd.isna(margin) else f"±{self._format_amount(name, margin, '')}"

    def format_estimate(self, name: str, value: Any, margin: Any) -> str:
        return f"{self.format_value(name, value)} {self.format_margin(name, margin)}".rstrip()

    def format_difference(self, name: str, difference: Any, margin: Any = None) -> str:
        """Format a change in `name` with its sign and margin. A change in a percentage is in points."""
        sign = "+" if pd.notna(difference) and difference > 0 else ""
        text = f"{sign}{self._format_amount(name, difference, ' points')}"
        return f"{text} {self.format_margin(name, margin)}".rstrip()

    def _format_amount(self, name: str, value: Any, percent_suffix: str) -> str:
        if pd.isna(value):
            return format_number(value)
        record, unit = self._records.get(name), self.get_unit(name)
        if unit == "percent":
            return f"{value:z,.{2 if 0 < abs(value) < 0.1 else 1}f}{percent_suffix}"
        if unit == "dollars":
            return f"{'-' if value < 0 else ''}${format_number(abs(value), digits=2)}"
        if unit == "year":
            return f"{value:z.0f}"
        if unit in ("years", "rooms"):
            return f"{value:z,.{2 if 0 < abs(value) < 0.1 else 1}f}"
        return format_number(round(value) if record and record.kind == "count" and abs(value) >= 10 else value)

    def is_catalog_label(self, name: str) -> bool:
        """Return whether `name` is a variable of the catalog that `[labels]` does not rename."""
        record = self._records.get(name)
        entry = record and CATALOG.get(record.variable)
        # A result that an earlier release stored has the catalog's description as its label.
        return bool(record and entry and record.label in (entry.label, entry.description))

    def _quote_label(self, name: str) -> str:
        label = self.get_label(name)
        needs_unit = self.get_unit(name) == "percent" and not re.search(r"%|percent|\b(rate|share)\b", label.lower())
        return f"the percentage of “{label}”" if needs_unit else f"“{label}”"

    def _format_ambiguous_title(self, name: str) -> str:
        label, unit = self.get_label(name), self.get_unit(name)
        if unit == "percent" and self._records[name].label:
            return label if "%" in label or "percent" in label.lower() else f"{label} (%)"
        return label
