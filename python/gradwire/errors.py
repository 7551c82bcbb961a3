"""The error policy of common/base/error.h.

Whatever a user can cause or cure is raised as an Error, whose message is one sentence, "cause;
fix", in lower case and without a full stop. Only `__main__` prints it and exits.
"""

import signal
import sys


class Error(Exception):
    exit_status: int


class InputError(Error):
    """A flag or a file is wrong, so the same command would fail again."""

    exit_status = 2


class JobError(Error):
    """The work cannot go on: a run, the disk or a library failed."""

    exit_status = 1


class StoppedError(Error):
    """A signal asked us to stop."""

    def __init__(self, number: int, advice: str = "") -> None:
        cause = f"stopped by {signal.Signals(number).name}"
        super().__init__(f"{cause}; {advice}" if advice else cause)
        self.exit_status = 128 + number


def reason(error: OSError) -> str:
    """What went wrong, in lower case: "no space left on device"."""
    return (error.strerror or str(error)).lower()


def how_to_install(package: str) -> str:
    """The fix for a missing package, which depends on where this Python comes from."""
    if sys.prefix == "/usr":  # the system's own, into which pip refuses to install
        fix = f"sudo apt install python3-{package}"
    else:
        fix = f"{sys.executable} -m pip install {package}"
    return f"run {fix} (in a clone, scripts/setup_python.sh does it)"
