"""State what a profile will download, before it starts."""

from collections.abc import Sequence
from copy import replace
from multiprocessing.pool import ThreadPool

from tractline.census import geography
from tractline.census.brackets import get_bracket_table
from tractline.census.codes import get_table_id
from tractline.census.downloads import Downloader
from tractline.census.network import CONCURRENT_REQUESTS, KEY_HINT
from tractline.config.variables import Scope
from tractline.errors import TractlineError, format_count
from tractline.profile.places import Place
from tractline.profile.project_file import list_variables


def describe_downloads(place: Place, vintages: Sequence[int], downloads: Downloader) -> str:
    """Return the number and size of the files that are not yet cached, and what the API will be asked for."""
    addresses = list_file_addresses(place, vintages, has_key=bool(downloads.api_key))
    missing = [address for address in addresses if not downloads.cache.has_entry(downloads.files_host, f"/{address}")]
    sizes = _fetch_sizes(missing, downloads)
    known_sizes = [size for size in sizes if size is not None]
    text = f"To download: up to {format_count(len(missing), 'file')}" if missing else "No file to download"
    if known_sizes:
        text += f", {sum(known_sizes) / 1e6:,.1f} MB"
        if unknown_count := sizes.count(None):
            text += f" and {format_count(unknown_count, 'file')} of unknown size"
    elif missing:
        text += ", whose sizes the host did not state"
    if cached_count := len(addresses) - len(missing):
        text += f" ({cached_count} already cached)"
    if downloads.api_key:
        line_count = sum(len(_list_codes(vintages, vintage)) for vintage in vintages)
        return f"{text}. The API sends up to {line_count} ACS lines, for this area only."
    if any(address.endswith(".dat") for address in missing):
        return f"{text}.\nWithout a key each table is a national file; a key makes the download far smaller. {KEY_HINT}"
    return f"{text}."


def list_file_addresses(place: Place, vintages: Sequence[int], *, has_key: bool) -> list[str]:
    """Return the paths on the file host that a profile of `place` may read."""
    paths: list[str | None] = []
    for vintage in vintages:
        paths += [geography.get_boundary_path(geography.TRACT, state, vintage) for state in place.states]
        if place.key == "place":
            paths.append(geography.get_place_path(place.states[0], vintage))
        if not has_key:
            tables = {get_table_id(code) for code in _list_codes(vintages, vintage)}
            paths += [geography.get_summary_file_path(table, vintage) for table in tables]
            paths.append(geography.get_county_path(vintage))
    # The earlier vintage's tracts are divided by population where they were redrawn.
    paths += map(geography.get_population_centers_path, vintages[:-1])
    return sorted(set(filter(None, paths)))


def _list_codes(vintages: Sequence[int], vintage: int) -> set[str]:
    """Return the ACS lines of the variables in `vintage`, and the brackets from which their medians are aggregated."""
    variables = Scope({}, vintage, (), geography.TRACT, {}).resolve(list_variables(vintages))
    codes = {name for name, variable in variables.items() if variable.origin == "pulled"}
    tables = filter(None, (get_bracket_table(code, vintage) for code in codes))
    return codes | {code for table in tables for lines in table.lines for code in lines}


def _fetch_sizes(addresses: Sequence[str], downloads: Downloader) -> list[int | None]:
    """Return the size of each of `addresses`, or None. A failure is left for the download itself to report."""
    policy = downloads.retry_policy.apply_limits(connect_timeout_s=3, read_timeout_s=5, attempts=1)
    downloader = replace(downloads, retry_policy=policy)

    def fetch_size(address: str) -> int | None:
        try:
            return downloader.fetch_file_size(address)
        except TractlineError:
            return None

    with ThreadPool(CONCURRENT_REQUESTS) as pool:
        return pool.map(fetch_size, addresses)
