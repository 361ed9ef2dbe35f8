"""One step for each `[space_time.<name>]` section."""

from collections.abc import Iterator

from tractline.assets.analysis import declare_analysis
from tractline.assets.context import StepContext, StepOutput
from tractline.assets.panel_inputs import read_panel_variables, reject_nominal_variables, select_target_vintage
from tractline.assets.weights import load_weights
from tractline.config.plan import StepDefinition
from tractline.config.project import Project
from tractline.schemas.change import PANEL_EXCLUSIONS, SPACE_TIME_METRIC


def declare_steps(project: Project) -> Iterator[StepDefinition]:
    for name, settings in project.config.space_time.items():
        tables, details = [SPACE_TIME_METRIC, PANEL_EXCLUSIONS], f"Groups: {', '.join(settings.groups)}"
        yield declare_analysis(project, f"space_time/{name}", settings, compute_space_time, tables, details)


def compute_space_time(context: StepContext) -> StepOutput:
    from tractline.methods.change.space_time import compute_space_time_metric

    settings = context.config.space_time[context.step.label]
    reject_nominal_variables(context, tuple(settings.groups), are_counts=True)
    frames = read_panel_variables(context, settings.reads)
    _, weights = load_weights(select_target_vintage(context), settings.weights)
    options = settings.model_dump(exclude={"regions", "weights"})
    metric, exclusions = compute_space_time_metric(frames, weights=weights, **options)
    return StepOutput({SPACE_TIME_METRIC: metric, PANEL_EXCLUSIONS: exclusions})
