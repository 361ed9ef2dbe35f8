"""The asset graph, and its runs and sensors in this process."""

import dagster as dg
import pytest

from tests.support.dagster_runs import STUDY, TWO_REGIONS, materialize
from tests.support.helpers import ROOT
from tractline.assets import staging
from tractline.config.project import load_project
from tractline.disk import write_atomically
from tractline.pipelines import build_definitions, sensors
from tractline.pipelines.execution import housekeeping
from tractline.pipelines.execution.home import prepare_dagster_home, read_dagster_settings
from tractline.pipelines.execution.instance import open_instance
from tractline.schemas.validation import validate_table
from tractline.storage.locks import create_run_lock_file, hold_command_lock


def test_the_graph_is_the_user_s_study(directory):
    graph = build_definitions(directory.write(STUDY).path).resolve_asset_graph()
    nodes = {key.to_user_string(): graph.get(key) for key in graph.get_all_asset_keys()}
    assert {
        name: (node.group_name, sorted(key.to_user_string() for key in node.parent_keys))
        for name, node in nodes.items()
    } == {
        "area": ("sources", []),
        "acs": ("sources", ["area"]),
        "boundaries": ("sources", ["acs"]),
        "tracts": ("tracts", ["acs", "boundaries"]),
        "totals": ("areas", ["acs", "area", "tracts"]),
        "weights/default": ("weights", ["tracts"]),
        "segregation/segregation": ("segregation", ["tracts"]),
        "models/value": ("models", ["tracts", "weights/default"]),
        "clusters/types": ("clusters", ["tracts"]),
        "warehouse": ("warehouse", ["clusters/types", "models/value", "segregation/segregation", "totals"]),
    }
    del nodes["warehouse"]
    for node in nodes.values():
        assert node.description and node.metadata["dagster/column_schema"] and node.check_keys
        assert node.partitions_def.get_partition_keys() == ["delaware|2020"]
        assert all(graph.get_check_spec(key).partitions_def == node.partitions_def for key in node.check_keys)


def test_any_selection_of_assets_reaches_the_warehouse(directory, service):
    directory.write(STUDY)
    early = materialize(directory, "delaware|2020", "clusters/types")
    assert "materialize tracts first" in early.get_step_failure_events()[0].event_specific_data.error.message
    result = materialize(directory, "delaware|2020", "area", "acs", "boundaries", "tracts")
    assert result.asset_materializations_for_node("tracts")[0].metadata["dagster/row_count"].value == 401
    assert {(check.passed, check.partition) for check in result.get_asset_check_evaluations()} == {
        (True, "delaware|2020")
    }
    assert directory.query_value("SELECT count(*) FROM tracts") == 401
    assert materialize(directory, "delaware|2020", "clusters/types").success
    assert directory.query_value("SELECT max(cluster) FROM clusters") == 3


def test_a_failed_check_shows_on_its_partition_and_stops_what_follows(directory, service):
    service.tables[2020].loc["10001000100", "B03002_004E"] = -5
    result = materialize(directory.write(STUDY), "delaware|2020")
    [failed] = [check for check in result.get_asset_check_evaluations() if not check.passed]
    assert (failed.check_name, failed.description) == ("tracts", "black is below 0 (-5) in 1 row, such as 10001000100")
    assert {event.asset_key.to_user_string() for event in result.get_asset_materialization_events()} == {
        "area",
        "acs",
        "boundaries",
    }


def test_the_check_of_an_asset_covers_each_of_its_tables(directory, service, monkeypatch):
    def validate_with_a_problem(table, data):
        outcomes = validate_table(table, data)
        if table.name == "cluster_fit":
            outcomes[0] = outcomes[0].model_copy(update={"passed": False, "problem": "k is missing"})
        return outcomes

    monkeypatch.setattr(staging, "validate_table", validate_with_a_problem)
    result = materialize(
        directory.write(STUDY), "delaware|2020", "area", "acs", "boundaries", "tracts", "clusters/types"
    )
    checks = {check.check_name: check.description for check in result.get_asset_check_evaluations()}
    passed = dict.fromkeys(["area", "acs", "boundaries", "tracts", "reliability"])
    assert checks == passed | {"clusters": "in cluster_fit, k is missing"}


def test_a_model_past_its_row_limit_is_refused_before_another_analysis_starts(directory, service, monkeypatch):
    monkeypatch.setattr("tractline.methods.gwr.limits.MAX_MULTISCALE_ROWS", 100)
    local = '[models.within]\nformula = "median_income ~ pct_white"\nestimators = ["ols", "mgwr"]\n'
    result = materialize(directory.write(STUDY + local), "delaware|2020")
    [failure] = result.get_step_failure_events()
    assert "it takes up to 100 rows" in failure.event_specific_data.error.message
    started = [event.step_key for event in result.all_events if event.is_step_start]
    assert started[3:6] == ["tracts", "weights__default", "models__within"] and "models__value" in started


def test_a_pair_that_is_not_asked_for_is_skipped(directory, service):
    result = materialize(directory.write(TWO_REGIONS), "kent|2020")
    assert result.success and not service.requests and not (directory.path / ".tractline/partitions").exists()
    assert "does not ask for" in result.asset_materializations_for_node("tracts")[0].metadata["skipped"].value


def test_projects_get_the_settings_of_the_repository():
    assert (ROOT / "dagster.yaml").read_text() == (ROOT / "pipelines/execution/dagster.yaml").read_text()


def test_a_project_keeps_its_custom_settings_and_gains_the_missing_ones(directory):
    project = load_project(directory.write(STUDY).path)
    custom = "# Mine.\nconcurrency: {runs: {max_concurrent_runs: 7}}\nstorage: {sqlite: {base_dir: elsewhere}}"
    write_atomically(project.state / "dagster/dagster.yaml", custom.encode())
    settings = read_dagster_settings(prepare_dagster_home(project))
    assert settings["concurrency"]["runs"]["max_concurrent_runs"] == 7 and "event_log_storage" not in settings
    assert settings["run_launcher"]["class"] == "PooledRunLauncher" and settings["telemetry"] == {"enabled": False}
    assert (prepare_dagster_home(project) / "dagster.yaml").read_text().startswith(custom)


class SensorDriver:
    """Evaluates the publishing sensor as the daemon does: with its cursor, and with each run key used once."""

    def __init__(self, definitions, instance):
        self.definitions, self.instance, self._run_keys = definitions, instance, set()
        self._context = dg.build_sensor_context(instance=instance, definitions=definitions)

    def run_job(self, name, partition_key=None):
        job = self.definitions.resolve_job_def(name)
        assert job.execute_in_process(partition_key=partition_key, instance=self.instance).success

    def add_unfinished_run(self, job_name, **fields):
        return self.instance.add_run(dg.DagsterRun(job_name, status=dg.DagsterRunStatus.STARTED, **fields))

    def run_tick(self):
        """Execute the requested runs, and return their job names."""
        requests = self.definitions.resolve_sensor_def("batches").evaluate_tick(self._context).run_requests
        requests = [request for request in requests if request.run_key not in self._run_keys]
        self._run_keys |= {request.run_key for request in requests} - {None}
        for request in requests:
            self.run_job(request.job_name, request.partition_key)
        return [request.job_name for request in requests]


@pytest.fixture
def driver(directory, service, monkeypatch):
    monkeypatch.setattr(sensors, "MIN_BATCH_SIZE", 2)
    project = load_project(directory.write(TWO_REGIONS).edit("[2015]", "[2015, 2020]").path)
    with open_instance(project) as instance:
        yield SensorDriver(build_definitions(project), instance)


def test_a_backfill_is_published_in_batches_and_ends_with_its_steps_across_vintages(directory, driver):
    unfinished = driver.add_unfinished_run("study", tags=driver.definitions.resolve_job_def("study").run_tags)
    driver.run_job("study", "kent|2015")
    assert driver.run_tick() == [] and not (directory.path / "warehouse.duckdb").exists()
    driver.run_job("study", "kent|2020")
    assert [driver.run_tick(), driver.run_tick()] == [["publish"], []]
    assert directory.query_value("SELECT count(DISTINCT vintage) FROM tracts") == 2
    driver.instance.report_run_canceled(unfinished)
    assert [driver.run_tick() for _ in range(3)] == [["over_time"], ["publish"], []]
    assert directory.query_value("SELECT count(*) FROM change") > 0


def test_a_failed_check_on_pulled_data_is_published(directory, driver, service):
    service.tables[2020].loc["10001000100", "B03002_004E"] = -5
    job = driver.definitions.resolve_job_def("study")
    assert not job.execute_in_process(
        partition_key="delaware|2020", instance=driver.instance, raise_on_error=False
    ).success
    assert (
        driver.run_tick() == ["publish"]
        and directory.query_value("SELECT asset FROM checks WHERE NOT passed") == "tracts"
    )


def test_publishing_waits_for_this_project_s_runs_and_ignores_other_jobs(directory, driver):
    driver.add_unfinished_run("nightly_export")
    driver.add_unfinished_run("study", tags={"tractline/project": "another project"})
    unfinished = driver.add_unfinished_run("__ASSET_JOB", asset_selection={dg.AssetKey("tracts")})
    driver.run_job("study", "delaware|2020")
    assert driver.run_tick() == []
    driver.instance.report_run_canceled(unfinished)
    with hold_command_lock(directory.path / ".tractline"):
        assert driver.run_tick() == []
    assert [driver.run_tick(), driver.run_tick()] == [["publish"], []]
    assert directory.query_value("SELECT count(*) FROM tracts") == 401


def test_a_launched_run_that_no_process_starts_is_failed_after_the_timeout(directory, monkeypatch):
    project = load_project(directory.write(STUDY).path)
    with open_instance(project) as instance:
        run = instance.add_run(dg.DagsterRun("study", status=dg.DagsterRunStatus.STARTING))
        create_run_lock_file(project.state, run.run_id)
        housekeeping.fail_dead_runs(project, instance)
        assert not instance.get_run_by_id(run.run_id).is_finished
        monkeypatch.setattr(housekeeping, "START_TIMEOUT_SECONDS", -1)
        housekeeping.fail_dead_runs(project, instance)
        assert instance.get_run_by_id(run.run_id).is_failure and not list(project.state.glob("locks/run.*"))
