"""The result that the smoothers share."""

from typing import NamedTuple

from tractline.census.margins import FloatArray

#: The posterior probability on each side of a 95% credible interval.
TAIL_PROBABILITY = 0.025


class SmoothedRates(NamedTuple):
    """Each row's posterior mean rate, its 95% interval, and the probability that it exceeds the pooled rate."""

    rate: FloatArray
    low: FloatArray
    high: FloatArray
    exceedance_probability: FloatArray
