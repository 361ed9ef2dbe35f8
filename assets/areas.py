"""The steps that aggregate tracts to areas: `totals`, one for each `[areas.<name>]` section, and `area_change`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from tractline.assets.context import StepContext, StepOutput
from tractline.assets.variable_settings import DOLLAR_KEYS
from tractline.config.areas import AREA_CHANGE_STEP, TOTALS_STEP, AreaSettings
from tractline.config.change import PANEL_STEP
from tractline.config.plan import StepDefinition
from tractline.config.project import Project
from tractline.config.schema import PROJECT_FILE, Partition, ProjectConfig
from tractline.errors import prefix_errors
from tractline.paths import hash_files
from tractline.schemas.areas import AREA_CHANGE, AREA_ESTIMATES, AREA_TRACTS, AREAS
from tractline.schemas.change import CROSSWALK
from tractline.schemas.data import EXCLUSIONS

_SOURCES = dict.fromkeys(["user_files", "area", "acs", "tracts"])


def declare_steps(project: Project) -> Iterator[StepDefinition]:
    config = project.config

    def get_totals_settings(partition: Partition) -> dict[str, Any]:
        return config.model_dump(mode="json", include={*DOLLAR_KEYS, "variables"})

    def get_set_settings(settings: AreaSettings, partition: Partition) -> dict[str, Any]:
        blocks = config.get_blocks(partition.region, settings)
        files = [*settings.list_user_files(), *([blocks.file] if blocks else [])]
        return get_totals_settings(partition) | {
            **settings.model_dump(mode="json", exclude={"regions"}),
            "blocks": blocks and blocks.model_dump(mode="json"),
            "is_from_other_census": _is_from_other_census(config, settings, partition),
            "file_hashes": hash_files(project.directory, files, partition.vintage),
        }

    tables = [AREA_ESTIMATES, AREAS]
    totals = StepDefinition(TOTALS_STEP, compute_totals, tables, get_totals_settings, config.regions, _SOURCES)
    yield (totals := replace(totals, group="areas", uses_census=True, priority=1))
    for name, settings in config.areas.items():
        yield replace(
            totals,
            name=f"areas/{name}",
            compute=compute_areas,
            tables=[*tables, AREA_TRACTS, EXCLUSIONS],
            get_settings=partial(get_set_settings, settings),
            regions=set(filter(settings.applies_to, config.regions)),
        )
    if panel := config.panel:
        yield replace(
            totals,
            name=AREA_CHANGE_STEP,
            compute=compute_area_change,
            tables=[AREA_CHANGE, *tables, AREA_TRACTS],
            get_settings=lambda partition: get_totals_settings(partition) | {"survey_years": panel.survey_years},
            regions=set(filter(panel.applies_to, config.regions)),
            inputs=_SOURCES | dict.fromkeys([PANEL_STEP, *(f"areas/{name}" for name in config.areas)]),
            across_vintages=True,
        )


def _is_from_other_census(config: ProjectConfig, settings: AreaSettings, partition: Partition) -> bool:
    """Return whether a lookup lists the panel's tracts, and those are of another decade than `partition`."""
    panel, vintages = config.panel, config.list_vintages(partition.region)
    if not (settings.lookup and "{vintage}" not in settings.lookup and panel and panel.applies_to(partition.region)):
        return False
    target = panel.vintage if panel.vintage and panel.vintage in vintages else max(vintages)
    return partition.vintage // 10 != target // 10


def compute_totals(context: StepContext) -> StepOutput:
    import pandas as pd

    from tractline.aggregation.area_estimates import compute_area_estimates
    from tractline.aggregation.totals import build_total_sets
    from tractline.assets.panel import load_vintage

    vintage = load_vintage(context, context.config.dollars)
    area_sets = build_total_sets(vintage, context.partition.region)
    estimates = pd.concat([compute_area_estimates(vintage, area_set) for area_set in area_sets])
    return StepOutput({AREA_ESTIMATES: estimates, AREAS: pd.concat([each.to_tables()[0] for each in area_sets])})


def compute_areas(context: StepContext) -> StepOutput:
    from tractline.aggregation.area_estimates import compute_area_estimates
    from tractline.aggregation.user_areas import UserAreaBuilder
    from tractline.assets.panel import load_vintage
    from tractline.schemas.arrow import build_exclusions

    name, config = context.step.label, context.config
    if _is_from_other_census(config, config.areas[name], context.partition):
        return StepOutput({}, [f"The lookup lists the panel's tracts, so {AREA_CHANGE_STEP} estimates this vintage."])
    vintage = load_vintage(context, config.dollars)
    builder = UserAreaBuilder(context.project, context.partition.region, name, vintage)
    with prefix_errors(f"{PROJECT_FILE}, areas.{name}"):
        area_set = builder.build_area_set()
    areas, parts = area_set.to_tables()
    estimates, exclusions = compute_area_estimates(vintage, area_set), build_exclusions(area_set.list_exclusions())
    tables = {AREA_ESTIMATES: estimates, AREAS: areas, AREA_TRACTS: parts, EXCLUSIONS: exclusions}
    return StepOutput(tables, builder.list_notes(area_set, estimates), builder.sources)


def compute_area_change(context: StepContext) -> StepOutput:
    from tractline.aggregation.area_change import AreaComparison
    from tractline.aggregation.area_sets import AreaSet
    from tractline.assets.panel import load_vintages
    from tractline.assets.panel_inputs import select_target_vintage

    assert context.config.panel
    target_year = select_target_vintage(context).partition.vintage
    vintages, crosswalks = load_vintages(context, target_year), context.inputs[PANEL_STEP].read(CROSSWALK)
    comparison = AreaComparison(vintages, vintages[target_year], crosswalks, context.config.panel.survey_years)
    comparison.add_totals(context.partition.region)
    for name, settings in context.config.areas.items():
        if settings.applies_to(context.partition.region):
            area_sets = {}
            for year, vintage in vintages.items():
                stored = context.select_vintage(year).inputs[f"areas/{name}"]
                if len(areas := stored.read(AREAS)):
                    area_sets[year] = AreaSet.from_tables(name, areas, stored.read(AREA_TRACTS), vintage.tracts.index)
            comparison.add_area_set(area_sets)
    return StepOutput(comparison.to_tables())
