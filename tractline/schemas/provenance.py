"""The provenance tables, which are built from the manifests."""

from tractline.schemas.data import ASSET
from tractline.schemas.declaration import Column, declare_table

_RUN = Column("run_id", "VARCHAR", "The Dagster run that computed the asset.")

CHECKS = declare_table(
    "checks",
    "One expectation, tested on one table before it is stored. A failure with severity error prevents storing it.",
    ASSET,
    Column("expectation", "VARCHAR", "The Great Expectations rule."),
    Column("passed", "BOOLEAN", "Whether the table met it."),
    Column("table_name", "VARCHAR", "The table tested."),
    Column("column_name", "VARCHAR", "The columns tested, joined by commas. Null for the whole table."),
    Column("problem", "VARCHAR", "The reason for the failure. Null if it passed."),
    Column("severity", "VARCHAR", "error, or warning for a rule whose failure does not block the asset."),
    _RUN,
)

LINEAGE = declare_table(
    "lineage",
    "One asset of one partition, with its settings, inputs and sources.",
    ASSET,
    _RUN,
    Column("data_version", "VARCHAR", "A hash of the asset's tables."),
    Column("code_version", "VARCHAR", "A hash of the Tractline source that computed them."),
    Column("settings", "VARCHAR", "As JSON, the part of the project file that it was computed with."),
    Column("input_versions", "VARCHAR", "A JSON object: the data version of each asset that it read."),
    Column("sources", "VARCHAR", "A JSON object: the SHA-256 hash of each URL or file that it read."),
    Column("materialized_at", "TIMESTAMP", "When it was computed, in UTC."),
    Column("input_variables", "VARCHAR", "A JSON array: the variables that an analysis read from tracts."),
)

NOTES = declare_table(
    "notes",
    "One warning or adjustment of an asset, such as a dropped term, or its latest failure.",
    ASSET,
    Column("note", "VARCHAR", "The message."),
    Column("failed", "BOOLEAN", "True if it reports a failure."),
)

VARIABLES = declare_table(
    "variables",
    "One variable: a catalog name, an ACS code, an entry of [variables], an input of those, or a column of your files.",
    Column("variable", "VARCHAR", "Its name in the project file."),
    Column("label", "VARCHAR", "From [labels], else the catalog, else the Census label in your files. May be null."),
    Column("kind", "VARCHAR", "count (sums over tracts), ratio, median, average, category, relative or unknown."),
    Column("unit", "VARCHAR", "Such as people, percent or dollars. Null if unknown."),
    Column("universe", "VARCHAR", "The population that a catalog variable describes."),
    Column("dollar_year", "INTEGER", "The year of the dollars that it is in, or is computed from."),
    Column("definition", "VARCHAR", "The expression that computes it in this vintage. Null if it is not derived."),
    Column("source_columns", "VARCHAR", "A JSON array: the ACS or user columns that it is computed from."),
    Column("origin", "VARCHAR", "derived, pulled, code, column, key, built_in, distance or area."),
    Column("used", "BOOLEAN", "False for a column of your files that the project file does not refer to."),
    Column("description", "VARCHAR", "The text that reports show for it."),
    Column("inputs", "VARCHAR", "A JSON array: the variables that definition names."),
    Column("denominator", "VARCHAR", "The expression that a ratio is divided by."),
    Column("code", "VARCHAR", "The ACS code of a source column."),
    Column("source_moe_column", "VARCHAR", "The source column that holds a source column's margins."),
    Column("column_name", "VARCHAR", "Its column in tracts. Null for an ACS line that is only an input."),
    Column("column_type", "VARCHAR", "The type of its values in this partition: DOUBLE, BIGINT or VARCHAR."),
    Column("moe_column", "VARCHAR", "The column of tracts that holds its computed margins."),
    Column("in_panel", "BOOLEAN", "False if it is from a file of another year or of every vintage, or is ambiguous."),
)

TABLES = (VARIABLES, CHECKS, LINEAGE, NOTES)
