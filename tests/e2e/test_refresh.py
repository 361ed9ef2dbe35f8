"""A project that is left running: new vintages, edits, and clearing up."""

import os
import time

import dagster as dg
import duckdb

from tests.support.fake_census import Response
from tests.support.helpers import build_grid, simulate_state
from tests.support.ui import serve_ui
from tractline.census.network import RetryPolicy
from tractline.config.project import load_project
from tractline.pipelines import build_definitions

STUDY = 'vintages = "2020-"\ninclude = ["white"]\nregions.a.state = "DE"\n'


def release_vintage(service, vintage, *, has_boundaries=True):
    service.tables[vintage], boundaries = simulate_state(2015)
    if has_boundaries:
        service.add_boundaries(boundaries, vintage)


def list_vintages(directory):
    return directory.sql("SELECT DISTINCT vintage FROM tracts ORDER BY 1")["vintage"].tolist()


def test_a_refresh_skips_what_is_not_out_fails_on_an_outage_and_adds_only_what_is_new(directory, service, monkeypatch):
    directory.write(STUDY).run()
    runs, warehouse = directory.get_run_ids_by_asset(), (directory.path / "warehouse.duckdb").resolve()
    service.requests.clear()
    release_vintage(service, 2021, has_boundaries=False)
    assert "unchanged" in directory.run() and not service.requests
    assert "unchanged" in directory.run("--refresh") and (directory.path / "warehouse.duckdb").resolve() == warehouse

    with monkeypatch.context() as patch:
        patch.setattr(RetryPolicy.__init__, "__defaults__", (1, 1, 2, 0.01))
        patch.setattr(service, "fault", lambda target, reply: Response(503))
        assert "answered 503, 2 times" in directory.run_failing("--refresh")

    release_vintage(service, 2021)
    assert "has published 2021" in directory.run("--refresh") and list_vintages(directory) == [2020, 2021]
    assert (
        directory.sql("SELECT asset, run_id FROM lineage WHERE vintage = 2020")
        .set_index("asset")["run_id"]
        .equals(runs)
    )


def test_latest_keeps_the_old_vintage_until_the_new_one_has_a_result_and_then_clears_it_away(directory, service):
    directory.write(STUDY.replace("2020-", "latest")).run()
    release_vintage(service, 2022)
    good = service.tables[2022]["B03002_003E"].copy()
    service.tables[2022]["B03002_003E"] = -1
    assert "a check failed" in directory.run_failing("--refresh") and list_vintages(directory) == [2020]

    state = directory.path / ".tractline"
    for path in (state / "cache").rglob("*.*"):
        os.utime(path, (0, 0))
    service.tables[2022]["B03002_003E"] = good
    directory.run()
    assert list_vintages(directory) == [2022] and [path.name for path in state.glob("partitions/a/*")] == ["2022"]
    receipts = "".join(path.read_text() for path in (state / "cache").rglob("*.receipt"))
    assert "cb_2022" in receipts and "2020/" not in receipts


def test_an_open_range_of_files_follows_the_files(directory):
    directory.write('regions.a = { files = "a_{vintage}.csv", vintages = "2010-" }')
    for year in (2005, 2012, 2030):
        (directory.path / f"a_{year}.csv").touch()
    assert load_project(directory.path).config.regions["a"].vintages == [2012, 2030]


def test_the_sensor_sees_edits_to_the_project_file_and_to_the_user_s_files(directory):
    shapes = build_grid(3, 3).rename_axis("id").reset_index()
    shapes.to_file(directory.path / "a.geojson")
    directory.write('regions.a = { files = "a.geojson", id = "id", vintages = [2000] }\n')
    sensor = build_definitions(load_project(directory.path)).resolve_sensor_def("edits")
    context = dg.build_sensor_context(instance=dg.DagsterInstance.ephemeral())

    def is_run_requested():
        return isinstance(sensor(context), dg.RunRequest)

    assert not is_run_requested()
    directory.edit("[2000] }", "[2000] }  # only a comment")
    assert not is_run_requested()
    shapes.assign(b=1).to_file(directory.path / "a.geojson")
    assert [is_run_requested(), is_run_requested()] == [True, False]
    directory.edit("# only", '\nvariables.c = "2 * b" #')
    assert is_run_requested()
    (directory.path / ".env").write_text("CENSUS_API_KEY=abc\n")
    assert [is_run_requested(), is_run_requested()] == [True, False]
    directory.edit("variables", "varables")
    assert sensor(context).skip_message.endswith('Did you mean "variables"?')


def test_a_daemon_publishes_a_new_vintage_and_a_new_region_while_a_reader_holds_the_warehouse(
    directory, service, tmp_path
):
    directory.write('schedule = "* * * * *"\n' + STUDY).run()

    def published(query, expected):
        for _ in range(300):
            if directory.query_value(query) == expected:
                return True
            time.sleep(1)
        return False

    with duckdb.connect(directory.path / "warehouse.duckdb", read_only=True) as reader:
        with serve_ui(["tractline", "ui"], directory.path, tmp_path / "log") as ui:
            release_vintage(service, 2021)
            ui.list_assets()
            directory.edit('regions.a.state = "DE"', 'regions.a.state = "DE"\nregions.b.counties = ["10001"]')
            assert published("SELECT count(DISTINCT (region, vintage)) FROM tracts", 4), (tmp_path / "log").read_text()
            keys = '{ assetNodeOrError(assetKey: {path: ["tracts"]}) { ... on AssetNode { partitionKeys } } }'
            ui.run_query(keys, until=lambda data: "b|2021" in data["assetNodeOrError"].get("partitionKeys", ()))
        assert reader.sql("SELECT count(*) FROM tracts").fetchall() == [(401,)]
