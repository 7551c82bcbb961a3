"""Starts gradwire or a peer on a workload and reads back its speed."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.processes import free_ports, run_together, scratch_folder
from bench.training import process_flags, rate_after_first_row, trained
from bench.workloads import ALEXNET, CORES, WORKLOADS


@dataclass(frozen=True)
class Result:
    examples_per_sec: float
    version: str
    peak_mb: float  # of a worker


def gradwire_flags(name: str, data: Path) -> dict[str, object]:
    workload = WORKLOADS[name]
    recipe = workload.recipe
    flags = process_flags(workload.mode, workload.workers)
    if workload.mode != "single":
        flags["transport"] = "tcp"
    if recipe == ALEXNET:
        flags |= {"data": "synthetic", "dropout": 0.5, "threads": CORES // workload.workers}
    else:
        flags["data"] = data
    return flags | {
        "model": recipe.model,
        "classes": recipe.classes,
        "batch_size": recipe.batch_size,
        "optimizer": "sgd",
        "lr": recipe.lr,
        "momentum": recipe.momentum,
        "weight_decay": 0,
        "steps": workload.warm_up_steps + workload.timed_steps,
        "log_every": workload.warm_up_steps,
        "eval_examples": 0,
        "checkpoint_every": 0,
    }


def measure_gradwire(name: str, data: Path) -> Result:
    with trained(**gradwire_flags(name, data)) as run_dir:
        processes = json.loads((run_dir / "summary.json").read_text())["processes"]
        peak = max(process["peak_rss_mb"] for process in processes if process["role"] == "worker")
        return Result(rate_after_first_row(run_dir), "", peak)


def measure_pytorch(name: str, data: Path, *, on_hosts: bool = False) -> Result:
    """One process, or DDP. A small model can be faster on one thread, so it gets to try both.

    With `on_hosts`, each rank has the network of a rehearsed host.
    """
    workload = WORKLOADS[name]
    share = CORES // workload.workers
    thread_counts = {share} if workload.recipe == ALEXNET else {1, share}
    results = [
        _run_peer(
            "peers-torch",
            ["bench.peers.torch_speed", name, str(data)],
            [[f"--rank={rank}"] for rank in range(workload.workers)],
            {
                "OMP_NUM_THREADS": str(threads),
                "MKL_NUM_THREADS": str(threads),
                "THP_MEM_ALLOC_ENABLE": "1",
                "GLOO_SOCKET_IFNAME": "eth0" if on_hosts else "lo",
            },
            on_hosts=on_hosts,
        )
        for threads in thread_counts
    ]
    return max(results, key=lambda result: result.examples_per_sec)


def measure_tensorflow(name: str, data: Path) -> Result:
    """The workers and one parameter server."""
    workers = WORKLOADS[name].workers
    ports = [str(port) for port in free_ports(1 + workers)]
    roles = [*([f"--rank={rank}"] for rank in range(workers)), ["--ps"]]
    return _run_peer(
        "peers-tf",
        ["bench.peers.tf_speed", name, str(data), "--ports", *ports],
        roles,
        {"no_grpc_proxy": "127.0.0.1", "CUDA_VISIBLE_DEVICES": ""},
    )


def _run_peer(
    installation: str,
    program: Sequence[str],
    roles: Sequence[Sequence[str]],
    environment: Mapping[str, str],
    *,
    on_hosts: bool = False,
) -> Result:
    """Runs one process for each role's flags. The first one reports."""
    python = Path(os.environ["GRADWIRE_CACHE"]) / installation / "bin" / "python"
    with scratch_folder() as folder:
        result = folder / "result.json"
        command = [str(python), "-m", *program, f"--result={result}"]
        commands = [[*command, *role] for role in roles]
        for rank in range(1, len(roles) if on_hosts else 0):
            commands[rank][:0] = ["ip", "netns", "exec", f"node{rank}"]
        run_together(commands, environment)
        return Result(**json.loads(result.read_text()))
