"""Bayesian smoothing of counts over exposures, on arrays. `regression/smoothed.py` makes estimators of it."""
