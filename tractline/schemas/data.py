"""Tables of source data, cleaned tracts and their neighbors."""

from dataclasses import replace

from tractline.schemas.declaration import Column, declare_table

GEOID = Column("geoid", "VARCHAR", "The tract's census identifier, or your own identifier, as text.", "all")
ASSET = Column("asset", "VARCHAR", "The Dagster asset that produced this row, such as models/home_value.", "all")
ANALYSIS = Column("analysis", "VARCHAR", "The analysis's name in the project file.", "all")
VARIABLE = Column("variable", "VARCHAR", "The variable's column in tracts.", "all")
_NAME = Column("name", "VARCHAR", "The tract's name, where the source gives one.")
_GEOMETRY = Column("geometry", "GEOMETRY", "The polygon or point, in longitude and latitude (EPSG:4326). May be null.")

USER_FILES = declare_table("user_files", "One row of your own files, joined on its identifier.", GEOID, key=("geoid",))

AREA = declare_table(
    "area",
    "One state, county or single row of the ACS that belongs to the region in this vintage.",
    Column("geoid", "VARCHAR", "Its GEOID, which is a prefix of the GEOIDs inside it.", "all"),
    key=("geoid",),
)

ACS = declare_table(
    "acs",
    "One tract as the Census Bureau sent it, with an estimate and a margin for each ACS line needed.",
    GEOID,
    _NAME,
    key=("geoid",),
)

BOUNDARIES = declare_table(
    "boundaries",
    "One tract's valid polygon, or its point.",
    GEOID,
    Column("land_km2", "DOUBLE", "Land area, where the file gives it.", low=0),
    _GEOMETRY,
    Column("urban_area", "VARCHAR", "The urban area that contains it, if the project uses urban_area."),
    key=("geoid",),
)

USER_SHAPES = replace(BOUNDARIES, name="user_shapes", description="One geometry in your files.", may_be_empty=True)

USER_COLUMNS = declare_table(
    "user_columns",
    "One column of your own files.",
    Column("column_name", "VARCHAR", "Its name in the files.", "all"),
    Column("error", "VARCHAR", "Why its cells are ambiguous, which is an error if the project uses it."),
    Column("is_other_vintage", "BOOLEAN", "Whether its file is of another year, or is joined to several vintages."),
    Column("year", "INTEGER", "The other year, if its file states one."),
    key=("column_name",),
    may_be_empty=True,
)

TRACTS = declare_table(
    "tracts",
    "One tract (or block group, county or place of yours), with each variable, its margin, and your own columns.",
    GEOID,
    _NAME,
    Column("area_km2", "DOUBLE", "Land area from the boundaries, else the polygon's area. Null for a point.", low=0),
    _GEOMETRY,
    key=("geoid",),
)

ESTIMATES = declare_table(
    "estimates",
    "One variable in one tract, with its margin of error.",
    GEOID,
    VARIABLE,
    Column("estimate", "DOUBLE", "The value. Null where it is suppressed or undefined."),
    Column("moe", "DOUBLE", "The 90% margin of error. Null where none is known.", low=0),
    Column("cv", "DOUBLE", "Coefficient of variation: the standard error over the estimate's size.", low=0),
    Column(
        "flag",
        "VARCHAR",
        "suppressed (a source value is missing), undefined (as in 0 / 0), censored (the bound of an "
        "open-ended bracket), controlled (no sampling error), or null.",
    ),
    Column("denominator", "DOUBLE", "For a ratio, the count that it is divided by. Null if that is not a count."),
    key=("geoid", "variable"),
    may_be_empty=True,
)

#: A variable with less reliability than this is too unreliable to model.
MIN_RELIABILITY = 0.6

RELIABILITY = declare_table(
    "reliability",
    "One requested variable with margins, other than a bracket, and the share of its variance that is not noise.",
    Column("variable", "VARCHAR", "The variable's column in tracts."),
    Column("tracts", "INTEGER", "The tracts that have a value, and a margin that is not an outlier."),
    Column("median_cv", "DOUBLE", "The median of their coefficients of variation."),
    Column(
        "reliability",
        "DOUBLE",
        "1 minus the mean squared standard error over the variance between tracts, and at least 0. "
        f"Under {MIN_RELIABILITY}, a check warns that the variable is too unreliable to model.",
        warn_below=MIN_RELIABILITY,
    ),
    key=("variable",),
    may_be_empty=True,
)

SURVEY_LINES = declare_table(
    "survey_lines",
    "One variable that replicates are drawn for, or that such a variable is computed from.",
    Column("variable", "VARCHAR", "Its name in the project file, or its ACS code."),
    Column("definition", "VARCHAR", "The expression that computes it. Null for a source estimate."),
    Column("code", "VARCHAR", "The ACS line of a source estimate, where it is known."),
    Column("is_count", "BOOLEAN", "Whether it is a source estimate that counts people or things."),
    Column("estimate", "DOUBLE[]", "Its values, in the order of the rows of tracts."),
    Column("moe", "DOUBLE[]", "Their 90% margins of error."),
    key=("variable",),
    may_be_empty=True,
)

EXCLUSIONS = declare_table(
    "exclusions",
    "One tract excluded from one analysis.",
    Column("analysis", "VARCHAR", "The analysis or weights; user_files or tracts for a row absent from tracts.", "all"),
    GEOID,
    Column("reason", "VARCHAR", "The reason for excluding it. The first reason, if there are several.", "all"),
    ASSET,
    key=("geoid",),
    may_be_empty=True,
)

NEIGHBORS = declare_table(
    "neighbors",
    "One edge from a tract to one of its neighbors.",
    Column("weights", "VARCHAR", "The name of the weights.", "all"),
    Column("analysis", "VARCHAR", "Null for the whole region; set where an analysis uses fewer rows."),
    GEOID,
    Column("neighbor", "VARCHAR", "The neighbor's geoid.", "all"),
    Column("weight", "DOUBLE", "Row-standardized: each tract's weights sum to 1.", "all", 0, 1),
    Column("island", "BOOLEAN", "True for an edge added to connect an island or a disconnected component."),
    ASSET,
    key=("geoid", "neighbor"),
    may_be_empty=True,
)

TABLES = (TRACTS, ESTIMATES, RELIABILITY, EXCLUSIONS, NEIGHBORS)
