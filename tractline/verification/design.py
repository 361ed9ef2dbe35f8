"""Rebuild a model's outcome and predictors from the published tracts.

Tractline's interpreter evaluates each factor, because formulaic would execute it as Python. The rest is rebuilt here.
"""

from functools import cached_property

import numpy as np
import pandas as pd
from formulaic import model_matrix
from libpysal.weights import W, lag_spatial

from tractline.expressions.evaluation import Context, evaluate_in
from tractline.expressions.formula import get_term_name, parse_formula
from tractline.expressions.syntax import Expression, parse_expression
from tractline.verification.results import PartitionResults
from tractline.verification.weights import build_peer_weights
from tractline.warehouse.lineage import LineageRecord


class NotComparableError(Exception):
    """The peer cannot recompute this result. The message is the reason."""


class ModelData:
    """The inputs of one model, on the tracts that it does not exclude."""

    def __init__(self, results: PartitionResults, record: LineageRecord) -> None:
        self.results, self.record, self.settings = results, record, record.settings
        self.formula, self.rows = parse_formula(self.settings["formula"]), results.read_variables(record)
        self._context = Context(self.rows.index, self._compute_lag)

    def read_rows(self, table: str, estimator: str) -> pd.DataFrame:
        return self.results.read_rows(table, model=self.record.label, estimator=estimator)

    @property
    def is_separate(self) -> bool:
        """Whether each regime is fitted by itself."""
        return bool(self.settings["regimes"] and self.settings["regimes"]["fit"] == "separate")

    @cached_property
    def edges(self) -> pd.DataFrame:
        return self.results.read_model_edges(self.record)

    @cached_property
    def weights(self) -> W:
        return build_peer_weights(self.edges, self.rows.index)

    @cached_property
    def outcome(self) -> pd.Series:
        return self._evaluate_factor(self.formula.outcome)

    @cached_property
    def groups(self) -> pd.Series | None:
        """Each row's level of `fixed_effects`, under the name of that term."""
        if not self.settings["fixed_effects"]:
            return None
        factor = parse_expression(self.settings["fixed_effects"])
        return _to_categories(self._evaluate_factor(factor)).rename(get_term_name(factor))

    @cached_property
    def slopes(self) -> pd.DataFrame:
        """The formula's columns under their names in `coefficients`. Fixed effects replace the intercept."""
        factors = {key: self._evaluate_factor(factor) for key, factor in self.formula.factors.items()}
        matrix = model_matrix(f"f0 ~ {self.formula.algebra}", pd.DataFrame(factors), context={}).rhs
        columns = {}
        for term, _, names in matrix.model_spec.structure:
            keys = [factor.expr for factor in term.factors if factor.expr in factors]
            for name in names:
                if keys or self.groups is None:
                    columns[self._rename_column(name, keys)] = matrix[name].to_numpy(float)
        return pd.DataFrame(columns, self.rows.index)

    def build_predictors(self) -> pd.DataFrame:
        """Return an indicator for each fixed effect, and then `slopes`."""
        if self.groups is None:
            return self.slopes
        indicators = pd.get_dummies(self.groups, dtype=float)
        return pd.concat([indicators.rename(columns=lambda level: f"{self.groups.name}[{level}]"), self.slopes], axis=1)

    def evaluate_setting(self, text: str | None) -> pd.Series:
        """Return the values of the expression `text`, such as an exposure; 1 in every row if it is None."""
        return self._evaluate_factor(parse_expression(text)) if text else pd.Series(1.0, self.rows.index)

    def _rename_column(self, name: str, keys: list[str]) -> str:
        """Replace the placeholders `keys`, such as f1 in `f1[T.a]:f2`, with the text of their factors."""
        if not keys:
            return name
        parts = []
        for key, following in zip(keys, [*keys[1:], None], strict=True):
            level, _, rest = (
                name.removeprefix(key).partition(f":{following}") if following else (name[len(key) :], "", "")
            )
            parts.append(get_term_name(self.formula.factors[key]) + level)
            name = f"{following}{rest}"
        return ":".join(parts)

    def _evaluate_factor(self, factor: Expression) -> pd.Series:
        result = evaluate_in(self.rows, factor, self._context)
        values = pd.Series(result.value, self.rows.index)
        return _to_categories(values) if result.is_text or factor.function in ("C", "quantiles") else values

    def _compute_lag(self, values: np.ndarray) -> np.ndarray:
        if self.is_separate:
            raise NotComparableError("lag() uses the weights among all regimes, which separate fits do not store.")
        return lag_spatial(self.weights, values)


def _to_categories(values: pd.Series) -> pd.Series:
    categories = values.astype("category")
    return categories.cat.rename_categories(lambda level: level if isinstance(level, str) else f"{level + 0:.15g}")
