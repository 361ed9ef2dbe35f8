"""The page model, and its rendering to one HTML file."""

import base64
import gzip
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from tractline.errors import TractlineError
from tractline.report.formatting import format_cell, format_p_value
from tractline.report.records import Record

#: A longer table is truncated, unless its rows are links.
MAX_ROWS = 60
#: The scripts that are joined into a page's module, in dependency order.
_SCRIPTS = ["common", "map_data", "map_drawing", "map_search", "map_table", "map_interactive"]
_SCRIPTS += ["charts", "saving", "layout", "page"]


@dataclass
class Figure:
    title: str
    #: The specification that page.js draws.
    spec: dict[str, Any]
    caption: str = ""
    kind: str = "chart"
    wide: bool = False


@dataclass
class Table:
    title: str
    frame: pd.DataFrame
    caption: str = ""
    #: Whether the table is initially collapsed.
    collapsed: bool = False
    #: The URL that each row's first cell links to.
    links: list[str] = field(default_factory=list)
    #: The rows that the CSV holds, if `frame` has formatted text or rounded numbers. The default is all of `frame`.
    csv_frame: pd.DataFrame | None = None
    #: The formatter of a column's cells, by its heading. The default is `format_cell`.
    formats: Mapping[str, Callable[[Any], str]] = field(default_factory=dict)
    #: The geoid, or the area of `area_set`, that each row's first cell selects on the interactive map.
    map_ids: list[str] = field(default_factory=list)
    area_set: str | None = None

    @property
    def columns(self) -> list[tuple[str, bool]]:
        """Return each column's heading, and whether the column is numeric."""
        columns = zip(self.frame.columns.tolist(), self.frame.to_numpy(object).T.tolist(), strict=True)
        return [(str(name), not any(isinstance(cell, str) for cell in cells)) for name, cells in columns]

    @property
    def rows(self) -> list[list[str]]:
        formatters: dict[Any, Any] = {"p": format_p_value, **self.formats}
        formats = [formatters.get(name, format_cell) for name in self.frame.columns.tolist()]
        rows = self.frame.to_numpy(object)[: None if self.links else MAX_ROWS].tolist()
        return [[formatter(value) for formatter, value in zip(formats, row, strict=True)] for row in rows]

    def build_csv_rows(self) -> list[list[Any]]:
        """Return the headings and every row, unrounded, as JSON values."""
        frame = self.frame if self.csv_frame is None else self.csv_frame
        return [
            [*map(str, frame.columns.tolist())],
            *([*map(_encode_cell, row)] for row in frame.to_numpy(object).tolist()),
        ]


@dataclass
class Subsection:
    heading: str
    text: str
    figures: list[Figure]
    tables: list[Table]


@dataclass
class Section:
    title: str
    lead: str = ""
    #: Sentences for the top of the page.
    findings: list[str] = field(default_factory=list)
    subsections: list[Subsection] = field(default_factory=list)

    def add_subsection(self, heading: str, *items: Figure | Table | None, text: str = "") -> None:
        """Append a subsection, omitting None and empty tables from `items`. Append nothing if it has no content."""
        figures = [item for item in items if isinstance(item, Figure)]
        tables = [item for item in items if isinstance(item, Table) and not item.frame.empty]
        if figures or tables or text:
            self.subsections.append(Subsection(heading, text, figures, tables))


@dataclass
class Page:
    title: str
    subtitle: str
    sections: list[Section]
    #: The URL of each related page, by its name.
    related: Mapping[str, str] = field(default_factory=dict)
    #: The result of `MapBuilder.build_payload`.
    maps: dict[str, Any] | None = None
    #: The source line of each saved figure, such as "U.S. Census Bureau, ACS 2019 to 2023". The default is `subtitle`.
    source: str = ""
    #: A table that opens the page, above the findings and beside the map.
    profile: Table | None = None

    def render_html(self, path: str = "", plotly_url: str = "") -> str:
        """Return the page, whose `path` is relative to the reports directory.

        The page embeds plotly.js, unless `plotly_url` names a file with the result of `render_shared_script`.
        """
        sections = [section for section in self.sections if section.subsections]
        subsections = [subsection for section in sections for subsection in section.subsections]
        figures = [figure for subsection in subsections for figure in subsection.figures]
        tables = [self.profile] if self.profile else []
        tables += [table for subsection in subsections for table in subsection.tables]
        has_charts = any(figure.kind == "chart" for figure in figures)
        return _load_template().render(
            page=self,
            path=path,
            sections=sections,
            findings=[finding for section in self.sections for finding in section.findings],
            data=_encode_json({"figures": [figure.spec for figure in figures], "maps": self.maps}),
            tables=_encode_json([table.build_csv_rows() for table in tables]),
            plotly=_load_plotly() if has_charts and not plotly_url else "",
            plotly_url=plotly_url if has_charts else "",
        )


def build_frame(rows: Iterable[Sequence[Any]], headings: Sequence[str]) -> pd.DataFrame:
    """Return `rows` as a frame of objects, which is built and read many times as fast as one of typed columns."""
    cells = np.array(list(rows), object)
    return pd.DataFrame(cells.reshape(len(cells), len(headings)), None, pd.Index(headings, object), object, copy=False)


def select_frame(records: Iterable[Record], keys: Sequence[str]) -> pd.DataFrame:
    """Return the `keys` of `records` as in `build_frame`."""
    return build_frame(([record[key] for key in keys] for record in records), keys)


def build_table(
    title: str, records: list[Record], headings: Mapping[str, str], caption: str = "", *, collapsed: bool = False
) -> Table:
    """Return a table of the keys of `records` that `headings` names and renames, omitting those that are all null."""
    keys = [key for key in headings if not all(pd.isna(record.get(key)) for record in records)]
    frame = build_frame(([record[key] for key in keys] for record in records), [headings[key] for key in keys])
    return Table(title, frame, caption, collapsed)


def render_shared_script() -> str:
    """Return the script at a page's `plotly_url`. It defines plotly.js as a string, which a page can save a copy of."""
    return f'window.compressedPlotly = "{_load_plotly()}";'


def _encode_cell(value: Any) -> bool | int | float | str | None:
    if type(value) is str or (type(value) is float and math.isfinite(value)):
        return value
    if isinstance(value, np.bool_ | np.number):
        value = value.item()
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    return value if isinstance(value, int | float) and math.isfinite(value) else str(value)


def _encode_json(value: object) -> str:
    return _compress_to_base64(json.dumps(value, separators=(",", ":"), allow_nan=False).encode(), level=4)


def _compress_to_base64(data: bytes, level: int) -> str:
    return base64.b64encode(gzip.compress(data, level, mtime=0)).decode()


@cache
def _load_plotly() -> str:
    # Only the file is needed, and importing plotly would take longer than a report.
    spec = find_spec("plotly")
    if not (spec and spec.origin):
        raise TractlineError('reports need the plotly package. Install it, or set "report = false".')
    return _compress_to_base64((Path(spec.origin).parent / "package_data" / "plotly.min.js").read_bytes(), level=6)


@cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    names = "page.html", "page.css", *(f"{name}.js" for name in _SCRIPTS)
    template, style, *scripts = (files(__package__).joinpath(name).read_text("utf-8") for name in names)
    return environment.from_string(
        template, {"style": style, "script": "".join(scripts), "version": version("tractline")}
    )
