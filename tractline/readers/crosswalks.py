"""Read the `crosswalk` and `blocks` files of `[panel]`."""

from pathlib import Path

import geopandas as gpd
import pandas as pd

from tractline.config.change import BlockSettings, CrosswalkSettings
from tractline.errors import TractlineError, format_examples
from tractline.paths import read_files
from tractline.readers.identifiers import read_identifiers, require_column
from tractline.readers.plain_tables import parse_numbers, read_geometry, read_plain_table


def read_crosswalk(directory: Path, settings: CrosswalkSettings, vintage: int, *, are_geoids: bool) -> pd.DataFrame:
    """Return the columns `source`, `target` and `weight`. With `are_geoids`, identifiers become GEOIDs."""

    def read_file(path: Path) -> pd.DataFrame:
        frame = read_plain_table(path, settings.source)
        ids = {
            key: read_identifiers(frame[[require_column(frame, name, key)]], name, are_geoids=are_geoids).ids
            for key, name in [("source", settings.source), ("target", settings.target)]
        }
        return pd.DataFrame(ids).assign(weight=_parse_amounts(frame, settings.weight, "weight"))

    parts = read_files(directory, settings.file, vintage, read_file)
    return pd.concat(parts, ignore_index=True).dropna(subset=["source", "target"])


def read_blocks(directory: Path, settings: BlockSettings, vintage: int) -> gpd.GeoDataFrame:
    """Return the columns `count` and `geometry`, in EPSG:4326."""

    def read_file(path: Path) -> gpd.GeoDataFrame:
        frame = read_plain_table(path, settings.count)
        geometry = read_geometry(frame, settings.coordinates, settings.crs)
        return gpd.GeoDataFrame({"count": _parse_amounts(frame, settings.count, "count")}, geometry=geometry)

    return pd.concat(read_files(directory, settings.file, vintage, read_file), ignore_index=True)


def _parse_amounts(frame: pd.DataFrame, name: str, key: str) -> pd.Series:
    """Return the column `name` as finite, non-negative numbers. A blank cell is 0."""
    numbers = parse_numbers(frame, name, key).fillna(0)
    if len(invalid := numbers[~numbers.between(0, float("inf"), inclusive="left")]):
        raise TractlineError(f'"{name}" must be 0 or more, but holds {format_examples(invalid)}.')
    return numbers
