"""Poisson and binomial GWR (Nakaya and others 2005), by iteratively reweighted least squares, with overdispersion."""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from scipy.optimize import nnls

from tractline.census.margins import FloatArray
from tractline.errors import TractlineError, format_examples
from tractline.methods.gwr.dependence import BlockOperator, draw_errors, simulate_null
from tractline.methods.gwr.packing import get_packed_indices
from tractline.methods.gwr.problem import LocalProblem
from tractline.methods.gwr.search import BandwidthSelection, search_bandwidth, select_bandwidth
from tractline.methods.gwr.tables import ALPHA, build_coefficient_tables, build_fit_table
from tractline.methods.neighborhoods import Block, Kernel, select_block_rows
from tractline.methods.regression.design import Column, Design
from tractline.methods.regression.fit import Fit, Statistics
from tractline.methods.weights import Weights

#: A term whose contribution to the linear predictor has a larger standard error than this indicates separation.
_MAX_STD_ERROR = 100.0
#: The search sorts this many neighbors of each point once, instead of selecting them again for each bandwidth.
_SORTED_NEIGHBORS = 512
#: The bandwidth search is repeated until the dispersion changes by less than this share.
_DISPERSION_TOLERANCE = 0.02
#: The simulated errors are normal with known variances and lambda. Autocorrelated counts exceed their 5% critical value
#: in about 10% of maps, and the one at this level in about 5%.
_AUTOCORRELATED_LEVEL = 0.025


class _GeneralizedFits(NamedTuple):
    """`coefficients` are on the columns of `problem.z`. `unit_variances` are the family's variances at `means`."""

    coefficients: FloatArray
    estimates: FloatArray
    means: FloatArray
    unit_variances: FloatArray
    influence: FloatArray
    pearson_residuals: FloatArray

    @property
    def squared_errors(self) -> FloatArray:
        """The squared Pearson residuals times n / df. With df = n - 2 tr S + tr S'S, tr S'S is about 0.75 tr S."""
        return self.pearson_residuals**2 / np.mean((1 - self.influence) ** 1.25)


def fit_generalized_gwr(
    problem: LocalProblem,
    weights: Weights,
    family: str,
    criterion: str,
    bandwidth: float | None,
    exposures: pd.Series | None,
) -> Fit:
    """Fit at `bandwidth`, or if it is None at the bandwidth that minimizes `criterion`."""
    y, (n, p) = problem.y, problem.x.shape
    exposure = np.ones(n) if exposures is None else exposures.loc[problem.ids].to_numpy(float)
    invalid = ~np.isin(y, (0, 1)) if family == "binomial" else (y < 0) | ~(exposure > 0)
    if invalid.any():
        expected = "an outcome of 0 or 1" if family == "binomial" else "counts of 0 or more, and an exposure above 0"
        raise TractlineError(f'family = "{family}" needs {expected}, unlike {format_examples(problem.ids[invalid])}.')
    if bandwidth is not None:
        select_bandwidth(problem, criterion, bandwidth)
    model = _GeneralizedModel(problem, family, exposure)
    neighborhoods, sorted_count = problem.neighborhoods, min(n, _SORTED_NEIGHBORS)
    with neighborhoods.cache_nearest(n * sorted_count):
        if bandwidth is None and problem.kernel == Kernel("bisquare", adaptive=True):
            list(neighborhoods.map_indices(partial(neighborhoods.find_nearest, k=sorted_count)))
        selection, dispersion = _select_with_dispersion(model, criterion, bandwidth)
    best = model.fit(selection.bandwidth)
    assert best is not None
    residuals, trace, row_dispersions = y - best.means, best.influence.sum(), _estimate_dispersions(best, family)
    if family == "poisson":
        # Where the residuals around a row are larger than the variance function gives, their own size is used.
        ratios = np.column_stack([best.squared_errors / row_dispersions, np.ones(n)])
        row_dispersions *= np.maximum(np.divide(*problem.sum_weighted(selection.bandwidth, ratios).T), 1)
    build_operator = partial(model.build_operator, best, row_dispersions)
    errors = draw_errors(model.build_working_design(), weights)
    rss = float(np.sum(best.pearson_residuals**2 / row_dispersions))
    level = _AUTOCORRELATED_LEVEL if family == "poisson" and errors.autocorrelation else ALPHA
    null = simulate_null(problem, selection.bandwidth, build_operator, errors, rss, level)
    variances = problem.map_blocks(selection.bandwidth, lambda block: model.sum_squares(block, *build_operator(block)))
    tables = build_coefficient_tables(problem, best.estimates, variances, null, None, trace / p, [selection] * p)
    tables["local_fits"] = build_fit_table(problem, residuals, best.influence)
    tables["bandwidth_search"] = selection.to_table()
    statistics: Statistics = {**_compute_statistics(best, family, y), **selection.statistics, **null.statistics}
    statistics["dispersion"] = dispersion
    note = f"Its likelihood is {family}, so its AIC does not compare with that of least squares."
    return Fit(residuals, statistics, leverage=best.influence, tables=tables, notes=[note], likelihood="count")


class _GeneralizedModel:
    """The local fits of one family, cached by bandwidth."""

    def __init__(self, problem: LocalProblem, family: str, exposure: FloatArray) -> None:
        self.problem, self.family, self._x = problem, family, problem.z[:, :-1]
        y, is_poisson = problem.y, family == "poisson"
        self._offset = np.log(exposure) if is_poisson else np.zeros(len(y))
        start = np.log((y + y.mean()) / 2 + 1e-9) if is_poisson else special.logit((y + 0.5) / 2)
        self._columns = np.vstack([self._x.T, y, self._offset, start]).copy("C")
        self._deviations = problem.x.std(axis=0)
        self._fits: dict[float, _GeneralizedFits | None] = {}

    def fit(self, bandwidth: float) -> _GeneralizedFits | None:
        """Return the local fits, or None if `bandwidth` is not eligible or a fit has no finite estimate."""
        if bandwidth not in self._fits:
            self._fits[bandwidth] = self._fit_all(bandwidth) if self.problem.is_eligible(bandwidth) else None
        return self._fits[bandwidth]

    def score(self, dispersion: float, bandwidth: float) -> pd.DataFrame:
        """Return one row of criteria. `aicc` divides the log-likelihood by `dispersion`, which makes it QAICc."""
        criteria, y = {"aicc": np.inf, "cv": np.inf, "trace": np.nan}, self.problem.y
        if (fits := self.fit(bandwidth)) and (trace := float(fits.influence.sum())) < len(y) - 2:
            statistics = _compute_statistics(fits, self.family, y)
            qaicc = statistics["aicc"] + 2 * statistics["log_likelihood"] * (1 - 1 / dispersion)
            loo_mse = float(np.mean(((y - fits.means) / (1 - fits.influence)) ** 2))
            criteria = {"aicc": qaicc, "cv": loo_mse, "trace": trace}
        return pd.DataFrame(criteria, [bandwidth])

    def build_operator(self, fits: _GeneralizedFits, dispersions: FloatArray, block: Block) -> BlockOperator:
        """Return the operator of `fits`, linearized in errors of unit variance."""
        indices, rows = block.indices, select_block_rows(self._x, block)
        variance = self._compute_moments(fits.coefficients[indices] @ rows.T + self._offset[block.neighbors])[1]
        inverses = np.linalg.inv(self._sum_products(block, block.weights * variance))
        hat = np.einsum("ijk,ik->ij", inverses, self._x[indices])
        hat *= np.sqrt(fits.unit_variances[indices] / dispersions[indices])[:, None]
        directions = np.hstack([self.problem.back_transform @ inverses, hat[:, None]])
        return BlockOperator(block.weights * np.sqrt(variance * dispersions[block.neighbors]), directions)

    @cached_property
    def global_fits(self) -> _GeneralizedFits:
        """The fit with equal weights. Its influence is spread evenly over the rows."""
        n, p = self._x.shape
        block = Block(np.arange(1), np.arange(n), np.ones((1, n)), np.zeros(1))
        block.weights.flags.writeable = False  # Like every other block's, so that one compiled version serves all.
        coefficients = self._fit_block(np.full((1, p), np.nan), block)[0, :-3]
        means, variances = self._compute_moments(self._x @ coefficients + self._offset)
        pearson = (self.problem.y - means) / np.sqrt(variances)
        return _GeneralizedFits(coefficients, coefficients, means, variances, np.full(n, p / n), pearson)

    def build_working_design(self) -> Design:
        """Return the global model's last least-squares problem, with rows scaled to unit variance."""
        fits = self.global_fits
        scale = 1 / np.sqrt(_estimate_dispersions(fits, self.family))
        x = self._x * (np.sqrt(fits.unit_variances) * scale)[:, None]
        return Design(self.problem.ids, fits.pearson_residuals * scale, x, list(map(Column, self.problem.terms)))

    def sum_squares(self, block: Block, row_weights: FloatArray, directions: FloatArray) -> FloatArray:
        """Return the variance of each coefficient of `block` under independent errors, from its operator."""
        grams = self._sum_products(block, row_weights**2)
        return np.vecdot(directions[:, :-1] @ grams, directions[:, :-1])

    def _compute_moments(self, predictor: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the mean and the variance at each value of `predictor`."""
        from tractline.methods.gwr.scoring import compute_moments

        means, variances = compute_moments(predictor.ravel(), self.family == "poisson")
        return means.reshape(predictor.shape), variances.reshape(predictor.shape)

    def _sum_products(self, block: Block, row_weights: FloatArray) -> FloatArray:
        packed = get_packed_indices(len(self.problem.terms))
        return (row_weights @ select_block_rows(self.problem.products, block))[:, packed]

    def _fit_all(self, bandwidth: float) -> _GeneralizedFits | None:
        """Fit every point, starting from its coefficients at the nearest bandwidth that has been fitted."""
        fitted = {abs(np.log(other / bandwidth)): fits.coefficients for other, fits in self._fits.items() if fits}
        starts = fitted[min(fitted)] if fitted else np.full(self._x.shape, np.nan)
        try:
            result = self.problem.map_blocks(bandwidth, partial(self._fit_block, starts))
        except np.linalg.LinAlgError:
            return None
        coefficients, (means, variances, influence) = result[:, :-3], result[:, -3:].T
        estimates, pearson = coefficients @ self.problem.back_transform.T, (self.problem.y - means) / np.sqrt(variances)
        return _GeneralizedFits(coefficients, estimates, means, variances, influence, pearson)

    @np.errstate(all="ignore")
    def _fit_block(self, starts: FloatArray, block: Block) -> FloatArray:
        """Return each point's coefficients, mean, variance and influence. Raise if one has no finite estimate."""
        from tractline.methods.gwr.scoring import maximize_likelihoods

        columns, coefficients = self._columns.take(block.neighbors, axis=1), starts.take(block.indices, axis=0)
        inverses, squared_grams = maximize_likelihoods(block.weights, columns, coefficients, self.family == "poisson")
        directions = self.problem.back_transform @ inverses
        std_errors = np.sqrt(np.vecdot(directions @ squared_grams, directions))
        if not (np.isfinite(coefficients).all() and (std_errors * self._deviations < _MAX_STD_ERROR).all()):
            raise np.linalg.LinAlgError
        focal_x = self._x[block.indices]
        predictor = np.einsum("ij,ij->i", focal_x, coefficients) + self._offset[block.indices]
        mean, variance = self._compute_moments(predictor)
        influence = variance * np.einsum("ij,ijk,ik->i", focal_x, inverses, focal_x)
        return np.column_stack([coefficients, mean, variance, influence])


def _select_with_dispersion(
    model: _GeneralizedModel, criterion: str, bandwidth: float | None
) -> tuple[BandwidthSelection, float]:
    """Return the selection and its fit's dispersion. Starting from the global fit, each is updated from the other."""

    def compute_dispersion(fits: _GeneralizedFits | None) -> float:
        # A row's part of the fit's optimism is its influence times its dispersion.
        return float(np.average(_estimate_dispersions(fits, model.family), weights=fits.influence)) if fits else 1.0

    try:
        start = model.global_fits if bandwidth is None else model.fit(bandwidth)
    except np.linalg.LinAlgError:
        start = None
    dispersion, visited = compute_dispersion(start), set()
    while True:
        score = partial(model.score, dispersion)
        curve = search_bandwidth(model.problem, criterion, score) if bandwidth is None else score(bandwidth)
        curve = curve[np.isfinite(curve["aicc"])].sort_index()
        if curve.empty:
            raise TractlineError(
                "the predictors give the outcome exactly in a local fit. Raise bandwidth, or drop a term."
            )
        selected, previous = float(curve[criterion].idxmin()), dispersion
        dispersion = compute_dispersion(model.fit(selected))
        if selected in visited or abs(dispersion / previous - 1) < _DISPERSION_TOLERANCE:
            return BandwidthSelection(selected, curve), dispersion
        visited.add(selected)


def _estimate_dispersions(fits: _GeneralizedFits, family: str) -> FloatArray:
    """Return each row's variance over the family's, which is at least 1.

    For counts it is 1 + a + b * mean, with a and b not negative: a gives the quasi-Poisson variance, and b the
    negative binomial one.
    """
    n, squares = len(fits.means), fits.squared_errors
    dispersions = np.full(n, max(squares.mean(), 1.0))
    if family == "poisson":
        basis = np.column_stack([np.ones(n), fits.means / fits.means.mean()])
        for _ in range(3):
            dispersions = 1 + basis @ nnls(basis / dispersions[:, None], (squares - 1) / dispersions)[0]
    return dispersions


def _compute_statistics(fits: _GeneralizedFits, family: str, y: np.ndarray) -> dict[str, float]:
    """Return statistics of the full likelihood. mgwr computes AIC from the deviance, which differs by a constant."""

    def compute_log_likelihood(mean: np.ndarray) -> float:
        remainder = -mean - special.gammaln(y + 1) if family == "poisson" else special.xlogy(1 - y, 1 - mean)
        return float(np.sum(special.xlogy(y, mean) + remainder))

    trace, log_likelihood = float(fits.influence.sum()), compute_log_likelihood(fits.means)
    aic = 2 * trace - 2 * log_likelihood
    return {
        "effective_parameters": trace,
        "log_likelihood": log_likelihood,
        "deviance": 2 * (compute_log_likelihood(y) - log_likelihood),
        "aic": aic,
        "aicc": aic + 2 * trace * (trace + 1) / (len(y) - trace - 1),
    }
