"""Normalize the Bureau's boundary files, whose columns and county codes differ by vintage."""

import re

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from tractline.census.county_changes import COUNTY_CHANGES_SINCE_2000
from tractline.census.geoids import build_geoids

#: The km2 in one unit of each column: a square meter, or in 2010 a square mile.
_AREA_COLUMNS = dict.fromkeys(["ALAND", "ALAND00", "ALAND10", "ALAND20"], 1e-6) | {"CENSUSAREA": 2.589988110336}
#: Half the width, in degrees, of the widest sliver between two generalized versions of one boundary: about 50 m.
_SLIVER_TOLERANCE = 0.0005


def normalize_boundaries(shapes: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Return `geoid`, `name`, `land_km2` and a two-dimensional `geometry` in EPSG:4326 from a file of any vintage."""
    # Some files suffix their columns with the census year.
    shapes = shapes.rename(columns=lambda name: re.sub(r"^(GEOID|NAME)[12]0$", r"\1", name))
    geoids = shapes["GEOID"] if "GEOID" in shapes else build_geoids(shapes)
    # The files of 2000 state no coordinate system, and have one row for each polygon of a tract.
    geometry = (shapes.geometry if shapes.crs else shapes.geometry.set_crs("EPSG:4269")).force_2d()
    columns = {"geoid": geoids, "name": shapes.get("NAME"), "land_km2": get_land_km2(shapes)}
    return _dissolve_duplicates(gpd.GeoDataFrame(columns, geometry=geometry)).to_crs("EPSG:4326")


def get_land_km2(shapes: pd.DataFrame) -> np.ndarray:
    """Return the land area from the Bureau's column for it, or NaN if `shapes` has none."""
    for column in shapes.columns:
        if unit := _AREA_COLUMNS.get(column.upper()):
            return pd.to_numeric(shapes[column], errors="coerce").to_numpy(float, na_value=np.nan) * unit
    return np.full(len(shapes), np.nan)


def apply_county_changes(tracts: gpd.GeoDataFrame, counties: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Return the `tracts` of 2000 as the 2009 ACS tabulates them, given the `counties` of 2010.

    A tract keeps its six digits under the code of its county of 2009, and is split where a county line crosses it.
    See "2009 Geography Changes" in the Bureau's ACS technical documentation.
    """
    rows = []
    for geoid, geometry in zip(tracts["geoid"], tracts.make_valid(), strict=True):
        for county, former_counties in COUNTY_CHANGES_SINCE_2000.items():
            if geoid.startswith(former_counties):
                boundary = counties.geometry[counties["geoid"] == county].make_valid().union_all()
                inside, outside = (geometry & boundary).buffer(0), geometry - boundary
                if _is_sliver(inside):
                    continue
                if _is_sliver(outside):
                    geoid = county + geoid[5:]
                else:
                    rows.append((county + geoid[5:], inside))
                    geometry = outside
        rows.append((geoid, geometry))
    parts = gpd.GeoDataFrame(rows, columns=["geoid", "geometry"], crs=tracts.crs)
    return _dissolve_duplicates(parts).assign(land_km2=np.nan)


def _is_sliver(geometry: shapely.Geometry) -> bool:
    return geometry.buffer(-_SLIVER_TOLERANCE).is_empty


def _dissolve_duplicates(shapes: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    if shapes["geoid"].is_unique:
        return shapes
    return shapes.set_geometry(shapes.make_valid()).dissolve("geoid", as_index=False)
