"""Typical input errors, such as R, Python and SQL syntax, get a message with the fix."""

import os

import pandas as pd
import pytest

from tests.support.helpers import ProjectDirectory, build_grid, build_test_weights
from tractline.config.project import parse_config
from tractline.errors import TractlineError
from tractline.expressions.evaluation import evaluate_in
from tractline.expressions.syntax import parse_expression
from tractline.methods import fit_model
from tractline.paths import require_files

BASE = 'vintages = [2019]\n[regions.dallas]\nstate = "TX"\n'
MODEL = BASE + "[models.m]\nformula = 'white ~ black'\n"


def get_error_message(text):
    with pytest.raises(TractlineError) as raised:
        parse_config(text)
    return str(raised.value)


@pytest.mark.parametrize(
    ("formula", "hint"),
    [
        ("white ~ .", "List the predictors by name"),
        ("white ~ factor(county)", "write C(a)"),
        ("white ~ as.factor(county)", "write C(a)"),
        ("white ~ poly(black, 2)", "a + I(a^2)"),
        ("white ~ black + (1 | county)", "fixed_effects"),
        ("white ~ log(black) | county", "fixed_effects"),
        ("np.log(white) ~ black", "without its package"),
        ("ln(white) ~ black", "log(a)"),
        ("log(white, 10) ~ black", "log10(a)"),
        ("white ~ black, asian", "Join the predictors with +"),
        ("white ~ df$black", "name alone"),
        ("white ~ ifelse(black > 4, 1, 0)", "I(a > 40)"),
        ("white ~ cut(black, 4)", "quantiles(a, 4)"),
        ("white ~ scale(black, center = TRUE)", "no named options"),
        ("white = black", 'one outcome, a "~"'),
        ("white ~ min(black, asian) + lgo(black)", 'unknown function "lgo"'),
        ("white ~ I(black > 1 | asian > 1) +", "Check its brackets"),
        ("white ~ income", 'Did you mean "median_income", "median_family_income"'),
        ("white ~ B19013", '"B19013_001"'),
        ("white ~ b19013_1", '"B19013_001"'),
        ("white ~ poverty_rate", "tractline variables"),
    ],
)
def test_a_formula_in_another_dialect_gets_a_hint(formula, hint):
    assert hint in get_error_message(MODEL.replace("white ~ black", formula))


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        (MODEL + "where = 'county = \"48113\"'", "write =="),
        (MODEL + "where = 'county %in% c(\"48113\")'", "square brackets"),
        (MODEL + "where = '!is.na(black)'", "left out without asking"),
        (MODEL + "where = 'black > 1 AND white > 1'", "in lower case"),
        (MODEL + "where = 'black <> 1'", "write !="),
        (MODEL + "where = '(black > 1) == TRUE'", "1 for true"),
        (MODEL + "where = 'county in []'", "may hold only"),
        (MODEL + "estimators = 'sar'", 'Did you mean "lag"?'),
        (MODEL + "method = 'ols'", 'Did you mean "estimators"?'),
        (MODEL + "data = 'tracts'", "Choose from regions, formula, estimators"),
        (MODEL + "bandwidth = 100", "gwr = { bandwidth = ... }"),
        (MODEL + "weights = 'knn'", "[weights.knn]"),
        (MODEL + "[models.m]", "give this one another name.\n    [models.m]"),
        (MODEL + "where = black > 1", "Put text in quotes.\n    where = black > 1"),
        (MODEL + "correlogram = TRUE", "lower case"),
        (MODEL + "estimators = c('ols', 'lag')", "square brackets"),
        (MODEL + "where = \u201cblack > 1\u201d", "straight quotes"),
        (BASE + "counties = [085]", "starts with 0"),
        (BASE + "year = 2019", 'Did you mean "vintages"?'),
        (BASE + "city = 'Dallas'", 'Did you mean "place"?'),
        (BASE + "api_key = 'secret'", ".env"),
        (BASE + "[regions.new york]", "no spaces"),
        (BASE + "[variables]\ndollars = 2020", "belongs at the top"),
        (BASE + "[clusters.c]\nvariables = 'log(white)'\nk = 3", "Give the expression one in [variables]"),
        (BASE + "[clusters.c]\nvariables = 'white, black'\nk = 3", "Write a list"),
        (BASE.replace("[2019]", "2015:2019"), '"2015-2019" for every year'),
        (BASE.replace("[2019]", "['2015-2019']"), "write [2019] for the five-year ACS"),
        ("state = 'TX'", "Put it under a region"),
    ],
)
def test_an_invalid_project_file_gets_a_hint(text, hint):
    assert hint in get_error_message(text)


def test_an_invalid_line_is_hidden_if_it_may_contain_the_api_key():
    assert "secret" not in get_error_message(BASE + "CENSUS_API_KEY=secret")


def resolve_with_user_columns(text):
    project = parse_config('vintages = [2019]\nregions.a.files = "a.csv"\n' + text)
    return project.resolve(project.partitions[0], ["med_home_value", "med_household_income", "pct_white", "black"])


@pytest.mark.parametrize(
    ("name", "hint"),
    [("median_value", "med_home_value"), ("med_income", "med_household_income"), ("rooms", "pct_white, black")],
)
def test_an_unknown_name_suggests_user_columns(name, hint):
    with pytest.raises(TractlineError, match=hint):
        resolve_with_user_columns(f'include = "{name}"')


def test_a_user_column_named_like_a_share_gets_a_note_in_groups():
    [note] = resolve_with_user_columns('segregation.groups = ["pct_white", "black"]').notes
    assert 'If "pct_white" is a share' in note


def test_a_file_in_another_directory_is_suggested(town):
    with pytest.raises(TractlineError, match=r'Did you mean "town\.csv"'):
        require_files(town.path, ["data/town.csv"], 2020)
    with pytest.raises(TractlineError, match=r'no file matches "districts\.geojson"\.$'):
        require_files(town.path, ["districts.geojson"], 2020)


def test_in_tests_list_membership():
    frame = pd.DataFrame({"kind": ["a", "b", "c", None], "in": [1, 2, 3, 4]})
    for text, expected in [
        ('kind in ["a", "c"]', [1, 0, 1, -1]),
        ('kind not in ["a"]', [0, 1, 1, -1]),
        ("in + 1 in [2, 5] and in > 1", [0, 0, 0, 1]),
    ]:
        assert pd.Series(evaluate_in(frame, parse_expression(text)).value).fillna(-1).tolist() == expected


def test_a_predictor_with_one_category_is_dropped_with_a_note():
    shapes = build_grid(3, 3)
    frame = pd.DataFrame({"y": [3, 1, 4, 1, 5, 9, 2, 6, 5], "x": range(9), "kind": "same"}, shapes.index)
    model = fit_model(frame, "y ~ x + kind", build_test_weights(shapes))
    assert model.notes == ["kind is the same in every row, so it was dropped."]
    assert not fit_model(frame, "y ~ x + kind - 1", build_test_weights(shapes)).notes


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    directory = ProjectDirectory(tmp_path_factory.mktemp("town") / "study")
    (directory.path / "town.csv").write_text("id,lon,lat,rent\na,-75,39,900\nb,-75.1,39,800\nc,-75,39.1,700\n")
    directory.write('regions.town = { files = "town.csv", id = "id", coordinates = ["lon", "lat"], vintages = 2020 }\n')
    directory.run()
    return directory


@pytest.mark.parametrize(
    ("query", "hint"),
    [
        ('FROM tracts WHERE region = "town"', "single quotes: 'town'"),
        ("SELECT median_income FROM tracts", 'include = ["median_income"]'),
        ("SELECT rent FROM clusters", "These tables have rent: tracts."),
        ("FROM models", "SHOW TABLES"),
        ("CREATE TABLE mine AS FROM tracts", "tractline export"),
    ],
)
def test_an_invalid_query_gets_a_hint(town, query, hint):
    result = town.invoke_command("sql", query)
    assert result.exit_code == 1 and hint in result.stderr


def test_a_query_warns_of_an_edit_that_has_not_been_run(town):
    path = town.path / "tractline.toml"
    text, modified_time = path.read_text(), path.stat().st_mtime + 1000
    for appended, warns in [("[variables]\nhalf = 'rent / 2'", True), ("[variables", True), ("# A comment.", False)]:
        path.write_text(text + appended)
        os.utime(path, (modified_time, modified_time))
        result = town.invoke_command("sql", "SELECT count(*) AS n FROM tracts", "--format", "csv")
        assert result.stdout.split() == ["n", "3"] and ("tractline run" in result.stderr) == warns


def test_a_command_in_the_wrong_directory_points_to_the_right_one(town):
    for other_directory in (town.path.parent, town.path / "data"):
        assert f"There is one in {town.path}:" in ProjectDirectory(other_directory).invoke_command("status").stderr


def test_a_search_falls_back_to_some_of_its_words(town):
    assert "pct_poverty" in town.invoke_command("variables", "poverty", "rate", "--limit", "0").stdout
