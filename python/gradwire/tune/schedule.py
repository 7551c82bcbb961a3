"""Which trials a search runs, which it stops early, and how it scores them."""

import hashlib
import math
import shlex
import signal
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gradwire import program
from gradwire.errors import Error, InputError, JobError
from gradwire.experiment.jobs import Job
from gradwire.experiment.runner import Attempt, Schedule
from gradwire.run import Run, number
from gradwire.tune import findings, methods, metric, scores
from gradwire.tune.jobs import Jobs
from gradwire.tune.places import Place
from gradwire.tune.request import MOST_TRIALS, Request
from gradwire.tune.search import COMPLETED, FAILED, PRUNED, UNFINISHED, Search, Trial
from gradwire.tune.space import Point
from gradwire.words import duration, listed

_SECONDS_BETWEEN_SAVES = 5


class SearchSchedule(Schedule[Trial]):
    """Proposes trials until --trials or --time is used up, or no new job is left."""

    stop_signal = signal.SIGINT

    def __init__(
        self, search: Search, request: Request, jobs: Jobs, places: Sequence[Place], start: Point
    ) -> None:
        """`start` is the first trial's point, unless it is empty."""
        super().__init__(search, request.progress)
        self._search, self._request, self._jobs = search, request, jobs
        self._places, self._start = places, start
        self._seed = int(jobs.check().settings["seed"])
        self._hyperband = methods.Hyperband(search) if search.method == "hyperband" else None
        self._false_starts: dict[int, list[Trial]] = {}  # by place, the latest ones in a row
        self._bytes_read: dict[str, int] = {}  # of metrics.csv, by the attempt's folder
        self._waiting: list[Trial] = []
        self._exhausted = False
        self._last_saved = time.monotonic()
        self._origin = self._last_saved - search.seconds
        self.places, self.deadline = len(places), self._origin + request.seconds

    def prepare(self) -> None:
        # A trial may have completed just as its search was killed or stopped.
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
        lists = [each.name for each in self._search.space if each.choices]  # only these name files
        self._search.require_same_inputs(
            lambda trial: tuple(map(trial.point.get, lists)), lambda t: self._jobs.at(t.point)
        )

    def next_trial(self, place: int) -> tuple[Trial, Job] | None:
        while time.monotonic() < self.deadline:
            trial = self._waiting.pop(0) if self._waiting else self._new_trial()
            if not trial:
                break
            job = self._jobs.at(trial.point)
            try:
                return trial, replace(job, flags=self._flags(trial, job, self._places[place]))
            except InputError as refusal:
                trial.error, trial.status = str(refusal), FAILED
                self._record(trial)
        return None

    def status(self, running: Sequence[Attempt[Trial]]) -> str:
        numbers = listed([str(attempt.trial.number) for attempt in running])
        return f"{duration(time.monotonic() - self._origin)}: running trial {numbers}"

    def should_stop(self, attempt: Attempt[Trial]) -> bool:
        if time.monotonic() - self._last_saved > _SECONDS_BETWEEN_SAVES:
            self._save()  # so that the time that a killed search has used still counts
        trial = attempt.trial
        size = self._metrics_size(trial) if self._hyperband else 0
        if size != self._bytes_read.get(trial.folder, 0):
            self._bytes_read[trial.folder] = size
            self._judge(trial)
        return trial.status == PRUNED

    def on_end(self, attempt: Attempt[Trial], failure: Error | None) -> None:
        attempt.trial.seconds = round(time.monotonic() - attempt.began, 3)
        self._conclude(attempt.trial, failure)
        self._end_if_hopeless(attempt.place, attempt.trial, failure)

    def on_exit(self, stopped: Sequence[Attempt[Trial]]) -> None:
        for attempt in stopped:
            attempt.trial.steps = int(max(0, number(self._run_of(attempt.trial).summary, "steps")))
            attempt.trial.seconds = round(time.monotonic() - attempt.began, 3)
        self._save()

    def _new_trial(self) -> Trial | None:
        trials = self._search.trials
        if self._exhausted or len(trials) >= (self._request.trials or MOST_TRIALS):
            return None
        points = {frozenset(trial.point.items()) for trial in trials}
        digests = {trial.job for trial in trials}
        proposals = methods.proposals(self._search, self._seed, self._request.grid_points)
        for point in [self._start] if self._start and not trials else proposals:
            if frozenset(point.items()) in points:
                continue
            job = self._jobs.at(point)
            if (digest := _digest(job)) not in digests:
                trials.append(Trial(len(trials) + 1, point, _used(point, job), digest))
                return trials[-1]
        self._exhausted = True
        return None

    def _flags(self, trial: Trial, job: Job, place: Place) -> dict[str, str]:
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
        return {**job.flags, **extra, **place.flags}

    def _judge(self, trial: Trial) -> None:
        """Shows Hyperband each new evaluation, so that its verdict does not depend on timing."""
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
            trial.folder = ""  # so that it runs again after the program is fixed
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
                self.say("The program logs its score only once, so no trial can be stopped early")

    def _end_if_hopeless(self, place: int, trial: Trial, failure: Error | None) -> None:
        """Ends the search if no trial can start, as with a lost host or a missing GPU.

        That is so when one error recurs before the first step although every flag has changed.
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
        self.say(f"[{place}] {findings.news(self._search, trial)}")

    def _save(self) -> None:
        self._last_saved = time.monotonic()
        self._search.seconds = round(self._last_saved - self._origin, 3)
        self._search.save()

    def _run_of(self, trial: Trial) -> Run:
        return Run(self._search.path / trial.folder)

    def _metrics_of(self, trial: Trial) -> Path:
        return self._search.path / trial.folder / "metrics.csv"

    def _metrics_size(self, trial: Trial) -> int:
        try:
            return self._metrics_of(trial).stat().st_size
        except OSError:
            return 0


def _cause(trial: Trial) -> str:
    """The trial's error without the path of its log, which differs from trial to trial."""
    return trial.error.replace(trial.folder, "")


def _used(point: Point, job: Job) -> list[str]:
    """The point's flags that affect the job. Single mode, for example, ignores --workers."""
    return [
        name
        for name, value in point.items()
        if name not in job.unused and (name in job.settings or not value or job.refusal)
    ]


def _digest(job: Job) -> str:
    settings = sorted((job.settings or job.flags).items())
    return hashlib.sha256(ascii(settings).encode()).hexdigest()[:16]
