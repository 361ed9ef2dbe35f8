"""Vintage ranges such as "2019-" or "latest", the published vintages, and the schedule for checking them."""

import json
import re
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator

from tractline.census.geography import FIRST_ACS_VINTAGE, LATEST_KNOWN_VINTAGE
from tractline.config.fields import ConfigValueError, Several, Vintage
from tractline.config.variables import parse_vintage_range
from tractline.errors import TractlineError
from tractline.paths import find_matching_files

LATEST = "latest"
#: The file in the state directory that caches the published vintages.
PUBLISHED_FILE = "vintages.json"
_LAST_YEAR = 2100


def parse_open_range(value: object) -> range | None:
    """Return the years that an open range such as "2019-" or "latest" can include; None for any other `value`."""
    if not isinstance(value, str):
        return None
    if value.strip().lower() == LATEST:
        return range(FIRST_ACS_VINTAGE, _LAST_YEAR)
    return range(parse_vintage_range(value).start, _LAST_YEAR) if value.strip().endswith("-") else None


def _expand_range(value: Any) -> Any:
    """Expand a closed range to its years, and an open range to one placeholder year."""
    if isinstance(value, list) and (ranges := [item for item in value if re.fullmatch(r"\d{4}-\d{4}", str(item))]):
        hint = f'or "{ranges[0]}" without brackets for each year.'
        raise ConfigValueError(f"write [{ranges[0][-4:]}] for the five-year ACS that ends then, {hint}")
    if not isinstance(value, str):
        return value
    try:
        if years := parse_open_range(value):
            return [years.start if value.strip().endswith("-") else LATEST_KNOWN_VINTAGE]
        years = parse_vintage_range(value)
    except TractlineError:
        raise ConfigValueError(f'write [2019, 2024], "2015-2019", "2019-" or "{LATEST}", not "{value}".') from None
    return list(range(years.start or FIRST_ACS_VINTAGE, years.stop))


def _validate_cron(text: str) -> str:
    try:
        CronSim(text if len(text.split()) == 5 else "", datetime.now())
    except CronSimError:
        message = 'write minute, hour, day, month and weekday as in cron. "0 6 * * 1" is Mondays at 6.'
        raise ConfigValueError(message) from None
    return text


Vintages = Annotated[Several[Vintage], BeforeValidator(_expand_range)]
#: A cron expression for when to check for new data.
Schedule = Annotated[str, AfterValidator(_validate_cron)]


def read_published_vintages(state: Path) -> list[int]:
    return _read_published_file(state).get("published", [])


def read_checked_ranges(state: Path) -> set[str]:
    """Return the open ranges, as written, of the last check for published vintages."""
    return set(_read_published_file(state).get("ranges", []))


def _read_published_file(state: Path) -> dict[str, Any]:
    path = state / PUBLISHED_FILE
    return json.loads(path.read_bytes()) if path.exists() else {}


def filter_years_with_files(directory: Path, patterns: list[str], years: list[int]) -> list[int]:
    """Return the `years` for which every pattern that contains "{vintage}" matches a file."""
    dated = [pattern for pattern in patterns if "{vintage}" in pattern]
    return [year for year in years if all(find_matching_files(directory, pattern, year) for pattern in dated)]
