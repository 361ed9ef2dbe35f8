"""`gwr`: one bandwidth for all terms."""

import numpy as np
import pandas as pd

from tractline.errors import validate_choice
from tractline.methods.gwr import CRITERIA, FAMILIES, tables
from tractline.methods.gwr.dependence import draw_errors, simulate_null
from tractline.methods.gwr.generalized import fit_generalized_gwr
from tractline.methods.gwr.local import LocalFits
from tractline.methods.gwr.problem import LocalProblem
from tractline.methods.gwr.search import select_bandwidth
from tractline.methods.gwr.variability import compute_variability_tests
from tractline.methods.regression.design import Design
from tractline.methods.regression.fit import Fit
from tractline.methods.weights import Weights


def fit_gwr(
    design: Design,
    weights: Weights,
    *,
    kernel: str = "bisquare",
    adaptive: bool = True,
    criterion: str = "aicc",
    bandwidth: float | None = None,
    tests: bool = True,
    family: str = "gaussian",
    exposure: pd.Series | None = None,
) -> Fit:
    """Fit GWR. `bandwidth` is a neighbor count that includes the row itself if `adaptive`, and else in meters."""
    validate_choice("criterion", criterion, CRITERIA)
    validate_choice("family", family, FAMILIES)
    problem = LocalProblem.from_design(design, weights, kernel, adaptive)
    n, p = design.x.shape
    if family != "gaussian":
        return fit_generalized_gwr(problem, weights, family, criterion, bandwidth, exposure)
    selection = select_bandwidth(problem, criterion, bandwidth)
    fits = LocalFits(problem, selection.bandwidth)
    trace, residuals = float(fits.influence.sum()), fits.residuals
    gram_trace, variance = float(fits.fitted_unit_variances.sum()), residuals @ residuals / (n - trace)
    variances, df = variance * fits.unit_variances, n - 2 * trace + gram_trace
    rss = float(residuals @ residuals)
    null = simulate_null(problem, selection.bandwidth, fits.build_operator, draw_errors(design, weights), rss)
    output = tables.build_coefficient_tables(
        problem, fits.estimates, variances, null, df, trace / p, [selection] * p, fits.vif
    )
    one_minus_influence = np.where(fits.influence < 1 - 1e-8, 1 - fits.influence, np.nan)
    output["local_fits"] = tables.build_fit_table(problem, residuals, fits.influence).assign(
        fitted_std_error=np.sqrt(variance * fits.fitted_unit_variances),
        local_r2=fits.compute_local_r2(),
        cooks_distance=residuals**2 * fits.influence / (variance * trace * one_minus_influence**2),
        condition_number=fits.condition_numbers,
        radius_km=fits.radius / 1000,
    )
    output["bandwidth_search"] = selection.to_table()
    if tests:
        output["local_tests"] = compute_variability_tests(fits, float(np.sum(design.residualize(design.y) ** 2)), null)
    statistics = tables.compute_smoother_statistics(design.y, residuals, trace, gram_trace) | selection.statistics
    statistics |= null.statistics
    if np.isfinite(loo_mse := np.mean((residuals / one_minus_influence) ** 2)):
        statistics["cv"] = float(loo_mse)
    return Fit(residuals, statistics, leverage=fits.influence, tables=output, notes=selection.notes)
