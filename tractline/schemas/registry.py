"""The tables of the warehouse."""

from tractline.schemas import (
    areas,
    change,
    clusters,
    composites,
    data,
    description,
    local_models,
    provenance,
    regression,
    segregation,
    verification,
)

WAREHOUSE_TABLES = (
    *data.TABLES,
    *composites.TABLES,
    *description.TABLES,
    *segregation.TABLES,
    *regression.TABLES,
    *local_models.TABLES,
    *clusters.TABLES,
    *change.TABLES,
    *areas.TABLES,
    *provenance.TABLES,
    *verification.TABLES,
)
TABLES_BY_NAME = {table.name: table for table in WAREHOUSE_TABLES}
