"""Dagster's settings and run history from format 1 open in this release. The fixtures are never rebuilt."""

import tarfile
from pkgutil import resolve_name

import dagster as dg
import pytest
import yaml

from tests.support.helpers import ROOT
from tractline.config.project import load_project
from tractline.pipelines.execution import housekeeping
from tractline.pipelines.execution.instance import open_instance
from tractline.storage.migrations import migrate_dagster_settings


@pytest.mark.parametrize("is_dagster_home_set", [False, True])
def test_released_settings_and_history_are_kept(directory, monkeypatch, is_dagster_home_set):
    for name in ("format-1", "format-1-history"):
        with tarfile.open(ROOT / f"tests/stored/{name}.tar.xz") as archive:
            archive.extractall(directory.path)
    settings = directory.path / ".tractline/dagster/dagster.yaml"
    settings.write_text("# A user's comment.\n" + settings.read_text().replace("runs: 2", "runs: 7"))
    if is_dagster_home_set:
        monkeypatch.setenv("DAGSTER_HOME", str(settings.parent))
    monkeypatch.setattr(housekeeping, "RETENTION_SECONDS", 100 * 365 * 86_400)

    def read_history():
        with open_instance(load_project(directory.path)) as instance:
            assert type(instance.run_launcher).__name__ == "PooledRunLauncher"
            assert instance.get_materialized_partitions(dg.AssetKey("tracts")) == {"town|2015", "town|2020"}
            return {run.run_id: (run.job_name, len(instance.all_logs(run.run_id))) for run in instance.get_runs()}

    released = read_history()
    assert sorted(job for job, _ in released.values()) == ["over_time", "publish", "study", "study"]
    assert min(event_count for _, event_count in released.values()) > 5
    directory.run()
    assert released.items() < read_history().items()
    assert settings.read_text().startswith("# A user's comment.") and "max_concurrent_runs: 7" in settings.read_text()


def test_a_released_cluster_s_class_paths_resolve():
    settings = yaml.safe_load(migrate_dagster_settings((ROOT / "tests/stored/format-1-cluster.yaml").read_bytes()))
    assert settings == yaml.safe_load((ROOT / "pipelines/execution/cluster.yaml").read_bytes())
    for section in (settings["instance_class"], settings["run_launcher"]):
        assert resolve_name(f"{section['module']}:{section['class']}")
