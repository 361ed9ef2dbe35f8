"""Pivot a table with a row per identifier and variable to a row per identifier."""

from typing import NamedTuple

import pandas as pd

from tractline.census.codes import strip_code_suffix
from tractline.config.files import FileSource
from tractline.config.variables import find_column
from tractline.errors import TractlineError, format_examples
from tractline.readers.columns import to_text
from tractline.readers.identifiers import require_column

_COUNT_COLUMNS = ("n", "count")
_MAX_GROUPS = 500
#: The largest number of columns that a pivot may create.
_MAX_COLUMNS = 20_000


class LongLayout(NamedTuple):
    name_columns: list[str]
    value_columns: list[str]
    #: Whether the other columns of text describe the variables, and so are not pivoted.
    drops_text: bool = False
    #: The column of the variables' labels.
    label_column: str | None = None


def find_declared_layout(frame: pd.DataFrame, source: FileSource) -> LongLayout | None:
    """Return the layout that `source` declares, else that of CDC PLACES if `frame` has its columns."""
    if source.names_from and source.values_from:
        names = [require_column(frame, name, "names_from") for name in source.names_from]
        return LongLayout(names, [require_column(frame, name, "values_from") for name in source.values_from], True)
    measure, value, value_type, label = (
        find_column(name, frame.columns) for name in ("MeasureId", "Data_Value", "DataValueTypeID", "Measure")
    )
    if not (measure and value):
        return None
    # The county file has a crude and an age-adjusted prevalence of each measure.
    has_types = value_type and frame.groupby(measure)[value_type].nunique().max() > 1
    return LongLayout([measure, value_type] if value_type and has_types else [measure], [value], True, label)


def infer_layout(frame: pd.DataFrame) -> LongLayout | None:
    """Return the layout of tidycensus's long form, or of counts with one column that names the group."""
    key, value, margin = (find_column(name, frame.columns) for name in ("variable", "estimate", "moe"))
    if key and (value := value or find_column("value", frame.columns)):
        return LongLayout([key], [value])
    if len(frame) < 1.5 * frame.index.nunique() or len(frame.columns) > 20:
        return None
    varying = _find_varying_columns(frame.drop(columns=list(filter(None, [margin]))))
    numbers = [name for name in varying if _is_numeric(frame[name])]
    labels = [name for name in varying if name not in numbers]
    counts = [name for name in numbers if name.lower() in _COUNT_COLUMNS]
    if len(labels) != 1 or len(counts or numbers) != 1 or frame[labels[0]].nunique() > _MAX_GROUPS:
        return None
    return LongLayout(labels, counts or numbers)


def build_variable_names(frame: pd.DataFrame, layout: LongLayout) -> pd.Series:
    """Return each row's variable name. Names that differ only in letter case take their first spelling."""
    parts = [to_text(frame[column]).str.normalize("NFC") for column in layout.name_columns]
    for column, part in zip(layout.name_columns, parts, strict=True):
        if (part == "").any():
            raise TractlineError(f"some rows have no {column}.")
    names = sum(("_" + part for part in parts[1:]), parts[0])
    return names.groupby(names.str.lower().to_numpy()).transform("first")


def pivot_to_wide(
    frame: pd.DataFrame, layout: LongLayout, fill_absent: float | None, notes: list[str]
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return `frame`, which is indexed by identifier, with a row per identifier, and the labels of the new columns."""
    names, values = build_variable_names(frame, layout), layout.value_columns
    pairs = pd.MultiIndex.from_arrays([frame.index, names])
    if pairs.has_duplicates:
        geography, name = pairs[pairs.duplicated()][0]
        hint = "If they are for different years, name their column in vintage_column; else select one with where."
        raise TractlineError(f"{geography} has more than one row for {name}. {hint}")
    others = frame.drop(columns=[*layout.name_columns, *values])
    margin = find_column("moe", others.columns) if len(values) == 1 else None
    varying = [name for name in _find_varying_columns(others) if name != margin]
    dropped = [name for name in varying if layout.drops_text and not _is_numeric(frame[name])]
    if dropped:
        notes.append(f"Left out the text that differs among the rows of one place: {format_examples(dropped, 10)}.")
    # Each pivoted column, with its suffix after an ACS code and after any other name.
    suffixes = {name: (f"_{name}", f"_{name}") for name in (*values, *varying) if name not in dropped}
    if len(values) == 1:
        suffixes |= {values[0]: ("E", "")} | ({margin: ("M", "_moe")} if margin else {})
    if (column_count := len(suffixes) * names.nunique()) > _MAX_COLUMNS:
        raise TractlineError(
            f"it would have {column_count:,} columns; the limit is {_MAX_COLUMNS:,}. Check names_from."
        )
    parts = [others.drop(columns=[*varying, *filter(None, [margin])]).loc[~frame.index.duplicated()]]
    for column, (code_suffix, suffix) in suffixes.items():
        # A table of counts omits the groups whose count is zero.
        fill_value = 0 if fill_absent is None and column.lower() in _COUNT_COLUMNS else fill_absent
        cells = pd.Series(frame[column].to_numpy(object), pairs, dtype=object)
        wide = cells.unstack(fill_value=fill_value if column in values else None)[names.unique()]
        new_names = [name + (code_suffix if strip_code_suffix(f"{name}E") else suffix) for name in wide.columns]
        parts.append(wide.set_axis(new_names, axis=1))
    labels = dict(zip(names, to_text(frame[layout.label_column]), strict=True)) if layout.label_column else {}
    return pd.concat(parts, axis=1), labels


def _is_numeric(column: pd.Series) -> bool:
    """Return whether most of the nonblank cells look like numbers."""
    texts = to_text(column)
    return bool(texts[texts != ""].str.fullmatch(r"[-\d.,eE+ %$]*|NA").mean() > 0.5)


def _find_varying_columns(frame: pd.DataFrame) -> list[str]:
    """Return the columns that have more than one value for some identifier."""
    counts = frame.astype("str").groupby(level=0).nunique(dropna=False).max()
    return [name for name, count in counts.items() if count > 1]
