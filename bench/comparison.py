"""Times the steps of two PyTorch ranks with and without the comparison of their weights."""

import argparse
import json
import os
from pathlib import Path
from statistics import median
from typing import Any

from bench.command import Finding, parse_with_choices, print_findings, print_table, run_command
from bench.processes import run_together, scratch_folder
from bench.speed import describe_processor, pin_to_cores
from bench.workloads import CORES

CEILING = 0.02
# The widths of a multilayer perceptron, the steps in a block (whole intervals of the comparison),
# and the default seconds.
MODELS = {"small": ("784:128:10", 16, 20.0), "100MB": ("784:4600:4600:10", 2, 60.0)}


def measure(widths: str, block: int, seconds: float) -> Any:
    python = Path(os.environ["GRADWIRE_CACHE"]) / "peers-torch/bin/python"
    with scratch_folder() as folder:
        result = folder / "result.json"
        launcher = [os.environ["GRADWIRE_PROGRAM"], "run", f"--workers={CORES}"]
        launcher.append(f"--run_dir={folder / 'run'}")
        script = [str(python), "-m", "bench.peers.torch_comparison", widths, str(block)]
        environment = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "THP_MEM_ALLOC_ENABLE": "1"}
        run_together([[*launcher, "--", *script, str(seconds), str(result)]], environment)
        return json.loads(result.read_text())


def main() -> bool:
    parser = argparse.ArgumentParser(prog="bench/comparison.sh", description=__doc__)
    parser.add_argument("--seconds", type=float, help="for each model (default: 20 and 60)")
    arguments, models = parse_with_choices(parser, "model", MODELS)

    cores = pin_to_cores()
    rows, findings = [], []
    for name, (widths, block, seconds) in models.items():
        result = measure(widths, block, arguments.seconds or seconds)
        costs = sorted(on / off - 1 for on, off in result["pairs"])
        # The 95% confidence interval of a median, which assumes no distribution.
        outside = max(0, int(len(costs) / 2 - len(costs) ** 0.5))
        rows.append(
            [
                f"{name} ({result['megabytes']:.1f} MB)",
                f"{median(off for _, off in result['pairs']) * 1e3:.2f}",
                f"{len(costs):,}",
                f"{median(costs):+.2%} ({costs[outside]:+.2%} to {costs[-1 - outside]:+.2%})",
                f"{result['call_seconds'] * 1e6:.0f}",
                f"{result['whole_seconds'] * 1e3:.1f}",
            ]
        )
        cost = median(costs)
        findings.append(Finding(name, f"{cost:+.2%}", f"under {CEILING:.0%}", cost < CEILING))
    header = [
        "Model",
        "Step, ms",
        "Pairs",
        "Cost (95% interval)",
        "Its calls, us a step",
        "At the end, ms",
    ]
    print_table(header, rows)
    print(f"\nMedians; PyTorch {result['version']}; {describe_processor()}; cores {cores}.\n")
    return print_findings(findings)


if __name__ == "__main__":
    run_command(main)
