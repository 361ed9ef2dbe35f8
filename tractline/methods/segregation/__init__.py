"""Segregation: how unevenly groups are distributed over a region, and where their composition changes.

The names here validate a project file without NumPy. They are the keys of `metric.DIVERGENCE_FUNCTIONS` and
`graph.AFFINITY_FUNCTIONS`.
"""

DIVERGENCES = ("kl", "euclidean", "cumulative")
AFFINITIES = ("edges", "paths")

#: The fewest ordered brackets that the rank-order index takes.
MIN_BRACKET_COUNT = 3
DEFAULT_SIGMA = 20.0
DEFAULT_SPAN = 0.75
