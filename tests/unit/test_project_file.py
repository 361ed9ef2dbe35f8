import re

import pytest
from click.testing import CliRunner

from tests.support.helpers import ROOT
from tractline.assets.registry import build_plan
from tractline.cli import main
from tractline.config.project import load_project, parse_config
from tractline.config.schema import Partition
from tractline.errors import TractlineError

BASE = 'vintages = [2019]\n[regions.dallas]\nstate = "TX"\n'
MODEL = BASE + "[models.home]\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            MODEL + 'formula = "median_value ~ pct_colege"',
            'models.home.formula: unknown variable "pct_colege". Did you mean "pct_college"?',
        ),
        (BASE + 'countys = ["Collin"]', 'regions.dallas.countys: unknown key. Did you mean "counties"?'),
        (BASE + '[modles.a]\nformula = "a ~ b"', 'modles: unknown key. Did you mean "models"?'),
        (BASE + "[variables]\n[models.a]\nreport = false", 'models.a.report: unknown key. "report" belongs at the top'),
        (BASE.replace("TX", "Texsa"), 'regions.dallas.state: unknown state "Texsa". Did you mean "Texas"?'),
        (BASE + 'counties = ["08031"]', 'regions.dallas.counties: "08031" is not in Texas'),
        (BASE.replace("2019", "2005"), "vintages: the five-year ACS begins with 2009"),
        (BASE.replace("2019", "2019, 2019"), 'vintages: "2019" is listed twice'),
        (BASE.replace("2019", '"soon"'), "vintages: write a whole number, not 'soon'"),
        (BASE.replace("[2019]", '"soon"'), 'vintages: write [2019, 2024], "2015-2019", "2019-" or "latest"'),
        ('schedule = "weekly"\n' + BASE, "schedule: write minute, hour, day, month and weekday"),
        ("dollars = 2040\n" + BASE, "dollars: there is no price index for 2040"),
        (BASE.replace("vintages = [2019]", ""), "regions.dallas: no vintages"),
        (BASE.replace("dallas", '"../x"'), "regions.../x: a name holds up to 63 letters"),
        (BASE.replace("dallas", '"a|b"'), 'Try "a_b"'),
        (BASE + '[regions.Dallas]\nstate = "TX"', 'regions.Dallas: this name is too like "dallas"'),
        ("vintages = [2019]", "regions: name at least one region"),
        ("vintages = [2019]\n[regions.a]", "regions.a: a region needs a source"),
        ('vintages = [2019]\n[regions]\nstate = "TX"', "regions.state: write this as a named section"),
        (MODEL, "models.home.formula: this key is required"),
        (MODEL + 'formula = "white + black"', 'models.home.formula: a formula has one outcome, a "~"'),
        (MODEL + 'formula = "white ~ black +"', "models.home.formula: cannot read"),
        (MODEL + 'formula = "white ~ black / asian"', "Put arithmetic in I()"),
        (MODEL + 'formula = "white ~ black^2"', "Put arithmetic in I()"),
        (MODEL + 'formula = "white ~ lgo(black)"', 'unknown function "lgo"'),
        (MODEL + 'formula = "B25077_001E ~ white"', 'no E or M ending here: write "B25077_001"'),
        (MODEL + 'formula = "white ~ black"\nestimators = ["lagg"]', 'unknown estimator "lagg". Did you mean "lag"?'),
        (MODEL + 'formula = "white ~ black"\nweights = "quen"', 'models.home.weights: unknown weights "quen". Did you'),
        (MODEL + 'formula = "white ~ black"\nregions = ["dalas"]', 'unknown region "dalas". Did you mean "dallas"?'),
        (BASE + '[segregation]\ngroups = ["white", "blak"]', 'toml, segregation.groups: unknown variable "blak"'),
        (BASE + '[segregation]\ngroups = ["white"]', "toml, segregation.groups: list at least two"),
        (BASE + '[segregation.b]\ngroup = ["white"]', 'segregation.b.group: unknown key. Did you mean "groups"?'),
        (BASE + '[space_time.s]\ngroups = ["white"]', "space_time.s.groups: list at least two"),
        (BASE + '[space_time.s]\ngroups = ["white", "black"]\nsmooth = false\nsmoothing_km = 1', "has no effect"),
        (BASE + "[segregation]", "segregation.groups: add groups"),
        (BASE + '[segregation]\ngroups = ["pct_white", "black"]', '"pct_white" is in percent, and groups are counts'),
        (BASE + '[clusters.c]\nmethod = "information"\nvariables = ["pct_white", "black"]\nk = 3', "are counts"),
        (BASE + '[weights.near]\nkind = "knn"', "weights.near.k: say how many"),
        (BASE + '[weights.queen]\nkind = "rook"', "weights.queen: built-in weights have this name"),
        (BASE + '[clusters.c]\nvariables = ["white"]\nk = 1', "clusters.c.k: write 2 or more, not 1"),
        (BASE + '[variables]\na = "whte + 1"', 'variables.a: unknown variable "whte" (needed for "a"). Did you mean'),
        (BASE + '[variables]\na = "b"\nb = "a"', "a -> b -> a is a circular definition"),
        (BASE + '[variables]\ngeoid = "white"', "variables.geoid: the tracts table has a column of this name"),
        (BASE + "[variables]\na = 3", "variables.a: write an expression in quotes"),
        (BASE + '[variables]\na = { "2010-2019" = "white", "2019-" = "black" }', '"2010-2019" and "2019-" overlap'),
        (BASE + '[variables]\na = { "recent" = "white" }', '"recent" is not a range of vintages'),
        ('include = "a"\n' + BASE + '[variables]\na = { "2020-" = "white" }', '"a" has no definition for 2019'),
        (BASE + 'files = ["C:\\Users\\a.csv"]', 'Write paths with "/"'),
        (BASE + "state = 4", "is not valid TOML"),
    ],
)
def test_an_error_names_the_key_and_the_fix(text, message):
    with pytest.raises(TractlineError) as raised:
        parse_config(text)
    assert str(raised.value).startswith("tractline.toml")
    assert message in str(raised.value)


@pytest.mark.parametrize(
    "code",
    [
        "__import__('os').system('true')",
        "white.__class__",
        "(lambda: 1)()",
        "[x for x in white]",
        "white[0]",
        "eval('1')",
    ],
)
@pytest.mark.parametrize(
    "template",
    [MODEL + 'formula = "white ~ I({})"', MODEL + 'formula = "white ~ {{{}}}"', BASE + '[variables]\na = "{}"'],
)
def test_a_project_file_never_runs_code(template, code):
    with pytest.raises(TractlineError, match=r"may hold only|unknown function|cannot read"):
        parse_config(template.format(code))


@pytest.mark.parametrize("state", ['"tx"', '"Texas"', '"48"', "48"])
def test_a_state_may_be_an_abbreviation_a_name_or_a_code(state):
    assert parse_config(BASE.replace('"TX"', state)).regions["dallas"].state_codes == ["48"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_windows_encodings_and_line_endings_are_accepted(directory, encoding):
    text = BASE + 'counties = ["Doña Ana"]\n'
    (directory.path / "tractline.toml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert load_project(directory.path).config == parse_config(text)


def test_no_break_spaces_and_carriage_returns_are_accepted():
    assert parse_config(BASE.replace(" ", "\xa0").replace("\n", "\r")) == parse_config(BASE)


def test_names_are_looked_up_in_variables_then_user_columns_then_the_catalog():
    config = parse_config('include = ["white", "black", "asian"]\n' + BASE + '[variables]\nwhite = "B02001_002"')
    variables = config.resolve(Partition("dallas", 2019), user_columns=["white", "black", "Asian"]).variables
    assert {name: variable.origin for name, variable in variables.items()} == {
        "B02001_002": "pulled",
        "white": "derived",
        "black": "column",
        "B03002_006": "pulled",
        "asian": "derived",
    }


@pytest.mark.parametrize(("vintage", "code"), [(2010, "DP02_0067P"), (2018, "DP02_0067P"), (2024, "DP02_0068P")])
def test_a_variable_may_differ_by_vintage(vintage, code):
    config = parse_config(BASE + '[variables]\na = { "2010-2018" = "DP02_0067P", "2019-" = "DP02_0068P" }')
    assert list(config.resolve(Partition("dallas", vintage), ()).variables) == [code, "a"]


def test_init_writes_a_valid_project_and_never_overwrites_one(directory):
    assert CliRunner().invoke(main, ["init", str(directory.path)]).exit_code == 0
    assert list(build_plan(load_project(directory.path)).steps)[-3:] == [
        "segregation/segregation",
        "models/home_value",
        "clusters/types",
    ]
    assert ".env" in (directory.path / ".gitignore").read_text().split()
    directory.write("user text")
    assert CliRunner().invoke(main, ["init", str(directory.path)]).exit_code == 1
    assert (directory.path / "tractline.toml").read_text().endswith("user text")


def test_the_commented_lines_of_the_template_are_valid_too():
    template = (ROOT / "tractline/config/template.toml").read_text()
    config = parse_config(re.sub(r"(?m)^# (\[|\w+ = )", r"\1", template))
    assert set(config.regions) == {"dallas", "chicago", "my_city"} and "near" in config.weights
