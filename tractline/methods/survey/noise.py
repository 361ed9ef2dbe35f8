"""The distributions of a replicate's estimates."""

import numpy as np

from tractline.census.margins import FloatArray


def draw_positive(rng: np.random.Generator, mean: FloatArray, variance: FloatArray, count: int) -> FloatArray:
    """Return `count` gamma draws of each value, along a new first axis. A zero mean or variance is not perturbed."""
    varies = (mean > 0) & (variance > 0)
    scale = np.divide(variance, mean, out=np.ones(mean.shape), where=varies)
    draws = rng.standard_gamma(np.where(varies, mean / scale, 0.0), (count, *mean.shape))
    draws *= scale
    draws += np.where(varies, 0.0, mean)
    return draws


def draw_shares(
    rng: np.random.Generator, parts: FloatArray, variances: FloatArray, total: FloatArray, total_variance: FloatArray
) -> FloatArray:
    """Return one draw of the shares of `total` of its `parts`, one part per row. They sum to at most 1."""
    part_sum, variance = np.nansum(parts, axis=0), variances.sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        remainder, share = (total - part_sum).clip(0), part_sum / total
        # This variance of the remainder gives the parts' joint share the margin of the ACS proportion formula.
        target_variance = variance * (2 - share) / share - total_variance
        # That formula fails near a share of 1, so clip it between a proportional variance and remainder**2.
        remainder_variance = np.fmax(np.fmin(target_variance, remainder**2), total_variance * remainder / total)
        means = np.vstack([parts, remainder])
        variances = np.where(means > 0, np.vstack([variances, remainder_variance]), 0.0)
        # Dividing by the sum biases the shares of its noisier terms downward; this corrects the bias.
        means = (means + variances / total) / (1 + variances.sum(axis=0) / total**2)
        draws = draw_positive(rng, means, variances, 1)[0]
        return draws[:-1] / np.nansum(draws, axis=0)
