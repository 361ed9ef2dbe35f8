"""The Dagster UI, driven through the API that its pages use."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import requests

BIN = Path(sys.executable).parent
_WHERE = 'repositoryName: "__repository__", repositoryLocationName: "tractline"'


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(check, explain=lambda: "", seconds=300):
    """The first true answer of `check`."""
    deadline = time.monotonic() + seconds
    while not (found := check()):
        if time.monotonic() > deadline:
            pytest.fail(f"Still waiting. {explain()}")
        time.sleep(0.25)
    return found


def iter_process_tree(pid):
    """A process and its descendants."""
    yield int(pid)
    with suppress(OSError):
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                yield from iter_process_tree(child)


def find_lock_holder(parent_pid, lock_name):
    """Return the descendant of `parent_pid` that has the lock file open."""
    for pid in iter_process_tree(parent_pid):
        with suppress(OSError):
            if any(path.resolve().name == lock_name for path in Path(f"/proc/{pid}/fd").iterdir()):
                return pid
    return None


def is_running(pid):
    with suppress(OSError):
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()


class UI:
    def __init__(self, server, port, log):
        self.server, self.url, self.log = server, f"http://127.0.0.1:{port}", log

    def run_query(self, query, until=lambda data: True, explain=None):
        def answer():
            assert self.server.poll() is None, self.log.read_text()
            try:
                data = requests.post(f"{self.url}/graphql", json={"query": query}, timeout=120).json()["data"]
            except requests.ConnectionError:
                return None
            return until(data) and data

        return wait_until(answer, explain or self.log.read_text)

    def list_assets(self):
        return self.run_query("{ assetNodes { isPartitioned assetKey { path } } }", lambda data: data["assetNodes"])[
            "assetNodes"
        ]

    def list_runs(self):
        """The newest first, with their tags as a dictionary."""
        query = "{ runsOrError(limit: 10000) { ... on Runs { results { id jobName status tags { key value } } } } }"
        found = self.run_query(query)["runsOrError"]["results"]
        return [run | {"tags": {tag["key"]: tag["value"] for tag in run["tags"]}} for run in found]

    def launch_backfill(self, partitions, job=None, assets=None):
        """Of a job, of the asset keys `assets`, or else of every asset."""
        if job:
            what = f'selector: {{partitionSetName: "{job}_partition_set", repositorySelector: {{{_WHERE}}}}}'
        else:
            keys = [{"path": key} for key in assets] if assets else [node["assetKey"] for node in self.list_assets()]
            what = f"assetSelection: {json.dumps(keys)}"
        parameters = f"{{{what}, partitionNames: {json.dumps(partitions)}}}".replace('"path"', "path")
        launch = "mutation { b: launchPartitionBackfill(backfillParams: $) {... on LaunchBackfillSuccess {backfillId}}}"
        self.list_assets()
        return self.run_query(launch.replace("$", parameters))["b"]["backfillId"]

    def wait_for_backfill(self, backfill):
        query = f'{{ b: partitionBackfillOrError(backfillId: "{backfill}") {{ ... on PartitionBackfill {{status}} }} }}'
        data = self.run_query(query, lambda data: data["b"]["status"] != "REQUESTED", self.describe_runs)
        return data["b"]["status"]

    def describe_runs(self):
        """Return the log, and each run that has not succeeded."""
        return "\n".join([self.log.read_text(), *(str(run) for run in self.list_runs() if run["status"] != "SUCCESS")])

    def launch(self, job, partition):
        tags = zip(("", "/region", "/vintage"), (partition, *partition.split("|")), strict=True)
        tags = ", ".join(f'{{key: "dagster/partition{ending}", value: "{value}"}}' for ending, value in tags)
        parameters = f'{{selector: {{{_WHERE}, jobName: "{job}"}}, executionMetadata: {{tags: [{tags}]}}}}'
        launch = (
            f"mutation {{ r: launchRun(executionParams: {parameters}) {{ ... on LaunchRunSuccess {{run {{id}}}} }} }}"
        )
        self.list_assets()
        return self.run_query(launch.replace("$", parameters))["r"]["run"]["id"]

    def wait_for_run(self, run_id):
        query = f'{{ r: runOrError(runId: "{run_id}") {{ ... on Run {{ status endTime }} }} }}'
        return self.run_query(query, until=lambda data: data["r"]["endTime"])["r"]["status"]

    def list_processes(self):
        return list(iter_process_tree(self.server.pid))

    def terminate(self, run_id):
        return self.run_query(f'mutation {{ t: terminateRun(runId: "{run_id}") {{ __typename }} }}')["t"]["__typename"]


@contextmanager
def serve_ui(command, cwd, log, **environment):
    """Start a UI on a free port."""
    port, (program, *arguments) = find_free_port(), command
    with log.open("w") as output:
        server = subprocess.Popen(
            [BIN / program, *arguments, "--port", str(port)],
            cwd=cwd,
            env=os.environ | environment,
            stdout=output,
            stderr=output,
        )
    try:
        yield UI(server, port, log)
    finally:
        server.terminate()
        server.wait(120)
