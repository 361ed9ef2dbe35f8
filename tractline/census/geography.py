"""The geographic levels, the tables that are published for each, and the paths of the Bureau's files."""

from dataclasses import dataclass

from tractline.census.codes import get_table_id, get_table_kind

FIRST_ACS_VINTAGE = 2009
#: Only a default for searching labels. Later vintages are pulled like any other.
LATEST_KNOWN_VINTAGE = 2024


@dataclass(frozen=True)
class Level:
    """A geographic level.

    Attributes:
        summary_level: The Bureau's code for the level, which starts each GEO_ID.
        length: The number of digits in a GEOID.
        file_name: The level's name in the paths of boundary files.
        since: The first vintage that can be pulled at the level.
        has_county: Whether a GEOID starts with the code of the county that contains the row.
    """

    name: str
    summary_level: str
    length: int
    file_name: str
    since: int = FIRST_ACS_VINTAGE
    has_county: bool = True

    @property
    def api_name(self) -> str:
        return "zip code tabulation area" if self is ZCTA else self.name


COUNTY = Level("county", "050", 5, "county")
TRACT = Level("tract", "140", 11, "tract")
BLOCK_GROUP = Level("block group", "150", 12, "bg", since=2013)
PLACE = Level("place", "160", 7, "place", since=2014, has_county=False)
ZCTA = Level("zcta", "860", 5, "zcta5", since=2011, has_county=False)
LEVELS = {level.name: level for level in (TRACT, BLOCK_GROUP, COUNTY, PLACE, ZCTA)}

#: Prefixes of the tables that are known to be unpublished for block groups. Others are detected by their nulls.
_NO_BLOCK_GROUPS = ("B03001", "B05", "B06", "B07001", "B07003", "B17001", "B18101", "B19083", "B23001", "B27001")
_FIRST_VINTAGES = {
    "B19083": 2010,
    "B23025": 2011,
    "B15003": 2012,
    "B18101": 2012,
    "B27001": 2012,
    "B27010": 2013,
    "C16002": 2016,
    "B28002": 2017,
}

#: Each metro area's counties, as drawn in July 2023.
METRO_LIST = "programs-surveys/metro-micro/geographies/reference-files/2023/delineation-files/list1_2023.xlsx"


def get_unpublished_reason(code: str, level: Level, vintage: int) -> str | None:
    """Return why `code` is unpublished for `level` and `vintage`, if that is known without a request."""
    table = get_table_id(code)
    if vintage < _FIRST_VINTAGES.get(table, 0):
        return f"table {table} begins with {_FIRST_VINTAGES[table]}, so {vintage} does not have it."
    if level is BLOCK_GROUP and (get_table_kind(code) != "detailed" or table.startswith(_NO_BLOCK_GROUPS)):
        return f'table {table} is not published for block groups. Use another, or geography = "tract".'
    return None


def get_boundary_path(level: Level, state: str, vintage: int) -> str:
    """Return the path of the cartographic boundaries that cover `state`. Counties and ZCTAs are in national files."""
    if level is ZCTA:  # ZCTAs change only with a census, and the 2020 ACS still has those of 2010.
        year, name = (2020, "us_zcta520") if vintage > 2020 else (2019, "us_zcta510")
        return _get_cartographic_path(year, name)
    extent = "us" if level is COUNTY else state
    if vintage == 2009 and level is not COUNTY:
        return f"geo/tiger/PREVGENZ/tr/tr00shp/tr{state}_d00_shp.zip"
    if vintage <= 2010:
        return f"geo/tiger/GENZ2010/gz_2010_{extent}_{level.summary_level}_00_500k.zip"
    if vintage <= 2012:  # These two years have only the full TIGER/Line files.
        return f"geo/tiger/TIGER{vintage}/{level.file_name.upper()}/tl_{vintage}_{extent}_{level.file_name}.zip"
    return _get_cartographic_path(vintage, f"{extent}_{level.file_name}")


def get_county_path(vintage: int) -> str:
    """Return the path of the national file of named counties that is nearest to `vintage`."""
    return get_boundary_path(COUNTY, "us", max(vintage, 2014))


def get_place_path(state: str, vintage: int) -> str:
    return _get_cartographic_path(max(vintage, 2014), f"{state}_place")


def get_urban_area_path(vintage: int) -> str:
    """Return the path of the urban areas from the same census as the tracts of `vintage`; for 2009, from 2010."""
    year, name = (2020, "us_ua20_corrected") if vintage >= 2020 else (max(vintage, 2013), "us_ua10")
    return _get_cartographic_path(year, name)


def get_population_centers_path(vintage: int) -> str | None:
    """Return the path of the block groups' centers of population for the tracts of `vintage`; None before 2010."""
    year = vintage // 10 * 10
    return f"geo/docs/reference/cenpop{year}/blkgrp/CenPop{year}_Mean_BG.txt" if year >= 2010 else None


def get_summary_file_path(table: str, vintage: int) -> str | None:
    """Return the path of the national file of a detailed `table`, or None before 2018."""
    layout = "table-based-SF/data" if vintage >= 2021 else "prototype"
    path = f"programs-surveys/acs/summary_file/{vintage}/{layout}/5YRData/acsdt5y{vintage}-{table.lower()}.dat"
    return path if vintage >= 2018 else None


def _get_cartographic_path(vintage: int, name: str) -> str:
    return f"geo/tiger/GENZ{vintage}/{'shp/' if vintage >= 2014 else ''}cb_{vintage}_{name}_500k.zip"
