"""Schema primitives: a section that rejects unknown keys, and the shared field types."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from tractline.config.variables import validate_definition
from tractline.errors import TractlineError, suggest_name
from tractline.expressions.syntax import parse_expression

T = TypeVar("T")

#: The keys that a line added at the end of the file would put in the wrong section.
TOP_KEYS = ("dollars", "include", "money", "report", "schedule", "survey_error", "vintages")
#: Each key or choice, with the terms that other packages use for it. These are suggested, never accepted.
_SYNONYMS = {
    "vintages": ["year", "years"],
    "place": ["city", "town"],
    "metro": ["cbsa", "msa"],
    "boundaries": ["shapefile", "shapes", "geometry"],
    "files": ["data", "csv", "path"],
    "estimators": ["method", "methods", "model", "type"],
    "where": ["subset", "filter"],
    "k": ["n", "n_clusters", "centers", "clusters", "neighbors"],
    "kind": ["type"],
    "tolerance_m": ["tolerance", "snap", "buffer", "precision"],
    "ols": ["lm"],
    "lag": ["sar", "slm", "spatial_lag", "lagsarlm", "ml_lag"],
    "error": ["sem", "spatial_error", "errorsarlm", "ml_error"],
    "durbin": ["sdm", "spatial_durbin"],
    "durbin_error": ["sdem"],
    "ward": ["hclust", "hierarchical", "agglomerative"],
}


def suggest_key(word: str, known: Collection[str]) -> str:
    """Return a hint for an unknown `word`: its synonym, else its closest match, else all of `known`."""
    for candidate in known:
        if word.lower() in _SYNONYMS.get(candidate, ()):
            return f' Did you mean "{candidate}"?'
    return suggest_name(word, known) or f" Choose from {', '.join(known)}."


def format_top_level_hint(key: str) -> str:
    return f'"{key}" belongs at the top of the file, above the first [section].'


class ConfigValueError(ValueError):
    """An invalid value in the project file. `keys` is its path from the section being validated."""

    def __init__(self, message: str, *keys: str) -> None:
        super().__init__(message)
        self.keys = keys


@contextmanager
def locate_errors(*keys: str) -> Iterator[None]:
    """Report a TractlineError raised in the block as an error at `keys` of the section."""
    try:
        yield
    except TractlineError as error:
        raise ConfigValueError(str(error), *keys) from None


class Section(BaseModel):
    """A table of the project file."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict) and (unknown := [key for key in data if key not in cls.model_fields]):
            raise ConfigValueError(f"unknown key.{cls.get_key_hint(unknown[0])}", unknown[0])
        return data

    @classmethod
    def get_key_hint(cls, key: str) -> str:
        if key.lower() in ("key", "api_key", "census_api_key"):
            return " The API key goes in a file named .env beside this one, as CENSUS_API_KEY=your-key."
        return f" {format_top_level_hint(key)}" if key in TOP_KEYS else suggest_key(key, cls.model_fields)


def make_validator(check: Callable[[Any], object], *, convert: bool = False) -> AfterValidator:
    """Wrap `check`, which raises TractlineError, as a validator. With `convert`, its result replaces the value."""

    def validate_value(value: Any) -> Any:
        with locate_errors():
            result = check(value)
        return result if convert else value

    return AfterValidator(validate_value)


def require_choice(choices: Collection[str], noun: str) -> AfterValidator:
    """Return a validator that accepts one of `choices` in any letter case, and converts it to lowercase."""

    def validate_value(value: str) -> str:
        if value.lower() not in choices:
            raise ConfigValueError(f'unknown {noun} "{value}".{suggest_key(value, choices)}')
        return value.lower()

    return AfterValidator(validate_value)


def _reject_duplicates[T](values: list[T]) -> list[T]:
    for position, value in enumerate(values):
        if value in values[:position]:
            raise ConfigValueError(f'"{value}" is listed twice. Remove one.')
    return values


def _validate_slugs[T](sections: dict[str, T]) -> dict[str, T]:
    """Require names that are valid and distinct as directory names, partition keys and asset keys."""
    seen: dict[str, str] = {}
    for name in sections:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}", name):
            slug = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")[:63] or "my_name"
            raise ConfigValueError(f'a name holds up to 63 letters, digits, "_" and "-". Try "{slug}".', name)
        other = seen.setdefault(name.lower().replace("-", "_"), name)
        if other != name:
            raise ConfigValueError(f'this name is too like "{other}". Rename one of them.', name)
    return sections


#: A list without duplicates. A scalar is read as a list of one item.
Several = Annotated[
    list[T],
    BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
    AfterValidator(_reject_duplicates),
    Field(min_length=1),
]
#: Sections keyed by user-defined names.
Named = Annotated[dict[str, T], AfterValidator(_validate_slugs)]
Vintage = Annotated[int, Field(ge=1790, le=2100)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
#: The names of the columns of x and y.
CoordinateColumns = Annotated[list[str], Field(min_length=2, max_length=2)]
ExpressionText = Annotated[str, make_validator(parse_expression)]


def _validate_point(point: list[float]) -> list[float]:
    if len(point) != 2 or abs(point[0]) > 180 or abs(point[1]) > 90:
        raise ConfigValueError("write the longitude and then the latitude, as in [-96.80, 32.78].")
    if point[1] < -60 and abs(point[0]) <= 90:
        raise ConfigValueError(f"latitude {point[1]} is in the Antarctic. Write the longitude first: {point[::-1]}.")
    return point


Point = Annotated[list[float], AfterValidator(_validate_point)]


def _validate_definition_types(definitions: Any) -> Any:
    if isinstance(definitions, dict):
        for name, value in definitions.items():
            if name in TOP_KEYS and not isinstance(value, str | dict):
                raise ConfigValueError(format_top_level_hint(name), name)
            texts = value.values() if isinstance(value, dict) else [value]
            if not texts or not all(isinstance(text, str) for text in texts):
                raise ConfigValueError('write an expression in quotes, as in "100 * B08301_010 / B08301_001".', name)
    return definitions


_Definition = Annotated[str | dict[str, str], make_validator(validate_definition)]
#: The `[variables]` section.
Definitions = Annotated[dict[str, _Definition], BeforeValidator(_validate_definition_types)]
