"""Infer whether each column is numeric or text, and apply missing-value codes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from tractline.census.codes import get_table_kind, is_average, strip_code_suffix
from tractline.census.margins import FloatArray
from tractline.census.special_values import CENSORED, CONTROLLED, decode_numbers
from tractline.errors import TractlineError, format_examples
from tractline.readers.cells import CellKind, ParsedCells, parse_cells

#: The codes that are missing in a column without another negative value.
DEFAULT_MISSING_CODES = (-999, -9999, -99999)
#: The missing-value markers that cannot be a word or a code, and so apply to text columns too.
BLANK_TEXTS = ("", "NA", "N/A", "#N/A", "NaN", "null", "NULL")
#: The largest number of distinct texts that are taken for marks in a column that is less than half numbers.
_MAX_MARKS = 10
_TEXT_HINT = "If it holds categories, list it in the file's text_columns."


@dataclass(frozen=True)
class CellFormat:
    """A file's separator, and the keys of its entry in `files` that affect its cells."""

    separator: str = ","
    decimal: str | None = None
    missing_values: Sequence[float | str] | None = None
    text_columns: Collection[str] = ()


class TypedColumns(NamedTuple):
    frame: pd.DataFrame
    #: For each ambiguous column, the error to raise if the project uses it.
    errors: dict[str, str]
    notes: list[str]


def infer_column_types(frame: pd.DataFrame, cell_format: CellFormat) -> TypedColumns:
    """Return `frame` with numeric or text columns. Printed annotations become the special values of the API."""
    missing_texts = [value.strip() for value in cell_format.missing_values or () if isinstance(value, str)]
    missing_numbers = pd.to_numeric(pd.Series(cell_format.missing_values or [], dtype=object), errors="coerce").dropna()
    parsed = {
        name: parse_cells(to_text(column, missing_texts))
        for name, column in frame.items()
        if not pd.api.types.is_numeric_dtype(column) and name not in cell_format.text_columns
    }
    decimal = cell_format.decimal or _infer_decimal_mark(parsed, cell_format.separator)
    medians = {name for name, cells in parsed.items() if _has_acs_bounds(name, cells, parsed)}
    columns, errors, recoded = {}, {}, []
    for name, column in frame.items():
        values, error = None, None
        if cells := parsed.pop(name, None):
            cells = cells if decimal == "." else parse_cells(cells.texts, decimal)
            values, error = _convert_cells(name, cells, decimal, cell_format, is_median=name in medians)
        elif name not in cell_format.text_columns and not _has_long_integers(column):
            values = column.to_numpy(float, na_value=np.nan)
        if values is None:
            blanks = [*BLANK_TEXTS, *missing_texts, *(f"{number:g}" for number in missing_numbers)]
            columns[name] = (texts := to_text(column)).mask(texts.isin(blanks)).array
        else:
            values = np.where(np.isin(values, missing_numbers.astype(float)), np.nan, values)
            is_code = np.isin(values, DEFAULT_MISSING_CODES)
            if is_code.any() and cell_format.missing_values != []:
                if (decode_numbers(values[~is_code]) < 0).any():
                    error = _format_code_error(name, values[is_code][0])
                else:
                    recoded.append((name, f"{values[is_code][0]:g}"))
                    values[is_code] = np.nan
            columns[name] = _downcast_integers(values)
        if error:
            errors[name] = error
    codes = " and ".join(sorted({code for _, code in recoded}))
    notes = [f"{codes} is read as missing in {format_examples(dict(recoded))}."] if recoded else []
    return TypedColumns(pd.DataFrame(columns, frame.index, copy=False), errors, notes)


def to_text(column: pd.Series, missing_texts: Collection[str] = ()) -> pd.Series:
    """Return the cells as stripped text, with "" for a null and for each of `missing_texts`."""
    if column.dtype == object:
        # Parquet and JSON can contain lists, records and bytes.
        column = column.map(str, na_action="ignore")
    texts = column.astype("str")
    # An unchanged column is not replaced by its copy, which would double the memory of a wide table.
    if not (stripped := texts.fillna("").str.strip()).equals(texts):
        texts = stripped
    return texts.mask(texts.isin(missing_texts), "") if missing_texts else texts


def _infer_decimal_mark(parsed: Mapping[str, ParsedCells], separator: str) -> str:
    """Return the decimal mark that the numeric columns imply. Raise if it is ambiguous."""
    examples: dict[CellKind, str] = {}
    has_decimal_commas = False
    for name, cells in parsed.items():
        flags = CellKind(int(np.bitwise_or.reduce(cells.kinds, initial=0)))
        if CellKind.TEXT in flags and (cells.has_kind(CellKind.TEXT) & ~cells.has_kind(CellKind.MARK)).any():
            continue
        # One unambiguous cell determines the decimal mark of its whole column.
        for kind in flags & (CellKind.POINT | CellKind.COMMA) or flags & CellKind.AMBIGUOUS:
            if kind not in examples:
                examples[kind] = f'"{cells.get_example(cells.has_kind(kind))}" in {name}'
        if CellKind.COMMA in flags and not has_decimal_commas:
            has_decimal_commas = not _may_be_code_lists(cells, separator)
    point, comma, ambiguous = (examples.get(kind) for kind in (CellKind.POINT, CellKind.COMMA, CellKind.AMBIGUOUS))
    hint = 'In its entry of files, write decimal = "." or decimal = ",".'
    if point and comma and separator == ";":
        raise TractlineError(f"it mixes decimal points ({point}) and commas ({comma}). {hint}")
    # A semicolon separator implies decimal commas and any other implies points; the cells must not contradict it.
    if ambiguous and not point and not (has_decimal_commas if separator == ";" else not comma):
        raise TractlineError(f"{ambiguous} could hold decimals or thousands. {hint}")
    return "," if has_decimal_commas and not point else "."


def _may_be_code_lists(cells: ParsedCells, separator: str) -> bool:
    """Return whether the cells with a comma can be lists of codes, such as "1,2", instead of decimals."""
    if (cells.has_kind(CellKind.COMMA) & ~cells.has_kind(CellKind.CODE_PAIR)).any():
        return False
    # A program writes decimals with either a fixed number of digits or no trailing zero, so never "1,1" and "1,10".
    return separator != ";" or all(cells.texts.str.contains(pattern).any() for pattern in (r",\d$", r",\d+0$"))


def _has_acs_bounds(name: str, cells: ParsedCells, parsed: Mapping[str, ParsedCells]) -> bool:
    """Return whether the column has bounds and is an ACS median, by its code or by the annotation of its margin."""
    if not (is_bound := cells.has_kind(CellKind.BOUND)).any():
        return False
    code = strip_code_suffix(name.upper()) or name.upper()
    if kind := get_table_kind(code):
        return kind != "detailed" or is_average(code)
    margins = parsed.get(f"{name}_moe") or (parsed.get(f"{name[:-1]}M") if name.endswith("E") else None)
    return name.lower() == "median_year_built" or bool(margins and (margins.values[is_bound] == CENSORED).all())


def _convert_cells(
    name: str, cells: ParsedCells, decimal: str, cell_format: CellFormat, *, is_median: bool
) -> tuple[FloatArray | None, str | None]:
    """Return the column's numbers, or None if it is text, and the error to raise if it is used."""
    is_number, is_text = cells.has_kind(CellKind.NUMBER), cells.has_kind(CellKind.TEXT)
    if is_median:
        is_text &= ~cells.has_kind(CellKind.BOUND)
    if is_text.any():
        return None, _find_mixed_error(name, cells, is_number, is_text)
    # "N" is the Census annotation for a suppressed value, and can also mean "no".
    if not is_number.any() and set(cells.texts[cells.kinds != 0]) == {"N"} and not strip_code_suffix(name):
        return None, None
    if (has_other_mark := cells.has_kind(CellKind.COMMA if decimal == "." else CellKind.POINT)).any():
        error = f'{name} holds "{cells.get_example(has_other_mark)}", but the decimal mark is "{decimal}".'
        hint = f'If it holds numbers, write decimal = "{"," if decimal == "." else "."}" in its entry of files.'
        return None, f"{error} {hint} {_TEXT_HINT}"
    if is_number.any() and cells.has_kind(CellKind.PARENTHESES)[is_number].all():
        example = cells.get_example(is_number)
        return None, f'each number in {name} is in parentheses, as in "{example}". Remove them, or write minus signs.'
    if (is_percent := cells.has_kind(CellKind.PERCENT)).any():
        bare = np.where(is_number & ~is_percent, np.abs(cells.values), 0)
        if 0 < bare.max() <= 1:
            examples = f'"{cells.get_example(is_percent)}" and "{cells.get_example(bare > 0)}"'
            return None, f"{name} mixes percentages and fractions, such as {examples}. Use one scale."
    # Outside a margin, a row of asterisks marks a suppressed value, and must not become zero.
    if name.endswith("M") or any(word in name.lower() for word in ("moe", "margin", "error")):
        return cells.values, None
    return np.where(cells.has_kind(CellKind.ANNOTATION) & (cells.values == CONTROLLED), np.nan, cells.values), None


def _find_mixed_error(name: str, cells: ParsedCells, is_number: np.ndarray, is_text: np.ndarray) -> str | None:
    """Return an error if the text cells are marks among measurements; None if the column can be categories."""
    if not is_number.any() or cells.has_kind(CellKind.CODE).any():
        return None
    texts = cells.texts[is_text].unique()
    if len(texts) > _MAX_MARKS and is_text.sum() > is_number.sum():
        return None
    if not cells.has_kind(CellKind.MARK | CellKind.UNIT | CellKind.POINT | CellKind.COMMA | CellKind.AMBIGUOUS).any():
        return None
    quoted = [f'"{text}"' for text in texts[:_MAX_MARKS]]
    return (
        f"{name} holds both numbers and text, such as {quoted[0]}. To read those cells as missing, add "
        f"missing_values = [{', '.join(quoted)}] to the region. {_TEXT_HINT}"
    )


def _format_code_error(name: str, code: float) -> str:
    return (
        f"{name} holds {code:g} among other negative values. If that is a code for a missing value, add "
        f"missing_values = [{code:g}] to the region; if it is a number, missing_values = []."
    )


def _has_long_integers(column: pd.Series) -> bool:
    """Return whether `column` has integers that a float cannot hold, which are codes."""
    return pd.api.types.is_integer_dtype(column) and bool((column.abs() > 2**53).any())


def _downcast_integers(values: FloatArray) -> FloatArray | pd.arrays.IntegerArray:
    """Return `values` as nullable integers if all are whole, else unchanged."""
    missing = np.isnan(values)
    present = values[~missing]
    if len(present) and (present == present.round()).all() and (np.abs(present) <= 2**53).all():
        return pd.arrays.IntegerArray(np.where(missing, 0, values).astype(np.int64), missing)
    return values
