"""Convert polygons and points to valid two-dimensional geometries in EPSG:4326."""

import re
from collections.abc import Sequence

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from tractline.errors import TractlineError, prefix_errors
from tractline.methods.coordinates import is_mislabeled_degrees, validate_coordinates
from tractline.methods.projection import parse_crs
from tractline.readers.identifiers import require_column

#: About 3 m, which covers rounded coordinates and the shift between NAD83 and WGS84.
_TOLERANCE_DEGREES = 3e-5


def to_wgs84(geometry: gpd.GeoSeries, crs: str | None) -> gpd.GeoSeries:
    """Return `geometry` in EPSG:4326. `crs` applies if it has no usable coordinate system, or mislabeled degrees."""
    source = geometry.crs
    if source is None or not (source.is_geographic or source.is_projected or source.is_compound):
        if not crs:
            in_range = (np.abs(geometry.total_bounds) <= [180, 90, 180, 90]).all()
            example = '"EPSG:4326" for longitude and latitude' if in_range else '"EPSG:2272"'
            raise TractlineError(f"it states no coordinate system. Give it in the region, as in crs = {example}.")
        geometry = geometry.set_crs(parse_crs(crs), allow_override=True)
    elif crs and is_mislabeled_degrees(geometry):
        geometry = geometry.set_crs(parse_crs(crs), allow_override=True)
    validate_coordinates(geometry)
    geometry = geometry.mask(geometry.is_empty)
    is_2d = (shapely.get_coordinate_dimension(geometry.to_numpy()) <= 2).all()
    degrees = (geometry if is_2d else geometry.force_2d()).to_crs("EPSG:4326")
    return _unwrap_longitudes(degrees) if geometry.crs.is_projected else degrees


def _unwrap_longitudes(degrees: gpd.GeoSeries) -> gpd.GeoSeries:
    """Give negative longitudes to the geometries that cross the antimeridian, so that they do not circle the globe."""
    shapes = degrees.to_numpy().copy()
    west, _, east, _ = shapely.bounds(shapes).T
    crosses = (west < -90) & (east > 90)
    shapes[crosses] = shapely.transform(shapes[crosses], lambda x, y: (x - 360 * (x > 0), y), interleaved=False)
    return gpd.GeoSeries(shapes, degrees.index, degrees.crs, name=degrees.name)


def build_points(frame: pd.DataFrame, names: Sequence[str], crs: str | None) -> gpd.GeoSeries:
    """Return points from the columns `names`, x first. Columns named as longitude and latitude need no `crs`."""
    axes = []
    for name in names:
        column = require_column(frame, name, "coordinates")
        if not pd.api.types.is_numeric_dtype(frame[column]):
            raise TractlineError(f'the coordinates in "{name}" must all be numbers.')
        axes.append(frame[column].astype(float))
    is_latitude = [bool(re.search(r"(^|[^a-z]|intpt)lat", name.lower())) for name in names]
    is_second_longitude = re.search(r"(^|[^a-z]|intpt)(lon|lng|long|longitude)($|[^a-z])", names[1].lower())
    if is_latitude[0] or is_second_longitude:
        raise TractlineError(f'longitude comes first. Write coordinates = ["{names[1]}", "{names[0]}"].')
    if is_latitude[1] and crs and not parse_crs(crs).is_geographic and not (axes[1].abs() > 90).any():
        hint = "To measure in that, set projection instead."
        raise TractlineError(f'"{names[1]}" holds degrees, but crs is "{crs}". {hint}')
    points = gpd.GeoSeries.from_xy(*axes).where(axes[0].notna() & axes[1].notna())
    with prefix_errors(f'coordinates = ["{names[0]}", "{names[1]}"]'):
        return to_wgs84(points, crs or ("EPSG:4326" if is_latitude[1] else None))


def find_conflicts(left: gpd.array.GeometryArray, right: gpd.array.GeometryArray) -> np.ndarray:
    """Return a mask of the pairs whose Hausdorff distance exceeds `_TOLERANCE_DEGREES`."""
    # The distance is quadratic in the vertex count, so skip the pairs that match vertex by vertex.
    differs = ~shapely.equals_exact(left, right, _TOLERANCE_DEGREES)
    differs[differs] = shapely.hausdorff_distance(left[differs], right[differs]) > _TOLERANCE_DEGREES
    return differs


def repair_geometries(geometry: gpd.GeoSeries) -> tuple[gpd.GeoSeries, pd.Index]:
    """Return valid geometries, all polygons or all points, and the index of the repaired rows."""
    dimensions = set(shapely.get_dimensions(geometry.dropna().to_numpy()))
    if 1 in dimensions or len(dimensions) > 1:
        raise TractlineError("the shapes must be all polygons or all points, with no lines.")
    invalid = geometry.notna() & ~geometry.is_valid
    valid = geometry.copy()
    valid[invalid] = geometry[invalid].make_valid(method="structure", keep_collapsed=False)
    return valid.mask(valid.is_empty), geometry.index[invalid]
