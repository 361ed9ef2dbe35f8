"""Tractline: from US Census (ACS) data to validated results in DuckDB.

Slow imports are deferred until a function is called, so that the command line starts quickly.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import geopandas as gpd
    import pandas as pd

__all__ = ["get_tracts", "read"]


def get_tracts(
    variables: str | Sequence[str] | Mapping[str, str],
    vintage: int,
    *,
    state: str | Sequence[str] | None = None,
    states: str | Sequence[str] | None = None,
    counties: str | Sequence[str] | None = None,
    metro: str | None = None,
    urban_area: str | None = None,
    place: str | None = None,
    within: str | Path | None = None,
    crs: str | None = None,
    assign: Literal["point", "intersects"] = "point",
    geography: Literal["tract", "block group", "county", "place", "zcta"] = "tract",
    dollars: int | None = None,
    api_key: str | None = None,
    refresh: bool = False,
) -> gpd.GeoDataFrame:
    """Pull ACS five-year estimates with their margins and boundaries, without a project.

    Downloads are cached for the user, and shared with projects.

    Parameters
    ----------
    variables : str, sequence or mapping
        Catalog names or ACS codes, such as "median_income" or "B25077_001"; or an expression for each column name.
    vintage : int
        The last year of the five-year period.
    state, states, counties, metro, urban_area, place, within, crs, assign, geography
        The region, as the keys of the same names in a project file. `within` is the path of a file of polygons.
    dollars : int, optional
        Convert money to this year's dollars. By default it is in those of `vintage`.
    api_key : str, optional
        By default CENSUS_API_KEY, from the environment or from `.env` in the current directory. Without a key,
        detailed tables from 2018 on come from the Bureau's national files.
    refresh : bool
        Download again instead of reading the cache.

    Returns
    -------
    GeoDataFrame
        In EPSG:4326 and sorted by `geoid`: `geoid`, `name`, each variable and its 90% margin `<variable>_moe`,
        `area_km2` and `geometry`. `attrs["notes"]` lists what a project's run would note.

    Examples
    --------
    >>> get_tracts(["median_income", "pct_poverty"], vintage=2023, counties=["Bronx, NY"])  # doctest: +SKIP
    """
    import time

    from tractline.census.cache import DownloadCache
    from tractline.census.client import CensusClient
    from tractline.census.downloads import Downloader
    from tractline.cleaning.pull import build_config, pull_tracts
    from tractline.config.project import get_census_settings

    lists = {"state": state, "states": states, "counties": counties}
    region: dict[str, object] = {
        key: list(value) if isinstance(value, tuple) else value for key, value in lists.items()
    }
    region |= {"metro": metro, "urban_area": urban_area, "place": place, "within": within and str(within)}
    config = build_config(variables, vintage, dollars, region | {"crs": crs, "assign": assign, "geography": geography})
    settings = get_census_settings(Path())
    if api_key:
        settings["api_key"] = api_key.strip()
    cache = DownloadCache(fresh_after=time.time() if refresh else 0.0)
    return pull_tracts(config, CensusClient(Downloader(cache, **settings)))


def read(
    table: str, project: str | Path | None = None, *, region: str | None = None, vintage: int | None = None
) -> pd.DataFrame:
    """Read a table from a project's warehouse, or from a DuckDB file that `tractline export` wrote.

    Parameters
    ----------
    table : str
        The name of the table, such as "tracts" or "coefficients".
    project : str or Path, optional
        A project directory or an exported file. By default TRACTLINE_PROJECT, or else the current directory.
    region : str, optional
        Read only this region's rows.
    vintage : int, optional
        Read only this vintage's rows.

    Returns
    -------
    DataFrame
        A GeoDataFrame in EPSG:4326 if the rows are tracts or have geometry.
    """
    from tractline.config.project import WAREHOUSE_FILE, find_project
    from tractline.errors import TractlineError
    from tractline.warehouse.connection import build_partition_filter, get_table, open_warehouse
    from tractline.warehouse.frames import read_table_frame

    path = Path(project).expanduser() if project else None
    if path and not path.exists():
        raise TractlineError(f"There is no {path}. Pass a project directory or an exported DuckDB file.")
    if path is None or path.is_dir() or path.suffix == ".toml":
        path = find_project(path) / WAREHOUSE_FILE
    with open_warehouse(path) as connection:
        return read_table_frame(connection, get_table(table), build_partition_filter(connection, region, vintage))
