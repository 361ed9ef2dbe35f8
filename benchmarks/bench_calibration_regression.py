"""How often the models' 5% tests reject a true hypothesis, and their 95% intervals cover the truth, on real maps."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import geopandas as gpd
import numpy as np
import pandas as pd
from scipy import special
from threadpoolctl import threadpool_limits

from benchmarks.harness import get_data_directory
from tractline.census.margins import Z_90
from tractline.methods import Survey, fit_model, spatial_weights
from tractline.methods.regression.panel import fit_panel_model

RUNS = 200


@dataclass
class CalibrationRow:
    case: str
    region: str
    measure: str
    outcomes: list[bool]

    @property
    def rate(self):
        return float(np.mean(self.outcomes))

    def format_cells(self):
        cells = {"Case": self.case, "Map": self.region, "Measure": self.measure}
        return cells | {"Runs": str(len(self.outcomes)), "Rate": f"{self.rate:.1%}"}


@cache
def load_region(pattern):
    """Return the 2019 tracts of the metros that match `pattern`, and their weights."""
    directory = get_data_directory() / "acs/metros"
    table = pd.read_parquet(directory / "tracts_2015_2019.parquet").query("year == 2019").set_index("GEOID")
    table = table[table["region"].str.contains(pattern.replace(" and ", "|"))]
    graduates = table["edu_college_graduate"] + table["edu_advanced_college_degree"]
    columns = {"region": table["region"], "value": table["B25077_001E"], "graduates": graduates}
    columns |= {"adults": table["edu_total"], "pct_college": 100 * graduates / table["edu_total"]}
    columns |= {"income": table["B19113_001E"], "income_moe": table["B19113_001M"]}
    geometry = gpd.read_parquet(directory / "boundaries_2019.parquet").set_index("GEOID").geometry
    tracts = gpd.GeoDataFrame(columns, geometry=geometry[~geometry.is_empty].reindex(table.index)).dropna().sort_index()
    return tracts, spatial_weights(tracts)


def draw_field(rng, weights, autocorrelation):
    """Return a spatial autoregressive field, with a standard deviation of 1."""
    size = len(weights.ids)
    values = np.linalg.solve(np.eye(size) - autocorrelation * weights.matrix.toarray(), rng.normal(size=size))
    return values / values.std()


def measure_rates(case, region, simulate, runs, **parameters):
    """Yield a row for each outcome that `simulate` returns by name."""
    outcomes, rng = defaultdict(list), np.random.default_rng(0)
    with threadpool_limits(1):
        for _ in range(runs):
            for measure, outcome in simulate(rng, *load_region(region), **parameters).items():
                outcomes[measure].append(bool(outcome))
    for measure, values in outcomes.items():
        yield CalibrationRow(case, region, measure, values)


def summarize_placebo(model, term="placebo"):
    local = model.tables["local_coefficients"].query("term == @term")
    return {
        "any tract significant": local["significant"].any(),
        "first tract, p < 0.05": local["p_value"].iloc[0] < 0.05,
    }


def simulate_local(rng, tracts, weights, estimator, autocorrelation, slope_range=0.0):
    """Simulate a constant slope of income, and a smooth placebo whose slope spans `slope_range` around 0."""
    placebo, east = draw_field(rng, weights, 0.8), pd.Series(weights.points[:, 0], weights.ids).rank(pct=True)
    y = np.log(tracts["income"]) + slope_range * (east - 0.5) * placebo + draw_field(rng, weights, autocorrelation)
    model = fit_model(tracts.assign(y=y, placebo=placebo), "y ~ log(income) + placebo", weights, [estimator])
    outcomes = summarize_placebo(model)
    if estimator == "gwr":
        tests = model.tables["local_tests"]
        outcomes["leung_f3, p < 0.05"] = (tests.query("term == 'placebo'")["p_value"] < 0.05).any()
        for name in ("bfc99", "leung_f1", "leung_f2", "bfc02"):
            outcomes[f"{name}, p < 0.05"] = (tests["p_value"][tests["test"] == name] < 0.05).any()
    return outcomes


def simulate_counts(rng, tracts, weights, noise):
    """Simulate counts or a binary outcome that depend on home value, and a placebo."""
    predictor = 0.8 * np.log(tracts["value"] / tracts["value"].median())
    means = 0.3 * tracts["adults"] * np.exp(predictor)
    placebo = draw_field(rng, weights, 0.8 if noise == "autocorrelated" else 0)
    outcomes = {
        "observed": lambda: tracts["graduates"],
        "poisson": lambda: rng.poisson(means),
        "negative binomial": lambda: rng.poisson(means * rng.gamma(10, 0.1, len(means))),
        "autocorrelated": lambda: rng.poisson(means * np.exp(0.3 * draw_field(rng, weights, 0.6))),
        "binary": lambda: rng.binomial(1, special.expit(predictor)),
    }
    options = {"family": "binomial"} if noise == "binary" else {"family": "poisson", "exposure": "adults"}
    frame = tracts.assign(y=outcomes[noise](), placebo=placebo)
    return summarize_placebo(fit_model(frame, "y ~ log(value) + placebo", weights, ["gwr"], options={"gwr": options}))


def simulate_censored(rng, tracts, weights, share):
    """Simulate an outcome with a slope of 1 on log income, whose top `share` is censored in expectation."""
    x = np.log(tracts["income"])
    bound = np.quantile(np.add.outer(x.to_numpy(), 0.3 * special.ndtri(np.linspace(0.01, 0.99, 99))), 1 - share)
    y = x + rng.normal(0, 0.3, len(x))
    frame, censored = pd.DataFrame({"y": y.clip(upper=bound), "x": x}), pd.DataFrame({"y": y > bound})
    slopes = fit_model(frame, "y ~ x", censored=censored).coefficients.query("term == 'x'")
    return {f"{row.estimator} covers": abs(row.estimate - 1) < 1.96 * row.std_error for row in slopes.itertuples()}


def simulate_survey(rng, tracts, weights, estimator, correlation):
    """Survey an outcome and two predictors, with lognormal errors that have real incomes' CVs.

    The errors of the outcome and of income have `correlation`. Equal correlations of all three would nearly cancel.
    """
    cv = (tracts["income_moe"] / Z_90 / tracts["income"]).to_numpy()
    truth = pd.DataFrame({"income": np.log(tracts["income"]), "college": np.log(tracts["pct_college"])})
    signal, errors = 0.5 * truth["income"] + 0.3 * truth["college"], rng.normal(0, 0.2, len(cv))
    spread = np.linalg.inv(np.eye(len(cv)) - 0.5 * weights.matrix.toarray()) if estimator != "ols" else np.eye(len(cv))
    truth["y"] = spread @ (signal + errors) if estimator == "lag" else signal + spread @ errors
    covariance = [[1, 0, correlation], [0, 1, 0], [correlation, 0, 1]]
    surveyed = np.exp(
        truth + cv[:, None] * rng.multivariate_normal(np.zeros(3), covariance, len(cv), method="cholesky")
    )
    survey = Survey.of(surveyed, surveyed * (Z_90 * cv[:, None]))
    model = fit_model(surveyed, "log(y) ~ log(income) + log(college)", weights, [estimator], survey=survey)
    rows = model.coefficients.iloc[1:]
    if rows["estimate_corrected"].isna().any():
        return {}
    return {
        f"{row.term} is covered": row.corrected_low <= value <= row.corrected_high
        for row, value in zip(rows.itertuples(), (0.5, 0.3, 0.5), strict=False)
    } | {"log(income) excludes 0": rows["corrected_low"].iloc[0] > 0}


def get_p_value(table, term="placebo"):
    return table.set_index("term" if "term" in table else "variable")["p_value"][term]


def simulate_rates(rng, tracts, weights, noise):
    """Simulate counts among adults whose log rate has a slope of 0.8 on log home value, and a placebo."""
    rates, n = 0.01 * (tracts["value"] / tracts["value"].median()) ** 0.8, len(tracts)
    multipliers = {"no": 1, "gamma": rng.gamma(4, 1 / 4, n), "lognormal": rng.lognormal(0, 0.5, n)}[noise]
    frame = tracts.assign(y=rng.poisson(tracts["adults"] * rates * multipliers), placebo=rng.normal(size=n))
    estimators, outcomes = ["poisson", "negative_binomial", "binomial"], {}
    model = fit_model(frame, "y ~ log(value) + placebo", weights, estimators, exposure="adults")
    for estimator, table in model.coefficients.groupby("estimator", sort=False):
        outcomes[f"{estimator}, placebo p < 0.05"] = get_p_value(table) < 0.05
        outcomes[f"{estimator} covers"] = table["low"].iloc[1] <= 0.8 <= table["high"].iloc[1]
    options = {"poisson": {"overdispersion": "quasi"}}
    quasi = fit_model(frame, "y ~ log(value) + placebo", weights, "poisson", exposure="adults", options=options)
    outcomes["quasi-poisson, placebo p < 0.05"] = get_p_value(quasi.coefficients) < 0.05
    if noise == "no":
        outcomes["alpha, p < 0.05"] = model.statistics.query("statistic == 'alpha'")["p_value"].item() < 0.05
    return outcomes


def simulate_errors(rng, tracts, weights, dependence, **keys):
    """Simulate a placebo and errors that are independent, autocorrelated, or share a part within groups of tracts."""
    n, groups = (
        len(tracts),
        pd.factorize(tracts.index.str[:5] if dependence == "county" else np.arange(len(tracts)) // 6)[0],
    )

    def draw_values():
        if isinstance(dependence, str):
            return rng.normal(size=n) + rng.normal(size=n)[groups]
        return draw_field(rng, weights, dependence) if dependence else rng.normal(size=n)

    frame = tracts.assign(y=draw_values(), placebo=draw_values(), group=groups)
    if "exposure" in keys:
        frame["y"] = rng.poisson(0.01 * frame["adults"] * np.exp(0.3 * frame["y"]))
    model = fit_model(frame, "y ~ log(income) + placebo", weights, **keys)
    return {"placebo p < 0.05": get_p_value(model.coefficients) < 0.05}


def simulate_trend(rng, tracts, weights, autocorrelation, cutoff_km):
    """Simulate errors with `autocorrelation`, and a placebo that is a linear trend in a random direction."""
    frame = tracts.assign(y=draw_field(rng, weights, autocorrelation), placebo=weights.points @ rng.normal(size=2))
    model = fit_model(frame, "y ~ log(income) + placebo", weights, standard_errors="conley", cutoff_km=cutoff_km)
    return {"placebo p < 0.05": get_p_value(model.coefficients) < 0.05}


def simulate_few_events(rng, tracts, weights, event_count):
    """Simulate about `event_count` events at one rate, a skewed placebo, and clusters of six tracts."""
    counts = rng.poisson(event_count * tracts["adults"] / tracts["adults"].sum())
    frame = tracts.assign(y=counts, placebo=rng.lognormal(size=len(tracts)), group=np.arange(len(tracts)) // 6)
    keys = {"exposure": "adults", "standard_errors": "cluster", "cluster_by": "group"}
    model = fit_model(frame, "y ~ placebo", weights, "poisson", **keys)
    return {"placebo p < 0.05": get_p_value(model.coefficients) < 0.05}


def simulate_panel(rng, tracts, weights):
    """Simulate three vintages whose placebo and errors are random walks."""
    walks = rng.normal(size=(3, len(tracts), 2)).cumsum(axis=0)
    frames = {2009 + 5 * index: pd.DataFrame(walk, tracts.index, ["y", "placebo"]) for index, walk in enumerate(walks)}
    return {"placebo p < 0.05": get_p_value(fit_panel_model(frames, "y ~ placebo").coefficients) < 0.05}


def simulate_marginal_effects(rng, tracts, weights, autocorrelation, estimators):
    """Simulate a placebo and errors with `autocorrelation`, or if that is None a smooth placebo for home values."""
    placebo = draw_field(rng, weights, 0.9 if autocorrelation is None else autocorrelation)
    y = np.log(tracts["value"]) if autocorrelation is None else draw_field(rng, weights, autocorrelation)
    model = fit_model(tracts.assign(y=y, placebo=placebo), "y ~ log(income) + placebo", weights, estimators)
    outcomes = {"ols coefficient, p < 0.05": get_p_value(model.coefficients.query("estimator == 'ols'")) < 0.05}
    for estimator, table in model.tables["marginal_effects"].groupby("estimator", sort=False):
        outcomes[f"{estimator} effect, p < 0.05"] = get_p_value(table) < 0.05
    return outcomes


def measure_global_rates(runs):
    for noise in ("no", "gamma", "lognormal"):
        yield from measure_rates(f"counts, {noise} heterogeneity", "Austin", simulate_rates, runs, noise=noise)
    counts, conley = {"estimators": "poisson", "exposure": "adults"}, {"standard_errors": "conley", "cutoff_km": 15}
    for case, dependence, keys in [
        ("row_weights", 0, {"row_weights": "graduates"}),
        ("row_weights, classical", 0, {"row_weights": "graduates", "standard_errors": "classical"}),
        ("38 clusters", "group", {"standard_errors": "cluster", "cluster_by": "group"}),
        ("38 clusters, poisson", "group", {"standard_errors": "cluster", "cluster_by": "group", **counts}),
        ("counties as clusters", "county", {"standard_errors": "cluster", "cluster_by": "group"}),
        ("conley, lambda 0.6", 0.6, conley),
        ("conley, lambda 0.6, poisson", 0.6, conley | counts),
        ("conley, lambda 0", 0, conley),
        ("conley, lambda 0.8", 0.8, conley),
        ("conley_bartlett, lambda 0.6", 0.6, conley | {"standard_errors": "conley_bartlett"}),
    ]:
        yield from measure_rates(case, "Austin", simulate_errors, runs, dependence=dependence, **keys)
    yield from measure_rates("panel", "Austin", simulate_panel, runs)


def measure_trend_rates(runs):
    for region in ("Austin", "Indianapolis"):
        for autocorrelation in (0, 0.6, 0.8):
            case, parameters = f"conley, trend, lambda {autocorrelation}", {"autocorrelation": autocorrelation}
            yield from measure_rates(case, region, simulate_trend, runs, cutoff_km=15, **parameters)


def measure_few_event_rates(runs):
    for region in ("Austin", "Indianapolis"):
        for count in (15, 50, 500):
            yield from measure_rates(f"clusters, {count} events", region, simulate_few_events, runs, event_count=count)


def measure_marginal_effect_rates(runs):
    for region, autocorrelation, estimators in [
        ("Austin", 0, ["ols"]),
        ("Austin", 0.9, ["ols", "lag", "error", "durbin"]),
        ("Austin", None, ["ols"]),
        ("Austin", 0.99, ["ols"]),
        ("Madison and Little Rock", 0.9, ["ols"]),
        ("Madison and Little Rock", 0.99, ["ols"]),
        ("Jackson and Rochester", 0.99, ["ols"]),
        ("Athens and Wilmington and Madison", 0.99, ["ols"]),
    ]:
        case = f"marginal effects, {'real outcome' if autocorrelation is None else f'lambda {autocorrelation}'}"
        parameters = {"autocorrelation": autocorrelation, "estimators": estimators}
        yield from measure_rates(case, region, simulate_marginal_effects, runs, **parameters)


def run_benchmark(runs=RUNS):
    for measure in (measure_global_rates, measure_trend_rates, measure_few_event_rates, measure_marginal_effect_rates):
        yield from measure(runs)
    for estimator, region in [("gwr", "Austin"), ("mgwr", "Wilmington")]:
        for autocorrelation in (0, 0.6):
            case, parameters = f"{estimator}, lambda {autocorrelation}", {"autocorrelation": autocorrelation}
            yield from measure_rates(case, region, simulate_local, runs, estimator=estimator, **parameters)
    parameters = {"estimator": "gwr", "autocorrelation": 0.6, "slope_range": 2.0}
    yield from measure_rates("gwr, lambda 0.6, slope from -1 to 1", "Austin", simulate_local, runs // 4, **parameters)
    for noise in ("observed", "poisson", "negative binomial", "autocorrelated", "binary"):
        yield from measure_rates(f"generalized gwr, {noise}", "Wilmington", simulate_counts, runs // 2, noise=noise)
    for noise in ("observed", "autocorrelated"):
        yield from measure_rates(f"generalized gwr, {noise}", "Madison", simulate_counts, runs, noise=noise)
    for share in (0.05, 0.4):
        yield from measure_rates(f"{share:.0%} censored", "Austin", simulate_censored, 2 * runs, share=share)
    cases = [("ols", region, correlation) for region in ("Wilmington", "Phoenix") for correlation in (0, 0.3, 0.5)]
    for estimator, region, correlation in [*cases, ("lag", "Austin", 0.3), ("error", "Austin", 0.3)]:
        case, parameters = f"corrected {estimator}, correlation {correlation}", {"correlation": correlation}
        yield from measure_rates(case, region, simulate_survey, runs // 2, estimator=estimator, **parameters)
