"""Validate combinations of a model's keys, for the project file and for Python alike. This imports no NumPy."""

from collections.abc import Collection, Mapping
from typing import Any

from tractline.errors import TractlineError
from tractline.methods.regression import CONLEY_ERRORS, ESTIMATORS, WEIGHTED_ESTIMATORS


def validate_exposure(estimators: Collection[str], gwr_options: Mapping[str, Any]) -> None:
    """Raise an error if one of `estimators` would ignore the model's exposure."""
    for name in estimators:
        if name == "gwr" and gwr_options.get("exposure"):
            raise TractlineError("the model and its gwr both have an exposure. Remove that of gwr.")
        if ESTIMATORS[name].link == "identity" and (name, gwr_options.get("family")) != ("gwr", "poisson"):
            raise TractlineError(
                f'{name} takes no exposure. Write estimators = ["poisson"], or fit the rate in a model of its own, as '
                'in "I(deaths / population) ~ a".'
            )


def validate_row_weights(estimators: Collection[str]) -> None:
    """Raise an error if one of `estimators` would ignore the model's row weights."""
    for name in estimators:
        if name not in WEIGHTED_ESTIMATORS:
            hint = "Fit it in a model of its own."
            if ESTIMATORS[name].link != "identity":
                hint = "Give the population at risk as exposure."
            raise TractlineError(f"row_weights is for {' and '.join(WEIGHTED_ESTIMATORS)}, not {name}. {hint}")


def validate_standard_errors(kind: str | None, cluster_by: str | None, cutoff_km: float | None) -> None:
    """Raise an error unless `cluster_by` and `cutoff_km` are each given exactly for their `kind`."""
    for kinds, key, value, example in [
        (("cluster",), "cluster_by", cluster_by, '"county()"'),
        (CONLEY_ERRORS, "cutoff_km", cutoff_km, "5"),
    ]:
        if kind in kinds and value is None:
            raise TractlineError(f'standard_errors = "{kind}" needs {key}, as in {key} = {example}.')
        if kind not in kinds and value is not None:
            raise TractlineError(f'{key} needs standard_errors = "{kinds[0]}". Add that, or remove {key}.')
    if cutoff_km is not None and not 0 < cutoff_km < float("inf"):
        raise TractlineError(f"cutoff_km must be a number above 0, not {cutoff_km}.")
