"""Real regions of four sizes, with the same columns: the 2019 tracts, as polygons where the data have them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd

from benchmarks.harness import get_data_directory

OUTCOME = "income"
PREDICTORS = ["unemployed", "dropouts", "assisted", "uninsured", "poor", "vacant", "pct_white", "pct_black", "people"]
GROUPS = ["white", "black", "asian", "hispanic"]
_COLUMNS = {
    "median_income_2018": "income",
    "pct_unemployed": "unemployed",
    "pct_no_high_school": "dropouts",
    "fraction_assisted_income_2018": "assisted",
    "fraction_no_health_ins_2018": "uninsured",
    "fraction_poverty_2018": "poor",
    "fraction_vacant_housing_2018": "vacant",
    "B01001_001E": "people",
    "B03002_003E": "white",
    "B03002_004E": "black",
    "B03002_006E": "asian",
    "B03002_012E": "hispanic",
}


@dataclass(frozen=True)
class Region:
    name: str
    #: A pattern for the names of its metros. The nation has none, and its tracts are points.
    metros: str | None

    @cached_property
    def tracts(self):
        """The tracts that have every column, indexed by GEOID."""
        directory = get_data_directory() / "acs"
        table = pd.read_parquet(directory / "national/tracts_2019.parquet").set_index("GEOID").sort_index()
        geometry = gpd.GeoSeries.from_xy(table["lon"], table["lat"], index=table.index, crs="EPSG:4269")
        if self.metros:
            members = pd.read_parquet(directory / "metros/tracts_2015_2019.parquet", columns=["GEOID", "region"])
            boundaries = gpd.read_parquet(directory / "metros/boundaries_2019.parquet").set_index("GEOID").geometry
            geometry = boundaries[members["GEOID"][members["region"].str.match(self.metros)].unique()]
        table = table[list(_COLUMNS)].rename(columns=_COLUMNS)
        table = table.assign(**{f"pct_{name}": 100 * table[name] / table["people"] for name in ("white", "black")})
        return gpd.GeoDataFrame(table.assign(geometry=geometry[~geometry.is_empty]).dropna())

    def write_section(self, directory, with_margins=False, over_time=False):
        """Write the tracts into `directory`, and return the section of a project file that reads them."""
        years = simulate_vintages(self.tracts) if over_time else {2019: self.tracts}
        for year, tracts in years.items():
            tracts = tracts.join(simulate_margins(tracts).add_suffix("_moe")) if with_margins else tracts
            tracts.reset_index().to_parquet(Path(directory, f"{self.name}_{year}.parquet"))
        return f'[regions.{self.name}]\nfiles = "{self.name}_{{vintage}}.parquet"\nvintages = {list(years)}\n'


#: By their rough number of tracts.
REGIONS = {
    150: Region("wilmington", "Wilmington"),
    1_500: Region("phoenix_denver", "Phoenix|Denver"),
    8_000: Region("metros", "(?!Phoenix)"),
    73_000: Region("nation", None),
}


def simulate_margins(tracts):
    """Return synthetic margins of about the Census Bureau's size, since the national table has none."""
    counts = (4 * tracts[[*GROUPS, "people"]] ** 0.55).round() + 10
    return counts.join(tracts[[OUTCOME, "unemployed", "poor"]] * 0.2)


def simulate_vintages(tracts):
    """Return the tracts and a synthetic earlier vintage of them, by year."""
    random, numbers = np.random.default_rng(0), [OUTCOME, *PREDICTORS[:-1]]
    earlier = tracts.assign(**{name: random.poisson(0.9 * tracts[name]) for name in [*GROUPS, "people"]})
    earlier[numbers] *= random.uniform(0.8, 1, (len(tracts), len(numbers)))
    return {2014: earlier, 2019: tracts}
