"""A computation of quadratic cost raises an error above a size limit. These tests lower the limits."""

import numpy as np
import pytest

from tests.support.regression_data import simulate_varying_slopes
from tractline.errors import TractlineError
from tractline.methods import cluster, fit_model, measure_segregation, spatial_weights
from tractline.methods.regression.registry import FIT_FUNCTIONS

PAIR_LIMIT = "neighborhoods.MAX_PAIR_COUNT"
TRACTS = simulate_varying_slopes(100).assign(c=np.arange(100) % 20, d=3)


def make_local_fit(estimator="gwr", **options):
    return lambda: fit_model(TRACTS, "y ~ a + b", estimators=estimator, options={estimator: options})


def make_global_fit(estimator, **keys):
    return lambda: fit_model(TRACTS, "y ~ a", estimators=estimator, **keys)


def make_spatial_h(km):
    return lambda: measure_segregation(TRACTS, ["c", "d"], radii_km=km)


@pytest.mark.parametrize(
    ("limits", "value", "rejected", "message", "allowed"),
    [
        (PAIR_LIMIT, 5_000, make_local_fit(kernel="gaussian"), "10,000 pairs.*adaptive bisquare", make_local_fit()),
        (PAIR_LIMIT, 5_000, make_local_fit(adaptive=False), "10,000 pairs", None),
        (PAIR_LIMIT, 5_000, make_local_fit(bandwidth=51), "5,100 pairs.*Narrow", make_local_fit(bandwidth=50)),
        (PAIR_LIMIT, 5_000, make_spatial_h(99), "10,000 pairs.*Lower radii_km", make_spatial_h(5)),
        ("gwr.limits.MAX_CELLS", 899, make_local_fit(), "100 rows allow 2 terms, and there are 3", None),
        ("gwr.limits.MAX_CELLS", 899, make_local_fit("mgwr"), "100 rows allow 2 terms", None),
        ("gwr.limits.MAX_GENERALIZED_ROWS", 99, make_local_fit(family="poisson"), "up to 99 rows", None),
        ("gwr.limits.MAX_MULTISCALE_ROWS", 99, make_local_fit("mgwr"), "up to 99 rows", None),
        (
            "regression.determinant.MAX_SQUARED_DEGREES",
            6_399,
            make_global_fit("lag"),
            "to 6,400",
            make_global_fit("slx"),
        ),
        ("regression.determinant.MAX_SQUARED_DEGREES", 6_399, make_global_fit("error"), "too dense", None),
        (
            "regression.terms.MAX_CELLS",
            2_000,
            lambda: fit_model(TRACTS, "y ~ a + C(c)"),
            "22 terms",
            make_global_fit("ols", fixed_effects="c"),
        ),
        ("weights.MAX_EDGES", 900, make_global_fit("ols", correlogram=[10]), "1,000 links", make_global_fit("ols")),
        ("clustering.ward.MAX_ROWS", 99, lambda: cluster(TRACTS, ["a"], 2, "ward"), "up to 99 rows", None),
    ],
)
def test_exceeding_a_limit_raises_an_error_with_a_hint(monkeypatch, limits, value, rejected, message, allowed):
    for limit in limits.split():
        monkeypatch.setattr(f"tractline.methods.{limit}", value)
    with pytest.raises(TractlineError, match=message):
        rejected()
    assert not allowed or allowed()


@pytest.mark.parametrize(
    ("limit", "keys"),
    [
        ("gwr.limits.MAX_MULTISCALE_ROWS", {"estimators": ["ols", "mgwr"]}),
        ("regression.determinant.MAX_SQUARED_DEGREES", {"estimators": ["ols", "durbin"]}),
        ("weights.MAX_EDGES", {"estimators": ["ols"], "correlogram": [50]}),
    ],
)
def test_a_model_s_limits_are_checked_before_its_first_estimator_is_fitted(monkeypatch, limit, keys):
    weights = spatial_weights(TRACTS)
    monkeypatch.setattr(f"tractline.methods.{limit}", 99)
    monkeypatch.setitem(FIT_FUNCTIONS, "ols", lambda design, weights, **options: pytest.fail("ols was fitted"))
    with pytest.raises(TractlineError, match="99"):
        fit_model(TRACTS, "y ~ a", weights, **keys)
