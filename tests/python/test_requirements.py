"""A job that would run out of something is refused before it trains, and one that fits is not."""

import os
import random
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from experiments import wait_until
from small_data import summary_of

TINY = ("--data=synthetic", "--steps=3", "--batch_size=4", "--eval_examples=4", "--threads=1")
# 784 x 8,000 weights make 25 MB.
WIDE_MODEL = 'layer { flatten {} } layer { dense { outputs: 8000 } } layer { name: "out" dense {} }'


@pytest.fixture
def train(program, tmp_path):
    """Trains into tmp_path/run, after a shell command that sets a limit."""
    (tmp_path / "wide.pbtxt").write_text(WIDE_MODEL)

    def run(limit, *flags, run_dir="run", under=()):
        command = shlex.join([str(program), "train", f"--run_dir={run_dir}", *flags])
        return subprocess.run(
            [*under, "bash", "-c", f"{limit} && exec {command}"],
            cwd=tmp_path,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )

    return run


@pytest.fixture
def memory_limit():
    """Gives the shell command that enters a new cgroup of so many MiB, below this process's."""
    groups = dict(line.split(":")[1:] for line in Path("/proc/self/cgroup").read_text().split())
    parent, limit = Path(f"/sys/fs/cgroup{groups.get('', '')}"), "memory.max"
    if "memory" in groups:
        parent, limit = Path(f"/sys/fs/cgroup/memory{groups['memory']}"), "memory.limit_in_bytes"
    group = parent / f"gradwire-test-{os.getpid()}"
    try:
        group.mkdir()
    except OSError as error:
        pytest.skip(f"cannot make a cgroup: {error}")

    def enter(mebibytes):
        (group / limit).write_text(str(mebibytes << 20))
        return f"echo $$ > {shlex.quote(str(group / 'cgroup.procs'))}"

    try:
        if not (group / limit).exists():
            pytest.skip("this process's cgroup does not hand on the memory controller")
        yield enter
    finally:
        wait_until(lambda: not (group / "cgroup.procs").read_text())
        group.rmdir()


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """20 MB of text, which take about 55 MB to read."""
    noise = random.Random(0)
    rows = [
        ",".join(f"{noise.random():.4f}" for _ in range(20)) + f",{'ab'[i % 2]}\n"
        for i in range(100)
    ]
    path = tmp_path_factory.mktemp("table") / "table.csv"
    path.write_text("".join(f"c{i}," for i in range(20)) + "label\n" + "".join(rows) * 1400)
    return path


def refusal(result):
    """Its one sentence."""
    assert result.returncode == 2, result.stderr
    assert "Training" not in result.stderr
    (sentence,) = [line for line in result.stderr.splitlines() if line.startswith("gradwire")]
    return sentence


def completed(result, run):
    assert result.returncode == 0, result.stderr
    assert (summary_of(run)["saves"], summary_of(run)["recoveries"]) == (1, 0)


def test_too_few_open_files_are_refused_with_a_count_that_suffices(train, tmp_path):
    sentence = refusal(train("ulimit -n 64", *TINY, "--workers=16"))
    needed = re.search(r"would need (\d+) open files for 16 workers.* is 64; .*ulimit -n", sentence)
    assert not (tmp_path / "run/config.pbtxt").exists()
    completed(train(f"ulimit -n {needed[1]}", *TINY, "--workers=16"), tmp_path / "run")


def test_a_launcher_of_programs_that_runs_out_of_open_files_names_the_limit(program, tmp_path):
    command = f"ulimit -n 64 && exec {shlex.quote(str(program))} run --workers=16 -- true"
    done = subprocess.run(
        ["bash", "-c", command],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert done.returncode == 1
    assert "(too many open files); raise the limit with ulimit -n" in done.stderr


def test_a_soft_limit_on_open_files_is_raised(train, tmp_path):
    completed(train("ulimit -Sn 24", *TINY), tmp_path / "run")


def test_a_small_job_fits_a_small_address_space(train, tmp_path):
    completed(train("ulimit -v 400000", *TINY), tmp_path / "run")


@pytest.mark.parametrize("mode", ["sync", "single"])
def test_too_little_address_space_is_refused_with_a_limit_that_suffices(train, tmp_path, mode):
    job = (*TINY, "--model=wide.pbtxt", "--optimizer=adam", f"--mode={mode}")
    sentence = refusal(train("ulimit -v 280000", *job))
    limit = re.search(r"of address space, .* is 287 MB; raise it with (ulimit -v \d+)$", sentence)
    completed(train(limit[1], *job), tmp_path / "run")


def test_a_limit_on_a_files_size_is_refused(train):
    assert "a file of 25 MB" in refusal(train("ulimit -f 1000", *TINY, "--model=wide.pbtxt"))


def test_a_disk_needs_room_for_the_model_and_the_checkpoints_that_it_would_hold(train, tmp_path):
    under = ("unshare", "--mount")
    if subprocess.run([*under, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("mounting a small disk needs root")
    (tmp_path / "disk").mkdir()

    def on_disk(*flags):
        job = (*TINY, "--model=wide.pbtxt", "--mode=single", *flags)
        return train("mount -t tmpfs -o size=80m none disk", *job, run_dir="disk/a/b", under=under)

    assert "the model and 1 checkpoint would need 102 MB" in refusal(on_disk("--optimizer=adam"))
    assert "the model and 3 checkpoints would need" in refusal(on_disk("--checkpoint_every=1"))
    assert on_disk("--checkpoint_every=1", "--keep_checkpoints=1").returncode == 0


@pytest.mark.parametrize("mode", ["sync", "single"])
def test_a_table_is_refused_before_reading_it_would_be_killed(train, memory_limit, table, mode):
    sentence = refusal(train(memory_limit(40), f"--data={table}", f"--mode={mode}"))
    assert "does not fit in the 42 MB of memory" in sentence


def test_the_tables_of_all_workers_on_a_host_count(train, memory_limit, table, tmp_path):
    job = (*TINY, f"--data={table}")
    assert "4 workers and 1 server would need" in refusal(
        train(memory_limit(143), *job, "--workers=4")
    )
    completed(train(memory_limit(143), *job, "--workers=1"), tmp_path / "run")


def test_a_launcher_that_asks_its_hosts_goes_by_the_same_estimate(train, memory_limit):
    job = (*TINY, "--model=wide.pbtxt", "--workers=3")
    by_ps = refusal(train(memory_limit(100), *job))
    by_launcher = refusal(train(memory_limit(100), *job, "--interface=lo"))
    assert by_ps.startswith("gradwire-ps: ")
    assert by_launcher.startswith("gradwire: ")
    needs = [int(re.search(r"would need (\d+) MB", each)[1]) for each in (by_ps, by_launcher)]
    assert needs[0] == pytest.approx(needs[1], abs=5)


def test_the_estimate_of_a_host_is_near_the_peak(train, memory_limit, tmp_path):
    job = (*TINY, "--model=wide.pbtxt", "--factors=off", "--transport=tcp", "--workers=3")
    sentence = refusal(train(memory_limit(143), *job))
    needed = int(re.search(r"3 workers and 1 server would need (\d+) MB", sentence)[1]) * 1e6
    completed(train(memory_limit(int(1.2 * needed / 2**20)), *job), tmp_path / "run")
    peaks = sum(each["peak_rss_mb"] for each in summary_of(tmp_path / "run")["processes"])
    assert needed < 1.25 * peaks * 2**20
