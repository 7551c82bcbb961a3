"""Every call of the `gradwire` program. It alone knows the flags and their defaults."""

import ctypes
import json
import math
import os
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from gradwire.errors import Error, InputError, JobError, StoppedError, reason
from gradwire.experiment import console

# Flags or settings by name, each value spelled as on a command line.
Values = Mapping[str, str]

# Among the flags of a user's program, its command has this name, and is quoted as for a shell.
COMMAND = "command"
# The name of `--set NAME=VALUE` is "set NAME", which reads right after two dashes.
SET = "set "
EXPORT = "export "  # likewise; its value is the variable's name
# `gradwire run -x NAME` takes the value from this and NAME, so no file or command line holds it.
EXPORTED_VALUE = "GRADWIRE_EXPORT_"

SECONDS_TO_INSPECT = 3600  # it may download a dataset
SECONDS_TO_STOP = 15  # more than a job allows itself
PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Flag:
    name: str
    type: str  # as gflags calls it: bool, string, double, int32 and so on
    help: str
    group: str
    of_job: bool = False  # a setting of the job, and so one that takes a list


@dataclass(frozen=True)
class Data:
    """What opening a job's data shows."""

    steps: int  # the job's length
    notes: list[str]  # on how it is read
    train_files: list[Path]
    test_files: list[Path]
    init_weights: list[Path]


def to_arguments(flags: Values) -> list[str]:
    arguments = []
    for name, value in flags.items():
        if name.startswith(SET):
            arguments.append(f"--set={bare(name)}={value}")
        elif name != COMMAND:
            arguments.append(f"--{name.partition(' ')[0]}={value}")
    return [*arguments, "--", *shlex.split(flags[COMMAND])] if COMMAND in flags else arguments


def bare(name: str) -> str:
    """A flag's name as the job knows it."""
    return name.removeprefix(SET)


@cache
def train_flags(*, of_program: bool = False) -> list[Flag]:
    return [Flag(**flag) for flag in _inspect("program_flags" if of_program else "flags", {})]


def resolve(flags: Values) -> dict[str, str]:
    """The job that `gradwire train` would run, with its hosts. Raises its InputError.

    Of a program, whose defaults and data are its own: what it is given, and the count of workers.
    """
    if COMMAND in flags:
        own = {k: v for k, v in flags.items() if k == COMMAND or k.startswith((SET, EXPORT))}
        return {"seed": "0", **_inspect("program", flags), **own}
    return dict(_inspect("job", flags))


def open_data(flags: Values) -> Data:
    """Of a built-in job. Raises an InputError unless the data opens and fits the model."""
    answer = _inspect("data", flags)
    files = {name: [Path(path) for path in paths] for name, paths in answer.pop("files").items()}
    return Data(**(answer | files))


def has_examples_of(run: Path, flags: Values) -> bool:
    """Whether the job would train on the examples that the run did."""
    return bool(_ask(["inspect", "trained_on", str(run), *to_arguments(flags)]))


def given(flags: Values) -> list[str]:
    """The settings that the flags and their --config file give."""
    return list(_inspect("given", flags))


def exported_values(flags: Values) -> dict[str, str]:
    """Of each -x NAME=VALUE."""
    names = [value for name, value in flags.items() if name.startswith(EXPORT)]
    return {n: os.environ[EXPORTED_VALUE + n] for n in names if EXPORTED_VALUE + n in os.environ}


def unused(flags: Values) -> list[str]:
    """Those of the flags that the job's optimizer and schedule would ignore, and so refuse."""
    return [] if COMMAND in flags else list(_inspect("unused", flags))


def train(flags: Values, on_progress: Callable[[str], None]) -> str:
    """Runs a job, and returns why it failed or an empty string. The job never outlives the call.

    The wait needs no deadline of its own: the job has --start_timeout and --stall_timeout.
    """
    with tempfile.TemporaryFile() as log:
        job = _start(_job_arguments(flags), subprocess.DEVNULL, log)
        try:
            while not _has_ended(job, within=0.25):
                on_progress(_last_line(_tail(log.fileno())))
        finally:
            _stop(job)
        _relay_notes(log.fileno())
        return _failure(job.returncode, _tail(log.fileno())) if job.returncode else ""


class Training:
    """A job in the background. Whoever starts it must close it."""

    def __init__(self, flags: Values) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._child = _start(_job_arguments(flags), subprocess.DEVNULL, self._log)
        self._kill_at = math.inf

    def interrupt(self) -> None:
        """As Ctrl-C would. Does not wait; `has_ended` kills a job that takes too long over it."""
        if self._kill_at == math.inf:
            self._kill_at = time.monotonic() + SECONDS_TO_STOP
            self._child.send_signal(signal.SIGINT)

    def has_ended(self) -> bool:
        if time.monotonic() > self._kill_at:
            self._child.kill()
        return self._child.poll() is not None

    def failure(self) -> Error | None:
        """Of a job that has ended."""
        status = self._child.returncode
        kind = InputError if status == InputError.exit_status else JobError
        return kind(_failure(status, _tail(self._log.fileno()))) if status else None

    def close(self) -> None:
        with self._log:
            _stop(self._child)
            _relay_notes(self._log.fileno())


def evaluate(run: str) -> dict[str, Any]:
    """What `gradwire eval` finds on the run's test split."""
    return dict(_ask(["eval", run, "--json"]))


def _job_arguments(flags: Values) -> list[str]:
    return ["run" if COMMAND in flags else "train", "--progress=lines", *to_arguments(flags)]


def _inspect(what: str, flags: Values) -> Any:
    return _ask(["inspect", what, *to_arguments(flags)])


def _ask(arguments: list[str]) -> Any:
    child = _start(arguments, subprocess.PIPE, subprocess.PIPE)
    try:
        answer, complaint = child.communicate(timeout=SECONDS_TO_INSPECT)
    except subprocess.TimeoutExpired:
        raise JobError("the data did not open within an hour; check --data") from None
    finally:
        _stop(child)
    if child.returncode == 0:
        return json.loads(answer)
    if child.returncode > 128:
        raise StoppedError(child.returncode - 128)
    kind = InputError if child.returncode == InputError.exit_status else JobError
    raise kind(_failure(child.returncode, complaint))


def _start(arguments: list[str], stdout: Any, stderr: Any) -> "subprocess.Popen[bytes]":
    program = os.environ.get("GRADWIRE_PROGRAM", "gradwire")
    prctl = ctypes.CDLL(None).prctl
    try:
        return subprocess.Popen(
            [program, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            # So that it stops even if we are killed outright.
            preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, int(signal.SIGTERM)),
        )
    except OSError as error:
        raise JobError(f"cannot run {program} ({reason(error)}); reinstall gradwire") from None


def _has_ended(child: "subprocess.Popen[bytes]", within: float) -> bool:
    deadline = time.monotonic() + within
    while child.poll() is None and time.monotonic() < deadline:
        time.sleep(0.02)
    return child.returncode is not None


def _stop(child: "subprocess.Popen[bytes]") -> None:
    child.terminate()
    try:
        _has_ended(child, within=SECONDS_TO_STOP)
    finally:
        child.kill()
        _has_ended(child, within=1)


def _tail(descriptor: int, size: int = 4096) -> bytes:
    return os.pread(descriptor, size, max(0, os.fstat(descriptor).st_size - size))


def _relay_notes(log: int) -> None:
    """A job ends with these if a setting had no effect, which would make its runs all alike."""
    for line in _tail(log).decode(errors="replace").splitlines():
        if line.startswith("Note: "):
            console.say_once(line)


def _last_line(output: bytes) -> str:
    return output.decode(errors="replace").strip().rpartition("\n")[2]


def _failure(status: int, stderr: bytes) -> str:
    if status < 0:
        return f"gradwire was killed by signal {-status}"
    line = _last_line(stderr)
    cause = line.partition(": ")[2] if line.startswith("gradwire") else line
    return cause or f"gradwire exited with status {status}"
