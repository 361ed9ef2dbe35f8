"""The source steps: the user's files, the region's members, the ACS pull, and boundaries."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from tractline.assets.context import USER_PREFIX, StepContext, StepOutput
from tractline.assets.variable_settings import find_used_names, get_variable_settings
from tractline.census.geography import LEVELS, get_urban_area_path
from tractline.census.states import STATE_NAMES
from tractline.config.plan import StepDefinition
from tractline.config.project import Project
from tractline.config.schema import Partition
from tractline.errors import TractlineError, format_examples
from tractline.paths import hash_files
from tractline.schemas.data import ACS, AREA, BOUNDARIES, EXCLUSIONS, USER_COLUMNS, USER_FILES, USER_SHAPES
from tractline.schemas.declaration import Column

if TYPE_CHECKING:
    import geopandas as gpd
    import pandas as pd

    from tractline.readers.tables import UserTable


def declare_steps(project: Project) -> Iterator[StepDefinition]:
    config = project.config

    def get_region_settings(partition: Partition, files_key: str) -> dict[str, Any]:
        region = config.regions[partition.region]
        file_hashes = hash_files(project.directory, getattr(region, files_key) or (), partition.vintage)
        return region.model_dump(exclude={"vintages", "projection"}, exclude_none=True) | {"file_hashes": file_hashes}

    def get_file_settings(partition: Partition) -> dict[str, Any]:
        region = config.regions[partition.region]
        settings = get_region_settings(partition, "file_patterns")
        # Identifiers are matched to those of the boundaries.
        settings["file_hashes"] |= hash_files(project.directory, region.boundaries or (), partition.vintage)
        if events := config.select_events(partition.region):
            settings["events"] = {name: each.model_dump(exclude_defaults=True) for name, each in events.items()}
            patterns = [each.file for each in events.values()]
            settings["file_hashes"] |= hash_files(project.directory, patterns, partition.vintage)
        return settings | {"multiple_vintages": len(config.list_vintages(partition.region)) > 1}

    def get_area_settings(partition: Partition) -> dict[str, Any]:
        return get_region_settings(partition, "within")

    def get_acs_settings(partition: Partition) -> dict[str, Any]:
        return {"geography": config.regions[partition.region].geography} | get_variable_settings(project, partition)

    def get_boundary_settings(partition: Partition) -> dict[str, Any]:
        settings = get_region_settings(partition, "boundaries")
        if "urban_area" in find_used_names(config, partition.region):
            settings |= get_variable_settings(project, partition)
        return settings

    file_regions = {name for name, region in config.regions.items() if region.files or config.select_events(name)}
    acs_regions = {name for name, region in config.regions.items() if region.from_acs}
    file_tables = [USER_FILES, USER_SHAPES, USER_COLUMNS, EXCLUSIONS]
    acs_inputs, boundary_inputs = {"user_files": None, "area": None}, {"user_files": None, "acs": ("geoid",)}
    for step in (
        StepDefinition("area", resolve_area, [AREA], get_area_settings, acs_regions),
        StepDefinition("user_files", read_user_files, file_tables, get_file_settings, file_regions, {"area": None}),
        StepDefinition("acs", pull_estimates, [ACS], get_acs_settings, acs_regions, acs_inputs),
        StepDefinition(
            "boundaries", build_boundaries, [BOUNDARIES], get_boundary_settings, config.regions, boundary_inputs
        ),
    ):
        yield replace(step, group="sources", uses_census=True)


def read_user_files(context: StepContext) -> StepOutput:
    import pandas as pd

    from tractline.schemas.arrow import build_exclusions, infer_column_type

    directory, region, vintage = context.project.directory, context.region, context.partition.vintage
    table = _read_region_files(context)
    if events := context.config.select_events(context.partition.region):
        from tractline.assets.events import add_event_counts

        ids = _fetch_census_ids(context, table.columns.index) if region.from_acs else table.columns.index
        add_event_counts(context, table, ids, partial(_load_boundaries, context, ids, table.shapes))
    years = table.source_years
    flags = [(name, table.errors.get(name), name in years, years.get(name)) for name in table.columns]
    tables = {
        USER_FILES: table.columns.add_prefix(USER_PREFIX).copy().reset_index(),
        USER_SHAPES: table.shapes,
        USER_COLUMNS: pd.DataFrame(flags, columns=["column_name", "error", "is_other_vintage", "year"]),
        EXCLUSIONS: build_exclusions(table.exclusions),
    }
    columns = [
        Column(USER_PREFIX + name, infer_column_type(values), table.labels.get(name, ""))
        for name, values in table.columns.items()
    ]
    patterns = [*region.file_patterns, *(settings.file for settings in events.values())]
    return StepOutput(tables, table.notes, hash_files(directory, patterns, vintage), columns)


def _read_region_files(context: StepContext) -> UserTable:
    """Return the joined `files` of the region, with the notes on their years; an empty table if it has none."""
    import pandas as pd

    from tractline.readers.tables import UserTable, read_user_table

    directory, region, vintage = context.project.directory, context.region, context.partition.vintage
    if not region.files:
        return UserTable(pd.DataFrame(index=pd.Index([], "str")), pd.DataFrame(), {}, {}, True, [], {}, {})
    fetch_counties = partial(context.census.fetch_counties, vintage=vintage)
    table = read_user_table(directory, region, vintage, fetch_counties, partial(_fetch_census_ids, context))
    notes = [f"Excluded non-geographic rows: {format_examples(table.exclusions)}."] if table.exclusions else []
    notes += table.notes
    years = table.source_years
    if len(context.config.list_vintages(context.partition.region)) == 1:
        years = {name: year for name, year in years.items() if year}
    elif not (table.is_dated or region.from_acs):
        raise TractlineError(
            'the same rows would stand for several vintages. Give the region one vintage, put "{vintage}" '
            "in the file name, or set vintage_column."
        )
    elif years:
        notes.append(
            f"The same rows of your files are joined to every vintage, so {format_examples(years)} "
            "cannot show change, and the panel omits the numbers among them."
        )
    return replace(table, notes=notes, source_years=years)


def _fetch_census_ids(context: StepContext, ids: pd.Index) -> pd.Index | None:
    """Return the GEOIDs of an ACS region, or else those of the Bureau's boundaries in the states of `ids`."""
    region, vintage = context.region, context.partition.vintage
    if region.from_acs:
        members = context.inputs["area"].read(AREA)["geoid"].tolist()
        return context.census.fetch_estimates(region.level, members, vintage, []).index
    boundaries = _fetch_census_boundaries(context, ids[ids.str.len() == ids.str.len().to_series().mode().max()])
    return None if boundaries is None else boundaries.set_index("geoid").index


def _fetch_census_boundaries(context: StepContext, ids: pd.Index) -> gpd.GeoDataFrame | None:
    """Return the Bureau's boundaries for the level and the states of `ids`; None if they are not GEOIDs."""
    states, vintage = sorted(set(ids.str[:2])), context.partition.vintage
    # Five digits are a county, and seven nothing known, unless `geography` says otherwise.
    if not (declared := context.region.level).has_county:
        return context.census.fetch_boundaries(declared, sorted({*states} & {*STATE_NAMES}), vintage)
    for level in (level for level in LEVELS.values() if level.has_county):
        if ids.str.fullmatch(rf"\d{{{level.length}}}").all() and vintage >= level.since and {*states} <= {*STATE_NAMES}:
            return context.census.fetch_boundaries(level, states, vintage)
    return None


def resolve_area(context: StepContext) -> StepOutput:
    import pandas as pd

    from tractline.cleaning.recipes import validate_api_key
    from tractline.cleaning.region import RegionResolver
    from tractline.readers.boundaries import read_polygon

    directory, region, vintage = context.project.directory, context.region, context.partition.vintage
    if context.config.composites and not region.files:
        # This is the first step that downloads. With files, the lines to download are known only once they are read.
        validate_api_key(context.resolve_variables().variables, context.census.downloads.api_key)
    resolver = RegionResolver(region, vintage, context.census)
    members = resolver.list_members(read_polygon(directory, region, vintage) if region.within else None)
    sources = hash_files(directory, region.within or (), vintage)
    return StepOutput({AREA: pd.DataFrame({"geoid": members})}, resolver.notes, sources)


def pull_estimates(context: StepContext) -> StepOutput:
    from tractline.assets.labels import validate_codes

    resolution = context.resolve_variables()
    notes = validate_codes(context, resolution, pulled=True)
    codes = [name for name, variable in resolution.variables.items() if variable.origin == "pulled"]
    members = context.inputs["area"].read(AREA)["geoid"].tolist()
    table = context.census.fetch_estimates(context.region.level, members, context.partition.vintage, codes)
    descriptions = {"E": "Estimate, with special values as sent.", "M": "90% margin, with special values as sent."}
    columns = [Column(name, "DOUBLE", descriptions[name[-1]]) for name in table.columns.drop("NAME")]
    return StepOutput({ACS: table.rename(columns={"NAME": "name"}).copy().reset_index()}, notes, extra_columns=columns)


def build_boundaries(context: StepContext) -> StepOutput:
    from tractline.cleaning.boundaries import match_boundaries
    from tractline.cleaning.region import find_containing_area

    directory, region, vintage = context.project.directory, context.region, context.partition.vintage
    table = ACS if region.from_acs else USER_FILES
    ids = context.inputs[table.name].read(table, ["geoid"]).set_index("geoid").index
    boundaries, notes = match_boundaries(ids, _load_boundaries(context, ids))
    variable = context.resolve_variables().variables.get("urban_area")
    if variable and variable.origin == "area":
        urban_areas = context.census.fetch_areas(get_urban_area_path(vintage))
        boundaries["urban_area"] = find_containing_area(boundaries.geometry, urban_areas)
    return StepOutput({BOUNDARIES: boundaries}, notes, hash_files(directory, region.boundaries or (), vintage))


def _load_boundaries(context: StepContext, ids: pd.Index, shapes: pd.DataFrame | None = None) -> gpd.GeoDataFrame:
    """Return the region's `boundaries` file, else the `shapes` in its `files`, else the Census Bureau's."""
    from tractline.readers.boundaries import read_user_boundaries

    region, vintage = context.region, context.partition.vintage
    if region.boundaries:
        return read_user_boundaries(context.project.directory, region, vintage)
    if region.coordinates or not region.from_acs:
        shapes = context.inputs["user_files"].read(USER_SHAPES) if shapes is None else shapes
        if len(shapes):
            return shapes
    if (boundaries := _fetch_census_boundaries(context, ids)) is not None:
        return boundaries
    raise TractlineError(
        f"the files carry no geometry, and the Bureau has none for {format_examples(ids)} in {vintage}. "
        'Add boundaries = "boundaries.shp" or coordinates = ["lon", "lat"] to the region.'
    )
