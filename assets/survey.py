"""The loading of the survey margins behind an analysis's variables."""

from typing import TYPE_CHECKING

from tractline.assets.context import StepContext
from tractline.schemas.data import SURVEY_LINES

if TYPE_CHECKING:
    from tractline.methods.survey.replicates import Survey


def load_survey(context: StepContext, names: tuple[str, ...]) -> Survey | None:
    """Return the survey of the variables `names`; None if none has a margin of error, or `survey_error` is false."""
    from tractline.cleaning.survey import deserialize_lines
    from tractline.methods.survey.lines import select_required_lines
    from tractline.methods.survey.replicates import Survey, list_exact_inputs

    lines = select_required_lines(names, deserialize_lines(context.inputs["tracts"].read(SURVEY_LINES)))
    if not any((line.moe > 0).any() for line in lines.values()):
        return None
    exact = context.read_variables(tuple(list_exact_inputs(lines)))
    return Survey(exact.index, lines, exact)
