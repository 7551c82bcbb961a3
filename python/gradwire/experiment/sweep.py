"""The folder of a sweep or a comparison, whose experiment.json says what each run in it is."""

import itertools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from gradwire.console import printable
from gradwire.errors import InputError
from gradwire.experiment import first_format
from gradwire.experiment.folder import Folder, unwritable
from gradwire.experiment.plan import Trial
from gradwire.program import COMMAND, bare
from gradwire.run import Run

RUNS = "runs"
ABANDONED = "abandoned"


@dataclass
class Experiment(Folder[Trial]):
    MANIFEST = "experiment.json"
    KIND = "sweep or comparison"
    ADVICE_ON_DAMAGE = ", and see its runs with gradwire report {path}/runs/*"

    kind: str  # sweep or compare
    swept: list[str]
    target_accuracy: float | None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._runs: dict[str, Run] = {}

    @property
    def is_of_program(self) -> bool:
        return COMMAND in self.trials[0].flags

    def run_of(self, trial: Trial) -> Run | None:
        """The trial's last attempt, if it made a folder. It is cached, so it must have ended."""
        if trial.folder not in self._runs:
            if not trial.folder or not (self.path / trial.folder).is_dir():
                return None
            self._runs[trial.folder] = Run(self.path / trial.folder)
        return self._runs[trial.folder]

    def status_of(self, trial: Trial) -> str:
        """The status in summary.json. Without one: `failed` after an error, or else `pending`."""
        run = self.run_of(trial)
        if run and run.status != "unfinished":
            return run.status
        return "failed" if trial.error else "pending"

    def _take_over(self, earlier: "Experiment") -> None:
        """Adopts the runs that are here. Every completed one must be a run of this experiment, on
        the inputs as they are.
        """
        ours = {frozenset(trial.job.items()): trial for trial in self.trials if trial.job}
        strays = []
        for old in earlier.trials:
            if trial := ours.get(frozenset(old.job.items())):
                trial.folder, trial.error, trial.inputs = old.folder, old.error, old.inputs
            elif earlier.status_of(old) == "completed":
                raise InputError(
                    f"{self.path} holds a run with {self._what_sets_apart(old)}, which this "
                    "command does not ask for; include it, or choose another --out"
                )
            else:
                strays.append(old)
        self.reading_flags = earlier.reading_flags
        self.require_same_inputs(lambda trial: trial.setting, Trial.as_job)
        for stray in strays:
            self._set_aside(stray)
        self.commands = list(dict.fromkeys(earlier.commands + self.commands))

    def scored(self) -> list[Trial]:
        return [trial for trial in self.trials if self.status_of(trial) == "completed"]

    def begin_attempt(self, trial: Trial) -> Path:
        self._set_aside(trial)
        words = [f"{bare(name)}-{Path(value).name}" for name, value in trial.values.items()]
        stem = re.sub(r"[^\w.-]+", "_", "_".join(words), flags=re.ASCII)[:150]
        stem = f"{stem}_seed-{trial.flags['seed']}".lstrip("_.-")
        planned = {other.folder for other in self.trials}
        for attempt in itertools.count(1):
            name = stem if attempt == 1 else f"{stem}.{attempt}"
            used = any((self.path / place / name).exists() for place in (RUNS, ABANDONED))
            if not used and f"{RUNS}/{name}" not in planned:
                break
        trial.folder, trial.error = f"{RUNS}/{name}", ""
        self._runs.pop(trial.folder, None)
        self.save()
        return self.path / trial.folder

    def _set_aside(self, trial: Trial) -> None:
        """Moves an attempt that did not complete to abandoned/, so that `runs/*` leaves it out."""
        if self.run_of(trial):
            try:
                (self.path / ABANDONED).mkdir(exist_ok=True)
                (self.path / trial.folder).rename(self.path / ABANDONED / Path(trial.folder).name)
            except OSError as error:
                raise unwritable(self.path, error) from None

    def _what_sets_apart(self, old: Trial) -> str:
        differences = [
            [name for name in {**old.job, **new.job} if old.job.get(name) != new.job.get(name)]
            for new in self.trials
            if new.job
        ]
        names = min(differences, key=len)[:3]
        return printable(", ".join(f"{name} {old.job.get(name, 'unset')}" for name in names))

    def _decode(self, version: int) -> None:
        self.trials = [Trial(**trial) for trial in cast(Any, self.trials)]
        texts = [self.kind, *self.commands, *self.swept]
        for trial in self.trials:
            texts += [trial.error, trial.flags["seed"], *trial.values.values(), *trial.job.values()]
            texts += trial.inputs.values()
            if not re.fullmatch(rf"({RUNS}/\w[\w.-]*)?", trial.folder):
                raise ValueError
            if version == 1:
                first_format.hide_values(trial.job)
        is_number = isinstance(self.target_accuracy, float | None)
        if not (self.trials and is_number and all(isinstance(text, str) for text in texts)):
            raise ValueError
