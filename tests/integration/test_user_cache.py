"""The user's tier of the download cache, which projects share."""

import errno
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tractline.census import cache
from tractline.census.cache import DownloadCache, get_user_cache_directory
from tractline.census.client import CensusClient
from tractline.census.downloads import Downloader
from tractline.census.geography import TRACT
from tractline.config.project import get_census_settings
from tractline.hashing import hash_file

HOST, ADDRESS = "http://mirror", "/table.dat"


class Source:
    """A download whose contents are its request count."""

    def __init__(self, delay_s=0.0):
        self.request_count, self.delay_s = 0, delay_s

    def __call__(self, path):
        self.request_count += 1
        time.sleep(self.delay_s)
        path.write_text(str(self.request_count))
        return hash_file(path)


@pytest.fixture
def read_entry(tmp_path):
    source = Source()

    def read_entry(project, fresh_after=0.0, host=HOST, address=ADDRESS):
        return DownloadCache(project and tmp_path / project, fresh_after).fetch(host, address, source)[0].read_text()

    return read_entry


def list_user_files():
    return list(get_user_cache_directory().glob("*/cache/*.*"))


def test_projects_and_calls_without_a_project_share_one_download_and_one_file(read_entry, tmp_path):
    assert [read_entry("a"), read_entry("b"), read_entry(None)] == ["1"] * 3
    assert next(tmp_path.glob("a/cache/*.dat")).samefile(next(tmp_path.glob("b/cache/*.dat")))


def test_a_refresh_updates_the_user_tier_but_no_other_project(read_entry):
    assert [read_entry("a"), read_entry("b"), read_entry("a", time.time())] == ["1", "1", "2"]
    assert [read_entry("b"), read_entry("c")] == ["1", "2"]


def test_an_evicted_response_is_not_restored_from_the_user_tier(read_entry, tmp_path):
    assert [read_entry("a"), read_entry("b")] == ["1", "1"]
    DownloadCache(tmp_path / "a").evict([HOST + ADDRESS])
    assert [read_entry("a"), read_entry("b")] == ["2", "1"]
    DownloadCache(tmp_path / "b").evict([HOST + ADDRESS])
    assert read_entry("b") == "2"


def test_pruning_a_project_affects_no_other_tier(read_entry, tmp_path):
    assert [read_entry("a"), read_entry("b")] == ["1", "1"]
    DownloadCache(tmp_path / "a").prune((), time.time() + 1)
    assert not list(tmp_path.glob("a/cache/*")) and [read_entry("b"), read_entry("c")] == ["1", "1"]


def test_the_user_tier_expires_unused_entries_and_projects_keep_theirs(read_entry):
    read_entry("a")
    for path in list_user_files():
        os.utime(path, (0, 0))
    cache._prune_user_tier.cache_clear()
    assert read_entry("b", address="/other.dat") == "2" and len(list_user_files()) == 2
    assert read_entry("a") == "1"


def test_mirrors_share_entries_only_within_a_project(read_entry):
    assert [read_entry("a"), read_entry("a", host="http://other"), read_entry("b", host="http://other")] == list("112")


def test_a_project_needs_only_the_project_directory(read_entry):
    read_entry("a")
    shutil.rmtree(get_user_cache_directory())
    assert read_entry("a") == "1" and not get_user_cache_directory().exists()


def test_a_damaged_user_entry_is_downloaded_again(read_entry):
    read_entry(None)
    next(path for path in list_user_files() if path.suffix == ".dat").write_text("damaged")
    assert read_entry("a") == "2"


def test_an_unwritable_user_tier_is_skipped(read_entry, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TRACTLINE_CACHE_DIR", str(tmp_path / "file"))
    assert [read_entry("a"), read_entry("a"), read_entry("b")] == list("112")
    assert DownloadCache(tmp_path / "a").list_urls(HOST, "") == [HOST + ADDRESS]


def test_entries_are_copied_between_file_systems(read_entry, monkeypatch):
    def reject_link(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(Path, "hardlink_to", reject_link)
    assert [read_entry("a"), read_entry("b")] == ["1", "1"]


def test_concurrent_projects_send_one_request(tmp_path):
    source = Source(delay_s=0.2)
    with ThreadPoolExecutor(4) as pool:
        paths = pool.map(lambda name: DownloadCache(tmp_path / name).fetch(HOST, ADDRESS, source)[0], "abcd")
        assert [path.read_text() for path in paths] == ["1"] * 4
    assert source.request_count == 1


def test_a_project_requests_only_the_lines_that_no_other_has_pulled(service, tmp_path):
    for name, codes in {"a": ["B01003_001", "B19013_001"], "b": ["B19013_001", "B25077_001"]}.items():
        client = CensusClient(Downloader(DownloadCache(tmp_path / name), **get_census_settings(tmp_path)))
        table = client.fetch_estimates(TRACT, ["10"], 2020, codes)
    assert len(service.requests) == 2 and "B19013" not in service.requests[1]
    assert table["B19013_001E"].to_dict() == service.tables[2020]["B19013_001E"].to_dict()
