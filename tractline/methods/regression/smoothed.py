"""The estimators that smooth each row's rate: BYM2 and empirical Bayes."""

from dataclasses import dataclass
from typing import override

import numpy as np
import pandas as pd

from tractline.census.margins import FloatArray
from tractline.methods.autocorrelation import compute_moran
from tractline.methods.regression.counts import fit_poisson
from tractline.methods.regression.design import Design, MissingWeights
from tractline.methods.regression.fit import Fit, Statistics
from tractline.methods.smoothing.rates import SmoothedRates
from tractline.methods.weights import Weights

_VARIANCE_TERMS = ("sigma", "spatial_share")


@dataclass(frozen=True, kw_only=True)
class _Bym2Fit(Fit):
    """A fit whose last terms are `_VARIANCE_TERMS`.

    `marginal_slopes` predict the mean of a row whose random effects are unknown. Their intercept exceeds that of
    `estimates`, which gives the median.
    """

    marginal_slopes: FloatArray

    @override
    def get_slopes(self, design: Design) -> FloatArray:
        return self.marginal_slopes

    @override
    def build_coefficient_table(self) -> pd.DataFrame:
        """Return the table without tests of `_VARIANCE_TERMS`, for which 0 is a bound and a z test is invalid."""
        table = super().build_coefficient_table()
        table.loc[table.index[-len(_VARIANCE_TERMS) :], ["statistic", "p_value"]] = np.nan
        return table


def fit_bym2(design: Design, weights: Weights) -> Fit:
    """Fit log mean = log exposure + X beta + a spatial and an independent random effect."""
    from tractline.methods.smoothing.bym2 import compute_bym2_posterior

    # Under a flat prior the posterior is proper only if Poisson's estimates are finite. This names a term that is not.
    fit_poisson(design, weights)
    posterior = compute_bym2_posterior(design.y, design.get_exposure(), design.x, weights.adjacency)
    fitted, slopes = posterior.rates.rate * design.get_exposure(), posterior.means[: len(design.columns)]
    statistics = _compute_statistics(design, weights, fitted)
    statistics |= {"effective_parameters": posterior.effective_parameters, "looic": -2 * posterior.loo_log_likelihood}
    log_mean_effect = np.log(np.mean(posterior.rates.rate / np.exp(design.x @ slopes)))
    q, r = design.qr
    return _Bym2Fit(
        design.y - fitted,
        statistics,
        [*design.terms, *_VARIANCE_TERMS],
        posterior.means,
        posterior.covariance,
        tables={"smoothed_rates": _build_rate_table(design, posterior.rates)},
        likelihood="count",
        residual_variances=fitted,
        intervals=(posterior.low, posterior.high),
        marginal_slopes=slopes + log_mean_effect * np.linalg.solve(r, q.sum(axis=0)),
    )


def fit_empirical_bayes(design: Design, weights: Weights) -> Fit:
    """Shrink each row's rate toward the pooled rate. The predictors are not used."""
    from tractline.methods.smoothing.empirical_bayes import compute_empirical_bayes_posterior

    posterior = compute_empirical_bayes_posterior(design.y, design.get_exposure())
    fitted, notes = posterior.rates.rate * design.get_exposure(), []
    statistics = _compute_statistics(design, weights, fitted)
    statistics |= {"prior_mean": posterior.prior_mean, "prior_variance": posterior.prior_variance}
    statistics["effective_parameters"] = posterior.effective_parameters
    if len(design.columns) > 1 or not design.constants.all():
        notes.append("it smooths toward the region's rate, and does not use the terms of the formula.")
    if not posterior.prior_variance:
        notes.append("the rates vary no more than Poisson counts would, so each smoothed rate is the region's.")
    tables = {"smoothed_rates": _build_rate_table(design, posterior.rates)}
    return Fit(design.y - fitted, statistics, tables=tables, notes=notes, likelihood="count", residual_variances=fitted)


def _compute_statistics(design: Design, weights: Weights, fitted: FloatArray) -> Statistics:
    """Return the pooled rate, and Moran's I without a p-value, since smoothing makes the residuals dependent."""
    statistics: Statistics = {"region_rate": design.y.sum() / design.get_exposure().sum()}
    residuals = (design.y - fitted) / np.sqrt(fitted)
    if not isinstance(weights, MissingWeights) and (moran := compute_moran(residuals, weights.matrix)):
        statistics["moran_i"] = moran.i
    return statistics


def _build_rate_table(design: Design, rates: SmoothedRates) -> pd.DataFrame:
    columns = {"geoid": design.ids, "observed": design.y, "exposure": design.get_exposure()}
    return pd.DataFrame(columns | rates._asdict())
