"""Write the user's files, and read them as a region's `files`."""

import io
import zipfile

import geopandas as gpd
import openpyxl
import pandas as pd

from tests.support.helpers import build_grid
from tractline.config.regions import Region
from tractline.readers.tables import read_user_table

TRACTS = ["06001400100", "06001400201", "06001400300"]


def read_contents(directory, files, /, vintage=2019, census_ids=None, **settings):
    """Write `files`, a mapping from names to text or bytes, and read them. `census_ids` stands for the Bureau's."""
    for name, content in files.items():
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    region = Region(**{"files": list(files), **settings})
    return read_user_table(directory, region, vintage, None, lambda ids: census_ids and pd.Index(census_ids))


def read_csv(directory, text, /, region=None, **keys):
    """Read one CSV whose entry of `files` has `keys`."""
    return read_contents(directory, {"a.csv": text}, files=[{"path": "a.csv", **keys}], **region or {})


def format_csv(**columns):
    """Return a CSV of `columns`, after a column GEOID with the first of `TRACTS`."""
    frame = pd.DataFrame(columns)
    return frame.set_axis(pd.Index(TRACTS[: len(frame)], name="GEOID")).to_csv()


def list_values(table, column):
    return [None if pd.isna(value) else value for value in table.columns[column]]


def write_boundaries(path, ids, column="GEOID"):
    gpd.GeoDataFrame({column: ids}, geometry=build_grid(len(ids), 1).array).to_crs(4326).to_file(path)
    return path.name


def build_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_workbook(sheets, number_formats=None):
    """Return an .xlsx of `sheets`, a mapping from names to rows. `number_formats` are by cell, in the first sheet."""
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    for cell, number_format in (number_formats or {}).items():
        workbook.worksheets[0][cell].number_format = number_format
    workbook.save(buffer)
    return buffer.getvalue()
