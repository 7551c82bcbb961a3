"""Bayesian optimisation with scikit-learn's Gaussian process. Optuna's would need PyTorch."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.stats import norm, rankdata
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from gradwire.tune.space import Dimension, Point

_KERNELS_TRIED = 64
_CANDIDATES = 1024
_MOST_OBSERVATIONS = 200  # a fit takes the cube of this


def most_promising(
    space: Sequence[Dimension], observed: Sequence[tuple[Point, float]], seed: int
) -> Point:
    """The point with the highest expected improvement. Higher is better; -inf is allowed."""
    chance = np.random.default_rng(seed)
    observed = sorted(observed, key=lambda pair: -pair[1])
    observed = observed[:: math.ceil(len(observed) / _MOST_OBSERVATIONS)]
    x = np.array([_encoded(space, point) for point, _ in observed])
    # Scores are fitted by rank, or one diverged trial would flatten the gaps among the good ones.
    # Adding 1 makes the process expect poor results far from all trials; otherwise the corners of
    # the space would use up much of a small budget.
    y = norm.ppf((rankdata([value for _, value in observed]) - 0.5) / len(observed)) + 1
    # Few trials cannot pin a kernel down, so the likeliest of some drawn from a prior is used.
    processes = (
        GaussianProcessRegressor(
            Matern(np.exp(chance.normal(-1, 0.8, x.shape[1])), nu=2.5),
            alpha=10 ** chance.uniform(-4, -0.5),
            optimizer=None,
        ).fit(x, y)
        for _ in range(_KERNELS_TRIED)
    )
    process = max(processes, key=lambda each: each.log_marginal_likelihood_value_)

    leader = observed[0][0]
    drawn = [_drawn(space, chance, leader if i % 2 else None) for i in range(_CANDIDATES)]
    known = [point for point, _ in observed]
    points = [point for point in drawn if point not in known] or drawn
    mean, deviation = process.predict([_encoded(space, p) for p in points], return_std=True)
    gain = (mean - y.max()) / deviation
    return points[int(np.argmax(deviation * (gain * norm.cdf(gain) + norm.pdf(gain))))]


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
