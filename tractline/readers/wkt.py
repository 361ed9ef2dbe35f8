"""Convert a column of well-known text (WKT), as open data portals export it, to geometry."""

import geopandas as gpd
import pandas as pd
import shapely

#: The name of the geometry column that is parsed from WKT.
WKT_GEOMETRY = "wkt:geometry"
_SRID = r"(?i)^\s*SRID=(\d+);"
_POLYGON, _POINT = (rf"(?i)\s*(?:SRID=\d+;)?(?:MULTI)?{name}\s*Z?M?\s*\(" for name in ("POLYGON", "POINT"))
_SAMPLE_ROWS = 100


def parse_wkt_column(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a GeoDataFrame if `frame` has a column of WKT polygons, or else of points. An invalid cell is null."""
    head = frame.head(_SAMPLE_ROWS).select_dtypes("str")
    if head.empty or frame.columns.has_duplicates:
        return frame
    # The cells are matched together, because a call for each column takes seconds in a table of thousands.
    cells = pd.Series(head.to_numpy().ravel("F"), head.columns.repeat(len(head)), "str")
    cells = cells[cells.str.endswith(")")]
    for pattern in (_POLYGON, _POINT):
        if len(names := cells.index[cells.str.match(pattern)]):
            name = names[0]
            geometry = _parse_geometry(frame[name])
            columns = frame.drop(columns=name) if pattern == _POLYGON else frame
            return gpd.GeoDataFrame(pd.concat([columns, geometry.rename(WKT_GEOMETRY)], axis=1), geometry=WKT_GEOMETRY)
    return frame


def _parse_geometry(cells: pd.Series) -> gpd.GeoSeries:
    """Return the geometries, in the system of their SRID, or in EPSG:4326 if they are degrees in the Americas."""
    texts = cells.str.replace(_SRID, "", regex=True).to_numpy(object, na_value=None)
    geometry = gpd.GeoSeries(shapely.from_wkt(texts, on_invalid="ignore"), cells.index)
    if len(srids := cells.str[:20].str.extract(_SRID)[0].dropna().unique()) == 1:
        return geometry.set_crs(int(srids[0]))
    bounds = geometry.bounds.dropna()
    is_degrees = bounds["minx"].between(-180, -60).all() and bounds["miny"].between(-15, 72).all()
    return geometry.set_crs("EPSG:4326") if is_degrees else geometry
