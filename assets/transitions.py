"""One step for each `[transitions.<name>]` section."""

from collections.abc import Iterator

from tractline.assets.analysis import add_settings, declare_analysis
from tractline.assets.context import StepContext, StepOutput
from tractline.assets.panel_inputs import read_panel_variables, reject_nominal_variables, select_target_vintage
from tractline.assets.weights import load_weights
from tractline.config.plan import StepDefinition
from tractline.config.project import Project
from tractline.methods.clustering import CLUSTERING_METHODS
from tractline.schemas.change import (
    PANEL_CLUSTER_FIT,
    PANEL_CLUSTER_PROFILES,
    PANEL_CLUSTERS,
    PANEL_EXCLUSIONS,
    TRANSITIONS,
)

_TABLES = (PANEL_CLUSTERS, TRANSITIONS, PANEL_CLUSTER_PROFILES, PANEL_CLUSTER_FIT, PANEL_EXCLUSIONS)


def declare_steps(project: Project) -> Iterator[StepDefinition]:
    config = project.config
    survey = {"survey_error": config.survey_error, "survey_years": config.panel and config.panel.survey_years}
    for name, settings in config.transitions.items():
        details, methods = f"{settings.method} on {', '.join(settings.variables)}", [settings.method]
        step = declare_analysis(
            project, f"transitions/{name}", settings, compute_transitions, _TABLES, details, methods
        )
        yield add_settings(step, lambda partition: survey)


def compute_transitions(context: StepContext) -> StepOutput:
    from tractline.methods.change.transitions import cluster_over_time

    settings, weights = context.config.transitions[context.step.label], None
    reject_nominal_variables(context, tuple(settings.variables))
    frames = read_panel_variables(context, settings.reads)
    if CLUSTERING_METHODS[settings.method].makes_regions:
        _, weights = load_weights(select_target_vintage(context), settings.weights)
    options = settings.model_dump(exclude={"regions", "weights", "model", "estimator"})
    # A rank has survey error but no margin, so the noise simulated from margins would be too small.
    records = select_target_vintage(context).inputs["tracts"].record.variables
    has_ranks = any(record.kind == "relative" and record.variable in settings.variables for record in records)
    if context.config.survey_error and context.config.panel and not has_ranks:
        options["margins"] = read_panel_variables(context, tuple(settings.variables), "moe")
        options["survey_years"] = context.config.panel.survey_years
    result = cluster_over_time(frames, weights=weights, **options)
    profiles, fit = result.profiles.assign(vintage=max(frames)), result.fit.assign(vintage=max(frames))
    outputs = result.clusters, result.matrix, profiles, fit, result.exclusions
    return StepOutput(dict(zip(_TABLES, outputs, strict=True)), result.notes)
