"""How long a job trains when nobody says."""

import json
import random

import pytest
from small_data import succeeded, summary_of


@pytest.fixture
def flowers(tmp_path):
    """150 rows of three classes, which a linear model separates but not in ten steps."""
    noise = random.Random(0)
    rows = ["length,width,label"]
    for row in range(150):
        kind = row % 3
        rows.append(f"{kind + noise.gauss(0, 0.1):.3f},{noise.gauss(0, 1):.3f},kind{kind}")
    (tmp_path / "flowers.csv").write_text("\n".join(rows))
    return tmp_path / "flowers.csv"


def test_a_small_table_is_learnt_and_evaluated_ten_times(gradwire, flowers, tmp_path):
    result = gradwire("train", "--data", flowers, "--run_dir", tmp_path / "run")
    succeeded(result)
    assert summary_of(tmp_path / "run")["steps"] == 1000
    assert result.stderr.count("test accuracy") == 10
    scores = json.loads(succeeded(gradwire("eval", tmp_path / "run", "--split=train", "--json")))
    assert scores["accuracy"] == 1


def test_only_a_default_length_is_raised(gradwire, flowers, tmp_path):
    def steps(*flags):
        return json.loads(succeeded(gradwire("inspect", "data", *flags)))["steps"]

    own = tmp_path / "own.pbtxt"
    own.write_text("layer { flatten {} } layer { dense {} }")
    assert steps("--data", flowers, "--model", own) == 1020  # 340 epochs of 3 steps
    assert steps("--data", flowers, "--epochs=10") == 10
    assert steps("--data=synthetic", "--model=mnist_cnn", "--batch_size=6000") == 200
    assert steps("--data=synthetic", "--model=mnist_cnn") == 300
    assert steps("--data=synthetic") == 3000
    own.write_text("defaults { epochs: 2 } layer { flatten {} } layer { dense {} }")
    assert steps("--data", flowers, "--model", own) == 6


def test_a_comparison_gives_both_modes_that_length_and_equal_strides(
    gradwire, no_pages, flowers, tmp_path
):
    out = tmp_path / "out"
    result = gradwire("compare", "--data", flowers, "--repeat=1", "--out", out, env=no_pages)
    assert "async moves about as far in a step" in " ".join(succeeded(result).split())
    assert [summary_of(run)["steps"] for run in out.glob("runs/*")] == [1000, 1000]
