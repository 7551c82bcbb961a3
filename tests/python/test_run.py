"""gradwire run, with shell commands as ranks."""

import csv
import json
import os
import signal
from pathlib import Path

import pytest
from shell_ranks import (
    LEAVE_A_GRANDCHILD,
    by_rank,
    event,
    lives,
    noted_pids,
    shell_for_ssh,
    started,
    status_of,
    wait_until,
)

CONNECTED = event(event="connected")


@pytest.fixture
def run(gradwire, tmp_path):
    def run_script(script, *flags, words=(), env=None):
        command = ["sh", "-c", script, "sh", *words]
        return gradwire("run", "--run_dir=run", *flags, "--", *command, cwd=tmp_path, env=env)

    return run_script


@pytest.fixture(scope="module")
def far(tmp_path_factory):
    return shell_for_ssh(tmp_path_factory.mktemp("far"))


def said(result, rank):
    assert result.returncode == 0, result.stderr
    prefix = f"[rank {rank}] "
    return [line[len(prefix) :] for line in result.stdout.split("\n") if line.startswith(prefix)]


def summary_in(folder):
    return json.loads((folder / "run/summary.json").read_text())


def test_output_is_prefixed_kept_apart_and_logged(run, tmp_path):
    result = run("echo out $GRADWIRE_RANK/$GRADWIRE_SIZE; printf unended >&2", "--workers=3")
    assert [said(result, rank) for rank in range(3)] == [["out 0/3"], ["out 1/3"], ["out 2/3"]]
    assert "[rank 2] unended\n" in result.stderr
    assert result.stdout.endswith("Results in     run\n")
    assert (tmp_path / "run/logs/rank-1.log").read_text() == "out 1/3\nunended\n"


def test_an_endless_line_is_broken_and_a_redrawn_one_thinned(run):
    result = run(by_rank("head -c 300000 /dev/zero | tr '\\0' x", "printf '1\\r2\\r3\\r\\n'"))
    assert [len(line) for line in said(result, 0)] == [65536] * 4 + [37856]
    assert said(result, 1) == ["3"]


def test_the_config_has_what_was_given_with_its_type(run):
    flags = ["--lr=1", "--optimizer=lion", "--epochs=3", "--shuffle=false", "--model=7"]
    settings = ["--set", "a=.5", "--set=b=true", "--set", "c=x=y", "--set", "d=007"]
    [config] = said(run('printf "%s" "$GRADWIRE_CONFIG"', *flags, *settings), 0)
    assert config == (
        '{"model":"7","epochs":3,"optimizer":"lion","lr":1.0,"shuffle":false,'
        '"a":0.5,"b":true,"c":"x=y","d":"007"}'
    )


def test_a_rank_has_no_signal_blocked_or_ignored(gradwire, tmp_path):
    result = gradwire("run", "--", "grep", "^Sig[BI]", "/proc/self/status", cwd=tmp_path)
    assert [int(line.split()[1], 16) & 0x7FFFFFFF for line in said(result, 0)] == [0, 0]


@pytest.mark.parametrize(
    ("flags", "shares"),
    [
        (["--device=cuda"], ["4,5", "6,7"]),
        (["--gpus_per_worker=1"], ["4", "5"]),
        (["--device=cuda", "--workers=5"], ["4", "5", "6", "7", "4"]),
        (["--gpus_per_worker=1", "--framework=pytorch-ddp"], ["4,5", "4,5"]),
    ],
)
def test_gpus_are_shared_out(run, flags, shares):
    result = run("echo $CUDA_VISIBLE_DEVICES", *flags, env={"CUDA_VISIBLE_DEVICES": "4,5,6,7"})
    assert [said(result, rank)[0] for rank in range(len(shares))] == shares


def test_another_host_gets_exact_words_the_folder_and_named_variables(run, far, tmp_path):
    words = ["a b", "", "$HOME `x` '\"", "--lr", "--", "{rank}", "é\\"]
    script = 'printf "<%s>\\n" "$@"; pwd; echo $GRADWIRE_LOCAL_RANK $ONLY_HERE $OMP_NUM_THREADS'
    env = far | {"ONLY_HERE": "passed", "OMP_NUM_THREADS": "11"}
    result = run(script, "-H", "me@far", "--workers=2", "-x", "ONLY_HERE", words=words, env=env)
    assert said(result, 1) == [*(f"<{word}>" for word in words), str(tmp_path), "1 passed 11"]


def test_metrics_are_means_over_the_ranks_that_logged(run, tmp_path):
    def log(step, **metrics):
        return event(event="log", step=step, metrics=metrics)

    early = log(1, loss=1) + log(2, loss=4) + "echo junk >&$GRADWIRE_EVENTS_FD"
    late = "sleep 0.3; " + log(2, loss=2, top=0.5) + "sleep 0.3; " + log(2, test_accuracy=0.75)
    assert run(by_rank(early, late + ":"), "--batch_size=10").returncode == 0
    with (tmp_path / "run/metrics.csv").open() as file:
        rows = list(csv.DictReader(file))
    cells = ["step", "examples", "train_loss", "test_accuracy", "top"]
    assert [[row[cell] for cell in cells] for row in rows] == [
        ["1", "20", "1", "", ""],
        ["2", "40", "3", "0.75", "0.5"],
    ]
    summary = summary_in(tmp_path)
    assert (summary["steps"], summary["train_loss"], summary["test_loss"]) == (2, 3, None)
    assert summary["metrics"]["top"] == 0.5
    assert all(process["peak_rss_mb"] > 0 for process in summary["processes"])
    assert ",worker,1," in (tmp_path / "run/processes.csv").read_text()


def test_a_failure_ends_the_job_with_the_ranks_name_and_last_lines(run, tmp_path):
    failing = "until [ -e pids-0 ]; do sleep 0.01; done; echo oh no >&2; exit 3"
    result = run(LEAVE_A_GRANDCHILD + by_rank("sleep 60", failing))
    assert result.returncode == 1
    assert "The last lines of rank 1:\n    oh no\ngradwire: rank 1 exited with status 3" in (
        result.stderr
    )
    assert summary_in(tmp_path)["status"] == "failed"
    assert not any(map(lives, noted_pids(tmp_path)))


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (CONNECTED + "sleep 0.3; kill -SEGV $$", "rank 1 was killed by SIGSEGV"),
        (CONNECTED + "exit 0", "rank 1 exited with status 0 while the others still needed it"),
    ],
)
def test_the_blamed_rank_is_named_and_not_the_one_that_fell_over_it(run, second, cause):
    result = run(by_rank(CONNECTED + event(event="blame", rank=1) + "exit 1", second))
    assert result.returncode == 1
    assert cause in result.stderr


def test_a_rank_that_never_connects_fails_those_that_wait(run):
    result = run(by_rank("sleep 0.1; " + CONNECTED + "sleep 60", "exit 0"))
    assert result.returncode == 1
    assert "rank 1 exited with status 0 without ever connecting" in result.stderr


def children_of(pid):
    pids = (int(path.name) for path in Path("/proc").glob("[0-9]*"))
    return [child for child in pids if status_of(child)[1:2] == [str(pid)]]


def test_a_dead_server_fails_the_job(program, tmp_path):
    script = LEAVE_A_GRANDCHILD + "sleep 60"
    with started(program, tmp_path, "run", "--", "sh", "-c", script) as job:
        pids = noted_pids(tmp_path)

        def servers():
            return {pid for guard in children_of(job.pid) for pid in children_of(guard)} - {*pids}

        wait_until(servers)
        os.kill(servers().pop(), signal.SIGKILL)
        assert "ps 0 was killed by SIGKILL" in job.communicate(timeout=20)[1]
        assert job.returncode == 1


def test_ctrl_c_reaches_the_ranks_and_then_escalates(program, tmp_path):
    polite = "trap 'echo interrupted; exit' INT; " + LEAVE_A_GRANDCHILD + "sleep 60"
    deaf = "trap '' INT TERM; " + LEAVE_A_GRANDCHILD + "sleep 60"
    with started(
        program, tmp_path, "run", "--run_dir=run", "--", "sh", "-c", by_rank(polite, deaf)
    ) as job:
        pids = noted_pids(tmp_path)
        job.send_signal(signal.SIGINT)
        assert "[rank 0] interrupted" in job.communicate(timeout=20)[0]
        assert job.returncode == 130
    assert summary_in(tmp_path)["status"] == "stopped"
    assert not any(map(lives, pids))


@pytest.mark.parametrize("hosts", [[], ["-H", "me@far", "--workers=2"]])
def test_nothing_outlives_a_killed_launcher(program, far, tmp_path, hosts):
    command = ["sh", "-c", LEAVE_A_GRANDCHILD + "sleep 60"]
    with started(program, tmp_path, "run", *hosts, "--", *command, env=far) as job:
        pids = noted_pids(tmp_path)
        assert all(map(lives, pids))
        job.kill()
    wait_until(lambda: not any(map(lives, pids)))


def test_a_lost_host_fails_the_job(program, far, tmp_path):
    command = ["sh", "-c", LEAVE_A_GRANDCHILD + "sleep 60"]
    with started(program, tmp_path, "run", "-H", "me@far", "--", *command, env=far) as job:
        pids = noted_pids(tmp_path, ranks=1)
        agent = int(status_of(status_of(pids[1])[1])[1])
        os.kill(agent, signal.SIGKILL)
        assert "lost the ssh connection to far" in job.communicate(timeout=20)[1]
        assert job.returncode == 1
    wait_until(lambda: not any(map(lives, pids)))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--", "no-such-program"], "cannot run 'no-such-program', as it is not on the PATH"),
        (["--", "/etc/passwd"], "it is not executable"),
        (["true"], "put -- before the command"),
        (["--workers=2"], "there is no command"),
        (["--set", "a", "--", "true"], "write NAME=VALUE"),
        (["-x", "NOT_SET_ANYWHERE", "--", "true"], "which is not set"),
        (["--gpus_per_worker=2", "-x", "CUDA_VISIBLE_DEVICES=0", "--", "true"], "needs 4 there"),
        (["--framework=jax", "--", "true"], "choose pytorch-ddp or tensorflow"),
    ],
)
def test_a_mistake_is_one_sentence_and_leaves_no_run(gradwire, tmp_path, arguments, cause):
    result = gradwire("run", *arguments, cwd=tmp_path, env={"XDG_CONFIG_HOME": tmp_path})
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert cause in result.stderr
    assert not list(tmp_path.iterdir())


def test_tensorflow_gets_one_cluster_with_a_port_for_each_rank(run):
    result = run('echo "$TF_CONFIG"; echo "<$GRADWIRE_PS_HOSTS>"', "--framework=tensorflow")
    first, second = (json.loads(said(result, rank)[0]) for rank in range(2))
    assert first["cluster"] == second["cluster"]
    assert len(set(first["cluster"]["worker"])) == 2
    assert second["task"] == {"type": "worker", "index": 1}
    assert said(result, 0)[1] == "<>"


def test_a_file_adds_a_framework(gradwire, tmp_path):
    (tmp_path / "wrap").write_text('#!/bin/sh\necho "wrapped $WHO"; exec "$@"\n')
    (tmp_path / "wrap").chmod(0o700)
    (tmp_path / "mine.pbtxt").write_text(
        'description: "Mine" default_workers: 3 max_workers: 3 wrapper: "wrap"\n'
        'command: ["printf", "<%s>", "{rank} of {size}; $HOME {{rank}}", "{command}", "end"]\n'
        'environment { name: "WHO" value: "w{local_rank}" }\n'
    )
    (tmp_path / "greedy.pbtxt").write_text('memory_mb_per_worker: 900000000 command: "true"')
    (tmp_path / "broken.pbtxt").write_text('command: "{rnak}"')

    def run_with(*arguments):
        return gradwire("run", *arguments, cwd=tmp_path, env={"GRADWIRE_FRAMEWORKS": tmp_path})

    assert said(run_with("--framework=mine", "--", "{size}", "b c"), 2) == [
        "wrapped w2",
        "<2 of 3; $HOME {rank}><{size}><b c><end>",
    ]
    listed = run_with("--list_frameworks")
    assert {"mine", "pytorch-ddp", "tensorflow"} <= set(listed.stdout.split())
    assert "broken.pbtxt" in listed.stderr
    for flags, cause in [
        (["--framework=mine", "--workers=4"], "mine takes at most 3 workers"),
        (["--framework=greedy"], "greedy wants 900,000,000 MB"),
        (["--framework=broken"], "a template cannot have {rnak}"),
    ]:
        result = run_with(*flags)
        assert result.returncode == 2
        assert cause in result.stderr
