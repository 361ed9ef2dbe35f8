"""Select the rows of a table: by `where`, by year, and by whether they are geographic units."""

import ast
from dataclasses import replace

import numpy as np
import pandas as pd

from tractline.census.margins import Estimate
from tractline.census.special_values import decode_numbers
from tractline.config.variables import find_column
from tractline.errors import TractlineError, format_examples, prefix_errors
from tractline.expressions.evaluation import Context, as_estimate, evaluate_expression
from tractline.expressions.syntax import Expression
from tractline.readers.columns import CellFormat, infer_column_types, to_text
from tractline.readers.identifiers import require_column
from tractline.readers.rows import NOTE_PREFIX

_TOTALS = r"(?i)(grand |sub)?totals?:?|sum|all|average|mean"
YEAR_COLUMNS = ("vintage", "year")
#: The number of leading digits of a GEOID that each built-in name of a `where` has.
_ID_PREFIX_LENGTHS = {"geoid": None, "state": 2, "county": 5}


def evaluate_where(
    frame: pd.DataFrame, ids: pd.Series, where: Expression, vintage: int, cell_format: CellFormat
) -> np.ndarray:
    """Return a mask of the rows that satisfy `where`. A column that is compared with quoted text is read as text."""
    text_names = set()
    for node in ast.walk(where.tree):
        if isinstance(node, ast.Compare):
            operands = [node.left, *node.comparators]
            if any(isinstance(operand, ast.Constant) and isinstance(operand.value, str) for operand in operands):
                text_names |= {operand.id for operand in operands if isinstance(operand, ast.Name)}

    def read_variable(name: str) -> Estimate:
        if not find_column(name, frame.columns) and name in (*_ID_PREFIX_LENGTHS, "vintage"):
            column = pd.Series(vintage, ids.index) if name == "vintage" else ids.str[: _ID_PREFIX_LENGTHS[name]]
        else:
            column = frame[require_column(frame, name, "where")]
        if name in text_names:
            return as_estimate(to_text(column))
        # A code such as 037 is compared as the number 37.
        unpadded = to_text(column).str.replace(r"^0+(\d+)$", r"\1", regex=True)
        typed = infer_column_types(unpadded.to_frame(name), replace(cell_format, text_columns=()))
        if typed.errors:
            raise TractlineError(typed.errors[name])
        values = as_estimate(typed.frame[name])
        return values if values.is_text else Estimate.from_values(decode_numbers(values.value))

    with prefix_errors("where"):
        result = evaluate_expression(where, read_variable, len(frame), Context(pd.Index(ids)))
        if result.is_text or not np.isin(result.value[~result.missing], (0, 1)).all():
            raise TractlineError(f'"{where.text}" is not a condition. Compare it with a value, as in "year == 2019".')
        if not (result.value == 1).any():
            raise TractlineError(f'no row satisfies "{where.text}".')
    return result.value == 1


def find_constant_year(columns: pd.DataFrame) -> tuple[str, int] | None:
    """Return the name and the value of a year column that has a single value."""
    for column in filter(None, (find_column(name, columns.columns) for name in YEAR_COLUMNS)):
        if (years := _extract_years(columns[column])).notna().all() and years.nunique() == 1:
            return column, int(years.iloc[0])
    return None


def find_year_column(frame: pd.DataFrame) -> str | None:
    """Return the year column of a table that has several years and several rows per identifier."""
    for column in filter(None, (find_column(name, frame.columns) for name in (*YEAR_COLUMNS, "t"))):
        years = _extract_years(frame[column])
        if frame.index.has_duplicates and years.notna().all() and years.nunique() > 1:
            return column
    return None


def select_vintage(frame: pd.DataFrame, column: str, vintage: int) -> pd.DataFrame:
    years = _extract_years(frame[column])
    if not (years == str(vintage)).any():
        available = format_examples(sorted(years.dropna().unique()), 12)
        raise TractlineError(f"no row has {column} = {vintage}. It has {available}.")
    if years.isna().any():
        raise TractlineError(f"the row of {years.index[years.isna()][0]} has no year in {column}. Add it.")
    return frame[(years == str(vintage)).to_numpy()].drop(columns=column)


def _extract_years(column: pd.Series) -> pd.Series:
    """Return the last year in each cell as text, so that "2015-2019" gives "2019"."""
    return column.astype("str").str.extract(r".*(?<!\d)((?:1[789]|2[01])\d\d)(?!\d)")[0]


def find_non_data_rows(frame: pd.DataFrame, ids: pd.Series) -> pd.Series:
    """Return the reason for excluding each footnote, total and row without an identifier."""
    is_note = ids.str.match(NOTE_PREFIX)
    if frame.shape[1] > 1 and (is_text := ids.str.contains(r" |^\W")).any():
        cells = frame[is_text].astype(object)
        is_note |= ((cells.notna() & (cells != "")).sum(axis=1) == 1).reindex(ids.index, fill_value=False)
    cases = [(ids.isna(), "it has no identifier"), (ids.str.fullmatch(_TOTALS) | is_note, "it is a total or a note")]
    return pd.Series(None, index=frame.index, dtype="str").case_when(cases).dropna()


def find_other_level_rows(geoids: pd.Series) -> pd.Series:
    """Return the reason for excluding each row whose GEOID differs in length from most."""
    lengths = geoids[geoids.str.isdigit()].str.len()
    is_other_level = pd.Series(False, geoids.index)
    if len(lengths) >= len(geoids) / 2 and lengths.mode().max() >= 5:
        # The GISJOIN of a historical area has no GEOID.
        is_other_level = (lengths.reindex(geoids.index) != lengths.mode().max()) & ~geoids.str.fullmatch(r"G\d{7,}")
    return pd.Series("its identifier is not of the same kind as the others", geoids.index[is_other_level], "str")
