"""Convert a source column to an estimate: decoded, with its margin, and in the project's dollars."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import pandas as pd

from tractline.census.client import CensusClient
from tractline.census.codes import get_table_kind
from tractline.census.dollars import get_price_factor
from tractline.census.labels import is_money
from tractline.census.margins import Estimate
from tractline.census.special_values import decode_estimate
from tractline.cleaning.labels import fetch_code_labels
from tractline.cleaning.variables import classify_dollar_columns, find_margin_columns, get_column_code
from tractline.config.schema import PROJECT_FILE, ProjectConfig
from tractline.config.variables import find_column
from tractline.errors import TractlineError, format_examples, suggest_name
from tractline.expressions.evaluation import as_estimate


@dataclass(frozen=True)
class DollarConversion:
    """The source columns that are converted to dollars of `year`, the factor, and warnings for the user."""

    columns: Collection[str] = ()
    year: int | None = None
    get_factor: Callable[[], float] = lambda: 1.0
    notes: Sequence[str] = ()
    #: The factor of each column that is of another year than the vintage.
    factors: Mapping[str, float] = field(default_factory=dict)


def build_dollar_conversion(
    config: ProjectConfig,
    census: CensusClient,
    years: tuple[int, int],
    origins: Mapping[str, str],
    user_labels: Mapping[str, str],
) -> DollarConversion:
    """Return the conversion between `years`: the vintage, then the year whose dollars are required.

    `origins` has the origin of each source column in use. Only those are looked up in the Census Bureau's labels.
    """
    labels, money, notes = {**dict.fromkeys(origins, ""), **user_labels}, config.money or [], []
    names = (name for name in money if not get_table_kind(name))
    absent = [name for name in names if not (find_column(name, labels) or find_column(f"{name}E", labels))]
    if absent and user_labels and sum(bool(region.files) for region in config.regions.values()) == 1:
        hint = suggest_name(absent[0], user_labels)
        raise TractlineError(f'{PROJECT_FILE}, money: unknown column "{absent[0]}".{hint}')
    is_dollars, unlabeled = classify_dollar_columns(labels, money), []
    for column, origin in origins.items():
        if is_dollars[column] is None and (code := get_column_code(column)):
            if entry := fetch_code_labels(census, code, years[0], pulled=origin == "pulled").get(code):
                is_dollars[column] = is_money(code, *entry)
            else:
                unlabeled.append(code)
    if unlabeled:
        notes.append(f"No label says whether {format_examples(unlabeled)} is in dollars. If so, list it in money.")
    if absent and user_labels:
        notes.append(f"money lists {format_examples(absent)}, which the files lack.")
    get_factor = partial(get_price_factor, *years, config.price_index)
    return DollarConversion(set(filter(is_dollars.get, is_dollars)), years[1], get_factor, notes)


@dataclass(frozen=True)
class SourceTable:
    """The rows of the ACS, or of the user's files, as published."""

    frame: pd.DataFrame
    vintage: int
    conversion: DollarConversion

    @cached_property
    def margin_columns(self) -> dict[str, str]:
        return find_margin_columns(list(self.frame))

    @cached_property
    def dollar_columns(self) -> set[str]:
        """The columns that are converted, including margins."""
        amounts = {column for column in self.conversion.columns if column in self.frame}
        return amounts | {margin for column, margin in self.margin_columns.items() if column in amounts}

    def read_estimate(self, column: str) -> Estimate:
        values = as_estimate(self.frame[column])
        if values.is_text:
            return values
        margins = as_estimate(self.frame[self.margin_columns[column]]) if column in self.margin_columns else None
        code = get_column_code(column) if column.upper().endswith("E") else None
        moe = margins.value if margins and not margins.is_text else None
        estimate = decode_estimate(code or column, values.value, moe, self.vintage)
        if column not in self.dollar_columns:
            return estimate
        factor = self.conversion.factors.get(column) or self.conversion.get_factor()
        value, squared_moe = factor * estimate.value, factor**2 * estimate.squared_moe
        return replace(estimate, value=value, squared_moe=squared_moe, zero_moe=factor * estimate.zero_moe)
