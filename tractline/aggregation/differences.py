"""Each variable's change in each tract or area, with the Census Bureau's test of a difference."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from tractline.census.margins import Z_90, FloatArray
from tractline.methods.change import SURVEY_YEARS, compute_disjoint_share, list_vintage_pairs
from tractline.methods.multiple_testing import adjust_p_values


def compute_difference_moe(first: FloatArray, second: FloatArray, years_apart: int, survey_years: int) -> FloatArray:
    """Return the root sum of squares of two margins, times the root of the share of disjoint survey years."""
    return np.hypot(first, second) * np.sqrt(compute_disjoint_share(years_apart, survey_years))


def _compute_tail_factor(years_apart: int, survey_years: int) -> float:
    """Return the factor on z that keeps very small p-values valid. It is 1 if the vintages share no survey year.

    The Bureau's variance, c (V1 + V2) for a disjoint share c, is right on average. It is too small where the households
    of a small sample happen to fall in the disjoint years, which gives z heavy tails. Given the households of both
    vintages, the variance is 2c / (1 + c) times their sum of squared weights, and that sum is at most V1 + V2.
    """
    return float(np.sqrt((1 + compute_disjoint_share(years_apart, survey_years)) / 2))


def compute_differences(rows: pd.DataFrame, survey_years: int = SURVEY_YEARS, key: str = "geoid") -> pd.DataFrame:
    """Return the change of each variable in each `key` that `rows` have in both vintages of a pair.

    `rows` are those of `panel`, or of one set in `area_estimates`. An area is tested only if its optional `extent`
    is equal in both vintages.
    """
    if rows.empty:
        return pd.DataFrame()
    by_vintage = dict(list(rows.groupby("vintage")))
    tables = []
    for first, last in list_vintage_pairs(by_vintage):
        pairs = by_vintage[last].merge(by_vintage[first], on=["variable", key], suffixes=("", "_from"))
        keys = pairs[[key, "variable"]].assign(from_vintage=first, vintage=last)
        tables.append(keys.assign(**_test_differences(pairs, last - first, survey_years)))
    return pd.concat(tables or [pd.DataFrame()], ignore_index=True)


def _test_differences(pairs: pd.DataFrame, years_apart: int, survey_years: int) -> dict[str, object]:
    censored, approximate = (pairs[name] | pairs[f"{name}_from"] for name in ("censored", "approximate"))
    difference = (pairs["estimate"] - pairs["estimate_from"]).mask(censored).to_numpy()
    moe = compute_difference_moe(pairs["moe"].to_numpy(), pairs["moe_from"].to_numpy(), years_apart, survey_years)
    is_redrawn = pairs["extent"] != pairs["extent_from"] if "extent" in pairs else np.zeros(len(pairs), bool)
    reasons = {
        "unknown kind": (pairs["method"] == "unknown") | (pairs["method_from"] == "unknown"),
        "censored": censored,
        "missing value": np.isnan(difference),
        "approximate": approximate,
        "boundary changed": is_redrawn,
        "no margin": np.isnan(moe),
    }
    reason = np.select(list(reasons.values()), range(len(reasons)), -1)
    moe[reason >= 0] = np.nan
    # Controlled estimates have no margin, so rounding in the aggregation must not count as change.
    magnitude = np.abs(difference) * ~np.isclose(pairs["estimate"], pairs["estimate_from"], rtol=1e-12, atol=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        z = pd.Series(Z_90 * np.where((magnitude == 0) & (moe == 0), 0, magnitude / moe))
    tail_p_value = 2 * ndtr(-z.to_numpy() * _compute_tail_factor(years_apart, survey_years))
    q_value = np.full(len(pairs), np.nan)
    for rows in pairs.groupby("variable").indices.values():
        q_value[rows] = adjust_p_values(tail_p_value[rows])
    return {
        "difference": difference,
        "moe": moe,
        "significant": pd.arrays.BooleanArray(magnitude > moe, np.isnan(moe)),
        "p_value": 2 * ndtr(-z),
        "q_value": q_value,
        "approximate": approximate,
        "from_estimate": pairs["estimate_from"],
        "estimate": pairs["estimate"],
        "untested_reason": pd.Categorical.from_codes(reason, list(reasons)),
    }
