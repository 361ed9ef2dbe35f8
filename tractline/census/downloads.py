"""The state that all downloads share: hosts, cache, retry policy, and the record of sources that were read."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import requests

from tractline.census.cache import DownloadCache
from tractline.census.network import HEADERS, RetryPolicy, TransientError, raise_if_key_rejected, raise_if_transient
from tractline.disk import create_temporary_path
from tractline.errors import TractlineError
from tractline.hashing import hash_file
from tractline.paths import validate_size

log = logging.getLogger(__name__)

_PROGRESS_INTERVAL_S = 5
API_HINT = "Try again later, or set TRACTLINE_CENSUS_API_URL to a mirror."

#: Validates the download at its first path, and writes the cache entry to its second. Raises InvalidFileError.
type Converter = Callable[[Path, Path], object]


class NotFoundError(TractlineError):
    """The host answered that it has no such file or table."""


class InvalidFileError(TransientError):
    """The body of a response with status 200 is not a file of the `expected` format."""

    def __init__(self, expected: str) -> None:
        super().__init__(f"sent a rejection page or a truncated file, not a whole {expected}")


@dataclass
class Downloader:
    """Downloads through `cache`, and records what was read.

    Attributes:
        api_url, files_url: The scheme and host of a mirror, or None for the Census Bureau's.
        batch_id: Shared by the partitions of one `tractline run` or backfill, across processes.
        sources: The hash of each response that has been read, by its URL without the key.
        label_error: The message of this downloader's failed request for labels, if there was one.
    """

    cache: DownloadCache
    api_key: str | None = field(default=None, repr=False)
    api_url: str | None = None
    files_url: str | None = None
    batch_id: str = ""
    retry_policy: RetryPolicy = field(default_factory=RetryPolicy)
    sources: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    label_error: str = field(default="", init=False)

    @property
    def api_host(self) -> str:
        return _resolve_host(self.api_url, "TRACTLINE_CENSUS_API_URL", "https://api.census.gov")

    @property
    def files_host(self) -> str:
        return _resolve_host(self.files_url, "TRACTLINE_CENSUS_FILES_URL", "https://www2.census.gov")

    def fetch_cached(self, host: str, address: str, download: Callable[[Path], str], group: str = "") -> Path:
        """Return the cache entry for `address`, and record it in `sources`. See `DownloadCache.fetch`."""
        path, url, sha256 = self.cache.fetch(host, address, download, group)
        self.sources[url] = sha256
        return path

    def fetch_file(self, address: str, convert: Converter, alternative: str) -> Path:
        """Return the cache entry for `address` on the file host. The final error suggests `alternative`."""
        host = self.files_host
        hint = f"Try again later, set TRACTLINE_CENSUS_FILES_URL to a mirror, or {alternative}."

        def download_to_path(path: Path) -> str:
            log.info("downloading %s", address.rpartition("/")[2])
            return download_file(f"{host}/{address}", path, convert, self.retry_policy, hint)

        return self.fetch_cached(host, f"/{address}", download_to_path)

    def fetch_file_size(self, address: str) -> int | None:
        """Return the bytes of `address` on the file host, or None if it does not say. Raise NotFoundError if absent."""
        url, hint = f"{self.files_host}/{address}", "Try again later, or set TRACTLINE_CENSUS_FILES_URL to a mirror."
        return self.retry_policy.call_with_retries(lambda: _request_size(url, self.retry_policy.timeouts), url, hint)

    def evict_sources(self, *fragments: str) -> None:
        """Evict each entry in `sources` whose URL contains one of `fragments`."""
        self.cache.evict(url for url in self.sources if any(fragment in url for fragment in fragments))


def download_file(url: str, path: Path, convert: Converter, policy: RetryPolicy, hint: str, key: str = "") -> str:
    """Request `url` until `convert` accepts the body and writes it to `path`. Return the body's SHA-256."""
    return policy.call_with_retries(lambda: _request_file(url, path, convert, policy.timeouts, key), url, hint)


def _request_size(url: str, timeout: tuple[float, float]) -> int | None:
    headers = HEADERS | {"Accept-Encoding": "identity"}
    response = requests.head(url, headers=headers, timeout=timeout, allow_redirects=True)
    _validate_status(url, response)
    if response.headers.get("Content-Type", "").startswith("text/html"):
        raise InvalidFileError("file")
    length = response.headers.get("Content-Length", "")
    return int(length) if length.isdigit() else None


def _validate_status(url: str, response: requests.Response) -> None:
    raise_if_transient(response)
    if response.status_code in (400, 404):
        raise NotFoundError(f"the Bureau has no {url}. That vintage may not be published yet.")
    if response.status_code != 200:
        raise TransientError(f"answered {response.status_code}")


def _request_file(url: str, path: Path, convert: Converter, timeout: tuple[float, float], key: str) -> str:
    response = requests.get(url, {"key": key or None}, headers=HEADERS, stream=True, timeout=timeout)
    with response, create_temporary_path(path) as raw:
        _validate_status(url, response)
        length = response.headers.get("Content-Length", "")
        validate_size(url, int(length) if length.isdigit() else 0)
        logged_at = time.monotonic()
        with raw.open("wb+") as file:
            for chunk in response.iter_content(1 << 20):
                validate_size(url, file.tell() + file.write(chunk))
                if time.monotonic() - logged_at >= _PROGRESS_INTERVAL_S:
                    log.info("downloading %s: %.0f MB so far", url.rpartition("/")[2], file.tell() / 1e6)
                    logged_at = time.monotonic()
            file.seek(0)
            raise_if_key_rejected(response, file.read(2000).decode(errors="replace"), key)
        sha256 = hash_file(raw)
        convert(raw, path)
    return sha256


def _resolve_host(configured: str | None, setting: str, default: str) -> str:
    """Return the scheme and host in `configured`, the value of `setting`, or else `default`."""
    url = (configured or default).rstrip("/")
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.query:
        raise TractlineError(f'{setting} must be a scheme and a host with no password, like "{default}".')
    return url
