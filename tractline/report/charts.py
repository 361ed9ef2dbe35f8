"""The chart types of the reports, as plotly.js specifications."""

import html
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from tractline.report.colors import CATEGORIES, DIVERGING, SEQUENTIAL
from tractline.report.formatting import format_number, round_values
from tractline.report.page import Figure
from tractline.report.value_states import format_bounds

Trace = dict[str, Any]
#: A scatter plot of more tracts than this shows a random sample.
MAX_POINTS = 2500
#: Two printed histograms are as high as the map beside them.
_HISTOGRAM_HEIGHT = 200
BLUE, ORANGE, GRAY = CATEGORIES[0], CATEGORIES[5], "#777777"


@lru_cache(4096, typed=True)
def wrap_text(value: object, width: int = 46) -> str:
    """Wrap `value` at `width` characters, and escape it so that plotly interprets no markup."""
    lines = textwrap.wrap(str(value), width, break_long_words=len(str(value)) > 1.5 * width)
    return "<br>".join(html.escape(line, quote=False) for line in lines)


def _escape_id(identifier: str) -> str:
    return identifier if identifier.isalnum() else html.escape(identifier)


def wrap_row_label(label: object) -> str:
    return wrap_text(label, 24)


def build_chart(
    title: str, traces: Sequence[Trace], x: str = "", y: str = "", caption: str = "", **layout: Any
) -> Figure:
    for axis, label in {"xaxis": x, "yaxis": y}.items():
        layout[axis] = {"title": {"text": wrap_text(label, 36)}} | layout.get(axis, {})
    layout["showlegend"] = sum("name" in trace for trace in traces) > 1
    traces = [trace | {"showlegend": "name" in trace} for trace in traces]
    return Figure(title, {"data": traces, "layout": layout}, caption)


def build_line(
    x: Any, y: Any, name: str = "", color: str = BLUE, mode: str = "lines+markers", **overrides: Any
) -> Trace:
    trace = {"type": "scatter", "mode": mode, "x": round_values(x), "y": round_values(y)}
    style = {"line": {"color": color, "width": 2}, "marker": {"color": color}}
    return trace | style | ({"name": wrap_text(name)} if name else {}) | overrides


def build_guide(x: Any, y: Any) -> Trace:
    return build_line(x, y, mode="lines", line={"color": GRAY, "width": 1, "dash": "dash"}, hoverinfo="skip")


def build_error_bars(value: Any, low: Any, high: Any) -> Trace:
    """Return error bars from `low` to `high` around `value`."""
    value, low, high = (np.asarray(series, dtype=float) for series in (value, low, high))
    return {"array": round_values(high - value), "arrayminus": round_values(value - low), "width": 0, "thickness": 1.5}


def build_bars(labels: Iterable[object], values: Any, name: str = "", color: str = BLUE, **overrides: Any) -> Trace:
    """Return a trace of horizontal bars for `plot_rows`."""
    y = list(map(wrap_row_label, labels))
    trace = {"type": "bar", "orientation": "h", "x": round_values(values), "y": y, "marker": {"color": color}}
    return trace | ({"name": wrap_text(name)} if name else {}) | overrides


def build_dots(labels: Iterable[object], values: Any, low: Any, high: Any, name: str = "", color: str = BLUE) -> Trace:
    """Return a trace of points with intervals for `plot_rows`."""
    interval = build_error_bars(values, low, high) | {"color": color}
    return build_bars(labels, values, name, color, type="scatter", mode="markers", error_x=interval)


def plot_rows(title: str, traces: Sequence[Trace], x: str, caption: str = "", **layout: Any) -> Figure:
    """Plot one labeled row per value, with a height that depends on the row count."""
    labels = {label for trace in traces for label in trace["y"]}
    label_height = 22 + 15 * max((label.count("<br>") for label in labels), default=0)
    row_height = max(26, label_height, 0 if layout.get("barmode") else 11 * len(traces))
    legend_count = sum("name" in trace for trace in traces)
    axis = {"type": "category", "range": [len(labels) - 0.5, -0.5], "showgrid": False, "ticklabelstandoff": 4}
    height = max(150, (90 + 20 * legend_count if legend_count > 1 else 90) + row_height * len(labels))
    return build_chart(title, traces, x, "", caption, yaxis=axis, height=height, **layout)


def plot_by_vintage(title: str, traces: Sequence[Trace], y: str, caption: str = "", **layout: Any) -> Figure:
    years = sorted({year for trace in traces for year in trace["x"]})
    layout |= {"xaxis": {"tickvals": years, "tickformat": "d"}, "yaxis": {"rangemode": "tozero"}}
    return build_chart(title, traces, "vintage", y, caption, **layout)


def plot_histogram(title: str, values: pd.Series, x: str, y: str, censored: pd.Series | None = None) -> Figure | None:
    """Plot the counts of `values`. Where `censored`, which has the same index, the caption reads "250,000+"."""
    array = values.to_numpy(dtype=float, na_value=np.nan)
    if not (finite := array[np.isfinite(array)]).size:
        return None
    counts, edges = np.histogram(finite, bins=min(40, max(5, round(np.sqrt(finite.size)))))
    centers = round_values((edges[1:] + edges[:-1]) / 2)
    trace = {"type": "bar", "x": centers, "y": counts.tolist(), "marker": {"color": BLUE}}
    bounds = {}
    if censored is not None:
        is_censored = values.index.isin(censored.index[censored.fillna(False).astype(bool)])
        bounds = {array[index]: text for index, text in format_bounds(array, is_censored).items()}
    quantiles = np.median(finite), finite.min(), finite.max()
    median, low, high = (bounds.get(value, format_number(value)) for value in quantiles)
    caption = f"Median {median}, from {low} to {high}."
    return build_chart(title, [trace], x, y, caption, bargap=0.05, height=_HISTOGRAM_HEIGHT)


def plot_scatter(
    title: str,
    x: pd.Series,
    y: pd.Series,
    labels: tuple[str, str],
    caption: str = "",
    *,
    trend: bool = False,
    diagonal: bool = False,
    groups: pd.Series | None = None,
    palette: Mapping[str, str] | None = None,
    extra: Sequence[Trace] = (),
) -> Figure | None:
    """Plot `y` against `x`, aligned by geoid. `trend` adds the least-squares line, and `diagonal` the line y = x."""
    if not x.index.equals(y.index):
        x, y = x.align(y)
    x_values, y_values = (series.to_numpy(float, na_value=np.nan) for series in (x, y))
    if not (is_finite := np.isfinite(x_values) & np.isfinite(y_values)).any():
        return None
    geoids, x_values, y_values = np.asarray(x.index)[is_finite], x_values[is_finite], y_values[is_finite]
    lines, x_range = list(extra), np.array([x_values.min(), x_values.max()])
    if trend and np.ptp(x_values) and np.ptp(y_values):
        x_mean, y_mean = x_values.mean(), y_values.mean()
        dx, dy = x_values - x_mean, y_values - y_mean
        slope, r = dx @ dy / (dx @ dx), dx @ dy / np.sqrt((dx @ dx) * (dy @ dy))
        fitted = y_mean + slope * (x_range - x_mean)
        lines.append(build_line(x_range, fitted, color=ORANGE, mode="lines"))
        caption = f"Correlation {r:z.2f}; the line's slope is {format_number(slope)}. {caption}"
    if diagonal:
        lines.append(build_guide(x_range, x_range))
    rows = np.arange(len(geoids))
    if len(rows) > MAX_POINTS:
        caption += f" The points are a random {MAX_POINTS:,} of {len(rows):,}."
        rows = np.random.RandomState(0).choice(rows, MAX_POINTS, replace=False)
    traces = []
    membership = None if groups is None else groups.reindex(geoids[rows]).to_numpy()
    for name, color in (palette or {"": BLUE}).items():
        subset = rows if membership is None else rows[membership == name]
        marker = {"color": color, "size": 4 if len(rows) > 300 else 6, "opacity": 0.75 if name else 0.45}
        options: Trace = {
            "mode": "markers",
            "marker": marker,
            "hovertext": list(map(_escape_id, geoids[subset].tolist())),
        }
        traces.append(build_line(x_values[subset], y_values[subset], name, **options))
    return build_chart(title, [*traces, *lines], *labels, caption)


def plot_correlations(matrix: pd.DataFrame, caption: str) -> Figure:
    """Plot `matrix` with row numbers as column labels, because variable names do not fit under the columns."""
    ordinals = range(1, len(matrix) + 1)
    labels = [f"{ordinal}.\N{NO-BREAK SPACE}{name}" for ordinal, name in enumerate(matrix.index, 1)]
    return plot_heatmap("Correlations", pd.DataFrame(matrix.to_numpy(), labels, ordinals), caption)


def plot_heatmap(
    title: str, cells: pd.DataFrame, caption: str, x: str = "", y: str = "", *, limit: float = 1, diverging: bool = True
) -> Figure:
    """Plot `cells` on a color scale from `-limit` (or from 0, unless `diverging`) to `limit`."""
    palette = [*DIVERGING[:3], "#f7f7f7", *DIVERGING[3:]] if diverging else SEQUENTIAL
    trace: Trace = {"type": "heatmap", "xgap": 1, "ygap": 1, "zmin": -limit if diverging else 0, "zmax": limit}
    trace["x"] = [wrap_text(label, 30) for label in cells.columns]
    trace["y"] = list(map(wrap_row_label, cells.index))
    trace["z"] = [round_values(row) for row in cells.to_numpy(dtype=float)]
    trace["colorscale"] = [[index / (len(palette) - 1), color] for index, color in enumerate(palette)]
    trace |= {"texttemplate": "%{z:.2f}" if cells.shape[1] <= 12 else "", "showscale": cells.shape[1] > 12}
    x_axis = {"type": "category", "showgrid": False}
    y_axis, height = x_axis | {"autorange": "reversed"}, max(240, 70 + 30 * len(cells))
    figure = build_chart(title, [trace], x, y, caption, xaxis=x_axis, yaxis=y_axis, height=height)
    figure.wide = cells.shape[1] + max(len(str(label)) for label in cells.index) / 5 > 9
    return figure
