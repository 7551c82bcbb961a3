import os
import signal
import subprocess

import pytest
from experiments import TINY, column, processes_with, wait_until

from gradwire.commands.report import report_content


def snapshot(folder):
    return {file: file.stat().st_mtime_ns for file in folder.rglob("*")}


@pytest.fixture
def sweep(gradwire, bare_python, tmp_path):
    return lambda *flags: gradwire("sweep", *TINY, "--out", tmp_path, *flags, env=bare_python)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_sweep_leaves_no_process_and_redoes_only_what_is_missing(
    sweep, program, bare_python, tmp_path, number
):
    mark = f"SWEEP_UNDER_TEST={tmp_path}"
    first = subprocess.Popen(
        ["env", mark, program, "sweep", *TINY, "--steps", "5,100000000", "--out", tmp_path],
        env=os.environ | bare_python,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        wait_until((tmp_path / "runs/steps-100000000_seed-0/metrics.csv").exists)
        assert len(processes_with(mark)) >= 5
        rival = sweep("--steps", "5,6")
        assert rival.returncode == 2
        assert "another sweep" in rival.stderr
        first.send_signal(number)
        assert first.wait(30) == (-number if number == signal.SIGKILL else 128 + number)
    finally:
        first.kill()
    wait_until(lambda: not processes_with(mark), seconds=10)
    second_status = "pending" if number == signal.SIGKILL else "stopped"
    assert column(tmp_path, "status") == ["completed", second_status]
    assert "Not finished: 1 of 2 runs." in report_content(tmp_path)[1].answer

    finished = snapshot(tmp_path / "runs/steps-5_seed-0")
    again = sweep("--steps", "5,6")
    assert "1 run to do" in again.stderr
    assert column(tmp_path, "steps", "status") == [("5", "completed"), ("6", "completed")]
    assert snapshot(tmp_path / "runs/steps-5_seed-0") == finished
    assert (tmp_path / "abandoned/steps-100000000_seed-0/config.pbtxt").is_file()


def test_a_list_and_the_repeats_may_grow_but_other_settings_are_refused(sweep, tmp_path):
    assert sweep("--mode=single", "--lr=0.1").returncode == 0
    grown = sweep("--mode=single", "--lr=0.2,0.10", "--repeat=2")
    assert "3 runs to do" in grown.stderr
    assert column(tmp_path, "lr", "seed") == [
        ("0.2", "0"),
        ("0.2", "1"),
        ("0.10", "0"),
        ("0.10", "1"),
    ]

    before = snapshot(tmp_path / "runs"), (tmp_path / "results.csv").read_text()
    for flags, complaint in [(["--steps=6"], "steps 5"), (["--lr=0.2"], "lr 0.1")]:
        refused = sweep("--mode=single", "--lr=0.1,0.2", "--repeat=2", *flags)
        assert refused.returncode == 2
        assert f"holds a run with {complaint}," in refused.stderr
    assert (snapshot(tmp_path / "runs"), (tmp_path / "results.csv").read_text()) == before


def test_a_run_that_did_not_complete_is_kept_and_tried_again(sweep, tmp_path):
    sweep("--mode=single", "--lr=0.1,0.2")
    (tmp_path / "runs/lr-0.2_seed-0/summary.json").write_text('{"status": "comp')
    assert sweep("--mode=single", "--lr=0.1,0.2").returncode == 0
    assert column(tmp_path, "run_dir") == ["runs/lr-0.1_seed-0", "runs/lr-0.2_seed-0.2"]
    assert (tmp_path / "abandoned/lr-0.2_seed-0/metrics.csv").is_file()


@pytest.mark.parametrize(
    ("name", "complaint"), [("results.csv", "other results"), ("experiment.json", "damaged")]
)
def test_a_folder_with_files_that_are_not_understood_is_left_alone(
    sweep, tmp_path, name, complaint
):
    (tmp_path / name).write_text("[1]")
    refused = sweep()
    assert refused.returncode == 2
    assert complaint in refused.stderr
    assert (tmp_path / name).read_text() == "[1]"
