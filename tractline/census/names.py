"""Resolve the name of a county, metro area, urban area or place to its code."""

import re
from collections.abc import Mapping

from tractline.census.states import STATE_ABBREVIATIONS, STATE_NAMES, find_state, normalize_name
from tractline.errors import TractlineError, format_examples, suggest_name

# The Bureau writes the kind of a place in lower case, which tells Denver city from Kansas City.
_AREA_SUFFIX = re.compile(
    r"( \(balance\)| (city|town|village|borough|CDP)| (\w+ )?government| (?i:(metro|urban) area))+$"
)
#: Parts of an official name that common usage omits, as in Boise City, Barnstable Town and Urban Honolulu.
_OPTIONAL_AFFIX = re.compile(r"^Urban | (City|Town)\b")
#: The name suffix for each value of LSAD in the Bureau's county files.
COUNTY_KINDS = {
    "03": " City and Borough",
    "04": " Borough",
    "05": " Census Area",
    "06": " County",
    "12": " Municipality",
    "13": " Municipio",
    "15": " Parish",
    "25": " city",
    "PL": " Planning Region",
}
#: The name suffix for the common values of LSAD in the Bureau's place files.
PLACE_KINDS = {
    "21": " borough",
    "25": " city",
    "37": " municipality",
    "43": " town",
    "47": " village",
    "53": " city and borough",
    "55": " comunidad",
    "57": " CDP",
    "62": " zona urbana",
}
_COUNTY_SUFFIX = re.compile(f"({'|'.join(COUNTY_KINDS.values())})$")


def split_state(text: str) -> tuple[str, str | None]:
    """Split `Cook, IL` into `Cook` and the code of Illinois. A five-digit code starts with its state."""
    if text.isdigit():
        return (text.zfill(5), text.zfill(5)[:2]) if len(text) > 3 else (text, None)
    name, comma, rest = text.rpartition(",")
    state = find_state(rest) or find_state(rest.partition("-")[0])
    return (name.strip(), state) if comma and state else (text, None)


def find_county(text: str, names: Mapping[str, str]) -> str:
    """Return the five-digit code of the county named `text`. `names` has full county names by code."""
    if matches := list_county_matches(text, names):
        choices = {code: f"{names[code]}, {STATE_ABBREVIATIONS[code[:2]]}" for code in matches}
        return _get_only_match(text, matches, choices)
    name, state = split_state(text)
    known = [full for code, full in names.items() if state in (None, code[:2])]
    if not _COUNTY_SUFFIX.search(name.title()):
        known = [_COUNTY_SUFFIX.sub("", full) for full in known]
    raise TractlineError(f'unknown county "{text}".{suggest_name(name, known)}')


def list_county_matches(text: str, names: Mapping[str, str]) -> list[str]:
    """Return the codes of the counties whose full name in `names` is `text`, or else whose name without its kind is."""
    name, state = split_state(text)
    names = {code: full for code, full in names.items() if state in (None, code[:2])}
    short = {code: _COUNTY_SUFFIX.sub("", full) for code, full in names.items()}
    for forms in (names, short):
        if matches := [code for code, form in forms.items() if normalize_name(form) == normalize_name(name)]:
            return matches
    return []


def find_area(kind: str, text: str, names: Mapping[str, str]) -> str:
    """Return the code of the area named `text`. Any city in a name such as `Dallas-Fort Worth, TX` matches."""
    if text.isdigit():
        if matches := [code for code in names if code.endswith(text.zfill(5))]:
            return _get_only_match(text, matches, names)
        raise TractlineError(f"no {kind} has the code {text}.")
    if matches := list_area_matches(text, names):
        return _get_only_match(text, matches, names)
    name, state = split_state(text)
    stems = _get_stems(names, state)
    cities = [city.strip() for stem in stems.values() for city in re.split("[-/]+", stem)]
    raise TractlineError(f'unknown {kind} "{text}".{suggest_name(name, [*stems.values(), *cities])}')


def list_area_matches(text: str, names: Mapping[str, str]) -> list[str]:
    """Return the codes of the areas that match `text` most closely. Each of `names` ends with its states."""
    if matches := [code for code, name in names.items() if normalize_name(name) == normalize_name(text)]:
        return matches
    name, state = split_state(text)
    stems = _get_stems(names, state)
    parts = _parse_cities(name)
    # "Salem, NC" is not Winston-Salem, but "Portland" alone could be any of several.
    exact = [code for code, stem in stems.items() if state and parts == _parse_cities(stem)]
    partial = [code for code, stem in stems.items() if parts <= _parse_cities(stem)]
    shortened = [code for code, stem in stems.items() if parts <= _parse_cities(_OPTIONAL_AFFIX.sub("", stem))]
    return exact or partial or shortened


def parse_states(name: str) -> list[str]:
    """Return the codes of the states at the end of a name such as `Chicago, IL--IN`."""
    return [state for word in re.findall(r"[A-Z]{2}", name.rpartition(",")[2]) if (state := find_state(word))]


def format_geography_name(geoid: str, county_names: Mapping[str, str], vintage: int) -> str:
    """Return the name that the API gives to a county, tract or block group."""
    parts = [county_names.get(geoid[:5], f"County {geoid[2:5]}"), STATE_NAMES[geoid[:2]]]
    if len(geoid) > 5:
        parts.insert(0, f"Census Tract {int(geoid[5:9])}.{geoid[9:11]}".removesuffix(".00"))
    if len(geoid) > 11:
        parts.insert(0, f"Block Group {geoid[11]}")
    return ("; " if vintage >= 2022 and len(geoid) > 5 else ", ").join(parts)


def _get_stems(names: Mapping[str, str], state: str | None) -> dict[str, str]:
    """Return the `names` that are in `state`, or all if that is None, without their states."""
    return {code: full.rpartition(", ")[0] for code, full in names.items() if not state or state in parse_states(full)}


def _parse_cities(name: str) -> set[str]:
    return {normalize_name(_AREA_SUFFIX.sub("", city)) for city in re.split("[-/]+", name)}


def _get_only_match(text: str, matches: list[str], names: Mapping[str, str]) -> str:
    if len(matches) > 1:
        choices = format_examples((f'"{names[code]}" ({code})' for code in matches), 12)
        raise TractlineError(f'"{text}" is ambiguous. Write the name or the code of one of these: {choices}.')
    return matches[0]
