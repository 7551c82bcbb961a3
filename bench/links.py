"""Times AlexNet on rehearsed hosts with shaped links, beside DDP, a model, and no cipher."""

import argparse
import json
import os
import sys
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import median

from bench.command import (
    Finding,
    parse_with_choices,
    print_findings,
    print_table,
    progress,
    run_command,
)
from bench.processes import run_together, scratch_folder
from bench.speed import pin_to_cores
from bench.step_model import busier_direction_bytes, link_seconds
from bench.workloads import ALEXNET

PAIRS = 3
REHEARSAL = Path(__file__).parents[1] / "scripts" / "rehearse_cluster.sh"


@dataclass(frozen=True)
class Case:
    contender: str
    hosts: int
    shaped: bool = True
    factors: str = "auto"
    batch_size: int = ALEXNET.batch_size
    transport: str = "tcp"
    encrypted: bool = True  # as by default


@dataclass(frozen=True)
class Timing:
    step_seconds: float
    bytes_per_step: float  # on the first host's interface, in its busier direction


def measure(case: Case) -> Timing:
    """Rehearses the case's hosts, and runs bench.on_link on the first."""
    with scratch_folder() as folder:
        result = folder / "result.json"
        speed = "1gbit" if case.shaped else "none"
        hosts = [str(REHEARSAL), "--hosts", str(case.hosts), "--speed", speed, "--"]
        inner = [sys.executable, "-m", "bench.on_link", json.dumps(asdict(case)), str(result)]
        run_together([[*hosts, *inner]], environment={})
        timing = Timing(**json.loads(result.read_text()))
    progress(f"{case}: {timing.step_seconds:.2f} s and {timing.bytes_per_step / 1e6:.1f} MB a step")
    return timing


def in_turn(ours: Case, other: Case) -> tuple[list[Timing], list[Timing]]:
    pairs = [(measure(ours), measure(other)) for _ in range(PAIRS)]
    return [first for first, _ in pairs], [second for _, second in pairs]


def speed_finding(what: str, ours: list[Timing], other: list[Timing], floor: float) -> Finding:
    ratios = [b.step_seconds / a.step_seconds for a, b in zip(ours, other, strict=True)]
    measured = f"{median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})"
    return Finding(what, measured, f"at least {floor}x", median(ratios) >= floor)


def model_row(case: Case, timings: list[Timing], unshaped: list[Timing]) -> list[str]:
    """The rehearsed hosts share their cores, so the time without links is a measured one."""
    factors = case.factors != "off"
    computing = median(timing.step_seconds for timing in unshaped)
    seconds = median(timing.step_seconds for timing in timings)
    return [
        f"{case.hosts} hosts, factors {case.factors}",
        f"{case.hosts * ALEXNET.batch_size / seconds:.1f}",
        f"{median(timing.bytes_per_step for timing in timings) / 1e6:.1f}",
        f"{busier_direction_bytes(case.hosts, factors=factors) / 1e6:.1f}",
        f"{seconds:.2f}",
        f"{max(computing, link_seconds(case.hosts, 1e9, factors=factors)):.2f}",
    ]


def measure_speed() -> list[Finding]:
    two, three, dense = Case("gradwire", 2), Case("gradwire", 3), Case("gradwire", 2, factors="off")
    ours, ddp = in_turn(two, Case("pytorch", 2))
    shaped, unshaped = in_turn(three, Case("gradwire", 3, shaped=False))
    two_unshaped = [measure(Case("gradwire", 2, shaped=False))]
    rows = [
        model_row(two, ours, two_unshaped),
        model_row(three, shaped, unshaped),
        model_row(dense, [measure(dense)], two_unshaped),
    ]
    header = ["At 1 Gbit/s", "Examples/sec", "MB a step", "Predicted", "Step, s", "Predicted"]
    print_table(header, rows)
    print()
    return [
        speed_finding("two hosts at 1 Gbit/s, against DDP there", ours, ddp, 2),
        speed_finding("three hosts at 1 Gbit/s, against unshaped", shaped, unshaped, 0.85),
    ]


def measure_encryption() -> list[Finding]:
    default = Case("gradwire", 2, transport="auto")
    encrypted, clear = in_turn(default, replace(default, encrypted=False))
    # Whole gradients and weights around a batch of one: next to nothing but the exchange.
    exchange = replace(default, factors="off", batch_size=1)
    full, full_in_clear = in_turn(exchange, replace(exchange, encrypted=False))
    share = link_seconds(2, 1e9, factors=False) / median(timing.step_seconds for timing in full)
    return [
        speed_finding("two hosts at 1 Gbit/s, against --encrypt=false", encrypted, clear, 0.9),
        speed_finding("the exchange alone there, against the same", full, full_in_clear, 0.9),
        Finding(
            "the share of the link that it fills", f"{share:.0%}", "at least 90%", share >= 0.9
        ),
    ]


MEASURES = {"speed": measure_speed, "encryption": measure_encryption}


def main() -> bool:
    parser = argparse.ArgumentParser(prog="bench/links.sh", description=__doc__)
    _, measures = parse_with_choices(parser, "measure", MEASURES)
    pin_to_cores()
    os.environ["GRADWIRE_BUILD_DIR"] = str(Path(os.environ["GRADWIRE_PROGRAM"]).parents[1])
    return print_findings([finding for measure in measures.values() for finding in measure()])


if __name__ == "__main__":
    run_command(main)
