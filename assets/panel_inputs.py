"""The reading of the panel by the steps downstream of it."""

from typing import TYPE_CHECKING

from tractline.assets.context import StepContext
from tractline.config.change import PANEL_STEP
from tractline.config.variables import BUILT_IN
from tractline.errors import TractlineError
from tractline.schemas.areas import AREA_TRACTS
from tractline.schemas.change import CROSSWALK, PANEL

if TYPE_CHECKING:
    import pandas as pd


def select_target_vintage(context: StepContext) -> StepContext:
    """Return the context of the vintage whose tracts the panel uses."""
    vintage = int(context.inputs[PANEL_STEP].read(CROSSWALK, ["tract_vintage"]).iat[0, 0])
    if vintage not in context.vintages:
        raise TractlineError(
            f"the panel is on the tracts of {vintage}, whose results are not all computed. Run that first."
        )
    return context.select_vintage(vintage)


def read_comparison_areas(context: StepContext) -> pd.Series:
    """Return the comparison area of each of the panel's tracts that was redrawn."""
    members, vintage = context.inputs[PANEL_STEP].read(AREA_TRACTS), select_target_vintage(context).partition.vintage
    return members[members["vintage"] == vintage].set_index("geoid")["area"]


def reject_nominal_variables(context: StepContext, names: tuple[str, ...], are_counts: bool = False) -> None:
    """Raise if one of `names` is computed from a dollar bracket, whose change between vintages includes inflation."""
    from tractline.aggregation.nominal import find_nominal_columns

    record = select_target_vintage(context).inputs["tracts"].record
    columns = find_nominal_columns(record.variables)
    if nominal := [name for name in names if record.aliases.get(name, name) in columns]:
        hint = f"Define a variable as rank({nominal[0]}), or use a median."
        if are_counts:
            hint = "To compare income segregation between vintages, list the brackets in segregation.brackets."
        raise TractlineError(
            f"{nominal[0]} is computed from dollar brackets, which are not adjusted for inflation, so its vintages "
            f"cannot be pooled. {hint}"
        )


def read_panel_variables(
    context: StepContext, names: tuple[str, ...], field: str = "estimate"
) -> dict[int, pd.DataFrame]:
    """Return the `estimate` or `moe` of `names` by vintage. A text variable has the values of the target vintage."""
    target = select_target_vintage(context)
    aliases = target.inputs["tracts"].record.aliases
    if missing := sorted(set(names) - {*aliases, *BUILT_IN}):
        raise TractlineError(f"{target.partition.vintage} was last run without {missing[0]}. Run it again.")
    target_values = target.read_variables(tuple(name for name in dict.fromkeys(names) if name != "vintage"))
    rows = context.inputs[PANEL_STEP].read(PANEL, ["vintage", "geoid", "variable", field])
    rows = rows[rows["variable"].isin([aliases.get(name, name) for name in names])]
    columns = {name: aliases.get(name, name) for name in names if (rows["variable"] == aliases.get(name, name)).any()}
    frames = {}
    for vintage in context.vintages:
        wide = rows[rows["vintage"] == vintage].pivot(index="geoid", columns="variable", values=field)
        frame = wide.reindex(index=target_values.index, columns=list(columns.values())).set_axis(list(columns), axis=1)
        if field == "estimate":
            frame = frame.join(target_values.drop(columns=list(columns))).assign(vintage=vintage)
        frames[vintage] = frame
    return frames
