"""The table of composite indices."""

from tractline.schemas.data import GEOID
from tractline.schemas.declaration import Column, declare_table

COMPOSITE_SCORES = declare_table(
    "composite_scores",
    "One tract's score on a composite index, or on one of its themes.",
    Column("composite", "VARCHAR", "The index's variable: the section's name, or a theme such as svi_housing.", "all"),
    GEOID,
    Column("score", "DOUBLE", "The sum of percentile ranks, the mean z-score, or the first component.", "all"),
    Column("percentile", "DOUBLE", "The share of the region's other tracts with a lower score.", "all", 0, 1),
    Column("low", "DOUBLE", "The lower end of the percentile's 90% interval. Null without margins.", low=0, high=1),
    Column("high", "DOUBLE", "Its upper end.", low=0, high=1),
    Column("reliably_top_quarter", "BOOLEAN", "Whether low is at least 0.75. Null without margins."),
    key=("composite", "geoid"),
    may_be_empty=True,
)

TABLES = (COMPOSITE_SCORES,)
