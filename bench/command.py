"""What the benchmark commands share: choosing by name, printing a table, and how they end."""

import argparse
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NoReturn, TypeVar

T = TypeVar("T")


class BenchError(Exception):
    """A measurement could not be made. The message is for the user."""


def parse_with_choices(
    parser: argparse.ArgumentParser, noun: str, choices: Mapping[str, T]
) -> tuple[argparse.Namespace, dict[str, T]]:
    """Parses the command line, whose bare words pick from `choices`. No word picks them all."""
    listed = ", ".join(choices)
    parser.add_argument("names", nargs="*", metavar=noun, help=f"{listed} (default: all)")
    arguments = parser.parse_intermixed_args()
    for name in arguments.names:
        if name not in choices:
            parser.error(f"there is no {noun} '{name}': choose from {listed}")
    return arguments, {name: choices[name] for name in arguments.names or choices}


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Prints Markdown that also lines up in a terminal."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, ["-" * width for width in widths], *rows):
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        print(f"| {' | '.join(cells)} |", flush=True)


@dataclass(frozen=True)
class Finding:
    what: str
    measured: str
    target: str
    met: bool


def print_findings(findings: Sequence[Finding]) -> bool:
    """Returns whether every target is met."""
    rows = [[f.what, f.measured, f.target, "yes" if f.met else "NO"] for f in findings]
    print_table(["What", "Measured", "Target", "Met"], rows)
    return all(finding.met for finding in findings)


def run_command(main: Callable[[], bool]) -> NoReturn:
    """Exits 0 if `main` returns true. A signal unwinds it, so its processes and files go too."""
    for stop in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda number, _frame: sys.exit(128 + number))
    try:
        sys.exit(0 if main() else 1)
    except BenchError as error:
        sys.exit(str(error))
