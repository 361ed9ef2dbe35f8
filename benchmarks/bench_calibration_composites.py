"""How often the 90% interval of a composite's percentile covers the truth, in simulated surveys of Delaware.

CDC's 16 percentages of 2020 are taken as each tract's truth. A survey samples 1 household in 14, with unequal weights,
and estimates every indicator and its margin from that one sample. Replicates know only the estimates and margins.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from benchmarks.harness import get_data_directory
from tractline.census.margins import Z_90, Estimate
from tractline.cleaning.survey import build_survey_lines
from tractline.config.composites import METHODS
from tractline.config.project import parse_config
from tractline.config.schema import Partition
from tractline.config.svi import build_svi_variables
from tractline.expressions.evaluation import evaluate_expression
from tractline.methods.composites import TOP_QUARTER, compute_percentile_intervals
from tractline.methods.survey.replicates import Survey

RUNS = 10
MEAN_WEIGHT = 14
INDICATORS = [name for name, variable in build_svi_variables("x").items() if variable.role == "indicator"]
#: How strongly each indicator depends on a household's latent disadvantage. These are assumptions.
LOADINGS = np.array([0.8, 0.45, 0.7, 0.5, 0.4, 0, 0.15, 0.35, 0.45, 0.4, 0.35, 0.35, 0.2, 0.35, 0.6, 0])
#: The lines that the recipe reads besides its indicators: the population and the denominators.
TOTALS = ["S0601_C01_001", "S1701_C01_001", "S2503_C01_001", "B16005_001", "DP02_0001", "DP04_0001", "DP04_0002"]
HARDSHIP = 'variables = ["x_poverty", "x_cost_burden", "x_no_vehicle"]'


@dataclass
class CoverageRow:
    case: str
    errors: str
    tracts: pd.DataFrame

    def format_cells(self):
        rows = self.tracts
        is_covered = rows["truth"].between(rows["low"] - 1e-4, rows["high"] + 1e-4)
        is_top, is_flagged = rows["truth"] >= TOP_QUARTER, rows["low"] >= TOP_QUARTER
        return {
            "Index": self.case,
            "Errors": self.errors,
            "Coverage": f"{is_covered.mean():.0%}",
            "In the top quarter": f"{is_covered[is_top].mean():.0%}",
            "Median width": f"{100 * (rows['high'] - rows['low']).median():.0f}",
            "Flags that are right": f"{is_top[is_flagged].mean():.1%}",
        }


def load_truth():
    """Return each tract's households, and the share of them with each indicator."""
    path = get_data_directory() / "published/svi/cdc_svi_2020_delaware_tracts.csv"
    table = pd.read_csv(path, dtype={"FIPS": str}, index_col="FIPS").query("RPL_THEMES >= 0")
    shares = table.filter(regex="^EP_").iloc[:, :16].set_axis(INDICATORS, axis=1) / 100
    # A published zero is rarely a true one.
    floors = np.random.default_rng(0).uniform(0, 0.004, shares.shape)
    return table["E_HH"].clip(lower=200), shares.clip(floors, 0.999)


def simulate_survey(rng, households, shares, loadings):
    """Return the estimates of the households, and of those with each indicator, from one sample."""
    tract = np.repeat(np.arange(len(households)), rng.poisson(households / MEAN_WEIGHT).clip(2))
    weights = rng.gamma(3, MEAN_WEIGHT / 3, len(tract))
    latent = rng.normal(size=(len(tract), 1)) * loadings
    latent += rng.normal(size=latent.shape) * np.sqrt(1 - loadings**2)
    has_trait = latent < special.ndtri(shares.to_numpy())[tract]

    def estimate_total(is_counted):
        total, variance = (np.bincount(tract, is_counted * values) for values in (weights, weights**2))
        # The Census Bureau gives a zero the variance of 4 times the mean weight.
        return Estimate.from_values(total.round(), Z_90 * np.sqrt(np.where(total > 0, variance, 4 * MEAN_WEIGHT)))

    counts = {f"{name}_count": estimate_total(has_trait[:, index]) for index, name in enumerate(INDICATORS)}
    return counts | dict.fromkeys(["total", *TOTALS], estimate_total(1))


def evaluate_variables(variables, sources, row_count):
    estimates = {}
    for name, variable in variables.items():
        if variable.expression:
            estimates[name] = evaluate_expression(variable.expression, estimates.__getitem__, row_count)
        else:
            estimates[name] = sources[name]
    return estimates


def simulate_intervals(section, households, shares, loadings, runs):
    """Return the `truth`, `low` and `high` of the composite that `section` defines, for each tract in each survey."""
    definitions = "".join(f'{name} = "percent({name}_count, total)"\n' for name in INDICATORS)
    config = parse_config(
        f'vintages = [2020]\nregions.a.files = "a.csv"\n[variables]\n{definitions}[composites.x]\n{section}'
    )
    settings, rng, ids = config.composites["x"], np.random.default_rng(1), households.index
    true_sources = {f"{name}_count": Estimate.from_exact((households * shares[name]).to_numpy()) for name in INDICATORS}
    true_sources |= dict.fromkeys(["total", *TOTALS], Estimate.from_exact(households.to_numpy(float)))
    variables = config.resolve(Partition("a", 2020), list(true_sources)).variables
    truth = evaluate_variables(variables, true_sources, len(ids))["x"].value
    generated, frames = settings.build_variables("x"), []
    intermediates = [name for name, variable in generated.items() if variable.role != "indicator"]
    for _ in range(runs):
        estimates = evaluate_variables(variables, simulate_survey(rng, households, shares, loadings), len(ids))
        survey = Survey(ids, build_survey_lines(variables, estimates, ()), pd.DataFrame(index=ids))
        inputs = pd.DataFrame({name: estimates[name].value for name in generated["x"].inputs})
        frames.append(compute_percentile_intervals(survey, intermediates, {"x": inputs})["x"].assign(truth=truth))
    return pd.concat(frames)


def run_benchmark(runs=RUNS):
    households, shares = load_truth()
    is_kent = households.index.str.startswith("10001")
    cases = [
        ("SVI", 'recipe = "svi"', slice(None)),
        (f"SVI, {is_kent.sum()} tracts", 'recipe = "svi"', is_kent),
        *((f"Three variables, {method}", f'{HARDSHIP}\nmethod = "{method}"', slice(None)) for method in METHODS),
        ("Crowding alone", 'variables = "x_crowded"', slice(None)),
    ]
    for case, section, rows in cases:
        for errors, loadings in {"correlated": LOADINGS, "independent": 0 * LOADINGS}.items():
            yield CoverageRow(case, errors, simulate_intervals(section, households[rows], shares[rows], loadings, runs))
