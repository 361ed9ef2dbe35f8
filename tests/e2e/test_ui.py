"""The Dagster UI and daemon, as `tractline ui` and `dg dev` serve them."""

import pickle

import requests

from tests.support.dagster_runs import STUDY, TWO_REGIONS
from tests.support.helpers import ROOT, ProjectDirectory
from tests.support.manual import parse_code_blocks
from tests.support.public_routes import DEFAULT_LAUNCHER, write_dagster_settings
from tests.support.ui import is_running, serve_ui, wait_until
from tractline.pipelines.execution.ui_companion import reload_ui


def test_the_ui_shows_command_line_runs_and_its_own_runs_reach_the_warehouse(directory, service, tmp_path):
    directory.write(TWO_REGIONS).run("--region", "kent")
    with serve_ui(["tractline", "ui"], directory.path, tmp_path / "log") as ui:
        assert [(run["jobName"], run["status"]) for run in ui.list_runs()] == [
            ("publish", "SUCCESS"),
            ("study", "SUCCESS"),
        ]
        with service.block_requests("cb_2020_10_tract") as has_arrived:
            stopped = ui.launch("study", "delaware|2020")
            assert has_arrived.wait(300) and ui.terminate(stopped) == "TerminateRunSuccess"
            assert ui.wait_for_run(stopped) == "CANCELED"
        ended = [ui.wait_for_run(run) for run in [ui.launch("study", key) for key in ("delaware|2020", "kent|2020")]]
        assert ended == ["SUCCESS", "SUCCESS"]
        wait_until(
            lambda: directory.query_value("SELECT count(DISTINCT region) FROM coefficients") == 2, ui.log.read_text
        )
        process_ids = ui.list_processes()
    wait_until(lambda: not any(map(is_running, process_ids)), seconds=60)
    assert "unchanged" in directory.run("--region", "delaware")


def test_the_manual_s_merged_definitions_are_served_and_run(directory, demo, tmp_path):
    [code] = (
        code for language, code in parse_code_blocks((ROOT / "docs/dagster.md").read_text()) if language == "python"
    )
    (directory.copy_from(demo).path / "definitions.py").write_text(code)
    with serve_ui(["tractline", "ui", "--definitions", "definitions.py"], directory.path, tmp_path / "log") as ui:
        assert {"path": ["census", "tracts"]} in [node["assetKey"] for node in ui.list_assets()]
        nodes = ui.run_query("{ assetNodes { assetKey { path } partitionKeys } }")["assetNodes"]
        assert {"assetKey": {"path": ["census", "models", "degrees"]}, "partitionKeys": ["georgia|1990"]} in nodes
        assert ui.wait_for_run(ui.launch("overview_job", "georgia|1990")) == "SUCCESS", ui.log.read_text()
        wait_until(lambda: ("census_publish", "SUCCESS") in [(run["jobName"], run["status"]) for run in ui.list_runs()])
    overview = pickle.loads((directory.path / ".tractline/dagster/storage/overview/georgia/1990").read_bytes())
    assert overview == {
        "km2": round(directory.query_value("SELECT sum(area_km2) FROM tracts WHERE region = 'georgia'")),
        "estimates": directory.query_value("SELECT count(*) FROM coefficients WHERE model = 'degrees'"),
    }


def test_dagster_s_default_launcher_gives_the_results_of_the_pooled_one(service, tmp_path):
    results = []
    for name, settings in {"pooled": "", "public": DEFAULT_LAUNCHER}.items():
        project = ProjectDirectory(tmp_path / name).write(STUDY.partition("[models")[0])
        write_dagster_settings(project.path, settings)
        with serve_ui(["tractline", "ui"], project.path, tmp_path / "log") as ui:
            assert ui.wait_for_run(ui.launch("study", "delaware|2020")) == "SUCCESS"
            wait_until((project.path / "warehouse.duckdb").exists, ui.log.read_text)
        results.append(project.hash_results())
    assert results[0] == results[1] and project.query_value("SELECT count(*) FROM segregation")


def test_dg_dev_works_at_the_root_of_the_repository(directory, tmp_path):
    with serve_ui(
        ["dg", "dev", "--workspace", "workspace.yaml"],
        ROOT,
        tmp_path / "log",
        TRACTLINE_PROJECT=str(directory.write(STUDY).path),
    ) as ui:
        response = ui.run_query(
            "{ assetNodes { groupName } instance { maxConcurrentRuns: runQueueConfig { maxConcurrentRuns } } }",
            until=lambda data: data["assetNodes"],
        )
    assert len(response["assetNodes"]) == 10 and response["instance"]["maxConcurrentRuns"] == {"maxConcurrentRuns": 4}


def test_a_backfill_shows_each_analysis_only_where_it_runs_and_links_to_its_report(directory, demo, tmp_path):
    directory.copy_from(demo)
    asset = '{ a: assetNodeOrError(assetKey: {path: ["models", "degrees"]}) { ... on AssetNode { $ } } }'
    with serve_ui(["tractline", "ui"], directory.path, tmp_path / "log") as ui:
        ui.list_assets()
        assert ui.run_query(asset.replace("$", "partitionKeys"))["a"]["partitionKeys"] == ["georgia|1990"]

        backfill = ui.launch_backfill(["georgia|1990"], assets=[["tracts"], ["models", "degrees"]])
        assert ui.wait_for_backfill(backfill) == "COMPLETED_SUCCESS", ui.log.read_text()
        fields = "assetMaterializations(limit: 1) { metadataEntries { label ... on UrlMetadataEntry { url } } }"
        [materialization] = ui.run_query(asset.replace("$", fields))["a"]["assetMaterializations"]
        [url] = [entry["url"] for entry in materialization["metadataEntries"] if entry["label"] == "report"]
        assert "Georgia" in requests.get(url, timeout=60).text
        assert requests.get(url, headers={"Host": "example.com"}, timeout=60).status_code == 404


def test_a_mistake_in_the_project_file_is_shown_until_it_is_corrected(directory, demo, tmp_path):
    directory.copy_from(demo).edit("k = 4", "k = 4")  # Any edit turns the reports off, which removes an asset.
    query = "{ assetNodes { description assetKey { path } } }"
    with serve_ui(["tractline", "ui"], directory.path, tmp_path / "log") as ui:
        asset_count = len(ui.list_assets())
        directory.edit("hot_spots", "hot_spot")
        [node] = ui.run_query(query, until=lambda data: len(data["assetNodes"]) == 1)["assetNodes"]
        assert "describe.poverty" in node["description"] and len(node["description"].splitlines()) == 1
        reload_ui(ui.url)
        directory.edit("hot_spot", "hot_spots")
        ui.run_query(query, until=lambda data: len(data["assetNodes"]) == asset_count)
