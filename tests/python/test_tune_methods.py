"""The ranges and the methods of `gradwire tune`, without any training."""

import math
from functools import cache
from pathlib import Path
from statistics import mean

import pytest

from gradwire.errors import InputError
from gradwire.program import Flag
from gradwire.tune.methods import proposals
from gradwire.tune.places import share_out
from gradwire.tune.search import COMPLETED, FAILED, Evaluation, Search, Trial
from gradwire.tune.space import Dimension, parse_range

RATE = Flag("lr", "double", "", "", of_job=True)
BATCH = Flag("batch_size", "int32", "", "", of_job=True)


@pytest.mark.parametrize(
    ("flag", "text", "values"),
    [
        (RATE, "1e-4..1", ["0.0001", "0.01", "1"]),
        (RATE, "0.1..0.9", ["0.1", "0.5", "0.9"]),
        (RATE, "0.1..0.9:log", ["0.1", "0.3", "0.9"]),
        (RATE, "1..101:linear", ["1", "51", "101"]),
        (RATE, "0.9991..0.9993", ["0.9991", "0.9992", "0.9993"]),
        (BATCH, "16..256", ["16", "64", "256"]),
        (BATCH, "1..2", ["1", "2"]),
    ],
)
def test_a_range_is_divided_on_its_scale(flag, text, values):
    assert parse_range(flag, text).spaced(3) == values


@pytest.mark.parametrize(
    "text", ["1..", "2..1", "1..1", "0..8:log", "1..2.5", "1..1e999", "1..2:x"]
)
def test_a_wrong_range_is_refused(text):
    with pytest.raises(InputError, match="--batch_size is"):
        parse_range(BATCH, text)


@pytest.mark.parametrize(
    ("parallel", "groups"),
    [(None, list("abcde")), (1, ["a,b,c,d,e"]), (2, ["a,b", "c,d"]), (6, list("abcdea"))],
)
def test_hosts_are_shared_out_in_equal_groups(parallel, groups):
    assert [place.hosts for place in share_out(list("abcde"), parallel, {})] == groups


@cache
def closest(method, seed):
    """How near 20 trials come to the optimum. A rate above 1 fails."""
    space = [parse_range(RATE, "1e-6..100"), Dimension("optimizer", ["a", "b"])]
    search = Search(Path(), method, "loss", space, {}, commands=[])
    distances = []
    for number in range(1, 21):
        point = next(proposals(search, seed, 5))
        distances.append(abs(math.log10(float(point["lr"]) / 0.01)) + (point["optimizer"] == "a"))
        score = Evaluation(1, distances[-1], 0) if float(point["lr"]) <= 1 else None
        status = COMPLETED if score else FAILED
        search.trials.append(Trial(number, point, list(point), "", status, score=score))
    return min(distances)


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
@pytest.mark.parametrize("method", ["tpe", "bayesian"])
def test_a_method_with_a_model_comes_nearer_than_chance(method):
    ours, chance = (mean(closest(name, seed) for seed in range(6)) for name in (method, "random"))
    assert ours < chance / 2
