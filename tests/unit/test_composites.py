"""The expression functions behind composite indices, their project keys, and the intervals of percentiles."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy import special

from benchmarks.bench_calibration_composites import HARDSHIP, INDICATORS, LOADINGS, simulate_intervals
from tractline.census.margins import Estimate
from tractline.config.project import parse_config
from tractline.config.schema import Partition
from tractline.errors import TractlineError
from tractline.expressions.evaluation import evaluate_expression, evaluate_in
from tractline.expressions.syntax import parse_expression
from tractline.methods.components import principal_components
from tractline.methods.composites import compute_percentile_intervals
from tractline.methods.survey.lines import SurveyLine
from tractline.methods.survey.replicates import Survey

PROJECT = 'vintages = [2022]\nregions.delaware.state = "DE"\n'


def evaluate_text(text, **columns):
    return evaluate_in(pd.DataFrame(columns), parse_expression(text)).value


def test_rank_equals_sql_s_percent_rank_among_the_rows_with_a_value():
    rows = pd.DataFrame({"x": np.random.default_rng(0).integers(-5, 6, 40).astype(float)})
    rows.loc[::7, "x"] = np.nan
    query = "SELECT percent_rank() OVER (ORDER BY x DESC) AS p FROM rows WHERE x IS NOT NULL ORDER BY row_index"
    expected = duckdb.from_df(rows.reset_index(names="row_index")).query("rows", query).df()["p"]
    ranks = evaluate_text("rank(-x)", x=rows["x"])
    np.testing.assert_allclose(ranks[rows["x"].notna()], expected)
    assert np.isnan(ranks[::7]).all()


def test_sums_that_differ_only_by_floating_point_error_are_ties():
    assert evaluate_text("rank(a + b)", a=[0.1, 0.3, 0.5], b=[0.2, 0.0, 0.0]).tolist() == [0, 0, 1]


def test_round_takes_halves_away_from_zero():
    assert evaluate_text("round(x, 2)", x=[0.125, 1.005, -0.125, 0.1249]).tolist() == [0.13, 1.01, -0.13, 0.12]


@pytest.mark.parametrize(
    ("text", "values", "margins"),
    [
        ("coalesce(a, b)", [1, 20, np.nan], [0.5, 7, np.nan]),
        ("coalesce(a, b, 0)", [1, 20, 0], [0.5, 7, np.nan]),
        ("when(b > 15, b)", [np.nan, 20, np.nan], [np.nan, 7, np.nan]),
        ("rank(b)", [0, 1, np.nan], [np.nan] * 3),
        ("z_score(b)", [-(0.5**0.5), 0.5**0.5, np.nan], [np.nan] * 3),
    ],
)
def test_a_margin_is_that_of_the_selected_value_or_is_unknown(text, values, margins):
    columns = {"a": Estimate.from_values(np.array([1, np.nan, np.nan]), 0.5)}
    columns["b"] = Estimate.from_values(np.array([10, 20, np.nan]), 7)
    result = evaluate_expression(parse_expression(text), columns.__getitem__, 3)
    np.testing.assert_allclose([result.value, result.moe], [values, margins])


def test_scores_equal_the_mean_z_score_and_scikit_learn_s_first_component():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(60, 1)) * [1, -2, 3] + rng.normal(size=(60, 3)), columns=list("abc"))
    signed = rows * [1, -1, 1]
    np.testing.assert_allclose(evaluate_text("component(a, -b, c)", **rows), principal_components(signed).scores[1])
    np.testing.assert_allclose(evaluate_text("component(-a, b, -c)", **rows), -principal_components(signed).scores[1])
    expected = ((signed - signed.mean()) / signed.std()).mean(axis=1)
    np.testing.assert_allclose(evaluate_text("z_score(a, -b, c)", **rows), expected)
    with pytest.raises(TractlineError, match="has no direction"):
        evaluate_text("component(a, b)", **rows)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("composites.x = {}", 'composites.x: add recipe = "svi", or variables'),
        ('composites.x = { recipe = "svi", method = "rank" }', "composites.x.method: recipe"),
        ('composites.x.variables = ["-median_incom"]', 'Did you mean "median_income"?'),
        ('composites.x.variables = ["white", "-white"]', "listed twice"),
        ('composites.x.variables = ["white", "x"]', "circular"),
        ('composites.geoid.variables = "white"', "which the tracts table has too"),
        ('composites.x.variables = "white"\nvariables.x_score = "1"', "which [variables] has too"),
        ('composites.x.recipe = "svi"\nregions.delaware.vintages = [2019]', "it begins with 2020"),
        ('composites.x.recipe = "svi"\nregions.delaware.geography = "block group"', "not published for block groups"),
        ('composites.x.recipe = "svi"\ninclude = "x"\nregions.delaware.vintages = [2019, 2020]', "no value in 2019"),
        ('variables.x = "round(white, 0.5)"', "0 to 12 decimal places"),
        ('variables.x = "coalesce(white)"', "two arguments or more"),
    ],
)
def test_an_invalid_section_is_an_error_that_names_the_cause(text, expected):
    with pytest.raises(TractlineError) as error:
        parse_config(PROJECT + text)
    assert expected in str(error.value)


def test_a_definition_replaces_an_indicator_of_the_recipe():
    config = parse_config(f'{PROJECT}composites.svi.recipe = "svi"\nvariables.svi_disability = "DP02_0073P"')
    variables = config.resolve(Partition("delaware", 2022), ()).variables
    assert "DP02_0073P" in variables and "DP02_0072P" not in variables


def test_the_intervals_cover_nine_tenths_of_true_percentiles_in_simulated_surveys():
    rng = np.random.default_rng(0)
    latent = 0.5 * rng.normal(size=(300, 1)) + 0.3 * rng.normal(size=(300, len(INDICATORS))) - 1
    shares, households = pd.DataFrame(special.ndtr(latent), columns=INDICATORS), pd.Series(rng.integers(800, 2500, 300))
    rows = simulate_intervals(HARDSHIP, households, shares, LOADINGS, runs=3)
    assert 0.86 < rows["truth"].between(rows["low"], rows["high"]).mean() < 0.95


def test_an_estimate_of_zero_has_an_interval_that_does_not_depend_on_row_order():
    values, expression = np.r_[np.zeros(10), np.arange(1.0, 31)], parse_expression("rank(x)")
    percentiles, intervals = evaluate_text("rank(x)", x=values), []
    for order in (np.arange(40), np.arange(40)[::-1]):
        lines = {"x": SurveyLine(values[order], np.full(40, 12.0))}
        lines["p"] = SurveyLine(percentiles[order], np.full(40, np.nan), expression)
        survey, inputs = Survey(pd.Index(order), lines, pd.DataFrame()), pd.DataFrame({"x": values[order]})
        intervals.append(compute_percentile_intervals(survey, ["p"], {"p": inputs})["p"].sort_index())
    pd.testing.assert_frame_equal(*intervals)
    assert (intervals[0]["high"][:10] > 0.1).all()
