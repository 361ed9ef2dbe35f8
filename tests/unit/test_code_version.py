"""A step's code version follows the code and libraries that it uses, and nothing else."""

from pathlib import Path

import pytest

from tractline import code_version
from tractline.assets.registry import build_plan
from tractline.config.project import Project, parse_config

STUDY = """
vintages = [2019]
regions.a.state = "DE"
segregation.groups = ["white", "black"]
models.plain.formula = "median_income ~ pct_white"
models.moments = { formula = "median_income ~ pct_white", estimators = ["ols", "gm_lag"] }
clusters.types = { variables = ["median_income"], k = 3 }
"""
STEPS = build_plan(Project(Path(), parse_config(STUDY))).steps


@pytest.fixture
def find_affected_steps(monkeypatch):
    """A function that returns the steps whose code version has changed since the test started."""
    before = {name: step.code_version for name, step in STEPS.items()}

    def find_steps():
        code_version.get_code_version.cache_clear()
        return {name for name, step in STEPS.items() if step.code_version != before[name]}

    yield find_steps
    code_version.get_code_version.cache_clear()


def edit_module(monkeypatch, tmp_path, module, edit):
    path = code_version.list_modules()[f"tractline.{module}"]
    (copy := tmp_path / path.name).write_text(edited := edit(path.read_text()))
    assert edited != path.read_text()
    monkeypatch.setitem(code_version.list_modules(), f"tractline.{module}", copy)


@pytest.mark.parametrize(
    ("library", "expected"), [("spreg", {"models/moments"}), ("pandas", set(STEPS)), ("click", set())]
)
def test_a_library_upgrade_affects_the_steps_that_use_it(find_affected_steps, monkeypatch, library, expected):
    get_version = code_version.get_library_version
    monkeypatch.setattr(
        code_version, "get_library_version", lambda name: "99" if name == library else get_version(name)
    )
    assert find_affected_steps() == expected


def test_comments_docstrings_and_blank_lines_affect_nothing(find_affected_steps, monkeypatch, tmp_path):
    edit_module(monkeypatch, tmp_path, "errors", lambda text: "# A comment.\n\n" + text.replace('"""Return', '"""Give'))
    assert find_affected_steps() == set()


@pytest.mark.parametrize(
    ("module", "expected"),
    [
        ("methods.regression.ols", {"models/plain", "models/moments"}),
        ("methods.regression.moments", {"models/moments"}),
        ("methods.segregation.gradient", {"segregation/segregation"}),
        ("census.api", {"area", "acs", "boundaries", "tracts", "totals"}),
        ("report.charts", set()),
    ],
)
def test_a_code_change_affects_the_steps_that_import_it(find_affected_steps, monkeypatch, tmp_path, module, expected):
    edit_module(monkeypatch, tmp_path, module, lambda text: text + "\nCHANGE = 1\n")
    assert find_affected_steps() == expected


def test_every_imported_library_has_a_version():
    assert {"dagster", "sklearn", "yaml"} <= code_version.list_dependencies(*code_version.list_modules()).keys()
