"""Add the counts of each `[events.<name>]` section to the user's columns, so that no record is ever stored."""

from collections.abc import Callable
from functools import cache

import geopandas as gpd
import pandas as pd

from tractline.assets.context import StepContext
from tractline.cleaning.boundaries import describe_absent_rows, find_rows_outside_region, match_boundaries
from tractline.cleaning.events import count_events
from tractline.config.variables import find_column
from tractline.errors import TractlineError, prefix_errors
from tractline.readers.events import read_events
from tractline.readers.tables import UserTable
from tractline.schemas.data import AREA


def add_event_counts(
    context: StepContext, table: UserTable, ids: pd.Index, load_boundaries: Callable[[], gpd.GeoDataFrame]
) -> None:
    """Add a column and notes to `table` for each section. `ids` are the region's rows, which `table` may not match."""
    region, vintage = context.region, context.partition.vintage
    if region.from_acs:
        _add_absent_rows(table, ids)
    members = context.inputs["area"].read(AREA)["geoid"].tolist() if region.from_acs else []

    @cache
    def load_polygons() -> gpd.GeoSeries:
        return match_boundaries(ids, load_boundaries())[0].set_index("geoid").geometry

    for name, settings in context.config.select_events(context.partition.region).items():
        with prefix_errors(f"events.{name}"):
            if column := find_column(name, table.columns.columns):
                raise TractlineError(f'the region\'s files have a column "{column}". Rename the section.')
            records = read_events(context.project.directory, settings, vintage, ids, region)
            if not records.is_dated and len(context.config.list_vintages(context.partition.region)) > 1:
                if settings.vintage_column is not False:
                    raise TractlineError(
                        "the same records would stand for several vintages. Name their dates, as in vintage_column = "
                        '"date", put "{vintage}" in file, or write vintage_column = false to count all in each.'
                    )
                table.source_years[name] = None
                table.notes.append(f"events.{name}: Every vintage has the same counts, so the panel omits them.")
            counts, notes = count_events(records, ids, load_polygons() if len(records.points) else None, members)
        table.columns[name] = counts
        table.notes += [f"events.{name}: {note}" for note in notes]


def _add_absent_rows(table: UserTable, ids: pd.Index) -> None:
    """Give `table` a row for each of `ids`. It is validated first, since cleaning cannot then tell which it lacked."""
    if len(table.columns):
        find_rows_outside_region(table.columns.index, ids)
        table.notes += describe_absent_rows(table.columns.index, ids)
    table.columns = table.columns.reindex(table.columns.index.union(ids).rename("geoid"))
