"""The `[describe.<name>]` sections."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from tractline.config.analyses import Analysis, get_weights_step
from tractline.config.fields import ConfigValueError, ExpressionText, Several
from tractline.errors import suggest_name
from tractline.expressions.syntax import list_variable_names


class DescriptionSettings(Analysis):
    variables: Several[ExpressionText]
    weights: str | None = None
    where: ExpressionText | None = None
    components: bool = False
    hot_spots: Several[str] | None = None
    permutations: Annotated[int, Field(ge=99, le=99_999)] = 9999
    alpha: Annotated[float, Field(gt=0, lt=1)] = 0.05
    min_denominator_share: Annotated[float, Field(ge=0, lt=1)] = 0.1

    def get_variables_by_key(self) -> dict[str, tuple[str, ...]]:
        return {"variables": list_variable_names(self.variables), "where": list_variable_names([self.where])}

    def get_upstream(self) -> dict[str, str]:
        return {get_weights_step(self.weights): "weights"}

    @model_validator(mode="before")
    @classmethod
    def _expand_boolean_hot_spots(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(data.get("hot_spots"), bool):
            return data | {"hot_spots": data.get("variables") if data["hot_spots"] else None}
        return data

    @model_validator(mode="after")
    def _validate_hot_spots(self) -> Self:
        for name in self.hot_spots or ():
            if name not in self.variables:
                hint = suggest_name(name, self.variables)
                raise ConfigValueError(f'"{name}" is not among variables.{hint}', "hot_spots")
        return self
