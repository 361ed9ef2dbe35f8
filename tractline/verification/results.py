"""Read one partition's published data and results from the warehouse."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from tractline.methods.projection import project_for_distances
from tractline.warehouse.connection import Connection, quote_identifier, quote_literal
from tractline.warehouse.frames import query_frame
from tractline.warehouse.lineage import LineageRecord, PartitionLineage

if TYPE_CHECKING:
    import geopandas as gpd


class PartitionResults:
    """The warehouse's rows of one region and vintage. `directory` is the project's."""

    def __init__(self, connection: Connection, region: str, vintage: int, directory: Path) -> None:
        self.lineage, self.directory = PartitionLineage(connection, region, vintage), directory
        self._projected: dict[str | None, gpd.GeoSeries] = {}

    def read_rows(self, table: str, **filters: str) -> pd.DataFrame:
        """Return the rows of `table` whose columns equal `filters`, in their stored order."""
        conditions = [self.lineage.condition, *(f"{key} = {quote_literal(value)}" for key, value in filters.items())]
        return query_frame(self.lineage.connection, f"FROM {table} WHERE {' AND '.join(conditions)} ORDER BY rowid")

    def read_variables(self, record: LineageRecord) -> pd.DataFrame:
        """Return the variables that the asset reads, for the tracts that are not among its exclusions."""
        records = [self.lineage.variables[name] for name in record.reads if name in self.lineage.variables]
        # A column is text if any partition has text in it, so each is cast to this partition's type.
        columns = [f"{quote_identifier(str(r.column_name))}::{r.column_type}" for r in records]
        query = f"SELECT {', '.join(['geoid', *columns])} FROM tracts WHERE {self.lineage.condition}"
        frame = query_frame(self.lineage.connection, query)
        frame = frame.iloc[:, 1:].set_axis([r.variable for r in records], axis=1).set_axis(pd.Index(frame.iloc[:, 0]))
        return frame.drop(self.read_rows("exclusions", asset=record.asset)["geoid"]).sort_index()

    def project_geometries(self, record: LineageRecord) -> gpd.GeoSeries:
        """Return the tracts' non-empty geometries, in the projection that the asset was computed in."""
        key = record.settings["projection"]
        if key not in self._projected:
            query = f"SELECT geoid, geometry FROM tracts WHERE {self.lineage.condition} AND geometry IS NOT NULL"
            geometries = query_frame(self.lineage.connection, query).set_index("geoid").geometry
            self._projected[key] = project_for_distances(geometries[~geometries.is_empty].sort_index(), key)
        return self._projected[key]

    def get_weights_record(self, model: LineageRecord) -> LineageRecord:
        return self.lineage.assets[next(name for name in model.inputs if name.startswith("weights/"))]

    def read_model_edges(self, model: LineageRecord) -> pd.DataFrame:
        """Return the model's rows of `neighbors`. A model that uses every row has those of its region's weights."""
        edges = self.read_rows("neighbors", asset=model.asset)
        return edges if len(edges) else self.read_rows("neighbors", asset=self.get_weights_record(model).asset)
