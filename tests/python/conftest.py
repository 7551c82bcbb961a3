"""Fixtures that run the real programs, which are in $GRADWIRE_BIN or else in build/bin."""

import os
import subprocess
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("GRADWIRE_BIN", ROOT / "build/bin")).absolute() / "gradwire"
# For tests that call the package directly; `gradwire` sets this for the Python that it starts.
os.environ["GRADWIRE_PROGRAM"] = str(PROGRAM)


@pytest.fixture(scope="session")
def program():
    assert PROGRAM.is_file(), f"{PROGRAM} is not built; run scripts/test.sh -L python"
    return PROGRAM


@pytest.fixture(scope="session")
def gradwire(program):
    """Runs `gradwire ARGUMENTS...` to its end. `env` adds to the environment."""

    def run(*arguments, timeout=120, env=None, cwd=None):
        return subprocess.run(
            [program, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
            env=os.environ | {name: str(value) for name, value in (env or {}).items()},
            cwd=cwd,
            check=False,
        )

    return run


@pytest.fixture(scope="session")
def mnist():
    folder = os.environ.get("GRADWIRE_TEST_DATA")
    if not folder or not Path(folder, "mnist").is_dir():
        pytest.skip("set GRADWIRE_TEST_DATA to a folder that holds mnist/")
    return Path(folder, "mnist").absolute()


@pytest.fixture(scope="session")
def no_pages(tmp_path_factory):
    """An environment in which matplotlib does not load, and so no slow page is drawn."""
    folder = tmp_path_factory.mktemp("no_pages")
    (folder / "matplotlib.py").write_text("raise ImportError('hidden')\n")
    return {"PYTHONPATH": str(folder)}


@pytest.fixture(scope="session")
def bare_python(tmp_path_factory):
    """An environment for `gradwire` whose Python has no matplotlib, and so draws no slow page."""
    folder = tmp_path_factory.mktemp("bare_python")
    venv.create(folder, symlinks=True)
    return {"GRADWIRE_PYTHON": str(folder / "bin/python3"), "PYTHONPATH": ""}
