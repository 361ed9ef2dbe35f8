"""Spatial H: segregation among the neighborhoods of the tracts, at several radii."""

from collections.abc import Sequence
from functools import partial

import geopandas as gpd
import numpy as np
from scipy.spatial import KDTree

from tractline.census.margins import FloatArray
from tractline.methods import neighborhoods
from tractline.methods.projection import compute_centroids, get_meter_length
from tractline.methods.segregation.counts import compute_shares
from tractline.methods.segregation.evenness import Value, compute_entropy, divide_by_entropy

_KERNEL = neighborhoods.Kernel("bisquare", adaptive=False)


def compute_centroids_km(geometries: gpd.GeoSeries) -> FloatArray:
    return compute_centroids(geometries) / (1000 * get_meter_length(geometries.crs))


def compute_spatial_h(counts: FloatArray, points: FloatArray, radii: Sequence[float]) -> list[Value]:
    """Return H per radius, with the kernel (1 - (d / radius)^2)^2 (Reardon and O'Sullivan 2004)."""
    if len(points) ** 2 > neighborhoods.MAX_PAIR_COUNT:
        sample = points[:: len(points) // 500 + 1]
        sizes = KDTree(points).query_ball_point(sample, max(radii), return_length=True)
        neighborhoods.validate_pair_count(sizes.mean() * len(points), "Lower radii_km.")
    search, people = neighborhoods.Neighborhoods(points), compute_shares(counts.sum(axis=-1))
    columns = np.ascontiguousarray(np.moveaxis(counts, -2, 0).reshape(len(points), -1))

    def sum_entropy(radius: float, rows: np.ndarray) -> Value:
        block = search.compute_weights(rows, _KERNEL, radius)
        sums = block.weights @ neighborhoods.select_block_rows(columns, block)
        smoothed = sums.reshape(len(rows), *counts.shape[:-2], -1)
        return np.einsum("...i,i...->...", people[..., rows], compute_entropy(smoothed))

    entropies = (sum(search.map_indices(partial(sum_entropy, radius))) for radius in radii)
    return [1 - divide_by_entropy(entropy, counts) for entropy in entropies]
