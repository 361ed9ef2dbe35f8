"""The rank-order information theory index, against PySAL, planted values and identities."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import entr, ndtr, ndtri

from tractline.errors import TractlineError
from tractline.methods import measure_segregation
from tractline.methods.segregation.rank_order import compute_rank_order_h


def plant_incomes(ranks):
    """Return 40 equal tracts' households between the normal quantiles `ranks` of a tract effect plus noise."""
    means = 0.5 * ndtri((np.arange(40)[:, None] + 0.5) / 40)
    return 1000 * np.diff(ndtr((ndtri(np.r_[0, ranks, 1]) - means) / np.sqrt(0.75)))


def build_counts():
    tract, bracket = np.indices((30, 16))
    return pd.DataFrame((7 * tract * bracket + bracket**2) % 23 + (tract - 15) * (bracket - 8) // 4 + 30).add_prefix(
        "b"
    )


def test_the_index_equals_that_of_pysal():
    # segregation 2.6.0: RankOrderInfoTheory(counts, list(counts)).statistic
    counts = build_counts()
    [actual] = measure_segregation(counts, brackets=list(counts)).indices["value"]
    assert actual == pytest.approx(0.033076350601118326, rel=1e-9)


@pytest.mark.parametrize(("highest_rank", "tolerance"), [(0.95, 0.002), (0.7, 0.03)])
def test_brackets_recover_the_integral_over_all_ranks(highest_rank, tolerance):
    below = plant_incomes(np.linspace(0, 1, 4001)[1:-1]).cumsum(axis=1)[:, :-1] / 1000
    ranks = below.mean(axis=0)
    information = entr(ranks) + entr(1 - ranks) - (entr(below) + entr(1 - below)).mean(axis=0)
    actual = compute_rank_order_h(plant_incomes(np.linspace(0.05, highest_rank, 15)))
    assert actual == pytest.approx(2 * np.trapezoid(information, ranks), rel=tolerance)


def test_the_index_is_0_when_even_1_when_sorted_and_null_with_one_bracket():
    assert compute_rank_order_h(np.outer([1.0, 5, 2], np.arange(1, 9))) == pytest.approx(0, abs=1e-12)
    assert compute_rank_order_h(np.diag(np.arange(1.0, 9))) == pytest.approx(1)
    assert np.isnan(compute_rank_order_h(np.array([[0.0, 5, 0], [0, 7, 0]])))


def test_empty_brackets_and_a_reversed_order_change_nothing():
    counts = build_counts().to_numpy(float)
    for changed in (np.insert(counts, [0, 4, 16], 0, axis=1), counts[:, ::-1]):
        assert compute_rank_order_h(changed) == pytest.approx(compute_rank_order_h(counts))


def test_groups_and_brackets_each_use_the_tracts_that_have_their_counts():
    counts = build_counts().astype(float)
    tracts = counts.assign(a=np.arange(30), b=np.arange(30) % 7, side=np.arange(30) // 15)
    tracts.loc[1, "b3"] = np.nan
    result = measure_segregation(tracts, ["a", "b"], brackets=list(counts), within="side")
    actual = result.indices.query("measure == 'rank_order_h'")["value"].tolist()
    expected = [compute_rank_order_h(rows.to_numpy()) for rows in (counts.drop(1), counts[:15].drop(1), counts[15:])]
    assert actual == pytest.approx(expected)
    assert result.reasons == {
        0: "left out of the measures of groups only: nobody is in these groups",
        1: "left out of the rank-order index only: b3 is missing",
    }


def test_too_few_brackets_and_spatial_options_without_groups_are_errors():
    with pytest.raises(TractlineError, match="at least 3 counts"):
        measure_segregation(build_counts(), brackets=["b0", "b1"])
    with pytest.raises(TractlineError, match="need groups"):
        measure_segregation(build_counts(), brackets=["b0", "b1", "b2"], radii_km=2)
