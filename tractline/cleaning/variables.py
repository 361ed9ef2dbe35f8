"""Build each variable's record from the catalog, its ACS code, its definition and the project file.

This module imports no array library, because the migration of manifests uses it in `tractline status`.
"""

import ast
import re
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from tractline.census.catalog import CATALOG_LINES
from tractline.census.codes import get_table_kind, is_average, strip_code_suffix
from tractline.census.dollar_brackets import is_dollar_bracket
from tractline.census.labels import is_money
from tractline.config.variables import Variable, find_column
from tractline.errors import TractlineError
from tractline.expressions.syntax import RELATIVE_FUNCTIONS, parse_expression
from tractline.schemas.declaration import Column, find_unused_name
from tractline.schemas.records import VariableKind, VariableRecord

#: The tables for which `is_average` holds that have means, shares or an index instead of quantiles.
_MEAN_TABLES = ("B19081", "B19082", "B19083", "B19301", "B23020", "B25010", "B9801", "B9802", "B9803")
_KIND_BY_LABEL: dict[str, VariableKind] = {
    r"\bmedian\b": "median",
    r"\b(mean|average|index|per capita)\b": "average",
    r"\b(rate|(sex|dependency) ratio|per [\d,]+)\b|(^|!!)percent": "ratio",
}
#: The lines of subject tables that are percentages although their labels do not say so.
_UNLABELED_PERCENTAGES = re.compile(r"S1901_C\d\d_0(0[2-9]|1[01])")
#: The name that the project file gives to the population, whether it is pulled or is a user column.
POPULATION = "total_population"


def get_column_code(column: str) -> str | None:
    """Return the ACS code whose estimates `column` holds, such as B25077_001 for `B25077_001E`."""
    name = column.upper()
    return name if get_table_kind(name) else strip_code_suffix(name) if name.endswith("E") else None


def get_code_kind(code: str, label: str | None) -> VariableKind:
    """Return the kind of an ACS line. That of a profile or subject table requires the Census Bureau's `label`."""
    if get_table_kind(code) == "detailed":
        return "average" if code.startswith(_MEAN_TABLES) else "median" if is_average(code) else "count"
    if code.endswith("P") or _UNLABELED_PERCENTAGES.fullmatch(code):
        return "ratio"
    if not label:
        return "unknown"
    # Below its first line, a subject table may hold either counts or percentages under a label such as "Total".
    default: VariableKind = "count" if get_table_kind(code) == "profile" or code.endswith("_001") else "unknown"
    return next((kind for pattern, kind in _KIND_BY_LABEL.items() if re.search(pattern, label.lower())), default)


def find_margin_columns(columns: Collection[str]) -> dict[str, str]:
    """Return each column's margin column: `B25077_001M` for `B25077_001E`, `incomeM` for `incomeE`, `x_moe` for `x`."""
    by_lowercase, margins = {column.lower(): column for column in columns}, {}
    for column in columns:
        margin = by_lowercase.get(f"{column}_moe".lower())
        if column.endswith("E") or (column.endswith("e") and strip_code_suffix(column.upper())):
            margin = margin or by_lowercase.get(f"{column[:-1]}M".lower())
        if margin:
            margins[column] = margin
    return margins


def classify_dollar_columns(labels: Mapping[str, str], money: Sequence[str]) -> dict[str, bool | None]:
    """Return whether each column in `labels` is in dollars, or None for an ACS code that has no label."""
    listed = {find_column(form, labels) for name in money for form in (name, f"{name}E")}
    is_dollars: dict[str, bool | None] = {}
    for column, label in labels.items():
        if column in listed or not (code := get_column_code(column)):
            is_dollars[column] = column in listed
        elif is_dollar_bracket(code):
            is_dollars[column] = False
        else:
            is_dollars[column] = CATALOG_LINES.get(code, is_money(code, label) if "!!" in label else None)
    return is_dollars


@dataclass(frozen=True)
class VariableMetadata:
    """What the project file and the source files declare about one partition's variables.

    Attributes:
        labels: Each user column, and each pulled profile or subject column, with its Census label or an empty string.
        money: The project file's `money` key.
        converted_columns: The source columns that were converted to dollars of `dollar_year`.
        dollar_year: The year of all dollar amounts: the `dollars` key, or else the vintage.
        kinds: The kinds that the project file sets, by variable name.
        key_columns: The user columns that hold identifiers, vintages or coordinates.
        events: The user columns that count the records of an `[events.<name>]` section.
    """

    labels: Mapping[str, str]
    money: Sequence[str]
    converted_columns: Collection[str]
    dollar_year: int
    kinds: Mapping[str, VariableKind]
    key_columns: Collection[str | None]
    events: Collection[str] = ()


def describe_event_count(name: str) -> str:
    return f"The number of records that [events.{name}] locates in the tract."


def build_variable_records(
    variables: Mapping[str, Variable],
    metadata: VariableMetadata,
    variable_columns: Mapping[str, tuple[Column, str | None]],
    user_columns: Mapping[str, Column],
) -> list[VariableRecord]:
    """Return a record for each of the topologically ordered `variables`, and then for each other user column.

    `variable_columns` has the column and the margin column of `tracts` for each variable that is computed into it.
    `user_columns` has the column of `tracts` for each user column.
    """
    records: dict[str, VariableRecord] = {}
    margins, all_variables = find_margin_columns(user_columns), dict(variables)
    used_columns = {variable.column for variable in variables.values() if variable.origin == "column"}
    used_names = {name.lower() for name in (*variables, *user_columns)}
    for source in user_columns:
        if source not in used_columns:
            # A definition in [variables] shadows a user column of the same name.
            name = find_unused_name(source, used_names) if source in variables else source
            all_variables[name] = Variable(name, "column", column=source)
    labels = {v.column: metadata.labels.get(v.column, "") for v in all_variables.values() if v.column}
    is_dollars = classify_dollar_columns(labels, metadata.money) | dict.fromkeys(metadata.converted_columns, True)
    is_dollars |= {margin: True for column, margin in margins.items() if is_dollars[column]}
    for name, variable in all_variables.items():
        fields: dict[str, Any] = {"origin": variable.origin, "used": name in variables}
        fields |= _describe_derived(variable, records) if variable.expression else _describe_source(variable, labels)
        column, moe_column = variable_columns.get(name, (None, None))
        if source := variable.column or "":
            fields["source_moe_column"] = f"{name}M" if variable.origin == "pulled" else margins.get(source)
            column = user_columns[source] if variable.origin == "column" else column
            if is_dollars[source]:
                fields |= {"unit": "dollars", "dollar_year": metadata.dollar_year}
            if name not in variables and source in metadata.key_columns:
                fields["origin"] = "key"
        elif variable.origin == "built_in":
            column = Column(name, "DOUBLE", "")
        if name in metadata.kinds and _is_rank_or_index(variable):
            raise TractlineError(
                f'"{name}" is a rank or an index, which cannot be summed or averaged over tracts. '
                "Remove it from counts, averages and groups."
            )
        if name in metadata.kinds or name == POPULATION:
            fields["kind"] = metadata.kinds.get(name, "count")
        if column:
            fields |= {"column_name": column.name, "column_type": column.type, "moe_column": moe_column}
        description = describe_event_count(source) if source in metadata.events else variable.description
        records[name] = VariableRecord(variable=name, description=description, **fields)
    return list(records.values())


def _is_rank_or_index(variable: Variable) -> bool:
    if variable.generated:
        return variable.generated.role != "indicator"
    return bool(variable.expression and variable.expression.function in RELATIVE_FUNCTIONS)


def _describe_source(variable: Variable, labels: Mapping[str, str]) -> dict[str, Any]:
    """Return the record fields of a variable that has no expression."""
    if not variable.column:
        return {"kind": "category"} if variable.origin == "area" else {"unit": "km" if variable.point else None}
    code, label = get_column_code(variable.column), labels[variable.column] or None
    kind, unit = get_code_kind(code, label) if code else "unknown", "percent" if code and code.endswith("P") else None
    return {"source_columns": (variable.column,), "code": code, "label": label, "kind": kind, "unit": unit}


def _describe_derived(variable: Variable, records: Mapping[str, VariableRecord]) -> dict[str, Any]:
    """Return the record fields of a derived variable. `records` has those of its inputs."""
    assert variable.expression
    expression, inputs = variable.expression, [records[name] for name in variable.expression.names]
    fields: dict[str, Any] = {"definition": expression.text, "inputs": expression.names}
    fields["source_columns"] = tuple(dict.fromkeys(column for record in inputs for column in record.source_columns))
    fields["dollar_year"] = next((record.dollar_year for record in inputs if record.dollar_year), None)
    fields["kind"], fields["denominator"] = infer_kind(expression.tree, records)
    match expression.tree:
        case ast.Name(name):
            fields |= records[name].model_dump(include={"label", "unit", "universe"})
        case ast.Call(ast.Name("percent")) | ast.BinOp(ast.BinOp(ast.Constant(100), ast.Mult()), ast.Div()):
            fields["unit"] = "percent"
    if entry := variable.indicator:
        fields |= {"label": entry.description, "unit": entry.unit, "universe": entry.universe}
        fields["kind"] = entry.kind or fields["kind"]
    if generated := variable.generated:
        fields |= {"label": generated.label, "unit": "percent" if generated.role == "indicator" else None}
    if expression.functions & RELATIVE_FUNCTIONS or any(record.kind == "relative" for record in inputs):
        fields |= {"kind": "relative", "denominator": None}
    return fields


def infer_kind(node: ast.expr, records: Mapping[str, VariableRecord]) -> tuple[VariableKind, str | None]:
    """Return the kind of the expression `node`, and its denominator if it is a ratio."""
    match node:
        case ast.Name(name):
            return records[name].kind, records[name].denominator
        case ast.BinOp(ast.Constant(), ast.Mult(), term) | ast.BinOp(term, ast.Mult() | ast.Div(), ast.Constant()):
            return infer_kind(term, records)
        case ast.BinOp(_, ast.Mult(), _) if is_conditional_count(node, records, strict=True):
            return "count", None
        case ast.BinOp(_, ast.Div(), denominator) | ast.Call(ast.Name("percent"), [_, denominator]):
            return "ratio", _format_expression(denominator)
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            if infer_kind(left, records)[0] == infer_kind(right, records)[0] == "count":
                return "count", None
        case ast.Call(ast.Name("round"), [term, _]) | ast.Call(ast.Name("when"), [_, term]):
            return infer_kind(term, records)
        case ast.Call(ast.Name("coalesce"), terms):
            kinds = {infer_kind(term, records)[0] for term in terms if not isinstance(term, ast.Constant)}
            if len(kinds) == 1:
                return kinds.pop(), None
        case ast.Call(ast.Name("C" | "quantiles" | "state" | "county")):
            return "category", None
    return "unknown", None


def is_conditional_count(node: ast.AST, records: Mapping[str, VariableRecord], *, strict: bool = False) -> bool:
    """Return whether `node` multiplies a count by a condition, as `(pct_poverty > 20) * total_population` does.

    If `strict`, the other factor has only conditions and constants, so that the product is a count too.
    """
    match node:
        case ast.BinOp(left, ast.Mult(), right):
            for factor, count in [(left, right), (right, left)]:
                has_condition, has_quantity = _classify_operands(factor, records)
                if has_condition and not (strict and has_quantity) and infer_kind(count, records)[0] == "count":
                    return True
    return False


def _classify_operands(node: ast.expr, records: Mapping[str, VariableRecord]) -> tuple[bool, bool]:
    """Return whether `node` has a condition, and whether it has a count or source variable outside its conditions."""
    stack, visited, has_condition, has_quantity = list[ast.AST]([node]), set[str](), False, False
    while stack:
        match stack.pop():
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()):
                has_condition = True
            case ast.Call(_, arguments):
                stack += arguments
            case ast.Name(name) if name not in visited:
                visited.add(name)
                if (definition := records[name].definition) and records[name].kind != "count":
                    stack.append(parse_expression(definition).tree)
                else:
                    has_quantity = True
            case other:
                stack += ast.iter_child_nodes(other)
    return has_condition, has_quantity


def _format_expression(node: ast.expr) -> str:
    """Return `node` in the syntax of the project file."""
    node = deepcopy(node)
    for child in ast.walk(node):
        if isinstance(child, ast.Name) and not child.id.isidentifier():
            child.id = f"`{child.id}`"
    return ast.unparse(node)
