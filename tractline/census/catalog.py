"""Built-in variables, each declared once on detailed tables whose lines mean the same in every vintage."""

from collections.abc import Iterable
from dataclasses import dataclass

from tractline.census.codes import CODE

COUNT_UNITS = ("people", "households", "housing units")
_BOUNDS = {"percent": (0, 100), "year": (1900, 2100), "index": (0, 1)}


@dataclass(frozen=True)
class Indicator:
    """A built-in variable. `definition` is one expression, or one for each range of vintages.

    `label` is its short name in reports. `kind` is set only where it does not follow from `definition`.
    """

    label: str
    definition: str | dict[str, str]
    description: str
    universe: str
    unit: str
    signed: bool = False
    kind: str | None = None

    @property
    def bounds(self) -> tuple[float | None, float | None]:
        """The range of valid values."""
        return (None, None) if self.signed else _BOUNDS.get(self.unit, (0, None))

    @property
    def source(self) -> str:
        if isinstance(self.definition, str):
            return self.definition
        return "; ".join(f"{years}: {expression}" for years, expression in self.definition.items())


def _format_sum(table: str, numbers: Iterable[int]) -> str:
    return " + ".join(f"{table}_{number:03d}" for number in numbers)


def _format_percentage(table: str, part: Iterable[int], whole: Iterable[int] = (1,)) -> str:
    return f"percent({_format_sum(table, part)}, {_format_sum(table, whole)})"


def _make_share(label: str, description: str, universe: str, table: str, *lines: Iterable[int]) -> Indicator:
    """Return a percentage. `lines` holds the numerator's lines, then the denominator's if it is not line 1."""
    return Indicator(label, _format_percentage(table, *lines), description, universe, "percent")


def _make_ice(label: str, description: str, universe: str, privileged: str, deprived: str, total: str) -> Indicator:
    """Return an Index of Concentration at the Extremes (Krieger et al. 2016), which lies between -1 and 1."""
    definition = f"({privileged} - ({deprived})) / {total}"
    description = f"Index of Concentration at the Extremes (ICE): {description}"
    return Indicator(label, definition, description, universe, "index", signed=True)


def _list_paired_lines(first: int, last: int, offset: int) -> list[int]:
    """Return the lines `first` to `last` for men or owners, and those `offset` later for women or renters."""
    return [line + shift for shift in (0, offset) for line in range(first, last + 1)]


def _list_age_lines(under_65: int, from_65: int) -> list[int]:
    """Return one line of each of B23001's 26 sex and age blocks, given its number in men's first blocks."""
    men = [*range(under_65, 73, 7), *range(from_65, 88, 5)]
    return [line + shift for shift in (0, 86) for line in men]


_PEOPLE = "total population"
_ADULTS = "population 25 years and over"
_HOUSEHOLDS = "households"
_UNITS = "housing units"
_OCCUPIED = "occupied housing units"
_RENTED = "renter-occupied housing units paying cash rent"
_POVERTY = "population for whom poverty status is determined"
_WORKERS = "workers 16 years and over"
_COMMUTERS = "workers 16 years and over who did not work from home"
_CIVILIANS = "civilian noninstitutionalized population"
_MOVERS = "population 1 year and over"

_GROUPS = {
    "white": (3, "White", "White alone, not Hispanic or Latino"),
    "black": (4, "Black", "Black or African American alone, not Hispanic or Latino"),
    "native": (5, "American Indian or Alaska Native", "American Indian or Alaska Native alone, not Hispanic or Latino"),
    "asian": (6, "Asian", "Asian alone, not Hispanic or Latino"),
    "pacific_islander": (7, "Pacific Islander", "Native Hawaiian or Pacific Islander alone, not Hispanic or Latino"),
    "other_race": (8, "Other race", "Some other race alone, not Hispanic or Latino"),
    "multiracial": (9, "Multiracial", "Two or more races, not Hispanic or Latino"),
    "hispanic": (12, "Hispanic", "Hispanic or Latino, of any race"),
}

CATALOG = {
    # People
    "total_population": Indicator("Population", "B01003_001", "Residents", _PEOPLE, "people"),
    "pop_density": Indicator(
        "Population density", "total_population / area_km2", "Population density", _PEOPLE, "people per km2"
    ),
    "median_age": Indicator("Median age", "B01002_001", "Median age", _PEOPLE, "years"),
    "pct_under_18": _make_share(
        "Under age 18", "Children, under 18 years of age", _PEOPLE, "B01001", _list_paired_lines(3, 6, 24)
    ),
    "pct_65_plus": _make_share(
        "Age 65 and over", "Older people, 65 years of age and over", _PEOPLE, "B01001", _list_paired_lines(20, 25, 24)
    ),
    "pct_female": _make_share("Female", "Female", _PEOPLE, "B01001", [26]),
    "households": Indicator("Households", "B11001_001", "Households", _HOUSEHOLDS, "households"),
    "pct_living_alone": _make_share("One-person households", "Householder living alone", _HOUSEHOLDS, "B11001", [8]),
    "household_size": Indicator(
        "Average household size", "B25010_001", "Average household size", _OCCUPIED, "people per household"
    ),
    "pct_single_parent": _make_share(
        "Single-parent families",
        "Single parents: the householder has no spouse present",
        "families with own children under 18",
        "B11003",
        [10, 16],
        [3, 10, 16],
    ),
    # Race and ethnicity
    **{
        name: Indicator(
            f"{label} residents", _format_sum("B03002", [line]), f"Race and ethnicity: {description}", _PEOPLE, "people"
        )
        for name, (line, label, description) in _GROUPS.items()
    },
    **{
        f"pct_{name}": _make_share(f"{label} share", f"Race and ethnicity: {description}", _PEOPLE, "B03002", [line])
        for name, (line, label, description) in _GROUPS.items()
    },
    "pct_black_alone": _make_share(
        "Black, including Hispanic", "Race: Black or African American alone, Hispanic or not", _PEOPLE, "B02001", [3]
    ),
    # Nativity and mobility
    "pct_foreign_born": _make_share("Foreign born", "Nativity: foreign born", _PEOPLE, "B05002", [13]),
    "pct_noncitizen": _make_share("Not a US citizen", "Nativity: not a US citizen", _PEOPLE, "B05001", [6]),
    "pct_moved": _make_share(
        "Moved in the past year", "Mobility: moved house in the past year", _MOVERS, "B07003", [7, 10, 13, 16]
    ),
    "pct_moved_in": _make_share(
        "Moved into the county", "Mobility: moved into the county in the past year", _MOVERS, "B07003", [10, 13, 16]
    ),
    "pct_limited_english": _make_share(
        "Limited-English households",
        "Language: limited English, where nobody aged 14 or over speaks it very well",
        _HOUSEHOLDS,
        "C16002",
        [4, 7, 10, 13],
    ),
    # Health
    "pct_uninsured": _make_share(
        "No health insurance", "Uninsured: no health insurance coverage", _CIVILIANS, "B27010", [17, 33, 50, 66]
    ),
    "pct_disability": _make_share(
        "With a disability", "With a disability", _CIVILIANS, "B18101", [*range(4, 20, 3), *range(23, 39, 3)]
    ),
    # Education
    "pct_no_high_school": _make_share(
        "No high school diploma", "Education: no high school diploma", _ADULTS, "B15002", _list_paired_lines(3, 10, 17)
    ),
    "pct_college": _make_share(
        "Bachelor's degree or higher",
        "Education: bachelor's degree or higher",
        _ADULTS,
        "B15002",
        _list_paired_lines(15, 18, 17),
    ),
    "pct_graduate": _make_share(
        "Graduate degree",
        "Education: graduate or professional degree",
        _ADULTS,
        "B15002",
        _list_paired_lines(16, 18, 17),
    ),
    # Income and poverty
    "median_income": Indicator(
        "Median household income", "B19013_001", "Median household income", _HOUSEHOLDS, "dollars"
    ),
    "median_family_income": Indicator(
        "Median family income", "B19113_001", "Median family income", "families", "dollars"
    ),
    "per_capita_income": Indicator(
        "Per capita income", "B19301_001", "Per capita income", _PEOPLE, "dollars", signed=True
    ),
    "income_gini": Indicator(
        "Income inequality (Gini)", "B19083_001", "Gini index of income inequality", _HOUSEHOLDS, "index"
    ),
    "pct_public_assistance": _make_share(
        "Receiving public assistance", "With public assistance income", _HOUSEHOLDS, "B19057", [2]
    ),
    "below_poverty": Indicator(
        "People in poverty", _format_sum("C17002", [2, 3]), "Income below the poverty line", _POVERTY, "people"
    ),
    "households_below_poverty": Indicator(
        "Households in poverty", "B17017_002", "Income below the poverty line", _HOUSEHOLDS, "households"
    ),
    "pct_poverty": _make_share("Poverty rate", "Income below the poverty line", _POVERTY, "C17002", [2, 3]),
    "pct_low_income": _make_share(
        "Under twice the poverty line", "Income below twice the poverty line", _POVERTY, "C17002", range(2, 8)
    ),
    # Concentration at the extremes
    "ice_race": _make_ice(
        "Racial concentration (ICE)",
        "non-Hispanic White minus non-Hispanic Black",
        _PEOPLE,
        "B03002_003",
        "B03002_004",
        "B03002_001",
    ),
    "ice_income": _make_ice(
        "Income concentration (ICE)",
        "incomes from $100,000 minus those under $25,000, in the vintage's own dollars",
        _HOUSEHOLDS,
        _format_sum("B19001", range(14, 18)),
        _format_sum("B19001", range(2, 6)),
        "B19001_001",
    ),
    "ice_race_income": _make_ice(
        "Race and income concentration (ICE)",
        "non-Hispanic White incomes from $100,000 minus Black incomes under $25,000, in the vintage's own dollars",
        _HOUSEHOLDS,
        _format_sum("B19001H", range(14, 18)),
        _format_sum("B19001B", range(2, 6)),
        "B19001_001",
    ),
    # Employment. B23025 begins in 2011, and is the sum of B23001 over sex and age.
    "pct_unemployed": Indicator(
        "Unemployment rate",
        {
            "-2010": _format_percentage("B23001", _list_age_lines(8, 76), _list_age_lines(6, 74)),
            "2011-": _format_percentage("B23025", [5], [3]),
        },
        "Employment: unemployed, the unemployment rate",
        "civilian labor force",
        "percent",
    ),
    "pct_labor_force": Indicator(
        "Labor force participation",
        {"-2010": _format_percentage("B23001", _list_age_lines(4, 74)), "2011-": _format_percentage("B23025", [2])},
        "Employment: in the labor force",
        "population 16 years and over",
        "percent",
    ),
    # Commuting
    "pct_drive_alone": _make_share("Driving to work alone", "Commuting: drove alone", _WORKERS, "B08301", [3]),
    "pct_transit": _make_share(
        "Commuting by transit", "Commuting: public transportation, without taxis", _WORKERS, "B08301", [10]
    ),
    "pct_walk_or_bike": _make_share(
        "Walking or cycling to work", "Commuting: walked or went by bicycle", _WORKERS, "B08301", [18, 19]
    ),
    "pct_work_from_home": _make_share("Working from home", "Commuting: worked from home", _WORKERS, "B08301", [21]),
    "pct_long_commute": _make_share(
        "Commute of an hour or more", "Commuting: 60 minutes or more", _COMMUTERS, "B08303", [12, 13]
    ),
    "pct_no_vehicle": _make_share("Households with no vehicle", "No vehicle available", _OCCUPIED, "B25044", [3, 10]),
    # Housing
    "housing_units": Indicator("Housing units", "B25001_001", "Housing units", _UNITS, "housing units"),
    "pct_vacant": _make_share("Vacant homes", "Vacancy: vacant homes", _UNITS, "B25002", [3]),
    "percent_ooh": _make_share("Owner-occupied homes", "Tenure: owner-occupied homes", _OCCUPIED, "B25003", [2]),
    "pct_renter": _make_share("Renter-occupied homes", "Tenure: renter-occupied homes", _OCCUPIED, "B25003", [3]),
    "pct_detached": _make_share(
        "Detached houses", "Housing type: detached single-family houses", _UNITS, "B25024", [2]
    ),
    "pct_multifamily": _make_share(
        "Homes in buildings of 5+ units",
        "Housing type: in buildings of 5 or more units",
        _UNITS,
        "B25024",
        range(6, 10),
    ),
    "pct_mobile_home": _make_share("Mobile homes", "Housing type: mobile homes", _UNITS, "B25024", [10]),
    "pct_crowded": _make_share(
        "Crowded homes", "More than one occupant per room", _OCCUPIED, "B25014", _list_paired_lines(5, 7, 6)
    ),
    "pct_broadband": _make_share(
        "Households with broadband",
        "Internet: a broadband subscription of any type, including cellular",
        _HOUSEHOLDS,
        "B28002",
        [4],
    ),
    "median_rooms": Indicator("Median rooms", "B25018_001", "Median number of rooms", _UNITS, "rooms"),
    "median_year_built": Indicator(
        "Median year built", "B25037_001", "Median year the structure was built", _OCCUPIED, "year"
    ),
    "median_structure_age": Indicator(
        "Median building age",
        "vintage - 2 - median_year_built",
        "Median age of the structure in the middle of the five survey years",
        _OCCUPIED,
        "years",
        signed=True,
        kind="median",
    ),
    "median_value": Indicator(
        "Median home value", "B25077_001", "Median home value", "owner-occupied housing units", "dollars"
    ),
    "median_rent": Indicator("Median gross rent", "B25064_001", "Median gross rent, a month", _RENTED, "dollars"),
    "pct_rent_burdened": _make_share(
        "Rent-burdened renters",
        "Rent is 30% or more of income",
        f"{_RENTED}, with an income",
        "B25070",
        range(7, 11),
        range(2, 11),
    ),
}

#: Each line that the catalog reads, and whether it is in dollars.
CATALOG_LINES = {code: entry.unit == "dollars" for entry in CATALOG.values() for code in CODE.findall(entry.source)}
