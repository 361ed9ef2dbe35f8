"""One client for the Bureau's data: the API if there is a key, and otherwise the summary files."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import groupby

import geopandas as gpd
import pandas as pd

from tractline.census import api, file_host, geography, metadata, summary_files
from tractline.census.boundary_files import apply_county_changes, normalize_boundaries
from tractline.census.codes import get_table_id, get_table_kind
from tractline.census.county_changes import COUNTY_CHANGES_SINCE_2000
from tractline.census.downloads import Downloader, NotFoundError
from tractline.census.geography import BLOCK_GROUP, COUNTY, PLACE, ZCTA, Level
from tractline.census.names import COUNTY_KINDS, PLACE_KINDS, format_geography_name
from tractline.census.puerto_rico import PUERTO_RICO, PUERTO_RICO_ZCTA_PREFIXES, get_puerto_rico_code
from tractline.census.special_values import parse_cell
from tractline.census.states import STATE_NAMES
from tractline.errors import TractlineError, format_examples

#: Above this many counties, one request for the whole state is faster.
_MAX_COUNTY_REQUESTS = 12


class CensusClient:
    def __init__(self, downloads: Downloader) -> None:
        self.downloads = downloads
        self._shapes: dict[str, gpd.GeoDataFrame] = {}
        self._variables: dict[tuple[str, int], dict[str, metadata.VariableLabel]] = {}
        self._fetch_attributes = cache(partial(file_host.fetch_shapefile, downloads, geometry=False))

    def fetch_counties(self, state: str, vintage: int) -> dict[str, str]:
        """Return the full name of each county of `state`, by its five-digit code."""
        if self._should_use_api(vintage):
            names = api.fetch_api_rows(self.downloads, COUNTY, state, [], vintage, [])["NAME"]
            return {geoid: re.split("[,;]", name)[0] for geoid, name in names.items()}
        names = self.fetch_names(COUNTY, state, vintage)["full_name"]
        return names[names.index.str.startswith(state)].to_dict()

    def fetch_names(self, level: Level, state: str, vintage: int) -> pd.DataFrame:
        """Return `name`, and `full_name` with its kind, by GEOID: of all counties, or of the places of `state`."""
        path = geography.get_county_path(vintage) if level is COUNTY else geography.get_place_path(state, vintage)
        rows = self._fetch_attributes(path).set_index("GEOID")
        kinds = rows["LSAD"].map(COUNTY_KINDS if level is COUNTY else PLACE_KINDS).fillna("")
        return pd.DataFrame({"name": rows["NAME"], "full_name": rows.get("NAMELSAD", rows["NAME"] + kinds)})

    @contextmanager
    def tolerate_failure(self, consequence: str) -> Iterator[None]:
        """Run optional downloads with fewer retries. An error becomes a note that starts with `consequence`."""
        policy = self.downloads.retry_policy
        self.downloads.retry_policy = policy.apply_limits(connect_timeout_s=3, attempts=2)
        try:
            yield
        except TractlineError as error:
            self.downloads.notes.append(f'{consequence}, because a download failed ("run --force" retries it): {error}')
        finally:
            self.downloads.retry_policy = policy

    def fetch_population_centers(self, address: str, states: Collection[str]) -> gpd.GeoDataFrame:
        return file_host.fetch_population_centers(self.downloads, address, states)

    def fetch_metro_counties(self) -> pd.DataFrame:
        return file_host.fetch_metro_counties(self.downloads)

    def fetch_areas(self, address: str) -> gpd.GeoDataFrame:
        """Return `geoid`, `name`, `land_km2` and `geometry` from the Bureau's archive at `address`."""
        if address not in self._shapes:
            self._shapes[address] = normalize_boundaries(file_host.fetch_shapefile(self.downloads, address))
        return self._shapes[address]

    def fetch_boundaries(self, level: Level, states: Iterable[str], vintage: int) -> gpd.GeoDataFrame:
        """Return `geoid`, `land_km2` and `geometry` of every row of `states`, or of every ZCTA of the nation."""
        if level is ZCTA:
            return self.fetch_areas(geography.get_boundary_path(level, "us", vintage)).drop(columns="name")
        parts = []
        for state in states:
            part = self.fetch_areas(geography.get_boundary_path(level, state, vintage)).drop(columns="name")
            if vintage == 2009 and level is not COUNTY and any(code[:2] == state for code in COUNTY_CHANGES_SINCE_2000):
                part = apply_county_changes(part, self.fetch_areas(geography.get_boundary_path(COUNTY, state, vintage)))
            parts.append(part[part["geoid"].str.startswith(state)])
        return pd.concat(parts)

    def fetch_variables(self, kind: str, vintage: int) -> dict[str, metadata.VariableLabel]:
        """Return the labels of the tables of `kind`, or {} if the Bureau does not list them."""
        if (kind, vintage) not in self._variables:
            with suppress(NotFoundError):
                self._variables[kind, vintage] = metadata.fetch_labels(self.downloads, kind, vintage)
        return self._variables.setdefault((kind, vintage), {})

    def fetch_estimates(self, level: Level, members: Sequence[str], vintage: int, codes: Sequence[str]) -> pd.DataFrame:
        """Return `NAME`, and an E and an M column for each code, for the GEOIDs that start with one of `members`."""
        parts, fetch_profile_labels = [], partial(self.fetch_variables, "profile", vintage)
        columns = ["NAME", *(code + suffix for code in codes for suffix in "EM")]
        get_state = partial(_get_member_state, level)
        for state, group in groupby(sorted(members, key=get_state), get_state):
            prefixes, published = set(group), list(codes)
            if state == PUERTO_RICO:
                published = [get_puerto_rico_code(code, fetch_profile_labels) for code in codes]
            counties = sorted({prefix[2:5] for prefix in prefixes} - {""}) if level.has_county else []
            rows = self._fetch_rows(level, "" if level is ZCTA else state, counties, vintage, sorted(set(published)))
            self._validate_members(level, prefixes, rows.index, vintage)
            rows = rows[rows.index.isin(prefixes) | rows.index.str[:5].isin(prefixes) | (state in prefixes)]
            numbers = [self._parse_column(rows[code + suffix]) for code in published for suffix in "EM"]
            parts.append(pd.concat([rows["NAME"], *numbers], axis=1, keys=columns))
        table = pd.concat(parts).sort_index()
        if empty := [code for code in codes if table[f"{code}E"].isna().all()]:
            # The API's nulls may be transient. A summary file, whose URL has no field names, stays cached.
            self.downloads.evict_sources(*(f"{code}E" for code in empty))
            problem = f"{empty[0]} is empty in every row, so it is not published at the {level.name} level"
            raise TractlineError(f"{problem} for this region in {vintage}. Use another table or geography.")
        return table

    def _validate_members(self, level: Level, members: Collection[str], geoids: pd.Index, vintage: int) -> None:
        """Raise if a state or county in `members` has no row in `geoids`. Note each absent place or ZCTA."""
        if level.has_county:
            for member in sorted(members):
                if len(member) <= 5 and not geoids.str.startswith(member).any():
                    raise api.build_no_rows_error(member[:2], member[2:], vintage)
        elif absent := sorted({member for member in members if len(member) == level.length}.difference(geoids)):
            problem = f"{vintage} ACS has no row for the {level.name} {format_examples(absent)}"
            if len(absent) == len(members):
                raise TractlineError(f"the {problem}. Use another vintage or geography.")
            self.downloads.notes.append(f"The {problem}.")

    def _parse_column(self, cells: pd.Series) -> pd.Series:
        """Return `cells` as floats. If one is not a number, evict the download that has this column, and raise."""
        try:
            return cells.map({cell: parse_cell(cell) for cell in cells.dropna().unique()}).astype(float)
        except ValueError:
            self.downloads.evict_sources(cells.name, f"-{get_table_id(cells.name).lower()}.dat")
            raise TractlineError(f"the Bureau sent text instead of numbers in {cells.name}. Try again later.") from None

    def _fetch_rows(
        self, level: Level, state: str, counties: list[str], vintage: int, codes: list[str]
    ) -> pd.DataFrame:
        if self._should_use_api(vintage, codes):
            if level is BLOCK_GROUP:  # The API serves block groups only by county.
                counties = counties or [code[2:] for code in self.fetch_counties(state, vintage)]
            elif level is COUNTY or len(counties) > _MAX_COUNTY_REQUESTS:
                counties = []
            return api.fetch_api_rows(self.downloads, level, state, counties, vintage, codes)
        rows = summary_files.fetch_rows(self.downloads, level, state, vintage, codes or ["B01003_001"])
        if level is ZCTA:
            return rows.assign(NAME="ZCTA5 " + rows.index)
        if level is PLACE:
            return rows.assign(NAME=self.fetch_names(PLACE, state, vintage)["full_name"] + f", {STATE_NAMES[state]}")
        try:
            county_names = self.fetch_counties(state, vintage)
        except NotFoundError:
            county_names = {}
        return rows.assign(NAME=[format_geography_name(geoid, county_names, vintage) for geoid in rows.index])

    def _should_use_api(self, vintage: int, codes: Iterable[str] = ()) -> bool:
        is_detailed = all(get_table_kind(code) == "detailed" for code in codes)
        return bool(self.downloads.api_key) or not (is_detailed and geography.get_summary_file_path("", vintage))


def _get_member_state(level: Level, member: str) -> str:
    """Return the state code of `member`. A ZCTA has none, unless it is in Puerto Rico, whose tables differ."""
    if level is ZCTA:
        return PUERTO_RICO if member.startswith(PUERTO_RICO_ZCTA_PREFIXES) else ""
    return member[:2]
