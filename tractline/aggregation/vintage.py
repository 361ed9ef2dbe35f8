"""One vintage's input to aggregation: its variable records, its source estimates, and auxiliary downloads."""

import ast
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import geopandas as gpd
import numpy as np
import pandas as pd

from tractline.aggregation.estimates import VintageEstimates
from tractline.aggregation.medians import Distribution
from tractline.census.brackets import get_bracket_table
from tractline.census.client import CensusClient
from tractline.census.codes import strip_code_suffix
from tractline.census.geography import COUNTY, Level, get_population_centers_path
from tractline.census.margins import Estimate, FloatArray
from tractline.census.states import STATE_NAMES
from tractline.cleaning.sources import DollarConversion, SourceTable
from tractline.cleaning.variables import POPULATION, infer_kind, is_conditional_count
from tractline.config.areas import AreaSettings
from tractline.config.change import PanelSettings
from tractline.config.variables import find_column
from tractline.errors import TractlineError, format_examples, suggest_name
from tractline.expressions.evaluation import as_estimate
from tractline.expressions.syntax import MASKING_FUNCTIONS, Expression, parse_expression
from tractline.readers.identifiers import is_geoid_column
from tractline.schemas.records import VariableRecord

#: The ACS lines that are the total population.
_POPULATION_LINES = ("B01003_001", "B01001_001", "B03002_001", "DP05_0001", "S0601_C01_001")
#: The variables that are the population if they are counts, in order of precedence.
_POPULATION_NAMES = (POPULATION, "population", "pop", "people")


def validate_declared_names(settings: PanelSettings | AreaSettings, names: Collection[str], prefix: str) -> None:
    """Raise if `counts` or `averages` lists a variable that is not in `names`. `prefix` precedes the key."""
    for key, listed in [("counts", settings.counts), ("averages", settings.averages)]:
        if name := min(set(listed) - set(names), default=None):
            hint = suggest_name(name, sorted(names)) or " Name it in include too."
            raise TractlineError(f'{prefix}{key}: there is no variable "{name}".{hint}')


def select_variables(records: Sequence[VariableRecord], outdated: Collection[str]) -> dict[str, VariableRecord]:
    """Return the used variables that do not depend on `outdated` ones, and then the user's other measurements.

    A measurement is a numeric column that is not a key, an ACS line, a margin or a geographic code.
    """
    selected: dict[str, VariableRecord] = {}
    excluded = {record.source_moe_column for record in records}
    excluded |= {column for record in records if record.used for column in record.source_columns}
    for record in records:
        name = record.variable
        if record.used:
            if name not in outdated and all(input_name in selected for input_name in record.inputs):
                selected[name] = record
        elif record.origin == "column" and record.column_type != "VARCHAR" and record.source_columns == (name,):
            is_code = record.code or strip_code_suffix(name.upper()) or is_geoid_column(name)
            if record.column_name == name and name not in excluded and not is_code:
                selected[name] = record
    return selected


@dataclass
class VintageData:
    """One vintage. `records` are in topological order, and the three frames are indexed by geoid.

    Attributes:
        members: The GEOIDs of the states, counties or rows that are pulled. Empty for a region of user files.
        groups: Variables whose sum is the population, if no other variable is.
    """

    year: int
    records: dict[str, VariableRecord]
    tracts: pd.DataFrame
    acs: pd.DataFrame | None
    user_rows: pd.DataFrame | None
    conversion: DollarConversion
    census: CensusClient
    level: Level
    members: Sequence[str]
    groups: Sequence[str]
    _distributions: dict[str, Distribution | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Make the dollar amounts null, with a note, if the price index lacks a year."""
        try:
            self.conversion.get_factor()
        except TractlineError as error:
            notes = [f"The money of {self.year} is null, because {error}"] if self.conversion.columns else []
            notes = [*self.conversion.notes, *notes]
            self.conversion = replace(self.conversion, get_factor=lambda: np.nan, notes=notes)

    @cached_property
    def columns(self) -> dict[str, str]:
        """The column of `tracts` for each variable that is output, with user columns first."""
        records = sorted(self.records.values(), key=lambda record: record.origin != "column")
        return {r.variable: r.column_name for r in records if r.column_name and r.origin != "built_in"}

    @cached_property
    def values(self) -> dict[str, Estimate | Expression]:
        """The expression of each derived variable, and the estimates of each other one."""
        frames = (pd.DataFrame() if frame is None else frame for frame in (self.acs, self.user_rows))
        acs, files = (self.build_source_table(frame.reindex(self.tracts.index)) for frame in frames)
        values: dict[str, Estimate | Expression] = {}
        for name, record in self.records.items():
            if record.definition:
                values[name] = parse_expression(record.definition)
            elif record.source_columns:
                values[name] = (acs if record.origin == "pulled" else files).read_estimate(record.source_columns[0])
            else:
                values[name] = self._read_geographic_variable(name, self.year)
        return values

    def is_in_dollars(self, name: str) -> bool:
        """Return whether the variable `name` is a dollar amount, or is computed from one."""
        return any(column in self.conversion.columns for column in self.records[name].source_columns)

    @cached_property
    def estimates(self) -> VintageEstimates:
        """The variables, with the rule that aggregates each one."""
        counts = {name for name, record in self.records.items() if record.kind == "count"}
        unknown, declared = set(), set()
        for name, value in self.values.items():
            kind = self.records[name].kind
            if not isinstance(value, Expression):
                if kind in ("unknown", "category"):
                    unknown.add(name)
            elif self._is_masked(value):
                declared.add(name)
                if kind in ("unknown", "category"):
                    unknown.add(name)
            elif kind in ("count", "average") and infer_kind(value.tree, self.records)[0] != kind:
                declared.add(name)
        needs_weights = any(self.records[name].kind in ("ratio", "median", "average") for name in self._source_names)
        population = self.population if needs_weights else self._find_population()
        relative = {name for name, record in self.records.items() if record.kind == "relative"}
        return VintageEstimates(self.values, counts, unknown, declared, population, relative=relative)

    @cached_property
    def has_geoids(self) -> bool:
        """Whether each identifier starts with the code of its county."""
        return self.level.has_county and bool(self.tracts.index.str.fullmatch(r"\d{5}|\d{11,12}").all())

    @cached_property
    def whole_counties(self) -> list[str]:
        """The counties whose rows are all pulled."""
        if not self.level.has_county:
            return []
        counties = self.tracts.index.str[:5].unique()
        return sorted(counties[counties.isin(self.members) | counties.str[:2].isin(self.members)])

    @cached_property
    def county_rows(self) -> pd.DataFrame:
        """The Census Bureau's rows of the pulled lines for `whole_counties`; empty if they are unavailable."""
        if self.whole_counties and self.acs is not None:
            codes = [name for name, record in self.records.items() if record.origin == "pulled"]
            with self.census.tolerate_failure(f"The counties of {self.year} are aggregated from their tracts"):
                return self.census.fetch_estimates(COUNTY, self.whole_counties, self.year, codes)
        return pd.DataFrame()

    @cached_property
    def population(self) -> FloatArray | None:
        """Each tract's population, which is pulled if the region is and no variable has it."""
        if (population := self._find_population()) is not None:
            return population
        lines = self._load_lines(_POPULATION_LINES[:1], f"The tracts of {self.year} are not weighted by population")
        return None if lines is None else lines[:, 0]

    @cached_property
    def is_populated(self) -> np.ndarray:
        """Whether each tract may have people."""
        population = self._find_population()
        return np.ones(len(self.tracts), bool) if population is None else population != 0

    def build_source_table(self, frame: pd.DataFrame) -> SourceTable:
        return SourceTable(frame, self.year, self.conversion)

    def get_output_names(self, target: VintageData) -> dict[str, str]:
        """Return the column of `target` for each output variable. Of two variables in one column, one is output."""
        by_column = {target.columns.get(name, column): name for name, column in self.columns.items()}
        return {name: column for column, name in by_column.items()}

    def get_dollar_years(self, columns: pd.Series, names: dict[str, str]) -> pd.Series:
        """Return the dollar year of each of `columns`, which are values of `names`; null if it is not money."""
        years = {
            column: self.conversion.year if self.is_in_dollars(name) else self.records[name].dollar_year
            for name, column in names.items()
        }
        return columns.map(pd.Series(years, dtype=float)).astype("Int32")

    def list_unknown_kind_notes(self, section: str, scope: str) -> list[str]:
        """Return a note that names the numeric variables that are not aggregated because their kind is unknown."""
        candidates = [*self._source_names, *sorted(self.estimates.declared)]
        names = format_examples([name for name in candidates if self.records[name].kind == "unknown"], 12)
        hint = f"List each in {section}.counts or {section}.averages."
        return [f"Null {scope}, because their kind is unknown: {names}. {hint}"] if names else []

    def fetch_centers(self) -> gpd.GeoDataFrame | None:
        """Return the centers of population of this vintage's block groups; None if they are unavailable."""
        states, path = set(self.tracts.index.str[:2]), get_population_centers_path(self.year)
        if path and self.has_geoids and states <= STATE_NAMES.keys():
            with self.census.tolerate_failure(f"The tracts of {self.year} are divided without centers of population"):
                return self.census.fetch_population_centers(path, states)
        return None

    def load_distribution(self, name: str) -> Distribution | None:
        """Return the brackets of the source variable `name`; None if it has none, or they are unavailable."""
        record = self.records[name]
        if name not in self._distributions and (table := get_bracket_table(record.code or "", self.year)):
            self._distributions[name] = None
            codes = [code for lines in table.lines for code in lines]
            counts = self._load_lines(codes, f"The median {name} of {self.year} is averaged, not interpolated")
            if counts is not None:
                factor = 1.0
                if self.is_in_dollars(name):
                    factor = self.conversion.factors.get(record.source_columns[0]) or self.conversion.get_factor()
                counts = counts.reshape(len(counts), len(table.lines), -1).sum(axis=2)
                bounds = factor * np.array(table.lower_bounds)
                self._distributions[name] = Distribution(counts, bounds, table.design_factor)
        return self._distributions.get(name)

    @cached_property
    def _source_names(self) -> list[str]:
        """The numeric variables that are read from a source column."""
        estimates = {name: value for name, value in self.values.items() if isinstance(value, Estimate)}
        return [name for name, value in estimates.items() if self.records[name].source_columns and not value.is_text]

    def _is_masked(self, expression: Expression) -> bool:
        """Return whether `expression` selects or fills single tracts, so that it must be evaluated before summing."""
        return bool(expression.functions & MASKING_FUNCTIONS) or any(
            is_conditional_count(node, self.records) for node in ast.walk(expression.tree)
        )

    def _find_population(self) -> FloatArray | None:
        counts = {name.lower(): self.columns[name] for name in self.columns if self.records[name].kind == "count"}
        columns = [counts[name] for name in _POPULATION_NAMES if name in counts][:1]
        if not columns:
            for code in _POPULATION_LINES:
                if (lines := self._read_lines([code])) is not None:
                    return lines[:, 0]
            columns = [self.columns[name] for name in self.groups if name in self.columns]
        numbers = self.tracts[columns].select_dtypes("number")
        return None if numbers.empty else numbers.to_numpy(float, na_value=np.nan).sum(axis=1)

    def _read_lines(self, codes: Sequence[str], *frames: pd.DataFrame) -> FloatArray | None:
        """Return one column for each of `codes`, from the first of `frames` or of the sources that has them all."""
        for frame in (*frames, self.acs, self.user_rows):
            names = () if frame is None else frame.columns
            columns = [find_column(f"{code}E", names) or find_column(code, names) for code in codes]
            if frame is not None and all(columns):
                table = SourceTable(frame[columns].reindex(self.tracts.index), self.year, DollarConversion())
                estimates = [table.read_estimate(column) for column in table.frame]
                if not any(estimate.is_text for estimate in estimates):
                    return np.column_stack([estimate.value for estimate in estimates])
        return None

    def _load_lines(self, codes: Sequence[str], consequence: str) -> FloatArray | None:
        """Return `_read_lines(codes)`, pulling them if the region is pulled. A failure gives the note `consequence`."""
        if (lines := self._read_lines(codes)) is None and self.members:
            with self.census.tolerate_failure(consequence):
                return self._read_lines(codes, self.census.fetch_estimates(self.level, self.members, self.year, codes))
        return lines

    def get_geographic_variables(self, target: VintageData) -> dict[str, Estimate]:
        """Return this vintage's variables that depend only on location, evaluated on the tracts of `target`."""
        return {
            name: target._read_geographic_variable(name, self.year)
            for name, record in self.records.items()
            if record.origin == "built_in" or (record.origin in ("distance", "area") and name in target.columns)
        }

    def _read_geographic_variable(self, name: str, year: int) -> Estimate:
        if name == "vintage":
            return Estimate.from_exact(np.full(len(self.tracts), float(year)))
        estimate = as_estimate(self.tracts[self.columns.get(name, name)])
        return estimate if estimate.is_text else Estimate.from_exact(estimate.value)
