"""A run after any edit, or after damage to the warehouse, gives what a run from scratch gives."""

import json
import random
import shutil

import duckdb
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from tests.support.dagster_runs import publish_project
from tests.support.helpers import ProjectDirectory, build_grid
from tractline.config.project import load_project
from tractline.schemas.registry import WAREHOUSE_TABLES

GRID = build_grid(5, 5).rename_axis("id").reset_index()
#: Each setting of the edited project, with its alternatives. The first is the initial one.
CHOICES = {
    "vintages": ["[2015]", "[2015, 2020]", "[2020]"],
    "top": ["", "dollars = 2024\nmoney = 'income'", "survey_error = false", "panel.counts = 'jobs'", "panel = false"],
    "files": ['["a_{vintage}.csv", "b_{vintage}.csv"]', '["b_{vintage}.csv", "a_{vintage}.csv"]'],
    "projection": ["", 'projection = "EPSG:32618"'],
    "variables": [
        'share = "white / (white + black)"\nscore = "income / 1000"',
        'score = "income / 1000"\nshare = "white / (white + black)"',
        'share = "black / (white + black)"\nscore = "share + jobs"\nsuburban_area = "jobs > 50"',
    ],
    "weights": ['kind = "rook"', 'kind = "knn"\nk = 3', 'kind = "knn"\nk = 3\nsymmetric = true'],
    "model": ['formula = "score ~ share"', 'formula = "income ~ jobs"\nweights = "near"\nregimes = "score > 50"'],
    "analysis": [
        '[segregation]\ngroups = ["white", "black"]',
        '[segregation]\ngroups = ["black", "white"]\nwhere = "jobs > 10"',
        '[describe.d]\nvariables = ["jobs", "share"]\nweights = "near"',
        "",
    ],
    "income_seed": [0, 1],
    "jobs_seed": [0, 1],
    "boundaries": [GRID, GRID.set_geometry(GRID.scale(1.5, 1, origin=(500_000, 0)))],
}
TEMPLATE = """
vintages = {vintages}
{top}
[regions.town]
files = {files}
boundaries = "grid.geojson"
id = "id"
{projection}
[variables]
{variables}
[weights.near]
{weights}
[models.m]
{model}
{analysis}
"""


def write_project(directory, state):
    values = {name: CHOICES[name][index] for name, index in state.items()}
    for vintage in (2015, 2020):
        counts = np.random.default_rng(vintage).integers(20, 200, (2, len(GRID)))
        income = np.random.default_rng([vintage, values["income_seed"]]).integers(20_000, 90_000, len(GRID))
        jobs = np.random.default_rng([vintage, values["jobs_seed"], 1]).integers(1, 99, len(GRID))
        first = {"white": counts[0], "black": counts[1], "white_moe": 9, "black_moe": 9, "income": income}
        pd.DataFrame(first, GRID["id"]).to_csv(directory.path / f"a_{vintage}.csv")
        pd.DataFrame({"jobs": jobs}, GRID["id"]).to_csv(directory.path / f"b_{vintage}.csv")
    (directory.path / "grid.geojson").write_text(values["boundaries"].to_json(to_wgs84=True))
    return directory.write(TEMPLATE.format(**values))


def dump_warehouse(directory):
    """Return every table's columns, comments and rows, without what identifies a run."""
    columns = "COLUMNS(lambda name: name NOT IN ('run_id', 'materialized_at', 'input_versions'))"
    queries = {table.name: f"SELECT t::TEXT FROM (SELECT {columns} FROM {table.name}) t" for table in WAREHOUSE_TABLES}
    queries["columns"] = (
        "SELECT table_name, column_index, column_name, comment FROM duckdb_columns() WHERE NOT internal"
    )
    with duckdb.connect(directory.path / "warehouse.duckdb", read_only=True) as connection:
        return {name: sorted(map(str, connection.sql(query).fetchall())) for name, query in queries.items()}


def assert_equals_scratch_run(directory, scratch_path):
    outputs = shutil.ignore_patterns(".tractline", "warehouse.duckdb")
    scratch = ProjectDirectory(shutil.copytree(directory.path, scratch_path, ignore=outputs))
    scratch.run()
    assert dump_warehouse(directory) == dump_warehouse(scratch)


@pytest.mark.parametrize("seed", range(2))
def test_any_sequence_of_edits_gives_the_warehouse_of_a_run_from_scratch(directory, tmp_path, seed):
    generator, state = random.Random(seed), dict.fromkeys(CHOICES, 0)
    write_project(directory, state).run()
    # Every setting is edited once, in a random order and in groups of one to three.
    names = generator.sample(list(CHOICES), len(CHOICES))
    while names:
        for name in [names.pop() for _ in range(min(len(names), generator.randint(1, 3)))]:
            state[name] = generator.randrange(1, len(CHOICES[name]))
        write_project(directory, state).run()
        assert_equals_scratch_run(directory, tmp_path / f"scratch_{len(names)}")


def test_urban_area_is_added_although_a_name_already_contained_it(directory, empty_service, tmp_path):
    urban = gpd.GeoDataFrame(
        {"GEOID20": ["00001"], "NAME20": ["Town, VA"]}, geometry=[shapely.union_all(GRID.geometry[:10])], crs=GRID.crs
    )
    empty_service.add_shapes("GENZ2020/shp/cb_2020_us_ua20_corrected_500k", urban.to_crs(4269))
    write_project(directory, dict.fromkeys(CHOICES, 0) | {"vintages": 2, "variables": 2}).run()
    directory.edit('"black"]', '"black"]\nwithin = "urban_area"').run()
    assert directory.query_value("SELECT count(*) FROM tracts WHERE urban_area = 'Town, VA'") == 10
    assert_equals_scratch_run(directory, tmp_path / "scratch")


def test_swapping_two_files_gives_the_result_of_their_new_order(directory):
    for name in ("first", "second"):
        GRID.assign(name=name).to_file(directory.path / f"{name}.geojson")
    directory.write('regions.a = { files = ["first.geojson", "second.geojson"], id = "id", vintages = [2020] }').run()
    directory.edit('"first.geojson", "second.geojson"', '"second.geojson", "first.geojson"').run()
    assert directory.query_value("SELECT DISTINCT name FROM tracts") == "second"


def test_queries_warn_until_every_region_reflects_an_edit(directory):
    GRID.assign(income=50_000).to_file(directory.path / "a.geojson")
    regions = "".join(f'regions.{name} = {{ files = "a.geojson", id = "id" }}\n' for name in "ab")

    def is_warning_shown():
        return 'Use "tractline run"' in directory.invoke_command("sql", "SELECT avg(income) FROM tracts").stderr

    directory.write(f'vintages = [2019]\nmoney = "income"\n{regions}').run()
    assert not is_warning_shown()
    directory.edit("money", "dollars = 2024\nmoney").run("--region", "a")
    assert is_warning_shown()
    directory.edit("dollars = 2024\n", "")
    assert is_warning_shown()
    directory.run()
    assert not is_warning_shown()
    (directory.path / "a.geojson").touch()
    assert not is_warning_shown()
    GRID.assign(income=60_000).to_file(directory.path / "a.geojson")
    assert is_warning_shown()


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    directory = write_project(ProjectDirectory(tmp_path_factory.mktemp("finished")), dict.fromkeys(CHOICES, 0))
    directory.run()
    return directory


@pytest.fixture(scope="module")
def finished_dump(finished):
    return dump_warehouse(finished)


def update_estimates(file):
    with duckdb.connect(file) as connection:
        connection.execute("UPDATE coefficients SET estimate = 99")


DAMAGE = {
    "truncated": lambda file: file.write_bytes(file.read_bytes()[:100_000]),
    "emptied": lambda file: file.write_bytes(b""),
    "deleted": lambda file: file.unlink(),
    "edited": update_estimates,
    "empty record": lambda file: file.with_name("build.json").write_text(""),
    "record of another shape": lambda file: file.with_name("build.json").write_text(json.dumps([1])),
    "edited, record deleted": lambda file: (update_estimates(file), file.with_name("build.json").unlink()),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_or_edited_warehouse_is_rebuilt_and_edits_are_saved(directory, finished, finished_dump, damage):
    directory.copy_from(finished)
    DAMAGE[damage]((directory.path / "warehouse.duckdb").resolve())
    assert "out of date" in directory.invoke_command("status").output or damage == "deleted"
    output = directory.run()
    assert dump_warehouse(directory) == finished_dump
    if damage.startswith("edited"):
        [saved] = (directory.path / "saved").iterdir()
        with duckdb.connect(saved, read_only=True) as connection:
            assert connection.sql("SELECT DISTINCT estimate FROM coefficients").fetchall() == [(99,)]
        assert str(saved) in output


def test_latest_keeps_the_previous_vintage_until_every_analysis_of_the_next_succeeds(directory):
    def write_vintage(vintage, income):
        GRID.assign(income=income, jobs=np.arange(len(GRID)) % 7).to_file(directory.path / f"a_{vintage}.geojson")

    def list_modeled_vintages():
        return directory.sql("SELECT DISTINCT vintage FROM coefficients")["vintage"].tolist()

    write_vintage(2020, np.arange(len(GRID)))
    region = 'regions.a = { files = "a_{vintage}.geojson", id = "id", vintages = "latest" }'
    directory.write(f'panel = false\n{region}\nmodels.m.formula = "log(income + 1) ~ jobs"').run()
    write_vintage(2021, -5)
    assert "a 2021, models/m" in directory.run_failing() and list_modeled_vintages() == [2020]
    write_vintage(2021, 2 * np.arange(len(GRID)))
    directory.run()
    assert list_modeled_vintages() == [2021] and "stale" not in directory.invoke_command("status").output


def test_publishing_from_an_earlier_plan_deletes_nothing_while_the_project_file_is_invalid(directory, finished):
    directory.copy_from(finished)
    earlier = load_project(directory.edit("[2015]", "[2020]").path)
    directory.edit("[2020]", "[2015")
    assert publish_project(earlier)
    assert "unchanged" in directory.edit("[2015", "[2015]").run()


def test_a_model_is_refitted_when_only_the_censoring_of_its_outcome_changes(directory):
    def write_data(top_margin):
        values = np.minimum(np.random.default_rng(0).uniform(1e5, 3e5, len(GRID)).round(), 250_001)
        margins = np.where(values == 250_001, top_margin, 900)
        table = GRID.assign(B19013_001E=values, B19013_001M=margins, jobs=np.arange(len(GRID)))
        table.to_file(directory.path / "a.geojson")

    write_data(top_margin=900)
    region = 'regions.a = { files = "a.geojson", id = "id", vintages = [2019] }'
    directory.write(f'survey_error = false\n{region}\nmodels.m.formula = "B19013_001 ~ jobs"').run()
    assert directory.query_value("SELECT count(*) FROM coefficients WHERE estimator = 'tobit'") == 0
    write_data(top_margin=-333333333)
    directory.run()
    assert directory.query_value("SELECT count(*) FROM coefficients WHERE estimator = 'tobit'") > 0


def test_a_run_ignores_the_key_in_git_in_a_project_that_was_written_by_hand(finished):
    assert ".env" in (finished.path / ".gitignore").read_text().splitlines()
