"""TensorBoard's own code reads our event files."""

import csv
import json
import re
import subprocess
import sys
import time
import urllib.request

import numpy as np
import pytest
from run_files import read_weights, write_idx, write_weights
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def load(run):
    return EventAccumulator(str(run / "tensorboard"), {"scalars": 0, "histograms": 0}).Reload()


@pytest.fixture(scope="module")
def alexnet(gradwire, tmp_path_factory):
    run = tmp_path_factory.mktemp("alexnet")
    flags = ["--model=alexnet", "--image_size=63", "--batch_size=4", "--eval_examples=8"]
    result = gradwire("train", *flags, "--steps=5", "--histogram_every=2", "--run_dir", run)
    assert result.returncode == 0, result.stderr
    return run


def test_scalars_are_those_of_the_metrics_and_the_hosts(alexnet):
    events = load(alexnet)
    rows = list(csv.DictReader((alexnet / "metrics.csv").read_text().splitlines()))
    losses = {point.step: point.value for point in events.Scalars("train/loss")}
    assert losses == pytest.approx({int(row["step"]): float(row["train_loss"]) for row in rows})
    assert events.Scalars("test/loss")[-1].value == pytest.approx(float(rows[-1]["test_loss"]))
    host = json.loads((alexnet / "summary.json").read_text())["hosts"][0]
    assert events.Scalars(f"host_{host['name']}/memory_mb")[-1].value > 0
    assert events.Scalars("rss_mb/worker_1")[-1].value > 100


def test_every_layer_has_its_histograms(alexnet):
    events = load(alexnet)
    for name, values in read_weights(alexnet / "model.safetensors").items():
        for group in "parameters", "gradients":
            histograms = events.Histograms(f"{group}/{name}")
            assert [histogram.step for histogram in histograms] == [1, 2, 4, 5]
            assert sum(histograms[0].histogram_value.bucket) == values.size
        layer = name.rsplit(".", 1)[0]
        outputs = events.Histograms(f"activations/{layer}")[0].histogram_value
        assert (outputs.min < 0) == (layer == "classifier.6")


def test_the_graph_is_a_chain_from_the_input_to_the_loss(alexnet):
    nodes = {node.name: node for node in load(alexnet).Graph().node}
    assert all(name in nodes for node in nodes.values() for name in node.input)
    chain = [nodes["loss"]]
    while chain[-1].input:
        chain.append(nodes[chain[-1].input[0]])
    assert chain[-1].name == "input"
    assert [node.op for node in chain].count("Convolution") == 5
    shape = nodes["features.0/Convolution"].attr["_output_shapes"].list.shape[0]
    assert [dimension.size for dimension in shape.dim] == [4, 15, 15, 64]


@pytest.mark.parametrize("mode", ["single", "sync", "async"])
def test_norms_and_histograms_are_what_numpy_computes(gradwire, tmp_path, mode):
    random = np.random.default_rng(1)
    images, labels = random.integers(256, size=(40, 5, 5)), np.arange(40) % 4
    write_idx(tmp_path / "data", "train", images, labels)
    weight = random.normal(size=(4, 25)).astype("f4")
    start = write_weights(tmp_path / "start.safetensors", {"weight": weight, "bias": np.zeros(4)})
    flags = ["--batch_size=20", "--slots=2", "--workers=1", "--steps=1", "--shuffle=false"]
    flags += [
        "--data",
        tmp_path / "data",
        "--init_weights",
        start,
        "--mode",
        mode,
        "--test_share=0",
    ]
    result = gradwire("train", *flags, "--run_dir", tmp_path / "run")
    assert result.returncode == 0, result.stderr

    inputs = images[:20].reshape(20, 25) / 255
    odds = np.exp(inputs @ weight.T)
    gradient = (odds / odds.sum(1, keepdims=True) - np.eye(4)[labels[:20]]).T @ inputs / 20
    events = load(tmp_path / "run")
    for tag, expected in {
        "parameter_norm/weight": np.linalg.norm(weight),
        "gradient_norm/weight": np.linalg.norm(gradient),
        "gradient_to_weight/weight": np.linalg.norm(gradient) / np.linalg.norm(weight),
    }.items():
        assert events.Scalars(tag)[0].value == pytest.approx(expected, rel=1e-5)
    histogram = events.Histograms("parameters/weight")[0].histogram_value
    counts, edges = np.histogram(weight, len(histogram.bucket))
    assert histogram.bucket == list(counts)
    assert histogram.bucket_limit == pytest.approx(edges[1:], abs=1e-5)


def test_looking_changes_no_weight(gradwire, tmp_path):
    for every in "01":
        gradwire("train", "--steps=20", "--histogram_every", every, "--run_dir", tmp_path / every)
    assert load(tmp_path / "0").Tags()["histograms"] == []
    assert len(load(tmp_path / "1").Histograms("gradients/bias")) == 20
    assert len({(tmp_path / every / "model.safetensors").read_bytes() for every in "01"}) == 1


def test_the_tensorboard_server_offers_scalars_histograms_and_the_graph(alexnet, tmp_path):
    log = tmp_path / "log"
    command = [sys.executable, "-m", "tensorboard.main", "--host=127.0.0.1", "--port=0"]
    with log.open("w") as output:
        server = subprocess.Popen([*command, "--logdir", alexnet], stdout=output, stderr=output)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    wanted, active = {"scalars", "histograms", "graphs"}, set()
    try:
        deadline = time.monotonic() + 60
        while not wanted <= active and time.monotonic() < deadline and server.poll() is None:
            time.sleep(0.2)
            if url := re.search(r"http://127\.0\.0\.1:\d+/", log.read_text()):
                plugins = json.load(direct.open(url[0] + "data/plugins_listing", timeout=30))
                active = {name for name, plugin in plugins.items() if plugin["enabled"]}
    finally:
        server.terminate()
        server.wait(30)
    assert wanted <= active, log.read_text()
