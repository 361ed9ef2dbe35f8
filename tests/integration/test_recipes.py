"""Each SQL recipe on the demo matches a planted pattern, an identity, or the same computation in pandas."""

import re

import numpy as np
import pytest
from pytest import approx

from tests.support.helpers import ROOT
from tests.support.manual import parse_code_blocks, run_query
from tractline import read
from tractline.demo.city import COEFFICIENTS, RHO

TEXT = (ROOT / "docs/recipes.md").read_text()
RECIPES = dict(re.findall(r"^### (.*?)\n\n```sql\n(.*?)^```", TEXT, re.DOTALL | re.MULTILINE))
CHECKS = {}


def register_check(prefix):
    """Register a function as the check of the recipe whose heading starts with `prefix`."""
    [heading] = [heading for heading in RECIPES if heading.startswith(prefix)]
    return lambda function: CHECKS.setdefault(heading, function)


def read_city(vintage=2020):
    return read("tracts", region="simulated_city", vintage=vintage).set_index("geoid")


@register_check("The highest incomes")
def check_highest_incomes(rows):
    assert rows["estimate"].tolist() == read_city()["median_income"].nlargest(10).tolist()
    assert rows["flag"][0] == "censored" and rows["moe"].isna().equals(rows["flag"].notna())


@register_check("A region's total")
def check_region_total(rows):
    counts, margins = read_city()["hispanic"], read_city()["hispanic_moe"]
    # Among estimates of zero, only the largest margin counts.
    expected_margin = np.linalg.norm([*margins[counts > 0], margins[counts == 0].max()])
    assert rows.iloc[-1].tolist() == approx([2020, counts.sum(), expected_margin], rel=1e-9)


@register_check("Variables too noisy")
def check_noisy_variables(rows):
    shares = rows.set_index("variable")["share_of_tracts"]
    assert shares.index[0] in ("asian", "black", "hispanic") and shares.iloc[0] > 0 == shares["median_income"]


@register_check("Tracts much richer")
def check_richer_than_neighbors(rows):
    tracts = read_city().set_index("name")
    richest = rows.set_index("name").loc[tracts["median_income"].idxmax()]
    is_neighbor = tracts.intersects(tracts.geometry[richest.name].buffer(1e-6)) & (tracts.index != richest.name)
    assert richest["around"] == approx(tracts["median_income"][is_neighbor].mean()) and len(rows) < 20


@register_check("Hot spots")
def check_hot_spots(rows):
    mean = read("tracts", region="georgia")["PctPov"].mean()
    assert ((rows["PctPov"] > mean) == (rows["label"] == "hot spot")).all()
    # Gwinnett is a suburb of Atlanta.
    assert rows.set_index("geoid")["label"]["13135"] == "cold spot"


@register_check("Excluded tracts")
def check_exclusions(rows):
    assert rows.query("analysis == 'home_value'")["tracts"].sum() == read_city()["median_value"].isna().sum()


@register_check("An index over time")
def check_index_over_time(rows):
    assert len(rows) == 3 and rows["value"].is_monotonic_decreasing
    assert rows["value_corrected"].between(rows["low"], rows["high"]).all()


@register_check("The tracts that contribute most")
def check_largest_contributions(rows):
    assert rows["share_of_m"].is_monotonic_decreasing and 10 / 400 < rows["share_of_m"].sum() < 0.3


@register_check("Structural and compositional")
def check_decomposition(rows):
    assert rows["difference"].tolist() == approx(rows["structural"] + rows["composition"])
    assert (rows["structural"] < -5 * rows["composition"].abs()).all()


@register_check("A regression table")
def check_regression_table(rows):
    assert list(rows) == ["term", "error", "lag", "ols"]
    assert rows.set_index("term")["ols"]["Intercept"] == "23.855 (1.173)"


@register_check("The best estimator")
def check_best_estimator(rows):
    planted = rows.query("model == 'home_value'")
    assert len(planted) == 3 and set(planted["estimator"]) == {"lag"} and (planted["moran_i"].abs() < 0.1).all()


@register_check("Direct and indirect")
def check_impacts(rows):
    assert rows["total"].tolist() == approx(rows["direct"] + rows["indirect"])
    assert rows["total"].tolist() == approx(rows["term"].map(COEFFICIENTS) / (1 - RHO), rel=0.25)


@register_check("The largest residuals")
def check_largest_residuals(rows):
    assert rows["value"].tolist() == read_city().set_index("name")["median_value"][rows["name"]].tolist()
    assert np.log(rows["value"] / rows["predicted"]).abs().between(0.12, 0.3).all()


@register_check("Each cluster's means")
def check_cluster_profiles(rows):
    assert rows["cluster"].tolist() == [1, 2, 3, 4] and rows["tracts"].sum() == read_city()["median_income"].count()
    assert np.average(rows["median_income"], weights=rows["tracts"]) == approx(
        read_city()["median_income"].mean(), abs=1
    )


@register_check("How many tracts keep")
def check_cluster_persistence(rows):
    assert len(rows) == 4 and rows["share"].between(0.5, 1).all()


@register_check("One variable in every vintage")
def check_variable_by_vintage(rows):
    rows = rows.set_index("geoid").dropna()
    assert rows["2020"].tolist() == read_city()["median_income"].dropna().tolist()
    assert rows["2010"].tolist() == approx(read_city(2010)["median_income"].dropna() * 380.8 / 319.8, abs=0.51)


@register_check("How many tracts changed")
def check_significant_changes(rows):
    counts = rows.set_index("variable")
    assert counts.loc["median_income", "rose"] > 5 * counts.loc["median_income", "fell"]


@register_check("Poorer tracts")
def check_changes_in_poorer_tracts(rows):
    before = read_city(2010)
    assert (before["median_income"][rows["geoid"]] < before["median_income"].median()).all()
    assert rows["difference"].tolist() == approx(
        (read_city()["pct_college"] - before["pct_college"])[rows["geoid"]].tolist()
    )
    assert (rows["difference"] > rows["moe"]).all()


@pytest.mark.parametrize("heading", RECIPES)
def test_a_recipe_gives_the_expected_result(heading, demo, monkeypatch):
    monkeypatch.chdir(demo.path)
    assert len(RECIPES) == len(parse_code_blocks(TEXT))
    CHECKS[heading](run_query(RECIPES[heading]))
