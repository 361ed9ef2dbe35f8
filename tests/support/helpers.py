"""Small maps, and a project that is run through the command line."""

import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import duckdb
import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from click.testing import CliRunner

from tractline.cli import main
from tractline.demo.city import City
from tractline.methods.weights import build_weights, prepare_geometries

ROOT = Path(__file__).parents[2]


def copy_package(target):
    """Copy the source into `target` with the layout of an installation, and return the package's directory."""
    for name in ("tractline", "assets", "pipelines", "resources"):
        shutil.copytree(ROOT / name, target / "tractline" / name.removeprefix("tractline"))
    return target / "tractline"


def build_grid(columns, rows, size=1000.0):
    """Return squares in meters, with identifiers that sort row by row."""
    boxes = [
        shapely.box(x * size, y * size, (x + 1) * size, (y + 1) * size) for y in range(rows) for x in range(columns)
    ]
    shapes = gpd.GeoSeries(boxes, index=[f"t{number:05d}" for number in range(len(boxes))], crs="EPSG:32618")
    return shapes.translate(500_000, 4_000_000).rename("geometry")


def build_test_weights(shapes, kind="queen", k=None):
    return build_weights(prepare_geometries(shapes, shapes.crs.to_string()), kind, k)


def as_libpysal(neighbors, ids):
    """Return libpysal's weights from rows of `geoid`, `neighbor` and `weight`."""
    from libpysal.weights import W

    groups = neighbors.groupby("geoid")
    edges = [groups[column].agg(list).to_dict() for column in ("neighbor", "weight")]
    return W(*edges, id_order=list(ids), silence_warnings=True)


@cache
def _get_city():
    return City()


def simulate_state(vintage):
    """Return the simulated city's table and boundaries, as two counties of Delaware with every catalog line."""

    def to_delaware_geoids(ids):
        return ("10" + np.where(ids.str[5:9].astype(int) % 2, "001", "003") + ids.str[5:]).astype(str)

    table = _get_city().simulate_survey(vintage)
    table = table.set_axis(pd.Index(to_delaware_geoids(table.pop("GEOID"))))
    counties = np.where(table.index.str[2:5] == "001", "Kent", "New Castle")
    table["NAME"] = table["NAME"].str.split(",").str[0] + ", " + counties + " County, Delaware"
    for ending in "EM":
        table[f"B05002_001{ending}"] = table[f"B01003_001{ending}"]
        table[f"B05002_013{ending}"] = table[f"B03002_012{ending}"] // 2
    table["B01002_001E"], table["B01002_001M"] = np.random.default_rng(0).uniform(25, 50, len(table)).round(1), 3.0
    boundaries = _get_city().boundaries.to_crs("EPSG:4269")
    return table, boundaries.assign(GEOID=to_delaware_geoids(boundaries["GEOID"]))


def serve_delaware(service):
    for vintage in (2015, 2020):
        service.tables[vintage], boundaries = simulate_state(vintage)
        service.add_uniform_brackets(vintage)
        service.add_boundaries(boundaries, vintage)
    return service


class ProjectDirectory:
    """A project's directory."""

    def __init__(self, path):
        self.path = Path(path)
        self.path.mkdir(parents=True, exist_ok=True)

    def write(self, text):
        """Reports are off unless the text sets the key, which keeps the tests quick."""
        default = "" if re.search(r"^\s*report\s*=", text, re.MULTILINE) else "report = false\n"
        (self.path / "tractline.toml").write_text(default + text)
        return self

    def copy_from(self, other):
        """Start from a project that has been run, so that it need not run again."""
        shutil.copytree(other.path, self.path, symlinks=True, dirs_exist_ok=True)
        return self

    def edit(self, old, new):
        text = (self.path / "tractline.toml").read_text()
        assert old in text
        return self.write(text.replace(old, new))

    def invoke_command(self, *arguments):
        """Run a command in this process, which avoids repeating its imports."""
        return CliRunner().invoke(main, ["--project", str(self.path), *arguments], catch_exceptions=False)

    def run_subprocess(self, *arguments, **environment):
        command = [Path(sys.executable).parent / "tractline", *arguments]
        return subprocess.run(command, cwd=self.path, env=os.environ | environment, capture_output=True, text=True)

    def run(self, *arguments):
        result = self.invoke_command("run", *arguments)
        assert result.exit_code == 0, result.output
        return result.output

    def run_failing(self, *arguments):
        """Return the message of a run that must fail."""
        result = self.invoke_command("run", *arguments)
        assert result.exit_code == 1, result.output
        assert "Traceback" not in result.output and "a fault in Tractline" not in result.output
        return result.stderr.strip().rpartition("\n\n")[2]

    def sql(self, query):
        with duckdb.connect(self.path / "warehouse.duckdb", read_only=True) as connection:
            return connection.sql(query).df()

    def query_value(self, query):
        return self.sql(query).iat[0, 0]

    def hash_results(self):
        """Return a hash of the rows of each table of results."""
        tables = ("tracts", "neighbors", "segregation", "coefficients", "model_statistics", "clusters", "exclusions")
        return {
            table: self.query_value(f"SELECT md5(string_agg(t::TEXT, '' ORDER BY t::TEXT)) FROM {table} t")
            for table in tables
        }

    def get_run_ids_by_asset(self):
        return self.sql("SELECT asset, run_id FROM lineage").set_index("asset")["run_id"]
