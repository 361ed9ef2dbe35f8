"""Map classification and colors, from the colorblind-safe palettes of ColorBrewer, Okabe and Ito, and Tol."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import cycle, pairwise

import numpy as np
import pandas as pd

from tractline.report.formatting import format_number

SEQUENTIAL = ["#ffffcc", "#c7e9b4", "#7fcdbb", "#41b6c4", "#2c7fb8", "#253494"]
DIVERGING = ["#2166ac", "#67a9cf", "#d1e5f0", "#fddbc7", "#ef8a62", "#b2182b"]
CATEGORIES = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"]
CATEGORIES += ["#f0e442", "#332288", "#882255", "#999933", "#117733", "#ffccbb"]
NO_DATA = "#8f8f8f"
MUTED = "#ececec"


@dataclass(frozen=True)
class Classification:
    #: Each tract's index in the legend, or -1 for no data.
    codes: np.ndarray
    #: The color and the label of each class.
    legend: list[tuple[str, str]]


def classify_values(
    values: np.ndarray,
    *,
    diverging: bool = False,
    equal_width: bool = False,
    bound_labels: Mapping[float, str] | None = None,
    is_year: bool = False,
) -> Classification:
    """Return six quantile or `equal_width` classes; if `diverging`, three symmetric classes on each side of zero.

    `bound_labels` has the legend's text for each censored value. `is_year` omits thousands separators.
    """
    bound_labels = bound_labels or {}
    finite = np.sort(values[np.isfinite(values)])
    if not finite.size:
        return Classification(np.full(len(values), -1), [])
    distinct = finite[np.append(True, finite[1:] > finite[:-1])].tolist()
    low, high = distinct[0], distinct[-1]
    if diverging and (low or high):
        magnitudes = _compute_breaks(np.sort(np.abs(finite[finite != 0])), [0.5, 0.85])
        breaks = [*(-value for value in reversed(magnitudes)), 0.0, *magnitudes]
        palette = DIVERGING if len(magnitudes) == 2 else DIVERGING[1:-1]
    else:
        breaks = _compute_breaks(np.array([low, high]) if equal_width else finite, [index / 6 for index in range(1, 6)])
        # A variable with few values, such as 0 or 1, gets a class for each.
        breaks = distinct[1:] if len(distinct) <= 6 else [value for value in breaks if low < value <= high]
        palette = [SEQUENTIAL[round(5 * index / len(breaks)) if breaks else 3] for index in range(len(breaks) + 1)]
    codes = np.where(np.isfinite(values), np.searchsorted(breaks, values, side="right"), -1)
    legend = []
    starts = pairwise([0, *(bisect_left(distinct, value) for value in breaks), len(distinct)])
    for color, (start, end), (first, stop) in zip(palette, pairwise([low, *breaks, high]), starts, strict=True):
        if stop - first == 1:
            label = bound_labels.get(distinct[first], format_number(distinct[first]))
        else:
            label = _format_range(max(start, low), min(end, high), bound_labels)
        legend.append((color, label.replace(",", "") if is_year else label))
    return Classification(codes, legend)


def classify_labels(values: pd.Series, colors: Mapping[str, str] | None = None) -> Classification:
    """Return one class per label, in the order of `colors` if it is given."""
    colors = colors or assign_colors(sorted(values.dropna().unique()))
    return Classification(pd.Index(list(colors)).get_indexer(values), [(color, name) for name, color in colors.items()])


def assign_colors(names: Iterable[str]) -> dict[str, str]:
    return dict(zip(names, cycle(CATEGORIES)))


def _compute_breaks(sorted_values: np.ndarray, shares: list[float]) -> list[float]:
    """Return the distinct quantiles at `shares`, rounded to the fewest digits that move none by 5% of their range."""
    positions = [share * (len(sorted_values) - 1) for share in shares]
    quantiles = np.interp(positions, np.arange(len(sorted_values)), sorted_values).tolist()
    for digits in range(2, 8):
        pairs = [(float(f"{value:.{digits}g}"), value) for value in quantiles]
        if all(abs(rounded - value) <= (quantiles[-1] - quantiles[0]) / 20 for rounded, value in pairs):
            return sorted({rounded for rounded, _ in pairs})
    return sorted(set(quantiles))


def _format_range(start: float, end: float, bound_labels: Mapping[float, str]) -> str:
    start = 0 if abs(start) < 1e-5 * abs(end) else start
    digits = next((digits for digits in range(3, 8) if format_number(start, digits) != format_number(end, digits)), 3)
    ends = (format_number(value, digits) for value in (start, end))
    first, last = (text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text for text in ends)
    if start in bound_labels and end not in bound_labels:
        return f"under {last}"
    return f"{bound_labels.get(start, first)} to {bound_labels.get(end, last)}"
