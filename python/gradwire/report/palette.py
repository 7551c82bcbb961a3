"""One look for each group of runs, in every figure and table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from gradwire.report.content import Entry
from gradwire.report.results import completed, mean, result
from gradwire.run import Run

# Okabe and Ito's colours without yellow, then Paul Tol's. No twelve colours are distinct to every
# eye, so each also has its own marker.
_COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#332288",
    "#882255",
    "#999933",
    "#117733",
    "#AA4499",
    "#44AA99",
)
_MARKERS = "os^Dv<>pPXh*"
_SPARE_COLOURS = ("#222222", "#A6761D", "#7B5EA7", "#808080", "#01665E", "#B2182B")
_COLOURED_IN_A_CROWD = 6


@dataclass(frozen=True)
class Look:
    colour: str
    marker: str


GREY = Look("#C4C8CC", "")


def spare_look(index: int) -> Look:
    """The look of a series that belongs to no group, in a colour that no group uses."""
    return Look(_SPARE_COLOURS[index % len(_SPARE_COLOURS)], _MARKERS[index % len(_MARKERS)])


class Palette:
    """Colours every group, or, if there are too many to tell apart, a few that span the results."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.groups: dict[str, list[Run]] = {}
        for entry in entries:
            self.groups.setdefault(entry.group, []).append(entry.run)
        chosen = list(self.groups)
        if len(chosen) > len(_COLOURS):
            ranked = sorted(chosen, key=self._accuracy)
            stride = (len(ranked) - 1) / (_COLOURED_IN_A_CROWD - 1)
            spread = {ranked[round(i * stride)] for i in range(_COLOURED_IN_A_CROWD)}
            chosen = [group for group in chosen if group in spread]
        self.looks = {group: Look(_COLOURS[i], _MARKERS[i]) for i, group in enumerate(chosen)}
        self.runs = [entry.run for entry in entries]
        self.grey_groups = [group for group in self.groups if group not in self.looks]

    def look_of(self, group: str) -> Look:
        return self.looks.get(group, GREY)

    def _accuracy(self, group: str) -> float:
        accuracy = mean(result(run, "test_accuracy") for run in completed(self.groups[group]))
        return -1 if math.isnan(accuracy) else accuracy
