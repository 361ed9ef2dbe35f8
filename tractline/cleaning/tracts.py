"""Build the `tracts` table, with every variable and its margin, from source rows and boundaries."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import geopandas as gpd
import numpy as np
import pandas as pd

from tractline.census.geoids import COUNTY_BASED_GEOID
from tractline.census.margins import Z_90, Estimate
from tractline.cleaning.boundaries import describe_absent_rows, find_rows_outside_region
from tractline.cleaning.sources import DollarConversion, SourceTable
from tractline.cleaning.survey import build_survey_lines
from tractline.cleaning.variables import describe_event_count
from tractline.config.schema import PROJECT_FILE, RESERVED_NAMES, Resolution
from tractline.config.variables import Variable, find_column
from tractline.errors import TractlineError, format_count, prefix_errors
from tractline.expressions.evaluation import as_estimate, evaluate_expression
from tractline.expressions.syntax import RELATIVE_FUNCTIONS
from tractline.methods.projection import compute_area_km2, compute_distance_km
from tractline.methods.survey.lines import SurveyLine
from tractline.schemas.arrow import infer_column_type
from tractline.schemas.declaration import Column, find_unused_name


@dataclass
class TractTable:
    """The `tracts` table under construction.

    Attributes:
        values: The values of each column.
        columns: The columns beyond the table's declaration.
        aliases: The column name for each variable name.
        variable_columns: The column, and the name of the margin column, of each computed variable.
        user_columns: The column that stores each user column.
        rows: The rows of `estimates` for each column name.
        estimates: Every resolved variable, by name.
        lines: The variables that replicates are drawn from, by name.
        exclusions: The reason for omitting each geoid.
    """

    values: dict[str, object]
    notes: list[str]
    columns: list[Column] = field(default_factory=list)
    aliases: dict[str, str] = field(default_factory=dict)
    variable_columns: dict[str, tuple[Column, str | None]] = field(default_factory=dict)
    user_columns: dict[str, Column] = field(default_factory=dict)
    rows: dict[str, pd.DataFrame] = field(default_factory=dict)
    estimates: dict[str, Estimate] = field(default_factory=dict)
    lines: dict[str, SurveyLine] = field(default_factory=dict)
    exclusions: dict[str, str] = field(default_factory=dict)
    _used_names: set[str] = field(default_factory=lambda: set(RESERVED_NAMES))

    def add_column(self, column: Column, values: object) -> Column:
        """Add `column` and return it. Its name gains a suffix if it is already in use in any letter case."""
        name = find_unused_name(column.name, self._used_names)
        if name != column.name:
            self.notes.append(f'The column "{column.name}" is stored as "{name}", because its name is taken.')
        self.columns.append(replace(column, name=name))
        self.values[name] = values
        self._used_names.add(name.lower())
        return self.columns[-1]


def clean_tracts(
    acs: pd.DataFrame | None,
    user_rows: pd.DataFrame | None,
    boundaries: gpd.GeoDataFrame,
    resolution: Resolution,
    vintage: int,
    conversion: DollarConversion,
    labels: Mapping[str, str],
    events: Collection[str] = (),
) -> TractTable:
    """Return a table with the rows of `acs`, or else of `user_rows`. All three frames are indexed by geoid.

    `events` are the columns of `user_rows` that count the records of an `[events.<name>]` section.
    """
    rows = user_rows if acs is None else acs
    assert rows is not None
    ids, pulled = rows.index, SourceTable(rows, vintage, conversion)
    files = SourceTable(pd.DataFrame(index=ids) if user_rows is None else user_rows.reindex(ids), vintage, conversion)
    area = boundaries["land_km2"].fillna(pd.Series(compute_area_km2(boundaries.geometry), boundaries.index))
    boundaries = boundaries.assign(area_km2=area).reindex(ids).assign(vintage=float(vintage))
    name_column = find_column("name", files.frame.columns)
    if acs is not None and name_column != "NAME":
        name_column = None
    names = files.frame[name_column].astype("str") if name_column and acs is None else rows.get("name")
    values = {"geoid": ids, "name": names, "area_km2": boundaries["area_km2"], "geometry": boundaries.geometry}
    tracts = TractTable(values, list(resolution.notes))
    if user_rows is not None and acs is not None:
        tracts.exclusions = find_rows_outside_region(user_rows.index, ids)
        tracts.notes += describe_absent_rows(user_rows.index, ids)
    if tracts.exclusions:
        tracts.notes.append(f"Left out {format_count(len(tracts.exclusions), 'row')} of your files outside the region.")

    estimates, suppressed, relative = tracts.estimates, dict[str, np.ndarray](), set[str]()
    for name, variable in resolution.variables.items():
        suppressed[name] = np.zeros(len(ids), bool)
        if variable.expression:
            key = f"composites.{variable.generated.composite}" if variable.generated else f"variables.{name}"
            with prefix_errors(f'variable "{name}"' if variable.indicator else f"{PROJECT_FILE}, {key}"):
                estimates[name] = evaluate_expression(variable.expression, estimates.__getitem__, len(ids))
            if variable.expression.functions & RELATIVE_FUNCTIONS or relative.intersection(variable.expression.names):
                # The rules for margins do not cover the error of a rank, in whatever expression it is used.
                relative.add(name)
                estimates[name] = Estimate.from_values(estimates[name].value)
            for input_name in variable.expression.names:
                suppressed[name] |= suppressed[input_name]
        elif variable.column:
            estimates[name] = (pulled if variable.origin == "pulled" else files).read_estimate(variable.column)
            suppressed[name] = estimates[name].missing
        else:
            estimates[name] = _compute_geographic_variable(variable, boundaries)
        requested = name in resolution.requested
        if variable.origin in ("derived", "distance", "area") or (requested and variable.origin in ("code", "pulled")):
            _add_variable(tracts, variable, suppressed[name], conversion)

    for source in files.frame:
        is_name = source == name_column
        description = f'The column "{source}" of your own files. {labels[source]}'.strip()
        if source in events:
            description = describe_event_count(source)
        column = Column("name", "VARCHAR", "") if is_name else _add_user_column(tracts, files, source, description)
        tracts.user_columns[source] = column
    for name, variable in resolution.variables.items():
        if variable.origin == "column" and variable.column:
            tracts.aliases[name] = tracts.user_columns[variable.column].name
            if variable.column in files.margin_columns and not estimates[name].is_text:
                _add_estimate_rows(tracts, tracts.aliases[name], estimates[name], suppressed[name])
    tracts.lines = build_survey_lines(resolution.variables, estimates, conversion.columns)
    return tracts


def _compute_geographic_variable(variable: Variable, boundaries: gpd.GeoDataFrame) -> Estimate:
    """Return a variable that depends only on each row's location or vintage."""
    if variable.point:
        with prefix_errors(f"{PROJECT_FILE}, points.{variable.name.removeprefix('km_to_')}"):
            return Estimate.from_exact(compute_distance_km(boundaries.geometry, *variable.point))
    if variable.origin == "built_in":
        return Estimate.from_exact(boundaries[variable.name].to_numpy())
    if variable.name == "urban_area":
        return as_estimate(boundaries["urban_area"].astype("str"))
    ids = boundaries.index.to_series()
    if not ids.str.fullmatch(COUNTY_BASED_GEOID).all():
        message = f'"{variable.name}" is read from GEOIDs, and the rows have identifiers like {ids.iloc[0]}.'
        raise TractlineError(message)
    return as_estimate(ids.str[: 2 if variable.name == "state" else 5])


def _add_variable(tracts: TractTable, variable: Variable, suppressed: np.ndarray, conversion: DollarConversion) -> None:
    estimate, description, entry = tracts.estimates[variable.name], variable.description, variable.indicator
    if estimate.is_text:
        column = tracts.add_column(Column(variable.name, "VARCHAR", description), pd.array(estimate.value, dtype="str"))
        tracts.aliases[variable.name], tracts.variable_columns[variable.name] = column.name, (column, None)
        return
    if conversion.year and (variable.column in conversion.columns or (entry and entry.unit == "dollars")):
        description += f" In {conversion.year} dollars."
    column = Column(variable.name, "DOUBLE", description, "any", *(entry.bounds if entry else (None, None)))
    column = tracts.add_column(column, np.where(estimate.missing, np.nan, estimate.value))
    rows = _add_estimate_rows(tracts, name := column.name, estimate, suppressed)
    if estimate.missing.all():
        tracts.notes.append(f"{name} has no value in any row.")
    moe = tracts.add_column(Column(f"{name}_moe", "DOUBLE", f"90% margin of error of {name}."), rows["moe"].to_numpy())
    tracts.aliases[variable.name], tracts.variable_columns[variable.name] = name, (column, moe.name)


def _add_estimate_rows(tracts: TractTable, name: str, estimate: Estimate, suppressed: np.ndarray) -> pd.DataFrame:
    value, moe = np.where(estimate.missing, np.nan, estimate.value), estimate.moe
    moe = np.where(np.isfinite(moe), moe, np.nan)
    flags = {
        "suppressed": suppressed & estimate.missing,
        "undefined": estimate.missing,
        "censored": estimate.censored,
        "controlled": (moe == 0) & (estimate.lines != frozenset()),
    }
    flag = pd.Categorical.from_codes(np.select(list(flags.values()), range(len(flags)), -1), list(flags))
    geoids, cv = tracts.values["geoid"], moe / Z_90 / np.where(value == 0, np.nan, np.abs(value))
    rows = pd.DataFrame({"geoid": geoids, "variable": name, "estimate": value, "moe": moe, "cv": cv, "flag": flag})
    tracts.rows[name] = rows
    return rows


def _add_user_column(tracts: TractTable, files: SourceTable, source: str, description: str) -> Column:
    values = files.frame[source]
    if pd.api.types.is_numeric_dtype(values):
        dtype = float if source in files.dollar_columns else values.dtype
        values = pd.Series(files.read_estimate(source).value, values.index).astype(dtype)
        if source in files.dollar_columns:
            description += f" In {files.conversion.year} dollars."
    return tracts.add_column(Column(source, infer_column_type(values), description), values)
