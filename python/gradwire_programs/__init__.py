"""The commands of the wheel, which installs the programs into this package's folder."""

import os
import sys
from pathlib import Path
from typing import NoReturn

PREFIX = Path(__file__).resolve().parent


def _become(name: str) -> NoReturn:
    program = PREFIX / "lib/gradwire/bin" / name
    # Only this interpreter has the package that the program hands reports and sweeps to.
    os.environ["GRADWIRE_PYTHON"] = sys.executable
    try:
        os.execv(program, [str(program), *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"{name}: cannot run {program} ({error.strerror}); install the wheel again")


def gradwire() -> NoReturn:
    _become("gradwire")


def ps() -> NoReturn:
    _become("gradwire-ps")


def worker() -> NoReturn:
    _become("gradwire-worker")
