"""Times AlexNet in gradwire and in PyTorch, in turn, on one device at one precision."""

import dataclasses
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import Any

from bench.command import Finding, progress
from bench.processes import run_together, scratch_folder
from bench.speed import format_rate
from bench.training import rate_after_first_row, trained
from bench.workloads import ALEXNET, DeviceWorkload

FLOOR = 1.0
AIM = 1.3


@dataclass(frozen=True)
class Comparison:
    """Examples a second; equal positions were measured in turn."""

    workload: DeviceWorkload
    ours: list[float]
    theirs: list[float]  # in the layout with the better median
    layout: str

    @property
    def ratios(self) -> list[float]:
        return [ours / theirs for ours, theirs in zip(self.ours, self.theirs, strict=True)]

    def row(self) -> list[str]:
        return [
            self.workload.precision,
            format_rate(median(self.ours)),
            format_rate(median(self.theirs)),
            self.layout,
            f"{median(self.ratios):.2f}x",
            f"{min(self.ratios):.2f}-{max(self.ratios):.2f}",
        ]

    def finding(self) -> Finding:
        ratio = median(self.ratios)
        aim = f"the aim of {AIM}x is {'met' if ratio >= AIM else 'not met'}"
        what = f"Speed over PyTorch's, {self.workload.precision}"
        return Finding(what, f"{ratio:.3f}x; {aim}", f"at least {FLOOR}x", ratio >= FLOOR)


def measure_gradwire(workload: DeviceWorkload) -> float:
    with trained(
        mode="single",
        device=workload.device,
        tf32=str(workload.tf32).lower(),
        model=ALEXNET.model,
        data="synthetic",
        classes=ALEXNET.classes,
        image_size=workload.image_size,
        batch_size=workload.batch_size,
        dropout=0.5,
        optimizer="sgd",
        lr=ALEXNET.lr,
        momentum=ALEXNET.momentum,
        weight_decay=0,
        steps=workload.warm_up_steps + workload.timed_steps,
        log_every=workload.warm_up_steps,
        eval_examples=0,
        checkpoint_every=0,
        histogram_every=0,
    ) as run_dir:
        return rate_after_first_row(run_dir)


def _ask_pytorch(workload: DeviceWorkload, question: str) -> Any:
    with scratch_folder() as folder:
        answer = folder / "answer.json"
        command = [sys.executable, "-m", "bench.peers.torch_device", question]
        command += [json.dumps(dataclasses.asdict(workload)), str(answer)]
        run_together([command], {"THP_MEM_ALLOC_ENABLE": "1"})
        return json.loads(answer.read_text())


def describe_pytorch(workload: DeviceWorkload) -> str:
    """Raises if PyTorch cannot use the device."""
    return str(_ask_pytorch(workload, "describe"))


def compare(workload: DeviceWorkload, pairs: int) -> Comparison:
    ours: list[float] = []
    theirs: list[dict[str, float]] = []
    turns: list[Callable[[], None]] = [
        lambda: ours.append(measure_gradwire(workload)),
        lambda: theirs.append(_ask_pytorch(workload, "measure")),
    ]
    for pair in range(1, pairs + 1):
        for turn in turns:
            turn()
        turns.reverse()  # a card slows as it warms, which is to favour neither side
        layouts = ", ".join(f"{format_rate(rate)} {name}" for name, rate in theirs[-1].items())
        label = f"{workload.precision} {pair}/{pairs}, examples/sec"
        progress(f"{label}: gradwire {format_rate(ours[-1])}; PyTorch {layouts}")
    layout = max(theirs[0], key=lambda name: median(rates[name] for rates in theirs))
    return Comparison(workload, ours, [rates[layout] for rates in theirs], layout)
