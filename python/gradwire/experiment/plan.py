"""From a request to its runs, each checked before the first one starts."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from gradwire.errors import InputError
from gradwire.experiment import first_format, program
from gradwire.experiment.console import printable, say_once
from gradwire.experiment.inputs import Fingerprints, Sources, sources_of_job
from gradwire.experiment.program import Values
from gradwire.experiment.request import TOTAL_BATCH_SIZE, Request, whole_number

MOST_RUNS = 1000

# Opening the data takes a moment, so it is done once for the jobs that agree on these.
DATA_SETTINGS = (
    "model",
    "data",
    "test_data",
    "classes",
    "image_size",
    "init_weights",
    "label",
    "drop_columns",
    "categorical",
    "numeric",
    "encoding",
    "feature_scaling",
    "channel_order",
    "value_type",
    "skip_bad",
)

# Turns one combination of the user's flags into those of its run.
Adjust = Callable[[Values], Values]


@dataclass
class Trial:
    """One run of one setting. Its fields are what experiment.json keeps."""

    values: dict[str, str]  # of the swept flags
    repeat: int  # from 0
    flags: dict[str, str]  # for `gradwire train` or `gradwire run`
    job: dict[str, str]  # as resolved, which identifies the run; empty if the flags are refused
    error: str = ""  # why they are, or why the last attempt failed
    folder: str = ""  # the last attempt's, within the experiment's; empty before the first
    inputs: Fingerprints = field(default_factory=dict)  # as that attempt found them
    sources: Sources = field(default_factory=dict)  # of a built-in job's inputs; not kept

    @property
    def setting(self) -> str:
        return describe(self.values) or "the job"

    @property
    def label(self) -> str:
        seed = f"seed {self.flags['seed']}"
        return f"{self.setting}, {seed}" if self.values else seed


@dataclass
class _Setting:
    combinations: list[dict[str, str]]  # those that come to this one job
    flags: Values
    job: dict[str, str] = field(default_factory=dict)
    refusal: str = ""
    left_out: dict[str, str] = field(default_factory=dict)  # flags that its job would ignore
    sources: Sources = field(default_factory=dict)

    @property
    def values(self) -> dict[str, str]:
        """Without those that the job ignores, as single mode does --workers."""
        first, *others = self.combinations
        return {
            k: v
            for k, v in first.items()
            if k not in self.left_out and all(other[k] == v for other in others)
        }


class DataOpener:
    """Opens the data once for the jobs that agree on some settings."""

    def __init__(self, settings: Sequence[str]) -> None:
        self._settings = settings
        self._opened: dict[tuple[str | None, ...], program.Data | InputError] = {}

    def sources(self, flags: Values, job: Values) -> Sources:
        """Raises an InputError unless the data opens and fits the model."""
        key = tuple(map(job.get, self._settings))
        if key not in self._opened:
            try:
                self._opened[key] = program.open_data(flags)
            except InputError as refusal:
                self._opened[key] = refusal
        if isinstance(data := self._opened[key], InputError):
            raise data
        for note in data.notes:
            say_once(note)
        return sources_of_job(flags, job, data)


def describe(values: Values) -> str:
    """As in "async, batch_size 10". A mode speaks for itself."""
    return ", ".join(
        value if name == "mode" else f"{program.bare(name)} {value or 'none'}"
        for name, value in values.items()
    )


def swept_flags(request: Request) -> list[str]:
    """A list of seeds makes repeats, not settings."""
    return [name for name in request.lists if name != "seed"]


def plan(
    request: Request, default_repeat: int, adjust: Adjust, *, first_defaults: bool
) -> list[Trial]:
    """Raises an InputError for a value that no run can take. Other refusals are only noted."""
    swept = swept_flags(request)
    lists = [request.lists[name] for name in swept]
    seeds = request.lists.get("seed")
    if seeds and request.repeat is not None:
        raise InputError("a list of seeds and --repeat both choose the seeds; give one of them")
    repeats = len(seeds) if seeds else request.repeat or default_repeat
    if (runs := math.prod(map(len, lists)) * repeats) > MOST_RUNS:
        raise InputError(
            f"these lists make {runs:,} runs, and the limit is {MOST_RUNS:,}; shorten them or "
            "lower --repeat"
        )

    combinations = [dict(zip(swept, each, strict=True)) for each in itertools.product(*lists)]
    adjustments = [adjust, first_format.with_first_defaults] if first_defaults else [adjust]
    resolved = [_resolve(each, request.fixed, adjustments) for each in combinations]
    _require_every_value_to_be_used(resolved)
    settings = _merge_equal(resolved)
    _open_data(settings)
    _require_every_value_to_run(request, settings)
    chosen = _seeds(seeds, repeats, settings)
    return [
        Trial(
            values=setting.values,
            repeat=repeat,
            flags={**setting.flags, "seed": seed},
            job=setting.job and {**setting.job, "seed": seed},
            error=setting.refusal,
            sources=setting.sources,
        )
        for setting in settings
        for repeat, seed in enumerate(chosen)
    ]


def _resolve(combination: dict[str, str], fixed: Values, adjustments: Sequence[Adjust]) -> _Setting:
    flags = {**fixed, **combination}
    total = flags.pop(TOTAL_BATCH_SIZE, None)
    setting = _Setting([combination], flags)
    try:
        try:
            _complete(setting, adjustments, total)
        except InputError:
            setting.left_out = {name: flags[name] for name in program.unused(flags)}
            if not setting.left_out:
                raise
            setting.flags = {k: v for k, v in flags.items() if k not in setting.left_out}
            _complete(setting, adjustments, total)
    except InputError as refusal:
        setting.refusal = str(refusal)
    return setting


def _complete(setting: _Setting, adjustments: Sequence[Adjust], total: str | None) -> None:
    for adjust in adjustments:
        setting.flags = adjust(setting.flags)
    if total is not None:
        setting.flags = {**setting.flags, "batch_size": _batch_size(total, setting.flags)}
    setting.job = program.resolve(setting.flags)


def _require_every_value_to_be_used(settings: Sequence[_Setting]) -> None:
    """Raises what `gradwire train` says of a value that is left out of every run."""
    used = {item for setting in settings for item in setting.flags.items()}
    for setting in settings:
        if idle := {k: v for k, v in setting.left_out.items() if (k, v) not in used}:
            program.resolve({**setting.flags, **idle})


def _batch_size(total: str, flags: Values) -> str:
    job = program.resolve(flags)
    slots = int(job["workers" if program.COMMAND in job else "slots"])
    batch_size, rest = divmod(whole_number(TOTAL_BATCH_SIZE, total, least=1), slots)
    if rest:
        raise InputError(
            f"--total_batch_size {total} does not divide among {slots} slots; choose a multiple "
            "of every worker count"
        )
    return str(batch_size)


def _merge_equal(settings: Sequence[_Setting]) -> list[_Setting]:
    distinct: dict[object, _Setting] = {}
    for setting in settings:
        # Any optimizer takes a momentum of 0, which is the same as having it left out.
        job = frozenset(setting.job.items())
        if program.COMMAND not in setting.job:
            job -= {("momentum", "0")}
        first = distinct.setdefault(job or id(setting), setting)
        if first is not setting:
            first.combinations += setting.combinations
    return list(distinct.values())


def _open_data(settings: Sequence[_Setting]) -> None:
    opener = DataOpener(DATA_SETTINGS)
    for setting in settings:
        if setting.job and program.COMMAND not in setting.job:
            try:
                setting.sources = opener.sources(setting.flags, setting.job)
            except InputError as refusal:
                setting.job, setting.refusal = {}, str(refusal)


def _require_every_value_to_run(request: Request, settings: Sequence[_Setting]) -> None:
    if not any(setting.job for setting in settings):
        raise InputError(settings[0].refusal)
    for name in swept_flags(request):
        for value in request.lists[name]:
            takers = [s for s in settings if any(each[name] == value for each in s.combinations)]
            takers = [s for s in takers if name not in s.left_out] or takers
            if not any(setting.job for setting in takers):
                shown = printable(value) or "''"
                raise InputError(f"no run can take --{name} {shown}: {takers[0].refusal}")


def _seeds(given: list[str] | None, repeats: int, settings: Sequence[_Setting]) -> list[str]:
    accepted = next(setting for setting in settings if setting.job)
    first = int(accepted.job["seed"])
    seeds = [whole_number("seed", seed, least=0) for seed in given or ()]
    seeds = seeds or [first + repeat for repeat in range(repeats)]
    program.resolve({**accepted.flags, "seed": str(max(seeds))})
    return [str(seed) for seed in seeds]
