"""The steps of `[composites.<name>]`. `tracts` computes each index, and these add its intervals."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from tractline.assets.analysis import declare_analysis
from tractline.assets.context import StepContext, StepOutput
from tractline.assets.survey import load_survey
from tractline.config import svi
from tractline.config.plan import StepDefinition
from tractline.config.project import Project
from tractline.errors import TractlineError, format_examples
from tractline.schemas.composites import COMPOSITE_SCORES
from tractline.schemas.data import EXCLUSIONS

if TYPE_CHECKING:
    import pandas as pd


def declare_steps(project: Project) -> Iterator[StepDefinition]:
    for name, settings in project.config.composites.items():
        details = svi.LABEL if settings.recipe else f"{settings.method} of {', '.join(settings.variables or ())}"
        tables = [COMPOSITE_SCORES, EXCLUSIONS]
        step = declare_analysis(project, f"composites/{name}", settings, build_composite, tables, details)
        indices = [key for key, variable in settings.build_variables(name).items() if variable.role == "percentile"]
        yield replace(step, inputs={"tracts": ("geoid", *dict.fromkeys([name, *indices, *settings.reads]))})


def build_composite(context: StepContext) -> StepOutput:
    import pandas as pd

    from tractline.methods.composites import TOP_QUARTER, compute_percentile_intervals
    from tractline.schemas.arrow import build_exclusions

    name, settings = context.step.label, context.config.composites[context.step.label]
    if not settings.is_defined_for(context.partition.vintage):
        return StepOutput({}, [f"The recipe begins with {svi.FIRST_VINTAGE}, so {name} is left out."])
    variables = settings.build_variables(name)
    indices = (name, *(key for key, variable in variables.items() if variable.role == "percentile" and key != name))
    values = context.read_variables((*indices, *(f"{index}_score" for index in indices)))
    inputs = context.read_variables(variables[name].inputs).astype(float)
    inputs *= [settings.signs.get(column, 1) for column in inputs]
    if values[name].isna().all():
        hint = format_examples(inputs.columns[inputs.isna().any()]) or "its variables"
        raise TractlineError(f"fewer than two tracts have a value of each variable, so none has a rank. Check {hint}.")
    intervals, notes = {}, []
    if survey := load_survey(context, indices):
        intermediates = [key for key, variable in variables.items() if variable.role != "indicator"]
        signed_inputs = {index: inputs[list(variables[index].inputs)] for index in indices}
        intervals = compute_percentile_intervals(survey, intermediates, signed_inputs)
        if exact := format_examples([column for column in inputs if column not in survey.lines]):
            notes.append(f"The intervals take {exact} as exact, for lack of margins of error.")
    if settings.method == "component":
        correlations = inputs.corrwith(values[f"{name}_score"])
        if opposed := format_examples(correlations.index[correlations < 0]):
            notes.append(f"The first component weights {opposed} against the sign in variables.")
    frames = []
    for index in indices:
        rows = pd.DataFrame({"composite": index, "score": values[f"{index}_score"], "percentile": values[index]})
        if index in intervals:
            rows = rows.join(intervals[index]).assign(reliably_top_quarter=intervals[index]["low"] >= TOP_QUARTER)
        frames.append(rows.dropna(subset="percentile").reset_index())
    exclusions = build_exclusions(_describe_exclusions(inputs[values[name].isna()]))
    return StepOutput({COMPOSITE_SCORES: pd.concat(frames, ignore_index=True), EXCLUSIONS: exclusions}, notes)


def _describe_exclusions(inputs: pd.DataFrame) -> dict[str, str]:
    """Return the reason why each row of `inputs` has no score."""
    is_missing = inputs.isna()
    reasons = (is_missing.idxmax(axis=1) + " is missing").where(is_missing.any(axis=1), "it has no population")
    return reasons.to_dict()
