"""Read a warehouse file that was published in format 1."""

from pathlib import Path

import pyarrow as pa

from tractline.schemas.arrow import build_arrow_schema
from tractline.schemas.provenance import LINEAGE, VARIABLES
from tractline.storage.manifest import read_manifest
from tractline.warehouse.connection import Connection, get_column_comments
from tractline.warehouse.provenance import iter_provenance_rows


def migrate_provenance(connection: Connection, state_directory: Path) -> None:
    """If the warehouse has no `variables`, create temporary views of it and `lineage` from the migrated manifests.

    Only the manifests' records of the runs that the warehouse holds are used. The file is not modified.
    """
    if get_column_comments(connection, VARIABLES.name):
        return
    records = []
    query = "SELECT region, vintage, map(list(asset), list(run_id)) FROM lineage GROUP BY ALL"
    for region, vintage, run_ids in connection.sql(query).fetchall():
        committed = read_manifest(state_directory / "partitions" / region / str(vintage or "all")).committed
        keys = {"region": region, "vintage": vintage}
        records += [(keys, asset, record) for asset, record in committed.items() if record.run_id == run_ids.get(asset)]
    for table in (LINEAGE, VARIABLES):
        rows = [keys | row for keys, asset, record in records for row in iter_provenance_rows(table, asset, record)]
        connection.register(table.name, pa.Table.from_pylist(rows, build_arrow_schema(table.columns)))
