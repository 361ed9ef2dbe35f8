"""The `[models.<name>]` sections."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from tractline.config.analyses import Analysis, get_weights_step
from tractline.config.fields import (
    ConfigValueError,
    ExpressionText,
    Named,
    Positive,
    Section,
    Several,
    locate_errors,
    make_validator,
    require_choice,
)
from tractline.config.weights import NeighborCount
from tractline.errors import suggest_name
from tractline.expressions.formula import parse_formula
from tractline.expressions.syntax import list_variable_names
from tractline.methods.gwr import CRITERIA, FAMILIES, KERNELS
from tractline.methods.regression import (
    CLUSTERED_ESTIMATORS,
    CORRELOGRAM,
    DEPENDENT_ERRORS,
    DIRECTIONS,
    ESTIMATORS,
    OVERDISPERSION,
    STANDARD_ERRORS,
    WEIGHTED_STANDARD_ERRORS,
)
from tractline.methods.regression.keys import validate_exposure, validate_row_weights, validate_standard_errors

FormulaText = Annotated[str, make_validator(parse_formula)]


class RegimeSettings(Section):
    by: ExpressionText | None = None
    #: The name of a clustering.
    clusters: str | None = None
    fit: Annotated[str, require_choice(["pooled", "separate"], "fit")] = "pooled"

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if (self.by is None) == (self.clusters is None):
            raise ConfigValueError('give either by = "<variable>" or clusters = "<clustering>".')
        return self


class ScenarioSettings(Section):
    set: Annotated[dict[str, ExpressionText], Field(min_length=1)]
    tracts: Several[str] | None = None
    where: ExpressionText | None = None


class StepwiseOptions(Section):
    direction: Annotated[str, require_choice(DIRECTIONS, "direction")] = "both"


class PenaltyOptions(Section):
    penalty: Positive | None = None


class ComponentOptions(Section):
    components: Annotated[int, Field(ge=1)] | None = None
    variance: Annotated[float, Field(gt=0, le=1)] = 0.9

    @model_validator(mode="after")
    def _validate_stopping_rule(self) -> Self:
        if len(self.model_fields_set) > 1:
            raise ConfigValueError("give either components or variance.")
        return self


class InstrumentOptions(Section):
    instrument_lags: Annotated[int, Field(ge=1, le=5)] = 1


class DispersionOptions(Section):
    overdispersion: Annotated[str, require_choice(OVERDISPERSION, "overdispersion")] = "robust"


class KernelOptions(Section):
    kernel: Annotated[str, require_choice(KERNELS, "kernel")] = "bisquare"
    adaptive: bool = True
    criterion: Annotated[str, require_choice(CRITERIA, "criterion")] = "aicc"


class GwrOptions(KernelOptions):
    bandwidth: Positive | None = None
    tests: bool = True
    family: Annotated[str, require_choice(FAMILIES, "family")] = "gaussian"
    exposure: str | None = None

    @model_validator(mode="after")
    def _validate_exposure(self) -> Self:
        if self.exposure and self.family != "poisson":
            raise ConfigValueError('only family = "poisson" takes an exposure.', "exposure")
        return self


class MgwrOptions(KernelOptions):
    bandwidths: dict[str, Positive] | None = None


def _expand_regimes_shorthand(value: Any) -> Any:
    """Read `regimes = "x"` as `regimes = { by = "x" }`."""
    return {"by": value} if isinstance(value, str) else value


def _expand_boolean_correlogram(value: Any) -> Any:
    return (list(CORRELOGRAM) if value else None) if isinstance(value, bool) else value


def validate_row_keys(
    estimators: Sequence[str], exposure: str | None, row_weights: str | None, gwr_options: Mapping[str, Any]
) -> None:
    """Raise if `exposure` or `row_weights` is set, and `estimators` do not support it."""
    if exposure:
        with locate_errors("exposure"):
            validate_exposure(estimators, gwr_options)
    if row_weights:
        with locate_errors("row_weights"):
            validate_row_weights(estimators)


class ModelSettings(Analysis):
    formula: FormulaText
    estimators: Several[Annotated[str, require_choice(ESTIMATORS, "estimator")]] = ["ols"]
    weights: str | None = None
    where: ExpressionText | None = None
    exposure: ExpressionText | None = None
    row_weights: ExpressionText | None = None
    fixed_effects: ExpressionText | None = None
    regimes: Annotated[RegimeSettings | None, BeforeValidator(_expand_regimes_shorthand)] = None
    lagged: Several[str] | None = None
    standard_errors: Annotated[str, require_choice(STANDARD_ERRORS, "standard errors")] = "classical"
    cluster_by: ExpressionText | None = None
    cutoff_km: Positive | None = None
    nested: Several[FormulaText] | None = None
    folds: Annotated[int, Field(ge=2, le=100)] | None = None
    correlogram: Annotated[Several[NeighborCount] | None, BeforeValidator(_expand_boolean_correlogram)] = None
    residuals_by: Several[ExpressionText] | None = None
    scenarios: Named[ScenarioSettings] = {}

    # A section that is named for an estimator holds its options.
    stepwise: StepwiseOptions = StepwiseOptions()
    ridge: PenaltyOptions = PenaltyOptions()
    lasso: PenaltyOptions = PenaltyOptions()
    pcr: ComponentOptions = ComponentOptions()
    gm_lag: InstrumentOptions = InstrumentOptions()
    poisson: DispersionOptions = DispersionOptions()
    binomial: DispersionOptions = DispersionOptions()
    gwr: GwrOptions = GwrOptions()
    mgwr: MgwrOptions = MgwrOptions()

    @model_validator(mode="before")
    @classmethod
    def _set_weighted_default(cls, keys: Any) -> Any:
        is_weighted = isinstance(keys, dict) and keys.get("row_weights")
        return {"standard_errors": WEIGHTED_STANDARD_ERRORS, **keys} if is_weighted else keys

    @classmethod
    def get_key_hint(cls, key: str) -> str:
        for name, field in cls.model_fields.items():
            if name in ESTIMATORS and key in getattr(field.annotation, "model_fields", ()):
                return f" It is an option of an estimator: write {name} = {{ {key} = ... }}."
        return super().get_key_hint(key)

    @property
    def has_default_estimators(self) -> bool:
        """Whether `estimators` is not given, so that `tobit` is added for a censored outcome."""
        return "estimators" not in self.model_fields_set

    @property
    def options(self) -> dict[str, dict[str, Any]]:
        return self.model_dump(include=set(self.estimators))

    def get_variables_by_key(self) -> dict[str, tuple[str, ...]]:
        scenarios = [text for scenario in self.scenarios.values() for text in (*scenario.set.values(), scenario.where)]
        return {
            "formula": parse_formula(self.formula).names,
            "where": list_variable_names([self.where]),
            "exposure": list_variable_names([self.exposure]),
            "row_weights": list_variable_names([self.row_weights]),
            "cluster_by": list_variable_names([self.cluster_by]),
            "fixed_effects": list_variable_names([self.fixed_effects]),
            "regimes": list_variable_names([self.regimes.by] if self.regimes else []),
            "nested": tuple(name for text in self.nested or () for name in parse_formula(text).names),
            "residuals_by": list_variable_names(self.residuals_by or ()),
            "scenarios": list_variable_names(scenarios),
            "gwr.exposure": (self.gwr.exposure,) if self.gwr.exposure else (),
        }

    def get_upstream(self) -> dict[str, str]:
        clusters = {f"clusters/{self.regimes.clusters}": "regimes"} if self.regimes and self.regimes.clusters else {}
        return {get_weights_step(self.weights): "weights", **clusters}

    @model_validator(mode="after")
    def _validate_key_combinations(self) -> Self:
        validate_row_keys(self.estimators, self.exposure, self.row_weights, self.gwr.model_dump())
        with locate_errors():
            validate_standard_errors(self.standard_errors, self.cluster_by, self.cutoff_km)
        return self

    @model_validator(mode="after")
    def _validate_estimator_keys(self) -> Self:
        global_estimators = [name for name, estimator in ESTIMATORS.items() if estimator.kind != "local"]
        estimators_by_key = {name: [name] for name in ESTIMATORS} | {
            "lagged": [name for name, estimator in ESTIMATORS.items() if estimator.lags],
            "standard_errors": [name for name, estimator in ESTIMATORS.items() if estimator.robust],
            "nested": [name for name, estimator in ESTIMATORS.items() if estimator.kind == "linear"],
            **dict.fromkeys(["regimes", "folds", "scenarios"], global_estimators),
        }
        if self.standard_errors in DEPENDENT_ERRORS:
            estimators_by_key["standard_errors"] = list(CLUSTERED_ESTIMATORS)
        for key, names in estimators_by_key.items():
            if key in self.model_fields_set and not set(names) & set(self.estimators):
                raise ConfigValueError(f"this key is for {', '.join(names)}. Add one to estimators, or remove it.", key)
        selecting = [name for name in self.estimators if ESTIMATORS[name].kind == "selecting"]
        if selecting and self.regimes and self.regimes.fit == "pooled":
            message = f'{selecting[0]} cannot pool regimes. Write {{ by = "...", fit = "separate" }}.'
            raise ConfigValueError(message, "regimes")
        return self

    @model_validator(mode="after")
    def _validate_scenarios(self) -> Self:
        predictors = [name for factor in parse_formula(self.formula).predictors for name in factor.names]
        for name, scenario in self.scenarios.items():
            for variable in scenario.set:
                if variable not in predictors:
                    message = f'no predictor of the formula reads "{variable}".{suggest_name(variable, predictors)}'
                    raise ConfigValueError(message, "scenarios", name, "set")
        return self
