"""What the tests of the local models share."""

import numpy as np
from scipy.spatial.distance import cdist

from tractline.methods import fit_model, spatial_weights


def fit_local_model(frame, formula, estimator="gwr", **options):
    weights = spatial_weights(frame, "knn", 4, projection=frame.crs.to_wkt())
    return fit_model(frame, formula, weights, [estimator], options={estimator: options})


def get_local_values(model, column="estimate"):
    table = model.tables["local_coefficients"]
    return table[column].to_numpy().reshape(-1, table["term"].nunique())


def get_peer_inputs(frame, outcome, predictors):
    return frame.get_coordinates().to_numpy(), frame[[outcome]].to_numpy(float), frame[predictors].to_numpy(float)


def compute_bisquare_weights(frame, k):
    d = cdist(*[frame.get_coordinates()] * 2)
    return np.clip(1 - (d / (1.0000001 * np.sort(d)[:, [k - 1]])) ** 2, 0, None) ** 2
