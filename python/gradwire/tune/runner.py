"""Runs trials until a budget is spent. One thread polls them all."""

import contextlib
import hashlib
import math
import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gradwire.errors import Error, InputError, JobError
from gradwire.experiment import console, first_format, program
from gradwire.experiment.inputs import Inputs, Reading
from gradwire.run import Run, number
from gradwire.tune import findings, methods, metric, scores
from gradwire.tune.jobs import Job, Jobs
from gradwire.tune.places import Place
from gradwire.tune.request import MOST_TRIALS, Request
from gradwire.tune.search import COMPLETED, FAILED, PRUNED, UNFINISHED, Search, Trial
from gradwire.tune.space import Point

_SECONDS_BETWEEN_POLLS = 0.01
_SECONDS_BETWEEN_SAVES = 5
_SECONDS_BETWEEN_LINES = 20


@dataclass
class _Attempt:
    trial: Trial
    process: program.Training
    reading: Reading
    began: float = field(default_factory=time.monotonic)
    bytes_read: int = 0  # of metrics.csv


class Runner:
    def __init__(
        self, search: Search, request: Request, jobs: Jobs, places: Sequence[Place], start: Point
    ) -> None:
        """`start` is the first trial's point, unless it is empty."""
        self._search, self._request, self._jobs = search, request, jobs
        self._places, self._start = places, start
        self._hyperband = methods.Hyperband(search) if search.method == "hyperband" else None
        self._running: dict[int, _Attempt] = {}  # by place
        self._false_starts: dict[int, list[Trial]] = {}  # the latest ones in a row, by place
        self._waiting: list[Trial] = []
        self._inputs = Inputs(search.path)
        self._exhausted = False
        self._bar = request.progress == "bar" or (
            request.progress == "auto" and console.is_terminal()
        )
        self._origin = time.monotonic() - search.seconds
        self._last_said = self._last_saved = time.monotonic()
        self._status = ""

    def run(self, seed: int) -> None:
        """No job outlives the call, and search.json is up to date however it ends."""
        try:
            self._recover()
            self._require_same_inputs()
            while not self._is_out_of_time():
                for place in range(len(self._places)):
                    if place not in self._running:
                        self._start_next(place, seed)
                if not self._running:
                    break
                time.sleep(_SECONDS_BETWEEN_POLLS)
                self._poll()
                self._show_life()
            if self._is_out_of_time():
                self._poll()
                self._say("The time is up")
        finally:
            self._stop_all()
            self._save()
            if self._bar:
                console.show_status("")

    def _recover(self) -> None:
        """A trial may have completed just as its search was killed or stopped."""
        for trial in self._search.trials:
            if trial.status != UNFINISHED:
                continue
            trial.reopen()
            if trial.folder and self._run_of(trial).status == "completed":
                self._judge(trial)
                self._conclude(trial, None)
            elif trial.number <= (self._request.trials or MOST_TRIALS):
                self._waiting.append(trial)
        self._search.keep_only_best()

    def _scored(self) -> list[Trial]:
        return [trial for trial in self._search.trials if trial.status in (COMPLETED, PRUNED)]

    def _read_inputs(self, trial: Trial) -> Reading:
        """Raises an InputError if they are not those of the other trials."""
        job = self._jobs.at(trial.point)
        others = [*self._scored(), *(attempt.trial for attempt in self._running.values())]
        # A running trial may be writing what its command names.
        busy = {name for attempt in self._running.values() for name in attempt.reading.uncertain}
        earlier = [{k: v for k, v in each.inputs.items() if k not in busy} for each in others]
        return self._inputs.read(job.flags, job.sources, earlier)

    def _require_same_inputs(self) -> None:
        """Trials of format 1 get their fingerprints here."""
        path = self._search.path
        by_choices: dict[tuple[str, ...], Reading] = {}  # no range of numbers names a file
        for trial in self._scored():
            choices = tuple(trial.point[each.name] for each in self._search.space if each.choices)
            if choices not in by_choices:
                job = self._jobs.at(trial.point)
                if job.sources and not trial.inputs:
                    self._search.reading_flags[job.settings["data"]] = (
                        first_format.flags_to_read_as(path / trial.folder, job.flags, path)
                    )
                by_choices[choices] = self._read_inputs(trial)
            trial.inputs = trial.inputs or dict(by_choices[choices].fingerprints)

    def _forget_outputs(self, attempt: _Attempt) -> None:
        self._inputs.forget_outputs(attempt.reading, [each.inputs for each in self._search.trials])

    def _is_out_of_time(self) -> bool:
        return time.monotonic() - self._origin >= self._request.seconds

    def _start_next(self, place: int, seed: int) -> None:
        while not self._is_out_of_time():
            trial = self._waiting.pop(0) if self._waiting else self._new_trial(seed)
            if not trial:
                return
            try:
                flags = self._flags(trial, self._places[place])
            except InputError as refusal:
                trial.error, trial.status = str(refusal), FAILED
                self._record(trial)
                continue
            reading = self._read_inputs(trial)
            trial.inputs = reading.fingerprints
            flags["run_dir"] = str(self._search.begin_attempt(trial))
            self._running[place] = _Attempt(trial, program.Training(flags), reading)
            return

    def _new_trial(self, seed: int) -> Trial | None:
        trials = self._search.trials
        if self._exhausted or len(trials) >= (self._request.trials or MOST_TRIALS):
            return None
        points = {frozenset(trial.point.items()) for trial in trials}
        digests = {trial.job for trial in trials}
        proposals = methods.proposals(self._search, seed, self._request.grid_points)
        for point in [self._start] if self._start and not trials else proposals:
            if frozenset(point.items()) in points:
                continue
            job = self._jobs.at(point)
            if (digest := _digest(job)) not in digests:
                trials.append(Trial(len(trials) + 1, point, _used(point, job), digest))
                return trials[-1]
        self._exhausted = True
        return None

    def _flags(self, trial: Trial, place: Place) -> dict[str, str]:
        job = self._jobs.at(trial.point)
        if job.refusal:
            raise InputError(job.refusal)
        trial.hosts = place.hosts
        if self._search.is_of_program:
            flags = {**job.flags, **place.flags}
            trial.command = shlex.join(["gradwire", "run", *program.to_arguments(flags)])
            return flags
        extra = {}
        if "checkpoint_seconds" not in job.settings:
            extra["checkpoint_every"] = "0"
        if place.cores:
            extra["threads"] = str(max(1, place.cores // int(job.settings.get("workers", 1))))
        if self._hyperband:
            trial.planned_steps = self._jobs.steps_of(job)
            extra["eval_every"] = str(math.ceil(trial.planned_steps / methods.STAGES))
        extra = {name: value for name, value in extra.items() if name not in job.settings}
        # With early stopping, how often a job evaluates decides where it ends.
        matters = "eval_every" if "early_stopping" in job.settings else ""
        trial.added = ["eval_examples", *(name for name in extra if name != matters)]
        reading = self._search.reading_flags.get(job.settings["data"], {})
        return {**reading, **job.flags, **extra, **place.flags}

    def _poll(self) -> None:
        for place, attempt in list(self._running.items()):
            trial, ended = attempt.trial, attempt.process.has_ended()
            if self._hyperband and (size := self._metrics_size(trial)) != attempt.bytes_read:
                attempt.bytes_read = size
                self._judge(trial)
            if trial.status == PRUNED:
                attempt.process.interrupt()
            if ended:
                failure = attempt.process.failure()
                del self._running[place]
                attempt.process.close()
                self._forget_outputs(attempt)
                trial.seconds = round(time.monotonic() - attempt.began, 3)
                self._conclude(trial, failure)
                self._end_if_hopeless(place, trial, failure)

    def _judge(self, trial: Trial) -> None:
        """Goes by the rows alone, so that the verdict is the same however late they are read."""
        if not self._hyperband or trial.status == PRUNED:
            return
        for evaluation in scores.so_far(self._search, self._metrics_of(trial)):
            if trial.curve and evaluation.step <= trial.curve[-1].step:
                continue
            trial.curve.append(evaluation)
            if self._hyperband.is_poor(trial, evaluation):
                trial.score, trial.status = evaluation, PRUNED
                return

    def _conclude(self, trial: Trial, failure: Error | None) -> None:
        search, run = self._search, self._run_of(trial)
        trial.steps = int(max(0, number(run.summary, "steps")))
        trial.logged = scores.others(run)
        if trial.status == PRUNED:
            pass
        elif failure:
            trial.error, trial.status = str(failure), FAILED
        elif score := scores.final(search, run, trial.steps):
            trial.score, trial.status = score, COMPLETED
            self._learn_length(trial)
        elif not search.best and (refusal := scores.never_logged(search, run)):
            trial.folder = ""  # so that it is run again, once the program is put right
            raise refusal
        else:
            trial.error, trial.status = f"the job left no {metric.column(search.metric)}", FAILED
        self._record(trial)

    def _learn_length(self, completed: Trial) -> None:
        """Hyperband can judge a program's trials only once it has seen a whole one."""
        search = self._search
        if self._hyperband and search.is_of_program and not search.evaluations:
            search.evaluations = len(completed.curve)
            self._hyperband = methods.Hyperband(search)
            if search.evaluations == 1:
                self._say("The program logs its score only once, so no trial can be stopped early")

    def _end_if_hopeless(self, place: int, trial: Trial, failure: Error | None) -> None:
        """A lost host or a missing GPU would use up the budget in no time.

        An error that strikes before the first step, and stays while each flag changes, is such.
        """
        streak = self._false_starts.pop(place, [])
        began = trial.steps if self._search.is_of_program else self._metrics_size(trial)
        if trial.status != FAILED or began:
            return
        alike = [each for each in streak if _cause(each) == _cause(trial)]
        streak = self._false_starts[place] = [*alike, trial]
        if all(len({each.point[name] for each in streak}) > 1 for name in trial.point):
            for each in streak:
                each.reopen()
            where = f" on {trial.hosts}" if trial.hosts else ""
            kind = InputError if isinstance(failure, InputError) else JobError
            raise kind(f"no trial can start{where}: {failure}")

    def _record(self, trial: Trial) -> None:
        self._save()
        self._search.keep_only_best()
        findings.write_results(self._search)
        place = f"{trial.number}/{self._request.trials}" if self._request.trials else trial.number
        self._say(f"[{place}] {findings.news(self._search, trial)}")

    def _stop_all(self) -> None:
        with contextlib.ExitStack() as cleanup:
            for attempt in self._running.values():
                cleanup.callback(attempt.process.close)
                attempt.process.interrupt()
            while not all([attempt.process.has_ended() for attempt in self._running.values()]):  # noqa: C419
                time.sleep(_SECONDS_BETWEEN_POLLS)
        for attempt in self._running.values():
            self._forget_outputs(attempt)
            trial = attempt.trial
            trial.steps = int(max(0, number(self._run_of(trial).summary, "steps")))
            trial.seconds = round(time.monotonic() - attempt.began, 3)

    def _save(self) -> None:
        self._last_saved = time.monotonic()
        self._search.seconds = round(self._last_saved - self._origin, 3)
        self._search.save()

    def _show_life(self) -> None:
        now = time.monotonic()
        if now - self._last_saved > _SECONDS_BETWEEN_SAVES:
            self._save()  # so that a kill gives no time back
        numbers = console.listed([str(each.trial.number) for each in self._running.values()])
        status = f"{console.duration(now - self._origin)}: running trial {numbers}"
        if numbers and self._bar and status != self._status:
            self._status = status
            console.show_status(status)
        elif numbers and not self._bar and now - self._last_said > _SECONDS_BETWEEN_LINES:
            self._say(status)

    def _say(self, line: str) -> None:
        self._last_said = time.monotonic()
        if self._bar:
            console.show_status("")
        if self._request.progress != "none":
            console.say(line)

    def _run_of(self, trial: Trial) -> Run:
        return Run.load(self._search.path / trial.folder)

    def _metrics_of(self, trial: Trial) -> Path:
        return self._search.path / trial.folder / "metrics.csv"

    def _metrics_size(self, trial: Trial) -> int:
        try:
            return self._metrics_of(trial).stat().st_size
        except OSError:
            return 0


def _cause(trial: Trial) -> str:
    """A program's error names its log, which differs from trial to trial."""
    return trial.error.replace(trial.folder, "")


def _used(point: Point, job: Job) -> list[str]:
    """Without what the optimizer ignores, or the mode, as single mode does --workers."""
    return [
        name
        for name, value in point.items()
        if name not in job.unused and (name in job.settings or not value or job.refusal)
    ]


def _digest(job: Job) -> str:
    settings = sorted((job.settings or job.flags).items())
    return hashlib.sha256(ascii(settings).encode()).hexdigest()[:16]
