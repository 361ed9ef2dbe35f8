"""One step for each `[segregation]` section."""

from collections.abc import Iterator

from tractline.assets.analysis import declare_analysis
from tractline.assets.context import StepContext, StepOutput
from tractline.assets.survey import load_survey
from tractline.assets.weights import load_geometries, load_weights
from tractline.config.plan import StepDefinition
from tractline.config.project import Project
from tractline.errors import TractlineError
from tractline.schemas import segregation as schemas
from tractline.schemas.data import EXCLUSIONS, NEIGHBORS


def declare_steps(project: Project) -> Iterator[StepDefinition]:
    for name, settings in project.config.segregation.items():
        optional = {
            schemas.LOCAL_SEGREGATION: settings.groups,
            EXCLUSIONS: True,
            schemas.DIVERSITY_GRADIENT: settings.gradient,
            schemas.INFORMATION_METRIC: settings.divergences,
            schemas.INFORMATION_GRAPH: settings.spectrum,
            schemas.INFORMATION_SPECTRUM: settings.spectrum,
            NEIGHBORS: settings.get_upstream(),
        }
        tables = [schemas.SEGREGATION, *filter(optional.get, optional)]
        counts = {"Groups": settings.groups, "Brackets": settings.brackets}
        details = ". ".join(f"{label}: {', '.join(names)}" for label, names in counts.items() if names)
        yield declare_analysis(project, f"segregation/{name}", settings, compute_segregation, tables, details)


def compute_segregation(context: StepContext) -> StepOutput:
    from tractline.methods.segregation.analysis import measure_segregation

    settings = context.config.segregation[context.step.label]
    weights_name, weights = load_weights(context, settings.weights) if settings.get_upstream() else (None, None)
    options = settings.model_dump(exclude={"regions", "weights"})
    if settings.radii_km and not weights:
        options["geometries"] = load_geometries(context)
    _validate_bracket_kinds(context, settings.brackets)
    names = (*settings.groups, *settings.brackets)
    if survey := load_survey(context, names):
        options["margins"] = survey.margins(names)
    result = measure_segregation(context.read_variables(settings.reads), weights=weights, **options)
    tables = {
        schemas.SEGREGATION: result.indices,
        schemas.LOCAL_SEGREGATION: result.local,
        schemas.DIVERSITY_GRADIENT: result.gradient,
        schemas.INFORMATION_METRIC: result.metric,
        schemas.INFORMATION_GRAPH: result.graph,
        schemas.INFORMATION_SPECTRUM: result.spectrum,
        NEIGHBORS: result.neighbors.assign(weights=weights_name),
        EXCLUSIONS: result.exclusions,
    }
    return StepOutput(tables, result.notes)


def _validate_bracket_kinds(context: StepContext, brackets: list[str]) -> None:
    kinds = {record.variable: record.kind for record in context.inputs["tracts"].record.variables}
    for name in brackets:
        if (kind := kinds[name]) not in ("count", "unknown"):
            raise TractlineError(
                f'brackets takes counts, and "{name}" is of kind {kind}. Multiply a share by its total.'
            )
