"""What happens to a job's processes shows wherever its results do."""

import csv
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest
from reports import Page
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
COUNTS = {
    "join": "joins",
    "leave": "leaves",
    "loss": "losses",
    "save": "saves",
    "recovery": "recoveries",
    "resume": "resumes",
}


def events_of(run):
    lines = (run / "events.jsonl").read_text().split("\n")[:-1]
    return [json.loads(line) for line in lines]


def rows_of(run):
    lines = (run / "metrics.csv").read_text().split("\n")[:-1]
    return list(csv.DictReader(lines))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def free_address(host):
    with socket.create_server((host, 0)) as listener:
        return f"{host}:{listener.getsockname()[1]}"


@pytest.fixture(scope="module")
def troubled(program, gradwire, tmp_path_factory):
    """A run that has had every kind of event, and has gone back over steps that it had charted."""
    run = tmp_path_factory.mktemp("troubled") / "run"
    hosts = ",".join(free_address(f"127.{100 + rank}.0.{1 + os.getpid() % 250}") for rank in (0, 1))
    started = []

    def start(role, *flags):
        command = [program.with_name(f"gradwire-{role}"), "--ps_hosts", hosts, "--run_dir", run]
        started.append(subprocess.Popen([*command, *flags], stdout=subprocess.DEVNULL))
        return started[-1]

    def await_event(kind, count=1):
        wait_until(lambda: sum(event["kind"] == kind for event in events_of(run)) >= count)

    def await_new_steps():
        rows = len(rows_of(run))
        wait_until(lambda: len(rows_of(run)) >= rows + 3)

    try:
        job = ["--data=synthetic", "--image_size=4", "--steps=1000000000", "--log_every=20"]
        job += ["--workers=1", "--max_workers=3", "--threads=1", "--trace", "--progress=none"]
        lead = start("ps", *job, "--eval_every=0")
        shard = start("ps", "--task_index=1")
        start("worker")
        wait_until((run / "events.jsonl").exists)
        await_event("start")
        for count, (ending, kind) in enumerate([("terminate", "leave"), ("kill", "loss")], 1):
            worker = start("worker")
            await_event("join", count)
            getattr(worker, ending)()
            await_event(kind)
        await_new_steps()
        shard.kill()
        shard.wait()
        start("ps", "--task_index=1")
        await_event("recovery")
        await_new_steps()
        lead.send_signal(signal.SIGINT)
        assert lead.wait(60) == 130
    finally:
        for process in started:
            process.kill()
            process.wait()

    steps = json.loads((run / "summary.json").read_text())["steps"]
    result = gradwire("train", "--resume", "--run_dir", run, "--steps", steps + 50)
    assert result.returncode == 0, result.stderr
    return run, result.stdout


def test_the_summary_counts_and_lists_every_event(troubled):
    run, printed = troubled
    summary = json.loads((run / "summary.json").read_text())
    assert summary["events"] == events_of(run)
    kinds = Counter(event["kind"] for event in summary["events"])
    assert all(summary[plural] == kinds[kind] > 0 for kind, plural in COUNTS.items()), kinds
    assert "1 leave, 2 losses, 2 saves, 1 recovery, 1 resume" in printed


def test_the_timeline_marks_every_event(troubled):
    run, _ = troubled
    trace = json.loads((run / "trace.json").read_text())["traceEvents"]
    marks = [(mark["name"], mark["args"]["text"]) for mark in trace if mark["ph"] == "i"]
    assert marks == [(event["kind"], event["text"]) for event in events_of(run)]


def test_the_report_shows_every_event_and_opens_the_runs_of_earlier_releases(
    troubled, gradwire, tmp_path
):
    run, _ = troubled
    earlier = [
        shutil.copytree(FIXTURES / old, tmp_path / old)
        for old in ("format_1", "release_1/runs/table")
    ]
    result = gradwire("report", run, *earlier, "--out", tmp_path / "report.html")
    assert result.returncode == 0, result.stderr
    text = Page((tmp_path / "report.html").read_text()).text
    for event in events_of(run):
        assert event["kind"] not in COUNTS or event["text"] in text
    for old in earlier:
        accuracy = json.loads((old / "summary.json").read_text())["test_accuracy"]
        assert old.name in text
        assert f"{100 * accuracy:.2f}" in text


def assert_tensorboard_has_each_row_once(run):
    steps = [int(row["step"]) for row in rows_of(run)]
    folder = str(run / "tensorboard")
    scalars = event_accumulator.EventAccumulator(folder, {"scalars": 0}).Reload()
    assert [point.step for point in scalars.Scalars("train/loss")] == steps
    served = plugin_event_accumulator.EventAccumulator(folder, {"tensors": 0}).Reload()
    assert [point.step for point in served.Tensors("train/loss")] == steps


def test_tensorboard_shows_no_step_twice_after_a_recovery(troubled):
    assert_tensorboard_has_each_row_once(troubled[0])


def test_tensorboard_shows_no_step_twice_after_a_resume(gradwire, tmp_path):
    run = tmp_path / "run"
    gradwire("train", "--data=synthetic", "--steps=20", "--checkpoint_every=10", "--run_dir", run)
    (run / "checkpoints/step-000000020.ckpt").unlink()
    result = gradwire("train", "--resume", "--run_dir", run, "--steps=30")
    assert result.returncode == 0, result.stderr
    assert_tensorboard_has_each_row_once(run)
