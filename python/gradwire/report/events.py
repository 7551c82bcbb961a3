"""Chooses which of the runs' events a page shows, whatever their kinds."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from gradwire.report.answer import diagnosis_name
from gradwire.run import Record, Run, text

T = TypeVar("T")


def notable(run: Run) -> list[Record]:
    return [event for event in run.events if text(event, "kind") not in ("start", "end")]


def kind_of(event: Record) -> str:
    diagnosis = text(event, "diagnosis", "kind")
    return diagnosis_name(diagnosis) if diagnosis else text(event, "kind") or "event"


def fair_sample(events: Sequence[T], kind: Callable[[T], str], most: int) -> list[T]:
    """At most `most` events, in order. Common kinds are thinned first, so rare ones stay."""
    places: dict[str, list[int]] = {}
    for place, event in enumerate(events):
        places.setdefault(kind(event), []).append(place)
    kept: list[int] = []
    for done, alike in enumerate(sorted(places.values(), key=len)):
        count = min(len(alike), (most - len(kept)) // (len(places) - done))
        kept += (alike[index * len(alike) // count] for index in range(count))
    return [events[place] for place in sorted(kept)]
