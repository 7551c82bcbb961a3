"""Runs the processes of one measurement under a deadline, and leaves none behind."""

import contextlib
import os
import shlex
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.command import BenchError

DEADLINE_SECONDS = 600


@dataclass(frozen=True)
class Child:
    command: Sequence[str]
    process: subprocess.Popen[bytes]
    log: Path

    def error(self, what_happened: str) -> BenchError:
        last_lines = self.log.read_text(errors="replace").splitlines()[-15:]
        return BenchError("\n".join([f"{shlex.join(self.command)} {what_happened}:", *last_lines]))


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="gradwire-bench-") as folder:
        yield Path(folder)


@contextlib.contextmanager
def started(command: Sequence[str], environment: Mapping[str, str], log: Path) -> Iterator[Child]:
    with log.open("wb") as output:
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**os.environ, **environment},
                start_new_session=True,
            )
        except OSError as error:
            raise BenchError(f"Cannot start {command[0]}: {error.strerror}.") from error
    try:
        yield Child(command, process, log)
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait(timeout=60)


def run_together(commands: Sequence[Sequence[str]], environment: Mapping[str, str]) -> None:
    """Starts all the commands, waits for the first one to succeed, and ends the others."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    with scratch_folder() as logs, contextlib.ExitStack() as stack:
        children = [
            stack.enter_context(started(command, environment, logs / str(index)))
            for index, command in enumerate(commands)
        ]
        while children[0].process.poll() != 0:
            for child in children:
                if status := child.process.poll():
                    raise child.error(f"ended with status {status}")
            if time.monotonic() > deadline:
                raise children[0].error(f"did not end within {DEADLINE_SECONDS} seconds")
            time.sleep(0.1)


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]
