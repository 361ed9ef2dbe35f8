"""The `[segregation]` sections."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from tractline.census.codes import get_table_kind
from tractline.config.analyses import Analysis, get_weights_step
from tractline.config.fields import ConfigValueError, ExpressionText, Named, Positive, Several, require_choice
from tractline.expressions.syntax import list_variable_names
from tractline.methods.segregation import AFFINITIES, DEFAULT_SIGMA, DEFAULT_SPAN, DIVERGENCES, MIN_BRACKET_COUNT

Affinity = Annotated[str, require_choice(AFFINITIES, "affinity")]
Divergences = Several[Annotated[str, require_choice(DIVERGENCES, "divergence")]]

#: The ACS tables of household and of family income, and their versions by race. Lines 2 to 17 are the brackets.
_INCOME_TABLE = re.compile(r"B19(?:001|101)[A-I]?")

#: Each option has an effect only if one of the listed options is set.
_PREREQUISITES = {
    **{key: ["groups"] for key in ("gradient", "radii_km", "divergences", "spectrum")},
    "span": ["gradient"],
    "weights": ["divergences", "spectrum"],
    **{key: ["divergences"] for key in ("bandwidth_km", "smooth", "smoothing_km")},
    **{key: ["spectrum"] for key in ("sigma", "affinity")},
}


class DivergenceSettings(Analysis):
    """The keys that `[segregation]` and `[space_time]` share."""

    groups: Several[str]
    where: ExpressionText | None = None
    divergences: Divergences = []
    bandwidth_km: Positive | None = None
    smooth: bool = True
    smoothing_km: Positive | None = None
    weights: str | None = None

    def get_variables_by_key(self) -> dict[str, tuple[str, ...]]:
        return {"groups": tuple(self.groups), "where": list_variable_names([self.where])}

    @model_validator(mode="after")
    def _validate_groups_and_smoothing(self) -> Self:
        if self.groups and len(self.groups) < 2:
            raise ConfigValueError('list at least two groups, as in ["white", "black"].', "groups")
        if self.smoothing_km and not self.smooth:
            raise ConfigValueError("this has no effect with smooth = false. Remove one of the two.", "smoothing_km")
        return self


def _expand_brackets(names: list[str]) -> list[str]:
    """Return the brackets of the income table in `names`, or else `names` itself if it is a valid list of brackets."""
    if len(names) == 1 and _INCOME_TABLE.fullmatch(table := names[0].upper()):
        return [f"{table}_{line:03d}" for line in range(2, 18)]
    if len(names) < MIN_BRACKET_COUNT:
        hint = '"B19001" for household income, "B19101" for family income'
        raise ConfigValueError(f"write {hint}, or a list of at least {MIN_BRACKET_COUNT} counts from the lowest.")
    for name in names:
        if name.endswith("_001") and get_table_kind(name):
            raise ConfigValueError(f'"{name}" is the total of its table, and not a bracket. Remove it.')
    return names


class SegregationSettings(DivergenceSettings):
    groups: Several[str] = []
    brackets: Annotated[Several[str], AfterValidator(_expand_brackets)] = []
    within: str | None = None
    gradient: Several[str] = []
    span: Annotated[float, Field(gt=0, le=1)] = DEFAULT_SPAN
    radii_km: Several[Positive] = []
    spectrum: bool = False
    sigma: Positive = DEFAULT_SIGMA
    affinity: Affinity = "edges"

    def get_variables_by_key(self) -> dict[str, tuple[str, ...]]:
        keys = {"groups": self.groups, "within": [self.within] if self.within else [], "gradient": self.gradient}
        keys["brackets"] = self.brackets
        return {key: tuple(names) for key, names in keys.items()} | {"where": list_variable_names([self.where])}

    @property
    def counts_key(self) -> str | None:
        return "groups" if self.groups else None

    def get_upstream(self) -> dict[str, str]:
        return {get_weights_step(self.weights): "weights"} if self.divergences or self.spectrum else {}

    @model_validator(mode="after")
    def _validate_dependent_options(self) -> Self:
        if not (self.groups or self.brackets):
            raise ConfigValueError('add groups, as in ["white", "black"], or brackets = "B19001".', "groups")
        given = self.model_dump(exclude_defaults=True)
        for key, prerequisites in _PREREQUISITES.items():
            if key in given and given.keys().isdisjoint(prerequisites):
                message = f"this has no effect without {' or '.join(prerequisites)}. Add that, or remove this."
                raise ConfigValueError(message, key)
        return self


def _wrap_default_analysis(value: Any) -> Any:
    """Move the keys directly under [segregation] into an analysis named "segregation". Subtables are named already."""
    if not isinstance(value, dict):
        return value
    direct = {key: item for key, item in value.items() if not isinstance(item, dict)}
    named = {key: item for key, item in value.items() if key not in direct}
    if direct and "segregation" in named:
        raise ConfigValueError("[segregation] already has this name. Choose another.", "segregation")
    return {"segregation": direct, **named} if direct or not named else named


SegregationSections = Annotated[Named[SegregationSettings], BeforeValidator(_wrap_default_analysis)]
