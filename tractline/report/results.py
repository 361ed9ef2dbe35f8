"""One partition's rows, variables, labels and map, which every section of a page reads."""

import re
from functools import cached_property

import geopandas as gpd
import pandas as pd

from tractline.config.areas import COUNTY_SET
from tractline.config.variables import find_column
from tractline.errors import TractlineError
from tractline.expressions.evaluation import evaluate_in
from tractline.expressions.syntax import parse_expression
from tractline.report.findings.log import FindingLog
from tractline.report.formatting import Noun, infer_noun
from tractline.report.labels import Labels
from tractline.report.map_sources import find_population_column, query_county_names
from tractline.report.maps import MapBuilder
from tractline.report.page import Figure
from tractline.report.records import Record, group_records
from tractline.report.rows import BatchRowReader, PartitionBatch, RowReader
from tractline.warehouse.connection import Connection, quote_identifier
from tractline.warehouse.lineage import PartitionLineage


class Results:
    """One region and vintage. Each part is read on first use."""

    def __init__(self, connection: Connection, region: str, vintage: int, batch: PartitionBatch | None = None) -> None:
        self.lineage = PartitionLineage(connection, region, vintage)
        self.rows = RowReader(connection, self.lineage.condition)
        if batch:
            self.rows = BatchRowReader(connection, batch, region, vintage)
        #: The variables that the analyses read, and then the others that the project file asks for.
        inputs = [name for record in self.lineage.assets.values() for name in record.reads]
        self.names = list(dict.fromkeys([*inputs, *self.lineage.assets["tracts"].settings["requested"]]))
        #: The income brackets of segregation analyses, which are not shown one by one.
        self.brackets = {name for item in self.lineage.assets.values() for name in item.settings.get("brackets", ())}

    @cached_property
    def tracts(self) -> gpd.GeoDataFrame:
        return self.rows.select("geoid, name, ST_AsWKB(geometry) AS geometry", "tracts").set_index("geoid")

    @cached_property
    def noun(self) -> Noun:
        if (pull := self.lineage.assets.get("acs")) and pull.settings["geography"] == "zcta":
            return Noun("ZIP code area", "ZIP code areas")
        return infer_noun(pd.Index(self.rows.select("geoid", "tracts")["geoid"]), pulled=pull is not None)

    @cached_property
    def maps(self) -> MapBuilder:
        return MapBuilder(self.tracts, self.noun, self.lineage, self.rows)

    @cached_property
    def labels(self) -> Labels:
        return Labels(self.lineage.variables, self.noun)

    @cached_property
    def findings(self) -> FindingLog:
        return FindingLog(self.labels)

    @cached_property
    def values(self) -> pd.DataFrame:
        """Return one column per variable, named as in the project file and indexed by geoid."""
        columns, expressions = self.rows.connection.table("tracts").columns, {}
        for record in filter(None, map(self.lineage.variables.get, self.names)):
            if column := find_column(record.column_name or "", columns):
                # The column is text if any partition has text in it, so restore this partition's type.
                expressions[record.variable] = f"{quote_identifier(column)}::{record.column_type}"
        frame = self.rows.select(", ".join(["geoid", *expressions.values()]), "tracts")
        return frame.iloc[:, 1:].set_axis(list(expressions), axis=1).set_axis(pd.Index(frame.iloc[:, 0]))

    @cached_property
    def population_column(self) -> str | None:
        """Return the column of the first used variable that is an ACS line of the total population, if any."""
        return find_population_column(filter(None, map(self.lineage.variables.get, self.names)))

    @cached_property
    def key_columns(self) -> list[str]:
        """Return the used variables' columns: the population, then in the project file's order with counts last.

        A rank or a score has no total, so the indicators that it is computed from follow the other variables.
        """
        requested, variables = self.lineage.assets["tracts"].settings["requested"], self.lineage.variables
        names = [name for name in (*requested, *self.names) if name in variables and name not in self.brackets]
        for name in names:
            if variables[name].kind == "relative":
                names += [source for source in variables[name].inputs if source in variables and source not in names]
        records = sorted((variables[name] for name in names), key=lambda item: item.kind == "count")
        records = [item for item in records if item.kind != "relative" or item.variable in (*requested, *self.names)]
        return list(dict.fromkeys(filter(None, [self.population_column, *(item.column_name for item in records)])))

    @cached_property
    def county_names(self) -> dict[str, str]:
        """Return the name of each county that has one, by FIPS code."""
        names = query_county_names(self.rows)
        return {area: name for area, name in names.items() if name is not None}

    def select_key_rows(self, rows: list[Record]) -> list[Record]:
        """Return the `rows` whose `variable` is a used one, in the order of `key_columns`."""
        groups = group_records(rows, "variable")
        return [row for column in self.key_columns for row in groups.get(column, ())]

    def get_area_names(self, area_set: str) -> dict[str, str]:
        """Return the name of each area of `area_set`, or its identifier if it has none, in natural order."""
        names = {row["area"]: row["name"] or row["area"] for row in self.rows.list_records("areas", area_set=area_set)}
        if area_set == COUNTY_SET:
            names |= self.county_names
        return dict(sorted(names.items(), key=lambda item: re.sub(r"\d+", lambda match: match[0].zfill(12), item[1])))

    def evaluate_expression(self, text: str, geoids: pd.Index) -> pd.Series | None:
        """Evaluate `text` for each tract. Return None if it needs more than the tracts, as `lag()` does."""
        frame = self.values.reindex(geoids)
        try:
            return pd.Series(evaluate_in(frame, parse_expression(text)).value, frame.index)
        except TractlineError:
            return None

    def plot_variable(self, name: str) -> Figure | None:
        title = self.labels.format_title(name)
        unit = self.labels.get_unit(name) or title
        return self.maps.plot_values(title, self.values[name], unit, "Variables", variable=name, tooltip=True)
