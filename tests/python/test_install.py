"""cmake --install. scripts/check_packages.sh does the same for the .deb and the wheel."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def run(*command, cwd=None):
    environment = os.environ | {"GRADWIRE_PYTHON": sys.executable, "PYTHONPATH": ""}
    done = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(program, tmp_path_factory):
    """An installed copy that has been moved since."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", program.parents[1], "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


def test_no_file_names_the_source_or_the_build_and_no_link_leaves(prefix, program):
    trees = [os.fsencode(tree) + b"/" for tree in (ROOT, program.parents[1])]
    for path in prefix.rglob("*"):
        assert path.resolve(strict=True).is_relative_to(prefix.resolve())
        if path.is_file() and not path.is_symlink():
            content = path.read_bytes()
            assert not any(tree in content for tree in trees), path


def test_the_plugins_are_beside_the_programs(prefix, program):
    installed = (prefix / "bin/gradwire").resolve().parent
    for plugin in program.parent.glob("libgradwire-*.so"):
        assert (installed / plugin.name).is_file()


def test_it_trains_from_an_installed_config_and_reports(prefix, tmp_path):
    config = prefix / "share/gradwire/configs/logreg_async_adam.pbtxt"
    flags = ["--config", config, "--data=synthetic", "--steps=5", "--eval_examples=100"]
    run(prefix / "bin/gradwire", "train", *flags, "--run_dir=run", cwd=tmp_path)
    assert run(prefix / "bin/gradwire", "report", "run", cwd=tmp_path) == "run/report.html\n"
    assert list((tmp_path / "run/figures").glob("*.png"))


def test_the_example_builds_with_find_package_and_runs(prefix, tmp_path):
    source = prefix / "share/gradwire/examples/cpp"
    run("cmake", "-S", source, "-B", tmp_path, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    [example] = (path for path in tmp_path.iterdir() if path.is_file() and os.access(path, os.X_OK))
    run(prefix / "bin/gradwire", "run", "--workers=2", "--", example, cwd=tmp_path)
