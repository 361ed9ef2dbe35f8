"""The `[clusters.<name>]` sections."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from tractline.config.analyses import Analysis, get_weights_step
from tractline.config.fields import ConfigValueError, ExpressionText, Positive, Several, make_validator, require_choice
from tractline.config.segregation import Affinity
from tractline.expressions.syntax import list_variable_names
from tractline.methods.clustering import CLUSTERING_METHODS
from tractline.methods.clustering.options import find_inapplicable_options, list_cluster_counts, validate_components


class ClusterSettings(Analysis):
    method: Annotated[str, require_choice(CLUSTERING_METHODS, "method")] = "kmeans"
    #: With `model`, its terms; by default all but the intercept.
    variables: Several[str] = []
    #: A model whose local coefficients are clustered, and which of its estimators gives them.
    model: str | None = None
    estimator: Annotated[str, require_choice(["gwr", "mgwr"], "estimator")] = "gwr"
    #: A number, or the lowest and the highest to try.
    k: Annotated[Any, make_validator(list_cluster_counts)]
    where: ExpressionText | None = None
    standardize: bool = True
    components: Annotated[float, make_validator(validate_components)] | None = None
    weights: str | None = None
    min_size: Annotated[int, Field(ge=1)] | None = None
    min_population: Positive | None = None
    population: str | None = None
    sigma: Positive | None = None
    affinity: Affinity | None = None

    @classmethod
    def get_key_hint(cls, key: str) -> str:
        return ' List the groups under "variables".' if key == "groups" else super().get_key_hint(key)

    def get_variables_by_key(self) -> dict[str, tuple[str, ...]]:
        keys = {"variables": () if self.model else tuple(self.variables), "where": list_variable_names([self.where])}
        if self.population:
            keys["population"] = (self.population,)
        elif self.min_population and not CLUSTERING_METHODS[self.method].takes_counts:
            keys["min_population"] = ("total_population",)
        return keys

    @property
    def counts_key(self) -> str | None:
        return "variables" if CLUSTERING_METHODS[self.method].takes_counts else None

    def get_upstream(self) -> dict[str, str]:
        weights = {get_weights_step(self.weights): "weights"} if CLUSTERING_METHODS[self.method].makes_regions else {}
        return weights | ({f"models/{self.model}": "model"} if self.model else {})

    @model_validator(mode="before")
    @classmethod
    def _default_to_ward_for_model(cls, data: Any) -> Any:
        return {"method": "ward"} | data if isinstance(data, dict) and "model" in data else data

    @model_validator(mode="after")
    def _validate_features(self) -> Self:
        if not (self.variables or self.model):
            raise ConfigValueError("this key is required. Add it.", "variables")
        if "estimator" in self.model_fields_set and not self.model:
            raise ConfigValueError("this selects a model's local coefficients. Add model, or remove it.", "estimator")
        if self.model and CLUSTERING_METHODS[self.method].takes_counts:
            raise ConfigValueError(f'{self.method} takes counts, not coefficients. Try "ward".', "method")
        return self

    @model_validator(mode="after")
    def _validate_method_options(self) -> Self:
        if problems := list(find_inapplicable_options(self.method, self.model_dump(exclude_defaults=True))):
            key, reason = problems[0]
            raise ConfigValueError(reason, key)
        if self.counts_key and len(self.variables) < 2:
            message = f'{self.method} takes counts of two groups or more, as in ["white", "black"].'
            raise ConfigValueError(message, "variables")
        return self
