"""Simulated data with planted coefficients, for the tests of models."""

import geopandas as gpd
import numpy as np
import pandas as pd

from tests.support.helpers import build_grid, build_test_weights
from tractline.methods import fit_model
from tractline.methods.regression import ESTIMATORS

CRS = "EPSG:26916"
WEIGHTS = build_test_weights(build_grid(14, 14))
W, N = WEIGHTS.matrix.toarray(), 196
CONTINUOUS_ESTIMATORS = [name for name, estimator in ESTIMATORS.items() if estimator.link == "identity"]
GLOBAL_ESTIMATORS = [name for name in CONTINUOUS_ESTIMATORS if ESTIMATORS[name].kind != "local"]


def simulate_grid(rho=0.4, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(N, 3)), WEIGHTS.ids, ["a", "b", "noise"])
    frame = frame.assign(b=frame["b"] + frame["a"] / 2, kind=rng.choice(list("pqr"), N))
    signal = 1 + 2 * frame["a"] - frame["b"] + W @ frame["a"] + rng.normal(size=N) * np.exp(frame["a"] / 3)
    return frame.assign(y=np.linalg.solve(np.eye(N) - rho * W, signal))


FRAME = simulate_grid()


def fit_grid_model(formula, *estimators, frame=FRAME, **keys):
    return fit_model(frame, formula, WEIGHTS, estimators or ["ols"], **keys)


def build_point_frame(frame, x, y, crs=CRS):
    return gpd.GeoDataFrame(frame, geometry=gpd.points_from_xy(x, y), crs=crs).sort_index()


def simulate_varying_slopes(n, seed=0):
    """Return `n` points on which the slope of a increases from west to east, and that of b is constant."""
    rng = np.random.default_rng(seed)
    east, north, a, b = *rng.uniform(0, 1, (2, n)), *rng.normal(size=(2, n))
    y = 1 + np.sin(6 * north) + 3 * east * a - b + rng.normal(0, 0.3, n)
    frame = pd.DataFrame({"y": y, "a": a - a.mean(), "b": b - b.mean(), "east": east}, [f"t{i:05d}" for i in range(n)])
    return build_point_frame(frame, 5e5 + 5e4 * east, 4e6 + 5e4 * north)
