"""Pull and clean one region's rows without a project, for `tractline.get_tracts`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import geopandas as gpd
from pydantic import ValidationError

from tractline.census.client import CensusClient
from tractline.census.geography import get_urban_area_path
from tractline.cleaning.boundaries import match_boundaries
from tractline.cleaning.region import RegionResolver, find_containing_area
from tractline.cleaning.sources import DollarConversion, build_dollar_conversion
from tractline.cleaning.tracts import clean_tracts
from tractline.config.schema import ProjectConfig
from tractline.config.variables import Scope
from tractline.errors import TractlineError, prefix_errors
from tractline.readers.boundaries import read_polygon

_REGION = "region"
_AREA_KEYS = ("state", "states", "counties", "metro", "urban_area", "place", "within")


def build_config(
    variables: str | Sequence[str] | Mapping[str, str], vintage: int, dollars: int | None, region: Mapping[str, Any]
) -> ProjectConfig:
    """Return the project that the arguments of `get_tracts` describe. An error names the argument."""
    region = {key: value for key, value in region.items() if value is not None}
    if not any(key in region for key in _AREA_KEYS):
        raise TractlineError(f'pass one of {", ".join(_AREA_KEYS)}, as in counties=["Bronx, NY"].')
    names = [variables] if isinstance(variables, str) else list(variables)
    # An entry that maps a name to itself requests it unchanged.
    expressions = variables if isinstance(variables, Mapping) else {}
    definitions = {name: text for name, text in expressions.items() if name != text}
    settings = {"vintages": [vintage], "dollars": dollars, "include": names or None, "variables": definitions}
    try:
        config = ProjectConfig.model_validate(settings | {"regions": {_REGION: region}})
    except ValidationError as error:
        details = error.errors()[0]
        cause = details.get("ctx", {}).get("error")
        keys = [key for key in (*details["loc"], *getattr(cause, "keys", ())) if key not in ("regions", _REGION)]
        argument = {"vintages": "vintage", "include": "variables"}.get(str(keys[0]), keys[0]) if keys else _REGION
        raise TractlineError(f"{argument}: {cause or details['msg']}") from None
    with prefix_errors("variables"):
        scope = Scope(definitions, config.partitions[0].vintage, (), config.regions[_REGION].level, {})
        config.regions[_REGION].validate_variables(scope.resolve(names).values())
    return config


def pull_tracts(config: ProjectConfig, client: CensusClient) -> gpd.GeoDataFrame:
    """Return the rows of the one partition of `config`, with the variables of `include` and their margins."""
    [partition] = config.partitions
    region, vintage, resolution = config.regions[partition.region], partition.vintage, config.resolve(partition, ())
    resolver = RegionResolver(region, vintage, client)
    members = resolver.list_members(read_polygon(Path(), region, vintage) if region.within else None)
    pulled = {name: variable for name, variable in resolution.variables.items() if variable.origin == "pulled"}
    acs = client.fetch_estimates(region.level, members, vintage, list(pulled)).rename(columns={"NAME": "name"})
    states = sorted(set(acs.index.str[:2]))
    boundaries, notes = match_boundaries(acs.index, client.fetch_boundaries(region.level, states, vintage))
    if (urban_area := resolution.variables.get("urban_area")) and urban_area.origin == "area":
        urban_areas = client.fetch_areas(get_urban_area_path(vintage))
        boundaries["urban_area"] = find_containing_area(boundaries.geometry, urban_areas)
    conversion = DollarConversion()
    if config.dollars:
        origins = {f"{code}E": "pulled" for code in pulled}
        conversion = build_dollar_conversion(config, client, (vintage, config.dollars), origins, {})
    tracts = clean_tracts(acs, None, boundaries.set_index("geoid"), resolution, vintage, conversion, {})
    columns = ["geoid", "name"]
    for name in config.include or ():
        if name in tracts.variable_columns:
            column, moe_name = tracts.variable_columns[name]
            columns += filter(None, [column.name, moe_name])
    values = {name: tracts.values[name] for name in (*columns, "area_km2", "geometry")}
    frame = gpd.GeoDataFrame(values, crs="EPSG:4326").reset_index(drop=True)
    frame.attrs["notes"] = [*resolver.notes, *client.downloads.notes, *notes, *conversion.notes, *tracts.notes]
    return frame
