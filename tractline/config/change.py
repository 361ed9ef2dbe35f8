"""The sections that read all of a region's vintages: `[panel]`, `[space_time.<name>]` and `[transitions.<name>]`."""

from collections.abc import Collection, Iterable
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from tractline.config.analyses import Analysis, ScopedSection, get_weights_step
from tractline.config.clusters import ClusterSettings
from tractline.config.fields import ConfigValueError, CoordinateColumns, Several, Vintage
from tractline.config.segregation import Divergences, DivergenceSettings
from tractline.methods.change import SURVEY_YEARS

#: The names of the steps that a region with several vintages has by default.
PANEL_STEP, CHANGE_STEP = "panel", "change"


class CrosswalkSettings(ScopedSection):
    """A user table that allocates source tracts to target tracts."""

    file: str
    #: Column names.
    source: str = "source"
    target: str = "target"
    weight: str = "weight"
    vintages: Several[Vintage] | None = None

    def covers_vintage(self, vintage: int, target_vintage: int, vintages: Collection[int]) -> bool:
        """Return whether the crosswalk maps `vintage`, one of `vintages`, to the tracts of `target_vintage`."""
        if self.vintages:
            return vintage in self.vintages
        # Tracts change each decade, so vintages in the target's decade must not be split again.
        other_decades = [year for year in vintages if year // 10 != target_vintage // 10]
        return vintage in other_decades or not other_decades


class BlockSettings(ScopedSection):
    """Geographic units smaller than tracts, with a count of people or homes."""

    file: str
    #: The name of the count column.
    count: str
    coordinates: CoordinateColumns | None = None
    crs: str | None = None


class PanelSettings(ScopedSection):
    #: The vintage whose tracts the panel uses. The default is the latest.
    vintage: Vintage | None = None
    counts: Several[str] = []
    averages: Several[str] = []
    crosswalk: Several[CrosswalkSettings] = []
    blocks: Several[BlockSettings] = []
    survey_years: Annotated[int, Field(ge=1)] = SURVEY_YEARS

    def list_user_files(self) -> list[str]:
        return [table.file for table in self.crosswalk] + [table.file for table in self.blocks]

    @model_validator(mode="after")
    def _validate_disjoint_rules(self) -> Self:
        if overlap := set(self.counts) & set(self.averages):
            raise ConfigValueError(f'"{min(overlap)}" is in counts too. Remove one of the two.', "averages")
        return self


def _expand_boolean(value: Any) -> Any:
    return ({} if value else None) if isinstance(value, bool) else value


#: `panel = false` is None.
Panel = Annotated[PanelSettings | None, BeforeValidator(_expand_boolean)]


class SpaceTimeSettings(DivergenceSettings):
    across_vintages = True
    divergences: Divergences = ["kl"]

    def get_upstream(self) -> dict[str, str]:
        return {PANEL_STEP: "groups", get_weights_step(self.weights): "weights"}


class TransitionSettings(ClusterSettings):
    """The keys of a clustering, for all the vintages together."""

    across_vintages = True

    def get_upstream(self) -> dict[str, str]:
        return {PANEL_STEP: "variables"} | super().get_upstream()

    @model_validator(mode="after")
    def _reject_model(self) -> Self:
        if self.model:
            raise ConfigValueError("local coefficients belong to one vintage. Cluster them in [clusters].", "model")
        return self


def list_count_groups(analyses: Iterable[tuple[str, str, Analysis]], region: str) -> list[list[str]]:
    """Return the groups of each analysis in `region` that takes counts."""
    applicable = (analysis for _, _, analysis in analyses if analysis.applies_to(region))
    return [list(analysis.get_variables_by_key()[key]) for analysis in applicable if (key := analysis.counts_key)]
