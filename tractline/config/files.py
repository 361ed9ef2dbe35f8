"""An entry of a region's `files`: a path, and the keys that declare how to read it."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, FiniteFloat, SerializerFunctionWrapHandler, model_serializer, model_validator

from tractline.config.fields import ConfigValueError, ExpressionText, Section, Several, Vintage


def list_id_columns(id_name: str | list[str] | None) -> list[str]:
    return [id_name] if isinstance(id_name, str) else id_name or []


def _validate_id(value: Any) -> Any:
    names = value if isinstance(value, list) else [value]
    if not 1 <= len(names) <= 4 or not all(type(name) in (str, int) for name in names):
        raise ConfigValueError('write one column, or the parts of a GEOID, as in ["State", "County", "Tract"].')
    return [str(name) for name in names] if len(names) > 1 else str(names[0])


def _validate_missing_values(value: Any) -> Any:
    values = value if isinstance(value, list) else [value]
    if not all(type(item) in (str, int, float) for item in values):
        raise ConfigValueError('write numbers and quoted text, as in [-999, "<5"].')
    return values


#: One column, or the columns that hold the parts of a GEOID.
IdColumns = Annotated[str | list[str], BeforeValidator(_validate_id)]
#: An empty list also turns off the default codes, such as -999.
MissingValues = Annotated[list[int | float | str], BeforeValidator(_validate_missing_values)]


class FileSource(Section):
    path: str
    sheet: str | None = None
    id: IdColumns | None = None
    where: ExpressionText | None = None
    names_from: Several[str] | None = None
    values_from: Several[str] | None = None
    missing_values: MissingValues | None = None
    fill_absent: FiniteFloat | None = None
    text_columns: Several[str] | None = None
    decimal: Literal[".", ","] | None = None
    vintage: Vintage | None = None

    def __str__(self) -> str:
        return self.path

    @model_validator(mode="after")
    def _validate_pivot(self) -> Self:
        if bool(self.names_from) != bool(self.values_from):
            missing_key = "values_from" if self.names_from else "names_from"
            raise ConfigValueError("a long table needs both names_from and values_from. Add this key.", missing_key)
        return self

    @model_serializer(mode="wrap")
    def _serialize(self, serialize: SerializerFunctionWrapHandler) -> Any:
        """Serialize an entry that has only a path as a string, as it is written."""
        return self.path if self.model_fields_set == {"path"} else serialize(self)


#: A string is the `path` of an entry without other keys.
FileEntry = Annotated[
    FileSource, BeforeValidator(lambda value: value if isinstance(value, dict | FileSource) else {"path": value})
]
