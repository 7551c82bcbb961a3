"""What a search selects on, as --metric spells it and search.json keeps it."""

import re

from gradwire.console import printable
from gradwire.errors import InputError

ACCURACY, LOSS = "accuracy", "loss"  # on the validation split
# A program's default, until it logs one of those two. Other metrics are NAME:min or NAME:max.
EITHER = "either"

_TEST = re.compile(r"(?<![a-z])test|(?<=[a-z])Test|(?<![A-Za-z])T(est|EST)")


def parse(given: str | None, *, of_program: bool) -> str:
    if given is None:
        return EITHER if of_program else ACCURACY
    if (short := given.removeprefix("validation_")) in (ACCURACY, LOSS):
        return short
    refusal = f"--metric is '{printable(given)}'"
    if not of_program:
        raise InputError(f"{refusal}; it must be accuracy or loss")
    if is_test(given):
        raise InputError(
            f"{refusal}, but a score that has chosen the settings no longer tests them; select on "
            "validation data"
        )
    if re.fullmatch(r".+:(min|max)", given):
        return given
    if given.endswith((ACCURACY, LOSS)):
        return f"{given}:{'min' if given.endswith(LOSS) else 'max'}"
    raise InputError(f"{refusal}; say whether less or more is better, as in NAME:min or NAME:max")


def is_test(name: str) -> bool:
    """Whether it names a test score, as test_f1 and f1Test do and latest_f1 does not."""
    return bool(_TEST.search(name))


def is_own(metric: str) -> bool:
    return ":" in metric


def column(metric: str) -> str:
    """The metric's column in metrics.csv."""
    if is_own(metric):
        name = metric.rpartition(":")[0]
        return "train_loss" if name == LOSS else name
    return "validation_accuracy or validation_loss" if metric == EITHER else f"validation_{metric}"


def sign(metric: str) -> int:
    """1 if a higher score is better, and otherwise -1."""
    return -1 if metric == LOSS or metric.endswith(":min") else 1
