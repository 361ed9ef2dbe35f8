"""Fetch ACS five-year estimates from the Census API, through the `census` package."""

import json
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched, groupby
from multiprocessing.pool import ThreadPool
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pandas as pd
from census import Census

from tractline.census.codes import API_PATHS, get_table_kind
from tractline.census.downloads import API_HINT, Downloader, NotFoundError
from tractline.census.geography import BLOCK_GROUP, PLACE, ZCTA, Level
from tractline.census.geoids import build_geoids
from tractline.census.network import CONCURRENT_REQUESTS, KEY_HINT, TransientError
from tractline.census.session import ApiStatusError, CensusSession
from tractline.census.states import STATE_NAMES
from tractline.errors import TractlineError, format_count, format_examples
from tractline.hashing import hash_file

log = logging.getLogger(__name__)

#: The package splits longer lists itself, and merges the chunks by position instead of by GEOID.
_FIELDS_PER_REQUEST = 49
_CLIENTS = {"detailed": "acs5", "profile": "acs5dp", "subject": "acs5st"}


@dataclass(frozen=True)
class Query:
    """One API request. An empty `county` means the whole state, and an empty `state` the nation."""

    vintage: int
    fields: tuple[str, ...]
    level: Level
    state: str
    county: str

    @property
    def kind(self) -> str:
        return _get_field_kind(self.fields[0])

    @property
    def cache_group(self) -> str:
        """The cache subdirectory of all responses for this vintage and geography."""
        return f"{self.vintage}-{self.level.summary_level}-{self.state}{self.county}"

    @property
    def geography(self) -> dict[str, str]:
        within = f"state:{self.state}" + (f" county:{self.county}" if self.county else "")
        return {"for": f"{self.level.api_name}:*"} | ({"in": within} if self.state else {})

    @property
    def address(self) -> str:
        """The request URL without its host and key."""
        predicates = "&".join(f"{name}={value.replace(' ', '%20')}" for name, value in self.geography.items())
        return f"/data/{self.vintage}/acs/acs5{API_PATHS[self.kind]}?get={','.join(self.fields)}&{predicates}"


def fetch_api_rows(
    downloads: Downloader, level: Level, state: str, counties: Sequence[str], vintage: int, codes: Sequence[str]
) -> pd.DataFrame:
    """Return `NAME`, and an E and an M text column for each code, indexed by GEOID. Empty `counties` means all."""
    fields = ["NAME", *(code + suffix for code in sorted(codes) for suffix in "EM")]
    county_queries = [Query(vintage, tuple(fields), level, state, county) for county in counties or [""]]
    queries = [chunk for query in county_queries for chunk in _split_query(downloads, query)]
    if codes:
        log.info("pulling %s for %s", format_count(len(codes), "ACS line"), _format_area(state, ""))
    # The first is sent alone, so that a bad key or an outage costs one request. This pool does not delay Ctrl-C.
    with ThreadPool(CONCURRENT_REQUESTS) as pool:
        tables = [_fetch_table(downloads, queries[0]), *pool.imap(partial(_fetch_table, downloads), queries[1:])]
    by_county = groupby(zip(queries, tables, strict=True), lambda pair: pair[0].county)
    return pd.concat([_join_chunks(downloads, dict(pairs))[fields] for _, pairs in by_county])


def build_no_rows_error(state: str, county: str, vintage: int) -> TractlineError:
    hint = "Check the county's code, or write its name." if county else "Try again later."
    return TractlineError(f"the Bureau has no rows for {_format_area(state, county)} in {vintage}. {hint}")


def build_unknown_variable_error(field: str, vintage: int) -> TractlineError:
    code = field.removesuffix("E")
    return TractlineError(f'the {vintage} five-year ACS has no variable "{code}". Find it with "tractline variables".')


def _format_area(state: str, county: str) -> str:
    name = STATE_NAMES[state] if state else "the nation"
    return f"county {county} of {name}" if county else name


def _join_chunks(downloads: Downloader, chunks: dict[Query, pd.DataFrame]) -> pd.DataFrame:
    """Join the responses for one county or state on GEOID."""
    table = pd.concat(chunks.values(), axis=1)
    if missing := sorted({geoid for chunk in chunks.values() for geoid in table.index.difference(chunk.index)}):
        problem = f"Some of the Census API's responses omit {format_examples(missing)}"
        if len(missing) > max(1, len(table) // 100):
            downloads.evict_sources(*(query.address for query in chunks))
            raise TractlineError(f"{problem}. They were not cached. Try again later.")
        downloads.notes.append(f"{problem}, so those values are missing.")
    return table.loc[:, ~table.columns.duplicated()]


def _split_query(downloads: Downloader, query: Query) -> list[Query]:
    """Return the queries that cover `query.fields`: first the cached ones, then the rest by kind of table."""
    chunks, remaining = [], list(query.fields)
    for url in downloads.cache.list_urls(downloads.api_host, query.cache_group):
        cached = tuple(parse_qs(urlsplit(url).query)["get"][0].split(","))
        if not set(cached).isdisjoint(remaining):
            chunks.append(cached)
            remaining = [name for name in remaining if name not in cached]
    for kind in _CLIENTS:
        names = [name for name in remaining if _get_field_kind(name) == kind]
        chunks += batched(names, _FIELDS_PER_REQUEST, strict=False)
    return [replace(query, fields=chunk) for chunk in chunks]


def _get_field_kind(field: str) -> str:
    return get_table_kind(field[:-1]) or "detailed"


def _fetch_table(downloads: Downloader, query: Query) -> pd.DataFrame:
    def download_rows(path: Path) -> str:
        source = f"the Census API at {downloads.api_host}{query.address.partition('?')[0]}"
        request = partial(_request_rows, downloads, query, list(query.fields))
        path.write_text(json.dumps(downloads.retry_policy.call_with_retries(request, source, API_HINT)))
        return hash_file(path)

    path = downloads.fetch_cached(downloads.api_host, query.address, download_rows, query.cache_group)
    rows = json.loads(path.read_bytes())
    return pd.DataFrame(rows.values(), pd.Index(list(rows), name="geoid"), list(query.fields), dtype="str")


def _request_rows(downloads: Downloader, query: Query, fields: list[str]) -> dict[str, list[str | None]]:
    """Request `fields` once. Return the cells of `query.fields` by sorted GEOID, with None for those not requested."""
    if not (key := downloads.api_key):
        raise TractlineError(f"the Census API needs a key for all but the detailed tables from 2018 on. {KEY_HINT}")
    try:
        with CensusSession(downloads.api_host, key, downloads.retry_policy.timeouts) as session:
            client = getattr(Census(key, session=session), _CLIENTS[query.kind])
            rows = client.get(fields, query.geography, year=query.vintage)
    except ApiStatusError as error:
        if unknown := re.search(r"unknown variable '(\w+)'", error.text):
            if not (unknown[1].endswith("M") and unknown[1] in fields):
                raise build_unknown_variable_error(unknown[1], query.vintage) from None
            # A few tables are published without margins.
            return _request_rows(downloads, query, [name for name in fields if name != unknown[1]])
        if error.status == 404:
            problem = f"the Census API has no {query.vintage} five-year ACS {query.kind} tables"
            raise NotFoundError(f"{problem}. They may not be published yet; check vintages.") from None
        if error.status == 400 and not error.text and query.level is BLOCK_GROUP:
            raise TractlineError(f"{error} One of the tables may not be published for block groups.") from None
        if error.status != 204:
            raise
        rows = []
    if not rows:
        raise build_no_rows_error(query.state, query.county, query.vintage)
    # Through 2019 a ZCTA's row also has a state, which is not part of its GEOID.
    parents = {ZCTA: [], PLACE: ["state"]}.get(query.level, ["state", "county"])
    if missing := [name for name in (*fields, *parents, query.level.api_name) if name not in rows[0]]:
        raise TransientError(f"omitted {format_examples(missing)} from its response")
    frame = pd.DataFrame(rows, dtype="str")
    geoids = build_geoids(frame) if query.level.has_county else frame[[*parents, query.level.api_name]].sum(axis=1)
    if geoids.duplicated().any():
        raise TransientError("sent duplicate rows")
    return dict(sorted((geoid, list(map(row.get, query.fields))) for geoid, row in zip(geoids, rows, strict=True)))
