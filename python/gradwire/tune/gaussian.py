"""Bayesian optimisation with a Gaussian process, on NumPy alone.

Optuna's own GPSampler needs PyTorch and SciPy, which are many times the size of all else here.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from gradwire.tune.space import Dimension, Point

Array = NDArray[np.float64]

_KERNELS_TRIED = 64
_CANDIDATES = 1024
_MOST_OBSERVATIONS = 200  # a fit takes the cube of this
_NORMAL = NormalDist()


class _Process:
    """A Matern 5/2 process with a length scale for each column, conditioned on y at x."""

    def __init__(self, x: Array, y: Array, scales: Array, noise: float) -> None:
        self._x, self._scales = x, scales
        self._root = np.linalg.cholesky(self._kernel(x) + noise * np.eye(len(x)))
        self._whitened = np.linalg.solve(self._root, y)
        fit = self._whitened @ self._whitened
        self.log_likelihood = float(-fit / 2 - np.log(np.diag(self._root)).sum())

    def expected_improvement(self, candidates: Array, best: float) -> Array:
        weights = np.linalg.solve(self._root, self._kernel(candidates))  # (observed, candidates)
        deviation = np.sqrt(np.maximum(1 - (weights**2).sum(axis=0), 1e-12))
        gains = (self._whitened @ weights - best) / deviation
        return np.array(deviation * [z * _NORMAL.cdf(z) + _NORMAL.pdf(z) for z in gains])

    def _kernel(self, other: Array) -> Array:
        differences = (self._x[:, None, :] - other[None, :, :]) / self._scales
        distance = np.sqrt(5 * (differences**2).sum(axis=2))
        return np.array((1 + distance + distance**2 / 3) * np.exp(-distance))


def most_promising(
    space: Sequence[Dimension], observed: Sequence[tuple[Point, float]], seed: int
) -> Point:
    """The point with the highest expected improvement. Higher is better; -inf is allowed."""
    chance = np.random.default_rng(seed)
    observed = sorted(observed, key=lambda pair: -pair[1])
    observed = observed[:: math.ceil(len(observed) / _MOST_OBSERVATIONS)]
    x = np.array([_encoded(space, point) for point, _ in observed])
    # The shift has the process expect poor results far from all trials, or the corners would
    # draw much of a small budget.
    y = _normal_scores(np.array([value for _, value in observed])) + 1
    processes = (
        _Process(x, y, np.exp(chance.normal(-1, 0.8, x.shape[1])), 10 ** chance.uniform(-4, -0.5))
        for _ in range(_KERNELS_TRIED)
    )
    process = max(processes, key=lambda each: each.log_likelihood)

    leader = observed[0][0]
    drawn = [_drawn(space, chance, leader if i % 2 else None) for i in range(_CANDIDATES)]
    known = [point for point, _ in observed]
    points = [point for point in drawn if point not in known] or drawn
    candidates = np.array([_encoded(space, point) for point in points])
    return points[int(process.expected_improvement(candidates, float(y.max())).argmax())]


def _normal_scores(values: Array) -> Array:
    """By rank, or one diverged trial would flatten the differences among the good ones."""
    ranks = [(np.sum(values < value) + np.sum(values <= value)) / 2 for value in values]
    return np.array([_NORMAL.inv_cdf(float(rank) / len(values)) for rank in ranks])


def _encoded(space: Sequence[Dimension], point: Point) -> list[float]:
    """A column from 0 to 1 for a range, and one for each choice of a list."""
    columns: list[float] = []
    for each in space:
        value = point[each.name]
        columns += [0.5 * (value == c) for c in each.choices] or [each.share_of(float(value))]
    return columns


def _drawn(space: Sequence[Dimension], chance: np.random.Generator, near: Point | None) -> Point:
    point = {}
    for each in space:
        if each.choices:
            other = each.choices[chance.integers(len(each.choices))]
            point[each.name] = near[each.name] if near and chance.random() < 0.7 else other
        elif near:
            point[each.name] = each.at(chance.normal(each.share_of(float(near[each.name])), 0.1))
        else:
            point[each.name] = each.at(chance.random())
    return point
