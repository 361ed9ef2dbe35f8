"""The Python API as type checkers and readers of its docstrings see it, and `tractline.read` on exported files."""

import dataclasses
import inspect
import re
import subprocess
import sys
from annotationlib import Format

import geopandas as gpd
import pandas as pd
import pytest

import tractline
from tests.support.helpers import ROOT, ProjectDirectory, build_grid
from tractline import methods
from tractline.errors import TractlineError

SCRIPT = """\
import tractline
from tractline.methods import cluster, moran
from tractline.methods import clusters
tracts = tractline.read("tracts", vintage="2020")
cluster(tracts, ["a"], 3, min_sise=2)
label: str = moran(tracts["a"], None).p_value
"""


def test_mypy_sees_every_public_signature_and_finds_a_script_s_errors(tmp_path):
    reveals = "".join(f"reveal_type(tractline.methods.{name})\n" for name in methods.__all__)
    (tmp_path / "script.py").write_text(SCRIPT + reveals)
    options = ["--no-site-packages", "--follow-imports=silent", "--config-file=", f"--cache-dir={tmp_path}"]
    command = [sys.executable, "-m", "mypy", *options, tmp_path / "script.py"]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    errors = re.findall(r":(\d+): error: .*\[([\w-]+)\]", output)
    assert errors == [("3", "attr-defined"), ("4", "arg-type"), ("5", "call-arg"), ("6", "assignment")], output
    assert output.count('Revealed type is "def (') == len(methods.__all__)


def list_documented_names(definition):
    return re.findall(r"\w+", " ".join(re.findall(r"^([\w, ]+?)(?: : .*)?$", inspect.getdoc(definition), re.MULTILINE)))


@pytest.mark.parametrize("name", ["read", *methods.__all__])
def test_every_parameter_and_result_attribute_is_documented(name):
    definition = tractline.read if name == "read" else getattr(methods, name)
    signature = inspect.signature(definition, annotation_format=Format.FORWARDREF)
    assert set(signature.parameters) <= set(list_documented_names(definition))
    if dataclasses.is_dataclass(result := signature.return_annotation):
        assert {field.name for field in dataclasses.fields(result)} <= set(list_documented_names(result))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    directory, shapes = ProjectDirectory(tmp_path_factory.mktemp("project")), build_grid(3, 2)
    tracts = gpd.GeoDataFrame({"tract": shapes.index, "a": range(6)}, geometry=shapes.array)
    tracts.to_file(directory.path / "town.gpkg")
    directory.write('[regions.town]\nfiles = "town.gpkg"\nid = "tract"\nvintages = [2020]\n').run()
    return directory


def test_read_gives_the_same_tables_from_an_exported_file_and_from_the_project(project, tmp_path):
    path = tmp_path / "study.duckdb"
    project.invoke_command("export", str(path))
    assert tractline.read("tracts", str(path), vintage=2020)["a"].tolist() == list(range(6))
    for table in ("tracts", "neighbors"):
        result = tractline.read(table, path)
        assert result.crs == "EPSG:4326"
        pd.testing.assert_frame_equal(result, tractline.read(table, project.path))
        pd.testing.assert_frame_equal(result, tractline.read(table, project.path / "tractline.toml"))


def test_read_rejects_a_path_that_is_not_a_duckdb_file(tmp_path):
    with pytest.raises(TractlineError, match=r"There is no .*study\.duckdb"):
        tractline.read("tracts", tmp_path / "study.duckdb")
    (tmp_path / "study.duckdb").write_text("text")
    with pytest.raises(TractlineError, match="not a valid DuckDB"):
        tractline.read("tracts", tmp_path / "study.duckdb")
