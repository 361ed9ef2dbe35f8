"""The views of the schema `geo`, which add a name and a geometry to each table with a `geoid` or an `area_set`."""

from tractline.schemas import change
from tractline.schemas.declaration import Table
from tractline.schemas.registry import WAREHOUSE_TABLES
from tractline.warehouse.connection import Connection, quote_literal

SCHEMA = "geo"


def has_view(table: Table) -> bool:
    names = {column.name for column in table.columns}
    return not names.isdisjoint({"geoid", "area_set"}) and "geometry" not in names


def get_geometry_relation(table: Table) -> str:
    """Return the name of the view of `table` if it has one, else of `table` itself."""
    return f"{SCHEMA}.{table.name}" if has_view(table) else table.name


def create_views(connection: Connection) -> None:
    statements = [f"CREATE SCHEMA {SCHEMA}"]
    for table in filter(has_view, WAREHOUSE_TABLES):
        join = "LEFT JOIN main.tracts t ON t.region = r.region AND t.geoid = r.geoid AND t.vintage ="
        noun = "tract" if any(column.name == "geoid" for column in table.columns) else "area"
        if noun == "area":
            join = "LEFT JOIN main.areas t USING (region, vintage, area_set, area)"
        elif table in change.TABLES:
            # These rows are on the panel's tracts, whatever their own vintage.
            panel_vintages = "SELECT region, max(tract_vintage) AS vintage FROM main.crosswalk GROUP BY region"
            join = f"LEFT JOIN ({panel_vintages}) p ON p.region = r.region {join} p.vintage"
        else:
            join += " r.vintage"
        view = get_geometry_relation(table)
        comment = quote_literal(f"{table.description} With the name and geometry of its {noun}.")
        statements.append(f"CREATE VIEW {view} AS SELECT r.*, t.name, t.geometry FROM main.{table.name} r {join}")
        statements.append(f"COMMENT ON VIEW {view} IS {comment}")
    connection.execute(";".join(statements))
