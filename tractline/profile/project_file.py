"""Choose a profile's vintages and variables, and format its project file."""

import json
import re
import textwrap
import unicodedata
from collections.abc import Sequence
from datetime import date

from tractline.census import geography
from tractline.census.client import CensusClient
from tractline.census.dollars import PRICE_INDEX
from tractline.census.downloads import NotFoundError
from tractline.census.geography import COUNTY, PLACE, TRACT
from tractline.cleaning.region import EmptyRegionError, RegionResolver
from tractline.config.regions import Region
from tractline.config.variables import Scope, UnpublishedError
from tractline.errors import TractlineError
from tractline.methods.change import SURVEY_YEARS
from tractline.profile.places import Place

VARIABLES = tuple(
    """total_population pop_density median_age pct_under_18 pct_65_plus pct_white pct_black pct_asian pct_hispanic
    pct_foreign_born pct_limited_english pct_college pct_no_high_school median_income per_capita_income pct_poverty
    pct_unemployed pct_uninsured pct_broadband housing_units pct_vacant pct_renter median_value median_rent
    pct_rent_burdened""".split()  # noqa: SIM905
)
_GROUPS = ("white", "black", "asian", "hispanic")
#: A region's name holds 63 characters, which include the suffix of a city's totals.
_MAX_NAME_LENGTH = 57


def find_latest_vintage(place: Place, client: CensusClient) -> int:
    """Return the latest vintage whose estimates and boundaries are both published."""
    state = place.states[0]
    for year in range(date.today().year - 1, geography.LATEST_KNOWN_VINTAGE, -1):
        try:
            client.downloads.fetch_file_size(geography.get_boundary_path(TRACT, state, year))
            if client.downloads.api_key:
                client.fetch_estimates(COUNTY, [state], year, [])
            else:
                client.downloads.fetch_file_size(str(geography.get_summary_file_path("B01003", year)))
        except NotFoundError:
            continue
        return year
    return geography.LATEST_KNOWN_VINTAGE


def select_vintages(place: Place, latest: int, client: CensusClient) -> tuple[list[int], list[str]]:
    """Return `latest` and the vintage five years before, and a note if the earlier one is unavailable."""
    if reason := _get_unavailable_reason(place, latest, client):
        raise TractlineError(f"there is no profile for {latest}, because {reason}.")
    # Vintages this far apart share no respondents.
    earlier = latest - SURVEY_YEARS
    if reason := _get_unavailable_reason(place, earlier, client):
        return [latest], [f"There is no comparison with {earlier}, because {reason}."]
    return [earlier, latest], []


def _get_unavailable_reason(place: Place, vintage: int, client: CensusClient) -> str | None:
    first_vintage = PLACE.since if place.key == "place" else geography.FIRST_ACS_VINTAGE
    if vintage < first_vintage:
        return f"its data begin with {first_vintage}"
    if not (client.downloads.api_key or geography.get_summary_file_path("", vintage)):
        return "vintages before 2018 need CENSUS_API_KEY"
    if place.key == "place" and place.code not in client.fetch_names(PLACE, place.states[0], vintage).index:
        return f"that vintage has no {place.name}"
    return None


def list_variables(vintages: Sequence[int]) -> list[str]:
    """Return the `VARIABLES` that are published in all of `vintages`."""
    scope, names = Scope({}, min(vintages), (), TRACT, {}), []
    for name in VARIABLES:
        try:
            scope.resolve_name(name)
        except UnpublishedError:
            continue
        names.append(name)
    return names


def select_assign_rule(place: Place, vintages: Sequence[int], client: CensusClient) -> str:
    """Return "intersects" for a city that contains the interior points of fewer than two tracts, and else "point"."""
    if place.key == "place":
        for vintage in vintages:
            resolver = RegionResolver(Region(place=place.code), vintage, client)
            try:
                if len(resolver.list_members()) < 2:
                    return "intersects"
            except EmptyRegionError:
                return "intersects"
    return "point"


def get_region_name(place: Place) -> str:
    """Return the name of the region of tracts, such as `bronx_county_ny`."""
    letters = unicodedata.normalize("NFKD", place.name).encode("ascii", "ignore").decode().lower()
    return "_".join(re.findall(r"[a-z0-9]+", letters.replace("'", "")))[:_MAX_NAME_LENGTH]


def get_totals_region_name(place: Place) -> str:
    """Return the name of the region whose totals are the figures of `place`."""
    return get_region_name(place) + ("_total" if place.key == "place" else "")


def format_project_file(place: Place, vintages: Sequence[int], assign: str = "point") -> str:
    name = get_region_name(place)
    include = textwrap.indent(textwrap.fill(json.dumps(list_variables(vintages))[1:-1] + ",", 110), "  ")
    lines = [
        f'# A profile of {place.name}. Edit it, then run "tractline run".',
        "",
        "# Five-year ACS releases, by their last year.",
        f"vintages = {list(vintages)}",
    ]
    if set(vintages) <= PRICE_INDEX.keys():
        lines += ["", "# All money is in this year's dollars.", f"dollars = {max(vintages)}"]
    lines += ["", '# "tractline variables WORDS" finds more.', f"include = [\n{include}\n]"]
    code = json.dumps([place.code] if place.key == "counties" else place.code)
    lines += ["", f"[regions.{name}]", f"{place.key} = {code}  # {place.name}"]
    if assign != "point":
        lines.append(f'assign = "{assign}"  # every tract that it touches, since few lie inside it')
    if place.key == "place":
        lines += ["", "# Tracts cross city limits, so the city's figures come from the Bureau's own row for it."]
        lines += [f"[regions.{get_totals_region_name(place)}]", f"place = {code}", 'geography = "place"']
    lines += ["", "[segregation]", f"groups = {json.dumps(_GROUPS)}"]
    if place.key == "place":
        lines.append(f'regions = ["{name}"]')
    return "\n".join(lines) + "\n"
