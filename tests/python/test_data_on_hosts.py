"""Every kind of data reaches a host that lacks it. A shell stands in for ssh."""

import os
import shutil

import pytest
from small_data import (
    succeeded,
    summary_of,
    weights_of,
    write_images,
    write_lmdb,
    write_split_images,
    write_table,
)

JOB = ["--steps=8", "--batch_size=4", "--threads=1", "--validation_share=0.2"]


@pytest.fixture(scope="module")
def far(tmp_path_factory):
    home = tmp_path_factory.mktemp("far")
    ssh = home / "ssh"
    ssh.write_text(
        '#!/bin/sh\nfor last; do :; done\ncd "$FAR" && GRADWIRE_CACHE=$FAR exec sh -c "$last"\n'
    )
    ssh.chmod(0o700)
    return {"PATH": f"{home}:{os.environ['PATH']}", "FAR": home, "GRADWIRE_CACHE": home / "near"}


def linked_images(gradwire, path):
    write_images(path)
    (path / "green").rename(path.parent / "elsewhere")
    (path / "green").symlink_to(path.parent / "elsewhere")


def archive(gradwire, path):
    photos = write_split_images(path.parent / "photos")
    shutil.move(shutil.make_archive(photos, "gztar", photos), path)


def packed(gradwire, path):
    succeeded(gradwire("data", "import", write_split_images(path.parent / "photos"), "--out", path))


def databases(gradwire, path):
    write_lmdb(path / "train_lmdb", 30)
    write_lmdb(path / "test_lmdb", 9)


def table(gradwire, path):
    write_table(path)


@pytest.mark.parametrize("write", [linked_images, archive, databases, packed, table])
def test_a_copy_trains_and_tests_as_the_original_does(gradwire, far, tmp_path, write):
    write(gradwire, tmp_path / "data")
    # It leads nowhere from the other host's folder.
    data = "/proc/self/cwd/data" + ("/" if write is linked_images else "")
    job = ["train", "--data", data, *JOB]
    there = gradwire(*job, "--run_dir=there", "-H", "me@far,me@far", env=far, cwd=tmp_path)
    succeeded(there)
    assert "Copying the training data" in there.stderr
    succeeded(gradwire(*job, "--run_dir=here", env=far, cwd=tmp_path))
    assert weights_of(tmp_path / "there") == weights_of(tmp_path / "here")
    for key in ("test_loss", "validation_loss"):
        assert summary_of(tmp_path / "there")[key] == pytest.approx(
            summary_of(tmp_path / "here")[key]
        )


def test_doctor_tells_a_folder_that_is_there_from_one_that_differs(gradwire, far, tmp_path):
    photos = shutil.copytree(write_images(tmp_path / "mine"), far["FAR"] / "mine")
    doctor = ["doctor", "--data=/proc/self/cwd/mine", "-H", "me@far"]
    assert "present" in succeeded(gradwire(*doctor, env=far, cwd=tmp_path))
    shutil.copy(photos / "green/0.png", photos / "green/one more.png")
    assert "will be copied" in succeeded(gradwire(*doctor, env=far, cwd=tmp_path))
