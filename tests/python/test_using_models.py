"""gradwire eval and gradwire predict."""

import csv
import json
import os
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from small_data import (
    CLASSES,
    SIDE,
    pixels_of,
    refused,
    succeeded,
    summary_of,
    train,
    write_images,
    write_table,
)


@pytest.fixture(scope="module")
def image_run(gradwire, tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    return train(gradwire, folder / "run", write_images(folder / "photos"))


@pytest.fixture(scope="module")
def table_run(gradwire, tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    flags = ["--test_share=0.3", "--validation_share=0.2"]
    return train(gradwire, folder / "run", write_table(folder / "pets.csv"), *flags)


def evaluated(gradwire, *arguments):
    return json.loads(succeeded(gradwire("eval", "--json", *arguments)))


def predicted(gradwire, *arguments):
    return list(csv.DictReader(succeeded(gradwire("predict", *arguments)).splitlines()))


@pytest.mark.parametrize("split", ["test", "validation"])
def test_eval_repeats_the_runs_own_result(gradwire, table_run, split):
    result, summary = evaluated(gradwire, table_run, "--split", split), summary_of(table_run)
    assert result["accuracy"] == summary[f"{split}_accuracy"]
    assert result["loss"] == pytest.approx(summary[f"{split}_loss"])
    assert sum(map(sum, result["matrix"])) == {"test": 27, "validation": 18}[split]


@pytest.mark.parametrize("packed", [False, True])
def test_the_matrix_goes_by_names_when_classes_are_missing(gradwire, image_run, tmp_path, packed):
    data = write_images(tmp_path / "other", each=3, classes=CLASSES[1:])
    (data / "green/0.png").rename(data / "blue, dark/misfiled.png")
    if packed:
        succeeded(gradwire("data", "import", data, "--out", tmp_path / "packed"))
        data = tmp_path / "packed"
    text = succeeded(gradwire("eval", image_run, "--data", data, "--matrix", tmp_path / "m.csv"))
    assert "83.33%  (5 of 6)" in text
    assert (tmp_path / "m.csv").read_text().splitlines() == [
        'actual/predicted,\'=cmd,"blue, dark",green',
        "'=cmd,0,0,0",
        '"blue, dark",0,3,1',
        "green,0,0,2",
    ]


def test_of_many_classes_the_worst_are_shown_and_top_5_agrees_with_predict(gradwire, tmp_path):
    table = tmp_path / "many.csv"
    table.write_text("x,label\n" + "".join(f"{i % 40 + i / 200},{i % 40}\n" for i in range(200)))
    run = train(gradwire, tmp_path / "run", table)
    text = succeeded(gradwire("eval", run, "--data", table))
    assert "The commonest confusions" in text
    assert len(text.splitlines()) < 35
    rows = json.loads(succeeded(gradwire("predict", run, table, "--top=5", "--json")))
    hits = sum(str(row["index"] % 40) in [each["class"] for each in row["top"]] for row in rows)
    result = evaluated(gradwire, run, "--data", table)
    assert result["accuracy"] < result["top5_accuracy"] == hits / 200 < 1


def test_predict_names_each_image_even_if_others_are_skipped(gradwire, image_run, tmp_path):
    folder = write_images(tmp_path / "new", each=1)
    (folder / "a broken.jpg").write_text("<html>")
    (folder / "notes.txt").write_text("no image")
    lone = shutil.copy(folder / "green/0.png", tmp_path / "no ending")
    refused(gradwire("predict", image_run, folder), "a broken.jpg")
    rows = predicted(gradwire, image_run, folder, "--skip_bad", lone, "--top", 9)
    assert [(row["input"], row["class"].lstrip("'")) for row in rows] == [
        *((f"{folder}/{name}/0.png", name) for name in CLASSES),
        (str(lone), "green"),
    ]
    shares = [float(rows[0][f"probability{rank}"]) for rank in ("", "_2", "_3")]
    assert shares == sorted(shares, reverse=True)
    assert sum(shares) == pytest.approx(1, abs=1e-5)


def test_predict_reads_tables_and_idx_without_labels(gradwire, image_run, table_run, tmp_path):
    table = tmp_path / "new.csv"
    table.write_text("coat,weight\nlong,27\nshort,2\n")
    rows = predicted(gradwire, table_run, table)
    assert [(row["index"], row["class"]) for row in rows] == [("0", "horse"), ("1", "cat")]
    idx = tmp_path / "new-images-idx4-ubyte"
    idx.write_bytes(struct.pack(">5I", 0x804, 2, SIDE, SIDE, 3) + pixels_of(2, 0) + pixels_of(1, 0))
    assert [row["class"] for row in predicted(gradwire, image_run, idx)] == ["green", "blue, dark"]
    refused(gradwire("predict", table_run, idx), "give data of that kind")


def has_opencl_device(program):
    # The command writes an agent's Devices message to descriptor 3; its field 1 is a device.
    listing = subprocess.run(
        ["sh", "-c", '"$0" devices opencl 3>&1 >&2', program],
        stdout=subprocess.PIPE,
        timeout=120,
        check=True,
    )
    return listing.stdout.startswith(b"\x0a")


def test_opencl_gives_what_the_cpu_does(gradwire, program, table_run):
    if os.environ.get("GRADWIRE_REQUIRE_DEVICE") != "opencl" and not has_opencl_device(program):
        pytest.skip("gradwire devices lists no OpenCL device")
    result = gradwire("eval", table_run, "--json", "--device=opencl")
    ours, theirs = json.loads(succeeded(result)), evaluated(gradwire, table_run)
    assert ours["matrix"] == theirs["matrix"]
    assert ours["loss"] == pytest.approx(theirs["loss"], rel=1e-4)


def test_a_score_on_the_training_data_is_called_so(gradwire, table_run, image_run, tmp_path):
    table = write_table(tmp_path / "pets.csv")
    copy = shutil.copy(table, tmp_path / "other.csv")
    run = train(gradwire, tmp_path / "run", table, "--test_data", copy)
    text = succeeded(gradwire("eval", run))
    assert f"{copy}: a score on the training data" in text
    assert "test" not in text.replace(str(copy), "")
    survey = succeeded(gradwire("data", "inspect", table, "--test_data", copy, "--json"))
    assert json.loads(survey)["test_is_training_data"]
    assert evaluated(gradwire, table_run, "--data", copy)["on_training_data"]
    assert evaluated(gradwire, table_run, "--split=train")["on_training_data"]
    assert not evaluated(gradwire, table_run)["on_training_data"]
    other = write_images(tmp_path / "new", each=2)
    assert not evaluated(gradwire, image_run, "--data", other)["on_training_data"]


def test_mistakes_are_named(gradwire, image_run, tmp_path):
    refused(gradwire("eval"), "takes RUN")
    refused(gradwire("eval", tmp_path), "holds no run")
    refused(gradwire("eval", image_run, "--split=validation"), "has no validation split")
    refused(gradwire("eval", image_run, "--matrix", image_run / "metrics.csv"), "something else")
    refused(gradwire("predict", image_run, "absent.png"), "no file or folder 'absent.png'")
    refused(gradwire("predict", image_run, tmp_path, "--top=0"), "--top is 0")


def test_a_run_that_kept_its_database_as_bgr_sees_image_files_so(gradwire):
    stored = Path(__file__).parents[1] / "fixtures/release_1"
    photos = [stored / f"data/photos/{colour}/0.png" for colour in ("red", "blue")]

    def classes(*flags):
        printed = succeeded(gradwire("predict", stored / "runs/lmdb", *photos, "--json", *flags))
        return [row["top"][0]["label"] for row in json.loads(printed)]

    # In the database, class 0 is bright in the last channel and class 2 in the first.
    assert classes() == [0, 2]
    assert classes("--channel_order=rgb") == [2, 0]
