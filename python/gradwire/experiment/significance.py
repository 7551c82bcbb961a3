"""Whether two sets of repeats differ by more than their noise."""

import math
import statistics
from collections.abc import Sequence

LEVEL = 0.05


def p_value(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Welch's t-test, two-sided. None unless each side has two values."""
    if min(len(first), len(second)) < 2:
        return None
    gap = abs(statistics.mean(first) - statistics.mean(second))
    a, b = (statistics.variance(side) / len(side) for side in (first, second))
    if a + b == 0:
        return 0.0 if gap else 1.0
    freedom = (a + b) ** 2 / (a**2 / (len(first) - 1) + b**2 / (len(second) - 1))
    return _both_tails(gap / math.sqrt(a + b), freedom)


def _both_tails(t: float, freedom: float) -> float:
    """With t = sqrt(freedom) tan(x), Student's density is proportional to cos(x)^(freedom - 1)."""

    def area_beyond(start: float, strips: int = 2000) -> float:
        width = (math.pi / 2 - start) / strips
        middles = (start + (strip + 0.5) * width for strip in range(strips))
        return width * sum(math.pow(math.cos(x), freedom - 1) for x in middles)

    return area_beyond(math.atan(t / math.sqrt(freedom))) / area_beyond(0)
