"""Integrate over a posterior of two parameters on a lattice that follows its shape."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from tractline.census.margins import FloatArray
from tractline.errors import TractlineError
from tractline.methods.smoothing.rates import TAIL_PROBABILITY

type Node = tuple[int, int]

#: A node's neighbors are evaluated if its log density is within this much of the highest.
_MAX_LOG_DROP = 4.5
_MAX_NODES = 1000


@dataclass(frozen=True)
class Lattice:
    """The evaluated `nodes`, which lie at `origin` + node x `spacing`, and their unnormalized log densities."""

    origin: FloatArray
    spacing: FloatArray
    nodes: list[Node]
    log_densities: FloatArray

    @property
    def points(self) -> FloatArray:
        return self.origin + np.array(self.nodes) * self.spacing

    @property
    def weights(self) -> FloatArray:
        densities = np.exp(self.log_densities - self.log_densities.max())
        return densities / densities.sum()

    def compute_interval(self, axis: int) -> FloatArray:
        """Return the 95% interval of the parameter `axis`, from a spline through its log marginal density."""
        values, indices = np.unique(self.points[:, axis], return_inverse=True)
        log_marginal = np.log(np.maximum(np.bincount(indices, self.weights), 1e-20))
        grid = np.linspace(values[0], values[-1], 2001)
        densities = np.exp(CubicSpline(values, log_marginal)(grid))
        cdf = (densities.cumsum() - densities / 2) / densities.sum()
        return np.interp([TAIL_PROBABILITY, 1 - TAIL_PROBABILITY], cdf, grid)


def explore_lattice(
    origin: FloatArray, spacing: FloatArray, compute_log_density: Callable[[FloatArray, Node, Node | None], float]
) -> Lattice:
    """Evaluate nodes by best-first search from `origin`, which need not be the mode, until the density is negligible.

    `compute_log_density` takes a point, its node, and the neighboring node from which it was reached.
    """
    log_densities: dict[Node, float] = {(0, 0): compute_log_density(origin, (0, 0), None)}
    frontier: list[Node] = [(0, 0)]
    while frontier:
        parent = max(frontier, key=log_densities.__getitem__)
        if log_densities[parent] < max(log_densities.values()) - _MAX_LOG_DROP:
            break
        if len(log_densities) > _MAX_NODES:
            raise TractlineError("the counts do not determine sigma and spatial_share. Pool several years of events.")
        frontier.remove(parent)
        row, column = parent
        for node in ((row + 1, column), (row - 1, column), (row, column + 1), (row, column - 1)):
            if node not in log_densities:
                log_densities[node] = compute_log_density(origin + np.array(node) * spacing, node, parent)
                frontier.append(node)
    return Lattice(origin, spacing, list(log_densities), np.array(list(log_densities.values())))
