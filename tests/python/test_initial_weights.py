"""--init_weights takes files as other programs save them."""

import json
import struct
from pathlib import Path

import pytest
from small_data import refused, succeeded, write_images

MODEL = """
layer { name: "conv" convolution { filters: 1 kernel: 1 } }
layer { name: "middle" dense { outputs: 2 } }
layer { name: "fc" dense {} }
"""


def read_weights(path):
    data = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    header = json.loads(data[8:start])
    header.pop("__metadata__")
    return {
        name: (entry["shape"], data[start:][slice(*entry["data_offsets"])])
        for name, entry in header.items()
    }


def write_weights(path, tensors):
    header, body = {}, b""
    for name, (shape, values) in tensors.items():
        offsets = [len(body), len(body) + len(values)]
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
        body += values
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + body)
    return path


@pytest.fixture(scope="module")
def job(gradwire, tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    (folder / "model.pbtxt").write_text(MODEL)
    common = ["--data", write_images(folder / "photos"), "--model", folder / "model.pbtxt"]
    return lambda run, *flags: gradwire("train", "--mode=single", *common, "--run_dir", run, *flags)


@pytest.fixture(scope="module")
def trained(job, tmp_path_factory):
    run = tmp_path_factory.mktemp("trained") / "run"
    succeeded(job(run, "--steps=3"))
    return read_weights(run / "model.safetensors")


# A rate too small to change any weight that is not 0.
STILL = ("--steps=1", "--lr=1e-30")


def test_a_common_prefix_is_dropped_and_missing_biases_start_at_0(job, trained, tmp_path):
    lacking = ["conv.bias", "fc.bias"]
    saved = {f"module.{name}": each for name, each in trained.items() if name not in lacking}
    result = job(tmp_path / "run", *STILL, "--init_weights", write_weights(tmp_path / "w", saved))
    succeeded(result)
    assert "'conv.bias' and 'fc.bias'" in result.stdout + result.stderr
    for name, (_, values) in read_weights(tmp_path / "run/model.safetensors").items():
        if name in lacking:
            assert all(abs(value) < 1e-20 for (value,) in struct.iter_unpack("<f", values))
        else:
            assert values == trained[name][1]


def test_part_of_a_file_is_loaded_only_under_a_new_last_layer(job, trained, tmp_path):
    file = write_weights(tmp_path / "w", trained | {"deeper.weight": ([1], bytes(4))})
    refused(job(tmp_path / "no", *STILL, "--init_weights", file), "pass --new_last_layer")
    result = job(tmp_path / "run", *STILL, "--init_weights", file, "--new_last_layer")
    succeeded(result)
    assert "Not used in --init_weights: 'deeper.weight'" in result.stdout + result.stderr
    weights = read_weights(tmp_path / "run/model.safetensors")
    assert weights["middle.weight"] == trained["middle.weight"]
    assert weights["fc.weight"] != trained["fc.weight"]


def test_a_run_that_did_not_record_its_colour_order_needs_the_flag(gradwire, tmp_path):
    stored = Path(__file__).parents[1] / "fixtures/release_1"
    flags = ["train", "--mode=single", *STILL, "--data", stored / "data/colours_lmdb"]
    flags += ["--init_weights", stored / "runs/lmdb", "--run_dir"]
    refused(gradwire(*flags, tmp_path / "no"), "give --channel_order rgb")
    succeeded(gradwire(*flags, tmp_path / "run", "--channel_order=rgb"))
