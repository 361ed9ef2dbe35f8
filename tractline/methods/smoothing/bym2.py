"""The Besag-York-Mollie model in the parameters of Riebler et al. (2016), without sampling.

log mean = log exposure + X b + sigma (sqrt(share) s + sqrt(1 - share) v), for a scaled ICAR s and independent normal v.
The priors are those of Morris et al. (2019) for sigma and the share: half-normal(0, 1) and Beta(0.5, 0.5).
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, sparse, special

from tractline.census.margins import FloatArray
from tractline.methods.smoothing.icar import build_scaled_icar
from tractline.methods.smoothing.latent import Approximation, LatentModel, Sites, Variances
from tractline.methods.smoothing.lattice import Lattice, Node, explore_lattice
from tractline.methods.smoothing.rates import TAIL_PROBABILITY, SmoothedRates
from tractline.methods.smoothing.tilted import compute_tilted_moments, summarize_mixtures

#: The lattice's spacing in conditional standard deviations, at which the trapezoid rule has a normal variance to 1%.
_SPACING = 1.55
#: The largest spacing in log sigma and in the logit of the share. A wide posterior is far from normal.
_MAX_SPACING = np.array([0.6, 1.5])
#: A node with less posterior weight than this is omitted from the rows' mixtures.
_MIN_WEIGHT = 1e-4


@dataclass(frozen=True)
class Bym2Posterior:
    """The posterior of a BYM2 model.

    Attributes
    ----------
    means, covariance, low, high
        The moments and 95% intervals of the coefficients, followed by sigma and the spatial share.
    effective_parameters
        The trace of the matrix that maps working responses to posterior log rates.
    loo_log_likelihood
        The sum of each count's log probability given all other counts.
    """

    means: FloatArray
    covariance: FloatArray
    low: FloatArray
    high: FloatArray
    rates: SmoothedRates
    effective_parameters: float
    loo_log_likelihood: float


def compute_bym2_posterior(
    counts: FloatArray, exposure: FloatArray, x: FloatArray, adjacency: sparse.sparray
) -> Bym2Posterior:
    """Return the posterior for Poisson `counts`, positive `exposure` and predictors `x` of full rank.

    `adjacency` may have several connected components, and nodes without a neighbor.
    """
    q, r = np.linalg.qr(x)
    scale, pooled_rate = np.sqrt(len(counts)), counts.sum() / exposure.sum()
    model = LatentModel(counts, exposure, scale * q, build_scaled_icar(adjacency))
    origin, spacing, mode = _locate_posterior(model, np.log((counts + 1) / (exposure + 1 / pooled_rate)))
    approximations: dict[Node, Approximation] = {}

    def compute_log_density(point: FloatArray, node: Node, parent: Node | None) -> float:
        sites = model.build_sites(mode) if parent is None else _extrapolate_sites(approximations, node, parent)
        approximations[node] = model.approximate_by_moments(_to_variances(point), sites)
        return approximations[node].log_evidence + _compute_log_prior(point)

    lattice = explore_lattice(origin, spacing, compute_log_density)
    parts = [approximations[node] for node in lattice.nodes]
    parameters = _summarize_parameters(lattice, parts, scale * np.linalg.inv(r))
    is_used = lattice.weights >= _MIN_WEIGHT
    weights = lattice.weights[is_used] / lattice.weights[is_used].sum()
    parts = [parts[index] for index in np.flatnonzero(is_used)]
    linear = np.column_stack([part.cavities.linear + counts for part in parts])
    precision = np.column_stack([part.cavities.precision for part in parts])
    start = parts[weights.argmax()].log_rates
    rates = summarize_mixtures(linear, precision, exposure, start, weights, TAIL_PROBABILITY, np.log(pooled_rate))
    leverages = [np.sum(part.sites.precision / (part.sites.precision + part.cavities.precision)) for part in parts]
    loo_log_likelihood = _compute_loo_log_likelihood(counts, exposure, parts, weights)
    return Bym2Posterior(*parameters, SmoothedRates(*rates), float(weights @ leverages), loo_log_likelihood)


def _to_variances(point: FloatArray) -> Variances:
    """Return the variances at `point`, which is log sigma and the logit of the spatial share."""
    total = np.exp(2 * point[0])
    return Variances(total * special.expit(point[1]), total * special.expit(-point[1]))


def _compute_log_prior(point: FloatArray) -> float:
    """Return the log prior density of `point`, with the Jacobians of the log and the logit."""
    log_sigma_prior = point[0] - np.exp(2 * point[0]) / 2
    return float(log_sigma_prior + (special.log_expit(point[1]) + special.log_expit(-point[1])) / 2)


def _locate_posterior(model: LatentModel, start: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the mode of Laplace's posterior, a lattice spacing from its curvature, and the log rates' mode there."""
    mode = start

    def compute_loss(point: FloatArray) -> float:
        nonlocal mode
        log_evidence, mode = model.approximate_at_mode(_to_variances(point), mode)
        return -log_evidence - _compute_log_prior(point)

    # The lattice climbs to the mode itself, so a point within about one standard deviation of it is enough.
    options = {"initial_simplex": [[-0.8, 0], [0, 0], [-0.4, 1.2]], "fatol": 0.3, "xatol": 0.5}
    result = optimize.minimize(compute_loss, [0, 0], method="Nelder-Mead", bounds=[(-9, 3), (-14, 14)], options=options)
    differences = np.array([0.1, 0.4])
    sums = [compute_loss(result.x + step) + compute_loss(result.x - step) for step in np.diag(differences)]
    curvatures = (np.array(sums) - 2 * compute_loss(result.x)) / differences**2
    return result.x, np.minimum(_SPACING / np.sqrt(np.maximum(curvatures, 1e-6)), _MAX_SPACING), mode


def _extrapolate_sites(approximations: dict[Node, Approximation], node: Node, parent: Node) -> Sites:
    """Return the starting sites of `node`: those of `parent`, plus their change over a parallel edge if any."""
    sites, (row, column) = approximations[parent].sites, parent
    row_step, column_step = node[0] - row, node[1] - column
    for source in (
        (row - row_step, column - column_step),
        (row + column_step, column + row_step),
        (row - column_step, column - row_step),
    ):
        target = (source[0] + row_step, source[1] + column_step)
        if source in approximations and target in approximations:
            before, after = approximations[source].sites, approximations[target].sites
            precision = sites.precision + after.precision - before.precision
            is_valid = precision > sites.precision / 2
            linear = np.where(is_valid, sites.linear + after.linear - before.linear, sites.linear)
            return Sites(linear, np.where(is_valid, precision, sites.precision))
    return sites


def _summarize_parameters(
    lattice: Lattice, parts: list[Approximation], transform: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Return the parameters' means, covariance and interval bounds. `transform` maps coefficients to those of X."""
    weights, points, size = lattice.weights, lattice.points, len(transform)
    coefficients = np.array([transform @ part.coefficients for part in parts])
    covariances = np.array([transform @ part.covariance @ transform.T for part in parts])
    values = np.column_stack([coefficients, np.exp(points[:, 0]), special.expit(points[:, 1])])
    covariance = np.cov(values.T, aweights=weights, ddof=0)
    covariance[:size, :size] += np.tensordot(weights, covariances, 1)
    deviations = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
    bounds = [_compute_mixture_interval(weights, coefficients[:, j], deviations[:, j]) for j in range(size)]
    low, high = np.array([*bounds, np.exp(lattice.compute_interval(0)), special.expit(lattice.compute_interval(1))]).T
    return weights @ values, covariance, low, high


def _compute_mixture_interval(weights: FloatArray, means: FloatArray, deviations: FloatArray) -> FloatArray:
    """Return the 95% interval of a mixture of normal distributions."""
    center, scale = weights @ means, weights @ deviations + np.ptp(means)

    def compute_excess(z: float, probability: float) -> float:
        return float(weights @ special.ndtr((center + z * scale - means) / deviations)) - probability

    probabilities = (TAIL_PROBABILITY, 1 - TAIL_PROBABILITY)
    return center + scale * np.array([optimize.brentq(compute_excess, -50, 50, (p,)) for p in probabilities])


def _compute_loo_log_likelihood(
    counts: FloatArray, exposure: FloatArray, parts: list[Approximation], weights: FloatArray
) -> float:
    """Return the sum of log p(count | other counts), which is a harmonic mean over the variances' posterior."""
    log_probabilities = np.empty((len(parts), len(counts)))
    for index, part in enumerate(parts):
        linear, precision = part.cavities
        log_integrals = compute_tilted_moments(linear + counts, precision, exposure, part.log_rates)[0]
        log_probabilities[index] = log_integrals - (linear**2 / precision + np.log(2 * np.pi / precision)) / 2
    constants = counts * np.log(exposure) - special.gammaln(counts + 1)
    return float(np.sum(constants - special.logsumexp(-log_probabilities, 0, weights[:, None])))
