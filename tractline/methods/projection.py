"""Projections, and the distances and areas measured in them."""

from collections.abc import Iterator
from functools import lru_cache

import geopandas as gpd
import numpy as np
import shapely
from pyproj import CRS, Geod
from pyproj.exceptions import CRSError

from tractline.errors import TractlineError
from tractline.methods.coordinates import (
    DEFAULT_CRS_NAME,
    WGS84,
    get_transformer,
    is_near_wgs84,
    sample_locations,
    validate_coordinates,
)

#: The largest accepted relative difference between a projected distance and the geodesic one.
MAX_DISTORTION = 0.04

_GEOD = Geod(ellps="WGS84")
_METERS_PER_DEGREE = 111_320
#: The length of the geodesics that measure a projection's local scale.
_STEP_M = 1000.0
#: An oblique conformal conic projection, fitted to minimize the largest scale error over the states and Puerto Rico.
_NATIONAL_PROJECTION = "+proj=ob_tran +o_proj=lcc +lon_0=-128.9 +o_lat_p=-9 +o_lon_p=32 +lat_1=-48.7 +k_0=0.9645"
#: A reference point farther than this from every row is checked for swapped axes and a missing sign.
_FAR_KM = 200


def parse_crs(text: str) -> CRS:
    try:
        return CRS.from_user_input(text)
    except CRSError:
        raise TractlineError(f'unknown coordinate system "{text}". Write it like "EPSG:2272".') from None


def project_geometries(geometry: gpd.GeoSeries) -> gpd.GeoSeries:
    """Return `geometry` in an equal-area CRS in meters that is centered on it."""
    validate_coordinates(geometry)
    return geometry.to_crs(_build_centered_crs(geometry))


def project_for_distances(geometry: gpd.GeoSeries, projection: str | None = None) -> gpd.GeoSeries:
    """Return `geometry` in `projection`, or by default in a CRS in meters that is within `MAX_DISTORTION` on it.

    A geographic `projection` is accepted for ranking neighbors; `get_meter_length` rejects it. If no default is
    within the bound, contiguity can still be computed, and `compute_centroids` raises.
    """
    validate_coordinates(geometry)
    locations = sample_locations(geometry)
    if not projection:
        candidates = _iter_default_crs(geometry, locations)
        crs = next((crs for crs in candidates if _compute_distortion(crs, locations) <= MAX_DISTORTION), None)
        return geometry.to_crs(crs or _build_centered_crs(geometry))
    crs = parse_crs(projection)
    if not (crs.is_projected or crs.is_geographic):
        raise TractlineError(f'projection "{projection}" is a {crs.type_name}, not a map projection. Choose another.')
    if crs.is_projected and crs.name != DEFAULT_CRS_NAME:
        distortion = _compute_distortion(crs, locations)
        if np.isinf(distortion):
            raise TractlineError(f'the region lies outside the projection "{projection}". Choose another.')
        if distortion > MAX_DISTORTION:
            raise TractlineError(
                f'projection "{projection}" distorts distances in the region by up to {distortion:.1%}, and the limit '
                f"is {MAX_DISTORTION:.0%}. Remove projection to use the default, or choose one made for the region."
            )
    return geometry.to_crs(crs)


def make_geometries_valid(shapes: np.ndarray) -> np.ndarray:
    """Repair the invalid `shapes`. Projection can make a valid polygon self-intersect."""
    result, invalid = shapes.copy(), ~shapely.is_valid(shapes) & ~shapely.is_missing(shapes)
    result[invalid] = shapely.make_valid(result[invalid], method="structure", keep_collapsed=False)
    return result


def compute_centroids(geometries: gpd.GeoSeries) -> np.ndarray:
    """Return the coordinates of each geometry's centroid, between which distances are measured."""
    shapes = geometries.to_numpy()
    centroids = shapely.centroid(shapes) if shapely.get_type_id(shapes).any() else shapes
    if geometries.crs is not None and geometries.crs.name == DEFAULT_CRS_NAME:
        locations = sample_locations(gpd.GeoSeries(centroids, crs=geometries.crs))
        # The margin covers the difference between these locations and those for which the CRS was selected.
        if (distortion := _compute_distortion(geometries.crs, locations)) > MAX_DISTORTION + 0.005:
            raise TractlineError(
                f"the region is too large for the default projection, which distorts its distances by up to "
                f"{distortion:.0%}. Split it, check for rows with wrong coordinates, or set projection."
            )
    return shapely.get_coordinates(centroids)


def get_meter_length(crs: CRS) -> float:
    """Return the length of a meter in the units of `crs`. Raise if they are degrees."""
    if crs.is_geographic:
        raise TractlineError(
            f'projection "{crs.name}" is in degrees, in which distances cannot be measured. Remove projection.'
        )
    return 1 / crs.axis_info[0].unit_conversion_factor


def estimate_meter_length(crs: CRS) -> float:
    """Return `get_meter_length`, or for a geographic `crs` the degrees of latitude in a meter. For tolerances only."""
    return 1 / _METERS_PER_DEGREE if crs.is_geographic else get_meter_length(crs)


def compute_area_km2(geometry: gpd.GeoSeries) -> np.ndarray:
    """Return the area of each polygon; NaN for a point."""
    return (project_geometries(geometry).area / 1e6).where(lambda area: area > 0).to_numpy()


def compute_distance_km(geometry: gpd.GeoSeries, longitude: float, latitude: float) -> np.ndarray:
    """Return the geodesic distance from a point to each centroid; NaN where there is no geometry.

    Raise if the point is far from every centroid, but would be near one with its axes swapped or a sign changed.
    """
    centroids = project_geometries(geometry).centroid.to_crs(WGS84)
    x, y = centroids.x.to_numpy(), centroids.y.to_numpy()

    def measure_from(point: tuple[float, float]) -> np.ndarray:
        return _GEOD.inv(np.full_like(x, point[0]), np.full_like(y, point[1]), x, y)[2] / 1000

    distances = measure_from((longitude, latitude))
    if (nearest := np.fmin.reduce(distances)) > _FAR_KM:
        for point in [(latitude, longitude), (-longitude, latitude), (-latitude, longitude)]:
            if np.fmin.reduce(measure_from(point)) < min(nearest / 10, _FAR_KM):
                raise TractlineError(
                    f"[{longitude}, {latitude}] is {nearest:,.0f} km from the nearest row. Did you mean "
                    f"[{point[0]}, {point[1]}]? Longitude comes first and is negative in the west, in the data too."
                )
    return distances


def _compute_distortion(crs: CRS, locations: np.ndarray) -> float:
    """Return the largest relative error of distances in `crs`: around each of `locations`, and from the first."""
    if not len(locations):
        return 0.0
    transformer, meter = get_transformer(WGS84, crs), get_meter_length(crs)
    longitudes, latitudes = np.tile(locations, (3, 1)).T
    azimuths, steps = np.repeat([[0, 0, 90], [0, _STEP_M, _STEP_M]], len(locations), axis=1)
    ends = _GEOD.fwd(longitudes, latitudes, azimuths, steps)[:2]
    projected = np.column_stack(transformer.transform(*ends)) / meter
    if not np.isfinite(projected).all():
        return np.inf
    origins, north, east = np.split(projected, 3)
    # The singular values of the Jacobian are the least and greatest scale in any direction (Tissot's indicatrix).
    scales = np.linalg.svdvals(np.stack([north - origins, east - origins], axis=1) / _STEP_M)
    # Long distances reveal a cut of the projection through the region.
    geodesic = _GEOD.inv(*np.broadcast_to(locations[0], locations.shape).T.tolist(), *locations.T.tolist())[2]
    is_distant = np.greater(geodesic, _STEP_M)
    ratios = np.hypot(*(origins - origins[0]).T)[is_distant] / np.array(geodesic)[is_distant]
    return float(np.abs(np.r_[scales.ravel(), ratios] - 1).max())


def _iter_default_crs(geometry: gpd.GeoSeries, locations: np.ndarray) -> Iterator[CRS]:
    """Yield the candidates for the default CRS, in order of preference."""
    yield (centered := _build_centered_crs(geometry))
    points = shapely.multipoints(np.column_stack(get_transformer(WGS84, centered).transform(*locations.T)))
    center = shapely.centroid(shapely.minimum_bounding_circle(points))
    if not center.is_empty:
        yield _build_azimuthal_crs(*get_transformer(centered, WGS84).transform(center.x, center.y))
    yield _build_default_crs(_NATIONAL_PROJECTION)


def _build_centered_crs(geometry: gpd.GeoSeries) -> CRS:
    degrees = geometry if is_near_wgs84(geometry.crs) else geometry.to_crs(WGS84)
    corners = degrees.bounds[["minx", "miny"]]
    # Unwrap the longitudes around their circular mean, because a region may cross the antimeridian.
    mean = np.angle(np.nansum(np.exp(1j * np.radians(corners["minx"].to_numpy()))), deg=True)
    longitudes = corners["minx"] - 360 * ((corners["minx"] - mean) / 360).round()
    return _build_azimuthal_crs(longitudes.median(), corners["miny"].median())


def _build_azimuthal_crs(longitude: float, latitude: float) -> CRS:
    return _build_default_crs(f"+proj=laea +lon_0={np.round(longitude, 1)} +lat_0={np.round(latitude, 1)}")


@lru_cache(maxsize=64)
def _build_default_crs(definition: str) -> CRS:
    crs = CRS.from_proj4(f"{definition} +datum=WGS84 +units=m")
    return CRS.from_json_dict(crs.to_json_dict() | {"name": DEFAULT_CRS_NAME})
