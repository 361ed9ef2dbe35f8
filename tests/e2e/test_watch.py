"""`tractline run --watch`."""

import os
import signal
import subprocess

from tests.support.ui import BIN, is_running, iter_process_tree, wait_until

COUNT_CLUSTERS = "SELECT count(DISTINCT cluster) FROM clusters WHERE region = 'georgia'"


def test_each_save_is_run_and_an_interrupt_ends_every_process(directory, demo, tmp_path):
    directory.copy_from(demo)
    log = tmp_path / "log"
    with log.open("w") as output:
        command = [BIN / "tractline", "run", "--watch"]
        process = subprocess.Popen(command, cwd=directory.path, stdout=output, stderr=output, process_group=0)

    def wait_for_runs(run_count):
        wait_until(lambda: log.read_text().count("Watching for changes") >= run_count, log.read_text)

    try:
        wait_for_runs(1)
        directory.edit('k = 4\nregions = ["georgia"]', 'kk = 3\nregions = ["georgia"]')
        wait_for_runs(2)
        assert "clusters.county_types" in log.read_text() and directory.query_value(COUNT_CLUSTERS) == 4

        directory.edit("kk = 3", "k = 3")
        wait_for_runs(3)
        assert directory.query_value(COUNT_CLUSTERS) == 3

        path = directory.path / "data/simulated_city_2020.csv"
        query = "SELECT count(white) FROM tracts WHERE vintage = 2020"
        row_count = directory.query_value(query)
        path.write_text("".join(path.read_text().splitlines(keepends=True)[:-5]))
        wait_for_runs(4)
        assert directory.query_value(query) == row_count - 5

        process_ids = list(iter_process_tree(process.pid))
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 0
        wait_until(lambda: not any(map(is_running, process_ids)), seconds=30)
        assert "Traceback" not in log.read_text()
    finally:
        process.kill()


def test_a_background_job_that_inherits_an_ignored_interrupt_ends_on_sigterm(directory, demo, tmp_path):
    directory.copy_from(demo).edit('k = 4\nregions = ["georgia"]', 'k = 3\nregions = ["georgia"]')
    log = tmp_path / "log"
    command = ["sh", "-c", 'trap "" INT; exec "$0" run --watch', BIN / "tractline"]
    with log.open("w") as output:
        environment = os.environ | {"PYTHON_CPU_COUNT": "1"}  # Dagster then runs in the watching process.
        process = subprocess.Popen(command, cwd=directory.path, env=environment, stdout=output, stderr=output)
    try:
        wait_until(lambda: "Watching for changes" in log.read_text(), log.read_text)
        process.terminate()
        assert process.wait(60) == 0
    finally:
        process.kill()
