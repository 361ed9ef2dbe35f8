"""The `[events.<name>]` sections: files of individual records, which are counted in each tract."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from tractline.census.catalog import CATALOG
from tractline.census.codes import get_table_kind
from tractline.config.analyses import ScopedSection
from tractline.config.fields import ConfigValueError, CoordinateColumns, ExpressionText
from tractline.config.files import IdColumns
from tractline.config.variables import AREAS

if TYPE_CHECKING:
    from tractline.config.schema import ProjectConfig


def _validate_vintage_column(value: Any) -> Any:
    if not (value is False or isinstance(value, str)):
        raise ConfigValueError("write the name of a column of years or dates, or false to count every record.")
    return value


class EventSettings(ScopedSection):
    file: str
    sheet: str | None = None
    coordinates: CoordinateColumns | None = None
    crs: str | None = None
    id: IdColumns | None = None
    where: ExpressionText | None = None
    #: By default, a column named vintage or year. False counts the records of every year.
    vintage_column: Annotated[str | Literal[False] | None, BeforeValidator(_validate_vintage_column)] = None
    #: The number of years, ending with the vintage, whose records are counted.
    period_years: Annotated[int, Field(ge=1, le=100)] = 1

    def list_user_files(self) -> list[str]:
        return [self.file]

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        if self.id and (self.coordinates or self.crs):
            raise ConfigValueError("records are located either by id, or by coordinates and crs. Remove one.", "id")
        if self.period_years > 1 and self.vintage_column is False:
            raise ConfigValueError("vintage_column = false counts every year. Remove one of the two.", "period_years")
        return self


def validate_events(config: ProjectConfig, reserved_names: tuple[str, ...]) -> None:
    """Raise if a section has the name of another variable."""
    used_names = {name.lower() for name in (*reserved_names, *CATALOG, *AREAS, *config.variables, *config.composites)}
    for name in config.events:
        if name.lower() in used_names or get_table_kind(name) or name.lower().endswith("_moe"):
            raise ConfigValueError("another variable or column has this name. Choose another.", "events", name)
