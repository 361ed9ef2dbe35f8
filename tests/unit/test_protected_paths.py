"""`validate_output_paths` rejects a project's inputs, and `init` and `write_demo` replace no existing file."""

import pandas as pd
import pytest

from tractline.config.protected_paths import validate_output_paths
from tractline.demo.project import write_demo
from tractline.errors import TractlineError

PROJECT = """
vintages = [2019]
regions.a.files = ["table.csv", "parts/**/*.csv", "y_{vintage}.csv", "link.csv", "linked/n*.csv", "../out[1].csv"]
regions.a.boundaries = "tracts.shp"
regions.b = { state = "DE", within = 'city.gdb' }
weights.w = { kind = "gal", file = "w.gal" }
panel = { crosswalk = { file = "crosswalk.csv" }, blocks = { file = "~blocks.parquet", count = "n" } }
"""
EXISTING = ["table.csv", "tracts.shp", "tracts.DBF", "city.gdb/a", "../target.csv", "../store/a.csv", "../out[1].csv"]


@pytest.fixture(params=["", "unknown_key = 1", "[unclosed"], ids=["valid", "invalid_key", "invalid_toml"])
def project_path(request, directory):
    for name in [*EXISTING, "exports/old.csv"]:
        (directory.path / name).parent.mkdir(exist_ok=True)
        (directory.path / name).touch()
    (directory.path / "link.csv").symlink_to("../target.csv")
    (directory.path / "linked").symlink_to("../store")
    (directory.path / "alias.csv").symlink_to("table.csv")
    (directory.path / "tractline.toml").write_text(PROJECT + request.param)
    return directory.path


@pytest.mark.parametrize(
    "name",
    [
        *("table.csv", "exports/../table.csv", "../out[1].csv", "w.gal", "crosswalk.csv", "~blocks.parquet"),
        *("parts/new.csv", "parts/x/new.csv", "y_2019.csv", "y_2031.csv", "tracts.DBF", "tracts.prj", "city.gdb/b.csv"),
        *("link.csv", "../target.csv", "alias.csv", "linked/new.csv", "../store/new.csv", "published[1].csv"),
        *("tractline.toml", ".env", "saved/a.duckdb", "warehouse.duckdb", ".tractline/a.csv"),
    ],
)
def test_an_input_or_reserved_path_is_rejected(project_path, name):
    with pytest.raises(TractlineError, match="Choose another path"):
        validate_output_paths(project_path, [project_path / name], ["published[1].csv"])


def test_other_paths_are_accepted(project_path):
    names = ["exports/old.csv", "exports/table.csv", "tracts.csv", "parts/a.gpkg", "y_all.csv", "../store/a.csv"]
    validate_output_paths(project_path, [project_path / name for name in names], ["https://example.org/a.csv"])


@pytest.mark.parametrize(
    "name", ["tractline.toml", "data/georgia.gpkg", "data/simulated_city_2015.csv", "warehouse.duckdb", "reports/a"]
)
def test_the_demo_writes_nothing_where_a_user_file_conflicts(tmp_path, name):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    path.write_text("user data")
    with pytest.raises(TractlineError, match="already exists"):
        write_demo(tmp_path)
    assert {file: file.read_text() for file in tmp_path.rglob("*") if file.is_file()} == {path: "user data"}


def test_an_interrupted_demo_is_completed_and_keeps_edits(tmp_path, monkeypatch):
    def write_partially(frame, path, **options):
        path.write_text("GEOID\n")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pd.DataFrame, "to_csv", write_partially)
        write_demo(tmp_path)
    (tmp_path / "data/georgia.gpkg").write_text("edited")
    write_demo(tmp_path)
    assert [len(pd.read_csv(path)) for path in (tmp_path / "data").glob("*.csv")] == [401] * 3
    assert (tmp_path / "data/georgia.gpkg").read_text() == "edited"
    assert ".env" in (tmp_path / ".gitignore").read_text().splitlines()


def test_init_does_not_write_through_a_dangling_link(directory):
    (directory.path / "tractline.toml").symlink_to("missing.toml")
    assert "already exists" in directory.invoke_command("init").stderr
    assert not (directory.path / "missing.toml").exists()
