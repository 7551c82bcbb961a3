"""An experiment's folder, and experiment.json, which says what each run in it is."""

import contextlib
import fcntl
import itertools
import json
import os
import re
import secrets
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from gradwire.errors import InputError, JobError, reason
from gradwire.experiment import first_format
from gradwire.experiment.console import printable
from gradwire.experiment.inputs import Inputs, Reading
from gradwire.experiment.plan import Trial
from gradwire.experiment.program import COMMAND, bare
from gradwire.run import Run, is_run

FORMAT_VERSION = 2
MANIFEST = "experiment.json"
LOCK = ".lock"
RESULTS_CSV = "results.csv"
RESULTS_TEXT = "results.txt"
PAGE = "report.html"
RUNS = "runs"
ABANDONED = "abandoned"


@dataclass
class Experiment:
    path: Path
    kind: str  # sweep or compare
    commands: list[str]  # each that has worked here, quoted for a shell
    swept: list[str]
    target_accuracy: float | None
    trials: list[Trial]
    # For a folder that was begun in format 1; see first_format.py.
    first_defaults: bool = False
    reading_flags: dict[str, dict[str, str]] = field(default_factory=dict)  # for each --data

    def __post_init__(self) -> None:
        self._runs: dict[str, Run] = {}
        self._inputs = Inputs(self.path)

    @classmethod
    def load(cls, path: Path) -> "Experiment":
        try:
            fields = json.loads((path / MANIFEST).read_bytes())
            if (version := fields.pop("format_version")) > FORMAT_VERSION:
                raise InputError(f"a newer gradwire made {path}; use that one")
            fields["trials"] = [Trial(**trial) for trial in fields["trials"]]
            experiment = cls(path, **fields)
            if not experiment._is_sound():
                raise ValueError
            if version == 1:
                experiment.commands = first_format.hidden_in_commands(experiment.commands)
                for trial in experiment.trials:
                    first_format.hide_values(trial.job)
        except OSError as error:
            raise InputError(f"cannot read {path / MANIFEST} ({reason(error)})") from None
        except (ValueError, TypeError, KeyError, AttributeError):
            raise InputError(
                f"{path / MANIFEST} is damaged; choose another --out, and see its runs with "
                f"gradwire report {path / RUNS}/*"
            ) from None
        return experiment

    @property
    def is_of_program(self) -> bool:
        return COMMAND in self.trials[0].flags

    def save(self) -> None:
        fields = {"format_version": FORMAT_VERSION, **asdict(self)}
        del fields["path"]
        for trial in fields["trials"]:
            del trial["sources"]
        self.write(MANIFEST, json.dumps(fields, indent=1) + "\n")

    def write(self, name: str, text: str) -> None:
        write_whole(self.path / name, text)

    def run_of(self, trial: Trial) -> Run | None:
        """The last attempt, if it came as far as a folder. Not for one that is still going."""
        if trial.folder not in self._runs:
            if not trial.folder or not (self.path / trial.folder).is_dir():
                return None
            self._runs[trial.folder] = Run.load(self.path / trial.folder)
        return self._runs[trial.folder]

    def status_of(self, trial: Trial) -> str:
        """As in summary.json, or `pending` for a run that has not ended by itself or at all."""
        run = self.run_of(trial)
        if run and run.status != "unfinished":
            return run.status
        return "failed" if trial.error else "pending"

    def take_over(self, earlier: "Experiment") -> None:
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
        self._require_same_inputs()
        for stray in strays:
            self._set_aside(stray)
        self.commands = list(dict.fromkeys(earlier.commands + self.commands))

    @contextlib.contextmanager
    def attempt(self, trial: Trial) -> Iterator[Path]:
        """Gives a run's folder. Raises an InputError if its inputs are not those of the others."""
        reading = self._read_inputs(trial)
        trial.inputs = reading.fingerprints
        try:
            yield self._begin_attempt(trial)
        finally:
            self._inputs.forget_outputs(reading, [each.inputs for each in self.trials])
            self.save()

    def _completed(self) -> list[Trial]:
        return [trial for trial in self.trials if self.status_of(trial) == "completed"]

    def _read_inputs(self, trial: Trial) -> Reading:
        earlier = [each.inputs for each in self._completed()]
        return self._inputs.read(trial.flags, trial.sources, earlier)

    def _require_same_inputs(self) -> None:
        """Runs of format 1 get their fingerprints here."""
        by_setting: dict[str, Reading] = {}
        for trial in self._completed():
            if trial.setting not in by_setting:
                if trial.sources and not trial.inputs:
                    self.reading_flags[trial.job["data"]] = first_format.flags_to_read_as(
                        self.path / trial.folder, trial.flags, self.path
                    )
                by_setting[trial.setting] = self._read_inputs(trial)
            trial.inputs = trial.inputs or dict(by_setting[trial.setting].fingerprints)

    def _begin_attempt(self, trial: Trial) -> Path:
        """Gives the trial a folder that none has had: a killed job may yet write to its own."""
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
        """Keeps an attempt that did not complete, out of the way of `runs/*`."""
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

    def _is_sound(self) -> bool:
        texts = [self.kind, *self.commands, *self.swept]
        for trial in self.trials:
            texts += [trial.error, trial.flags["seed"], *trial.values.values(), *trial.job.values()]
            texts += trial.inputs.values()
            if not re.fullmatch(rf"({RUNS}/\w[\w.-]*)?", trial.folder):
                return False
        is_number = isinstance(self.target_accuracy, float | None)
        return bool(self.trials) and is_number and all(isinstance(text, str) for text in texts)


def unwritable(folder: Path, error: OSError) -> JobError:
    return JobError(
        f"cannot write to {folder} ({reason(error)}); put that right and repeat the command"
    )


def write_whole(file: Path, text: str) -> None:
    """A reader, a kill or a full disk sees the old file or the whole new one."""
    partial = file.with_name(f".{file.name}.partial")
    try:
        partial.write_bytes(text.encode(errors="replace"))
        partial.replace(file)
    except OSError as error:
        raise unwritable(file.parent, error) from None


def is_experiment(path: Path | str) -> bool:
    return Path(path, MANIFEST).is_file()


def new_path(kind: str) -> Path:
    return Path(f"runs/{kind}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}")


@contextlib.contextmanager
def claimed(experiment: Experiment) -> Iterator[None]:
    """Makes the folder this experiment's alone, with whatever of it has been run there before."""
    with locked(experiment.path, MANIFEST, "sweep or comparison"):
        if is_experiment(experiment.path):
            experiment.take_over(Experiment.load(experiment.path))
        experiment.save()
        yield


@contextlib.contextmanager
def locked(path: Path, manifest: str, rival: str, outputs: Sequence[str] = ()) -> Iterator[None]:
    """Keeps others out of the folder. Refuses one that has results, but no `manifest`."""
    try:
        names = (MANIFEST, RESULTS_CSV, PAGE, *outputs)
        taken = is_run(path) or any(os.path.lexists(path / name) for name in names)
        if taken and not (path / manifest).is_file():
            raise InputError(f"{path} holds other results; choose another --out")
        path.mkdir(parents=True, exist_ok=True)
        lock = (path / LOCK).open("w")
    except OSError as error:
        raise InputError(
            f"cannot write to {path} ({reason(error)}); choose another --out"
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"another {rival} is at work in {path}; wait for it, or choose another --out"
            ) from None
        except OSError:
            pass  # some cluster file systems have no locks
        yield
