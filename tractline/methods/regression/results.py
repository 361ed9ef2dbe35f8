"""Collect a model's fits into tidy tables."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from tractline.errors import format_count, format_examples, prefix_errors
from tractline.expressions.evaluation import evaluate_in
from tractline.expressions.syntax import parse_expression
from tractline.methods.features import as_categories
from tractline.methods.regression import ESTIMATORS, Estimator
from tractline.methods.regression.dollars import Money, build_dollar_columns
from tractline.methods.regression.effects import Scenario, compute_impacts, predict_change, predict_count_change
from tractline.methods.regression.estimation import Part
from tractline.methods.regression.fit import Statistics
from tractline.methods.regression.marginal import compute_derivatives, compute_marginal_effects
from tractline.methods.regression.regimes import combine_statistics
from tractline.methods.regression.residuals import build_residual_table, compare_groups, compute_correlogram
from tractline.methods.regression.terms import Terms
from tractline.methods.weights import Weights


@dataclass(frozen=True, repr=False)
class Model:
    """The result of `fit_model`.

    Attributes
    ----------
    tables : dict of str to DataFrame
        The rows that the warehouse would get, by table name, such as `impacts` or `residuals`.
    weights : Weights or None
        The weights among the rows used; None if the model had neither geometry nor weights.
    notes : list of str
        Messages about the fit, such as the terms that were dropped.
    coefficients : DataFrame
        `tables["coefficients"]`: one row per estimator, regime and term, with its estimate and test.
    statistics : DataFrame
        `tables["model_statistics"]`: one row per estimator, regime and statistic, with its value and p-value.
    exclusions : DataFrame
        `tables["exclusions"]`: the `geoid` of each row that was not used, and the `reason`.
    """

    tables: dict[str, pd.DataFrame]
    weights: Weights | None
    notes: list[str]

    @property
    def coefficients(self) -> pd.DataFrame:
        return self.tables["coefficients"]

    @property
    def statistics(self) -> pd.DataFrame:
        return self.tables["model_statistics"]

    @property
    def exclusions(self) -> pd.DataFrame:
        return self.tables["exclusions"]

    def __repr__(self) -> str:
        tables = (self.coefficients, self.tables["model_comparison"].drop(columns="reason"))
        reasons = self.tables["model_comparison"]["reason"].dropna().unique()
        blocks = [table.dropna(axis=1, how="all").to_string(index=False) for table in tables]
        return "\n\n".join([*blocks, *reasons, *self.notes, f"Tables: {', '.join(self.tables)}."])


class ModelBuilder:
    """Accumulates the tables and notes of the model of `terms`."""

    def __init__(self, terms: Terms, notes: list[str]) -> None:
        self._terms, self.notes = terms, notes
        #: If set, the reason why no row of `model_tests` has a p-value.
        self.untestable_reason: str | None = None
        self._frames: dict[str, list[pd.DataFrame]] = defaultdict(list)

    def add_rows(self, table: str, rows: pd.DataFrame, **labels: object) -> None:
        """Append `rows` to `table`. Each of `labels` that `rows` lacks becomes a leading column."""
        rows = rows.copy(deep=False)
        for index, name in enumerate([name for name in labels if name not in rows]):
            rows.insert(index, name, labels[name])
        self._frames[table].append(rows)

    def add_tests(self, tests: Iterable[dict[str, Any]], **labels: object) -> None:
        if rows := list(tests):
            self.add_rows("model_tests", pd.DataFrame(rows), **labels)

    def add_fits(self, name: str, estimator: Estimator, parts: Sequence[Part], money: Mapping[str, Money]) -> None:
        """Add the tables that every estimator fills, and those specific to the estimator `name`."""
        # A fixed effect is dropped from every regime that excludes its group, which needs no note.
        constants = {column.name for column in self._terms.design.columns if column.constant}
        for part in parts:
            fit, labels = part.fit, {"estimator": name, "regime": part.problem.regime}
            coefficients = fit.build_coefficient_table()
            columns = part.problem.design.columns
            coefficients["percent_effect"] = self._terms.compute_percent_effects(coefficients, columns, estimator.link)
            if estimator.link != "identity":
                is_slope = coefficients["term"].isin([column.name for column in columns if not column.constant])
                # A larger exponent would overflow.
                ratios = np.exp(coefficients["estimate"].where(is_slope & (coefficients["estimate"] < 700)))
                coefficients["rate_ratio" if estimator.link == "log" else "odds_ratio"] = ratios
            if fit.terms and not money.keys().isdisjoint(self._terms.formula.names):
                coefficients = coefficients.join(build_dollar_columns(self._terms.formula, part, money))
            self.add_rows("coefficients", coefficients, estimator=name, regime=part.regimes)
            self._add_statistics(fit.statistics, **labels)
            self.add_rows("residuals", build_residual_table(part), estimator=name)
            if "impacts" in estimator.tables and fit.is_stable:
                impacts = compute_impacts(part)
                impacts["percent_effect"] = self._terms.compute_percent_effects(impacts, columns)
                self.add_rows("impacts", impacts, estimator=name)
            for table, rows in fit.tables.items():
                self.add_rows(table, rows, **({"estimator": name} if estimator.kind == "local" else labels))
            self.notes += [f'estimator "{name}"{_format_regime(part.problem.regime)}: {note}' for note in fit.notes]
            for regime, block in part.problem.blocks.items():
                message = f"is constant or follows from earlier terms{_format_regime(regime)}, so it was dropped."
                self.notes += [f"{term} {message}" for term in block.aliased if term not in constants]
        if len(parts) > 1:
            self._add_statistics(combine_statistics(parts), estimator=name, regime=None)

    def add_marginal_effects(self, fits: Mapping[str, list[Part]], is_testable: bool) -> None:
        """Add each variable's average effect in each global fit. Unless `is_testable`, it has no standard error."""
        parts = [(name, part) for name in fits for part in fits[name] if part.fit.terms and part.fit.is_stable]
        derivatives = compute_derivatives(self._terms) if parts else {}
        for name, part in parts:
            tested = part if is_testable else replace(part, fit=replace(part.fit, covariance=None))
            effects = compute_marginal_effects(tested, ESTIMATORS[name], derivatives, self._terms.design.ids)
            self.add_rows("marginal_effects", effects, estimator=name, regime=part.problem.regime)

    def add_residual_analyses(self, name: str, parts: list[Part], ks: Sequence[int], groupings: Sequence[str]) -> None:
        """Add the residuals' correlogram at the neighbor counts `ks`, and their tests between `groupings`."""
        features = self._terms.features
        combined = pd.concat(pd.Series(part.fit.pearson_residuals, part.problem.design.ids) for part in parts)
        residuals = combined.loc[features.rows.index].to_numpy()
        if len(ks):
            with prefix_errors("correlogram"):
                self.add_rows("correlogram", compute_correlogram(residuals, features.weights, ks), estimator=name)
        for text in groupings:
            with prefix_errors(f'residuals_by "{text}"'):
                groups = as_categories(evaluate_in(features.rows, parse_expression(text), features.context))
                table = compare_groups(residuals, groups)
            if parts[0].fit.is_smoothed:
                table = table.assign(p_value=np.nan, adjusted_p_value=np.nan, permutation_p_value=np.nan)
                self.notes.append(f"{name}: residuals_by has no p-value, since smoothing makes residuals dependent.")
            self.add_rows("residual_groups", table, estimator=name, variable=text)
            if missing := groups.isna().sum():
                self.notes.append(f"The residuals of {format_count(missing, 'row')} without {text} are in no group.")

    def add_scenario(self, name: str, scenario: Scenario, fits: Mapping[str, list[Part]]) -> None:
        """Add the change in the outcome that each global estimator predicts for `scenario`."""
        terms, rows = self._terms, self._terms.features.rows
        selected = pd.Series(scenario.select_rows(rows), rows.index)
        if absent := [geoid for geoid in scenario.tracts or () if geoid not in rows.index]:
            self.notes.append(f"Scenario {name} lists tracts that the model does not use: {format_examples(absent)}.")
        if not selected.any():
            self.notes.append(f"Scenario {name} applies to no tract, so it has no rows.")
            return
        variables = list(dict.fromkeys(variable for factor in terms.formula.predictors for variable in factor.names))
        changes = terms.compute_changes(scenario.apply_to(rows, variables))
        for estimator, part in [(key, part) for key in fits for part in fits[key]]:
            if not (part.fit.terms and part.fit.is_stable):
                continue
            ids, change = part.problem.design.ids, predict_change(part, changes)
            table = pd.DataFrame({"geoid": ids, "changed": selected.loc[ids].to_numpy(), "change": change})
            link = ESTIMATORS[estimator].link
            table["percent_change"] = terms.to_percent(table["change"], link)
            if link != "identity":
                table["change"] = predict_count_change(part, link, change)
            self.add_rows("scenarios", table, estimator=estimator, scenario=name)
            for block in part.problem.blocks.values():
                dropped = [term for term in block.aliased if term in changes and changes.loc[block.ids, term].any()]
                if names := format_examples(dropped):
                    self.notes.append(f"Scenario {name} counts no effect of {names}, which was dropped.")

    def build_model(self, weights: Weights | None) -> Model:
        tables = {name: pd.concat(frames, ignore_index=True) for name, frames in self._frames.items()}
        if self.untestable_reason and "model_tests" in tables:
            tables["model_tests"] = tables["model_tests"].assign(p_value=np.nan, note=self.untestable_reason)
        return Model(tables, weights, list(dict.fromkeys(self.notes)))

    def _add_statistics(self, statistics: Statistics, **labels: object) -> None:
        entries = [entry if isinstance(entry, tuple) else (entry, np.nan) for entry in statistics.values()]
        values, p_values = np.array(entries, float).T
        table = pd.DataFrame({"statistic": list(statistics), "value": values, "p_value": p_values})
        self.add_rows("model_statistics", table, **labels)


def _format_regime(regime: str | None) -> str:
    return "" if regime is None else f' in regime "{regime}"'
