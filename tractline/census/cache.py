"""The disk cache of downloads, in two tiers: the project's, and behind it the user's, which projects share.

An entry is stored only after validation, and its hash is verified on each read. A project has a hard link to each
entry that it uses, so that no other project's refresh, eviction or pruning changes its data, and a cluster's workers
need only the project's directory.
"""

import json
import os
import shutil
import time
from collections.abc import Callable, Container, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from tractline.disk import get_lock, replace_atomically, write_atomically
from tractline.hashing import hash_file, hash_json

#: How long the user's cache keeps an entry after it was last downloaded or read.
USER_RETENTION_SECONDS = 90 * 86_400

#: The `url`, `sha256` and `time` of a response, and as `kept` the hash of the stored file.
type Receipt = dict[str, Any]


def get_user_cache_directory() -> Path:
    """Return the directory of downloads in TRACTLINE_CACHE_DIR, or else in the platform's cache directory."""
    return Path(os.environ.get("TRACTLINE_CACHE_DIR") or user_cache_path("tractline")).expanduser() / "downloads"


@dataclass(frozen=True)
class _Entry:
    """The files of `address` in the subdirectory `group` of the tier at `root`."""

    root: Path
    address: str
    group: str

    @property
    def path(self) -> Path:
        return self.receipt_path.with_suffix(PurePosixPath(self.address.partition("?")[0]).suffix or ".json")

    @property
    def receipt_path(self) -> Path:
        return self.root / "cache" / self.group / f"{hash_json(self.address)}.receipt"

    def get_lock(self) -> FileLock:
        return get_lock(self.root, hash_json(self.address))

    def read_fresh_receipt(self, fresh_after: float) -> Receipt:
        """Return the receipt, or {} if the entry is absent or was fetched before `fresh_after`."""
        receipt = _read_receipt(self.receipt_path)
        return receipt if receipt and receipt["time"] >= fresh_after and self.path.is_file() else {}

    def read_valid_receipt(self, fresh_after: float) -> Receipt:
        """Return `read_fresh_receipt(fresh_after)`, or {} if the file is damaged."""
        receipt = self.read_fresh_receipt(fresh_after)
        return receipt if receipt and receipt["kept"] == hash_file(self.path) else {}

    def download_file(self, host: str, download: Callable[[Path], str]) -> Receipt:
        with replace_atomically(self.path) as temporary_path:
            sha256 = download(temporary_path)
        receipt = {"url": host + self.address, "sha256": sha256, "kept": hash_file(self.path), "time": time.time()}
        write_atomically(self.receipt_path, json.dumps(receipt).encode())
        return receipt

    def link_file(self, source: _Entry, receipt: Receipt) -> None:
        """Store the file of `source` as a hard link, or as a copy if it is on another file system."""
        with replace_atomically(self.path) as temporary_path:
            try:
                temporary_path.hardlink_to(source.path)
            except OSError:
                shutil.copyfile(source.path, temporary_path)
        write_atomically(self.receipt_path, json.dumps(receipt).encode())

    def update_access_time(self) -> None:
        for path in (self.path, self.receipt_path):
            os.utime(path)


@dataclass(frozen=True)
class DownloadCache:
    """The cache of the project whose state directory is `state`; if that is None, the user's tier alone.

    Entries fetched before the Unix time `fresh_after` are stale. The project's tier ignores the host, so a project
    keeps its downloads when it changes mirrors. The user's tier has one root per host, so one project's mirror
    cannot supply another's data.
    """

    state: Path | None = None
    fresh_after: float = 0.0

    @property
    def directory(self) -> Path:
        return self.state / "cache" if self.state else get_user_cache_directory()

    def fetch(self, host: str, address: str, download: Callable[[Path], str], group: str = "") -> tuple[Path, str, str]:
        """Return the path, source URL and source SHA-256 of the entry for `address` in the subdirectory `group`.

        On a miss in both tiers, `download` writes the entry and returns the hash of the response.
        """
        entry, *user_entries = (_Entry(root, address, group) for root in self._list_roots(host))
        with entry.get_lock():
            if receipt := entry.read_valid_receipt(self.fresh_after):
                if not self.state:
                    entry.update_access_time()
            else:
                _prune_user_tier(get_user_cache_directory())
                if user_entries:
                    receipt = self._fetch_through_user_tier(entry, user_entries[0], host, download)
                else:
                    receipt = entry.download_file(host, download)
            return entry.path, receipt["url"], receipt["sha256"]

    def has_entry(self, host: str, address: str) -> bool:
        """Return whether either tier has a fresh entry for `address`, without verifying its hash."""
        return any(_Entry(root, address, "").read_fresh_receipt(self.fresh_after) for root in self._list_roots(host))

    def list_urls(self, host: str, group: str) -> list[str]:
        """Return the URLs of the fresh entries in `group`: the project's and then the user's, each newest first."""
        urls = []
        for root in self._list_roots(host):
            receipts = filter(None, map(_read_receipt, (root / "cache" / group).glob("*.receipt")))
            newest_first = sorted(receipts, key=lambda receipt: -receipt["time"])
            urls += [receipt["url"] for receipt in newest_first if receipt["time"] >= self.fresh_after]
        return urls

    def evict(self, urls: Iterable[str]) -> None:
        """Delete the entries that were downloaded from `urls`, and the user's entries that have the same contents."""
        urls = set(urls)
        evicted = _find_entries(self.directory, urls)
        hashes = {receipt["kept"] for receipt in evicted.values()}
        user_entries = _find_entries(get_user_cache_directory(), urls) if self.state and evicted else {}
        for stem in evicted:
            _delete_entry(stem)
        for stem, receipt in user_entries.items():
            if receipt["kept"] in hashes:
                with suppress(OSError):
                    _delete_entry(stem)

    def prune(self, used: Container[str], before: float) -> None:
        """Delete the project's files older than the Unix time `before`, except the entries whose URLs are in `used`."""
        _delete_expired(self.directory, _find_entries(self.directory, used), before)

    def _list_roots(self, host: str) -> list[Path]:
        user_root = get_user_cache_directory() / hash_json(host)[:16]
        return [self.state, user_root] if self.state else [user_root]

    def _fetch_through_user_tier(
        self, entry: _Entry, user_entry: _Entry, host: str, download: Callable[[Path], str]
    ) -> Receipt:
        """Fill `entry` from `user_entry`, or else both by `download`. A read-only or full user's tier is skipped."""
        with ExitStack() as stack:
            with suppress(OSError):
                # The lock is held through the download, so that concurrent projects send one request.
                stack.enter_context(user_entry.get_lock())
                if receipt := user_entry.read_valid_receipt(self.fresh_after):
                    user_entry.update_access_time()
                    entry.link_file(user_entry, receipt)
                    return receipt
            receipt = entry.download_file(host, download)
            with suppress(OSError):
                user_entry.link_file(entry, receipt)
            return receipt


@cache
def _prune_user_tier(directory: Path) -> None:
    """Delete the expired entries of every host under `directory`, once per process."""
    with suppress(OSError):
        for host_directory in directory.glob("*/cache"):
            _delete_expired(host_directory, (), time.time() - USER_RETENTION_SECONDS)


def _delete_expired(directory: Path, retained: Container[Path], before: float) -> None:
    for path in list(directory.rglob("*.*")):
        with suppress(FileNotFoundError):
            if path.with_suffix("") not in retained and path.stat().st_mtime < before:
                path.unlink()


def _delete_entry(stem: Path) -> None:
    for path in stem.parent.glob(f"{stem.name}.*"):
        path.unlink(missing_ok=True)


def _find_entries(directory: Path, urls: Container[str]) -> dict[Path, Receipt]:
    """Return the receipt of each entry under `directory` that was downloaded from `urls`, by its suffixless path."""
    receipts = {path.with_suffix(""): _read_receipt(path) for path in directory.rglob("*.receipt")}
    return {stem: receipt for stem, receipt in receipts.items() if receipt and receipt["url"] in urls}


def _read_receipt(path: Path) -> Receipt:
    """Return the receipt at `path`, or {} if it is missing, unreadable or damaged."""
    try:
        receipt = json.loads(path.read_bytes())
    except OSError, ValueError:
        return {}
    return receipt if isinstance(receipt, dict) and receipt.keys() >= {"url", "sha256", "kept", "time"} else {}
