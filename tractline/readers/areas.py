"""Read the `file` or the `lookup` of an `[areas.<name>]` section."""

from pathlib import Path

import geopandas as gpd
import pandas as pd
import shapely

from tractline.census.geoids import normalize_codes
from tractline.config.areas import AreaSettings
from tractline.errors import TractlineError, format_examples
from tractline.methods.projection import make_geometries_valid
from tractline.paths import read_files
from tractline.readers.identifiers import has_identifier, read_identifiers, require_column
from tractline.readers.plain_tables import read_geometry, read_plain_table


def read_lookup(
    directory: Path, settings: AreaSettings, vintage: int, region_id: str | list[str] | None, *, are_geoids: bool
) -> pd.DataFrame:
    """Return `area` and `name`, indexed by tract. `region_id` is the region's `id`."""

    def read_file(path: Path) -> pd.DataFrame:
        frame = read_plain_table(path, settings.id)
        column = require_column(frame, settings.tract, "tract") if settings.tract else region_id
        others = frame[[column]] if settings.tract else frame.drop(columns=require_column(frame, settings.id, "id"))
        if not has_identifier(others.columns, column):
            raise TractlineError('it has no GEOID column. Name the column of tracts, as in tract = "tract_id".')
        tracts = read_identifiers(others, column, are_geoids=are_geoids).ids
        return _read_labels(frame, settings).assign(geoid=tracts).dropna(subset=["geoid", "area"])

    lookup = pd.concat(read_files(directory, settings.lookup or "", vintage, read_file)).set_index("geoid")
    if len(repeated := lookup.index[lookup.index.duplicated()].unique()):
        raise TractlineError(
            f"{settings.lookup} lists {format_examples(repeated)} more than once. Keep one row for each tract, "
            "or give polygons in file."
        )
    labels = lookup["area"].drop_duplicates()
    keys = labels.str.casefold().str.replace(r"\s+|^0+(?=\d+$)", "", regex=True)
    if len(collisions := keys[keys.duplicated()]):
        first, second, *_ = labels[keys == collisions.iloc[0]]
        raise TractlineError(
            f'{settings.lookup} has both "{first}" and "{second}" in "{settings.id}", which differ only in letter '
            "case, spaces or leading zeros. Write one area the same way in every row, or rename one of two areas."
        )
    return lookup


def read_area_shapes(directory: Path, settings: AreaSettings, vintage: int) -> gpd.GeoDataFrame:
    """Return `name` and `geometry` in EPSG:4326, indexed by area. Rows with the same identifier are dissolved."""

    def read_file(path: Path) -> gpd.GeoDataFrame:
        frame = read_plain_table(path, settings.id)
        geometry = read_geometry(frame, settings.coordinates, settings.crs)
        labels = _read_labels(frame, settings)
        if labels["area"].isna().any():
            raise TractlineError(f'"{settings.id}" is blank in some rows. Fill it in, or name another column in id.')
        if not settings.radius_km and (shapely.get_dimensions(geometry.dropna().to_numpy()) < 2).any():
            raise TractlineError("it has points or lines. Add radius_km to buffer them.")
        return gpd.GeoDataFrame(labels, geometry=make_geometries_valid(geometry.to_numpy()), crs=geometry.crs)

    shapes = pd.concat(read_files(directory, settings.file or "", vintage, read_file), ignore_index=True)
    return shapes.set_index("area").sort_index() if shapes["area"].is_unique else shapes.dissolve("area")


def _read_labels(frame: pd.DataFrame, settings: AreaSettings) -> pd.DataFrame:
    ids = normalize_codes(frame[require_column(frame, settings.id, "id")])
    names = frame[require_column(frame, settings.name, "name")].astype("str").str.strip() if settings.name else ids
    return pd.DataFrame({"area": ids, "name": names})
