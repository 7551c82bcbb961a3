"""What the folders of a sweep, a comparison and a search have in common."""

import abc
import contextlib
import fcntl
import json
import math
import os
import secrets
import shlex
import time
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, asdict, dataclass, field
from pathlib import Path
from typing import IO, Any, ClassVar, Generic, Protocol, TypeVar

from gradwire.errors import InputError, JobError, StoppedError, reason
from gradwire.experiment import first_format
from gradwire.experiment.inputs import Fingerprints, Inputs
from gradwire.experiment.jobs import Job
from gradwire.run import is_run

FORMAT_VERSION = 2
LOCK = ".lock"
RESULTS_CSV = "results.csv"
PAGE = "report.html"


class StoredTrial(Protocol):
    folder: str  # of its last attempt, relative to the Folder; empty before the first
    inputs: Fingerprints  # as that attempt found them


T = TypeVar("T", bound=StoredTrial)
F = TypeVar("F", bound="Folder[Any]")


@dataclass
class Folder(abc.ABC, Generic[T]):
    """A folder of trials. Its JSON manifest holds these fields and those of the subclass."""

    MANIFEST: ClassVar[str]
    KIND: ClassVar[str]  # what messages call it
    OUTPUTS: ClassVar[tuple[str, ...]] = ()  # further names that it writes
    ADVICE_ON_DAMAGE: ClassVar[str] = ""

    path: Path
    _: KW_ONLY
    commands: list[str]  # every command that has worked on it, quoted for a shell
    trials: list[T] = field(default_factory=list)
    # These two are for a folder that was begun in format 1; see first_format.py.
    first_defaults: bool = False
    reading_flags: dict[str, dict[str, str]] = field(default_factory=dict)  # for each --data

    def __post_init__(self) -> None:
        self.inputs = Inputs(self.path)

    @classmethod
    def is_at(cls, path: Path) -> bool:
        return (path / cls.MANIFEST).is_file()

    @classmethod
    def load(cls: type[F], path: Path) -> F:
        """Raises an InputError if the manifest is missing, damaged or of a newer format."""
        try:
            fields = json.loads((path / cls.MANIFEST).read_bytes())
            if (version := fields.pop("format_version")) > FORMAT_VERSION:
                raise InputError(f"a newer gradwire made {path}; use that one")
            folder = cls(path, **fields)
            folder._decode(version)
            if version == 1:
                folder.commands = first_format.hidden_in_commands(folder.commands)
        except OSError as error:
            raise InputError(f"cannot read {path / cls.MANIFEST} ({reason(error)})") from None
        except (ValueError, TypeError, KeyError, AttributeError):
            advice = cls.ADVICE_ON_DAMAGE.format(path=path)
            raise InputError(
                f"{path / cls.MANIFEST} is damaged; choose another --out{advice}"
            ) from None
        return folder

    def save(self) -> None:
        fields = {"format_version": FORMAT_VERSION, **asdict(self, dict_factory=_stored_fields)}
        write_whole(self.path / self.MANIFEST, json.dumps(fields, indent=1) + "\n")

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Locks the folder against other commands, and adopts the trials that it holds."""
        with self._open_lock() as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(
                    f"another {self.KIND} is at work in {self.path}; wait for it, or choose "
                    "another --out"
                ) from None
            except OSError:
                pass  # some cluster file systems have no locks
            if self.is_at(self.path):
                self._take_over(self.load(self.path))
            self.save()
            try:
                yield
            except StoppedError as stop:
                advice = f"to go on, repeat the command with --out {shlex.quote(str(self.path))}"
                raise StoppedError(stop.exit_status - 128, advice) from None

    def require_same_inputs(self, group_of: Callable[[T], Any], job_of: Callable[[T], Job]) -> None:
        """Raises an InputError if a scored trial's inputs have changed since it ran.

        The trials of one group read the same files. Those of format 1 get their fingerprints here.
        """
        found: dict[Any, Fingerprints] = {}
        for trial in self.scored():
            if (group := group_of(trial)) not in found:
                job = job_of(trial)
                if job.sources and not trial.inputs:
                    self.reading_flags[job.settings["data"]] = first_format.flags_to_read_as(
                        self.path / trial.folder, job.flags, self.path
                    )
                earlier = [each.inputs for each in self.scored()]
                found[group] = self.inputs.read(job.flags, job.sources, earlier).fingerprints
            trial.inputs = trial.inputs or dict(found[group])

    @abc.abstractmethod
    def scored(self) -> list[T]:
        """The trials whose results count, and whose inputs must therefore stay as they were."""

    @abc.abstractmethod
    def begin_attempt(self, trial: T) -> Path:
        """Gives the trial an unused run directory, as a killed job may still write to its last."""

    @abc.abstractmethod
    def _decode(self, version: int) -> None:
        """Turns the fields that are still plain JSON into objects. Raises if one is damaged."""

    @abc.abstractmethod
    def _take_over(self: F, earlier: F) -> None:
        """Adopts the earlier trials. Raises an InputError if they answer another question."""

    def _open_lock(self) -> IO[str]:
        path, names = self.path, ("experiment.json", RESULTS_CSV, PAGE, *self.OUTPUTS)
        try:
            taken = is_run(path) or any(os.path.lexists(path / name) for name in names)
            if taken and not self.is_at(path):
                raise InputError(f"{path} holds other results; choose another --out")
            path.mkdir(parents=True, exist_ok=True)
            return (path / LOCK).open("w")
        except OSError as error:
            raise InputError(
                f"cannot write to {path} ({reason(error)}); choose another --out"
            ) from None


def _stored_fields(fields: list[tuple[str, object]]) -> dict[str, object]:
    """Leaves out what is found anew by each command, and NaN, which JSON cannot hold."""
    kept = ((name, value) for name, value in fields if name not in ("path", "sources"))
    return {k: v for k, v in kept if not (isinstance(v, float) and math.isnan(v))}


def unwritable(folder: Path, error: OSError) -> JobError:
    return JobError(
        f"cannot write to {folder} ({reason(error)}); put that right and repeat the command"
    )


def write_whole(file: Path, text: str) -> None:
    """Replaces the file atomically, so that a kill or a full disk leaves the old one whole."""
    partial = file.with_name(f".{file.name}.partial")
    try:
        partial.write_bytes(text.encode(errors="replace"))
        partial.replace(file)
    except OSError as error:
        raise unwritable(file.parent, error) from None


def new_path(kind: str) -> Path:
    return Path(f"runs/{kind}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}")
