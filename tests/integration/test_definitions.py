"""The public Dagster interface: projects and a user's own definitions in one deployment."""

import dagster as dg
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from dagster_duckdb import DuckDBResource

from tests.support.dagster_runs import STUDY as CENSUS_STUDY
from tests.support.fake_census import KEY, FakeCensusServer
from tests.support.helpers import ROOT, ProjectDirectory, build_grid, serve_delaware
from tests.support.public_routes import DEFAULT_EVENT_LOG, write_dagster_settings
from tractline.config.project import load_project
from tractline.errors import TractlineError
from tractline.pipelines import build_definitions, build_partitions, restrict_partitions
from tractline.pipelines.definitions import build_deployment
from tractline.pipelines.execution.instance import open_instance
from tractline.resources.census import CensusResource
from tractline.resources.project import ProjectResource

STUDY = """
regions.a = { files = "a.geojson", id = "id", vintages = [2000] }
regions.b = { files = "a.geojson", id = "id", vintages = [2010] }
models.m = { formula = "y ~ x", regions = "a" }
"""


def write_project(path, slope):
    directory = ProjectDirectory(path).write(STUDY)
    x = np.arange(16.0)
    build_grid(4, 4).rename_axis("id").reset_index().assign(x=x, y=slope * x + x % 2 / 1e6).to_file(path / "a.geojson")
    return directory


def build_merged_definitions(parent):
    """Two projects, an asset that reads both, a job, and the multiprocess executor."""
    ins = {"tracts": dg.AssetIn(["east", "tracts"])}
    ins |= {side: dg.AssetIn([side, "models", "m"]) for side in ("east", "west")}

    @dg.asset(partitions_def=build_partitions(parent / "east"), ins=ins)
    def comparison(tracts: gpd.GeoDataFrame, east: pd.DataFrame, west: pd.DataFrame):
        slopes = [round(value, 3) for rows in (east, west) for value in rows.query("term == 'x'")["estimate"]]
        return dg.MaterializeResult(metadata={"slopes": slopes, "epsg": tracts.crs.to_epsg(), "rows": len(tracts)})

    job = dg.define_asset_job("compare", dg.AssetSelection.assets(comparison).upstream())
    return dg.Definitions.merge(
        *(build_definitions(parent / side, key_prefix=side) for side in ("east", "west")),
        dg.Definitions(assets=[comparison], jobs=[job], executor=dg.multiprocess_executor),
    )


def get_metadata(result):
    [materialization] = result.asset_materializations_for_node("comparison")
    return {name: entry.value for name, entry in materialization.metadata.items() if name in ("slopes", "epsg", "rows")}


def test_a_user_s_asset_gets_this_run_s_tables_from_two_projects(tmp_path):
    east, west = write_project(tmp_path / "east", 2), write_project(tmp_path / "west", 3)
    definitions = build_merged_definitions(tmp_path)
    dg.Definitions.validate_loadable(definitions)
    job = definitions.resolve_job_def("compare")
    assert get_metadata(job.execute_in_process(partition_key="a|2000")) == {"slopes": [2, 3], "epsg": 4326, "rows": 16}
    write_project(tmp_path / "east", 5)
    assert get_metadata(job.execute_in_process(partition_key="a|2000"))["slopes"] == [5, 3]
    # The model does not apply to region b, so its table is empty there.
    assert get_metadata(job.execute_in_process(partition_key="b|2010")) == {"slopes": [], "epsg": 4326, "rows": 16}
    # The project file does not define this pair, so every table is empty, and has its usual type.
    assert get_metadata(job.execute_in_process(partition_key="a|2010")) == {"slopes": [], "epsg": 4326, "rows": 0}
    definitions.resolve_job_def("west_publish").execute_in_process()
    assert west.query_value("SELECT estimate FROM coefficients WHERE term = 'x'") == pytest.approx(3)
    assert not (east.path / "warehouse.duckdb").exists()


def test_a_merged_analysis_has_only_its_regions_and_the_user_s_definitions_still_run(tmp_path):
    write_project(tmp_path / "east", 2), write_project(tmp_path / "west", 3)
    merged = build_merged_definitions(tmp_path)
    job = next(job for job in merged.jobs if job.name == "compare")
    sensor = dg.SensorDefinition("on_event", evaluation_fn=lambda: None, job=job)
    automation = dg.Definitions(sensors=[sensor], schedules=[dg.ScheduleDefinition(job=job, cron_schedule="0 0 * * *")])
    merged = dg.Definitions.merge(merged, automation)
    definitions = restrict_partitions(
        merged.map_asset_specs(func=lambda spec: spec.replace_attributes(owners=["team:a"]))
    )
    dg.Definitions.validate_loadable(definitions)
    specs = {spec.key.to_user_string(): spec for spec in definitions.resolve_all_asset_specs()}
    for name in ("east/models/m", "west/models/m"):
        assert specs[name].partitions_def.get_partition_keys() == ["a|2000"] and specs[name].owners == ["team:a"]
    assert len(specs["east/tracts"].partitions_def.get_partition_keys()) == 4
    for key, slopes in {"a|2000": [2, 3], "b|2010": []}.items():
        expected = {"slopes": slopes, "epsg": 4326, "rows": 16}
        assert get_metadata(definitions.resolve_job_def("compare").execute_in_process(partition_key=key)) == expected
        # This is the job that the UI runs for assets that are selected in its graph.
        implicit_job = definitions.resolve_implicit_global_asset_job_def()
        result = implicit_job.execute_in_process(partition_key=key, asset_selection=[dg.AssetKey("comparison")])
        assert get_metadata(result) == expected


def test_areas_of_one_region_have_only_its_partitions_although_their_change_has_every_region(directory):
    regions = "".join(f'regions.{name}.files = "{name}_{{vintage}}.csv"\n' for name in "ab")
    directory.write(
        f'vintages = [2000, 2010]\n{regions}areas.wards = {{ file = "w.geojson", id = "id", regions = "a" }}'
    )
    graph = build_deployment(load_project(directory.path)).resolve_asset_graph()
    assert graph.get(dg.AssetKey(["areas", "wards"])).partitions_def.get_partition_keys() == ["a|2000", "a|2010"]
    assert graph.get(dg.AssetKey("area_change")).partitions_def.get_partition_keys() == ["a", "b"]
    graph.validate_partitions()


def test_an_analysis_keeps_every_partition_where_the_user_maps_them(tmp_path):
    write_project(tmp_path, 2)

    @dg.asset(partitions_def=dg.StaticPartitionsDefinition(["a", "b"]), deps=[["models", "m"]])
    def by_region():
        pass

    merged = dg.Definitions.merge(build_definitions(tmp_path), dg.Definitions(assets=[by_region]))
    assert restrict_partitions(merged) is merged


def test_a_partition_is_committed_when_each_step_has_its_own_process(tmp_path):
    east = write_project(tmp_path / "east", 2).edit('models.m = { formula = "y ~ x", regions = "a" }', "")
    job = dg.build_reconstructable_job(
        __name__, "get_multiprocess_job", (str(east.path),), reconstructor_working_directory=str(ROOT)
    )
    with open_instance(load_project(east.path)) as instance:
        tags = {"dagster/partition": "a|2000"}
        with dg.execute_job(job, instance, tags=tags, raise_on_error=True) as result:
            assert result.success
    assert "unchanged" in east.run("--region", "a") and east.query_value("SELECT count(*) FROM tracts") == 16


def get_multiprocess_job(directory):
    job = dg.define_asset_job("all_steps", dg.AssetSelection.assets(["weights", "default"], "totals").upstream())
    return dg.Definitions.merge(build_definitions(directory), dg.Definitions(jobs=[job])).resolve_job_def("all_steps")


def test_an_unpartitioned_asset_gets_every_partition_or_an_error(tmp_path):
    directory = write_project(tmp_path, 2)

    @dg.asset
    def regions(tracts):
        return sorted(set(zip(tracts["region"], tracts["vintage"], strict=True)))

    definitions = dg.Definitions.merge(build_definitions(tmp_path), dg.Definitions(assets=[regions]))
    job = definitions.resolve_implicit_global_asset_job_def()
    directory.run("--region", "a")
    with pytest.raises(TractlineError, match="tracts is not materialized for b 2010"):
        job.execute_in_process(asset_selection=[regions.key])
    directory.run()
    assert job.execute_in_process(asset_selection=[regions.key]).output_for_node("regions") == [
        ("a", 2000),
        ("b", 2010),
    ]


def test_resources_are_replaceable_also_in_the_update_job(directory):
    directory.write(CENSUS_STUDY.partition("[segregation]")[0].replace("[2020]", "[2015, 2020]"))
    with FakeCensusServer() as server, open_instance(load_project(directory.path)) as instance:
        serve_delaware(server)
        resources = {
            "census": CensusResource(api_key=KEY, api_url=server.url, files_url=server.url),
            "duckdb": DuckDBResource(database=":memory:", connection_config={"threads": 1}),
            "project": ProjectResource(directory=str(directory.path)),
        }
        job = build_definitions(directory.path, key_prefix="census", resources=resources).resolve_job_def(
            "census_update"
        )
        assert job.execute_in_process(instance=instance).success
        assert instance.get_materialized_partitions(dg.AssetKey(["census", "tracts"])) == {
            "delaware|2015",
            "delaware|2020",
        }
    assert directory.query_value("SELECT count(*) FROM tracts") == 802
    with pytest.raises(TractlineError, match=r'unknown resource "censes"\. Did you mean "census"'):
        build_definitions(directory.path, resources={"censes": None})


def test_the_pooled_event_log_records_what_dagster_s_own_does(tmp_path):
    def list_events(directory, settings):
        write_dagster_settings(directory.path, settings.format(home=directory.path))
        directory.run("--region", "a")
        with open_instance(load_project(directory.path)) as instance:
            entries = [entry for run in instance.get_runs() for entry in instance.all_logs(run.run_id)]
            events = [(entry.dagster_event_type, entry.step_key) for entry in entries]
            return (
                type(instance.event_log_storage).__name__,
                events,
                instance.get_materialized_partitions(dg.AssetKey("tracts")),
            )

    pooled = list_events(write_project(tmp_path / "pooled", 2), "")
    public = list_events(write_project(tmp_path / "public", 2), DEFAULT_EVENT_LOG)
    assert (pooled[0], public[0]) == ("PooledEventLogStorage", "SqliteEventLogStorage") and pooled[1:] == public[1:]


def test_the_events_of_older_runs_are_compressed_and_read_back_whole(tmp_path, monkeypatch):
    directory = write_project(tmp_path / "project", 2)
    directory.run("--region", "a")
    project, history = load_project(directory.path), directory.path / ".tractline/dagster/history/runs"
    with open_instance(project) as reader:
        events = {run.run_id: reader.all_logs(run.run_id) for run in reader.get_runs()}
        monkeypatch.setattr("tractline.pipelines.execution.dagster_adapter.RECENT_RUN_COUNT", 1)
        directory.run("--region", "b")
        assert not list(history.glob("*.zst")), "a file that is open must stay"
    directory.run("--force", "--region", "b")
    assert {path.stem for path in history.glob("*.zst")} >= events.keys()
    assert not any((history / f"{run_id}.db").exists() for run_id in events)
    with open_instance(project) as instance:
        assert {run_id: instance.all_logs(run_id) for run_id in events} == events and all(events.values())
        instance.wipe()
    assert not list(history.glob("*.zst"))
