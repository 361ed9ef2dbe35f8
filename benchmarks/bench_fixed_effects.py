"""Absorbed fixed effects, clustered errors and models of counts, beside pyfixest and statsmodels."""

import numpy as np
import pandas as pd

from benchmarks.harness import Row, measure_cpu_seconds
from benchmarks.regions import OUTCOME, PREDICTORS, REGIONS, simulate_vintages
from tractline.methods import fit_model
from tractline.methods.regression.panel import fit_panel_model

TERMS = PREDICTORS[:-1]
RIGHT_SIDE = " + ".join(TERMS)


def compare_fits(task, n, fit, peer_name, fit_peer, goal=""):
    """Time both fits. `fit_peer` returns its estimates and standard errors of `TERMS`."""
    actual = fit().coefficients.set_index("term").loc[TERMS, ["estimate", "std_error"]].to_numpy()
    expected = np.column_stack([values[TERMS] for values in fit_peer()])
    difference = {
        "Largest difference, in standard errors": f"{np.max(np.abs(actual - expected) / expected[:, 1:]):.0e}"
    }
    return Row(task, n, measure_cpu_seconds(fit), peer_name, measure_cpu_seconds(fit_peer), goal, more=difference)


def run_benchmark():
    import pyfixest
    import statsmodels.api as sm

    tracts = pd.DataFrame(REGIONS[73_000].tracts.drop(columns="geometry")).query("people > 0")
    frames = simulate_vintages(tracts)
    stacked = pd.concat(frames, names=["year", "tract"]).reset_index()
    cases = [("ols", OUTCOME, pyfixest.feols), ("poisson", "black", pyfixest.fepois)]
    for estimator, outcome, fit_fixest in cases:

        def fit_panel(estimator=estimator, outcome=outcome):
            return fit_panel_model(frames, f"{outcome} ~ {RIGHT_SIDE}", [estimator])

        def fit_peer(outcome=outcome, fit_fixest=fit_fixest):
            result = fit_fixest(f"{outcome} ~ {RIGHT_SIDE} | tract + year", stacked, vcov={"CRV1": "tract"})
            return result.coef(), result.se()

        task = f"Panel {estimator}, {len(tracts):,} groups, clustered"
        yield compare_fits(task, len(stacked), fit_panel, "pyfixest", fit_peer, "1x")

    x, y, people = sm.add_constant(tracts[TERMS]), tracts["black"], tracts["people"]
    peers = {
        "poisson": lambda: sm.GLM(y, x, sm.families.Poisson(), exposure=people).fit(scale="X2"),
        "negative_binomial": lambda: sm.NegativeBinomial(y, x, exposure=people).fit(method="newton", disp=False),
        "binomial": lambda: sm.GLM(np.column_stack([y, people - y]), x, sm.families.Binomial()).fit(),
    }
    for estimator, fit_statsmodels in peers.items():

        def fit_counts(estimator=estimator):
            options = {"poisson": {"overdispersion": "quasi"}, "binomial": {"overdispersion": "none"}}
            return fit_model(tracts, f"black ~ {RIGHT_SIDE}", None, estimator, exposure="people", options=options)

        def fit_peer(fit_statsmodels=fit_statsmodels):
            return (result := fit_statsmodels()).params, result.bse

        yield compare_fits(estimator, len(tracts), fit_counts, "statsmodels", fit_peer)
