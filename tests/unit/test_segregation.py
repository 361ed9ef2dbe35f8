import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats
from sklearn.metrics import mutual_info_score

from tests.support.helpers import build_grid, build_test_weights
from tractline.errors import TractlineError
from tractline.methods.segregation.analysis import measure_segregation
from tractline.methods.segregation.evenness import (
    compute_dissimilarity,
    compute_distributions,
    compute_gini,
    compute_mutual_information,
    compute_theil_h,
)
from tractline.methods.segregation.gradient import fit_loess

tables = arrays(
    np.int64, st.tuples(st.integers(2, 12), st.integers(2, 4)), elements=st.integers(0, 500), fill=st.nothing()
)


def get_indices(frame):
    return measure_segregation(frame, list(frame)).indices.set_index(["measure", "groups"])["value"].sort_index()


def build_frame(counts):
    return pd.DataFrame(counts, columns=list("abcd")[: counts.shape[1]])


def test_full_separation_and_equal_shares_are_the_ends_of_the_scale():
    measures = ["dissimilarity", "gini", "mutual_information", "theil_h", "isolation", "exposure"]
    separated, even = (
        get_indices(pd.DataFrame({"a": [10, 0], "b": [0, 10]})),
        get_indices(pd.DataFrame({"a": [9, 27], "b": [1, 3]})),
    )
    assert [separated[name].iloc[0] for name in measures] == pytest.approx([1, 1, np.log(2), 1, 1, 0])
    assert [even[name].iloc[0] for name in measures] == pytest.approx([0, 0, 0, 0, 0.9, 0.1], abs=1e-15)


@given(tables)
def test_m_equals_scikit_learn_s_and_is_symmetric_in_tract_and_group(counts):
    assume((counts.sum(axis=0) > 0).all() and (counts.sum(axis=1) > 0).all())
    m = compute_mutual_information(counts.astype(float))
    assert m == pytest.approx(mutual_info_score(None, None, contingency=counts), abs=1e-12)
    assert m == pytest.approx(compute_mutual_information(counts.T.astype(float)), abs=1e-12)
    assert 0 <= compute_theil_h(counts.astype(float)) <= 1 + 1e-12


@given(tables)
def test_d_ignores_group_size_and_splitting_a_tract(counts):
    a, b = counts.T[:2].astype(float)
    assume(a.any() and b.any())
    expected = compute_dissimilarity(*compute_distributions(np.array([a, b])))
    split = compute_distributions(np.array([np.r_[b, b] / 2, np.r_[a, a] * 7]))
    assert compute_dissimilarity(*split) == pytest.approx(expected, abs=1e-12)


def test_empty_and_missing_tracts_are_excluded_with_their_reasons():
    frame = pd.DataFrame({"a": [10, 0, 0, np.nan], "b": [0, 10, 0, 5]}, index=list("wxyz"))
    result = measure_segregation(frame, ["a", "b"])
    assert result.exclusions.to_numpy().tolist() == [["y", "nobody is in these groups"], ["z", "a is missing"]]
    assert result.indices["value"][0] == 1


def test_a_condition_leaves_tracts_out():
    frame = pd.DataFrame({"a": [10, 0, 1], "b": [0, 10, 1]}, index=list("xyz"))
    result = measure_segregation(frame, ["a", "b"], where="a + b > 5")
    assert result.exclusions["geoid"].tolist() == ["z"] and result.indices["value"][0] == 1


def test_an_absent_group_nulls_only_its_own_pairs():
    values = get_indices(pd.DataFrame({"a": [10, 0], "b": [0, 10], "c": [0, 0]}))
    assert values["dissimilarity"].isna().to_dict() == {"a,b": False, "a,c": True, "b,c": True}
    assert values["theil_h", "a,b,c"] == pytest.approx(1)


@pytest.mark.parametrize(("cells", "message"), [([1, -2], "is negative in 1"), (["1", "few"], 'text such as "few"')])
def test_a_value_that_is_not_a_count_is_rejected(cells, message):
    with pytest.raises(TractlineError, match=message):
        get_indices(pd.DataFrame({"a": [1, 2], "b": cells}))


@given(tables)
def test_gini_is_the_mean_difference_between_tracts_and_never_under_d(counts):
    a, b = counts.T[:2].astype(float)
    assume(a.any() and b.any())
    expected = np.abs(np.outer(a, b) - np.outer(b, a)).sum() / (2 * a.sum() * b.sum())
    a, b = compute_distributions(np.array([a, b]))
    assert compute_gini(a, b) == pytest.approx(expected)
    assert compute_gini(a, b) >= compute_dissimilarity(a, b) - 1e-12


@given(tables)
def test_a_group_s_exposures_add_up_to_one_and_mirror_the_other_s(counts):
    assume(counts.any(axis=0).all())
    values = get_indices(build_frame(counts))
    assert values["isolation", "a"] + values["exposure"].filter(regex="^a,").sum() == pytest.approx(1)
    assert values["exposure", "a,b"] * counts[:, 0].sum() == pytest.approx(
        values["exposure", "b,a"] * counts[:, 1].sum()
    )


@given(tables, st.integers(1, 4))
def test_the_parts_add_up_to_the_total(counts, areas):
    assume(counts.any(axis=0).sum() > 1)
    frame = build_frame(counts / 7)
    result = measure_segregation(frame.assign(side=frame.index % areas), list(frame), within="side")
    rows, local = result.indices, result.local
    overall = rows[rows["area"].isna()].groupby("measure")["value"].first()
    parts = rows.groupby(["area", "measure"])["value"].first().unstack().fillna(0)
    for name in ("mutual_information", "theil_h"):
        assert overall[f"{name}_between"] + overall[f"{name}_within"] == pytest.approx(overall[name], abs=1e-12)
    assert parts["population_share"].sum() == pytest.approx(1)
    h_within = (parts["population_share"] * parts["entropy_ratio"] * parts["theil_h"]).sum()
    assert h_within == pytest.approx(overall["theil_h_within"], abs=1e-12)
    means = local["population_share"] @ local[["score", "score_in_area"]]
    assert means.tolist() == pytest.approx(
        overall[["mutual_information", "mutual_information_within"]].tolist(), abs=1e-12
    )


def test_a_sub_area_s_indices_equal_those_of_its_tracts_alone():
    rng, areas = np.random.default_rng(0), 12
    frame = build_frame(rng.poisson(0.7, (40, 4)) * rng.uniform(1, 500, (40, 1)))
    rows = measure_segregation(frame.assign(side=frame.index % areas), list(frame), within="side").indices
    assert rows["value"].isna().any()
    for area, actual in rows.groupby("area"):
        expected = get_indices(frame[frame.index % areas == int(area)])
        values = actual.set_index(["measure", "groups"])["value"][expected.index]
        assert values.tolist() == pytest.approx(expected.tolist(), abs=1e-12, nan_ok=True)


def test_tracts_without_a_sub_area_form_one_and_an_absent_group_is_noted():
    frame = pd.DataFrame({"a": [5, 1, 4, 2], "b": [5, 2, 0, 7], "zone": [1, 1, 2, np.nan]})
    result = measure_segregation(frame, ["a", "b"], within="zone")
    d = result.indices.query("measure == 'dissimilarity'").dropna(subset="area").set_index("area")["value"]
    assert d.to_dict() == pytest.approx({"(none)": 0, "1": 5 / 6 - 5 / 7, "2": np.nan}, nan_ok=True)
    assert result.notes == [
        'zone is missing in 1 tract, which form the area "(none)".',
        "Nobody is b in 2, so the indices that need it are null.",
    ]
    assert result.local["entropy"][[0, 2]].tolist() == pytest.approx([1, 0])


def test_spatial_h_equals_its_definition_and_decreases_from_h_to_zero(monkeypatch):
    monkeypatch.setattr("tractline.methods.neighborhoods._BLOCK_SIZE", 7)
    shapes = build_grid(7, 6)
    counts = np.random.default_rng(0).gamma(0.5, 100, (42, 3))
    frame = build_frame(counts).set_axis(shapes.index)
    frame.loc["unmapped"] = 1.0
    feet = build_test_weights(shapes.to_crs("EPSG:2263")).geometries
    result = measure_segregation(frame, list(frame), radii_km=[0.5, 2.5, 1e5], geometries=feet)
    points = feet.centroid.get_coordinates().to_numpy() * 1200 / 3937 / 1000
    smoothed = (1 - (np.linalg.norm(points[:, None] - points, axis=2) / 2.5) ** 2).clip(0) ** 2 @ counts
    dense = 1 - np.average(stats.entropy(smoothed, axis=1), weights=counts.sum(axis=1)) / stats.entropy(
        counts.sum(axis=0)
    )
    assert result.indices.dropna(subset="radius_km")["value"].tolist() == pytest.approx(
        [compute_theil_h(counts), dense, 0], abs=1e-9
    )
    assert result.exclusions.to_numpy().tolist() == [
        ["unmapped", "left out of the spatial measures only: it has no geometry"]
    ]


def test_loess_equals_statsmodels_and_a_weighted_quadratic():
    from statsmodels.nonparametric.smoothers_lowess import lowess

    random = np.random.default_rng(1)
    x = random.uniform(0, 10, 200).round(1)
    y, at = np.sin(x) + random.normal(0, 0.2, 200), np.array([0.03, 2.51, 9.9])
    np.testing.assert_allclose(fit_loess(x, y, at, 0.4, degree=1), lowess(y, x, 0.4, it=0, xvals=at), rtol=1e-9)
    distances = np.abs(x - at[1])
    tricube = (1 - (distances / np.sort(distances)[149]) ** 3).clip(0) ** 3
    assert fit_loess(x, y, at, 0.75)[1] == pytest.approx(np.polyval(np.polyfit(x, y, 2, w=np.sqrt(tricube)), at[1]))


def test_the_gradient_finds_a_planted_peak_and_survives_ties_and_gaps():
    minutes = np.linspace(0, 60, 121)
    frame = pd.DataFrame({"a": 100.0, "b": 25 * np.exp(-(((minutes - 30) / 20) ** 2)), "minutes": minutes})
    frame["ring"] = np.r_[np.nan, [1] * 116, 2, 2, 3, 3]
    result = measure_segregation(frame, ["a", "b"], gradient=["minutes", "ring"], span=0.3)
    curves = result.gradient.set_index(["variable", "distance"])["entropy"]
    assert curves["minutes"].idxmax() == pytest.approx(30) and curves["minutes"].max() == pytest.approx(
        stats.entropy([4, 1], base=2), abs=0.005
    )
    assert curves["ring"][[1.0, 2.0, 3.0]].tolist() == pytest.approx(
        result.local["entropy"].groupby(frame["ring"]).mean()
    )
    assert result.exclusions.to_numpy().tolist() == [[0, "left out of the gradient only: ring is missing"]]
    with pytest.raises(TractlineError, match="three different values of a"):
        measure_segregation(frame, ["a", "b"], gradient="a")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(within="zoen"), 'unknown variable "zoen"'),
        (dict(radii_km=[1, 0]), "radii_km must be above 0"),
        (dict(span=2), "at most 1"),
        (dict(divergences="kll"), 'Did you mean "kl"'),
        (dict(spectrum=True, affinity="path"), 'Did you mean "paths"'),
    ],
)
def test_invalid_arguments_raise_a_specific_error(options, message):
    with pytest.raises(TractlineError, match=message):
        measure_segregation(
            gpd.GeoDataFrame({"a": 1, "b": range(4)}, geometry=build_grid(2, 2), index=build_grid(2, 2).index),
            ["a", "b"],
            **options,
        )
