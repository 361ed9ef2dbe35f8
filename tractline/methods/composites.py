"""The survey error of a composite index's percentiles.

The inputs are redrawn from their margins of error, and the index is recomputed and ranked in each replicate. A tract's
interval is symmetric in its normal score, so it stays within 0 to 1 and is skewed near the ends.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import special

from tractline.census.margins import Estimate, FloatArray
from tractline.expressions.evaluation import as_estimate, evaluate_expression
from tractline.expressions.syntax import Expression
from tractline.methods.survey.replicates import Survey, fill_missing

#: The percentile at which the top quarter starts.
TOP_QUARTER = 0.75
#: The assumed correlation of two inputs' survey errors, as a share of the inputs' correlation across tracts.
ERROR_CORRELATION_SHARE = 1 / 3


def compute_percentile_intervals(
    survey: Survey, intermediates: Collection[str], signed_inputs: Mapping[str, pd.DataFrame]
) -> dict[str, pd.DataFrame]:
    """Return the `low` and `high` ends of the 90% interval of each percentile that has survey error.

    Parameters
    ----------
    survey : Survey
        The lines of the percentiles, and of all that they are computed from.
    intermediates : collection of str
        The variables that are recomputed from the inputs in each replicate: ranks, scores and the percentiles.
    signed_inputs : mapping of str to DataFrame
        For each percentile, the variables that it combines, negated where they lower it.
    """
    definitions = {n: line.definition for n, line in survey.lines.items() if n in intermediates and line.definition}
    replicates = list(_generate_percentiles(survey, definitions, signed_inputs.keys() & definitions.keys()))
    intervals = {}
    for name in signed_inputs.keys() & definitions.keys():
        inputs = signed_inputs[name]
        inflation = _compute_inflation(inputs[[column for column in inputs if column in survey.lines]])
        draws = np.array([replicate[name] for replicate in replicates])
        low, high = _compute_interval(survey.lines[name].value, draws, inflation)
        intervals[name] = pd.DataFrame({"low": low, "high": high}, survey.ids)
    return intervals


def _generate_percentiles(
    survey: Survey, definitions: Mapping[str, Expression], names: Collection[str]
) -> Iterator[dict[str, FloatArray]]:
    """Yield the variables `names` in each replicate. `definitions` compute them, in topological order."""
    inputs = sorted({name for expression in definitions.values() for name in expression.names} - definitions.keys())
    exact = {name: as_estimate(survey.exact[name]) for name in inputs if name not in survey.lines}
    # Random numbers follow the order of the identifiers, and not that of the rows.
    rng, row_order = np.random.default_rng(0), survey.ids.argsort().argsort()
    for replicate in survey.generate_replicates(inputs, survey.ids):
        values = dict(exact)
        for name, draw in replicate.items():
            line = survey.lines[name]
            noise = rng.standard_normal(len(draw))[row_order]
            values[name] = Estimate.from_values(_perturb_zeros(draw, line.value, line.moe, noise))
        for name, expression in definitions.items():
            # A replicate ranks the same tracts as the estimate does.
            observed = survey.lines[name].value
            value = evaluate_expression(expression, values.__getitem__, len(observed)).value
            value = np.where(np.isnan(observed), np.nan, fill_missing(value, observed))
            if expression.function == "component" and np.nansum(value * observed) < 0:
                value = -value
            values[name] = Estimate.from_values(value)
        yield {name: values[name].value for name in names}


def _perturb_zeros(draw: FloatArray, value: FloatArray, moe: FloatArray, noise: FloatArray) -> FloatArray:
    """Return `draw` with noise in the estimates of zero, which the survey's replicates leave at zero.

    Half of the draws stay zero, and 95% are below the margin of error.
    """
    is_unperturbed = (value == 0) & (draw == 0) & (moe > 0)
    return np.where(is_unperturbed, moe * (noise.clip(0) / special.ndtri(0.95)) ** 2, draw)


def _compute_inflation(signed_inputs: pd.DataFrame) -> float:
    """Return the factor by which correlated errors raise the standard error of the sum of `signed_inputs`.

    One sample of households gives every input, so their errors are correlated, and margins do not say by how much.
    """
    if (input_count := signed_inputs.shape[1]) < 2:
        return 1.0
    correlations = signed_inputs.rank().corr().fillna(0).to_numpy()
    covariance_share = (correlations.sum() - np.trace(correlations)) / input_count
    return float(np.sqrt(1 + ERROR_CORRELATION_SHARE * max(covariance_share, 0)))


def _compute_interval(percentiles: FloatArray, draws: FloatArray, inflation: float) -> Sequence[FloatArray]:
    """Return the ends of the interval of `percentiles`, given one row of `draws` for each replicate."""
    tract_count = np.isfinite(percentiles).sum()

    def to_normal_scores(values: FloatArray) -> FloatArray:
        return special.ndtri((values * (tract_count - 1) + 0.5) / tract_count)

    scores = to_normal_scores(percentiles)
    std_error = inflation * np.sqrt(np.mean((to_normal_scores(draws) - scores) ** 2, axis=0))
    margin = special.stdtrit(len(draws), 0.95) * std_error
    # The ends are rounded to whole ranks, and include the estimate, which a recipe may have rounded.
    low, high = (
        np.rint(special.ndtr(end) * tract_count - 0.5).clip(0, tract_count - 1) / (tract_count - 1)
        for end in (scores - margin, scores + margin)
    )
    return np.minimum(low, percentiles), np.maximum(high, percentiles)
