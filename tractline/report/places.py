"""The names of the larger places on a map.

places.csv is an extract of GeoNames (https://www.geonames.org, CC BY 4.0): the populated places of the United States
and Puerto Rico in `cities5000`, largest first. docs/extract_places.py writes it.
"""

from functools import cache
from importlib.resources import files

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from tractline.methods.coordinates import WGS84, get_transformer
from tractline.report.map_geometry import MapGrid

MAX_PLACES = 1000


def list_places(geometry: gpd.GeoSeries, grid: MapGrid) -> list[tuple[str, int, int]]:
    """Return the name and grid coordinates of the places inside `geometry`, largest first.

    `geometry` is in degrees. If it has only points, their convex hull is used.
    """
    (names, longitudes, latitudes), (west, south, east, north) = _load_places(), geometry.total_bounds
    rows = np.flatnonzero((longitudes >= west) & (longitudes <= east) & (latitudes >= south) & (latitudes <= north))
    if not rows.size:
        return []
    coordinates = np.column_stack(get_transformer(WGS84, grid.crs).transform(longitudes[rows], latitudes[rows]))
    has_polygons = shapely.area(grid.geometries).any()
    region = grid.geometries if has_polygons else [shapely.convex_hull(shapely.geometrycollections(grid.geometries))]
    _, indices = shapely.STRtree(shapely.points(coordinates)).query(region, "intersects")
    indices = np.unique(indices)[:MAX_PLACES]
    points = grid.quantize_coordinates(coordinates[indices]).tolist()
    return [(name, x, y) for name, (x, y) in zip(names[rows[indices]], points, strict=True)]


@cache
def _load_places() -> list[np.ndarray]:
    """Return the names, longitudes and latitudes."""
    with files(__package__).joinpath("places.csv").open("rb") as file:
        places = pd.read_csv(file, comment="#", keep_default_na=False)
    return [places[column].to_numpy() for column in ("name", "longitude", "latitude")]
