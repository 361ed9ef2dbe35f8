"""`tractline explain`, and the lineage behind it."""

import json
import re
import shutil

import duckdb
import pytest
from bs4 import BeautifulSoup

from tests.support.town import read_page_data
from tractline.report.pages import compute_page_versions, create_page_builders
from tractline.warehouse.connection import get_column_comments, quote_identifier
from tractline.warehouse.explain import explain_column


@pytest.mark.parametrize(
    "target", ["coefficients.estimate", "tracts.PCT_WHITE_moe", "pct_white", "change.difference", "clusters"]
)
def test_explain_reaches_the_acs_lines_the_file_and_the_run(project, target):
    output = project.invoke_command("explain", target, "--vintage", "2020").output
    assert "pct_white = 100 * white / (white + black)" in output and "ACS lines: B03002_003, B03002_004" in output
    assert "source: town_2020.parquet" in output and "town 2010," not in output
    assert set(re.findall(r"run: ([\w-]+)", output)) & set(project.sql("FROM lineage")["run_id"])
    assert ("formula: log(y) ~" in output) == target.startswith("coefficients")


def test_a_model_s_lineage_names_every_variable_that_it_reads(project):
    query = "SELECT input_variables FROM lineage WHERE asset = 'models/sides' AND vintage = 2020"
    assert set(json.loads(project.query_value(query))) == {"y", "pct_white", "side", "band"}


def test_rewording_notes_and_comments_changes_neither_explanations_nor_report_figures(project, tmp_path):
    def read_outputs(connection):
        targets = ("tracts.pct_white_moe", "tracts.fid", "coefficients.estimate", "change.difference")
        # The second line of an explanation quotes the column's comment.
        explanations = [explain_column(connection, target, None, None)[2:] for target in targets]
        builders = create_page_builders(connection, compute_page_versions(connection)).values()
        pages = [BeautifulSoup(build_page().render_html(), "html.parser") for build_page in builders]
        return explanations, [(page.find(id="findings").text, read_page_data(page)) for page in pages]

    with duckdb.connect(shutil.copy(project.path / "warehouse.duckdb", tmp_path)) as connection:
        connection.execute("INSERT INTO notes VALUES ('town', 2020, 'models/other', 'Failed: no rows.', true)")
        expected = read_outputs(connection)
        assert any("Model: Other” failed" in findings for findings, _ in expected[1])
        connection.execute("UPDATE notes SET note = if(failed, 'Reworded.', 'Failed: reworded.')")
        for column in get_column_comments(connection, "tracts"):
            connection.execute(f"COMMENT ON COLUMN tracts.{quote_identifier(column)} IS 'Reworded.'")
        assert read_outputs(connection) == expected


def test_explain_takes_every_table_and_reports_unknown_names(project):
    for table in project.sql("SHOW TABLES")["name"]:
        result = project.invoke_command("explain", table, "--vintage", "2020")
        assert result.exit_code == 0 and re.search("run: |No row has|writes this table itself", result.output), table
    assert 'Did you mean "estimate"' in project.invoke_command("explain", "coefficients.estimat").output
    assert 'Did you mean "clusters"' in project.invoke_command("explain", "cluster.geoid").output
    assert "It has town" in project.invoke_command("explain", "tracts.y", "--region", "x' OR true --").output
