"""Decode the Bureau's sentinel values, which must precede any arithmetic."""

import re

import numpy as np

from tractline.census.codes import get_table_kind, is_average
from tractline.census.margins import Estimate, FloatArray

CENSORED = -333333333.0
CONTROLLED = -555555555.0

#: Each annotation that downloads print, and the sentinel that the API sends for it.
ANNOTATIONS = {
    "-": -666666666.0,
    "N": -999999999.0,
    "(X)": -888888888.0,
    "**": -222222222.0,
    "***": CENSORED,
    "*****": CONTROLLED,
}

_NULL_CELLS = {"", ".", "na", "n/a", "null", "none"}
#: The names of a median year built: its codes, and its catalog name as a column of the user's files.
_YEAR_BUILT = re.compile(r"B2503[57]_\d{3}|median_year_builtE?", re.IGNORECASE)
#: The values that encode the open brackets of median income, home value and rent, by code prefix.
_DOLLAR_BOUNDS = {
    ("B19", "B20"): [2499, 250_001],
    ("B25077",): [9999, 1_000_001, 2_000_001],
    ("B25058", "B25064"): [99],
}
_OPEN_BRACKET = re.compile(r"(\d[\d,]*(?:\.\d+)?)([+-])")


def parse_annotation(cell: str) -> float | None:
    """Return the number that the API sends for a printed annotation or an open bracket such as `250,000+`."""
    bracket = _OPEN_BRACKET.fullmatch(cell)
    if not bracket:
        return ANNOTATIONS.get(cell)
    bound = float(bracket[1].replace(",", ""))
    # The API puts dollar amounts one step past the bound, and leaves years and room counts on it.
    is_dollars = bound >= 100 and not re.fullmatch(r"(19|20)\d\d", bracket[1])
    return bound + float(f"{bracket[2]}1") if is_dollars else bound


def parse_cell(cell: str) -> float:
    """Return a cell of an API response or a summary file as a number or a sentinel. Raise ValueError for other text."""
    if (number := parse_annotation(cell.strip())) is not None:
        return number
    return np.nan if cell.strip().lower() in _NULL_CELLS else float(cell)


def _restore_sentinels(values: FloatArray) -> FloatArray:
    """Undo rounding: a spreadsheet may have saved -666666666 as -6.67E+08, and a 32-bit float as -666666688."""
    if not (values < -2e8).any():
        return values
    for sentinel in ANNOTATIONS.values():
        rounded = (np.abs(values / sentinel - 1) < 1.1e-3) & (values % 100 == 0)
        values = np.where(rounded | (values == float(np.float32(sentinel))), sentinel, values)
    return values


def decode_numbers(values: FloatArray) -> FloatArray:
    """Return `values` with NaN for each sentinel, but 0 for the margin of a controlled estimate."""
    values = _restore_sentinels(values)
    is_sentinel = np.isin(values, list(ANNOTATIONS.values())) | np.isinf(values)
    return np.where(values == CONTROLLED, 0.0, np.where(is_sentinel, np.nan, values))


def decode_estimate(name: str, values: FloatArray, margins: FloatArray | None, vintage: int) -> Estimate:
    """Return the estimate in the published `values` and `margins`. A censored median keeps its bound and is flagged."""
    if margins is None:
        margins = np.full(len(values), np.nan)
    value, censored = decode_numbers(values), _restore_sentinels(margins) == CENSORED
    if is_average(name):
        # Some tools save the bound and drop the margin that marks it.
        bounds = next((bounds for prefixes, bounds in _DOLLAR_BOUNDS.items() if name.startswith(prefixes)), [])
        if 99 in bounds:
            bounds = [*bounds, 2001 if vintage < 2015 else 3501]
        censored = censored | (np.isin(value, bounds) & np.isnan(decode_numbers(margins)))
    if _YEAR_BUILT.fullmatch(name):
        # 0 and 1938 encode "1939 or earlier". 18 and 19 encode the latest bracket, which moved in 2012 and 2015.
        is_earliest, is_latest = np.isin(value, [0, 1938, 1939]), np.isin(value, [18, 19])
        latest_year = 2014 if vintage >= 2015 else 2010 if vintage >= 2012 else 2005
        value = np.select([is_earliest, is_latest], [1939, latest_year], value)
        censored = censored | is_earliest | is_latest
    moe = np.where(censored, np.nan, decode_numbers(margins))
    return Estimate.from_values(value, moe, censored, name if get_table_kind(name) else None)
