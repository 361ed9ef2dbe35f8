"""`tractline.get_tracts`, and through it the geographies `place` and `zcta`."""

import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from tests.support.fake_census import KEY, FakeCensusServer
from tests.support.simulated_state import ZCTAS, build_box, serve_state
from tractline import get_tracts, read
from tractline.census.cache import get_user_cache_directory
from tractline.errors import TractlineError
from tractline.hashing import hash_file


@pytest.fixture(scope="module")
def server():
    with FakeCensusServer() as server:
        serve_state(server, (2019, 2020, 2024))
        server.tables[2024].loc["10001010000", ["B19013_001E", "B19013_001M"]] = -666666666, -222222222
        server.add_summary_files(2024)
        yield server


@pytest.fixture
def service(server, monkeypatch, tmp_path):
    server.set_environment(monkeypatch).requests.clear()
    monkeypatch.setenv("TRACTLINE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return server


def list_geoids(vintage=2024, **region):
    return get_tracts("total_population", vintage, **region)["geoid"].tolist()


def test_estimates_are_decoded_and_have_margins_by_the_handbook_s_rule(service):
    frame = get_tracts(["median_income", "pct_renter", "B25003_001"], vintage=2024, counties=["Kent, DE"])
    names = [name + suffix for name in ("median_income", "pct_renter", "B25003_001") for suffix in ("", "_moe")]
    assert list(frame) == ["geoid", "name", *names, "area_km2", "geometry"]
    assert frame.crs == "EPSG:4326" and len(frame) == 12 and frame.geometry.is_valid.all()
    assert frame.loc[0, ["median_income", "median_income_moe"]].isna().all()
    rows = service.tables[2024].loc[frame["geoid"]]
    share = rows["B25003_003E"] / rows["B25003_001E"]
    moe = np.sqrt((rows["B25003_003M"] ** 2 - (share * rows["B25003_001M"]) ** 2).where(lambda x: x > 0))
    moe = moe.fillna(np.hypot(rows["B25003_003M"], share * rows["B25003_001M"])) / rows["B25003_001E"]
    assert frame["pct_renter"].tolist() == pytest.approx((100 * share).tolist())
    assert frame["pct_renter_moe"].tolist() == pytest.approx((100 * moe).tolist())


def test_a_project_gives_the_same_rows_from_the_same_downloads(service, directory):
    variables = {"median_rent": "median_rent", "pop_density": "pop_density", "ratio": "median_value / median_income"}
    frame = get_tracts(variables, 2019, place="Dover, DE", dollars=2024)
    requests = set(service.requests)
    service.requests.clear()
    directory.write("""vintages = 2019
dollars = 2024
include = ["median_rent", "pop_density"]
regions.a.place = "Dover, DE"
variables.ratio = "median_value / median_income"
""").run()
    pd.testing.assert_frame_equal(frame, read("tracts", directory.path)[list(frame)], check_dtype=False)
    assert requests.isdisjoint(service.requests) and frame.attrs["notes"] == ["The place is Dover, DE (1021200)."]


def test_a_second_call_sends_no_request_unless_it_refreshes(service):
    list_geoids(state="DE")
    request_count = len(service.requests)
    list_geoids(states=("DE",))
    assert len(service.requests) == request_count
    list_geoids(state="DE", refresh=True)
    assert len(service.requests) == 2 * request_count


@pytest.mark.parametrize("vintage", [2019, 2024])
@pytest.mark.parametrize("geography", ["tract", "county", "place", "zcta"])
def test_the_api_and_the_summary_files_agree(service, monkeypatch, geography, vintage):
    monkeypatch.delenv("CENSUS_API_KEY")
    keyless = get_tracts(["median_income", "pct_renter"], vintage, state="DE", geography=geography)
    assert not any(target.startswith("/data") for target in service.requests)
    keyed = get_tracts(["median_income", "pct_renter"], vintage, state="DE", geography=geography, api_key=KEY)
    pd.testing.assert_frame_equal(keyed, keyless)
    source = {"place": service.places, "zcta": service.zctas}.get(geography, service.tables)[vintage]
    assert keyed["median_income"].iloc[-1] == source.at[keyed["geoid"].iloc[-1], "B19013_001E"]


@pytest.mark.parametrize(
    ("region", "expected"),
    [
        ({"geography": "zcta", "state": "DE"}, ["10001", "19901", "19902", "19903"]),
        ({"geography": "zcta", "counties": "Kent, DE"}, ["10001", "19901", "19902"]),
        ({"geography": "zcta", "counties": "New Castle, DE"}, ["19903"]),
        ({"geography": "zcta", "counties": "10001", "assign": "intersects"}, list(ZCTAS)),
        ({"geography": "zcta", "metro": "Dover"}, ["10001", "19901", "19902", "19903"]),
        ({"geography": "zcta", "place": "Smyrna, DE", "assign": "intersects"}, ["19902"]),
        ({"geography": "zcta", "within": "west.gpkg"}, ["10001", "19901", "21620"]),
        ({"geography": "zcta", "within": "west.gpkg", "state": "DE"}, ["10001", "19901"]),
        ({"geography": "place", "counties": "Kent, DE"}, ["1021200", "1067310"]),
        ({"geography": "place", "place": "Smyrna, DE"}, ["1067310"]),
    ],
)
def test_places_and_zctas_are_selected_by_boundary(service, region, expected):
    gpd.GeoSeries([build_box(-3, 1.4)], crs="EPSG:4269").to_file("west.gpkg")
    assert list_geoids(**region) == expected


@pytest.mark.parametrize(("vintage", "name"), [(2020, "cb_2019_us_zcta510"), (2024, "cb_2020_us_zcta520")])
def test_the_acs_of_2020_still_has_the_zctas_of_2010(service, vintage, name):
    list_geoids(vintage, state="DE", geography="zcta")
    assert any(name in target for target in service.requests)


def test_a_zcta_without_a_row_is_noted(service, monkeypatch):
    monkeypatch.setitem(service.zctas, 2024, service.zctas[2024].drop("19902"))
    frame = get_tracts("white", 2024, state="DE", geography="zcta")
    assert frame.attrs["notes"] == ["The 2024 ACS has no row for the zcta 19902."]


def test_a_table_cached_without_zctas_serves_tracts_and_is_replaced_for_zctas(service, monkeypatch):
    monkeypatch.delenv("CENSUS_API_KEY")
    list_geoids(state="DE")
    [path] = get_user_cache_directory().rglob("*.dat")
    table = pq.read_table(path, filters=[("GEO_ID", "<", "160")])
    pq.write_table(table.replace_schema_metadata(), path)
    receipt = path.with_suffix(".receipt")
    receipt.write_text(json.dumps(json.loads(receipt.read_text()) | {"kept": hash_file(path)}))
    service.requests.clear()
    assert len(list_geoids(state="DE")) == 24 and not service.requests
    assert len(list_geoids(state="DE", geography="zcta")) == 4


@pytest.mark.parametrize(
    ("variables", "arguments", "message"),
    [
        ("median_incme", {"state": "DE"}, '^variables: unknown variable "median_incme". Did you mean "median_income"'),
        ({"a": "white +"}, {"state": "DE"}, "^variables: "),
        ("white", {}, "^pass one of state, "),
        ("white", {"counties": ["Kent"]}, '^counties: "Kent" needs its state'),
        ("white", {"state": "Delawear"}, '^state: unknown state "Delawear"'),
        ("white", {"state": "DE", "vintage": 2005}, "^vintage: the five-year ACS begins with 2009"),
        ("white", {"state": "DE", "vintage": 2010, "geography": "zcta"}, "^vintage: zctas begin with 2011"),
        ("pct_broadband", {"state": "DE", "vintage": 2016}, "B28002 begins with 2017"),
        ("county", {"state": "DE", "geography": "zcta"}, '"county" is read from GEOIDs .* geography is "zcta"'),
    ],
)
def test_a_bad_argument_is_named_before_any_request(service, variables, arguments, message):
    with pytest.raises(TractlineError, match=message):
        get_tracts(variables, **{"vintage": 2024} | arguments)
    assert not service.requests
