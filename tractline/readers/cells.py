"""Parse cells of text as numbers, and classify each cell."""

import re
from enum import IntFlag, auto
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tractline.census.margins import FloatArray
from tractline.census.special_values import ANNOTATIONS, parse_annotation

_MISSING = {
    *("", ".", "na", "n/a", "n.a.", "nan", "null", "none", "<na>", "inf", "-inf", "infinity"),
    *("#n/a", "#div/0!", "#value!", "#null!", "#num!", "#ref!"),
}
_BOOLEANS = {"true": "1", "false": "0"}
#: Full-width forms, typographic signs and spaces. NFKC is not used, because it turns a footnote mark into a digit.
_TO_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | str.maketrans(
    "\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}",
    "--'   ",
)
_UNITS = re.compile(r"^(?:±|\+/-) *|(?<![\d.,])[$€£] *| *[$€£%](?=\)?$)")
_SPACED = re.compile(r"-?\d{1,3}(?:[ ']\d{3})+(?:[.,]\d+)?")
# A cell with a leading zero, or with more digits than a float holds, is a code.
_CODE = re.compile(r"0\d+|\d{16,}")
_MARK = re.compile(
    r"[<>≤≥~].*|.*[*†‡¹²³⁰⁴-⁹]|\W+|[\d,.]+-|[\d,.]{3,}\+|\(\w{1,2}\)|[sdx]|nd|ds|.*(?:suppress|withheld|redact).*"
)
#: Two codes with a comma between them, which also parse as a number with a decimal comma.
_CODE_PAIR = re.compile(r"[1-9]\d*,[1-9]\d{0,2}|0,[1-9]")
#: The two forms that most cells have, which are parsed without a Python call per cell.
_PLAIN_NUMBER = r"^-?(?:0|[1-9]\d{0,14})(?:\.\d+)?$"
_PLAIN_AMBIGUOUS = r"^-?[1-9]\d{0,2}\.\d{3}$"


def _compile_number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    integer_part = rf"(?:\d+|[1-9]\d{{0,2}}(?:{re.escape(thousands)}\d{{3}})+)"
    point = re.escape(decimal)
    return re.compile(rf"[+-]?(?:{integer_part}(?:{point}\d*)?|{point}\d+)(?:e[+-]?\d+)?", re.ASCII)


_POINT, _COMMA = _compile_number_pattern(".", ","), _compile_number_pattern(",", ".")


class CellKind(IntFlag):
    """The properties of a cell. A missing cell has none."""

    TEXT = auto()
    #: Text that is all digits.
    CODE = auto()
    #: Text that stands for a suppressed or censored number, such as "<5" or "*".
    MARK = auto()
    #: A mark such as "250,000+", which has a value in an ACS median.
    BOUND = auto()
    NUMBER = auto()
    #: POINT and COMMA parse only with that decimal mark. AMBIGUOUS parses with both, to different values.
    POINT = auto()
    COMMA = auto()
    AMBIGUOUS = auto()
    #: A COMMA cell that can also be a list of two codes.
    CODE_PAIR = auto()
    #: A number with a currency or percent sign.
    UNIT = auto()
    PERCENT = auto()
    PARENTHESES = auto()
    #: A Census annotation such as "(X)", whose value is the API's sentinel.
    ANNOTATION = auto()


class ParsedCells(NamedTuple):
    texts: pd.Series
    kinds: np.ndarray
    values: FloatArray

    def has_kind(self, kind: CellKind) -> np.ndarray:
        """Return a mask of the cells that have any of the flags in `kind`."""
        return (self.kinds & int(kind)) != 0

    def get_example(self, mask: np.ndarray) -> str:
        return self.texts.iloc[int(mask.argmax())]


def parse_cells(texts: pd.Series, decimal: str = ".") -> ParsedCells:
    """Return the kind and the value of each of `texts`, which are stripped and not null."""
    kinds, values = np.zeros(len(texts), np.uint16), np.full(len(texts), np.nan)
    # pandas parses a pattern again in each call, which dominates in a table of thousands of columns.
    cells = pa.array(texts, pa.large_string())
    is_plain = np.array(pc.match_substring_regex(cells, _PLAIN_NUMBER))
    values[is_plain] = cells.filter(is_plain).cast(pa.float64())
    kinds[is_plain] = CellKind.NUMBER
    if (has_point := is_plain & np.array(pc.match_substring(cells, "."))).any():
        is_ambiguous = np.array(pc.match_substring_regex(cells, _PLAIN_AMBIGUOUS))
        kinds[has_point] = CellKind.NUMBER | CellKind.POINT
        kinds[is_ambiguous] = CellKind.NUMBER | CellKind.AMBIGUOUS
        if decimal == ",":
            values[is_ambiguous] = (1000 * values[is_ambiguous]).round()
    if not is_plain.all():
        codes, distinct = pd.factorize(texts.array[~is_plain])
        parsed = np.array([_parse_cell(text, decimal) for text in distinct.tolist()])
        kinds[~is_plain], values[~is_plain] = parsed[codes].T
    return ParsedCells(texts, kinds, values)


@lru_cache(maxsize=2**16)
def _parse_cell(cell: str, decimal: str) -> tuple[int, float]:
    if (special := parse_annotation(cell)) is not None:
        return CellKind.ANNOTATION if cell in ANNOTATIONS else CellKind.TEXT | _get_mark(cell) | CellKind.BOUND, special
    original = cell.translate(_TO_ASCII).lower()
    if original in _MISSING:
        return 0, np.nan
    text, unit_count = _UNITS.subn("", _BOOLEANS.get(original, original))
    kind = CellKind.NUMBER
    if unit_count:
        kind |= CellKind.UNIT | CellKind.PERCENT if "%" in original else CellKind.UNIT
    if text[:1] + text[-1:] == "()":
        text, kind = f"-{text[1:-1]}", kind | CellKind.PARENTHESES
    if _SPACED.fullmatch(text):
        text = text.replace(" ", "").replace("'", "")
    if _CODE.fullmatch(text):
        return CellKind.TEXT | CellKind.CODE, np.nan
    point = float(text.replace(",", "")) if _POINT.fullmatch(text) else None
    comma = float(text.replace(".", "").replace(",", ".")) if _COMMA.fullmatch(text) else None
    if point is None:
        if comma is None:
            return CellKind.TEXT | _get_mark(original), np.nan
        return kind | CellKind.COMMA | (CellKind.CODE_PAIR if _CODE_PAIR.fullmatch(original) else 0), comma
    if comma is None:
        return kind | CellKind.POINT, point
    return kind if point == comma else kind | CellKind.AMBIGUOUS, point if decimal == "." else comma


def _get_mark(text: str) -> CellKind:
    return CellKind.MARK if _MARK.fullmatch(text) else CellKind(0)
