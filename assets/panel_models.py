"""One step for each `[panel_models.<name>]` section."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tractline.assets.analysis import add_settings, declare_analysis
from tractline.assets.context import StepContext, StepOutput
from tractline.assets.panel_inputs import read_comparison_areas, reject_nominal_variables, select_target_vintage
from tractline.config.change import PANEL_STEP
from tractline.config.panel_models import PanelModelSettings
from tractline.config.plan import StepDefinition
from tractline.config.project import Project
from tractline.errors import TractlineError, format_count
from tractline.schemas.areas import AREA_ESTIMATES, AREAS
from tractline.schemas.change import CROSSWALK, PANEL, PANEL_EXCLUSIONS
from tractline.schemas.regression import COEFFICIENTS, MODEL_COMPARISON, MODEL_STATISTICS

if TYPE_CHECKING:
    import pandas as pd

    from tractline.aggregation.constant_areas import ConstantAreas

_MODEL_TABLES = (COEFFICIENTS, MODEL_STATISTICS, MODEL_COMPARISON)


def declare_steps(project: Project) -> Iterator[StepDefinition]:
    config = project.config
    keys = {"survey_years": config.panel and config.panel.survey_years, "dollars": config.dollars}
    for name, settings in config.panel_models.items():
        details, tables = f"{', '.join(settings.estimators)}: {settings.formula}", [*_MODEL_TABLES, PANEL_EXCLUSIONS]
        step = declare_analysis(
            project, f"panel_models/{name}", settings, compute_panel_model, tables, details, settings.estimators
        )
        yield add_settings(step, lambda partition: keys)


def compute_panel_model(context: StepContext) -> StepOutput:
    import pandas as pd

    from tractline.methods.regression.dollars import Money
    from tractline.methods.regression.panel import fit_panel_model, validate_disjoint_vintages

    assert context.config.panel
    settings = context.config.panel_models[context.step.label]
    vintages = sorted(set(settings.vintages or context.vintages))
    if absent := [vintage for vintage in vintages if vintage not in context.vintages]:
        raise TractlineError(f"vintages lists {absent[0]}, which has no results here. Run it, or remove it.")
    validate_disjoint_vintages(vintages, context.config.panel.survey_years)
    reject_nominal_variables(context, settings.reads)
    areas, frames, reasons = _load_areas(context, vintages), {}, {}
    for vintage in vintages:
        frames[vintage], reasons[vintage] = _read_variables(context.select_vintage(vintage), areas[vintage], settings)
    target = select_target_vintage(context)
    variables, dollar_year = target.inputs["tracts"].record.variables, target.partition.vintage
    money = {v.variable: Money(context.config.dollars or dollar_year, v.definition) for v in variables if v.dollar_year}
    model = fit_panel_model(frames, money=money, **settings.model_dump(exclude={"regions", "vintages"}))
    exclusions = []
    for vintage in vintages:
        excluded = model.exclusions[model.exclusions["vintage"] == vintage].set_index("geoid")["reason"]
        by_tract = areas[vintage].tract_areas.map(pd.concat([reasons[vintage], excluded])).dropna()
        exclusions.append(pd.DataFrame({"vintage": vintage, "geoid": by_tract.index, "reason": by_tract.array}))
    tables = {table: model.tables[table.name].assign(vintage=None) for table in _MODEL_TABLES}
    notes = model.notes
    if len(labels := areas[vintages[-1]].comparison_areas):
        redrawn = format_count(len(labels), "redrawn tract")
        notes = [f"The model has {format_count(labels.nunique(), 'comparison area')} in place of {redrawn}.", *notes]
    return StepOutput(tables | {PANEL_EXCLUSIONS: pd.concat(exclusions)}, notes)


def _load_areas(context: StepContext, vintages: list[int]) -> dict[int, ConstantAreas]:
    from tractline.aggregation.constant_areas import ConstantAreas

    panel, labels = context.inputs[PANEL_STEP], read_comparison_areas(context)
    tables = [panel.read(table) for table in (PANEL, AREA_ESTIMATES, AREAS, CROSSWALK)]
    return {
        vintage: ConstantAreas(labels, *(table[table["vintage"] == vintage] for table in tables))
        for vintage in vintages
    }


def _read_variables(
    context: StepContext, areas: ConstantAreas, settings: PanelModelSettings
) -> tuple[pd.DataFrame, pd.Series]:
    """Return the variables in the usable areas of the vintage of `context`, and the reason why each other is not."""
    record, available = context.inputs["tracts"].record, set(areas.panel["variable"])
    variables = {variable.variable: variable for variable in record.variables}
    columns, tract_names = {}, []
    for name in settings.reads:
        variable = variables.get(name)
        if (column := record.aliases.get(name, name)) in available:
            columns[name] = column
        elif variable and (variable.column_type == "VARCHAR" or variable.origin == "built_in"):
            tract_names += [] if name == "vintage" else [name]
        elif variable and not variable.in_panel:
            raise TractlineError(f"{name} is not of the vintage {context.partition.vintage}, so the panel lacks it.")
        else:
            raise TractlineError(f"{context.partition.vintage} was last run without this {name}. Run it again.")
    frame = areas.select_variables(columns, context.read_variables(tuple(tract_names)))
    reasons = areas.find_unusable_areas(columns)
    return frame.drop(index=reasons.index, errors="ignore"), reasons
