"""Areas with margins beside tobler, which has none: overlapping buffers, and counties that cut tracts."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from benchmarks.harness import Row, get_data_directory, measure_cpu_seconds
from tractline.aggregation.allocation import group_tracts
from tractline.aggregation.estimates import VintageEstimates, aggregate_variables
from tractline.aggregation.polygons import build_polygon_set
from tractline.census.margins import Estimate
from tractline.methods.dissolve import union_shapes

NAMES = {f"v{index}": f"v{index}" for index in range(20)}
COUNTS, AVERAGES = list(NAMES)[:10], list(NAMES)[10:]


def run_benchmark():
    data = get_data_directory()
    tracts = gpd.read_parquet(data / "acs/new_york_city/boundaries_2020.parquet").set_index("GEOID")
    stations = pd.read_csv(data / "published/nyc_districts/subway_stations.csv")
    points = gpd.GeoDataFrame(geometry=gpd.points_from_xy(stations["longitude"], stations["latitude"]), crs=4326)
    yield benchmark_buffers(tracts, points)
    counties = gpd.read_file(data / "acs/boundaries/cb_2015_us_county_20m.zip").set_index("GEOID")[["geometry"]]
    states = gpd.read_parquet(data / "acs/boundaries/tracts_2020s_ca_tx_ny_fl_il_wa.parquet").set_index("GEOID")
    yield benchmark_polygons("Six states", states[["geometry"]], counties)
    nation = pd.read_parquet(data / "acs/national/tracts_2019.parquet").set_index("GEOID")
    yield benchmark_polygons("The contiguous states, as Voronoi cells", build_cells(nation), counties)
    yield benchmark_counties(nation.index)
    yield benchmark_dissolve(tracts)


def build_cells(nation):
    """Return the Voronoi cell of each tract's internal point, within half a degree of it. The data have no outlines."""
    rows = nation[~nation.index.str[:2].isin(["02", "15"])].dropna(subset="lon").drop_duplicates(["lon", "lat"])
    points = shapely.points(rows["lon"], rows["lat"])
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(points), ordered=True))
    return gpd.GeoDataFrame(
        geometry=shapely.intersection(cells, shapely.buffer(points, 0.5, 1)), index=rows.index, crs=4269
    )


def simulate_table(ids):
    return pd.DataFrame(np.random.default_rng(0).uniform(0, 900, (len(ids), len(NAMES))), ids, list(NAMES))


def aggregate_table(table, allocation):
    estimates = {name: Estimate.from_values(table[name].to_numpy(), 50.0) for name in NAMES}
    return aggregate_variables(VintageEstimates(estimates, COUNTS), allocation, NAMES)


def benchmark_buffers(tracts, points):
    """Time ten counts and ten averages, by area. Both sides start from longitude and latitude."""
    from tobler.area_weighted import area_interpolate

    table = simulate_table(tracts.index)

    def run_tractline():
        aggregate_table(table, build_polygon_set("a", tracts.assign(area_km2=1.0), points, radius_km=0.8).allocation)

    def run_tobler():
        buffers = points.to_crs(5070).buffer(800).to_frame("geometry")
        area_interpolate(tracts.join(table).to_crs(5070), buffers, COUNTS, AVERAGES, allocate_total=False)

    seconds, peer_seconds = measure_cpu_seconds(run_tractline), measure_cpu_seconds(run_tobler)
    return Row(f"{len(points)} buffers of 800 m, with margins", len(tracts), seconds, "tobler", peer_seconds, "5x")


def benchmark_polygons(region, tracts, counties):
    """Time the same variables for generalized county outlines, which cut the tracts along their borders."""
    from tobler.area_weighted import area_interpolate

    table, counties = simulate_table(tracts.index), counties[counties.index.str[:2].isin(tracts.index.str[:2])]

    def run_tractline():
        aggregate_table(table, build_polygon_set("a", tracts.assign(area_km2=1.0), counties).allocation)

    def run_tobler():
        area_interpolate(tracts.join(table).to_crs(5070), counties.to_crs(5070), COUNTS, AVERAGES, allocate_total=False)

    seconds, peer_seconds = measure_cpu_seconds(run_tractline, 2), measure_cpu_seconds(run_tobler, 2)
    return Row(f"{region}, to {len(counties):,} county outlines", len(tracts), seconds, "tobler", peer_seconds, "5x")


def benchmark_dissolve(tracts):
    """Time the outlines of the counties and the region, from detailed tracts that do not share all their vertices."""
    groups = [rows.geometry.to_numpy() for _, rows in tracts.groupby(tracts.index.str[:5])]

    def measure_union(union):
        return measure_cpu_seconds(lambda: union(np.array([union(shapes) for shapes in groups])))

    seconds, peer_seconds = measure_union(union_shapes), measure_union(shapely.union_all)
    return Row("Dissolving New York City", len(tracts), seconds, "shapely.union_all", peer_seconds)


def benchmark_counties(ids):
    """Time the same variables for groups of whole tracts, which need no overlay."""
    table = simulate_table(ids)
    seconds = measure_cpu_seconds(lambda: aggregate_table(table, group_tracts(ids, ids.to_series().str[:5])))
    return Row("The nation's counties, with margins", len(ids), seconds)
