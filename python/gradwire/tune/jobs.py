"""Turns a point of the space into a job, and refuses a search that holds a mistake."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from gradwire.errors import InputError
from gradwire.experiment import first_format, program
from gradwire.experiment.console import printable
from gradwire.experiment.inputs import Sources
from gradwire.experiment.plan import DATA_SETTINGS, Adjust, DataOpener
from gradwire.experiment.program import Values
from gradwire.tune.space import Dimension, Point, combinations

DEFAULT_VALIDATION_SHARE = "0.1"
RATE_SPAN = 100  # the default range reaches this factor to either side of the default rate

_MOST_PROBES = 200
_SPLIT_SETTINGS = (*DATA_SETTINGS, "crop", "validation_share")
_LENGTH_SETTINGS = (*_SPLIT_SETTINGS, "epochs", "slots", "batch_size")


@dataclass(frozen=True)
class Job:
    flags: dict[str, str]  # for `gradwire train` or `gradwire run`
    settings: dict[str, str] = field(default_factory=dict)  # as resolved; empty if refused
    unused: frozenset[str] = frozenset()  # flags that were left out
    refusal: str = ""
    sources: Sources = field(default_factory=dict)  # of a built-in job's inputs


class Jobs:
    """Asks the program about each point once."""

    def __init__(self, fixed: Values, space: Sequence[Dimension], *, first_defaults: bool) -> None:
        self._fixed, self._space, self._first_defaults = fixed, space, first_defaults
        self._jobs: dict[frozenset[tuple[str, str]], Job] = {}
        self._opener = DataOpener(_SPLIT_SETTINGS)
        self._lengths: dict[tuple[str | None, ...], int] = {}

    def at(self, point: Point) -> Job:
        key = frozenset(point.items())
        if key not in self._jobs:
            self._jobs[key] = self._resolve({**self._fixed, **point})
        return self._jobs[key]

    def steps_of(self, job: Job) -> int:
        if "steps" in job.settings:
            return int(job.settings["steps"])
        key = tuple(map(job.settings.get, _LENGTH_SETTINGS))
        if key not in self._lengths:
            self._lengths[key] = program.open_data(job.flags).steps
        return self._lengths[key]

    def check(self) -> Job:
        """Returns one job of the search, always the same. Raises an InputError unless each flag,
        each choice and each end of a range is of use to some trial."""
        space = self._space
        corners = combinations({each.name: each.extremes for each in space}, _MOST_PROBES, seed=0)
        first = next((job for job in map(self.at, corners) if job.settings), None)
        if not first:
            raise InputError(self.at(corners[0]).refusal)
        for name, value in self._fixed.items():
            self._require_use(name, value, corners)
        for each in space:
            for value in each.extremes:
                self._require_use(each.name, value, ({**c, each.name: value} for c in corners))
        return first

    def _require_use(self, name: str, value: str, points: Iterable[Point]) -> None:
        tried = []
        for job in map(self.at, points):
            if job.settings and name not in job.unused:
                return
            tried.append(job)
        if refusal := next((job.refusal for job in tried if name not in job.unused), ""):
            shown = printable(value) or "''"
            raise InputError(f"no trial can take --{name} {shown}: {refusal}")
        raise InputError(
            f"no trial's optimizer or schedule uses --{name}; leave it out, or add one that does"
        )

    def _resolve(self, flags: dict[str, str]) -> Job:
        if program.COMMAND in flags:
            return _program_job(flags)
        flags["eval_examples"] = "0"
        unused: frozenset[str] = frozenset()
        try:
            unused = self._unused(flags)
            flags = {name: value for name, value in flags.items() if name not in unused}
            if self._first_defaults:
                flags = dict(first_format.with_first_defaults(flags))
            settings = program.resolve(flags)
            if "validation_share" not in settings:
                flags["validation_share"] = settings["validation_share"] = DEFAULT_VALIDATION_SHARE
            if float(settings["validation_share"]) == 0:
                raise InputError("trials are scored on validation data; raise --validation_share")
            sources = self._opener.sources(flags, settings)
        except InputError as refusal:
            return Job(flags, unused=unused, refusal=str(refusal))
        settings.pop("hosts", None)
        return Job(flags, settings, unused, sources=sources)

    def _unused(self, flags: dict[str, str]) -> frozenset[str]:
        """Every optimizer accepts --momentum 0, which would make two jobs of one."""
        zeros = [each for each in self._space if flags[each.name] in ("0", "0.0")]
        others = {e.name: next(v for v in e.extremes if v != flags[e.name]) for e in zeros}
        if others:
            with contextlib.suppress(InputError):  # which is the fault of the trials that have them
                return frozenset(program.unused(flags | others))
        return frozenset(program.unused(flags))


def _program_job(flags: dict[str, str]) -> Job:
    """A program gets no flag that the user has not given, and holds out its own data."""
    try:
        settings = program.resolve(flags)
    except InputError as refusal:
        return Job(flags, refusal=str(refusal))
    settings.pop("hosts", None)
    return Job(flags, settings)


def rate_search(fixed: Values, *, first_defaults: bool) -> tuple[Dimension, Point, dict[str, str]]:
    """For a command that varies nothing: the rate's range, the first trial and the other flags."""
    others = {name: value for name, value in fixed.items() if name != "lr"}
    adjust: Adjust = first_format.with_first_defaults if first_defaults else dict
    asked = program.resolve(adjust(fixed))
    if "lr" not in asked:
        raise InputError(
            "there is nothing to search; give a range or a list, as in --lr 1e-4..1 or "
            "--set width=32,64"
        )
    start = default = float(asked["lr"])
    if program.COMMAND not in fixed:
        # A given rate changes the default schedule, and the first trial is to be the job as asked.
        others["lr_schedule"] = asked["lr_schedule"]
        default = float(program.resolve(adjust(others))["lr"])
    low, high = (float(f"{rate:.3g}") for rate in (default / RATE_SPAN, default * RATE_SPAN))
    start = float(f"{start:.15g}")
    rates = Dimension("lr", low=min(low, start), high=max(high, start), log=True)
    return rates, {"lr": f"{start:.15g}"}, others
