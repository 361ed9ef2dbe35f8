"""Detection of newly published ACS vintages, for the regions whose vintages are an open range."""

import json
import logging
from datetime import date
from typing import TYPE_CHECKING

from tractline.census.cache import DownloadCache
from tractline.census.geography import TRACT, get_summary_file_path
from tractline.config import vintages
from tractline.config.project import Project, get_census_settings
from tractline.disk import write_atomically
from tractline.errors import format_examples

if TYPE_CHECKING:
    from tractline.census.client import CensusClient

log = logging.getLogger(__name__)

#: The smallest state, whose files are requested if a region names no state.
_DISTRICT_OF_COLUMBIA = "11"


def add_new_vintages(project: Project, *, refresh: bool) -> Project:
    """Return the project with the vintages that have been published in its open ranges.

    The Census Bureau is asked on a `refresh`, or for a new range. An outage is an error, and changes nothing.
    """
    ranges = {name: text for name, text in project.open_vintages.items() if project.config.regions[name].from_acs}
    if not ranges or ({*ranges.values()} <= vintages.read_checked_ranges(project.state) and not refresh):
        return project
    from tractline.census.client import CensusClient
    from tractline.census.downloads import Downloader

    client = CensusClient(Downloader(DownloadCache(project.state), **get_census_settings(project.directory)))
    previous = vintages.read_published_vintages(project.state)
    is_published = dict.fromkeys(previous, True)
    for name, text in ranges.items():
        state = next(iter(project.config.regions[name].state_codes), _DISTRICT_OF_COLUMBIA)
        # A vintage is released at the end of the year after its last, or later.
        for year in reversed([year for year in vintages.parse_open_range(text) or () if year < date.today().year]):
            if year not in is_published:
                is_published[year] = _is_published(client, state, year)
            if is_published[year] and text.strip().lower() == vintages.LATEST:
                break
    published = sorted(year for year in is_published if is_published[year])
    record = {"published": published, "ranges": sorted({*ranges.values()})}
    write_atomically(project.state / vintages.PUBLISHED_FILE, json.dumps(record).encode())
    if new_vintages := [year for year in published if year not in previous]:
        log.info("The Bureau has published %s.", format_examples(new_vintages, 20))
    return project.reload()


def _is_published(client: CensusClient, state: str, year: int) -> bool:
    """Return whether both the estimates and the boundaries are available; they are released separately."""
    from tractline.census.downloads import NotFoundError

    if not (client.downloads.api_key or get_summary_file_path("", year)):
        return True  # Early vintages cannot be checked without a key, and their pull reports that.
    try:
        client.fetch_estimates(TRACT, [state], year, [])
        client.fetch_boundaries(TRACT, [state], year)
    except NotFoundError:
        return False
    return True
