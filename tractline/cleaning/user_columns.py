"""Apply what the reader found out about the user's columns: which are ambiguous, and which are of another year."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import pandas as pd

from tractline.census.dollars import get_price_factor
from tractline.cleaning.sources import DollarConversion
from tractline.cleaning.variables import find_margin_columns
from tractline.config.schema import ProjectConfig
from tractline.config.variables import Variable
from tractline.errors import TractlineError, format_examples
from tractline.schemas.records import VariableRecord


@dataclass(frozen=True)
class UserColumnFlags:
    """The content of the `user_columns` table.

    Attributes:
        errors: For each ambiguous column, the error to raise if it is used.
        years: The year of each column that is not of the vintage; None if it has none and serves several vintages.
        margins: The margin column of each column that has one.
    """

    errors: Mapping[str, str] = field(default_factory=dict)
    years: Mapping[str, int | None] = field(default_factory=dict)
    margins: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def from_table(cls, rows: pd.DataFrame) -> Self:
        rows = rows.set_index("column_name")
        years = rows["year"][rows["is_other_vintage"].astype(bool)]
        by_column = {name: None if pd.isna(year) else int(year) for name, year in years.items()}
        return cls(rows["error"].dropna().to_dict(), by_column, find_margin_columns(list(rows.index)))

    def validate_variables(self, variables: Iterable[Variable]) -> None:
        """Raise if one of `variables` reads an ambiguous column, or one with an ambiguous margin."""
        for column in (variable.column for variable in variables if variable.origin in ("column", "code")):
            if error := self.errors.get(column or "") or self.errors.get(self.margins.get(column or "", "")):
                raise TractlineError(error)

    def adjust_conversion(self, conversion: DollarConversion, config: ProjectConfig) -> DollarConversion:
        """Return `conversion` with each column converted from its own year, or not at all if that is unknown."""
        years = {column: year for column, year in self.years.items() if column in conversion.columns}
        if not (years and conversion.year):
            return conversion
        factors = {
            name: get_price_factor(year, conversion.year, config.price_index) for name, year in years.items() if year
        }
        factors |= {self.margins[name]: factor for name, factor in factors.items() if name in self.margins}
        notes = list(conversion.notes)
        if undated := [name for name, year in years.items() if not year]:
            message = f"Not converted to {conversion.year} dollars: {format_examples(undated)}."
            notes.append(f"{message} Give its file a column year.")
        return replace(conversion, columns=set(conversion.columns) - set(undated), factors=factors, notes=notes)

    def mark_records(self, records: Iterable[VariableRecord], dollars: int | None) -> list[VariableRecord]:
        """Return `records` with `in_panel` and `dollar_year` set for variables that read flagged columns."""
        marked, omitted = [], set[str]()
        for record in records:
            is_user_number = record.origin in ("column", "code", "key") and record.column_type != "VARCHAR"
            is_flagged = any(column in self.years or column in self.errors for column in record.source_columns)
            if (is_user_number and is_flagged) or omitted.intersection(record.inputs):
                omitted.add(record.variable)
                record = record.model_copy(update={"in_panel": False})
                if record.dollar_year and all(column in self.years for column in record.source_columns):
                    year = self.years[record.source_columns[0]]
                    record = record.model_copy(update={"dollar_year": year and (dollars or year)})
            marked.append(record)
        return marked
