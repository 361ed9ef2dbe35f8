"""Panel models against statsmodels, and the dollars of coefficients against refits at other prices."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from tests.support.regression_data import FRAME, fit_grid_model
from tractline.errors import TractlineError
from tractline.methods.regression.dollars import Money
from tractline.methods.regression.panel import fit_panel_model, validate_disjoint_vintages

RNG = np.random.default_rng(0)
GEOIDS = [f"080{index // 3:02d}{index:06d}" for index in range(60)]
ROWS = pd.DataFrame({"geoid": GEOIDS * 3, "vintage": np.repeat([2009, 2014, 2019], 60), "x": RNG.normal(size=180)})
ROWS["people"] = RNG.integers(50, 150, 180)
ROWS["y"] = RNG.poisson(ROWS["people"] * np.exp(0.3 * ROWS["x"] + np.tile(RNG.normal(size=60), 3)))


def fit_rows(formula, rows=ROWS, **keys):
    return fit_panel_model({year: each.set_index("geoid") for year, each in rows.groupby("vintage")}, formula, **keys)


@pytest.mark.parametrize("estimator", ["ols", "poisson"])
def test_a_panel_model_equals_statsmodels_with_a_column_for_each_area(estimator):
    formula, keys = (
        "y ~ x + C(vintage) + C(geoid)",
        {"cov_type": "cluster", "cov_kwds": {"groups": ROWS.index % 60 // 3}},
    )
    if estimator == "ols":
        model, peer = (
            fit_rows("y ~ x", row_weights="people", cluster_by="county()"),
            smf.wls(formula, ROWS, weights=ROWS["people"]),
        )
    else:
        model = fit_rows("y ~ x", estimators=["poisson"], exposure="people", cluster_by="county()")
        peer = smf.glm(formula, ROWS, family=sm.families.Poisson(), exposure=ROWS["people"])
    actual, expected = model.coefficients.set_index("term"), peer.fit(**keys)
    assert actual.index.tolist() == ["C(vintage)[T.2014]", "C(vintage)[T.2019]", "x"]
    np.testing.assert_allclose(actual["estimate"], expected.params[actual.index], rtol=1e-6)
    # statsmodels counts all 63 columns in its correction, though the areas are nested in the clusters.
    np.testing.assert_allclose(actual["std_error"], expected.bse[actual.index] * np.sqrt(117 / 176), rtol=1e-6)


def test_rows_and_terms_that_a_panel_cannot_use_are_reported():
    rows = ROWS.assign(x=ROWS["x"].mask(ROWS.index.isin([0, 60])), fixed=ROWS.index % 60)
    model = fit_rows("y ~ I(vintage > 2010) + fixed + x", rows)
    assert model.exclusions.to_numpy().tolist() == [
        [GEOIDS[0], "x is missing", 2009],
        [GEOIDS[0], "x is missing", 2014],
        [GEOIDS[0], "it is the only usable row with its fixed effect", 2019],
    ]
    assert [note.partition(" is ")[0] for note in model.notes if "dropped" in note] == ["I(vintage > 2010)", "fixed"]


def test_vintages_that_share_survey_years_are_refused():
    validate_disjoint_vintages([2014, 2019], 5)
    with pytest.raises(TractlineError, match="2014 and 2018 share 1 of their 5 survey years"):
        validate_disjoint_vintages([2009, 2014, 2018], 5)


def fit_at_prices(formula, factor):
    frame = FRAME.assign(rent=factor * np.exp(FRAME["y"] / 9), income=factor * np.exp(FRAME["a"]))
    money = {"rent": Money(2019), "income": Money(2019), "burden": Money(2019, "percent(rent, income)")}
    frame["burden"] = 100 * frame["rent"] / frame["income"]
    return fit_grid_model(formula, "ols", "durbin", frame=frame, money=money).coefficients


@pytest.mark.parametrize(
    "formula",
    [
        "rent ~ b * income + I(income^2)",
        "log(rent) ~ log(income) + sqrt(income) + b",
        "burden ~ I(income / 10) + scale(rent)",
    ],
)
def test_dollar_power_converts_a_coefficient_to_other_prices(formula):
    table, expected = fit_at_prices(formula, 1), fit_at_prices(formula, 1.5)
    factors = (1.5 ** table["dollar_power"]).where(table["dollar_year"].notna(), 1)
    assert factors.drop(table.index[table["term"] == "Intercept"]).notna().all()
    np.testing.assert_allclose(
        (table["estimate"] * factors).fillna(expected["estimate"]), expected["estimate"], rtol=1e-4
    )


@pytest.mark.parametrize("formula", ["y ~ I(income > 1)", "y ~ log(income) * b", "y ~ 0 + log(income)"])
def test_a_coefficient_that_no_factor_converts_has_no_dollar_power(formula):
    table = fit_at_prices(formula, 1)
    assert table["dollar_year"].eq(2019).all() and table["dollar_power"].isna().all()
