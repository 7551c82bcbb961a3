"""The command line and the result file through which the speed benchmark drives a peer."""

import argparse
import json
import resource
import signal
from pathlib import Path

from bench.processes import DEADLINE_SECONDS
from bench.workloads import WORKLOADS


def start_peer(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Parses the arguments that all peers take, beside those already in `parser`."""
    # Ends the process even if the benchmark is killed and its partners never answer.
    signal.alarm(DEADLINE_SECONDS + 10)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("data", type=Path, help="a folder of IDX files")
    parser.add_argument("--rank", type=int, default=0, help="which worker this is")
    parser.add_argument("--result", type=Path, required=True, help="where worker 0 reports")
    return parser.parse_args()


def write_result(path: Path, examples: int, seconds: float, version: str) -> None:
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    result = {"examples_per_sec": examples / seconds, "version": version, "peak_mb": peak_mb}
    path.write_text(json.dumps(result))
