"""Out-of-sample prediction error, over random folds and over spatial blocks."""

from dataclasses import replace

import numpy as np

from tractline.census.margins import FloatArray
from tractline.errors import TractlineError, prefix_errors
from tractline.methods.regression.design import Design
from tractline.methods.regression.effects import apply_spillovers, compute_means
from tractline.methods.regression.estimation import Method, Part
from tractline.methods.regression.fit import Fit
from tractline.methods.sample import is_among
from tractline.methods.weights import Weights


def cross_validate(method: Method, part: Part, folds: int) -> Part:
    """Return `part` with `cv_rmse` and `spatial_cv_rmse` among its statistics.

    Each fold is predicted from the predictors alone, by a fit that repeats selection and tuning without that fold.
    """
    design, weights, statistics = part.problem.design, part.problem.weights, dict(part.fit.statistics)
    method = replace(method, function=method.fold_function or method.function)
    for name, labels in assign_folds(weights, folds).items():
        errors = np.empty(len(design.y))
        for fold in np.unique(labels):
            held_out = labels == fold
            training = design.select_rows(~held_out).drop_aliased()
            with prefix_errors(f"fold {fold + 1} of {name}"):
                fit = method.fit(training, weights if method.fold_function else weights.select_rows(training.ids))
                if not fit.is_stable:
                    raise TractlineError(fit.notes[0])
            predicted = apply_spillovers(fit, weights, design.x @ _impute_slopes(design, training, fit))
            predicted = compute_means(design, method.estimator.link, predicted)
            errors[held_out] = (design.y - predicted.clip(*fit.outcome_bounds))[held_out]
        statistics[name] = float(np.sqrt(np.mean(errors**2)))
    return Part(part.problem, replace(part.fit, statistics=statistics))


def assign_folds(weights: Weights, folds: int) -> dict[str, np.ndarray]:
    """Return each row's fold, by statistic: random, and if there is geometry, k-means clusters of the centroids."""
    from tractline.methods.clustering.kmeans import fit_kmeans

    limit = len(np.unique(weights.points.view(complex))) if weights.has_geometry else len(weights.ids)
    if not 2 <= folds <= limit:
        raise TractlineError(f"folds must be from 2 to {limit:,}, the number of distinct locations, not {folds}.")
    labels = {"cv_rmse": np.random.default_rng(0).permutation(len(weights.ids)) % folds}
    if weights.has_geometry:
        labels["spatial_cv_rmse"] = fit_kmeans(weights.points, folds, starts=3)
    return labels


def _impute_slopes(design: Design, training: Design, fit: Fit) -> FloatArray:
    """Return a coefficient for each column. A fixed effect or regime absent from `training` gets the others' mean."""
    fitted = dict(zip(training.columns, fit.get_slopes(training), strict=True))
    observed = design.x[is_among(design.ids, training.ids)].any(axis=0)
    slopes = np.array([fitted.get(column, 0.0) for column in design.columns])
    for index in np.flatnonzero(~observed):
        column = design.columns[index]
        values = [fitted[other] for other in fitted if other.name == column.name or other.constant & column.constant]
        slopes[index] = np.mean(values) if values else 0.0
    return slopes
