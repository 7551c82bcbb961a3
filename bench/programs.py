"""Times the MNIST convnet in PyTorch on two ranks, under gradwire.torch and under DDP in turn."""

import argparse
import json
import os
from pathlib import Path
from statistics import median

from bench.command import Finding, print_findings, print_table, progress, run_command
from bench.processes import run_together, scratch_folder
from bench.speed import describe_processor, pin_to_cores
from bench.workloads import CORES

FLOOR, AIM = 0.9, 1.2


def measure(wrapper: str, steps: int, transport: str) -> tuple[float, str]:
    """Examples a second, and PyTorch's version. The launcher starts both sides alike."""
    python = Path(os.environ["GRADWIRE_CACHE"]) / "peers-torch/bin/python"
    with scratch_folder() as folder:
        result = folder / "result.json"
        launcher = [os.environ["GRADWIRE_PROGRAM"], "run", f"--workers={CORES}"]
        launcher.append(f"--run_dir={folder / 'run'}")
        launcher.append(
            "--framework=pytorch-ddp" if wrapper == "ddp" else f"--transport={transport}"
        )
        script = [str(python), "-m", "bench.peers.torch_program", wrapper, str(steps), str(result)]
        environment = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "THP_MEM_ALLOC_ENABLE": "1"}
        run_together([[*launcher, "--", *script]], environment)
        measured = json.loads(result.read_text())
        return measured["examples_per_sec"], measured["version"]


def main() -> bool:
    parser = argparse.ArgumentParser(prog="bench/programs.sh", description=__doc__)
    parser.add_argument("--pairs", type=int, default=5, help="runs of each side (default: 5)")
    parser.add_argument("--steps", type=int, default=25, help="timed steps a run (default: 25)")
    parser.add_argument("--transport", choices=["auto", "tcp"], default="auto", help="gradwire's")
    arguments = parser.parse_args()
    if min(arguments.pairs, arguments.steps) < 1:
        parser.error("--pairs and --steps must be at least 1")

    cores = pin_to_cores()
    rates: dict[str, list[float]] = {"gradwire": [], "ddp": []}
    for pair in range(arguments.pairs):
        for wrapper in sorted(rates, reverse=pair % 2 == 1):
            rate, version = measure(wrapper, arguments.steps, arguments.transport)
            rates[wrapper].append(rate)
            progress(f"{pair + 1}/{arguments.pairs}: {wrapper} {rate:,.0f} examples/sec")

    ratios = [ours / theirs for ours, theirs in zip(rates["gradwire"], rates["ddp"], strict=True)]
    row = [f"{median(side):,.0f}" for side in rates.values()]
    row.append(f"{min(ratios):.2f}-{max(ratios):.2f}")
    print_table(["gradwire examples/sec", "DDP examples/sec", "Range of the ratio"], [row])
    print(f"\nMedians of {arguments.pairs} pairs; PyTorch {version}; {describe_processor()};")
    print(f"cores {cores}; --transport {arguments.transport}.\n")
    ratio = median(ratios)
    target = f"at least {FLOOR}x; the aim is {AIM}x"
    return print_findings([Finding("Against DDP", f"{ratio:.2f}x", target, ratio >= FLOOR)])


if __name__ == "__main__":
    run_command(main)
