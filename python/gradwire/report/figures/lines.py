"""Draws a run's values along an axis, however many there are, and marks its events."""

from collections.abc import Iterable, Sequence
from itertools import cycle, pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from gradwire.report.events import fair_sample, kind_of
from gradwire.report.figures.sheet import Sheet
from gradwire.report.palette import GREY, Look
from gradwire.run import Record

Values = NDArray[np.float64]

MOST_POINTS = 600
THINNED = "Long series show a running mean, and behind it the extremes of every stretch."
_LARGEST = 1e100  # matplotlib's scales overflow near the end of the floats
_MOST_MARKS = 20
_MOST_PIECES = 20
_MARK_SHAPES = "vdX*sP^hp<>o"


def drawable_pieces(
    x: Sequence[float], y: Sequence[float] | Values, breaks: NDArray[np.bool_]
) -> list[tuple[Values, Values]]:
    """The pairs in which both are finite, cut after each row that `breaks` flags. None is empty."""
    xs, ys = np.asarray(x, dtype=np.float64), np.asarray(y, dtype=np.float64)
    known = (np.abs(xs) < _LARGEST) & (np.abs(ys) < _LARGEST)
    cuts = np.flatnonzero(breaks)[:_MOST_PIECES] + 1
    pieces = zip(*(np.split(each, cuts) for each in (xs, ys, known)), strict=True)
    return [(xs[kept], ys[kept]) for xs, ys, kept in pieces if kept.any()]


def extremes(x: Values, y: Values, stretches: int) -> tuple[Values, Values]:
    """The ends, and the lowest and highest point of each stretch: no spike is lost."""
    if len(y) <= 2 * stretches:
        return x, y
    kept = {0, len(y) - 1}
    edges = np.linspace(0, len(y), stretches + 1, dtype=int)
    for start, end in pairwise(edges):
        kept |= {start + y[start:end].argmin(), start + y[start:end].argmax()}
    return x[sorted(kept)], y[sorted(kept)]


def draw_line(axes: Axes, x: Values, y: Values, look: Look, *, width: float = 1.5) -> None:
    if look == GREY:
        marker = "." if len(x) == 1 else ""
        axes.plot(*extremes(x, y, 100), color=look.colour, lw=0.7, marker=marker, zorder=1)
        return
    if len(x) > MOST_POINTS:
        axes.plot(*extremes(x, y, MOST_POINTS // 2), color=look.colour, lw=0.6, alpha=0.4, zorder=1)
        x, y = (np.array([part.mean() for part in np.array_split(v, 200)]) for v in (x, y))
    every = 1 if len(x) <= 25 else len(x) // 8
    axes.plot(x, y, color=look.colour, lw=width, marker=look.marker, markevery=every, ms=2 + width)


def mark_events(
    sheet: Sheet, panels: Iterable[Axes], marks: Sequence[tuple[float, Record, Look]]
) -> None:
    """A dotted line at each position, topped by a shape that the legend explains."""
    marks = [mark for mark in marks if abs(mark[0]) < _LARGEST]
    shown = fair_sample(marks, lambda mark: kind_of(mark[1]), _MOST_MARKS)
    kinds = dict.fromkeys(kind_of(event) for _, event, _ in shown)
    shapes = dict(zip(kinds, cycle(_MARK_SHAPES)))
    for axes in panels:
        for position, event, look in shown:
            kind = kind_of(event)
            top = {"marker": shapes[kind], "markevery": [1], "markersize": 6, "clip_on": False}
            axes.axvline(position, color=look.colour, ls=":", lw=1).set(**top)
            key = Line2D([], [], color="#333333", ls="", marker=shapes[kind], ms=6)
            sheet.add_key(f"event: {kind}", key)
    if len(shown) < len(marks):
        sheet.caption.append(f"Only {len(shown)} of {len(marks):,} events are marked.")
