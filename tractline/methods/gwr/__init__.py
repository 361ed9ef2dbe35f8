"""Geographically weighted regression: one fit at each location, with rows weighted by their distance from it."""

KERNELS = ("bisquare", "gaussian", "exponential")
CRITERIA = ("aicc", "cv")
FAMILIES = ("gaussian", "poisson", "binomial")
