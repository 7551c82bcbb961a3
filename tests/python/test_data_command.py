"""gradwire data."""

import json
from pathlib import Path

import matplotlib.image
import pytest
from small_data import (
    CLASSES,
    SIDE,
    pixels_of,
    refused,
    succeeded,
    summary_of,
    train,
    weights_of,
    write_images,
    write_split_images,
    write_table,
)

FIXTURE = Path(__file__).parents[1] / "fixtures/packed_1/colours.gwpack"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADWIRE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("GRADWIRE_DATA_MIRROR", (tmp_path / "mirror").as_uri())


def inspected(gradwire, *arguments):
    return json.loads(succeeded(gradwire("data", "inspect", "--json", *arguments)))


def imported(gradwire, *arguments):
    return Path(succeeded(gradwire("data", "import", *arguments)).strip())


def test_get_downloads_a_set_that_list_then_shows(gradwire, mnist, tmp_path):
    (tmp_path / "mirror").mkdir()
    (tmp_path / "mirror/mnist").symlink_to(mnist)
    assert "absent; gradwire data get mnist" in succeeded(gradwire("data", "list", cwd=tmp_path))
    folder = succeeded(gradwire("data", "get", "mnist", cwd=tmp_path))
    assert folder == f"{tmp_path}/cache/data/mnist\n"
    assert folder in succeeded(gradwire("data", "list", cwd=tmp_path))
    refused(gradwire("data", "get", "mnits"), "no set is named 'mnits'")


def test_inspect_counts_the_classes_and_draws_each_in_its_row(gradwire, tmp_path):
    facts = inspected(gradwire, write_split_images(tmp_path / "photos"))
    assert facts["shape"] == [SIDE, SIDE, 3]
    assert facts["classes"] == [{"name": name, "train": 12, "test": 4} for name in CLASSES]
    reds = [
        pixels_of(label, f"train{name}{i}")[::3]
        for label, name in enumerate(CLASSES)
        for i in range(12)
    ]
    assert facts["means"][0] == pytest.approx(sum(map(sum, reds)) / (36 * SIDE * SIDE * 255))
    sheet = matplotlib.image.imread(facts["sheet"])
    rows = sheet[: len(sheet) // 3 * 3].reshape(3, -1, 3)
    assert list(rows.mean(axis=1).argmax(axis=1)) == [0, 1, 2]


def test_outputs_replace_their_own_kind_and_nothing_else(gradwire, tmp_path):
    photos = write_images(tmp_path / "photos")
    photo = photos / "green/0.png"
    before = photo.read_bytes()
    for command, flag in (("inspect", "--sheet"), ("import", "--out")):
        for _ in range(2):
            succeeded(gradwire("data", command, photos, flag, tmp_path / command))
        refused(gradwire("data", command, photos, flag, photo), "exists and is something else")
    assert photo.read_bytes() == before


@pytest.mark.parametrize("write", [write_images, write_split_images, write_table])
def test_imported_data_trains_as_its_source_does(gradwire, tmp_path, write):
    source = write(tmp_path / "source")
    packed = imported(gradwire, source)
    assert str(packed) in succeeded(gradwire("data", "list"))
    renamed = packed.rename(tmp_path / "no ending")
    ours, theirs = train(gradwire, tmp_path / "a", renamed), train(gradwire, tmp_path / "b", source)
    assert weights_of(ours) == weights_of(theirs)
    assert summary_of(ours)["test_loss"] == summary_of(theirs)["test_loss"]
    # The run keeps the classes and the encoding, so it reads the source too.
    assert succeeded(gradwire("predict", ours, source)) == succeeded(
        gradwire("predict", theirs, source)
    )


def test_resized_images_stay_exact_unless_they_are_rounded(gradwire, tmp_path):
    photos = write_images(tmp_path / "photos")
    exact = imported(gradwire, photos, "--image_size=20")
    rounded = imported(gradwire, photos, "--image_size=20", "--round_pixels")
    assert rounded.stat().st_size < 0.3 * exact.stat().st_size
    means = inspected(gradwire, exact)["means"]
    assert inspected(gradwire, rounded)["means"] == pytest.approx(means, abs=1e-3)
    assert weights_of(train(gradwire, tmp_path / "a", exact)) == weights_of(
        train(gradwire, tmp_path / "b", photos, "--image_size=20")
    )


def test_a_table_packed_with_another_encoding_is_refused(gradwire, tmp_path):
    run = train(gradwire, tmp_path / "run", write_table(tmp_path / "a.csv"))
    other = imported(gradwire, write_table(tmp_path / "b.csv", rows=30))
    refused(gradwire("eval", run, "--data", other), "is not encoded as the training data was")


def test_a_file_of_version_1_opens(gradwire):
    facts = inspected(gradwire, FIXTURE)
    assert (facts["shape"], facts["train"], facts["test"]) == ([1, 1, 3], 6, 3)
    assert [each["name"] for each in facts["classes"]] == ["blue", "green", "red"]
    assert facts["means"] == pytest.approx([1 / 3] * 3)
