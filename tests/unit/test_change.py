"""The methods of change: crosswalks, interpolation, the test of a difference, and the decomposition of M."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import entropy

from tests.support.helpers import build_grid, build_test_weights
from tests.support.strips import NEW, OLD, build_strips
from tractline.aggregation.crosswalk import build_crosswalk
from tractline.aggregation.differences import compute_differences
from tractline.aggregation.estimates import VintageEstimates, aggregate_variables
from tractline.aggregation.population import PopulationData
from tractline.census.margins import Estimate
from tractline.errors import TractlineError
from tractline.expressions.syntax import parse_expression
from tractline.methods.change.decomposition import decompose_change, fit_marginals
from tractline.methods.change.space_time import compute_space_time_metric
from tractline.methods.change.transitions import cluster_over_time


def compute_shares(*geometries, **options):
    table = build_crosswalk(*geometries, **options).to_table()
    return {(row.source_geoid, row.geoid): (round(row.share, 4), row.basis) for row in table.itertuples()}


def test_tracts_are_kept_split_and_merged():
    assert compute_shares(OLD, NEW) == {
        ("a", "a"): (1, "unchanged"),
        ("b", "b1"): (round(0.47 / 1.97, 4), "area"),
        ("b", "b2"): (round(1.5 / 1.97, 4), "area"),
        ("c", "cd"): (1, "area"),
        ("d", "cd"): (1, "area"),
    }


@pytest.mark.parametrize(("end", "basis"), [(0.96, "unchanged"), (1.05, "unchanged"), (0.94, "area"), (1.06, "area")])
def test_a_tract_is_unchanged_when_each_geometry_covers_95_percent_of_the_other(end, basis):
    assert compute_shares(build_strips(a=(0, 1), b=(1, 2)), build_strips(a=(0, end), c=(end, 2)))["a", "a"][1] == basis


def test_a_small_tract_absorbed_by_an_unchanged_one_is_not_lost():
    actual = compute_shares(build_strips(a=(0, 10), b=(10, 10.2)), build_strips(a=(0, 10.2)))
    assert actual == {("a", "a"): (1, "area"), ("b", "a"): (1, "area")}


def test_nothing_crosses_a_county_line_unless_the_county_s_code_changed():
    old = build_strips(_09001000100=(0, 1), _09003000100=(1, 2))
    assert {*compute_shares(old, build_strips(_09001000101=(0, 1.1), _09003000101=(1.1, 2)))} == {
        ("09001000100", "09001000101"),
        ("09003000100", "09003000101"),
    }
    assert [*compute_shares(old, build_strips(_09110000100=(0, 1.001), _09120000100=(1.001, 2))).values()] == [
        (1, "area")
    ] * 2


def test_points_are_matched_by_identifier():
    assert compute_shares(OLD.centroid, NEW.centroid) == {("a", "a"): (1, "unchanged")}


@pytest.mark.parametrize("as_points", [True, False])
def test_finer_counts_divide_a_tract_and_area_is_used_where_it_has_none(as_points):
    shapes = build_strips(p=(1.1, 1.3), q=(1.4, 1.8), r=(2, 3))
    blocks = gpd.GeoDataFrame({"count": [60, 20, 20]}, shapes.index, geometry=shapes.centroid if as_points else shapes)
    actual, share = compute_shares(OLD, NEW, load_population=lambda: PopulationData(blocks)), 0.6 if as_points else 0.65
    assert (actual["b", "b1"], actual["c", "cd"]) == ((share, "population"), (1, "area"))
    with pytest.raises(TractlineError, match="none of the blocks"):
        build_crosswalk(OLD, NEW, load_population=lambda: PopulationData(blocks.set_geometry(blocks.translate(1e5))))


def test_the_user_s_crosswalk_overrides_the_geometries_except_for_a_negligible_transfer():
    def apply_crosswalk(to_b1):
        rows = [("b", "b1", 30), ("b", "b2", 10), ("a", "a", 1 - to_b1), ("a", "b1", to_b1), ("far", "away", 1)]
        return compute_shares(OLD, NEW, listed=pd.DataFrame(rows, columns=["source", "target", "weight"]))

    assert [apply_crosswalk(1e-5)[pair] for pair in [("a", "a"), ("b", "b1"), ("c", "cd")]] == [
        (1, "unchanged"),
        (0.75, "crosswalk"),
        (1, "area"),
    ]
    assert apply_crosswalk(0.01)["a", "b1"] == (0.01, "crosswalk")


def interpolate_panel(variables, counts, geometries=(OLD, NEW), population=None):
    names = {name: name for name in variables}
    rows = aggregate_variables(
        VintageEstimates(variables, counts, population=population), build_crosswalk(*geometries), names
    )
    return rows.set_index(["variable", "geoid"])


def test_counts_and_averages_equal_tobler_s():
    from tobler.area_weighted import area_interpolate

    old, new = build_grid(6, 6), build_grid(4, 4, size=1500).rename(lambda name: f"new_{name}")
    values = np.random.default_rng(0).uniform(0, 900, 36)
    actual = interpolate_panel(
        {"count": Estimate.from_values(values), "mean": Estimate.from_values(values)}, ["count"], (old, new)
    )["estimate"]
    source = gpd.GeoDataFrame({"count": values, "mean": values}, old.index, geometry=old)
    peer = area_interpolate(source, gpd.GeoDataFrame(geometry=new), ["count"], ["mean"])
    for name in ("count", "mean"):
        # Tobler holds areas as 32-bit numbers, and measures them in the geometries' projection.
        np.testing.assert_allclose(actual[name], peer[name], rtol=1e-5)


@given(*[st.lists(st.integers(1, 199), max_size=8, unique=True)] * 2, st.integers(0, 99))
def test_counts_are_conserved_however_the_tracts_are_cut(old_cuts, new_cuts, seed):
    def cut_strips(cuts):
        intervals = np.array([0, *sorted(cuts), 200]) / 10
        return build_strips(**{f"t{number}": intervals[number : number + 2] for number in range(len(cuts) + 1)})

    values = np.random.default_rng(seed).uniform(0, 900, len(old_cuts) + 1)
    actual = interpolate_panel({"n": Estimate.from_values(values)}, ["n"], (cut_strips(old_cuts), cut_strips(new_cuts)))
    assert actual["estimate"].sum() == pytest.approx(values.sum())


def test_shares_are_recomputed_medians_are_flagged_and_margins_follow_the_bureau_s_rules():
    whole = np.array([100.0, 400, 300, 100])
    variables = {
        "whole": Estimate.from_values(whole, np.array([9.0, 20, 3, 4]), line="B25003_001"),
        "part": Estimate.from_values(np.array([10.0, 100, 30, 90]), np.array([7.0, 10, 6, 8]), line="B25003_002"),
        "none": Estimate.from_values(np.zeros(4), np.array([11.0, 11, 11, 17]), line="B25003_003"),
        "gap": Estimate.from_values(np.array([1.0, 2, np.nan, 4])),
        "median": Estimate.from_values(np.array([50.0, 99, 40, 80]), np.array([5, np.nan, 4, 16]), np.arange(4) == 1),
        "patchy": Estimate.from_values(np.array([1.0, np.nan, 7, np.nan]), np.array([1.0, np.nan, 2, np.nan])),
        "share": parse_expression("100 * part / whole"),
        "doubled": parse_expression("2 * median"),
    }
    actual = interpolate_panel(variables, ["whole", "part", "none", "gap"], population=whole)
    merged = actual.xs("cd", level="geoid")
    expected = {
        "whole": [400, 5],
        "none": [0, 17],
        "gap": [np.nan, np.nan],
        "share": [30, 100 * np.sqrt(10**2 - (0.3 * 5) ** 2) / 400],
        "median": [50, 5],
        "patchy": [7, 2],
    }
    for name, pair in expected.items():
        assert merged.loc[name, ["estimate", "moe"]].tolist() == pytest.approx(pair, nan_ok=True), name
    assert merged["method"][["part", "share", "doubled"]].tolist() == ["apportioned", "recomputed", "averaged"]
    assert merged.index[merged["approximate"]].tolist() == ["median", "patchy", "doubled"]
    assert actual.loc["doubled", "censored"].tolist() == [False, True, True, False]
    assert actual.loc[("median", "a")].tolist() == [50, 5, "unchanged", False, False]
    assert np.isnan(actual.loc[("patchy", "b1"), "estimate"])


def build_panel_rows(vintage, estimate, moe, censored=False):
    rows = pd.DataFrame(
        {"estimate": estimate, "moe": moe, "censored": censored, "approximate": False, "method": "unchanged"}
    )
    return rows.assign(vintage=vintage, geoid=rows.index.astype(str), variable="x")


def test_the_test_of_a_difference_allows_for_shared_years_and_is_null_for_a_censored_median():
    earlier = build_panel_rows(
        2014, [100.0, 100, 100, 100, 100], [30.0, 30, 30, np.nan, 0], [False, False, True, False, False]
    )
    later = [build_panel_rows(year, [140.0, 160, 900, 900, 100], [40.0, 40, 40, 40, 0]) for year in (2015, 2020)]
    actual = compute_differences(pd.concat([earlier, *later])).set_index(["from_vintage", "vintage"]).sort_index()
    assert actual.index.unique().tolist() == [(2014, 2015), (2014, 2020), (2015, 2020)]
    apart, overlapping = actual.loc[2014, 2020], actual.loc[2014, 2015]
    assert apart["difference"].tolist() == pytest.approx([40, 60, np.nan, 800, 0], nan_ok=True)
    assert apart["untested_reason"].dropna().tolist() == ["censored", "no margin"]
    assert (apart["moe"].iloc[0], overlapping["moe"].iloc[0]) == pytest.approx((50, 50 * 0.2**0.5))
    assert apart["significant"].tolist() == [False, True, pd.NA, pd.NA, False]
    assert overlapping["significant"].iloc[0] and apart["q_value"].iloc[1] == pytest.approx(
        3 * apart["p_value"].iloc[1]
    )


@pytest.mark.parametrize("apart", [1, 3, 8])
def test_one_in_ten_differences_of_pure_noise_is_significant(apart):
    years = np.random.default_rng(apart).normal(size=(20_000, 13))
    periods = (build_panel_rows(2010 + lag, years[:, lag : lag + 5].mean(axis=1), 1.645 / 5**0.5) for lag in (0, apart))
    actual = compute_differences(pd.concat(periods))
    assert actual["significant"].mean() == pytest.approx(0.1, abs=0.007)
    assert (actual["q_value"] < 0.1).sum() < 5


def test_a_few_households_in_the_disjoint_years_are_no_discovery():
    # Three households of weight 20 leave the sample, which happens by chance with a probability of 2 / 6^3.
    periods = [build_panel_rows(2014, [60.0] * 100, 1.645 * 20 * 3**0.5), build_panel_rows(2015, [0.0] + [60] * 99, 12)]
    assert compute_differences(pd.concat(periods))["q_value"].min() > 0.1
    periods[1].loc[0, "estimate"] = 600
    assert (compute_differences(pd.concat(periods))["q_value"] < 0.1).sum() == 1


def fit_proportionally(table, rows, columns):
    """Apply iterative proportional fitting, as in Elbers's package."""
    for _ in range(2000):
        table = table * (columns / columns.sum() / table.sum(axis=0))
        table = table * (rows / rows.sum() / table.sum(axis=1))[:, None]
    return table


def compute_m(table):
    return entropy(table.sum(axis=0)) + entropy(table.sum(axis=1)) - entropy(table.ravel())


def test_the_decomposition_equals_one_by_proportional_fitting():
    a, b = np.random.default_rng(0).gamma(0.7, 300, (2, 40, 4))
    tables = dict(a=a, b=b)
    m = {
        g + u + s: compute_m(fit_proportionally(tables[s], tables[u].sum(axis=1), tables[g].sum(axis=0)))
        for g in "ab"
        for u in "ab"
        for s in "ab"
    }
    actual = decompose_change(a, b)
    assert actual.structural == pytest.approx((m["aab"] - m["aaa"] + m["bbb"] - m["bba"]) / 2)
    by_groups = m["baa"] - m["aaa"] + m["bba"] - m["aba"] + m["bab"] - m["aab"] + m["bbb"] - m["abb"]
    assert actual.group_marginal == pytest.approx(by_groups / 4)


def test_a_planted_change_falls_in_its_own_part_alone():
    base = np.random.default_rng(1).gamma(0.7, 300, (30, 3))
    rows, columns = base.sum(axis=1), base.sum(axis=0)
    planted = {
        "group_marginal": fit_proportionally(base, rows, columns * [3, 1, 0.5]),
        "unit_marginal": fit_proportionally(base, rows * np.linspace(0.2, 3, 30), columns),
        "structural": fit_proportionally(base**2, rows, columns),
        "removals": base * (np.arange(30) > 4)[:, None],
    }
    for part, later in planted.items():
        actual = decompose_change(base, later)._asdict()
        assert abs(actual["difference"]) > 1e-3 and actual[part] == pytest.approx(
            compute_m(later) - compute_m(base), abs=1e-7
        )


@given(arrays(float, (2, 5, 3), elements=st.sampled_from([0, 0, 1, 7, 5000])).filter(lambda t: t.any((1, 2)).all()))
def test_the_parts_add_up_and_change_sign_with_the_order(tables):
    forward, backward = decompose_change(*tables), decompose_change(*tables[::-1])
    assert sum(forward[3:]) == pytest.approx(forward.difference, abs=1e-12)
    assert [*forward[3:6], forward.additions] == pytest.approx(
        [-part for part in (*backward[3:6], backward.removals)], abs=1e-9
    )


def test_totals_are_met_where_groups_live_wholly_apart():
    table = fit_marginals(np.eye(3) * 5000 + 1e-4, np.ones(3), np.array([1.0, 1.001, 7]))
    np.testing.assert_allclose([table.sum(axis=1), table.sum(axis=0)], [[1 / 3] * 3, np.r_[1, 1.001, 7] / 9.001], 1e-6)


def test_a_planted_slope_in_space_and_time_gives_its_tensor_even_where_a_vintage_lacks_a_tract():
    shapes, slopes = (
        build_grid(4, 3, size=2000),
        np.array([[0.02, -0.03, 0.01], [0.01, 0.01, -0.02], [0.004, -0.004, 0]]),
    )
    x, y = np.tile(np.arange(4) * 2, 3), np.repeat(np.arange(3) * 2, 4)
    frames = {
        2010 + t: pd.DataFrame(100 * ([0.2, 0.5, 0.3] + np.c_[x, y, [t] * 12] @ slopes), shapes.index, list("abc"))
        for t in (0, 2, 9)
    }
    frames[2012].iloc[5] = 0
    actual, exclusions = compute_space_time_metric(
        frames, list("abc"), build_test_weights(shapes), divergences=["euclidean"]
    )
    entries = actual[["g_xx", "g_xy", "g_xt", "g_yy", "g_yt", "g_tt"]].to_numpy()
    np.testing.assert_allclose(entries, np.tile((slopes @ slopes.T)[np.triu_indices(3)], (35, 1)), atol=1e-12)
    assert exclusions.to_numpy().tolist() == [["t00005", "nobody is in these groups", 2012]]


@pytest.mark.parametrize("method", ["kmeans", "ward", "skater", "spectral", "information"])
def test_a_border_that_moves_gives_its_transition_matrix(method):
    shapes, column = build_grid(8, 4), np.tile(np.arange(8), 4)
    frames = {
        year: pd.DataFrame({"a": np.where(column < edge, 95, 5), "b": np.where(column < edge, 5, 95)}, shapes.index)
        for year, edge in [(2010, 4), (2020, 6)]
    }
    weights = None if method in ("kmeans", "ward") else build_test_weights(shapes)
    actual = cluster_over_time(frames, ["a", "b"], 2, method, weights=weights)
    cells = actual.matrix[["from_cluster", "cluster", "tracts", "share"]].to_numpy().tolist()
    assert cells == [[1, 1, 16, 1], [1, 2, 0, 0], [2, 1, 8, 0.5], [2, 2, 8, 0.5]]
