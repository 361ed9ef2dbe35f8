"""Fetch shapefiles, centers of population and the list of metro areas from the Bureau's file host."""

import zipfile
import zlib
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyogrio
from python_calamine import CalamineError

from tractline.census.downloads import Downloader, InvalidFileError
from tractline.census.geography import METRO_LIST
from tractline.paths import validate_size


def fetch_shapefile(downloads: Downloader, address: str, *, geometry: bool = True) -> gpd.GeoDataFrame:
    """Return the zipped shapefile at `address`."""
    store = partial(_store_archive, lambda path: pyogrio.read_info(path)["features"])
    path = downloads.fetch_file(address, store, "download it in a browser and name it in boundaries or within")
    return gpd.read_file(path, ignore_geometry=not geometry)


def fetch_metro_counties(downloads: Downloader) -> pd.DataFrame:
    """Return each `county` of each metropolitan or micropolitan area, with the area's `code` and `name`."""
    store = partial(_store_archive, lambda path: len(_read_metro_list(path)))
    table = _read_metro_list(downloads.fetch_file(METRO_LIST, store, "list the region's counties instead"))
    county = table["FIPS State Code"].str.zfill(2) + table["FIPS County Code"].str.zfill(3)
    return pd.DataFrame({"code": table["CBSA Code"], "name": table["CBSA Title"], "county": county})


def fetch_population_centers(downloads: Downloader, address: str, states: Collection[str]) -> gpd.GeoDataFrame:
    """Return the `geoid`, the `count` of people and the center of population of each block group of `states`."""
    path = downloads.fetch_file(address, _convert_centers, "name finer counts of your own in blocks")
    rows = pd.read_parquet(path, filters=[("state", "in", sorted(states))], partitioning=None)
    return gpd.GeoDataFrame(
        rows[["geoid", "count"]], geometry=gpd.points_from_xy(rows["x"], rows["y"]), crs="EPSG:4269"
    )


def _convert_centers(raw: Path, path: Path) -> None:
    try:
        rows = pd.read_csv(raw, dtype="str", encoding="utf-8-sig")
        geoids = rows["STATEFP"] + rows["COUNTYFP"] + rows["TRACTCE"] + rows["BLKGRPCE"]
        numbers = rows[["POPULATION", "LONGITUDE", "LATITUDE"]].astype(float).set_axis(["count", "x", "y"], axis=1)
    except ValueError, KeyError:
        raise InvalidFileError("table") from None
    numbers.assign(geoid=geoids, state=rows["STATEFP"]).dropna().to_parquet(path, index=False)


def _store_archive(count_rows: Callable[[Path], int], raw: Path, path: Path) -> None:
    """Move `raw` to `path` if it is an intact zip archive, as a workbook also is, in which `count_rows` finds rows."""
    try:
        with zipfile.ZipFile(raw) as archive:
            validate_size("the unpacked download", sum(member.file_size for member in archive.infolist()))
            is_complete = archive.testzip() is None and count_rows(raw) > 0
    except zipfile.BadZipFile, zlib.error, EOFError, ValueError, CalamineError, pyogrio.errors.DataSourceError:
        is_complete = False
    if not is_complete:
        raise InvalidFileError("zip archive" if path.suffix == ".zip" else "workbook")
    raw.replace(path)


def _read_metro_list(path: Path) -> pd.DataFrame:
    """Read the workbook without its two title rows and its footnotes."""
    columns = ["CBSA Code", "CBSA Title", "FIPS State Code", "FIPS County Code"]
    return pd.read_excel(path, skiprows=2, usecols=columns, dtype="str", engine="calamine").dropna()
