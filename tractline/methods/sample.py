"""The rows that an analysis uses, and the reason for each exclusion."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tractline.census.margins import Estimate
from tractline.census.special_values import ANNOTATIONS
from tractline.errors import TractlineError, validate_choice
from tractline.expressions.evaluation import as_estimate, evaluate_in
from tractline.expressions.syntax import parse_expression


def as_list(names: Sequence[str]) -> Sequence[str]:
    """Wrap a single name in a list, as the project file does."""
    return [names] if isinstance(names, str) else names


def is_among(ids: pd.Index, others: pd.Index) -> np.ndarray:
    """Return `ids.isin(others)`, without the Python loop that pandas uses for string identifiers."""
    return np.full(len(ids), True) if ids.equals(others) else others.unique().get_indexer(ids) >= 0


def validate_unique_ids(ids: pd.Index) -> None:
    if not ids.is_unique:
        raise TractlineError(f'the identifier "{ids[ids.duplicated()][0]}" is repeated.')


def evaluate_condition(rows: pd.DataFrame, condition: str) -> np.ndarray:
    """Return the mask of the rows where `condition` is true. An undefined result counts as false."""
    result = evaluate_in(rows, parse_expression(condition))
    if result.is_text or not np.isin(result.value[~result.missing], (0, 1)).all():
        raise TractlineError(f'"{condition}" is not true or false. Write a comparison, as in "total_population >= 40".')
    return result.value == 1


def build_numeric_frame(columns: Mapping[str, Estimate], index: pd.Index) -> pd.DataFrame:
    """Return the values of `columns` as a frame. A text column is an error."""
    for name, column in columns.items():
        if column.is_text:
            raise TractlineError(f'{name} must be numbers, but holds text such as "{column.get_example_text()}".')
    return pd.DataFrame({name: column.value for name, column in columns.items()}, index)


class Sample:
    """The rows of `frame`, sorted by its index of identifiers, with a reason for each excluded row."""

    def __init__(self, frame: pd.DataFrame) -> None:
        validate_unique_ids(frame.index)
        self.frame = frame.sort_index()
        # A frame taken directly from the Census API has codes such as -666666666 for missing values.
        for name, column in self.frame.select_dtypes("number").items():
            if (column <= max(ANNOTATIONS.values())).any():
                self.frame[name] = column.mask(np.isin(as_estimate(column).value, list(ANNOTATIONS.values())))
        self._reasons = np.full(len(frame), None, dtype=object)
        self._kept = np.full(len(frame), True)

    def exclude(self, where: ArrayLike, reason: str) -> None:
        """Exclude the rows of `frame` in the mask `where`. A row keeps its first reason."""
        excluded = np.asarray(where, dtype=bool) & self._kept
        self._reasons[excluded], self._kept[excluded] = reason, False

    def require(self, names: Iterable[str]) -> None:
        """Exclude the rows where any of the variables `names` is missing."""
        for name in names:
            validate_choice("variable", name, self.frame.columns)
            self.exclude(as_estimate(self.frame[name]).missing, f"{name} is missing")

    def filter_rows(self, condition: str | None) -> None:
        """Exclude the rows that do not meet `condition`, such as `total_population >= 40`."""
        if condition is not None:
            self.require(parse_expression(condition).names)
            failing = ~self.kept
            failing[self.kept] = ~evaluate_condition(self.rows, condition)
            self.exclude(failing, f"it does not meet {condition}")

    def get_numeric_columns(self, names: Iterable[str]) -> pd.DataFrame:
        """Return the variables `names`, which must be numeric, for the included rows."""
        return build_numeric_frame({name: as_estimate(self.frame[name]) for name in names}, self.frame.index)[self.kept]

    @property
    def kept(self) -> np.ndarray:
        return self._kept.copy()

    @property
    def rows(self) -> pd.DataFrame:
        return self.frame[self.kept]

    @property
    def exclusions(self) -> pd.DataFrame:
        return pd.DataFrame({"geoid": self.frame.index[~self.kept], "reason": self._reasons[~self.kept]})

    def build_too_few_rows_error(self, need: str) -> TractlineError:
        """Return the error for too few rows, with the most frequent reason for exclusion."""
        if self.kept.all():
            return TractlineError(f"there are only {len(self.frame):,} rows, and {need}.")
        reasons = self.exclusions["reason"].value_counts()
        message = f"only {self.kept.sum():,} of {len(self.frame):,} rows can be used, and {need}."
        return TractlineError(f"{message} In {reasons.iloc[0]:,}, {reasons.index[0]}.")
