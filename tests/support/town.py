"""A study of a small town that has every kind of analysis, and names that look like code."""

import base64
import gzip
import json

import geopandas as gpd
import numpy as np
from bs4 import BeautifulSoup

from tests.support.helpers import ProjectDirectory, build_grid

MARKUP = "<img src=x onerror=alert(1)></script>'"
FULL_CONFIG = f"""
report = true
regions.town = {{ files = "town_{{vintage}}.parquet", vintages = [2010, 2020] }}
points.centre = [-75, 36.15]
variables.pct_white = "100 * white / (white + black)"
labels.pct_white = "White, of both groups"
describe.value = {{ variables = ["y", "pct_white"], components = true, hot_spots = "y", permutations = 99 }}
segregation = {{ groups = ["white", "black"], gradient = "km_to_centre", divergences = "kl", spectrum = true }}
clusters.types = {{ method = "ward", variables = ["y", "pct_white"], k = 3 }}
space_time.mix.groups = ["white", "black"]
transitions.moves = {{ variables = ["y", "pct_white"], k = 2 }}
models.sides = {{ formula = "y ~ pct_white", regimes = "side", fixed_effects = "band", weights = "default" }}
[models.value]
formula = "log(y) ~ pct_white + `{MARKUP}`"
estimators = ["ols", "lag", "error", "gwr"]
correlogram = [1, 4]
"""
MINIMAL_CONFIG = 'report = true\nregions.town = { files = "town_{vintage}.parquet", vintages = [2010, 2020] }\n'


def write_town(directory, vintage, seed=0):
    geometries, random = build_grid(9, 9), np.random.default_rng(vintage + seed)
    white = 100 + 60 * (np.arange(81) % 9) + random.integers(0, 99, 81)
    columns = {"GEOID": [f"10001{row:04d}00" for row in range(81)], "name": ["=1+1", *[MARKUP] * 80]}
    columns |= {"B03002_003E": white, "B03002_003M": 30, "B03002_004E": 800 - white, "B03002_004M": 40}
    columns |= {"y": 50 + white / 9 + random.normal(0, 5, 81), MARKUP: random.normal(size=81), "fid": "same"}
    columns |= {"side": np.where(np.arange(81) < 40, "north", MARKUP), "band": np.arange(81) % 3}
    frame = gpd.GeoDataFrame(columns, geometry=geometries.to_numpy(), crs=geometries.crs)
    frame.loc[80, "y"] = np.nan
    frame.to_parquet(directory.path / f"town_{vintage}.parquet")


def create_town_project(path, text):
    directory = ProjectDirectory(path).write(text)
    for vintage in (2010, 2020):
        write_town(directory, vintage)
    return directory


def read_page(directory, name):
    return BeautifulSoup((directory.path / "reports" / name).read_text(), "html.parser")


def read_page_data(page):
    return json.loads(gzip.decompress(base64.b64decode(page.find(id="data").string)))
