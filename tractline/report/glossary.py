"""The display names and explanations of estimators, indices, clustering methods and tests."""

from collections.abc import Iterable

from tractline.report.formatting import capitalize_text, format_name

_ESTIMATOR_NAMES = {
    "ols": "ordinary least squares",
    "stepwise": "stepwise regression",
    "ridge": "ridge regression",
    "lasso": "lasso regression",
    "pcr": "principal component regression",
    "tobit": "Tobit regression",
    "slx": "spatially lagged predictors",
    "lag": "spatial lag regression",
    "error": "spatial error regression",
    "durbin": "spatial Durbin regression",
    "durbin_error": "spatial Durbin error regression",
    "gm_lag": "two-stage spatial lag regression",
    "gm_error": "moment-based spatial error regression",
    "gwr": "geographically weighted regression",
    "mgwr": "multiscale geographically weighted regression",
    "poisson": "Poisson regression",
    "negative_binomial": "negative binomial regression",
    "binomial": "binomial regression",
    "bym2": "Bayesian spatial smoothing (BYM2)",
    "panel_ols": "least squares with fixed effects",
    "panel_poisson": "Poisson regression with fixed effects",
    "empirical_bayes": "empirical Bayes smoothing",
}
_CLUSTERING_NAMES = {
    "kmeans": "k-means",
    "ward": "Ward's method",
    "skater": "SKATER, which makes contiguous regions",
    "constrained_ward": "Ward's method, restricted to contiguous regions",
    "spectral": "spectral partitioning into contiguous regions",
    "information": "merging neighbors with the least loss of information",
}
#: Each index's name and explanation. `{unit}` is the geographic unit.
_MEASURES = {
    "dissimilarity": (
        "Dissimilarity",
        "The share of either group that would have to move to another {unit} for the two to be spread alike.",
    ),
    "gini": ("Gini index", "How unevenly two groups are spread, from 0 (alike) to 1 (they share no {unit})."),
    "isolation": ("Isolation", "A group's share of the people in its average member's {unit}."),
    "exposure": ("Exposure", "The second group's share in the {unit} of the first group's average member."),
    "entropy": ("Diversity (entropy)", "How mixed the whole region is. It is 0 if everyone is in one group."),
    "mutual_information": (
        "Mutual information (M)",
        "How much a person's {unit} tells about their group, in nats. It is 0 if every {unit} has the same mix.",
    ),
    "theil_h": (
        "Theil's H",
        "How much less diverse the average person's {unit} is than the region, from 0 (as diverse) to 1 (one group).",
    ),
    "rank_order_h": (
        "Income segregation (rank-order H)",
        "How much less varied incomes are in the average {unit} than in the region, from 0 (as varied) to 1.",
    ),
    "population_share": ("Share of the population", "A sub-area's share of the region's people in the listed groups."),
}
_MEASURE_PARTS = {
    "_between": (", between sub-areas", "The part that is due to differences between the sub-areas."),
    "_within": (", within sub-areas", "The part that is due to differences inside each sub-area."),
}
_DIVERGENCE_NAMES = {"kl": "Kullback-Leibler", "euclidean": "Euclidean"}
_TEST_NAMES = {
    "anova": "Analysis of variance",
    "anselin_kelejian": "Anselin-Kelejian",
    "breusch_pagan": "Breusch-Pagan",
    "breusch_pagan_linear": "Breusch-Pagan, linear",
    "jarque_bera": "Jarque-Bera",
    "koenker_linear": "Koenker, linear",
    "lm_lag": "Lagrange multiplier, lag",
    "lm_error": "Lagrange multiplier, error",
    "lm_residual": "Lagrange multiplier, remaining error",
    "lm_sarma": "Lagrange multiplier, lag and error",
    "moran_i": "Moran's I of the residuals",
    "robust_lm_lag": "Robust Lagrange multiplier, lag",
    "robust_lm_error": "Robust Lagrange multiplier, error",
}
_SECTION_NAMES = {
    "area_change": "Change in areas",
    "areas": "Areas",
    "clusters": "Clusters",
    "composites": "Index",
    "describe": "Description",
    "models": "Model",
    "panel_models": "Model across vintages",
    "space_time": "Space and time",
    "weights": "Neighbors",
}
MORAN_EXPLANATION = "Moran's I is near 0 if values are scattered at random, and near 1 if neighbors are alike."
CORRELATION_EXPLANATION = "Pearson's r, from -1 to 1. The columns are numbered like the rows."
COEFFICIENT_EXPLANATION = "The findings rest on the average effects, whose intervals can be much wider than these."
MARGIN_EXPLANATION = "± is the 90% margin of error."


def format_asset_name(asset: str) -> str:
    """Format an asset's name, such as `models/home_value`, as `Model: Home value`."""
    section, _, label = asset.partition("/")
    kind = _SECTION_NAMES.get(section) or format_name(section)
    return kind if label in ("", section) or asset == "weights/default" else f"{kind}: {format_name(label)}"


def get_estimator_name(estimator: str) -> str:
    """Return the full name of `estimator`, as it is written inside a sentence."""
    return _ESTIMATOR_NAMES.get(estimator, estimator)


def get_estimator_title(estimator: str) -> str:
    return capitalize_text(get_estimator_name(estimator))


def get_clustering_name(method: str) -> str:
    return _CLUSTERING_NAMES.get(method, method)


def get_divergence_name(divergence: str) -> str:
    return _DIVERGENCE_NAMES.get(divergence, divergence)


def get_test_name(test: str) -> str:
    return _TEST_NAMES.get(test) or format_name(test)


def get_measure_name(measure: str) -> str:
    return _look_up_measure(measure)[0]


def get_measure_explanation(measure: str, unit: str) -> str:
    """Return one sentence on what `measure` means, for the geographic `unit`. It is empty for an unlisted measure."""
    return _look_up_measure(measure)[1].format(unit=unit)


def define_measures(measures: Iterable[str], unit: str) -> str:
    """Return one sentence for each of `measures` that has an explanation, starting with its name."""
    explanations = {get_measure_name(measure): get_measure_explanation(measure, unit) for measure in measures}
    return " ".join(f"{name}: {text[0].lower()}{text[1:]}" for name, text in explanations.items() if text)


def _look_up_measure(measure: str) -> tuple[str, str]:
    for suffix, (qualifier, explanation) in _MEASURE_PARTS.items():
        if measure.endswith(suffix):
            return get_measure_name(measure.removesuffix(suffix)) + qualifier, explanation
    return _MEASURES.get(measure) or (format_name(measure), "")
