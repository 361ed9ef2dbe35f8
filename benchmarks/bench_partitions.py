"""A project of a thousand small partitions on one machine: real counties, served by the fake Census server.

REGION_COUNTS="7" chooses the sizes, in regions of 16 vintages.
"""

import os
import shutil
import sys
import tempfile
from itertools import cycle, islice, pairwise
from pathlib import Path

import geopandas as gpd
import pandas as pd

from benchmarks.harness import get_data_directory, measure_command, measure_elapsed, measure_tractline
from tests.support.fake_census import FakeCensusServer, zip_shapefile
from tests.support.ui import serve_ui
from tractline.census.county_changes import COUNTY_CHANGES_SINCE_2000
from tractline.census.geography import LEVELS, get_boundary_path

VINTAGES = range(2009, 2025)
ANALYSES = """
[variables]
hispanic = "B03001_003"
pct_black = "100 * black / B01001_001"
pct_hispanic = "100 * hispanic / B01001_001"
[segregation]
groups = ["white", "black", "asian", "hispanic"]
[models.value]
formula = "log(B25077_001) ~ log(B19113_001) + pct_black + pct_hispanic"
estimators = ["ols", "lag", "error"]
[clusters.types]
variables = ["B19113_001", "pct_black", "pct_hispanic"]
k = 4
"""
_LISTING = "from tractline.pipelines.definitions import defs; defs().resolve_asset_graph()"
_DISK_PATTERNS = {
    "the warehouse": "*.duckdb",
    "stored results": ".tractline/partitions/**/*",
    "Dagster's history": ".tractline/dagster/**/*",
}
_STATUSES = "assetPartitionStatuses { ... on MultiPartitionStatuses { ranges { primaryDimStartKey } } }"
_PAGES = {
    "The UI: every asset's count of partitions": "{ assetNodes { partitionStats { numMaterialized numFailed } } }",
    "The UI: the grid of one asset's partitions": '{ assetNodeOrError(assetKey: {path: ["tracts"]}) '
    f"{{ ... on AssetNode {{ partitionKeys {_STATUSES} }} }} }}",
    "The UI: a page of runs": "{ runsOrError(limit: 30) { ... on Runs { results { status tags { key value } } } } }",
}


def serve_country(service):
    """The tables of 2015 stand for the vintages to 2016, and those of 2019 for the rest. Returns the counties."""
    table = pd.read_parquet(get_data_directory() / "acs/metros/tracts_2015_2019.parquet").set_index("GEOID")
    boundaries = gpd.read_parquet(get_data_directory() / "acs/metros/boundaries_2019.parquet").loc[
        lambda rows: ~rows.is_empty
    ]
    for vintage in VINTAGES:
        service.tables[vintage] = table[table["year"] == (2015 if vintage <= 2016 else 2019)]
    for state, shapes in boundaries.groupby(boundaries["GEOID"].str[:2]):
        archive = zip_shapefile(shapes, "tracts")
        service.files |= {f"/{get_boundary_path(LEVELS['tract'], state, vintage)}": archive for vintage in VINTAGES}
    sizes = boundaries["GEOID"].str[:5].value_counts().sort_index()
    # In these states, the tracts of 2009 also need a file of counties, which is not served.
    return sizes[sizes.between(20, 160) & ~sizes.index.str[:2].isin({code[:2] for code in COUNTY_CHANGES_SINCE_2000})]


def write_project(directory, counties, count):
    """A project of `count` regions in every vintage."""
    regions = [f'regions.r{index}.counties = ["{code}"]\n' for index, code in enumerate(islice(cycle(counties), count))]
    (directory / "tractline.toml").write_text(
        f"report = false\nvintages = {list(VINTAGES)}\n{''.join(regions)}{ANALYSES}"
    )


def get_megabytes(directory, pattern):
    return sum(path.stat().st_size for path in directory.glob(pattern) if path.is_file()) / 1e6


def measure_ui_queries(ui):
    for page, query in _PAGES.items():
        yield page, measure_elapsed(lambda query=query: ui.run_query(query))


def get_machine_cpu_seconds():
    """Return the CPU seconds that the whole machine has spent, since worker processes are not this one's children."""
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK")


def measure_project(directory, new_count):
    """Yield the label and value of each measure of a project that has `new_count` partitions to compute."""
    start = get_machine_cpu_seconds()
    seconds, peak = measure_tractline(directory, "run")
    yield "`tractline run`, for each new partition (s)", seconds / new_count
    yield "The same, in CPU time (s)", (get_machine_cpu_seconds() - start) / new_count
    yield "Its peak memory (MB)", peak
    yield "`tractline status` (s)", measure_tractline(directory, "status")[0]
    yield "`tractline run`, with nothing to do (s)", measure_tractline(directory, "run")[0]
    yield (
        "`tractline sql`, of every index (s)",
        measure_tractline(directory, "sql", "SELECT avg(value) FROM segregation")[0],
    )
    yield "Loading the definitions (s)", measure_command(sys.executable, "-c", _LISTING, cwd=directory)[0]
    (directory / "warehouse.duckdb").unlink()
    yield from zip(
        ("Publishing everything (s)", "Publishing's peak memory (MB)"), measure_tractline(directory, "run"), strict=True
    )
    for name, pattern in _DISK_PATTERNS.items():
        yield f"On disk: {name} (MB)", get_megabytes(directory, pattern)
    with serve_ui(["tractline", "ui"], directory, directory / "log") as ui:
        ui.list_assets()
        yield from ((f"{page} (s)", seconds) for page, seconds in measure_ui_queries(ui))
    shutil.rmtree(directory / "reports", ignore_errors=True)
    (directory / "tractline.toml").write_text((directory / "tractline.toml").read_text().replace("report = false", ""))
    yield "Writing every report (s)", measure_tractline(directory, "run")[0]
    yield "On disk: reports (MB)", get_megabytes(directory, "reports/**/*")


def run_benchmark():
    with FakeCensusServer() as service, tempfile.TemporaryDirectory() as path:
        os.environ.update(service.environment)
        directory, counties, rows = Path(path), serve_country(service).index, {}
        for previous_count, count in pairwise([0, *map(int, os.environ.get("REGION_COUNTS", "7,63").split(","))]):
            write_project(directory, counties, count)
            for label, value in measure_project(directory, (count - previous_count) * len(VINTAGES)):
                text = f"{value:,.0f}" if value >= 10 else f"{value:.2g}"
                rows.setdefault(label, {"Measure": label})[f"{count * len(VINTAGES):,} partitions"] = text
        yield from rows.values()
