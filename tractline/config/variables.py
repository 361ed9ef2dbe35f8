"""Resolve variable names for one region and vintage.

The lookup order is `[variables]`, `[composites]`, the columns of the region's files, the catalog, and ACS codes.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Literal

from tractline.census.catalog import CATALOG, Indicator
from tractline.census.codes import get_table_kind, strip_code_suffix
from tractline.census.geography import Level, get_unpublished_reason
from tractline.errors import TractlineError, format_examples, suggest_name
from tractline.expressions.syntax import FUNCTIONS, Expression, list_variable_names, parse_expression

#: Names that every region has.
BUILT_IN = ("area_km2", "vintage")
#: The variables that identify the areas containing a row, with their descriptions.
AREAS = {
    "state": "The code of its state.",
    "county": "The five-digit code of its county.",
    "urban_area": "The name of the urban area that a point inside it lies in. Null outside all of them.",
}

EVERY_VINTAGE = range(10_000)

#: One expression, or one for each range of vintages such as "2010-2018" or "2019-".
Definition = str | dict[str, str]


@dataclass(frozen=True)
class GeneratedVariable:
    """A variable that the section `[composites.<composite>]` defines."""

    composite: str
    #: An `indicator` is a recipe's input and a `rank` is its rank. A `percentile` is the rank of a `score`.
    role: Literal["indicator", "rank", "score", "percentile"]
    definition: Definition
    label: str | None = None
    #: For a percentile, the variables that it combines.
    inputs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Variable:
    name: str
    #: `column` is a user column, `code` is a pair of user E and M columns, and `pulled` is an ACS code to download.
    origin: Literal["derived", "column", "code", "pulled", "built_in", "distance", "area"]
    expression: Expression | None = None
    indicator: Indicator | None = None
    #: The source column that holds it.
    column: str | None = None
    #: The longitude and latitude that a distance is measured from.
    point: Sequence[float] | None = None
    #: The vintages for which this definition is written.
    years: range = EVERY_VINTAGE
    generated: GeneratedVariable | None = None

    @property
    def description(self) -> str:
        if self.indicator:
            entry = self.indicator
            return f"{entry.description} ({entry.unit}; universe: {entry.universe}). From {entry.source}."
        if self.origin == "area":
            return AREAS[self.name]
        if self.point:
            return f"Kilometers from the centroid to longitude {self.point[0]}, latitude {self.point[1]}."
        if self.generated and self.expression:
            prefix = f"{self.generated.label}. " if self.generated.label else ""
            if self.generated.role == "percentile":
                return f"{prefix}The percentile of {self.name}_score in the region, from 0 to 1."
            return f"{prefix}Defined by composites.{self.generated.composite} as {self.expression.text}."
        if self.expression:
            return f"Defined in the project file as {self.expression.text}."
        return f"ACS estimate {self.name}." if get_table_kind(self.name) else "From your own files."


def find_column(name: str, columns: Collection[str]) -> str | None:
    """Return the exact match for `name` in `columns`, else the unique case-insensitive match, else None."""
    if name in columns:
        return name
    matches = [column for column in columns if column.lower() == name.lower()]
    return matches[0] if len(matches) == 1 else None


def parse_vintage_range(text: str) -> range:
    """Return the years in `2019`, `2010-2018`, `2019-` or `-2018`."""
    match = re.fullmatch(r"(\d{4})?(-)?(\d{4})?", text.replace(" ", ""))
    if match and (match[2] or not match[3]) and (match[1] or match[3]):
        first = int(match[1] or 0)
        if years := range(first, int(match[3] or (9999 if match[2] else first)) + 1):
            return years
    raise TractlineError(f'"{text}" is not a range of vintages. Write "2019", "2010-2018" or "2019-".')


def _normalize_definition(definition: Definition) -> dict[str, str]:
    return definition if isinstance(definition, dict) else {"0000-9999": definition}


def list_definition_names(definition: Definition) -> tuple[str, ...]:
    """Return the variables that `definition` names in any vintage."""
    return list_variable_names(_normalize_definition(definition).values())


def validate_definition(definition: Definition) -> None:
    """Raise if an expression or a vintage range of `definition` is invalid, or if two ranges overlap."""
    ranges: dict[str, range] = {}
    for key, text in _normalize_definition(definition).items():
        parse_expression(text)
        years = parse_vintage_range(key)
        for other_key, other_years in ranges.items():
            if years.start < other_years.stop and other_years.start < years.stop:
                raise TractlineError(f'the vintages "{other_key}" and "{key}" overlap. Narrow one of them.')
        ranges[key] = years


class NotForVintageError(TractlineError):
    """No vintage range of a variable's definition contains the requested vintage."""


class UnpublishedError(TractlineError):
    """The Census Bureau does not publish a code for the requested level or vintage."""


@dataclass(frozen=True)
class Scope:
    """The names that one partition can use."""

    definitions: Mapping[str, Definition]
    vintage: int
    user_columns: Collection[str]
    #: The geographic level of ACS downloads; None for a region that has only user files.
    level: Level | None
    points: Mapping[str, Sequence[float]]
    generated: Mapping[str, GeneratedVariable] = field(default_factory=dict)
    _resolved: dict[str, Variable] = field(default_factory=dict, init=False, compare=False)
    _errors: dict[str, TractlineError] = field(default_factory=dict, init=False, compare=False)

    def resolve(self, names: Iterable[str]) -> dict[str, Variable]:
        """Return the variables for `names` and their transitive inputs, in topological order."""
        resolved: dict[str, Variable] = {}
        for name in names:
            self._add_variable(name, resolved)
        return resolved

    def resolve_name(self, name: str) -> Variable:
        """Return the variable for `name`, or raise if it or one of its transitive inputs cannot be resolved.

        Results and errors are cached, so calling this for every definition takes linear time in total.
        """
        self._add_variable(name, self._resolved)
        return self._resolved[name]

    def describe_unknown_name(self, name: str) -> str | None:
        """Return an error message with a suggestion if `name` is no variable in any vintage, and otherwise None."""
        if name in self.definitions or name in self.generated or name in CATALOG or get_table_kind(name):
            return None
        try:
            self._find_variable(name, {})
        except TractlineError as error:
            return str(error)
        return None

    def _add_variable(self, root: str, resolved: dict[str, Variable]) -> None:
        """Add `root` and its missing inputs to `resolved` in post-order, by iterative depth-first search."""
        path: dict[str, Variable] = {}
        # None marks the end of the inputs of the last variable in `path`.
        stack: list[str | None] = [root]
        try:
            while stack:
                if (name := stack.pop()) is None:
                    resolved.update([path.popitem()])
                elif name not in resolved:
                    path[name] = variable = self._find_variable(name, path)
                    stack += [None, *reversed(variable.expression.names if variable.expression else ())]
        except TractlineError as error:
            # Cache a copy, because `prefix_errors` mutates the raised error.
            self._errors.update({name: copy(error) for name in path if name in self.definitions})
            raise

    def _find_variable(self, name: str, path: dict[str, Variable]) -> Variable:
        """Return the variable for `name`. `path` holds the variables that depend on it, outermost first."""
        if name in self._errors:
            raise copy(self._errors[name])
        if name in path:
            cycle = " -> ".join([*list(path)[list(path).index(name) :], name])
            raise TractlineError(f"{cycle} is a circular definition. Give the derived variable a different name.")
        if name in self.definitions:
            return self._derive_variable(name, self.definitions[name])
        if generated := self.generated.get(name):
            try:
                return replace(self._derive_variable(name, generated.definition), generated=generated)
            except NotForVintageError:
                message = f'"{name}" has no value in {self.vintage}, which precedes the first vintage of its recipe.'
                raise NotForVintageError(message) from None
        column = find_column(name, self.user_columns)
        # A case-insensitive match does not shadow a catalog or area variable of an ACS region.
        if column == name or (column and not (self.level and (name in CATALOG or name in AREAS))):
            return Variable(name, "column", column=column)
        column = find_column(f"{name}E", self.user_columns)
        if column and (get_table_kind(name) or (column.endswith("E") and f"{column[:-1]}M" in self.user_columns)):
            return Variable(name, "code", column=column)
        if name in BUILT_IN or name in AREAS:
            return Variable(name, "area" if name in AREAS else "built_in")
        if name in self._distances:
            return Variable(name, "distance", point=self._distances[name])
        if name in CATALOG:
            return self._derive_variable(name, CATALOG[name].definition, CATALOG[name])
        needed = f' (needed for "{next(reversed(path))}")' if path else ""
        if get_table_kind(name) and self.level:
            if reason := get_unpublished_reason(name, self.level, self.vintage):
                raise UnpublishedError(f"{name}{needed} is not available: {reason}")
            return Variable(name, "pulled", column=f"{name}E")
        raise TractlineError(f'unknown variable "{name}"{needed}.{self._format_hint(name, path)}')

    @property
    def _distances(self) -> dict[str, Sequence[float]]:
        return {f"km_to_{name}": point for name, point in self.points.items()}

    def _derive_variable(self, name: str, definition: Definition, indicator: Indicator | None = None) -> Variable:
        for key, text in _normalize_definition(definition).items():
            if self.vintage in (years := parse_vintage_range(key)):
                return Variable(name, "derived", parse_expression(text), indicator, years=years)
        raise NotForVintageError(f'"{name}" has no definition for {self.vintage}. Add one in [variables].')

    def _format_hint(self, name: str, path: dict[str, Variable]) -> str:
        if get_table_kind(name):
            message = f' The region\'s files have no column "{name}E". Add it, or'
            if indicator := next((other for other in path if path[other].indicator), None):
                return f'{message} define "{indicator}" in [variables].{suggest_name(indicator, self.user_columns)}'
            if any(variable.generated for variable in path.values()):
                return f"{message} give the region a state, so that the line is downloaded."
            return f"{message} use one of its own columns."
        if code := strip_code_suffix(name):
            return f' ACS codes carry no E or M ending here: write "{code}".'
        if get_table_kind(name.upper()):
            return f' Did you mean "{name.upper()}"?'
        if line := re.fullmatch(r"(?i)([BC]\d{5}[A-I]?)(?:_?(\d{1,3}))?", name):
            return f' A code is a table and a line of three digits, as in "{line[1].upper()}_{int(line[2] or 1):03d}".'
        if name.lower() in ("true", "false"):
            return " Write 1 for true and 0 for false."
        known = [*(CATALOG if self.level else ()), *self.user_columns, *self.definitions, *self._distances]
        known += self.generated
        if re.match(rf"({'|'.join(FUNCTIONS)})\(|\w+ *[*/+] *\w", name):
            return " This key takes names. Give the expression one in [variables]."
        if "," in name and all(part.strip() in known for part in name.split(",")):
            return ' Write a list, as in ["a", "b"].'
        words = set(name.lower().split("_"))
        if matches := [f'"{other}"' for other in known if words <= set(other.lower().split("_"))]:
            return f" Did you mean {format_examples(matches, 4)}?"
        return suggest_name(name, known) or (
            ' Use a column of the region, a catalog name or an ACS code. "tractline variables WORDS" finds those.'
            if self.level
            else f" The region's files have {format_examples(self.user_columns, 30)}."
        )
