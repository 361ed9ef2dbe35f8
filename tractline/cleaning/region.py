"""Resolve a region to the GEOIDs of its ACS rows in one vintage."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import geopandas as gpd
import pandas as pd
import shapely

from tractline.census.client import CensusClient
from tractline.census.county_changes import (
    BEDFORD_CITY,
    BEDFORD_COUNTY,
    CHANGED_COUNTIES,
    RENAMED_COUNTIES,
)
from tractline.census.geography import COUNTY, ZCTA, get_county_path, get_place_path, get_urban_area_path
from tractline.census.names import find_area, find_county, parse_states, split_state
from tractline.census.states import STATE_ABBREVIATIONS, STATE_NAMES
from tractline.config.regions import Region
from tractline.errors import TractlineError, format_examples


class EmptyRegionError(TractlineError):
    """No row lies in the region's polygon."""


@dataclass
class RegionResolver:
    """Finds a region's members: the GEOIDs of whole states, of whole counties, or of single rows."""

    region: Region
    vintage: int
    client: CensusClient
    notes: list[str] = field(default_factory=list)

    def list_members(self, within: shapely.Geometry | None = None) -> list[str]:
        """Return the sorted members. `within` is the polygon in the file that the region's `within` names."""
        region, states = self.region, self.region.state_codes
        if region.counties or region.metro:
            codes = self._find_metro_counties(region.metro) if region.metro else self._find_county_codes()
            if region.level.has_county:
                return self._convert_counties(codes)
            within, states = self._dissolve_counties(codes), sorted({code[:2] for code in codes})
        elif region.urban_area:
            areas = self.client.fetch_areas(get_urban_area_path(self.vintage))
            within, name = self._find_area("urban area", region.urban_area, areas)
            states = states or parse_states(name)
        elif region.place:
            [state] = states
            places = self.client.fetch_areas(get_place_path(state, self.vintage))
            suffix = f", {STATE_ABBREVIATIONS[state]}"
            text = region.place if region.place.isdigit() else split_state(region.place)[0] + suffix
            within, _ = self._find_area("place", text, places.assign(name=places["name"] + suffix))
        if region.level is ZCTA and states and not (region.counties or region.metro or region.place):
            # ZCTAs are in one national file, with no state codes.
            counties = self.client.fetch_areas(get_county_path(self.vintage))
            boundary = counties.geometry[counties["geoid"].str[:2].isin(states)].make_valid().union_all()
            within = boundary if within is None else within & boundary
        if within is None:
            return sorted(states)
        return sorted(self._select_rows(within, states or self._find_states(within), region.assign))

    def _dissolve_counties(self, codes: Iterable[str]) -> shapely.Geometry:
        """Return the union of the counties `codes`. One that this vintage lacks comes from the file of 2014 or 2022."""
        remaining, geometries = set(codes), []
        if BEDFORD_COUNTY in remaining:  # The county's boundary in these files includes the city.
            remaining.discard(BEDFORD_CITY)
        for year in (self.vintage, 2014, 2022):
            counties = self.client.fetch_areas(get_county_path(year))
            geometries += counties.geometry[counties["geoid"].isin(remaining)].make_valid().tolist()
            remaining.difference_update(counties["geoid"])
            if not remaining & CHANGED_COUNTIES.keys():
                break
        if remaining:
            raise TractlineError(f"{self.vintage} has no county {min(remaining)}. Check its code, or write its name.")
        return shapely.union_all(geometries)

    def _find_county_codes(self) -> list[str]:
        states, codes = self.region.state_codes, []
        for text in self.region.counties or ():
            name, state = split_state(text)
            if name.isdigit():
                codes.append(name if state else states[0] + name.zfill(3))
            else:
                names: dict[str, str] = {}
                for candidate in [state] if state else states:
                    names |= self.client.fetch_counties(candidate, self.vintage)
                former = {code: county for code, county in CHANGED_COUNTIES.items() if code[:2] in states}
                codes.append(find_county(text, former | names))
        if unused := [STATE_NAMES[state] for state in states if not any(code[:2] == state for code in codes)]:
            raise TractlineError(f"none of the counties is in {format_examples(unused)}. Add one, or drop the state.")
        return codes

    def _find_metro_counties(self, text: str) -> list[str]:
        table = self.client.fetch_metro_counties()
        if self.region.state_codes:
            table = table[table["county"].str[:2].isin(self.region.state_codes)]
        names = dict(zip(table["code"], table["name"], strict=True))
        code = find_area("metro area", text, names)
        counties = table.loc[table["code"] == code, "county"].tolist()
        self.notes.append(f"The metro area is {names[code]} ({code}), with its counties as drawn in 2023.")
        if BEDFORD_COUNTY in counties and BEDFORD_CITY in self.client.fetch_counties("51", self.vintage):
            counties.append(BEDFORD_CITY)
        return counties

    def _convert_counties(self, codes: Iterable[str]) -> list[str]:
        """Return the members that cover the counties `codes` in this vintage."""
        members, renames = [], RENAMED_COUNTIES | {new: old for old, new in RENAMED_COUNTIES.items()}
        for code in codes:
            if code not in CHANGED_COUNTIES or code in self.client.fetch_counties(code[:2], self.vintage):
                members.append(code)
            elif code in renames:
                members.append(renames[code])
                self.notes.append(
                    f"{CHANGED_COUNTIES[code]} is called {CHANGED_COUNTIES[renames[code]]} in {self.vintage}."
                )
            elif code in (BEDFORD_CITY, BEDFORD_COUNTY):
                raise TractlineError(f'in {self.vintage} Bedford city is part of its county. Write "Bedford County".')
            else:
                members += self._select_replaced_county(code)
        return sorted(set(members))

    def _select_replaced_county(self, code: str) -> list[str]:
        """Return the rows inside the county `code`, which this vintage lacks.

        Valdez-Cordova (02261) and Connecticut's counties (090xx) are in the county file of 2014, and their successors
        in that of 2022. The tracts did not move, so either boundary selects them.
        """
        if self.region.level is COUNTY:
            names = [f'"{name}"' for name in self.client.fetch_counties(code[:2], self.vintage).values()]
            hint = f"In a separate region, write some of {format_examples(names, 9)}."
            raise TractlineError(f"{self.vintage} has no {CHANGED_COUNTIES[code]}. {hint}")
        boundaries = self.client.fetch_areas(get_county_path(2014 if code.startswith(("02261", "090")) else 2022))
        self.notes.append(f"{self.vintage} has no {CHANGED_COUNTIES[code]}, so the rows inside its boundary are used.")
        return self._select_rows(boundaries.geometry[boundaries["geoid"] == code].union_all(), [code[:2]], "point")

    def _find_area(self, kind: str, text: str, areas: gpd.GeoDataFrame) -> tuple[shapely.Geometry, str]:
        """Return the boundary and the full name of the row of `areas` that `text` names."""
        states = set(self.region.state_codes)
        known = dict(zip(areas["geoid"], areas["name"], strict=True))
        known = {code: name for code, name in known.items() if not states or states & {*parse_states(name)}}
        code = find_area(kind, text, known)
        self.notes.append(f"The {kind} is {known[code]} ({code}).")
        return areas.geometry[areas["geoid"] == code].make_valid().union_all(), known[code]

    def _find_states(self, shape: shapely.Geometry) -> list[str]:
        counties = self.client.fetch_areas(get_county_path(self.vintage))
        geoids = counties["geoid"].iloc[counties.sindex.query(shape, "intersects")]
        states = sorted(set(geoids.str[:2]) & STATE_NAMES.keys())
        if not states:
            raise TractlineError("the polygon of within lies outside the United States. Check its coordinate system.")
        return states

    def _select_rows(self, shape: shapely.Geometry, states: Iterable[str], rule: str) -> list[str]:
        """Return the GEOIDs whose interior point (`rule` is "point") or whole boundary intersects `shape`."""
        boundaries = self.client.fetch_boundaries(self.region.level, states, self.vintage)
        candidates = boundaries.set_index("geoid").geometry.iloc[boundaries.sindex.query(shape)].make_valid()
        if rule == "point":
            candidates = candidates.representative_point()
        shapely.prepare(shape)
        members = candidates.index[shapely.intersects(shape, candidates.to_numpy())].tolist()
        if not members:
            hint = ' It may be smaller than one; try assign = "intersects".' if rule == "point" else ""
            raise EmptyRegionError(f"no {self.region.geography} lies in the region.{hint}")
        return members


def find_containing_area(geometry: gpd.GeoSeries, areas: gpd.GeoDataFrame) -> pd.Series:
    """Return the name of the area that contains each row's interior point, or null if none does."""
    area, row = geometry.representative_point().sindex.query(areas.geometry, "intersects")
    names = pd.Series(areas["name"].to_numpy()[area], index=geometry.index[row], dtype="str")
    return names[~names.index.duplicated()].reindex(geometry.index)
