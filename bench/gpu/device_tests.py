"""Whether the device works: one step of training, then its share of the test suite."""

import json
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench.command import BenchError, Finding
from bench.gpu.host import LAUNCHERS
from bench.processes import DEADLINE_SECONDS, scratch_folder, started

TESTS_DEADLINE_SECONDS = 1800


def _run(command: Sequence[str], environment: Mapping[str, str], log: Path, seconds: int) -> int:
    with started(command, environment, log) as child:
        try:
            return child.process.wait(seconds)
        except subprocess.TimeoutExpired:
            raise child.error(f"did not end within {seconds} seconds") from None


def require_device(device: str, log: Path) -> None:
    """Raises gradwire's reason once, which every test would otherwise fail with."""
    with scratch_folder() as folder:
        command = [str(LAUNCHERS / "gradwire"), "train", f"--device={device}", "--mode=single"]
        command += ["--data=synthetic", "--steps=1", "--eval_examples=0", f"--run_dir={folder}/run"]
        status = _run(command, {}, log, DEADLINE_SECONDS)
    if status:
        lines = log.read_text(errors="replace").splitlines()
        reasons = [line for line in lines if line.startswith("gradwire: ")]
        raise BenchError(reasons[-1] if reasons else f"gradwire ended with {status}; see {log}.")


def run_device_tests(device: str, log: Path) -> Finding:
    """A test that is skipped counts against the finding, and so does finding no tests."""
    with scratch_folder() as folder:
        results = folder / "results.json"
        command = [str(LAUNCHERS / "device_test"), f"--gtest_filter=*/{device}"]
        command.append(f"--gtest_output=json:{results}")
        status = _run(command, {"GRADWIRE_REQUIRE_DEVICE": device}, log, TESTS_DEADLINE_SECONDS)
        if not results.is_file():
            raise BenchError(f"The device tests broke off with status {status}; see {log}.")
        suites = json.loads(results.read_text(errors="replace"))["testsuites"]
    tests = [test for suite in suites for test in suite["testsuite"]]
    failed = sum("failures" in test for test in tests)
    passed = sum(test["result"] == "COMPLETED" and "failures" not in test for test in tests)
    measured = f"{passed} passed, {failed} failed, {len(tests) - passed - failed} skipped"
    return Finding("Device tests", measured, "all pass", status == 0 and 0 < passed == len(tests))
