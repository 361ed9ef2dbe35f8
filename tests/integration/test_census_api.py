import json
import logging
import re
import time
import traceback

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import requests
import shapely

from tests.support.fake_census import KEY, Response, build_html_page, zip_shapefile
from tractline.census.cache import DownloadCache
from tractline.census.client import CensusClient
from tractline.census.downloads import Downloader
from tractline.census.geography import METRO_LIST, TRACT
from tractline.census.network import RetryPolicy
from tractline.config.project import get_census_settings, load_project
from tractline.errors import TractlineError

FAST_RETRIES = RetryPolicy(connect_timeout_s=2, read_timeout_s=2, attempts=3, initial_backoff_s=0.01)
ARCHIVE = "/geo/tiger/GENZ2020/shp/cb_2020_10_tract_500k.zip"


@pytest.fixture
def project(directory, service):
    return load_project(directory.write('vintages = [2020]\n[regions.a]\nstate = "DE"').path)


def build_client(project, retry_policy=FAST_RETRIES, batch_id=""):
    settings = get_census_settings(project.directory)
    return CensusClient(
        Downloader(DownloadCache(project.state), batch_id=batch_id, retry_policy=retry_policy, **settings)
    )


@pytest.fixture
def client(project):
    return build_client(project)


def fetch_estimates(client, codes=("B01003_001",), counties=(), vintage=2015):
    return client.fetch_estimates(TRACT, [f"10{county}" for county in counties] or ["10"], vintage, codes)


def list_cache_files(project):
    return list((project.state / "cache").rglob("*.*"))


def fail_first(times, corrupt_response):
    """Return a fault that applies `faulty` to the first `times` responses."""
    targets = []
    return lambda target, reply: targets.append(target) or (corrupt_response(reply) if len(targets) <= times else reply)


def test_chunks_are_joined_on_geoid_when_rows_are_shuffled_or_missing(client, service):
    table = service.tables[2015]
    codes = [*(f"B99001_{line:03d}" for line in range(1, 61)), "DP02_0068P", "S1901_C01_012"]
    columns = [code + ending for code in codes for ending in "EM"]
    values = pd.DataFrame(np.random.default_rng(0).integers(0, 9999, (len(table), len(columns))), table.index, columns)
    service.tables[2015] = pd.concat([table, values], axis=1)

    def drop_a_row(target, reply):
        return Response(200, reply.body.rpartition(b", [")[0] + b"]") if "B99001_060E" in target else reply

    service.fault = drop_a_row
    estimates = fetch_estimates(client, codes, ["001", "003"])[columns]
    assert estimates["B99001_060E"].isna().sum() == 2 and estimates["B99001_001E"].notna().all()
    assert ((estimates == values.loc[estimates.index]) | estimates.isna()).all(axis=None)
    # Three detailed chunks, a profile and a subject table for each county, and no request for metadata.
    assert len(service.requests) == 10


def test_a_response_that_lacks_many_rows_is_rejected_and_evicted(client, project, service):
    service.tables[2015]["DP02_0068PE"] = service.tables[2015]["DP02_0068PM"] = 5
    service.fault = lambda target, reply: (
        Response(200, json.dumps(json.loads(reply.body)[:50]).encode()) if "profile" in target else reply
    )
    with pytest.raises(TractlineError, match="responses omit"):
        fetch_estimates(client, ["B01003_001", "DP02_0068P"])
    assert not list_cache_files(project)


def test_only_lines_that_are_not_cached_are_requested(client, service):
    initial = fetch_estimates(client, ["B01003_001", "B19013_001"])
    assert fetch_estimates(client, ["B19013_001", "B25077_001"])["B19013_001E"].equals(initial["B19013_001E"])
    fetch_estimates(client, ["B01003_001", "B25077_001"])
    assert len(service.requests) == 2 and "get=B25077_001E%2CB25077_001M&" in service.requests[1]


def test_a_cached_pull_needs_no_request_and_no_key(client, service, monkeypatch):
    before = fetch_estimates(client)
    monkeypatch.delenv("CENSUS_API_KEY")
    pd.testing.assert_frame_equal(fetch_estimates(client), before)
    assert len(service.requests) == 1


def test_a_damaged_cache_entry_is_fetched_again(client, project):
    before = fetch_estimates(client)
    for path in list_cache_files(project):
        path.write_bytes(path.read_bytes()[:40])
    pd.testing.assert_frame_equal(fetch_estimates(client), before)


def test_the_key_may_come_from_a_dot_env_file(client, project, monkeypatch):
    monkeypatch.delenv("CENSUS_API_KEY")
    (project.directory / ".env").write_text(f'CENSUS_API_KEY="{KEY}"\r\n', encoding="utf-16")
    assert len(fetch_estimates(client)) == 401


def test_a_line_published_without_a_margin_gets_a_null_one(client, service):
    del service.tables[2015]["B01003_001M"]
    assert fetch_estimates(client)[["B01003_001E", "B01003_001M"]].notna().sum().tolist() == [401, 0]


FAULTS = {
    "busy": lambda reply: Response(503, build_html_page("Unavailable")),
    "rate limit": lambda reply: Response(429),
    "dropped": lambda reply: None,
    "truncated": lambda reply: Response(200, reply.body, cut_at=100),
    "invalid JSON": lambda reply: Response(200, reply.body[:100]),
    "HTML page": lambda reply: Response(200, build_html_page("Maintenance")),
    "rejection page": lambda reply: Response(200, build_html_page("Request Rejected")),
    "forbidden": lambda reply: Response(403, build_html_page("Forbidden")),
    "duplicate rows": lambda reply: Response(200, json.dumps((rows := json.loads(reply.body)) + rows[1:]).encode()),
    "missing column": lambda reply: Response(200, json.dumps([row[1:] for row in json.loads(reply.body)]).encode()),
    "query failed": lambda reply: Response(400, b"There was an error while running your query.  We've logged it."),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_transient_fault_is_retried(client, service, fault):
    service.fault = fail_first(2, FAULTS[fault])
    assert len(fetch_estimates(client)) == 401 and len(service.requests) == 3


@pytest.mark.parametrize("fault", [*FAULTS, "echo"])
def test_a_persistent_fault_is_an_error_without_the_key_and_nothing_is_cached(client, project, service, caplog, fault):
    caplog.set_level(logging.DEBUG)
    service.fault = lambda target, reply: Response(400, target.encode()) if fault == "echo" else FAULTS[fault](reply)
    with pytest.raises(TractlineError, match="the Census API") as raised:
        fetch_estimates(client)
    error, outputs = raised.value, [caplog.text]
    while error:
        outputs += traceback.format_exception(error)
        error = error.__context__
    assert "urllib3" in caplog.text and KEY not in "".join(outputs)
    assert not list_cache_files(project)


def test_a_slow_service_times_out(project, service):
    service.fault = lambda target, reply: time.sleep(0.5)
    with pytest.raises(TractlineError, match="timed out, 2 times"):
        fetch_estimates(build_client(project, RetryPolicy(read_timeout_s=0.05, attempts=2, initial_backoff_s=0.01)))


def test_backoff_doubles_and_respects_retry_after(project, service, monkeypatch):
    delays, replies = [], iter([Response(503), Response(503), Response(429, headers={"Retry-After": "30"})])
    monkeypatch.setattr("tenacity.nap.time.sleep", delays.append)
    service.fault = lambda target, reply: next(replies, reply)
    fetch_estimates(build_client(project, RetryPolicy(initial_backoff_s=1)))
    assert 1 <= delays[0] <= 2 <= delays[1] <= 3 and delays[2] == 30


def test_a_key_page_behind_a_followed_redirect_is_recognized(client, service):
    service.fault = lambda target, reply: Response(200, build_html_page("Missing Key"))
    with pytest.raises(TractlineError, match="rejected the key"):
        fetch_estimates(client)
    assert len(service.requests) == 1


@pytest.mark.parametrize(
    "corrupt_response",
    [
        lambda reply: Response(200, reply.body[:-200]),
        lambda reply: Response(200, reply.body, cut_at=5000),
        lambda reply: Response(200, reply.body[:5000] + bytes(100) + reply.body[5100:]),
        lambda reply: Response(200, build_html_page("Request Rejected")),
        lambda reply: Response(403, build_html_page("Forbidden")),
    ],
)
def test_a_bad_archive_is_retried_and_never_cached(client, project, service, corrupt_response):
    service.fault = lambda target, reply: corrupt_response(reply)
    with pytest.raises(TractlineError, match=f"{service.url}{ARCHIVE} .* 3 times.*FILES_URL to a mirror.*boundaries"):
        client.fetch_areas(ARCHIVE[1:])
    assert not list_cache_files(project) and len(service.requests) == 3
    service.fault = fail_first(2, corrupt_response)
    assert len(client.fetch_areas(ARCHIVE[1:])) == len(build_client(project).fetch_areas(ARCHIVE[1:])) > 390
    assert len(service.requests) == 6


def test_a_rejection_page_is_retried_for_labels_summary_files_and_the_metro_list(client, service):
    service.add_labels(2020, "", {"B01003_001": "Estimate!!Total"})
    service.reject_requests("variables.json", 2)
    assert client.fetch_variables("detailed", 2020)["B01003_001"].label == "Estimate!!Total"
    client.downloads.api_key = None
    service.add_summary_files(2020)
    service.reject_requests(".dat", 2)
    assert len(fetch_estimates(client, vintage=2020)) == 401
    service.reject_requests(METRO_LIST, 3)
    with pytest.raises(TractlineError, match=f"{METRO_LIST} sent a rejection page.* 3 times.*counties instead"):
        client.fetch_metro_counties()


def test_every_request_names_tractline_and_only_the_api_gets_the_key(client, service):
    assert requests.get(service.url + ARCHIVE, timeout=5).status_code == 403
    fetch_estimates(client), client.fetch_variables("detailed", 2015), client.fetch_areas(ARCHIVE[1:])
    assert [bool(re.fullmatch(r"Tractline/\d.*", name)) for name in service.user_agents] == [False, True, True, True]
    assert [KEY in target for target in service.requests] == [False, True, True, False]


def test_the_key_of_a_label_request_is_never_stored_or_logged(client, project, service, caplog):
    caplog.set_level(logging.DEBUG)
    for vintage in (2015, 2020):
        service.add_labels(vintage, "", {"B01003_001": "Estimate!!Total"})
    assert list(client.fetch_variables("detailed", 2015)) == ["B01003_001"]
    assert list(client.downloads.sources) == [f"{service.url}/data/2015/acs/acs5/variables.json"]
    service.fault = lambda target, reply: None
    with pytest.raises(TractlineError) as raised:
        build_client(project, batch_id="run").fetch_variables("detailed", 2020)
    stored = [f"{path}{path.read_text()}" for path in list_cache_files(project)]
    assert "urllib3" in caplog.text
    assert KEY not in "".join([*stored, caplog.text, *traceback.format_exception(raised.value)])


@pytest.mark.parametrize(("key", "message"), [(None, "needs a key"), ("wrong", "rejected the key")])
def test_labels_report_a_missing_or_invalid_key_without_retrying(client, service, key, message):
    service.add_labels(2015, "", {"B01003_001": "Estimate!!Total"})
    client.downloads.api_key = key
    with pytest.raises(TractlineError, match=message):
        client.fetch_variables("detailed", 2015)
    assert sum("variables.json" in target for target in service.requests) == 1


def test_a_batch_retries_labels_once_and_recovers_with_the_host(project, service, caplog):
    caplog.set_level(logging.INFO)
    service.add_labels(2015, "", {"B01003_001": "Estimate!!Total"})
    service.fault = lambda target, reply: None

    def count_failed_requests(batch_id):
        client = build_client(project, batch_id=batch_id)
        service.requests.clear(), caplog.clear()
        for vintage in (2015, 2020):
            with pytest.raises(TractlineError, match="could not be reached"):
                client.fetch_variables("detailed", vintage)
        return len(service.requests)

    assert [count_failed_requests(batch_id) for batch_id in ("", "", "a", "b", "a")] == [3, 3, 3, 3, 1]
    assert not caplog.text
    service.fault = fail_first(2, FAULTS["dropped"])
    assert len(fetch_estimates(build_client(project, batch_id="a"))) == 401
    assert list(build_client(project, batch_id="a").fetch_variables("detailed", 2015)) == ["B01003_001"]
    service.fault = fail_first(2, FAULTS["dropped"])
    assert build_client(project, batch_id="a").fetch_variables("profile", 2015) == {}


def test_annotations_become_sentinels_and_other_text_is_an_error(client, project, service):
    table = service.tables[2015].sort_index().head(5)
    service.tables[2015] = table.assign(B19013_001E=["250,000+", "-", "39.4", "", None], B25077_001E="oops")
    np.testing.assert_array_equal(
        fetch_estimates(client, ["B19013_001"])["B19013_001E"], [250001, -666666666, 39.4, np.nan, np.nan]
    )
    entries = list_cache_files(project)
    with pytest.raises(TractlineError, match="text instead of numbers in B25077_001E"):
        fetch_estimates(client, ["B19013_001", "B25077_001"])
    assert list_cache_files(project) == entries


@pytest.mark.parametrize(
    ("vintage", "path", "columns", "land_km2"),
    [
        (2009, "PREVGENZ/tr/tr00shp/tr10_d00_shp", {"STATE": "10", "COUNTY": "001", "TRACT": ["0401", "0401"]}, np.nan),
        (
            2010,
            "GENZ2010/gz_2010_10_140_00_500k",
            {"STATE": ["10"], "COUNTY": "001", "TRACT": "040100", "CENSUSAREA": 2.0},
            5.18,
        ),
        (2012, "TIGER2012/TRACT/tl_2012_10_tract", {"GEOID": ["10001040100"], "ALAND": 3_000_000}, 3),
        (2013, "GENZ2013/cb_2013_10_tract_500k", {"GEOID": ["10001040100"], "ALAND": 3_000_000}, 3),
        (2014, "GENZ2014/shp/cb_2014_10_tract_500k", {"GEOID": ["10001040100"], "ALAND": 3_000_000}, 3),
    ],
)
def test_each_boundary_file_layout_is_found_and_read(client, service, vintage, path, columns, land_km2):
    frame = pd.DataFrame(columns)
    squares = [shapely.force_3d(shapely.box(-75 + 2 * row, 39, -74 + 2 * row, 40)) for row in frame.index]
    shapes = gpd.GeoDataFrame(frame, geometry=squares, crs="EPSG:4269")
    service.files[f"/geo/tiger/{path}.zip"] = zip_shapefile(shapes, "shapes")
    [tract] = client.fetch_boundaries(TRACT, ["10"], vintage).itertuples()
    assert (tract.geoid, tract.geometry.area, tract.geometry.has_z) == ("10001040100", pytest.approx(len(frame)), False)
    assert tract.land_km2 == pytest.approx(land_km2, abs=0.001, nan_ok=True)
