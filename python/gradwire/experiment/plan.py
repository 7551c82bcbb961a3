"""Turns a request into its runs, and checks each before the first one starts."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from gradwire import program
from gradwire.console import printable
from gradwire.errors import InputError
from gradwire.experiment import first_format
from gradwire.experiment.inputs import Fingerprints
from gradwire.experiment.jobs import Adjust, Job, JobChecker, Sources
from gradwire.experiment.request import TOTAL_BATCH_SIZE, Request, whole_number
from gradwire.program import Values

MOST_RUNS = 1000


@dataclass
class Trial:
    """One run of one setting. Its fields are what experiment.json keeps."""

    values: dict[str, str]  # of the swept flags
    repeat: int  # from 0
    flags: dict[str, str]  # for `gradwire train` or `gradwire run`
    job: dict[str, str]  # as resolved, which identifies the run; empty if the flags are refused
    error: str = ""  # why the flags are refused, or why the last attempt failed
    folder: str = ""  # of its last attempt, relative to the experiment's; empty before the first
    inputs: Fingerprints = field(default_factory=dict)  # as that attempt found them
    sources: Sources = field(default_factory=dict)  # a built-in job's input files; not stored

    @property
    def setting(self) -> str:
        return describe(self.values) or "the job"

    def as_job(self) -> Job:
        return Job(self.flags, self.job, sources=self.sources)

    @property
    def label(self) -> str:
        seed = f"seed {self.flags['seed']}"
        return f"{self.setting}, {seed}" if self.values else seed


@dataclass
class _Setting:
    combinations: list[dict[str, str]]  # the combinations that resolve to this same job
    job: Job

    @property
    def values(self) -> dict[str, str]:
        """The swept values that affect the job. Single mode, for example, ignores --workers."""
        first, *others = self.combinations
        return {
            k: v
            for k, v in first.items()
            if k not in self.job.unused and all(other[k] == v for other in others)
        }


def describe(values: Values) -> str:
    """As in "async, batch_size 10": a mode is shown without its flag's name."""
    return ", ".join(
        value if name == "mode" else f"{program.bare(name)} {value or 'none'}"
        for name, value in values.items()
    )


def swept_flags(request: Request) -> list[str]:
    """The flags with lists, except --seed, whose list makes repeats and not settings."""
    return [name for name in request.lists if name != "seed"]


def plan(
    request: Request, default_repeat: int, adjust: Adjust, *, first_defaults: bool
) -> list[Trial]:
    """Raises an InputError for a value that no run can take. Other refusals fail their trials."""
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
    adjusts = [adjust, first_format.with_first_defaults] if first_defaults else [adjust]
    checker = JobChecker()
    resolved = [_Setting([c], _check(checker, request.fixed | c, adjusts)) for c in combinations]
    _require_every_value_to_be_used(request, resolved)
    settings = _merge_equal(resolved)
    _require_every_value_to_run(request, settings)
    chosen = _seeds(seeds, repeats, settings)
    return [
        Trial(
            values=setting.values,
            repeat=repeat,
            flags={**setting.job.flags, "seed": seed},
            job=setting.job.settings and {**setting.job.settings, "seed": seed},
            error=setting.job.refusal,
            sources=setting.job.sources,
        )
        for setting in settings
        for repeat, seed in enumerate(chosen)
    ]


def _check(checker: JobChecker, flags: dict[str, str], adjustments: Sequence[Adjust]) -> Job:
    """If the flags are refused, tries again without those that the job would ignore."""
    if (total := flags.pop(TOTAL_BATCH_SIZE, None)) is not None:
        adjustments = [*adjustments, partial(_with_batch_size, total)]
    job = checker.check(flags, (), adjustments)
    try:
        unused = program.unused(flags) if job.refusal else []
    except InputError as refusal:
        return Job(flags, refusal=str(refusal))
    return checker.check(flags, unused, adjustments) if unused else job


def _require_every_value_to_be_used(request: Request, settings: Sequence[_Setting]) -> None:
    """Raises what `gradwire train` says of a value that is left out of every run."""
    used = {item for setting in settings for item in setting.job.flags.items()}
    for setting in settings:
        given = (request.fixed | setting.combinations[0]).items()
        if idle := {k: v for k, v in given if k in setting.job.unused and (k, v) not in used}:
            program.resolve(setting.job.flags | idle)


def _with_batch_size(total: str, flags: Values) -> Values:
    job = program.resolve(flags)
    slots = int(job["workers" if program.COMMAND in job else "slots"])
    batch_size, rest = divmod(whole_number(TOTAL_BATCH_SIZE, total, least=1), slots)
    if rest:
        raise InputError(
            f"--total_batch_size {total} does not divide among {slots} slots; choose a multiple "
            "of every worker count"
        )
    return {**flags, "batch_size": str(batch_size)}


def _merge_equal(settings: Sequence[_Setting]) -> list[_Setting]:
    distinct: dict[object, _Setting] = {}
    for setting in settings:
        # Any optimizer takes a momentum of 0, which is the same as having it left out.
        job = frozenset(setting.job.settings.items())
        if program.COMMAND not in setting.job.settings:
            job -= {("momentum", "0")}
        first = distinct.setdefault(job or id(setting), setting)
        if first is not setting:
            first.combinations += setting.combinations
    return list(distinct.values())


def _require_every_value_to_run(request: Request, settings: Sequence[_Setting]) -> None:
    if not any(setting.job.settings for setting in settings):
        raise InputError(settings[0].job.refusal)
    for name in swept_flags(request):
        for value in request.lists[name]:
            takers = [s for s in settings if any(each[name] == value for each in s.combinations)]
            takers = [s for s in takers if name not in s.job.unused] or takers
            if not any(setting.job.settings for setting in takers):
                shown = printable(value) or "''"
                raise InputError(f"no run can take --{name} {shown}: {takers[0].job.refusal}")


def _seeds(given: list[str] | None, repeats: int, settings: Sequence[_Setting]) -> list[str]:
    accepted = next(setting.job for setting in settings if setting.job.settings)
    first = int(accepted.settings["seed"])
    seeds = [whole_number("seed", seed, least=0) for seed in given or ()]
    seeds = seeds or [first + repeat for repeat in range(repeats)]
    program.resolve({**accepted.flags, "seed": str(max(seeds))})
    return [str(seed) for seed in seeds]
