"""The `[composites.<name>]` sections, and the variables that each defines."""

from typing import TYPE_CHECKING, Annotated, Self

from pydantic import model_validator

from tractline.config import svi
from tractline.config.analyses import Analysis
from tractline.config.fields import ConfigValueError, Several, require_choice
from tractline.config.variables import GeneratedVariable
from tractline.expressions.syntax import quote_name

if TYPE_CHECKING:
    from tractline.config.schema import ProjectConfig

#: The description of each method's score.
METHODS = {
    "rank": "sum of percentile ranks",
    "z_score": "mean of z-scores",
    "component": "first principal component",
}


class CompositeSettings(Analysis):
    recipe: Annotated[str, require_choice(["svi"], "recipe")] | None = None
    #: Variable names. One that starts with a minus sign lowers the index.
    variables: Several[str] | None = None
    method: Annotated[str, require_choice(METHODS, "method")] = "rank"

    @property
    def signs(self) -> dict[str, int]:
        """The sign, 1 or -1, of each name in `variables`."""
        return dict(map(_parse_signed_name, self.variables or ()))

    def get_variables_by_key(self) -> dict[str, tuple[str, ...]]:
        return {"variables": tuple(self.signs)}

    def is_defined_for(self, vintage: int) -> bool:
        return not self.recipe or vintage >= svi.FIRST_VINTAGE

    def build_variables(self, name: str) -> dict[str, GeneratedVariable]:
        """Return the variables that this section defines if it is called `name`, in topological order."""
        if self.recipe:
            return svi.build_svi_variables(name)
        terms = [f"{'-' if sign < 0 else ''}{quote_name(variable)}" for variable, sign in self.signs.items()]
        if self.method == "rank":
            score = " + ".join(f"rank({term})" for term in terms)
        else:
            score = f"{self.method}({', '.join(terms)})"
        percentile = f"rank({quote_name(f'{name}_score')})"
        return {
            f"{name}_score": GeneratedVariable(name, "score", score),
            name: GeneratedVariable(name, "percentile", percentile, inputs=tuple(self.signs)),
        }

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        if self.recipe:
            if key := min(self.model_fields_set & {"variables", "method"}, default=None):
                raise ConfigValueError(f'recipe = "{self.recipe}" sets this. Remove one of the two keys.', key)
        elif not self.variables:
            raise ConfigValueError('add recipe = "svi", or variables = ["pct_poverty", "-median_income"].')
        elif invalid := [entry for entry in self.variables if not _is_signed_name(entry)]:
            message = f'"{invalid[0]}" is not a name with an optional minus sign, as in "-median_income".'
            raise ConfigValueError(message, "variables")
        elif len(self.signs) < len(self.variables):
            raise ConfigValueError("a variable is listed twice, with different signs. Remove one.", "variables")
        return self


def _parse_signed_name(entry: str) -> tuple[str, int]:
    entry = entry.strip()
    name = entry[1:] if entry.startswith(("-", "+")) else entry
    return name.strip().strip("`"), -1 if entry.startswith("-") else 1


def _is_signed_name(entry: str) -> bool:
    name, _ = _parse_signed_name(entry)
    return bool(name) and "`" not in name


def validate_composites(config: ProjectConfig, reserved_names: tuple[str, ...]) -> None:
    """Raise if a composite defines a name that is already in use, or its recipe covers none of its vintages."""
    owners = dict.fromkeys(reserved_names, "the tracts table")
    for name, settings in config.composites.items():
        for variable, generated in settings.build_variables(name).items():
            # An entry of [variables] may replace the indicators and ranks of a recipe.
            is_defined = generated.role in ("score", "percentile") and variable in config.variables
            if owner := "[variables]" if is_defined else owners.get(variable.lower()):
                message = f'this defines the variable "{variable}", which {owner} has too. Rename one of them.'
                raise ConfigValueError(message, "composites", name)
            owners[variable.lower()] = f"composites.{name}"
        vintages = [partition.vintage for partition in config.partitions if settings.applies_to(partition.region)]
        if vintages and not settings.is_defined_for(max(vintages)):
            message = f"it begins with {svi.FIRST_VINTAGE}, and the vintages end in {max(vintages)}. Add a later one."
            raise ConfigValueError(message, "composites", name, "recipe")
