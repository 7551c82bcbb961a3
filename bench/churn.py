"""Watches a ps's memory and descriptors under many workers, and while workers come and go."""

import contextlib
import os
import re
import signal
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from bench.command import BenchError, Finding, progress
from bench.processes import free_ports, scratch_folder, started

WORKERS = 64
CYCLES = 500
AT_ONCE = 10
SECONDS_CROWDED = 40


def _footprint(pid: int) -> tuple[float, int]:
    """Resident megabytes and open descriptors."""
    kilobytes = re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes[0]) / 1024, len(list(Path(f"/proc/{pid}/fd").iterdir()))


def _await(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise BenchError(f"Waited two minutes for {what}.")
        time.sleep(0.05)


def _levelling(what: str, samples: Sequence[tuple[float, int]]) -> Finding:
    """Compares the peaks of the two halves."""
    halves = samples[: len(samples) // 2], samples[len(samples) // 2 :]
    memory = [max(megabytes for megabytes, _ in half) for half in halves]
    files = [max(descriptors for _, descriptors in half) for half in halves]
    return Finding(
        f"ps {what}: first half, then second",
        f"{memory[0]:.1f}, {memory[1]:.1f} MB; {files[0]}, {files[1]} descriptors",
        "within 10%",
        memory[1] <= 1.1 * memory[0] and files[1] <= 1.1 * files[0],
    )


def measure_churn() -> list[Finding]:
    programs = Path(os.environ["GRADWIRE_PROGRAM"]).parent
    address = f"--ps_hosts=127.0.0.1:{free_ports(1)[0]}"
    job = ["--mode=async", "--data=synthetic", "--steps=1000000000", "--eval_examples=0"]
    job += ["--min_workers=1", f"--max_workers={WORKERS}", "--threads=1", "--progress=none"]
    with scratch_folder() as folder, contextlib.ExitStack() as stack:
        command = [str(programs / "gradwire-ps"), address, *job, f"--run_dir={folder / 'run'}"]
        ps = stack.enter_context(started(command, {}, folder / "ps.log")).process
        worker = [str(programs / "gradwire-worker"), address]
        events = folder / "run" / "events.jsonl"

        def count(*kinds: str) -> int:
            text = events.read_text() if events.exists() else ""
            return sum(text.count(f'"kind":"{kind}"') for kind in kinds)

        def visit(workers: int, meanwhile: Callable[[], None]) -> None:
            """Workers join; then half leave and half are killed."""
            joins = count("join") + workers
            with contextlib.ExitStack() as visitors:
                children = [
                    visitors.enter_context(started(worker, {}, folder / "worker.log")).process
                    for _ in range(workers)
                ]
                _await(lambda: count("join") >= joins, "workers to join")
                meanwhile()
                for index, child in enumerate(children):
                    child.send_signal(signal.SIGTERM if index % 2 else signal.SIGKILL)
                _await(lambda: count("leave", "loss") >= joins, "workers to go")

        stack.enter_context(started(worker, {}, folder / "stayer.log"))
        _await(lambda: count("start") > 0, "the job to start")
        churned: list[tuple[float, int]] = []
        for _ in range(CYCLES // AT_ONCE):
            visit(AT_ONCE, lambda: churned.append(_footprint(ps.pid)))
        progress(f"{count('join')} joins, {count('leave')} leaves and {count('loss')} losses")

        crowded: list[tuple[float, int]] = []

        def watch() -> None:
            for _ in range(SECONDS_CROWDED):
                time.sleep(1)
                crowded.append(_footprint(ps.pid))

        visit(WORKERS - 1, watch)
    return [
        _levelling(f"over {CYCLES} joins and leaves", churned),
        _levelling(f"under {WORKERS} async workers for {SECONDS_CROWDED} s", crowded),
    ]
