"""Tables of areas: the region, its counties, comparison areas, and the user's own."""

from dataclasses import replace

from tractline.schemas.change import CHANGE, PANEL
from tractline.schemas.data import GEOID, VARIABLE
from tractline.schemas.declaration import Column, declare_table

_AREA_SET = Column("area_set", "VARCHAR", "region, county, comparison, or the name of an [areas] section.")
_AREA = Column("area", "VARCHAR", "The area's identifier within its set.")
_KEY = ("vintage", "area_set", "area")

AREAS = declare_table(
    "areas",
    "One area in one vintage.",
    _AREA_SET,
    _AREA,
    Column("name", "VARCHAR", "The area's name, where its source gives one."),
    Column("geometry", "GEOMETRY", "Its polygon, in longitude and latitude (EPSG:4326). May be null."),
    Column("area_km2", "DOUBLE", "The area of its part in the region, from area_km2 of the tracts."),
    Column(
        "coverage",
        "DOUBLE",
        "The share of it that is in the region: of its surface, or for a lookup of its tracts. Null if unknown.",
    ),
    Column("partial", "BOOLEAN", "True if its estimates lack a part that is outside the region."),
    key=_KEY,
    may_be_empty=True,
)

AREA_TRACTS = declare_table(
    "area_tracts",
    "One tract's share in one area, for the sets other than region and county.",
    _AREA_SET,
    _AREA,
    GEOID,
    Column("share", "DOUBLE", "The part of the tract's counts that is allocated to the area.", "all", 0, 1),
    Column("basis", "VARCHAR", "The basis of the share: whole, population, area, or the panel's crosswalk."),
    key=(*_KEY, "geoid"),
    may_be_empty=True,
)

AREA_ESTIMATES = declare_table(
    "area_estimates",
    "One variable in one area, with its margin of error.",
    _AREA_SET,
    _AREA,
    replace(VARIABLE, filled="any"),
    Column("estimate", "DOUBLE", "The value. Null if it is undefined, if a tract lacks it, or if its kind is unknown."),
    Column("moe", "DOUBLE", "The 90% margin of survey error. It excludes the error of dividing tracts.", low=0),
    Column("cv", "DOUBLE", "Coefficient of variation: the standard error over the estimate's size."),
    Column(
        "method",
        "VARCHAR",
        "published (from the Census Bureau's county rows), unchanged (one tract's own value), summed or apportioned "
        "(a count, of whole or of divided tracts), recomputed (from counts), interpolated (a median of summed "
        "brackets), averaged (over tracts, by population), or unknown (the kind is unknown).",
    ),
    Column("approximate", "BOOLEAN", "True if it is averaged, depends on a divided tract, or the area is partial."),
    *(column for column in PANEL.columns if column.name in ("censored", "dollar_year")),
    key=(*_KEY, "variable"),
    may_be_empty=True,
)

AREA_CHANGE = declare_table(
    "area_change",
    "One variable's change in one area, in the panel's dollars, for the same pairs of vintages as change.",
    _AREA_SET,
    _AREA,
    *(column for column in CHANGE.declared_columns if column.name not in ("geoid", "comparison_area")),
    key=(*_KEY, "from_vintage", "variable"),
    may_be_empty=True,
)

TABLES = (AREAS, AREA_TRACTS, AREA_ESTIMATES, AREA_CHANGE)
