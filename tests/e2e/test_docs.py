"""The manual is true: its links lead somewhere, and its commands, project files, queries and code run."""

import re
from pathlib import Path

import pandas as pd
import pyogrio
import pytest
import statsmodels.formula.api as smf

from docs.generate import build_pages
from tests.support.helpers import ROOT, ProjectDirectory, copy_package, simulate_state
from tests.support.manual import parse_code_blocks, run_page
from tests.support.simulated_state import serve_state
from tractline.config.project import parse_config
from tractline.methods.clustering import CLUSTERING_METHODS
from tractline.methods.regression import ESTIMATORS

README, DOCS = ROOT / "README.md", sorted((ROOT / "docs").glob("*.md"))
#: test_guides.py runs these.
GUIDES = sorted((ROOT / "docs/guides").glob("*.md"))
#: These pages have their own tests: here, in test_recipes.py and test_ui.py, and in tests/cluster.
TESTED_SEPARATELY = ("first-study.md", "development.md", "recipes.md", "dagster.md", "workers.md")


def get_page_name(page):
    return str(page.relative_to(ROOT))


def has_code(page):
    return any(language not in ("", "text", "toml", "yaml") for language, _ in parse_code_blocks(page.read_text()))


def test_the_generated_pages_are_current():
    for name, text in build_pages().items():
        assert (ROOT / "docs" / name).read_text() == text, "run make docs"


def test_the_readme_leads_to_every_page_and_every_method_has_its_source():
    assert [page.name for page in DOCS + GUIDES if f"]({get_page_name(page)}" not in README.read_text()] == []
    methods = (ROOT / "docs/methods.md").read_text()
    assert [name for name in (*ESTIMATORS, *CLUSTERING_METHODS) if f"`{name}`" not in methods] == []


@pytest.mark.parametrize(
    "page", [README, *DOCS, *GUIDES, ROOT / "examples/README.md", ROOT / "CHANGELOG.md"], ids=get_page_name
)
def test_links_lead_somewhere_and_project_files_are_valid(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        assert (path := page.parent / target if target else page).exists()  # noqa: RUF018
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
    for example in (code for language, code in parse_code_blocks(text) if language == "toml"):
        region = "" if "[regions." in example else '[regions.georgia]\nfiles = "a.csv"\nvintages = [2019]\n'
        assert parse_config(example + region).partitions


@pytest.mark.parametrize(
    "page", [page for page in DOCS if page.name not in TESTED_SEPARATELY and has_code(page)], ids=get_page_name
)
def test_a_page_runs_in_the_demo_s_directory(page, demo, monkeypatch, request):
    if "get_tracts(" in page.read_text():
        serve_state(request.getfixturevalue("empty_service"))
    monkeypatch.chdir(demo.path)
    run_page(page.read_text())


def serve_counties(service, state, counties):
    """A hundred simulated tracts for each of the template's vintages, assigned among these counties."""
    for vintage, simulated in [(2019, 2015), (2023, 2020)]:
        table, boundaries = simulate_state(simulated)
        boundaries = boundaries.cx[-40.05:-39.95, 31.96:32.04]
        assigned = [[*counties.items()][index % len(counties)] for index in range(len(boundaries))]
        ids = [code + geoid[5:] for (code, _), geoid in zip(assigned, boundaries["GEOID"], strict=True)]
        names = [f"Census Tract {index}, {name} County, {state}" for index, (_, name) in enumerate(assigned)]
        service.tables[vintage] = table.loc[boundaries["GEOID"]].set_axis(ids).assign(NAME=names)
        service.add_boundaries(boundaries.assign(GEOID=ids), vintage)
        service.add_labels(vintage, "", {"B15002_015": "Estimate!!Total:!!Male:!!Bachelor's degree"})


def test_the_readme_gives_a_profile_and_the_standard_study(demo, empty_service, monkeypatch):
    delaware = serve_state(empty_service).tables[2019]
    serve_counties(
        empty_service, "Texas", {"48085": "Collin", "48113": "Dallas", "48121": "Denton", "48439": "Tarrant"}
    )
    empty_service.tables[2019] = pd.concat([empty_service.tables[2019], delaware])
    monkeypatch.chdir(demo.path.parent)
    run_page(README.read_text())
    assert (demo.path.parent / "kent_county_de/reports/index.html").exists()
    project = ProjectDirectory(demo.path.parent / "study")
    assert project.query_value("SELECT count(DISTINCT (vintage, estimator)) FROM coefficients") == 6
    assert (project.path / "reports/dallas/over-time.html").exists()


def test_the_first_study_step_by_step(empty_service, tmp_path, monkeypatch):
    serve_counties(empty_service, "Delaware", {"10001": "Kent", "10003": "New Castle"})
    monkeypatch.chdir(tmp_path)
    text, written = (ROOT / "docs/first-study.md").read_text(), []

    def write_section(code):
        written.append(code)
        Path("tractline.toml").write_text("\n".join(written))

    run_page(text, write_section)
    project = ProjectDirectory(tmp_path / "delaware")
    tracts = pyogrio.read_dataframe("delaware.gpkg", layer="tracts").dropna(subset="value_to_income")
    assert tracts["value_to_income"].tolist() == pytest.approx(tracts["median_value"] / tracts["median_income"])
    assert project.query_value("SELECT count(*) FROM change WHERE variable = 'value_to_income' AND moe > 0") > 50
    assert f"```text\n{project.edit('pct_college', 'pct_colege').run_failing()}\n```" in text


def test_an_estimator_and_a_kind_of_analysis_are_added_as_the_page_says(demo, directory, tmp_path):
    text, package = (ROOT / "docs/development.md").read_text(), copy_package(tmp_path / "source")
    estimator, *modules = (code for language, code in parse_code_blocks(text) if language == "python")
    (package / "methods/regression/median.py").write_text(estimator)
    for code in modules:
        (package / re.match(r"# (?:tractline/)?(\S+):", code)[1]).write_text(code)
    for path, anchor, addition, statement in [
        ("methods/regression/__init__.py", "ESTIMATORS = {", '"median": Estimator("selecting")', ""),
        (
            "methods/regression/registry.py",
            "FIT_FUNCTIONS",
            '"median": fit_median',
            "methods.regression.median import fit_median",
        ),
        ("schemas/registry.py", "WAREHOUSE_TABLES = (", "*ranges.TABLES,", "schemas import ranges"),
        (
            "config/schema.py",
            "    describe: ",
            "ranges: Named[RangeSettings] = {}",
            "config.ranges import RangeSettings",
        ),
        ("assets/registry.py", "STEP_KINDS = (", "ranges.declare_steps,", "assets import ranges"),
    ]:
        assert f"`{addition}`" in text
        lines = (package / path).read_text().splitlines()
        index = next(index for index, line in enumerate(lines) if line.startswith(anchor))
        lines.insert(index + 1, f"    {addition}," if addition.startswith('"') else f"    {addition}")
        (package / path).write_text("\n".join([f"from tractline.{statement}" if statement else "", *lines]))
    formula = "PctBach ~ PctRural + PctPov"
    directory.write(f"""report = true
regions.a = {{ files = "{demo.path}/data/georgia.gpkg", vintages = 1990 }}
models.a = {{ formula = "{formula}", estimators = "median", folds = 3 }}
ranges.a.variables = ["PctPov"]
""")
    result = directory.run_subprocess("run", PYTHONPATH=str(package.parent))
    assert result.returncode == 0, result.stderr
    counties = directory.sql("SELECT PctBach, PctRural, PctPov FROM tracts")
    expected = smf.quantreg(formula, counties).fit().params.tolist()
    assert directory.sql("FROM coefficients")["estimate"].tolist() == pytest.approx(expected, rel=1e-3)
    assert directory.query_value("SELECT value FROM ranges") == counties["PctPov"].max() - counties["PctPov"].min()
