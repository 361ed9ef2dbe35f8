"""Write sheets of styled cells as an .xlsx file, in which text is never a formula, a link or a number."""

import math
import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple

import xlsxwriter

from tractline.errors import TractlineError

#: Excel's limits on the rows and columns of a sheet, and on the characters of a cell and of a sheet's name.
MAX_ROWS, MAX_COLUMNS, _MAX_CELL_LENGTH, _MAX_NAME_LENGTH = 1_048_576, 16_384, 32_767, 31
#: A sheet of up to this many characters across is printed on the width of one page.
_MAX_FITTED_WIDTH = 320
#: A printed page of a wider sheet has this many characters across.
_PAGE_WIDTH = 140
_LINE_HEIGHT = 15
_ROLE_FORMATS: dict[str, dict[str, Any]] = {
    "value": {},
    "text": {"text_wrap": True},
    "title": {"bold": True, "font_size": 14},
    "section": {"bold": True, "font_size": 12},
    "note": {"font_color": "#555555", "text_wrap": True},
    "heading": {"bold": True, "text_wrap": True, "valign": "bottom", "bg_color": "#DDE6F0", "bottom": 1},
}


class Style(NamedTuple):
    role: str = "value"
    number_format: str = "General"
    align: str | None = None
    is_italic: bool = False
    is_gray: bool = False


class Cell(NamedTuple):
    """A value with a style, which covers `span` columns."""

    value: Any
    style: Style = Style()
    span: int = 1


#: Each entry is a `Cell` or a plain value.
type Row = Sequence[Any]


@dataclass
class Sheet:
    """One worksheet: a title, lines of notes, frozen heading rows, and `row_count` rows that are read once.

    `widths` are in characters. The first `key_column_count` columns are frozen.
    """

    name: str
    title: str
    widths: list[float]
    rows: Iterable[Row]
    row_count: int
    headings: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    key_column_count: int = 0
    has_filter: bool = False

    @property
    def preamble(self) -> list[Row]:
        # A note wraps within the columns that fit on a screen and on the first printed page.
        span = next(iter(_list_page_breaks(self)), len(self.widths))
        notes = [[Cell(note, Style("note"), span)] for note in self.notes]
        return [[Cell(self.title, Style("title"))], *notes, [], *self.headings]


def build_heading(text: object, align: str = "left", span: int = 1) -> Cell:
    return Cell(str(text), Style("heading", align=align), span)


def fit_width(length: int | None, heading: str = "") -> float:
    """Return the width of a column whose longest text has `length` characters, with room for a filter button."""
    return min(max((length or 0) + 1, len(heading) + 5), 75)


def write_sheets(sheets: Sequence[Sheet], target: Path) -> None:
    """Write `sheets` to `target`. Raise before reading any row if one exceeds Excel's limits."""
    for sheet in sheets:
        _validate_size(sheet)
    try:
        with xlsxwriter.Workbook(target, {"constant_memory": True, "use_zip64": True}) as workbook:
            writer = _SheetWriter(workbook)
            for sheet in sheets:
                writer.write_sheet(sheet)
    except xlsxwriter.exceptions.FileCreateError as error:
        raise TractlineError(f"cannot write the workbook: {error}") from None


def _validate_size(sheet: Sheet) -> None:
    sizes = {"rows": (sheet.row_count, MAX_ROWS - len(sheet.preamble)), "columns": (len(sheet.widths), MAX_COLUMNS)}
    for noun, (size, limit) in sizes.items():
        if size > limit:
            raise TractlineError(
                f'the sheet "{sheet.name}" would have {size:,} {noun}, and Excel holds {limit:,}. Narrow it with '
                "--region, --vintage or --table, or export a directory with --format geoparquet or --format csv."
            )


def _list_page_breaks(sheet: Sheet) -> list[int]:
    """Return the first column of each later page of `_PAGE_WIDTH`. No break divides a cell of the first heading row."""
    spans = [cell.span if isinstance(cell, Cell) else 1 for cell in sheet.headings[0]] if sheet.headings else []
    breaks, column, page_width = [], 0, 0.0
    for span in spans + [1] * (len(sheet.widths) - sum(spans)):
        width = sum(sheet.widths[column : column + span])
        if column and page_width + width > _PAGE_WIDTH:
            breaks.append(column)
            page_width = sum(sheet.widths[: sheet.key_column_count])
        column, page_width = column + span, page_width + width
    return breaks


def _find_sheet_name(name: str, used_names: set[str]) -> str:
    """Return `name` without what Excel forbids, numbered if it is among the lowercase `used_names`."""
    name = re.sub(r"[\[\]:*?/\\'\x00-\x1f]", "_", name)
    suffixes = (f" {number}" if number > 1 else "" for number in count(1))
    candidates = (name[: _MAX_NAME_LENGTH - len(suffix)] + suffix for suffix in suffixes)
    return next(candidate for candidate in candidates if candidate.lower() not in used_names)


class _SheetWriter:
    def __init__(self, workbook: Any) -> None:
        self._workbook, self._used_names = workbook, {"history"}  # Excel reserves this name.
        self._get_format = cache(self._add_format)

    def write_sheet(self, sheet: Sheet) -> None:
        name, preamble = _find_sheet_name(sheet.name, self._used_names), sheet.preamble
        self._used_names.add(name.lower())
        worksheet, last_heading = self._workbook.add_worksheet(name), len(preamble) - 1
        for index, width in enumerate(sheet.widths):
            worksheet.set_column(index, index, width)
        worksheet.set_row(0, 1.5 * _LINE_HEIGHT)
        worksheet.set_landscape()
        worksheet.set_margins(0.5, 0.5, 0.5, 0.7)
        worksheet.set_footer("&L&A&RPage &P of &N")
        if sum(sheet.widths) <= _MAX_FITTED_WIDTH:
            worksheet.fit_to_pages(1, 0)
        else:
            worksheet.set_print_scale(70)
            worksheet.set_v_pagebreaks(_list_page_breaks(sheet))
            worksheet.repeat_columns(0, max(sheet.key_column_count - 1, 0))
        if sheet.headings:
            worksheet.freeze_panes(len(preamble), sheet.key_column_count)
            worksheet.repeat_rows(len(preamble) - len(sheet.headings), last_heading)
        if sheet.has_filter:
            worksheet.autofilter(last_heading, 0, last_heading + sheet.row_count, len(sheet.widths) - 1)
        for row_index, row in enumerate(chain(preamble, sheet.rows)):
            self._write_row(worksheet, row_index, row, sheet.widths)

    def _write_row(self, worksheet: Any, row_index: int, row: Row, widths: list[float]) -> None:
        column, line_count = 0, 1
        for entry in row:
            value, style, span = entry if isinstance(entry, Cell) else Cell(entry)
            if span > 1:
                worksheet.merge_range(row_index, column, row_index, column + span - 1, None, self._get_format(style))
            if style.role in ("heading", "text", "note") and value:
                # Excel does not fit the height of a row to merged cells.
                line_count = max(line_count, len(textwrap.wrap(value, int(sum(widths[column : column + span])))))
            self._write_cell(worksheet, row_index, column, value, style)
            column += span
        if line_count > 1:
            worksheet.set_row(row_index, _LINE_HEIGHT * min(line_count, 20))

    def _write_cell(self, worksheet: Any, row: int, column: int, value: Any, style: Style) -> None:
        if value is None or (isinstance(value, float) and math.isnan(value)):
            if style.role == "heading":
                worksheet.write_blank(row, column, None, self._get_format(style))
        elif isinstance(value, bool):
            worksheet.write_string(row, column, "yes" if value else "no", self._get_format(style))
        elif isinstance(value, datetime):
            worksheet.write_datetime(row, column, value, self._get_format(Style(number_format="yyyy-mm-dd hh:mm")))
        elif isinstance(value, int | float) and _is_representable(value):
            worksheet.write_number(row, column, value, self._get_format(style))
        else:
            text = str(value)
            if len(text) > _MAX_CELL_LENGTH:
                text = text[: _MAX_CELL_LENGTH - 1] + "\N{HORIZONTAL ELLIPSIS}"
            # The text format keeps a GEOID or a formula as text when its cell is edited. It hides longer text.
            text_style = style._replace(number_format="@" if len(text) < 256 else "General")
            worksheet.write_string(row, column, text, self._get_format(text_style))

    def _add_format(self, style: Style) -> Any:
        properties = {"valign": "top", "num_format": style.number_format, "italic": style.is_italic}
        if style.align:
            properties["align"] = style.align
        if style.is_gray:
            properties["font_color"] = "#808080"
        return self._workbook.add_format(properties | _ROLE_FORMATS[style.role])


def _is_representable(value: float) -> bool:
    """Return whether Excel, which has 15 digits and no infinity, can hold `value` as a number."""
    return abs(value) < 10**15 if isinstance(value, int) else math.isfinite(value)
