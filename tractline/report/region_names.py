"""The display name of a region, and the source of its data."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from tractline.census.states import STATE_ABBREVIATIONS, STATE_NAMES
from tractline.config.areas import COUNTY_SET
from tractline.report.formatting import capitalize_text, format_list
from tractline.report.records import list_distinct
from tractline.report.results import Results

#: The keys of a region that name its extent, each with the words that follow the name.
_EXTENT_SUFFIXES = {"place": "", "metro": " metro area", "urban_area": " urban area"}
_MAX_LISTED_COUNTIES = 6
_MAX_LISTED_VINTAGES = 4


def format_region_key(region: str) -> str:
    """Format a region's key in title case. A word with no vowel is an abbreviation: `nyc_bronx` is `NYC Bronx`."""
    words = region.replace("_", " ").split() or [region]
    if len(words) > 1 and words[-1].upper() in STATE_ABBREVIATIONS.values():
        return f"{format_region_key('_'.join(words[:-1]))}, {words[-1].upper()}"
    return " ".join(capitalize_text(word) if re.search("[^b-df-hj-np-tv-z]", word) else word.upper() for word in words)


def get_region_name(results: Results) -> str:
    """Return the city, metro area, county or state that a pulled region names, and otherwise its formatted key."""
    settings = record.settings if (record := results.lineage.assets.get("area")) else {}
    if settings.get("geography") == "place" and len(results.tracts) == 1 and results.tracts["name"].notna().all():
        return str(results.tracts["name"].iloc[0])
    for key, suffix in _EXTENT_SUFFIXES.items():
        if (name := settings.get(key)) and not name.isdigit():
            return capitalize_text(name) + suffix
    if len(settings.get("counties", ())) == 1:
        names = list_distinct(results.rows.list_records("areas", area_set=COUNTY_SET), "name")
        if names:
            return str(names[0])
    states = settings.get("state") or settings.get("states") or []
    if len(states) == 1 and settings.keys().isdisjoint([*_EXTENT_SUFFIXES, "counties", "within"]):
        return STATE_NAMES[states[0]]
    return format_region_key(results.lineage.region)


def get_region_names(regions: Mapping[str, Results]) -> dict[str, str]:
    """Return the name of each of `regions` by its key. A name that several share is followed by the key."""
    names = {region: get_region_name(results) for region, results in regions.items()}
    counts = Counter(names.values())
    return {key: name if counts[name] == 1 else f"{name} ({format_region_key(key)})" for key, name in names.items()}


def describe_counties(results: Results) -> str:
    """Return the names of the region's counties if there are few, and otherwise an empty string."""
    count = len(results.rows.list_records("areas", area_set=COUNTY_SET))
    if not 1 < count <= _MAX_LISTED_COUNTIES or len(names := sorted(results.county_names.values())) < count:
        return ""
    if all(name.endswith(" County") for name in names):
        return f"In {format_list(name.removesuffix(' County') for name in names)} counties"
    return f"In {format_list(names)}"


def describe_source(results: Results, vintages: Sequence[int]) -> str:
    if "acs" not in results.lineage.assets:
        return f"The project's own files, {format_vintages(vintages)}"
    periods = format_list(f"{vintage - 4} to {vintage}" for vintage in vintages)
    if len(vintages) > _MAX_LISTED_VINTAGES:
        periods = f"five-year estimates, {format_vintages(vintages)}"
    return f"U.S. Census Bureau, American Community Survey, {periods}"


def format_vintages(vintages: Sequence[int]) -> str:
    if len(vintages) > _MAX_LISTED_VINTAGES:
        return f"{len(vintages)} vintages from {vintages[0]} to {vintages[-1]}"
    return format_list(vintages)
