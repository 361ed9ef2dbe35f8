"""A head, two workers, PostgreSQL and Redis on loopback. `make test-cluster` runs these, in order."""

import os
import signal
import subprocess
from collections import Counter
from contextlib import ExitStack, suppress

import dagster as dg
import pytest

from tests.cluster.servers import PASSWORD, drop_connections, run_query, serve_postgres, serve_redis
from tests.support.fake_census import KEY, FakeCensusServer
from tests.support.helpers import ProjectDirectory, copy_package, simulate_state
from tests.support.ui import BIN, find_free_port, find_lock_holder, serve_ui, wait_until
from tractline.config.project import load_project
from tractline.pipelines.execution.instance import open_instance
from tractline.schemas.registry import WAREHOUSE_TABLES

VINTAGES = (2015, 2016, 2019, 2020)
STUDY = f"""
vintages = {list(VINTAGES)}
regions.kent.counties = ["10001"]
regions.new_castle.counties = ["10003"]
regions.delaware.counties = ["10001", "10003"]
[segregation]
groups = ["white", "black"]
[models.value]
formula = "log(median_value) ~ median_rooms + pct_white"
estimators = ["ols", "lag"]
[clusters.zones]
method = "skater"
variables = ["median_income", "pct_white"]
k = 3
"""
PARTITIONS = [f"{region}|{vintage}" for region in ("kent", "new_castle", "delaware") for vintage in VINTAGES]


class Cluster:
    def __init__(self, path, service, urls, stack):
        self.directory, self.service, self.urls = (
            ProjectDirectory(path / "shared [directory]").write(STUDY),
            service,
            urls,
        )
        self.logs, self.workers, self._stack = path, {}, stack
        self.ui = stack.enter_context(serve_ui(["tractline", "ui"], self.directory.path, path / "head.log", **urls))
        self.ui.list_assets()

    def add_worker(self):
        log = self.logs / f"worker_{len(self.workers)}.log"
        with log.open("w") as output:
            worker = subprocess.Popen(
                [BIN / "tractline", "worker", "--slots", "1", "--project", self.directory.path],
                env=os.environ | self.urls | {"PGAPPNAME": "worker"},
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._stack.callback(kill_worker, worker)
        self.workers[worker.pid] = worker
        wait_until(lambda: "takes up to" in log.read_text(), log.read_text)

    def invoke_command(self, *arguments, **changes):
        return self.directory.run_subprocess(*arguments, **self.urls | changes)

    def start(self, *arguments):
        options = dict(cwd=self.directory.path, env=os.environ | self.urls, stderr=subprocess.PIPE, text=True)
        self._stack.callback((command := subprocess.Popen([BIN / "tractline", *arguments], **options)).kill)
        return command

    def list_running(self, vintage):
        """The runs of a vintage that are on a worker."""
        started = [
            run for run in self.ui.list_runs() if run["status"] == "STARTED" and "tractline/worker" in run["tags"]
        ]
        return [run for run in started if run["tags"]["dagster/partition"].endswith(str(vintage))]

    def count_connections(self):
        return int(run_query(self.urls["TRACTLINE_POSTGRES_URL"], "SELECT sum(sessions) FROM pg_stat_database"))

    def is_idle(self):
        ended = all(run["status"] in ("SUCCESS", "FAILURE", "CANCELED") for run in self.ui.list_runs())
        return ended and not list(self.directory.path.glob(".tractline/backlog/*"))


def kill_worker(worker):
    """As when its machine loses power."""
    if worker.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(worker.pid, signal.SIGKILL)
    worker.wait()


def hash_tables(directory):
    """Each table's rows, but for what names a run or its time."""
    columns = "COLUMNS(lambda name: name NOT IN ('run_id', 'materialized_at'))"
    query = "SELECT count(*), md5(string_agg(t::TEXT, '' ORDER BY t::TEXT)) FROM (SELECT {} FROM {}) t"
    return {table.name: str(directory.sql(query.format(columns, table.name)).to_numpy()) for table in WAREHOUSE_TABLES}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ExitStack() as stack:
        service, patch = stack.enter_context(FakeCensusServer()), stack.enter_context(pytest.MonkeyPatch.context())
        for name, value in service.environment.items():
            patch.setenv(name, value)
        for vintage in VINTAGES:
            service.tables[vintage], boundaries = simulate_state(2015 if vintage < 2019 else 2020)
            service.add_boundaries(boundaries, vintage)
        urls = {"TRACTLINE_POSTGRES_URL": stack.enter_context(serve_postgres())}
        urls["TRACTLINE_REDIS_URL"] = stack.enter_context(serve_redis())
        yield Cluster(tmp_path_factory.mktemp("cluster"), service, urls, stack)


def test_a_run_with_no_worker_says_so(cluster):
    wait_until(lambda: "head is not running" not in (cluster.invoke_command("run")).stderr)
    assert 'No worker answers. Start "tractline worker"' in cluster.invoke_command("run").stderr


def test_a_backfill_that_loses_a_worker_gives_the_tables_of_a_local_run(cluster, tmp_path):
    cluster.add_worker()
    cluster.add_worker()
    connections = cluster.count_connections()
    with cluster.service.block_requests("cb_2019_10_tract") as has_arrived:
        backfill = cluster.ui.launch_backfill(PARTITIONS)
        assert has_arrived.wait(300), cluster.ui.log.read_text()
        # The one that has waited longest holds the download. Its pull is stored, and its boundaries are not.
        killed_run = cluster.list_running(2019)[-1]
        kill_worker(cluster.workers[int(killed_run["tags"]["tractline/worker"].rpartition(".")[2])])
        left = (
            cluster.directory.path / ".tractline/partitions" / killed_run["tags"]["dagster/partition"].replace("|", "/")
        )
        (left / ".half-written.parquet").write_bytes(b"PAR1")
    assert cluster.ui.wait_for_backfill(backfill) == "COMPLETED_SUCCESS"
    wait_until(cluster.is_idle, cluster.ui.log.read_text)

    # With a connection for each event, the head could not queue runs as fast as two cores do them.
    events = int(run_query(cluster.urls["TRACTLINE_POSTGRES_URL"], "SELECT count(*) FROM event_logs"))
    assert cluster.count_connections() - connections < events / 2
    # The manual allows four for each slot, however many runs it has taken.
    assert 1 <= drop_connections(cluster.urls["TRACTLINE_POSTGRES_URL"], "worker") <= 4
    runs = cluster.ui.list_runs()
    assert [run["id"] for run in runs if run["status"] != "SUCCESS"] == [killed_run["id"]]
    [retry] = [run for run in runs if run["tags"].get("dagster/parent_run_id") == killed_run["id"]]
    assert retry["tags"]["tractline/worker"] != killed_run["tags"]["tractline/worker"]
    history = "assetMaterializations(limit: 99) { runId }"
    found = cluster.ui.run_query(
        f'{{ w: assetNodeOrError(assetKey: {{path: ["warehouse"]}}) {{... on AssetNode {{{history}}}}} }}'
    )
    builds = [build["runId"] for build in found["w"]["assetMaterializations"]]
    on_head = [run["id"] for run in runs if "tractline/worker" not in run["tags"]]
    assert 1 <= len(builds) <= 4 and set(builds) <= set(on_head)
    fetched = Counter(target for target in cluster.service.requests if "_tract_" in target)
    assert len(fetched) == len(VINTAGES) and sum(fetched.values()) <= len(VINTAGES) + 1

    local = ProjectDirectory(tmp_path).write(STUDY)
    local.run()
    assert cluster.directory.query_value("SELECT count(DISTINCT (region, vintage)) FROM coefficients") == 12
    assert cluster.directory.query_value("SELECT count(DISTINCT region) FROM change") == 3
    assert hash_tables(cluster.directory) == hash_tables(local)
    assert "stale" not in cluster.invoke_command("status").stdout and not list(
        cluster.directory.path.glob("**/partitions/**/.*")
    )


def test_the_command_line_s_runs_go_to_the_workers_and_outlast_a_killed_process_and_a_lost_connection(cluster):
    with cluster.service.block_requests("cb_2020_10_tract") as has_arrived:
        command = cluster.start("run", "--region", "kent", "--vintage", "2020", "--refresh", "--force")
        assert has_arrived.wait(300)
        [killed_run] = cluster.list_running(2020)
        os.kill(
            find_lock_holder(killed_run["tags"]["tractline/worker"].rpartition(".")[2], f"run.{killed_run['id']}.lock"),
            signal.SIGKILL,
        )
        with cluster.service.block_requests("cb_2020_10_tract") as has_arrived:
            assert has_arrived.wait(300)
            [retry] = cluster.list_running(2020)
            assert drop_connections(cluster.urls["TRACTLINE_POSTGRES_URL"], "worker")
    errors = command.communicate(timeout=300)[1]
    assert command.returncode == 0, errors
    producing_run = cluster.directory.query_value(
        "SELECT run_id FROM lineage WHERE (region, vintage, asset) = ('kent', 2020, 'tracts')"
    )
    assert producing_run == retry["id"] and retry["tags"]["dagster/parent_run_id"] == killed_run["id"]
    assert any(run["jobName"] == "publish" and "tractline/command" in run["tags"] for run in cluster.ui.list_runs())


def test_a_terminated_run_is_not_retried_and_its_worker_goes_on(cluster):
    with cluster.service.block_requests("cb_2016_10_tract") as has_arrived:
        command = cluster.start("run", "--region", "kent", "--vintage", "2016", "--refresh")
        assert has_arrived.wait(300)
        [run] = cluster.list_running(2016)
        assert cluster.ui.terminate(run["id"]) == "TerminateRunSuccess"
        assert f"run {run['id']} did not succeed" in command.communicate(timeout=300)[1] and command.returncode == 1
    assert [each["status"] for each in cluster.ui.list_runs() if run["id"] in str(each)] == ["CANCELED"]
    assert sum(worker.poll() is None for worker in cluster.workers.values()) == 1


def test_a_run_whose_failure_event_the_daemon_missed_is_retried(cluster, monkeypatch):
    result = cluster.invoke_command("run", "--region", "kent", "--vintage", "2015", "--force")
    assert result.returncode == 0, result.stderr
    run_id = next(run["id"] for run in cluster.ui.list_runs() if run["jobName"] == "study")
    for name, url in cluster.urls.items():
        monkeypatch.setenv(name, url)
    with open_instance(load_project(cluster.directory.path)) as instance:
        # This is the state that remains if the daemon reads the event before the run's status has changed.
        instance.run_storage.handle_run_event(run_id, dg.DagsterEvent("PIPELINE_FAILURE", "study"))
        instance.add_run_tags(run_id, {"dagster/will_retry": "true"})

    def list_retries():
        return [run["status"] for run in cluster.ui.list_runs() if run["tags"].get("dagster/parent_run_id") == run_id]

    wait_until(lambda: list_retries() == ["SUCCESS"], cluster.ui.describe_runs)
    wait_until(cluster.is_idle, cluster.ui.describe_runs)


@pytest.mark.parametrize("server", ["PostgreSQL", "Redis"])
@pytest.mark.parametrize("command", ["worker", "ui", "run --force"])
def test_a_missing_server_or_a_wrong_password_is_named(cluster, monkeypatch, server, command):
    name, port = f"TRACTLINE_{server.upper().removesuffix('QL')}_URL", find_free_port()
    start, _, end = cluster.urls[name].rpartition(":")
    for setting, value in cluster.urls.items():
        monkeypatch.setenv(setting, value)
    for url, expected in [
        (f"{start}:{port}/{end.partition('/')[2]}", f"Cannot use {server} at 127.0.0.1:{port}: Connection refused"),
        (cluster.urls[name].replace(PASSWORD, PASSWORD + "x"), "password"),
        (PASSWORD, f"{name} must look like"),
        ("", f"and {name} is not"),
    ]:
        monkeypatch.setenv(name, url)
        result = cluster.directory.invoke_command(
            *command.split(), *["--port", str(find_free_port())] * (command == "ui")
        )
        assert result.exit_code == 1 and expected in result.stderr and PASSWORD not in result.output


def test_a_worker_on_another_version_or_in_a_copy_of_the_directory_is_refused(cluster, tmp_path):
    other = copy_package(tmp_path / "installed")
    (other / "methods/new.py").write_text("A_CHANGE = 1\n")
    result = cluster.invoke_command("worker", PYTHONPATH=str(other.parent))
    assert result.returncode == 1 and "and the head has" in result.stderr and "Traceback" not in result.stderr
    result = ProjectDirectory(tmp_path / "copy").write(STUDY).run_subprocess("worker", **cluster.urls)
    assert result.returncode == 1 and "is not the directory that the head works in" in result.stderr


def test_no_secret_is_written_down(cluster):
    events = "... on Run { eventConnection { events { ... on MessageEvent { message } } } }"
    shown = [
        cluster.ui.run_query(f'{{ runOrError(runId: "{run["id"]}") {{ {events} }} }}') for run in cluster.ui.list_runs()
    ]
    written = [path.read_bytes() for path in cluster.logs.rglob("*") if path.is_file()]
    written.append(str([shown, cluster.ui.run_query("{ instance { info } }")]).encode())
    assert not any(secret.encode() in text for secret in (PASSWORD, KEY) for text in written)
