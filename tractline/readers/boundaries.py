"""Read the geometry files that a region names in `boundaries` and `within`."""

from pathlib import Path

import geopandas as gpd
import pandas as pd
import shapely

from tractline.census.boundary_files import get_land_km2
from tractline.config.regions import Region
from tractline.errors import TractlineError, prefix_errors
from tractline.paths import read_files
from tractline.readers.formats import open_tables
from tractline.readers.geometry import repair_geometries, to_wgs84
from tractline.readers.identifiers import read_identifiers, validate_unique_ids


def read_user_boundaries(directory: Path, region: Region, vintage: int) -> gpd.GeoDataFrame:
    """Return `geoid`, `land_km2` and `geometry` from the region's `boundaries`."""

    def read_file(path: Path) -> gpd.GeoDataFrame:
        shapes = _read_shapes(path)
        ids = read_identifiers(shapes, region.id, are_geoids=region.from_acs).ids
        geometry = to_wgs84(shapes.geometry, region.crs)
        return gpd.GeoDataFrame({"geoid": ids, "land_km2": get_land_km2(shapes)}, geometry=geometry.array)

    with prefix_errors("boundaries"):
        parts = read_files(directory, region.boundaries or "", vintage, read_file)
    boundaries = pd.concat(parts, ignore_index=True).dropna(subset="geoid")
    with prefix_errors(region.boundaries or ""):
        validate_unique_ids(boundaries["geoid"])
    return boundaries


def read_polygon(directory: Path, region: Region, vintage: int) -> shapely.Geometry:
    """Return the union of the geometries in the region's `within`, in EPSG:4326."""

    def read_file(path: Path) -> shapely.Geometry:
        geometry, _ = repair_geometries(to_wgs84(_read_shapes(path).geometry, region.crs))
        if region.assign == "point" and not shapely.area(geometry.dropna().to_numpy()).any():
            raise TractlineError('it has no polygons. For the rows that hold points, set assign = "intersects".')
        return geometry.union_all()

    with prefix_errors("within"):
        return shapely.union_all(read_files(directory, region.within or "", vintage, read_file))


def _read_shapes(path: Path) -> gpd.GeoDataFrame:
    shapes = open_tables(path, lambda cells: True)[0].frame
    if not isinstance(shapes, gpd.GeoDataFrame):
        raise TractlineError("it has no geometry. For points in two columns, use coordinates.")
    return shapes
