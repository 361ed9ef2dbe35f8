"""The project file's root schema: its top-level keys, its partitions, and the variables that each needs."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from tractline.census.catalog import CATALOG, CATALOG_LINES, COUNT_UNITS
from tractline.census.codes import get_table_kind, strip_code_suffix
from tractline.census.dollars import PRICE_INDEX, get_price_factor
from tractline.census.geography import FIRST_ACS_VINTAGE
from tractline.config.analyses import Analysis
from tractline.config.areas import AreaSettings
from tractline.config.change import BlockSettings, Panel, PanelSettings, SpaceTimeSettings, TransitionSettings
from tractline.config.clusters import ClusterSettings
from tractline.config.composites import CompositeSettings, validate_composites
from tractline.config.describe import DescriptionSettings
from tractline.config.events import EventSettings, validate_events
from tractline.config.fields import (
    ConfigValueError,
    Definitions,
    Named,
    Point,
    Positive,
    Section,
    Several,
    Vintage,
    locate_errors,
)
from tractline.config.labels import Labels
from tractline.config.models import ModelSettings
from tractline.config.panel_models import PanelModelSettings
from tractline.config.references import validate_references
from tractline.config.regions import Region
from tractline.config.segregation import SegregationSections
from tractline.config.variables import (
    AREAS,
    EVERY_VINTAGE,
    GeneratedVariable,
    NotForVintageError,
    Scope,
    UnpublishedError,
    Variable,
    list_definition_names,
)
from tractline.config.vintages import Schedule, Vintages
from tractline.config.weights import WeightsSettings
from tractline.errors import TractlineError, prefix_errors

ALL_VINTAGES = 0
PROJECT_FILE = "tractline.toml"
#: Columns of `tracts` that no variable may replace.
RESERVED_NAMES = ("region", "vintage", "geoid", "name", "area_km2", "geometry")
_SHARE_NAME_PATTERN = re.compile(r"(?i)^pct|(^|[\W_])(pct|percent|share|prop|fraction)([\W_]|$)|%")


class Partition(NamedTuple):
    region: str
    #: ALL_VINTAGES for the steps that read all of the region's.
    vintage: int

    def __str__(self) -> str:
        return f"{self.region} {self.vintage or 'over time'}"


def _check_counts(key: str, variables: Iterable[Variable]) -> Iterator[str]:
    """Raise for a catalog variable that is not a count, and yield a note for each user column named like a share."""
    for variable in variables:
        name, indicator = variable.name, variable.indicator
        if indicator and indicator.unit not in COUNT_UNITS:
            raise TractlineError(f'"{name}" is in {indicator.unit}, and groups are counts, such as "white".')
        if variable.origin == "column" and _SHARE_NAME_PATTERN.search(name):
            yield f'{key} takes counts. If "{name}" is a share, multiply it by its total.'


class ProjectConfig(Section):
    """The validated contents of the project file."""

    vintages: Vintages | None = None
    schedule: Schedule | None = None
    report: Literal[True, False, "standalone"] = True
    survey_error: bool = True
    dollars: Vintage | None = None
    money: Several[str] | None = None
    price_index: dict[Vintage, Positive] = {}
    include: Several[str] | None = None
    regions: Annotated[Named[Region], Field(min_length=1)]
    variables: Definitions = {}
    labels: Labels = {}
    events: Named[EventSettings] = {}
    points: Named[Point] = {}
    weights: Named[WeightsSettings] = {}
    composites: Named[CompositeSettings] = {}
    describe: Named[DescriptionSettings] = {}
    segregation: SegregationSections = {}
    models: Named[ModelSettings] = {}
    clusters: Named[ClusterSettings] = {}
    areas: Named[AreaSettings] = {}
    panel: Panel = PanelSettings()
    space_time: Named[SpaceTimeSettings] = {}
    transitions: Named[TransitionSettings] = {}
    panel_models: Named[PanelModelSettings] = {}

    @property
    def partitions(self) -> list[Partition]:
        return [Partition(region, vintage) for region in self.regions for vintage in self.list_vintages(region)]

    def list_vintages(self, region: str) -> list[int]:
        """Return the sorted vintages of `region`: its `vintages`, or else the project's."""
        return sorted(self.regions[region].vintages or self.vintages or ())

    def iter_analyses(self) -> Iterator[tuple[str, str, Analysis]]:
        """Yield the section, name and settings of each analysis."""
        for section, named in self:
            if isinstance(named, dict):
                yield from ((section, name, value) for name, value in named.items() if isinstance(value, Analysis))

    def list_user_files(self) -> list[str]:
        """Return the names and globs of all the input files that the project file refers to."""
        sections = [
            *self.events.values(),
            *self.weights.values(),
            *self.areas.values(),
            self.panel,
            *(analysis for *_, analysis in self.iter_analyses()),
        ]
        patterns = [pattern for region in self.regions.values() for pattern in region.list_user_files()]
        return patterns + [pattern for section in sections if section for pattern in section.list_user_files()]

    def select_events(self, region: str) -> dict[str, EventSettings]:
        return {name: settings for name, settings in self.events.items() if settings.applies_to(region)}

    def get_blocks(self, region: str, areas: AreaSettings | None = None) -> BlockSettings | None:
        """Return the blocks that divide the tracts of `region`: those of `areas`, or else those of the panel."""
        entries = [areas and areas.blocks, *(self.panel.blocks if self.panel else ())]
        return next((entry for entry in entries if entry and entry.applies_to(region)), None)

    def get_declared_kinds(self, region: str) -> dict[str, str]:
        """Return the kind of each variable that `counts` or `averages` lists for `region`, and of its events."""
        sections = [self.panel, *(settings for settings in self.areas.values() if settings.applies_to(region))]
        counts = {name: "count" for section in sections if section for name in section.counts}
        counts |= dict.fromkeys(self.select_events(region), "count")
        return counts | {name: "average" for section in sections if section for name in section.averages}

    def find_dependencies(self, names: Iterable[str]) -> set[str]:
        """Return `names` and their transitive inputs in [variables], over all vintages."""
        visited, stack = set(), list(names)
        while stack:
            if (name := stack.pop()) not in visited:
                visited.add(name)
                stack += list_definition_names(self.variables.get(name, {}))
        return visited

    def build_generated_variables(self, region: str) -> dict[str, GeneratedVariable]:
        """Return the variables that the composites of `region` define."""
        sections = [(name, settings) for name, settings in self.composites.items() if settings.applies_to(region)]
        return {key: variable for name, section in sections for key, variable in section.build_variables(name).items()}

    def get_requested_variables(self, region: str) -> dict[str, tuple[str, ...]]:
        """Return the variables that `region` requires, grouped by the key path that requests them."""
        requested = {"include": tuple(self.include or ())}
        for section, name, analysis in self.iter_analyses():
            if analysis.applies_to(region):
                for key, names in analysis.get_variables_by_key().items():
                    requested[format_key_path(section, name, key)] = names
        return requested

    def resolve(self, partition: Partition, user_columns: Collection[str]) -> Resolution:
        """Resolve the variables of `partition`. An unrequested entry of [variables] may be omitted with a note."""
        region = self.regions[partition.region]
        level = region.level if region.from_acs else None
        generated = self.build_generated_variables(partition.region)
        events = self.select_events(partition.region)
        user_columns = dict.fromkeys([*user_columns, *events])
        scope = Scope(self.variables, partition.vintage, user_columns, level, self.points, generated)
        requested: list[str] = []
        notes: list[str] = []
        count_keys = {
            format_key_path(section, name, analysis.counts_key)
            for section, name, analysis in self.iter_analyses()
            if analysis.counts_key
        }
        for key, names in self.get_requested_variables(partition.region).items():
            with prefix_errors(f"{PROJECT_FILE}, {key}"):
                variables = [scope.resolve_name(name) for name in names]
                if key in count_keys:
                    notes += _check_counts(key, variables)
            requested += names
        optional = []
        for name, settings in self.composites.items():
            if settings.applies_to(partition.region) and settings.is_defined_for(partition.vintage):
                with prefix_errors(f"{PROJECT_FILE}, composites.{name}"):
                    optional += [scope.resolve_name(key).name for key in settings.build_variables(name)]
        # The variables of the composites that apply only to other regions.
        other_generated = {key for name, item in self.composites.items() for key in item.build_variables(name)}
        other_generated -= generated.keys()
        others_have_files = any(other.files for other in self.regions.values() if other is not region)
        others_have_files |= len(events) < len(self.events)
        for name in self.variables:
            try:
                optional.append(scope.resolve_name(name).name)
            except TractlineError as error:
                is_for_other_region = others_have_files or (
                    len(self.regions) > 1 and (not region.from_acs or isinstance(error, UnpublishedError))
                )
                reads_other_composite = other_generated and self.find_dependencies([name]) & other_generated
                if not (is_for_other_region or isinstance(error, NotForVintageError) or reads_other_composite):
                    raise TractlineError(f"{PROJECT_FILE}, variables.{name}: {error}") from None
                notes.append(f'Variable "{name}" is left out: {error}')
        for name in self.labels:
            # The files of another region may have the column.
            if name not in other_generated and (message := scope.describe_unknown_name(name)):
                if not others_have_files:
                    raise TractlineError(f"{PROJECT_FILE}, labels.{name}: {message}")
                notes.append(f'The label of "{name}" is unused here: {message}')
        resolved = scope.resolve([*requested, *optional])
        with prefix_errors(f"{PROJECT_FILE}, regions.{partition.region}"):
            region.validate_variables(resolved.values())
        notes += [
            f'"{name}" is taken from your files, not from the Bureau, and is missing where they have no row.'
            for name, variable in resolved.items()
            if region.from_acs
            and variable.origin in ("column", "code")
            and (name in CATALOG or name in AREAS or get_table_kind(name))
        ]
        return Resolution(resolved, set(requested), notes)

    @classmethod
    def get_key_hint(cls, key: str) -> str:
        if key in Region.model_fields:
            return " Put it under a region, such as [regions.my_name]."
        return super().get_key_hint(key)

    @field_validator("variables")
    @classmethod
    def _validate_variable_names(cls, variables: dict[str, Any]) -> dict[str, Any]:
        used_names = {*RESERVED_NAMES, *(f"{name.lower()}_moe" for name in variables)}
        for name in variables:
            if not name.strip() or name.lower() in used_names:
                raise ConfigValueError("the tracts table has a column of this name. Choose another.", name)
            used_names.add(name.lower())
        return variables

    @model_validator(mode="after")
    def _validate_across_sections(self) -> Self:
        for name, region in self.regions.items():
            keys = ("regions", name, "vintages") if region.vintages else ("vintages",)
            if not (vintages := self.list_vintages(name)):
                raise ConfigValueError("no vintages. Add vintages = [2023], here or at the top.", "regions", name)
            if region.from_acs and min(vintages) < FIRST_ACS_VINTAGE:
                message = f"the five-year ACS begins with {FIRST_ACS_VINTAGE}, so there is no {min(vintages)}."
                raise ConfigValueError(message, *keys)
            if region.from_acs and min(vintages) < region.level.since:
                message = f"{region.geography}s begin with {region.level.since}, so {min(vintages)} has none."
                raise ConfigValueError(f'{message} Use later vintages, or geography = "tract".', *keys)
        with locate_errors("dollars"):
            get_price_factor(max(PRICE_INDEX), self.dollars or max(PRICE_INDEX), self.price_index)
        validate_references(self)
        validate_events(self, RESERVED_NAMES)
        validate_composites(self, RESERVED_NAMES)
        return self


class Resolution(NamedTuple):
    #: The required variables, in topological order.
    variables: dict[str, Variable]
    #: The names that an analysis or `include` asks for.
    requested: set[str]
    #: Warnings for the user, such as the entries of [variables] that were omitted.
    notes: list[str]

    @property
    def raw_codes(self) -> dict[str, tuple[Variable, range]]:
        """The non-catalog ACS codes in the project file, each with the vintage range of its first use."""
        years_by_name = dict.fromkeys(self.requested, EVERY_VINTAGE)
        for variable in self.variables.values():
            if variable.expression and not variable.indicator:
                for name in variable.expression.names:
                    years_by_name.setdefault(name, variable.years)
        codes = {name: name if get_table_kind(name) else strip_code_suffix(name) for name in sorted(years_by_name)}
        return {
            code: (self.variables[name], years_by_name[name])
            for name, code in codes.items()
            if code and code not in CATALOG_LINES and self.variables[name].column
        }


def format_key_path(*keys: str) -> str:
    """Return the dotted path of `keys` as written in the file, where the unnamed segregation analysis has one key."""
    return ".".join(keys[1:] if keys[:2] == ("segregation", "segregation") else keys)
