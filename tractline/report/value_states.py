"""The states that qualify a mapped value, and the text of a censored one."""

from enum import IntFlag

import numpy as np

from tractline.census.margins import Z_90
from tractline.report.formatting import format_number

#: An estimate with a higher coefficient of variation is unreliable.
MAX_RELIABLE_CV = 0.4


class ValueState(IntFlag):
    """The bits of a layer's `states`. `VALUE_STATES` in map_data.js has the same ones."""

    UNRELIABLE = 1
    UNTESTED = 2
    APPROXIMATE = 4
    CENSORED = 8


def find_unreliable(values: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """Return whether each coefficient of variation exceeds `MAX_RELIABLE_CV`, as that of 0 with a margin does."""
    return margins / Z_90 > MAX_RELIABLE_CV * np.abs(values)


def is_encoded_bound(value: float) -> bool:
    """Return whether a censored `value` is one dollar past a round bound, as the API encodes an open bracket."""
    return value > 1 and value % 100 in (1, 99)


def format_bounds(values: np.ndarray, is_censored: np.ndarray, unit: str = "") -> dict[int, str]:
    """Return text such as `250,000+` by index, for the censored `values` that lie at an end of the uncensored range.

    Call it only for a variable with one source column. With several, the direction of the bound is unknown.
    """
    uncensored = values[~is_censored & np.isfinite(values)]
    if not uncensored.size:
        return {}
    texts = {}
    for index in np.flatnonzero(is_censored).tolist():
        value = values[index]
        if value >= uncensored.max() and value > uncensored.min():
            bound = value - 1 if is_encoded_bound(value) else value
            texts[index] = f"{value:.0f} or later" if unit == "year" else f"{format_number(bound)}+"
        elif value <= uncensored.min() and value < uncensored.max():
            text = f"under {format_number(value + 1)}" if is_encoded_bound(value) else f"{format_number(value)} or less"
            texts[index] = f"{value:.0f} or earlier" if unit == "year" else text
    return texts
