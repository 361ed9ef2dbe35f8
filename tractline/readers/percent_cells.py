"""Find the cells of a workbook that are displayed as percentages. Calamine does not expose number formats."""

import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from tractline.errors import TractlineError

#: A row index, a column index, and the stored number, which is 0.125 for 12.5%.
type PercentCell = tuple[int, int, float]
type Values = list[list[Any]]


def _is_percent_format(number_format: str) -> bool:
    # A quoted or escaped percent sign is a literal, which does not scale the value.
    return "%" in re.sub(r'"[^"]*"|[\\_*].', "", number_format)


def _iter_xlsx_cells(path: Path, sheet_name: str, values: Values) -> Iterator[PercentCell]:
    # openpyxl is too slow to run on a workbook that has no such format.
    with zipfile.ZipFile(path) as archive:
        styles = b"".join(archive.read(name) for name in archive.namelist() if name.endswith("styles.xml"))
    if not re.search(rb'%|numFmtId="(9|10)"', styles):
        return
    import openpyxl

    with (
        warnings.catch_warnings(action="ignore"),
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook,
    ):
        sheet = workbook[sheet_name]
        sheet.reset_dimensions()
        for cell in (cell for row in sheet.iter_rows() for cell in row if type(cell.value) in (int, float)):
            if _is_percent_format(cell.number_format):
                yield cell.row - 1, cell.column - 1, cell.value


def _iter_xls_cells(path: Path, sheet_name: str, values: Values) -> Iterator[PercentCell]:
    import xlrd

    try:
        workbook = xlrd.open_workbook(file_contents=path.read_bytes(), formatting_info=True, logfile=io.StringIO())
    except xlrd.XLRDError as error:
        raise TractlineError(f"its number formats cannot be read ({error}). Save it as .xlsx or .csv.") from None
    is_percent = [
        _is_percent_format(workbook.format_map[style.format_key].format_str or "") for style in workbook.xf_list
    ]
    for row, cells in enumerate(workbook.sheet_by_name(sheet_name).get_rows()):
        for column, cell in enumerate(cells):
            if cell.ctype == xlrd.XL_CELL_NUMBER and is_percent[cell.xf_index]:
                yield row, column, cell.value


def _reject_ods_percentages(path: Path, sheet_name: str, values: Values) -> list[PercentCell]:
    with zipfile.ZipFile(path) as archive:
        if b'value-type="percentage"' in archive.read("content.xml"):
            raise TractlineError("it has percentage cells, which .ods stores as fractions. Save it as .xlsx or .csv.")
    return []


def _reject_xlsb_fractions(path: Path, sheet_name: str, values: Values) -> list[PercentCell]:
    if any(isinstance(cell, float) and not cell.is_integer() for row in values for cell in row):
        raise TractlineError("in .xlsb, 0.125 cannot be told from a cell that shows 12.5%. Save it as .xlsx or .csv.")
    return []


#: By suffix, a function of the workbook's path, a sheet's name, and that sheet's values.
PERCENT_READERS: dict[str, Callable[[Path, str, Values], Iterable[PercentCell]]] = {
    ".xlsx": _iter_xlsx_cells,
    ".xlsm": _iter_xlsx_cells,
    ".xls": _iter_xls_cells,
    ".xlsb": _reject_xlsb_fractions,
    ".ods": _reject_ods_percentages,
}
