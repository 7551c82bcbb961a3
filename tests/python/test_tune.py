"""`gradwire tune` on tiny data, through the real programs."""

import json
import os
import random
import signal
import struct
import subprocess
import time

import pytest
from experiments import column, processes_with, results, unwrapped, wait_until

ENDLESS = 100_000_000


def write_idx(folder, split, count, shift=0):
    """Images of 4x4 noise, in which one of three pixels is brighter. `shift` spoils the labels."""
    chance = random.Random(split)
    labels = [index % 3 for index in range(count)]
    pixels = [chance.randrange(160) + 90 * (at == label) for label in labels for at in range(16)]
    folder.mkdir(exist_ok=True)
    images = struct.pack(">4I", 0x803, count, 4, 4) + bytes(pixels)
    (folder / f"{split}-images-idx3-ubyte").write_bytes(images)
    spoilt = bytes((label + shift) % 3 for label in labels)
    (folder / f"{split}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, count) + spoilt)


def tiny_data(folder, test_shift=0):
    write_idx(folder, "train", 900)
    write_idx(folder, "t10k", 90, test_shift)
    return folder


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def job(tmp_path, out):
    data = tiny_data(tmp_path / "data")
    return ["--data", data, "--mode=single", "--threads=1", "--batch_size=30", "--out", out]


@pytest.fixture
def tune(gradwire, no_pages, job):
    def run(*flags, status=0):
        done = gradwire("tune", *job, *flags, env=no_pages)
        assert done.returncode == status, done.stderr
        return done

    return run


def summary(run):
    return json.loads((run / "summary.json").read_text())


def winner(out):
    (row,) = (row for row in results(out) if row["best"] == "1")
    return row


def test_a_search_leaves_a_config_and_a_model_that_repeat_the_best_trial(gradwire, job, out):
    odd = out.parent / "<b>&data"
    done = gradwire("tune", *job, "--data", tiny_data(odd), "--lr=0.0001", "--trials=4")
    assert done.returncode == 0, done.stderr
    rows, best = results(out), winner(out)
    assert rows[0]["lr"] == "0.0001"
    assert float(best["validation_accuracy"]) == max(float(r["validation_accuracy"]) for r in rows)
    assert f"is the best, with --lr={best['lr']}:" in unwrapped(done.stdout)
    assert [row for row in rows if row["test_accuracy"]] == [best]
    assert all(summary(out / row["run_dir"])["test_accuracy"] is None for row in rows)
    assert list(out.glob("trials/*/*.safetensors")) == [out / best["run_dir"] / "model.safetensors"]

    again = out.parent / "again"
    assert gradwire("train", "--config", out / "best.pbtxt", "--run_dir", again).returncode == 0
    assert summary(again)["test_accuracy"] == pytest.approx(float(best["test_accuracy"]))
    model = (out / "best/model.safetensors").read_bytes()
    weights = model[8 + int.from_bytes(model[:8], "little") :]
    assert (again / "model.safetensors").read_bytes().endswith(weights)

    page = (out / "report.html").read_text()
    assert "&lt;b&gt;&amp;data" in page
    assert "<b>&data" not in page
    assert (out / "figures/best_so_far.png").is_file()
    assert (out / "figures/score_vs_lr.png").is_file()


def test_the_test_labels_change_no_choice(tune, out, tmp_path):
    other = tmp_path / "other"
    flags = "--lr=1e-3..10", "--method=bayesian", "--trials=6"
    tune(*flags)
    tune(*flags, "--data", tiny_data(tmp_path / "spoilt", test_shift=1), "--out", other)
    choices = "lr", "validation_loss", "best"
    assert column(out, *choices) == column(other, *choices)
    assert float(winner(out)["test_accuracy"]) > 0.6 > float(winner(other)["test_accuracy"])


def test_without_scikit_learn_the_bayesian_method_is_refused_at_once(gradwire, job, out, tmp_path):
    (tmp_path / "sklearn.py").write_text("raise ImportError('hidden')\n")
    done = gradwire("tune", *job, "--method=bayesian", env={"PYTHONPATH": tmp_path})
    assert (done.returncode, done.stderr.count("--method bayesian needs scikit-learn")) == (1, 1)
    assert not out.exists()


def test_a_grid_leaves_out_what_an_optimizer_ignores_and_runs_each_job_once(tune, out):
    tune("--method=grid", "--optimizer=sgd,adam", "--momentum=0..0.9", "--grid_points=3")
    assert sorted(column(out, "optimizer", "momentum")) == [
        ("adam", ""),
        ("sgd", "0"),
        ("sgd", "0.45"),
        ("sgd", "0.9"),
    ]


def test_a_diverged_trial_does_not_end_the_search(tune, out):
    tune("--method=random", "--lr=0.1,0.5,1e38", "--weight_decay=0.01")
    assert sorted(column(out, "lr", "status")) == [
        ("0.1", "completed"),
        ("0.5", "completed"),
        ("1e38", "failed"),
    ]


def test_hyperband_interrupts_poor_trials(tune, out):
    tune("--method=hyperband", "--lr=1e-7..1e-3", "--epochs=400", "--metric=loss", "--trials=8")
    whole = int(winner(out)["steps_run"])
    stopped = [summary(out / row["run_dir"]) for row in results(out) if row["status"] == "pruned"]
    assert stopped
    assert all(run["status"] == "stopped" and run["steps"] < whole for run in stopped)


def test_a_search_that_goes_on_chooses_as_one_without_a_break(tune, out, tmp_path):
    flags = "--lr=1e-3..10", "--epochs=1..4"
    tune(*flags, "--trials=7", "--out", tmp_path / "whole")
    tune(*flags, "--trials=5")
    tune(*flags, "--trials=7")
    assert column(out, "lr", "epochs") == column(tmp_path / "whole", "lr", "epochs")
    assert all(row["run_dir"] == f"trials/00{row['trial']}" for row in results(out))

    before = (out / "search.json").read_text()
    assert "different search, with lr 0.001..10:log" in tune(*flags, "--lr=1..2", status=2).stderr
    assert "different search, with seed 0" in tune(*flags, "--seed=1", status=2).stderr
    assert (out / "search.json").read_text() == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_search_leaves_no_process_and_redoes_only_the_unfinished(
    tune, program, job, no_pages, out, number
):
    mark = f"SEARCH_UNDER_TEST={out}"
    flags = "--method=grid", f"--steps=5,{ENDLESS}", "--parallel=2", "--eval_every=0"
    first = subprocess.Popen(
        ["env", mark, program, "tune", *job, *flags],
        env=os.environ | no_pages,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        wait_until(lambda: (out / "results.csv").exists() and processes_with(mark)[1:])
        first.send_signal(number)
        assert first.wait(30) == (-number if number == signal.SIGKILL else 128 + number)
    finally:
        first.kill()
    wait_until(lambda: not processes_with(mark), seconds=10)
    finished = (out / "best/summary.json").stat().st_mtime_ns

    spent = json.loads((out / "search.json").read_text())["seconds"]
    tune(*flags, f"--time={spent + 0.5:.2f}")
    rows = {row["steps"]: row for row in results(out)}
    assert (rows["5"]["status"], rows[str(ENDLESS)]["status"]) == ("completed", "unfinished")
    assert rows[str(ENDLESS)]["run_dir"].endswith(".2")
    assert (out / "best/summary.json").stat().st_mtime_ns == finished


def test_the_time_budget_stops_trials_that_run_side_by_side_on_their_hosts(tune, out):
    began = time.monotonic()
    flags = f"--steps={ENDLESS}", "--eval_every=0", "--mode=sync", "--time=2s"
    done = tune(*flags, "-H", "localhost,localhost,localhost,localhost", "--parallel=2", status=1)
    assert time.monotonic() - began < 20
    assert "no trial completed" in done.stderr
    assert column(out, "status", "hosts") == [("unfinished", "localhost,localhost")] * 2
    for row in results(out):
        assert summary(out / row["run_dir"])["status"] == "stopped"
        assert "workers: 2" in (out / row["run_dir"] / "config.pbtxt").read_text()


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--momentum=0..1"], "no trial can take --momentum 1"),
        (["--optimizer=sgd,adagrad", "--beta1=0.8"], "no trial's optimizer or schedule uses"),
        (["--data=nowhere"], "nowhere"),
        (["--validation_share=0"], "raise --validation_share"),
        (["--split_seed=1,2"], "the same examples"),
    ],
)
def test_a_mistake_is_refused_before_the_first_trial(tune, out, flags, complaint):
    assert complaint in tune(*flags, status=2).stderr
    assert not out.exists()


def test_from_a_poor_rate_it_finds_92_percent_on_mnist(gradwire, mnist, no_pages, out):
    # Neither packing the data nor leaving out the looks along the way changes a weight.
    packed = out.parent / "mnist.gwpack"
    assert gradwire("data", "import", mnist, "--out", packed).returncode == 0
    quick = "--data", packed, "--eval_every=0", "--histogram_every=0"
    flags = *quick, "--mode=single", "--threads=1", "--lr=0.0001", "--out", out
    done = gradwire("tune", *flags, env=no_pages, timeout=900)
    assert done.returncode == 0, done.stderr
    assert len(results(out)) == 20
    assert float(results(out)[0]["validation_accuracy"]) < 0.8
    assert float(winner(out)["test_accuracy"]) >= 0.92
