"""Jobs that a scheduler starts, signals and starts again, and servers that crash."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from shell_ranks import lives, shell_for_ssh, started, wait_until

SMALL = ["--data=synthetic", "--threads=1", "--batch_size=2", "--eval_examples=0", "--run_dir=run"]
ENDLESS = [*SMALL, "--steps=1000000000", "--log_every=100", "--progress=none"]


def summary(folder):
    return json.loads((folder / "run/summary.json").read_text())


def count_events(folder, kind):
    with contextlib.suppress(FileNotFoundError):
        return len(re.findall(f'"kind": ?"{kind}"', (folder / "run/events.jsonl").read_text()))
    return 0


def processes_of(job):
    """The ids of a launcher's servers and workers, by names such as "ps 0"."""
    lines = subprocess.check_output(["ps", "-ww", "-eo", "pid,ppid,args"], text=True).splitlines()
    rows = [line.split(None, 2) for line in lines[1:]]
    family = {str(job.pid)}
    for _ in range(4):
        family |= {pid for pid, parent, _ in rows if parent in family}
    named = ((pid, re.search(r"gradwire-(\w+) .*--task_index=(\d+)", row)) for pid, _, row in rows)
    return {f"{m[1]} {m[2]}": int(pid) for pid, m in named if m and pid in family}


def waits_for_reader(thread):
    with contextlib.suppress(OSError):
        return (thread / "wchan").read_text() in ("wait_for_partner", "fifo_open")
    return False


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def run_tasks(program, folder, flags, variables_of):
    """Three tasks of `gradwire train`. Returns each one's exit status and stderr."""
    with contextlib.ExitStack() as stack:
        tasks = [
            stack.enter_context(started(program, folder, "train", *flags, env=variables_of(rank)))
            for rank in range(3)
        ]
        said = [task.communicate(timeout=60)[1] for task in tasks]
        return [task.returncode for task in tasks], said


def slurm_task(rank):
    return {"SLURM_STEP_NUM_TASKS": "3", "SLURM_STEP_NUM_NODES": "1", "SLURM_PROCID": str(rank)}


@pytest.mark.parametrize("mode", ["sync", "single"])
def test_one_command_starts_a_job_continues_it_and_finds_it_done(gradwire, tmp_path, mode):
    def train(*flags):
        recipe = [*SMALL, f"--mode={mode}", "--slots=2", "--lr=0.01", "--auto_resume"]
        recipe.append("--model=LogReg")
        return gradwire("train", *recipe, *flags, cwd=tmp_path)

    assert train("--steps=5").returncode == 0
    assert "Resuming from step 5" in train("--steps=9").stderr
    finished = (tmp_path / "run/summary.json").read_bytes()
    again = train("--steps=9")
    assert (again.returncode, again.stdout) == (0, "Results in     run\n")
    changed = train("--steps=9", "--lr=0.5")
    assert changed.returncode == 2
    assert "has completed with another --lr" in changed.stderr
    assert (tmp_path / "run/summary.json").read_bytes() == finished
    assert train("--steps=9", "--run_dir=calm").returncode == 0
    models = [(tmp_path / run / "model.safetensors").read_bytes() for run in ("run", "calm")]
    assert models[0] == models[1]


def test_auto_resume_knows_a_job_again_by_relative_paths_and_without_checkpoints(
    gradwire, tmp_path
):
    (tmp_path / "t.csv").write_text(
        "x,y\n" + "".join(f"{n % 7}.5,{'ab'[n % 2]}\n" for n in range(40))
    )
    (tmp_path / "run").mkdir()
    (tmp_path / "run/config.pbtxt").touch()
    flags = ["--data=./t.csv", "--label=y", "--epochs=2", "--checkpoint_every=0", "--auto_resume"]
    for completed in (False, True):
        result = gradwire("train", *flags, "--run_dir=run", cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        assert ("has completed already" in result.stderr) == completed
    assert "give it with --run_dir" in gradwire("train", *flags, cwd=tmp_path).stderr


def test_every_task_of_a_requeued_job_succeeds_and_none_waits_for_a_ps_that_has_refused(
    program, tmp_path
):
    flags = [*SMALL, "--auto_resume", f"--port={free_port()}", "--steps=5"]
    for _ in range(2):
        statuses, said = run_tasks(program, tmp_path, flags, slurm_task)
        assert statuses == [0, 0, 0], said
    assert "has completed already" in said[0]
    statuses, said = run_tasks(program, tmp_path, [*flags, "--seed=1"], slurm_task)
    assert statuses == [2, 2, 2]
    assert all("--seed is 1" in text for text in said)


def test_mpich_on_one_node_needs_no_address(program, tmp_path):
    def variables(rank):
        return {"MPI_LOCALNRANKS": "3", "PMI_SIZE": "3", "PMI_RANK": str(rank)}

    flags = [*SMALL, f"--port={free_port()}", "--steps=5"]
    statuses, said = run_tasks(program, tmp_path, flags, variables)
    assert statuses == [0, 0, 0], said
    assert len(summary(tmp_path)["processes"]) == 3


@pytest.mark.parametrize(
    ("script", "stdin", "status"),
    [
        ('"$@"; exit $?', subprocess.DEVNULL, 0),  # typed into the interactive shell
        ('exec "$@"', subprocess.DEVNULL, 2),  # a task of an srun that was typed there
        ('"$@"; exit $?', subprocess.PIPE, 2),  # the same under a wrapper script
    ],
)
def test_a_command_in_slurms_interactive_shell_is_no_task(program, tmp_path, script, stdin, status):
    shell = ["sh", "-c", f"export SLURM_TASK_PID=$$; {script}", "sh"]
    result = subprocess.run(
        [*shell, program, "train", *SMALL, "--steps=1", "--mode=single"],
        env=os.environ | slurm_task(0) | {"SLURM_PTY_PORT": "1"},
        cwd=tmp_path,
        stdin=stdin,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert result.returncode == status, result.stderr
    assert ("SLURM_STEP_NUM_TASKS" in result.stderr) == (status != 0)


@pytest.mark.parametrize(
    "flags",
    [["--servers=2", "--checkpoint_every=1000000000"], ["--mode=single", "--checkpoint_every=0"]],
)
def test_sigusr1_to_any_or_all_processes_saves_and_the_job_goes_on(program, tmp_path, flags):
    with started(program, tmp_path, "train", *ENDLESS, *flags) as job:
        wait_until(lambda: count_events(tmp_path, "start"), 60)
        pids = [job.pid, *processes_of(job).values()]
        assert len(pids) == (5 if "--servers=2" in flags else 1)
        for saves, targets in enumerate([*([pid] for pid in pids), pids]):
            assert count_events(tmp_path, "save") == saves
            for pid in targets:
                os.kill(pid, signal.SIGUSR1)
            wait_until(lambda before=saves: count_events(tmp_path, "save") > before)
        assert all(map(lives, pids))
        assert list(tmp_path.glob("run/checkpoints/*.ckpt"))
        job.terminate()
        assert job.wait(timeout=60) == 128 + signal.SIGTERM


@pytest.mark.parametrize("server", ["ps 0", "ps 1"])
def test_the_same_crash_twice_ends_the_restarts_but_kills_do_not(program, tmp_path, server):
    with started(program, tmp_path, "train", *ENDLESS, "--servers=2") as job:
        wait_until(lambda: count_events(tmp_path, "start"), 60)
        for restarts, number in enumerate([signal.SIGKILL, signal.SIGKILL, signal.SIGSEGV]):
            os.kill(processes_of(job)[server], number)
            wait_until(lambda n=restarts: count_events(tmp_path, "recovery") > n, 60)
            wait_until(lambda: server in processes_of(job))
            metrics = tmp_path / "run/metrics.csv"
            size = metrics.stat().st_size
            wait_until(lambda file=metrics, before=size: file.stat().st_size > before, 60)
        os.kill(processes_of(job)[server], signal.SIGSEGV)
        said = job.communicate(timeout=60)[1]
    assert job.returncode == 1
    assert re.search(rf"{server} \(pid \d+\) was killed by SIGSEGV for the second time.*\n$", said)
    assert said.count("Restart ") == 3
    assert summary(tmp_path)["status"] == "failed"


def test_records_from_another_host_that_fail_or_stall_hold_up_nothing(program, tmp_path):
    (tmp_path / "far").mkdir()
    (tmp_path / "run/logs").mkdir(parents=True)
    (tmp_path / "run/tensorboard").touch()  # nothing can be written under it
    stuck = tmp_path / "run/logs/ps-0.log"  # opening it waits for a reader
    os.mkfifo(stuck)
    far = shell_for_ssh(tmp_path / "far")
    with started(program, tmp_path, "train", *ENDLESS, "-H", "me@far", env=far) as job:
        threads = Path(f"/proc/{job.pid}/task")
        wait_until(lambda: any(map(waits_for_reader, threads.iterdir())), 60)
        first = processes_of(job)["ps 0"]
        os.kill(first, signal.SIGKILL)
        wait_until(lambda: processes_of(job).get("ps 0", first) != first)
        reader = os.open(stuck, os.O_RDWR)
        stuck.unlink()
        os.close(reader)
        wait_until(lambda: count_events(tmp_path, "recovery"), 60)
        job.send_signal(signal.SIGUSR2)
        wait_until(lambda: list(tmp_path.glob("run/checkpoints/*.ckpt")), 60)
        job.terminate()
        said = job.communicate(timeout=60)[1]
    assert job.returncode == 128 + signal.SIGTERM
    assert said.count("a record is incomplete") == 1


def test_a_checkpoint_that_the_launcher_cannot_store_stays_on_its_host(gradwire, tmp_path):
    (tmp_path / "far").mkdir()
    (tmp_path / "run").mkdir()
    (tmp_path / "run/checkpoints").touch()
    flags = [*ENDLESS, "--checkpoint_seconds=1", "-H", "me@far"]
    cache = tmp_path / "far"
    result = gradwire("train", *flags, cwd=tmp_path, env=shell_for_ssh(cache))
    assert result.returncode == 1
    kept = re.search("with its newest checkpoint, remain in (.*) on far", result.stderr)
    assert kept, result.stderr
    assert list(Path(kept[1]).glob("checkpoints/*.ckpt"))
