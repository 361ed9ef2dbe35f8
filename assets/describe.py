"""One step for each `[describe.<name>]` section."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from tractline.assets.analysis import add_settings, declare_analysis
from tractline.assets.context import StepContext, StepOutput
from tractline.assets.variable_settings import get_variable_kinds
from tractline.assets.weights import build_spatial_output, load_weights
from tractline.config.describe import DescriptionSettings
from tractline.config.plan import StepDefinition
from tractline.config.project import Project
from tractline.config.schema import Partition
from tractline.schemas import description as schemas
from tractline.schemas.data import ESTIMATES, EXCLUSIONS, NEIGHBORS


def declare_steps(project: Project) -> Iterator[StepDefinition]:
    for name, settings in project.config.describe.items():
        tables = [schemas.SUMMARIES, schemas.CORRELATIONS, NEIGHBORS, EXCLUSIONS]
        if settings.components:
            tables += [schemas.COMPONENTS, schemas.COMPONENT_LOADINGS, schemas.COMPONENT_SCORES]
        if settings.hot_spots:
            tables.append(schemas.HOT_SPOTS)
        details = ", ".join(settings.variables)
        step = declare_analysis(project, f"describe/{name}", settings, compute_description, tables, details)
        yield add_settings(step, partial(_get_declared_kinds, project, settings))


def _get_declared_kinds(project: Project, settings: DescriptionSettings, partition: Partition) -> dict[str, Any]:
    """Return the keys outside the section that decide which of its variables are counts."""
    config, names = project.config, project.config.find_dependencies(settings.reads)
    kinds = get_variable_kinds(config, partition.region) | dict.fromkeys(config.money or (), "money")
    return {"declared_kinds": {name: kind for name, kind in kinds.items() if name in names}}


def compute_description(context: StepContext) -> StepOutput:
    from tractline.cleaning.denominators import find_counts
    from tractline.expressions.evaluation import as_estimate
    from tractline.methods.description import describe

    settings = context.config.describe[context.step.label]
    weights_name, weights = load_weights(context, settings.weights)
    options = settings.model_dump(exclude={"regions", "weights"}, exclude_none=True)
    variables, tracts = context.read_variables(settings.reads), context.inputs["tracts"]
    rows = tracts.read(ESTIMATES, ["geoid", "variable", "denominator"]).dropna().set_index("geoid")
    by_column = dict(list(rows.groupby("variable")["denominator"]))
    denominators = {
        name: by_column[column] for name in variables if (column := tracts.record.aliases.get(name)) in by_column
    }
    counts = find_counts(tracts.record.variables, lambda name: as_estimate(context.read_variables((name,))[name]))
    result = describe(variables, weights=weights, denominators=denominators, counts=counts, **options)
    return build_spatial_output(result.tables, result.notes, weights_name)
