"""Publishing, querying and exporting the warehouse, also while a user has it open."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import pytest

from tests.support.helpers import ProjectDirectory, build_grid


@pytest.fixture(scope="module")
def published_project(tmp_path_factory):
    directory = ProjectDirectory(tmp_path_factory.mktemp("published"))
    build_grid(3, 3).rename_axis("id").reset_index().assign(a=1).to_file(directory.path / "a.gpkg")
    directory.write('vintages = [2000]\n[regions.a]\nfiles = "a.gpkg"\nid = "id"\n[variables]\nb = "a * 1"').run()
    return directory


@pytest.fixture
def project(directory, published_project):
    return directory.copy_from(published_project)


def republish_project(project, factor):
    text = (project.path / "tractline.toml").read_text()
    output = project.write(text.rpartition("*")[0] + f'* {factor}"').run()
    assert project.query_value("SELECT max(b) FROM tracts") == factor
    return output


@contextmanager
def connect_in_subprocess(project, *, read_only):
    """Yield a function that runs a query on a connection in another process."""
    script = (
        f"import duckdb, sys\nc = duckdb.connect('warehouse.duckdb', read_only={read_only})\n"
        "for line in sys.stdin: print(c.execute(line).fetchall(), flush=True)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-c", script], cwd=project.path, **pipes) as process:
        yield lambda query: process.stdin.write(query + "\n") and process.stdout.readline().strip()


def read_saved_rows(project):
    rows = []
    for path in (project.path / "saved").glob("*.duckdb"):
        with duckdb.connect(path) as connection:
            rows += connection.sql("FROM user_table").fetchall()
    return rows


@pytest.mark.parametrize("read_only", [True, False])
def test_an_open_connection_blocks_nothing_and_keeps_its_view(project, read_only):
    with connect_in_subprocess(project, read_only=read_only) as run_query:
        assert run_query("SELECT max(b) FROM tracts") == "[(1.0,)]"
        republish_project(project, 2)
        republish_project(project, 3)
        assert run_query("SELECT max(b), count(geometry) FROM tracts") == "[(1.0, 9)]"
    republish_project(project, 4)
    assert len(list((project.path / ".tractline/builds").iterdir())) == 2 and not (project.path / "saved").exists()


def test_a_user_table_is_saved_even_if_created_after_the_link_swap(project):
    with connect_in_subprocess(project, read_only=False) as run_query:
        run_query("SELECT 1")
        assert "open for writing" in project.invoke_command("sql", "SELECT 1").output
        assert "open for writing" in republish_project(project, 2)
        run_query("CREATE TABLE user_table AS SELECT 42")
    assert "That version is kept as" in republish_project(project, 3)
    assert read_saved_rows(project) == [(42,)]


def test_a_moved_project_stays_fresh_and_a_copy_without_links_loses_nothing(project, tmp_path):
    copy = ProjectDirectory(shutil.copytree(project.path, tmp_path / "copy"))
    moved = ProjectDirectory(project.path.rename(tmp_path / "moved"))
    assert "unchanged" in moved.run() and "unchanged" in copy.run()
    with duckdb.connect(copy.path / "warehouse.duckdb") as connection:
        connection.execute("CREATE TABLE user_table AS SELECT 7")
    republish_project(copy, 2)
    assert read_saved_rows(copy) == [(7,)]


def test_a_plain_file_is_published_where_links_are_not_allowed(project, monkeypatch):
    def raise_os_error(*_):
        raise OSError("no links here")

    monkeypatch.setattr(Path, "symlink_to", raise_os_error)
    republish_project(project, 2)
    republish_project(project, 3)
    assert not (project.path / "warehouse.duckdb").is_symlink() and not (project.path / "saved").exists()
    with connect_in_subprocess(project, read_only=False) as run_query:
        run_query("SELECT 1")
        assert "Close it, and run again" in project.edit("* 3", "* 4").run_failing()


def test_a_deleted_warehouse_is_rebuilt_and_a_newer_format_is_rejected(project):
    (project.path / "warehouse.duckdb").unlink()
    republish_project(project, 1)
    manifest = project.path / ".tractline/partitions/a/2000/manifest.json"
    manifest.write_text(json.dumps({"format": 99}))
    assert "from a newer Tractline" in project.run_failing()


def test_sql_cannot_write_and_explains_a_bad_query(project):
    for query, message in [("DROP TABLE tracts", "read-only"), ("FROM tracs", "tracts")]:
        result = project.invoke_command("sql", query)
        assert result.exit_code == 1 and message in result.stderr
    assert '"POLYGON ((-74.9' in project.invoke_command("sql", "SELECT geometry FROM tracts", "--format", "csv").output


@pytest.mark.parametrize("project_text", [None, "[unclosed"])
def test_export_never_overwrites_an_input(project, project_text):
    if project_text:
        project.write(project_text)
    content = (project.path / "a.gpkg").read_bytes()
    result = project.invoke_command("export", str(project.path / "a.gpkg"), "--overwrite")
    assert result.exit_code == 1 and "belongs to the project" in result.stderr
    assert (project.path / "a.gpkg").read_bytes() == content
    (project.path / "b.gpkg").touch()
    assert project.invoke_command("export", str(project.path / "b.gpkg"), "--overwrite").exit_code == 0
    with closing(sqlite3.connect(project.path / "b.gpkg")) as connection:
        assert connection.execute("SELECT count(*) FROM tracts").fetchone() == (9,)
        assert connection.execute("PRAGMA user_version").fetchone() == (10200,)


def test_export_rejects_a_file_name_that_makes_the_geo_schema_ambiguous(project):
    for name in ("geo.duckdb", "GEO.duckdb", "geo.2020.duckdb", ".geo.duckdb"):
        result = project.invoke_command("export", str(project.path / name))
        assert result.exit_code == 1 and 'makes the schema "geo" ambiguous' in result.stderr
        assert not (project.path / name).exists()
    for name in ("geography.duckdb", "geo", "geo.gpkg"):
        assert project.invoke_command("export", str(project.path / name)).exit_code == 0


def test_a_build_that_reuses_unchanged_regions_equals_a_build_from_nothing(directory, demo):
    def hash_tables():
        names = directory.sql("SELECT table_name FROM duckdb_tables()")["table_name"]
        columns = "(SELECT schema_name, table_name, column_name, column_index, data_type, comment FROM duckdb_columns()"
        comments = [f"(SELECT sql, comment FROM duckdb_{kind}s()" for kind in ("table", "view")]
        schema = [f"{query} WHERE NOT internal ORDER BY ALL)" for query in (columns, *comments)]
        query = "SELECT md5(string_agg(t::TEXT, '')) FROM {} t"
        return {name: directory.query_value(query.format(name)) for name in [*names, *schema]}

    directory.copy_from(demo).edit('k = 4\nregions = ["georgia"]', 'k = 3\nregions = ["georgia"]').run()
    reused = hash_tables()
    assert directory.query_value("SELECT count(geometry) FROM geo.clusters") > 159
    (directory.path / "warehouse.duckdb").resolve().with_name("parts.json").unlink()
    (directory.path / "warehouse.duckdb").unlink()
    directory.run()
    assert hash_tables() == reused and directory.query_value("SELECT count(*) FROM tracts") > 159
