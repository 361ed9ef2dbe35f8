"""One step for each set of spatial weights, and the loading of stored weights by analyses."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from tractline.assets.analysis import get_section_settings
from tractline.assets.context import StepContext, StepOutput
from tractline.config.analyses import DEFAULT_WEIGHTS, POINT_WEIGHTS, ScopedSection, get_weights_step
from tractline.config.plan import StepDefinition
from tractline.config.project import Project
from tractline.config.schema import PROJECT_FILE, Partition, ProjectConfig
from tractline.config.weights import WeightsSettings
from tractline.errors import TractlineError, format_count, format_examples, prefix_errors
from tractline.paths import hash_files, require_files
from tractline.schemas.data import EXCLUSIONS, NEIGHBORS, TRACTS
from tractline.schemas.registry import TABLES_BY_NAME

if TYPE_CHECKING:
    import geopandas as gpd
    import pandas as pd

    from tractline.methods.weights import Weights

#: The most recently projected geometries, which most steps of a run share.
_geometry_cache: dict[tuple[str | None, ...], gpd.GeoSeries] = {}


def declare_steps(project: Project) -> Iterator[StepDefinition]:
    config = project.config
    for label, settings in _get_all_settings(config).items():
        name = f"weights/{label}"
        users: list[ScopedSection] = [item for *_, item in config.iter_analyses() if name in item.get_upstream()]
        if label in config.weights or name == DEFAULT_WEIGHTS:
            users.append(settings)
        yield StepDefinition(
            name,
            compute_weights,
            [NEIGHBORS, EXCLUSIONS],
            partial(_get_step_settings, project, label),
            {region for region in config.regions if any(section.applies_to(region) for section in users)},
            {"tracts": ("geoid", "geometry")},
            details="Queen contiguity; for points, the 8 nearest." if name == DEFAULT_WEIGHTS else settings.rule,
            priority=3,
        )


def compute_weights(context: StepContext) -> StepOutput:
    import pandas as pd

    from tractline.methods.contiguity import ContiguityError, ScatteredPolygonsError
    from tractline.methods.sample import is_among
    from tractline.methods.weights import build_listed_weights, build_weights
    from tractline.readers.gal import read_gal
    from tractline.schemas.arrow import build_exclusions

    geometries = load_geometries(context)
    name, settings = _select_settings(context, context.step.label, geometries)
    directory, vintage = context.project.directory, context.partition.vintage
    if settings.file:
        paths = require_files(directory, [settings.file], vintage)
        with prefix_errors(settings.file):
            weights = build_listed_weights(geometries, read_gal(paths, geometries.index))
    else:
        options = settings.model_dump(include={"kind", "k", "symmetric", "km", "tolerance_m"})
        try:
            weights = build_weights(geometries, **options)
        except ContiguityError as error:
            config, region = context.config, context.partition.region
            # Narrow gaps are a fault of the geometry, so they stop the run unless the user has chosen other weights.
            is_accepted = isinstance(error, ScatteredPolygonsError) or _has_defined_weights(config, region)
            if is_accepted and _is_unused_default(config, context.step.label, region):
                return StepOutput({}, [f"The default weights are unused, and were not built: {error}"])
            hint = f' tolerance_m goes in [weights.{name}], with kind = "{settings.kind}".'
            raise TractlineError(f"{PROJECT_FILE}, weights.{name}.tolerance_m: {error}{hint}") from None
    ids, islands, notes = context.read_variables(()).index, weights.ids[weights.islands], []
    if len(ids) > 1 and len(islands):
        notes.append(f"Joined {format_count(len(islands), 'island')} to the nearest tract: {format_examples(islands)}.")
    if settings.kind == "knn" and geometries.crs.is_geographic:
        notes.append("Neighbors are ranked in degrees, which distorts distances. Remove projection to use meters.")
    exclusions = build_exclusions(dict.fromkeys(ids[~is_among(ids, weights.ids)], "it has no geometry"))
    edges = weights.to_table()
    # A categorical column takes one byte for each edge.
    for column, value in {"weights": name, "analysis": None}.items():
        edges[column] = pd.Categorical([value], [name]).repeat(len(edges))
    sources = hash_files(directory, settings.list_user_files(), vintage)
    return StepOutput({NEIGHBORS: edges, EXCLUSIONS: exclusions.assign(analysis=name)}, notes, sources)


def load_geometries(context: StepContext) -> gpd.GeoSeries:
    """Return the tracts' non-empty geometries in the region's projection."""
    from tractline.methods.weights import prepare_geometries

    tracts, projection = context.inputs["tracts"], context.region.projection
    key = tracts.record.column_versions["geoid"], tracts.record.column_versions["geometry"], projection
    if key not in _geometry_cache:
        _geometry_cache.clear()
        geometries = tracts.read(TRACTS, ["geoid", "geometry"]).set_index("geoid").geometry
        with prefix_errors(f"{PROJECT_FILE}, regions.{context.partition.region}.projection"):
            _geometry_cache[key] = prepare_geometries(geometries, projection)
    return _geometry_cache[key].copy()


def load_weights(context: StepContext, name: str | None) -> tuple[str, Weights]:
    """Return the stored weights `name`, or the region's default for None, preceded by their name in `neighbors`."""
    from tractline.methods.weights import Weights

    geometries, edges = load_geometries(context), context.inputs[get_weights_step(name)].read(NEIGHBORS)
    name, settings = _select_settings(context, name or "default", geometries)
    if (edges["weights"] != name).any():
        raise TractlineError('points do not touch, so they have no queen weights. Remove weights = "queen".')
    return name, Weights.from_table(edges, geometries, settings.k, settings.symmetric)


def build_spatial_output(frames: dict[str, pd.DataFrame], notes: list[str], weights_name: str) -> StepOutput:
    """Return the output of a method whose `frames` are keyed by table name, and may include the edges it used."""
    tables = {TABLES_BY_NAME[name]: frame for name, frame in frames.items()}
    if NEIGHBORS in tables:
        tables[NEIGHBORS] = tables[NEIGHBORS].assign(weights=weights_name)
    return StepOutput(tables, notes)


def _get_all_settings(config: ProjectConfig) -> dict[str, WeightsSettings]:
    defined = {name: settings for name, settings in config.weights.items() if name != "queen"}
    return {"default": WeightsSettings(kind="queen"), "rook": WeightsSettings(kind="rook"), **defined}


def _get_region_settings(config: ProjectConfig, name: str, region: str) -> WeightsSettings:
    """Return the settings of the weights `name`. The default has those of `[weights.queen]` where that applies."""
    if name not in ("default", "queen"):
        return _get_all_settings(config)[name]
    queen = config.weights.get("queen")
    return queen if queen and queen.applies_to(region) else WeightsSettings(kind="queen")


def _get_step_settings(project: Project, name: str, partition: Partition) -> dict[str, Any]:
    config, region = project.config, partition.region
    settings = get_section_settings(project, _get_region_settings(config, name, region), partition)
    is_unused = _is_unused_default(config, name, region)
    return settings | {
        "is_unused_default": is_unused,
        "is_replaced": is_unused and _has_defined_weights(config, region),
    }


def _has_defined_weights(config: ProjectConfig, region: str) -> bool:
    return any(settings.applies_to(region) for settings in config.weights.values())


def _is_unused_default(config: ProjectConfig, name: str, region: str) -> bool:
    """Return whether `name` is the default, and no section that applies to `region` uses or configures it."""
    defined = {label for label, settings in config.weights.items() if settings.applies_to(region)}
    analyses = [section for *_, section in config.iter_analyses() if section.applies_to(region)]
    is_used = "queen" in defined or any(DEFAULT_WEIGHTS in section.get_upstream() for section in analyses)
    return name == "default" and not is_used


def _select_settings(context: StepContext, name: str, geometries: gpd.GeoSeries) -> tuple[str, WeightsSettings]:
    from tractline.methods.weights import get_default_k, is_point_geometry

    if name == "default" and is_point_geometry(geometries):
        return POINT_WEIGHTS, WeightsSettings(kind="knn", k=get_default_k(geometries))
    return "queen" if name == "default" else name, _get_region_settings(context.config, name, context.partition.region)
