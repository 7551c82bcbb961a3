"""What an earlier release stored opens whole, and means what it meant."""

import array
import csv
import io
import json
import shlex
import shutil
import struct
from pathlib import Path

import pytest
from experiments import column, results
from reports import Page
from small_data import refused, succeeded, summary_of

from gradwire.commands.report import report_content

RELEASE = Path(__file__).parents[1] / "fixtures/release_1"
WRITTEN_IN = "/srv/example"
DATA_OF_RUN = {
    "table": "pets.csv",
    "windows_table": "sales.csv",
    "guessed_label": "flats.csv",
    "libsvm": "points.libsvm",
    "images": "photos",
    "idx": "digits",
    "lmdb": "colours_lmdb",
    "packed": "pets.gwpack",
}

ENCODING = {"windows_table": ["--encoding", "cp1252"]}


@pytest.fixture
def stored(tmp_path):
    """A copy of the release's files, as if they had been written there."""
    home = shutil.copytree(RELEASE, tmp_path.resolve() / "stored", symlinks=True)
    for file in [*home.rglob("*.pbtxt"), *home.rglob("*.json")]:
        file.write_bytes(file.read_bytes().replace(WRITTEN_IN.encode(), bytes(home)))
    return home


def floats_of(run):
    content = (run / "model.safetensors").read_bytes()
    (header,) = struct.unpack_from("<Q", content)
    return list(array.array("f", content[8 + header :]))


def files_in(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def first_command(manifest):
    return shlex.split(json.loads(manifest.read_text())["commands"][0])[1:]


def settings_of(run, *names):
    lines = (run / "config.pbtxt").read_text().splitlines()
    return [line for line in lines if line.partition(":")[0] in names]


@pytest.mark.parametrize("name", DATA_OF_RUN)
def test_a_stored_run_resumes_to_the_weights_that_its_release_reached(gradwire, stored, name):
    run = stored / "runs" / name
    weights, summary = floats_of(run), summary_of(run)
    for file in ("checkpoints/step-000000020.ckpt", "model.safetensors"):
        (run / file).unlink()
    result = gradwire("train", "--resume", "--run_dir", run, *ENCODING.get(name, []))
    succeeded(result)
    assert "Resuming from step 10," in result.stderr
    assert floats_of(run) == pytest.approx(weights, abs=1e-4)
    for key in ("steps", "examples", "test_accuracy", "test_loss"):
        assert summary_of(run)[key] == pytest.approx(summary[key], abs=1e-4)


@pytest.mark.parametrize("name", DATA_OF_RUN)
def test_a_stored_run_evaluates_and_predicts_as_in_its_release(gradwire, stored, name):
    run = stored / "runs" / name
    flags = ENCODING.get(name, [])
    answers = sorted(stored.glob(f"answers/{name}.eval_*.json"))
    assert answers
    for answer in answers:
        then = json.loads(answer.read_text())
        split = answer.stem.rpartition("_")[2]
        now = json.loads(succeeded(gradwire("eval", run, "--split", split, "--json", *flags)))
        assert now["loss"] == pytest.approx(then["loss"], abs=1e-5)
        for key in ("examples", "accuracy", "classes", "matrix"):
            assert now[key] == then[key]

    printed = succeeded(gradwire("predict", run, f"data/{DATA_OF_RUN[name]}", *flags, cwd=stored))
    expected = (stored / f"answers/{name}.predict.csv").read_text()
    for now, then in zip(*map(csv.DictReader, map(io.StringIO, (printed, expected))), strict=True):
        assert float(now["probability"]) == pytest.approx(float(then.pop("probability")), abs=1e-5)
        assert {key: now[key] for key in then} == then


def test_a_report_shows_every_stored_run(gradwire, stored):
    runs = [stored / "runs" / name for name in DATA_OF_RUN]
    succeeded(gradwire("report", *runs, "--out", stored / "report.html"))
    text = Page((stored / "report.html").read_text()).text
    for run in runs:
        assert run.name in text
        if accuracy := summary_of(run)["test_accuracy"]:
            assert f"{100 * accuracy:.2f}" in text


def test_a_stored_sweep_goes_on_with_the_settings_that_it_began_with(gradwire, stored, no_pages):
    sweep = stored / "sweep"
    before, rows = files_in(sweep / "runs"), column(sweep, "run_dir", "test_accuracy")
    command = first_command(sweep / "experiment.json")
    result = gradwire(*command, "--repeat", "2", cwd=stored, env=no_pages)
    succeeded(result)
    assert "2 runs to do in sweep; 2 done before" in result.stderr
    assert before.items() <= files_in(sweep / "runs").items()
    assert set(rows) < set(column(sweep, "run_dir", "test_accuracy"))
    for mode in ("sync", "async"):
        old, new = (sweep / f"runs/mode-{mode}_seed-{seed}" for seed in (0, 1))
        assert settings_of(new, "lr", "epochs") == settings_of(old, "lr", "epochs")
    assert "0 runs to do" in gradwire(*command, "--repeat", "2", cwd=stored, env=no_pages).stderr


def test_a_stored_sweep_goes_on_reading_its_data_as_it_began(gradwire, stored, no_pages):
    sweep = stored / "images_sweep"
    command = first_command(sweep / "experiment.json")
    assert "0 runs to do" in gradwire(*command, cwd=stored, env=no_pages).stderr
    weights = [floats_of(sweep / run) for run in column(sweep, "run_dir")]
    assert len(weights) == 2
    shutil.rmtree(sweep / "runs")
    succeeded(gradwire(*command, cwd=stored, env=no_pages))
    for run, then in zip(column(sweep, "run_dir"), weights, strict=True):
        assert floats_of(sweep / run) == pytest.approx(then, abs=1e-5)


def test_a_stored_sweep_of_a_program_is_not_run_again(gradwire, stored, no_pages):
    sweep = stored / "program_sweep"
    result = gradwire(*first_command(sweep / "experiment.json"), cwd=stored, env=no_pages)
    succeeded(result)
    assert "0 runs to do in program_sweep; 2 done before" in result.stderr
    assert column(sweep, "width", "status") == [("1", "completed"), ("2", "completed")]
    assert "made-up-key" not in (sweep / "experiment.json").read_text()


@pytest.mark.parametrize("manifest", ["sweep/experiment.json", "search/search.json"])
def test_a_stored_experiment_does_not_go_on_with_other_data(gradwire, stored, no_pages, manifest):
    with (stored / "data/pets.csv").open("a") as table:
        table.write("9,30,short,Aston,cat\n")
    result = gradwire(*first_command(stored / manifest), cwd=stored, env=no_pages)
    refused(result, "pets.csv does not give the examples that the runs in")


def test_a_stored_search_goes_on_with_the_settings_that_it_began_with(gradwire, stored, no_pages):
    search = stored / "search"
    before = column(search, "lr", "validation_accuracy")
    run_ids = {file: file.read_text() for file in search.glob("trials/*/run_id")}
    command = first_command(search / "search.json")
    succeeded(gradwire(*command, "--trials", "3", cwd=stored, env=no_pages))
    assert [row["status"] for row in results(search)] == ["completed"] * 3
    assert set(before) < set(column(search, "lr", "validation_accuracy"))
    assert {file: file.read_text() for file in run_ids} == run_ids
    assert [summary_of(trial)["steps"] for trial in search.glob("trials/*")] == [10] * 3


@pytest.mark.parametrize(
    ("name", "score"),
    [("sweep", "test_accuracy"), ("search", "validation_accuracy")],
)
def test_the_report_of_a_stored_experiment_has_every_run(stored, name, score):
    _, lead = report_content(stored / name)
    cells = " ".join(cell for table in lead.tables for row in table.rows for cell in row)
    scores = column(stored / name, score)
    assert len(scores) == 2
    for accuracy in scores:
        assert f"{100 * float(accuracy):.2f}" in cells
