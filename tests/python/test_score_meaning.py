"""What a result says of its own score: the baseline, and test data that is no test."""

import json

import numpy as np
import pytest
from reports import Page


def write_table(path, values, labels):
    path.parent.mkdir(exist_ok=True)
    rows = (f"{value:.4f},{label}\n" for value, label in zip(values, labels, strict=True))
    path.write_text("x,label\n" + "".join(rows))
    return path


@pytest.fixture
def train(gradwire, tmp_path):
    def run(data, test_data, *flags):
        folder = tmp_path / "run"
        flags = flags or ("--mode=single", "--steps=100")
        done = gradwire(
            "train", "--data", data, "--test_data", test_data, "--run_dir", folder, *flags
        )
        assert done.returncode == 0, done.stderr
        summary = json.loads((folder / "summary.json").read_text())
        return done, summary, Page.without_figures(folder).text

    return run


VALUES = np.random.default_rng(0).normal(size=400)
SIGNS = np.where(VALUES > 0, "up", "down")


def test_a_model_that_only_answers_the_commonest_class_is_set_beside_that_baseline(train, tmp_path):
    labels = ["rare" if row % 10 == 0 else "usual" for row in range(400)]
    data = write_table(tmp_path / "a.csv", VALUES, labels)
    done, summary, page = train(data, write_table(tmp_path / "b.csv", VALUES[:25], labels[:25]))
    assert summary["baseline_accuracy"] == summary["test_accuracy"] == 22 / 25
    assert "88.00% by always answering usual, which scores as well as the model" in done.stdout
    assert "the commonest class scores 88.00%" in page
    assert summary["diagnoses"] == []
    assert summary["test_is_training_data"] is False


def test_test_labels_of_one_class_are_named_and_not_called_overfitting(train, tmp_path):
    data = write_table(tmp_path / "a.csv", VALUES, SIGNS)
    done, summary, page = train(data, write_table(tmp_path / "b.csv", VALUES[:200], ["up"] * 200))
    assert summary["test_accuracy"] < 0.7
    assert summary["diagnoses"] == []
    assert "all 200 test labels are up" in done.stderr
    assert "all 200 test labels are up" in done.stdout
    assert "test labels are all of one class" in page


def test_the_training_file_as_test_data_gives_a_score_on_the_training_data(train, tmp_path):
    data = write_table(tmp_path / "a.csv", VALUES, SIGNS)
    done, summary, page = train(data, data)
    assert summary["test_is_training_data"] is True
    assert summary["test_accuracy"] > 0.9
    assert "a score on the training data" in done.stdout
    assert "accuracy on the training data" in page
    for words in (done.stdout, done.stderr, page):
        assert "test accuracy" not in words.lower()


def test_a_job_of_a_few_quick_steps_gets_no_bottleneck_or_advice(train, tmp_path):
    data = write_table(tmp_path / "a.csv", VALUES, SIGNS)
    done, summary, _ = train(data, data, "--steps=3", "--workers=2", "--threads=1")
    assert summary["bottleneck"] is None
    assert summary["bottleneck_advice"] is None
    assert "too short to judge" in done.stdout
    assert "Try" not in done.stdout
