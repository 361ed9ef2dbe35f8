"""Find the counts that ratios are divided by, from the variable records."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from tractline.census.margins import Estimate, FloatArray
from tractline.expressions.evaluation import evaluate_expression
from tractline.expressions.syntax import parse_expression
from tractline.methods.denominators import has_only_counts, is_sum_of_counts
from tractline.schemas.records import VariableRecord


def find_counts(records: Iterable[VariableRecord], get_values: Callable[[str], Estimate]) -> set[str]:
    """Return the used variables that are counts, among the topologically ordered `records`.

    A user column of unknown kind is one if it holds whole numbers and is not money or the Census Bureau's land area.
    """
    counts: set[str] = set()
    for record in (record for record in records if record.used):
        if record.kind != "unknown":
            is_count = record.kind == "count"
        elif record.definition:
            is_count = is_sum_of_counts(parse_expression(record.definition).tree, counts)
        elif record.origin in ("column", "code") and record.unit is None:
            is_count = not record.source_columns[0].upper().startswith("ALAND") and has_only_counts(
                get_values(record.variable)
            )
        else:
            is_count = False
        if is_count:
            counts.add(record.variable)
    return counts


def compute_denominators(records: Sequence[VariableRecord], estimates: Mapping[str, Estimate]) -> dict[str, FloatArray]:
    """Return the denominator of each ratio whose denominator is a count, by the ratio's column of `tracts`."""
    counts, denominators = find_counts(records, estimates.__getitem__), {}
    for record in records:
        if record.denominator and record.column_name and record.kind != "count":
            expression, size = parse_expression(record.denominator), len(estimates[record.variable].value)
            if is_sum_of_counts(expression.tree, counts):
                denominators[record.column_name] = evaluate_expression(expression, estimates.__getitem__, size).value
    return denominators
