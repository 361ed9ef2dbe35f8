"""A project stored in each released format opens whole. Each archive holds a synthetic town, and is never rebuilt."""

import tarfile

import pandas as pd
import pytest

import tractline
from tests.support.dagster_runs import publish_project
from tests.support.helpers import ROOT, ProjectDirectory
from tractline.config.project import load_project
from tractline.report.directory import ReportDirectory

RELEASED_FORMATS = [1]


@pytest.fixture(params=RELEASED_FORMATS)
def directory(request, tmp_path):
    with tarfile.open(ROOT / f"tests/stored/format-{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return ProjectDirectory(tmp_path)


def assert_explained(directory):
    for target in ("coefficients.estimate", "tracts.income", "change.difference"):
        output = directory.invoke_command("explain", target).output
        assert 'income: the column "income" of your files' in output and "source: town_2015.csv" in output, output


def test_a_released_warehouse_is_read_and_explained_without_a_run(directory):
    content = (directory.path / "warehouse.duckdb").read_bytes()
    assert_explained(directory)
    assert len(tractline.read("tracts", directory.path)) == 98
    assert directory.invoke_command("export", str(directory.path / "a.csv"), "--table", "tracts").exit_code == 0
    for name in ("a.gpkg", "a.duckdb"):
        assert directory.invoke_command("export", str(directory.path / name)).exit_code == 0
    assert (directory.path / "warehouse.duckdb").read_bytes() == content


def test_migrated_manifests_give_the_variables_reports_and_panel_of_a_new_run(directory):
    project = load_project(directory.edit("report = false", "report = true").path)
    assert publish_project(project)
    assert_explained(directory)
    result = ReportDirectory(project).write()
    assert len(result.pages) == 4 and not result.failures
    # The released settings do not list the segregation groups, so their migrated kind is unknown.
    queries = "SELECT * EXCLUDE kind FROM variables ORDER BY ALL", "FROM panel ORDER BY ALL"
    migrated = [directory.sql(query) for query in queries]
    assert migrated[0]["variable"].tolist() == ["a", "b", "id", "income", "value"] * 2
    for arguments in (["--vintage", "2020"], []):
        directory.run(*arguments)
        for query, expected in zip(queries, migrated, strict=True):
            pd.testing.assert_frame_equal(directory.sql(query), expected)


def test_a_released_project_is_read_published_and_brought_up_to_date(directory):
    layout = directory.sql(
        "SELECT table_name, string_agg('\"' || column_name || '\"', ', ' ORDER BY column_index) "
        "FROM duckdb_columns() JOIN duckdb_tables() USING (table_oid, table_name) GROUP BY 1"
    )
    queries = {table: f"SELECT {columns} FROM {table} ORDER BY ALL" for table, columns in layout.to_numpy()}
    released = {table: directory.sql(query) for table, query in queries.items()}
    assert len(released["tracts"]) == 98 and len(released["change"]) == 196
    assert "Tractline or one of its libraries changed" in directory.invoke_command("status").output
    assert "98" in directory.invoke_command("sql", "SELECT count(*) FROM tracts").output

    assert publish_project(load_project(directory.path))
    for table, query in queries.items():
        actual, expected = (
            rows.drop(columns="settings", errors="ignore") for rows in (directory.sql(query), released[table])
        )
        pd.testing.assert_frame_equal(actual, expected, check_exact=True, obj=table)
    assert directory.query_value("SELECT bool_and(json_type(settings) = 'OBJECT') FROM lineage")
    assert directory.sql("SELECT DISTINCT asset FROM neighbors")["asset"].tolist() == ["weights/default"]

    directory.run()
    for table in ("tracts", "neighbors", "segregation", "coefficients", "clusters", "change"):
        actual, expected = directory.sql(queries[table]), released[table]
        if table == "coefficients":  # The released p-values of spatial models are asymptotic.
            for rows in (actual, expected):
                rows["p_value"] = rows["p_value"].where(rows["estimator"] == "ols")
        pd.testing.assert_frame_equal(actual, expected, rtol=1e-6, obj=table)
    assert not (directory.path / "saved").exists()
