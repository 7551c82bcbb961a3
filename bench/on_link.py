"""One measurement of bench.links, on the first of the rehearsed hosts."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

from bench.command import run_command
from bench.contenders import gradwire_flags, measure_pytorch
from bench.links import Case, Timing
from bench.processes import scratch_folder
from bench.training import rate_after_first_row, train
from bench.workloads import ALEXNET, WORKLOADS

WORKLOAD = "alexnet-sync"


def counters() -> tuple[int, int]:
    folder = Path("/sys/class/net/eth0/statistics")
    return int((folder / "tx_bytes").read_text()), int((folder / "rx_bytes").read_text())


def bytes_between(before: tuple[int, int], after: tuple[int, int]) -> int:
    return max(after[0] - before[0], after[1] - before[1])


def time_gradwire(case: Case) -> Timing:
    """Reads the counters as rows of metrics.csv appear, so that they leave the start out."""
    flags = gradwire_flags(WORKLOAD, Path()) | {"workers": case.hosts, "factors": case.factors}
    flags |= {"batch_size": case.batch_size, "transport": case.transport}
    if not case.encrypted:
        flags["encrypt"] = "false"
    flags["hosts"] = ",".join(f"node{host}" for host in range(case.hosts))
    at_row: dict[int, tuple[int, int]] = {}
    with scratch_folder() as folder, ThreadPoolExecutor(1) as pool:
        metrics = folder / "run" / "metrics.csv"
        job = pool.submit(train, **flags, run_dir=folder / "run")
        while not job.done():
            at_row.setdefault(
                metrics.read_text().count("\n") - 1 if metrics.exists() else 0, counters()
            )
            time.sleep(0.02)
        job.result()
        rate = rate_after_first_row(folder / "run")
    last = max(at_row) - 1  # the last step of all sends no weights back
    steps = (last - 1) * WORKLOADS[WORKLOAD].warm_up_steps
    step_bytes = bytes_between(at_row[1], at_row[last]) / steps
    return Timing(case.hosts * case.batch_size / rate, step_bytes)


def time_pytorch(case: Case) -> Timing:
    workload = WORKLOADS[WORKLOAD]
    before = counters()
    rate = measure_pytorch(WORKLOAD, Path(), on_hosts=True).examples_per_sec
    steps = workload.warm_up_steps + workload.timed_steps
    return Timing(case.hosts * ALEXNET.batch_size / rate, bytes_between(before, counters()) / steps)


def main() -> bool:
    case = Case(**json.loads(sys.argv[1]))
    timing = time_gradwire(case) if case.contender == "gradwire" else time_pytorch(case)
    Path(sys.argv[2]).write_text(json.dumps(asdict(timing)))
    return True


if __name__ == "__main__":
    run_command(main)
