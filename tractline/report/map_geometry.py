"""The projection, simplification and integer encoding of a page's boundaries."""

from typing import Any

import geopandas as gpd
import numpy as np
import shapely

from tractline.methods.projection import project_geometries

#: Coordinates are quantized to integers, with this many steps along the longer side of the map.
_GRID_SIZE = 100_000
#: A map of more tracts than this gets a larger simplification tolerance.
_MAX_DETAILED_TRACTS = 8000
#: The populated extent omits the least dense tracts with this share of the population.
_SPARSE_SHARE = 0.04
#: It also omits this share of the population on each side, which excludes distant islands.
_EDGE_SHARE = 0.012
#: A side of the full extent is moved only by more than this share of its length.
_MIN_CROP = 0.3


class MapGrid:
    """An integer grid over the projected bounds of `geometry`."""

    def __init__(self, geometry: gpd.GeoSeries) -> None:
        projected = project_geometries(geometry)
        self.crs, self.geometries = projected.crs, projected.to_numpy()
        bounds = shapely.total_bounds(self.geometries)
        self._origin, lengths = bounds[:2], bounds[2:] - bounds[:2]
        #: The side of a grid cell, in meters.
        self.step = (lengths.max() or 1) / _GRID_SIZE
        self.size = lengths / self.step

    def quantize_coordinates(self, coordinates: np.ndarray) -> np.ndarray:
        return np.rint((coordinates - self._origin) / self.step).astype(int)

    def encode_geometries(self, geometries: np.ndarray) -> dict[str, Any]:
        """Return the centers and simplified rings of the projected `geometries`, for `decodeBoundaries`."""
        centers = shapely.get_coordinates(shapely.point_on_surface(geometries))
        # The tolerance is proportional to each polygon's size, so that small urban tracts keep their detail.
        relative_tolerance = 0.06 if len(self.geometries) > _MAX_DETAILED_TRACTS else 0.01
        tolerances = np.minimum(np.sqrt(shapely.area(geometries)) * relative_tolerance, _GRID_SIZE * self.step / 5000)
        # Preserving topology takes seven times as long. Without it, a polygon narrower than its tolerance collapses.
        simplified = shapely.simplify(geometries, tolerances, preserve_topology=False)
        simplified = shapely.orient_polygons(np.where(shapely.is_empty(simplified), geometries, simplified))
        polygons, polygon_rows = shapely.get_parts(simplified, return_index=True)
        rings, ring_polygons = shapely.get_rings(polygons, return_index=True)
        vertices = self.quantize_coordinates(shapely.get_coordinates(rings))
        return {
            "centers": self.quantize_coordinates(centers).ravel().tolist(),
            # Deltas between consecutive vertices are small integers, which compress well.
            "deltas": np.diff(vertices, axis=0, prepend=0).ravel().tolist(),
            "lengths": shapely.get_num_coordinates(rings).tolist(),
            "ring_rows": polygon_rows[ring_polygons].tolist(),
        }

    def compute_populated_extent(self, populations: np.ndarray | None) -> list[float]:
        """Return the left, bottom, right and top of most of the population; without `populations`, of the grid."""
        full, areas = np.r_[0, 0, self.size], shapely.area(self.geometries)
        if populations is None or not populations.sum() or not areas.all():
            return full.tolist()
        order = np.argsort(populations / areas, kind="stable")
        is_kept = np.zeros(len(order), dtype=bool)
        is_kept[order] = np.cumsum(populations[order]) > _SPARSE_SHARE * populations.sum()
        bounds = (shapely.bounds(self.geometries[is_kept]) - np.tile(self._origin, 2)) / self.step
        shares = [_EDGE_SHARE, _EDGE_SHARE, 1 - _EDGE_SHARE, 1 - _EDGE_SHARE]
        quantiles = np.quantile(bounds, shares, axis=0, weights=populations[is_kept], method="inverted_cdf")
        extent = quantiles.diagonal()
        extent = extent + 0.06 * (extent[2:] - extent[:2]).max() * np.array([-1, -1, 1, 1])
        crops = (extent - full) * [1, 1, -1, -1]
        return np.where(crops > _MIN_CROP * np.tile(extent[2:] - extent[:2], 2), extent, full).tolist()
