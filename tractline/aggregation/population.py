"""Estimate the share of a tract's population that lives in a part of it."""

from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from tractline.census.margins import FloatArray
from tractline.errors import TractlineError
from tractline.methods.projection import make_geometries_valid

#: A block group's people are spread over a disk around its center, whose radius is this share of the radius of a
#: disk with the mean area of the tract's block groups.
_RADIUS_SHARE = 0.5
_POINT_COUNT = 32
#: Evenly spaced points of the unit disk as complex numbers, on a spiral with the golden angle.
_UNIT_DISK = np.sqrt((np.arange(_POINT_COUNT) + 0.5) / _POINT_COUNT) * np.exp(2.39996j * np.arange(_POINT_COUNT))


@dataclass(frozen=True)
class PopulationData:
    """The data that locate people within tracts.

    Attributes:
        blocks: The user's finer geometries, with a `count`. They take precedence over the other two.
        centers: Block groups' centers of population, with `geoid` and `count`.
        target_population: The population of each target tract.
    """

    blocks: gpd.GeoDataFrame | None = None
    centers: gpd.GeoDataFrame | None = None
    target_population: FloatArray | None = None

    def compute_shares(self, tracts: gpd.GeoSeries, source: np.ndarray, shapes: np.ndarray) -> FloatArray:
        """Return the share of the people of each `tracts.iloc[source]` that is in its part in `shapes`.

        The share is NaN for a tract in which neither blocks nor centers locate anyone. `tracts` are projected.
        """
        if self.blocks is not None:
            blocks, (distinct, inverse) = self.blocks.to_crs(tracts.crs), np.unique(source, return_inverse=True)
            totals = _sum_block_counts(tracts.to_numpy()[distinct], blocks)[inverse]
            if not totals.any():
                raise TractlineError("none of the blocks has people in a divided tract. Give blocks of this region.")
            return (_sum_block_counts(shapes, blocks) / np.where(totals > 0, totals, np.nan)).clip(max=1)
        if self.centers is not None:
            return _compute_center_shares(self.centers, tracts, source, shapes)
        return np.full(len(source), np.nan)


def _compute_center_shares(
    centers: gpd.GeoDataFrame, tracts: gpd.GeoSeries, source: np.ndarray, shapes: np.ndarray
) -> FloatArray:
    tract = tracts.index.get_indexer(centers["geoid"].str[: len(tracts.index[0])])
    is_used = np.isin(tract, source) & (centers["count"] > 0).to_numpy()
    if not is_used.any():
        return np.full(len(source), np.nan)
    centers, tract, polygons = centers[is_used].to_crs(tracts.crs), tract[is_used], tracts.to_numpy()[tract[is_used]]
    radius = _RADIUS_SHARE * np.sqrt(shapely.area(polygons) / np.bincount(tract)[tract] / np.pi)
    points = (centers.geometry.x + 1j * centers.geometry.y).to_numpy()[:, None] + radius[:, None] * _UNIT_DISK
    shapely.prepare(polygons)
    is_inside = shapely.contains_xy(polygons[:, None], points.real, points.imag)
    people = is_inside * (centers["count"].to_numpy(float) / is_inside.sum(axis=1).clip(1))[:, None]
    pairs = (
        pd.Series(source, name="tract").reset_index().merge(pd.Series(tract, name="tract").reset_index(), on="tract")
    )
    part, center = pairs["index_x"].to_numpy(), pairs["index_y"].to_numpy()
    shapely.prepare(shapes)
    is_in_part = shapely.contains_xy(shapes[part, None], points.real[center], points.imag[center])
    totals = np.bincount(tract, people.sum(axis=1), len(tracts))[source]
    counts = np.bincount(part, (is_in_part * people[center]).sum(axis=1), len(source))
    return (counts / np.where(totals > 0, totals, np.nan)).clip(max=1)


def _sum_block_counts(shapes: np.ndarray, blocks: gpd.GeoDataFrame) -> FloatArray:
    """Return the total `count` of `blocks` in each of `shapes`. A polygon's count is uniform over its area."""
    blocks = blocks[blocks["count"] > 0]
    geometries = make_geometries_valid(blocks.geometry.to_numpy())
    part, block = shapely.STRtree(geometries).query(shapes, "intersects")
    shapely.prepare(shapes)
    fraction, area = np.ones(len(part)), shapely.area(geometries[block])
    is_on_border = ~shapely.contains_properly(shapes[part], geometries[block])
    is_split = is_on_border & (area > 0)
    intersections = shapely.intersection(shapes[part[is_split]], geometries[block[is_split]])
    fraction[is_split] = shapely.area(intersections) / area[is_split]
    # A point on a border is shared between the two sides.
    fraction[is_on_border & (area == 0)] = 0.5
    return np.bincount(part, fraction * blocks["count"].to_numpy(float)[block], len(shapes)).astype(float)
