"""The steps that every region with several vintages has: the panel, and change."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tractline.assets.context import StepContext, StepOutput
from tractline.assets.panel_inputs import read_comparison_areas, read_panel_variables, select_target_vintage
from tractline.assets.variable_settings import DOLLAR_KEYS
from tractline.config.areas import COMPARISON_SET
from tractline.config.change import CHANGE_STEP, PANEL_STEP, list_count_groups
from tractline.config.plan import StepDefinition
from tractline.config.project import Project
from tractline.config.schema import Partition
from tractline.errors import TractlineError, format_examples
from tractline.paths import hash_files
from tractline.schemas.areas import AREA_CHANGE, AREA_ESTIMATES, AREA_TRACTS, AREAS
from tractline.schemas.change import CHANGE, CROSSWALK, INDEX_CHANGE, PANEL, PANEL_EXCLUSIONS, SEGREGATION_CHANGE

if TYPE_CHECKING:
    import pandas as pd


def declare_steps(project: Project) -> Iterator[StepDefinition]:
    config, panel = project.config, project.config.panel
    if not panel:
        return

    def get_panel_settings(partition: Partition) -> dict[str, Any]:
        vintages = config.list_vintages(partition.region)
        return {
            **panel.model_dump(exclude={"regions", "survey_years"}),
            **config.model_dump(mode="json", include={*DOLLAR_KEYS, "variables"}),
            "groups": list_count_groups(config.iter_analyses(), partition.region),
            "file_hashes": {year: hash_files(project.directory, panel.list_user_files(), year) for year in vintages},
        }

    def get_change_settings(partition: Partition) -> dict[str, Any]:
        sections = {name: item for name, item in config.segregation.items() if item.applies_to(partition.region)}
        segregation = {name: item.get_variables_by_key() | {"where": item.where} for name, item in sections.items()}
        return {"survey_years": panel.survey_years, "survey_error": config.survey_error, "segregation": segregation}

    regions = set(filter(panel.applies_to, config.regions))
    panel_tables = [PANEL, CROSSWALK, PANEL_EXCLUSIONS, AREAS, AREA_TRACTS, AREA_ESTIMATES]
    panel_inputs = dict.fromkeys(["user_files", "area", "acs", "tracts"])
    change_tables = [CHANGE, SEGREGATION_CHANGE, INDEX_CHANGE, AREA_CHANGE]
    change_inputs = dict.fromkeys([PANEL_STEP, "tracts"])
    step = StepDefinition(PANEL_STEP, compute_panel, panel_tables, get_panel_settings, regions, panel_inputs)
    yield replace(step, across_vintages=True, uses_census=True)
    step = StepDefinition(CHANGE_STEP, compute_change, change_tables, get_change_settings, regions, change_inputs)
    yield replace(step, across_vintages=True)


def compute_panel(context: StepContext) -> StepOutput:
    from tractline.aggregation.panel_tables import PanelTables
    from tractline.assets.panel import load_vintages

    settings, years = context.config.panel, context.vintages
    assert settings
    target_year = settings.vintage if settings.vintage and settings.vintage in years else years[-1]
    vintages = load_vintages(context, target_year)
    builder = PanelTables(context.project, context.partition.region, settings, vintages, vintages[target_year])
    return StepOutput(builder.build_tables(), builder.notes, builder.sources)


def compute_change(context: StepContext) -> StepOutput:
    import pandas as pd

    from tractline.aggregation.differences import compute_differences
    from tractline.aggregation.nominal import find_nominal_columns, mask_nominal_change

    assert context.config.panel
    panel, survey_years = context.inputs[PANEL_STEP], context.config.panel.survey_years
    labels, area_estimates = read_comparison_areas(context), panel.read(AREA_ESTIMATES)
    change = compute_differences(panel.read(PANEL), survey_years)
    if len(change):
        change["comparison_area"] = change["geoid"].map(labels)
    area_change = compute_differences(area_estimates, survey_years, "area").assign(area_set=COMPARISON_SET)
    decompositions, index_changes, notes = [], [], []
    records = [
        each for year in context.vintages for each in context.select_vintage(year).inputs["tracts"].record.variables
    ]
    nominal = find_nominal_columns(records)
    change, area_change = mask_nominal_change(change, nominal), mask_nominal_change(area_change, nominal)
    if names := sorted(nominal.intersection(record.column_name for record in records if record.definition)):
        notes.append(
            f"The change in {format_examples(names)} is null, because dollar brackets are not adjusted for inflation."
        )
    for name, settings in context.config.segregation.items():
        if settings.groups and settings.applies_to(context.partition.region):
            try:
                decomposition, index_change = _compare_segregation(context, name, labels, area_estimates)
            except TractlineError as error:  # The comparison is implicit, so its failure does not fail the step.
                notes.append(f"The change in M of {name} is left out: {error}")
            else:
                decompositions.append(decomposition.assign(analysis=name, groups=",".join(settings.groups)))
                index_changes.append(index_change.assign(analysis=name))
    tables = {CHANGE: change, AREA_CHANGE: area_change}
    if decompositions:
        tables |= {SEGREGATION_CHANGE: pd.concat(decompositions), INDEX_CHANGE: pd.concat(index_changes)}
    return StepOutput(tables, notes)


def _compare_segregation(
    context: StepContext, name: str, labels: pd.Series, area_estimates: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return rows of `segregation_change` and `index_change`. `labels` has each redrawn tract's comparison area."""
    from tractline.aggregation.comparison import select_comparison_margins, sum_comparison_areas
    from tractline.methods.change.decomposition import build_decomposition_table
    from tractline.methods.change.indices import build_index_change_table
    from tractline.methods.change.space_time import select_nodes

    assert context.config.panel
    settings, margins = context.config.segregation[name], {}
    frames = read_panel_variables(context, settings.reads)
    nodes = select_nodes(frames, settings.groups, are_counts=True, where=settings.where)
    counts = {year: sum_comparison_areas(rows, labels) for year, rows in nodes.by_vintage.items()}
    if context.config.survey_error:
        aliases = select_target_vintage(context).inputs["tracts"].record.aliases
        for year, rows in read_panel_variables(context, tuple(settings.groups), "moe").items():
            areas = area_estimates[area_estimates["vintage"] == year]
            if (table := select_comparison_margins(rows, areas, aliases)).gt(0).any(axis=None):
                margins[year] = table
    survey_years = context.config.panel.survey_years
    return build_decomposition_table(counts), build_index_change_table(counts, margins, survey_years)
