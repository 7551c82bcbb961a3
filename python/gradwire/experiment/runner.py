"""Runs the trials that have not completed, one at a time, and tells how it goes."""

import math
import time

from gradwire.experiment import console, program
from gradwire.experiment.folder import Experiment
from gradwire.experiment.measures import ACCURACY, THROUGHPUT
from gradwire.experiment.plan import Trial
from gradwire.experiment.results_csv import write_results
from gradwire.report.results import logged_names
from gradwire.report.words import figure
from gradwire.run import Run

SECONDS_BETWEEN_LINES = 20


class Progress:
    def __init__(self, style: str, total: int) -> None:
        self._quiet = style == "none"
        self._bar = style == "bar" or (style == "auto" and console.is_terminal())
        self._total = total
        self._ended = 0
        self._began = self._last_said = time.monotonic()

    def say(self, line: str) -> None:
        self._last_said = time.monotonic()
        if self._bar:
            console.show_status("")
        if not self._quiet:
            console.say(line)

    def running(self, trial: Trial, job_line: str) -> None:
        news = job_line.partition(": step ")[2]
        line = f"{self._place(trial)}: {f'step {news}' if news else job_line}"
        if self._bar:
            console.show_status(line)
        elif time.monotonic() - self._last_said > SECONDS_BETWEEN_LINES:
            self.say(line)

    def ended(self, trial: Trial, outcome: str) -> None:
        line = f"{self._place(trial)}: {outcome}"
        self._ended += 1
        if left := self._total - self._ended:
            seconds = (time.monotonic() - self._began) / self._ended * left
            line += f" (about {console.duration(seconds)} left)"
        self.say(line)

    def _place(self, trial: Trial) -> str:
        return f"[{self._ended + 1}/{self._total}] {trial.label}"


def run_missing(experiment: Experiment, progress_style: str) -> None:
    possible = [trial for trial in _interleaved(experiment.trials) if trial.job]
    missing = [trial for trial in possible if experiment.status_of(trial) != "completed"]
    progress = Progress(progress_style, len(missing))
    done = len(possible) - len(missing)
    progress.say(
        f"{console.counted(len(missing), 'run')} to do in {experiment.path}"
        + (f"; {done:,} done before" if done else "")
    )
    for trial in experiment.trials:
        if not trial.job and trial.repeat == 0:
            progress.say(f"Leaving out {trial.setting}: {trial.error}")
    for trial in missing:
        write_results(experiment)
        _attempt(experiment, trial, progress)


def _interleaved(trials: list[Trial]) -> list[Trial]:
    """Round by round, there and back, so that a drift in the machine's speed favours no setting."""
    places = sorted(
        range(len(trials)), key=lambda i: (trials[i].repeat, -i if trials[i].repeat % 2 else i)
    )
    return [trials[place] for place in places]


def _outcome(run: Run) -> str:
    figures = [f"{name} {figure(run.logged[name])}" for name in logged_names([run])[:2]]
    if not run.is_program and math.isfinite(accuracy := ACCURACY.of(run)):
        figures.append(f"{accuracy:.2%}")
    if math.isfinite(speed := THROUGHPUT.of(run)):
        figures.append(f"{THROUGHPUT.text([speed])} examples/sec")
    return ", ".join(figures) or "completed"


def _attempt(experiment: Experiment, trial: Trial, progress: Progress) -> None:
    with experiment.attempt(trial) as run_dir:
        reading = experiment.reading_flags.get(trial.job.get("data", ""), {})
        flags = {**reading, **trial.flags, "run_dir": str(run_dir)}
        trial.error = program.train(flags, lambda line: progress.running(trial, line))
    run = experiment.run_of(trial)
    if run and run.status == "completed":
        outcome = _outcome(run)
    else:
        trial.error = trial.error or "the job left no summary"
        outcome = f"failed: {trial.error}"
        experiment.save()
    progress.ended(trial, outcome)
