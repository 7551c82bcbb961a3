"""What the ranks of gradwire run make of signals, and which GPUs they are given."""

import os
import signal
import subprocess
import sys

import pytest
from shell_ranks import lives, started, status_of, wait_until

# Saves when it is told to, which takes until the test makes the file "go".
SAVER = """
import os, pathlib, signal, time
def save(number, frame):
    pathlib.Path("saving").touch()
    while not os.path.exists("go"):
        time.sleep(0.01)
    pathlib.Path("saved").touch()
    if number != signal.SIGUSR1:
        raise SystemExit
for number in signal.SIGINT, signal.SIGTERM, signal.SIGUSR1:
    signal.signal(number, save)
pathlib.Path("next").write_text(str(os.getpid()))
os.rename("next", "pid")
time.sleep(60)
"""


def under_a_wrapper(program, folder):
    folder.mkdir(exist_ok=True)
    command = ["sh", "-c", '"$@"; echo ended', "sh", sys.executable, "-c", SAVER]
    return started(program, folder, "run", "--workers=1", "--run_dir=run", "--", *command)


def test_a_stopped_rank_finishes_a_long_save_even_under_a_wrapper_script(program, tmp_path):
    folders = [tmp_path / name for name in ("interrupted", "terminated", "all")]
    with (
        under_a_wrapper(program, folders[0]) as interrupted,
        under_a_wrapper(program, folders[1]) as terminated,
        under_a_wrapper(program, folders[2]) as all_signalled,
    ):
        wait_until(lambda: all((folder / "pid").exists() for folder in folders), 60)
        interrupted.send_signal(signal.SIGINT)
        terminated.terminate()
        family = [int((folders[2] / "pid").read_text())]
        while family[-1] != all_signalled.pid:
            family.append(int(status_of(family[-1])[1]))
        for pid in family:
            os.kill(pid, signal.SIGTERM)
        wait_until(lambda: all((folder / "saving").exists() for folder in folders))
        # Longer than any process gets that shows no sign of a save.
        with pytest.raises(subprocess.TimeoutExpired):
            terminated.wait(timeout=9)
        for folder in folders:
            (folder / "go").touch()
        jobs = [interrupted, terminated, all_signalled]
        assert [job.wait(timeout=20) for job in jobs] == [130, 143, 143]
    assert all((folder / "saved").exists() for folder in folders)


def test_sigusr1_reaches_a_handler_and_spares_the_rest_and_a_second_stop_is_final(
    program, tmp_path
):
    with under_a_wrapper(program, tmp_path) as job:
        wait_until((tmp_path / "pid").exists, 60)
        rank = int((tmp_path / "pid").read_text())
        wrapper = int(status_of(rank)[1])
        job.send_signal(signal.SIGUSR1)
        wait_until((tmp_path / "saving").exists)
        assert lives(wrapper)
        job.terminate()
        assert any("Waiting for rank 0 to end" in line for line in job.stderr)
        job.terminate()
        assert job.wait(timeout=20) == 143
        wait_until(lambda: not lives(rank))
    assert not (tmp_path / "saved").exists()


@pytest.mark.parametrize(
    ("visible", "count"), [("NoDevFiles", "0 GPUs"), ("3,3", "1 GPU"), ("GPU-1a,none,2", "1 GPU")]
)
def test_only_what_cuda_takes_for_a_gpu_counts_as_one(gradwire, tmp_path, visible, count):
    variables = {"CUDA_VISIBLE_DEVICES": visible}
    result = gradwire("run", "--gpus_per_worker=1", "--", "true", cwd=tmp_path, env=variables)
    assert result.returncode == 2
    assert f"has {count}, and the job needs 2" in result.stderr
