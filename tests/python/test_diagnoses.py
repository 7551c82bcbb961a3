"""Each diagnosis on a real run that is staged to have its fault."""

import json

import numpy as np
import pytest
from run_files import read_weights, write_idx, write_weights

ALEXNET = ["--model=alexnet", "--image_size=63", "--batch_size=16", "--eval_examples=0"]


@pytest.fixture
def diagnose(gradwire, tmp_path):
    def run(*flags, status=0):
        folder = tmp_path / "run"
        result = gradwire("train", "--run_dir", folder, *flags)
        assert result.returncode == status, result.stderr
        found = json.loads((folder / "summary.json").read_text())["diagnoses"]
        events = map(json.loads, (folder / "events.jsonl").read_text().splitlines())
        assert [event["diagnosis"] for event in events if "diagnosis" in event] == found
        for diagnosis in found:
            assert "--" in diagnosis["advice"]
            assert f"{diagnosis['evidence']}; try {diagnosis['advice']}" in result.stderr
        return {diagnosis["kind"]: diagnosis["evidence"] for diagnosis in found}

    return run


@pytest.fixture(scope="module")
def fresh_weights(gradwire, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fresh")
    result = gradwire("train", *ALEXNET, "--mode=single", "--steps=1", "--run_dir", folder)
    assert result.returncode == 0, result.stderr
    return read_weights(folder / "model.safetensors")


@pytest.mark.parametrize("mode", ["single", "sync", "async"])
def test_the_default_runs_have_no_fault(diagnose, mode):
    assert diagnose("--mode", mode) == {}


def test_a_rate_that_overflows_is_nan(diagnose):
    assert "the loss became" in diagnose("--lr=1e38", status=1)["nan"]


def test_a_rate_far_too_high_is_divergence(diagnose):
    assert list(diagnose("--lr=10", "--steps=200")) == ["divergence"]


def test_a_rate_far_too_low_is_underfitting(diagnose):
    assert list(diagnose("--lr=1e-6", "--steps=200")) == ["underfitting"]


def test_learning_random_labels_is_overfitting(diagnose, tmp_path):
    random = np.random.default_rng(0)
    for prefix in "train", "t10k":
        images = 255 * (random.random((200, 28, 28)) < 0.1)
        write_idx(tmp_path / "noise", prefix, images, random.integers(10, size=200))
    assert list(diagnose("--data", tmp_path / "noise", "--steps=200")) == ["overfitting"]


def test_an_explosion_is_seen_between_two_regular_looks(diagnose):
    assert "exploding_gradients" in diagnose(*ALEXNET, "--lr=1", "--steps=20", status=1)


def test_tiny_upper_layers_starve_the_first(diagnose, fresh_weights, tmp_path):
    tiny = {n: v * (1 if n.startswith("features.0") else 0.01) for n, v in fresh_weights.items()}
    tiny = {n: np.full_like(v, 0.1) if n.endswith("bias") else v for n, v in tiny.items()}
    start = write_weights(tmp_path / "tiny.safetensors", tiny)
    found = diagnose(*ALEXNET, "--steps=2", "--init_weights", start)
    assert list(found) == ["vanishing_gradients"]
    assert "features.0.weight" in found["vanishing_gradients"]


def test_very_negative_biases_are_dead_units(diagnose, fresh_weights, tmp_path):
    dead = fresh_weights | {"features.6.bias": np.full(384, -100)}
    start = write_weights(tmp_path / "dead.safetensors", dead)
    found = diagnose(*ALEXNET, "--steps=2", "--init_weights", start)
    assert list(found) == ["dead_units"]
    assert "384 of the 384 units of features.6" in found["dead_units"]
