"""Clipping, per-tensor factors and statistics through the real programs."""

import array
import json

import pytest

MODEL = """
layer { convolution { filters: 4 kernel: 5 stride: 3 } bias { rate_factor: 0 } }
layer { batch_norm {} }
layer { relu {} }
layer { flatten {} }
layer { name: "wide" dense { outputs: 24 } weight { rate_factor: 2 decay_factor: 3 } }
layer { relu {} }
layer { dense {} bias { decay_factor: 0 } }
"""
JOB = ("--data=synthetic", "--slots=3", "--batch_size=8", "--steps=8", "--eval_examples=0")


@pytest.fixture
def train(gradwire, tmp_path):
    """Returns the trained tensors by name."""
    model = tmp_path / "model.pbtxt"
    model.write_text(MODEL)

    def run(name, flags):
        folder = tmp_path / name
        done = gradwire(
            "train", *JOB, "--threads=1", "--model", model, "--run_dir", folder, *flags.split()
        )
        assert done.returncode == 0, done.stderr
        content = (folder / "model.safetensors").read_bytes()
        start = 8 + int.from_bytes(content[:8], "little")
        return {
            tensor: array.array("f", content[start:][slice(*about["data_offsets"])])
            for tensor, about in json.loads(content[8:start]).items()
            if tensor != "__metadata__"
        }

    return run


def statistics_of(tensors):
    return [x for name, values in tensors.items() if "running_" in name for x in values]


@pytest.mark.parametrize(
    "flags",
    [
        "--optimizer=nesterov --clip_norm=0.5 --clip_value=0.01 --lr_schedule=step",
        "--optimizer=adamw --factors=on --warmup_steps=3",
    ],
)
def test_sync_reaches_single_modes_bits(train, flags):
    flags += " --weight_decay=0.01"
    single = train("single", f"{flags} --mode=single")
    assert train("sync", f"{flags} --workers=2 --servers=3") == single


def test_clipping_bounds_the_weights_change_and_spares_the_statistics(train):
    still = train("still", "--mode=single --lr=1e-20")
    clipped = train("clipped", "--mode=single --lr=1 --clip_value=1e-5")
    change = max(
        abs(a - b) for a, b in zip(still["wide.weight"], clipped["wide.weight"], strict=True)
    )
    assert change == pytest.approx(8 * 2 * 1e-5, rel=0.01)
    assert statistics_of(still)
    assert statistics_of(clipped) == pytest.approx(statistics_of(still), abs=0.01)


def test_top_k_holds_back_no_statistic(train):
    whole = statistics_of(train("whole", "--lr=1e-20 --factors=off"))
    assert whole
    sparse = train("sparse", "--lr=1e-20 --factors=off --compress=topk --topk=1e-6")
    assert statistics_of(sparse) == pytest.approx(whole)


def test_a_resumed_job_may_change_its_schedule_but_not_its_state(train, gradwire, tmp_path):
    train("run", "--mode=single --optimizer=rmsprop --lr_schedule=step --checkpoint_every=4")
    resume = ("train", "--resume", "--run_dir", tmp_path / "run", "--steps=10")
    refused = gradwire(*resume, "--momentum=0.5")
    assert (refused.returncode, "--momentum is 0.5" in refused.stderr) == (2, True)
    done = gradwire(*resume, "--lr_schedule=fixed")
    assert done.returncode == 0, done.stderr
