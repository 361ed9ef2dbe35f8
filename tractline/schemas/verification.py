"""The table that `tractline verify` adds to a build of the warehouse."""

from dataclasses import replace

from tractline.schemas.data import ASSET
from tractline.schemas.declaration import Column, declare_table

VERIFICATION = declare_table(
    "verification",
    "One quantity that tractline verify recomputed with another package, or skipped. Empty in a new build.",
    replace(ASSET, description="The asset whose result is compared, such as models/home_value."),
    Column("reference", "VARCHAR", "The package and its version, or SHA-256 for a file that was modified."),
    Column("quantity", "VARCHAR", "What is compared, such as estimate, std_error or neighbors."),
    Column("max_difference", "DOUBLE", "The largest difference, in unit. Null if skipped; infinite if one is missing."),
    Column("tolerance", "DOUBLE", "The largest difference that passes. Null if skipped."),
    Column("passed", "BOOLEAN", "Whether max_difference is within tolerance. Null if skipped."),
    Column("method", "VARCHAR", "The estimator, the clustering method, or the kind of weights."),
    Column("unit", "VARCHAR", "The scale of max_difference, such as standard errors, relative or rows."),
    Column("note", "VARCHAR", "Why the comparison was skipped, or could not be completed."),
    key=("asset", "method", "quantity"),
    may_be_empty=True,
)

TABLES = (VERIFICATION,)
