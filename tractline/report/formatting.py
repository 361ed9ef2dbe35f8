"""Formatting of numbers and lists for display."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tractline.census.states import STATE_NAMES


class Noun(NamedTuple):
    """The singular and plural name of a region's geographic unit."""

    singular: str
    plural: str


def infer_noun(ids: pd.Index, *, pulled: bool) -> Noun:
    """Infer the geographic unit from the format of `ids`. `pulled` is true if they come from the Census Bureau."""
    for digits, singular in {11: "tract", 12: "block group"}.items():
        if ids.str.fullmatch(rf"\d{{{digits}}}").all():
            return Noun(singular, f"{singular}s")
    in_states = ids.str.fullmatch(rf"(?:{'|'.join(STATE_NAMES)})\d{{3}}").all()
    # ZIP codes have five digits too. Nearly all counties' codes are odd.
    if in_states and (pulled or ids.str[-1].isin([*"13579"]).mean() > 2 / 3):
        return Noun("county", "counties")
    return Noun("place", "places")


def format_number(value: Any, digits: int = 3) -> str:
    """Format `value` with at least `digits` significant digits and commas, and with an exponent below 1e-5."""
    if pd.isna(value):
        return "\N{EN DASH}"
    value = value.item() if isinstance(value, np.generic) else value  # Python's numbers are formatted faster.
    if not math.isfinite(value):
        return "\N{INFINITY}"
    if value == round(value) or abs(value) >= 10 ** (digits - 1):
        return f"{value + 0:,.0f}"
    if abs(value) < 1e-5:
        return f"{value:.{digits - 2}e}"
    return f"{value:,.{digits - 1 - math.floor(math.log10(abs(value)))}f}"


def format_fixed(value: float, decimals: int) -> str:
    """Format `value` with a fixed number of `decimals`, so that a column's points align."""
    return format_number(value) if pd.isna(value) else f"{value:z,.{decimals}f}"


def format_cell(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    return value if isinstance(value, str) else format_number(value)


def format_p_value(value: float) -> str:
    if pd.isna(value):
        return format_number(value)
    return "<\N{NO-BREAK SPACE}0.001" if value < 0.001 else f"{value:.3f}"


def format_percent(share: float) -> str:
    if pd.isna(share):
        return format_number(share)
    if 0 < share < 0.0005:
        return "under 0.1%"
    return f"{share:.1%}" if 0 < abs(share) < 0.01 else f"{share:.0%}"


def format_list(items: Iterable[object], conjunction: str = "and") -> str:
    """Join `items` as `a, b and c`."""
    *first, last = [str(word) for word in items]
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def round_values(values: Any) -> list[float | None]:
    """Return `round_array(values)` as a list for JSON."""
    return encode_numbers(round_array(values))


def encode_numbers(array: np.ndarray) -> list[float | None]:
    """Return `array` as a list for JSON. Non-finite values become None."""
    numbers = array.tolist()
    for index in np.flatnonzero(~np.isfinite(array)).tolist():
        numbers[index] = None
    return numbers


def round_array(values: Any) -> np.ndarray:
    """Round `values` to about four significant digits of the smaller ones."""
    array = np.asarray(values.array if isinstance(values, pd.Series) else values, dtype=float)
    sizes = np.abs(array[np.isfinite(array) & (array != 0)])
    if not sizes.size:
        return array
    sizes.sort()
    # Values with a small range relative to their magnitude need more digits to stay distinct.
    scale = min(sizes[sizes.size // 10], sizes[-1] - sizes[0] or np.inf)
    return array.round(min(15, max(0, 3 - math.floor(math.log10(scale)))))


def format_name(name: str) -> str:
    """Format a key of the project file, such as `home_value`, as `Home value`."""
    return capitalize_text(name.replace("_", " ").strip() or name)


def capitalize_text(text: str) -> str:
    return text[:1].upper() + text[1:]


def format_interval(low: float, high: float, digits: int = 3) -> str:
    """Format an interval as `low to high`, or as a dash if it has no bounds."""
    if pd.isna(low):
        return format_number(low)
    return f"{format_number(low, digits)} to {format_number(high, digits)}"
