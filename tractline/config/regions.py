"""The `[regions.<name>]` sections: the sources of a region's rows and geometries."""

from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import BeforeValidator, model_validator

from tractline.census.geography import LEVELS, ZCTA, Level
from tractline.census.names import split_state
from tractline.census.states import STATE_NAMES, parse_state_codes
from tractline.config.fields import (
    ConfigValueError,
    CoordinateColumns,
    Section,
    Several,
    make_validator,
    require_choice,
)
from tractline.config.files import FileEntry, FileSource, IdColumns, MissingValues
from tractline.config.variables import Variable
from tractline.config.vintages import Vintages
from tractline.errors import TractlineError

States = Annotated[Several[str], make_validator(parse_state_codes, convert=True)]

#: Mutually exclusive keys that select an area within the states.
_EXTENTS = ("counties", "metro", "urban_area", "place", "within")


def _normalize_geography(name: object) -> object:
    return str(name).lower().replace("_", " ").replace("counties", "county").removesuffix("s")


class Region(Section):
    state: States | None = None
    states: States | None = None
    counties: Several[str] | None = None
    metro: str | None = None
    urban_area: str | None = None
    place: str | None = None
    within: str | None = None
    assign: Annotated[str, require_choice(["point", "intersects"], "rule")] = "point"
    geography: Annotated[str, BeforeValidator(_normalize_geography), require_choice(LEVELS, "geography")] = "tract"
    files: Several[FileEntry] | None = None
    missing_values: MissingValues | None = None
    boundaries: str | None = None
    coordinates: CoordinateColumns | None = None
    id: IdColumns | None = None
    crs: str | None = None
    projection: str | None = None
    vintage_column: str | None = None
    vintages: Vintages | None = None

    @property
    def from_acs(self) -> bool:
        return any(getattr(self, key) for key in ("state", "states", *_EXTENTS))

    @property
    def level(self) -> Level:
        return LEVELS[self.geography]

    @property
    def state_codes(self) -> list[str]:
        """The states that are listed, or else those that the counties or the place name."""
        return self.state or self.states or sorted({state for state in self._named_states if state})

    @property
    def file_patterns(self) -> list[str]:
        """The path or glob of each entry of `files`."""
        return [source.path for source in self.files or ()]

    def list_user_files(self) -> list[str]:
        return [pattern for pattern in (*self.file_patterns, self.boundaries, self.within) if pattern]

    def validate_variables(self, variables: Iterable[Variable]) -> None:
        """Raise if one of `variables` is read from a part of the GEOID that this geography lacks."""
        for variable in variables:
            if variable.origin == "area" and variable.name in ("state", "county") and not self.level.has_county:
                raise TractlineError(self.format_geoid_error(variable.name))

    def format_geoid_error(self, name: str) -> str:
        problem = f'"{name}" is read from GEOIDs of counties, tracts and block groups'
        return f'{problem}, and geography is "{self.geography}". Use a column of your own files instead.'

    @property
    def _named_states(self) -> list[str | None]:
        if self.place and self.place.isdigit():
            return [self.place.zfill(7)[:2] if len(self.place) > 5 else None]
        return [split_state(name)[1] for name in self.counties or filter(None, [self.place])]

    @classmethod
    def get_key_hint(cls, key: str) -> str:
        if key in FileSource.model_fields and key not in ("path", "vintage"):
            return f' Put it in an entry of files, as in files = [{{ path = "a.csv", {key} = ... }}].'
        return super().get_key_hint(key)

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if not self.from_acs and not self.files:
            raise ConfigValueError('a region needs a source. Add state = "TX", or files = ["my_table.csv"].')
        for exclusive_keys in (_EXTENTS, ("state", "states"), ("boundaries", "coordinates")):
            if len(given := [key for key in exclusive_keys if getattr(self, key)]) > 1:
                raise ConfigValueError(f"give either {given[0]} or {given[1]}, not both.", given[1])
        for key in ("coordinates", "vintage_column", "missing_values"):
            if getattr(self, key) and not self.files:
                raise ConfigValueError("this applies to your own table. Add files, or remove it.", key)
        # Places nest in states but not in counties, and ZCTAs in neither.
        crosses_extent = self.level is ZCTA or (not self.level.has_county and (self.counties or self.metro))
        if self.assign != "point" and not (self.urban_area or self.place or self.within or crosses_extent):
            message = "this applies only to urban_area, place and within, and to rows that cross county lines."
            raise ConfigValueError(f"{message} Remove it.", "assign")
        return self

    @model_validator(mode="after")
    def _validate_states(self) -> Self:
        key, listed = "counties" if self.counties else "place", self.state or self.states or []
        for name, state in zip(self.counties or filter(None, [self.place]), self._named_states, strict=True):
            if state and state not in (listed or STATE_NAMES):
                state_names = " or ".join(STATE_NAMES[code] for code in listed) or "any state"
                raise ConfigValueError(f'"{name}" is not in {state_names}.', key)
            if not state and (not listed or (len(listed) > 1 and (name.isdigit() or self.place))):
                example = "48113" if name.isdigit() else f"{name}, TX"
                hint = f'Set one state, or write it like "{example}".'
                raise ConfigValueError(f'"{name}" needs its state. {hint}', key)
        if self.place and len(self.state_codes) > 1:
            raise ConfigValueError("a place lies in one state. List only that one.", "place")
        return self
