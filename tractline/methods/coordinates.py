"""Check that coordinates are possible in the coordinate system that they are labeled with."""

from functools import lru_cache

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pyproj import CRS, Transformer

from tractline.errors import TractlineError

WGS84 = CRS.from_epsg(4326)
#: The name of the coordinate systems that Tractline builds. Their origin may lie within the data.
DEFAULT_CRS_NAME = "Tractline default"
#: Nobody resides south of this latitude. Swapping the axes of any location in the United States gives a lower one.
MIN_LATITUDE = -60
#: How far outside its area of use a coordinate system is still plausible, in degrees.
_AREA_MARGIN_DEGREES = 1
#: About 1 m: the least plausible size of the median polygon, or of a whole set of points.
_MIN_SIZE_DEGREES = 9e-6


@lru_cache(maxsize=16)
def get_transformer(source: CRS, target: CRS) -> Transformer:
    return Transformer.from_crs(source, target, always_xy=True)


def is_near_wgs84(crs: CRS) -> bool:
    """Return whether coordinates in `crs` are within a few meters of the WGS 84 longitude and latitude."""
    return crs.is_geographic and crs.name in ("WGS 84", "NAD83")


def sample_locations(geometry: gpd.GeoSeries) -> np.ndarray:
    """Return the longitude and latitude of bounding box corners of `geometry`, at most one per half-degree cell."""
    degrees = _convert_to_degrees(_get_corners(geometry), geometry.crs)
    return degrees[~pd.DataFrame(np.floor(2 * degrees)).duplicated().to_numpy()]


def is_mislabeled_degrees(geometry: gpd.GeoSeries) -> bool:
    """Return whether `geometry` has a CRS in meters or feet, but only coordinates in the range of degrees."""
    crs, extent = geometry.crs, np.abs(geometry.total_bounds)
    if not crs.is_projected or crs.name == DEFAULT_CRS_NAME or crs.axis_info[0].unit_conversion_factor > 1:
        return False
    return bool((extent <= [360, 90, 360, 90]).all() or (extent <= [90, 180, 90, 180]).all())


def validate_coordinates(geometry: gpd.GeoSeries) -> None:
    """Raise if the coordinates of `geometry` are not in the units of its CRS, or if x and y are swapped."""
    crs, corners = geometry.crs, _get_corners(geometry)
    if crs is None:
        raise TractlineError("the geometry has no coordinate system. Set one first.")
    if not len(corners):
        return
    if is_mislabeled_degrees(geometry):
        raise TractlineError(
            f"its coordinates, such as {_format_point(corners[0])}, are degrees, but its coordinate system is "
            f'"{crs.name}". Set crs = "EPSG:4326".'
        )
    degrees = _convert_to_degrees(corners, crs)
    is_invalid = ~((np.abs(degrees) <= [360, 90]).all(axis=1) & (degrees[:, 1] >= MIN_LATITUDE))
    if is_invalid.any():
        point = degrees[is_invalid][0]
        if (np.abs(point) <= [90, 180]).all():
            raise TractlineError(
                f"its coordinates have longitude {point[0]:g} and latitude {point[1]:g}, which is "
                f"{'out of range' if abs(point[1]) > 90 else 'in the Antarctic'}. Swap them: longitude comes first."
            )
        raise TractlineError(
            f'its coordinates cannot be in "{crs.name}": one is {_format_point(corners[is_invalid][0])}. Check its crs.'
        )
    # Mislabeled degrees that were then reprojected shrink a tract to about a centimeter.
    sizes = np.hypot(*(degrees[1::2] - degrees[::2]).T)
    if 0 < (np.median(sizes) or np.ptp(degrees, axis=0).max()) < _MIN_SIZE_DEGREES:
        raise TractlineError(
            "its geometries span less than a meter, as if degrees were labeled as meters or feet and then "
            'reprojected. Use the original coordinates, with crs = "EPSG:4326".'
        )
    center = np.median(corners, axis=0)
    if crs.is_projected and not _is_in_area_of_use(center, crs) and _is_in_area_of_use(center[::-1], crs):
        raise TractlineError(
            f'its coordinates, around {_format_point(center)}, are within the area of "{crs.name}" only with x and y '
            "swapped. Put the easting first, or check its crs."
        )


def _get_corners(geometry: gpd.GeoSeries) -> np.ndarray:
    """Return the lower left and upper right corner of the bounding box of each non-empty geometry."""
    corners = shapely.bounds(geometry.to_numpy()).reshape(-1, 2)
    return corners[~np.isnan(corners).any(axis=1)]


def _convert_to_degrees(points: np.ndarray, crs: CRS) -> np.ndarray:
    if is_near_wgs84(crs):
        return points
    return np.column_stack(get_transformer(crs, WGS84).transform(*points.T.tolist()))


def _is_in_area_of_use(point: np.ndarray, crs: CRS) -> bool:
    if crs.area_of_use is None:
        return True
    west, south, east, north = np.add(crs.area_of_use.bounds, _AREA_MARGIN_DEGREES * np.array([-1, -1, 1, 1]))
    longitude, latitude = get_transformer(crs, WGS84).transform(*point.tolist())
    width = east - west if east > west else east - west + 360
    return bool(south <= latitude <= north and (longitude - west) % 360 <= width)


def _format_point(point: np.ndarray) -> str:
    return f"({point[0]:.8g}, {point[1]:.8g})"
