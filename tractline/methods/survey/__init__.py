"""Survey error: replicates of the source estimates, and the resulting uncertainty of indices, models and clusters."""

#: The number of replicates that a model or a k-means clustering is refitted to.
REPLICATES = 50
