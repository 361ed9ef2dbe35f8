"""Statistical methods: frames and arrays in, frames out, with no dependency on Dagster or on files.

    from tractline.methods import fit_model

    model = fit_model(tracts, "log(value) ~ rooms", "rook", ["ols", "lag"])

Each name is imported on first use, so that a project file can be validated without the scientific stack.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "Regimes",
    "Scenario",
    "Survey",
    "Weights",
    "cluster",
    "describe",
    "fit_model",
    "local_moran",
    "measure_segregation",
    "moran",
    "principal_components",
    "spatial_weights",
]

if TYPE_CHECKING:
    from tractline.methods.autocorrelation import local_moran, moran
    from tractline.methods.clustering.analysis import cluster
    from tractline.methods.components import principal_components
    from tractline.methods.description import describe
    from tractline.methods.regression.effects import Scenario
    from tractline.methods.regression.model import fit_model
    from tractline.methods.regression.regimes import Regimes
    from tractline.methods.segregation.analysis import measure_segregation
    from tractline.methods.survey.replicates import Survey
    from tractline.methods.weights import Weights, spatial_weights
else:
    _NAMES_BY_MODULE = {
        "autocorrelation": ("local_moran", "moran"),
        "clustering.analysis": ("cluster",),
        "components": ("principal_components",),
        "description": ("describe",),
        "regression.effects": ("Scenario",),
        "regression.model": ("fit_model",),
        "regression.regimes": ("Regimes",),
        "segregation.analysis": ("measure_segregation",),
        "survey.replicates": ("Survey",),
        "weights": ("Weights", "spatial_weights"),
    }

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
