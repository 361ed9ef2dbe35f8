"""Resolve a name to one state, county, city or metro area."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from tractline.census.client import CensusClient
from tractline.census.county_changes import CHANGED_COUNTIES
from tractline.census.geography import COUNTY, LATEST_KNOWN_VINTAGE, PLACE
from tractline.census.names import list_area_matches, list_county_matches, split_state
from tractline.census.states import STATE_ABBREVIATIONS, STATE_NAMES, find_state, normalize_name
from tractline.errors import TractlineError, suggest_name

_METRO_SUFFIX = re.compile(r" (metro(politan)?|micro(politan)?)( statistical)?( area)?(?=,|$)", re.IGNORECASE)
_MAX_CANDIDATES = 30
_EXAMPLES = '"Bronx, NY", "Dover, DE", "Chicago metro area" or "Delaware"'


@dataclass(frozen=True)
class Place:
    """An area that can be profiled.

    Attributes:
        key: The key of a region that takes `code`.
        name: The full name, which `find_place` accepts.
        states: The codes of the states that it lies in.
    """

    key: Literal["state", "counties", "place", "metro"]
    code: str
    name: str
    states: tuple[str, ...]


def find_place(text: str, client: CensusClient) -> Place:
    """Return the one area named `text`. Raise, with the candidates, if there are several.

    A state's name alone is the state. A metro area matches if `text` says so, or if no county or city does.
    """
    text = " ".join(text.split())
    if not normalize_name(text) or (text.isdigit() and len(text) != PLACE.length):
        # Five digits could be a county, a metro area or a ZIP code.
        raise TractlineError(f'"{text}" is not a name, or the seven-digit code of a city. Write it like {_EXAMPLES}.')
    if state := find_state(text):
        return Place("state", state, STATE_NAMES[state], (state,))
    name, state = (text, text[:2]) if text.isdigit() else split_state(text)
    if _METRO_SUFFIX.search(text):
        candidates, known = _match_metro_areas(_METRO_SUFFIX.sub("", text), client), []
    else:
        counties, county_names = _match_counties(text, state, client)
        cities, city_names = _match_cities(name, state if state in STATE_NAMES else None, client)
        # An independent city is listed both as a county and as a place.
        candidates = counties + [city for city in cities if city.name not in {county.name for county in counties}]
        known = [*county_names, *city_names]
        if len(candidates) != 1 and not text.isdigit():
            candidates += _match_metro_areas(text, client)
    if not candidates:
        hint = suggest_name(text, known) or f" Write it like {_EXAMPLES}."
        raise TractlineError(f'no state, county, city or metro area is named "{text}".{hint}')
    if len(candidates) > 1:
        raise TractlineError(f'"{text}" is ambiguous. Write one of these:\n{_format_candidates(candidates)}')
    return candidates[0]


def _match_counties(text: str, state: str | None, client: CensusClient) -> tuple[list[Place], list[str]]:
    """Return the counties that match `text`, and the names of all those of `state`, or of the nation."""
    # Connecticut's former counties are still in common use.
    names = {code: name for code, name in CHANGED_COUNTIES.items() if code.startswith("090")}
    names |= client.fetch_names(COUNTY, "us", LATEST_KNOWN_VINTAGE)["full_name"].to_dict()
    names = {code: name for code, name in names.items() if code[:2] in STATE_NAMES and state in (None, code[:2])}
    matches = [_build_place("counties", code, names[code]) for code in list_county_matches(text, names)]
    return matches, [_qualify_name(name, code) for code, name in names.items()]


def _match_cities(name: str, state: str | None, client: CensusClient) -> tuple[list[Place], list[str]]:
    """Return the Bureau's places that match `name`, and the names of all those of `state`, or of the nation."""
    rows = client.fetch_names(PLACE, state or "us", LATEST_KNOWN_VINTAGE)
    rows = rows[rows.index.str[:2].isin(STATE_NAMES)]
    names = {code: _qualify_name(short_name, code) for code, short_name in rows["name"].items()}
    is_exact = rows.map(normalize_name).eq(normalize_name(name)).any(axis=1) | (rows.index == name)
    codes = list(rows.index[is_exact])
    if not (codes or name.isdigit()):
        codes = list_area_matches(name, names)
    return [_build_place("place", code, rows.at[code, "full_name"]) for code in codes], list(names.values())


def _match_metro_areas(text: str, client: CensusClient) -> list[Place]:
    table = client.fetch_metro_counties()
    names = dict(zip(table["code"], table["name"], strict=True))
    matches = []
    for code in list_area_matches(text, names):
        states = sorted(set(table.loc[table["code"] == code, "county"].str[:2]))
        matches.append(Place("metro", code, f"{names[code]} metro area", tuple(states)))
    return matches


def _build_place(key: Literal["counties", "place"], code: str, name: str) -> Place:
    return Place(key, code, _qualify_name(name, code), (code[:2],))


def _qualify_name(name: str, code: str) -> str:
    return f"{name}, {STATE_ABBREVIATIONS[code[:2]]}"


def _format_candidates(candidates: list[Place]) -> str:
    """Return one line for each candidate, with an argument that selects it: its name, or its code if that repeats."""
    counts = Counter(normalize_name(place.name) for place in candidates)
    lines = [
        f'  "{place.name}"' if counts[normalize_name(place.name)] == 1 else f"  {place.code}  ({place.name})"
        for place in candidates
    ]
    if len(lines) > _MAX_CANDIDATES:
        lines[_MAX_CANDIDATES:] = [f"  and {len(lines) - _MAX_CANDIDATES} more. Add the state, after a comma."]
    return "\n".join(lines)
