"""The `[areas.<name>]` sections: user-defined areas, to which tracts are aggregated."""

from typing import Annotated, Self

from pydantic import model_validator

from tractline.config.analyses import ScopedSection
from tractline.config.change import BlockSettings
from tractline.config.fields import ConfigValueError, CoordinateColumns, Positive, Several, require_choice

#: The sets of areas that need no section.
REGION_SET, COUNTY_SET, COMPARISON_SET = BUILT_IN_SETS = "region", "county", "comparison"
TOTALS_STEP, AREA_CHANGE_STEP = "totals", "area_change"


class AreaSettings(ScopedSection):
    #: Polygons, or with `radius_km` any geometries.
    file: str | None = None
    #: A table with one row for each tract.
    lookup: str | None = None
    #: Column names: an area's identifier and name, and in a lookup the tract's identifier.
    id: str
    name: str | None = None
    tract: str | None = None
    coordinates: CoordinateColumns | None = None
    crs: str | None = None
    radius_km: Positive | None = None
    weights: Annotated[str, require_choice(["population", "area"], "weights")] = "population"
    blocks: BlockSettings | None = None
    counts: Several[str] = []
    averages: Several[str] = []

    def list_user_files(self) -> list[str]:
        return list(filter(None, [self.file, self.lookup, self.blocks.file if self.blocks else None]))

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if bool(self.file) == bool(self.lookup):
            raise ConfigValueError("give either file, for polygons or points, or lookup, for a table of tracts.")
        keys = ("coordinates", "crs", "radius_km", "weights", "blocks") if self.lookup else ("tract",)
        if unused := [key for key in keys if key in self.model_fields_set]:
            raise ConfigValueError(f"this does not apply to a {'lookup' if self.lookup else 'file'}.", unused[0])
        if self.coordinates and not self.radius_km:
            raise ConfigValueError("points need a buffer. Add radius_km = 0.8, for example.", "coordinates")
        if self.blocks and self.weights == "area":
            raise ConfigValueError('weights = "area" does not use blocks. Remove one of the two.', "blocks")
        return self
