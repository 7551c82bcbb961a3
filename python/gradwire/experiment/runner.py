"""Starts, watches and stops the jobs of a sweep, a comparison or a search, all on one thread."""

import abc
import contextlib
import math
import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic

from gradwire import console
from gradwire.errors import Error
from gradwire.experiment.folder import Folder, T
from gradwire.experiment.inputs import Reading
from gradwire.experiment.jobs import Job
from gradwire.program import Training

_SECONDS_BETWEEN_POLLS = 0.01
_SECONDS_BETWEEN_REDRAWS = 0.25
_SECONDS_BETWEEN_LINES = 20


@dataclass
class Attempt(Generic[T]):
    """One run of a trial's job."""

    trial: T
    place: int
    process: Training
    reading: Reading
    began: float = field(default_factory=time.monotonic)


class Schedule(abc.ABC, Generic[T]):
    """Chooses the trials for a Runner, and records how they end."""

    places = 1  # how many trials run at once
    deadline = math.inf  # on the clock of time.monotonic()
    stop_signal = signal.SIGTERM

    def __init__(self, folder: Folder[T], progress_style: str) -> None:
        self.folder, self._quiet = folder, progress_style == "none"
        self.has_bar = progress_style == "bar" or (
            progress_style == "auto" and console.is_terminal()
        )
        self.last_said = time.monotonic()

    @abc.abstractmethod
    def prepare(self) -> None:
        """Called once, before the first trial."""

    @abc.abstractmethod
    def next_trial(self, place: int) -> tuple[T, Job] | None:
        """What to run in a free place. The runner ends when all are free and this returns None."""

    @abc.abstractmethod
    def status(self, running: Sequence[Attempt[T]]) -> str:
        """A line for the progress display."""

    @abc.abstractmethod
    def on_end(self, attempt: Attempt[T], failure: Error | None) -> None:
        """Called when a job has ended by itself, or after should_stop()."""

    def should_stop(self, attempt: Attempt[T]) -> bool:
        """Called at every poll of a job, and once more after the job's end."""
        return False

    def on_exit(self, stopped: Sequence[Attempt[T]]) -> None:
        """Called last, however the runner ends, with the jobs that it had to stop."""
        self.folder.save()

    def say(self, line: str) -> None:
        self.last_said = time.monotonic()
        if self.has_bar:
            console.show_status("")
        if not self._quiet:
            console.say(line)


class Runner(Generic[T]):
    def __init__(self, schedule: Schedule[T]) -> None:
        self._schedule, self._folder = schedule, schedule.folder
        self._running: dict[int, Attempt[T]] = {}  # by place
        self._last_drawn = 0.0

    def run(self) -> None:
        """No job outlives this call. A job that hangs is ended by its own --stall_timeout."""
        schedule = self._schedule
        try:
            schedule.prepare()
            while time.monotonic() < schedule.deadline:
                for place in range(schedule.places):
                    if place not in self._running and (chosen := schedule.next_trial(place)):
                        self._start(place, *chosen)
                if not self._running:
                    break
                time.sleep(_SECONDS_BETWEEN_POLLS)
                self._poll()
                self._show_status()
            if time.monotonic() >= schedule.deadline:
                self._poll()
                schedule.say("The time is up")
        finally:
            self._stop_all()

    def _start(self, place: int, trial: T, job: Job) -> None:
        """Raises an InputError if the job's inputs are not those that the other trials had."""
        running = self._running.values()
        # A running trial may be writing a file that its command names, so that is not compared.
        busy = {name for attempt in running for name in attempt.reading.uncertain}
        others = [*self._folder.scored(), *(attempt.trial for attempt in running)]
        earlier = [{k: v for k, v in each.inputs.items() if k not in busy} for each in others]
        reading = self._folder.inputs.read(job.flags, job.sources, earlier)
        trial.inputs = reading.fingerprints
        flags = self._folder.reading_flags.get(job.settings.get("data", ""), {}) | job.flags
        flags["run_dir"] = str(self._folder.begin_attempt(trial))
        self._running[place] = Attempt(trial, place, Training(flags), reading)

    def _poll(self) -> None:
        for attempt in list(self._running.values()):
            ended = attempt.process.has_ended()
            if self._schedule.should_stop(attempt):
                attempt.process.interrupt(self._schedule.stop_signal)
            if ended:
                failure = attempt.process.failure()
                self._close(self._running.pop(attempt.place))
                self._schedule.on_end(attempt, failure)

    def _close(self, attempt: Attempt[T]) -> None:
        attempt.process.close()
        self._folder.inputs.forget_outputs(attempt.reading, [t.inputs for t in self._folder.trials])

    def _stop_all(self) -> None:
        running = list(self._running.values())
        with contextlib.ExitStack() as cleanup:
            if self._schedule.has_bar:
                cleanup.callback(console.show_status, "")
            cleanup.callback(self._schedule.on_exit, running)
            for attempt in running:
                cleanup.callback(self._close, attempt)
                attempt.process.interrupt(self._schedule.stop_signal)
            while [attempt for attempt in running if not attempt.process.has_ended()]:
                time.sleep(_SECONDS_BETWEEN_POLLS)

    def _show_status(self) -> None:
        schedule, running, now = self._schedule, list(self._running.values()), time.monotonic()
        if running and schedule.has_bar and now - self._last_drawn > _SECONDS_BETWEEN_REDRAWS:
            self._last_drawn = now
            console.show_status(schedule.status(running))
        elif running and not schedule.has_bar and now - schedule.last_said > _SECONDS_BETWEEN_LINES:
            schedule.say(schedule.status(running))
