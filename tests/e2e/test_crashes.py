"""Whatever stops a run, the warehouse holds the old result or the new one, and the next run completes it."""

import errno
import itertools
import multiprocessing
import os
import resource
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import dagster as dg
import numpy as np
import pytest

from tests.support.dagster_runs import STUDY as CENSUS_STUDY
from tests.support.helpers import ProjectDirectory, build_grid
from tests.support.ui import find_lock_holder
from tractline.processes import count_cores

STUDY = 'regions.a = { files = "a.gpkg", id = "id", vintages = [2000] }\nsegregation.groups = ["a", "b"]\n'
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["tractline.pipelines.execution.preload", "tractline.schemas.expectations"])


class EditedProject(NamedTuple):
    directory: ProjectDirectory
    old_results: dict
    new_results: dict
    #: The number of renames and fsyncs in the next run.
    write_count: int

    def get_write_index(self, point):
        """Return the index for a negative offset from the end, or for a fraction of the run."""
        return self.write_count + point if point < 0 else int(point * self.write_count)


def write_data(directory, seed):
    counts = np.random.default_rng(seed).integers(1, 99, (2, 9))
    build_grid(3, 3).rename_axis("id").reset_index().assign(a=counts[0], b=counts[1]).to_file(directory.path / "a.gpkg")


def copy_project(directory, target):
    return ProjectDirectory(shutil.copytree(directory.path, target, symlinks=True))


def run_with_fault(directory, inject_fault):
    inject_fault()
    result = directory.invoke_command("run")
    os._exit(70 if "Traceback" in result.output else result.exit_code)


def inject_at_write(index, fault):
    """Call `fault` before the rename or fsync with this index."""
    counter = itertools.count()

    def wrap_function(original):
        return lambda *arguments: (next(counter) == index and fault()) or original(*arguments)

    Path.replace, os.fsync = wrap_function(Path.replace), wrap_function(os.fsync)


def raise_disk_full():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    """A project whose data changed after its run."""
    before = ProjectDirectory(tmp_path_factory.mktemp("crash") / "before").write(STUDY)
    write_data(before, 0)
    before.run()
    write_data(before, 1)
    after, writes = copy_project(before, before.path.with_name("after")), []
    with pytest.MonkeyPatch.context() as patch:
        for owner, name in [(Path, "replace"), (os, "fsync")]:
            original = getattr(owner, name)
            patch.setattr(owner, name, lambda *arguments, call=original: writes.append(arguments) or call(*arguments))
        after.run()
    assert before.hash_results() != after.hash_results()
    return EditedProject(before, before.hash_results(), after.hash_results(), len(writes))


def assert_recovers(edited, directory, inject_fault, expected_exit_code):
    child = PROCESSES.Process(target=run_with_fault, args=(directory, inject_fault))
    child.start()
    child.join(240)
    child.kill()
    assert child.exitcode == expected_exit_code
    assert directory.hash_results() in (edited.old_results, edited.new_results)
    directory.run()
    assert directory.hash_results() == edited.new_results and not (directory.path / "saved").exists()


# The negative points are the last writes, which are those of publishing.
@pytest.mark.parametrize("point", [0.0, 0.15, 0.35, 0.55, 0.75, -6, -5, -4, -3, -2, -1])
def test_a_kill_loses_nothing(edited, tmp_path, point):
    directory = copy_project(edited.directory, tmp_path / "project")
    fault = partial(inject_at_write, edited.get_write_index(point), partial(signal.raise_signal, signal.SIGKILL))
    assert_recovers(edited, directory, fault, -signal.SIGKILL)
    with dg.DagsterInstance.from_config(str(directory.path / ".tractline/dagster")) as instance:
        assert all(run.is_finished for run in instance.get_runs())


@pytest.mark.parametrize("point", [0.3, -5, -4, -1])
def test_a_full_disk_loses_nothing(edited, tmp_path, point):
    fault = partial(inject_at_write, edited.get_write_index(point), raise_disk_full)
    assert_recovers(edited, copy_project(edited.directory, tmp_path / "project"), fault, 1)


@pytest.mark.parametrize("max_bytes", [20_000, 1_500_000])
def test_a_failed_write_inside_dagster_or_duckdb_loses_nothing(edited, tmp_path, max_bytes):
    fault = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (max_bytes, max_bytes))
    assert_recovers(edited, copy_project(edited.directory, tmp_path / "project"), fault, 1)


def test_two_concurrent_runs_both_succeed(edited, tmp_path):
    directory = copy_project(edited.directory, tmp_path / "project")
    children = [PROCESSES.Process(target=directory.run) for _ in range(2)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0] and directory.hash_results() == edited.new_results


@pytest.mark.skipif(count_cores() < 2, reason="one core runs partitions without worker processes")
@pytest.mark.parametrize("kill_count", [1, 2])
def test_a_killed_worker_loses_only_its_partition_which_is_retried_once(directory, service, kill_count):
    directory.write("panel = false\n" + CENSUS_STUDY.partition("[models")[0].replace("[2020]", "[2015, 2020]"))
    killed = []

    def kill_worker(target, response):
        if "cb_2015_10_tract" in target and len(killed) < kill_count:
            killed.append(find_lock_holder(command.pid, "partition.delaware.2015.lock"))
            os.kill(killed[-1], signal.SIGKILL)
            return None
        return response

    service.fault = kill_worker
    arguments = [sys.executable, "-W", "always::DeprecationWarning", "-m", "tractline", "run"]
    with subprocess.Popen(arguments, cwd=directory.path, stderr=subprocess.PIPE, text=True) as command:
        try:
            output = command.communicate(timeout=300)[1]
        finally:
            command.kill()
    assert len(killed) == kill_count and output.count("Retrying it once") == 1 and "Traceback" not in output, output
    assert "multi-threaded" not in output
    vintages = directory.sql("SELECT DISTINCT vintage FROM segregation ORDER BY 1")["vintage"].tolist()
    if kill_count == 1:
        assert command.returncode == 0 and vintages == [2015, 2020]
    else:
        assert (
            command.returncode == 1 and vintages == [2020] and "delaware 2015, its process was killed twice" in output
        )
    with dg.DagsterInstance.from_config(str(directory.path / ".tractline/dagster")) as instance:
        assert [run.is_failure for run in instance.get_runs()].count(True) == kill_count


def test_the_fork_server_s_imports_start_no_thread():
    script = """
import os, tractline.pipelines.execution.preload, tractline.schemas.expectations
import importlib, tractline.code_version
for module in tractline.code_version.list_modules():
    if module.startswith("tractline.methods."):
        importlib.import_module(module)
if not os.fork():
    os._exit(0)
print(len(os.listdir("/proc/self/task")))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "1"
