"""--detach, and gradwire jobs, logs and stop."""

import json
import os
import signal
import subprocess

import pytest
from shell_ranks import LEAVE_A_GRANDCHILD, lives, noted_pids, started, status_of, wait_until

ENDLESS_TRAINING = ["--data=synthetic", "--steps=100000000", "--eval_examples=0", "--threads=1"]


@pytest.fixture
def here(gradwire, tmp_path):
    """Runs gradwire in the test's folder, and stops whatever the test leaves running."""
    yield lambda *arguments: gradwire(*arguments, cwd=tmp_path)
    for run in tmp_path.glob("runs/*"):
        gradwire("stop", run)


def states(here):
    return dict(line.split()[:2] for line in here("jobs").stdout.splitlines()[1:])


def detach(here, name, script):
    result = here("run", "--detach", f"--run_dir=runs/{name}", "--", "sh", "-c", script)
    assert result.returncode == 0, result.stderr
    assert result.stdout == f"Results in     runs/{name}\n"


def record_of(run):
    return json.loads((run / "job.json").read_text())


def test_the_five_states_are_told_apart(here, tmp_path):
    for name, script in [("completed", "true"), ("failed", "false")]:
        detach(here, name, script)
    for name in ["running", "died"]:
        detach(here, name, "sleep 60")
    detach(here, "stopped", LEAVE_A_GRANDCHILD + "sleep 60")
    pids = noted_pids(tmp_path)
    os.kill(record_of(tmp_path / "runs/died")["pid"], signal.SIGKILL)
    assert here("stop", "stopped").stdout == "runs/stopped  stopped\n"
    assert not any(map(lives, pids))
    names = ["completed", "failed", "running", "died", "stopped"]
    wait_until(lambda: states(here) == {f"runs/{name}": name for name in names})


def test_logs_follows_the_newest_run_to_its_end(here):
    detach(here, "older", "echo other")
    detach(here, "newer", "echo first; sleep 0.4; echo last >&2")
    followed = here("logs", "-f").stdout
    assert followed.index("[rank 1] first") < followed.index("[rank 1] last")
    assert followed.endswith("Results in     runs/newer\n")
    assert here("logs", "runs/newer").stdout == followed


def test_an_attached_run_is_a_job_too(here, program, tmp_path):
    command = ["sh", "-c", "echo hello; sleep 60"]
    with started(program, tmp_path, "run", "--run_dir=runs/a", "--", *command) as job:
        wait_until(lambda: "[rank 1] hello" in here("logs").stdout)
        assert states(here) == {"runs/a": "running"}
        assert here("stop", "runs/a").returncode == 0
        assert job.wait(timeout=20) == 128 + signal.SIGTERM


@pytest.mark.parametrize("mode", ["sync", "single"])
def test_detached_training_is_stopped_and_resumed(here, tmp_path, mode):
    for flags in [[*ENDLESS_TRAINING, f"--mode={mode}"], ["--resume"]]:
        result = here("train", "--detach", "--run_dir=runs/t", *flags)
        assert result.returncode == 0, result.stderr
        assert states(here) == {"runs/t": "running"}
        assert here("train", "--detach", "--run_dir=runs/t", "--resume").returncode == 2
        assert here("stop", "t").stdout == "runs/t  stopped\n"
    assert json.loads((tmp_path / "runs/t/summary.json").read_text())["status"] == "stopped"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "--detach", "--workers=0", "--", "true"], "--workers is 0"),
        (["run", "--detach", "--", "no-such-program"], "not on the PATH"),
        (["train", "--detach", "--data=./missing.csv"], "missing.csv"),
    ],
)
def test_a_detached_jobs_mistake_is_told_at_once(here, tmp_path, arguments, cause):
    result = here(*arguments)
    assert result.returncode == 2
    assert cause in result.stderr
    assert not list(tmp_path.glob("runs/*"))


def test_a_process_that_reuses_the_id_is_left_alone(here, tmp_path):
    assert here("run", "--run_dir=runs/a", "--", "true").returncode == 0
    run = tmp_path / "runs/a"
    (run / "summary.json").unlink()
    with subprocess.Popen(["sleep", "60"]) as stranger:
        try:
            record = record_of(run) | {"pid": stranger.pid}
            ticks = int(status_of(stranger.pid)[19])
            for change, state, status in [
                ({"start_ticks": ticks - 1}, "died", 0),
                ({"start_ticks": ticks, "boot_id": "earlier"}, "died", 0),
                ({"start_ticks": ticks, "boot_id": "other", "host": "far"}, "unknown", 2),
            ]:
                (run / "job.json").write_text(json.dumps(record | change))
                assert states(here) == {"runs/a": state}
                assert here("stop", "a").returncode == status
            assert stranger.poll() is None
        finally:
            stranger.kill()
