"""A report beside the run that it shows, for a metro area and for the nation, with its size and its time to open."""

import tempfile
import time

import geopandas as gpd
import pandas as pd
import shapely

from benchmarks.harness import Row, get_data_directory, measure_cpu_seconds
from tests.support.browser import CHROMIUM, open_browser_tab, open_report
from tests.support.helpers import ProjectDirectory
from tractline.report.vintage import build_vintage_page
from tractline.warehouse.connection import open_warehouse

CONFIG = """
regions.place = {{ files = "tracts.parquet", vintages = [2019] }}
segregation.groups = ["B03002_003", "B03002_004", "B03002_006"]
models.value = {{ formula = "{outcome} ~ {first} + {second}", estimators = {estimators} }}
clusters.types = {{ variables = ["{outcome}", "{first}", "{second}"], k = 5 }}
[variables]
pct_black = "100 * B03002_004 / B01001_001"
"""


def run_benchmark():
    metros = get_data_directory() / "acs/metros"
    table = pd.read_parquet(metros / "tracts_2015_2019.parquet").query("year == 2019")
    name = table["region"].value_counts().loc[lambda tracts: tracts >= 1500].idxmin()
    boundaries = gpd.read_parquet(metros / "boundaries_2019.parquet")[["GEOID", "geometry"]]
    metro = boundaries.merge(table[table["region"] == name].drop(columns=["region", "year"]))
    terms = dict(outcome="B25077_001", first="B19113_001", second="pct_black", estimators=["ols", "lag", "error"])
    yield from measure_report(name, metro, CONFIG.format(**terms), "1x, and under 5 MB")
    terms = dict(outcome="pct_low_income", first="pct_unemployed", second="pct_black", estimators=["ols"])
    yield from measure_report("the nation, as Voronoi cells", build_national_tracts(), CONFIG.format(**terms), "")


def build_national_tracts():
    """Return Voronoi cells, since the data has a point for every tract, and boundaries for six states."""
    table = pd.read_parquet(get_data_directory() / "acs/national/tracts_2019.parquet").drop_duplicates(["lon", "lat"])
    table = table[table["lon"] < 0].assign(**{f"{name[:-1]}M": float("nan") for name in table if name.endswith("E")})
    points = shapely.points(table[["lon", "lat"]])
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(points), ordered=True))
    return gpd.GeoDataFrame(table, geometry=shapely.intersection(cells, shapely.buffer(points, 0.5, 2)), crs=4326)


def measure_report(name, tracts, config, goal):
    with tempfile.TemporaryDirectory() as path:
        directory = ProjectDirectory(path).write(config)
        tracts.to_parquet(directory.path / "tracts.parquet")
        page, repeats = directory.path / "report.html", 2 if goal else 1
        analysis = measure_cpu_seconds(lambda: directory.run("--force"), 1)
        if goal:  # The first run includes the import time.
            analysis = measure_cpu_seconds(lambda: directory.run("--force"), repeats)
        with open_warehouse(directory.path / "warehouse.duckdb") as connection:
            seconds = measure_cpu_seconds(
                lambda: page.write_text(build_vintage_page(connection, "place", 2019, {}).render_html()), repeats
            )
        task = f"Report on {name}: {page.stat().st_size / 1e6:.1f} MB"
        yield Row(task, len(tracts), seconds, "the run that it shows", analysis, goal)
        if CHROMIUM:
            with open_browser_tab() as (tab, errors):
                start = time.perf_counter()
                open_report(tab, page, drawn="map")
                assert not errors, errors
                yield Row(
                    f"Opening it in Chromium, until the map is drawn: {name}",
                    len(tracts),
                    time.perf_counter() - start,
                    goal="opens",
                )
