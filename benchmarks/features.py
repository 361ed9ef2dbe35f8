"""Every feature, listed once: its section of a project file, its call in Python, and its peer."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from benchmarks import peers
from benchmarks.regions import GROUPS, OUTCOME, PREDICTORS, REGIONS, simulate_margins, simulate_vintages
from tractline import methods

VARIABLES = [OUTCOME, *PREDICTORS]
FORMULA, SHORT_FORMULA = (f"log({OUTCOME}) ~ {' + '.join(terms)}" for terms in (PREDICTORS, PREDICTORS[:3]))


@dataclass(frozen=True)
class Feature:
    name: str
    #: Its part of a project file, and a table that this fills.
    section: str
    table: str
    #: The same on a region's GeoDataFrame, with its weights and all its tables.
    call: Callable
    #: The peer's name, its call on that GeoDataFrame, and the largest size in `REGIONS` that it can run.
    peer: str = ""
    peer_call: Callable | None = None
    peer_size: int = 0
    #: The largest size in `REGIONS` that it takes, because it needs polygons or is quadratic.
    size: int = max(REGIONS)
    #: What it needs of `Region.section`.
    with_margins: bool = False
    over_time: bool = False


def _format_toml(value):
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{key} = {_format_toml(item)}' for key, item in value.items())} }}"
    return json.dumps(value)


def _format_section(title, keys):
    return f"[{title}]\n" + "".join(f"{key} = {_format_toml(value)}\n" for key, value in keys.items())


def _build_survey(tracts, extras):
    return methods.Survey.of(tracts, simulate_margins(tracts)) if extras.get("with_margins") else None


def define_weights(name, keys, *peer, **extras):
    def run_feature(tracts):
        return methods.spatial_weights(tracts, **keys).to_table()

    return Feature(name, _format_section("weights.timed", keys), "neighbors", run_feature, *peer, **extras)


def define_model(name, estimator, keys, *peer, **extras):
    keys = {"formula": FORMULA, "estimators": [estimator]} | keys

    def run_feature(tracts):
        arguments = dict(keys)
        arguments["options"] = {estimator: arguments.pop(estimator, {})}
        arguments["scenarios"] = {
            name: methods.Scenario(**item) for name, item in arguments.get("scenarios", {}).items()
        }
        if isinstance(arguments.get("regimes"), dict):
            arguments["regimes"] = methods.Regimes(arguments["regimes"]["by"], separate=True)
        return methods.fit_model(tracts, survey=_build_survey(tracts, extras), **arguments)

    return Feature(name, _format_section("models.timed", keys), "residuals", run_feature, *peer, **extras)


def define_description(name, keys, *peer):
    keys = {"variables": VARIABLES} | keys
    return Feature(name, _format_section("describe.timed", keys), "summaries", partial(methods.describe, **keys), *peer)


def define_segregation(name, keys, *peer, **extras):
    keys = {"groups": GROUPS} | keys

    def run_feature(tracts):
        errors = simulate_margins(tracts) if extras.get("with_margins") else None
        return methods.measure_segregation(tracts.assign(county=tracts.index.str[:5]), margins=errors, **keys).indices

    return Feature(name, _format_section("segregation", keys), "segregation", run_feature, *peer, **extras)


def define_clusters(name, method, keys, *peer, **extras):
    keys = {"method": method, "variables": VARIABLES, "k": 8} | keys

    def run_feature(tracts):
        result = methods.cluster(tracts, survey=_build_survey(tracts, extras), **keys)
        return result.clusters, result.summaries, result.fit, result.merges

    return Feature(name, _format_section("clusters.timed", keys), "clusters", run_feature, *peer, **extras)


def compute_change(tracts):
    import pandas as pd

    from tractline.aggregation import crosswalk, differences, estimates
    from tractline.census.margins import Estimate
    from tractline.methods.change import decomposition

    rows, years, names = [], simulate_vintages(tracts), [*VARIABLES, *GROUPS]
    for year, frame in years.items():
        survey = estimates.VintageEstimates(
            {name: Estimate.from_values(frame[name].to_numpy(float), 50.0) for name in names}, GROUPS
        )
        parts = crosswalk.build_crosswalk(frame.geometry, tracts.geometry)
        rows.append(estimates.aggregate_variables(survey, parts, {name: name for name in names}).assign(vintage=year))
    counts = {year: frame[GROUPS] for year, frame in years.items()}
    return differences.compute_differences(pd.concat(rows)), decomposition.build_decomposition_table(counts)


def compute_space_time(tracts):
    from tractline.methods.change.space_time import compute_space_time_metric

    return compute_space_time_metric(simulate_vintages(tracts), GROUPS, methods.spatial_weights(tracts))


def define_transitions(name, method, variables, makes_regions):
    def run_feature(tracts):
        from tractline.methods.change.transitions import cluster_over_time

        weights = methods.spatial_weights(tracts) if makes_regions else None
        return cluster_over_time(simulate_vintages(tracts), variables, 8, method, weights=weights)

    section = _format_section("transitions.timed", {"method": method, "variables": variables, "k": 8})
    return Feature(name, section, "transitions", run_feature, over_time=True)


def _define_spreg_peer(name, size, **options):
    return "spreg", partial(peers.fit_spreg, model=name, **options), size


_RADII, _THIRDS = [1, 4, 16], "quantiles(pct_white, 3)"
_POISSON = {"formula": "asian ~ poor + dropouts", "gwr": {"family": "poisson", "exposure": "people"}}
FEATURES = [
    define_weights("Queen weights", {"kind": "queen"}, "pygeoda", peers.build_contiguity, 8_000, size=8_000),
    define_weights(
        "Rook weights", {"kind": "rook"}, "pygeoda", partial(peers.build_contiguity, kind="rook"), 8_000, size=8_000
    ),
    define_weights("Nearest neighbors", {"kind": "knn", "k": 8}, "libpysal", peers.build_knn, 73_000),
    define_weights(
        "Distance band, 5 km",
        {"kind": "distance", "km": 5},
        "libpysal",
        partial(peers.build_distance_band, km=5),
        8_000,
    ),
    define_description("Description with components", {"components": True}),
    define_description(
        "Hot spots", {"variables": [OUTCOME], "hot_spots": True}, "esda", peers.compute_hot_spots, 8_000
    ),
    define_model("OLS", "ols", {}, *_define_spreg_peer("OLS", 8_000, spat_diag=True, moran=True)),
    define_model("Lag", "lag", {}, *_define_spreg_peer("ML_Lag", 1_500, method="LU")),
    define_model("Error", "error", {}, *_define_spreg_peer("ML_Error", 1_500, method="LU")),
    define_model("Durbin with impacts", "durbin", {}, *_define_spreg_peer("ML_Lag", 1_500, method="LU", slx_lags=1)),
    define_model("GM lag", "gm_lag", {}, *_define_spreg_peer("GM_Lag", 73_000)),
    define_model("GM error", "gm_error", {}, *_define_spreg_peer("GM_Error_Het", 73_000)),
    define_model("Stepwise", "stepwise", {}),
    define_model("Ridge", "ridge", {}, "scikit-learn", partial(peers.fit_shrinkage, model="RidgeCV"), 73_000),
    define_model("Lasso", "lasso", {}, "scikit-learn", partial(peers.fit_shrinkage, model="LassoCV"), 73_000),
    define_model("Regression on components", "pcr", {}),
    define_model("Fixed effects of states", "ols", {"fixed_effects": "state()"}),
    define_model("Regimes", "lag", {"regimes": _THIRDS}),
    define_model("Separate regimes", "lag", {"regimes": {"by": _THIRDS, "fit": "separate"}}),
    define_model("Scenario", "lag", {"scenarios": {"less": {"set": {"poor": "poor / 2"}}}}),
    define_model("Cross-validation", "ols", {"folds": 5}),
    define_model("Correlogram", "ols", {"correlogram": True}),
    define_model("Residuals by group", "ols", {"residuals_by": [_THIRDS]}),
    define_model("Lag with survey error", "lag", {}, with_margins=True),
    define_model("GWR", "gwr", {}, "mgwr", peers.fit_gwr, 1_500),
    define_model("GWR, adaptive Gaussian", "gwr", {"gwr": {"kernel": "gaussian", "tests": False}}, size=8_000),
    define_model(
        "GWR, fixed Gaussian", "gwr", {"gwr": {"kernel": "gaussian", "adaptive": False, "tests": False}}, size=8_000
    ),
    define_model("Poisson GWR", "gwr", _POISSON, size=8_000),
    define_model(
        "Binomial GWR", "gwr", {"formula": "I(poor > 0.1) ~ dropouts", "gwr": {"family": "binomial"}}, size=8_000
    ),
    define_model(
        "MGWR", "mgwr", {"formula": SHORT_FORMULA}, "mgwr", partial(peers.fit_gwr, terms=3, multi=True), 150, size=8_000
    ),
    define_segregation("Indices", {}, "segregation", peers.compute_indices, 8_000),
    define_segregation("Indices within counties", {"within": "county"}),
    define_segregation(
        "Spatial H", {"radii_km": _RADII}, "segregation", partial(peers.compute_spatial_h, radii=_RADII), 1_500
    ),
    define_segregation("Diversity gradient", {"gradient": ["income"]}),
    define_segregation("Information metric and spectrum", {"divergences": ["kl"], "spectrum": True}),
    define_segregation("Indices with survey error", {}, with_margins=True),
    define_segregation("Indices within counties, with survey error", {"within": "county"}, with_margins=True),
    define_clusters("k-means", "kmeans", {}, "scikit-learn", partial(peers.fit_kmeans, ks=[8]), 73_000),
    define_clusters(
        "k-means, 4 to 10", "kmeans", {"k": [4, 10]}, "scikit-learn", partial(peers.fit_kmeans, ks=range(4, 11)), 8_000
    ),
    define_clusters("k-means with survey error", "kmeans", {}, with_margins=True),
    define_clusters("Ward", "ward", {}, "SciPy", peers.fit_ward, 8_000),
    define_clusters("SKATER", "skater", {}, "pygeoda", peers.fit_skater, 8_000),
    define_clusters("SKATER with a floor", "skater", {"min_size": 10}),
    define_clusters("Constrained Ward", "constrained_ward", {}, "scikit-learn", peers.fit_constrained_ward, 8_000),
    define_clusters("Information regions", "information", {"variables": GROUPS}),
    define_clusters("Spectral regions", "spectral", {"variables": GROUPS}),
    Feature(
        "Panel and change",
        _format_section("segregation", {"groups": GROUPS}) + "[panel]\n",
        "change",
        compute_change,
        over_time=True,
    ),
    Feature(
        "Space-time metric",
        _format_section("space_time.timed", {"groups": GROUPS}),
        "space_time_metric",
        compute_space_time,
        over_time=True,
    ),
    define_transitions("Transitions between types", "kmeans", VARIABLES, makes_regions=False),
    define_transitions("Regions in space and time", "information", GROUPS, makes_regions=True),
]
