"""The `[panel_models.<name>]` sections."""

from typing import Annotated, Self

from pydantic import model_validator

from tractline.config.analyses import Analysis
from tractline.config.change import PANEL_STEP
from tractline.config.fields import ConfigValueError, ExpressionText, Several, Vintage, require_choice
from tractline.config.models import FormulaText, validate_row_keys
from tractline.expressions.formula import parse_formula
from tractline.expressions.syntax import list_variable_names
from tractline.methods.regression import PANEL_ESTIMATORS


class PanelModelSettings(Analysis):
    across_vintages = True

    formula: FormulaText
    estimators: Several[Annotated[str, require_choice(PANEL_ESTIMATORS, "estimator")]] = ["ols"]
    #: By default, all of the region's.
    vintages: Several[Vintage] | None = None
    where: ExpressionText | None = None
    exposure: ExpressionText | None = None
    row_weights: ExpressionText | None = None
    cluster_by: ExpressionText | None = None

    @classmethod
    def get_key_hint(cls, key: str) -> str:
        hints = {
            "weights": ' To weight the rows, write row_weights = "<variable>".',
            "standard_errors": " A panel model's errors are always clustered: by area, or by cluster_by.",
            "fixed_effects": " A panel model always has a fixed effect for each area and each vintage.",
        }
        return hints.get(key) or super().get_key_hint(key)

    def get_variables_by_key(self) -> dict[str, tuple[str, ...]]:
        expressions = self.model_dump(include={"where", "exposure", "row_weights", "cluster_by"})
        names = {key: list_variable_names([text]) for key, text in expressions.items()}
        return {"formula": parse_formula(self.formula).names, **names}

    def get_upstream(self) -> dict[str, str]:
        return {PANEL_STEP: "formula"}

    @model_validator(mode="after")
    def _validate_key_combinations(self) -> Self:
        if parse_formula(self.formula).lagged_expressions:
            raise ConfigValueError("a panel model has no spatial weights, so it takes no lag(). Remove it.", "formula")
        validate_row_keys(self.estimators, self.exposure, self.row_weights, {})
        return self
