"""The flags that a search varies, and the values that each may take."""

import itertools
import math
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from gradwire.console import printable
from gradwire.errors import InputError
from gradwire.program import SET, Flag

# A value for each dimension, spelled as on a command line.
Point = dict[str, str]

_NUMBER = r"[-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?"
_RANGE = re.compile(rf"\s*({_NUMBER})\s*\.\.\s*({_NUMBER})(?::(log|linear))?\s*", re.ASCII)
_LARGEST = 1e15  # whole numbers are exact up to here


@dataclass(frozen=True)
class Dimension:
    """A flag with its list of `choices`, or else with a range that includes both ends."""

    name: str
    choices: list[str] = field(default_factory=list)
    low: float = 0
    high: float = 0
    log: bool = False
    whole: bool = False

    def __str__(self) -> str:
        if self.choices:
            return ",".join(choice or "none" for choice in self.choices)
        return f"{self.low:.15g}..{self.high:.15g}:{'log' if self.log else 'linear'}"

    @property
    def extremes(self) -> list[str]:
        """Every choice, or both ends."""
        return self.choices or [f"{self.low:.15g}", f"{self.high:.15g}"]

    def spell(self, number: float) -> str:
        """The number as a flag's value: three digits, and more in a narrow range."""
        narrowness = max(abs(self.low), abs(self.high)) / (self.high - self.low)
        digits = 3 + max(0, round(math.log10(narrowness)))
        rounded = round(number) if self.whole else float(f"{number:.{digits}g}")
        return f"{min(max(rounded, self.low), self.high):.15g}"

    def share_of(self, number: float) -> float:
        """The number's position in the range, from 0 to 1 on the range's scale."""
        if self.log:
            return math.log(number / self.low) / math.log(self.high / self.low)
        return (number - self.low) / (self.high - self.low)

    def at(self, share: float) -> str:
        if self.log:
            return self.spell(self.low * (self.high / self.low) ** share)
        return self.spell(self.low + share * (self.high - self.low))

    def spaced(self, count: int) -> list[str]:
        """Every choice, or at most `count` values from end to end."""
        if self.choices:
            return self.choices
        inner = [self.at(index / (count - 1)) for index in range(1, count - 1)]
        return list(dict.fromkeys([self.extremes[0], *inner, self.extremes[1]]))


def suits_log_scale(low: float, high: float) -> bool:
    return 0 < 10 * low < high


def is_range(flag: Flag, value: str) -> bool:
    """Whether the value is a range. Only a numeric flag's can be, as a path may hold two dots."""
    if flag.name.startswith(SET):
        return bool(re.match(rf"\s*{_NUMBER}\s*\.\.", value, re.ASCII))
    return flag.of_job and flag.type not in ("string", "bool") and ".." in value


def parse_range(flag: Flag, value: str) -> Dimension:
    given = f"--{flag.name} is '{printable(value)}'"
    match = _RANGE.fullmatch(value)
    if not match:
        raise InputError(
            f"{given}, which is no range; write LOW..HIGH, and :log or :linear after it to choose "
            "the scale"
        )
    low, high, scale = float(match[1]), float(match[2]), match[3]
    whole = flag.type != "double"
    if flag.name.startswith(SET):  # a --set has no type, so its spelling decides
        whole = not re.search("[.eE]", match[1] + match[2])
    if any(end != 0 and not 1e-100 <= abs(end) < _LARGEST for end in (low, high)):
        raise InputError(f"{given}; each end must be 0, or between 1e-100 and {_LARGEST:g} in size")
    if low >= high:
        raise InputError(f"{given}; a range goes from a lower number to a higher one")
    if whole and not (low.is_integer() and high.is_integer()):
        raise InputError(f"{given}, but it takes whole numbers; give such ends")
    if scale == "log" and low <= 0:
        raise InputError(f"{given}, but a log scale cannot reach 0; begin above it")
    log = scale == "log" if scale else suits_log_scale(low, high)
    return Dimension(flag.name, low=low, high=high, log=log, whole=whole)


def combinations(lists: dict[str, list[str]], most: int, seed: int) -> list[Point]:
    """Every combination in a seeded order, or `most` random ones if there are more."""
    chance = random.Random(seed)
    if math.prod(map(len, lists.values())) > most:
        return [{name: chance.choice(lists[name]) for name in lists} for _ in range(most)]
    points = [dict(zip(lists, each, strict=True)) for each in itertools.product(*lists.values())]
    chance.shuffle(points)
    return points


def grid(space: Sequence[Dimension], points_per_range: int) -> dict[str, list[str]]:
    return {dimension.name: dimension.spaced(points_per_range) for dimension in space}
