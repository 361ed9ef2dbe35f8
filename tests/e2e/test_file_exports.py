"""Tables as frames, views and exported files."""

import csv

import duckdb
import geopandas as gpd
import pandas as pd
import pyogrio

import tractline
from tests.support.town import MARKUP


def test_any_table_is_a_frame_and_a_view_with_its_geometry(project):
    geometries = tractline.read("tracts", project.path, region="town", vintage=2020).set_index("geoid").geometry
    for table in ("clusters", "residuals", "change", "panel"):
        frame = tractline.read(table, project.path)
        assert frame.crs == "EPSG:4326" and len(frame) == project.query_value(f"SELECT count(*) FROM {table}") > 0
        assert frame.geometry.geom_equals(geometries[frame["geoid"]], align=False).all()
    assert type(tractline.read("coefficients", project.path)) is pd.DataFrame
    with duckdb.connect() as connection:
        connection.execute(
            "ATTACH '{}' AS w (READ_ONLY)".format(str(project.path / "warehouse.duckdb").replace("'", "''"))
        )
        assert connection.sql("SELECT count(geometry) FROM w.geo.clusters").fetchall() == [(160,)]


def test_exports_read_back_in_each_format(project, tmp_path):
    def run_export(*arguments):
        result = project.invoke_command("export", *map(str, arguments))
        assert result.exit_code == 0, result.output

    run_export(tmp_path / "all.duckdb")
    with duckdb.connect(tmp_path / "all.duckdb") as connection:
        assert connection.sql("SELECT count(geometry) FROM geo.clusters").fetchall() == [(160,)]
    run_export(tmp_path / "all.gpkg", "--vintage", 2020)
    layers = dict(pyogrio.list_layers(tmp_path / "all.gpkg"))
    assert "Polygon" in layers["clusters"] and layers["coefficients"] is None and "scenarios" not in layers
    run_export(tmp_path, "--format", "geoparquet", "--table", "tracts", "--vintage", 2020)
    expected = tractline.read("tracts", project.path, vintage=2020)
    for actual in (gpd.read_file(tmp_path / "all.gpkg", layer="tracts"), gpd.read_parquet(tmp_path / "tracts.parquet")):
        assert actual.crs == "EPSG:4326" and actual.geometry.geom_equals(expected.geometry).all()
        pd.testing.assert_frame_equal(
            *(pd.DataFrame(item[["geoid", "y", "fid", MARKUP]]) for item in (actual, expected))
        )
    run_export(tmp_path / "tracts.csv", "--table", "tracts")
    with (tmp_path / "tracts.csv").open(encoding="utf-8-sig") as file:
        assert {row["name"] for row in csv.DictReader(file)} == {"'=1+1", MARKUP}


def test_an_export_requires_overwrite_and_never_replaces_the_warehouse(project, tmp_path):
    (tmp_path / "user_file.gpkg").write_text("user_file")
    for arguments, expected in [
        ([tmp_path / "user_file.gpkg"], "add --overwrite"),
        ([project.path / "warehouse.duckdb", "--overwrite"], "Tractline's own files"),
        ([tmp_path / "one.csv"], "can hold one table"),
        ([tmp_path / "one.docx"], "cannot tell the format"),
        (["--table", "tracts"], "the whole warehouse"),
    ]:
        result = project.invoke_command("export", *map(str, arguments))
        assert result.exit_code == 1 and expected in result.output
    assert [path.read_text() for path in tmp_path.iterdir()] == ["user_file"]
