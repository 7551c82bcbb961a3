"""Whether two sets of repeats differ by more than their noise."""

import importlib
import statistics
from collections.abc import Sequence
from functools import cache

from gradwire.errors import JobError, requiring

LEVEL = 0.05


def p_value(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Welch's t-test, two-sided. None if a side has fewer than two values, or SciPy is missing."""
    if min(len(first), len(second)) < 2 or why_untested():
        return None
    from scipy.stats import ttest_ind_from_stats

    a, b = ((statistics.mean(side), statistics.stdev(side), len(side)) for side in (first, second))
    if a[1] == b[1] == 0:  # without any noise the test is undefined
        return float(a[0] == b[0])
    return float(ttest_ind_from_stats(*a, *b, equal_var=False).pvalue)


@cache
def why_untested() -> str:
    """A sentence for the findings if SciPy is missing, since all else can do without it."""
    try:
        with requiring("SciPy", "Telling a difference from noise"):
            importlib.import_module("scipy.stats")
    except JobError as error:
        return f"{error}."
    return ""
