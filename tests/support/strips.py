"""Two vintages of rectangular tracts: one is unchanged, one is split, and two are merged."""

import geopandas as gpd
import shapely


def build_strips(**intervals):
    """Return rectangles 1 km high, each between two x coordinates in km. A leading _ is dropped from its name."""
    boxes = [shapely.box(500_000 + 1000 * a, 4_000_000, 500_000 + 1000 * b, 4_001_000) for a, b in intervals.values()]
    return gpd.GeoSeries(boxes, [name.lstrip("_") for name in intervals], "EPSG:32618")


OLD = build_strips(a=(0, 1), b=(1, 3), c=(3, 4), d=(4, 5))
NEW = build_strips(a=(0, 1.03), b1=(1.03, 1.5), b2=(1.5, 3), cd=(3, 5))
