"""One Great Expectations suite per table, derived from its declaration. The only use of its non-public APIs.

The public `batch.validate` resolves each expectation's metric dependencies on every call, which takes far longer
than computing the metrics. Here the tested columns get neutral names, so they are resolved once per kind of rule.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import great_expectations.expectations as gxe
import pandas as pd
import pyarrow as pa
from great_expectations.execution_engine import PandasExecutionEngine
from great_expectations.util import camel_to_snake
from great_expectations.validator.metrics_calculator import MetricsCalculator

from tractline.errors import format_count, format_examples
from tractline.schemas.declaration import Table
from tractline.schemas.records import CheckOutcome

_ENGINE = PandasExecutionEngine(caching=False)


@dataclass(frozen=True)
class Rule:
    expectation: type[gxe.Expectation]
    columns: tuple[str, ...] = ()
    low: float | None = None
    high: float | None = None
    is_warning: bool = False


def run_expectations(table: Table, data: pa.Table) -> list[CheckOutcome]:
    """Return the outcome of each rule of `table` on `data`, which has at least the columns that the rules test."""
    outcomes = []
    for rule in list_rules(table):
        neutral_rule, problem = replace(rule, columns=tuple(f"c{index}" for index in range(len(rule.columns)))), None
        tested = data.select(rule.columns).rename_columns(neutral_rule.columns)
        _ENGINE.load_batch_data("table", tested.to_pandas(use_threads=False))
        if not _evaluate_rule(neutral_rule, "BOOLEAN_ONLY")["success"]:
            problem = (
                _describe_warning(table, rule, data) if rule.is_warning else _describe_error(rule, neutral_rule, data)
            )
        outcomes.append(
            CheckOutcome(
                table_name=table.name,
                expectation=camel_to_snake(rule.expectation.__name__),
                column_name=",".join(rule.columns) or None,
                passed=not problem,
                problem=problem,
                severity="warning" if rule.is_warning else "error",
            )
        )
    return sorted(outcomes, key=lambda outcome: (outcome.expectation, outcome.column_name or ""))


def list_rules(table: Table) -> Iterator[Rule]:
    # The other rules all pass on an empty table, as "between" does on a column of nulls.
    if not table.may_be_empty:
        yield Rule(gxe.ExpectTableRowCountToBeBetween, low=1)
    if table.key:
        yield Rule(
            gxe.ExpectCompoundColumnsToBeUnique if table.key[1:] else gxe.ExpectColumnValuesToBeUnique, table.key
        )
    for column in table.declared_columns:
        if column.filled == "all":
            yield Rule(gxe.ExpectColumnValuesToNotBeNull, (column.name,))
        if column.filled == "some":
            yield Rule(gxe.ExpectColumnProportionOfNonNullValuesToBeBetween, (column.name,), low=0)
        if column.low is not None or column.high is not None:
            yield Rule(gxe.ExpectColumnValuesToBeBetween, (column.name,), column.low, column.high)
        if column.warn_below is not None:
            yield Rule(gxe.ExpectColumnValuesToBeBetween, (column.name,), column.warn_below, is_warning=True)


def build_expectation(rule: Rule) -> gxe.Expectation:
    arguments: dict[str, Any] = {"min_value": rule.low, "max_value": rule.high}
    arguments |= {"column": rule.columns[0]} if len(rule.columns) == 1 else {"column_list": [*rule.columns] or None}
    if rule.expectation is gxe.ExpectColumnProportionOfNonNullValuesToBeBetween:
        arguments["strict_min"] = True
    return rule.expectation(**{name: value for name, value in arguments.items() if value is not None})


def _evaluate_rule(rule: Rule, result_format: str) -> dict[str, Any]:
    """Return the result of `rule` on the loaded batch."""
    expectation, dependencies, graph, runtime = _prepare_rule(rule, result_format)
    metrics, _ = graph.resolve(runtime, show_progress_bars=False)
    return expectation._validate({name: metrics[metric.id] for name, metric in dependencies.items()}, runtime, _ENGINE)


@cache
def _prepare_rule(rule: Rule, result_format: str) -> Any:
    expectation = build_expectation(rule)
    runtime = {
        "result_format": {"result_format": result_format, "partial_unexpected_count": 3},
        "catch_exceptions": False,
    }
    dependencies = expectation.get_validation_dependencies(_ENGINE, runtime).metric_configurations
    graph = MetricsCalculator(_ENGINE).build_metric_dependency_graph(list(dependencies.values()), runtime)
    return expectation, dependencies, graph, runtime


def _describe_warning(table: Table, rule: Rule, data: pa.Table) -> str:
    [column] = rule.columns
    frame: pd.DataFrame = data.select([*table.key, column]).to_pandas()
    rows = frame[frame[column] < rule.low].itertuples(index=False)
    examples = ", ".join(f"{' '.join(map(str, key))} ({value:.2f})" for *key, value in rows)
    return f"{column} is below {rule.low:g} for {examples}"


def _describe_error(rule: Rule, neutral_rule: Rule, data: pa.Table) -> str:
    if not (column := ",".join(rule.columns)):
        return "it has no rows"
    if rule.expectation is gxe.ExpectColumnProportionOfNonNullValuesToBeBetween:
        return f"{column} has no value in any row"
    result = _evaluate_rule(neutral_rule, "SUMMARY")["result"]
    rows, indices = format_count(result["unexpected_count"], "row"), result.get("partial_unexpected_index_list")
    if indices and "geoid" in data.column_names and (ids := data["geoid"].take(indices).drop_null()):
        rows += f", such as {format_examples(ids.to_pylist())}"
    if rule.expectation is gxe.ExpectColumnValuesToNotBeNull:
        return f"{column} is missing in {rows}"
    if rule.expectation is not gxe.ExpectColumnValuesToBeBetween:
        return f"{column} is repeated in {rows}"
    limits = [f"{word} {bound:g}" for word, bound in [("below", rule.low), ("above", rule.high)] if bound is not None]
    values = format_examples(f"{value:g}" for value in result["partial_unexpected_list"])
    return f"{column} is {' or '.join(limits)} ({values}) in {rows}"
