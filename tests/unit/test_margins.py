import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tractline.census.special_values import decode_estimate, parse_annotation
from tractline.errors import TractlineError
from tractline.expressions.evaluation import evaluate_expression
from tractline.expressions.syntax import parse_expression


def evaluate_lines(text, vintage=2019, **lines):
    def get_estimate(name):
        value, moe = lines[name]
        return decode_estimate(name, np.array([float(value)]), np.array([float(moe)]), vintage)

    result = evaluate_expression(parse_expression(text), get_estimate, 1)
    return result.value[0], result.moe[0]


# The worked examples of chapter 8 of the Bureau's handbook, "Understanding and Using ACS Data" (2020).
def test_a_sum_has_the_handbook_s_margin():
    value, moe = evaluate_lines("a + b + c", a=(135173, 3860), b=(43104, 2642), c=(24842, 1957))
    assert (value, round(moe)) == (203119, 5070)


def test_a_proportion_has_the_handbook_s_margin():
    lines = {"B12001_012": (203119, 5070), "B12001_001": (630498, 831)}
    assert evaluate_lines("B12001_012 / B12001_001", **lines) == pytest.approx((0.322, 0.008), abs=5e-4)


def test_a_product_has_the_handbook_s_margin():
    value, moe = evaluate_lines("a * b", a=(74506512, 228238), b=(0.824, 0.001))
    assert (round(value), round(moe)) == (61393366, 202289)


@pytest.mark.parametrize(
    "text", ["100 * B03002_003 / B03002_001", "B03002_003 / B01003_001 * 100", "percent(part, whole)"]
)
def test_a_part_over_its_whole_takes_the_proportion_rule(text):
    part, whole = (300, 50), (1000, 100)
    lines = dict(B03002_003=part, B03002_001=whole, B01003_001=whole, part=part, whole=whole)
    assert evaluate_lines(text, **lines) == pytest.approx((30, 100 * np.sqrt(50**2 - 0.3**2 * 100**2) / 1000))


def test_unrelated_lines_take_the_ratio_rule():
    _, moe = evaluate_lines("B03002_006 / B03002_003", B03002_006=(300, 50), B03002_003=(1000, 100))
    assert moe == pytest.approx(np.sqrt(50**2 + 0.3**2 * 100**2) / 1000)


def test_a_median_is_not_part_of_its_table_s_first_line():
    _, moe = evaluate_lines("B01002_002 / B01002_001", B01002_002=(38, 4), B01002_001=(40, 3))
    assert moe == pytest.approx(np.hypot(4, 0.95 * 3) / 40)


def test_a_bound_that_lost_its_margin_is_still_flagged_and_a_margin_is_never_a_year():
    assert decode_estimate("B25077_001", np.array([2000001.0, 9e5]), None, 2019).censored.tolist() == [True, False]
    assert decode_estimate("B25035_001M", np.array([18.0, 0]), None, 2020).value.tolist() == [18, 0]


def test_bounds_belong_to_their_table_and_vintage():
    values = np.array([2001.0, 3501, 9999])
    assert decode_estimate("B25064_001", values, None, 2014).censored.tolist() == [True, False, False]
    assert not decode_estimate("B19013_001", values, None, 2019).censored.any()


def test_special_values_that_were_rounded_are_still_decoded():
    values = np.array([-6.67e8, -666666700, float(np.float32(-666666666)), -666012345])
    assert decode_estimate("a", values, None, 2019).missing.tolist() == [True, True, True, False]


def test_a_negative_radicand_falls_back_to_the_ratio_rule():
    _, moe = evaluate_lines("percent(a, b)", a=(900, 10), b=(1000, 100))
    assert moe == pytest.approx(100 * np.sqrt(10**2 + 0.9**2 * 100**2) / 1000)


def test_only_the_largest_margin_among_zeros_counts():
    lines = dict(B15002_015=(0, 12), B15002_016=(0, 17), B15002_017=(40, 30), B15002_018=(0, 12))
    assert evaluate_lines("(B15002_015 + B15002_016) + (B15002_017 + B15002_018)", **lines) == (40, np.hypot(17, 30))


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 90)), min_size=2, max_size=8), st.randoms())
def test_a_sum_s_margin_ignores_order_and_scales_with_a_constant(cells, random):
    lines = {f"B01001_{number:03d}": cell for number, cell in enumerate(cells, 2)}
    zeros = [moe for value, moe in cells if value == 0]
    expected = np.sqrt(sum(moe**2 for value, moe in cells if value) + max(zeros, default=0) ** 2)
    assert evaluate_lines(f"-3 * ({' + '.join(random.sample(list(lines), len(lines)))})", **lines)[1] == pytest.approx(
        3 * expected
    )


@pytest.mark.parametrize(
    "text", ["log(a)", "log1p(a)", "log2(a)", "log10(a)", "exp(a)", "sqrt(a)", "a^3", "2^a", "1 / a"]
)
def test_a_function_s_margin_is_its_slope_times_the_margin(text):
    slope = (evaluate_lines(text, a=(3.0001, 1))[0] - evaluate_lines(text, a=(2.9999, 1))[0]) / 0.0002
    assert evaluate_lines(text, a=(3, 0.2))[1] == pytest.approx(abs(slope) * 0.2, rel=1e-6)


@pytest.mark.parametrize("sentinel", [-666666666, -999999999, -888888888])
@pytest.mark.parametrize("text", ["a + 1", "a * 0", "a^0", "a > 1", "not a", "min(a, 3)", "1 or a"])
def test_a_special_value_stays_missing_through_any_expression(sentinel, text):
    assert np.isnan(evaluate_lines(text, a=(sentinel, -222222222))).all()


@pytest.mark.parametrize("text", ["min(a / b, 100)", "max(-5, log(b))", "min(100, percent(a, b))"])
def test_the_minimum_or_maximum_of_an_undefined_value_is_missing(text):
    assert np.isnan(evaluate_lines(text, a=(3, 1), b=(0, 1))).all()


def test_a_controlled_estimate_has_a_margin_of_zero():
    assert evaluate_lines("a", a=(500, -555555555)) == (500, 0)


def test_a_censored_median_keeps_its_bound_and_is_flagged():
    income = decode_estimate("B19013_001", np.array([250001.0, 50000]), np.array([-333333333.0, 900]), 2019)
    assert income.value.tolist() == [250001, 50000]
    assert income.censored.tolist() == [True, False] and np.isnan(income.moe[0])


@pytest.mark.parametrize("name", ["B25035_001", "B25037_003", "b25037_001", "median_year_built"])
@pytest.mark.parametrize(("vintage", "latest"), [(2009, 2005), (2013, 2010), (2018, 2014), (2019, 2014), (2024, 2014)])
def test_year_built_codes_are_censored_years_in_every_vintage(name, vintage, latest):
    built = decode_estimate(name, np.array([0.0, 1938, 1939, 18, 19, 1975]), None, vintage)
    assert built.value.tolist() == [1939, 1939, 1939, latest, latest, 1975]
    assert built.censored.tolist() == [True] * 5 + [False]


def test_year_built_codes_are_ordinary_numbers_in_other_tables():
    assert decode_estimate("B25034_002", np.array([0.0, 18]), None, 2019).value.tolist() == [0, 18]


@pytest.mark.parametrize(
    ("cell", "value"),
    [("250,000+", 250001), ("2,500-", 2499), ("100-", 99), ("1939-", 1939), ("2014+", 2014), ("9.0+", 9)],
)
def test_a_printed_bracket_is_the_number_that_the_api_sends(cell, value):
    assert parse_annotation(cell) == value


def test_operators_read_as_in_r():
    assert evaluate_lines("2 * a^2", a=(3, 0))[0] == 18
    assert evaluate_lines("a > 1 & a < 2 | a == 3", a=(3, 0))[0] == 1
    assert evaluate_lines("`class 2.b` + lambda", **{"class 2.b": (1, 0), "lambda": (2, 0)})[0] == 3


def test_arithmetic_on_text_is_rejected():
    with pytest.raises(TractlineError, match="needs numbers"):
        evaluate_lines("a + 'b'", a=(1, 1))


@pytest.mark.parametrize("text", ["percent(B25003_003, B25003_001)", "100 * B25003_003 / B25003_001"])
def test_a_share_of_100_takes_the_ratio_rule_and_a_margin_is_at_most_100(text):
    assert evaluate_lines(text, B25003_003=(200, 60), B25003_001=(200, 60)) == pytest.approx((100, 42.43), abs=0.005)
    assert evaluate_lines(text, B25003_003=(0, 123), B25003_001=(8, 13)) == (0, 100)
